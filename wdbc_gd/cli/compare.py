"""`wdbc-gd compare`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from .console import JsonOption, note, print_json, print_table

_REGRESSION, _NOT_COMPARABLE = 1, 3


def compare(
    old: Annotated[Path, typer.Argument(help="Results of wdbc-gd bench or pytest-benchmark.")],
    new: Annotated[Path, typer.Argument(help="Later results from the same hardware.")],
    tolerance: Annotated[float, typer.Option(help="The slowdown to allow: 0.1 is 10%.")] = 0.1,
    json: JsonOption = False,
) -> None:
    """Look for regressions. Exit status: 0 none, 1 found, 2 a mistake, 3 not comparable."""
    from ..bench import compare as judge
    from ..bench.results import load_results
    from ..bench.units import time_text

    if not 0 <= tolerance < math.inf:
        raise ValueError(f"--tolerance must be a share of 0 or more, like 0.1, not {tolerance}")
    try:
        comparison = judge.compare(load_results(old), load_results(new), tolerance)
    except judge.NotComparableError as error:
        note(f"not comparable: {error}")
        raise typer.Exit(_NOT_COMPARABLE) from None

    if json:
        changes = [change._asdict() for change in comparison.changes]
        print_json(
            {"regressed": comparison.regressed, "changes": changes, "unjudged": comparison.unjudged}
        )
    else:
        rows = [
            [
                *(each.case, each.entry),
                each.verdict + ": stopped short of the solution" * each.stopped_short,
                *(time_text(each.old_seconds), time_text(each.new_seconds)),
                *(f"{each.change:+.1%}", f"{each.margin:.1%}"),
            ]
            for each in comparison.changes
        ]
        print_table(["case", "entry", "verdict", "old", "new", "change", "±"], rows, text_columns=3)
        print("change: in time, relative to the reference workloads timed in turns with the case.")
        for name in comparison.unjudged:
            print(f"Not judged, for lack of a counterpart or a reference: {name}")
        regressions = sum(each.verdict == "regression" for each in comparison.changes)
        print(f"Regressions: {regressions} of {len(rows)}.")
    if comparison.regressed:
        raise typer.Exit(_REGRESSION)
