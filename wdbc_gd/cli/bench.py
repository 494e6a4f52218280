"""`wdbc-gd bench`."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .compare import TOLERANCE, MarkdownOption, StrictOption, give_verdict
from .console import JsonOption, note, print_json, print_table
from .file_options import TargetOption

if TYPE_CHECKING:
    from ..bench.gate.verdicts import Comparison
    from ..bench.measure.contest import Case, Field
    from ..bench.report.tables import TextTable
    from ..bench.results import Results

Names = list[str] | None

TAKES_OPTIONS_OF_TRAIN = {"allow_extra_args": True, "ignore_unknown_options": True}

_ROUNDS, _QUICK_ROUNDS = 15, 8
_GAP = 1e-6  # for --data, as in the suite `real`
_NOT_ONE_FIT = (  # of train's options
    *("model", "validate", "validate_sheet", "holdout", "plot", "stream", "scheduler"),
    *("cv", "rule", "summary", "robust", "clusters"),
)


def bench(
    context: typer.Context,
    suite: Annotated[
        Names,
        typer.Option(
            help="pass, descent, solve (the default three), large, shapes, fits, wdbc, real, "
            "classes, everyday, cliffs, quick."
        ),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="Time the fit of this file. It takes train's options.")
    ] = None,
    target: TargetOption = None,
    backend: Annotated[
        Names, typer.Option(help="A name from `backends`. By default, all that work here.")
    ] = None,
    loss: Annotated[
        Names, typer.Option(help="A loss for --data, or for the passes (or all).")
    ] = None,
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
    contestant: Annotated[
        Names, typer.Option(help="Your own pass, as module:function, to race on the passes.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="A few telling cases, in fewer rounds.")
    ] = False,
    rounds: Annotated[
        int | None, typer.Option(min=1, help=f"Samples of each contestant, at most ({_ROUNDS}).")
    ] = None,
    save: Annotated[Path | None, typer.Option(help="Write the results to this JSON file.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML page with charts.")] = None,
    saved: Annotated[
        list[Path] | None,
        typer.Option("--from", help="Show saved results instead of measuring."),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="PYTHON", help="Look for regressions since this Python's wdbc-gd."),
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help=f"With --against, the slowdown to allow ({TOLERANCE}).")
    ] = None,
    strict: StrictOption = False,
    markdown: MarkdownOption = None,
    json: JsonOption = False,
) -> None:
    """Measure the backends against this machine's limits. Options that choose can be repeated."""
    from ..bench.results import load_results, save_results
    from ..io.atomic import check_writable

    choices = {
        **{"suite": suite, "backend": backend, "loss": loss, "dtype": dtype, "layout": layout},
        **{"shape": shape, "threads": threads, "match": match, "contestant": contestant},
    }
    words = (
        [
            word
            for option, values in choices.items()
            for value in values or []
            for word in (f"--{option}", str(value))
        ]
        + ["--peers"] * peers
        + ["--quick"] * quick
    )
    for_train = [*["--target", target or ""] * (target is not None), *context.args]
    if data:
        others = {name: choices[name] for name in ("suite", "dtype", "layout", "shape", "match")}
        _refuse(others | {"contestant": contestant, "against": against}, "does not go with --data")
        words += ["--data", str(data), *for_train]
    elif for_train:
        raise ValueError(f"No such option or argument: {for_train[0]}. Those of train need --data")
    if against is None:
        given: dict[str, object] = {
            "tolerance": tolerance is not None,
            "strict": strict,
            "markdown": markdown,
        }
        _refuse(given, "needs --against")
    else:
        given = {"peers": peers, "contestant": contestant, "save": save, "report": report}
        _refuse(given | {"from": saved}, "does not go with --against, which only gives verdicts")
    if saved and (words or save):
        raise ValueError(f"--from measures nothing, so {[*words, '--save'][0]} does not go with it")
    for path in filter(None, (save, report)):
        check_writable(path)
        if data and path.resolve() == data.resolve():
            raise ValueError(f"{path} would overwrite the data: give it another name")
    if report and report.resolve() in [path.resolve() for path in [*(saved or []), save] if path]:
        raise ValueError(
            f"the report would overwrite the results in {report}: give it another name"
        )

    if saved:
        distinct = len({path.stem for path in saved}) == len(set(saved))
        shown = {path.stem if distinct else str(path): load_results(path) for path in saved}
    else:
        from ..bench.cases.suites import Selection

        suite = suite or ["quick"] * quick
        rounds = rounds or (_QUICK_ROUNDS if quick else _ROUNDS)
        chosen = Selection(*(each or () for each in (suite, loss, dtype, layout, shape, match)))
        cases = _own_cases(context, data, for_train, loss or []) if data else chosen.cases()
        fields = _fields(cases, backend, peers, threads, contestant, quick or against is not None)
        if against is not None:
            allowed = TOLERANCE if tolerance is None else tolerance
            judge = partial(_play_against, against, cases, fields, rounds, allowed)
            give_verdict(judge, allowed, strict, markdown, json, "more --rounds")
            return
        results = _measure(cases, fields, rounds)
        results.command = shlex.join(["wdbc-gd", "bench", *words, "--rounds", str(rounds)])
        shown = {save.stem if save else "this run": results}
        if save:
            save_results(results, save)

    if json:
        documents = [results.as_json() for results in shown.values()]
        print_json(documents if len(documents) > 1 else documents[0])
    else:
        _print_results(shown)
    if report:
        from ..bench.report.page import write_report

        write_report(shown, report)


