"""A model's own loss, and scikit-learn's commonest measures, on the host or on a GPU."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import UndefinedMetricWarning

from wdbc_kernels.losses import hinge, perceptron, squared_hinge
from wdbc_kernels.losses.terms import loss_terms
from wdbc_kernels.residence import beside, device_of, on_host

from ..rows.arrays import as_vector, as_weights, one_per_row
from .fitter import is_softmax

Measure = Callable[[Any, Any, Any], float]  # of y, the predictions and the weights or None
Scorer = Callable[[Any, Any, Any, Any], float]


def checked_score(measure: Measure, y: Any, predicted: Any, sample_weight: Any) -> float:
    """For a y and weights as the user gave them."""
    with device_of(predicted):
        y, count = beside(predicted, y), len(predicted)
        if predicted.ndim == 1:
            y = one_per_row(y, "y", count)
        elif y.shape != predicted.shape:
            raise ValueError(f"the shape of y is {y.shape}, not {predicted.shape}")
        for column in _columns(y):
            as_vector(column, "y", count, where=y)
        if measure is accuracy and y.dtype.kind == "f" and _is_continuous(y, predicted):
            raise ValueError("y is continuous, so it cannot be compared with labels")
        weights = as_weights(sample_weight, count, predicted)
        if weights is not None and not weights.any():
            raise ValueError("every sample weight is zero, so there is nothing to score")
        return measure(y, predicted, weights)


def _is_continuous(y: Any, predicted: Any) -> bool:
    return bool((y != np.rint(y)).any()) and not bool((predicted != np.rint(predicted)).any())


def _columns(values: Any) -> list[Any]:
    return [values] if values.ndim == 1 else [values[:, at] for at in range(values.shape[1])]


def _means(values: Any, weights: Any) -> np.ndarray:
    """Of each column, on the host."""
    if weights is None:
        return np.atleast_1d(on_host(values.sum(axis=0, dtype=np.float64))) / len(values)
    weights = weights.astype(np.float64, copy=False)
    factors = weights if values.ndim == 1 else weights[:, None]
    sums = np.where(factors == 0, 0.0, values * factors).sum(axis=0)
    return np.atleast_1d(on_host(sums / weights.sum()))


def accuracy(y: Any, predicted: Any, weights: Any) -> float:
    return float(_means(y == predicted, weights).mean())


def r2(y: Any, predicted: Any, weights: Any) -> float:
    if len(y) < 2:
        message = "R^2 score is not well-defined with less than two samples."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
        return math.nan
    y = y.astype(np.float64, copy=False)
    left = _means((y - predicted) ** 2, weights)
    whole = _means((y - beside(y, _means(y, weights))) ** 2, weights)
    return float(np.where(whole > 0, 1 - left / np.where(whole > 0, whole, 1), left == 0).mean())


def _squared_errors(y: Any, predicted: Any, weights: Any) -> np.ndarray:
    return _means((y - predicted) ** 2, weights)


# What follows are scorers. Each takes a model that predicts from scores, those, y and the weights.


def own_loss(model: Any, z: Any, y: Any, weights: Any) -> float:
    """Minus the mean loss, over classes or targets too. For classes, y holds their numbers."""
    if is_classifier(model):
        own = y == 1 if z.ndim == y.ndim else y[:, None] == beside(y, np.arange(z.shape[1]))
        if is_softmax(model.loss) and z.ndim == 2:
            return float(_means(np.where(own, model.predict_log_proba(z), 0.0), weights).sum())
        y = np.where(own, 1.0, -1.0)
    return -float(_means(loss_terms(model._loss(), z, y)[0], weights).mean())


def _log_likelihood(model: Any, z: Any, y: Any, weights: Any) -> float:
    shares, classes = model.predict_proba(z), beside(z, model.classes_)
    own = sum(shares[:, at] * (y == classes[at]) for at in range(len(classes)))
    least = np.finfo(np.float64).eps
    return float(_means(np.log(np.clip(own, least, 1 - least)), weights)[0])


def _of_predictions(measure: Measure) -> Scorer:
    return lambda model, z, y, weights: float(measure(y, model.predict(z), weights))


_ACCURACY = _of_predictions(accuracy)
_SQUARED = _of_predictions(lambda *of: -_squared_errors(*of).mean())
_ABSOLUTE = _of_predictions(lambda y, found, weights: -_means(abs(y - found), weights).mean())
_ROOT = _of_predictions(lambda *of: -np.sqrt(_squared_errors(*of)).mean())

MEANS = (own_loss, _log_likelihood, _ACCURACY, _SQUARED, _ABSOLUTE)  # so they add up over blocks

# By scikit-learn's names.
_OF_CLASSES = {"accuracy": _ACCURACY, "neg_log_loss": _log_likelihood}
_OF_NUMBERS = {
    "r2": _of_predictions(r2),
    "neg_mean_squared_error": _SQUARED,
    "neg_root_mean_squared_error": _ROOT,
    "neg_mean_absolute_error": _ABSOLUTE,
}


def is_scored_by_accuracy(model: Any) -> bool:
    """These losses are bounds on the mistakes, and their size says more about the margin."""
    return model._loss().formula in (hinge.formula, squared_hinge.formula, perceptron.formula)


def own_scorer(model: Any, scoring: Any) -> Scorer | None:
    """Ours of this name, or the model's default for None. What does not suit it is not ours."""
    if scoring is None:
        return _ACCURACY if is_scored_by_accuracy(model) else own_loss
    if getattr(model, "multilabel_", False):
        return None
    if scoring == "neg_log_loss" and not hasattr(model, "predict_proba"):
        return None
    scorers = _OF_CLASSES if is_classifier(model) else _OF_NUMBERS
    return scorers.get(scoring) if isinstance(scoring, str) else None
