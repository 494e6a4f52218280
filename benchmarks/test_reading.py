"""A clean 500 MB CSV, from the file to the training matrix, against Arrow's reader alone."""

import statistics
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from wdbc_gd.workflow.examples import Reading, read_for_training

FEATURES, BLOCK_ROWS, ROUNDS = 30, 2_000, 5

# The whole process counts, imports included. getrusage would inherit the parent's peak.
PEAK_MEMORY = """
import re, sys
from wdbc_gd.workflow.examples import Reading, read_for_training
read_for_training(sys.argv[1], Reading(target="y"))
print(re.search(r"VmHWM:\\s*(\\d+) kB", open("/proc/self/status").read())[1])
"""


@pytest.fixture(params=[4, None], ids=["four decimals", "full precision"])
def clean_csv(request, tmp_path):
    """The path of a file that repeats one block of rows, and that block."""
    size = 2e6 if request.config.getoption("benchmark_disable") else 500e6
    block = np.random.default_rng(0).normal(10, 3, (BLOCK_ROWS, FEATURES + 1))
    block = block if request.param is None else block.round(request.param)
    text = "".join(",".join(map(repr, row)) + "\n" for row in block.tolist())
    path = tmp_path / "clean.csv"
    with path.open("w") as file:
        file.write(",".join([*(f"x{at}" for at in range(FEATURES)), "y"]) + "\n")
        file.writelines([text] * round(size / len(text)))
    yield path, block
    path.unlink()


def test_reading_a_clean_csv(benchmark, clean_csv, capsys):
    path, block = clean_csv

    def ours():
        return read_for_training(path, Reading(target="y")).training

    examples = ours()
    assert len(examples.y) == csv.read_csv(path).num_rows
    assert (examples.X.reshape(-1, BLOCK_ROWS, FEATURES) == block[:, :-1]).all()
    assert (examples.y.reshape(-1, BLOCK_ROWS) == block[:, -1]).all()
    matrix_bytes = examples.X.nbytes
    del examples

    arrow_seconds = []

    def arrow_first():
        start = time.perf_counter()
        csv.read_csv(path)
        arrow_seconds.append(time.perf_counter() - start)

    benchmark.pedantic(ours, setup=arrow_first, rounds=ROUNDS)
    info = benchmark.extra_info
    info.update(file_bytes=path.stat().st_size, matrix_bytes=matrix_bytes, threads=pa.cpu_count())
    if sys.platform == "linux":
        peak = 1024 * int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, path]))
        info.update(peak_bytes=peak, peak_over_matrix=peak / matrix_bytes)
    if not benchmark.disabled:
        info["pyarrow_seconds"] = statistics.median(arrow_seconds)
        info["ratio_to_pyarrow"] = benchmark.stats["median"] / info["pyarrow_seconds"]
        with capsys.disabled():  # pytest-benchmark's table cannot show these
            print("", *(f"{name} {round(value, 2):,}" for name, value in info.items()), sep="\n")
