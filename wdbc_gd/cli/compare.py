"""`wdbc-gd compare`."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .console import JsonOption, note, print_json, print_table

if TYPE_CHECKING:
    from ..bench.gate.verdicts import Comparison

TOLERANCE = 0.1
_REGRESSION, _NOT_COMPARABLE, _TOO_NOISY = 1, 3, 4

StrictOption = Annotated[
    bool, typer.Option("--strict", help="Exit with status 4 if a case is too noisy to judge.")
]
MarkdownOption = Annotated[
    Path | None, typer.Option(help="Write the verdicts to this file too, for a pull request.")
]


def compare(
    old: Annotated[Path, typer.Argument(help="Results of wdbc-gd bench or pytest-benchmark.")],
    new: Annotated[Path, typer.Argument(help="Later results from the same hardware.")],
    tolerance: Annotated[
        float, typer.Option(help="The slowdown to allow: 0.1 is 10%.")
    ] = TOLERANCE,
    strict: StrictOption = False,
    markdown: MarkdownOption = None,
    json: JsonOption = False,
) -> None:
    """Look for regressions. Exit status: 0 none, 1 found, 2 a mistake, 3 not comparable."""
    from ..bench.gate import saved

    if markdown and markdown.resolve() in (old.resolve(), new.resolve()):
        raise ValueError(f"--markdown would overwrite the results in {markdown}")
    give_verdict(
        lambda: saved.compare(saved.Run.load(old), saved.Run.load(new), tolerance),
        *(tolerance, strict, markdown, json),
        more_rounds="more rounds",
    )


def give_verdict(
    judge: Callable[[], "Comparison"],
    tolerance: float,
    strict: bool,
    markdown: Path | None,
    json: bool,
    more_rounds: str,
) -> None:
    """Check the options, make the comparison, show it, and exit with its status.

    `more_rounds` is the advice for a noisy case, in the words of the caller's options.
    """
    from ..bench.gate.verdicts import NotComparableError
    from ..bench.report.changes import changes_table
    from ..bench.report.markdown import markdown as as_markdown
    from ..io.atomic import check_writable, replacing

    if not 0 <= tolerance < math.inf:
        raise ValueError(f"--tolerance must be a share of 0 or more, like 0.1, not {tolerance}")
    if markdown:
        check_writable(markdown)
    try:
        comparison = judge()
    except NotComparableError as error:
        note(f"not comparable: {error}")
        raise typer.Exit(_NOT_COMPARABLE) from None

    regressed = comparison.count("regression") > 0
    table = changes_table(comparison, more_rounds)
    if markdown:
        with replacing(markdown) as draft:
            draft.write_text(as_markdown(table), "utf-8", errors="replace")
    if json:
        changes = [change._asdict() for change in comparison.changes]
        print_json({"regressed": regressed, **comparison._asdict(), "changes": changes})
    else:
        print_table(table.headings, table.rows, table.text_columns)
        print(*table.notes, sep="\n")
    if regressed or comparison.failed:
        raise typer.Exit(_REGRESSION)
    if strict and comparison.count("uncertain"):
        raise typer.Exit(_TOO_NOISY)
