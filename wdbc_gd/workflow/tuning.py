"""`train --cv`: choose alpha by the error on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wdbc_kernels.losses.families import is_family

from ..estimators.cross_validation import choose_alpha, scored
from ..estimators.fitter import is_softmax
from ..estimators.measures import is_scored_by_accuracy
from ..estimators.model_file import Model

Error = Callable[[np.ndarray], np.ndarray]  # of minus the score

# The familiar measures that are a function of a mean loss.
_ERRORS: dict[str, tuple[str, Error]] = {
    "half_squared": ("rmse", lambda loss: np.sqrt(2 * loss)),
    "squared": ("rmse", np.sqrt),
    "absolute": ("mae", np.positive),
    "quantile": ("pinball", np.positive),
}


class Search(NamedTuple):
    folds: int
    l1_ratios: list[float]
    rule: str


@dataclass(frozen=True)
class Tuning:
    """What was tried at the chosen `l1_ratio`."""

    measure: str
    alphas: np.ndarray
    folds: int
    means: np.ndarray
    spreads: np.ndarray  # over the folds
    coef: np.ndarray  # alphas × scores × columns, as the penalty saw them: the mean over the folds

    def described(self) -> dict[str, Any]:
        rows = np.column_stack([self.alphas, self.means, self.spreads]).tolist()
        return {
            "folds": self.folds,
            "measure": self.measure,
            "alphas": [dict(zip(("alpha", "mean", "spread"), row, strict=True)) for row in rows],
        }


def tune(model: Model, X: Any, y: Any, search: Search, **per_row: Any) -> Tuning:
    """Fits the model, with the penalty that a CV estimator would choose."""
    folds, ratios, rule = search
    choices = choose_alpha(
        model, X, y, cv=folds, l1_ratios=ratios, rule=rule, name="--cv", **per_row
    )
    alphas, scores, coef, *_ = choices[ratios.index(model.l1_ratio)]
    (measure, error), losses = _error(model), -scored(scores)
    means, spreads = error(losses.mean(axis=1)), error(losses).std(axis=1, ddof=1)
    scales = 1.0 if model._scales is None else model._scales
    return Tuning(measure, alphas, folds, means, spreads, coef * scales)


def _error(model: Model) -> tuple[str, Error]:
    loss = model._loss()
    if is_scored_by_accuracy(model):
        return "fraction_wrong", lambda minus_accuracy: 1 + minus_accuracy
    if hasattr(model, "predict_proba") and (is_softmax(model.loss) or len(model.coef_) == 1):
        return "log_loss", np.positive
    if is_family(loss):
        return "deviance", lambda half: 2 * half
    return _ERRORS.get(loss.name, (f"{loss.name}_loss", np.positive))
