"""Fit a model to a file's examples, with defaults that suit columns in any units."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from wdbc_kernels.losses import get_loss
from wdbc_kernels.storage.grouped import GroupedMatrix, expanded
from wdbc_kernels.storage.groups import Dense

from ..estimators import LinearClassifier, LinearRegressor
from ..estimators.fitter import is_softmax
from ..estimators.model_file import Model
from ..solvers.solution import Solution
from .cluster import Connection
from .examples import Description, TrainingData
from .moments import moments, numbers_in
from .results import measure
from .streaming import StreamedData
from .tuning import Tuning, tune

_LOSS_OF_OPTION = {
    "delta": "huber",
    "power": "tweedie",
    "level": "quantile",
    "theta": "negative_binomial",
}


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
    schema = data.schema
    centres, scales = np.zeros(schema.width), np.ones(schema.width)
    numbers = schema.starts[schema.numbers] if schema.has_levels else slice(None)
    if isinstance(data, StreamedData):
        scaling = data.columns.standardization(model.fit_intercept) if standardize else None
        X, y = data.arrays(scaling)
        per_row = {"sample_weight": data.weights, "offset": data.offset}
    else:
        per_row = {"sample_weight": data.training.weights, "offset": data.training.offset}
        X = data.training.X
        scaling = _standardize(X, model.fit_intercept) if standardize else None
        X = _by_rows(X) if model.solver == "sgd" else X
        X, y = cluster.share_out(expanded(X)) if cluster else X, data.training.y
    if scaling:
        centres[numbers], scales[numbers] = scaling
    model._encoded_by = schema
    tuning = tune(model, X, y, folds, **per_row) if folds else None
    if not tuning:
        model.fit(X, y, **per_row)
    del model._encoded_by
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


def _by_rows(X: Any) -> Any:
    """Stochastic descent reads a row at a time, and a few indicators are quickest as numbers."""
    if isinstance(X, GroupedMatrix) and X.shape[0] * X.shape[1] <= 2 * X.nnz:
        rows = np.zeros(X.shape)
        for group, places in X.parts:
            rows[:, places] = group.values if isinstance(group, Dense) else group.tocsr().toarray()
        return rows
    return np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X


def solutions(model: Model) -> list[Solution]:
    return model.solution_ if isinstance(model.solution_, list) else [model.solution_]


def _standardize(X: Any, centre: bool) -> tuple[np.ndarray, np.ndarray]:
    """Subtract a centre from each column of numbers and divide it by a scale, and return those.

    Indicators have no units, and scaling would lift the penalty from rare levels.
    """
    if sparse.issparse(X):
        scales = _sparse_scales(X)
        X.data /= scales[X.indices]
        return np.zeros_like(scales), scales
    centres, scales = moments(numbers := numbers_in(X)).standardization(centre)
    numbers -= centres
    numbers /= scales
    return centres, scales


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
