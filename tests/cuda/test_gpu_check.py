"""The parts of scripts/gpu_check.py that need no GPU."""

import json
import sys

import pytest

from scripts import gpu_check
from wdbc_gd.bench.results import Entry, Machine, Measured, Results, save_results

from .emulator import standing_in


def results(ours):
    """A pass that reads X in 0.9 s at best, with baselines of 1.8 and 3 s."""
    entries = [
        Entry("cupy", "ours", "gpu", [ours]),
        Entry("read", "ceiling", "gpu", [0.9]),
        Entry("CuPy", "baseline", "gpu", [3.0]),
        Entry("cublas.gemv", "baseline", "gpu", [1.8]),
    ]
    case = Measured("pass", "pass", "squared", "float64", "C", 1, 1, 8, 0, 1, entries)
    return Results("", Machine("", "", 1), {}, [case])


@pytest.mark.parametrize(("seconds", "met"), [(1.0, True), (1.1, False), (0.5, False)])
def test_a_pass_must_be_fast_but_not_faster_than_memory(seconds, met):
    found = [(target["found"], target["met"]) for target in gpu_check.judge(results(seconds))]
    assert found == [(pytest.approx(0.9 / seconds), met), (pytest.approx(1.8 / seconds), met)]


@pytest.mark.parametrize(("start_up", "size"), [(0, 30), (5, 40), (50, None)])
def test_the_threshold_is_where_the_gpu_stays_ahead(start_up, size):
    times = [(10, 2, 1), (20, 2, 3), (30, 6, 4), (40, 20, 5)]
    points = [{"bytes": size, "numba": cpu, "cupy": gpu} for size, cpu, gpu in times]
    assert gpu_check.break_even(points, start_up) == size


@pytest.mark.parametrize(
    ("program", "seconds", "outcome"),
    [
        ("pass", 60, "passed"),
        ("raise SystemExit(3)", 60, "failed with status 3"),
        ("import signal; signal.pause()", 0.1, "stopped after 0.1 s"),
    ],
)
def test_a_steps_outcome(program, seconds, outcome):
    assert gpu_check.run_step("", [sys.executable, "-c", program], seconds)["outcome"] == outcome


def test_without_a_gpu_it_says_why_and_writes_nothing(monkeypatch, tmp_path, capsys):
    def import_cupy():
        raise ModuleNotFoundError(name="cupy")

    monkeypatch.setattr(sys, "argv", ["gpu_check", "--out", str(tmp_path / "out")])
    with standing_in(import_cupy):
        assert gpu_check.main() == 2
    assert "CuPy, which is not installed" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("failing", "status"), [(None, 0), ("tests", 1), ("benchmarks", 1)])
def test_the_summary_is_named_after_the_card(emulator, monkeypatch, tmp_path, failing, status):
    def run_step(name, command, seconds):
        if name == "benchmarks" != failing:
            save_results(results(1.0), command[-1])
        return {"step": name, "outcome": "failed" if name == failing else "passed"}

    monkeypatch.setattr(sys, "argv", ["gpu_check", "--out", str(tmp_path)])
    monkeypatch.setenv("PYTHONPATH", "")  # so that it is put back
    monkeypatch.setattr(gpu_check, "run_step", run_step)
    monkeypatch.setattr(gpu_check, "card_name", lambda: "Some Card (80GB)")
    monkeypatch.setattr(gpu_check, "start_up_seconds", lambda: 1.0)
    monkeypatch.setattr(gpu_check, "THRESHOLD_SIZES", [4096])
    assert gpu_check.main() == status
    summary = json.loads((tmp_path / "some-card-80gb-check.txt").read_text())
    assert len(summary["targets"]) == (0 if failing == "benchmarks" else 2)
    assert summary["threshold"]["seconds"][0].keys() == {"bytes", "numba", "cupy"}
