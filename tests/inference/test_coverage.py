"""95% intervals hold the truth 93% to 97% of the time, where their kind of error is the right one.

Each sample has 25 independent terms, so that 60 samples give 1,500 intervals, and the share that
cover has a standard deviation of 0.6%.
"""

import numpy as np
import pytest

from wdbc_gd import LinearRegressor, summary

TERMS, SAMPLES, ROWS, CLUSTERS = 25, 60, 2500, 500
TRUTH = np.linspace(-0.1, 0.1, TERMS)


def sample(rng, kind):
    """X, y, the loss and the arguments of `summary`. Only under "model" is the variance its own."""
    X, noise = rng.normal(size=(ROWS, TERMS)), rng.normal(size=ROWS)
    if kind in ("model", "robust"):
        spread = rng.gamma(2, 0.5, ROWS) if kind == "robust" else 1
        return X, rng.poisson(3 * np.exp(X @ TRUTH) * spread), "poisson", {"errors": kind}
    ways = [*rng.integers(CLUSTERS, size=(1 + (kind == "two ways"), ROWS))]
    for way in ways:
        X += rng.normal(size=(CLUSTERS, TERMS))[way]
        noise += rng.normal(size=CLUSTERS)[way]
    return X, X @ TRUTH + noise, "half_squared", {"cluster": ways}


@pytest.mark.parametrize("kind", ["model", "robust", "one way", "two ways"])
def test_intervals_cover(kind):
    rng, covered = np.random.default_rng(0), []
    for _ in range(SAMPLES):
        X, y, loss, settings = sample(rng, kind)
        table = summary(LinearRegressor(loss).fit(X, y), X, y, **settings).table[1:]
        covered.append((table.low < TRUTH) & (table.high > TRUTH))
    assert 0.93 <= np.mean(covered) <= 0.97
