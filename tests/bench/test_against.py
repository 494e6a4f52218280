"""`bench --against`, with real processes."""

import json
import os
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from wdbc_gd.bench.gate import against

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the other Python is a shell script")

OPTIONS = "--suite pass --shape 9x3 --dtype float64 --backend numpy --rounds 5"

# The parts of another release's `wdbc_gd.bench` that the worker uses.
OTHER_RELEASE = {
    "wdbc_kernels/__init__.py": "",
    "wdbc_gd/__init__.py": "__version__ = '0.0.9'; print('chatter')",
    "wdbc_gd/bench/__init__.py": "",
    "wdbc_gd/bench/cases/suites.py": "SUITES = {}\ndef PassCase(*described): return described",
    "wdbc_gd/bench/measure/run.py": """
from types import SimpleNamespace as Record

def fields(backends, peers, threads):
    return [backends]

def measure(case, backends, time):
    assert case == (9, 3, "squared", "float64", "C")
    entry = Record(name=backends[0], role="ours", reached=True, typical=1e-12)
    time([Record(entry=entry, call=None, finish=None)])
""",
}


@pytest.fixture
def python_with(tmp_path):
    def make(*folders):
        script, path = tmp_path / "python", os.pathsep.join(map(str, folders))
        script.write_text(f'#!/bin/sh\nPYTHONPATH="{path}" exec "{sys.executable}" "$@"\n')
        script.chmod(0o755)
        return script

    return make


def test_the_other_installation_takes_turns_and_gets_a_verdict(command, python_with, tmp_path):
    for name, source in OTHER_RELEASE.items():
        (tmp_path / "old" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "old" / name).write_text(source)
    options = [*OPTIONS.split(), "--suite", "descent", "--json", "--markdown", tmp_path / "pr.md"]
    status, printed, _ = command("bench", "--against", python_with(tmp_path / "old"), *options)
    found = json.loads(printed)
    (change,) = found["changes"]
    assert (status, change["verdict"], change["old_seconds"]) == (1, "regression", 1e-12)
    assert "lab descent" in found["unjudged"][0]
    assert "no such case" in found["unjudged"][0]
    assert f"0.0.9 in {tmp_path.resolve() / 'old'}" in found["notes"][0]
    assert "| slower |" in (tmp_path / "pr.md").read_text(encoding="utf-8")


def test_our_own_code_is_refused_as_the_other_side(command, python_with):
    import wdbc_gd
    import wdbc_kernels

    python = python_with(*(Path(each.__path__[0]).parent for each in (wdbc_gd, wdbc_kernels)))
    status, _, errors = command("bench", "--against", python, *OPTIONS.split())
    assert (status, "as this installation does" in errors) == (2, True)


def test_a_program_that_cannot_take_part_is_named(command, python_with, tmp_path):
    (tmp_path / "wdbc_gd.py").write_text("raise ImportError('no numba')")
    status, _, errors = command("bench", "--against", python_with(tmp_path), *OPTIONS.split())
    assert (status, "cannot import wdbc-gd: no numba" in errors) == (2, True)
    for program, cause in [("true", "without an answer"), ("echo", "answered")]:
        status, _, errors = command("bench", "--against", program, *OPTIONS.split())
        assert (status, cause in errors) == (2, True)


class Side:
    about, cases, broken = "a stand-in", ("pass",), {}

    def __init__(self, seconds, reached=True, failure=None):
        self.seconds, self.reached, self.failure = seconds, reached, failure

    def opened(self, case):
        if self.failure:
            raise against.WorkerError(self.failure, self)
        return nullcontext(({"numba": self.reached}, 15))

    def turn(self, entry):
        return self.seconds


def play(*pairs):
    remaining = iter(pairs)
    return against.play(lambda: nullcontext(next(remaining)), 5, 0.1)


@pytest.mark.parametrize(
    ("times", "verdict"),
    [
        ([1.0], "same"),
        ([1.3, 1.3], "regression"),
        ([1.3, 1.0, 1.3], "regression"),
        ([1.3, 1.0, 1.0], "same"),
        ([1.3, 1.0, 0.7], "uncertain"),
    ],
)
def test_two_pairs_of_processes_must_agree_on_a_change(times, verdict):
    (change,) = play(*[(Side(1), Side(each)) for each in times]).changes
    assert change.verdict == verdict


def test_failures_on_either_side():
    assert play((Side(1), Side(1, reached=False))).changes[0].stopped_short
    assert play((Side(1), Side(1, failure="it is off"))).failed == ["pass"]
    with pytest.raises(against.NotComparableError, match="it is off"):
        play((Side(1, failure="it is off"), Side(1)))
