"""Check and measure the CuPy backend on a real GPU, in under 8 minutes.

    PYTHONPATH=.:kernels python scripts/gpu_check.py [--out FOLDER]

It runs the tests, compute-sanitizer if that is installed, and the benchmarks, then measures the
threshold of backend `auto`. Two files named after the card go to FOLDER: the benchmark results, and
a summary. The exit status is 1 if a step fails or a target is missed, and 2 without a GPU.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wdbc_gd.bench.measure.gpu import card_name
from wdbc_gd.bench.report.figures import standings
from wdbc_gd.bench.results import Results, load_results
from wdbc_kernels import get_backend
from wdbc_kernels.backend import BackendUnavailableError
from wdbc_kernels.losses import logistic

ROOT = Path(__file__).resolve().parents[1]
Record = dict[str, Any]

# Each step is stopped after its seconds. The benchmarks get what the others leave of the total.
TOTAL_SECONDS, TEST_SECONDS, SANITIZER_SECONDS, THRESHOLD_SECONDS = 450, 130, 45, 40
SHAPES = ("4GBx30", "4GBx256", "4GBx4096")
SHARE_OF_BANDWIDTH, PASS_SPEED_UP, DESCENT_SPEED_UP = 0.85, 1.7, 20.0

FIT_PASSES = 50  # about what a quasi-Newton fit takes
THRESHOLD_COLUMNS = 256
THRESHOLD_SIZES = tuple(1 << power for power in range(22, 33))
_START_UP = """
import time, wdbc_kernels
start = time.perf_counter()
wdbc_kernels.get_backend("cupy").self_check()
print(time.perf_counter() - start)
"""


def run_step(name: str, command: Sequence[str], seconds: float) -> Record:
    print(f"== {name}", flush=True)
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True) as process:
        try:
            status = process.wait(seconds)
            outcome = f"failed with status {status}" if status else "passed"
        except subprocess.TimeoutExpired:
            outcome = f"stopped after {seconds} s"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # with its workers
    return {"step": name, "outcome": outcome}


def run_tests() -> Record:
    files = ["tests/kernels/test_contract.py", "tests/cuda/test_backend.py"]
    files.append("tests/cuda/test_hardware.py")
    workers = min(os.cpu_count() or 1, 8)
    options = ["-q", "-n", str(workers), "-k", "cupy or test_backend or test_hardware"]
    return run_step("tests", [sys.executable, "-m", "pytest", *options, *files], TEST_SECONDS)


def run_sanitizers() -> Iterator[Record]:
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda")) / "bin"
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    for tool in ("memcheck", "racecheck"):
        if program is None:
            yield {"step": tool, "outcome": "skipped: compute-sanitizer is not installed"}
        else:
            watcher = [program, "--tool", tool, "--error-exitcode", "1"]
            watched = [sys.executable, "-m", "tests.cuda.exercise"]
            yield run_step(tool, [*watcher, *watched], SANITIZER_SECONDS)


def run_benchmarks(saved: Path, seconds: float) -> Record:
    options = ["--backend", "cupy", "--suite", "large", "--suite", "descent", "--rounds", "7"]
    options += [word for shape in SHAPES for word in ("--shape", shape)]
    command = [sys.executable, "-m", "wdbc_gd", "bench", *options, "--save", str(saved)]
    return run_step("benchmarks", command, seconds)


def judge(results: Results) -> Iterator[Record]:
    """Each of our figures beside its target."""
    for standing in standings(results, "pass", "descent"):
        figures = [("speed-up", standing.speed_up, DESCENT_SPEED_UP)]
        if standing.case.kind == "pass":
            figures = [
                ("share of bandwidth", standing.share, SHARE_OF_BANDWIDTH),
                ("speed-up", standing.speed_up, PASS_SPEED_UP),
            ]
        for figure, found, target in figures:
            met = found is not None and found >= target and not standing.above_ceiling
            described = {"case": standing.case.name, "figure": figure}
            yield described | {"found": found, "target": target, "met": met}


def start_up_seconds() -> float:
    """What a new process pays before `auto` trusts the GPU. The tests have filled CuPy's cache."""
    command = [sys.executable, "-c", _START_UP]
    return float(subprocess.check_output(command, cwd=ROOT, timeout=THRESHOLD_SECONDS / 2))


def fit_seconds(backend: str, X: np.ndarray) -> float:
    """The time to place X and make a fit's passes, without compiling."""
    y, w = np.ones(len(X)), np.full(X.shape[1] + 1, 0.01)
    get_backend(backend).place(X[:1000], y[:1000]).loss_grad(logistic, w)
    start = time.perf_counter()
    block = get_backend(backend).place(X, y)
    for _ in range(FIT_PASSES):
        block.loss_grad(logistic, w)
    return time.perf_counter() - start


def break_even(points: Sequence[Record], start_up: float) -> int | None:
    """The smallest size from which the GPU, after `start_up` seconds, wins at every size."""
    lost = [point["bytes"] for point in points if point["cupy"] + start_up >= point["numba"]]
    larger = [point["bytes"] for point in points if point["bytes"] > max(lost, default=0)]
    return min(larger, default=None)


def measure_threshold(sizes: Sequence[int], start_up: float) -> Record:
    points, deadline = [], time.monotonic() + THRESHOLD_SECONDS / 2
    rows = np.random.default_rng(0).standard_normal((1024, THRESHOLD_COLUMNS))
    for size in sizes:
        if time.monotonic() > deadline:
            break
        X = np.resize(rows, (size // rows[0].nbytes, THRESHOLD_COLUMNS))
        points.append({"bytes": size} | {name: fit_seconds(name, X) for name in ("numba", "cupy")})
    return {
        "measured_bytes": break_even(points, start_up),
        "measured_bytes_once_started": break_even(points, 0),
        "start_up_seconds": start_up,
        "seconds": points,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description="Check and measure the CuPy backend on a GPU.")
    parser.add_argument("--out", type=Path, default=ROOT / "benchmarks" / "results")
    folder = parser.parse_args().out.resolve()
    try:
        description = get_backend("cupy").describe()
    except BackendUnavailableError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "kernels")])
    folder.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^a-z0-9]+", "-", card_name().lower()).strip("-")
    saved, summary_file = folder / f"{name}.json", folder / f"{name}-check.txt"

    deadline = time.monotonic() + TOTAL_SECONDS - THRESHOLD_SECONDS
    steps = [run_tests(), *run_sanitizers()]
    steps.append(run_benchmarks(saved, round(deadline - time.monotonic())))
    targets = list(judge(load_results(saved))) if steps[-1]["outcome"] == "passed" else []
    summary: Record = {"gpu": description, "steps": steps, "targets": targets}
    try:
        summary["threshold"] = measure_threshold(THRESHOLD_SIZES, start_up_seconds())
    except Exception as error:  # the other steps' findings must still be written
        steps.append({"step": "threshold", "outcome": f"failed: {error}"})
    text = json.dumps(summary, indent=2)
    summary_file.write_text(text + "\n", encoding="utf-8")
    print(text, f"Written to {summary_file}", sep="\n")
    sound = all(step["outcome"].startswith(("passed", "skipped")) for step in steps)
    return 0 if sound and all(target["met"] for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
