"""What a link makes of scores, on the host or on a GPU."""

from typing import Any

import numpy as np

from .families import SHARES
from .terms import loss_terms

_MOST_SCORE = 700.0  # whose exp is finite


@np.errstate(over="ignore")
def inverse_link(link: str | None, z: Any) -> Any:
    if link in SHARES:
        return np.exp(_log_chance(link, z, 1.0))
    return np.exp(z) if link == "log" else z


def log_odds(link: str | None, z: Any) -> Any:
    """A classifier's scores as those of a logistic model with the same probabilities."""
    if link not in ("probit", "cloglog"):
        return z
    z = np.minimum(z, _MOST_SCORE) if link == "cloglog" else z
    return _log_chance(link, z, 1.0) - _log_chance(link, z, 0.0)


def _log_chance(link: str | None, z: Any, outcome: float) -> Any:
    flat = z.reshape(-1)
    return -loss_terms(SHARES[link], flat, np.zeros_like(flat) + outcome)[0].reshape(z.shape)
