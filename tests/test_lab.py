"""The lab's procedures. The expected figures are those of independent solutions of the lab."""

import hashlib
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import wdbc_gd
from tests.oracle import relative_error
from wdbc_gd import lab

pytestmark = pytest.mark.filterwarnings("error")

STABLE_LIMIT = "1.83389e-09"
# start, sigma, T, training loss, wrong of 300 in training, wrong of 260 in validation
TABLE = [
    (0, 1e-9, 0, 300, 154, 200),
    (0, 1e-9, 30, 251.010760796192, 154, 200),
    (0, 1e-9, 300, 209.149224592741, 24, 26),
    (0, 2e-9, 300, 7.649064023867e44, 146, 60),
    (1, 1e-9, 0, 1461169191.19165, 154, 200),
    (1, 1e-9, 300, 734611.217512566, 212, 220),
    (1, 2e-9, 300, 3.53726440921e52, 154, 200),
]


class Vec:
    """As much of the course's class as the lab relies on: a missing key of f means 0."""

    def __init__(self, labels, function):
        self.D, self.f = labels, function


class Mat(Vec):
    """D is a pair of sets, and f is keyed by (row, column)."""


@pytest.fixture(scope="module")
def train():
    return lab.read_training_data(lab.DATA / "train.data")


@pytest.fixture(scope="module")
def validate():
    return lab.read_training_data(lab.DATA / "validate.data")


@pytest.fixture
def small():
    """Aw − b = (−2, 0, 2), so the loss is 8 and the gradient 2Aᵀ(Aw − b) is (8, −4)."""
    A = pd.DataFrame([[1, 2], [0, 1], [3, 1]], index=["p", "q", "r"], columns=["x", "y"])
    return A, pd.Series({"p": 1, "q": -1, "r": 0}), pd.Series({"x": 1, "y": -1})


@pytest.mark.parametrize(
    ("name", "digest"),
    [("wdbc", "d606af411f3e5be8"), ("train", "24ed63eb47b02d1b"), ("validate", "bddd216c03921d48")],
)
def test_the_data_is_what_the_lab_hands_out(name, digest):
    assert hashlib.sha256((lab.DATA / f"{name}.data").read_bytes()).hexdigest().startswith(digest)


def test_reading_labels_rows_and_columns(train):
    A, b = train
    assert A.shape == (300, 30)
    assert list(A.columns[[0, 17, 29]]) == [
        "radius (mean)",
        "concave points (stderr)",
        "fractal dimension (worst)",
    ]
    assert (A.loc[842302, "radius (mean)"], A.loc[842302, "area (worst)"]) == (17.99, 2019)
    assert (b[842302], b[8510426]) == (1, -1)


@pytest.mark.parametrize(
    ("D", "columns"),
    [
        (["area(worst)", "radius (mean)", "area (worst)"], ["area (worst)", "radius (mean)"]),
        ({"area(worst)", "radius(mean)"}, ["radius (mean)", "area (worst)"]),
        ("concave points(stderr)", ["concave points (stderr)"]),
    ],
)
def test_d_picks_features_in_either_spelling(train, D, columns):
    A, _ = lab.read_training_data(lab.DATA / "train.data", D)
    pd.testing.assert_frame_equal(A, train[0][columns])


@pytest.mark.parametrize(("D", "message"), [({"girth"}, "D names 'girth'"), ([], "no feature")])
def test_d_must_name_features(D, message):
    with pytest.raises(ValueError, match=message):
        lab.read_training_data(lab.DATA / "train.data", D)


def assert_row(train, validate, w, expected, backend):
    assert lab.loss(*train, w, backend=backend) == pytest.approx(expected[0], rel=1e-11)
    assert lab.fraction_wrong(*train, w, backend=backend) == expected[1] / 300
    assert lab.fraction_wrong(*validate, w, backend=backend) == expected[2] / 260


@pytest.mark.parametrize("row", TABLE, ids=lambda row: str(row[:3]))
def test_the_table(backend_name, train, validate, row, recwarn):
    start, sigma, T, *expected = row
    w = lab.gradient_descent(*train, np.full(30, start), sigma, T, backend=backend_name)
    assert_row(train, validate, w, expected, backend_name)
    assert [STABLE_LIMIT in str(each.message) for each in recwarn] == [True] * (sigma == 2e-9)


def test_the_closed_form(backend_name, train, validate):
    w = wdbc_gd.least_squares(*train, backend=backend_name).coef
    assert_row(train, validate, w, (77.5005109640752, 14, 8), backend_name)


