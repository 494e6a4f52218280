"""The numba backend among threads and processes, and its cache of compiled code."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from tests import oracle
from tests.oracle import make_rows, relative_error
from wdbc_kernels import get_backend
from wdbc_kernels.backend import UpdateRule
from wdbc_kernels.cpu.runtime import team
from wdbc_kernels.cpu.sparse import block as sparse
from wdbc_kernels.losses import logistic

PATIENCE = 300  # seconds, after which a process counts as hung

# The cheapest thing to compile: the loop of a loss, which is cached like every kernel.
COMPILE = """
import ctypes, json, logging.handlers
import numpy as np
from wdbc_kernels.cpu.tile_loss import SLOPES, loss_address
from wdbc_kernels.losses import squared

log, records = logging.getLogger("wdbc_kernels.compile"), logging.handlers.BufferingHandler(99)
log.setLevel(logging.INFO)
log.addHandler(records)
pointer, integer = ctypes.c_void_p, ctypes.c_int64
signature = ctypes.CFUNCTYPE(None, *[pointer] * 4, integer, ctypes.c_double, integer, pointer)
over_tile = signature(loss_address(squared.formula, np.dtype(float)))
z, y, sums = np.full(64, 4.0), np.ones(64), np.zeros(2)
over_tile(None, z.ctypes.data, y.ctypes.data, None, 1, 0.0, SLOPES, sums.ctypes.data)
print(json.dumps({"slope, value": sums.tolist(), "compiled": bool(records.buffer)}))
"""
COMPILED, REUSED = ({"slope, value": [6, 9], "compiled": each} for each in (True, False))

FORK = """
import os, signal, sys, threading
import numba, numpy as np
from wdbc_gd import Objective

try:
    numba.set_num_threads(3)  # starts numba's own threading layer
except ValueError:
    sys.exit(77)
f = Objective(np.ones((20_000, 30)), np.ones(20_000), backend="numba")
is_right = lambda: all(f(np.ones(30))[0] == 20_000 * 29**2 for _ in range(5))
stop, verdicts = threading.Event(), []

def keep_calling():
    while not stop.is_set():
        verdicts.append(is_right())

callers = [threading.Thread(target=keep_calling) for _ in range(4)]
assert is_right()
for caller in callers:
    caller.start()
statuses = []
for _ in range(5):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if is_right() else 1)
    statuses.append(os.waitpid(child, 0)[1])
stop.set()
for caller in callers:
    caller.join()
print(statuses, set(verdicts))
"""

FORK_UNDER_LOCKS = """
import os, signal, threading
import numba, numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.np.ufunc.parallel import _backend_init_thread_lock
from wdbc_gd import Objective

numba.set_num_threads(2)
f = Objective(np.ones((20_000, 30)), np.ones(20_000), backend="numba")
f(np.ones(30))
held = threading.Event()

def hold():
    with global_compiler_lock, _backend_init_thread_lock:
        held.set()
        threading.Event().wait()

threading.Thread(target=hold, daemon=True).start()
held.wait()
if (child := os.fork()) == 0:
    signal.alarm(20)
    os._exit(0 if f(np.ones(30))[0] == 20_000 * 29**2 else 1)
os._exit(os.waitpid(child, 0)[1] != 0)
"""

FORK_AS_A_FIT_STARTS = """
import os, signal, threading
from wdbc_kernels.threads import one_blas_thread

one_blas_thread._lock.acquire()
threading.Timer(0.5, one_blas_thread._lock.release).start()
if (child := os.fork()) == 0:
    signal.alarm(20)
    with one_blas_thread:
        os._exit(0)
os._exit(os.waitpid(child, 0)[1] != 0)
"""

FORK_DURING_A_PROPERTY = """
import os, signal, threading
from wdbc_kernels.caching import cached_property

class Waiting:
    def __init__(self, wait):
        self.wait = wait

    @cached_property
    def value(self):
        inside.set()
        return self.wait()

inside = threading.Event()
threading.Thread(target=lambda: Waiting(threading.Event().wait).value, daemon=True).start()
inside.wait()
if (child := os.fork()) == 0:
    signal.alarm(20)
    waiting = Waiting(object)
    os._exit(waiting.value is not waiting.value)
os._exit(os.waitpid(child, 0)[1] != 0)
"""


def python(code, **settings):
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    command = [sys.executable, "-c", code]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def outputs(*processes):
    with ExitStack() as stack:
        for process in processes:
            stack.callback(process.kill)
        return [process.communicate(timeout=PATIENCE)[0] for process in processes]


def compile_with(**settings):
    return json.loads(*outputs(python(COMPILE, **settings)))


def set_threads(monkeypatch, count):
    """numba's own setting cannot exceed the cores that it found at import."""
    for module in (team, sparse):
        monkeypatch.setattr(module, "thread_count", lambda: count)


