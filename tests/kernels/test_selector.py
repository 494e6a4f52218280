"""Which backend runs, and what is said when the GPU cannot."""

import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest

from tests import oracle
from tests.cuda.emulator import Array, CudaError, EmulatedCupy, emulated_gpu, standing_in
from tests.cuda.support import need_compiler, real_cupy
from wdbc_kernels import available_backends, costs, get_backend
from wdbc_kernels.backend import BackendUnavailableError
from wdbc_kernels.losses import logistic
from wdbc_kernels.placement import place
from wdbc_kernels.residence import to_host
from wdbc_kernels.selector import array_module, is_gpu_array

pytestmark = pytest.mark.filterwarnings("error")
X, y, _, w = oracle.make_rows(40, 5)


@pytest.fixture
def cupy():
    need_compiler()
    with emulated_gpu() as module:
        yield module


@pytest.fixture
def _all_data_is_large(monkeypatch):
    monkeypatch.setattr(costs, "host_seconds", lambda *job: 1e9)


def assert_runs_on(name, block, X=X):
    assert block.backend.name == name
    found = block.loss_grad(logistic, w, precise=True)[1]
    assert oracle.relative_error(found, oracle.loss_grad("logistic", X, y, None, w)[1]) < 1e-12


def raising(error):
    def call(*arguments, **options):
        raise error

    return call


def test_the_argument_beats_the_environment_which_beats_auto(monkeypatch):
    assert place(X, y, None).backend.name == "numba"
    monkeypatch.setenv("WDBC_BACKEND", "numpy")
    assert place(X, y, None, "auto").backend.name == "numpy"
    assert place(X, y, None, "numba").backend.name == "numba"


def test_an_unknown_name_is_blamed_on_its_source(monkeypatch):
    with pytest.raises(ValueError, match="backend 'gpu': choose from auto, numpy, numba, cupy"):
        get_backend("gpu")
    monkeypatch.setenv("WDBC_BACKEND", "cuda")
    with pytest.raises(ValueError, match="unknown WDBC_BACKEND 'cuda'"):
        get_backend()


