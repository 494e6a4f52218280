"""Which methods to try on a problem, in order, and why. It is a pure function of a few facts."""

import math
from functools import lru_cache
from typing import NamedTuple

from .costs import MOST_COMMON, MOST_HESSIAN_SIDE, Dimensions

_MOST_NEWTON_FIRST = 256  # entries of v; with more, easy data needs no Hessian
_MOST_FACTOR_SIDE = 2048  # of a factor that is needed many times, or that iterations can replace
_MOST_SPARSE_SIDE = 1024  # of sparse rows; beyond it, a factor takes longer than many passes
_MOST_COPIED = 1 << 25  # entries of X
_LEAST_SET_COLUMNS = 128
_MOST_DENSIFIED_ROWS = 512  # of a sparse X, for a lasso's working set; a ridge makes that large
_LEAST_DUAL_SIDE, _EPOCHS_A_PASS = 160, 10  # under corners; for each pass that a Hessian costs
_MOST_DUAL_ROWS = 20  # for each column; with more, a pass that reads them in order wins
_MOST_TALL_DUAL_ROWS = 1 << 17  # with more, each visit to a row waits for memory
_MOST_UNAIDED = 100  # iterations of L-BFGS without a penalty: separated rows make it creep
_ROTATION = 10  # Hessians that take as long as turning wide rows onto their principal axes
_USUAL_PASSES = {"closed form": 2, "newton": 5, "l-bfgs": 40, "corners": 60}  # for each alpha


class Facts(NamedTuple):
    shape: Dimensions
    quadratic: bool = False  # of the loss
    corners: bool = False
    convex: bool = True
    penalised: bool = False
    kinks: bool = False  # of the penalty
    selects: bool = False  # whether those hold coefficients at 0
    ridged: bool = True  # whether its ridge reaches every column
    free: bool = False  # whether it leaves some alone
    in_memory: bool = False
    compiled: bool = False  # whether compiled coordinate descent can take the penalty
    coordinates: bool = False  # and X too
    alphas: float = 1  # that are still to be solved
    targets: int = 1  # that can share a Gram matrix
    rotated: bool = False  # whether X is on its principal axes already
    row_entries: float = 0.0  # of a sparse X
    even: bool = False  # whether those, or dense columns, are all of about one size
    repeats: bool = False  # whether the columns of a sparse working set nearly repeat each other
    levels: int = 0  # of its widest category, if the problem `suits_elimination`

    @property
    def suits_elimination(self) -> bool:
        """Whether L-BFGS would be slow beside a wide category."""
        is_slow = self.quadratic or self.corners or not self.penalised
        return self.shape.sparse and not self.kinks and is_slow

    @property
    def eliminates(self) -> bool:
        """If the other columns are many, conjugate gradients do the work; corners slow those."""
        most = _MOST_FACTOR_SIDE if self.corners else 2 * _MOST_NEWTON_FIRST
        return bool(self.levels) and not MOST_COMMON + self.levels < self.shape.columns <= most


class Route(NamedTuple):
    """A method that makes slow progress hands its point to the next."""

    method: str
    reason: str
    curvature: str = ""

    def __str__(self) -> str:
        return f"{self.method}{f' ({self.curvature})' * bool(self.curvature)}, as {self.reason}"


@lru_cache(maxsize=64)
def plan(facts: Facts) -> list[Route]:
    rows, columns, outputs, sparse = facts.shape
    copied = min(columns, rows * facts.row_entries) if sparse else columns
    rotates = rows * copied <= _MOST_COPIED and min(rows, copied) <= _MOST_FACTOR_SIDE
    rotates = rotates and outputs == 1 and (facts.free or not facts.kinks) and not facts.rotated
    if facts.quadratic and not (facts.kinks or facts.rotated):
        most = _MOST_FACTOR_SIDE if facts.penalised else MOST_HESSIAN_SIDE
        if sparse and facts.penalised and facts.targets == 1:
            most = _MOST_SPARSE_SIDE // 2
        few_rows = rows <= min(most, _MOST_FACTOR_SIDE, columns) and rows * columns <= _MOST_COPIED
        by_rows = few_rows and (facts.ridged or not facts.penalised)
        if by_rows or (columns <= most and not facts.eliminates):
            return [Route("closed form", "the objective is quadratic")]
    routes = _by_coordinates(facts) if facts.penalised and facts.convex and outputs == 1 else []
    if rotates and not facts.kinks and columns > max(rows, _MOST_NEWTON_FIRST):
        routes += [] if facts.corners else [_lbfgs(facts)]
        return [*routes, Route("principal axes", "there are fewer rows than columns")]
    return (
        routes + by_passes(facts) + [Route("principal axes", "columns may nearly agree")] * rotates
    )


