"""`train --cv`: choose alpha by the error on held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics

from wdbc_kernels.losses import get_loss
from wdbc_kernels.losses.families import variance_power

from ..estimators import LinearClassifier
from ..estimators.cross_validation import choose_alpha
from ..estimators.model_file import Model


@dataclass(frozen=True)
class Tuning:
    measure: str
    alphas: np.ndarray
    errors: np.ndarray  # alphas × folds
    coef: np.ndarray  # alphas × scores × columns, as the fit saw them: the mean over the folds

    @property
    def means(self) -> np.ndarray:
        return self.errors.mean(axis=1)

    @property
    def spreads(self) -> np.ndarray:
        return self.errors.std(axis=1, ddof=1)

    def described(self) -> dict[str, Any]:
        rows = np.column_stack([self.alphas, self.means, self.spreads]).tolist()
        return {
            "folds": self.errors.shape[1],
            "measure": self.measure,
            "alphas": [dict(zip(("alpha", "mean", "spread"), row, strict=True)) for row in rows],
        }


def tune(
    model: Model, X: Any, y: Any, folds: int, classes: list[Any] | None, **per_row: Any
) -> Tuning:
    """Fits the model. Files are often sorted, so the folds are drawn at random."""
    measure, scoring = _measure(model, len(classes or ()))
    options = {"cv": folds, "scoring": scoring, "seed": model.random_state, "name": "--cv"}
    choice = choose_alpha(model, X, y, **options, **per_row)
    return Tuning(measure, choice.alphas, -choice.scores, choice.coef)


def _measure(model: Model, classes: int) -> tuple[str, Any]:
    """An error that suits the loss, and the scorer of minus that."""
    if hasattr(model, "predict_proba"):
        # A fold may hold out no row of a rare class.
        options = {"response_method": "predict_proba", "labels": np.arange(classes)}
        return "log_loss", metrics.make_scorer(metrics.log_loss, greater_is_better=False, **options)
    if isinstance(model, LinearClassifier):
        return "fraction_wrong", metrics.make_scorer(metrics.zero_one_loss, greater_is_better=False)
    loss = get_loss(model.loss)
    if (power := variance_power(loss)) is not None:
        deviance = metrics.mean_tweedie_deviance
        return "deviance", metrics.make_scorer(deviance, greater_is_better=False, power=power)
    if loss.name == "quantile":
        pinball, level = metrics.mean_pinball_loss, float(loss.values[0])
        return "pinball", metrics.make_scorer(pinball, greater_is_better=False, alpha=level)
    if loss.name in ("absolute", "huber"):
        return "mae", "neg_mean_absolute_error"
    return "rmse", "neg_root_mean_squared_error"
