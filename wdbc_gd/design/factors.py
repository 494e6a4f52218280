"""The values of a formula's factors: numbers, or a code for each row. formulaic evaluates them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
from formulaic.utils.cast import as_columns
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval

from .cells import as_arrow
from .frame import frame_of, is_frame
from .numbers import holds_numbers

_NUMBER_OBJECTS = ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty")


class FrameColumns(Mapping[str, pd.Series]):
    """Any library's frame as pandas' columns, each converted when it is first used."""

    def __init__(self, data: Any) -> None:
        data = pd.DataFrame(data) if isinstance(data, Mapping) else data
        if hasattr(type(data), "dask") or not is_frame(data):
            raise TypeError(
                f"data must be a frame in memory, not {type(data).__name__}; for rows that do not "
                "fit there, fit an estimator and call wdbc_gd.summary"
            )
        self._frame = data if isinstance(data, pd.DataFrame) else nw.from_native(data)
        self._names = [name for name in self._frame.columns if isinstance(name, str)]
        self._read: dict[str, pd.Series] = {}
        self.rows = len(self._frame)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> pd.Series:
        if name not in self._read:
            if (count := self._names.count(name)) != 1:
                raise ValueError(f"data has {count} columns {name!r}") if count else KeyError(name)
            column = self._frame[name]
            if not isinstance(column, pd.Series):
                is_declared, column = column.dtype == nw.Enum, column.to_pandas()
                if column.dtype == "category" and not (is_declared or column.cat.ordered):
                    column = column.cat.reorder_categories(column.cat.categories.sort_values())
            self._read[name] = column.reset_index(drop=True).infer_objects()
        return self._read[name]


class NumberFactor(NamedTuple):
    names: list[str]
    columns: list[np.ndarray]  # NaN is a gap

    def gaps(self) -> np.ndarray:
        return np.logical_or.reduce([np.isnan(column) for column in self.columns])


class LevelFactor(NamedTuple):
    codes: np.ndarray  # −1 is a gap
    levels: pd.Index
    contrasts: Any = None
    spans_intercept: bool = True

    @property
    def frees_each_level(self) -> bool:
        return not isinstance(self.contrasts, CustomContrasts)

    def gaps(self) -> np.ndarray:
        return self.codes < 0


Evaluated = NumberFactor | LevelFactor


def as_levels(
    data: Any, contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True
) -> LevelFactor:
    """It stands in for formulaic's `C`, which would make a column of each level."""
    data = getattr(data, "__wrapped__", data)
    data = data if isinstance(data, pd.Series) else pd.Series(data)
    if data.dtype == "category":
        codes, found = data.array.codes, data.cat.categories
    else:
        codes, found = pd.factorize(data, sort=True)
    if levels is not None:
        places = np.append(pd.Index(levels).get_indexer(found), -1)[codes]
        for row in np.flatnonzero((places < 0) & (codes >= 0))[:1]:
            raise ValueError(f"{found[codes[row]]!r} is not among the levels")
        codes, found = places, pd.Index(levels)
    contrasts = TreatmentContrasts if contrasts is None else contrasts
    contrasts = contrasts() if isinstance(contrasts, type) else contrasts
    contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
    return LevelFactor(codes, found, contrasts, spans_intercept)


class Evaluator:
    """It keeps what transforms learn from the first rows, such as a spline's knots."""

    def __init__(self, context: Mapping[str, Any]) -> None:
        """`context` has the caller's variables and functions, which a formula may use."""
        self._context = context
        self._states: dict[str, dict[str, Any]] = {}

    def keep_only(self, factors: Iterable[str], data: FrameColumns) -> None:
        """Let go of the caller's variables, but for those that these factors need."""
        names = {name for each in factors for name in _names_in(each) if name not in data}
        own = (name for name in names if name in self._context)
        self._context = {
            name: self._context[name]
            for name in own
            if self._context[name] is not TRANSFORMS.get(name)
        }

    def __call__(self, factor: Factor, data: FrameColumns, is_category: bool = False) -> Evaluated:
        name, is_new = factor.expr, factor.expr not in self._states
        try:
            values = self._values(factor, data)
            if is_new and _is_all_gaps(values):  # `center` and its like learn NaN from one gap
                used = pd.DataFrame({each: data[each] for each in _names_in(name) if each in data})
                del self._states[name]
                self._values(factor, dict(used.dropna().items()))
                values = self._values(factor, data)
        except NameError as error:
            close = get_close_matches(error.name or "", list(data), 1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"data has no column {error.name!r}{hint}") from None
        except Exception as error:  # it is the user's own code
            raise ValueError(f"{name} could not be evaluated: {error}") from error
        found = typed(name, values, is_category)
        if (count := len(found[0] if isinstance(found, LevelFactor) else found[1][0])) != data.rows:
            raise ValueError(f"{name} has {count:,} values, but data has {data.rows:,} rows")
        return found

    def _values(self, factor: Factor, data: Mapping[str, Any]) -> Any:
        state = self._states.setdefault(factor.expr, {})
        scope = LayeredMapping(
            LayeredMapping(data, name="data"), {"C": as_levels}, self._context, TRANSFORMS
        )
        if factor.eval_method.value != "lookup":
            return stateful_eval(factor.expr, scope, None, state, None)
        if not np.ndim(values := scope.get(factor.expr)):
            raise NameError(name=factor.expr)
        return values


def _names_in(code: str) -> list[str]:
    return [quoted or word for quoted, word in re.findall(r"`([^`]*)`|(\w+)", code)]


def _is_all_gaps(values: Any) -> Any:
    return isinstance(values, np.ndarray) and values.dtype.kind == "f" and np.isnan(values).all()


def typed(name: str, values: Any, is_category: bool) -> Evaluated:
    if isinstance(values, LevelFactor):
        return values
    about = getattr(values, "__formulaic_metadata__", None)
    if about and about.kind is Factor.Kind.CATEGORICAL:
        return as_levels(values, spans_intercept=about.spans_intercept)
    if isinstance(parts := as_columns(values), dict):
        own = {key: each for key, each in parts.items() if not str(key).startswith("__")}
        names = [f"{name}[{key}]" for key in own]
        return NumberFactor(names, [_as_numbers(name, pd.Series(each)) for each in own.values()])
    column = pd.Series(getattr(values, "__wrapped__", values), copy=False)
    if column.dtype == "category" or is_category:
        return as_levels(column)
    if column.dtype.kind not in "OU" or pd.api.types.infer_dtype(column) in _NUMBER_OBJECTS:
        return NumberFactor([name], [_as_numbers(name, column)])
    found, is_meant_as_numbers = as_levels(column), True
    with suppress(ValueError):  # of whole numbers, which may be either
        counts, texts = np.bincount(found.codes + 1)[1:], as_arrow(found.levels.astype(str))
        is_meant_as_numbers = holds_numbers(frame_of([name], [None], 0), 0, texts, counts)
    if is_meant_as_numbers:
        raise ValueError(
            f"{name} is text that holds numbers: convert it, or for a category write C({name})"
        )
    return found


def _as_numbers(name: str, column: pd.Series) -> np.ndarray:
    if column.dtype.kind not in "biufO":
        raise ValueError(f"{name} holds {column.dtype}: convert it to numbers, or write C({name})")
    values = column.to_numpy(np.float32 if column.dtype == np.float32 else float, na_value=np.nan)
    for row in np.flatnonzero(np.isinf(values))[:1]:
        raise ValueError(f"{name} is {values[row]} in row {row} (counting from 0)")
    return values
