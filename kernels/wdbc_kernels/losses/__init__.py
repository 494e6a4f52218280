"""The losses, the tracer that records each as a formula, and its renderers."""

from .builtin import (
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

__all__ = [
    "LOSSES",
    "absolute",
    "exponential",
    "get_loss",
    "half_squared",
    "hinge",
    "huber",
    "is_built_in",
    "logistic",
    "perceptron",
    "squared",
    "squared_hinge",
]
