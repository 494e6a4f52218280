"""A schema as a `ColumnTransformer`.

`OneHotEncoder` gives a value that it does not know no effect. So an unseen level's effect moves
into the intercept, and each other way to write a level gets an indicator with its coefficient.
"""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from ...design.schema import Feature, Schema
from ...io.spelling import MISSING

# A schema has its levels as text, so only their spelling shows what type a frame has them in.
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?")
_WHOLE = re.compile(r"0|-?[1-9]\d*")
_INTERVAL = re.compile(r"([(\[])(-?inf|[-+\d.e]+), (inf|[-+\d.e]+)([)\]])")
_CLOSED = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}
_TEXT_OR_OBJECT = re.compile(r"true|false|\d{4}(-\d\d|Q\d)[-/\d]*")  # truths, dates and periods
_TIME = re.compile(r".*(\d{4}-\d\d-\d\d|days) \+?\d\d:\d\d.*|\d\d:\d\d:\d\d\.\d+")
_GAP = -float(1 << 24)  # stands for a gap among numbers; float32 holds it


class _Levels(NamedTuple):
    """A category's transformer, a value to fit it to, and the level of each of its indicators."""

    transformer: Any
    example: Any
    places: dict[Any, int]


def encoder_of(schema: Schema, coef: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray] | None:
    """If one is needed: it, the coefficients of its columns, and what the intercepts gain."""
    for feature in schema.listed:
        if feature.unit or (feature.decimal == "," and schema.from_frame):
            raise _refused(feature, f"numbers written with {feature.unit or ','!r}", "numbers")
    if not (schema.has_levels or schema.fills_missing):
        return None
    keys: list[Any] = schema.names if schema.named else list(range(len(schema.names)))
    row = np.zeros((1, len(keys)), object)
    steps, columns, shift = [], [coef[:, schema.starts[schema.numbers]]], np.zeros(len(coef))
    if schema.numbers:
        numbers = SimpleImputer() if schema.fills_missing else "passthrough"
        steps.append(("numbers", numbers, [keys[at] for at in schema.numbers]))
        row[0, schema.numbers] = schema.number_means if schema.fills_missing else 0.0
    categories = {f"levels{at}": _levels(feature) for at, feature, _ in schema.categories}
    for (at, feature, own), (name, levels) in zip(
        schema.categories, categories.items(), strict=True
    ):
        unseen = feature.unseen_effect(coef[:, own])
        effects = coef[:, own] - unseen[:, None]
        if feature.means:  # a level that had no rows is unseen
            effects[:, feature.shares == 0] = 0
        steps.append((name, levels.transformer, [keys[at]]))
        columns.append(effects[:, list(levels.places.values())])
        row[0, at], shift = levels.example, shift + unseen
    encoder = ColumnTransformer(steps).fit(_as_frame(row, keys) if schema.named else row)
    for name, levels in categories.items():
        if isinstance(fitted := encoder.named_transformers_[name], OneHotEncoder):
            # Its `fit` would sort them, which values of several types do not allow.
            fitted.categories_ = [np.fromiter(levels.places, object)]
            fitted.categories = levels.transformer.categories = "auto"  # for any later fit
    return encoder, np.hstack(columns), shift


def _as_frame(row: np.ndarray, names: list[str]) -> Any:
    import pandas as pd

    return pd.DataFrame(row, columns=names).infer_objects()


def _refused(feature: Feature, holds: str, remedy: str) -> ValueError:
    return ValueError(
        f"the model cannot be exported: column {feature.name!r} has {holds}, which scikit-learn "
        f"cannot read as we do; convert the column to {remedy}, and fit again"
    )


def _levels(feature: Feature) -> _Levels:
    levels = feature.categories or []
    places = {level: at for at, level in enumerate(levels)}
    gap = [len(levels)] * feature.gap_level

    def all_are(pattern: re.Pattern[str]) -> bool:
        return bool(levels) and all(map(pattern.fullmatch, levels))

    # Levels such as 1.1 and 1.10 can only have been text.
    if all_are(_NUMBER) and len(set(map(Decimal, levels))) == len(levels):
        return _of_numbers(feature, gap)
    if feature.spelling != "loose" and all_are(_TIME):
        raise _refused(feature, "times as its levels", "numbers or names")
    if feature.spelling != "loose" and all_are(_TEXT_OR_OBJECT):
        return _as_written(places, gap)
    return _of_text(places, gap, feature.spelling == "loose")


def _of_numbers(feature: Feature, gap: list[int]) -> _Levels:
    """The imputer makes a float of a code, whichever type it comes in."""
    places = {float(level): at for at, level in enumerate(feature.categories or ())}
    if max(map(abs, places)) >= 2**53 or _GAP in places:
        raise _refused(feature, "codes that a float cannot stand for", "names")
    narrow = {float(np.float32(value)): at for value, at in places.items() if value % 1}
    places = dict(sorted((narrow | places | dict(zip([_GAP], gap, strict=False))).items()))
    steps = [("gaps", SimpleImputer()), ("levels", _indicators(list(places)))]
    return _Levels(Pipeline(steps), _GAP, places)


def _as_written(places: dict[str, int], gap: list[int]) -> _Levels:
    """By way of `str`, for which skl2onnx has no operator."""
    places |= {level.title(): at for level, at in places.items()}
    places |= {mark: at for at in gap for mark in ("", "nan", "None", "NaT", "<NA>")}
    text = FunctionTransformer(np.asarray, kw_args={"dtype": str}, feature_names_out="one-to-one")
    return _Levels(Pipeline([("text", text), ("levels", _indicators(list(places)))]), "", places)


def _of_text(levels: dict[str, int], gap: list[int], is_loose: bool) -> _Levels:
    import pandas as pd

    others = {mark: at for at in gap for mark in (None, pd.NA, *(MISSING if is_loose else [""]))}
    for level, at in levels.items():
        with suppress(ValueError):
            if found := _INTERVAL.fullmatch(level):
                ends = float(found[2]), float(found[3])
                others[pd.Interval(*ends, _CLOSED[found[1] + found[4]])] = at
        if _WHOLE.fullmatch(level):
            others[int(level)] = at
        if is_loose:
            others |= dict.fromkeys([level.lower(), level.upper(), level.title()], at)
    # ONNX has them all as text, and there the last of equals counts. NaN must be the very last.
    places = {each: at for each, at in others.items() if each not in levels} | levels
    places |= dict(zip([np.nan], gap, strict=False))
    return _Levels(_indicators(list(map(repr, places))), "", places)


def _indicators(values: list[Any]) -> OneHotEncoder:
    return OneHotEncoder(categories=[values], handle_unknown="ignore")
