"""What every reader of rows and columns returns."""

import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .names import name_key, tidy

_NAMES_SHOWN = 40


@dataclass(frozen=True)
class Table:
    """A file's cells. A column holds numbers where the reader was sure of them, else raw text."""

    source: str
    format: str
    columns: list[Any]  # Arrow's, until the encoder puts what it has made of one in its place
    header: list[str] | None
    place: Callable[[int], str]  # where a row is, in the user's terms: "line 7"
    decimal: str = "."
    unclear: str = ""  # the marks, of . and , of which the file does not show what they mean
    typed: bool = False  # whether the format tells text from numbers
    index: Sequence[int] = ()  # the levels of a pandas index
    categorical: Collection[int] = ()  # columns that are declared not to be numbers
    unusable: dict[int, str] = field(default_factory=dict)  # what columns hold that were not read
    is_file: bool = True  # whose values may have been typed in any case, and whose options mend it

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def named(self) -> bool:
        return self.header is not None

    def stored(self, column: int) -> Any:
        return self.columns[column]

    def matrix_of(self, columns: list[int]) -> np.ndarray | None:
        """These columns side by side, if all are plain numbers that can be had in one call."""
        return None

    def name(self, column: int) -> str:
        return (self.header and self.header[column]) or f"column {column + 1}"

    def mention(self, column: int) -> str:
        named = self.header and self.header[column]
        return f"column {column + 1}" + (f" ({named})" if named else "")

    def where(self, row: int | None, column: int) -> str:
        place = "" if row is None else f"{self.place(row)}, "
        return f"{self.source}, {place}{self.mention(column)}"

    def listing(self) -> str:
        """The columns, for a message that asks the user to pick one."""
        count = len(self.columns)
        if self.header is None:
            return f"it has no header, and its columns are numbered 1 to {count}"
        shown = [f"{at + 1} {name or '(unnamed)'}" for at, name in enumerate(self.header)]
        if count > _NAMES_SHOWN:
            shown[_NAMES_SHOWN - 5 : -5] = ["..."]
        return "its columns are " + ", ".join(shown)

    def find(self, names: Sequence[str]) -> list[int | None]:
        """Where each name is: as spelled, or failing that in another case or spacing."""
        places = dict(zip(self.header or (), range(len(self.columns)), strict=False))
        found: list[int | None] = list(map(places.get, names))
        if None not in found and len(places) == len(self.columns):
            return found
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for at in range(len(self.columns)):
            exact.setdefault(self.name(at), []).append(at)
            loose.setdefault(name_key(self.name(at)), []).append(at)
        for at, name in enumerate(names):
            matches = exact.get(name) or exact.get(tidy(name)) or loose.get(name_key(name), [])
            if len(matches) > 1:
                raise ValueError(
                    f"{self.source}: columns {matches[0] + 1} and {matches[1] + 1} are both "
                    f"named {name!r}; rename one"
                )
            found[at] = matches[0] if matches else None
        return found

    def pick(self, choice: str, option: str) -> int:
        """The column that an option names, or numbers from 1."""
        (at,) = self.find([choice])
        if at is not None:
            return at
        if choice.isdecimal() and 1 <= int(choice) <= len(self.columns):
            return int(choice) - 1
        raise ValueError(f"{option} {choice}: {self.source} has no such column; {self.listing()}")

    def choice(self, column: int) -> str:
        """What to type after an option to pick the column."""
        name = self.header and self.header[column]
        is_unique = name and self.header and self.header.count(name) == 1
        return shlex.quote(self.name(column)) if is_unique else str(column + 1)

    def kept(self, marked: np.ndarray) -> "Table":
        return self if marked.all() else self.take(np.flatnonzero(marked))

    def take(self, rows: np.ndarray) -> "Table":
        place = self.place
        columns = [column.take(rows) for column in self.columns]
        return replace(self, columns=columns, place=lambda row: place(int(rows[row])))


@dataclass(frozen=True)
class SparseTable(Table):
    """The one column is the label. Column j of `matrix` holds the file's index j."""

    matrix: Any = None
    labelled: bool = True
    first_index: int = 1

    def where(self, row: int | None, column: int) -> str:
        return self.source if row is None else f"{self.source}, {self.place(row)}"

    def take(self, rows: np.ndarray) -> "SparseTable":
        taken = super().take(rows)
        return replace(self, columns=taken.columns, place=taken.place, matrix=self.matrix[rows])


def is_id_name(name: str, column: int) -> bool:
    """Headed `id`, or a leading index, which pandas names `Unnamed: 0` on a second saving."""
    key = name_key(name)
    return key == "id" or (column == 0 and key in ("", "unnamed: 0"))
