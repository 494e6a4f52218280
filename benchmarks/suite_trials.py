"""Count the false alarms and finds of `pytest --wdbc-against` on another project's suite.

python benchmarks/suite_trials.py PROJECT FILE FUNCTION TOUCHED [arguments for pytest]

Copies of PROJECT are compared 30 times. In every third run FUNCTION, which FILE defines, takes 15%
longer, and only tests with TOUCHED in their names should be called slower. Each run also tries
`--benchmark-compare-fail=median:10%` against the last unchanged run. A busy loop runs beside them
whenever the machine has no other work. TOUCHED is part of a test's bare name, without its file.

The figures in docs/benchmarking.md come from the projects' source distributions, with:

    src/graphql/language/parser.py parse test_parse_kitchen
        tests/benchmarks/test_{parser,print,validate_gql,graphql_schema,build_ast_schema}.py
    src/cattrs/converters.py BaseConverter.structure test_structure
        bench/test_attrs_{nested,collections}.py -k "not Base and not tuple"
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

RUNS, SLOWDOWN = 30, 0.15
OWN_LOAD = 2  # the load average of a trial and the busy loop

# Unchanged copies get the wrapper too, so that its own cost cancels.
PLANT = """

def _slowed(*arguments, _call={function}, _clock=__import__("time").thread_time, **named):
    start = _clock()
    result = _call(*arguments, **named)
    end = start + (_clock() - start) * (1 + {slowdown})
    while _clock() < end:
        pass
    return result


{function} = _slowed
"""


def pytest(tree: Path, *arguments: str) -> tuple[str, float]:
    path = os.pathsep.join([str(tree / "src"), os.environ.get("PYTHONPATH", "")])
    variables, start = os.environ | {"PYTHONPATH": path}, time.perf_counter()
    command = [sys.executable, "-m", "pytest", *arguments]
    done = subprocess.run(command, cwd=tree, env=variables, capture_output=True, text=True)
    return done.stdout + done.stderr * ("--wdbc-json" not in arguments), time.perf_counter() - start


def outcome(named: list[str], touched: str, planted: bool) -> str:
    if not planted:
        return "false alarm" if named else "no alarm"
    if not any(touched in name for name in named):
        return "missed"
    return "found" if all(touched in name for name in named) else "found, but named others"


def main(project: str, file: str, function: str, touched: str, *suite: str) -> None:
    counts = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        old, same, slow = (Path(scratch, name) for name in ("old", "new", "bad"))
        for tree in (old, same, slow):
            shutil.copytree(project, tree)
            with (tree / file).open("a") as source:
                source.write(PLANT.format(function=function, slowdown=SLOWDOWN * (tree == slow)))
        alone = [*suite, "--benchmark-enable", f"--benchmark-storage={scratch}/saved"]
        pytest(old, *alone, "--benchmark-save=unchanged")
        alone += ["--benchmark-compare", "--benchmark-compare-fail=median:10%"]
        for run in range(1, RUNS + 1):
            planted, load = run % 3 == 0, os.getloadavg()[0]
            tree = slow if planted else same
            with ExitStack() as stack:
                if load <= OWN_LOAD:
                    stack.callback(subprocess.Popen([sys.executable, "-c", "while 1: 0"]).kill)
                theirs, base = pytest(tree, *alone, *["--benchmark-save=unchanged"] * (not planted))
                ours, seconds = pytest(tree, *suite, f"--wdbc-against={old}", "--wdbc-json")
            changes = json.loads(ours)["changes"]
            slower = [each["case"] for each in changes if each["verdict"] == "regression"]
            failed = re.findall(r"(\S+) .*- Field 'median' has failed", theirs)
            found = [outcome(named, touched, planted) for named in (slower, failed)]
            counts.update([f"--wdbc-against: {found[0]}", f"--benchmark-compare-fail: {found[1]}"])
            verdicts = [f"{each['verdict']} {each['change']:+.0%}" for each in changes]
            times = f"{seconds:.1f} s / {base:.1f} s = {seconds / base:.2f}"
            print(
                run, f"load {load:.1f}", times, *found, ", ".join(verdicts), sep=" | ", flush=True
            )
    print(*(f"{name}: {count}" for name, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 4 else print(__doc__)
