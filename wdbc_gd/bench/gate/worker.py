"""A process that takes turns for one side. It answers each line of JSON with another:

    (start)         -> {"about": text, "cases": [names], "homes": [folder of each package],
                        "broken": {file that cannot be loaded: why}}
    {"case": name}  -> {"entries": {name: whether it reaches the solution}, "seconds": its own time}
    {"turn": name}  -> {"seconds": ...}
    {}              -> {}, which ends the case

A case that fails answers {"error": text}, and a side that cannot go on, {"refusal": text}.

`main` runs the cases of an installation, which may be another release. So what it uses of
`wdbc_gd.bench` must keep working in later releases.
"""

import json
import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from ..measure.stopwatch import Stopwatch, settle

_FIT_SECONDS = 15.0  # a case's own time


class Channel:
    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0))
        self._replies = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)  # whatever a library prints must not be taken for a reply

    def answer(self, **reply: Any) -> dict[str, str]:
        """Returns the next request."""
        print(json.dumps(reply), file=self._replies)
        self._line = self._requests.readline()
        return json.loads(self._line or "{}")

    def serve(self, run: Callable[[str], dict[str, str]], **greeting: Any) -> None:
        """`run` calls `take_turns`, and gives the case's last reply."""
        request = self.answer(**greeting)
        while self._line:  # a case that has failed or was skipped may still be told to end
            request = self.answer(**(run(request["case"]) if request else {}))

    def take_turns(self, samplers: dict[str, Callable[[], float]], **reply: Any) -> list[float]:
        turns: Counter[str] = Counter()
        seconds = []
        settle()
        while (name := self.answer(**reply).get("turn")) is not None:
            _start_on_core(turns[name] // 4)  # going first there as often as second
            turns[name] += 1
            seconds.append(samplers[name]())
            reply = {"seconds": seconds[-1]}
            settle()
        return seconds


def _start_on_core(index: int) -> None:
    """A process tends to stay on its core, and cores differ in load, so both sides visit all."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        with suppress(OSError):
            os.sched_setaffinity(0, [cores[index % len(cores)]])
            os.sched_setaffinity(0, cores)


def _find(record: dict[str, Any]) -> Any:
    suites = import_module("wdbc_gd.bench.cases.suites")
    if record["kind"] == "pass":
        return suites.PassCase(*(record[k] for k in ("rows", "columns", "loss", "dtype", "layout")))
    listed = (case for suite in suites.SUITES.values() for case in suite(suites.Selection()))
    found = next((case for case in listed if case.record(1).name == record["name"]), None)
    if found is None:
        raise LookupError("it has no such case")
    return found


def main(cases: dict[str, dict[str, Any]], backends: list[str]) -> None:
    def sampler(each: Any) -> Callable[[], float]:
        return Stopwatch(each.call, each.finish).sample if each.call else lambda: each.entry.typical

    def take_turns(contestants: list[Any]) -> None:
        ours = {each.entry.name: each for each in contestants if each.entry.role == "ours"}
        reached = {name: bool(each.entry.reached) for name, each in ours.items()}
        samplers = {name: sampler(each) for name, each in ours.items()}
        channel.take_turns(samplers, entries=reached, seconds=_FIT_SECONDS)

    def run_case(name: str) -> dict[str, str]:
        try:
            run = import_module("wdbc_gd.bench.measure.run")
            (field,) = run.fields(backends, False, [cases[name]["threads"]])
            run.measure(_find(cases[name]), field, take_turns)
        except Exception as error:
            return {"error": str(error)}
        return {}

    channel = Channel()
    try:
        packages = [import_module(name) for name in ("wdbc_gd", "wdbc_kernels")]
        homes = [os.path.realpath(package.__path__[0]) for package in packages]
        about = f"wdbc-gd {packages[0].__version__} in {homes[0]}"
    except Exception as error:
        channel.answer(refusal=f"cannot import wdbc-gd: {error}")
    else:
        channel.serve(run_case, about=about, cases=list(cases), homes=homes)
