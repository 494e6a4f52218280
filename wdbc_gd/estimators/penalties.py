"""From an estimator's settings for each column to its penalty at an alpha of 1."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from ..rows import Source, column_names
from ..rows.standardized import Standardization
from ..solvers.methods.steps import Spread
from ..solvers.penalties import ColumnPenalty, ElasticNet, GroupLasso
from ..solvers.settings import check_flag

BY_COLUMN = ("penalty_factor", "lower", "upper", "penalty_groups")


def coefficient_names(source: Source, X: Any) -> list[Any]:
    """Positions, where the columns have no names."""
    schema = source.schema
    names = schema.encoded_names() if schema and schema.features else column_names(X)
    return names or list(range(source.columns))


def as_plain(given: Any) -> Any:
    """A series that is indexed by names, as a dict."""
    is_series = hasattr(given, "to_dict") and hasattr(given, "index")
    return given.to_dict() if is_series and given.index.dtype.kind not in "iu" else given


class ColumnSettings:
    """Checked, with an entry for each encoded column."""

    def __init__(self, model: Any, source: Source, X: Any) -> None:
        self.standardize = check_flag("standardize", model.standardize)
        self.given = [name for name in BY_COLUMN if getattr(model, name) is not None]
        if not (self.given or self.standardize):
            return
        self._schema = schema = source.schema if source.schema and source.schema.features else None
        self._filled = model._filled
        self._names = coefficient_names(source, X)
        self._owners = np.arange(source.columns)
        if schema:
            self._owners = np.repeat(np.arange(len(schema.listed)), np.diff(schema.starts))
        self.factors = self._numbers("penalty_factor", model.penalty_factor, 1.0)
        self.lower = self._numbers("lower", model.lower, -np.inf)
        self.upper = self._numbers("upper", model.upper, np.inf)
        self.groups = self._groups(model.penalty_groups)
        self._require(
            (self.factors >= 0) & (self.factors < np.inf),
            "penalty_factor must be finite and 0 or more",
        )
        self._require(
            (self.lower < np.inf) & (self.upper > -np.inf),
            "a bound must be a number that a coefficient can meet",
        )
        self._require(self.lower <= self.upper, "lower is above upper")
        if self.groups is not None:
            is_alone = np.bincount(self.groups)[self.groups] == 1
            firsts = np.unique(self.groups, return_index=True)[1][self.groups]
            self._require(
                self.factors == self.factors[firsts],
                "the columns of a group need one penalty_factor, but it differs",
            )
            is_open = np.isinf(self.lower) & np.isinf(self.upper)
            self._require(
                is_alone | is_open | (self.factors == 0),
                "a column in a group of several cannot have a bound",
            )

    @property
    def numbers(self) -> np.ndarray:
        """Which columns are not the indicators of a category."""
        return np.isin(self._owners, self._schema.numbers) if self._schema else self._owners >= 0

    def standardization(self, spread: Spread, intercept: bool, sparse: bool) -> Standardization:
        """A table's numbers can be centred though its indicators are sparse."""
        may_centre = intercept and bool(self._schema or not sparse)
        return Standardization(spread.center * self.numbers * may_centre, self.scales(spread))

    def scales(self, spread: Spread) -> np.ndarray:
        squares, filled = spread.squares, self._filled
        if filled is not None:  # a rare word's deviation is tiny, and would lift its penalty
            sizes = (squares + spread.center**2) / np.where(filled, filled, 1)
            squares = np.where(filled > 0.5, squares, sizes)
        return np.where(self.numbers & (squares > 0), np.sqrt(squares), 1.0)

    def penalty(self, l1: float, scales: np.ndarray | None, outputs: int) -> Any:
        """At an `l1_ratio`, and with the columns' standard deviations if they count."""
        ridge = 1 - l1
        if scales is None and not self.given:
            return ElasticNet(l1, ridge)
        scales = np.ones(len(self.factors)) if scales is None else scales
        l1s, weights = l1 * self.factors * scales, 0 * scales
        if self.groups is not None:
            sizes = np.bincount(self.groups)[self.groups]
            l1s, weights = l1s * (sizes == 1), l1s * np.sqrt(sizes) * (sizes > 1)
        parts = l1s, ridge * self.factors * scales**2, self.lower, self.upper
        penalty = ColumnPenalty(*(np.tile(each, outputs) for each in parts))
        if weights.any() and self.groups is not None:
            groups = self.groups + (self.groups.max() + 1) * np.arange(outputs)[:, None]
            return GroupLasso(penalty, groups.ravel(), np.tile(weights, outputs))
        is_even = not (penalty.bounded or np.ptp(penalty.l1) or np.ptp(penalty.ridge))
        return ElasticNet(float(penalty.l1[0]), float(penalty.ridge[0])) if is_even else penalty

    def _require(self, holds: np.ndarray, fault: str) -> None:
        if not holds.all():
            raise ValueError(f"{fault}, at column {self._names[int(holds.argmin())]!r}")

    def _places(self, setting: str, name: Any) -> np.ndarray:
        """Of a table's column, of one of its levels, or of an unnamed matrix's column."""
        if self._schema and str(name) in self._schema.names:
            return self._owners == self._schema.names.index(str(name))
        if name not in self._names:
            known = self._schema.names if self._schema else self._names
            listed = ", ".join(map(repr, known[:10])) + ", ..." * (len(known) > 10)
            raise ValueError(f"{setting} names column {name!r}, but the columns are {listed}")
        return np.array(self._names.index(name))

    def _by_column(self, setting: str, given: Any, values: np.ndarray) -> np.ndarray:
        given = as_plain(given)
        if isinstance(given, Mapping):
            # A whole column's value comes first, so that one of its levels can have another.
            pairs = [(self._places(setting, name), value) for name, value in given.items()]
            for places, value in sorted(pairs, key=lambda pair: -pair[0].ndim):
                values[places] = value
        elif given is not None:
            if np.ndim(given) and np.shape(given) != values.shape:
                raise ValueError(
                    f"{setting} has the shape {np.shape(given)}, but there are {len(values)} "
                    "encoded columns: give an entry for each, or a dict by name"
                )
            values[:] = given
        return values

    def _numbers(self, setting: str, given: Any, default: float) -> np.ndarray:
        is_plain = given is None or np.asarray(as_plain(given)).dtype.kind in "biuf"
        values = self._by_column(
            setting, given, np.full(len(self._names), default, float if is_plain else object)
        )
        if not is_plain:
            values[[each is None for each in values]] = default
            self._require(
                np.array([isinstance(each, Real) for each in values]), f"{setting} must be a number"
            )
        return values.astype(np.float64)

    def _groups(self, given: Any) -> np.ndarray | None:
        if given is None or (isinstance(given, str) and given == "columns"):
            return None if given is None else self._owners
        if not (np.ndim(given) or isinstance(given, Mapping)):
            raise ValueError(
                f"penalty_groups must be 'columns' or a label for each column, not {given!r}"
            )
        labels = self._by_column("penalty_groups", given, np.full(len(self._names), None, object))
        codes: dict[Any, int] = {}
        keys = ((at,) if label is None else label for at, label in enumerate(labels))
        return np.array([codes.setdefault(key, len(codes)) for key in keys])
