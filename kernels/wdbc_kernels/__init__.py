"""Losses, each written once, and the backends that sum them over the rows of a matrix."""

from .expr import exp, log, log1p, sqrt, where
from .loss import Loss, define_loss
from .losses import huber
from .selector import available_backends, get_backend

__all__ = [
    "Loss",
    "available_backends",
    "define_loss",
    "exp",
    "get_backend",
    "huber",
    "log",
    "log1p",
    "sqrt",
    "where",
]
