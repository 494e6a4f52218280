"""Measure and check the CuPy backend on a real GPU, in 10 minutes unless given more.

    PYTHONPATH=.:kernels python scripts/gpu_check.py [--out FOLDER] [--only STEP] [--minutes M]

The benchmarks come first, then the tests, then compute-sanitizer if that is installed. Two files
named after the card go to FOLDER, and grow as the run goes: the benchmark results, and a summary.
The card's rates go where `auto` reads them.
The exit status is 1 if a step fails or a target is missed, and 2 without a GPU.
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

from wdbc_gd.bench.measure.gpu import card_name
from wdbc_gd.bench.report.figures import standings
from wdbc_gd.bench.results import Measured, Results, load_results
from wdbc_gd.io.atomic import replacing
from wdbc_kernels import costs, get_backend
from wdbc_kernels.backend import BackendUnavailableError

ROOT = Path(__file__).resolve().parents[1]
Record = dict[str, Any]

SHARES = {"benchmarks": 0.7, "tests": 0.8, "sanitizers": 1.0}  # of the time that is left
SHARE_OF_BANDWIDTH, PASS_SPEED_UP, DESCENT_SPEED_UP, MOST_READS = 0.85, 1.7, 20.0, 15.0
PROBE_SECONDS, PROBE_SPEED_UP = 3.0, 5.0  # on an H100
TEST_FILES = ["kernels/test_contract", "cuda/test_backend", "cuda/test_estimators"]
TEST_FILES += [
    "cuda/test_products",
    "cuda/test_probe",
    "cuda/test_hardware",
    "tables/test_on_device",
]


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


def steps(name: str, seconds: int, saved: Path) -> Iterator[Record]:
    module = [sys.executable, "-m"]
    if name == "benchmarks":
        yield run_step(name, [*module, "scripts.gpu_benchmarks", str(saved)], seconds)
    elif name == "tests":
        wanted = " or ".join(["cupy", *(Path(file).name for file in TEST_FILES[1:])])
        options = ["-q", "-n", str(min(os.cpu_count() or 1, 8)), "-k", wanted]
        files = [f"tests/{file}.py" for file in TEST_FILES]
        yield run_step(name, [*module, "pytest", *options, *files], seconds)
    elif program := _sanitizer():
        for tool in ("memcheck", "racecheck"):
            watcher = [program, "--tool", tool, "--error-exitcode", "1"]
            yield run_step(tool, [*watcher, *module, "tests.cuda.exercise"], seconds // 2)
    else:
        yield {"step": name, "outcome": "skipped: compute-sanitizer is not installed"}


def _sanitizer() -> str | None:
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda")) / "bin"
    return shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)


def judge(results: Results) -> Iterator[Record]:
    """Each of our figures beside its target."""
    if case := _case(results, "the probe"):
        seconds = _seconds(case)["cupy"]
        described = {"case": case.name, "figure": "seconds, at most", "found": seconds}
        yield described | {"target": PROBE_SECONDS, "met": seconds <= PROBE_SECONDS}
        if peers := case.having("peer"):  # the time of one that fell short is a lower bound
            lead = min(peer.typical for peer in peers) / seconds
            described = {"case": case.name, "figure": "speed-up", "found": lead}
            yield described | {"target": PROBE_SPEED_UP, "met": lead >= PROBE_SPEED_UP}
    for standing in standings(results, "pass", "descent"):
        figures = [("speed-up", standing.speed_up, DESCENT_SPEED_UP)]
        if standing.case.kind == "pass":
            figures = [
                ("share of bandwidth", standing.share, SHARE_OF_BANDWIDTH),
                ("speed-up", standing.speed_up, PASS_SPEED_UP),
            ]
        for figure, found, target in figures if "precise" not in standing.case.name else []:
            met = found is not None and found >= target and not standing.above_ceiling
            described = {"case": standing.case.name, "figure": figure}
            yield described | {"found": found, "target": target, "met": met}
    if case := _case(results, "logistic"):
        reads = _seconds(case)["cupy"] / _read_seconds(case)
        described = {"case": case.name, "figure": "reads of X, at most"}
        yield described | {"found": reads, "target": MOST_READS, "met": reads <= MOST_READS}


def rates(results: Results) -> Record:
    """This machine's values for `costs.Rates`."""
    if not (case := _case(results, "the probe") or _case(results, "logistic")):
        return {}
    seconds, found = _seconds(case), {"read_bytes_a_second": case.x_bytes / _read_seconds(case)}
    if (upload := seconds["cupy, with the upload"] - seconds["cupy"]) > 0:
        found["upload_bytes_a_second"] = case.x_bytes / upload
    for entry in case.having("reference"):
        classes = int(entry.settings.split()[0])
        found["product_bytes_a_second"] = classes * case.x_bytes / entry.typical
    return found


def _write(path: Path, record: Record) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def _case(results: Results, job: str) -> Measured | None:
    return next((case for case in results.cases if case.name == f"{job} on the card"), None)


def _seconds(case: Measured) -> dict[str, float]:
    return {entry.name: entry.typical for entry in case.entries}


def _read_seconds(case: Measured) -> float:
    return min(entry.typical for entry in case.having("ceiling"))


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure and check the CuPy backend on a GPU.")
    parser.add_argument("--out", type=Path, default=ROOT / "benchmarks" / "results")
    parser.add_argument("--only", choices=SHARES, help="give one step all of the time")
    parser.add_argument("--minutes", type=float, default=9.5, help="for all the steps")
    options = parser.parse_args()
    try:
        description = get_backend("cupy").describe()
    except BackendUnavailableError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "kernels")])
    (folder := options.out.resolve()).mkdir(parents=True, exist_ok=True)
    card = re.sub(r"[^a-z0-9]+", "-", card_name().lower()).strip("-")
    saved = folder / f"{card}.json"
    summary_file = folder / f"{card}-{options.only or 'check'}.txt"

    deadline, earlier = time.monotonic() + 60 * options.minutes, _stamp(saved)
    summary: Record = {"gpu": description, "steps": [], "targets": []}
    for name, share in ({options.only: 1.0} if options.only else SHARES).items():
        for step in steps(name, round(share * (deadline - time.monotonic())), saved):
            summary["steps"].append(step)
            if _stamp(saved) != earlier:
                results = load_results(saved)
                summary |= {"targets": list(judge(results)), "rates": rates(results)}
            _write(summary_file, summary)
        if name == "benchmarks" and (measured := summary.get("rates")):
            stored = {"format": costs.RATES_FORMAT, "gpu": description, "rates": measured}
            _write(costs.rates_file(), stored)
    print(json.dumps(summary, indent=2), f"Written to {summary_file}", sep="\n")
    sound = all(step["outcome"].startswith(("passed", "skipped")) for step in summary["steps"])
    return 0 if sound and all(target["met"] for target in summary["targets"]) else 1


def _stamp(path: Path) -> int | None:
    """So that an earlier run's results are never judged as this one's."""
    return path.stat().st_mtime_ns if path.exists() else None


if __name__ == "__main__":
    sys.exit(main())
