"""The likelihood at some weights, a block of rows at a time. Vectors of rows are on the host."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.caching import cached_property
from wdbc_kernels.losses.terms import loss_curvatures, loss_terms
from wdbc_kernels.residence import on_host

from .directions import column_sums, scores_along
from .family import Family


class RowTerms(NamedTuple):
    y: np.ndarray  # a label of −1 is 0 here
    weight: np.ndarray  # 0 if the row is separated
    z: np.ndarray
    value: np.ndarray  # these three are weighted
    slope: np.ndarray
    curvature: np.ndarray
    faint: np.ndarray  # whether the row is predicted so surely that it may be separated


class Separation(NamedTuple):
    """The rows that are faint at `w`, and whose score `direction` moves by more than 1."""

    w: np.ndarray
    direction: np.ndarray


class Totals(NamedTuple):
    value: float
    gradient: np.ndarray
    rows: int
    faint: int
    move: float  # the longest of a row's score, if that is not faint

    def merged(self, other: "Totals") -> "Totals":
        sums = self.value + other.value, self.gradient + other.gradient
        counts = self.rows + other.rows, self.faint + other.faint
        return Totals(*sums, *counts, max(self.move, other.move))


@dataclass(frozen=True)
class Likelihood:
    """Its methods of a block can be pickled, and so travel to where the rows are."""

    family: Family
    w: np.ndarray
    least: float  # a loss below which a row is faint
    separations: tuple[Separation, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return Likelihood, (self.family, self.w, self.least, self.separations)

    @cached_property
    def _known(self) -> WeakKeyDictionary[Block, RowTerms]:
        return WeakKeyDictionary()

    @np.errstate(all="ignore")
    def terms(self, block: Block) -> RowTerms:
        if block not in self._known:
            family, (y, given) = self.family, block.host_targets()
            y = np.maximum(y, 0.0, dtype=float) if family.has_shares else np.asarray(y, float)
            weight = np.ones(len(y)) if given is None else np.array(given, float)
            for w, direction in self.separations:
                faint = replace(self, w=w, separations=()).terms(block).faint
                weight[faint & (abs(scores_along(block, direction[None])[0]) > 1)] = 0
            z, is_weighted = on_host(block.scores(self.w, precise=True)), given is not None
            loss, targets, at_limit = family.loss, y, family.at_limit(y)
            if family.has_shares and at_limit.all():
                loss, targets = family.of_labels, 2 * y - 1
            own = loss_terms(loss, z, targets, weight if is_weighted or self.separations else None)
            faint = at_limit & (own[0] < self.least * weight) if at_limit.any() else at_limit
            self._known[block] = RowTerms(y, weight, z, own[0], own[1], own[2], faint)
        return self._known[block]

    def totals(self, step: np.ndarray | None, block: Block) -> Totals:
        """`step` is the one that led here."""
        own, move = self.terms(block), 0.0
        if step is not None:
            counted = (own.weight > 0) & ~own.faint
            move = abs(scores_along(block, step[None])[0]).max(where=counted, initial=0)
        counts = int(np.count_nonzero(own.weight)), int(np.count_nonzero(own.faint))
        return Totals(float(own.value.sum()), column_sums(block, own.slope[None])[0], *counts, move)

    def weights(self, block: Block) -> np.ndarray:
        return self.terms(block).weight

    def observed(self, block: Block) -> np.ndarray:
        return self.terms(block).curvature

    def expected(self, block: Block) -> np.ndarray:
        """A curvature is linear in y, so its mean is that at the mean of y."""
        own = self.terms(block)
        return loss_curvatures(self.family.loss, own.z, self.family.mean(own.z), own.weight)

    def without_faint(self, block: Block) -> np.ndarray:
        own = self.terms(block)
        return np.where(own.faint, 0.0, own.weight)

    def pearson(self, block: Block) -> float:
        own = self.terms(block)
        kept = own.weight > 0
        return float(own.weight[kept] @ self.family.pearson(own.y[kept], own.z[kept]))

    def saturated(self, dispersion: float, block: Block) -> float:
        own = self.terms(block)
        kept = own.weight > 0
        return float(self.family.saturated(own.y[kept], own.weight[kept], dispersion).sum())
