"""scikit-learn estimators over the solvers."""

from .classifier import LinearClassifier
from .cross_validation import LinearClassifierCV, LinearRegressorCV
from .path import penalty_path
from .regressor import LinearRegressor

__all__ = [
    "LinearClassifier",
    "LinearClassifierCV",
    "LinearRegressor",
    "LinearRegressorCV",
    "penalty_path",
]
