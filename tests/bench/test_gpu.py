"""The GPU side of the benchmarks, on a stand-in for CuPy where there is no GPU."""

import ctypes
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tests.cuda.nvrtc import compile_source, local_bytes
from tests.cuda.support import any_gpu, real_cupy
from wdbc_gd.bench.measure import gpu
from wdbc_gd.bench.measure.contest import WrongResultError
from wdbc_gd.bench.results import load_results

# The read's threads share nothing, so they can run one after another.
ONE_BY_ONE = """
#define __device__
#define __forceinline__
#define __global__
struct uint4 { unsigned x, y, z, w; };
struct { unsigned x; } gridDim, blockDim, blockIdx, threadIdx;
%s
extern "C" void launch(unsigned blocks, unsigned threads, unsigned* words, long long count,
                       unsigned* sums) {
  gridDim.x = blocks, blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) read_all(words, count, sums);
}
"""


class DeviceArray(np.ndarray):
    def get(self):
        return np.array(self)

    def __array_wrap__(self, array, context=None, return_scalar=False):
        return array.view(DeviceArray)


class StandIn:
    def __init__(self, folder):
        self.folder = folder
        runtime = SimpleNamespace(
            getDevice=lambda: 0,
            getDeviceProperties=lambda _: {"name": b"Stand-in", "multiProcessorCount": 1},
            memGetInfo=lambda: (10**8, 10**8),
            deviceSynchronize=lambda: None,
        )
        self.cuda, self.cublas = SimpleNamespace(runtime=runtime), SimpleNamespace(gemv=self._gemv)

    def __getattr__(self, name):
        return getattr(np, name)

    def get_default_memory_pool(self):
        return SimpleNamespace(free_all_blocks=lambda: None)

    def asarray(self, array, order):
        return np.array(array, order=order).view(DeviceArray)

    def empty(self, size, dtype):
        return np.ones(size, dtype).view(DeviceArray)

    def _gemv(self, transposed, alpha, a, x, beta, y):
        assert a.dtype == x.dtype == y.dtype
        assert {type(a), type(x), type(y)} == {DeviceArray}
        y[:] = alpha * ({"N": a, "T": a.T}[transposed] @ x) + beta * y

    def RawKernel(self, source, name):
        path = self.folder / f"{name}.so"
        if not path.exists():
            command = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", path]
            subprocess.run(command, input=ONE_BY_ONE % source, text=True, check=True)
        launch = ctypes.CDLL(str(path)).launch

        def kernel(grid, block, arguments):
            words, count, sums = arguments
            assert (type(words), type(count), type(sums)) == (DeviceArray, np.int64, DeviceArray)
            assert len(sums) == grid[0] * block[0]
            launch(*grid, *block, words.ctypes, ctypes.c_longlong(count), sums.ctypes)

        return kernel


@pytest.fixture
def a_gpu(monkeypatch, tmp_path):
    with any_gpu():
        if not real_cupy():
            monkeypatch.setitem(sys.modules, "cupy", StandIn(tmp_path))
        yield


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_the_read_compiles(architecture):
    assert local_bytes(compile_source(gpu.READ_SOURCE, architecture)) == 0


@pytest.mark.usefixtures("a_gpu")
@pytest.mark.parametrize("shape", [(1, 1), (7, 1), (999, 37)])
def test_the_read_covers_every_word_and_is_checked(shape):
    X = np.asfortranarray(np.random.default_rng(0).random(shape, dtype=np.float32))
    assert len(list(gpu.ceilings(X, *gpu.upload(X)))) == 3
    other = X.copy(order="F")
    other[-1, -1] += 1
    with pytest.raises(WrongResultError):
        next(gpu.ceilings(X, *gpu.upload(other)))


@pytest.mark.usefixtures("a_gpu")
def test_a_gpu_run_has_its_own_ceiling_baselines_and_upload(command, tmp_path):
    options = "--suite pass --backend cupy --dtype float32 --shape 40x30 --loss logistic --rounds 1"
    status, printed, _ = command("bench", *options.split(), "--save", tmp_path / "gpu.json")
    assert status == 0
    assert all(heading in printed for heading in ("vs CuPy", "vs cublas.gemv", "share", "upload"))
    results = load_results(tmp_path / "gpu.json")
    assert results.machine.gpu in printed
    assert {entry.device for entry in results.cases[0].entries} == {"gpu"}


@pytest.mark.usefixtures("a_gpu")
def test_a_shape_too_large_for_the_card_is_refused(command, monkeypatch):
    monkeypatch.setattr(gpu, "free_bytes", lambda: 10**6)
    status, _, errors = command("bench", "--backend", "cupy", "--shape", "2MBx30")
    assert (status, "of GPU memory, and 1 MB is free" in errors) == (2, True)
