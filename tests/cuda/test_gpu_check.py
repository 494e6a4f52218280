"""The parts of scripts/gpu_check.py that need no GPU."""

import json
import sys
from dataclasses import replace

import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from scripts import gpu_benchmarks, gpu_check, gpu_fits
from tests.io.support import run
from wdbc_gd.bench.measure import gpu
from wdbc_gd.bench.measure.contest import Contestant
from wdbc_gd.bench.results import Entry, Machine, Measured, Results, load_results, save_results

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


@pytest.mark.parametrize(("seconds", "met"), [(28, True), (32, False)])
def test_a_fit_is_counted_in_reads_of_x(seconds, met):
    entries = [Entry("read", "ceiling", "gpu", [2.0]), Entry("cupy", "ours", "gpu", [seconds])]
    entries.append(Entry("cupy, with the upload", "ours", "gpu", [seconds + 40]))
    case = gpu_fits.CardCase("logistic", 10).record(1)
    found = Results("", Machine("", "", 1), {}, [replace(case, entries=entries)])
    (target,) = gpu_check.judge(found)
    assert (target["found"], target["met"]) == (seconds / 2, met)
    assert gpu_check.rates(found) == {"UPLOAD_BYTES_A_SECOND": 100, "GPU_BYTES_A_SECOND": 2000}


def test_the_cases_run_and_each_is_saved_before_the_next(emulator, monkeypatch, tmp_path):
    def regression(loss, X, y, tol):
        C, rows = 1 / (gpu_fits.ALPHA * len(y)), (X.get().astype(float), y.get())
        model = LinearRegression() if loss == "half_squared" else LogisticRegression(C=C, tol=tol)
        return model.fit(*rows).coef_, model.intercept_

    for name, stand_in in {
        "card_name": lambda: "Some Card",
        "free_bytes": lambda: 1 << 30,
        "synchronise": lambda: None,
        "upload": lambda *arrays: [*map(emulator.asarray, arrays)],
        "ceilings": lambda X, there: [Contestant(Entry("read", "ceiling", "gpu"), X.sum)],
    }.items():
        monkeypatch.setattr(gpu, name, stand_in)
    monkeypatch.setattr(gpu_benchmarks, "ROUNDS", 1)
    monkeypatch.setattr(gpu_fits, "_PEERS", {"sklearn": ("a peer", regression)})
    cases = [case.shrunk() for case in gpu_benchmarks.cases()[:5]]
    with pytest.raises(ValueError, match="needs about"):
        gpu_benchmarks.measure([*cases, gpu_fits.CardCase("logistic", 10**12)], tmp_path / "r.json")
    found = load_results(tmp_path / "r.json")
    assert [case.name for case in found.cases] == [case.record(1).name for case in cases]
    peers = [entry for case in found.cases for entry in case.having("peer")]
    assert [entry.reached for entry in peers] == [True] * 3
    assert [target["case"] for target in gpu_check.judge(found)] == ["logistic on the card"]
    assert "softmax on the card" in run("bench", "--from", tmp_path / "r.json").out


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
        if name == "benchmarks":  # what it saved counts, even if it was cut short
            save_results(results(1.0), command[-1])
        return {"step": name, "outcome": "failed" if name == failing else "passed"}

    monkeypatch.setattr(sys, "argv", ["gpu_check", "--out", str(tmp_path)])
    monkeypatch.setenv("PYTHONPATH", "")  # so that it is put back
    monkeypatch.setattr(gpu_check, "run_step", run_step)
    monkeypatch.setattr(gpu_check, "card_name", lambda: "Some Card (80GB)")
    assert gpu_check.main() == status
    summary = json.loads((tmp_path / "some-card-80gb-check.txt").read_text())
    assert len(summary["targets"]) == 2
    assert [step["step"] for step in summary["steps"][:2]] == ["benchmarks", "tests"]
