import json
import os
import subprocess
import sys
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl

from tests import oracle
from wdbc_gd.bench import machine
from wdbc_gd.bench.cases import passes
from wdbc_gd.bench.cases.suites import Selection, parse_shape
from wdbc_gd.bench.measure import plain, run
from wdbc_gd.bench.measure.contest import Contestant, Field, extra_bytes
from wdbc_gd.bench.measure.run import time_in_turns
from wdbc_gd.bench.peers import arrays
from wdbc_gd.bench.results import Entry, load_results
from wdbc_kernels.cpu.runtime.private import thread_count
from wdbc_kernels.losses import LOSSES

ROOT = Path(__file__).parents[2]
ONE_PASS = ["bench", "--suite", "pass", "--shape", "300x30", "--dtype", "float64", "--rounds", "3"]


@pytest.mark.parametrize("loss", LOSSES)
def test_the_baseline_computes_the_loss_in_the_type_of_x(loss):
    X, y, _, w = oracle.make_rows(50, 7, np.float32)
    value, gradient = plain.two_products(np, loss, X, y, w[:-1].astype(np.float32))
    expected_value, expected = oracle.loss_grad(loss, X, y, None, np.append(w[:-1], 0))
    assert gradient.dtype == np.float32
    assert oracle.relative_error(gradient * (1 + (loss == "squared")), expected[:-1]) < 1e-5
    is_spared = loss in ("squared", "half_squared")  # `X.T @ (X @ w - y)` has no use for the value
    assert value == (None if is_spared else pytest.approx(expected_value, rel=1e-5))


def test_shapes_and_selections():
    assert parse_shape("1,000 x 30", "float64") == (1000, 30)
    assert parse_shape("240MBx30", "float32") == (2_000_000, 30)
    sweep = Selection(["pass"], ["all"], layouts=["C", "F"], shapes=["9x3", "9x3", "9x4"]).cases()
    assert len(sweep) == 9 * 2 * 2 * 2
    assert min(case.record(1).x_bytes for case in Selection(["large"]).cases()) >= 240e6
    (lasso,) = Selection(["fits"], matches=["lasso"]).cases()
    assert lasso.record(1).name == "fit lasso 500000x100"


@pytest.mark.parametrize("layout", "CF")
def test_generated_rows_have_the_layout_asked_for(layout):
    X, y, w = passes.random_rows(5, 3, "float32", layout)
    assert X.flags[f"{layout}_CONTIGUOUS"]
    assert (X.shape, X.dtype, y.dtype, w.dtype) == ((5, 3), *[np.float32] * 3)


def test_contestants_take_turns_and_finish_within_their_samples():
    log = []
    contestants = [
        Contestant(Entry(name, "reference"), partial(log.append, name), partial(log.append, "end"))
        for name in "ab"
    ]
    time_in_turns(contestants, rounds=3)
    assert [name for name, _ in groupby(each for each in log if each != "end")] == list("ababab")
    assert [name for name, _ in groupby(log)][1::2] == ["end"] * log.count("end")
    assert [len(each.entry.seconds) for each in contestants] == [3, 3]


def test_extra_memory_counts_a_temporary():
    assert extra_bytes(lambda: np.ones(5_000_000).sum()) == pytest.approx(40e6, rel=0.1)


def test_the_thread_count_holds_while_timing_and_no_longer():
    def counts():
        return {thread_count(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())}

    seen, before = [], thread_count()
    run.measure(passes.PassCase(9, 3), Field(["numpy"], False, 1), lambda _: seen.append(counts()))
    assert (seen, thread_count()) == ([{1}], before)


def test_a_run_is_printed_saved_and_comparable(command, tmp_path):
    saved = tmp_path / "run.json"
    backends = ["--backend", "numba", "--backend", "numpy"]
    status, printed, _ = command(*ONE_PASS, *backends, "--suite", "descent", "--save", saved)
    assert status == 0
    assert "vs NumPy" in printed
    assert "lab descent 10000 steps" in printed
    one_pass = load_results(saved).cases[0]
    assert [entry.name for entry in one_pass.having("ours")] == ["numba", "numpy"]
    assert {len(entry.seconds) for entry in one_pass.entries} == {3}
    assert str(tmp_path) not in saved.read_text()
    assert command("compare", saved, saved)[0] == 0


@pytest.mark.parametrize("factor", [1 + 1e-9, np.nan])
def test_a_wrong_result_is_never_timed(command, monkeypatch, tmp_path, factor):
    right = passes.Objective.__call__
    monkeypatch.setattr(
        passes.Objective, "__call__", lambda f, w: (right(f, w)[0], right(f, w)[1] * factor)
    )
    status, printed, errors = command(*ONE_PASS, "--backend", "numpy", "--save", tmp_path / "a")
    assert (status, printed, list(tmp_path.iterdir())) == (1, "", [])
    assert "300x30: numpy's gradient is off the reference" in errors