def all_bits(block, w):
    center = np.zeros(len(w) - 1)
    results = [
        *block.loss_grad(logistic, w),
        block.scores(w),
        block.hessian_diagonal(logistic, w, center),
        *block.descend(logistic, w, np.full(2, 1e-6), UpdateRule.plain(len(center), True)),
        block.hessian(logistic, w, center) if len(w) < 100 else 0,
    ]
    return [np.asarray(result).tobytes() for result in results]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("shape", [(20_011, 30), (1031, 517), (13, 30_011)], ids=str)
def test_any_number_of_threads_gives_the_same_bits(monkeypatch, shape, layout, dtype):
    X, y, weights, w = make_rows(*shape, dtype, layout, weighted=True)
    found = []
    for count in (1, 2, 3, 7):
        set_threads(monkeypatch, count)
        found.append(all_bits(get_backend("numba").place(X, y, weights), w))
    assert all(each == found[0] for each in found)
    expected = oracle.loss_grad("logistic", X, y, weights, w)[1]
    assert relative_error(np.frombuffer(found[0][1]), expected) < 1e-5


@pytest.mark.parametrize(
    ("shape", "layout"), [((20_011, 30), "C"), ((13, 30_011), "C"), ((20_011, 30), "csr")], ids=str
)
def test_four_python_threads_share_a_block(monkeypatch, shape, layout):
    set_threads(monkeypatch, 3)
    X, y, _, w = make_rows(*shape, layout=layout)
    block, points = get_backend("numba").place(X, y), [w * factor for factor in range(4)]

    def gradients(point):
        return {block.loss_grad(logistic, point)[1].tobytes() for _ in range(50)}

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(gradients, points))
    for point, (only,) in zip(points, found, strict=True):
        expected = oracle.loss_grad("logistic", X, y, None, point)[1]
        assert relative_error(np.frombuffer(only), expected) < 1e-12


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("layer", ["workqueue", "omp", "tbb"])
def test_a_fork_while_other_threads_compute(layer):
    process = python(FORK, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=3)
    (output,) = outputs(process)
    if process.returncode == 77:
        pytest.skip(f"numba cannot load its threading layer {layer} here")
    assert (process.returncode, output) == (0, "[0, 0, 0, 0, 0] {True}\n")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    "code",
    [FORK_UNDER_LOCKS, FORK_AS_A_FIT_STARTS, FORK_DURING_A_PROPERTY],
    ids=["numba's", "ours", "a property's"],
)
def test_a_fork_while_another_thread_holds_locks(code):
    process = python(code, NUMBA_NUM_THREADS=2)
    outputs(process)
    assert process.returncode == 0


@pytest.fixture(scope="module")
def raced_cache(tmp_path_factory):
    """A cache that two processes filled at once, and what they printed."""
    folder = tmp_path_factory.mktemp("cache")
    return folder, outputs(*(python(COMPILE, NUMBA_CACHE_DIR=folder) for _ in range(2)))


def test_two_processes_compile_at_once_and_a_third_reuses_their_work(raced_cache):
    folder, printed = raced_cache
    results = [json.loads(each) for each in printed]
    assert results in ([COMPILED, COMPILED], [COMPILED, REUSED], [REUSED, COMPILED])
    assert compile_with(NUMBA_CACHE_DIR=folder) == REUSED


def test_a_cache_file_is_as_readable_as_any_other(raced_cache, write):
    (entry,) = (path for path in raced_cache[0].rglob("*") if path.is_file())
    assert entry.stat().st_mode == write("").stat().st_mode


def test_a_damaged_cache_file_is_replaced(raced_cache, tmp_path):
    folder = shutil.copytree(raced_cache[0], tmp_path / "cache")
    (entry,) = (path for path in folder.rglob("*") if path.is_file())
    damaged = bytearray(entry.read_bytes())
    damaged[len(damaged) // 2] ^= 0xFF
    entry.write_bytes(damaged)
    assert compile_with(NUMBA_CACHE_DIR=folder) == COMPILED
    assert compile_with(NUMBA_CACHE_DIR=folder) == REUSED


def test_it_runs_with_nowhere_to_keep_a_cache(tmp_path):
    blocker = tmp_path / "file"  # unlike a read-only folder, this stops root too
    blocker.touch()
    home = blocker / "home"
    assert compile_with(HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR="") == COMPILED
