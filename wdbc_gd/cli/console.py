"""What all commands share: results go to stdout; progress, warnings and errors to stderr."""

import json
import logging
import math
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

BackendOption = Annotated[
    str, typer.Option(help="auto, or a name from `backends`. auto honours WDBC_BACKEND.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def note(text: str) -> None:
    print(text, file=sys.stderr)


def print_json(result: Any) -> None:
    """Strict JSON: a number that is not finite becomes null."""

    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [strict(each) for each in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(result), indent=2))


def print_table(headings: list[str], rows: list[list[str]], text_columns: int = 1) -> None:
    """A table that is never cut short. Columns after the first `text_columns` align right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index < text_columns else "right")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False, width=10_000)
    with console.capture() as drawn:
        console.print(table)
    # Padding would make every row wrap in a narrow terminal, not just the long ones.
    print(*map(str.rstrip, drawn.get().splitlines()), sep="\n")


class _CompilingNotice(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note("Compiling kernels for this machine; later runs reuse them.")
        self.setLevel(logging.CRITICAL)  # once is enough


@contextmanager
def notices() -> Iterator[None]:
    """Show warnings as single lines, and say when kernels are being compiled."""
    log, handler = logging.getLogger("wdbc_kernels.compile"), _CompilingNotice()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def report_mistake(error: Exception) -> bool:
    """Print the error's one line if it is the user's to mend, and say whether it was."""
    from wdbc_kernels.backend import BackendUnavailableError

    if hasattr(error, "format_message"):  # the parser's
        text = error.format_message()
    elif isinstance(error, OSError) and error.filename and error.strerror:
        text = f"{error.filename}: {error.strerror}"
    elif isinstance(error, ValueError | OSError | MemoryError | BackendUnavailableError):
        text = str(error) or "out of memory"
    else:
        return False
    if text:
        note("error: " + " ".join(text.split()))
    return True