def test_small_example_by_hand(backend_name, small):
    assert lab.loss(*small, backend=backend_name) == 8
    assert lab.find_grad(*small, backend=backend_name).to_dict() == {"x": 8, "y": -4}
    stepped = lab.gradient_descent_step(*small, 1 / 32, backend=backend_name)
    assert stepped.to_dict() == {"x": 0.75, "y": -0.875}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_descent_equals_single_steps(backend_name, train, dtype):
    A, b = train[0].astype(dtype), train[1]
    w = start = np.ones(30)
    for _ in range(7):
        w = lab.gradient_descent_step(A, b, w, 1e-9, backend=backend_name)
    for every in (None, 3):
        found = lab.gradient_descent(A, b, start, 1e-9, 7, report_every=every, backend=backend_name)
        assert np.array_equal(found, w)
    assert (start == 1).all()


def test_a_descent_of_many_bursts_takes_every_step():
    w = lab.gradient_descent([[1.0]], [0.0], [1.0], 2.0**-18, 200_001, report_every=None)
    assert w == pytest.approx([(1 - 2.0**-17) ** 200_001], rel=1e-9)


def test_reports(train, small, capsys):
    lab.gradient_descent(*train, np.zeros(30), 1e-9, 310)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 10
    assert lines[0] == "step 30: loss 251.010761, fraction wrong 0.5133"
    assert lines[-1] == "step 300: loss 209.149225, fraction wrong 0.0800"
    lab.gradient_descent(*train, np.zeros(30), 1e-9, 60, report_every=None)
    lab.gradient_descent(*small, 1 / 32, 1, report_every=1)  # its b is not all ±1
    assert capsys.readouterr().out == "step 1: loss 5.90625\n"


def test_descent_that_overflows_returns_its_w(train):
    with pytest.warns(RuntimeWarning, match=STABLE_LIMIT) as caught:
        w = lab.gradient_descent(*train, np.zeros(30), 1.0, 100, report_every=None)
    assert [each.filename for each in caught] == [__file__]
    assert np.isnan([*w, lab.loss(*train, w), lab.fraction_wrong(*train, w)]).all()


@pytest.mark.parametrize("columns", [2, 1500])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_a_step_warns_only_above_the_limit(columns, stored):
    A, b, w = np.zeros((2, columns)), np.zeros(2), np.ones(columns)
    A[0, 0], A[1, 1] = 4, 1
    lab.gradient_descent_step(stored(A), b, w, 0.062, backend="numpy")
    with pytest.warns(RuntimeWarning, match=r"sigma = 0\.07 .* 0\.0625$"):
        assert lab.gradient_descent_step(stored(A), b, w, 0.07, backend="numpy")[0] < -1


def test_rounding_at_the_optimum_is_not_divergence():
    A = np.random.default_rng(0).standard_normal((20, 3))
    w = np.zeros(3)
    for _ in range(30):
        w = lab.gradient_descent(A, A @ [0.1, 0.2, 0.3], w, 0.01, 21, report_every=None)
    assert relative_error(w, [0.1, 0.2, 0.3]) < 1e-14


def test_signum():
    assert [lab.signum(u) for u in (0, -0.0, -1e-300, 7)] == [1, 1, -1, 1]
    assert lab.signum([0, -2]) == [1, -1]
    np.testing.assert_array_equal(lab.signum(np.array([-np.inf, 0, np.nan])), [-1, 1, np.nan])
    assert lab.signum(pd.Series({"a": -3, "b": 0})).to_dict() == {"a": -1, "b": 1}
    signs = lab.signum(Vec({"a", "b"}, {"a": -3}))
    assert (type(signs), signs.D, signs.f) == (Vec, {"a", "b"}, {"a": -1, "b": 1})


def test_pandas_objects_are_matched_by_label(small):
    A, b, w = small
    gradient = lab.find_grad(A, b[["r", "p", "q"]], w[["y", "x"]].rename("w"))
    pd.testing.assert_series_equal(gradient, pd.Series({"y": -4.0, "x": 8.0}, name="w"))
    gradient = lab.find_grad(A, b[::-1].to_frame(), w[::-1].to_frame("w"))
    pd.testing.assert_frame_equal(gradient, pd.DataFrame({"w": {"y": -4.0, "x": 8.0}}))


