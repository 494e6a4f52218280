"""Find the Parquet and .npy files at some paths, and what their folders' names say of them."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from ..spelling import as_whole_numbers
from .content import Content
from .data_file import DataFile, Key
from .npy import NpyFile

_NPY_MAGIC, _PARQUET_MAGIC = b"\x93NUM", b"PAR1"
_SUFFIXES = {".npy": _NPY_MAGIC, **dict.fromkeys([".parquet", ".parq", ".pq"], _PARQUET_MAGIC)}
_LISTED_COLUMNS = 12


def is_data_file(head: bytes) -> bool:
    return head[:4] in _SUFFIXES.values()


def open_data_file(content: Content, partition: dict[str, pa.Scalar] | None = None) -> DataFile:
    if _kind(content.read(4), content.path) == _NPY_MAGIC:
        return NpyFile(content)
    from .parquet import ParquetFile

    return ParquetFile(content, partition or {})


def data_files(paths: Sequence[Path]) -> list[DataFile]:
    """Those files that have rows, in the order in which they are read."""
    found = [file for path in paths for file in _files_at(path)]
    partitions = _partitions(paths, found) if found else []
    files = map(open_data_file, map(Content, found), partitions)
    if filled := [file for file in files if file.length]:
        return filled
    raise ValueError(f"there are no rows in {', '.join(map(str, paths)) or 'no files'}")


def index_columns(files: Sequence[DataFile]) -> set[Key]:
    return {key for file in files for key in file.index}


def require_same_columns(files: Sequence[DataFile], except_for: set[Any]) -> None:
    first = files[0]
    for file in files:
        if odd := (file.types.keys() ^ first.types.keys()) - except_for:
            raise ValueError(
                f"{first.name} and {file.name} have different columns: only one of them has "
                f"{listed(sorted(odd, key=str))}"
            )


def listed(columns: Sequence[Key]) -> str:
    names = [repr(column) for column in columns[:_LISTED_COLUMNS]]
    return ", ".join(names + ["..."] * (len(columns) > _LISTED_COLUMNS))


def _kind(head: bytes, path: Path) -> bytes | None:
    """By the first bytes, or else by the name, so that a damaged part is an error."""
    return head if is_data_file(head) else _SUFFIXES.get(path.suffix.lower())


def _holds_rows(path: Path) -> bool:
    with path.open("rb") as file:
        return _kind(file.read(4), path) is not None


def _files_at(path: Path) -> list[Path]:
    if path.is_dir():
        if files := list(filter(_holds_rows, _contents(path))):
            return files
        raise ValueError(f"the folder {path} has no Parquet or .npy files")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file, and a stream reads it many times")
    if _holds_rows(path):
        return [path]
    raise ValueError(
        f"{path} is not a Parquet or .npy file, and no other kind can be streamed: "
        "convert it to Parquet"
    )


def _contents(folder: Path) -> Iterator[Path]:
    """Files at any depth, part-2 before part-10, less what writers leave beside their data."""

    def natural(path: Path) -> tuple[list[Any], str]:
        words = re.split("([0-9]+)", path.name)
        return [int(word) if at % 2 else word for at, word in enumerate(words)], path.name

    for path in sorted(folder.iterdir(), key=natural):
        if path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name):
            continue
        if path.is_dir():
            yield from _contents(path)
        elif path.is_file() or not path.exists():  # a broken link must not drop rows quietly
            yield path


def _partitions(paths: Sequence[Path], files: Sequence[Path]) -> list[dict[str, pa.Scalar]]:
    """For each file, the values in folders such as `depot=3`, below what all `paths` share."""
    shared = len(Path(os.path.commonpath(list(map(os.path.abspath, paths)))).parts)
    folders = ["/".join([*Path(os.path.abspath(file)).parts[shared:-1], ""]) for file in files]
    names = dict.fromkeys(map(unquote, re.findall("([^/=]+)=[^/]*/", "".join(folders))))
    if not names:
        return [{} for _ in files]
    from pyarrow import dataset

    hive = dataset.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    found = [dataset.get_partition_keys(hive.parse(folder)) for folder in folders]
    columns = {name: _typed([each.get(name) for each in found]) for name in names}
    return [{n: columns[n][at] for n in names if n in each} for at, each in enumerate(found)]


def _typed(values: list[str | None]) -> pa.Array:
    """Arrow's own guess would take the code 02134 for a number."""
    text = pa.array(values, pa.string())
    if any("." in value for value in filter(None, values)):
        with suppress(pa.ArrowInvalid):
            return text.cast("float64")
    return as_whole_numbers(text)
