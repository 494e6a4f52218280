"""Count how often `wdbc-gd compare` raises a false alarm, and how often it finds a slowdown.

python benchmarks/compare_trials.py [--keep FOLDER] [options for wdbc-gd bench]

Every run is a process of its own, and is compared with the last unchanged run before it.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

# Bound by the interpreter, by arithmetic, and by memory.
CASES = (
    "--suite pass --backend numba --dtype float64 --shape 300x30 --shape 30000x30 --shape 256MBx256"
)


def bench_with_slow_kernel(slowdown: float, arguments: list[str]) -> None:
    """Run the command, with every pass of the numba backend taking this share longer."""
    import numpy as np

    from wdbc_gd.cli import main
    from wdbc_kernels import get_backend

    block = type(get_backend("numba").place(np.ones((1, 1)), np.ones(1)))
    kernel, clock = block.loss_grad, time.perf_counter

    def slowed(*positional, **named):
        start = clock()
        result = kernel(*positional, **named)
        end = start + (clock() - start) * (1 + slowdown)
        while clock() < end:
            pass
        return result

    block.loss_grad = slowed  # unchanged runs too, so that the wrapper's own cost cancels
    main(["bench", *arguments])


def run_trials(options: argparse.Namespace, cases: list[str], folder: Path) -> bool:
    def bench(name: str, slowdown: float) -> Path:
        path = folder / f"{name}.json"
        command = [sys.executable, __file__, "--plant", str(slowdown), *cases, "--save", str(path)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return path

    def flagged(old: Path, new: Path, kind: str) -> bool:
        command = [sys.executable, "-m", "wdbc_gd", "compare", "--json", str(old), str(new)]
        done = subprocess.run(command, stdout=subprocess.PIPE)
        if done.returncode not in (0, 1):
            sys.exit(done.returncode)
        changes = json.loads(done.stdout)["changes"]
        for change in changes:
            seen[kind, change["case"], change["entry"]].append(change)
        sizes = " ".join(f"{change['change']:+.0%}" for change in changes)
        print(f"{new.stem}: {sizes}{' flagged' * done.returncode}", flush=True)
        return done.returncode == 1

    seen = defaultdict(list)
    previous, alarms, found, planted = bench("unchanged-0", 0), 0, 0, 0
    for trial in range(1, options.unchanged + 1):
        latest = bench(f"unchanged-{trial}", 0)
        alarms += flagged(previous, latest, "unchanged")
        previous = latest
        while planted < options.planted * trial // options.unchanged:
            planted += 1
            found += flagged(previous, bench(f"planted-{planted}", options.slowdown), "planted")

    for (kind, case, entry), changes in sorted(seen.items()):
        count = sum(change["verdict"] == "regression" for change in changes)
        typical = median(change["change"] for change in changes)
        print(f"{kind}, {case}, {entry}: {count} of {len(changes)} flagged, median {typical:+.1%}")
    print(f"False alarms: {alarms} of {options.unchanged} unchanged runs.")
    print(f"Found: {found} of {planted} planted slowdowns of {options.slowdown:.0%}.")
    return alarms <= options.unchanged / 20 and found >= 0.9 * planted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--unchanged", type=int, default=20)
    parser.add_argument("--planted", type=int, default=10)
    parser.add_argument("--slowdown", type=float, default=0.2)
    parser.add_argument("--keep", type=Path, help="a folder for the results of the runs")
    parser.add_argument("--plant", type=float, help=argparse.SUPPRESS)
    options, cases = parser.parse_known_args()
    if options.plant is not None:
        bench_with_slow_kernel(options.plant, cases)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        sys.exit(0 if run_trials(options, cases or CASES.split(), folder) else 1)


if __name__ == "__main__":
    main()
