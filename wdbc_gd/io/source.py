"""A file's bytes, which readers go over more than once."""

import os
from pathlib import Path

import pyarrow as pa

_GZIP = b"\x1f\x8b"


class Source:
    """A file or a pipe, gzipped or not."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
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
