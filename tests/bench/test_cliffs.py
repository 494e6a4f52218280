import time
from dataclasses import replace

import pytest

from wdbc_gd.bench.cases import cliffs, ours, suites
from wdbc_gd.bench.report.tables import tables
from wdbc_gd.bench.results import Entry, load_results


@pytest.mark.parametrize("sweep", cliffs.SWEEPS, ids=lambda sweep: sweep.record(1).name)
def test_a_sweep_doubles_its_side(sweep, field, monkeypatch):
    class Recorder:
        def __init__(self, problem, backend):
            self.alpha = problem.alpha

        def fit(self, X, y):
            categories = X.select_dtypes("category") if hasattr(X, "iloc") else {}
            sides = {"rows": len(y), "columns": X.shape[1], "classes": len(set(y.tolist()))}
            sides["levels"] = max((len(X[name].cat.categories) for name in categories), default=0)
            sides["entries"] = (
                X.data.sum() ** 2 if hasattr(X, "nnz") else 0
            )  # they have unit length
            seen.append((sides | {"1/alpha": 1 / self.alpha if self.alpha else 0})[sweep.side])
            raise cliffs.OutOfTime

    seen = []
    monkeypatch.setattr(ours, "estimator", Recorder)
    for power in sweep.powers[:2]:
        replace(sweep, powers=[power]).contestants(field)
    assert seen[1] == pytest.approx(2 * seen[0])


def test_a_fit_that_takes_too_long_ends_its_sweep(field, monkeypatch):
    monkeypatch.setattr(cliffs, "_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr("wdbc_gd.LinearClassifier.fit", lambda *_: time.sleep(3600))
    (step,) = cliffs.SWEEPS[0].contestants(field)
    assert (step.call, step.entry.reached, step.entry.seconds) == (None, False, [0.01])


def test_a_sweep_is_run_saved_and_shown(command, monkeypatch, tmp_path):
    monkeypatch.setattr(suites, "SWEEPS", [replace(cliffs.SWEEPS[0], powers=(10, 11))])
    saved, options = tmp_path / "a.json", "--suite cliffs --backend numpy --rounds 2 --save"
    status, printed, _ = command("bench", *options.split(), saved)
    assert (status, "of 2 steps" in printed) == (0, True)
    entries = load_results(saved).cases[0].entries
    assert [(each.name, each.reached) for each in entries] == [
        ("numpy 1,024", True),
        ("numpy 2,048", True),
    ]


def test_only_steps_that_outgrow_the_work_are_flagged(sample_path):
    steps = [  # the entry, its seconds, its megabytes, and the flag
        ("numba 1", 1, 0.01, ""),
        ("numba 2", 3.9, 3, ""),
        ("numba 4", 16, 10, "time"),
        ("numba 8", 11, 41, "memory"),
        ("numba 16", 7, 41, "smaller is slower"),
        ("numba 32", 10, 0, "unproved"),
        ("cupy 1", 1, 900, ""),
    ]
    results = load_results(sample_path)
    results.cases = [sweep := cliffs.SWEEPS[0].record(1)]
    sweep.entries = [
        Entry(name, "ours", "cpu", [seconds], reached=flag != "unproved", extra_bytes=size * 1e6)
        for name, seconds, size, flag in steps
    ]
    (table,) = tables(results)
    assert [row[-1] for row in table.rows] == [flag for *_, flag in steps]
    assert table.notes[-1] == "Cliffs: 4 of 7 steps."
