"""Benchmark cases on float32 rows that are on the card already: whole fits, and a precise pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from wdbc_gd import LinearClassifier, LinearClassifierCV, LinearRegressor
from wdbc_gd.bench.measure import gpu
from wdbc_gd.bench.measure.contest import (
    Contestant,
    Field,
    checked,
    optional_peer,
    relative_error,
    timed,
)
from wdbc_gd.bench.results import Entry, Measured
from wdbc_kernels import get_backend
from wdbc_kernels.losses import logistic
from wdbc_kernels.residence import on_host

GAP, ALPHA, CLASSES = 1e-6, 1e-4, 10
LOSSES = {
    "logistic": "logistic",
    "least squares": "half_squared",
    "softmax": "softmax",
    "cross-validation": "logistic",
}
_PEER_TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
_CHUNK_ROWS = 1 << 16

Model = tuple[Any, Any]  # coefficients and intercepts, in any shape and any memory


@lru_cache(maxsize=1)
def made_rows(rows: int, columns: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """X, and a y for each loss."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), np.float32)
    scores = X @ (rng.standard_normal((columns, CLASSES), np.float32) * (2 / columns**0.5))
    noisy = scores + rng.gumbel(size=scores.shape)
    targets = noisy[:, 0] > noisy[:, 1], noisy[:, 0], noisy.argmax(axis=1)
    losses = "logistic", "half_squared", "softmax"
    return X, {loss: y.astype(np.float32) for loss, y in zip(losses, targets, strict=True)}


def objective(loss: str, alpha: float, X: np.ndarray, y: np.ndarray, model: Model) -> float:
    """In NumPy's float64, apart from all that is timed."""
    coef, intercept = (np.asarray(on_host(part), np.float64) for part in model)
    coef, total = coef.reshape(-1, X.shape[1]), 0.0
    for start in range(0, len(y), _CHUNK_ROWS):
        z, some = X[start:][:_CHUNK_ROWS] @ coef.T + intercept.ravel(), y[start:][:_CHUNK_ROWS]
        if loss == "softmax":
            total += (logsumexp(z, axis=1) - z[np.arange(len(z)), some.astype(int)]).sum()
        elif loss == "logistic":
            total += np.logaddexp(0, z[:, 0] * (1 - 2 * some)).sum()
        else:
            total += ((z[:, 0] - some) ** 2).sum() / 2
    return float(total / len(y) + alpha * (coef**2).sum() / 2)


def _cuml(loss: str, X: Any, y: Any, tol: float) -> Model:
    from cuml import linear_model

    if loss == "half_squared":
        model = linear_model.LinearRegression().fit(X, y)
    else:
        settings = {"C": 1 / (ALPHA * len(y)), "tol": tol, "max_iter": 1000}
        model = linear_model.LogisticRegression(**settings).fit(X, y)
    return model.coef_, model.intercept_


def _torch(loss: str, X: Any, y: Any, tol: float) -> Model:
    import torch

    X, y, losses = torch.from_dlpack(X), torch.from_dlpack(y), torch.nn.functional
    if loss == "half_squared":
        means = X.mean(dim=0)
        gram = X.T @ X - len(y) * torch.outer(means, means)
        coef = torch.linalg.solve(gram, X.T @ (y - y.mean()))
        return coef, y.mean() - means @ coef
    w = torch.zeros(CLASSES if loss == "softmax" else 1, X.shape[1] + 1, device=X.device)
    w, labels = w.requires_grad_(), y.long()
    stops = {"max_iter": 500, "tolerance_grad": tol, "tolerance_change": 0}
    optimiser = torch.optim.LBFGS([w], line_search_fn="strong_wolfe", **stops)

    def value() -> Any:
        optimiser.zero_grad()
        z = X @ w[:, :-1].T + w[:, -1]
        if loss == "softmax":
            mean = losses.cross_entropy(z, labels)
        else:
            mean = losses.binary_cross_entropy_with_logits(z[:, 0], y)
        (total := mean + ALPHA / 2 * w[:, :-1].square().sum()).backward()
        return total

    optimiser.step(value)
    return w.detach()[:, :-1], w.detach()[:, -1]


