"""The numba backend's own exp, log and log1p, against the C library's."""

import numpy as np
import pytest

from wdbc_kernels import define_loss, exp, get_backend, log, log1p, where

FUNCTIONS = [np.exp, np.log, np.log1p]
EDGES = [0.0, -0.0, 1, -1, -2, np.inf, -np.inf, np.nan]
MOST_ULPS = 4

pytestmark = [
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
    pytest.mark.parametrize("function", FUNCTIONS),
]


@define_loss()
def chosen_function(z, y, choice):
    return where(choice == 0, exp(y), where(choice == 1, log(y), log1p(y))), 0, 0


def on_numba(function, arguments):
    """Each is the loss of a block of one row, so no sum blurs it."""
    loss, y = chosen_function(choice=FUNCTIONS.index(function)), arguments[:1].copy()
    block, results = get_backend("numba").place(np.ones((1, 1), y.dtype), y), []
    for y[0] in arguments:
        results.append(block.loss_grad(loss, np.zeros(2))[0])
    return np.array(results)


def spread(dtype):
    """Every magnitude, both signs, the neighbours of ±1, and exp's range to beyond its ends."""
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    reach = 1.1 * np.log(float(info.max))
    sizes = 2 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 0.001, 1500)
    offsets = 2 ** rng.uniform(-info.nmant, 0, 500)
    ends = [info.max, info.smallest_normal, info.smallest_subnormal]
    parts = sizes, 1 + offsets, 1 - offsets, rng.uniform(0, 3, 1500), rng.uniform(0, reach, 1500)
    positive = np.concatenate([*parts, ends]).astype(dtype)
    return np.concatenate([positive, -positive])


@np.errstate(all="ignore")
def test_accuracy_over_the_whole_range(function, dtype):
    arguments = spread(dtype)
    expected = function(arguments.astype(np.longdouble)).astype(dtype)
    found, finite = on_numba(function, arguments), np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    np.testing.assert_array_max_ulp(found[finite].astype(dtype), expected[finite], MOST_ULPS)


@np.errstate(all="ignore")
def test_edge_cases(function, dtype):
    arguments = np.array(EDGES, dtype)
    found, expected = on_numba(function, arguments), function(arguments)
    np.testing.assert_allclose(found, expected, rtol=MOST_ULPS * np.finfo(dtype).eps, atol=0)
