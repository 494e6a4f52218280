"""Turn what users pass into arrays that kernels can trust, copying only when they must."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wdbc_kernels.costs import cores
from wdbc_kernels.products import cuts
from wdbc_kernels.residence import adopted, beside, first_non_finite, on_host
from wdbc_kernels.selector import array_module
from wdbc_kernels.storage.gpu_arrays import is_gpu_array
from wdbc_kernels.storage.grouped import GroupedMatrix
from wdbc_kernels.storage.narrow import stored_type
from wdbc_kernels.threads import in_threads

from ..design.encoding import as_numbers
from ..io.limits import check_memory

_FLOAT64 = np.dtype(np.float64)
_SCANNED_ENTRIES, _SORTED_ENTRIES = 1 << 20, 1 << 16


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")  # without importing SciPy, which the lab does not need


def _on_host(values: Any, name: str) -> Any:
    if type(values) is np.ndarray:
        return values
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries: drop or fill them")
    return on_host(values)


def width_of(values: Any) -> int:
    """The columns of y or of an offset. Dask may not know them, and there must then be 1."""
    return int(values.shape[1]) if getattr(values, "ndim", 0) == 2 and values.shape[1] > 1 else 1


def one_per_row(array: np.ndarray, name: str, length: int, matrix: str = "X") -> np.ndarray:
    if array.shape not in ((length,), (length, 1)):
        raise ValueError(f"{matrix} has {length} rows, but the shape of {name} is {array.shape}")
    return array.reshape(length)


def as_targets(y: Any, length: int, width: int = 1, where: Any = None) -> np.ndarray:
    """A vector of numbers or labels, or with a `width` above 1 a matrix of numbers.

    It is on the host, unless the array `where` is on a GPU.
    """
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    if width > 1:
        is_marks = isinstance(y, np.ndarray) and y.dtype == bool and not is_gpu_array(where)
        return _line_per_row(y if is_marks else _floats_beside(where, y, "y"), "y", length)
    y = beside(where, y) if is_gpu_array(where) else np.asarray(_on_host(y, "y"))
    return one_per_row(y, "y", length)


def as_marks(Y: Any) -> Any:
    """A host matrix of 0 and 1, dense or sparse, in a byte each. Any other is let be."""
    if is_sparse(Y):
        check_memory(Y.shape[0] * Y.shape[1], "a byte for each row and label", "fit fewer at once")
        marks = Y.tocsc().astype(bool).toarray() if np.isin(Y.tocsr().data, (0, 1)).all() else None
        return Y.toarray() if marks is None else marks
    if isinstance(Y, np.ndarray) and Y.dtype.kind in "biuf" and not np.ma.is_masked(Y):
        return marks if ((marks := Y.astype(bool, order="F")) == Y).all() else Y
    return Y


def _line_per_row(matrix: np.ndarray, name: str, length: int) -> np.ndarray:
    if matrix.ndim != 2 or len(matrix) != length:
        raise ValueError(f"X has {length} rows, but the shape of {name} is {matrix.shape}")
    return matrix


def as_floats(values: Any, name: str) -> np.ndarray:
    """A contiguous host array of float32 or float64, misaligned if it came so, as Dask's do."""
    return _as_numbers(values, name, lambda dtype: dtype if dtype == np.float32 else _FLOAT64)


