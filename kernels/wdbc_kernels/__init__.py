"""Losses, each written once, and the backends that sum them over the rows of a matrix."""

from .losses import huber, negative_binomial, quantile, tweedie
from .losses.expr import exp, log, log1p, sqrt, where
from .losses.loss import Loss, define_loss
from .selector import available_backends, get_backend, register_backend

__all__ = [
    "Loss",
    "available_backends",
    "define_loss",
    "exp",
    "get_backend",
    "huber",
    "log",
    "log1p",
    "negative_binomial",
    "quantile",
    "register_backend",
    "sqrt",
    "tweedie",
    "where",
]
