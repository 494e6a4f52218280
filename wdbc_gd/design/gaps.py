"""Which of a file's rows have a missing cell, and whether they can be used."""

from collections.abc import Collection

import numpy as np

from ..io.table import Table
from .cells import Coded, cells, spelled
from .faults import Fault
from .numbers import present

_COLUMNS_SHOWN = 5


def missing_rows(table: Table, column: int) -> np.ndarray:
    found = cells(table, column)
    if not isinstance(found, Coded):
        return np.isnan(found)
    return np.append(present(spelled(found.values)).is_null(), True)[found.codes]


def complete_rows(
    table: Table,
    numbers: Collection[int],
    levels: Collection[int],
    per_row: Collection[int],
    rule: str | None,
    skips_empty: bool = False,
) -> tuple[np.ndarray, list[Fault]]:
    """The rows that can be used under a rule for gaps in the features.

    A gap among `levels` is a level, unless such rows are dropped. One in the columns `per_row`,
    such as the target, is never filled. With `skips_empty`, a row of nothing but gaps is no fault.
    """
    needed = [*per_row, *(() if rule == "mean" else numbers), *(levels if rule == "drop" else ())]
    gaps = {at: rows for at in needed if (rows := missing_rows(table, at)).any()}
    complete = ~np.logical_or.reduce([np.zeros(len(table), bool), *gaps.values()])
    if skips_empty and gaps:
        usable = (at for at in range(len(table.columns)) if at not in table.unusable)
        empty = np.logical_and.reduce([missing_rows(table, at) for at in usable])
        gaps = {at: rows & ~empty for at, rows in gaps.items() if (rows & ~empty).any()}
    if complete.any() and (rule is not None or not gaps):
        return complete, []
    first = min(((int(rows.argmax()), at) for at, rows in gaps.items()), default=(0, 0))
    counts = {at: int(missing_rows(table, at).sum()) for at in [*gaps, *levels]}
    for at in per_row:
        if counts.get(at) == len(table):
            return complete, [Fault(f"{table.where(None, at)} is empty")]
    worst = sorted(filter(counts.get, counts), key=counts.__getitem__, reverse=True)
    tally = ", ".join(f"{counts[at]:,} in {table.name(at)}" for at in worst[:_COLUMNS_SHOWN])
    tally += ", ..." * (len(worst) > _COLUMNS_SHOWN)
    if not complete.any():
        text = (
            f"{table.source}: each of its {len(table):,} rows has a value missing ({tally}), so "
            "--missing drop leaves none; fill the gaps with --missing mean, or leave the "
            "emptiest columns out with --ignore"
        )
        return complete, [Fault(text, "--missing mean")]
    total = sum(counts.values())
    more = f" (and {total - 1:,} more; by column: {tally})" if total > 1 else ""
    text = f"{table.where(*first)}: the value is missing{more}; leave such rows out with "
    if set(gaps) <= set(per_row):
        return complete, [Fault(text + "--missing drop", "--missing drop")]
    text += "--missing drop, or fill the gaps with --missing mean"
    return complete, [Fault(text, "--missing mean")]
