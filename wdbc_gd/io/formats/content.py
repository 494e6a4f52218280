"""A file's bytes or lines, which readers go over more than once."""

import bz2
import gzip
import io
import lzma
import math
import os
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from charset_normalizer import from_bytes

from wdbc_kernels.caching import cached_property

from ..limits import available_memory
from ..tables.layout import UNKNOWN_FORMAT

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,  # its first three letters could begin a heading
    rb"\xfd7zXZ\x00": lzma.open,
}
_PIECE_BYTES = 1 << 22
_JUDGED_BYTES = 8_000_000
_NON_ASCII = bytes(range(128, 256))
# A table has too few words for the guess to go by how the text looks: it would read España as
# Espańa, and take a UTF-8 minus sign for noise. So only validity and a byte-order mark count.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


class Content:
    """A plain file stays on disk. A pipe, or what a compressed file unpacks to, is `held`."""

    def __init__(self, path: str | os.PathLike[str], encoding: str | None = None) -> None:
        self.name, self.path = os.fspath(path), Path(path).absolute()
        self._encoding, self.guessed = encoding, not encoding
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
