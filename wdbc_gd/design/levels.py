"""The levels of a category: which values make one, and which level a later value is."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..io.names import tidy, value_key
from ..io.spelling import is_missing
from ..io.table import Table
from .cells import is_text, spelled
from .numbers import as_codes
from .schema import Feature

GAP, UNSEEN = -1, -2

_DECIMAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)")
_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d[-+:.\dZ]*)?")


def learn_levels(
    table: Table,
    column: int,
    values: pa.Array,
    counts: np.ndarray,
    declared: bool = False,
    folds_case: bool = False,
) -> tuple[list[str], np.ndarray, str]:
    """The levels in order, the index of each value among them or `GAP`, and their `spelling`."""
    if not table.is_file:
        order = np.arange(len(values)) if declared else _order(values)
        levels = values if declared else values.take(order)
        return levels.to_pylist(), order if declared else np.argsort(order), "exact"
    texts = [None if is_missing(each) else tidy(each) for each in values.to_pylist()]
    clash = [] if folds_case else _case_clash([text for text in texts if text])
    if clash and column not in table.categorical:
        raise ValueError(
            f"{table.where(None, column)} has the codes {clash[0]!r} and {clash[1]!r}, which "
            "differ only in case: spell them alike if they are one, or else "
            + as_codes(table, column)
        )
    keys = [text and (text if clash else value_key(text)) for text in texts]
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for key, text, count in zip(keys, texts, counts.tolist(), strict=True):
        if key and text and count:
            groups[key][text] += count
    distinct = pa.array(list(groups), pa.string())
    rank = {key: at for at, key in enumerate(distinct.take(_order(distinct)).to_pylist())}
    levels = [groups[key].most_common(1)[0][0] for key in rank]
    places = np.array([rank.get(key, GAP) for key in keys], np.intp)
    return levels, places, "exact" if clash else "loose"


def _order(values: pa.Array) -> np.ndarray:
    """As numbers if all are, and else as text."""
    order = pc.sort_indices(values).to_numpy()
    with suppress(pa.ArrowInvalid):
        values[:16].cast("float64")  # most text fails at once
        return order[np.argsort(values.cast("float64").to_numpy()[order], kind="stable")]
    return order


def _case_clash(texts: Sequence[str]) -> list[str]:
    """Two short codes whose case may mean something, as in AA and Aa, or AaBb and AABB."""
    spellings = defaultdict(set)
    for text in texts:
        if len(text) <= 8:
            spellings[text.lower()].add(text)
    for key, found in spellings.items():
        is_short = sum(map(str.isalpha, key)) <= 2 and key not in ("no", "ok", "on")
        if len(found) > 1 and (is_short or key[::2] == key[1::2]):
            return sorted(found)
    return []


def levels_of(
    table: Table, column: int, values: pa.Array, feature: Feature, checks: bool = True
) -> np.ndarray:
    """Each value's index among the feature's categories, or else `GAP` or `UNSEEN`.

    With `checks`, a value that may or may not be one of them is refused.
    """
    known, lookups = feature.categories or [], feature.lookups
    checks = checks and bool(feature.spelling)
    texts, typed = (
        spelled(values, ordinals=not feature.spelling).to_pylist(),
        not is_text(values.type),
    )
    if "index" not in lookups:
        lookups["index"] = dict(zip(known, range(len(known)), strict=True))
    places = np.fromiter(map(lookups["index"].get, texts, repeat(UNSEEN)), np.intp, len(texts))
    if not typed and UNSEEN not in places:
        return places
    key = _key_of(feature)
    if "alike" not in lookups:
        groups = defaultdict(list)
        for at, level in enumerate(known):
            groups[key(level)].append(at)
        lookups["alike"], lookups["types"] = groups, set(map(type, groups))

    def refuse(text: str, doubt: str) -> None:
        where = table.where(None, column)
        raise ValueError(f"{where}: {text!r} {doubt}; write the column as it was in training")

    # The number 1 is neither of the levels 1 and 01 for certain.
    every = checks and typed and len(lookups["alike"]) < len(known)
    for at in range(len(texts)) if every else np.flatnonzero(places == UNSEEN).tolist():
        alike = lookups["alike"].get(meaning := key(text := texts[at]), [])
        is_fraction = isinstance(meaning, Decimal) and meaning != meaning.to_integral_value()
        if checks and (len(alike) > 1 or (alike and is_fraction and not typed)):
            refuse(text, f"may or may not be the level {known[alike[-1]]!r}")
        if alike or is_missing(text):
            places[at] = alike[-1] if alike else GAP
        elif checks and known and _is_foreign(meaning, lookups["types"], typed):
            refuse(text, f"is not written like the model's levels, such as {known[0]!r}")
    if checks and feature.spelling == "loose" and (clash := _case_clash(list(map(tidy, texts)))):
        refuse(clash[0], f"and {clash[1]!r} differ only in case, and may be one level or two")
    return places


def _is_foreign(meaning: Hashable, types: set[type], typed: bool) -> bool:
    """Text may be a new level beside numbers, but a date in another spelling is seldom one."""
    has_dates = any(issubclass(kind, datetime) for kind in (type(meaning), *types))
    return type(meaning) not in types and (typed or has_dates)


def _key_of(feature: Feature) -> Callable[[str], Hashable]:
    """A model of version 2 or before has no `spelling`, and keeps the rule that it had."""
    if feature.spelling is None:
        return value_key if feature.means else _respelled
    return _meaning if feature.spelling == "exact" else lambda text: _meaning(text, value_key)


def _meaning(text: str, key: Callable[[str], str] = tidy) -> Hashable:
    """Equal for 02134 and 2134.0, for True and 1, and for one time in any unit."""
    if _TIME.fullmatch(text.strip()):
        import pandas as pd

        with suppress(ValueError):
            return pd.Timestamp(text)
    text = key(text)
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    return Decimal(text) if _DECIMAL.fullmatch(text) else text


def _respelled(level: str) -> str:
    level = level.strip()
    if level.lower() in ("true", "false"):
        return level.lower()
    return level.removesuffix(".0") if level[:-2].lstrip("-").isdecimal() else level
