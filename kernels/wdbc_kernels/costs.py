"""Whether a job on host data repays the upload to a GPU.

The rates are estimates for a middling card, and none is measured. scripts/gpu_check.py measures
them on a machine with a GPU. Nothing is timed here, so a job always gets the same backend.
"""

from functools import cache
from typing import NamedTuple

START_SECONDS = 1.0  # to import CuPy, start CUDA and load the kernels
UPLOAD_BYTES_A_SECOND = 8e9
GPU_BYTES_A_SECOND = 300e9
GPU_MODELS_A_READ = 2  # that the arithmetic keeps up with
GPU_PASS_SECONDS = 1e-4  # for the launches and the wait
CORE_BYTES_A_SECOND, HOST_BYTES_A_SECOND = 8e9, 100e9
HOST_MODELS_A_READ = 3
LEAST_GPU_BATCH = 1024  # rows; a smaller step leaves all multiprocessors but one idle
LEAST_COORDINATE_COLUMNS = 1024  # beyond it, penalised sparse fits take a coordinate at a time


class Work(NamedTuple):
    """What a job expects to ask of its rows. The defaults suit an outside optimiser."""

    passes: float = 50  # for each model
    models: int = 1
    batch_size: int | None = None  # of stochastic descent
    coordinates: bool = False  # whether coordinate descent may serve, given wide sparse rows
    verbose: bool = False  # whether to print the choice of backend


class Verdict(NamedTuple):
    upload: bool
    reason: str


def compare_upload(work: Work, size: int, columns: int, sparse: bool) -> Verdict:
    """For a matrix of `size` bytes."""
    if work.batch_size is not None and work.batch_size < LEAST_GPU_BATCH:
        return Verdict(False, f"steps of batch size {work.batch_size} cannot fill a GPU")
    if work.coordinates and sparse and columns > LEAST_COORDINATE_COLUMNS:
        return Verdict(False, "coordinate descent takes one step at a time")
    host, gpu = host_seconds(work, size), gpu_seconds(work, size, sparse)
    job = f"about {work.passes:.0f} passes over {size / 1e6:,.1f} MB for {work.models} model(s)"
    times = f"{host:.2g} s on the CPU, and {gpu:.2g} s on a GPU with its start and the upload"
    return Verdict(gpu < host, f"{job} should take {times}")


def host_seconds(work: Work, size: int) -> float:
    rate = min(cores() * CORE_BYTES_A_SECOND, HOST_BYTES_A_SECOND)
    return work.passes * max(work.models / HOST_MODELS_A_READ, 1) * size / rate


def gpu_seconds(work: Work, size: int, sparse: bool) -> float:
    reads = max(work.models / GPU_MODELS_A_READ, 1) * (2 if sparse else 1)
    one_pass = GPU_PASS_SECONDS + reads * size / GPU_BYTES_A_SECOND
    return START_SECONDS + size / UPLOAD_BYTES_A_SECOND + work.passes * one_pass


@cache
def cores() -> int:
    """Those that this process may use, within any quota of its container."""
    from joblib import cpu_count

    return cpu_count()
