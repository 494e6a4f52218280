"""Whether a loss suits a source's targets: a family's domain, and a user's derivatives."""

from functools import partial

import numpy as np

from wdbc_kernels.losses import is_built_in
from wdbc_kernels.losses.checking import check_derivatives
from wdbc_kernels.losses.families import is_family, require_domain
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.residence import on_host

from .base import Source
from .targets import Targets, numeric_targets

LABELS = np.array([-1.0, 1.0])

_SOME = 64  # of each block's targets


def require_suitable(loss: Loss, source: Source) -> None:
    """For numeric targets. Most built-in losses take any, and so cost no look at them."""
    if is_family(loss):
        source.map_targets(partial(_in_domain, loss, source.targets))
    if not is_built_in(loss):
        check_derivatives(loss, LABELS if loss.margin else _some_targets(source))


def _some_targets(source: Source) -> np.ndarray:
    """A few from each block, with its least and greatest."""
    return np.concatenate(source.map_targets(partial(_some, source.targets)))


def _in_domain(loss: Loss, count: int, targets: Targets) -> None:
    for encode in numeric_targets(count):
        require_domain(loss, encode(targets).y)


def _some(count: int, targets: Targets) -> np.ndarray:
    found = []
    for encode in numeric_targets(count):
        values = encode(targets).y
        found += on_host(values[:: 1 + len(values) // _SOME]).tolist()
        found += [float(values.min()), float(values.max())]
    return np.array(found)
