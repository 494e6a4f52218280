"""Benchmark cases on float32 rows that are on the card already: whole fits, and a precise pass."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from wdbc_gd import LinearClassifier, LinearClassifierCV, LinearRegressor, penalty_path
from wdbc_gd.bench.cases import datasets, real_data
from wdbc_gd.bench.cases.real_data import RaceData, Sample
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

from .gpu_peers import PEERS, Model, at_loosest

GAP = 1e-6
_TARGETS = {"logistic": "sign", "half_squared": "number", "softmax": "class"}
_CHUNK_ROWS, _SHRUNK_ROWS = 1 << 14, 600
_MOST_HOST_WORK = 1e10  # entries times classes, of a fit that the CPU is given too


def _plain_rows(rows: int, columns: int) -> Sample:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), np.float32)
    scores = X @ (rng.standard_normal((columns, 10), np.float32) * (2 / columns**0.5))
    noisy = scores + rng.gumbel(size=scores.shape)
    targets = {"sign": noisy[:, 0] > noisy[:, 1], "number": noisy[:, 0]}
    return Sample(X, targets | {"class": noisy.argmax(axis=1)})


def plain(rows: int, columns: int = 100) -> RaceData:
    return RaceData(None, rows, columns, partial(_plain_rows, rows, columns), dtype="float32")


def embeddings(rows: int, columns: int, classes: int) -> RaceData:
    read = partial(datasets.embeddings, rows, columns, classes)
    return RaceData(None, rows, columns, read, dtype="float32")


def objective(loss: str, X: Any, y: Any, alpha: float, model: Model) -> float:
    """In CuPy's own float64, apart from our kernels."""
    coef, intercept = gpu.upload(*(np.asarray(on_host(part), np.float64) for part in model))
    coef, total = coef.reshape(-1, X.shape[1]), 0.0
    (classes,) = gpu.upload(np.arange(len(coef)))
    for start in range(0, len(y), _CHUNK_ROWS):
        rows, some = (each[start:][:_CHUNK_ROWS].astype(np.float64) for each in (X, y[:, None]))
        z = rows @ coef.T + intercept.reshape(-1)
        if loss == "softmax":
            z -= z.max(axis=1, keepdims=True)
            total += np.log(np.exp(z).sum(axis=1)).sum() - (z * (some == classes)).sum()
        elif loss == "logistic":
            total += np.logaddexp(0.0, z * (1 - 2 * some)).sum()
        else:
            total += ((z - some) ** 2).sum() / 2
    return float(total / len(y) + alpha * (coef**2).sum() / 2)


@dataclass(frozen=True)
class CardCase:
    """A fit for each of the falling `alphas`, or with `folds` a search. With none, a pass."""

    job: str
    data: RaceData
    loss: str = "logistic"
    alphas: Sequence[float] = (1e-4,)
    folds: int = 0
    step: int = 1  # between the rows that are used

    def record(self, threads: int) -> Measured:
        name, rows = f"{self.job} on the card", math.ceil(self.data.rows / self.step)
        described = self.loss, "float32", "C", rows, self.data.columns
        sizes = 4 * rows * self.data.columns, 4 * rows
        kind = "fit" if self.alphas else "pass"
        return Measured(name, kind, *described, *sizes, threads, data_set=self.data.name)

    def shrunk(self) -> "CardCase":
        return replace(self, step=math.ceil(self.data.rows / _SHRUNK_ROWS))

    def contestants(self, field: Field) -> list[Contestant]:
        sample = real_data.load(self.data)
        X = np.ascontiguousarray(sample.matrix[:: self.step])
        y = sample.targets[_TARGETS[self.loss]][:: self.step]
        y = (np.unique(y, return_inverse=True)[1] if self.loss == "softmax" else y).astype(X.dtype)
        there = gpu.upload(X, y)
        found = self._fits(field, X, y, *there) if self.alphas else self._pass(X, y, *there)
        return [*found, *gpu.ceilings(X, there[0])]

    def _pass(self, X: np.ndarray, y: np.ndarray, X_there: Any, y_there: Any) -> list[Contestant]:
        w = np.full(X.shape[1] + 1, 0.01)
        expected = get_backend("numpy").place(X, 2 * y - 1).loss_grad(logistic, w, True)
        block = get_backend("cupy").place(X_there, 2 * y_there - 1)
        call = partial(block.loss_grad, logistic, w, True)
        error = relative_error(np.append(*call()), np.append(*expected))
        entry = Entry("cupy", "ours", "gpu", error=checked("the precise pass", error, 1e-10))
        return [Contestant(entry, call)]

    def _fit(self, backend: str, X: Any, y: Any, tol: float = GAP) -> dict[float, Model]:
        """By alpha."""
        if self.folds:
            settings = {"cv": self.folds, "scoring": "neg_log_loss", "tol": tol, "backend": backend}
            search = LinearClassifierCV(alphas=self.alphas, **settings).fit(X, y)
            return {search.alpha_: (search.coef_, search.intercept_)}
        kind = LinearRegressor if self.loss == "half_squared" else LinearClassifier
        model = kind(self.loss, alpha=self.alphas[0], tol=tol, backend=backend)
        if len(self.alphas) == 1:
            return {model.alpha: (model.fit(X, y).coef_, model.intercept_)}
        path = penalty_path(model, X, y, alphas=self.alphas)
        return dict(zip(self.alphas, zip(path.coef, path.intercept, strict=True), strict=True))

    def _fits(
        self, field: Field, X: np.ndarray, y: np.ndarray, *there: Any
    ) -> Iterator[Contestant]:
        """Each is held against a closer fit: numba's, or where that takes minutes the card's."""
        classes = int(y.max()) + 1 if self.loss == "softmax" else 1
        runs = [("cupy", "cupy", there), ("cupy, with the upload", "cupy", (X, y))]
        runs = runs if self.folds or len(self.alphas) == 1 else runs[:1]
        runs += [("numba", "numba", (X, y))] * (X.size * classes <= _MOST_HOST_WORK)
        value, (_, backend, data) = partial(objective, self.loss, *there), runs[-1]
        optima = {at: value(at, each) for at, each in self._fit(backend, *data, GAP / 100).items()}

        def gap(models: Sequence[Model]) -> float:
            """Of the worst. One that is clearly below the optimum shows that to be wrong."""
            if len(models) < len(optima):
                return math.inf
            pairs = zip(optima.items(), models, strict=True)
            gaps = [value(alpha, model) / optimum - 1 for (alpha, optimum), model in pairs]
            checked("the closer fit", -min(gaps), GAP / 10)
            return max(*gaps, 0.0)

        for name, backend, data in runs:
            fit = partial(self._fit, backend, *data)
            models, seconds = timed(fit)
            entry = Entry(name, "ours", "gpu" if backend == "cupy" else "cpu")
            entry.error = checked(name, gap([*models.values()]), GAP)
            yield Contestant(entry, fit, known_seconds=seconds)
        if classes > 1:  # from which `auto` learns the rate of the card's products
            block, (W,) = (
                get_backend("cupy").place(*there),
                gpu.upload(np.zeros((classes, X.shape[1] + 1))),
            )
            entry = Entry("one pass", "reference", "gpu", settings=f"{classes} classes")
            yield Contestant(entry, partial(block.softmax_sums, W, False), gpu.synchronise)
        for package, (name, peer) in PEERS.items():
            if field.has_peer(package) and not self.folds:
                with optional_peer(name):
                    fit = partial(peer, self.loss, *there, self.alphas)
                    yield at_loosest(Entry(name, "peer", "gpu"), fit, gap, GAP)
