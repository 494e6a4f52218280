"""Rows that stay on disk: `stream`, and the choice of its files and columns."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, cast

import numpy as np

from ..design.encoding import Warned, encode_frame
from ..design.frame import Frame, frame_of
from ..design.schema import Schema
from ..io.formats.data_file import Arrays, DataFile, Key, plain_values
from ..io.formats.folder import data_files, index_columns, listed, require_same_columns
from ..io.names import name_key
from .blockwise import BlockwiseSource, Part, Piece, read_pieces
from .pieces import counted_from
from .targets import Targets

BLOCK_BYTES = 32 << 20

PathName = str | os.PathLike[str]


def stream(
    path: PathName | Iterable[PathName],
    *,
    target: Key | None = None,
    weight: Key | None = None,
    columns: Iterable[Key] | None = None,
) -> "Stream":
    """Rows of Parquet or .npy files, to use as X. Every pass reads them again, a block at a time.

    `path` is a file, a folder, or several. `target` is the column of y and `weight` that of the
    sample weights. The features are `columns`, by default all the others. A column is given by its
    name, or by its position counting from 0 (-1 is the last). A pandas index is not a feature, and
    a folder such as `depot=3` gives a column `depot`; these two have names but no positions.
    """
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    files = data_files([Path(each).expanduser() for each in paths])
    return Stream(files, target, weight, columns)


class Stream:
    """What `stream` returns. `shape` and `columns` are those of the features."""

    _schema: Schema | None = None  # by which its blocks are encoded
    _warned: Warned = None

    def __init__(
        self,
        files: Sequence[DataFile],
        target: Key | None,
        weight: Key | None,
        columns: Iterable[Key] | None,
    ) -> None:
        first = files[0]
        self.target = None if target is None else _find(first, target)
        self.weight = None if weight is None else _find(first, weight)
        self.columns = _features(files, columns, self.target, self.weight)
        self.shape = (sum(file.length for file in files), len(self.columns))

        types = {column: _common_type(files, column) for column in self.columns}
        self.text = [column for column, kind in types.items() if kind.kind == "O"]
        self.codes = [column for column in self.columns if column in first.categorical]
        self.text += [column for column in self.codes if column not in self.text]
        narrow = all(each.kind == "f" and each.itemsize <= 4 for each in types.values())
        self.dtype = np.dtype(np.float32 if narrow else np.float64)
        self._target_type = None if self.target is None else _common_type(files, self.target)
        for file in files if self.weight is not None else ():
            _type(file, self.weight)

        # y, its encoded form and the weights are as long as a block, whatever the features' type.
        self._block_rows = max(BLOCK_BYTES // (self.shape[1] * self.dtype.itemsize + 32), 1)
        self._parts: Sequence[Part] = _cut(self, files)

    def __repr__(self) -> str:
        return f"<stream of {self.shape[0]:,} rows, {self.shape[1]:,} features, y={self.target!r}>"

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("a stream is not an array: only wdbc_gd's own functions can read it")


def _cut(X: Stream, files: Sequence[DataFile]) -> "list[Span]":
    """The stream's rows in those files, as parts that can be sent to other processes."""
    bare = with_parts(X, [])  # or each span would take all the others with it
    return [Span(bare, file, rows) for file in files for rows in file.spans(X._block_rows)]


def with_parts(X: Stream, parts: Sequence[Part]) -> Stream:
    """A stream of the same shape whose rows come from `parts`, such as its spans transformed."""
    other = copy(X)
    other._parts = parts
    return other


def with_schema(X: Stream, schema: Schema, warned: Warned = None) -> Stream:
    """A stream of the encoded rows."""
    bare = with_parts(X, [])
    bare._schema, bare._warned, bare.shape = schema, warned, (X.shape[0], schema.width)
    return with_parts(bare, [replace(span, stream=bare) for span in spans(X)])


def frames_of(X: Stream) -> Iterator[Frame]:
    """Each block's features as they are stored."""
    for span in spans(X):
        for cells in span.file.batches(span.rows, X._block_rows, X.columns):
            yield frame_in(X, cells)


def column_of(X: Stream, name: Key) -> Any:
    """Any column of its files, whole, as pandas holds it."""
    import pandas as pd

    read = (
        span.file.batches(span.rows, X._block_rows, [_find(span.file, name)]) for span in spans(X)
    )
    cells = [each for batches in read for (each,) in batches]
    return pd.concat([each.to_pandas() for each in cells], ignore_index=True)


def frame_in(X: Stream, cells: list[Any]) -> Frame:
    frame = frame_of(X.columns, cells, len(cells[0]))
    return replace(frame, categorical=list(map(X.columns.index, X.codes)))


def spans(X: Stream) -> "Sequence[Span]":
    return cast("Sequence[Span]", X._parts)


def stream_source(X: Stream, given: Targets, backend: str, width: int) -> BlockwiseSource:
    y, sample_weight = given.y, given.weight
    if y is None and X.target is None:
        raise ValueError("the stream has no y: name its column, as in stream(path, target=...)")
    if y is not None and X.target is not None:
        raise ValueError(f"y was passed, but the stream has its own in column {X.target!r}")
    if sample_weight is not None and X.weight is not None:
        raise ValueError(f"sample_weight was passed, but the stream has weights in {X.weight!r}")
    sparse = X._schema is not None and X._schema.has_levels
    return BlockwiseSource(X._parts, X.shape[1], given, backend, width, sparse)


