"""Other libraries' fits on the card, and the least effort with which each reaches the gap."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from time import monotonic
from typing import Any

from wdbc_gd.bench.measure import gpu
from wdbc_gd.bench.measure.contest import Contestant, timed
from wdbc_gd.bench.results import Entry

Model = tuple[Any, Any]  # coefficients and intercepts, in any shape and any memory

_TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
_PATIENCE_SECONDS = 45.0  # after which no further fit is begun
_MOST_ITERATIONS = 1000


def _cuml(loss: str, X: Any, y: Any, alphas: Sequence[float], tol: float) -> Iterator[Model]:
    from cuml import linear_model

    for alpha in alphas:
        if loss == "half_squared":
            model = linear_model.LinearRegression().fit(X, y)
        else:
            settings = {"C": 1 / (alpha * len(y)), "tol": tol, "max_iter": _MOST_ITERATIONS}
            model = linear_model.LogisticRegression(**settings).fit(X, y)
        yield model.coef_, model.intercept_


def _torch(loss: str, X: Any, y: Any, alphas: Sequence[float], tol: float) -> Iterator[Model]:
    """Each fit starts from the last."""
    import torch

    X, y, losses = torch.from_dlpack(X), torch.from_dlpack(y), torch.nn.functional
    if loss == "half_squared":
        means = X.mean(dim=0)
        gram = X.T @ X - len(y) * torch.outer(means, means)
        coef = torch.linalg.solve(gram, X.T @ (y - y.mean()))
        yield coef, y.mean() - means @ coef
        return
    labels = y.long()
    outputs = int(labels.max()) + 1 if loss == "softmax" else 1
    coef, intercept = (
        torch.zeros(shape, device=X.device, requires_grad=True)
        for shape in [(outputs, X.shape[1]), (outputs,)]
    )

    def value(alpha: float) -> Any:
        """Summed in float64, or the line search stalls short of the gap."""
        coef.grad = intercept.grad = None
        z = torch.addmm(intercept, X, coef.T)
        if loss == "softmax":
            each = losses.cross_entropy(z, labels, reduction="none")
        else:
            each = losses.binary_cross_entropy_with_logits(z[:, 0], y, reduction="none")
        (total := each.double().mean() + alpha / 2 * coef.double().square().sum()).backward()
        return total

    stops = {"max_iter": _MOST_ITERATIONS, "tolerance_grad": tol, "tolerance_change": 0}
    for alpha in alphas:
        optimiser = torch.optim.LBFGS([coef, intercept], line_search_fn="strong_wolfe", **stops)
        optimiser.step(partial(value, alpha))
        yield coef.detach().clone(), intercept.detach().clone()


PEERS = {"cuml": ("cuML", _cuml), "torch": ("PyTorch", _torch)}


def at_loosest(
    entry: Entry,
    fit: Callable[[float], Iterator[Model]],
    gap: Callable[[Sequence[Model]], float],
    target: float,
) -> Contestant:
    """One that does not get there keeps the time of its last try, which is a lower bound."""
    deadline = monotonic() + _PATIENCE_SECONDS

    def in_time(tol: float) -> list[Model]:
        models = []
        for model in fit(tol):
            models.append(model)
            if monotonic() > deadline:
                break
        gpu.synchronise()
        return models

    for tol in _TOLERANCES:
        models, seconds = timed(partial(in_time, tol))
        error, entry.settings = gap(models), f"tol={tol:g}"
        if error <= target or monotonic() > deadline:
            break
    entry.error, entry.reached = error if error < float("inf") else None, error <= target
    if entry.reached and monotonic() < deadline:
        return Contestant(entry, lambda: list(fit(tol)), gpu.synchronise, seconds)
    entry.seconds = [seconds]
    return Contestant(entry, None)
