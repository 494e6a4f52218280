"""The suites `real`, `classes` and `everyday`, on small invented data in place of each set."""

import contextlib
import ctypes
import gzip
import json
import math
import time
from dataclasses import replace

import numpy as np
import pytest
from numba.core import event
from scipy import sparse
from sklearn.utils import get_tags

from wdbc_gd import LinearClassifier
from wdbc_gd.bench.cases import race, real, real_data
from wdbc_gd.bench.cases.real_data import Package, RaceData, Sample
from wdbc_gd.bench.jobs import Method
from wdbc_gd.bench.measure.contest import WrongResultError
from wdbc_gd.bench.measure.effort import OutOfTime, Trial, loosest_tolerance, timed_within

LISTED = *real.CASES, *real.WITH_ERRORS, *real.CLASSES, *real.EVERYDAY
CASES = {case.problem.name: case for case in LISTED}
ROWS = 300
SEVERAL = "class", "indicators", "tags", "noise"  # targets with several outputs


def invent():
    rng = np.random.default_rng(0)
    numbers, codes = rng.standard_normal((ROWS, 4)), rng.integers(0, (2, 3), (ROWS, 2))
    noisy = numbers @ [1, -1, 0.5, 0] + codes[:, 1] + 2 * rng.standard_normal(ROWS)
    targets = dict.fromkeys(["praise", "shirt", "late"], np.sign(noisy))
    targets |= {
        "gene": noisy,
        "delay": noisy,
        "targets": noisy,
        "noise": numbers**2,
        "tags": np.sign(numbers + noisy[:, None]),
        "air time": np.exp(noisy / 3).round(),
        "class": np.digitize(noisy, [0, 2]),
        "indicators": np.eye(3)[codes[:, 1]] + 0.1 * numbers[:, :3] ** 2,
    }
    return Sample(numbers, targets, codes, (2, 3))


def with_one_category():
    sample = invent()
    return replace(sample, codes=sample.codes[:, 1:], levels=(3,))


def without_categories():
    return replace(invent(), codes=None, levels=())


def like_the_flights():
    """One destination has a single flight, which separates it."""
    rng, rows = np.random.default_rng(0), 1500
    numbers, codes = rng.standard_normal((rows, 7)), rng.integers(0, (3, 2, 4, 3, 4, 40), (rows, 6))
    codes[0, 2] = 4
    noisy = numbers[:, 0] + codes[:, 5] / 40 + rng.logistic(size=rows)
    targets = {"delay": noisy, "late": np.sign(noisy), "air time": rng.poisson(np.exp(noisy / 9))}
    names = *real_data.FLIGHT_NUMBERS, *real_data.FLIGHT_CATEGORIES
    return Sample(numbers, targets, codes, (3, 2, 5, 3, 4, 40), names)


INVENTED = RaceData("Invented", ROWS, 9, invent, "frame", 6)
OTHER_DATA = {"one-category": with_one_category, "one-row-of-a-frame": without_categories}
OTHER_DATA |= {case.problem.name: like_the_flights for case in real.WITH_ERRORS}


def small(name, **changes):
    case = CASES[name]
    problem = replace(case.problem, alpha=0.01 if case.problem.alpha else 0)
    data = replace(INVENTED, read=OTHER_DATA.get(name, invent), layout=case.data.layout)
    return replace(case, **{"data": data, "problem": problem} | changes)


@pytest.mark.filterwarnings("error:.* is left out")
@pytest.mark.parametrize("name", CASES)
def test_ours_and_scikit_learn_reach_the_same_optimum(name, field):
    if name == "imdb-tags" and not get_tags(LinearClassifier()).classifier_tags.multi_label:
        pytest.skip("the classifier takes one label a row")
    entries = [each.entry for each in small(name).contestants(field)]
    racing = [entry for entry in entries if entry.role in ("ours", "peer")]
    assert racing[0].name == "numpy"
    assert ("unit" in [entry.name for entry in entries]) == (CASES[name].target in SEVERAL)
    assert [entry.name for entry in racing if not entry.reached] == []


def test_every_form_has_the_same_columns():
    import pandas as pd

    sample = invent()
    expected = pd.get_dummies(sample.form("frame")).to_numpy(float)
    assert expected.shape == (ROWS, 9)
    for name in ("CSR", "CSC"):
        assert sample.form(name).format == name.lower()
        np.testing.assert_array_equal(sample.form(name).toarray(), expected)
    for name in "CF":
        assert sample.form(name).flags[f"{name}_CONTIGUOUS"]
        np.testing.assert_array_equal(sample.form(name), expected)
    np.testing.assert_array_equal(
        sparse.csr_array(sample.part(slice(9)).matrix).toarray(), expected[:9]
    )


