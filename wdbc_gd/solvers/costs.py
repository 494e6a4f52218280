"""About how much work a fit will be, for the choice of a backend."""

from numbers import Integral
from typing import Any

from wdbc_kernels.costs import Work
from wdbc_kernels.losses.loss import Loss

from ..rows import Source
from .settings import Settings
from .surrogates import PARABOLAS

_USUAL_ALPHAS = 25
_USUAL_ITERATIONS = {"gd": 300, "sgd": 20}
_NEWTON_PASSES, _LBFGS_PASSES, _CORNER_PASSES = 5, 40, 60
_MOST_NEWTON_COLUMNS = 256
_COLUMNS_A_PASS = 20  # of a Hessian


def expected_work(
    loss: Loss,
    settings: Settings,
    l1_ratio: float,
    alphas: Any,
    source: Source,
    models: int,
    verbose: bool,
) -> Work:
    """`alphas` are the values, their number, or None for a usual grid."""
    listed = not (alphas is None or isinstance(alphas, Integral))
    count = len(alphas) if listed else alphas or _USUAL_ALPHAS
    if settings.solver != "auto":
        usual = _USUAL_ITERATIONS[settings.solver]
        batch_size = int(settings.batch_size) if settings.solver == "sgd" else None
        passes = count * min(settings.max_iter or usual, usual)
        return Work(passes, models, batch_size, verbose=verbose)
    if loss.formula.digest in PARABOLAS and not l1_ratio:
        passes = 1 + count + min(source.columns / _COLUMNS_A_PASS, _LBFGS_PASSES)
    elif not loss.smooth:
        passes = count * _CORNER_PASSES
    else:
        passes = count * (
            _LBFGS_PASSES if source.columns > _MOST_NEWTON_COLUMNS else _NEWTON_PASSES
        )
    penalised = not listed or any(alphas)
    return Work(passes, models, None, penalised, verbose)
