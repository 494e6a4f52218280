"""What the parameter `cv` may be, and the splits that it stands for."""

from numbers import Integral
from typing import Any

import numpy as np

from wdbc_kernels.residence import on_host
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from ..rows import Source, is_in_memory
from ..rows.folds import Split, deal_folds, given_folds
from ..rows.targets import Targets, as_given, joined

_FORMS = (
    "cv must be a number of folds, a splitter, or pairs of training and test rows; for a fold "
    "number for each row, pass cv=PredefinedSplit(numbers)"
)


def make_splits(model: Any, source: Source, X: Any, cv: Any, groups: Any) -> list[Split]:
    """Assigns the source's folds. The model must know its classes, if it has any."""
    if cv is None or isinstance(cv, Integral):
        if (count := 5 if cv is None else int(cv)) < 2:
            raise ValueError(f"cv must be 2 or more folds, not {count}")
        if groups is not None:
            raise ValueError("groups are for a splitter that uses them: pass cv=GroupKFold(...)")
        seed = int(model._generator().integers(1 << 63))
        classes = getattr(model, "classes_", None) if source.targets == 1 else None
        splits = deal_folds(source, count, classes, seed)
    else:
        splits = _listed(source, X, cv, groups)
    for at, split in enumerate(splits):
        if not any(split.training_rows(source).map_targets(Targets.total_weight)):
            raise ValueError(
                f"in fold {at} (counting from 0), every training row has a sample weight of "
                "zero: shuffle the folds, or leave such rows out"
            )
    return splits


def _listed(source: Source, X: Any, cv: Any, groups: Any) -> list[Split]:
    if hasattr(cv, "split") and not isinstance(cv, str):
        given = joined(source.map_targets(as_given))
        rows, y = len(given.y), on_host(given.y)
        is_readable = is_in_memory(X) and not is_gpu_array(X)
        groups = on_host(groups) if given.fold is None else given.fold
        cv = cv.split(X if is_readable else np.empty((rows, 0)), y, groups)
    elif hasattr(cv, "__iter__"):
        rows = sum(source.map_targets(lambda targets: len(targets.y)))
    else:
        raise ValueError(_FORMS)
    if not (splits := given_folds(source, (_numbers(pair, rows) for pair in cv), rows)):
        raise ValueError("cv gave no folds; a generator of them can be used only once")
    return splits


def _numbers(pair: Any, rows: int) -> list[np.ndarray]:
    sides = [np.asarray(on_host(side)) for side in pair] if np.iterable(pair) else []
    if [side.ndim for side in sides] != [1, 1]:
        raise ValueError(_FORMS)
    try:
        numbers = [np.arange(rows)[side] if len(side) else side for side in sides]
    except IndexError as error:
        raise ValueError(f"cv gave a fold that is not made of rows of X: {error}") from None
    if not all(map(len, numbers)):
        raise ValueError("cv gave a fold with no rows to train on, or none to test on")
    return numbers
