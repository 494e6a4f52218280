"""Every suite of `wdbc-gd bench` that backs a published figure, with the installed peers."""

import pytest

from wdbc_gd.bench.cases import real
from wdbc_gd.bench.cases.suites import Selection

# A peer that is installed must work, or our lead over "the fastest peer" would mean less.
pytestmark = pytest.mark.filterwarnings("error:.* is left out")


def cases_of(suite):
    return pytest.mark.parametrize(
        "case",
        Selection([suite]).cases(),
        ids=lambda case: case.record(1).name.replace(" ", "-"),
    )


def assert_solved(record):
    short = [entry.name for entry in record.having("ours") if not entry.reached]
    assert [name for name in short if not name.endswith(" gd")] == []  # gd has a fixed budget


@cases_of("large")
def test_large(run_case, case):
    run_case(case)


@cases_of("shapes")
def test_shapes(run_case, case):
    run_case(case)


@cases_of("descent")
def test_descent(run_case, case):
    run_case(case)


@cases_of("fits")
def test_fits(run_case, case):
    assert_solved(run_case(case))


@cases_of("wdbc")
def test_wdbc(run_case, case):
    assert_solved(run_case(case))


@pytest.mark.parametrize("case", real.CASES, ids=lambda case: case.problem.name)
def test_real(run_case, benchmark, case):
    """The peers' settings, on a part of each set. `wdbc-gd bench` times these cases."""
    if not benchmark.disabled:
        pytest.skip("only with --benchmark-disable")
    if case.data.absence:
        pytest.skip(case.data.absence)
    run_case(case)
