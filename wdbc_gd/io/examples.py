"""From a file to the arrays that an estimator takes: for training, or for an existing model."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from .limits import check_memory
from .reading import read_table, within_memory
from .schema import Schema
from .tables.cells import as_text, holds_numbers
from .tables.encoding import encode, learn_feature
from .tables.faults import (
    Fault,
    complete_rows,
    one_per_row_fault,
    parse_numbers,
    refuse,
    unusable_faults,
)
from .tables.matching import Roles, match
from .tables.roles import Reading, assign_roles, offset_and_weight
from .tables.table import SparseTable, Table
from .tables.targets import encode_target, learn_classes

_SOLVER_VECTORS = 32  # about what a quasi-Newton solver keeps, each as long as a row


@dataclass(frozen=True)
class Examples:
    X: Any  # a NumPy array or a CSR matrix
    y: np.ndarray  # numbers, or indices into the classes
    dropped: int = 0  # rows left out for a missing cell
    offset: np.ndarray | None = None
    weights: np.ndarray | None = None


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
    offset: np.ndarray | None = None


def read_for_training(
    path: str | os.PathLike[str],
    reading: Reading,
    task: str | None = None,
    holdout: float | None = None,
    seed: int = 0,
) -> TrainingData:
    with within_memory(path):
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
    table = read_table(
        path, encoding=reading.encoding, sheet=reading.sheet, verbatim=reading.categorical
    )
    target, id, left_out = assign_roles(table, reading)
    features = [at for at in range(len(table.columns)) if at != target and at not in left_out]
    rows = len(table)
    roles = Roles(features, target, id, *offset_and_weight(table, reading))
    table, classes = _checked(table, roles, target, reading, task)
    y, dropped, held = encode_target(table, target, classes), rows - len(table), None
    if holdout is not None:
        marked = _hold_out(y if classes else np.zeros(len(y)), holdout, seed)
        held = table.kept(marked), y[marked]
        table, y = table.kept(~marked), y[~marked]
    schema = _learn_schema(table, roles, target, reading.missing == "mean")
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
        _examples(table, y, roles, schema, dropped),
        _examples(*held, roles, schema) if held else None,
    )


def _examples(
    table: Table, y: np.ndarray, roles: Roles, schema: Schema, dropped: int = 0
) -> Examples:
    offset, weights = column_values(table, roles.offset), column_values(table, roles.weight)
    if weights is not None and roles.weight is not None:
        for row in np.flatnonzero(weights < 0)[:1]:
            raise ValueError(f"{table.where(row, roles.weight)}: a weight cannot be negative")
    return Examples(encode(table, schema, roles.features), y, dropped, offset, weights)


def column_values(table: Table, column: int | None) -> np.ndarray | None:
    return None if column is None else table.columns[column].to_numpy().astype(np.float64)


def _checked(
    table: Table, roles: Roles, target: int, reading: Reading, task: str | None
) -> tuple[Table, list[Any] | None]:
    """The usable rows, with their numbers parsed, and the classes. Or every fault at once."""
    chosen = (table.pick(each, "--categorical") for each in reading.categorical)
    codes = {*table.categorical, *chosen}
    if target in codes:
        task = task or "classification"
        # Labels that are all numbers are sorted and shown as numbers. Any others are no fault.
        table, _ = parse_numbers(table, [target] * holds_numbers(table.columns[target]), ())
    columns = list(table.columns)
    for at in codes.intersection(roles.features):
        columns[at] = as_text(columns[at])
    used = [*roles.features, target]
    numeric = [at for at in used if at not in codes and holds_numbers(columns[at])]
    if task == "regression" and target not in numeric:
        numeric.append(target)
    numeric += roles.numbers
    table, faults = _parsed(replace(table, columns=columns), roles, numeric, set(roles.features))

    sound = _without(roles, faults)
    for at in sound.features:
        if pa.types.is_string(table.columns[at].type):
            faults += filter(None, [one_per_row_fault(table, at)])
    complete, gaps = complete_rows(table, _without(roles, faults), reading.missing)
    faults += gaps
    classes = None
    if sound.target is not None:
        labelled = complete_rows(table, Roles([], target, None), "drop")[0] if gaps else complete
        try:
            table = table.kept(labelled)
            classes = learn_classes(table, target, task) if len(table) else None
        except ValueError as error:
            faults.append(Fault(str(error)))
    refuse(table.source, faults)
    return table, classes


def _parsed(
    table: Table, roles: Roles, numeric: list[int], optional: Collection[int] = ()
) -> tuple[Table, list[Fault]]:
    unusable = unusable_faults(table, [*roles.features, *roles.per_row], optional)
    table, faults = parse_numbers(
        table, [at for at in numeric if at not in table.unusable], optional
    )
    return table, unusable + faults


def _without(roles: Roles, faults: list[Fault]) -> Roles:
    faulty = {fault.column for fault in faults}
    features = [at for at in roles.features if at not in faulty]
    others = roles.target, roles.id, roles.offset, roles.weight
    return Roles(features, *(None if at in faulty else at for at in others))


def read_for_evaluation(
    path: str | os.PathLike[str], reading: Reading, schema: Schema, classes: list[Any] | None
) -> Examples:
    table, roles = _read_matched(path, reading, schema)
    if (target := roles.target) is None:
        wanted = f" {schema.target.name!r}" if schema.target else ""
        raise ValueError(
            f"{table.source} has no target column{wanted} to compare with; name one with "
            f"--target ({table.listing()})"
        )
    labels_are_text = classes is not None and isinstance(classes[0], str | bool)
    is_numeric = classes is None or (not labels_are_text and holds_numbers(table.columns[target]))
    with within_memory(path):
        table, complete = _usable(table, roles, [target] * is_numeric, reading, schema)
        table = table.kept(complete)
        y = encode_target(table, target, classes)
        return _examples(table, y, roles, schema, int((~complete).sum()))


def read_for_prediction(path: str | os.PathLike[str], reading: Reading, schema: Schema) -> Queries:
    table, roles = _read_matched(path, reading, schema)
    with within_memory(path):
        needed = replace(roles, target=None, weight=None)
        table, complete = _usable(table, needed, [], reading, schema)
        kept = table.kept(complete)
        X, offset = encode(kept, schema, roles.features), column_values(kept, roles.offset)
    if roles.id is None or roles.id in table.unusable:
        return Queries(X, complete, None, [], offset)
    name = (table.header and table.header[roles.id]) or "id"
    return Queries(X, complete, name, table.columns[roles.id].cast("string").to_pylist(), offset)


def _usable(
    table: Table, roles: Roles, numeric: list[int], reading: Reading, schema: Schema
) -> tuple[Table, np.ndarray]:
    """The table with the model's numbers and those in `numeric` parsed, and the rows to use."""
    pairs = zip(roles.features, schema.listed_features(), strict=True) if roles.features else ()
    numeric = [at for at, feature in pairs if feature.categories is None] + numeric
    table, faults = _parsed(table, roles, numeric + roles.numbers)
    if schema.from_frame:  # a gap in a category is a level
        roles = replace(roles, features=[at for at in roles.features if at in numeric])
    complete, gaps = complete_rows(table, _without(roles, faults), _missing_rule(reading, schema))
    refuse(table.source, faults + gaps)
    return table, complete


