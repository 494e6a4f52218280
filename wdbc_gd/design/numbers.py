"""Numbers that are written as text: when a column is meant as such, and what they are."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..io.spelling import MISSING, SPACERS, SPELLINGS, UNIT, is_number
from ..io.table import Table
from .cells import Coded, cells, spelled
from .schema import Feature

_NUMERAL = "|".join(SPELLINGS.values())
_PLACEHOLDER = "^([-.\u2013\u2014]+|#+|#[A-Z/0]+[!?])$"  # dashes, and errors such as #CALC!
_TRUTH = "^(?i:true|false)$"
_UNIT = rf"[\s\pZ]*{UNIT}[\s\pZ]*"

# A few values that include a frequent word, such as 1, 2, 3+, are a scale of categories.
_SCALE_VALUES, _SCALE_WORD_SHARE, _SCALE_WORD_ROWS = 12, 0.05, 3


class Parsed(NamedTuple):
    numbers: np.ndarray  # NaN for a gap
    unit: str = ""
    decimal: str | None = None


def as_codes(table: Table, column: int) -> str:
    """The way to have a column read as levels."""
    if table.is_file:
        return f"read codes with --categorical {table.choice(column)}"
    return "make codes a Categorical"


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(values, pattern).fill_null(False).to_numpy(False)


def present(values: pa.Array) -> pa.Array:
    """Text without surrounding space, and null where it marks a gap."""
    values = pc.utf8_trim_whitespace(values)
    return pc.if_else(pc.is_in(pc.utf8_lower(values), pa.array(MISSING)), None, values)


def _bare(values: pa.Array) -> pa.Array:
    """In ASCII, without a unit, and with a minus for an accountant's brackets."""
    if not pc.all(pc.string_is_ascii(values), min_count=0).as_py():
        values = pc.replace_substring(values, "\u2212", "-")
        for digit in "0123456789.":
            values = pc.replace_substring(values, chr(ord(digit) + 0xFEE0), digit)  # full-width
    values = pc.replace_substring_regex(values, _UNIT, "")
    return pc.replace_substring_regex(values, r"^\(([0-9].*)\)$", r"-\1")


def holds_numbers(table: Table, column: int, values: pa.Array, counts: np.ndarray) -> bool:
    """Whether text with these counts is meant as numbers, so that any other cell is a mistake."""
    values = present(values)
    filled = values.is_valid().to_numpy(False)
    has_marks, values, counts = not filled.all(), values.drop_null(), counts[filled]
    if not len(values) or (not table.typed and matches(values[:3], _TRUTH).all()):
        return bool(matches(values, _TRUTH).all())
    if matches(values, "^[^$]*[A-DF-Za-df-z][^$]*$").all():  # most text has letters all through
        return False
    is_numeral, is_whole = matches(values, _NUMERAL), matches(values, "^[+-]?[0-9]+$")
    if not is_numeral.all():
        is_numeral = matches(_bare(values), _NUMERAL)
    if matches(values, "^0[0-9]+$").any() and (is_whole == is_numeral).all():
        return False
    if table.typed and is_whole.all() and not has_marks:
        raise ValueError(
            f"{table.where(None, column)} is text that holds whole numbers, such as "
            f"{values[0].as_py()!r}, which may be quantities or codes: convert quantities to "
            f"numbers, or {as_codes(table, column)}"
        )
    numerals, words = counts[is_numeral].sum(), counts[~is_numeral & ~matches(values, _PLACEHOLDER)]
    if not numerals:
        return False
    if words.max(initial=0) >= max(_SCALE_WORD_ROWS, _SCALE_WORD_SHARE * counts.sum()):
        # One word among many numbers stands for a missing value, however often it does.
        return len(values) > _SCALE_VALUES and (words.sum() < numerals or len(words) == 1)
    return bool(words.sum() <= numerals)


