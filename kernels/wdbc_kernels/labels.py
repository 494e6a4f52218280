"""Count labels that are on a GPU. Only numbers for each class leave it."""

from typing import Any

import numpy as np

from .residence import to_host
from .selector import array_module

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
