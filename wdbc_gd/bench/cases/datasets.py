"""WDBC, and made-up data."""

from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from ... import lab
from .real_data import RaceData, Sample

_CORRELATION = 0.8  # of neighbouring columns; it decays with their distance
_GENERATED_ROWS = 1 << 14

Dataset = tuple[Any, np.ndarray, np.ndarray]  # X, labels and targets


@cache
def wdbc_file(name: str) -> tuple[np.ndarray, np.ndarray]:
    A, b = lab.read_training_data(lab.DATA / name)
    return np.array(A, dtype=np.float64, order="C"), np.array(b, dtype=np.float64)


def wdbc() -> Dataset:
    """All 569 patients, unscaled. Regressions fit the labels, as the lab does."""
    X, labels = wdbc_file("wdbc.data")
    return X, labels, labels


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
    return _outcomes(X, scores, rng)


def _outcomes(X: Any, scores: np.ndarray, rng: np.random.Generator) -> Dataset:
    scores *= 2 / scores.std()
    labels = np.where(scores + rng.logistic(size=len(scores)) > 0, 1.0, -1.0)
    return X, labels, scores + rng.standard_normal(len(scores))


def _sample(found: Dataset, **categories: Any) -> Sample:
    return Sample(found[0], {"labels": found[1], "targets": found[2]}, **categories)


def numbers(rows: int, columns: int) -> Sample:
    return _sample(correlated(rows, columns))


@cache  # so that neighbouring cases share what is loaded
def dense(shape: tuple[int, int] | None) -> RaceData:
    """Correlated columns, or WDBC."""
    rows, columns = shape or wdbc()[0].shape
    return RaceData(None, rows, columns, lambda: numbers(*shape) if shape else _sample(wdbc()))


def embeddings(rows: int, columns: int, classes: int) -> Sample:
    """Overlapping clouds, one for each class, in float32. The spread falls off along the axes."""
    rng, y = np.random.default_rng(0), np.arange(rows) % classes
    X = rng.standard_normal((rows, columns), np.float32)
    X += rng.normal(0, 3.5 / np.sqrt(columns), (classes, columns))[y]
    axes = np.linalg.qr(rng.standard_normal((columns, columns)))[0]
    mixing = axes / np.sqrt(np.arange(1, columns + 1))[:, None]
    order = rng.permutation(rows)
    return Sample(X[order] @ mixing.astype(np.float32), {"class": y[order]})


def crossed(rows: int, levels: int) -> Sample:
    """A number, and two categories that have nothing to do with each other."""
    rng = np.random.default_rng(0)
    X, codes = rng.standard_normal((rows, 1)), rng.integers(levels, size=(rows, 2))
    scores = X[:, 0] + rng.standard_normal((levels, 2))[codes, [0, 1]].sum(axis=1)
    return _sample(_outcomes(X, scores, rng), codes=codes, levels=(levels, levels))


def texts(entries: int = 32, rows: int = 20_000, columns: int = 20_000) -> Sample:
    """Sparse rows of so many words, which are as unequally common as Zipf's law has them."""
    rng = np.random.default_rng(0)
    words = (columns ** rng.random(rows * entries)).astype(np.int32)
    places = np.arange(rows, dtype=np.int32).repeat(entries), words
    X = sparse.csr_matrix((np.full(len(words), entries**-0.5), places), (rows, columns))
    return _sample(_outcomes(X, X @ rng.standard_normal(columns), rng))


def _independent(rows: int, columns: int) -> Sample:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    return Sample(X, {"targets": X[:, :20] @ rng.standard_normal(20) + rng.standard_normal(rows)})


PROBE = RaceData("made up", 100_000, 256, partial(embeddings, 100_000, 256, 1000), dtype="float32")
CROSSED = RaceData("made up", 50_000, 4001, partial(crossed, 50_000, 2000), "frame", 3)
TALL = RaceData("made up", 500_000, 100, partial(_independent, 500_000, 100))
WIDE_FRAME = RaceData("made up", 2000, 200, partial(_independent, 2000, 200), "frame")
