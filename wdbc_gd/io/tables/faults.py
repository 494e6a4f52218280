"""All that keeps a table from being used, told in one message with the options that mend it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ..limits import STREAM_INSTEAD, check_memory, is_one_per_row
from .cells import categories, missing_rows, numbers
from .matching import Roles
from .table import Table

_FAULTS_SHOWN, _GAPS_SHOWN = 10, 5


@dataclass(frozen=True)
class Fault:
    text: str  # where it is, what it is, and the ways out
    option: str | None = None  # one that gets past it
    column: int | None = None


def refuse(source: str, faults: Sequence[Fault]) -> None:
    """Raise, unless there are no faults."""
    if len(faults) == 1:
        raise ValueError(faults[0].text)
    if not faults:
        return
    texts = [fault.text.removeprefix(source).lstrip(",: ") for fault in faults[:_FAULTS_SHOWN]]
    message = f"{source} has {len(faults):,} problems."
    message += "".join(f" ({at}) {text}." for at, text in enumerate(texts, start=1))
    if len(faults) > _FAULTS_SHOWN:
        message += f" And {len(faults) - _FAULTS_SHOWN:,} more."
    if options := [fault.option for fault in faults if fault.option]:
        scope = "all" if len(options) == len(faults) else str(len(options))
        message += f" To get past {scope} of them, add: {' '.join(options)}"
    raise ValueError(message)


def leaving_out(table: Table, column: int, text: str) -> Fault:
    """`text` ends where the advice to leave the column out can follow."""
    option = f"--ignore {table.choice(column)}"
    return Fault(f"{text} leave the column out with {option}", option, column)


def unusable_faults(table: Table, used: Collection[int], optional: Collection[int]) -> list[Fault]:
    """Columns that were not read. The `optional` ones could be left out."""
    faults = []
    for at in sorted(table.unusable.keys() & used):
        text = f"{table.source}, {table.mention(at)} {table.unusable[at]}, not numbers or text"
        faults.append(
            leaving_out(table, at, f"{text};") if at in optional else Fault(text, None, at)
        )
    return faults


def parse_numbers(
    table: Table, numeric: Sequence[int], optional: Collection[int]
) -> tuple[Table, list[Fault]]:
    """The table with those columns as floats, save any that has a cell that is not a number."""
    columns, faults = list(table.columns), []
    check_memory(
        len(table) * sum(4 if pa.types.is_float32(columns[at].type) else 8 for at in numeric),
        f"{table.source}, with {len(table):,} rows and {len(numeric):,} columns of numbers,",
        STREAM_INSTEAD,
    )
    for at in numeric:
        try:
            columns[at] = numbers(table, at)
        except ValueError as error:
            text = f"{error}; correct the file,"
            if at not in optional:
                faults.append(Fault(str(error), None, at))
                continue
            if pa.types.is_string(columns[at].type) and not one_per_row_fault(table, at):
                text += f" read codes with --categorical {table.choice(at)},"
            faults.append(leaving_out(table, at, f"{text} or"))
    return replace(table, columns=columns), faults


def one_per_row_fault(table: Table, column: int) -> Fault | None:
    values, codes = categories(table.columns[column])
    rows = int((codes >= 0).sum())
    if not is_one_per_row(len(values), rows):
        return None
    return leaving_out(
        table,
        column,
        f"{table.source}, {table.mention(column)} is text, such as {values[0][:40]!r}, with "
        f"{len(values):,} different values in {rows:,} rows, so it cannot be a feature; name it "
        f"with --id {table.choice(column)}, or",
    )


def complete_rows(table: Table, roles: Roles, rule: str | None) -> tuple[np.ndarray, list[Fault]]:
    """The rows that can be used under a rule for gaps. A target is never filled in."""
    columns = [] if rule == "mean" else list(roles.features)
    columns += roles.per_row
    complete = np.ones(len(table), dtype=bool)
    firsts, counts = [], {}
    for at in columns:
        cells = table.columns[at]
        if not cells.null_count and not pa.types.is_string(cells.type):
            continue
        if (gaps := missing_rows(cells)).any():
            complete &= ~gaps
            firsts.append((int(gaps.argmax()), at))
            counts[at] = int(gaps.sum())
    if not counts or (rule is not None and complete.any()):
        return complete, []
    if roles.target is not None and counts.get(roles.target) == len(table):
        return complete, [Fault(f"{table.source}, {table.mention(roles.target)} is empty")]
    worst = sorted(counts, key=counts.__getitem__, reverse=True)
    tally = ", ".join(f"{counts[at]:,} in {table.name(at)}" for at in worst[:_GAPS_SHOWN])
    tally += ", ..." * (len(worst) > _GAPS_SHOWN)
    if not complete.any():
        text = (
            f"{table.source}: each of its {len(table):,} rows has a value missing ({tally}), so "
            "--missing drop leaves none; fill the gaps with --missing mean, or leave the "
            "emptiest columns out with --ignore"
        )
        return complete, [Fault(text, "--missing mean")]
    total = sum(counts.values())
    more = f" (and {total - 1:,} more; by column: {tally})" if total > 1 else ""
    text = f"{table.where(*min(firsts))}: the value is missing{more}; leave such rows out with "
    if set(worst) <= set(roles.per_row):
        return complete, [Fault(text + "--missing drop", "--missing drop")]
    text += "--missing drop, or fill the gaps with --missing mean"
    return complete, [Fault(text, "--missing mean")]
