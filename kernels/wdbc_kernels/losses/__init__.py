"""The losses, the tracer that records each as a formula, and its renderers."""

from .builtin import (
    BUILT_IN,
    LOSSES,
    absolute,
    exponential,
    get_loss,
    half_squared,
    hinge,
    huber,
    is_built_in,
    logistic,
    perceptron,
    squared,
    squared_hinge,
)
from .families import FAMILIES, gamma, negative_binomial, poisson, quantile, tweedie

__all__ = [
    "BUILT_IN",
    "FAMILIES",
    "LOSSES",
    "absolute",
    "exponential",
    "gamma",
    "get_loss",
    "half_squared",
    "hinge",
    "huber",
    "is_built_in",
    "logistic",
    "negative_binomial",
    "perceptron",
    "poisson",
    "quantile",
    "squared",
    "squared_hinge",
    "tweedie",
]
