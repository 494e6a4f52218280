"""Count the false alarms and the finds of `wdbc-gd bench --against`. It needs a quiet machine.

python benchmarks/compare_trials.py [options for wdbc-gd bench, such as --quick]

The rule is fixed here, and the exit status says whether all of it held:
- 20 runs of unchanged code, every other one beside a process that keeps a core busy in bursts,
  raise no alarm;
- in the 10 quiet ones, at least 80% of the verdicts are "same";
- of 10 quiet runs in which a pass takes 10% longer, at least 9 fail with --tolerance 0.05.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path

import wdbc_gd.lab
import wdbc_kernels

RUNS, SLOWDOWN, TOLERANCE = 10, 0.1, "0.05"
LEAST_SAME, LEAST_FOUND = 0.8, 0.9

# Unchanged copies get the wrapper too, so that its own cost cancels.
PLANT = """

def _slowed(self, *arguments, _call=Objective.__call__, _clock=__import__("time").perf_counter):
    start = _clock()
    result = _call(self, *arguments)
    end = start + (_clock() - start) * (1 + {slowdown})
    while _clock() < end:
        pass
    return result


Objective.__call__ = _slowed
"""

BURSTS = """
import random, time
while True:
    end = time.perf_counter() + random.uniform(0.05, 1)
    while time.perf_counter() < end:
        pass
    time.sleep(random.uniform(0.05, 1))
"""


def install_copy(folder: Path, slowdown: float) -> Path:
    """A Python with its own copy of both packages, and this Python's libraries."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python*/site-packages")
    for package in (wdbc_gd, wdbc_kernels):
        shutil.copytree(package.__path__[0], site / package.__name__)
    shutil.copytree(wdbc_gd.lab.DATA, site / "wdbc_data")
    (site / "libraries.pth").write_text("\n".join(map(os.path.abspath, sys.path)))
    with (site / "wdbc_gd" / "objective.py").open("a") as source:
        source.write(PLANT.format(slowdown=slowdown))
    return folder / "bin" / "python"


@contextmanager
def bursts():
    with subprocess.Popen([sys.executable, "-c", BURSTS]) as process:
        try:
            yield
        finally:
            process.kill()


def trial(label: str, old: Path, new: Path, options: list[str]) -> Counter[str]:
    command = [new, "-I", "-m", "wdbc_gd", "bench", "--against", old, "--json", *options]
    done = subprocess.run(command, stdout=subprocess.PIPE)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"{label} could not be run")
    changes = json.loads(done.stdout)["changes"]
    verdicts = Counter(change["verdict"] for change in changes)
    sizes = " ".join(f"{change['change']:+.0%}" for change in changes)
    print(f"{label}: {dict(verdicts)} {sizes}", flush=True)
    return verdicts


def main(options: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        old, same, slow = (
            install_copy(Path(scratch, name), slowdown)
            for name, slowdown in (("old", 0), ("new", 0), ("bad", SLOWDOWN))
        )
        quiet, alarms, found = Counter(), 0, 0
        for run in range(1, RUNS + 1):
            for label, noise in (("quiet", nullcontext), ("busy", bursts)):
                with noise():
                    verdicts = trial(f"{label} {run}", old, same, options)
                alarms += verdicts["regression"] > 0
                quiet += verdicts if label == "quiet" else Counter()
            verdicts = trial(f"slowed {run}", old, slow, [*options, "--tolerance", TOLERANCE])
            found += verdicts["regression"] > 0
    share = quiet["same"] / quiet.total()
    print(f"False alarms: {alarms} of {2 * RUNS} runs. Same, in quiet runs: {share:.0%}.")
    print(f"Found: {found} of {RUNS} slowdowns of {SLOWDOWN:.0%}.")
    return not alarms and share >= LEAST_SAME and found >= LEAST_FOUND * RUNS


if __name__ == "__main__":
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
    elif not main(sys.argv[1:]):
        sys.exit(1)
