"""A problem in awkward blocks, and what any `Rows` over it must give, worked out with NumPy."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from wdbc_gd.rows.base import chosen_rows
from wdbc_gd.rows.targets import Numbers
from wdbc_kernels.losses import logistic

CHUNKS = (1, 0, 150, 7, 0, 342, 100)  # with rows sorted by class, all but one hold a single class
NAMES = list("abcde")


def problem():
    """X, labels of ±1 in order, and weights."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((sum(CHUNKS), 5)) * [1, 30, 0.1, 1, 2] + [0, 100, 0, 0, -3]
    X[rng.random(X.shape) < 0.3] = 0
    y = np.where(X @ [1, 0.02, 5, 0, 0.5] + rng.logistic(size=len(X)) > 0, 1.0, -1.0)
    order = np.argsort(y, kind="stable")
    return X[order], y[order], rng.integers(0, 4, len(X)) / 2


def split(rows, chunks=CHUNKS):
    return [rows[start:stop] for start, stop in pairwise(np.cumsum([0, *chunks]))]


def table(X, **others):
    return pd.DataFrame(X, columns=NAMES).assign(**others)


def partitioned(frame):
    return dd.from_delayed([dask.delayed(part) for part in split(frame)], meta=frame[:0])


def write_parts(folder, frame, **options):
    folder.mkdir(exist_ok=True)
    for at, part in enumerate(split(frame)):
        part.to_parquet(folder / f"part-{at + 7}.parquet", **options)  # 10 must follow 9
    return folder


def check_source(source, X, y, weights=None):
    """The source holds exactly these dense rows, in this order."""
    assert_array_equal(np.concatenate(source.map_targets(lambda targets: targets.y)), y)
    rows = source.rows(Numbers())
    weights = np.ones(len(y)) if weights is None else weights
    assert (rows.shape, rows.total_weight) == (X.shape, weights.sum())

    w = np.linspace(-0.02, 0.03, X.shape[1] + 1)
    design = np.column_stack([X, np.ones(len(X))])
    margins = y * (design @ w)
    wrong = special.expit(-margins)
    value, gradient = rows.loss_grad(logistic, w, precise=True)
    assert value == pytest.approx(weights @ np.logaddexp(0, -margins), rel=1e-12)
    assert_allclose(gradient, -(weights * y * wrong) @ design, rtol=1e-10)

    chosen = chosen_rows(len(X), 50)
    sampled = rows.sample(50).reduce(lambda block: block.to_host())
    assert_array_equal(sampled.X.toarray() if rows.sparse else sampled.X, X[chosen])
    assert_array_equal(sampled.y, y[chosen])
    assert rows.sample(50).total_weight == weights[chosen].sum()
    return rows
