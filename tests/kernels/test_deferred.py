"""`auto` never waits for the compiler on a small job, and a wait is announced."""

import json
import os
import sys
import threading

import numpy as np
import pytest

from tests import oracle
from tests.kernels.test_processes import outputs, python
from wdbc_gd import LinearClassifier, LinearRegressor, Objective, stream
from wdbc_kernels import compiling, deferred, define_loss
from wdbc_kernels.selector import backend_for

pytestmark = pytest.mark.usefixtures("real_auto")

X, y, _, w = oracle.make_rows(60, 4)

FIRST_FIT = """
import json, sys, numpy as np, wdbc_gd
X = np.arange(8.0)[:, None]
model = wdbc_gd.LinearRegressor("huber").fit(X, 2 * X[:, 0])
heavy = [name for name in ("numba", "matplotlib", "dask", "cupy") if name in sys.modules]
print(json.dumps([model.predict([[10]]).round(6).item(), model.solution_.backend, heavy]))
"""

LARGE_WITH_NAN = """
import logging, sys, pandas as pd, wdbc_gd
logging.basicConfig(stream=sys.stdout)
logging.getLogger("wdbc_kernels.compile").setLevel(logging.INFO)
try:
    wdbc_gd.LinearRegressor(backend="numba").fit(pd.DataFrame({"age": [1, None, 3]}), [1, 2, 3])
except ValueError as error:
    print(error)
"""


@pytest.fixture
def new_loss(monkeypatch, tmp_path):
    """Half the squared error, plus a constant that no process has compiled it with."""
    Objective(X, y, backend="numba")  # the pass itself is there
    monkeypatch.setattr("wdbc_kernels.cpu.runtime.jit.cache_folder", lambda: tmp_path)
    constant = 1 + int.from_bytes(os.urandom(4)) / 2**32
    return define_loss()(lambda z, y: ((z - y) ** 2 / 2 + constant, z - y, 1))


def test_a_first_fit_does_not_even_import_the_compiler(tmp_path):
    assert json.loads(*outputs(python(FIRST_FIT, NUMBA_CACHE_DIR=tmp_path))) == [20, "numpy", []]


def test_without_the_compiler_even_a_large_job_runs_on_numpy():
    code = "from wdbc_kernels import deferred; deferred.BUDGET = 0" + FIRST_FIT
    assert json.loads(*outputs(python(code, NUMBA_DISABLE_JIT=1)))[:2] == [20, "numpy"]


def test_a_nan_is_named_before_anything_compiles(tmp_path):
    (line,) = outputs(python(LARGE_WITH_NAN, NUMBA_CACHE_DIR=tmp_path))[0].splitlines()
    assert line.startswith("X contains NaN, in row 1")
    assert line.endswith("'age'")


@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.filterwarnings("ignore:.*ran out of iterations")
def test_cached_kernels_are_used(solver):
    settings = {"solver": solver, "max_iter": 5, "random_state": 0}
    named = LinearClassifier(backend="numba", **settings).fit(X, y)
    model = LinearClassifier(**settings).fit(X, y)
    assert model.solution_.backend == "numba"
    assert model.coef_.tobytes() == named.coef_.tobytes()


@pytest.mark.parametrize("streamed", [False, True])
def test_one_missing_kernel_sends_a_small_job_to_numpy(new_loss, streamed, tmp_path, caplog):
    np.save(tmp_path / "X.npy", X)
    with caplog.at_level("INFO", "wdbc_kernels.compile"):
        model = LinearRegressor(new_loss).fit(stream(tmp_path / "X.npy") if streamed else X, y)
    assert (model.solution_.backend, caplog.messages) == ("numpy", [])
    expected = np.linalg.lstsq(oracle.with_ones(X), y)[0]
    assert [*model.coef_, model.intercept_] == pytest.approx(expected, abs=1e-4)


def test_a_loop_of_small_jobs_ends_up_compiled(new_loss, monkeypatch):
    monkeypatch.setattr(deferred, "BUDGET", 0.01)
    earlier = Objective(X, y, loss=new_loss, intercept=True)
    names = [Objective(X, y, loss=new_loss).backend for _ in range(1000)]
    assert names[:50] == ["numpy"] * 50
    assert names[-50:] == ["numba"] * 50
    assert earlier(w)[1] == pytest.approx(oracle.loss_grad("half_squared", X, y, None, w)[1])
    assert earlier.backend == "numba"


def test_a_large_job_compiles_at_once(monkeypatch):
    monkeypatch.setattr(compiling.compiles, "have_any", lambda: False)
    assert backend_for("auto", 569, 569 * 30 * 8).name == "numpy"
    assert backend_for("auto", 10**7, 10**7 * 30 * 8).name == "numba"


@pytest.mark.parametrize(
    ("terminal", "silent_seconds", "lines"), [(True, 0, 1), (False, 0, 0), (True, 1000, 0)]
)
def test_a_long_compile_says_so_once_on_a_terminal(
    monkeypatch, capsys, terminal, silent_seconds, lines
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(compiling, "_SILENT_SECONDS", silent_seconds)
    monkeypatch.setattr(compiling, "_PAUSE_SECONDS", 1000)
    compiles = type(compiling.compiles)()
    for name in "first", "second":
        compiles.begin(name)
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer) and not silent_seconds:
                thread.join()
        compiles.end()
    assert capsys.readouterr().err.count("compiling kernels") == lines
