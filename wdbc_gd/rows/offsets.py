"""Offsets travel in y, and are folded into the targets and weights that a loss sees."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wdbc_kernels.costs import Work
from wdbc_kernels.losses import is_built_in
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.losses.offsets import InLabels, OffsetRule, Subtracted, reading_labels
from wdbc_kernels.losses.terms import loss_terms

from .base import Rows, Source, T
from .targets import Encoder, Targets, times

_MOST_EXPONENT = 300  # of e; the square of that is still a float


class OffsetSource(Source):
    """Over a source whose y is `with_offsets`.

    Its rows are fitted with `loss`. Their scores are the model's plus `shift`, and the model's mean
    loss is theirs times `unit`, plus a `constant`.
    """

    def __init__(self, source: Source, loss: Loss, rule: OffsetRule, intercept: bool) -> None:
        self.source, self._rule, self._given = source, rule, loss
        self.columns, self.targets, self.schema = source.columns, source.targets, source.schema
        self.loss = reading_labels(loss) if isinstance(rule, InLabels) else loss
        self.shift, self.unit, self._weight = 0.0, 1.0, sum(source.map_targets(_weight))
        if isinstance(rule, Subtracted) or not self._weight:
            return
        if intercept:  # it takes up the mean, which keeps the exponentials near 1
            self.shift = sum(source.map_targets(_summed_offsets)) / self._weight
        folded = source.map_targets(partial(_folded_weight, rule, self.shift))
        self.unit = sum(folded) / self._weight

    def expect(self, work: Work) -> None:
        self.source.expect(work)

    def map_targets(self, function: Callable[[np.ndarray, np.ndarray | None], T]) -> list[T]:
        return self.source.map_targets(partial(_on_given, function))

    def map_encoded(self, encode: Encoder, function: Callable[..., T]) -> list[T]:
        return self.source.map_encoded(self._folding(encode), function)

    def rows(self, encode: Encoder) -> Rows:
        return self.source.rows(self._folding(encode))

    def tag(self, groups: np.ndarray) -> None:
        raise TypeError("rows are tagged before their offsets are folded")

    def constant(self, encode: Encoder) -> float:
        """A rule keeps the slope, so it may move the value of a user's loss by a term in y."""
        if is_built_in(self._given) or self._given.margin:
            return 0.0
        lost = partial(_lost_value, self._given, encode, self._rule, self.shift)
        return sum(self.source.map_targets(lost)) / self._weight

    def _folding(self, encode: Encoder) -> Encoder:
        return partial(_folded, encode, self._rule, self.shift)


def without_offsets(source: Source, function: Callable[..., T]) -> Callable[..., T]:
    """`function` of y and the weights, for a source that may carry offsets."""
    return partial(_on_given, function) if source.has_offsets else function


def _on_given(function: Callable[..., T], y: np.ndarray, weights: np.ndarray | None) -> T:
    return function(y["target"], weights)


def _weight(y: np.ndarray, weights: np.ndarray | None) -> float:
    return float(len(y) if weights is None else weights.sum(dtype=float))


def _summed_offsets(y: np.ndarray, weights: np.ndarray | None) -> float:
    return float(times(y["offset"], weights).sum())


def _folded_weight(rule: OffsetRule, shift: float, y: np.ndarray, weights: Any) -> float:
    offset = y["offset"] - shift
    if (sizes := abs(offset)).max() > _MOST_EXPONENT:
        at = int(sizes.argmax())
        raise ValueError(
            f"an offset is added to the score, so it is the logarithm of an exposure or of odds; "
            f"{y['offset'][at]:g} is too far out for that, at index {at}"
        )
    factors = rule(np.ones(len(y)), offset)[1]
    return _weight(y, weights if factors is None else times(factors, weights))


def _folded(
    encode: Encoder, rule: OffsetRule, shift: float, y: np.ndarray, weights: np.ndarray | None
) -> Targets:
    targets, weights = encode(y["target"], weights)
    targets, factors = rule(targets, y["offset"] - shift)
    return targets, weights if factors is None else times(factors, weights)


def _lost_value(
    loss: Loss, encode: Encoder, rule: OffsetRule, shift: float, y: np.ndarray, weights: Any
) -> float:
    true = loss_terms(loss, y["offset"] - shift, *encode(y["target"], weights))[0]
    folded = loss_terms(loss, np.zeros(len(y)), *_folded(encode, rule, shift, y, weights))[0]
    return float(np.nan_to_num(true - folded, posinf=0, neginf=0).sum())
