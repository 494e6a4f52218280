"""A file's bytes or lines, which readers go over more than once."""

import io
import math
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import pyarrow as pa
from charset_normalizer import from_bytes

UNKNOWN_FORMAT = (
    "it is not a text table, Parquet, xlsx, .npy or LIBSVM file; "
    "if it is text, name its encoding with --encoding"
)

_GZIP = b"\x1f\x8b"
_JUDGED_BYTES = 8_000_000
_NON_ASCII = bytes(range(128, 256))
# A table has too few words for the guess to go by how the text looks: it would read España as
# Espańa, and take a UTF-8 minus sign for noise. So only validity and a byte-order mark count.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


class Source:
    """A file or a pipe, gzipped or not."""

    def __init__(self, path: str | os.PathLike[str], encoding: str | None = None) -> None:
        self.name, self._encoding, self.guessed = os.fspath(path), encoding, not encoding
        with open(path, "rb") as file:
            self._piped = None if Path(path).is_file() else file.read()
            self._gzipped = (self._piped or file.read(2)).startswith(_GZIP)

    def open(self) -> pa.NativeFile:
        piped = self._piped
        raw = pa.OSFile(os.fsencode(self.name)) if piped is None else pa.BufferReader(piped)
        return pa.CompressedInputStream(raw, "gzip") if self._gzipped else raw

    def open_seekable(self) -> pa.NativeFile:
        return pa.BufferReader(self.read()) if self._gzipped else self.open()

    def read(self, size: int | None = None) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    @cached_property
    def encoding(self) -> str:
        if self._encoding:
            return self._encoding
        head = self.read(_JUDGED_BYTES)
        if len(head) == _JUDGED_BYTES:
            head = head.rstrip(_NON_ASCII)  # not to end in half a letter
        match = from_bytes(
            head, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS
        ).best()
        if match is None:
            raise ValueError(UNKNOWN_FORMAT)
        return match.encoding

    def lines(self) -> Iterator[str]:
        with io.TextIOWrapper(self.open(), self.encoding) as text:
            yield text.readline().removeprefix("\ufeff")
            yield from text
