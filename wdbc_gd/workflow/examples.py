"""From a file to the arrays that an estimator takes: for training, or for an existing model."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..design.cells import Coded, coded
from ..design.encoding import encode
from ..design.faults import Fault, refuse
from ..design.gaps import complete_rows
from ..design.learning import learn_features
from ..design.matching import Roles, match
from ..design.numbers import finite_numbers
from ..design.roles import Reading, assign_roles, cluster_codes, file_schema
from ..design.schema import Feature, Schema
from ..design.survey import survey
from ..design.targets import encode_target, learn_classes
from ..io.limits import STREAM_INSTEAD, check_memory
from ..io.reading import read_table, within_memory
from ..io.table import Table

PathName = str | os.PathLike[str]

_SOLVER_VECTORS = 32  # about what a quasi-Newton solver keeps, each as long as a row


@dataclass(frozen=True)
class Examples:
    X: Any  # an array, a `GroupedMatrix` or a CSR matrix
    y: np.ndarray  # numbers, or indices into the classes
    dropped: int = 0  # rows left out for a missing cell
    offset: Any = None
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
    clusters: dict[str, np.ndarray]  # by a column's name, the cluster of each of those rows


@dataclass(frozen=True)
class TrainingData(Description):
    training: Examples
    holdout: Examples | None


@dataclass(frozen=True)
class Queries:
    """Rows to predict. `X` holds those marked in `complete`."""

    X: Any
    offset: Any
    complete: np.ndarray
    ids: tuple[str, list[str | None]] | None  # with their heading


def read_for_training(
    path: PathName,
    reading: Reading,
    task: str | None = None,
    holdout: float | None = None,
    seed: int = 0,
) -> TrainingData:
    labels = [reading.target] if reading.target and task != "regression" else []
    with within_memory(path):
        data = _training_data(
            _read(path, reading, [*reading.categorical, *reading.cluster, *labels]),
            reading,
            task,
            holdout,
            seed,
        )
    pa.default_memory_pool().release_unused()  # Arrow would keep the table's memory from the fit
    return data


def _read(path: PathName, reading: Reading, verbatim: list[str], blanks: bool = False) -> Table:
    verbatim = [*verbatim, *filter(None, [reading.id])]
    return read_table(path, reading.encoding, reading.sheet, reading.decimal, verbatim, blanks)


def _training_data(
    table: Table, reading: Reading, task: str | None, holdout: float | None, seed: int
) -> TrainingData:
    table, roles, target, left_out = assign_roles(table, reading)
    for at in roles.clusters:  # which may be dates
        table.columns[at] = table.columns[at] if at in roles.numbers else coded(table, at)
    features, faults = learn_features(table, survey(table, roles.features, True, True), True)
    rows, classes, held = len(table), None, None
    own = {feature.position: feature for feature in features}
    table, complete, more = _usable(table, own, roles, task == "regression", reading.missing)
    faults += more
    try:
        labelled = complete_rows(table, (), (), [target], "drop")[0] if faults else complete
        table = table.kept(labelled)
        classes = learn_classes(table, target, task) if len(table) else None
    except ValueError as error:
        faults += [Fault(str(error))] * (Fault(str(error)) not in faults)
    refuse(table.source, faults)
    y, dropped = encode_target(table, target, classes), rows - len(table)
    if holdout is not None:
        marked = _hold_out(y if classes else np.zeros(len(y)), holdout, seed)
        held = table.kept(marked), y[marked]
        table, y = table.kept(~marked), y[~marked]
    if len(table) < rows:  # the model knows only the rows that it is fitted to
        features = _learnt_again(table, features)
    schema = file_schema(table, roles, features, reading.missing == "mean")
    check_memory(
        8 * schema.width * (_SOLVER_VECTORS + len(classes or ())),
        f"a model of {schema.width:,} features",
        "use fewer features, numbered from 1 without gaps",
    )
    training = _examples(table, y, roles, schema, dropped, None)
    clusters = {table.name(at): cluster_codes(table, at, coded(table, at)) for at in roles.clusters}
    described = table.format, schema, classes, left_out, len(y), dropped, clusters
    return TrainingData(*described, training, held and _examples(*held, roles, schema, 0, set()))


def _learnt_again(table: Table, features: list[Feature]) -> list[Feature]:
    levels = {each.position for each in features if each.categories is not None}
    table, columns = replace(table, categorical=levels), [each.position for each in features]
    again, faults = learn_features(table, survey(table, columns, True, True), True)
    refuse(table.source, faults)
    pairs = zip(again, features, strict=True)
    return [replace(new, unit=old.unit, decimal=old.decimal) for new, old in pairs]


def _usable(
    table: Table,
    features: dict[int, Feature],
    roles: Roles,
    numeric_target: bool,
    rule: str | None,
    blanks: bool = False,
) -> tuple[Table, np.ndarray, list[Fault]]:
    """The table with its numbers parsed, and the rows to use. The features are by their place."""
    numbers = [at for at, feature in features.items() if feature.categories is None]
    check_memory(
        len(table)
        * sum(4 if _is_single(table.columns[at]) else 8 for at in numbers + roles.per_row),
        f"{table.source}, with {len(table):,} rows and {len(numbers):,} columns of numbers,",
        STREAM_INSTEAD,
    )
    columns, faults, faulty = list(table.columns), [], set()
    for at in [*numbers, *roles.numbers, *roles.per_row[:numeric_target]]:
        try:
            found = finite_numbers(table, at, features.get(at))
            columns[at] = found if isinstance(table.columns[at], Coded) else columns[at]
        except ValueError as error:
            faults.append(Fault(str(error)))
            faulty.add(at)
    table, levels = replace(table, columns=columns), features.keys() - numbers
    numbers, per_row = (
        [at for at in each if at not in faulty]
        for each in (numbers, [*roles.per_row, *roles.clusters])
    )
    complete, gaps = complete_rows(table, numbers, levels, per_row, rule, blanks)
    return table, complete, faults + gaps


def _is_single(column: Any) -> bool:
    return getattr(column, "type", None) == pa.float32()


def _examples(
    table: Table, y: np.ndarray, roles: Roles, schema: Schema, dropped: int, warned: set[str] | None
) -> Examples:
    offset, weights = _values(table, roles.offset), _values(table, roles.weight)
    if weights is not None and roles.weight is not None:
        for row in np.flatnonzero(weights < 0)[:1]:
            raise ValueError(f"{table.where(row, roles.weight)}: a weight cannot be negative")
    return Examples(encode(table, schema, roles.features, warned), y, dropped, offset, weights)


def _values(table: Table, column: int | None) -> np.ndarray | None:
    return None if column is None else finite_numbers(table, column).astype(np.float64)


def read_for_evaluation(
    path: PathName, reading: Reading, schema: Schema, classes: list[Any] | None
) -> Examples:
    labels = [reading.target or (schema.target and schema.target.name) or ""] * bool(classes)
    table, roles, schema = _read_matched(path, reading, schema, labels)
    if (target := roles.target) is None:
        wanted = f" {schema.target.name!r}" if schema.target else ""
        raise ValueError(
            f"{table.source} has no target column{wanted} to compare with; name one with "
            f"--target ({table.listing()})"
        )
    with within_memory(path):
        table, complete = _later_rows(table, roles, reading, schema, classes is None)
        y = encode_target(table, target, classes)
        return _examples(table, y, roles, schema, int((~complete).sum()), set())


def read_for_prediction(path: PathName, reading: Reading, schema: Schema) -> Queries:
    table, roles, schema = _read_matched(path, reading, schema, [], blanks=True)
    ids = None
    if roles.id is not None and roles.id not in table.unusable:
        name = (table.header and table.header[roles.id]) or "id"
        ids = name, table.columns[roles.id].cast("string").to_pylist()
    with within_memory(path):
        roles = replace(roles, target=None, weight=None)
        table, complete = _later_rows(table, roles, reading, schema, blanks=True)
        X = encode(table, schema, roles.features, set())
        return Queries(X, _values(table, roles.offset), complete, ids)


def _later_rows(
    table: Table,
    roles: Roles,
    reading: Reading,
    schema: Schema,
    numeric_target: bool = False,
    blanks: bool = False,
) -> tuple[Table, np.ndarray]:
    """The rows that can be used, and which those are. `fit` drops no row for a gap in a level."""
    pairs = zip(roles.features, schema.listed, strict=True) if roles.features else ()
    features = {at: each for at, each in pairs if each.categories is None or not schema.from_frame}
    rule = reading.missing or ("mean" if schema.fills_missing else None)
    table, complete, faults = _usable(table, features, roles, numeric_target, rule, blanks)
    refuse(table.source, faults)
    return table.kept(complete), complete


def _read_matched(
    path: PathName, reading: Reading, schema: Schema, verbatim: list[str], blanks: bool = False
) -> tuple[Table, Roles, Schema]:
    if reading.missing == "mean":
        if not schema.features or np.isnan(schema.number_means).any():
            raise ValueError("--missing mean needs a model of `train`, or one with missing='mean'")
        schema = replace(schema, fills_missing=True)
    # Codes such as 1.10 and 007 are not numbers. Without a header, columns move to the left where
    # the target or the id is left out.
    for column in filter(None, [schema.id, *(each for _, each, _ in schema.categories)]):
        shifted = range(max(column.position - 1, 1), column.position + 2)
        verbatim = [*verbatim, column.name, *map(str, shifted)]
    table = _read(path, reading, verbatim, blanks)
    roles = match(table, schema, reading.target, reading.id)
    if reading.offset is not None:
        is_zero = reading.offset == "0" and table.find(["0"]) == [None]
        at = None if is_zero else table.pick(reading.offset, "--offset")
        return table, replace(roles, offset=at), schema
    if schema.offset and roles.offset is None:
        raise ValueError(
            f"{table.source} lacks the model's offset, {schema.offset.name}: name its column with "
            f"--offset, or give --offset 0; {table.listing()}"
        )
    return table, roles, schema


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
