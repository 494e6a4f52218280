"""A side that is a pytest-benchmark suite: each test is a case, and its fixture takes the turns."""

import os
import sys
import tempfile
from collections.abc import Generator
from functools import cache, partial
from pathlib import Path
from typing import Any

import pytest

from .fixture import take_over
from .worker import Channel

# Whatever the project's settings say, benchmarks run, in this process, and nothing is saved.
_OPTIONS = {"benchmark_enable": True, "numprocesses": 0, "dist": "no", "no_cov": True}
_UNSET = ["wdbc_against", "benchmark_skip", "benchmark_compare", "benchmark_compare_fail"]
_UNSET += ["benchmark_save", "benchmark_autosave", "benchmark_json", "benchmark_histogram"]


def _is_in(path: Path, tree: Path) -> bool:
    """A virtual environment inside the tree is no part of it."""
    return path.is_relative_to(tree) and "site-packages" not in path.relative_to(tree).parts


def _packages(tree: Path) -> set[str]:
    """The project's top-level packages. Those among its tests may be named after any library."""
    found = {
        each.parent for depth in range(1, 5) for each in tree.glob("*/" * depth + "__init__.py")
    }
    tops = [each.relative_to(tree) for each in found if found.isdisjoint(each.parents)]
    return {e.name for e in tops if not str(e).startswith((".", "test", "bench", "doc", "venv"))}


def main(tree: str, home: str, arguments: list[str], scratch: str) -> None:
    """`home` is the user's tree, which the environment and the arguments may point into."""
    channel, packages = Channel(), _packages(Path(tree))
    failures: dict[str, str] = {}
    paths = [Path(each).resolve() for each in sys.path]
    moved = [str(Path(tree, each.relative_to(home))) for each in paths if _is_in(each, Path(home))]
    sys.path[:0] = first = [*moved, os.path.join(tree, "src"), tree]
    os.environ["PYTHONPATH"] = os.pathsep.join([*first, os.environ.get("PYTHONPATH", "")])

    @cache
    def is_stray(name: str, file: str) -> bool:
        is_projects = name in packages or _is_in(Path(file), Path(home))
        return is_projects and not _is_in(Path(file), Path(tree)) and "wdbc_bench" not in name

    def sample(benchmark: Any, watch: Any) -> list[float]:
        group, seconds = str(benchmark.group or "pytest"), benchmark._max_time
        return channel.take_turns({group: watch.sample}, entries={group: True}, seconds=seconds)

    def run(tests: dict[str, Any], name: str) -> dict[str, str]:
        if test := tests.get(name):
            # Fixtures of wider scope stay until it is known which test is next.
            test.session._setupstate.teardown_exact(test)
            test.ihook.pytest_runtest_protocol(item=test, nextitem=test.parent)
        for module, loaded in list(sys.modules.items()):
            if (file := getattr(loaded, "__dict__", {}).get("__file__")) and is_stray(module, file):
                return {"refusal": f"imports {file}, not its own copy: put that on PYTHONPATH"}
        return {"error": failures[name]} if name in failures else {}

    class Plugin:
        @pytest.hookimpl(wrapper=True)  # so as to come before every other plugin
        def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, Any]:
            vars(config.option).update(_OPTIONS | dict.fromkeys(_UNSET), benchmark_storage=scratch)
            if tree != home and not config.option.pyargs:  # a file that was named may be new
                config.args = [each for each in config.args if Path(each.split("::")[0]).exists()]
            return (yield)

        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.failed:
                lines = report.longreprtext.splitlines()
                cause = next((each[1:] for each in lines if each.startswith("E ")), lines[-1])
                failures.setdefault(report.nodeid, cause.strip())

        pytest_collectreport = pytest_runtest_logreport

        @pytest.hookimpl(wrapper=True)
        def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, Any]:
            fixture = yield
            if fixturedef.argname == "benchmark":
                take_over(fixture, partial(sample, fixture))
            return fixture

        @pytest.hookimpl(tryfirst=True)
        def pytest_runtestloop(self, session: Any) -> bool:
            timed = [e for e in session.items if "benchmark" in getattr(e, "fixturenames", ())]
            tests = {each.nodeid: each for each in timed}
            channel.serve(partial(run, tests), about=tree, cases=list(tests), broken=failures)
            return True

    with tempfile.TemporaryFile("w+", errors="replace") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        words = [f"{word}{os.sep}".replace(home + os.sep, tree + os.sep)[:-1] for word in arguments]
        pytest.main(["-o", f"cache_dir={scratch}", *words], plugins=[Plugin()])
        sys.stdout.flush()
        log.seek(0)
        channel.answer(refusal=f"could not run pytest: {log.read()[-1000:]}")
