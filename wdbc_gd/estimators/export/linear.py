"""The class of scikit-learn's that makes the same predictions of the same scores."""

from typing import Any

import numpy as np
from scipy import special
from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.svm import LinearSVC

from wdbc_kernels.losses.families import variance_power
from wdbc_kernels.losses.loss import Loss

from ..fitter import is_softmax

_LINKS = {"logit": (special.logit, special.expit), "probit": (special.ndtri, special.ndtr)}
_TIE = float(np.finfo(np.float32).tiny)  # a score of 0 is our second class, and their first


def linear_model_of(model: Any, coef: np.ndarray, intercept: np.ndarray, names: Any = None) -> Any:
    """`coef` has a row for each score."""
    link = model._link
    if link == "cloglog" or (link == "probit" and is_classifier(model)):
        raise ValueError(
            f"a model with the {link} link cannot be exported, as scikit-learn has no "
            f"{'classifier' if is_classifier(model) else 'regressor'} with it: use the logistic one"
        )
    if is_classifier(model) and model.multilabel_:
        return _of_labels(model, coef, np.where(intercept == 0, _TIE, intercept), names)
    if is_classifier(model):
        if len(coef) == 1:
            intercept = np.where(intercept == 0, _TIE, intercept)
        exported = _fitted(_classifier(model), coef, intercept, names)
        exported.classes_ = model.classes_.copy()
        return exported
    if link == "log" and len(coef) > 1:
        parts = [_of_log_link(model, *each, names) for each in zip(coef, intercept, strict=True)]
        exported = _with_columns(MultiOutputRegressor(_family(model)), coef, names)
        exported.estimators_ = parts
        return exported
    if len(coef) == 1:
        coef, intercept = coef[0], intercept[0]
    if link == "log":
        return _of_log_link(model, coef, intercept, names)
    exported = _fitted(linear_model.LinearRegression(), coef, intercept, names)
    return _through_link(exported, link, names) if link else exported


def _of_labels(model: Any, coef: np.ndarray, intercept: np.ndarray, names: Any) -> Any:
    exported = OneVsRestClassifier(_classifier(model)).fit(
        [[0.0], [1.0]], np.eye(2)[:, [0] * len(coef)]
    )
    for at, part in enumerate(exported.estimators_):
        _fitted(part, coef[at : at + 1], intercept[at : at + 1], names)
    return _with_columns(exported, coef, names)


def _classifier(model: Any) -> Any:
    if not hasattr(model, "predict_proba"):
        return LinearSVC()
    if len(model.classes_) == 2 or model.multilabel_ or is_softmax(model.loss):
        return linear_model.LogisticRegression()
    return linear_model.SGDClassifier("log_loss")  # each class against the rest, normalised


def _family(model: Any) -> Any:
    """Every one predicts exp of the score. Its `score` is in its own deviance."""
    named = {"gamma": 2.0, "tweedie": 1.5}
    power = variance_power(model.loss) if isinstance(model.loss, Loss) else named.get(model.loss)
    if power in (None, 1):
        return linear_model.PoissonRegressor()
    if power == 2:
        return linear_model.GammaRegressor()
    return linear_model.TweedieRegressor(power=power, link="log")


def _of_log_link(model: Any, coef: np.ndarray, intercept: Any, names: Any) -> Any:
    family = _family(model).fit([[0.0]], [1.0])  # which sets its link
    return _fitted(family, coef, intercept, names)


def _through_link(linear: Any, link: str, names: Any) -> Any:
    func, inverse_func = _LINKS[link]
    exported = TransformedTargetRegressor(func=func, inverse_func=inverse_func)
    exported.fit([[0.0]], np.full((1, *np.shape(linear.intercept_)), 0.5))
    exported.regressor_ = linear
    if names is not None:
        exported.feature_names_in_ = linear.feature_names_in_
    return exported


def _fitted(exported: Any, coef: np.ndarray, intercept: Any, names: Any) -> Any:
    exported.coef_, exported.intercept_ = coef, intercept
    return _with_columns(exported, coef, names)


def _with_columns(exported: Any, coef: np.ndarray, names: Any) -> Any:
    exported.n_features_in_ = coef.shape[-1]
    if names is not None:
        exported.feature_names_in_ = names.copy()
    return exported
