"""The parts of scripts/gpu_check.py that need no GPU."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from scripts import gpu_benchmarks, gpu_check, gpu_fits, gpu_peers
from tests.io.support import run
from wdbc_gd.bench.measure import gpu
from wdbc_gd.bench.measure.contest import Contestant
from wdbc_gd.bench.results import Entry, Machine, Measured, Results, load_results, save_results
from wdbc_kernels import costs

from .emulator import standing_in


def fit_results(job, entries):
    case = gpu_fits.CardCase(job, gpu_fits.plain(10)).record(1)
    return Results("", Machine("", "", 1), {}, [replace(case, entries=entries)])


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
    found = fit_results("logistic", entries)
    (target,) = gpu_check.judge(found)
    assert (target["found"], target["met"]) == (seconds / 2, met)
    assert gpu_check.rates(found) == {"upload_bytes_a_second": 100, "read_bytes_a_second": 2000}


def probe_results(ours, peer):
    return fit_results(
        "the probe",
        [
            Entry("read", "ceiling", "gpu", [2.0]),
            Entry("cupy", "ours", "gpu", [ours]),
            Entry("cupy, with the upload", "ours", "gpu", [ours + 40]),
            Entry("one pass", "reference", "gpu", [8.0], settings="30 classes"),
            Entry("slower", "peer", "gpu", [99.0]),
            Entry("faster", "peer", "gpu", [peer]),
        ],
    )


@pytest.mark.parametrize(("ours", "peer", "met"), [(2, 11, [True] * 2), (4, 19, [False] * 2)])
def test_the_probe_has_a_time_and_a_lead_to_meet(ours, peer, met):
    found = [
        (target["found"], target["met"]) for target in gpu_check.judge(probe_results(ours, peer))
    ]
    assert found == list(zip([ours, peer / ours], met, strict=True))


@pytest.fixture
def rates_file(monkeypatch, tmp_path):
    monkeypatch.setenv("WDBC_GPU_RATES", str(path := tmp_path / "config" / "gpu.json"))
    costs.rates.cache_clear()
    yield path
    costs.rates.cache_clear()


def test_auto_uses_the_measured_rates(emulator, monkeypatch, tmp_path, rates_file):
    def run_step(name, command, seconds):
        save_results(probe_results(2, 11), command[-1])
        return {"step": name, "outcome": "passed"}

    monkeypatch.setattr(sys, "argv", ["", "--out", str(tmp_path), "--only", "benchmarks"])
    monkeypatch.setenv("PYTHONPATH", "")  # so that it is put back
    monkeypatch.setattr(gpu_check, "run_step", run_step)
    monkeypatch.setattr(gpu_check, "card_name", lambda: "Some Card")
    assert gpu_check.main() == 0
    start, upload, one_pass = 1, 40, 1e-4 + 2 * 2 + 8
    assert costs.gpu_seconds(costs.Work(1, 30), 4000, False) == pytest.approx(
        start + upload + one_pass
    )


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        ('{"format": 1, "gpu": "Some Card", "rates": {"read_bytes_a_second": 3e12}}', 3e12),
        ('{"format": 2, "rates": {"read_bytes_a_second": 3e12}}', 300e9),
        ('{"format": 1, "rates": {"read_bytes_a_second": 0}}', 300e9),
        ('{"format": 1, "rates": {"read_bytes_a_second": "fast"}}', 300e9),
        ('{"format": 1, "ra', 300e9),
        ("[]", 300e9),
    ],
)
def test_only_sound_rates_are_read(rates_file, text, rate):
    rates_file.parent.mkdir()
    rates_file.write_text(text)
    assert costs.rates() == costs.Rates(read_bytes_a_second=rate)


def test_the_cases_run_and_each_is_saved_before_the_next(emulator, monkeypatch, tmp_path, capsys):
    def regression(loss, X, y, alphas, tol):
        for alpha in alphas:
            model = LinearRegression()
            if loss != "half_squared":
                model = LogisticRegression(C=1 / (alpha * len(y)), tol=tol, solver="newton-cg")
            yield model.fit(X.get().astype(float), y.get()).coef_, model.intercept_

    for name, stand_in in {
        "card_name": lambda: "Some Card",
        "free_bytes": lambda: 1 << 30,
        "synchronise": lambda: None,
        "upload": lambda *arrays: [*map(emulator.asarray, arrays)],
        "ceilings": lambda X, there: [Contestant(Entry("read", "ceiling", "gpu"), X.sum)],
    }.items():
        monkeypatch.setattr(gpu, name, stand_in)
    monkeypatch.setattr(gpu_benchmarks, "ROUNDS", 1)
    monkeypatch.setattr(gpu_fits, "PEERS", {"sklearn": ("a peer", regression)})
    small = {"probe": gpu_fits.embeddings(600, 6, 17), "other": gpu_fits.plain(600, 5)}
    cases = [
        replace(case, data=small["probe" if "probe" in case.job else "other"])
        for case in gpu_benchmarks.cases()
        if isinstance(case, gpu_fits.CardCase) and case.job != "words"
    ]
    too_large = gpu_fits.CardCase("logistic", gpu_fits.plain(10**12))
    assert gpu_benchmarks.measure([too_large, *cases], tmp_path / "r.json") == 1
    assert "is left out: logistic on the card needs about" in capsys.readouterr().err
    found = load_results(tmp_path / "r.json")
    assert [case.name for case in found.cases] == [case.record(1).name for case in cases]
    peers = [entry for case in found.cases for entry in case.having("peer")]
    assert [entry.reached for entry in peers] == [True] * 5
    judged = [target["case"] for target in gpu_check.judge(found)]
    assert judged == ["the probe on the card"] * 2 + ["logistic on the card"]
    assert "product_bytes_a_second" in gpu_check.rates(found)
    assert "softmax on the card" in run("bench", "--from", tmp_path / "r.json").out


def test_a_peer_that_runs_out_of_time_has_not_reached_the_gap(monkeypatch):
    monkeypatch.setattr(gpu, "synchronise", lambda: None)
    monkeypatch.setattr(gpu_peers, "_PATIENCE_SECONDS", -1)
    entry = Entry("slow", "peer")
    gap = lambda models: 0 if len(models) == 3 else np.inf  # noqa: E731
    assert gpu_peers.at_loosest(entry, lambda tol: iter("abc"), gap, 1e-6).call is None
    assert (entry.reached, entry.error, len(entry.seconds)) == (False, None, 1)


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
