"""The fast way with an offset: the intercept takes its middle, and y and the weights the rest."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.losses.offsets import OffsetRule, offset_rule

from .base import Rows, Source, T, View
from .targets import Encoder, Targets, as_given, times

_MOST_EXPONENT = 300  # of e; the square of that is still a float


class OffsetSource(View):
    """Its rows are fitted with `loss`, and their scores are the model's plus `shift`.

    Their mean loss is the model's. Where no rule can see to that, they keep their offset.
    """

    def __init__(self, source: Source, loss: Loss, may_shift: bool) -> None:
        super().__init__(source, as_given)
        ends = np.array(source.map_targets(_ends))
        low, high = ends.min(), ends.max()
        reach = high - low if may_shift else max(high, -low)
        if loss.link == "log" and reach > _MOST_EXPONENT:
            raise ValueError(
                "an offset is added to the score, so it is the logarithm of an exposure; one that "
                f"runs from {low:g} to {high:g} is too far out for that"
            )
        rule = offset_rule(loss)
        if rule and rule.exponential and reach > _MOST_EXPONENT:
            rule = None
        if rule and rule.degree and not (may_shift and source.offsets == 1):
            rule = None  # only one shift for each score would keep the total weight
        self._rule, self.loss, self.shift = rule, rule.loss if rule else loss, 0.0
        if may_shift and (not rule or rule.exponential):
            self.shift = _middle(source, rule.degree if rule else 0.0, high)

    def map_encoded(self, encode: Encoder, function: Callable[[Targets], T]) -> list[T]:
        return self.source.map_encoded(partial(_absorbed, self._rule, self.shift, encode), function)

    def rows(self, encode: Encoder) -> Rows:
        return self.source.rows(partial(_absorbed, self._rule, self.shift, encode))


def _ends(targets: Targets) -> tuple[float, float]:
    return float(targets.offset.min()), float(targets.offset.max())


def _middle(source: Source, degree: float, high: float) -> float:
    """The mean offset; or with a degree, the shift that leaves the total weight as it was."""
    total, weight = np.sum(source.map_targets(partial(_sums, degree, high)), axis=0)
    if not weight:
        return 0.0
    return float(high + (math.log(total / weight) / degree if degree else total / weight))


def _sums(degree: float, high: float, targets: Targets) -> tuple[float, float]:
    below = targets.offset.reshape(len(targets.offset), -1).mean(axis=1) - high
    total = times(np.exp(degree * below) if degree else below, targets.weight).sum()
    return float(total), targets.total_weight()


def _absorbed(rule: OffsetRule | None, shift: float, encode: Encoder, given: Targets) -> Targets:
    targets = encode(given)
    offset = targets.offset - shift
    if rule is None:
        return targets._replace(offset=offset)
    targets = targets._replace(y=rule.target(targets.y, offset), offset=None)
    return targets.weighted(np.exp(rule.degree * offset)) if rule.degree else targets
