"""One loss-and-gradient pass: each backend beside the memory ceiling and the plain two products."""

import math
import os
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from wdbc_kernels import get_backend
from wdbc_kernels.losses import get_loss
from wdbc_kernels.losses.terms import loss_terms

from ...objective import Objective
from ..measure import contest, gpu, yardsticks
from ..measure.contest import Call, Contestant, Field, checked, relative_error, timed
from ..measure.plain import two_products
from ..peers.arrays import pass_peers, to_host
from ..results import Entry, Measured

_TOLERANCE = {"float64": 1e-12, "float32": 1e-5}
_RIVALS_TOLERANCE = {"float64": 1e-10, "float32": 5e-3}  # they sum float32 rows in float32
_PAGE_BYTES = 4096
_SHRUNK_ENTRIES = 200_000


@lru_cache(maxsize=1)
def random_rows(rows: int, columns: int, dtype: str, layout: str) -> tuple[np.ndarray, ...]:
    """X, labels of ±1, and a w that is far from any optimum and gives scores of order 1."""
    rng = np.random.default_rng([rows, columns])
    size = rows * columns * np.dtype(dtype).itemsize
    # Where X starts changes the speed of vector loads. It always starts where the allocator puts
    # large arrays, 16 bytes into a page, which is repeatable and no favour to anyone.
    memory = np.empty(size + _PAGE_BYTES, dtype=np.uint8)
    start = (16 - memory.ctypes.data) % _PAGE_BYTES
    flat: Any = memory[start : start + size].view(dtype)
    rng.random(out=flat, dtype=flat.dtype)
    flat *= 3.5
    flat -= 1.5
    y = rng.choice(np.array([-1, 1], dtype=dtype), rows)
    w = rng.choice([-1, 1], columns) / math.sqrt(columns)
    return flat.reshape((rows, columns), order=layout), y, w.astype(dtype)


def load_guest(name: str) -> Callable[[Any, Any, str], Any]:
    """A user's function of X, y and a loss's name. It gives None, or a call from w to the sums."""
    module, _, function = name.partition(":")
    if not module or not function or module.endswith(".py"):
        raise ValueError(f"a contestant is module:function, like mine:one_pass, not {name!r}")
    if os.getcwd() not in sys.path:  # last, so that the folder cannot replace installed code
        sys.path.append(os.getcwd())
    try:
        build = pkgutil.resolve_name(name)
    except Exception as error:  # the module's own code may fail in any way
        raise ValueError(
            f"cannot load the contestant {name}: {type(error).__name__}: {error}"
        ) from None
    if not callable(build):
        raise ValueError(f"the contestant {name} is not a function of X, y and a loss's name")
    return build


class _Expected:
    """The pass in float64 arithmetic, from the reference backend."""

    def __init__(self, loss_name: str, X: np.ndarray, y: np.ndarray, w: np.ndarray) -> None:
        loss, block, full_w = get_loss(loss_name), get_backend("numpy").place(X, y), np.append(w, 0)
        self.value, gradient = block.loss_grad(loss, full_w.astype(np.float64), precise=True)
        self.gradient = gradient[:-1]
        self._rivals_factor = 2 if loss_name == "squared" else 1
        self._dtype = X.dtype.name
        self._kink_error = 0.0
        if not loss.smooth:  # rounding may put a row on either side of a kink
            scores = block.scores(full_w.astype(np.float64), precise=True)
            rounding = 16 * float(np.finfo(X.dtype).eps)
            left, right = (loss_terms(loss, scores + side * rounding, y)[1] for side in (-1, 1))
            near = left != right
            jumps = (right - left)[near] @ np.linalg.norm(X[near], axis=1)
            self._kink_error = float(jumps / (np.linalg.norm(self.gradient) or 1))

    def check(self, entry: Entry, value: Any, gradient: np.ndarray, guest: bool = False) -> None:
        ours = entry.role == "ours"
        tolerance = (_TOLERANCE if ours and not guest else _RIVALS_TOLERANCE)[self._dtype]
        if ours or value is not None:
            checked(f"{entry.name}'s loss", relative_error(float(value), self.value), tolerance)
        error = relative_error(gradient * (1 if ours else self._rivals_factor), self.gradient)
        entry.error = checked(f"{entry.name}'s gradient", error, tolerance + self._kink_error)

    def rival(self, entry: Entry, call: Call) -> Contestant:
        value, gradient = call()
        self.check(entry, value, to_host(gradient))
        return Contestant(entry, call)


