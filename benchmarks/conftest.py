"""Run the cases of `wdbc_gd.bench` under pytest-benchmark."""

from dataclasses import asdict

import pytest

from wdbc_gd.bench.measure.run import empty_results, fields, measure, refuse_if_too_large
from wdbc_gd.bench.measure.timing import runners, settle
from wdbc_gd.bench.report.tables import tables
from wdbc_gd.bench.results import PYTEST_KEY
from wdbc_gd.cli.console import print_table
from wdbc_kernels import available_backends

ROUNDS = 15

_measured = []


@pytest.fixture(params=[name for name in available_backends() if name != "numpy"])
def fast_backend(request):
    return request.param


@pytest.fixture
def run_case(benchmark, fast_backend):
    """Check a case, then time it. With --benchmark-disable it is small, and nothing is timed.

    pytest-benchmark times our first contestant. The others take their turns between its rounds,
    and everyone's samples go to `extra_info`, where `wdbc-gd compare` finds them.
    """

    def time(contestants):
        timed = next(each for each in contestants if each.entry.role == "ours")
        if benchmark.disabled:
            if timed.call:  # it has none if it was given up on
                benchmark(timed.call)
            return
        everyone = runners(contestants, ROUNDS)
        ours = next(runner for runner in everyone if runner.entry is timed.entry)
        position = everyone.index(ours)
        rounds_left = ROUNDS

        def lead_up():
            for runner in everyone[:position]:
                runner.take_turn()
            ours.warm()

        def follow():
            nonlocal rounds_left
            rounds_left -= 1
            if rounds_left >= 0:  # pytest-benchmark makes one more call, for its result
                settle()
                for runner in everyone[position + 1 :]:
                    runner.take_turn()
            if rounds_left > 0:
                lead_up()

        settle()
        lead_up()
        benchmark.pedantic(timed.call, teardown=follow, rounds=ROUNDS, iterations=ours.repeats)
        timed.entry.seconds = list(benchmark.stats.stats.data)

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
