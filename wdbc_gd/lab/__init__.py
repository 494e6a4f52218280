"""The gradient descent lab of *Coding the Matrix*, with its own names and conventions.

A, b and w may be NumPy arrays, pandas objects, or the course's `Mat` and `Vec`. Labelled inputs
are matched by label, and a vector comes back in the type that it was given in.
"""

import os
from collections.abc import Iterable, Set
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..io.names import name_key
from ..rows.arrays import as_floats
from ._labelled import read_vector
from ._problem import LabProblem, check_count, signs
from ._reading import read_lab_file

__all__ = [
    "DATA",
    "find_grad",
    "fraction_wrong",
    "gradient_descent",
    "gradient_descent_step",
    "loss",
    "read_training_data",
    "signum",
]


def _data_folder() -> Path:
    installed = getattr(find_spec("wdbc_data"), "submodule_search_locations", None) or ()
    folders = (folder for folder in map(Path, installed) if (folder / "train.data").is_file())
    return next(folders, Path(__file__).parents[2] / "data")


DATA = _data_folder()  # holds train.data, validate.data and wdbc.data


def read_training_data(
    fname: str | os.PathLike[str], D: Iterable[str] | None = None
) -> tuple[pd.DataFrame, pd.Series]:
    """A, the measurements, and b, +1 for malignant and −1 for benign, both by patient id.

    `D` picks features, spelled `radius (mean)` or `radius(mean)`. A set keeps the file's order.
    """
    A, b = read_lab_file(fname)
    if D is None:
        return A, b
    chosen = []
    for name in [D] if isinstance(D, str) else D:
        chosen.append(name_key(str(name)))
        if chosen[-1] not in A.columns:
            raise ValueError(f"D names {name!r}, which is not one of: {', '.join(A.columns)}")
    if not chosen:
        raise ValueError("D names no feature: leave it out to get all 30")
    order = A.columns if isinstance(D, Set) else dict.fromkeys(chosen)
    return A[[name for name in order if name in chosen]], b


def signum(u: Any) -> Any:
    """+1 where u is 0 or more, and −1 where it is negative. NaN stays NaN."""
    vector = read_vector(u, "u")
    return vector.like(signs(as_floats(vector.values, "u")))


def fraction_wrong(A: Any, b: Any, w: Any, *, backend: str = "auto") -> float:
    """The share of rows where signum(Aw) is not b; NaN once w has overflowed."""
    problem = LabProblem(A, b, w, backend)
    return problem.count_wrong(problem.start) / problem.count


def loss(A: Any, b: Any, w: Any, *, backend: str = "auto") -> float:
    """‖Aw − b‖²."""
    problem = LabProblem(A, b, w, backend)
    return problem.loss_grad(problem.start)[0]


def find_grad(A: Any, b: Any, w: Any, *, backend: str = "auto") -> Any:
    """2Aᵀ(Aw − b), the gradient of the loss."""
    problem = LabProblem(A, b, w, backend)
    return problem.like_w(problem.loss_grad(problem.start)[1])


def gradient_descent_step(A: Any, b: Any, w: Any, sigma: float, *, backend: str = "auto") -> Any:
    """w − sigma · gradient. It warns, with the stable limit, if the step raises the loss."""
    return _descend(LabProblem(A, b, w, backend), sigma, 1, None)


def gradient_descent(
    A: Any,
    b: Any,
    w: Any,
    sigma: float,
    T: int,
    *,
    report_every: int | None = 30,
    backend: str = "auto",
) -> Any:
    """w after T steps. Prints the loss and the fraction wrong, unless `report_every` is None.

    Descent that diverges still returns its w, with a RuntimeWarning that gives the stable limit.
    """
    check_count(T, "T", least=0)
    if report_every is not None:
        check_count(report_every, "report_every", least=1)
    return _descend(LabProblem(A, b, w, backend), sigma, T, report_every)


def _descend(problem: LabProblem, sigma: float, T: int, report_every: int | None) -> Any:
    w, previous_loss = problem.start, np.inf
    for stage in problem.descend(w, sigma, T, every=report_every or T):
        w, previous_loss = stage.w, stage.previous_loss
        if report_every and stage.steps % report_every == 0:
            print(f"step {stage.steps}: {_report(problem, w)}")
    if T:
        problem.warn_if_diverging(w, previous_loss, sigma, stacklevel=4)
    return problem.like_w(w)


def _report(problem: LabProblem, w: np.ndarray) -> str:
    text = f"loss {problem.loss_grad(w)[0]:.9g}"
    if problem.classifies:
        text += f", fraction wrong {problem.count_wrong(w) / problem.count:.4f}"
    return text