def test_a_peer_with_a_wrong_result_is_left_out(monkeypatch):
    monkeypatch.setattr(Field, "has_peer", lambda _, module: module == "torch")
    monkeypatch.setattr(arrays, "_torch", lambda *_: lambda: (None, np.ones(3)))
    with pytest.warns(UserWarning, match="PyTorch is left out.*off the reference"):
        contestants = passes.PassCase(9, 3).contestants(Field(["numpy"], True, 1))
    assert "peer" not in [each.entry.role for each in contestants]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--shape 300x30 --shape 1000000000000x1000", "8,080 TB of memory"),
        ("--shape 300", "ROWSxCOLUMNS"),
        ("--shape 0x30", "ROWSxCOLUMNS"),
        ("--loss hing", "unknown loss 'hing'"),
        ("--dtype float16", "unknown dtype"),
        ("--layout Z", "unknown layout"),
        ("--suite al", "unknown suite"),
        ("--backend tpu", "unknown backend"),
        ("--threads 0", "threads must be from 1"),
        ("--match lasso", "no case has 'lasso'"),
        ("--save absent/a.json", "no folder absent"),
        ("--from a.json --peers", "--peers does not go with it"),
        ("--from a.json --report a.json", "overwrite"),
        ("--strict", "--strict needs --against"),
        ("--tolerance 0", "--tolerance needs --against"),
        ("--against python --save a.json", "--save does not go with --against"),
        ("--against python --tolerance -1", "--tolerance must be"),
        ("--against absent/python", "needs a Python to run"),
        ("--contestant mine.py", "module:function"),
        ("--contestant absent_module:f", "No module named 'absent_module'"),
        ("--contestant math:pi", "not a function"),
        ("--contestant math:sin --suite descent", "add --suite pass"),
    ],
)
def test_mistakes_are_refused_before_any_work(command, monkeypatch, tmp_path, options, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(run, "measure", lambda *_: pytest.fail("a case was run"))
    status, _, errors = command("bench", *options.split())
    assert (status, errors.count("\n")) == (2, 1)
    assert cause in errors


CONTESTANTS = """
import numpy as np

def right(X, y, loss):
    def call(w):
        residual = X @ w - y
        return residual @ residual, 2 * residual @ X
    return call if loss == "squared" else None

def halved(X, y, loss):
    return lambda w: (right(X, y, "squared")(w)[0], (X @ w - y) @ X)

def no_value(X, y, loss):
    return lambda w: (None, right(X, y, "squared")(w)[1])

def never_cleared(X, y, loss):
    total = np.zeros(X.shape[1])
    def call(w):
        value, gradient = right(X, y, "squared")(w)
        return value, np.add(total, gradient, out=total)
    return call

def vandal(X, y, loss):
    X[:] = 0
    raise RuntimeError("no luck")
"""


def test_a_right_contestant_races_and_wrong_ones_are_named(command, monkeypatch, tmp_path):
    (tmp_path / "my_passes.py").write_text(CONTESTANTS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    wrong = ["vandal", "halved", "no_value", "never_cleared"]
    options = [f"--contestant=my_passes:{name}" for name in [*wrong, "right"]]
    options += ["--loss", "squared", "--loss", "huber", "--backend", "numpy", "--save", "a.json"]
    status, printed, errors = command(*ONE_PASS, *options)
    assert (status, "my_passes:right" in printed, "right is left out" in errors) == (0, True, False)
    assert [name for name in wrong if f"my_passes:{name} is left out" not in errors] == []
    raced = [[entry.name for entry in case.having("ours")] for case in load_results("a.json").cases]
    assert raced == [["numpy", "my_passes:right"], ["numpy"]]
    assert "my_passes:right" in command("compare", "a.json", "a.json")[1]


def test_quick_is_a_few_cases_in_few_rounds_without_the_reference_backend(command, monkeypatch):
    asked = []

    def record(cases, fields, rounds, _):
        asked.append((len(cases), "numpy" in fields[0].backends, rounds))
        return run.empty_results([])

    monkeypatch.setattr(run, "run", record)
    command("bench", "--quick")
    command("bench", "--quick", "--suite", "descent", "--backend", "numpy", "--rounds", "4")
    command("bench")
    assert asked == [(5, False, 8), (1, True, 4), (18, True, 15)]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc/stat")
@pytest.mark.parametrize(("own_seconds", "load"), [(3.0, 0.0), (0.5, 0.25)])
def test_other_work_is_told_from_our_own(command, monkeypatch, own_seconds, load):
    # In ten seconds, core 0 worked for two and lost one to the hypervisor. Core 1 is not ours.
    rate = os.sysconf("SC_CLK_TCK")
    ticks = " ".join(str(each * rate) for each in (1, 0, 1, 6, 1, 0, 0, 1, 0, 0))
    counts = iter(["cpu0 0 0 0 0 0 0 0 0 0 0", f"cpu  {ticks}\ncpu0 {ticks}\ncpu1 9999 0 0 0 0"])
    own, read = iter([(0,), (own_seconds,)]), machine._text
    monkeypatch.setattr(machine, "_text", lambda p: next(counts) if p == "/proc/stat" else read(p))
    monkeypatch.setattr(os, "times", lambda: next(own))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    _, printed, errors = command(*ONE_PASS, "--backend", "numpy", "--json")
    assert json.loads(printed)["other_load"] == load
    assert ("busy: other work took 25%" in errors) == bool(load)


def test_help_imports_nothing_heavy():
    arguments = [sys.executable, "-X", "importtime", "-m", "wdbc_gd", "bench", "--help"]
    log = subprocess.run(arguments, check=True, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"numba", "pandas", "sklearn", "matplotlib"}


def test_compare_reads_what_pytest_benchmark_saves(command, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # under it, nothing is timed
    case = "benchmarks/test_cases.py::test_shapes[numba-pass-squared-float64-C-300x30]"
    storage = [f"--benchmark-storage={tmp_path}", "--benchmark-save=old"]
    arguments = [sys.executable, "-m", "pytest", case, "-pno:cacheprovider", *storage]
    done = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    (saved,) = tmp_path.glob("*/0001_old.json")
    (measured,) = load_results(saved).cases
    stats = json.loads(saved.read_text())["benchmarks"][0]["stats"]
    assert measured.having("ours")[0].typical == stats["median"]
    assert {len(entry.seconds) for entry in measured.having("reference")} == {stats["rounds"]}
    assert command("compare", saved, saved)[0] == 0
