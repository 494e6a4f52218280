"""Wherever the rows live, a fit gives the model of the same rows in a dense matrix in memory."""

import itertools
import os
import signal
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.rows.support import CHUNKS, partitioned, problem, write_parts
from wdbc_gd import LinearClassifier, LinearRegressor, least_squares, stream
from wdbc_gd.bench import problems
from wdbc_gd.bench.cases.datasets import correlated
from wdbc_gd.rows.dask.source import DaskRows

X, y, weights = problem()
amounts = X @ [1, 0.1, 0, 0, -1] + y


def named(X):
    return pd.DataFrame(X).add_prefix("x")


@pytest.fixture(params=["sparse", "stream", "dask frame", "cluster"])
def stored(request, tmp_path):
    """Gives a matrix of 600 rows in another form, with uneven and empty blocks."""
    if request.param == "cluster":
        request.getfixturevalue("client")
    return {
        "sparse": sparse.csr_array,
        "stream": lambda X: stream(write_parts(tmp_path / "parts", named(X))),
        "dask frame": lambda X: partitioned(named(X)),
        "cluster": lambda X: da.from_array(X, chunks=(CHUNKS, -1)),
    }[request.param]


def fit(task, X, y):
    estimator = LinearClassifier if task.classifies else LinearRegressor
    settings = {"alpha": task.alpha, "l1_ratio": task.l1_ratio, "fit_intercept": task.intercept}
    return estimator(task.loss, **settings).fit(X, y).solution_


@pytest.mark.parametrize(
    "task", [problems.LOGISTIC, problems.RIDGE, problems.ELASTIC_NET], ids=lambda task: task.name
)
def test_the_optimum_is_reached(stored, task):
    targets = y if task.classifies else amounts
    found = fit(task, stored(X), targets)
    reached = task.objective(X, targets, found.coef, found.intercept)
    assert reached == pytest.approx(task.optimum(X, targets), rel=1e-8)
    assert found.objective == pytest.approx(fit(task, X, targets).objective, rel=1e-8)


def test_three_weighted_classes_and_their_predictions(stored):
    labels = np.array(["low", "middle", "high"])[np.digitize(amounts, [2, 8])]
    rows, settings = stored(X), {"class_weight": "balanced", "alpha": 0.01}
    model = LinearClassifier(**settings).fit(rows, labels, weights)
    dense = LinearClassifier(**settings).fit(X, labels, weights)
    assert_allclose(*([each.objective for each in m.solution_] for m in (model, dense)), rtol=1e-8)
    assert_array_equal(np.asarray(model.predict(rows)), dense.predict(X))
    assert_allclose(np.asarray(model.predict_proba(rows)), dense.predict_proba(X), atol=1e-4)


def test_least_squares_keeps_its_accuracy(stored):
    """Powers of whole numbers, as in Wampler's tests: y is exact, and every coefficient is 1."""
    powers = np.vander(np.arange(len(X)) % 30, 10, increasing=True).astype(float)
    targets = powers.sum(axis=1)
    assert int(targets[29]) == sum(29**k for k in range(10))
    assert np.linalg.cond(powers) > 1e13
    found = least_squares(stored(powers), targets)
    assert found.rank == 10
    assert_allclose(found.coef, 1, rtol=1e-12)


@pytest.mark.parametrize("form", ["stream", "dask"])
def test_a_fit_that_starts_from_a_sample(tmp_path, form):
    X, y, _ = correlated(21_000, 40)
    order = np.argsort(y)
    X, y = X[order], y[order]
    np.save(tmp_path / "X.npy", X)
    rows = stream(tmp_path / "X.npy") if form == "stream" else da.from_array(X, chunks=(3000, -1))
    found, dense = (fit(problems.LOGISTIC, each, y) for each in (rows, X))
    assert found.objective == pytest.approx(problems.LOGISTIC.optimum(X, y), rel=1e-8)
    assert found.passes == pytest.approx(dense.passes + (form == "stream"))  # to draw a sample
    assert found.passes % 1 > 0  # a sample counts as part of a pass


def test_sgd_over_a_stream_in_order_takes_the_steps_it_takes_in_memory(tmp_path):
    folder = write_parts(tmp_path / "parts", named(X).assign(y=y))
    model = LinearClassifier(solver="sgd", step=1e-5, shuffle=False)
    streamed = model.partial_fit(stream(folder, target="y"), classes=[-1, 1]).coef_
    in_memory = LinearClassifier(**model.get_params()).partial_fit(X, y, classes=[-1, 1]).coef_
    assert_allclose(streamed, in_memory, rtol=1e-10)


def test_a_worker_killed_in_the_third_pass_of_a_fit(client, monkeypatch):
    victim, fold, passes = min(client.run(os.getpid).values()), DaskRows.reduce, itertools.count(1)

    def fatal(function, block):
        if os.getpid() == victim:
            os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
        return function(block)

    def fold_with_a_death(rows, function, *merge):
        return fold(rows, partial(fatal, function) if next(passes) == 3 else function, *merge)

    monkeypatch.setattr(DaskRows, "reduce", fold_with_a_death)
    model = LinearClassifier().fit(da.from_array(X, chunks=(50, -1)), y)
    assert victim not in client.run(os.getpid).values()
    optimum = problems.LOGISTIC.optimum(X, y)
    reached = problems.LOGISTIC.objective(X, y, model.coef_[0], model.intercept_[0])
    assert reached == pytest.approx(optimum, rel=1e-8)
