"""The suite `real`, on small invented data in place of each set."""

import contextlib
import ctypes
import gzip
import json
import math
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from wdbc_gd.bench.cases import real, real_data, real_race, suites
from wdbc_gd.bench.cases.real_data import RealSet, Sample
from wdbc_gd.bench.jobs import Method
from wdbc_gd.bench.measure.contest import Field, WrongResultError
from wdbc_gd.bench.measure.effort import OutOfTime, Trial, loosest_tolerance, timed_within

CASES = {case.problem.name: case for case in real.CASES}
ROWS = 300


def invent(_):
    rng = np.random.default_rng(0)
    numbers, codes = rng.standard_normal((ROWS, 4)), rng.integers(0, (2, 3), (ROWS, 2))
    noisy = numbers @ [1, -1, 0.5, 0] + codes[:, 1] + 2 * rng.standard_normal(ROWS)
    targets = dict.fromkeys(["praise", "shirt", "late"], np.sign(noisy))
    targets |= {
        "gene": noisy,
        "delay": noisy,
        "air time": np.exp(noisy / 3).round(),
        "class": np.digitize(noisy, [0, 2]),
        "indicators": np.eye(3)[codes[:, 1]] + 0.1 * numbers[:, :3] ** 2,
    }
    return Sample(numbers, targets, codes, (2, 3))


INVENTED = RealSet("Invented", ROWS, 9, "CSR", 20_000, lambda: Path(__file__), invent, "invent it")


def small(name, **changes):
    case = CASES[name]
    problem = replace(case.problem, alpha=0.01)
    return replace(case, **{"data": INVENTED, "problem": problem} | changes)


class OnlyScikitLearn(Field):
    """The other peers are slow to import. `pytest benchmarks` checks them."""

    def has_peer(self, module):
        return module == "sklearn"


FIELD = OnlyScikitLearn(["numpy"], True, 1)


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "wdbc-gd" / "real"


@pytest.mark.filterwarnings("error:.* is left out")
@pytest.mark.parametrize("name", CASES)
def test_ours_and_scikit_learn_reach_the_same_optimum(name):
    entries = [each.entry for each in small(name).contestants(FIELD)]
    racing = [entry for entry in entries if entry.role in ("ours", "peer")]
    assert racing[0].name == "numpy"
    assert [entry.name for entry in racing if not entry.reached] == []


def test_every_form_has_the_same_columns():
    import pandas as pd

    sample = invent(None)
    expected = pd.get_dummies(sample.form("frame")).to_numpy(float)
    assert expected.shape == (ROWS, 9)
    for name in ("CSR", "CSC"):
        assert sample.form(name).format == name.lower()
        np.testing.assert_array_equal(sample.form(name).toarray(), expected)
    for name in "CF":
        assert sample.form(name).flags[f"{name}_CONTIGUOUS"]
        np.testing.assert_array_equal(sample.form(name), expected)
    np.testing.assert_array_equal(sparse.csr_array(sample.every(7).matrix).toarray(), expected[::7])


def altered(method, change):
    def set_up(job, X):
        fit = method.set_up(job, X)
        return lambda tol: change(fit(tol))

    return method._replace(name="Odd", set_up=set_up)


def test_one_poor_model_on_a_path_is_enough_to_miss():
    def spoil(answer):
        answer.coef[50] *= 1.1
        return answer

    case = small("nci60-path", ours=[], peers=[altered(CASES["nci60-path"].reference, spoil)])
    odd = case.contestants(FIELD)[0]
    assert (odd.entry.reached, odd.call, odd.entry.settings) == (False, None, "F, given up")


def test_a_search_with_wrong_scores_is_left_out():
    (peer,) = CASES["flights-cv"].peers
    odd = altered(peer, lambda answer: answer._replace(held_out=answer.held_out * 1.01))
    with pytest.warns(UserWarning, match="Odd is left out.*held-out loss"):
        small("flights-cv", ours=[], peers=[odd]).contestants(FIELD)


def test_a_reference_that_is_not_the_optimum_stops_the_run():
    loose = altered(CASES["flights-ridge"].reference, lambda a: a._replace(coef=a.coef * 0.99))
    with pytest.raises(WrongResultError, match="reference optimum"):
        small("flights-ridge", reference=loose).contestants(FIELD)


