"""Weka's ARFF files, as OpenML and UCI publish them: declared columns, then rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..limits import check_memory
from ..names import tidy
from ..table import Table
from .content import Content
from .layout import Record
from .records import text_columns

# Commas and spaces both separate. A lone quote is a token, so that it can be reported.
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}'"]|[^\s,{}]+""")
_NEEDS_CARE = re.compile(r"""[{}'"%]""").search
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMBER_TYPES = ("numeric", "real", "integer")


@dataclass(frozen=True)
class _Attribute:
    name: str
    is_number: bool
    default: str  # of a cell that a sparse row leaves out


def is_arff(content: Content) -> bool:
    _, first = next(_lines(content), (0, ""))
    return bool(re.match(r"(?i)@(relation|attribute)\s", first))


def read_arff(content: Content) -> Table:
    lines = _lines(content)
    attributes = _declarations(lines)
    width, rows = len(attributes), sum(1 for _ in _lines(content)) - len(attributes) - 2
    # A sparse file is short, however large its table.
    work = f"a table of {rows:,} rows and {width:,} columns"
    check_memory(16 * rows * width, work, "use fewer rows, or save it in LIBSVM format")
    columns, starts = text_columns(_records(lines, attributes), width)
    header = [attribute.name for attribute in attributes]
    table = Table(content.name, "ARFF", columns, header, lambda row: f"line {starts[row]}")
    return replace(table, categorical=[at for at in range(width) if not attributes[at].is_number])


def _lines(content: Content) -> Iterator[tuple[int, str]]:
    for line, text in enumerate(map(str.strip, content.lines()), start=1):
        if text and not text.startswith("%"):
            yield line, text


def _tokens(line: int, text: str) -> list[str]:
    if not _NEEDS_CARE(text):
        return text.replace(",", " ").split()
    tokens = [token for token in _TOKEN.findall(text) if token[0] != "%"]
    if "'" in tokens or '"' in tokens:
        raise ValueError(f"line {line} has a quote that is never closed")
    return tokens


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _declarations(lines: Iterator[tuple[int, str]]) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for line, text in lines:
        keyword = re.split(r"[\s%]", text, maxsplit=1)[0].lower()
        if keyword == "@data" and attributes:
            return attributes
        if keyword == "@attribute":
            attributes.append(_attribute(line, _tokens(line, text)[1:]))
        elif keyword not in ("@relation", "@input", "@inputs", "@output", "@outputs"):  # KEEL's
            raise ValueError(
                f"line {line} should be an ARFF @attribute, or the @data that follows them, "
                f"not {text[:40]!r}"
            )
    raise ValueError("it begins as an ARFF file, but has no @data line")


def _attribute(line: int, tokens: list[str]) -> _Attribute:
    name, kind, first, *_ = [*map(_unquoted, tokens), "", "", ""]
    kind = kind.lower().partition("[")[0]  # a range may follow
    if kind not in (*_NUMBER_TYPES, "{", "string", "date"):
        raise ValueError(
            f"line {line}: an ARFF attribute has a name, in quotes if it has spaces, and then "
            f"numeric, string, date or {{its values}}, not {kind!r}"
        )
    is_number = kind in _NUMBER_TYPES
    return _Attribute(tidy(name), is_number, "0" if is_number else first if kind == "{" else "")


def _records(lines: Iterator[tuple[int, str]], attributes: list[_Attribute]) -> Iterator[Record]:
    defaults = [attribute.default for attribute in attributes]
    for line, text in lines:
        tokens = _tokens(line, text)
        if "{" in tokens[1:]:
            raise ValueError(f"line {line} gives its row a weight in braces, which cannot be used")
        if tokens[:1] == ["{"]:
            yield line, _filled_in(line, tokens, defaults)
        elif len(tokens) == len(attributes):
            yield line, list(map(_unquoted, tokens))
        elif tokens:
            raise ValueError(
                f"line {line} has {len(tokens)} values for {len(attributes)} attributes; in ARFF, "
                "a value with spaces is quoted, and a missing one is ?"
            )


def _filled_in(line: int, tokens: list[str], defaults: list[str]) -> list[str]:
    """The cells of a sparse row, such as {0 1.5, 3 yes}."""
    cells, positions, values = defaults.copy(), tokens[1:-1:2], tokens[2:-1:2]
    known = all(at.isdecimal() and int(at) < len(cells) for at in positions)
    if tokens[-1] != "}" or len(positions) != len(values) or not known:
        raise ValueError(
            f"line {line} is not a sparse row like {{0 1.5, 3 yes}}, with positions from 0 to "
            f"{len(cells) - 1}"
        )
    for at, value in zip(positions, values, strict=True):
        cells[int(at)] = _unquoted(value)
    return cells
