"""A script that takes turns for one installation, which may be another release.

It is run by its path, with that installation's Python, and speaks a line of JSON at a time:

    (start)                              -> {"homes": [folder of each package], "version": ...}
    {"case": record, "backends": [...]}  -> {"entries": {name: whether it reaches the solution}}
    {"turn": name}                       -> {"seconds": ...}
    {}                                   -> {}, which ends the case

A failure answers {"error": text, "kind": its class}. What this file uses of `wdbc_gd.bench` must
keep working in later releases, since they can be the other side too.
"""

import json
import os
import runpy
import sys
from collections import Counter
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

_STOPWATCH = runpy.run_path(str(Path(__file__).parents[1] / "measure" / "stopwatch.py"))


def _find(record: dict[str, Any]) -> Any:
    suites = import_module("wdbc_gd.bench.cases.suites")
    if record["kind"] == "pass":
        return suites.PassCase(*(record[k] for k in ("rows", "columns", "loss", "dtype", "layout")))
    listed = (case for suite in suites.SUITES.values() for case in suite(suites.Selection()))
    found = next((case for case in listed if case.record(1).name == record["name"]), None)
    if found is None:
        raise LookupError("it has no such case")
    return found


def _start_on_core(index: int) -> None:
    """A process tends to stay on its core, and cores differ in load, so both sides visit all."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        with suppress(OSError):
            os.sched_setaffinity(0, [cores[index % len(cores)]])
            os.sched_setaffinity(0, cores)


def _serve(request: dict[str, Any], replies: TextIO) -> None:
    def take_turns(contestants: list[Any]) -> None:
        ours = {each.entry.name: each for each in contestants if each.entry.role == "ours"}
        watches = {name: _STOPWATCH["Stopwatch"](e.call, e.finish) for name, e in ours.items()}
        reached = {name: bool(each.entry.reached) for name, each in ours.items()}
        _STOPWATCH["settle"]()
        print(json.dumps({"entries": reached}), file=replies)
        turns: Counter[str] = Counter()
        while name := json.loads(sys.stdin.readline() or "{}").get("turn"):
            _start_on_core(turns[name] // 2)  # once going first there, and once second
            turns[name] += 1
            seconds = watches[name].sample() if ours[name].call else ours[name].entry.typical
            _STOPWATCH["settle"]()
            print(json.dumps({"seconds": seconds}), file=replies)

    run, record = import_module("wdbc_gd.bench.measure.run"), request["case"]
    (field,) = run.fields(request["backends"], False, [record["threads"]])
    run.measure(_find(record), field, take_turns)


def _failure(error: Exception) -> str:
    return json.dumps({"error": str(error), "kind": type(error).__name__})


def main() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints must not be taken for a reply
    try:
        packages = [import_module(name) for name in ("wdbc_gd", "wdbc_kernels")]
        homes = [os.path.realpath(package.__path__[0]) for package in packages]
        print(json.dumps({"homes": homes, "version": packages[0].__version__}), file=replies)
    except Exception as error:
        print(_failure(error), file=replies)
        return
    while line := sys.stdin.readline():
        try:
            _serve(json.loads(line), replies)
            print("{}", file=replies)
        except Exception as error:
            print(_failure(error), file=replies)


if __name__ == "__main__":
    main()
