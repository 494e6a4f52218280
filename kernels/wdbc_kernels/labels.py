"""Count and split labels that are on a GPU. Only numbers for each class or fold leave it."""

import warnings
from typing import Any

import numpy as np

from .residence import beside
from .selector import array_module
from .storage.gpu_arrays import to_host

_MOST_SUMMED_APART = 10_000  # labels; no classifier takes more, so their last bits may vary


def label_totals(y: Any, weights: Any) -> dict[Any, float]:
    """Each label's summed weight, in a fixed order of addition."""
    xp = array_module(y)
    if y.dtype.kind == "c":
        raise ValueError(f"y must hold real numbers, not {y.dtype}")
    ends = to_host(xp.stack([y.min(), y.max()]))
    if ends.dtype.kind == "f" and np.isnan(ends).any():
        raise ValueError(f"y contains NaN or a missing label, at index {int(xp.isnan(y).argmax())}")
    labels = np.unique(ends)
    totals = _totals(y, labels, None)
    if totals.sum() < len(y):  # two classes need no sort
        found, counts = xp.unique(y, return_counts=True)
        labels, totals = to_host(found), to_host(counts)
        if weights is not None and len(labels) > _MOST_SUMMED_APART:
            totals, weights = to_host(xp.bincount(xp.searchsorted(found, y), weights)), None
    if weights is not None:
        totals = _totals(y, labels, weights)
    return dict(zip(labels, totals.astype(float), strict=True))


def _totals(y: Any, labels: np.ndarray, weights: Any) -> np.ndarray:
    masks = (y == label for label in labels)
    sums = [(mask if weights is None else mask * weights).sum(dtype=np.float64) for mask in masks]
    return to_host(array_module(y).stack(sums))


def plain_folds(y: Any, count: int) -> Any:
    """Each row's fold, as scikit-learn's `KFold` has them: runs, the longer ones first."""
    sizes = len(y) // count + (np.arange(count) < len(y) % count)
    return _run_of(array_module(y).arange(len(y)), sizes)


def stratified_folds(y: Any, count: int) -> Any:
    """As `StratifiedKFold`: classes are dealt out as they first appear, and then cut into runs."""
    xp, totals = array_module(y), label_totals(y, None)
    labels, sizes = list(totals), np.array(list(totals.values()), np.int64)
    if sizes.max() < count:
        raise ValueError(f"cannot make {count} folds, since no class has that many rows")
    if sizes.min() < count:
        message = f"The least populated class in y has only {sizes.min()} members"
        warnings.warn(f"{message}, for {count} folds", UserWarning, stacklevel=2)
    firsts = to_host(xp.stack([(y == label).argmax() for label in labels]))
    folds, dealt = xp.zeros(len(y), np.int32), 0
    for at in np.argsort(firsts):
        shares = sizes[at] // count + ((np.arange(count) - dealt) % count < sizes[at] % count)
        own, dealt = y == labels[at], dealt + sizes[at]
        folds = xp.where(own, _run_of(xp.cumsum(own) - 1, shares), folds)
    return folds


def _run_of(ranks: Any, sizes: np.ndarray) -> Any:
    ends = beside(ranks, np.cumsum(sizes))
    return array_module(ranks).searchsorted(ends, ranks, side="right").astype(np.int32)
