"""Folds of a source's rows, wherever those live. A split weights them, so no row is copied."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.residence import beside, device_of, on_host
from wdbc_kernels.selector import array_module
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from .base import Source, T, View
from .targets import Targets

# Of X in one copy of held-out rows. The host's stays in the cache; a GPU needs few launches.
_COPIED_ENTRIES, _COPIED_GPU_ENTRIES = 1 << 18, 1 << 24
_SPARSE_ROW_ENTRIES = 64  # a guess
_LEAST_ROWS = 64  # in a run, so that the calls cost little beside the work


class Split(NamedTuple):
    """How many times the rows of each fold are trained on, and how many times held out."""

    training: np.ndarray
    held_out: np.ndarray

    def training_rows(self, source: Source) -> Source:
        return View(source, partial(_counted, self.training))

    def held_out_numbers(self, targets: Targets) -> np.ndarray:
        """Rising, where the targets live. A row without weight is not among them."""
        repeats = beside(targets.fold, self.held_out.astype(np.int64))[targets.fold]
        ends = np.cumsum(repeats if targets.weight is None else repeats * (targets.weight > 0))
        return np.searchsorted(ends, array_module(ends).arange(int(ends[-1])), side="right")

    def count_held_out(self, targets: Targets) -> int:
        return len(self.held_out_numbers(targets))

    def map_held_out(
        self,
        source: Source,
        function: Callable[[Iterator[Block], Targets], T],
        most: int = sys.maxsize,
    ) -> list[T]:
        """`function` of runs of at most so many held-out rows, in order, from one read.

        It gets their targets, and copies of the rows in small blocks.
        """
        return list(chain(*source.map_rows(partial(self._map_runs, function, most))))

    def _map_runs(
        self, function: Callable[..., T], most: int, block: Block, targets: Targets
    ) -> list[T]:
        runs = _runs(self.held_out_numbers(targets), most)
        return [function(_copies(block, rows), targets.take(rows)) for rows in runs]


def deal_folds(source: Source, count: int, classes: np.ndarray | None, seed: int) -> list[Split]:
    """Shuffle the rows and deal them out, a class at a time, so that every fold gets its share.

    The order depends only on the seed and on the number of rows, not on where they live.
    """
    parts = source.map_targets(partial(_strata, classes))
    with device_of(parts[0]):
        strata, xp = np.concatenate(parts), array_module(parts[0])
        if count > len(strata):
            raise ValueError(f"cannot make {count} folds of n_samples={len(strata)} rows")
        order = np.argsort(_scrambled(xp.arange(len(strata)).view(np.uint64) + np.uint64(seed)))
        order = order[np.argsort(strata[order], kind="stable")]
        fold = xp.empty(len(order), np.int32)
        fold[order] = (xp.arange(len(order)) % count).astype(np.int32)
    source.assign_folds(fold)
    return [Split(~own, own) for own in np.eye(count, dtype=bool)]


def given_folds(source: Source, pairs: Iterable[list[np.ndarray]], rows: int) -> list[Split]:
    """From the numbers of the training and the held-out rows of each split, which may overlap.

    A fold is then all the rows that every split treats alike.
    """
    import pandas as pd

    fold, counts = np.zeros(rows, np.int64), []
    for numbers in chain.from_iterable(pairs):
        count = np.bincount(numbers, minlength=rows)
        fold, _ = pd.factorize(fold * (count.max() + 1) + count)
        counts.append(count.astype(np.min_scalar_type(count.max())))
    members = np.empty(fold.max() + 1, np.intp)
    members[fold] = np.arange(rows)
    source.assign_folds(fold.astype(np.int32))
    return [Split(a[members], b[members]) for a, b in zip(counts[::2], counts[1::2], strict=True)]


def scores_of(W: np.ndarray, blocks: Iterator[Block], targets: Targets) -> tuple[Any, Targets]:
    """For `map_held_out`: a line of scores for each of W's, where the targets live."""
    move = partial(beside, targets.y) if is_gpu_array(targets.y) else on_host
    lines = W.reshape(-1, W.shape[-1])
    return np.concatenate([move(block.matmat(lines)) for block in blocks], axis=1), targets


def _counted(counts: np.ndarray, targets: Targets) -> Targets:
    return targets.weighted(beside(targets.fold, counts.astype(np.float64))[targets.fold])


def _strata(classes: np.ndarray | None, targets: Targets) -> np.ndarray:
    """The number of each row's class. Rows without weight are dealt apart from the others."""
    y, weight = targets.y, targets.weight
    if classes is None:
        strata = array_module(y).zeros(len(y), np.int16)
    else:
        strata = np.searchsorted(beside(y, classes), y).astype(np.int16)
    return strata if weight is None else np.where(weight > 0, strata, np.int16(-1))


def _scrambled(keys: np.ndarray) -> np.ndarray:
    """SplitMix64's mixing, which is one to one. A GPU cannot run NumPy's generators."""
    keys = keys * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys


def _runs(rows: np.ndarray, most: int) -> Iterator[np.ndarray]:
    most = max(most, _LEAST_ROWS)
    return (rows[start:][:most] for start in range(0, len(rows), most))


def _copies(block: Block, rows: np.ndarray) -> Iterator[Block]:
    on_gpu = block.backend.on_device
    entries = _COPIED_GPU_ENTRIES if on_gpu else _COPIED_ENTRIES
    most = entries // (_SPARSE_ROW_ENTRIES if block.sparse else block.shape[1])
    return map(block.take, _runs(rows if on_gpu else on_host(rows), most))
