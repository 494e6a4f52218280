"""`bench --data`: the fit that `train` would make of a user's file, and one pass over its rows."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import sparse

from wdbc_kernels.storage.grouped import expanded
from wdbc_kernels.storage.groups import Codes

from ...estimators.penalties import BY_COLUMN
from ...objective import Objective
from ...workflow.examples import TrainingData
from ...workflow.fitting import fit, make_estimator, solutions
from ..jobs import Answer, Method
from ..machine import free_bytes
from ..measure import gpu, yardsticks
from ..measure.contest import Contestant, Field, checked, device_of, relative_error, timed
from ..peers import fits as peers
from ..problems import FitProblem
from ..results import REFERENCE_BACKEND, Entry, Measured
from .race import Race, quietly
from .real_data import RaceData, Sample

_MOST_HESSIAN_COLUMNS = 5000
_PEERS_COPIES = 4  # of X, among those that need it dense


def _peers(problem: FitProblem, case: Measured, form: str) -> list[Method]:
    """Those that can state the problem, the likeliest to win first."""
    by_column = "CSC" if case.layout == "sparse" else "F"
    glum, l2 = peers.glum()._replace(form=form), [peers.NEWTON_CG, peers.LBFGS]
    nets = [
        peers.estimator(f"{e}ElasticNet", by_column) for e in ("celer.", "skglm.", peers.SKLEARN)
    ]
    saga = peers.estimator(peers.SKLEARN + "LogisticRegression", solver="saga")
    svms = [peers.DUAL, peers.SVC] * (not problem.intercept)
    with_hessian, others = {  # by loss, and whether there is an L1 part
        ("half_squared", False): ([glum, peers.RIDGE, peers.INTELEX_RIDGE], [peers.LSQR]),
        ("half_squared", True): ([glum], nets),
        ("logistic", False): ([glum, peers.CHOLESKY, peers.INTELEX_CG], [peers.PRIMAL, *l2]),
        ("logistic", True): ([glum], [peers.PRIMAL] * (problem.l1_ratio == 1) + [saga]),
        ("softmax", False): ([peers.INTELEX_CG], l2),
        ("softmax", True): ([], [saga]),
        ("poisson", False): ([glum, peers.POISSON], []),
        ("poisson", True): ([glum], []),
        ("hinge", False): ([], svms),
        ("squared_hinge", False): ([], svms),
    }.get((problem.loss, problem.l1_ratio > 0), ([], []))
    found = with_hessian * (case.columns <= _MOST_HESSIAN_COLUMNS) + others
    fits_dense = 8 * _PEERS_COPIES * case.rows * case.columns < free_bytes()
    return [each.at(1e-4) for each in found if each.form != "C" or fits_dense]


def _stored_bytes(X: Any) -> int:
    if hasattr(X, "parts"):
        return sum(_stored_bytes(each) for group, _ in X.parts for each in vars(group).values())
    return X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else getattr(X, "nbytes", 0)


@dataclass(frozen=True, eq=False)
class OwnCase:
    kind: Literal["pass", "fit"]
    name: str
    data: TrainingData
    options: dict[str, Any]  # for `make_estimator`

    def record(self, threads: int) -> Measured:
        X, loss = self.data.training.X, make_estimator(self.data, self.options).loss
        loss = getattr(loss, "name", loss)
        layout = "CF"[X.flags.fnc] if isinstance(X, np.ndarray) else "sparse"
        rows, columns = X.shape
        described = (self.kind, loss, X.dtype.name, layout, rows, columns, _stored_bytes(X))
        name = f"{self.name}, {loss} {self.kind}"
        return Measured(name, *described, 8 * rows, threads, data_set=self.name)

    def contestants(self, field: Field) -> list[Contestant]:
        like_x = np.ones(self.record(1).x_bytes // 8 + 1)
        found = yardsticks.references(like_x, field.threads)
        if self.kind == "fit":
            return [*map(self._fit, field.backends), *self._race(field), *found]
        if "gpu" in field.devices:
            found += gpu.ceilings(like_x, *gpu.upload(like_x))
        return [*map(self._pass, field.backends), *yardsticks.ceilings(like_x), *found]

    def _pass(self, backend: str) -> Contestant:
        """Of several classes, the first against the rest."""
        rows, loss = self.data.training, make_estimator(self.data, self.options).loss
        y = np.where(rows.y == 0, 1.0, -1.0) if self.data.classes else rows.y
        objective = partial(Objective, rows.X, y, loss="logistic" if loss == "softmax" else loss)
        w = np.full(rows.X.shape[1], 1e-20)  # finite scores in any units, and no zeros to skip
        call, expected = (partial(objective(backend=e), w) for e in (backend, REFERENCE_BACKEND))
        entry = Entry(backend, "ours", device_of(backend), references=yardsticks.REFERENCES)
        entry.error = checked(backend, relative_error(np.r_[call()], np.r_[expected()]), 1e-5)
        return Contestant(entry, call)

    def _fitted(self, **options: Any) -> Any:
        model = make_estimator(self.data, self.options | options)
        quietly(fit, model, self.data, None)
        return model

    def _fit(self, backend: str) -> Contestant:
        entry = Entry(backend, "ours", device_of(backend), references=yardsticks.REFERENCES)
        call = partial(self._fitted, backend=backend)
        (model, cold_seconds), (_, seconds) = timed(call), timed(call)
        entry.compile_seconds = max(cold_seconds - seconds, 0.0)
        entry.reached = all(each.converged for each in solutions(model))
        entry.error = max((e.gap for e in solutions(model) if e.gap is not None), default=None)
        return Contestant(entry, call, known_seconds=seconds)

    def _race(self, field: Field) -> list[Contestant]:
        """Peers get the columns already standardised, and must come near our tightest fit."""
        if not field.peers:
            return []
        rows, record, gap = self.data.training, self.record(1), self.options["tol"]
        model = self._fitted(backend=field.contenders[0], tol=gap / 1000)
        penalty = model.alpha, model.l1_ratio, model.fit_intercept
        problem = FitProblem(self.name, record.loss, gap, *penalty)
        scales = np.ones(record.columns) if model._scales is None else model._scales
        sample, order = self._sample(problem, scales)
        rivals = _peers(problem, record, "CSC" if sample.codes is None else "frame")
        extras = [rows.weights, rows.offset, *map(self.options.get, ("class_weight", *BY_COLUMN))]
        if not rivals or any(each is not None for each in extras):
            warnings.warn("no peer is set up for this loss and these options", stacklevel=2)
            return []
        best = Answer.of(model)
        best = best._replace(coef=(best.coef * scales)[:, order])
        # Optima are cached by the reference's name, so that has to tell this answer from others.
        reference = Method(best.coef.tobytes().hex(), "wdbc_gd", "CSR", lambda *_: lambda _: best)
        layout = "CSR" if record.layout == "sparse" else "C"
        data = RaceData(self.name, record.rows, record.columns, lambda: sample, layout)
        raced = Race(problem, data, "y", [], reference, rivals).contestants(field)
        return [each for each in raced if each.entry.role == "peer"]

    def _sample(self, problem: FitProblem, scales: np.ndarray) -> tuple[Sample, np.ndarray]:
        """The rows as peers take them, and the places of their columns among ours."""
        X, y, classes = self.data.training.X, self.data.training.y, len(self.data.classes or ())
        if classes and problem.loss != "softmax":
            y = np.where(y[:, None] == np.arange(classes), 1.0, -1.0)
            y = y[:, 1].copy() if classes == 2 else y
        parts = getattr(X, "parts", ())
        coded = [(e, at) for e, at in parts if isinstance(e, Codes) and e.codes.min() >= 0]
        indicators = np.concatenate([np.empty(0, int), *(at for _, at in coded)])
        kept = np.setdiff1d(np.arange(len(scales)), indicators)
        numbers = expanded(X)[:, kept] @ sparse.diags_array(1 / scales[kept])
        codes = np.column_stack([each.codes for each, _ in coded]) if coded else None
        levels = tuple(len(at) for _, at in coded)
        sample = Sample(numbers.toarray() if coded else numbers, {"y": y}, codes, levels)
        return sample, np.r_[kept, indicators]
