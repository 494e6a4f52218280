"""Whether a loss suits a source's targets: a family's domain, and a user's derivatives."""

from functools import partial
from typing import Any

import numpy as np

from wdbc_kernels.losses import is_built_in
from wdbc_kernels.losses.checking import check_derivatives
from wdbc_kernels.losses.families import require_domain, variance_power
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.storage.gpu_arrays import on_host

from .base import Source
from .offsets import without_offsets
from .targets import numeric_targets

LABELS = np.array([-1.0, 1.0])

_SOME = 64  # of each block's targets


def require_suitable(loss: Loss, source: Source) -> None:
    """For numeric targets. Most built-in losses take any, and so cost no look at them."""
    if variance_power(loss) is not None:
        source.map_targets(without_offsets(source, partial(_in_domain, loss, source.targets)))
    if not is_built_in(loss):
        check_derivatives(loss, LABELS if loss.margin else some_targets(source))


def some_targets(source: Source) -> np.ndarray:
    """A few from each block, with its least and greatest."""
    found = source.map_targets(without_offsets(source, partial(_some, source.targets)))
    return np.concatenate(found)


def _in_domain(loss: Loss, count: int, y: Any, weights: Any) -> None:
    for encode in numeric_targets(count):
        require_domain(loss, encode(y, weights)[0])


def _some(count: int, y: Any, weights: Any) -> np.ndarray:
    found = []
    for encode in numeric_targets(count):
        values = encode(y, weights)[0]
        found += on_host(values[:: 1 + len(values) // _SOME]).tolist()
        found += [float(values.min()), float(values.max())]
    return np.array(found)
