"""LIBSVM files: a label, then index:value for each feature that is not zero."""

import io
import math
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from ..limits import MAX_LIBSVM_INDEX
from ..table import SparseTable
from .content import Content

_SAMPLE_ROWS = 10_000
_START = re.compile(r"([+-]?[\w.,]+[ \t]+)?(qid:\d+[ \t]+)?\d+:[-+.\deE]+([ \t]+\d+:|$)")


def _rows(content: Content) -> Iterator[tuple[int, str]]:
    for line, text in enumerate(content.lines(), start=1):
        if row := text.partition("#")[0].strip():
            yield line, row


def is_libsvm(content: Content) -> bool:
    """Whether the first row with more than a label has the form."""
    rows = (row for _, row in islice(_rows(content), _SAMPLE_ROWS))
    first = next((row for row in rows if not re.fullmatch(r"[-+.\deE]+", row)), "")
    return bool(_START.match(first))


def read_libsvm(content: Content) -> SparseTable:
    from sklearn.datasets import load_svmlight_file

    labelled = ":" not in next(_rows(content))[1].split(maxsplit=1)[0]
    label = "" if labelled else "0 "
    rows = io.BytesIO()
    rows.writelines(f"{label}{row}\n".encode() for _, row in _rows(content))
    rows.seek(0)
    try:
        # Guessing the base per file would shift the columns of one that lacks its first feature.
        matrix, labels = load_svmlight_file(rows, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(_first_fault(content, labelled) or str(error)) from None
    finite = np.isfinite(matrix.data).all() and np.isfinite(labels).all()
    if not finite or matrix.shape[1] > MAX_LIBSVM_INDEX + 1:
        raise ValueError(_first_fault(content, labelled))

    def place(row: int) -> str:
        return f"line {next(islice(_rows(content), row, None))[0]}"

    return SparseTable(
        content.name,
        "LIBSVM",
        [pa.chunked_array([labels])],
        ["label"],
        place,
        matrix=matrix,
        labelled=labelled,
        first_index=int(matrix.indices.min(initial=1)),
    )


def _is_finite(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _first_fault(content: Content, labelled: bool) -> str | None:
    """scikit-learn's errors give no line, so go over the file again to find it."""
    for line, row in _rows(content):
        items = [item for item in row.split() if item[:4] != "qid:"]
        if labelled and not _is_finite(label := items.pop(0) if items else ""):
            return f"line {line}: the label {label!r} is not a number"
        previous = -1
        for item in items:
            index, _, value = item.partition(":")
            if not index.isdecimal() or not _is_finite(value):
                return f"line {line}: {item!r} is not an index and a finite number, like 3:0.5"
            if int(index) > MAX_LIBSVM_INDEX:
                return (
                    f"line {line}: index {int(index):,} is above the limit of "
                    f"{MAX_LIBSVM_INDEX:,}, since a model holds a number for every index up to "
                    "the highest; renumber the features from 1"
                )
            if int(index) <= previous:
                return f"line {line}: index {index} follows {previous}, but indices must rise"
            previous = int(index)
    return None