def test_small_host_data_never_imports_the_gpu_code():
    program = """
import sys, numpy as np
from wdbc_kernels.placement import place
place(np.ones((9, 2)), np.ones(9), None)
print([name for name in ("cupy", "wdbc_kernels.cuda") if name in sys.modules])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


@pytest.mark.parametrize(
    ("work", "gigabytes", "sparse", "uploads"),
    [
        (costs.Work(passes=5), 4, False, False),  # the upload outlasts the fit
        (costs.Work(passes=125, models=5), 4, False, True),
        (costs.Work(passes=125, models=5), 0.01, False, False),  # so does starting CUDA
        (costs.Work(passes=500, batch_size=1), 4, False, False),
        (costs.Work(passes=500, batch_size=10_000), 4, False, True),
        (costs.Work(passes=500, coordinates=True), 4, True, False),
        (costs.Work(passes=500, coordinates=True), 4, False, True),
    ],
)
def test_an_upload_must_repay_itself(monkeypatch, work, gigabytes, sparse, uploads):
    monkeypatch.setattr(costs, "cores", lambda: 8)
    assert costs.compare_upload(work, int(gigabytes * 1e9), 5000, sparse).upload == uploads


@pytest.mark.usefixtures("_all_data_is_large")
def test_auto_follows_the_verdict_and_can_say_why(cupy, capsys):
    assert_runs_on("cupy", place(X, y, None))
    assert not capsys.readouterr().err
    assert_runs_on("numba", place(X, y, None, work=costs.Work(batch_size=1, verbose=True)))
    assert capsys.readouterr().err == "backend numba: steps of batch size 1 cannot fill a GPU\n"


def test_auto_leaves_device_data_there_and_checks_the_gpu_once(cupy):
    on_gpu = cupy.asarray(X)
    assert place(on_gpu, y, None).X is on_gpu
    assert ("launch", "dense_pass") in cupy.log
    cupy.log.clear()
    block = place(on_gpu, y, None)
    assert ("launch", "dense_pass") not in cupy.log
    assert_runs_on("cupy", block)


@pytest.mark.parametrize("name", ["numpy", "numba"])
@pytest.mark.parametrize(
    ("dtype", "held"), [("int32", "float64"), ("int16", "int16"), ("float32", "float32")]
)
def test_a_cpu_backend_downloads_device_data(cupy, name, dtype, held):
    host = np.repeat(3 * X, 2, axis=1).astype(dtype)
    block = place(cupy.asarray(host)[:, ::2], y, None, name)
    assert block.X.dtype == held
    assert_runs_on(name, block, host[:, ::2])
    with pytest.raises(ValueError, match="40 rows, but the shape of y"):
        place(cupy.asarray(host), y[:3], None, name)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("slope = t", "slope = 1.001 * t", "differs from the reference"),
        ("__global__", "?", "failed"),
    ],
    ids=["wrong result", "broken compiler"],
)
def test_auto_distrusts_a_gpu_that_fails_its_check(old, new, reason):
    need_compiler()
    with emulated_gpu(edit=lambda source: source.replace(old, new)) as cupy:
        with pytest.warns(RuntimeWarning, match=f"using the CPU: .*self-check .*{reason}"):
            block = place(cupy.asarray(X), y, None)
        assert_runs_on("numba", block)


def test_auto_distrusts_a_gpu_without_cublas(cupy, monkeypatch):
    monkeypatch.setattr(Array, "__matmul__", raising(ImportError("no libcublas")))
    with pytest.warns(RuntimeWarning, match="using the CPU: .*no libcublas"):
        assert_runs_on("numba", place(cupy.asarray(X), y, None))


@pytest.mark.parametrize(
    ("status", "error", "message"),
    [(2, MemoryError, "ran out of GPU memory"), (700, CudaError, "^CUDA error 700")],
)
def test_no_room_for_a_kernels_code_counts_as_a_full_gpu(cupy, status, error, message):
    cupy.RawModule = raising(CudaError(status))
    with pytest.raises(error, match=message):
        place(X, y, None, "cupy").loss_grad(logistic, w)


@pytest.mark.usefixtures("_all_data_is_large")
@pytest.mark.parametrize("room", [100, X.nbytes], ids=["for nothing", "for X but no work"])
def test_a_full_gpu_stops_cupy_but_not_auto(cupy, room):
    assert_runs_on("cupy", place(X, y, None))
    cupy.largest_allocation = room
    with pytest.raises(BackendUnavailableError, match="ran out of GPU memory") as raised:
        place(X, y, None, "cupy")
    assert isinstance(raised.value, MemoryError)
    with pytest.warns(RuntimeWarning, match="using the CPU: .*ran out of GPU memory"):
        assert_runs_on("numba", place(X, y, None))


@pytest.mark.usefixtures("_all_data_is_large")
def test_a_gpu_that_was_full_during_its_check_is_tried_again(cupy):
    cupy.largest_allocation = 100
    with pytest.warns(RuntimeWarning, match="ran out of GPU memory"):
        place(X, y, None)
    cupy.largest_allocation = 1 << 30
    assert_runs_on("cupy", place(X, y, None))


def failing_runtime(status, driver_version):
    """CuPy whose device count fails with this cudaError_t."""
    runtime = SimpleNamespace(
        getDeviceCount=raising(CudaError(status)), driverGetVersion=lambda: driver_version
    )
    return lambda: SimpleNamespace(cuda=SimpleNamespace(runtime=runtime))


@pytest.mark.usefixtures("_all_data_is_large")
@pytest.mark.parametrize(
    ("import_cupy", "message"),
    [
        (raising(ModuleNotFoundError(name="cupy")), r"not installed: .*wdbc-gd\[cuda13\]"),
        (raising(ImportError("no\nlibcudart")), r"cannot be imported \(no libcudart\)"),
        (raising(PermissionError("no cache")), "cannot import CuPy: no cache"),
        (failing_runtime(35, 0), "no NVIDIA driver"),
        (failing_runtime(35, 11080), "driver too old"),
        (failing_runtime(100, 13000), "driver but no GPU"),
        (failing_runtime(999, 13000), "cannot start CUDA: CUDA error 999"),
    ],
)
def test_without_a_gpu_cupy_says_why_and_auto_says_nothing(import_cupy, message):
    with standing_in(import_cupy):
        with pytest.raises(BackendUnavailableError, match=message):
            place(X, y, None, "cupy")
        assert {"numpy", "numba", "cupy"} - set(available_backends()) == {"cupy"}
        assert_runs_on("numba", place(X, y, None))


@pytest.mark.skipif(not find_spec("cupy"), reason="needs CuPy, though no GPU")
def test_the_real_cupy_is_imported_even_if_home_cannot_be_written(tmp_path):
    program = """
import sys, wdbc_kernels
print("cupy" in wdbc_kernels.available_backends(), "cupy" in sys.modules)
"""
    home = tmp_path / "a file"  # which stops root too
    home.touch()
    settings = {name: value for name, value in os.environ.items() if name != "CUPY_CACHE_DIR"}
    settings["HOME"] = str(home)
    done = subprocess.run([sys.executable, "-c", program], env=settings, capture_output=True)
    assert done.stdout.decode().split() == [str(bool(real_cupy())), "True"], done.stderr


def test_device_data_without_cupy_is_downloaded_with_a_warning():
    on_gpu = EmulatedCupy().asarray(X)
    with standing_in(raising(ModuleNotFoundError(name="cupy"))):
        with pytest.warns(RuntimeWarning, match="using the CPU: .*CuPy, which is not installed"):
            block = place(on_gpu, y, None)
        assert_runs_on("numba", block)


def test_only_cuda_memory_counts_as_a_gpu_array():
    import pandas as pd
    import pyarrow as pa

    def on(device_type):
        return type("Tensor", (), {"__dlpack_device__": lambda self: (device_type, 0)})()

    # DLPack's numbers: 1 is the CPU, 2 CUDA, 3 pinned host memory, 13 CUDA's managed memory.
    assert [is_gpu_array(on(kind)) for kind in (1, 2, 3, 13)] == [False, True, False, True]
    for host in (X, [[1.0]], None, pd.DataFrame(X), pa.array([1.0]), pa.array(["a"])):
        assert not is_gpu_array(host)
        assert array_module(host) is np


def test_an_array_that_offers_only_dlpack_is_asked_for_a_host_copy():
    class Tensor:
        def __dlpack__(self, *, dl_device=None, **options):
            assert dl_device == (1, 0)
            return X.__dlpack__(**options)

    assert np.array_equal(to_host(Tensor()), X)
