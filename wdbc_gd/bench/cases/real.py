"""The suites `real`, `classes` and `everyday`: each problem, its reference, and its peers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..jobs import Method
from ..peers import fits as peers
from ..problems import FitProblem
from . import datasets, ours, real_data
from .race import Race
from .real_data import FLIGHT_CATEGORIES, FLIGHT_NUMBERS, FLIGHTS, PLANES, RaceData

GAP = 1e-6
_CLUSTERED = {"cluster": "plane", "gap": 1e-3}  # a peer's defaults may leave such an error

Entrants = Sequence[Any]  # the reference, then the peers, each at the start of its search


def _race(
    data: RaceData, target: str, name: str, loss: str, alpha: float, entrants: Entrants, **more: Any
) -> Race:
    """`more` is for the race, or else for its problem."""
    rules = {key: more.pop(key) for key in ("ours", "alphas", "folds", "patience") if key in more}
    reference, *others = entrants
    problem = FitProblem(name, loss, more.pop("gap", GAP), alpha, **more)
    direct = loss == "half_squared" and not problem.l1_ratio  # no tolerance to search for
    way = ours.way(form="frame" if data.layout == "frame" else "CSR", tol=0.0 if direct else GAP)
    return replace(Race(problem, data, target, [way], reference, others), **rules)


def _also_on_csr(race: Race) -> Race:
    return replace(race, ours=[*race.ours, race.ours[0]._replace(name="on CSR", form="CSR")])


def _lasso_alphas(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """From the least that zeroes every coefficient, down to 1% of that."""
    return np.abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(1, 0.01, 100)


def _search(data: RaceData, target: str, name: str, peer: Method, grid: Any) -> Race:
    entrants = [peer.at(1e-9), peer.at(GAP)]
    return _race(data, target, name, "logistic", 0, entrants, alphas=np.geomspace(*grid), folds=5)


def _with_errors(target: str, name: str, loss: str, peer: Method, **terms: Any) -> Race:
    way, entrants = ours.way(ours.glm, "frame"), [peer.at(1e-12 * (loss == "poisson")), peer]
    return _race(PLANES, target, name, loss, 0, entrants, ours=[way], **_CLUSTERED, **terms)


_genes = partial(_race, real_data.NCI60, "gene", l1_ratio=1.0)
# LIBLINEAR's dual solvers penalise an intercept, so text has none.
_imdb = partial(_race, real_data.IMDB, "praise", intercept=False)
_sentences = partial(_race, real_data.SENTENCES, "praise", intercept=False)
_grams = partial(_race, real_data.GRAMS, "praise", intercept=False)
_fashion = partial(_race, real_data.FASHION)
_flights = partial(_race, FLIGHTS)
_absorbing = partial(_with_errors, terms=FLIGHT_NUMBERS, absorbed=("plane", "dest", "hour"))

_LASSO = [peers.LARS, peers.CELER_LASSO.at(1e-4), peers.SKGLM_LASSO.at(1e-4), peers.LARS]
_PATH = [peers.LARS, peers.CELER_PATH.at(1e-6), *_LASSO[2:], peers.LASSO_PATH.at(1e-6)]
_LIBLINEAR = [peers.DUAL.at(0.1), peers.PRIMAL.at(1e-3)]
_TEXT = [peers.SKLEARN_DUAL.at(1e-6), *_LIBLINEAR, peers.NEWTON_CG.at(1e-6), peers.LBFGS.at(1e-6)]
_HINGE = [peers.SVC.at(1e-6), peers.DUAL.at(1e-3), peers.SVC.at(3e-4)]
_L1 = [
    *(peers.SKLEARN_PRIMAL.at(1e-7), peers.CELER_LOGISTIC.at(1e-2)),
    *(peers.SKGLM_LOGISTIC.at(3e-6), peers.PRIMAL.at(1e-4)),
]
_RIDGE = [peers.RIDGE, peers.INTELEX_RIDGE, peers.RIDGE]
_TEN_CLASSES = [
    *(peers.NEWTON_CG.at(1e-7), peers.INTELEX_CG.at(1e-4)),
    *(peers.NEWTON_CG.at(1e-4), peers.LBFGS.at(1e-5)),
]
_SHIRTS = [
    *(peers.CHOLESKY.at(1e-8), peers.CHOLESKY.at(1e-4), peers.glum().at(1e-3)),
    *(peers.INTELEX_CG.at(1e-5), peers.NEWTON_CG.at(1e-5)),
]
_NEWTON = [peers.glum().at(3e-3), peers.CHOLESKY.at(1e-2)]
_LATE = [peers.CHOLESKY.at(1e-9), *_NEWTON, peers.INTELEX_CG.at(3e-4), peers.PRIMAL.at(1e-4)]
_PLANES = [peers.CHOLESKY.at(1e-9), peers.PRIMAL.at(1e-4), peers.NEWTON_CG.at(3e-4), *_NEWTON]
_POISSON = [peers.POISSON.at(1e-10), peers.glum().at(1e-2), peers.POISSON.at(1e-2)]
_EVERY_TERM = *FLIGHT_NUMBERS, *FLIGHT_CATEGORIES[:5]

CASES = (
    _genes("nci60-lasso", "half_squared", 0.01, [*_LASSO, peers.LASSO.at(1e-4)]),
    _genes("nci60-path", "half_squared", 0, _PATH, alphas=_lasso_alphas),
    _imdb("imdb-logistic", "logistic", 4e-6, _TEXT),
    _imdb("imdb-squared-hinge", "squared_hinge", 4e-5, [peers.SVC.at(1e-6), *_LIBLINEAR]),
    _imdb("imdb-hinge", "hinge", 4e-5, _HINGE),
    _imdb("imdb-l1", "logistic", 1e-5, _L1, l1_ratio=1.0),
    _fashion("indicators", "fashion-ridge10", "half_squared", 1e-4, _RIDGE),
    _fashion("class", "fashion-softmax", "softmax", 1e-3, _TEN_CLASSES),
    _fashion("shirt", "fashion-logistic", "logistic", 1e-4, _SHIRTS),
    _also_on_csr(_flights("late", "flights-logistic", "logistic", 1e-4, _LATE)),
    _also_on_csr(_flights("delay", "flights-ridge", "half_squared", 1e-4, [*_RIDGE, peers.glum()])),
    _flights("air time", "flights-poisson", "poisson", 1e-4, _POISSON),
    _also_on_csr(_race(PLANES, "late", "planes-logistic", "logistic", 1e-4, _PLANES)),
    _search(real_data.SOME_FLIGHTS, "late", "flights-cv", peers.CHOLESKY_CV, (1e-1, 1e-6, 10)),
)
WITH_ERRORS = (
    _absorbing("delay", "errors-squares", "half_squared", peers.PYFIXEST),
    _absorbing("air time", "errors-poisson", "poisson", peers.PYFIXEST),
    _with_errors("late", "errors-logistic", "logistic", peers.STATSMODELS, terms=_EVERY_TERM),
)

_SOFTMAX = [None, peers.NEWTON_CG.at(1e-5), peers.TORCH.at(1e-5), peers.LBFGS.at(1e-5)]
_TAGS = [peers.SKLEARN_DUAL.at(1e-6), peers.SKLEARN_DUAL.at(0.1), peers.SKLEARN_PRIMAL.at(1e-3)]
CLASSES = (
    _race(real_data.WORDS, "class", "words-narrow", "softmax", 1e-5, _SOFTMAX, patience=60),
    _race(real_data.WIDE_WORDS, "class", "words-wide", "softmax", 1e-5, _SOFTMAX, patience=120),
    _race(datasets.PROBE, "class", "probe", "softmax", 1e-4, _SOFTMAX, patience=120),
    _race(real_data.TAGS, "tags", "imdb-tags", "logistic", 1e-5, _TAGS, intercept=False),
)

_MEANS = [peers.GROUP_MEANS, peers.GROUP_MEANS]
_LSQR = [peers.LSQR.at(1e-12), peers.LSQR.at(1e-4)]
_TALL = [peers.LASSO_PATH.at(1e-12), peers.LASSO_PATH.at(1e-6)]
_tall = partial(_race, datasets.TALL, "targets", l1_ratio=1.0, intercept=False)
_wide = partial(_race, datasets.WIDE_FRAME, "targets", ours=[ours.way(ours.one_row, "frame")])
_words = partial(_race, real_data.SOME_WORDS, "class")
EVERYDAY = (
    _race(real_data.ONLY_PLANES, "delay", "one-category", "half_squared", 0, _MEANS),
    _race(datasets.CROSSED, "targets", "crossed", "half_squared", 0, _LSQR),
    _words("softmax-l2", "softmax", 1e-4, _SOFTMAX),
    _words("softmax-l1", "softmax", 1e-4, [None], l1_ratio=1.0),
    _sentences("short-texts-l2", "logistic", 1 / real_data.SENTENCES.rows, _TEXT),
    _sentences("short-texts-l1", "logistic", 1 / real_data.SENTENCES.rows, _L1, l1_ratio=1.0),
    _grams("character-grams-hinge", "hinge", 1 / real_data.GRAMS.rows, _HINGE),
    _grams("character-grams-l1", "logistic", 1 / real_data.GRAMS.rows, _L1, l1_ratio=1.0),
    _search(real_data.FEW_SENTENCES, "praise", "sparse-folds", peers.NEWTON_CG_CV, (1e-2, 1e-5, 6)),
    _race(real_data.FIRST_FLIGHTS, "noise", "targets-on-a-frame", "half_squared", 1e-3, _RIDGE),
    _tall("tall-lasso-path", "half_squared", 0, _TALL, alphas=np.geomspace(2, 2e-3, 30)),
    _wide("one-row-of-a-frame", "half_squared", 0, [peers.ONE_ROW] * 2),
)
