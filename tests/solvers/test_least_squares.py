from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from tests.oracle import relative_error, with_ones
from wdbc_gd import LinearRegressor, least_squares
from wdbc_kernels.cpu.dense.block import DenseBlock

from .optima import diabetes, noisy_data


def exact(X, y):
    """The normal equations in rational arithmetic."""
    columns = np.vectorize(Fraction, otypes=[object])(np.column_stack([X, y]))
    system = (columns.T @ columns)[:-1]
    for pivot in range(len(system)):
        row = system[pivot] / system[pivot, pivot]
        system = system - np.outer(system[:, pivot], row)
        system[pivot] = row
    return system[:, -1].astype(float)


def hard_problem(name):
    """Powers of x without the constant, and y: the shapes of NIST's hardest problems."""
    rng = np.random.default_rng(0)
    x, degree, noise = {
        "exact quintic": (np.arange(21.0), 5, 0),
        "noisy quintic": (np.arange(21.0), 5, 2e7),
        "large quadratic": (np.arange(1, 41) * 1.5e5, 2, 1e3),
        "tenth degree": (rng.uniform(-9, -3, 82), 10, 1e3),
        "years": (np.arange(1947.0, 1963.0), 3, 10),
    }[name]
    X = x[:, None] ** np.arange(1, degree + 1)
    return X, 1 + X.sum(axis=1) + noise * rng.standard_normal(len(x))


@pytest.mark.parametrize(
    "name", ["exact quintic", "noisy quintic", "large quadratic", "tenth degree", "years"]
)
def test_ill_conditioned_problems_keep_every_digit(name):
    X, y = hard_problem(name)
    expected = pytest.approx(exact(with_ones(X), y), rel=1e-13, abs=0)
    assert least_squares(with_ones(X), y).coef == expected
    centred = least_squares(X, y, intercept=True)
    assert np.append(centred.coef, centred.intercept) == expected
    assert centred.rank == X.shape[1]


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("ridge", [0, 30.0])
def test_ridge_and_weights_match_scikit_learn(backend_name, intercept, ridge):
    X, y = (part[:80] for part in diabetes())
    weights = np.arange(80) % 4 * 0.7
    expected = Ridge(ridge, fit_intercept=intercept, solver="svd").fit(X, y, weights)
    found = least_squares(
        X, y, ridge=ridge, sample_weight=weights, intercept=intercept, backend=backend_name
    )
    assert found.coef == pytest.approx(expected.coef_, rel=1e-9)
    assert found.intercept == pytest.approx(expected.intercept_, rel=1e-9)
    squares = weights @ (expected.predict(X) - y) ** 2 + ridge * expected.coef_ @ expected.coef_
    assert (found.objective, found.rank) == (pytest.approx(squares), 10)


def singular(kind):
    X, y = noisy_data("squared", 40, 4)
    X = X * [1, 10, 0.1, 100]
    extra = {
        "duplicate": X[:, :2],
        "collinear": X[:, :3] @ [0.3, 2, -7],
        "constant": np.full((40, 2), [0.1, 3]),
        "constant to rounding": np.where(X[:, 0] > 0, 0.1 + 0.2, 0.3),
        "zero": np.zeros(40),
        "one-hot": np.eye(3)[np.arange(40) % 3],
        "wide": np.random.default_rng(1).standard_normal((40, 3000)),
    }[kind]
    return np.column_stack([X, extra]), y


@pytest.mark.parametrize(
    "kind",
    ["duplicate", "collinear", "constant", "constant to rounding", "zero", "one-hot", "wide"],
)
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_singular_problems_give_the_least_norm_and_the_rank(kind, intercept, layout):
    X, y = singular(kind)
    expected, _, rank, _ = np.linalg.lstsq(X - intercept * X.mean(axis=0), y, rcond=1e-11)
    found = least_squares(layout(X), y, intercept=intercept)
    assert relative_error(found.coef, expected) < 1e-9
    assert found.intercept == pytest.approx(intercept * (y - X @ expected).mean())
    assert found.rank == rank


@pytest.mark.parametrize("kind", ["duplicate", "wide"])
@pytest.mark.parametrize("ridge", [1e-12, 1.0])
def test_ridge_reports_the_rank_of_the_columns(kind, ridge):
    X, y = singular(kind)
    found = least_squares(X, y, ridge=ridge)
    U, values, directions = np.linalg.svd(X, full_matrices=False)
    shrunk = np.where(values > 1e-9, values / (values**2 + ridge), 0)
    assert relative_error(found.coef, (y @ U * shrunk) @ directions) < 1e-8
    assert found.rank == np.linalg.matrix_rank(X)


