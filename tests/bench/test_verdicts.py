"""The statistics, on simulated timings."""

from collections import Counter
from unittest.mock import Mock, patch

import numpy as np
import pytest
from scipy import stats

from wdbc_gd.bench.gate import fixture, steady, verdicts
from wdbc_gd.bench.gate.verdicts import Estimate, PairedTimes, judge
from wdbc_gd.bench.measure.stopwatch import Stopwatch

CASES = 18


class Machine:
    """Its speed drifts, every sample has noise, and when busy it halves its speed in bursts."""

    def __init__(self, seed, noise=0.05, busy=False):
        self.rng, self.noise, self.busy = np.random.default_rng(seed), noise, busy
        self.drift, self.burst, self.order = 0.0, False, []

    def turn(self, seconds):
        def take():
            self.order.append(seconds)
            self.drift = 0.99 * self.drift + self.rng.normal(0, 0.02)
            self.burst ^= self.busy and self.rng.random() < 0.1
            noise = self.noise * self.rng.standard_t(4) + self.burst * self.rng.uniform(0.2, 1.2)
            return seconds * np.exp(self.drift + noise)

        return take

    def duel(self, slowdown, tolerance=0.1, seconds=1e-3):
        turns = self.turn(seconds), self.turn(seconds * (1 + slowdown))
        with patch.object(verdicts, "perf_counter", lambda: sum(self.order)):
            times, change = PairedTimes(("case", "entry"), tolerance, CASES), None
            while not change:
                change = times.add(turns, 15, 20)
        return change


def test_the_interval_between_two_runs_is_yuens():
    old, new = np.random.default_rng(0).normal(0, [[0.1], [0.3]], (2, 17))
    earlier, later = (Estimate.of_ratios(np.exp(each), np.ones(17)) for each in (old, new))
    expected = stats.ttest_ind(new, old, equal_var=False, trim=0.2).confidence_interval(
        1 - 0.05 / 7
    )
    assert later.since(earlier).interval(7) == pytest.approx(expected)


@pytest.mark.parametrize("rounds", [3, 5, 15])
def test_all_intervals_hold_together_as_often_as_claimed(rounds):
    logs = 0.2 * np.random.default_rng(rounds).standard_t(4, (200, CASES, rounds))
    estimates = [[Estimate.of_ratios(np.exp(e), np.ones(rounds)) for e in run] for run in logs]

    def misses(intervals):
        found = ([judge([each], 0.1, intervals) for each in run] for run in estimates)
        return np.mean([any(not each.low <= 0 <= each.high for each in run) for run in found])

    assert misses(CASES) <= 0.08
    assert misses(1) > 0.3


def test_unchanged_code_raises_no_alarm_and_is_mostly_the_same():
    quiet, busy = (
        Counter(Machine(seed, busy=busy).duel(0).verdict for seed in range(10 * CASES))
        for busy in (False, True)
    )
    assert quiet["regression"] + busy["regression"] == 0
    assert quiet["same"] >= 0.8 * quiet.total()


def test_a_tenth_is_found_at_a_tolerance_of_a_twentieth():
    found = Counter(Machine(seed).duel(0.1, 0.05).verdict for seed in range(100))
    assert found["regression"] >= 90
    assert not found["same"]


def test_a_large_slowdown_is_found_on_a_busy_machine():
    assert {Machine(seed, 0.3, True).duel(1.6).verdict for seed in range(50)} == {"regression"}


@pytest.mark.parametrize(
    ("noise", "seconds", "rounds", "verdict"),
    [(0.001, 1e-3, 15, "same"), (1.0, 1e-3, 480, "uncertain"), (0.1, 100, 5, "uncertain")],
)
def test_only_unclear_cases_get_more_rounds_while_time_lasts(noise, seconds, rounds, verdict):
    machine = Machine(0, noise)
    assert machine.duel(1e-9, seconds=seconds).verdict == verdict
    assert len(machine.order) in [
        2 * rounds * pairs for pairs in range(1, 4 if noise > 0.01 else 2)
    ]
    assert machine.order[:4] == machine.order[:2] + machine.order[1::-1]  # the first goes last next


@pytest.mark.parametrize(("noise", "rounds"), [(0.001, 30), (0.15, 480)])
def test_the_steady_fixture_takes_more_rounds_while_it_is_unsure(noise, rounds):
    rng = np.random.default_rng(0)
    turns = [lambda: np.exp(rng.normal(0, noise))] * 2
    seconds, _ = verdicts.sample_until(steady._is_sure, turns, 30, np.inf)
    assert rounds <= len(seconds) <= 2 * rounds


@pytest.mark.parametrize(
    ("others", "slept", "pushed", "seconds"),
    [(0, 0, 1, 4), (0, 0, 0, 10), (0, 1, 1, 10), (3, 0, 1, 10)],
    ids=["preempted", "undisturbed", "it waited", "it has threads"],
)
def test_only_time_lost_to_other_processes_is_left_out(others, slept, pushed, seconds):
    with (
        patch.object(Stopwatch, "_time", return_value=10),
        patch.object(fixture, "_usage", side_effect=[(0, 0, 0, 0), (4, others, slept, pushed)]),
    ):
        assert fixture.PedanticWatch(print)._time(1) == seconds


@pytest.mark.parametrize("has_driver", [True, False])
def test_samples_wait_for_cupy_and_jax(has_driver):
    cupy, jax = Mock(), Mock()
    cupy.cuda.is_available.side_effect = None if has_driver else RuntimeError("no driver")
    with patch.dict("sys.modules", cupy=cupy, jax=jax):
        fixture.PedanticWatch(lambda: "queued")._time(1)
    jax.block_until_ready.assert_called_once_with("queued")
    assert cupy.cuda.runtime.deviceSynchronize.call_count == 2 * has_driver  # before and after