def test_a_peer_far_behind_the_fastest_is_interrupted(monkeypatch):
    monkeypatch.setattr(real_race, "_QUICK_SECONDS", 0.05)
    endless = Method("Endless", "sklearn", "C", lambda *_: lambda tol: time.sleep(3600), 1e-3)
    case = small("flights-ridge", ours=[], peers=[CASES["flights-ridge"].reference, endless])
    entry = case.contestants(FIELD)[1].entry
    assert (entry.reached, entry.error, entry.settings) == (False, None, "C, tol=0.001, given up")
    assert entry.seconds[0] < real_race._PATIENCE_SECONDS


def test_the_time_limit_passes_a_library_that_catches_errors():
    def stubborn():
        with contextlib.suppress(Exception):
            time.sleep(3600)

    with pytest.raises(OutOfTime):
        timed_within(stubborn, 0.01)


@pytest.mark.filterwarnings("error")
def test_an_interruption_inside_compiled_code_is_no_failure(capsys):
    def wrapping():
        try:
            time.sleep(3600)
        except OutOfTime as error:
            raise SystemError("returned a result with an exception set") from error

    with pytest.raises(OutOfTime):
        timed_within(wrapping, 0.01)
    timed_within(ctypes.CFUNCTYPE(None)(lambda: time.sleep(3600)), 0.01)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("start", [1.0, 1e-4, 1e-12])
@pytest.mark.parametrize("loosest", [3.0, 1e-2, 3e-5, 1e-9])
def test_the_loosest_tolerance_is_found_from_any_start(power, start, loosest):
    def trial(tol):
        return Trial(tol, 0.9e-6 * (tol / loosest) ** power, 0.01)

    assert loosest_tolerance(trial, start, 1e-6, patience=1).tol == loosest


def test_a_search_ends_when_it_is_slow_or_stuck():
    tried = []

    def slow(tol):
        tried.append(tol)
        return Trial(tol, 1e-3, -math.log10(tol))

    assert loosest_tolerance(slow, 0.1, 1e-6, patience=4).tol == 1e-4
    assert tried == [0.1, 3e-3, 1e-4]
    assert loosest_tolerance(lambda tol: Trial(tol, 1, 0.01), 0.1, 1e-6, patience=4).tol == 1e-12


def test_the_cache_survives_damage_and_holds_no_pickles(cache):
    def value(number):
        return real_data.cached("a", lambda: {"x": np.array([number])})["x"][0]

    assert [value(1), value(2)] == [1, 1]
    (cache / "a.npz").write_bytes((cache / "a.npz").read_bytes()[:50])
    assert value(3) == 3
    np.savez(cache / "a.npz", x=np.array([{}]))
    assert value(4) == 4


def test_absent_or_other_data_says_how_to_get_it(command, monkeypatch, tmp_path):
    monkeypatch.setenv("WDBC_FASHION_MNIST", str(tmp_path))
    arguments = ["bench", "--suite", "real", "--match", "fashion-logistic"]
    status, _, errors = command(*arguments)
    assert (status, "not installed" in errors, "make real-data" in errors) == (2, True, True)
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16 + 2 * 784)))
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8 + 2)))
    real_data.load.cache_clear()
    status, _, errors = command(*arguments)
    assert (status, "shape (2, 784)" in errors, "make real-data" in errors) == (2, True, True)


def test_a_run_skips_absent_data_and_shows_the_lead(command, monkeypatch, tmp_path):
    absent = replace(INVENTED, name="Lost", locate=lambda: None)
    cases = [small("imdb-l1", data=absent), small("flights-ridge", peers=[real.peers.ridge("C")])]
    monkeypatch.setattr(suites, "REAL_CASES", cases)
    options = "--suite real --peers --backend numpy --rounds 1 --save"
    status, printed, errors = command("bench", *options.split(), tmp_path / "real.json")
    assert (status, "Lost is not installed: invent it" in errors) == (0, True)
    assert "against the fastest peer" in printed
    (case,) = json.loads((tmp_path / "real.json").read_text())["cases"]
    assert (case["name"], case["data_set"]) == ("flights-ridge", "Invented")


@pytest.mark.parametrize(
    ("ours", "peer", "lead"),
    [(True, True, "0.25×"), (False, True, "< 0.25×"), (True, False, "> 0.25×"), (False, False, "")],
)
def test_the_table_shows_losses_and_bounds(sample, write, ours, peer, lead):
    from wdbc_gd.bench.report.tables import tables
    from wdbc_gd.bench.results import load_results

    case = sample["cases"][3]
    case["data_set"] = "Invented"
    case["entries"][0].update(seconds=[40.0], reached=ours)
    case["entries"][1].update(reached=peer)
    table = tables(load_results(write("a.json", sample)))[-1]
    assert dict(zip(table.headings, table.rows[0], strict=True))["lead"] == lead
