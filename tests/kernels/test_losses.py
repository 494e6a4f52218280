"""The formulas of the losses, and what `define_loss` accepts."""

import math
import pickle

import numpy as np
import pytest
from scipy import optimize

from tests import oracle
from tests.oracle import make_rows, relative_error
from wdbc_gd import Objective
from wdbc_kernels import define_loss, exp, huber, where
from wdbc_kernels.losses import LOSSES, get_loss
from wdbc_kernels.losses.terms import loss_terms

SCORES = np.linspace(-4, 4, 41) + 0.013  # clear of every kink
every_label = pytest.mark.parametrize("label", [-1.0, 1.0])


@define_loss(margin=False, smooth=True)
def poisson(z, y):
    mean = exp(z)
    return mean - y * z, mean - y, mean


@define_loss(smooth=False, positive=["share"])
def pinball(z, y, share):
    slope = where(z < y, -share, 1 - share)
    return slope * (z - y), slope, 0


def terms(loss, z, label):
    return np.array(loss_terms(loss, np.asarray(z, float), np.full(len(z), label)))


@every_label
@pytest.mark.parametrize("name", list(oracle.TERMS))
def test_formulas_match_the_manual_even_at_the_kinks(name, label):
    z = np.append(SCORES, [-2, -1, 0, 1, 2])
    expected = np.array(oracle.TERMS[name](z, label))
    assert terms(get_loss(name), z, label) == pytest.approx(expected, rel=1e-14, abs=0)


@every_label
@pytest.mark.parametrize("loss", [*LOSSES.values(), huber(delta=2.5)], ids=repr)
def test_slope_and_curvature_are_the_derivatives(loss, label):
    step = 1e-6
    rise = terms(loss, SCORES + step, label) - terms(loss, SCORES - step, label)
    assert terms(loss, SCORES, label)[1:] == pytest.approx(rise[:2] / (2 * step), abs=1e-7)


@pytest.mark.parametrize("loss", list(LOSSES.values()), ids=repr)
def test_a_loss_is_called_smooth_if_its_slope_never_jumps(loss):
    kinks = np.array([-1.0, 0.0, 1.0, 2.0])
    jumps = terms(loss, kinks + 1e-9, 1.0)[1] - terms(loss, kinks - 1e-9, 1.0)[1]
    assert loss.smooth == (abs(jumps).max() < 1e-6)


@pytest.mark.parametrize("loss", list(LOSSES.values()), ids=repr)
def test_only_losses_of_the_residual_take_any_target(loss):
    shifted = terms(loss, SCORES + 3, 4.0)
    assert loss.margin != np.allclose(shifted, terms(loss, SCORES, 1.0))


@pytest.mark.parametrize("power", [-3, -1, 0, 1, 2, 5, 6.0])
def test_whole_powers(power):
    loss = define_loss()(lambda z, y: (z**power, 0, 0))
    assert terms(loss, SCORES, 0.0)[0] == pytest.approx(SCORES**power, rel=1e-14)


def test_numpy_scalars_and_conditions_count_as_numbers():
    loss = define_loss()(lambda z, y: (np.float32(2) * z, (z > 0) + (z > 1), np.int64(3) < z))
    assert terms(loss, [0.5, 4], 0.0).tolist() == [[1, 8], [1, 2], [0, 1]]


def test_the_two_zeros_stay_apart():
    loss = define_loss()(lambda z, y: (z / 0.0, z / -0.0, 0))
    assert terms(loss, [1], 0.0)[:2, 0].tolist() == [np.inf, -np.inf]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda z, y: (z if z > 0 else 0, 0, 0), r"use where\("),
        (lambda z, y: (max(z, 0), 0, 0), r"use where\("),
        (lambda z, y: (where(0 < z < 1, z, 0), 0, 0), r"use where\("),
        (lambda z, y: (math.exp(z), 0, 0), "from wdbc_kernels"),
        (lambda z, y: (np.exp(z), 0, 0), "from wdbc_kernels"),
        (lambda z, y: (np.maximum(z, 0), 0, 0), "from wdbc_kernels"),
        (lambda z, y: (np.where(z > 0, z, 0), 0, 0), "where"),
        (lambda z, y: (z**0.5, 0, 0), "whole number"),
        (lambda z, y: (z**y, 0, 0), "whole number"),
        (lambda z, y: (2**z, 0, 0), "whole number"),
        (lambda z, y: (where(z, 1, 0), 0, 0), "needs a condition"),
        (lambda z, y: (z + "1", 0, 0), "numbers, not str"),
        (lambda z, y: (z - y) ** 2, "three things"),
        (lambda z, y: (z, 1), "three things"),
        (lambda z: (z, 1, 0), "the score z and the target y"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_traced_is_explained(function, message):
    with pytest.raises(TypeError, match=message):
        define_loss()(function)


def test_positive_must_name_parameters():
    with pytest.raises(TypeError, match="no parameter 'witdh'"):
        define_loss(positive=["witdh"])(lambda z, y, width=1.0: (z / width, 1 / width, 0))


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"delta": 0}, ValueError, "delta of loss huber must be above 0"),
        ({"delta": np.nan}, ValueError, "must be a finite number"),
        ({"delta": "1"}, ValueError, "must be a finite number"),
        ({"epsilon": 1}, TypeError, "no parameter 'epsilon'; it has: delta"),
    ],
)
def test_bad_parameters_are_named(settings, error, message):
    with pytest.raises(error, match=message):
        huber(**settings)


def test_a_parameter_without_a_default_must_be_set():
    with pytest.raises(ValueError, match=r"write pinball\(share=\.\.\.\)"):
        get_loss(pinball)
    assert terms(get_loss(pinball(share=0.25)), [-4, 4], 0.0)[0].tolist() == [1, 3]


def test_setting_a_parameter_makes_a_new_loss_on_the_same_code():
    wide = huber(delta=2)
    assert (repr(wide), repr(huber)) == ("huber(delta=2.0)", "huber(delta=1.0)")
    assert wide.formula.digest == huber.formula.digest
    assert pickle.loads(pickle.dumps(wide)) == wide


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
@pytest.mark.parametrize("layout", ["C", "csr"])
def test_poisson_runs_on_every_backend(backend_name, dtype, tolerance, layout):
    X, _, _, w = make_rows(70, 5, dtype, layout)
    counts, z = np.arange(70) % 4, oracle.dense(X) @ w[:-1]
    value, gradient = Objective(X, counts, loss=poisson, backend=backend_name)(w[:-1])
    assert relative_error(value, np.sum(np.exp(z) - counts * z)) < tolerance
    assert relative_error(gradient, oracle.dense(X).T @ (np.exp(z) - counts)) < tolerance


def test_poisson_regression_finds_the_mean_of_each_group(backend_name):
    groups = np.repeat(np.eye(2), 3, axis=0)
    f = Objective(groups, [0, 1, 2, 4, 4, 7], loss=poisson, backend=backend_name)
    found = optimize.minimize(f, np.zeros(2), jac=True, tol=1e-9)
    assert np.exp(found.x) == pytest.approx([1, 5], rel=1e-6)
