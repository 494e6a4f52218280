"""From a file to the arrays that an estimator takes: for training, or for an existing model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from .limits import check_memory
from .reading import read_table
from .schema import Column, Schema
from .tables.cells import holds_numbers, missing_rows, numbers
from .tables.encoding import encode, learn_feature
from .tables.lab import lab_label_column
from .tables.matching import Roles, id_columns, match
from .tables.table import SparseTable, Table
from .tables.targets import encode_target, learn_classes

_SOLVER_VECTORS = 32  # about what a quasi-Newton solver keeps, each as long as a row


@dataclass(frozen=True)
class Reading:
    """What the user said about a file."""

    target: str | None = None
    id: str | None = None
    ignore: Sequence[str] = ()
    encoding: str | None = None
    missing: str | None = None  # "drop" or "mean"; otherwise a missing cell is an error


@dataclass(frozen=True)
class Examples:
    X: Any  # a NumPy array or a CSR matrix
    y: np.ndarray  # numbers, or indices into the classes
    dropped: int = 0  # rows left out for a missing cell


@dataclass(frozen=True)
class Description:
    """What was understood of a training file."""

    format: str
    schema: Schema
    classes: list[Any] | None  # None for regression
    left_out: dict[str, str]  # each column's name, and why
    rows: int  # to train on
    dropped: int


@dataclass(frozen=True)
class TrainingData(Description):
    training: Examples
    holdout: Examples | None


@dataclass(frozen=True)
class Queries:
    """Rows to predict. `X` holds those marked in `complete`."""

    X: Any
    complete: np.ndarray
    id_name: str | None
    ids: list[str | None]


def read_for_training(
    path: str | os.PathLike[str],
    reading: Reading,
    task: str | None = None,
    holdout: float | None = None,
    seed: int = 0,
) -> TrainingData:
    data = _training_data(path, reading, task, holdout, seed)
    pa.default_memory_pool().release_unused()  # Arrow would keep the table's memory from the fit
    return data


def _training_data(
    path: str | os.PathLike[str],
    reading: Reading,
    task: str | None,
    holdout: float | None,
    seed: int,
) -> TrainingData:
    table = read_table(path, encoding=reading.encoding)
    target, id, left_out = assign_roles(table, reading)
    features = [at for at in range(len(table.columns)) if at != target and at not in left_out]
    for at in table.unusable.keys() & {*features, target}:
        raise ValueError(f"{table.source}, {table.mention(at)} {table.unusable[at]}")
    numeric = [at for at in [*features, target] if holds_numbers(table.columns[at])]
    table, rows = _parsed(table, numeric), len(table)
    table = _kept(table, _complete_rows(table, Roles(features, target, id), reading.missing))
    classes = learn_classes(table, target, task)
    y, dropped, held = encode_target(table, target, classes), rows - len(table), None
    if holdout is not None:
        marked = _hold_out(y if classes else np.zeros(len(y)), holdout, seed)
        held = _kept(table, marked), y[marked]
        table, y = _kept(table, ~marked), y[~marked]
    schema = _learn_schema(table, features, target, id, reading.missing == "mean")
    check_memory(
        8 * schema.width * (_SOLVER_VECTORS + len(classes or ())),
        f"a model of {schema.width:,} features",
        "use fewer features, numbered from 1 without gaps",
    )
    return TrainingData(
        table.format,
        schema,
        classes,
        {table.name(at): why for at, why in sorted(left_out.items())},
        len(y),
        dropped,
        Examples(encode(table, schema, features), y, dropped),
        Examples(encode(held[0], schema, features), held[1]) if held else None,
    )


def read_for_evaluation(
    path: str | os.PathLike[str], reading: Reading, schema: Schema, classes: list[Any] | None
) -> Examples:
    table, roles = _read_matched(path, reading, schema)
    if roles.target is None:
        wanted = f" {schema.target.name!r}" if schema.target else ""
        raise ValueError(
            f"{table.source} has no target column{wanted} to compare with; name one with "
            f"--target ({table.listing()})"
        )
    labels_are_text = classes is not None and isinstance(classes[0], str | bool)
    if not labels_are_text and holds_numbers(table.columns[roles.target]):
        table = _parsed(table, [roles.target])
    complete = _complete_rows(table, roles, _missing_rule(reading, schema))
    table = _kept(table, complete)
    y = encode_target(table, roles.target, classes)
    return Examples(encode(table, schema, roles.features), y, int((~complete).sum()))


def read_for_prediction(path: str | os.PathLike[str], reading: Reading, schema: Schema) -> Queries:
    table, roles = _read_matched(path, reading, schema)
    complete = _complete_rows(table, replace(roles, target=None), _missing_rule(reading, schema))
    X = encode(_kept(table, complete), schema, roles.features)
    if roles.id is None:
        return Queries(X, complete, None, [])
    name = (table.header and table.header[roles.id]) or "id"
    return Queries(X, complete, name, table.columns[roles.id].cast("string").to_pylist())


def assign_roles(table: Table, reading: Reading) -> tuple[int, int | None, dict[int, str]]:
    """The target, the id, and why each column that is not a feature is left out."""
    if isinstance(table, SparseTable):
        if reading.target not in (None, "label", "1") or reading.id or reading.ignore:
            raise ValueError(
                f"{table.source} is a LIBSVM file: it has its own label, and no columns for "
                "--target, --id or --ignore"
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
    ids = [at for at in id_columns(table) if at != target and at not in chosen]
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
    index = {at: "index" for at in table.index if at != target}
    left_out = empty | index | chosen | dict.fromkeys(ids, "id")
    if len(left_out) + 1 == len(table.columns):
        raise ValueError(f"{table.source} has no column left to use as a feature")
    return target, ids[-1] if ids else None, left_out


def _learn_schema(
    table: Table, features: list[int], target: int, id: int | None, fills_missing: bool
) -> Schema:
    if isinstance(table, SparseTable):
        if not table.matrix.nnz:
            raise ValueError(f"{table.source} has no features")
        first = table.first_index
        width = table.matrix.shape[1] - first
        return Schema(width, width, first_index=first)
    table.find([table.name(at) for at in [*features, target]])  # refuses a name used twice
    learnt = [learn_feature(table, at) for at in features]
    return Schema(
        width=sum(len(feature.encoded_names) for feature in learnt),
        file_columns=len(table.columns),
        features=learnt,
        named=table.header is not None,
        target=Column(table.name(target), target),
        id=None if id is None else Column(table.name(id), id),
        fills_missing=fills_missing,
    )


def _read_matched(
    path: str | os.PathLike[str], reading: Reading, schema: Schema
) -> tuple[Table, Roles]:
    verbatim = [reading.id] if reading.id else []
    if schema.id:  # it moves one to the left where the target is left out
        verbatim += [schema.id.name, str(schema.id.position + 1), str(schema.id.position)]
    table = read_table(path, encoding=reading.encoding, verbatim=verbatim)
    roles = match(table, schema, reading.target, reading.id)
    pairs = zip(roles.features, schema.listed_features(), strict=True) if roles.features else ()
    return _parsed(table, [at for at, feature in pairs if feature.categories is None]), roles


def _missing_rule(reading: Reading, schema: Schema) -> str | None:
    if reading.missing == "mean" and not (schema.features and schema.features[0].means):
        raise ValueError("--missing mean needs a model that `wdbc-gd train` made from a table")
    return reading.missing or ("mean" if schema.fills_missing else None)


def _parsed(table: Table, numeric: list[int]) -> Table:
    columns = list(table.columns)
    for at in numeric:
        columns[at] = numbers(table, at)
    return replace(table, columns=columns)


def _kept(table: Table, marked: np.ndarray) -> Table:
    return table if marked.all() else table.take(np.flatnonzero(marked))


def _complete_rows(table: Table, roles: Roles, rule: str | None) -> np.ndarray:
    """The rows that can be used. A target is never filled in."""
    columns = [] if rule == "mean" else list(roles.features)
    columns += [] if roles.target is None else [roles.target]
    complete = np.ones(len(table), dtype=bool)
    firsts, count = [], 0
    for at in columns:
        cells = table.columns[at]
        if not cells.null_count and not pa.types.is_string(cells.type):
            continue
        if (gaps := missing_rows(cells)).any():
            complete &= ~gaps
            firsts.append((int(gaps.argmax()), at))
            count += int(gaps.sum())
    if firsts and rule is None:
        more = f" (and {count - 1:,} more)" if count > 1 else ""
        raise ValueError(
            f"{table.where(*min(firsts))}: the value is missing{more}; leave such rows out with "
            "--missing drop, or fill the gaps with --missing mean"
        )
    if not complete.any():
        raise ValueError(f"{table.where(*min(firsts))}: a value is missing, as in every row")
    return complete


def _hold_out(groups: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Mark that fraction of each group at random, leaving at least one of its rows."""
    if not 0 < fraction < 1:
        raise ValueError(f"--holdout must be between 0 and 1, such as 0.2, not {fraction:g}")
    random = np.random.default_rng(seed)
    marked = np.zeros(len(groups), dtype=bool)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        marked[random.permutation(rows)[: min(round(fraction * len(rows)), len(rows) - 1)]] = True
    if not marked.any():
        raise ValueError(f"--holdout {fraction:g} holds out none of {len(groups):,} rows")
    return marked