def altered(method, change):
    def set_up(job, X):
        fit = method.set_up(job, X)
        return lambda tol: change(fit(tol))

    return method._replace(name="Odd", set_up=set_up)


def test_one_poor_model_on_a_path_is_enough_to_miss(field):
    def spoil(answer):
        answer.coef[50] *= 1.1
        return answer

    case = small("nci60-path", ours=[], peers=[altered(CASES["nci60-path"].reference, spoil)])
    odd = case.contestants(field)[0]
    assert (odd.entry.reached, odd.call, odd.entry.settings) == (False, None, "F, given up")


def test_a_search_with_wrong_scores_is_left_out(field):
    (peer,) = CASES["flights-cv"].peers
    odd = altered(peer, lambda answer: answer._replace(figures=answer.figures * 1.01))
    with pytest.warns(UserWarning, match="Odd is left out.*a figure of Odd"):
        small("flights-cv", ours=[], peers=[odd]).contestants(field)


@pytest.mark.parametrize("figure", [0, -1], ids=["an estimate", "an error"])
def test_a_table_that_differs_from_the_peers_stops_the_run(figure, field):
    def spoil(answer):
        answer.figures[figure] *= 1.0001
        return answer

    case = small("errors-logistic", reference=altered(CASES["errors-logistic"].reference, spoil))
    with pytest.raises(WrongResultError, match="figure of numpy is off the reference"):
        case.contestants(field)


def test_without_a_reference_a_poor_softmax_fit_is_not_taken_for_the_optimum(field):
    poor = altered(real.peers.NEWTON_CG, lambda answer: answer._replace(coef=answer.coef * 0.9))
    for ours in [], CASES["probe"].ours:
        entries = [
            each.entry for each in small("probe", ours=ours, peers=[poor]).contestants(field)
        ]
        assert [entry.reached for entry in entries if entry.role == "peer"] == [False]


def test_a_reference_that_is_not_the_optimum_stops_the_run(field):
    loose = altered(CASES["flights-ridge"].reference, lambda a: a._replace(coef=a.coef * 0.99))
    with pytest.raises(WrongResultError, match="reference optimum"):
        small("flights-ridge", reference=loose).contestants(field)


def test_a_peer_far_behind_the_fastest_is_interrupted(monkeypatch, field):
    monkeypatch.setattr(race, "_QUICK_SECONDS", 0.05)
    endless = Method("Endless", "sklearn", "C", lambda *_: lambda tol: time.sleep(3600), 1e-3)
    case = small("flights-ridge", ours=[], peers=[CASES["flights-ridge"].reference, endless])
    entry = case.contestants(field)[1].entry
    assert (entry.reached, entry.error, entry.settings) == (False, None, "C, tol=0.001, given up")
    assert entry.seconds[0] < race._PATIENCE_SECONDS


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

    assert loosest_tolerance(trial, start, 1e-6, patience=1).effort == loosest


def test_a_search_ends_when_it_is_slow_or_stuck():
    tried = []

    def slow(tol):
        tried.append(tol)
        return Trial(tol, 1e-3, -math.log10(tol))

    assert loosest_tolerance(slow, 0.1, 1e-6, patience=4).effort == 1e-4
    assert tried == [0.1, 3e-3, 1e-4]
    assert loosest_tolerance(lambda tol: Trial(tol, 1, 0.01), 0.1, 1e-6, patience=4).effort == 1e-12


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
    absent = replace(INVENTED, name="Lost", package=Package(lambda: None, "invent it"))
    cases = [small("imdb-l1", data=absent), small("flights-ridge", peers=[real.peers.RIDGE])]
    monkeypatch.setattr(real, "CASES", cases)
    monkeypatch.setattr(real, "WITH_ERRORS", [])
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


def test_the_table_counts_units(sample, write):
    from wdbc_gd.bench.report.tables import tables
    from wdbc_gd.bench.results import load_results

    entries = sample["cases"][3]["entries"]
    entries[0]["seconds"], entries[1]["seconds"] = [2.0], [10.0]
    entries.append({"name": "unit", "role": "reference", "seconds": [0.04]})
    table = tables(load_results(write("a.json", sample)))[1]
    assert [row[table.headings.index("units")] for row in table.rows] == ["50.0", "> 250"]


def test_compiling_is_timed_apart_and_does_not_use_up_the_limit():
    def compiling():
        with event.trigger_event("numba:compiler_lock"):
            with event.trigger_event("numba:compiler_lock"):
                pass
            time.sleep(0.3)

    _, seconds, compile_seconds = timed_within(compiling, 0.2)
    assert seconds < compile_seconds
    with pytest.raises(OutOfTime):
        timed_within(lambda: (compiling(), time.sleep(3600)), 0.2)
