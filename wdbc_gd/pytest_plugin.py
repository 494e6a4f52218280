"""`--wdbc-against` and `steady_benchmark`. pytest always loads this, so it imports little."""

import signal
import sys
from functools import partial
from pathlib import Path
from typing import Any

import pytest

_FLAGS = ("--wdbc-strict", "--wdbc-json")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("wdbc-gd", "regressions in a pytest-benchmark suite").addoption
    add("--wdbc-against", metavar="REVISION_OR_FOLDER", help="Time the suite in turns with this.")
    add("--wdbc-tolerance", type=float, default=0.1, help="The slowdown to allow: 0.1 is 10%%.")
    add("--wdbc-rounds", type=int, default=15, help="More give surer verdicts (15).")
    add("--wdbc-markdown", type=Path, metavar="FILE", help="Write the verdicts to this file too.")
    add("--wdbc-strict", action="store_true", help="Exit with 4 if a test is too noisy to judge.")
    add("--wdbc-json", action="store_true", help="Print the verdicts as JSON.")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.known_args_namespace.wdbc_against:
        sys.dont_write_bytecode = True


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    """With --wdbc-against, this process runs no tests: it has two others take turns."""
    option = config.option
    if option.wdbc_against is None or option.help or option.collectonly:
        return None
    from typer import Exit

    from .bench.gate.against import play
    from .bench.gate.sides import suites, trees
    from .cli.compare import give_verdict
    from .cli.console import report_mistake

    def judge() -> Any:
        if not hasattr(option, "benchmark_enable") or option.wdbc_rounds < 1:
            raise ValueError("--wdbc-against needs pytest-benchmark, and --wdbc-rounds above 0")
        with trees(option.wdbc_against) as (old, new):
            start = partial(suites, old, new, _without_ours(config.invocation_params.args))
            return play(start, option.wdbc_rounds, option.wdbc_tolerance)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job cleans up too
    try:
        shown = option.wdbc_strict, option.wdbc_markdown, option.wdbc_json
        give_verdict(judge, option.wdbc_tolerance, *shown, "more --wdbc-rounds")
    except Exit as stop:
        return stop.exit_code
    except KeyboardInterrupt:
        return pytest.ExitCode.INTERRUPTED
    except Exception as error:
        if not report_mistake(error):
            raise
        return 2
    return 0


def _without_ours(arguments: tuple[str, ...]) -> list[str]:
    """pytest would take a folder among them for a place to look for its settings."""
    kept, words = [], iter(map(str, arguments))
    for word in words:
        if not word.startswith("--wdbc-"):
            kept.append(word)
        elif "=" not in word and word not in _FLAGS:
            next(words)
    return kept


@pytest.fixture
def steady_benchmark(benchmark: Any) -> Any:
    """pytest-benchmark's `benchmark`, in turns with workloads that show the machine's speed.

    `wdbc-gd compare` can then tell a slower function from a slower machine.
    """
    if not benchmark.disabled:
        from .bench.gate.fixture import take_over
        from .bench.gate.steady import sample_steadily

        take_over(benchmark, partial(sample_steadily, benchmark))
    return benchmark
