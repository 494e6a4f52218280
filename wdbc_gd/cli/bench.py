"""`wdbc-gd bench`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .console import JsonOption, note, print_json, print_table

if TYPE_CHECKING:
    from ..bench.cases.suites import Selection
    from ..bench.results import Results

Names = list[str] | None


def bench(
    suite: Annotated[
        Names,
        typer.Option(
            help="pass, descent and solve (the default three), large, shapes, fits, wdbc or real."
        ),
    ] = None,
    backend: Annotated[
        Names, typer.Option(help="numpy, numba or cupy. By default, all that work here.")
    ] = None,
    loss: Annotated[Names, typer.Option(help="A loss for the passes, or all.")] = None,
    dtype: Annotated[Names, typer.Option(help="float32 or float64, for the passes.")] = None,
    layout: Annotated[Names, typer.Option(help="C or F, for the passes.")] = None,
    shape: Annotated[
        Names, typer.Option(help="A shape for the passes, like 1000x30 or 240MBx30.")
    ] = None,
    threads: Annotated[list[int] | None, typer.Option(help="By default, every core.")] = None,
    match: Annotated[Names, typer.Option(help="Only cases with this in their names.")] = None,
    peers: Annotated[
        bool, typer.Option("--peers", help="Also time the other libraries that are installed.")
    ] = False,
    rounds: Annotated[int, typer.Option(min=1, help="Samples of each contestant, at most.")] = 15,
    save: Annotated[Path | None, typer.Option(help="Write the results to this JSON file.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML page with charts.")] = None,
    saved: Annotated[
        list[Path] | None,
        typer.Option("--from", help="Show saved results instead of measuring."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Measure the backends against this machine's limits. Options that choose can be repeated."""
    from ..bench.results import load_results, save_results
    from ..io.atomic import check_writable

    choices = {
        **{"suite": suite, "backend": backend, "loss": loss, "dtype": dtype, "layout": layout},
        **{"shape": shape, "threads": threads, "match": match},
    }
    words = [
        word
        for option, values in choices.items()
        for value in values or []
        for word in (f"--{option}", str(value))
    ] + ["--peers"] * peers
    if saved and (words or save):
        raise ValueError(f"--from measures nothing, so {[*words, '--save'][0]} does not go with it")
    outputs = [path for path in (save, report) if path]
    for path in outputs:
        check_writable(path)
    if report and report.resolve() in [path.resolve() for path in [*(saved or []), save] if path]:
        raise ValueError(
            f"the report would overwrite the results in {report}: give it another name"
        )

    if saved:
        distinct = len({path.stem for path in saved}) == len(set(saved))
        shown = {path.stem if distinct else str(path): load_results(path) for path in saved}
    else:
        from ..bench.cases.suites import Selection

        selection = Selection(*(each or () for each in (suite, loss, dtype, layout, shape, match)))
        results = _measure(selection, backend or [], peers, threads or [], rounds)
        results.command = shlex.join(["wdbc-gd", "bench", *words, "--rounds", str(rounds)])
        shown = {save.stem if save else "this run": results}
        if save:
            save_results(results, save)

    if json:
        documents = [results.as_json() for results in shown.values()]
        print_json(documents if len(documents) > 1 else documents[0])
    else:
        for label, results in shown.items():
            _print_results(label, results)
    if report:
        from ..bench.report.page import write_report

        write_report(shown, report)


def _measure(
    selection: "Selection", backends: list[str], peers: bool, threads: list[int], rounds: int
) -> "Results":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    from ..bench.measure.contest import WrongResultError
    from ..bench.measure.run import fields, run

    cases, chosen = selection.cases(), fields(backends, peers, threads)
    console = Console(stderr=True)
    # Drawn only between cases: a thread that redraws it would disturb the timings.
    progress = Progress(
        *(BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"),
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    )
    task = progress.add_task("", total=len(cases) * len(chosen))
    try:
        with progress:
            return run(
                cases,
                chosen,
                rounds,
                lambda name: progress.update(task, advance=1, description=name, refresh=True),
            )
    except WrongResultError as error:
        note(f"error: {error}")
        raise typer.Exit(1) from None


def _print_results(label: str, results: "Results") -> None:
    from ..bench.report.tables import tables

    print(f"{label}: {results.machine}")
    for table in tables(results):
        print(f"\n{table.title}")
        print_table(table.headings, table.rows, table.text_columns)
        print(*table.notes, sep="\n")
