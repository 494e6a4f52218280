"""Fit a model to a file's examples, with defaults that suit columns in any units."""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from wdbc_kernels.losses import get_loss

from ..estimators import LinearClassifier, LinearRegressor
from ..estimators.fitter import is_softmax
from ..estimators.model_file import Model
from ..io.examples import Description, TrainingData
from ..io.schema import Schema
from ..solvers.solution import Solution
from .cluster import Connection
from .moments import moments
from .results import measure
from .streaming import StreamedData
from .tuning import Tuning, tune

_LOSS_OF_OPTION = {"delta": "huber", "power": "tweedie", "level": "quantile"}


@dataclass(frozen=True)
class Fitted:
    measure: Callable[[], dict[str, Any]]  # the model, on the training rows
    scales: np.ndarray | None  # by which the columns were divided, if they were
    tuning: Tuning | None


def make_estimator(data: Description, options: dict[str, Any]) -> Model:
    """`options` are the estimators' parameters and those of the losses; None means the default."""
    settings = {name: value for name, value in options.items() if value is not None}
    for parameter, name in _LOSS_OF_OPTION.items():
        if parameter in settings:
            if options["loss"] != name:
                raise ValueError(f"--{parameter} goes with --loss {name}")
            settings["loss"] = get_loss(name)(**{parameter: settings.pop(parameter)})
    if data.classes is not None:
        # A unit Gaussian prior on each coefficient, which is scikit-learn's C = 1.
        settings.setdefault("alpha", 1 / data.rows)
        return LinearClassifier(**settings)
    if "class_weight" in settings or ("loss" in settings and _is_for_classes(settings["loss"])):
        option = "--class-weight" if "class_weight" in settings else f"--loss {settings['loss']}"
        raise ValueError(
            f"{option} is for classification, and the task is regression; if the target's "
            "numbers stand for classes, add --task classification"
        )
    return LinearRegressor(**settings)


def _is_for_classes(loss: Any) -> bool:
    return is_softmax(loss) or get_loss(loss).margin


def fit(
    model: Model,
    data: TrainingData | StreamedData,
    standardize: bool,
    cluster: Connection | None,
    folds: int | None = None,
) -> Fitted:
    """Fit the model in the file's units and labels. With `folds`, they choose its alpha.

    To spare a copy, a matrix in memory is standardised in place, and left so.
    """
    centres, scales = np.zeros(data.schema.width), np.ones(data.schema.width)
    if isinstance(data, StreamedData):
        if standardize:
            centres, scales = data.columns.standardization(model.fit_intercept)
        X, y = data.arrays((centres, scales) if standardize else None)
        per_row = {"sample_weight": data.weights, "offset": data.offset}
    else:
        per_row = {"sample_weight": data.training.weights, "offset": data.training.offset}
        X = data.training.X
        if standardize:
            centres, scales = _standardize(X, data.schema, model.fit_intercept)
        X, y = cluster.share_out(X) if cluster else X, data.training.y
    tuning = tune(model, X, y, folds, **per_row) if folds else None
    if not tuning:
        _fit_naming_columns(model, X, y, data.schema, **per_row)
    if hasattr(model, "feature_names_in_"):  # a stream's; the schema finds the columns
        del model.feature_names_in_
    if isinstance(model, LinearClassifier):
        model.classes_ = np.array(data.classes)
    standardized = copy(model)
    model.coef_ = model.coef_ / scales
    model.intercept_ = model.intercept_ - model.coef_ @ centres
    model._seen = model._seen and model._seen.unstandardized(centres, scales)
    if isinstance(data, StreamedData):
        measured = partial(data.measure, model)
    else:
        measured = partial(measure, standardized, data.training)
    return Fitted(measured, scales if standardize else None, tuning)


def _fit_naming_columns(model: Model, X: Any, y: Any, schema: Schema, **per_row: Any) -> None:
    """The matrix has no names, so a warning that is about columns waits for the schema's."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*separable in some rows", ConvergenceWarning)
        model.fit(X, y, **per_row)
    if separated := [each for each in solutions(model) if each._runaways]:
        names = schema.encoded_names()
        for message in dict.fromkeys(each._named(names).message for each in separated):
            warnings.warn(f"{type(model).__name__}: {message}", ConvergenceWarning, stacklevel=2)


def solutions(model: Model) -> list[Solution]:
    return model.solution_ if isinstance(model.solution_, list) else [model.solution_]


def _standardize(X: Any, schema: Schema, centre: bool) -> tuple[np.ndarray, np.ndarray]:
    """Subtract a centre from each column and divide it by a scale, and return those."""
    if sparse.issparse(X):
        scales = np.where(_indicators(schema), 1.0, _sparse_scales(X))
        X.data /= scales[X.indices]
        return np.zeros_like(scales), scales
    centres, scales = moments(X).standardization(centre)
    scales[_indicators(schema)] = 1.0
    X -= centres
    X /= scales
    return centres, scales


def _indicators(schema: Schema) -> np.ndarray:
    """Indicators have no units, and scaling would lift the penalty from rare categories."""
    if schema.features is None:
        return np.zeros(schema.width, dtype=bool)
    is_text = [feature.categories is not None for feature in schema.features]
    return np.repeat(is_text, [len(feature.encoded_names) for feature in schema.features])


def _sparse_scales(X: Any) -> np.ndarray:
    """The spread of a mostly filled column; for any other, the size of its non-zero values."""
    rows, width = X.shape

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(X.indices, weights=values, minlength=width)

    filled = total(X.data != 0)
    mean, size = total(X.data) / rows, np.sqrt(total(X.data**2) / np.maximum(filled, 1))
    deviations = np.where(X.data != 0, X.data - mean[X.indices], 0.0)
    spread = np.sqrt((total(deviations**2) + (rows - filled) * mean**2) / rows)
    scales = np.where((2 * filled > rows) & (spread > 1e-9 * size), spread, size)
    return np.where(scales > 0, scales, 1.0)
