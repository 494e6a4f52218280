"""Fit a model to a file's examples, with defaults that suit columns in any units."""

from typing import Any

import numpy as np
from scipy import sparse

from wdbc_kernels.losses import get_loss, huber

from ..estimators import LinearClassifier, LinearRegressor
from ..io.examples import Examples, TrainingData
from ..io.model_file import Model
from ..io.schema import Schema
from ..solvers.solution import Solution

_BLOCK_CELLS = 1 << 18


def make_estimator(data: TrainingData, options: dict[str, Any]) -> Model:
    """`options` are the estimators' parameters and Huber's `delta`; None means the default."""
    settings = {name: value for name, value in options.items() if value is not None}
    if "delta" in settings:
        if settings.get("loss") != "huber":
            raise ValueError("--delta goes with --loss huber")
        settings["loss"] = huber(delta=settings.pop("delta"))
    if data.classes is not None:
        # A unit Gaussian prior on each coefficient, which is scikit-learn's C = 1.
        return LinearClassifier(**{"alpha": 1 / len(data.training.y)} | settings)
    if "class_weight" in settings or ("loss" in settings and get_loss(settings["loss"]).margin):
        option = "--class-weight" if "class_weight" in settings else f"--loss {settings['loss']}"
        raise ValueError(
            f"{option} is for classification, and the task is regression; if the target's "
            "numbers stand for classes, add --task classification"
        )
    return LinearRegressor(**settings)


def fit(model: Model, data: TrainingData, standardize: bool) -> np.ndarray:
    """Fit the model in the file's units and labels, and return the training rows' scores.

    To spare a copy, the training matrix is standardised in place, and left so.
    """
    X, width = data.training.X, data.schema.width
    centres, scales = np.zeros(width), np.ones(width)
    if standardize and sparse.issparse(X):
        scales = np.where(_indicators(data.schema), 1.0, _sparse_scales(X))
        X.data /= scales[X.indices]
    elif standardize:
        centres, scales = _moments(X, model.fit_intercept)
        scales[_indicators(data.schema)] = 1.0
        X -= centres
        X /= scales
    model.fit(X, data.training.y)
    result = scores(model, data.training)
    model.coef_ = model.coef_ / scales
    model.intercept_ = model.intercept_ - model.coef_ @ centres
    if isinstance(model, LinearClassifier):
        model.classes_ = np.array(data.classes)
    return result


def scores(model: Model, examples: Examples) -> np.ndarray:
    is_classifier = isinstance(model, LinearClassifier)
    return (model.decision_function if is_classifier else model.predict)(examples.X)


def solutions(model: Model) -> list[Solution]:
    return model.solution_ if isinstance(model.solution_, list) else [model.solution_]


def _indicators(schema: Schema) -> np.ndarray:
    """Indicators have no units, and scaling would lift the penalty from rare categories."""
    if schema.features is None:
        return np.zeros(schema.width, dtype=bool)
    is_text = [feature.categories is not None for feature in schema.features]
    return np.repeat(is_text, [len(feature.encoded_names) for feature in schema.features])


def _moments(X: np.ndarray, centre: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean (or 0), and its root mean square about that (or 1, if that is 0)."""
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    # A constant's computed mean is off by rounding, which scaling would blow up.
    means = np.where(low == high, low, X.mean(axis=0, dtype=np.float64))
    centres = means if centre else np.zeros_like(means)
    reach = np.maximum(high - centres, centres - low)  # dividing by it, no square overflows
    reach[reach == 0] = 1.0
    squares, step = np.zeros_like(centres), 1 + _BLOCK_CELLS // X.shape[1]
    for start in range(0, len(X), step):
        block = (X[start : start + step] - centres) / reach
        squares += np.einsum("ij,ij->j", block, block)
    return centres, np.where(squares > 0, reach * np.sqrt(squares / len(X)), 1.0)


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
