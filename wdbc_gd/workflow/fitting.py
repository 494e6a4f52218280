"""Fit a model to a file's examples, with defaults that suit columns in any units."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from wdbc_kernels.losses import get_loss
from wdbc_kernels.storage.grouped import GroupedMatrix, expanded
from wdbc_kernels.storage.groups import Dense

from ..design.schema import Schema
from ..estimators import LinearClassifier, LinearRegressor
from ..estimators.fitter import is_softmax
from ..estimators.model_file import Model
from ..estimators.penalties import BY_COLUMN
from ..rows.arrays import is_sparse
from ..solvers.solution import Solution
from .cluster import Connection
from .examples import Description, TrainingData
from .results import measure
from .streaming import StreamedData
from .summarising import summariser
from .tuning import Search, Tuning, tune

_LOSS_OF_OPTION = {
    "delta": "huber",
    "power": "tweedie",
    "level": "quantile",
    "theta": "negative_binomial",
}


@dataclass(frozen=True)
class Fitted:
    measure: Callable[[], dict[str, Any]]  # the model, on the training rows
    tuning: Tuning | None
    summary: Callable[[str], Any]  # of the kind of errors


def make_estimator(data: Description, options: dict[str, Any]) -> Model:
    """`options` are the estimators' parameters and those of the losses; None means the default."""
    settings = {name: value for name, value in options.items() if value is not None}
    for parameter, name in _LOSS_OF_OPTION.items():
        if parameter in settings:
            if options["loss"] != name:
                raise ValueError(f"--{parameter} goes with --loss {name}")
            settings["loss"] = get_loss(name)(**{parameter: settings.pop(parameter)})
    for name in settings.keys() & BY_COLUMN:
        settings[name] = _by_column(name, settings[name], data.schema)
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


def _by_column(setting: str, given: list[str], schema: Schema) -> Any:
    """From the words of an option: each is COLUMN=VALUE, or a value for all other columns."""
    values: dict[Any, Any] = {}
    for word in given:
        name, is_named, text = word.rpartition("=")
        try:
            value = text if setting == "penalty_groups" else float(text)
        except ValueError:
            option = setting.replace("_", "-")
            raise ValueError(f"--{option} takes COLUMN=NUMBER or a number, not {word!r}") from None
        values[_column(name, schema) if is_named else None] = value
    if None not in values or len(values) == 1:
        return values.get(None, values)
    rest, names = values.pop(None), schema.names if schema.features else range(schema.width)
    return {name: name if rest == "columns" else rest for name in names} | values


def _column(name: str, schema: Schema) -> str | int:
    """A number counts the file's columns from 1, or is an index of a LIBSVM file."""
    if not schema.features:
        return int(name) - schema.first_index if name.isdecimal() else name
    numbered = {str(each.position + 1): each.name for each in schema.features}
    return name if name in schema.names else numbered.get(name, name)


def _is_for_classes(loss: Any) -> bool:
    return is_softmax(loss) or get_loss(loss).margin


def fit(
    model: Model,
    data: TrainingData | StreamedData,
    cluster: Connection | None,
    search: Search | None = None,
) -> Fitted:
    """Fit the model in the file's labels. A `search` chooses its penalty."""
    if isinstance(data, StreamedData):
        (X, y), measured = data.arrays(), partial(data.measure, model)
        per_row = {"sample_weight": data.weights, "offset": data.offset}
    else:
        rows, measured = data.training, partial(measure, model, data.training)
        per_row = {"sample_weight": rows.weights, "offset": rows.offset}
        if not data.schema.features and is_sparse(rows.X):
            filled = np.bincount(rows.X.indices[rows.X.data != 0], minlength=rows.X.shape[1])
            model._filled = filled / rows.X.shape[0]
        X = _by_rows(rows.X) if model.solver == "sgd" else rows.X
        X, y = cluster.share_out(expanded(X)) if cluster else X, rows.y
    model._encoded_by = data.schema
    tuning = tune(model, X, y, search, **per_row) if search else None
    if not tuning:
        model.fit(X, y, **per_row)
    summary = summariser(model, X, y, per_row, data.clusters)
    del model._encoded_by
    model._filled = None
    if isinstance(model, LinearClassifier):
        model.classes_ = np.array(data.classes)
    return Fitted(measured, tuning, summary)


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
