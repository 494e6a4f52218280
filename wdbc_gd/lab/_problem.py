"""The lab's A, b and w, matched by label and placed on a backend."""

import math
import warnings
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from wdbc_kernels.backend import UpdateRule
from wdbc_kernels.caching import cached_property
from wdbc_kernels.losses import squared
from wdbc_kernels.placement import place
from wdbc_kernels.residence import to_host
from wdbc_kernels.selector import get_backend
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from ..rows.arrays import as_floats, as_matrix, as_vector, require_finite
from ._labelled import positions, read_matrix, read_vector

_BURST_ENTRIES = 1 << 28  # entries read between returns to Python, where Ctrl-C is heard
_BURST_STEPS = 1 << 16
_MOST_GRAM_COLUMNS = 1000
_ROUNDING = 1e-12


class Stage(NamedTuple):
    steps: int  # taken so far
    w: np.ndarray
    previous_loss: float  # before the last of them


def signs(u: np.ndarray) -> np.ndarray:
    return np.where(u == 0, 1.0, np.sign(u))


def check_count(value: Any, name: str, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer, {least} or more, not {value!r}")


class LabProblem:
    """Here a w is a float64 array in the order of A's columns. `start` is the one given.

    A and b must be finite. w need not be: descent that diverges overflows, and can be watched.
    """

    def __init__(self, A: Any, b: Any, w: Any, backend: str) -> None:
        matrix, targets, self._given = read_matrix(A), read_vector(b, "b"), read_vector(w, "w")
        X = as_matrix(matrix.values, "A")
        self.count, self._columns = X.shape
        rows = positions(matrix.rows, targets.axis, "b", "row")
        self._order = positions(matrix.columns, self._given.axis, "w", "column")
        self._b = np.ascontiguousarray(as_vector(targets.values, "b", self.count, "A")[rows])
        start = as_floats(self._given.values, "w")
        self._shape = start.shape
        if start.shape not in ((self._columns,), (self._columns, 1)):
            raise ValueError(f"w has shape {start.shape}, but A has {self._columns} columns")
        self.start = start.ravel()[self._order].astype(np.float64)
        self._block = place(X, self._b, None, backend)
        self._scanned = False

    @property
    def backend(self) -> str:
        return self._block.backend.name

    def like_w(self, w: np.ndarray) -> Any:
        """In the type and order in which w was given."""
        values = np.empty(self._columns)
        values[self._order] = w
        return self._given.like(values.reshape(self._shape))

    @cached_property
    def classifies(self) -> bool:
        return bool((abs(self._b) == 1).all())

    def loss_grad(self, w: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._block.loss_grad(squared, np.append(w, 0.0), precise=True)
        self._explain(value)
        return float(value), gradient[:-1]

    def count_wrong(self, w: np.ndarray) -> float:
        """NaN if any score is."""
        if not self.classifies:
            odd = self._b[abs(self._b) != 1][0]
            raise ValueError(f"the fraction wrong needs labels of -1 and +1, but b holds {odd:g}")
        scores = self._block.scores(np.append(w, 0.0), precise=True)
        scores = to_host(scores) if is_gpu_array(scores) else scores
        self._explain(float(abs(scores).max()))
        return float(abs(signs(scores) - self._b).sum()) / 2

    def descend(self, w: np.ndarray, sigma: float, steps: int, every: int) -> Iterator[Stage]:
        """Descent from w, pausing after `every` so many steps and after the last."""
        if not isinstance(sigma, Real) or not 0 <= float(sigma) < math.inf:
            raise ValueError(f"sigma must be a finite number, 0 or more, not {sigma!r}")
        longest = min(1 + _BURST_ENTRIES // (self.count * self._columns), _BURST_STEPS)
        w, rule, done = np.append(w, 0.0), UpdateRule.plain(self._columns), 0
        while done < steps:
            sizes = np.full(min(longest, every - done % every, steps - done), float(sigma))
            w, losses = self._block.descend(squared, w, sizes, rule, precise=True)
            self._explain(losses[0])
            done += len(sizes)
            if done % every == 0 or done == steps:
                yield Stage(done, w[:-1], float(losses[-1]))

    def warn_if_diverging(
        self, w: np.ndarray, previous_loss: float, sigma: float, stacklevel: int
    ) -> None:
        """The loss is convex in the number of steps: if any step raised it, the last did too."""
        value = self.loss_grad(w)[0]
        if math.isfinite(value) and value <= previous_loss * (1 + _ROUNDING):
            return
        if sigma > self.stable_limit:
            message = (
                f"descent diverges: sigma = {float(sigma):g} is above the stable limit, "
                f"1 / (largest eigenvalue of A'A) = {self.stable_limit:.6g}"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=stacklevel)

    @cached_property
    def stable_limit(self) -> float:
        """1 / λmax(AᵀA). A step multiplies the error along that eigenvector by 1 − 2·sigma·λmax."""
        largest = _largest_eigenvalue(self._block.to_host().X)
        return 1 / largest if largest else math.inf

    def _explain(self, result: float) -> None:
        """A result that is not finite is an error if A is to blame."""
        if not math.isfinite(result) and not self._scanned:
            require_finite(self._block.to_host().X, name="A")
            self._scanned = True


def _largest_eigenvalue(X: Any) -> float:
    """Of XᵀX, which is half the Hessian of ‖Xw‖²."""
    columns = X.shape[1]
    block = get_backend("numpy").place(X)
    if columns <= _MOST_GRAM_COLUMNS:
        hessian = block.hessian(squared, np.zeros(columns + 1), np.zeros(columns))[:-1, :-1]
        return float(np.linalg.eigvalsh(hessian)[-1]) / 2 if np.isfinite(hessian).all() else np.inf

    from scipy.sparse.linalg import LinearOperator, eigsh

    def times(v: np.ndarray) -> np.ndarray:
        return block.loss_grad(squared, np.append(v, 0.0), precise=True)[1][:-1] / 2

    start = np.random.default_rng(0).standard_normal(columns)
    size = float(abs(times(start)).max())
    if not 0 < size < np.inf:  # ARPACK fails on zeros and on overflow
        return np.inf if size else 0.0
    gram = LinearOperator((columns, columns), times, dtype=np.float64)
    return float(eigsh(gram, 1, v0=start, tol=1e-8, return_eigenvectors=False)[0])