def test_the_courses_types_in_the_courses_spelling(train):
    A, b = train
    respelled = A.rename(columns=lambda name: name.replace(" (", "("))
    features = set(respelled.columns)
    entries = {key: value for key, value in respelled.stack().items() if value}
    b_vec = Vec(set(b.index), b.to_dict())
    for matrix in (Mat((set(A.index), features), entries), A):
        start = Vec(features, {})
        w = lab.gradient_descent(matrix, b_vec, start, 1e-9, 300, report_every=None)
        assert (type(w), w.D, set(w.f), start.f) == (Vec, features, features, {})
        assert lab.loss(A, b, w) == pytest.approx(209.149224592741, rel=1e-11)


def test_labels_that_count_from_zero_are_positions():
    A = np.diag(np.arange(12.0))
    gradient = lab.find_grad(A, np.zeros(12), Vec(set(range(12)), {10: 1}))
    assert gradient.f == dict.fromkeys(range(12), 0) | {10: 200}


def test_labels_of_mixed_types():
    A = Mat(({1, "one"}, {(0, 0), (0, 1)}), {(1, (0, 0)): 2, ("one", (0, 1)): 3})
    gradient = lab.find_grad(A, Vec({1, "one"}, {1: 1, "one": 2}), Vec({(0, 0), (0, 1)}, {}))
    assert gradient.f == {(0, 0): -4, (0, 1): -12}


@pytest.mark.parametrize("w", [[1, -1], (1, -1), np.array([1, -1]), np.array([[1], [-1]])], ids=str)
def test_plain_vectors_keep_their_type_and_shape(small, w):
    gradient = lab.find_grad(*small[:2], w)
    assert (type(gradient), np.shape(gradient)) == (type(w), np.shape(w))
    assert list(np.ravel(gradient)) == [8, -4]


def test_repeated_ids_are_fine_in_the_same_order(small):
    A, b, w = small
    assert lab.loss(A.set_axis([7, 7, 8]), b.set_axis([7, 7, 8]), w) == 8
    with pytest.raises(ValueError, match="A repeats the label 7"):
        lab.loss(A.set_axis([7, 7, 8]), b.set_axis([8, 7, 7]), w)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"b": pd.Series({"p": 1, "q": 1, "s": 1})}, "b has no entry for row 'r'"),
        ({"b": [1, 1]}, r"A has 3 rows, but the shape of b is \(2,\)"),
        ({"b": [1, np.nan, 1]}, "b contains NaN"),
        ({"w": pd.Series({"x": 1})}, "w has no entry for column 'y'"),
        ({"w": Vec({"x", "y", "z"}, {})}, "entry for 'z', which is not a column"),
        ({"w": Vec({"x", "y"}, {"z": 1})}, "entry for 'z', which is not in its D"),
        ({"w": [1, 2, 3]}, "A has 2 columns"),
        ({"w": ["a", "b"]}, "w must hold real numbers"),
        ({"A": np.ones((3, 2)), "w": Vec({"x", "y"}, {})}, "Give both labels"),
        ({"A": Mat(({"p", "q", "r"}, {"x", "y"}), {}), "w": [1, 1]}, "Give both labels"),
        ({"A": Vec({"p", "q"}, {})}, "A must be a matrix"),
        ({"A": np.ones((0, 2))}, "A has no rows"),
        ({"A": [[1, 2], [np.inf, 1], [3, 1]]}, "A contains inf, in row 1, column 0"),
        ({"sigma": -1e-9}, "sigma must be"),
        ({"sigma": np.nan}, "sigma must be"),
        ({"T": 2.5}, "T must be an integer"),
        ({"T": -1}, "T must be an integer"),
        ({"report_every": 0}, "report_every must be"),
        ({"backend": "abacus"}, "unknown backend"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_mistakes_are_named(small, change, message):
    arguments = dict(zip("Abw", small, strict=True)) | {"sigma": 0.01, "T": 1} | change
    with pytest.raises(ValueError, match=message):
        lab.gradient_descent(**arguments)


@pytest.mark.parametrize("function", [lab.loss, lab.find_grad, lab.fraction_wrong])
def test_nan_in_a_shows_even_at_zero(backend_name, function):
    with pytest.raises(ValueError, match="A contains NaN"):
        function([[1, np.nan]], [1], [0, 0], backend=backend_name)


def test_the_fraction_wrong_needs_signs(small):
    with pytest.raises(ValueError, match="b holds 0"):
        lab.fraction_wrong(*small)


def test_the_lab_needs_neither_scikit_learn_nor_matplotlib():
    code = "import sys, wdbc_gd.lab; print({'sklearn', 'matplotlib', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