def _learn_schema(table: Table, roles: Roles, target: int, fills_missing: bool) -> Schema:
    features = roles.features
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
        target=table.column(target),
        id=table.column(roles.id),
        fills_missing=fills_missing,
        offset=table.column(roles.offset),
        weight=table.column(roles.weight),
    )


def _read_matched(
    path: str | os.PathLike[str], reading: Reading, schema: Schema
) -> tuple[Table, Roles]:
    verbatim = [reading.id] if reading.id else []
    if schema.id:  # it moves one to the left where the target is left out
        verbatim += [schema.id.name, str(schema.id.position + 1), str(schema.id.position)]
    for feature in schema.features or ():
        if feature.categories is not None:  # codes such as 1.10 and 007 are not numbers
            shifted = range(max(feature.position - 1, 1), feature.position + 2)
            verbatim += [feature.name, *(() if schema.named else map(str, shifted))]
    table = read_table(path, encoding=reading.encoding, sheet=reading.sheet, verbatim=verbatim)
    roles = match(table, schema, reading.target, reading.id)
    if schema.offset and roles.offset is None:
        raise ValueError(
            f"{table.source} lacks the model's offset, {schema.offset.name}; {table.listing()}"
        )
    return table, roles


def _missing_rule(reading: Reading, schema: Schema) -> str | None:
    has_means = schema.fills_missing or (schema.features and schema.features[0].means)
    if reading.missing == "mean" and not has_means:
        raise ValueError("--missing mean needs a model that `wdbc-gd train` made from a table")
    return reading.missing or ("mean" if schema.fills_missing else None)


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
