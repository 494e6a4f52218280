"""Training on Parquet or .npy files that this process never holds whole.

One pass finds the classes and each column's scale. Blocks are then standardised as they are read,
so that the model is the one that the same rows give in memory. A last pass measures it.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..io.examples import Description, Examples
from ..io.formats.folder import data_files, is_data_file
from ..io.formats.gathering import headings
from ..io.limits import MAX_CLASSES
from ..io.schema import Feature, Schema
from ..io.tables.cells import plain_column
from ..io.tables.faults import Fault, leaving_out, refuse
from ..io.tables.roles import Reading, assign_roles, offset_and_weight
from ..io.tables.targets import check_classes, distinct
from ..rows.blockwise import Piece
from ..rows.stream import Span, Stream, spans_of, with_parts
from .cluster import Connection
from .moments import Moments, moments
from .results import tally

_RANKED_SCORES = 1_000_000  # the AUC sorts its scores in memory, so beyond these it has a sample


@dataclass(frozen=True)
class _Survey:
    columns: Moments
    labels: Counter[Any] | None  # None where there are more than `most_labels`
    most_labels: int
    asides: list[dict[str, np.ndarray]]  # each piece's offsets and weights

    def __add__(self, other: "_Survey") -> "_Survey":
        labels = self.labels and other.labels and self.labels + other.labels
        few = labels and len(labels) <= self.most_labels
        columns, asides = self.columns + other.columns, self.asides + other.asides
        return _Survey(columns, labels if few else None, self.most_labels, asides)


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
    scaling: tuple[np.ndarray, np.ndarray] | None

    @property
    def length(self) -> int:
        return self.part.length

    def read(self, features: bool, targets: bool) -> Iterator[Piece]:
        for piece in self.part.read(features, targets):
            X = piece.X
            if features and self.scaling:
                X = np.require(X, requirements="W")  # a memory map is copied
                X -= self.scaling[0]
                X /= self.scaling[1]
            yield piece._replace(X=X, y=self.coding(piece.y) if targets else None)


@dataclass(frozen=True)
class StreamedData(Description):
    stream: Stream
    parts: list[Span]
    cluster: Connection | None
    columns: Moments
    coding: _Coding
    whole_parts: list[Span]  # with the offset and the weight after the features
    offset: np.ndarray | None
    weights: np.ndarray | None

    def arrays(self, scaling: tuple[np.ndarray, np.ndarray] | None) -> tuple[Any, Any]:
        """X and y for `fit`. A stream carries its own y."""
        parts = [_Prepared(part, self.coding, scaling) for part in self.parts]
        if self.cluster:
            X = np.empty((0, self.schema.width), self.stream.dtype)
            return self.cluster.load(
                _whole, parts, (X, np.empty(0, int if self.classes else float))
            )
        return with_parts(self.stream, parts), None

    def measure(self, model: Any) -> dict[str, Any]:
        share = _RANKED_SCORES / len(np.atleast_2d(model.coef_)) / self.rows
        function = partial(_tally, model, self.coding, share, _asides(self.schema))
        return _total(function, self.whole_parts, self.cluster).measures()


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
    target, id, left_out = assign_roles(table, reading)
    features = [at for at in range(len(keys)) if at != target and at not in left_out]
    offset, weight = offset_and_weight(table, reading)
    read = features + [at for at in (offset, weight) if at is not None]
    faults = []
    for at in [*read, target] if task == "regression" else read:
        kind = files[0].types[keys[at]]
        if isinstance(kind, str) or kind.kind == "O":
            text = (
                f"{path}, {table.mention(at)} does not hold numbers, which --stream and "
                "--scheduler need; encode it first"
            )
            faults.append(
                Fault(text) if at not in features else leaving_out(table, at, f"{text}, or")
            )
    refuse(table.source, faults)
    stream = Stream(files, keys[target], None, [keys[at] for at in features])
    whole_parts = spans_of(Stream(files, keys[target], None, [keys[at] for at in read]), files)
    schema = Schema(
        width=len(features),
        file_columns=len(keys),
        named=table.header is not None,
        target=table.column(target),
        id=table.column(id),
        offset=table.column(offset),
        weight=table.column(weight),
    )

    is_text = np.dtype(files[0].types[keys[target]]).kind in "Ob"
    must_classify = task == "classification" or (task is None and is_text)
    most_labels = MAX_CLASSES if must_classify else 0 if task else 2
    mentions = [table.mention(at) for at in read]
    survey = _total(partial(_survey, mentions, _asides(schema), most_labels), whole_parts, cluster)
    classes, coding, rows = None, _Coding(None, None), stream.shape[0]
    if survey.labels is not None or must_classify:
        classes, coding = _classes(survey.labels, rows, f"{path}, {table.mention(target)}")
    means = survey.columns.means.tolist()
    learnt = [
        Feature(table.name(at), at, means=[mean]) for at, mean in zip(features, means, strict=True)
    ]
    reasons = {table.name(at): why for at, why in sorted(left_out.items())}
    described = table.format, replace(schema, features=learnt), classes, reasons, rows, 0
    held = {
        name: np.concatenate([each[name] for each in survey.asides]) for name in _asides(schema)
    }
    parts = spans_of(stream, files)
    rest = survey.columns, coding, whole_parts, held.get("offset"), held.get("weights")
    return StreamedData(*described, stream, parts, cluster, *rest)


def _asides(schema: Schema) -> list[str]:
    """The names, in `Examples`, of the columns that are read after the features."""
    return ["offset"] * bool(schema.offset) + ["weights"] * bool(schema.weight)


def _split(X: np.ndarray, asides: list[str]) -> tuple[np.ndarray, dict[str, Any]]:
    width = X.shape[1] - len(asides)
    return X[:, :width], dict(zip(asides, X[:, width:].T.astype(np.float64), strict=True))


def _classes(counts: Counter[Any] | None, rows: int, target: str) -> tuple[list[Any], _Coding]:
    if counts is None:
        raise ValueError(
            f"{target}: over {MAX_CLASSES:,} different values are too many for classes; "
            "check --target and --task"
        )
    cells = [cell for cell, _ in counts.most_common()]  # a class takes its first spelling
    classes, codes = distinct(plain_column(pa.chunked_array([cells])))
    for at in np.flatnonzero(codes < 0)[:1]:
        raise ValueError(f"{target}: {cells[at]!r} marks a missing value; drop those rows")
    check_classes(classes, rows, target)
    return classes, _Coding(cells, codes)


def _total(
    function: Callable[[Span, Piece], Any], parts: list[Span], cluster: Connection | None
) -> Any:
    """The sum of `function(part, piece)` over all pieces, worked out where the rows are read."""
    of_part = partial(_total_of_part, function)
    return cluster.total(of_part, parts) if cluster else reduce(operator.add, map(of_part, parts))


# What follows runs on a cluster's workers, if there is one.


def _total_of_part(function: Callable[[Span, Piece], Any], part: Span) -> Any:
    return reduce(operator.add, (function(part, piece) for piece in part.read(True, True)))


def _survey(
    mentions: list[str], asides: list[str], most_labels: int, part: Span, piece: Piece
) -> _Survey:
    X, held = _split(piece.X, asides)
    with np.errstate(invalid="ignore"):
        columns = moments(X)
    if not all(np.isfinite(each).all() for each in (columns.means, *held.values())):
        for row, at in np.argwhere(~np.isfinite(piece.X))[:1]:
            raise ValueError(
                f"{part.file.name}, row {part.rows[piece.start + row] + 1}, {mentions[at]}: "
                f"{piece.X[row, at]} is not a finite number"
            )
    codes, cells = pd.factorize(piece.y)
    if len(cells) > most_labels:
        return _Survey(columns, None, most_labels, [held])
    counts = dict(zip(cells.tolist(), np.bincount(codes).tolist(), strict=True))
    return _Survey(columns, Counter(counts), most_labels, [held])


def _whole(part: _Prepared) -> tuple[np.ndarray, np.ndarray]:
    X, y = zip(*((piece.X, piece.y) for piece in part.read(True, True)), strict=True)
    return np.concatenate(X), np.concatenate(y)


def _tally(
    model: Any, coding: _Coding, share: float, asides: list[str], part: Span, piece: Piece
) -> Any:
    random = np.random.default_rng([part.rows.start, piece.start])
    X, held = _split(piece.X, asides)
    return tally(model, Examples(X, coding(piece.y), **held), random.random(piece.length) < share)
