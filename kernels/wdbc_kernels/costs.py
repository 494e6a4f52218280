"""Whether a job on host data repays the upload to a GPU.

Nothing is timed here, so on one machine a job always gets the same backend.
"""

import json
import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

RATES_FORMAT = 1
GPU_MODELS_A_READ = 2  # that the arithmetic of a fused pass keeps up with
CORE_BYTES_A_SECOND, HOST_BYTES_A_SECOND = 8e9, 100e9
HOST_MODELS_A_READ = 3
LEAST_GPU_BATCH = 1024  # rows; a smaller step leaves all multiprocessors but one idle
LEAST_COORDINATE_COLUMNS = 1024  # beyond it, penalised sparse fits take a coordinate at a time


class Rates(NamedTuple):
    """Estimates for a middling card, of which none is measured. See `rates`."""

    start_seconds: float = 1.0  # to import CuPy, start CUDA and load the kernels
    pass_seconds: float = 1e-4  # for the launches and the wait
    upload_bytes_a_second: float = 8e9
    read_bytes_a_second: float = 300e9
    product_bytes_a_second: float = 5e12  # of X, times the models, in a pass by cuBLAS


def rates_file() -> Path:
    from platformdirs import user_config_dir

    return Path(os.environ.get("WDBC_GPU_RATES") or Path(user_config_dir(), "wdbc-gd", "gpu.json"))


@cache
def rates() -> Rates:
    """Those that scripts/gpu_check.py has measured on this machine, and estimates for the rest."""
    with suppress(OSError, ValueError, TypeError, KeyError):  # a damaged file must not stop a fit
        stored = json.loads(rates_file().read_bytes())
        found = Rates(**stored["rates"])
        if stored["format"] == RATES_FORMAT and all(0 < rate < math.inf for rate in found):
            return found
    return Rates()


class Work(NamedTuple):
    """What a job expects to ask of its rows. The defaults suit an outside optimiser."""

    passes: float = 50  # for each model
    models: int = 1  # or classes of softmax
    batch_size: int | None = None  # of stochastic descent
    coordinates: bool = False  # whether coordinate descent may serve, given wide sparse rows
    corners: bool = False  # of the loss
    verbose: bool = False  # whether to print the choice of backend
    any_storage: bool = False  # whether sparse rows would give the same result as dense ones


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
    card = rates()
    read = size / card.read_bytes_a_second
    one_pass = max(work.models / GPU_MODELS_A_READ, 1) * (2 if sparse else 1) * read
    if not sparse:
        one_pass = min(one_pass, 2 * read + work.models * size / card.product_bytes_a_second)
    upload = size / card.upload_bytes_a_second
    return card.start_seconds + upload + work.passes * (card.pass_seconds + one_pass)


@cache
def cores() -> int:
    """Those that this process may use, within any quota of its container."""
    from joblib import cpu_count

    return cpu_count()
