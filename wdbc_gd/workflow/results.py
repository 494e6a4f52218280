"""What a model says about rows, and how far that is from the truth."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from ..estimators import LinearClassifier
from ..io.model_file import Model


def labels_of(model: Model) -> list[Any] | None:
    return model.classes_.tolist() if isinstance(model, LinearClassifier) else None


def predictions(model: Model, X: Any) -> dict[str, np.ndarray]:
    """The output's columns. With two classes, the probability or score is the second's."""
    columns = {"prediction": model.predict(X)}
    if not isinstance(model, LinearClassifier):
        return columns
    kind = "probability" if hasattr(model, "predict_proba") else "score"
    values = model.predict_proba(X) if kind == "probability" else model.decision_function(X)
    if len(model.classes_) == 2:
        return columns | {kind: values[:, 1] if values.ndim == 2 else values}
    return columns | {f"{kind}_{label}": values[:, at] for at, label in enumerate(model.classes_)}


def measure(y: np.ndarray, scores: np.ndarray, classes: list[Any] | None) -> dict[str, Any]:
    """Measures of error. One that these rows leave undefined is NaN."""
    if classes is None:
        errors = scores - y
        variance = float(np.var(y)) if np.ptp(y) else np.nan
        return {
            "rows": len(y),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "mae": float(np.mean(abs(errors))),
            "r2": 1 - float(np.mean(errors**2)) / variance,
        }
    count = len(classes)
    predicted = (scores >= 0).astype(np.intp) if count == 2 else scores.argmax(axis=1)
    confusion = np.bincount(y * count + predicted, minlength=count**2).reshape(count, count)
    wrong = int(len(y) - confusion.trace())
    if count == 2:
        rates = _one_against_rest(y == 1, predicted == 1, scores)
    else:
        each = [_one_against_rest(y == at, predicted == at, scores[:, at]) for at in np.unique(y)]
        rates = {name: float(np.mean([one[name] for one in each])) for name in each[0]}
    return {
        "rows": len(y),
        "wrong": wrong,
        "fraction_wrong": wrong / len(y),
        **rates,
        "classes": classes,
        "confusion_matrix": confusion.tolist(),
    }


def _one_against_rest(actual: np.ndarray, said: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    positives, negatives = actual.any(), not actual.all()
    return {
        "sensitivity": float(said[actual].mean()) if positives else np.nan,
        "specificity": float((~said[~actual]).mean()) if negatives else np.nan,
        "auc": float(roc_auc_score(actual, scores)) if positives and negatives else np.nan,
    }
