"""Softmax, many targets and folds, on streams and on Dask."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit

from tests.estimators.support import dealt
from tests.rows.support import CHUNKS, NAMES, partitioned, problem, table, write_parts
from wdbc_gd import (
    LinearClassifier,
    LinearClassifierCV,
    LinearRegressor,
    LinearRegressorCV,
    least_squares,
    stream,
)
from wdbc_gd.rows.blockwise import BlockwiseSource

X, SIGNS, WEIGHTS = problem()
LABELS = np.array(["low", "mid", "top"], object)[(SIGNS > 0) * (1 + (X[:, 3] > X[:, 0] % 1))]
TARGETS = np.column_stack([SIGNS, np.sin(X[:, 0]), X[:, 2] ** 2])
FRAME = table(X, label=LABELS, weight=WEIGHTS)


@pytest.fixture(params=["stream", "dask", "cluster"])
def labelled(request, tmp_path):
    """X, y and the weights, as `fit` takes them."""
    if request.param == "stream":
        return (
            stream(write_parts(tmp_path / "parts", FRAME), target="label", weight="weight"),
            None,
            None,
        )
    if request.param == "cluster":
        request.getfixturevalue("client")
    frame = partitioned(FRAME)
    return frame[NAMES], frame["label"], frame["weight"]


def test_softmax(labelled):
    model = LinearClassifier("softmax", alpha=0.01, tol=1e-12).fit(*labelled)
    peer = LogisticRegression(C=100 / WEIGHTS.sum(), solver="newton-cholesky", tol=1e-12)
    assert_allclose(model.coef_, peer.fit(X, LABELS, WEIGHTS).coef_, atol=1e-5)
    assert model.solution_.gap <= 1e-12


def test_folds_are_those_of_a_grid_search_in_memory(labelled):
    rows, y, weights = labelled
    settings, alphas = {"class_weight": "balanced", "tol": 1e-12}, [0.1, 0.001]
    scored = {"cv": dealt(LABELS, 2, WEIGHTS, classes=True), "scoring": "neg_log_loss"}
    model = LinearClassifierCV(alphas=alphas, **scored | {"cv": 2}, **settings)
    search = GridSearchCV(LinearClassifier(**settings), {"alpha": alphas}, **scored)
    expected = search.fit(X, LABELS, sample_weight=WEIGHTS).cv_results_["mean_test_score"]
    assert_allclose(model.fit(rows, y, sample_weight=weights).cv_scores_.mean(1), expected, 1e-5)
    assert_allclose(model.coef_, search.best_estimator_.coef_, atol=1e-5)
    assert model.feature_names_in_.tolist() == NAMES


@pytest.mark.parametrize("kind", ["stream", "array", "array and NumPy", "frame"])
def test_many_targets(kind, tmp_path):
    np.save(tmp_path / "X.npy", X)
    frame = partitioned(table(X, u=TARGETS[:, 0], v=TARGETS[:, 1], w=TARGETS[:, 2]))
    array = da.from_array(X, (CHUNKS, 5))
    data = {
        "stream": (stream(tmp_path / "X.npy"), TARGETS),
        "array": (array, da.from_array(TARGETS, (77, 2))),
        "array and NumPy": (array, TARGETS),
        "frame": (frame[NAMES], frame[["u", "v", "w"]]),
    }[kind]
    peer, model = Ridge(6.0).fit(X, TARGETS), LinearRegressor(alpha=0.01).fit(*data)
    assert_allclose(model.coef_, peer.coef_, atol=1e-12)
    assert model.score(*data) == pytest.approx(peer.score(X, TARGETS))
    solutions = least_squares(*data, ridge=6.0, intercept=True)
    assert_allclose([each.intercept for each in solutions], peer.intercept_)
    search = GridSearchCV(Ridge(), {"alpha": [4.0]}, cv=dealt(TARGETS, 3)).fit(X, TARGETS)
    found = LinearRegressorCV(alphas=[0.01], cv=3, scoring="r2").fit(*data).cv_scores_.mean()
    assert found == pytest.approx(search.best_score_)


@pytest.fixture
def reads(tmp_path, monkeypatch):
    """How often a fit reads X from a stream."""
    np.save(tmp_path / "X.npy", X)
    pieces, calls = BlockwiseSource.pieces, []

    def counted(source, features=True, rng=None):
        calls.append(features)
        return pieces(source, features, rng)

    def count(model, y):
        calls.clear()
        model.fit(stream(tmp_path / "X.npy"), y)
        return sum(calls)

    monkeypatch.setattr(BlockwiseSource, "pieces", counted)
    return count


def test_ten_targets_read_a_stream_about_as_often_as_one(reads):
    alone = reads(LinearRegressor(), SIGNS)
    assert 0 < reads(LinearRegressor(), np.outer(SIGNS, np.arange(1, 11))) <= alone + 1


def test_ten_classes_read_a_stream_no_more_often_than_the_slowest(reads):
    y = np.argsort(np.argsort(X[:, 0] + SIGNS + np.sin(np.arange(len(X))))) // 60
    slowest = max(reads(LinearClassifier(), y == each) for each in range(10))
    assert 0 < reads(LinearClassifier(), y) <= slowest


def mean_top_share(model, X, y, sample_weight):
    return np.average(model.predict_proba(X)[:, 2] * (y == "top"), weights=sample_weight)


@pytest.mark.parametrize(
    ("cv", "scoring"),
    [(2, None), (KFold(2), "accuracy"), (ShuffleSplit(2, random_state=0), mean_top_share)],
)
def test_any_folds_and_scorer_give_what_they_do_in_memory(labelled, cv, scoring):
    rows, y, weights = labelled
    model = LinearClassifierCV("softmax", alphas=[0.1], cv=cv, scoring=scoring, tol=1e-11)
    expected = model.fit(X, LABELS, sample_weight=WEIGHTS).cv_scores_
    assert_allclose(model.fit(rows, y, sample_weight=weights).cv_scores_, expected, 1e-4)


def test_groups_stay_with_their_rows_through_a_shuffle():
    whole = table(X, y=TARGETS[:, 1], shop=np.arange(len(X)) ** 2 % 11)
    frame, model = (
        partitioned(whole).shuffle("a"),
        LinearRegressorCV(alphas=[0.1], cv=GroupKFold(3)),
    )
    expected = model.fit(X, whole.y, groups=whole.shop).cv_scores_
    assert_allclose(model.fit(frame[NAMES], frame.y, groups=frame.shop).cv_scores_, expected)