@pytest.mark.parametrize("ridge", [1e-12, 1e-4, 10.0])
@pytest.mark.parametrize("copies", [0, 3])
def test_a_wide_ridge_matches_the_singular_values(ridge, copies):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((30, 200)) * np.geomspace(0.1, 10, 200) + 50, rng.normal(size=30)
    X[:copies], y[:copies] = X[3], y[3]
    U, values, directions = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    shrunk = (values > 1e-8) * values / (values**2 + ridge)
    found = least_squares(X, y, ridge=ridge, intercept=True)
    assert relative_error(found.coef, (y @ U * shrunk) @ directions) < 1e-11
    assert (found.rank, found.stop) == (29 - copies, "converged")


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("kind", ["independent", "copies", "empty", "weightless", "nearly copies"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_wide_rows_give_the_least_norm_and_the_rank(kind, intercept, layout):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(3, 1, (20, 90)), rng.normal(size=20), rng.uniform(0.1, 9, 20)
    X[:3] = {"copies": X[3], "empty": 0, "nearly copies": X[3] + 1e-6 * X[:3]}.get(kind, X[:3])
    weights[:3] *= kind != "weightless"
    roots, mean = np.sqrt(weights), partial(np.average, axis=0, weights=weights)
    centred = (X - intercept * mean(X)) * roots[:, None], (y - intercept * mean(y)) * roots
    expected, _, rank, _ = np.linalg.lstsq(*centred, rcond=1e-12)
    found = least_squares(layout(X), y, sample_weight=weights, intercept=intercept)
    assert relative_error(found.coef, expected) < (1e-7 if kind == "nearly copies" else 1e-12)
    assert (found.rank, found.stop) == (rank, "converged")


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("apart", [1, 1e-7, 0])
def test_a_wide_ridge_on_standardised_columns_has_a_closed_form(layout, apart):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 3000)) * (rng.random((20, 3000)) < 0.5), rng.normal(size=20)
    X[0] = X[1] + apart * X[0]
    X *= np.geomspace(1e-3, 1e3, 3000)
    scales = np.where(X.any(axis=0), X.std(axis=0), 1)
    expected = Ridge(2, solver="svd").fit(X / scales, y)
    model = LinearRegressor(alpha=0.1, standardize=True).fit(layout(X), y)
    assert relative_error(model.coef_ * scales, expected.coef_) < 1e-9
    assert (model.solution_.solver, model.solution_.stop) == ("closed form", "converged")


def test_every_backend_takes_the_products_of_wide_rows(backend_name):
    X, y = noisy_data("squared", 9, 40)
    found = least_squares(X, y, backend=backend_name)
    assert relative_error(found.coef, np.linalg.pinv(X) @ y) < 1e-12


def test_one_row_and_no_information():
    assert least_squares([[3.0, 4.0]], [5.0]).coef == pytest.approx([0.6, 0.8])
    level = least_squares([[3.0, 4.0]], [5.0], intercept=True)
    assert (list(level.coef), level.intercept, level.rank) == ([0, 0], 5, 0)
    assert least_squares(np.zeros((3, 2)), np.ones(3)).rank == 0


def test_many_float32_rows_keep_a_faint_direction():
    X, _ = noisy_data("squared", 400_000, 3)
    X[:, 2] = X[:, 0] + 1e-5 * X[:, 2]
    X = X.astype(np.float32)
    found = least_squares(X, X @ np.array([5.0, 1.0, -3.0]))
    assert (found.coef, found.rank) == (pytest.approx([5, 1, -3], rel=1e-8), 3)


def test_the_regressor_keeps_a_column_that_is_mostly_offset():
    X, _ = noisy_data("squared", 100, 2)
    X += [0, 1e9]
    y = X @ [2.0, 3.0] - 3e9
    assert LinearRegressor().fit(X, y).coef_ == pytest.approx(exact(with_ones(X), y)[:2], rel=1e-7)


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        ([[1.0], [np.nan]], {}, "NaN, in row 1, column 0"),
        ([[1.0], [np.inf]], {"intercept": True}, "inf, in row 1, column 0"),
        ([[1.0], [1e300]], {}, "too large"),
        ([[1.0], [2.0]], {"ridge": -1}, "ridge must be"),
        ([[1.0], [2.0]], {"sample_weight": [0, 0]}, "weight is zero"),
    ],
)
def test_bad_input_names_its_cause(X, settings, message):
    with pytest.raises(ValueError, match=message):
        least_squares(X, [1.0, 2.0], **settings)


def test_a_factor_that_cannot_fit_is_refused():
    with pytest.raises(ValueError, match=r"320\.0 GB.*LinearRegressor"):
        least_squares(sparse.eye_array(200_000), np.ones(200_000))


def large_ridge(kind):
    """X, y and weights, large enough for a Gram matrix from float32."""
    X, y = noisy_data("squared", 5000, 450)
    weights = np.arange(len(y)) % 3 * (1e-50 if kind == "light" else 1.0)
    if kind in ("dependent", "nearly dependent"):
        X[:, 0] = X[:, 1] + (kind != "dependent") * 1e-4 * X[:, 0]
    changed = {
        "offset": lambda: X * np.geomspace(1e-2, 1e3, 450) + 1e4,
        "Fortran": lambda: np.asfortranarray(X, np.float32),
        "bytes": lambda: (X * 20 + 128).astype(np.uint8),
        "huge": lambda: X * 1e25,
        "indicators": lambda: np.eye(450)[np.arange(len(y)) % 450],
    }
    return changed.get(kind, lambda: X)(), y, weights


@pytest.mark.parametrize(
    ("kind", "precisions", "rank"),
    [
        ("offset", [32], 450),
        ("Fortran", [32], 450),
        ("bytes", [32], 450),
        ("huge", [32, 64], 450),
        ("nearly dependent", [32, 64], 450),
        ("dependent", [32, 64], 449),
        ("light", [64], 450),
        ("indicators", [64], 299),
    ],
)
def test_a_large_ridge_uses_float32_only_where_it_loses_nothing(
    kind, precisions, rank, monkeypatch
):
    used, original = [], DenseBlock._hessian

    def noted(block, *arguments):
        used.append(np.finfo(arguments[-1]).bits)
        return original(block, *arguments)

    monkeypatch.setattr(DenseBlock, "_hessian", noted)
    X, y, weights = large_ridge(kind)
    model = LinearRegressor(alpha=0.01, backend="numba").fit(X, y, weights)
    shares = weights / weights.sum()
    expected = Ridge(0.01).fit(X.astype(float), y, shares)
    assert relative_error(model.coef_, expected.coef_) < 1e-8
    assert (used, model.solution_.rank, model.solution_.converged) == (precisions, rank, True)