def _refuse(given: dict[str, object], reason: str) -> None:
    for option, value in given.items():
        if value:
            raise ValueError(f"--{option} {reason}")


def _own_cases(
    context: typer.Context, file: Path, words: list[str], losses: list[str]
) -> list["Case"]:
    """The words are read by `train`'s own parser, so that they mean the same here."""
    from wdbc_kernels.losses import FAMILIES

    from ..bench.cases.own_data import OwnCase
    from ..design.roles import Reading
    from ..workflow.examples import read_for_training

    train = context.find_root().command.commands["train"]  # type: ignore[attr-defined]
    given = train.make_context("bench", [*words, "--", str(file)]).params
    options = {name: None if value in ((), []) else value for name, value in given.items()}
    unused = {name.replace("_", "-"): options.pop(name) for name in _NOT_ONE_FIT}
    _refuse(unused, "does not go with --data, which times one fit in memory")
    if len(losses) > 1 or len(options["l1_ratio"] or ()) > 1:
        raise ValueError("--data times one fit: give one --loss and one --l1-ratio")
    loss, task = losses[0] if losses else None, options.pop("task")
    if task is None and loss in {"softmax", *FAMILIES} - {"probit", "cloglog"}:
        task = "classification" if loss == "softmax" else "regression"
    said = {name: options.pop(name, None) for name in asdict(Reading())}
    data = read_for_training(file, Reading(**{k: v for k, v in said.items() if v}), task)
    del options["file"], options["json"]
    options |= {"loss": loss, "l1_ratio": (options["l1_ratio"] or [None])[0]}
    options["tol"] = options["tol"] or _GAP
    return [OwnCase(kind, file.resolve().name, data, options) for kind in ("pass", "fit")]


def _fields(
    cases: list["Case"],
    backends: Names,
    peers: bool,
    threads: list[int] | None,
    contestants: Names,
    only_contenders: bool,
) -> list["Field"]:
    from ..bench.cases.passes import load_guest
    from ..bench.measure.run import fields

    guests = [*dict.fromkeys(contestants or [])]
    for name in guests:
        load_guest(name)  # so that a mistake shows before any work
    if guests and not any(case.record(1).kind == "pass" for case in cases):
        raise ValueError("--contestant races on passes, and none is chosen: add --suite pass")
    chosen = [replace(each, guests=guests) for each in fields(backends or [], peers, threads or [])]
    if only_contenders and not backends:
        return [replace(each, backends=each.contenders) for each in chosen]
    return chosen


@contextmanager
def _measuring(total: int) -> Iterator[Callable[[str], None]]:
    """Show progress through the cases, and end the command if one has a wrong result."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    from ..bench.measure.contest import WrongResultError

    console = Console(stderr=True)
    # Drawn only between cases: a thread that redraws it would disturb the timings.
    progress = Progress(
        *(BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"),
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    )
    task = progress.add_task("", total=total)
    try:
        with progress:
            yield lambda name: progress.update(task, advance=1, description=name, refresh=True)
    except WrongResultError as error:
        note(f"error: {error}")
        raise typer.Exit(1) from None


def _measure(cases: list["Case"], fields: list["Field"], rounds: int) -> "Results":
    from ..bench.measure.run import run
    from ..bench.units import busy_text

    with _measuring(len(cases) * len(fields)) as starting:
        results = run(cases, fields, rounds, starting)
    if busy := busy_text(results.other_load):
        note(busy)
    return results


def _play_against(
    python: str, cases: list["Case"], fields: list["Field"], rounds: int, tolerance: float
) -> "Comparison":
    from ..bench.gate.against import play
    from ..bench.gate.sides import installations
    from ..bench.measure.run import refuse_if_too_large
    from ..bench.units import threads_text

    records = [case.record(field.threads) for case in cases for field in fields]
    for record in records:
        refuse_if_too_large(record, fields[0], processes=2)
    named = {f"{each.name}, {threads_text(each.threads)}": asdict(each) for each in records}
    start = partial(installations, python, cases=named, backends=fields[0].backends)
    with _measuring(len(records)) as starting:
        return play(start, rounds, tolerance, starting)


def _print_results(shown: dict[str, "Results"]) -> None:
    from ..bench.report.across import tables_across
    from ..bench.report.tables import tables
    from ..bench.units import busy_text

    def show(table: "TextTable") -> None:
        print(f"\n{table.title}")
        print_table(table.headings, table.rows, table.text_columns)
        print(*table.notes, sep="\n")

    for label, results in shown.items():
        busy = ", busy with other work" if busy_text(results.other_load) else ""
        print(f"{label}: {results.machine}{busy}")
        for table in tables(results):
            show(table)
    for table in tables_across(shown):
        show(table)
