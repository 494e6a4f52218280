"""Groups of columns as the kernels read them: numbers, codes, and the rest as CSR."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...storage.grouped import GroupedMatrix, joined_csr, joined_numbers, places_of
from ...storage.groups import Codes, Dense
from ..dense.plan import power_of_two
from ..runtime.numbers import readable
from ..runtime.pointers import read_only

ROW_STEP = 4  # rows whose codes a pass reads together
LEAST_CHUNK_ENTRIES = 20_000  # less than this is not worth handing to another thread

_NO_COLUMNS = np.empty(0, np.int64)


def chunk_count(work: int, room: int) -> int:
    """For so many entries, if each chunk has `room` sums to clear and add up afterwards.

    It never depends on the threads, so neither do the bits of a sum.
    """
    affordable = max(min(work // (32 * room), 64), min(work // (2 * room), 8))
    return power_of_two(min(affordable, work // LEAST_CHUNK_ENTRIES))


def blank_codes(shape: tuple[int, int], categories: int) -> np.ndarray:
    """Codes of no level for a matrix of this shape, with spare rows up to a whole step."""
    rows, columns = shape
    dtype = np.uint16 if columns < 1 << 16 or not categories else np.uint32
    return np.full((rows + -rows % ROW_STEP, categories), columns if categories else 0, dtype)


class Packed:
    """Any part may be absent, so a CSR matrix is one too.

    `numbers` is Fortran-ordered, and holds `number_columns`. `codes` has a row for each row and a
    column for each category. A code is the column of the whole matrix that holds the 1, one of
    `level_columns`, or d for none. `rest` has the shape of the whole matrix.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        numbers: np.ndarray | None = None,
        number_columns: np.ndarray = _NO_COLUMNS,
        codes: np.ndarray | None = None,
        level_columns: np.ndarray = _NO_COLUMNS,
        rest: Any = None,
    ) -> None:
        # An absent part takes the type of another, so that fewer kernels are compiled.
        if numbers is None:
            numbers = np.empty(0, np.float64 if rest is None else rest.dtype)
        codes = blank_codes(shape, 0) if codes is None else codes
        self.number_columns, self.level_columns = number_columns, level_columns
        self.categories = codes.shape[1]
        self.entries = numbers.size + codes.size + (0 if rest is None else int(rest.indptr[-1]))
        no_rest = np.empty(0, np.result_type(numbers, np.float32)), *[np.empty(0, np.int32)] * 2
        sparse = no_rest if rest is None else (rest.data, rest.indices, rest.indptr)
        self.arrays = tuple(map(read_only, (readable(numbers), codes, *sparse)))


_packed: WeakKeyDictionary[GroupedMatrix, Packed] = WeakKeyDictionary()


def _fill(out: np.ndarray, levels: np.ndarray, places: np.ndarray, none: int) -> None:
    if len(places) and places[-1] - places[0] == len(places) - 1 and levels.min() >= 0:
        np.add(levels, out.dtype.type(places[0]), out=out, dtype=out.dtype, casting="unsafe")
    else:
        out[:] = np.append(places, none).astype(out.dtype)[levels]


def pack(X: GroupedMatrix) -> Packed:
    """Done once for a matrix. Kinds of column without a kernel of their own join the rest."""
    if X not in _packed:
        (n, d), parts = X.shape, X.parts
        dense = [part for part in parts if isinstance(part[0], Dense)]
        coded = [(group, places) for group, places in parts if isinstance(group, Codes)]
        others = [part for part in parts if not isinstance(part[0], Dense | Codes)]
        codes = blank_codes(X.shape, len(coded))
        for category, (group, places) in enumerate(coded):
            _fill(codes[:n, category], group.codes, places, d)
        numbers = joined_numbers(dense) if dense else None
        rest = joined_csr(others, d) if others else None
        _packed[X] = Packed(X.shape, numbers, places_of(dense), codes, places_of(coded), rest)
    return _packed[X]
