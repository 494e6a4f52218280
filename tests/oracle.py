"""The losses and their sums, written apart from the code under test, and data to try them on."""

import numpy as np
from scipy import sparse, special

# name: (value, slope, curvature), from the table in the manual; huber has delta = 1
TERMS = {
    "squared": lambda z, y: ((z - y) ** 2, 2 * (z - y), 2 + 0 * z),
    "half_squared": lambda z, y: ((z - y) ** 2 / 2, z - y, 1 + 0 * z),
    "absolute": lambda z, y: (np.abs(z - y), np.sign(z - y), 0 * z),
    "huber": lambda z, y: (special.huber(1, z - y), np.clip(z - y, -1, 1), 1.0 * (abs(z - y) <= 1)),
    "hinge": lambda z, y: (np.maximum(0, 1 - y * z), -y * (y * z < 1), 0 * z),
    "squared_hinge": lambda z, y: (
        np.maximum(0, 1 - y * z) ** 2,
        -2 * y * np.maximum(0, 1 - y * z),
        2.0 * (y * z < 1),
    ),
    "perceptron": lambda z, y: (np.maximum(0, -y * z), -y * (y * z <= 0), 0 * z),
    "exponential": lambda z, y: (np.exp(-y * z), -y * np.exp(-y * z), np.exp(-y * z)),
    "logistic": lambda z, y: (
        np.logaddexp(0, -y * z),
        -y * special.expit(-y * z),
        special.expit(z) * special.expit(-z),
    ),
}


def dense(X):
    return (X.toarray() if sparse.issparse(X) else np.asarray(X)).astype(np.float64)


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def row_terms(loss, X, y, weights, w):
    terms = TERMS[loss](with_ones(dense(X)) @ w, np.asarray(y, dtype=np.float64))
    return terms if weights is None else [weights * term for term in terms]


def loss_grad(loss, X, y, weights, w):
    values, slopes, _ = row_terms(loss, X, y, weights, w)
    return values.sum(), with_ones(dense(X)).T @ slopes


def hessian(loss, X, y, weights, w, center):
    centred = with_ones(dense(X) - center)
    return centred.T @ (row_terms(loss, X, y, weights, w)[2][:, None] * centred)


def relative_error(found, expected):
    """‖found − expected‖ / ‖expected‖; inf for a NaN, so that it never passes."""
    error = np.linalg.norm(np.subtract(found, expected)) / (np.linalg.norm(expected) or 1)
    return error if np.isfinite(error) else np.inf


def make_rows(rows, columns, dtype=np.float64, layout="C", weighted=False, seed=0):
    """X in the layout "C", "F" or "csr"; labels of ±1; weights or None; w with its intercept."""
    rng = np.random.default_rng([seed, rows, columns])
    X = (rng.standard_normal((rows, columns)) + 0.3).astype(dtype)
    if layout == "csr":
        X = sparse.csr_array(X * (rng.random(X.shape) < 0.4))
    else:
        X = np.asarray(X, order=layout)
    y = rng.choice([-1.0, 1.0], rows, p=[0.3, 0.7]).astype(dtype)
    weights = rng.choice([0, 0.5, 1, 3.25], rows) + (np.arange(rows) == 0) if weighted else None
    return X, y, weights, rng.standard_normal(columns + 1) / np.sqrt(columns + 1)
