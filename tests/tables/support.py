"""A table of policies, and its indicators as pandas makes them."""

import numpy as np
import pandas as pd


def policies(rows=400, seed=0):
    """X; and the claims, their cost, whether there were any, the log exposure and weights."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, rows),
            "town": rng.choice(["Lyon", "Arles", "lyon", "Évian"], rows),
            "garage": rng.random(rows) < 0.4,
            "band": pd.Categorical(rng.choice([30, 10, 20], rows), categories=[30, 10, 20]),
            "power": rng.integers(4, 12, rows),
        }
    )
    offset = np.log(rng.uniform(0.2, 5, rows)) + 1
    z = 0.01 * X.age - 0.5 * (X.town == "Lyon") + 0.4 * (X.band == 10) - 1.5 + offset
    claims = rng.poisson(np.exp(z)).astype(float)
    other = {"claims": claims, "cost": rng.gamma(2, np.exp(z) / 2), "any": claims > 0}
    return X, pd.DataFrame(other | {"offset": offset, "weight": rng.uniform(0.1, 3, rows)})


def indicators(X):
    """In the order of the columns, with a last level for any gaps."""
    parts = [
        X[[name]]
        if pd.api.types.is_numeric_dtype(X[name])
        else pd.get_dummies(X[[name]], dummy_na=bool(X[name].isna().any()))
        for name in X
    ]
    return pd.concat(parts, axis=1).astype(float)


def assert_proved(model):
    assert model.solution_.converged
    assert model.solution_.gap <= model.tol
