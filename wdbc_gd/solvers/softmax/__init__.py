"""The multinomial logistic model: the one objective that couples several scores of a row."""

from .method import solve
from .problem import SoftmaxProblem

__all__ = ["SoftmaxProblem", "solve"]
