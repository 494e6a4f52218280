"""A file's bytes or lines, which readers go over more than once."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..limits import available_memory

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,  # its first three letters could begin a heading
    rb"\xfd7zXZ\x00": lzma.open,
}
_PIECE_BYTES = 1 << 22


class Content:
    """A plain file stays on disk. A pipe, or what a compressed file unpacks to, is `held`."""

    def __init__(self, path: str | os.PathLike[str], encoding: str | None = None) -> None:
        self.name, self.path = os.fspath(path), Path(path).absolute()
        self.encoding = encoding or "utf-8"
        with open(path, "rb") as file:
            self.held = None if self.path.is_file() else self._hold(file)
        head = self.read(10)
        for signature, unpacker in _UNPACKERS.items():
            if re.match(signature, head):
                with self.open() as packed, unpacker(packed) as unpacked:
                    self.held = self._hold(unpacked)

    def _hold(self, stream: Any) -> pa.Buffer:
        """A small file can unpack to any size, so the limit is checked on the way."""
        held, most = bytearray(), available_memory() / 2  # its table needs as much again
        try:
            while piece := stream.read(_PIECE_BYTES):
                held += piece
                if len(held) > most:
                    raise ValueError(
                        f"{self.name} comes to over {most / 1e9:,.1f} GB, which is half of the "
                        "memory; unpack it to a file first, or use fewer rows"
                    )
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"{self.name} is damaged or cut short: {error}") from None
        return pa.py_buffer(held)

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.held is None else self.held.size

    def open(self) -> pa.NativeFile:
        return pa.OSFile(bytes(self.path)) if self.held is None else pa.BufferReader(self.held)

    def read(self, size: int | None = None) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def lines(self) -> Iterator[str]:
        with io.TextIOWrapper(self.open(), self.encoding) as text:
            yield text.readline().removeprefix("\ufeff")
            yield from text
