"""Linear models on fused, single-pass CPU and GPU kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import renamed

if TYPE_CHECKING:
    from .estimators import (
        LinearClassifier,
        LinearClassifierCV,
        LinearRegressor,
        LinearRegressorCV,
        penalty_path,
    )
    from .estimators.model_file import load_model, save_model
    from .inference.of_formula import glm
    from .inference.of_model import summary
    from .objective import Objective
    from .rows.stream import stream
    from .solvers import least_squares
    from .solvers.solution import Solution

renamed.install()

__version__ = "0.1.0"
__all__ = [
    "LinearClassifier",
    "LinearClassifierCV",
    "LinearRegressor",
    "LinearRegressorCV",
    "Objective",
    "Solution",
    "glm",
    "least_squares",
    "load_model",
    "penalty_path",
    "save_model",
    "stream",
    "summary",
]

# Imported on first use, so that the command line starts without scikit-learn or numba.
_HOMES = {
    "LinearClassifier": ".estimators",
    "LinearClassifierCV": ".estimators",
    "LinearRegressor": ".estimators",
    "LinearRegressorCV": ".estimators",
    "Objective": ".objective",
    "Solution": ".solvers.solution",
    "glm": ".inference.of_formula",
    "least_squares": ".solvers",
    "load_model": ".estimators.model_file",
    "penalty_path": ".estimators",
    "save_model": ".estimators.model_file",
    "stream": ".rows.stream",
    "summary": ".inference.of_model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