def _as_numbers(values: Any, name: str, kept: Callable[[np.dtype], np.dtype]) -> np.ndarray:
    values = _on_host(values, name)
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and hasattr(values, "to_numpy"):  # pandas' nullable types
            array = values.to_numpy(dtype=np.float64, na_value=np.nan)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        dtype = kept(array.dtype)
        if array.dtype == dtype and array.flags.forc:
            return array
        return np.array(array, dtype, order="F" if array.flags.f_contiguous else "C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None


def _floats_beside(where: Any, values: Any, name: str) -> Any:
    """As float32 or float64: on the host, unless the array `where` is on a GPU."""
    if not is_gpu_array(where):
        return as_floats(values, name)
    values = beside(where, values if is_gpu_array(values) else as_floats(values, name))
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers: its type is {values.dtype}")
    return values if values.dtype in (np.float32, np.float64) else values.astype(np.float64)


def as_vector(
    values: Any, name: str, length: int, matrix: str = "X", where: Any = None
) -> np.ndarray:
    """A finite vector with an entry for each row of X. A single column counts as one.

    It is on the host, unless the array `where` is on a GPU.
    """
    vector = one_per_row(_floats_beside(where, values, name), name, length, matrix)
    finite = np.isfinite(vector)
    if not finite.all():
        row = int(finite.argmin())
        raise ValueError(f"{name} contains {_spelled(float(vector[row]))}, at index {row}")
    return vector


def as_weights(values: Any, length: int, where: Any = None) -> np.ndarray | None:
    if values is None:
        return None
    if np.isscalar(values):
        values = array_module(where).full(length, values)
    weights = as_vector(values, "sample_weight", length, where=where)
    if (weights < 0).any():
        raise ValueError(f"sample_weight is negative, at index {int((weights < 0).argmax())}")
    return weights


def as_offset(values: Any, length: int, where: Any = None) -> Any:
    """In float64: a number for each row, or a line of them with one for each score."""
    if values is None:
        return None
    if np.isscalar(values):
        values = array_module(where).full(length, values)
    offset = _floats_beside(where, values, "offset").astype(np.float64, copy=False)
    if offset.ndim != 2 or offset.shape[1] < 2:
        return as_vector(offset, "offset", length, where=where)
    require_finite(_line_per_row(offset, "offset", length), name="offset")
    return offset


def require_offsets_for(columns: int, count: int, kind: str) -> None:
    if columns > 1 and columns != count:
        raise ValueError(
            f"offset has {columns} columns, but the number of {kind} is {count}: give it one "
            "column, or one for each"
        )


def as_matrix(X: Any, name: str = "X") -> Any:
    """X as `Backend.place` takes it. Whether it is finite shows in the first pass, for free."""
    if is_gpu_array(X):
        X = adopted(X)
    elif not (is_sparse(X := as_numbers(X)) or isinstance(X, GroupedMatrix)):
        X = _as_numbers(X, name, stored_type)
    shape = tuple(X.shape)
    if len(shape) != 2:
        raise ValueError(f"{name} must be a matrix of rows and columns, but its shape is {shape}")
    if 0 in shape:
        raise ValueError(f"{name} has no {'columns' if shape[0] else 'rows'}: its shape is {shape}")
    return _as_csr(X) if is_sparse(X) else X


def _as_csr(X: Any) -> Any:
    from scipy import sparse

    if X.format not in ("csr", "csc", "bsr"):
        X = X.tocoo()
    _check_structure(X)  # first, since SciPy's conversions trust the indices too
    X = X.tocsr()
    data = as_floats(X.data[: X.indptr[-1]], "X")
    indices, starts = map(np.ascontiguousarray, (X.indices[: X.indptr[-1]], X.indptr))
    # A new object over the same arrays, because SciPy notes its findings on the matrix.
    csr = sparse.csr_array((data, indices, starts), shape=X.shape)
    if csr.has_canonical_format:
        return csr
    copy = np.empty_like(csr.data), np.empty_like(csr.indices), csr.indptr.copy()

    def sort(rows: slice) -> None:
        begins = starts[rows.start : rows.stop + 1]
        own = slice(begins[0], begins[-1])
        order = _entry_order(np.diff(begins), indices[own], X.shape[1])
        for given, out in zip((data, csr.indices), copy, strict=False):
            given[own].take(order, out=out[own], mode="wrap")  # the mode that needs no buffer

    in_threads(sort, cuts(X.shape[0], X.shape[0] * _SORTED_ENTRIES // csr.nnz), cores())
    (csr := sparse.csr_array(copy, shape=X.shape)).sum_duplicates()
    return csr


def _entry_order(lengths: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
    """By row and then by column. scikit-learn's vectorisers leave the columns unsorted.

    Sorting numbers that end in their own place is four times as fast as SciPy's sort.
    """
    places = 1 << len(columns).bit_length()
    if len(lengths) * width * places >= 1 << 63:
        return np.arange(len(columns))  # left to SciPy
    keys = np.repeat(np.arange(len(lengths)) * width, lengths)
    keys += columns
    keys *= places
    keys += np.arange(len(keys))
    keys.sort()
    return keys & (places - 1)


def _check_structure(X: Any) -> None:
    def require(condition: Any, fault: str) -> None:
        if not condition:
            raise ValueError(f"the sparse matrix X is malformed: {fault}")

    def check_indices(indices: np.ndarray, limit: int) -> None:
        require(indices.dtype.kind == "i", "its indices are not signed integers")
        require(len(indices) == len(X.data), "its indices and its data differ in length")
        unsigned = indices.view(f"u{indices.itemsize}")  # a negative index is then a huge one
        require(unsigned.max(initial=0) < limit, f"an index is outside 0 to {limit - 1}")

    if X.format == "coo":
        for indices, limit in zip(X.coords, X.shape, strict=True):
            check_indices(indices, limit)
        return
    sides = np.array(X.shape) // getattr(X, "blocksize", 1)
    major, minor = map(int, sides[::-1] if X.format == "csc" else sides)
    check_indices(X.indices, minor)
    starts = X.indptr
    require(starts.dtype.kind == "i", "indptr does not hold signed integers")
    require(starts.shape == (major + 1,), f"indptr does not have {major + 1} entries")
    rising = starts[0] == 0 and (starts[1:] >= starts[:-1]).all() and starts[-1] <= len(X.data)
    require(rising, "indptr does not rise from 0 to the number of entries")


def require_finite(X: Any, whole: bool = True, name: str = "X") -> None:
    """Name the first NaN or inf of a matrix; with its row, if X is the `whole` of the data."""

    def refuse(value: float, row: int, column: int) -> None:
        place = f"row {row}, column {column}" if whole else f"column {column}"
        raise ValueError(f"{name} contains {_spelled(value)}, in {place} (counting from 0)")

    if is_gpu_array(X):
        if found := first_non_finite(X):
            refuse(*found)
        return
    if isinstance(X, GroupedMatrix):  # expanding is dear, so only on a sign of a fault
        with np.errstate(all="ignore"):
            if np.isfinite(X @ np.ones(X.shape[1])).all():
                return
        X = X.expanded
    if is_sparse(X):
        for at in np.flatnonzero(~np.isfinite(X.data))[:1]:
            refuse(X.data[at], int(np.searchsorted(X.indptr, at, "right")) - 1, X.indices[at])
        return
    step = 1 + _SCANNED_ENTRIES // X.shape[1]
    for start in range(0, len(X), step):
        for row, column in np.argwhere(~np.isfinite(X[start : start + step]))[:1]:
            refuse(X[start + row, column], start + row, column)


def _spelled(value: float) -> str:
    return "NaN" if np.isnan(value) else str(value)
