"""Spare a fit the columns of a Dask frame that it does not use, without parting X from y.

Dask's optimiser does this for one collection at a time. X and y would then each get their own copy
of a shuffle or a random step that they share, and their rows would no longer match. So the frame
that they are both taken from is optimised once, and they are taken from the result.
"""

from collections.abc import Sequence
from typing import Any

from dask import is_dask_collection

_SELECTIONS = ("Projection", "Drop")


def with_used_columns(values: Sequence[Any]) -> list[Any]:
    """The same values, to be computed together. Any that is not a Dask collection is let be."""
    lazy = [value for value in values if is_dask_collection(value)]
    if not all(hasattr(value, "map_partitions") for value in lazy):
        return list(values)  # an array's graph does not show which frame it came from
    roots = [value.expr for value in lazy]
    for frame in roots[0].walk():
        if selections := _selections_from(frame, roots):
            return _reselected(values, frame, selections)
    return list(values)


def _selections_from(frame: Any, roots: list[Any]) -> list[Any]:
    """The steps that take columns from `frame`, if nothing else uses it or what it is made from."""
    upstream = {step._name for step in frame.walk()}
    if frame.ndim != 2 or any(root._name in upstream for root in roots):
        return []
    selections = {}
    for step in (step for root in roots for step in root.walk() if step._name not in upstream):
        if used := {each._name for each in step.dependencies()} & upstream:
            if used != {frame._name} or type(step).__name__ not in _SELECTIONS:
                return []
            selections[step._name] = step
    return list(selections.values())


def _reselected(values: Sequence[Any], frame: Any, selections: list[Any]) -> list[Any]:
    import dask.dataframe as dd
    from dask.dataframe.dask_expr import new_collection

    names = frame._meta.columns
    if not names.is_unique or names.nlevels > 1:
        return list(values)
    used = {name for step in selections for name in step.columns}
    narrow = new_collection(frame)[[name for name in names if name in used]].optimize()
    # As delayed blocks, it is closed to any further rewriting.
    blocks = narrow.to_delayed(optimize_graph=False)
    shared = dd.from_delayed(blocks, narrow._meta, narrow.divisions, verify_meta=False)

    def rebuilt(step: Any) -> Any:
        for selection in selections:
            columns = selection.columns if selection.ndim == 2 else selection.columns[0]
            step = step.substitute(selection, shared[columns].expr)
        return new_collection(step)

    return [rebuilt(value.expr) if is_dask_collection(value) else value for value in values]
