"""Training on Parquet or .npy files that this process never holds whole.

One pass agrees the levels, if there are any, and one finds the classes and each column's mean.
After the fit, a last pass measures the model.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wdbc_kernels.storage.groups import Dense

from ..design.cells import Coded, as_arrow, coded
from ..design.faults import Fault, column_fault, refuse
from ..design.frame import as_table
from ..design.gaps import missing_rows
from ..design.learning import learn_features
from ..design.roles import Reading, assign_roles, cluster_codes, file_schema
from ..design.schema import Feature
from ..design.survey import Survey, merged, survey
from ..design.targets import encode_target, learn_classes
from ..io.formats.folder import data_files, is_data_file
from ..io.formats.gathering import headings
from ..io.limits import MAX_CLASSES
from ..io.table import Table
from ..rows.blockwise import Piece, read_pieces
from ..rows.pieces import stacked
from ..rows.stream import Span, Stream, column_of, frames_of, spans, with_parts, with_schema
from .cluster import Connection
from .examples import Description, Examples
from .results import tally

_RANKED_SCORES = 1_000_000  # the AUC sorts its scores in memory, so beyond these it has a sample


@dataclass(frozen=True)
class _Scan:
    sums: np.ndarray  # of the columns of numbers
    labels: Counter[Any] | None  # None where there are more than `most_labels`
    most_labels: int

    def __add__(self, other: "_Scan") -> "_Scan":
        labels = self.labels and other.labels and self.labels + other.labels
        few = labels and len(labels) <= self.most_labels
        return _Scan(self.sums + other.sums, labels if few else None, self.most_labels)


@dataclass(frozen=True)
class _Coding:
    """From the target's cells to numbers, or to indices into the classes."""

    cells: list[Any] | None
    codes: np.ndarray | None

    def __call__(self, y: np.ndarray) -> np.ndarray:
        if self.codes is None:
            return y.astype(np.float64)
        return self.codes[pd.Index(self.cells).get_indexer(y)]


@dataclass(frozen=True)
class _Prepared:
    """A part of a stream, as the estimator is to see it."""

    part: Span
    coding: _Coding

    @property
    def length(self) -> int:
        return self.part.length

    def read(self, features: bool, targets: bool) -> Iterator[Piece]:
        for piece in self.part.read(features, targets):
            yield piece._replace(y=self.coding(piece.y) if targets else None)


@dataclass(frozen=True)
class StreamedData(Description):
    stream: Stream
    cluster: Connection | None
    coding: _Coding
    offset: np.ndarray | None
    weights: np.ndarray | None

    def arrays(self) -> tuple[Any, Any]:
        """X and y for `fit`. A stream carries its own y."""
        parts = [_Prepared(part, self.coding) for part in spans(self.stream)]
        if self.cluster:
            X = np.empty((0, self.schema.width), self.stream.dtype)
            return self.cluster.load(
                _whole, parts, (X, np.empty(0, int if self.classes else float))
            )
        return with_parts(self.stream, parts), None

    def measure(self, model: Any) -> dict[str, Any]:
        share, parts = (
            _RANKED_SCORES / len(np.atleast_2d(model.coef_)) / self.rows,
            spans(self.stream),
        )
        cuts = list(accumulate(part.length for part in parts))[:-1]
        offsets, weights = (
            [None] * len(parts) if each is None else np.split(each, cuts)
            for each in (self.offset, self.weights)
        )
        jobs = list(zip(parts, offsets, weights, strict=True))
        return _total(partial(_tally, model, self.coding, share), jobs, self.cluster).measures()


def can_be_streamed(path: Path) -> bool:
    if not path.is_file():
        return path.is_dir()
    with path.open("rb") as file:
        return is_data_file(file.read(4))


def read_streamed(
    path: Path, reading: Reading, task: str | None, cluster: Connection | None
) -> StreamedData:
    files = data_files([path])
    table, keys = headings(str(path), files)
    table, roles, target, left_out = assign_roles(table, reading)
    faults = []
    for at in [*roles.features, *roles.per_row]:
        kind, needs_numbers = files[0].types[keys[at]], at in roles.numbers or task == "regression"
        if isinstance(kind, str) or (kind.kind == "O" and needs_numbers and at in roles.per_row):
            holds = kind if isinstance(kind, str) else "text"
            text = f"{table.where(None, at)} holds {holds}, which cannot be streamed: convert it"
            faults.append(column_fault(table, at, text) if at in roles.features else Fault(text))
    refuse(table.source, faults)
    stream = Stream(files, keys[target], None, [keys[at] for at in roles.features])
    stream.codes = [keys[at] for at in roles.features if at in table.categorical]
    features = [Feature(table.name(at), at) for at in roles.features]
    if stream.text or stream.codes or reading.missing:
        surveys = _total(partial(_surveys, with_parts(stream, [])), spans(stream), cluster)
        features, faults = learn_features(table, _placed(merged(surveys), roles.features), True)
        refuse(table.source, faults)
        schema = file_schema(table, roles, features, bool(reading.missing))
        stream = with_schema(stream, schema)

    is_text = np.dtype(files[0].types[keys[target]]).kind in "Ob" or target in table.categorical
    must_classify = task == "classification" or (task is None and is_text)
    most_labels = MAX_CLASSES if must_classify else 0 if task else 2
    numbers = [each for each in features if each.categories is None]
    mentions = [table.mention(each.position) for each in numbers]
    scan = _total(partial(_scan, mentions, most_labels), spans(stream), cluster)
    classes, coding = None, _Coding(None, None)
    if scan.labels is not None or must_classify:
        classes, coding = _classes(table, target, scan.labels)
    means = dict(
        zip(
            (each.position for each in numbers), (scan.sums / stream.shape[0]).tolist(), strict=True
        )
    )
    features = [replace(x, means=x.means or [means[x.position]]) for x in features]
    schema = file_schema(table, roles, features, bool(reading.missing))
    offset, weights = (
        None if at is None else _column(table, at, Stream(files, None, None, [keys[at]]))
        for at in (roles.offset, roles.weight)
    )
    clusters = {
        table.name(at): cluster_codes(
            table, at, coded(as_table(column_of(stream, keys[at]).to_frame()), 0)
        )
        for at in roles.clusters
    }
    described = table.format, schema, classes, left_out, stream.shape[0], 0, clusters
    return StreamedData(*described, stream, cluster, coding, offset, weights)


