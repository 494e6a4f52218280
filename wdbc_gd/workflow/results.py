"""What a model says about rows, and how far that is from the truth."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from wdbc_kernels.losses import FAMILIES
from wdbc_kernels.losses.families import require_domain
from wdbc_kernels.losses.terms import loss_terms

from ..design.schema import Schema
from ..estimators import LinearClassifier, prediction
from ..estimators.fitter import is_softmax
from ..estimators.model_file import Model
from .examples import Examples
from .moments import Moments, moments

_COEFFICIENTS_SHOWN = 10


def labels_of(model: Model) -> list[Any] | None:
    return model.classes_.tolist() if isinstance(model, LinearClassifier) else None


def schema_of(model: Model, path: Any, offset: str | None) -> Schema:
    """That of a loaded model, which needs to be told its offset if it knows no column for it."""
    assert model._schema is not None
    if model._has_offset and not model._schema.offset and offset is None:
        raise ValueError(f"{path} was fitted with an offset: give --offset COLUMN, or --offset 0")
    return model._schema


def feature_names(schema: Schema, columns: list[int]) -> list[str]:
    names = [name for feature in schema.features or () for name in feature.encoded_names]
    return [names[at] if names else f"index {at + schema.first_index}" for at in columns]


def largest_coefficients(model: Model, schema: Schema) -> list[dict[str, Any]]:
    """Ranked as the penalty saw them, since in the file's own units they cannot be compared."""
    coef, scales = np.atleast_2d(model.coef_), model._scales
    seen = coef if scales is None else coef * scales
    sizes, count = abs(seen).ravel(), min(_COEFFICIENTS_SHOWN, int(np.count_nonzero(seen)))
    top = np.sort(np.argpartition(-sizes, max(count - 1, 0))[:count])
    rows, columns = np.divmod(top[np.argsort(-sizes[top], kind="stable")], coef.shape[1])
    classes = labels_of(model) if len(coef) > 1 else None
    found = []
    for row, at, name in zip(rows, columns, feature_names(schema, columns.tolist()), strict=True):
        found.append(
            {
                "feature": name,
                **({"class": classes[row]} if classes else {}),
                "coefficient": float(coef[row, at]),
                **({} if scales is None else {"standardised": float(seen[row, at])}),
            }
        )
    return found


def _scores(model: Model, X: Any, offset: Any) -> np.ndarray:
    scores = model._of_matrix()(X)
    scores = scores if offset is None else prediction.shifted(scores, offset)
    link = model._link if isinstance(model, LinearClassifier) else None
    return prediction.by_log_odds(link, prediction.unchanged, scores)


