"""Which cluster each row is in, and the sums of the rows' scores in each."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from wdbc_kernels.backend import Block
from wdbc_kernels.storage.categories import by_level
from wdbc_kernels.storage.grouped import GroupedMatrix, centred_sparse
from wdbc_kernels.storage.groups import Codes

from ..io.limits import check_memory
from ..rows import Rows, Source
from ..rows.targets import Targets
from .directions import Directions, Factors, runs
from .likelihood import Likelihood


def listed(errors: Any, cluster: Any) -> list[Any]:
    """The one or two ways to cluster, or none. Each is a name or has a label for each row."""
    if not isinstance(errors, str) or errors not in ("model", "robust"):
        hint = "; for clustered errors, pass cluster=" * ("cluster" in str(errors))
        raise ValueError(f"errors must be 'model' or 'robust', not {errors!r}{hint}")
    if cluster is None:
        return []
    if isinstance(cluster, list | tuple):
        ways = [*cluster] if len(cluster) < 4 or np.ndim(cluster[0]) else [cluster]
    elif getattr(cluster, "ndim", 1 + hasattr(cluster, "columns")) != 2:
        ways = [cluster]
    else:
        ways = (
            [cluster[at] for at in cluster.columns] if hasattr(cluster, "columns") else [*cluster.T]
        )
    if len(ways) not in (1, 2):
        raise ValueError(f"cluster may list one or two ways to cluster, not {len(ways)}")
    return ways


def name_of(way: Any) -> str:
    name = way if isinstance(way, str) else hasattr(way, "index") and getattr(way, "name", None)
    return str(name or "label")


def codes_of(labels: Any) -> np.ndarray:
    """From 0, and −1 for a gap."""
    if np.ndim(labels) != 1:
        raise ValueError("cluster needs a label for each row of X")
    return pd.factorize(pd.Series(labels, copy=False))[0]


def cells_of(ways: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each row's cell, which is a cluster of every way; and for each way, each cell's cluster."""
    for codes in ways:
        if codes.min(initial=0) < 0:
            raise ValueError(f"cluster has a gap, at index {codes.argmin()}: every row needs one")
    if len(ways) == 1:
        return ways[0], [np.arange(int(ways[0].max(initial=0)) + 1)]
    side = int(ways[1].max(initial=0)) + 1
    cells, pairs = pd.factorize(ways[0].astype(np.int64) * side + ways[1])
    return cells, [*np.divmod(pairs, side)]


class _Sums(NamedTuple):
    clusters: np.ndarray | None  # None is all
    sums: np.ndarray


class Clusters:
    """Of a source whose rows have their cells as `fold`."""

    def __init__(self, source: Source, ways: list[np.ndarray], names: list[str]) -> None:
        self._source, self._cells, self.names = source, source.rows(_cells_as_targets), names
        # With two ways, what both count is taken off once.
        self._ways = ways if len(ways) == 1 else [*ways, np.arange(len(ways[0]))]

    def _reduce(self, rows: Rows, function: Callable[..., Any], merge: Any = operator.add) -> Any:
        source = rows.source or self._source
        return source.reduce_together([rows, self._cells], partial(_with_cells, function), merge)

    def meats(
        self, rows: Rows, at: Likelihood, directions: Directions, extra: Factors | None
    ) -> list[tuple[int, np.ndarray]]:
        """For each way, its number of clusters and the Gram matrix of their summed scores."""
        filled = self._reduce(rows, partial(_filled, at, len(self._ways[0])))
        width, found = len(directions.plain) + len(directions.W) + bool(extra), []
        for way in self._ways:
            sizes, meat = np.bincount(way, filled), np.zeros((width, width))
            if (count := int(np.count_nonzero(sizes))) < 2:
                raise ValueError("clustered errors need at least two clusters, and there is one")
            summed = sizes > 0
            if np.count_nonzero(sizes == 1) > count / 2:  # as in a panel; those need no room
                summed = sizes > 1
                meat += self._reduce(rows, partial(_alone, at, directions, extra, ~summed[way]))
            if (room := int(summed.sum())) and width:
                work = f"summing {width:,} terms in {room:,} clusters"
                check_memory(16 * room * width, work, "use fewer terms, or larger clusters")
                places = np.where(summed, summed.cumsum() - 1, -1)[way]
                function = partial(_summed, at, directions, extra, places, room)
                sums = self._reduce(rows, function, partial(_merged, room)).sums
                meat += sums.T @ sums
            found.append((count, meat))
        return found


def _cells_as_targets(targets: Targets) -> Targets:
    return Targets(targets.fold.astype(np.float64))


def _with_cells(function: Callable[[Block, np.ndarray], Any], blocks: Sequence[Block]) -> Any:
    return function(blocks[0], blocks[1].host_targets()[0].astype(np.intp))


def _filled(at: Likelihood, count: int, block: Block, cells: np.ndarray) -> np.ndarray:
    return np.bincount(cells, at.weights(block) > 0, count)


def _alone(
    at: Likelihood, directions: Directions, extra: Any, marked: Any, block: Block, cells: Any
) -> np.ndarray:
    own = marked[cells]
    return directions.gram(block, at.terms(block).slope * own, extra and extra(block) * own)


def _summed(
    at: Likelihood,
    directions: Directions,
    extra: Any,
    places: np.ndarray,
    room: int,
    block: Block,
    cells: np.ndarray,
) -> _Sums:
    (plain, center, W, _), slopes, more = directions, at.terms(block).slope, extra and extra(block)

    def of_run(run: Block, rows: slice) -> _Sums:
        codes, clusters = pd.factorize(places[cells[rows]])
        sums = [np.bincount(codes, line * slopes[rows]) for line in directions.along(run, rows)]
        if extra:
            sums.append(np.bincount(codes, more[rows]))
        if len(plain):
            sums.insert(0, _by_code(run, slopes[rows], center, codes)[:, plain])
        return _Sums(clusters[clusters >= 0], np.column_stack(sums)[clusters >= 0])

    each = (of_run(*run) for run in runs(block, len(W) + len(plain) * (not block.sparse)))
    return reduce(partial(_merged, room), each)


def _by_code(
    block: Block, factors: np.ndarray, center: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """Σ factor · (x − center, 1) over the rows of each code, on the host."""
    count, d = int(codes.max()) + 1, len(center)
    if isinstance(block.X, GroupedMatrix):
        groups, places = zip(
            *block.X.parts, (Codes(codes, count), d + np.arange(count)), strict=True
        )
        return by_level(GroupedMatrix(groups, places), factors, center, places[-1], np.arange(d))
    X, members = block.to_host().X, sparse.csc_array((factors, codes, np.arange(len(codes) + 1)))
    sums = (
        (members @ centred_sparse(X, center)).toarray() if block.sparse else members @ (X - center)
    )
    return np.column_stack([sums, np.bincount(codes, factors)])


def _merged(room: int, first: _Sums, second: _Sums) -> _Sums:
    total = first.sums
    if first.clusters is not None:
        total = np.zeros((room, total.shape[1]))
        total[first.clusters] = first.sums
    total[slice(None) if second.clusters is None else second.clusters] += second.sums
    return _Sums(None, total)