def numbers(table: Table, column: int, feature: Feature | None = None) -> np.ndarray | Any:
    """A column as numbers, with NaN for a gap. A `feature` says how its text was written before."""
    found = cells(table, column)
    if not isinstance(found, Coded):
        return found
    counts, values = found.counts()[:-1], spelled(found.values)
    decimal = feature.decimal if feature else None
    parsed = parse(table, column, values, counts, found.first_row, decimal)
    # Without a unit in training, 5% may have been written as 5 or as 0.05.
    if feature and parsed.unit not in ("", feature.unit) and (feature.unit or parsed.unit == "%"):
        raise ValueError(
            f"{table.where(None, column)} is in {parsed.unit}, but the model has it "
            f"{f'in {feature.unit}' if feature.unit else 'as plain numbers'}: write it alike"
        )
    return np.append(parsed.numbers, np.nan)[found.codes]


def finite_numbers(table: Table, column: int, feature: Feature | None = None) -> np.ndarray:
    found = numbers(table, column, feature)
    for row in np.flatnonzero(np.isinf(found))[:1]:
        raise ValueError(f"{table.where(row, column)}: {found[row]} is not a finite number")
    return found


def parse(
    table: Table,
    column: int,
    values: pa.Array,
    counts: np.ndarray,
    first_row: Callable[[np.ndarray], int | None],
    known_decimal: str | None = None,
) -> Parsed:
    """Distinct values. `first_row` locates those that are marked, for a message."""
    values = pc.if_else(pa.array(counts > 0), present(values), None)
    filled = values.is_valid().to_numpy(False)
    decimal, unclear = table.decimal, table.unclear
    if known_decimal and table.typed:  # so that every block of a column is read alike
        decimal, unclear = known_decimal, ""
    if decimal == "." and "." not in unclear:
        with suppress(pa.ArrowInvalid):
            return Parsed(values.cast("float64").to_numpy(False), decimal=".")
    if (matches(values, _TRUTH) == filled).all():
        return Parsed(pc.equal(pc.utf8_lower(values), "true").cast("float64").to_numpy(False))

    def refuse(wrong: np.ndarray, problem: Callable[[str], str]) -> None:
        if wrong.any():
            at, more = int(wrong.argmax()), int(counts[wrong].sum()) - 1
            cell, others = values[at].as_py()[:60], f" (and {more:,} more like it)" * (more > 0)
            where = table.where(first_row(np.arange(len(wrong)) == at), column)
            raise ValueError(f"{where}: {cell!r} {problem(cell)}{others}")

    has_unit, unit = matches(values, UNIT), ""
    if 2 * counts[has_unit].sum() > counts[filled].sum():
        unit = re.findall(UNIT, values[int(has_unit.argmax())].as_py())[0]
    bare = _bare(values)
    fits = {mark: matches(bare, pattern) for mark, pattern in SPELLINGS.items()}
    if lead := counts[fits["."]].sum() - counts[fits[","]].sum():
        decimal = "." if lead > 0 else ","
    elif unclear and not (unclear == "," and unit in ("$", "£", "¥")):
        way_out = "say which with --decimal" if not table.typed else "convert the column to numbers"
        doubt = f"has a mark that may be for decimals or thousands; {way_out}"
        refuse(matches(bare, f"[{unclear}]") & fits["."] & fits[","], lambda _: doubt)

    def problem(cell: str) -> str:
        if is_number(cell):
            return f"does not use the column's decimal mark {decimal!r}"
        return "is not a finite number" if "inf" in cell.lower() else "is not a number"

    refuse(filled & ~fits[decimal], problem)
    alike = matches(values, rf"^[^A-Z]*{re.escape(unit)}") if unit else ~has_unit
    refuse(filled & ~alike, lambda _: f"is not {'in ' + unit if unit else 'plain'} like the others")
    bare = pc.replace_substring_regex(bare, f"[{',' if decimal == '.' else '.'}{SPACERS}]", "")
    found = pc.replace_substring(bare, ",", ".").cast("float64").to_numpy(False)
    return Parsed(found / 100 if unit == "%" else found, unit, decimal)
