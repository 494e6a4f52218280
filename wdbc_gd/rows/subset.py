"""Some of a source's rows, as weights: the others get 0, and no row is copied."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.costs import Work
from wdbc_kernels.residence import beside
from wdbc_kernels.storage.gpu_arrays import on_host

from .base import Rows, Source, T
from .targets import Encoder, Targets, times

_COPIED_ENTRIES = 1 << 18


class Subset(Source):
    """Of a source that was tagged. A row counts `counts[its group]` times; with None, once."""

    def __init__(self, source: Source, counts: np.ndarray | None) -> None:
        self.source, self.counts = source, counts
        self.columns, self.targets = source.columns, source.targets
        self.has_offsets, self.schema = source.has_offsets, source.schema

    def expect(self, work: Work) -> None:
        self.source.expect(work)

    def map_targets(self, function: Callable[[np.ndarray, np.ndarray | None], T]) -> list[T]:
        return self.source.map_targets(partial(_untagged, function, self.counts))

    def rows(self, encode: Encoder) -> Rows:
        return self.source.rows(partial(_untagged, encode, self.counts))

    def tag(self, groups: np.ndarray) -> None:
        raise TypeError("a subset's rows have their tags already")

    def scores(self, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rising numbers of its rows, and their scores: a line for each row of W."""
        found = self.source.rows(_Numbered(self.counts)).fold(partial(_scores, W), add)
        found.sort(key=lambda part: part[0][0])  # workers answer for their blocks in any order
        numbers, scores = zip(*found, strict=True)
        return np.concatenate(numbers).astype(np.intp), np.hstack(scores)


def _untagged(
    function: Callable[[np.ndarray, np.ndarray | None], T],
    counts: np.ndarray | None,
    y: np.ndarray,
    weights: np.ndarray | None,
) -> T:
    if counts is not None:
        weights = times(beside(y["group"], counts)[y["group"]].astype(np.float64), weights)
    return function(y["given"], weights)


@dataclass(frozen=True)
class _Numbered:
    counts: np.ndarray | None

    def __call__(self, y: np.ndarray, weights: np.ndarray | None) -> Targets:
        weights = None if self.counts is None else self.counts[y["group"]].astype(np.float64)
        return y["row"].astype(np.float64), weights


def _scores(W: np.ndarray, block: Block) -> list[tuple[np.ndarray, np.ndarray]]:
    numbers, weights = block.host_targets()
    rows = np.arange(len(numbers)) if weights is None else np.flatnonzero(weights)
    most = max(_COPIED_ENTRIES // (64 if block.sparse else block.shape[1]), 64)
    runs = (rows[start : start + most] for start in range(0, len(rows), most))
    return [(numbers[run], on_host(block.take(run).matmat(W))) for run in runs]
