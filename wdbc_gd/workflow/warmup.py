"""Fill the cache of compiled kernels, by running a small job of each kind."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from wdbc_kernels import get_backend
from wdbc_kernels.compiling import cache_folder
from wdbc_kernels.cpu.runtime.team import compile_workers
from wdbc_kernels.losses import BUILT_IN, get_loss
from wdbc_kernels.losses.families import SHARES

from .. import lab
from ..estimators import LinearClassifier, LinearRegressor
from ..objective import Objective
from ..rows import open_source
from ..rows.targets import Numbers
from ..solvers import least_squares
from ..solvers.reformulate.surrogates import damped, smoothed

_BACKEND = "numba"
_SHAPES = [(96, 3), (200, 40), (600, 300), (8, 20_000)]  # narrow, small, threaded, wide
_METHODS: list[dict[str, Any]] = [
    {"alpha": 0.1},
    {"alpha": 0.01, "l1_ratio": 1.0},
    {"solver": "gd"},
    {"solver": "sgd"},
]


def _with_long_indices(X: np.ndarray) -> Any:
    csr = sparse.csr_array(X)
    csr.indices, csr.indptr = csr.indices.astype(np.int64), csr.indptr.astype(np.int64)
    return csr


_STORAGES: list[Callable[[np.ndarray], Any]] = [
    np.ascontiguousarray,
    np.asfortranarray,
    sparse.csr_array,
    _with_long_indices,
]


def warm_up() -> tuple[Path, int]:
    """The cache's folder, and how many kernels it then holds."""
    get_backend(_BACKEND)
    folder = cache_folder()
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()  # or all the work would be lost
    compile_workers()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the fits are cut short
        for X, y in _problems(_SHAPES):
            _each_method(X, y)
        for (X, y), loss in product(_problems(_SHAPES[:1]), BUILT_IN):
            _each_loss(X, y, loss)
        _the_rest()
    return folder, len(list(folder.iterdir()))


def _the_rest() -> None:
    """What only some data reaches: wide sparse rows, a table's codes, bytes, and many models."""
    rng = np.random.default_rng(0)
    classes, dense = np.arange(600) % 3, rng.standard_normal((600, 300))
    # Twice these are only just wide: a fit that is cut short factors a Hessian for its bound.
    words = sparse.random_array((600, 520), density=0.02, format="csr", random_state=rng)
    marks = rng.integers(0, 2, (600, 8))
    for loss, l1_ratio in [*product(BUILT_IN, [0.0]), ("logistic", 0.5), ("squared", 0.5)]:
        kind = LinearClassifier if get_loss(loss).margin else LinearRegressor
        model = kind(loss, alpha=1e-3, l1_ratio=l1_ratio, backend=_BACKEND, max_iter=5)
        for X in words, words.astype(np.float32):
            for y in marks[:, 0], marks:
                model.fit(
                    sparse.hstack([X, X], format="csr"),
                    (y + 1) / 4 if kind is LinearRegressor else y,
                )
    LinearRegressor(alpha=0.1, l1_ratio=1.0, backend=_BACKEND).fit(dense[:50], classes[:50])
    # Large enough for a Gram matrix from float32, and for a CSR matrix to be regrouped.
    large = rng.uniform(0, 9, (6000, 420))
    table = np.hstack([large[:, :3], np.eye(40)[np.arange(len(large)) % 40]])
    floats = np.float64, np.float32
    tables = [store(table.astype(kind)) for store, kind in product(_STORAGES[2:], floats)]
    for X in large, large.astype(np.float32), large.astype(np.uint8), *tables:
        y = np.arange(len(large)) % 3
        LinearRegressor(alpha=0.1, backend=_BACKEND).fit(X, y)
        for loss in "logistic", "softmax":
            LinearClassifier(loss, backend=_BACKEND, max_iter=3).fit(X, y)
    frame = pd.DataFrame(dense[:, :3]).assign(level=pd.Categorical(np.arange(600) % 40))
    for X in frame, frame.astype(dict.fromkeys(range(3), np.float32)), frame[["level"]]:
        LinearClassifier(backend=_BACKEND, max_iter=3).fit(X, classes)
        LinearRegressor(backend=_BACKEND).fit(X, classes)
        LinearClassifier("softmax", backend=_BACKEND, max_iter=3).fit(X, classes)
    for X in dense, dense.astype(np.float32):
        LinearClassifier("softmax", backend=_BACKEND, max_iter=3).fit(X, np.arange(600) % 100)


def _problems(shapes: list[tuple[int, int]]) -> Iterator[tuple[Any, np.ndarray]]:
    rng = np.random.default_rng(0)
    for shape, dtype, stored in product(shapes, (np.float64, np.float32), _STORAGES):
        yield stored(rng.standard_normal(shape).astype(dtype)), np.arange(shape[0]) % 3


def _each_method(X: Any, classes: np.ndarray) -> None:
    for settings in _METHODS:
        for kind in LinearClassifier, LinearRegressor:
            kind(backend=_BACKEND, max_iter=3, **settings).fit(X, classes)
    Objective(X, classes, backend=_BACKEND)
    if X.shape[1] < X.shape[0]:
        least_squares(X, classes, backend=_BACKEND)
    if isinstance(X, np.ndarray):
        lab.fraction_wrong(X, classes % 2 * 2 - 1, np.zeros(X.shape[1]), backend=_BACKEND)


def _each_loss(X: Any, classes: np.ndarray, loss: str) -> None:
    """A fit compiles the loss's smooth stand-ins too."""
    built = get_loss(loss)
    y = classes % 2 * 2 - 1 if built.margin else (classes + 1) / 4
    Objective(X, y, loss=built, backend=_BACKEND)
    if X.dtype == np.float64:  # the solvers turn to these on data too awkward to make here
        rounded, rows = smoothed(built, 1.0), open_source(X, y, None, _BACKEND).rows(Numbers())
        for stand_in in [damped(built)] + [rounded, damped(rounded)] * (not built.link):
            rows.loss_grad(stand_in, np.zeros(X.shape[1] + 1))
    kind = LinearClassifier if built.margin else LinearRegressor
    for settings in _METHODS[:2]:
        kind(built, backend=_BACKEND, **settings).fit(X, y)
    kind(built, backend=_BACKEND, **_METHODS[0]).fit(X, y, offset=classes / 4)
    if built.link in SHARES:  # whose labels carry the offset
        LinearClassifier(built, backend=_BACKEND).fit(X, classes, offset=classes / 4)
