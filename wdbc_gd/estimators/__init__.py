"""scikit-learn estimators over the solvers."""

from .classifier import LinearClassifier
from .regressor import LinearRegressor

__all__ = ["LinearClassifier", "LinearRegressor"]
