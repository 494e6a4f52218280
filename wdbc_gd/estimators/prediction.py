"""Predictions for one matrix, computed where it lives. No loss or fitting backend is needed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wdbc_kernels.losses.means import inverse_link as inverse_link
from wdbc_kernels.losses.means import log_odds
from wdbc_kernels.residence import adopted, to_host
from wdbc_kernels.selector import array_module, gpu_backend
from wdbc_kernels.storage.gpu_arrays import is_gpu_array
from wdbc_kernels.storage.grouped import GroupedMatrix
from wdbc_kernels.storage.groups import Codes

from ..rows.arrays import as_matrix, as_offset, is_sparse, require_finite, require_offsets_for

_WIDENED_ENTRIES = 1 << 17  # of float32 rows at a time, as NumPy copies them to float64


Unseen = dict[int, np.ndarray]  # an unseen level's effect, by the first place of its category


def scores(coef: np.ndarray, intercept: np.ndarray, unseen: Unseen, X: Any) -> Any:
    """A vector for one row of `coef`, and else a column for each."""
    X = adopted(X)
    result = _products(coef, intercept, unseen, X) if X.shape[0] else np.empty((0, len(coef)))
    return result[:, 0] if len(coef) == 1 else result


def finished(
    finish: Callable[[Any], Any], coef: np.ndarray, intercept: np.ndarray, unseen: Unseen, X: Any
) -> Any:
    return finish(scores(coef, intercept, unseen, X))


def shifted(z: Any, offset: Any) -> Any:
    """One score with two offsets is that of the second class against the first."""
    offset = as_offset(offset, len(z), where=z)
    if offset.ndim == 1:
        return z + (offset if z.ndim == 1 else offset[:, None])
    if z.ndim == 1 and offset.shape[1] == 2:
        return z + (offset[:, 1] - offset[:, 0])
    require_offsets_for(offset.shape[1], 1 if z.ndim == 1 else z.shape[1], "scores")
    return z + offset


def _products(coef: np.ndarray, intercept: np.ndarray, unseen: Unseen, X: Any) -> Any:
    X = as_matrix(X)
    if is_gpu_array(X):
        result = gpu_backend().place(X).matmat(np.column_stack([coef, intercept])).T
        if not np.isfinite(result).all():
            require_finite(X)
        return result
    with np.errstate(all="ignore"):
        if isinstance(X, GroupedMatrix):
            result = np.zeros((X.shape[0], len(coef)))
            for group, places in X.parts:
                if isinstance(group, Codes):  # whose −1 picks the last line
                    effect = unseen.get(places[0], np.zeros(len(coef)))
                    result += np.vstack([coef[:, places].T, effect]).take(group.codes, axis=0)
                else:
                    result += group.scores(coef[:, places].T)
        elif is_sparse(X) or X.dtype == np.float64:
            result = X @ coef.T
        else:
            rows = 1 + _WIDENED_ENTRIES // X.shape[1]
            result = np.vstack([X[at : at + rows] @ coef.T for at in range(0, len(X), rows)])
        result += intercept
    if not np.isfinite(result).all():
        require_finite(X)
    return result


# What follows makes predictions of scores.


def unchanged(z: Any) -> Any:
    return z


def by_log_odds(link: str | None, finish: Callable[[Any], Any], z: Any) -> Any:
    """What follows takes the scores of a logistic model, and this turns others into those."""
    return finish(log_odds(link, z))


def labels(classes: np.ndarray, z: Any) -> Any:
    """A score of exactly 0 gives the second class. Only numbers can stay on a GPU."""
    xp = array_module(z)
    chosen = xp.where(z >= 0, 1, 0) if z.ndim == 1 else xp.argmax(z, axis=1)
    if classes.dtype.kind in "biuf":
        return xp.asarray(classes)[chosen]
    return classes[to_host(chosen) if is_gpu_array(chosen) else chosen]


def probabilities(softmax: bool, z: Any) -> Any:
    """The softmax of the scores, or each class's logistic function scaled to add up to 1."""
    if z.ndim == 1:
        xp, odds = array_module(z), np.exp(-abs(z))
        shares = [xp.where(side, 1.0, odds) / (1 + odds) for side in (z < 0, z >= 0)]
        return xp.stack(shares, axis=1)
    logs = _log_shares(softmax, z)
    shares = array_module(logs).exp(logs)
    return shares / shares.sum(axis=1, keepdims=True)


def log_probabilities(softmax: bool, z: Any) -> Any:
    """Finite even where a probability rounds to 0."""
    logs = _log_shares(softmax, z)
    return logs - np.log(np.exp(logs).sum(axis=1, keepdims=True))


def _marks(z: Any) -> Any:
    return (z >= 0).astype(np.int64)


def _log_chances(z: Any) -> Any:
    return -np.logaddexp(0.0, -z)


def _chances(z: Any) -> Any:
    return np.exp(_log_chances(z))


# What stands for each where a row has several labels, which do not compete.
OF_LABELS: dict[Any, Any] = {
    labels: _marks,
    probabilities: _chances,
    log_probabilities: _log_chances,
}


def _log_shares(softmax: bool, z: Any) -> Any:
    """The logarithms of the probabilities, less the largest of each row."""
    xp = array_module(z)
    if softmax and z.ndim == 2:
        logs = z
    else:
        logs = -xp.logaddexp(0.0, -(xp.stack([-z, z], axis=1) if z.ndim == 1 else z))
    return logs - logs.max(axis=1, keepdims=True)
