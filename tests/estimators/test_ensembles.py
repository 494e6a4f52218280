"""Inside scikit-learn's ensembles, where a class may be left without weight."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression

from wdbc_gd import LinearClassifier, load_model, save_model

y = np.arange(150) % 3
X = np.random.default_rng(0).standard_normal((150, 2)) + np.array([[0, 0], [0, 4], [4, 0]])[y]
weights = (y != 1) * 1.0

WRAPPERS = {
    "calibration": lambda model: CalibratedClassifierCV(model, cv=3),
    "voting": lambda model: VotingClassifier(
        [("a", model), ("b", LogisticRegression())], voting="soft"
    ),
    "bagging": lambda model: BaggingClassifier(model, 4, random_state=0),
    "boosting": lambda model: AdaBoostClassifier(model, n_estimators=3),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_an_ensemble_does_as_well_as_with_scikit_learns_model(name):
    ours, theirs = (
        WRAPPERS[name](model).fit(X, y, sample_weight=weights)
        for model in (LinearClassifier(), LogisticRegression())
    )
    assert ours.score(X, y, weights) > theirs.score(X, y, weights) - 0.03
    assert ours.predict_proba(X[y == 2]).mean(axis=0).argmax() == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("by_class", [False, True])
def test_a_class_without_weight_stays_and_changes_no_other(by_class, tmp_path):
    model = LinearClassifier(alpha=0.01, class_weight={1: 0} if by_class else None)
    save_model(model.fit(X, y, None if by_class else weights), tmp_path / "model.json")
    model = load_model(tmp_path / "model.json")
    without = LogisticRegression(tol=1e-12, solver="newton-cholesky").fit(X[y != 1], y[y != 1])
    assert model.classes_.tolist() == [0, 1, 2]
    expected = np.insert(without.predict_proba(X), 1, 0, axis=1)
    assert model.predict_proba(X) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_only_class_with_weight_is_always_predicted(label, classes):
    model = LinearClassifier().fit(X, y % classes, sample_weight=y % classes == label)
    assert len(model.classes_) == classes
    assert (model.predict(X) == label).all()


def test_a_warm_start_learns_a_class_that_had_no_weight():
    model = LinearClassifier(alpha=0.01, warm_start=True).fit(X, y, weights).fit(X, y)
    assert model.coef_ == pytest.approx(LinearClassifier(alpha=0.01).fit(X, y).coef_, abs=1e-3)