_PEERS = {"cuml": ("cuML", _cuml), "torch": ("PyTorch", _torch)}


@dataclass(frozen=True)
class CardCase:
    """`job` is a name in LOSSES, or "precise pass"."""

    job: str
    rows: int
    columns: int = 100

    def record(self, threads: int) -> Measured:
        name, kind = f"{self.job} on the card", "fit" if self.job in LOSSES else "pass"
        described = LOSSES.get(self.job, "logistic"), "float32", "C", self.rows, self.columns
        sizes = 4 * self.rows * self.columns, 4 * self.rows
        return Measured(name, kind, *described, *sizes, threads)

    def shrunk(self) -> "CardCase":
        return replace(self, rows=600, columns=5)

    def contestants(self, field: Field) -> list[Contestant]:
        X, targets = made_rows(self.rows, self.columns)
        y = targets[LOSSES.get(self.job, "logistic")]
        there = gpu.upload(X, y)
        found = self._fits(field, X, y, *there) if self.job in LOSSES else self._pass(X, y, *there)
        return [*found, *gpu.ceilings(X, there[0])]

    def _pass(self, X: np.ndarray, y: np.ndarray, X_there: Any, y_there: Any) -> list[Contestant]:
        w = np.full(self.columns + 1, 0.01)
        expected = get_backend("numpy").place(X, 2 * y - 1).loss_grad(logistic, w, True)
        block = get_backend("cupy").place(X_there, 2 * y_there - 1)
        call = partial(block.loss_grad, logistic, w, True)
        error = relative_error(np.append(*call()), np.append(*expected))
        entry = Entry("cupy", "ours", "gpu", error=checked("the precise pass", error, 1e-10))
        return [Contestant(entry, call)]

    def _estimator(self, backend: str) -> Any:
        if self.job == "cross-validation":
            settings = {"cv": 5, "scoring": "neg_log_loss", "tol": GAP, "backend": backend}
            return LinearClassifierCV(alphas=np.geomspace(1e-1, 1e-6, 10), **settings)
        if self.job == "least squares":
            return LinearRegressor(backend=backend)
        return LinearClassifier(LOSSES[self.job], alpha=ALPHA, tol=GAP, backend=backend)

    def _fits(
        self, field: Field, X: np.ndarray, y: np.ndarray, *there: Any
    ) -> Iterator[Contestant]:
        """Each is held against numba's fit, which has a proof of its own."""
        loss, reference = LOSSES[self.job], self._estimator("numba").fit(X, y)
        alpha = reference.alpha_ if self.job == "cross-validation" else reference.alpha
        value = partial(objective, loss, alpha, X, y)
        optimum = value((reference.coef_, reference.intercept_))

        def gap(model: Model) -> float:
            return max(value(model) / optimum - 1, 0.0)

        for entry, backend, data in [
            (Entry("cupy", "ours", "gpu"), "cupy", there),
            (Entry("cupy, with the upload", "ours", "gpu"), "cupy", (X, y)),
            (Entry("numba", "ours"), "numba", (X, y)),
        ]:
            model = (fit := partial(self._estimator(backend).fit, *data))()
            entry.error = checked(entry.name, gap((model.coef_, model.intercept_)), GAP)
            yield Contestant(entry, fit, known_seconds=timed(fit)[1])
        for package, (name, fit) in _PEERS.items():
            if field.has_peer(package) and self.job != "cross-validation":
                with optional_peer(name):
                    yield _at_loosest(Entry(name, "peer", "gpu"), partial(fit, loss, *there), gap)


def _at_loosest(
    entry: Entry, fit: Callable[[float], Model], gap: Callable[[Model], float]
) -> Contestant:
    for tol in _PEER_TOLERANCES:
        model, seconds = timed(partial(fit, tol))
        entry.error, entry.settings = gap(model), f"tol={tol:g}"
        if entry.error <= GAP:
            break
    entry.reached = entry.error <= GAP
    return Contestant(entry, partial(fit, tol), gpu.synchronise, seconds)
