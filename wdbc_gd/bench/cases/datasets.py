"""The data that models are fitted to."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from ... import lab

_CORRELATION = 0.8  # of neighbouring columns; it decays with their distance
_GENERATED_ROWS = 1 << 14


class Dataset(NamedTuple):
    X: np.ndarray
    labels: np.ndarray
    targets: np.ndarray


@cache
def wdbc_file(name: str) -> tuple[np.ndarray, np.ndarray]:
    A, b = lab.read_training_data(lab.DATA / name)
    return np.array(A, dtype=np.float64, order="C"), np.array(b, dtype=np.float64)


def wdbc() -> Dataset:
    """All 569 patients, unscaled. Regressions fit the labels, as the lab does."""
    X, labels = wdbc_file("wdbc.data")
    return Dataset(X, labels, labels)


@lru_cache(maxsize=1)
def correlated(rows: int, columns: int) -> Dataset:
    """Correlated columns on scales from 1 to 10, of which half bear on the noisy outcomes."""
    rng = np.random.default_rng([rows, columns])
    distances = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
    scales = rng.permutation(np.geomspace(1, 10, columns))
    mixing = np.linalg.cholesky(_CORRELATION**distances).T * scales
    X = np.empty((rows, columns))
    for start in range(0, rows, _GENERATED_ROWS):
        part = X[start : start + _GENERATED_ROWS]
        np.matmul(rng.standard_normal(part.shape), mixing, out=part)
    scores = X @ (rng.standard_normal(columns) * (np.arange(columns) % 2 == 0) / scales)
    scores *= 2 / scores.std()
    labels = np.where(scores + rng.logistic(size=rows) > 0, 1.0, -1.0)
    return Dataset(X, labels, scores + rng.standard_normal(rows))
