"""scikit-learn's linear models, fitted by our solvers: change the import, and nothing else.

Each class extends its namesake in the installed scikit-learn, and so has that version's parameters.
Its `fit` translates them for `LinearClassifier` or `LinearRegressor`. See docs/scikit-learn.md.
"""

from ._elastic_net import ElasticNet, ElasticNetCV, Lasso, LassoCV
from ._glm import GammaRegressor, PoissonRegressor, QuantileRegressor, TweedieRegressor
from ._least_squares import LinearRegression, Ridge
from ._logistic import LogisticRegression

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegressor",
    "QuantileRegressor",
    "Ridge",
    "TweedieRegressor",
]
