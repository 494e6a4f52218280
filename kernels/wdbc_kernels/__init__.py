"""Losses, each written once, and the backends that sum them over the rows of a matrix."""

import sys

from .losses import expr, huber, loss, quantile, tweedie
from .losses.expr import exp, log, log1p, sqrt, where
from .losses.loss import Loss, define_loss
from .selector import available_backends, get_backend, register_backend

# Released pickles know these modules by their former names.
sys.modules.update({f"{__name__}.expr": expr, f"{__name__}.loss": loss})

__all__ = [
    "Loss",
    "available_backends",
    "define_loss",
    "exp",
    "get_backend",
    "huber",
    "log",
    "log1p",
    "quantile",
    "register_backend",
    "sqrt",
    "tweedie",
    "where",
]
