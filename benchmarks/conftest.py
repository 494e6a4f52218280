"""Run the cases of `wdbc_gd.bench` under pytest-benchmark."""

import os
from dataclasses import asdict

import pytest

from wdbc_gd.bench.gate.steady import time_with_pytest
from wdbc_gd.bench.measure.run import empty_results, fields, measure, refuse_if_too_large
from wdbc_gd.bench.report.tables import tables
from wdbc_gd.bench.results import PYTEST_KEY
from wdbc_gd.cli.console import print_table
from wdbc_kernels import available_backends, deferred

deferred.spent = deferred.BUDGET  # so that `auto` is compiled code, whatever is cached

ROUNDS = 15

_measured = []


@pytest.fixture(params=[name for name in available_backends() if name != "numpy"])
def fast_backend(request):
    return request.param


@pytest.fixture(scope="module")
def scale(request):
    if request.config.getoption("benchmark_disable"):
        return 0.002
    return float(os.environ.get("WDBC_BENCH_SCALE", "1"))


@pytest.fixture
def run_case(benchmark, fast_backend):
    """Check a case, then time it. With --benchmark-disable it is small, and nothing is timed.

    Everyone's samples go to `extra_info`, where `wdbc-gd compare` finds them.
    """

    def time(contestants):
        if not benchmark.disabled:
            time_with_pytest(benchmark, contestants, ROUNDS)
        elif call := contestants[0].call:  # ours, unless it was given up on
            benchmark(call)

    def run(case):
        (field,) = fields([fast_backend], peers=True, threads=[])
        case = case.shrunk() if benchmark.disabled else case
        refuse_if_too_large(case.record(field.threads), field)
        record = measure(case, field, time)
        if not benchmark.disabled:
            benchmark.group = record.kind
            benchmark.extra_info[PYTEST_KEY] = asdict(record)
            _measured.append(record)
        return record

    return run


def pytest_benchmark_update_machine_info(config, machine_info):
    header = empty_results(available_backends()).as_json()
    machine_info[PYTEST_KEY] = {key: header[key] for key in ("version", "machine", "libraries")}


def pytest_terminal_summary(terminalreporter):
    """The ratios, which pytest-benchmark's own table cannot show."""
    if not _measured:
        return
    results = empty_results([])
    results.cases = _measured
    for table in tables(results):
        terminalreporter.section(table.title)
        print_table(table.headings, table.rows, table.text_columns)
        print(*table.notes, sep="\n")