def map_stream(function: Callable[[Any], Any], X: Stream) -> np.ndarray:
    results = []
    for piece in read_pieces(X._parts, targets=False):
        with counted_from(piece.start):
            results.append(function(piece.X))
    return np.concatenate(results)


@dataclass(frozen=True)
class Span:
    """A run of one file's rows, read with the stream's columns."""

    stream: Stream
    file: DataFile
    rows: range

    @property
    def length(self) -> int:
        return len(self.rows)

    def read(self, features: bool, targets: bool) -> Iterator[Piece]:
        stream, start = self.stream, 0
        columns = stream.columns if features else []
        others = [each for each in (stream.target, stream.weight) if targets and each is not None]
        if not columns and not others:
            yield Piece(None, None, None, 0, self.length)
            return
        self.file.require_unchanged()
        for X, values in self._arrays(columns, others):
            y = weights = None
            if others and stream.target is not None:
                y = values[0].astype(stream._target_type, copy=False)
                if y.dtype.kind == "f":
                    self._require(np.isfinite(y), stream.target, "NaN or inf", start)
            if others and stream.weight is not None:
                weights = values[-1].astype(np.float64, copy=False)
                usable = np.isfinite(weights) & (weights >= 0)
                self._require(usable, stream.weight, "a weight that is negative, NaN or inf", start)
            length = X.shape[0] if columns else len(values[0])
            yield Piece(X, y, weights, start, length)
            start += length

    def _arrays(self, columns: list[Key], others: list[Key]) -> Iterator[Arrays]:
        stream, file = self.stream, self.file
        if columns and stream._schema:
            return self._encoded(stream._schema, others)
        if columns and stream.text:
            raise ValueError(
                f"{file.name}: column {stream.text[0]!r} holds text or codes, which only an "
                "estimator's fit encodes: encode it first, or choose the other columns"
            )
        return file.arrays(self.rows, stream._block_rows, columns, stream.dtype, others)

    def _encoded(self, schema: Schema, others: list[Key]) -> Iterator[Arrays]:
        stream, columns, start = self.stream, self.stream.columns, 0
        for cells in self.file.batches(self.rows, self.stream._block_rows, [*columns, *others]):
            rest = cells[len(columns) :]
            for key, each in zip(others, rest, strict=True):
                self._require(each.is_valid().to_numpy(False), key, "a missing value", start)
            with counted_from(self.rows[start]):
                X = encode_frame(schema, frame_in(stream, cells[: len(columns)]), stream._warned)
            yield X, [plain_values(each) for each in rest]
            start += X.shape[0]

    def _require(self, valid: np.ndarray, column: Key | None, fault: str, start: int) -> None:
        if not valid.all():
            row = self.rows[start + valid.argmin()]
            raise ValueError(
                f"{self.file.name}: column {column!r} has {fault}, in row {row} (counting from 0)"
            )


def _find(file: DataFile, wanted: Key) -> Key:
    if isinstance(wanted, bool) or not isinstance(wanted, str | int | np.integer):
        raise ValueError(f"a column is a name or a position, not a {type(wanted).__name__}")
    if wanted in file.types:
        return wanted
    if not isinstance(wanted, str):
        columns = [key for key in file.types if key not in file.index and key not in file.partition]
        if -len(columns) <= wanted < len(columns):
            return columns[wanted]
        raise ValueError(f"{file.name} has {len(columns)} columns, so none at position {wanted}")
    if 0 in file.types:
        raise ValueError(f"{file.name} has no column names: give a position for {wanted!r}")
    alike = [name for name in file.types if name_key(str(name)) == name_key(wanted)]
    if len(alike) != 1:
        raise ValueError(f"{file.name} has no column {wanted!r}; it has {listed(list(file.types))}")
    return alike[0]


def _features(
    files: Sequence[DataFile],
    columns: Iterable[Key] | None,
    target: Key | None,
    weight: Key | None,
) -> list[Key]:
    first, reserved = files[0], {target, weight}

    if target is not None and target == weight:
        raise ValueError(f"column {target!r} cannot be both the target and the weights")
    if columns is None:
        others = reserved | index_columns(files)
        require_same_columns(files, except_for=others)
        features = [key for key in first.types if key not in others]
    else:
        wanted = [columns] if isinstance(columns, str) else columns
        features = [_find(first, column) for column in wanted]
        if len(reserved.union(features)) < len(reserved) + len(features):
            raise ValueError("columns repeats a column, or includes the target or the weights")
    if not features:
        raise ValueError(f"{first.name} has no columns left to be features")
    return features


def _type(file: DataFile, column: Any, text: bool = False) -> np.dtype:
    kind = file.types.get(column)
    if kind is None:
        raise ValueError(f"{file.name} lacks column {column!r}, which the first file has")
    if isinstance(kind, str) or (kind.kind == "O" and not text):
        found = kind if isinstance(kind, str) else "text"
        way_out = ": encode it first, or choose other columns"
        wanted = "numbers or text" if text else "numbers"
        raise ValueError(f"{file.name}: column {column!r} holds {found}, not {wanted}{way_out}")
    return kind


def _common_type(files: Sequence[DataFile], column: Key) -> np.dtype:
    types = [_type(file, column, text=True) for file in files]
    for file, kind in zip(files, types, strict=True):
        if (kind.kind == "O") != (types[0].kind == "O"):
            raise ValueError(
                f"column {column!r} holds text in one of {files[0].name} and {file.name}, "
                "and numbers in the other"
            )
    return np.result_type(*set(types))