def _by_coordinates(facts: Facts) -> list[Route]:
    shape = rows, columns, _, sparse = facts.shape
    is_wide = columns > (_MOST_SPARSE_SIDE if sparse else max(rows / 2, _LEAST_SET_COLUMNS))
    if not facts.selects:
        most_rows = min(_MOST_DUAL_ROWS, facts.row_entries) * columns
        is_short = rows <= min(most_rows, max(columns, _MOST_TALL_DUAL_ROWS))
        suits = is_wide and (facts.corners or is_short)
        if not (sparse and is_wide):  # Newton would take dozens of large Hessians
            # Tall sparse rows have a Hessian for the price of a few passes; dense ones are copied.
            most_rows = 2 * facts.row_entries * columns if sparse else 2 * _MOST_COPIED / columns
            suits = facts.corners and rows <= most_rows and not facts.rotated
            suits = suits and min(rows, columns) >= _LEAST_DUAL_SIDE
        suits = suits and facts.coordinates and facts.ridged and facts.even
        return [Route("dual coordinate descent", "the rows are wide")] * suits
    suits = is_wide and facts.in_memory and not facts.corners
    routes = [Route("working set", "few of many columns are used")] * suits
    if not (facts.quadratic and facts.compiled):
        return routes
    others = _USUAL_PASSES["newton"] * (facts.alphas * facts.targets - 1)
    first = 0 if shape.sample_rows() else _USUAL_PASSES["l-bfgs"]  # a sample's Hessian is cheap
    pays = shape.hessian_is_cheap or shape.hessian_passes() < first + others
    most = min(rows, _MOST_FACTOR_SIDE) if sparse else MOST_HESSIAN_SIDE * (not is_wide)
    if pays and columns <= most:
        return [Route("lasso path", "one Gram matrix serves every alpha", "gram"), *routes]
    has_room = not sparse or (rows <= _MOST_DENSIFIED_ROWS and not facts.ridged)
    suits = is_wide and facts.coordinates and has_room
    return [Route("lasso path", "few of many columns are used", "columns")] * suits + routes


def by_passes(facts: Facts) -> list[Route]:
    """For a smooth loss, or each stage of one with corners."""
    shape = facts.shape
    size = min(shape.size, shape.rows * shape.outputs) if facts.selects else shape.size
    if facts.eliminates:
        return [Route("newton", f"a category has {facts.levels:,} levels", "implicit")]
    most = _MOST_FACTOR_SIDE if facts.corners else _MOST_NEWTON_FIRST / shape.outputs
    if size <= most + 1 or shape.hessian_is_cheap or facts.repeats:
        reason = "columns nearly repeat" if facts.repeats else "a Hessian costs few passes"
        may_outgrow = shape.size > MOST_HESSIAN_SIDE  # as an elastic net does
        return [Route("newton", reason, "dense")] + [_lbfgs(facts)] * may_outgrow
    routes = [_lbfgs(facts)]
    if not facts.kinks and size > (_MOST_SPARSE_SIDE if shape.sparse else MOST_HESSIAN_SIDE) + 1:
        routes.append(Route("newton", "the data is hard and wide", "implicit"))
    fits = facts.kinks or size <= MOST_HESSIAN_SIDE + 1
    return routes + [Route("newton", "the data is hard", "dense")] * fits


def _lbfgs(facts: Facts) -> Route:
    curvature = (
        "per class"
        if facts.shape.outputs > 1
        else "common columns"
        if facts.shape.sparse
        else "diagonal"
    )
    return Route("l-bfgs", "a Hessian costs many passes", curvature)


def dual_budget(facts: Facts) -> float:
    """The epochs that cost about half of Newton's stages, where those can factor a Hessian."""
    rows, columns, _, sparse = facts.shape
    if sparse and columns > _MOST_SPARSE_SIDE:
        return math.inf
    return _EPOCHS_A_PASS * facts.shape.hessian_passes(min(rows, columns))


def lbfgs_budget(facts: Facts, used: int) -> float:
    """The iterations that the next method's start would cost, with so many coefficients in use."""
    shape = facts.shape
    size = min(shape.size, shape.rows * shape.outputs)
    if not facts.kinks:
        size = min(size, _MOST_SPARSE_SIDE if shape.sparse else MOST_HESSIAN_SIDE)
        rotates = shape.columns > shape.rows and not shape.sparse and shape.outputs == 1
        passes = (_ROTATION if rotates else 2) * shape.hessian_passes(size)
        return passes if facts.penalised else min(passes, _MOST_UNAIDED)
    size = min(size if facts.selects else shape.size, int(1.5 * used) + 64)
    hessians = 0.5 if shape.sparse else 2  # a sparse row has few of the columns in use
    return (
        hessians * shape.hessian_passes(size) if max(size, used) <= MOST_HESSIAN_SIDE else math.inf
    )


@lru_cache(maxsize=64)
def expected_passes(facts: Facts) -> float:
    """For all the alphas, roughly."""
    method = "corners" if facts.corners else plan(facts)[0].method
    each = _USUAL_PASSES.get(method, _USUAL_PASSES["l-bfgs"])
    return facts.alphas * each + (method == "closed form") * facts.shape.hessian_passes()