@dataclass(frozen=True)
class PassCase:
    rows: int
    columns: int
    loss: str = "squared"
    dtype: str = "float64"
    layout: str = "C"

    def record(self, threads: int) -> Measured:
        y_bytes = self.rows * np.dtype(self.dtype).itemsize
        name = f"pass {self.loss} {self.dtype} {self.layout} {self.rows}x{self.columns}"
        described = (self.loss, self.dtype, self.layout, self.rows, self.columns)
        return Measured(name, "pass", *described, y_bytes * self.columns, y_bytes, threads)

    def shrunk(self) -> "PassCase":
        """At a size that only tests correctness."""
        return replace(self, rows=min(self.rows, math.ceil(_SHRUNK_ENTRIES / self.columns)))

    def contestants(self, field: Field) -> list[Contestant]:
        X, y, w = data = random_rows(self.rows, self.columns, self.dtype, self.layout)
        expected = _Expected(self.loss, *data)
        found = [self._ours(backend, expected, *data) for backend in field.backends]
        for guest in field.guests:
            with contest.optional_peer(guest):
                found += self._guest(guest, expected, *data)
        if "cpu" in field.devices or field.guests:
            plain = partial(two_products, np, self.loss, X, y, w)
            found.append(expected.rival(Entry("NumPy", "baseline"), plain))
            found += yardsticks.ceilings(X) + yardsticks.references(X, field.threads)
        if "gpu" in field.devices:
            on_device = gpu.upload(*data)
            found += gpu.ceilings(X, on_device[0])
            for name, call in gpu.baselines(self.loss, *on_device).items():
                rival = expected.rival(Entry(name, "baseline", "gpu"), call)
                found.append(replace(rival, finish=gpu.synchronise))
        return found + pass_peers(field, expected.rival, self.loss, *data)

    def _ours(self, backend: str, expected: _Expected, X: Any, y: Any, w: Any) -> Contestant:
        entry = Entry(backend, "ours", contest.device_of(backend))
        w = w.astype(np.float64)

        def set_up() -> Objective:
            objective = Objective(X, y, loss=self.loss, backend=backend)
            if entry.device == "gpu":
                gpu.synchronise()
            return objective

        result, cold_seconds = timed(lambda: set_up()(w))
        expected.check(entry, *result)
        if entry.device == "cpu":
            entry.references = [*yardsticks.REFERENCES, "NumPy"]
            entry.extra_bytes = contest.extra_bytes(lambda: set_up()(w))
        else:
            entry.references = ["CuPy", "cublas.gemv"]
        objective, setup_seconds = timed(set_up)
        call = partial(objective, w)  # it returns host arrays, so it has waited for a GPU
        entry.setup_seconds = setup_seconds
        entry.compile_seconds = max(cold_seconds - setup_seconds - timed(call)[1], 0.0)
        return Contestant(entry, call)

    def _guest(self, guest: str, expected: _Expected, X: Any, y: Any, w: Any) -> list[Contestant]:
        """It is shown and gated like a backend. It gets copies, so it cannot spoil the others."""
        entry = Entry(guest, "ours", references=[*yardsticks.REFERENCES, "NumPy"])
        one_pass = load_guest(guest)(X.copy(order="K"), y.copy(), self.loss)
        if one_pass is None:
            return []
        call = partial(one_pass, w.copy())
        for _ in range(2):  # a buffer that is not cleared shows in the second call
            value, gradient = call()
            expected.check(entry, value, np.asarray(gradient), guest=True)
        return [Contestant(entry, call)]