def predictions(model: Model, X: Any, offset: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """The output's columns. With two classes, the probability or score is the second's."""
    values, kind = _scores(model, X, offset), "score"
    if not isinstance(model, LinearClassifier):
        means = prediction.inverse_link(model._link, values)
        if means.ndim == 1:
            return {"prediction": means}
        return {f"prediction_{at}": each for at, each in enumerate(means.T)}
    if model.multilabel_:
        marks = prediction.OF_LABELS[prediction.labels](values)
        columns = {f"prediction_{at}": each for at, each in enumerate(marks.T)}
        probabilities = prediction.OF_LABELS[prediction.probabilities]
    else:
        columns = {"prediction": prediction.labels(model.classes_, values)}
        probabilities = partial(prediction.probabilities, is_softmax(model.loss))
    if hasattr(model, "predict_proba"):
        values, kind = probabilities(values), "probability"
    if len(model.classes_) == 2 and not model.multilabel_:
        return columns | {kind: values[:, 1] if values.ndim == 2 else values}
    return columns | {f"{kind}_{label}": values[:, at] for at, label in enumerate(model.classes_)}


def measure(model: Model, rows: Examples) -> dict[str, Any]:
    """Measures of error. One that these rows leave undefined is NaN."""
    return tally(model, rows).measures()


def tally(model: Model, rows: Examples, ranked: Any = slice(None)) -> "Tally":
    """What the measures need of some rows; tallies add up. `ranked` picks the rows for the AUC."""
    y, scores = rows.y, _scores(model, rows.X, rows.offset)
    if scores.ndim > 1 and (not isinstance(model, LinearClassifier) or model.multilabel_):
        raise ValueError("the model has several targets: measure it with `score` in Python")
    name, losses = _own_measure(model, scores, y)
    if not isinstance(model, LinearClassifier):
        errors = prediction.inverse_link(model._link, scores) - y
        columns = np.column_stack([y, errors, abs(errors)])
        return RegressionTally(len(y), moments(columns, rows.weights), Mean.of(name, losses, rows))
    count = len(model.classes_)
    predicted = (scores >= 0).astype(np.intp) if count == 2 else scores.argmax(axis=1)
    confusion = np.bincount(y * count + predicted, minlength=count**2).reshape(count, count)
    if count > 2 and is_softmax(model.loss):  # a score means nothing without the other classes'
        scores = prediction.log_probabilities(True, scores)
    sample = [(y[ranked], scores[ranked])]
    return ClassTally(model.classes_.tolist(), confusion, sample, Mean.of(name, losses, rows))


def _own_measure(model: Model, scores: np.ndarray, y: np.ndarray) -> tuple[str | None, np.ndarray]:
    """The name of a measure that suits the loss, if there is one, and each row's value of it."""
    if hasattr(model, "predict_proba"):
        logs = prediction.log_probabilities(is_softmax(model.loss), scores)
        return "log_loss", -logs[np.arange(len(y)), y]
    loss = FAMILIES.get(model.loss) if isinstance(model.loss, str) else model.loss
    if loss is None or loss.name not in FAMILIES:
        return None, np.zeros(len(y))
    require_domain(loss, y)
    values = loss_terms(loss, scores, y)[0]
    return ("deviance", 2 * values) if loss.link else ("pinball", values)


@dataclass(frozen=True)
class Mean:
    name: str | None
    total: float
    weight: float

    @classmethod
    def of(cls, name: str | None, values: np.ndarray, rows: Examples) -> "Mean":
        weights = np.ones(len(values)) if rows.weights is None else rows.weights
        return cls(name, float(np.where(weights, values, 0) @ weights), float(weights.sum()))

    def __add__(self, other: "Mean") -> "Mean":
        return Mean(self.name, self.total + other.total, self.weight + other.weight)

    def measures(self) -> dict[str, float]:
        return {self.name: self.total / (self.weight or np.nan)} if self.name else {}


@dataclass(frozen=True)
class RegressionTally:
    rows: int
    columns: Moments  # of y, the errors, and their sizes
    own: Mean

    def __add__(self, other: "RegressionTally") -> "RegressionTally":
        return RegressionTally(
            self.rows + other.rows, self.columns + other.columns, self.own + other.own
        )

    def measures(self) -> dict[str, Any]:
        (_, bias, mae), (spread, scatter, _) = self.columns.means, self.columns.spreads
        rmse = np.hypot(bias, scatter)
        return {
            "rows": self.rows,
            "rmse": float(rmse),
            "mae": float(mae),
            "r2": float(1 - (rmse / spread) ** 2) if spread else np.nan,
            **self.own.measures(),
        }


@dataclass(frozen=True)
class ClassTally:
    classes: list[Any]
    confusion: np.ndarray  # a row for each actual class
    ranked: list[tuple[np.ndarray, np.ndarray]]  # classes and scores
    own: Mean

    def __add__(self, other: "ClassTally") -> "ClassTally":
        confusion = self.confusion + other.confusion
        return ClassTally(self.classes, confusion, self.ranked + other.ranked, self.own + other.own)

    def measures(self) -> dict[str, Any]:
        y, scores = map(np.concatenate, zip(*self.ranked, strict=True))
        rows = int(self.confusion.sum())
        wrong = rows - int(self.confusion.trace())
        if len(self.classes) == 2:
            each = [self._against_rest(1, y, scores)]
        else:
            present = np.flatnonzero(self.confusion.sum(axis=1)).tolist()
            each = [self._against_rest(at, y, scores[:, at]) for at in present]
        return {
            "rows": rows,
            "wrong": wrong,
            "fraction_wrong": wrong / rows,
            **{name: float(np.mean([rates[name] for rates in each])) for name in each[0]},
            **self.own.measures(),
            **({"auc_rows": len(y)} if len(y) < rows else {}),
            "classes": self.classes,
            "confusion_matrix": self.confusion.tolist(),
        }

    def _against_rest(self, at: int, y: np.ndarray, scores: np.ndarray) -> dict[str, float]:
        found, positives = self.confusion[at, at], self.confusion[at].sum()
        alarms, negatives = self.confusion[:, at].sum() - found, self.confusion.sum() - positives
        actual = y == at
        return {
            "sensitivity": found / positives if positives else np.nan,
            "specificity": (negatives - alarms) / negatives if negatives else np.nan,
            "auc": roc_auc_score(actual, scores) if 0 < actual.sum() < len(y) else np.nan,
        }


Tally = RegressionTally | ClassTally