def _placed(found: Survey, places: list[int]) -> Survey:
    """By the columns' places in the file, rather than in the stream."""
    return {
        places[at]: replace(each, constants={places[k]: x for k, x in each.constants.items()})
        for at, each in found.items()
    }


def _column(table: Table, at: int, stream: Stream) -> np.ndarray:
    values = np.concatenate([piece.X[:, 0] for piece in read_pieces(spans(stream), targets=False)])
    for row in np.flatnonzero(~np.isfinite(values))[:1]:
        raise ValueError(f"{table.where(row, at)}: {values[row]} is not a finite number")
    return values.astype(np.float64)


def _classes(table: Table, target: int, counts: Counter[Any] | None) -> tuple[list[Any], _Coding]:
    """The rules for a target see a table of its distinct cells."""
    where = table.where(None, target)
    if counts is None:
        raise ValueError(
            f"{where}: over {MAX_CLASSES:,} different values are too many for classes; "
            "check --target and --task"
        )
    cells, rows = map(
        list, zip(*counts.most_common(), strict=True)
    )  # a class's spelling is its first
    codes = np.repeat(np.arange(len(cells)), np.minimum(rows, 2))  # enough to show that it recurs
    column = Coded(codes, as_arrow(cells))
    table = replace(table, columns=[column] * len(table.columns), place=lambda _: "one of its rows")
    for at in np.flatnonzero(missing_rows(table, target))[:1]:
        raise ValueError(f"{where}: {cells[codes[at]]!r} marks a missing value; drop those rows")
    classes = learn_classes(table, target, "classification") or []
    firsts = np.searchsorted(codes, range(len(cells)))
    return classes, _Coding(cells, encode_target(table, target, classes)[firsts])


def _total(function: Callable[[Any], Any], parts: Sequence[Any], cluster: Connection | None) -> Any:
    """The sum of `function` of each part, worked out where the rows are read."""
    return cluster.total(function, parts) if cluster else reduce(operator.add, map(function, parts))


# What follows runs on a cluster's workers, if there is one.


def _surveys(stream: Stream, part: Span) -> list[Survey]:
    look = partial(survey, columns=range(stream.shape[1]), means=True, constants=True)
    return [merged(map(look, frames_of(with_parts(stream, [part]))))]


def _scan(mentions: list[str], most_labels: int, part: Span) -> _Scan:
    def of_piece(piece: Piece) -> _Scan:
        with np.errstate(invalid="ignore"):
            sums = (X := _numbers_in(piece.X)).sum(axis=0, dtype=np.float64)
        for row, at in () if np.isfinite(sums).all() else np.argwhere(~np.isfinite(X))[:1]:
            way_out = "; fill gaps with --missing mean" * bool(np.isnan(X[row, at]))
            raise ValueError(
                f"{part.file.name}, row {part.rows[piece.start + row] + 1}, {mentions[at]}: "
                f"{X[row, at]} is not a finite number{way_out}"
            )
        codes, cells = pd.factorize(piece.y)
        if len(cells) > most_labels:
            return _Scan(sums, None, most_labels)
        counts = dict(zip(cells.tolist(), np.bincount(codes).tolist(), strict=True))
        return _Scan(sums, Counter(counts), most_labels)

    return reduce(operator.add, map(of_piece, part.read(True, True)))


def _numbers_in(X: Any) -> np.ndarray:
    """The columns of an encoded matrix that are not indicators."""
    if isinstance(X, np.ndarray):
        return X
    dense = (group.values for group, _ in X.parts if isinstance(group, Dense))
    return next(dense, np.empty((X.shape[0], 0)))


def _whole(part: _Prepared) -> tuple[Any, np.ndarray]:
    X, y = zip(*((piece.X, piece.y) for piece in part.read(True, True)), strict=True)
    return stacked(X), np.concatenate(y)


def _tally(model: Any, coding: _Coding, share: float, job: tuple[Span, Any, Any]) -> Any:
    part, *per_row = job

    def of_piece(piece: Piece) -> Any:
        rows = slice(piece.start, piece.start + piece.length)
        offset, weights = (None if each is None else each[rows] for each in per_row)
        ranked = np.random.default_rng([part.rows.start, piece.start]).random(piece.length) < share
        return tally(model, Examples(piece.X, coding(piece.y), 0, offset, weights), ranked)

    return reduce(operator.add, map(of_piece, part.read(True, True)))
