"""Several labels a row: each is fitted as if alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_multilabel_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier

import wdbc_gd
from wdbc_gd import LinearClassifier, LinearClassifierCV
from wdbc_gd.workflow.results import predictions

X, Y = make_multilabel_classification(150, 12, n_classes=4, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(X))


@pytest.mark.parametrize("given", [np.asarray, sparse.csr_array, pd.DataFrame, np.ndarray.tolist])
@pytest.mark.parametrize("labels", [2, 4])
def test_they_match_scikit_learns_one_against_the_rest(given, labels):
    ours = LinearClassifier(alpha=0.1, tol=1e-12).fit(X, given(Y[:, :labels]))
    each = LogisticRegression(C=1 / (0.1 * len(X)), solver="newton-cholesky", tol=1e-12)
    theirs = OneVsRestClassifier(each).fit(X, Y[:, :labels])
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(np.exp(ours.predict_log_proba(X)), ours.predict_proba(X))
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.score(X, given(Y[:, :labels])) == accuracy_score(Y[:, :labels], theirs.predict(X))


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 3}])
def test_they_equal_the_separate_fits_on_text(loss, class_weight):
    rng = np.random.default_rng(0)
    words = sparse.random_array((300, 1500), density=0.02, rng=rng, format="csr")
    tags = words @ rng.normal(size=(1500, 11)) > np.linspace(0, 5, 11)
    model = LinearClassifier(loss, alpha=1e-3, class_weight=class_weight, tol=1e-10)
    weights = rng.integers(0, 3, 300)
    together = model.fit(words, tags, weights).solution_
    for solution, tag in zip(together, tags.T, strict=True):
        alone = model.fit(words, tag, weights).solution_
        assert solution.converged
        assert solution.objective == pytest.approx(alone.objective, rel=1e-9)


def test_a_label_may_be_rare_or_never_or_always_on():
    odd = np.column_stack([Y[:, 0], np.arange(len(X)) == 7, 0 * Y[:, 0], 1 + 0 * Y[:, 0]])
    for model in LinearClassifier(), LinearClassifierCV(alphas=[0.1, 0.01]):
        chances = model.fit(X, sparse.coo_array(odd)).predict_proba(X)
        assert chances[:, 1].argmax() == 7
        np.testing.assert_allclose(chances[:, 2:], odd[:, 2:], atol=1e-30)


@pytest.mark.parametrize("scoring", ["f1_micro", "accuracy", "average_precision"])
def test_cross_validation_scores_as_a_grid_search_does(scoring):
    alphas, options = [1.0, 0.01], {"cv": KFold(3), "scoring": scoring}
    ours = LinearClassifierCV(alphas=alphas, **options).fit(X, Y)
    search = GridSearchCV(LinearClassifier(), {"alpha": alphas}, **options).fit(X, Y)
    np.testing.assert_allclose(ours.cv_scores_.mean(axis=1), search.cv_results_["mean_test_score"])
    np.testing.assert_array_equal(ours.predict(X), search.predict(X))


def test_the_default_score_is_the_mean_log_loss():
    def scorer(model, X, Y):
        return -log_loss(Y.ravel(), model.predict_proba(X).ravel())

    ours = LinearClassifierCV(alphas=[0.1], cv=KFold(3)).fit(X, Y).cv_scores_[0]
    expected = cross_val_score(LinearClassifier(alpha=0.1), X, Y, cv=KFold(3), scoring=scorer)
    np.testing.assert_allclose(ours, expected, rtol=1e-4)


@pytest.mark.parametrize("labels", [2, 4])
def test_a_model_file_and_an_export_predict_the_same(tmp_path, labels):
    model = LinearClassifierCV(alphas=[0.1]).fit(X, Y[:, :labels], sample_weight=WEIGHTS)
    wdbc_gd.save_model(model, tmp_path / "model.json")
    loaded = wdbc_gd.load_model(tmp_path / "model.json")
    for other in loaded, model.to_sklearn():
        np.testing.assert_array_equal(other.predict(X), model.predict(X))
        np.testing.assert_allclose(other.predict_proba(X), model.predict_proba(X))
    columns = predictions(loaded, X)
    np.testing.assert_array_equal(columns["prediction_1"], model.predict(X)[:, 1])
    np.testing.assert_allclose(columns["probability_1"], model.predict_proba(X)[:, 1])


def test_partial_fit_and_dask_take_them():
    import dask.array as da

    step = LinearClassifier(random_state=0, shuffle=False)
    alone = LinearClassifier(random_state=0, shuffle=False).partial_fit(X, Y[:, 2], [0, 1])
    np.testing.assert_allclose(step.partial_fit(X, Y).coef_[2], alone.coef_[0])
    spread = LinearClassifier(alpha=0.1).fit(da.from_array(X, 50), da.from_array(Y, 50))
    np.testing.assert_allclose(spread.coef_, LinearClassifier(alpha=0.1).fit(X, Y).coef_, atol=1e-4)


def test_a_later_fit_of_classes_forgets_them():
    assert LinearClassifier().fit(X, Y).fit(X, Y[:, 0]).predict(X).shape == (len(X),)


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        ("softmax", Y, "loss softmax gives a row one class"),
        ("logistic", Y * [1, 1, 2, 1], "column 2 holds 2"),
        ("logistic", sparse.csr_array(Y * [1, -1, 1, 1]), "column 1 holds -1"),
        ("logistic", np.where(Y, 1, np.nan), "column 0 of y contains NaN"),
        ("logistic", Y[:-1], "X has 150 rows"),
    ],
)
def test_bad_labels_are_named(loss, y, message):
    with pytest.raises(ValueError, match=message):
        LinearClassifier(loss).fit(X, y)
