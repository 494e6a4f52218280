"""Which of a training file's columns are the target, the id and the features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..io.spelling import is_missing
from ..io.table import SparseTable, Table
from .cells import Coded, coded, spelled
from .gaps import missing_rows
from .levels import GAP, learn_levels
from .matching import Roles, id_columns, lab_label_column
from .schema import Column, Feature, Schema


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
    decimal: str | None = None
    cluster: Sequence[str] = ()


def assign_roles(table: Table, reading: Reading) -> tuple[Table, Roles, int, dict[str, str]]:
    """The table with its codes declared, the roles, the target, and why columns are left out."""
    if isinstance(table, SparseTable):
        named = {reading.target, *reading.categorical} - {None, "label", "1"}
        if named or any(
            [reading.id, reading.ignore, reading.offset, reading.weight, reading.cluster]
        ):
            raise ValueError(
                f"{table.source} is a LIBSVM file: it has its own label, and no columns for "
                "--target, --id, --ignore, --categorical, --offset, --weight or --cluster"
            )
        if not table.labelled:
            raise ValueError(f"{table.source} has no labels to train on")
        return (
            replace(table, categorical=[0] * bool(reading.categorical)),
            Roles([], 0, None),
            0,
            {},
        )
    target = table.pick(reading.target, "--target") if reading.target else lab_label_column(table)
    if target is None:
        raise ValueError(
            f"say with --target which column of {table.source} to predict; {table.listing()}"
        )
    chosen = {table.pick(each, "--ignore"): "ignored" for each in reading.ignore}
    offset = table.pick(reading.offset, "--offset") if reading.offset else None
    weight = table.pick(reading.weight, "--weight") if reading.weight else None
    for at, role in (offset, "offset"), (weight, "weight"):
        if at == target:
            raise ValueError(f"{table.mention(target)} is the target, so it cannot be the {role}")
        chosen |= {} if at is None else {at: role}
    codes = {table.pick(each, "--categorical") for each in reading.categorical}
    clusters = tuple(table.pick(each, "--cluster") for each in reading.cluster)
    chosen |= {at: "cluster" for at in clusters if at not in codes and at not in chosen}
    wanted = {target, *codes}
    ids = [at for at in id_columns(table) if at not in wanted and at not in chosen]
    if reading.id:
        ids.append(table.pick(reading.id, "--id"))
    if target in chosen or target in ids:
        raise ValueError(f"{table.mention(target)} is the target, so it cannot be left out")
    every = range(len(table.columns))
    empty = {at: why for at in every if at != target and (why := _emptiness(table, at))}
    index = {at: "index" for at in table.index if at not in wanted}
    left_out = empty | index | chosen | dict.fromkeys(ids, "id")
    if not (features := [at for at in every if at != target and at not in left_out]):
        raise ValueError(f"{table.source} has no column left to use as a feature")
    roles = Roles(features, target, ids[-1] if ids else None, offset, weight, clusters=clusters)
    reasons = {table.name(at): why for at, why in sorted(left_out.items())}
    return replace(table, categorical=codes.union(table.categorical)), roles, target, reasons


def cluster_codes(table: Table, at: int, column: Coded) -> np.ndarray:
    """Each row's cluster. They are told apart as a category's levels are."""
    rules = replace(table, categorical=[at])
    places = learn_levels(rules, at, spelled(column.values), column.counts()[:-1])[1]
    codes = np.append(places, GAP)[column.codes]
    for row in np.flatnonzero(codes == GAP)[:1]:
        raise ValueError(f"{table.where(row, at)}: the row has no cluster")
    return codes


def _emptiness(table: Table, column: int) -> str | None:
    """What a column of nothing but gaps holds."""
    first = [str(cell) for cell in table.columns[column][:1].to_pylist() if cell is not None]
    if not len(table) or column in table.unusable or not all(map(is_missing, first)):
        return None
    if not missing_rows(table, column).all():
        return None
    errors = [mark for mark in coded(table, column).values.to_pylist() if "#" in str(mark)]
    return f"only {errors[0]}" if errors else "empty"


def file_schema(table: Table, roles: Roles, features: list[Feature], fills: bool) -> Schema:
    if isinstance(table, SparseTable):
        if not table.matrix.nnz:
            raise ValueError(f"{table.source} has no features")
        width = table.matrix.shape[1] - table.first_index
        return Schema(width, width, first_index=table.first_index)
    table.find([table.name(at) for at in roles.features + roles.per_row])  # refuses a name twice
    others = {
        role: None if (at := getattr(roles, role)) is None else Column(table.name(at), at)
        for role in ("target", "id", "offset", "weight")
    }
    width = sum(feature.width for feature in features)
    return Schema(width, len(table.columns), features, table.named, fills_missing=fills, **others)  # type: ignore[arg-type]
