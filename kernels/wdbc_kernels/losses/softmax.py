"""The multinomial logistic loss, in NumPy. Scores have a row for each class."""

import numpy as np


@np.errstate(all="ignore")
def probabilities(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - scores.max(axis=0))
    odds /= odds.sum(axis=0)
    return odds


def complements(shares: np.ndarray) -> np.ndarray:
    """1 − each probability, with all its digits even where the probability rounds to 1."""
    large = shares > 0.75
    return np.where(large, (shares * ~large).sum(axis=0), 1 - shares)


@np.errstate(all="ignore")  # inf and NaN are results here, which callers look for
def softmax_terms(
    scores: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each example's weighted value, and its slope for each class. y is the index of its class."""
    true = y.astype(np.intp), np.cumsum(np.ones_like(y, np.intp)) - 1  # where y lives
    below_top = scores - scores.max(axis=0)
    slopes = np.exp(below_top)
    own, slopes[true] = slopes[true], 0
    others = slopes.sum(axis=0)
    slopes[true] = -others
    slopes /= others + own
    values = np.log1p(others + (own - 1)) - below_top[true]
    if weights is None:
        return values, slopes
    return np.where(weights, weights * values, 0), np.where(weights, weights * slopes, 0)


def class_curvatures(p: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    curvatures = p * complements(p)
    return curvatures if weights is None else np.where(weights, curvatures * weights, 0)


def relative_changes(p: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Of the probabilities, to first order, as the scores move. A sure row keeps its digits."""
    moves = moves - np.where(p > 0.5, moves, 0).sum(axis=0)
    return moves - (p * moves).sum(axis=0)
