"""Which of a training file's columns are the target, the id and the features."""

from collections.abc import Sequence
from dataclasses import dataclass

from .cells import missing_rows
from .lab import lab_label_column
from .matching import id_columns
from .table import SparseTable, Table


@dataclass(frozen=True)
class Reading:
    """What the user said about a file."""

    target: str | None = None
    id: str | None = None
    ignore: Sequence[str] = ()
    encoding: str | None = None
    missing: str | None = None  # "drop" or "mean"; otherwise a missing cell is an error
    sheet: str | None = None
    categorical: Sequence[str] = ()
    offset: str | None = None
    weight: str | None = None


def offset_and_weight(table: Table, reading: Reading) -> tuple[int | None, int | None]:
    offset = table.pick(reading.offset, "--offset") if reading.offset else None
    return offset, table.pick(reading.weight, "--weight") if reading.weight else None


def assign_roles(table: Table, reading: Reading) -> tuple[int, int | None, dict[int, str]]:
    """The target, the id, and why each column that is not a feature is left out."""
    if isinstance(table, SparseTable):
        named = {reading.target, *reading.categorical} - {None, "label", "1"}
        if named or reading.id or reading.ignore or reading.offset or reading.weight:
            raise ValueError(
                f"{table.source} is a LIBSVM file: it has its own label, and no columns for "
                "--target, --id, --ignore, --categorical, --offset or --weight"
            )
        if not table.labelled:
            raise ValueError(f"{table.source} has no labels to train on")
        return 0, None, {}
    target = table.pick(reading.target, "--target") if reading.target else lab_label_column(table)
    if target is None:
        raise ValueError(
            f"say with --target which column of {table.source} to predict; {table.listing()}"
        )
    chosen = {table.pick(each, "--ignore"): "ignored" for each in reading.ignore}
    for at, role in zip(offset_and_weight(table, reading), ("offset", "weight"), strict=True):
        if at == target:
            raise ValueError(f"{table.mention(target)} is the target, so it cannot be the {role}")
        chosen |= {} if at is None else {at: role}
    wanted = {target, *(table.pick(each, "--categorical") for each in reading.categorical)}
    ids = [at for at in id_columns(table) if at not in wanted and at not in chosen]
    if reading.id:
        ids.append(table.pick(reading.id, "--id"))
    if target in chosen or target in ids:
        raise ValueError(f"{table.mention(target)} is the target, so it cannot be left out")
    empty = {
        at: "empty"
        for at, cells in enumerate(table.columns)
        if at != target
        and at not in table.unusable
        and missing_rows(cells[:1]).any()
        and missing_rows(cells).all()
    }
    index = {at: "index" for at in table.index if at not in wanted}
    left_out = empty | index | chosen | dict.fromkeys(ids, "id")
    if len(left_out) + 1 == len(table.columns):
        raise ValueError(f"{table.source} has no column left to use as a feature")
    return target, ids[-1] if ids else None, left_out
