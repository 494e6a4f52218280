"""What `wdbc-gd train` says before, during and after the fit."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from .console import note, print_table
from .measures import print_measures

if TYPE_CHECKING:
    from ..estimators.model_file import Model
    from ..workflow.examples import Description


def describe_data(data: "Description") -> dict[str, Any]:
    schema = data.schema
    return {
        "format": data.format,
        "rows": data.rows,
        "rows_dropped": data.dropped,
        "features": schema.width,
        "text_columns": [each.name for each in schema.features or () if each.categories],
        "gap_levels": [each.name for each in schema.features or () if each.gap_level],
        "target": schema.target.name if schema.target else "label",
        "task": "classification" if data.classes else "regression",
        "classes": data.classes,
        "left_out": data.left_out,
    }


def describe_fit(model: "Model", seconds: float) -> dict[str, Any]:
    from ..workflow.fitting import solutions

    fits = solutions(model)
    worst = next((each for each in fits if not each.converged), fits[0])
    gaps = [each.gap for each in fits if each.gap is not None and math.isfinite(each.gap)]
    return {
        "loss": str(model.loss),
        "alpha": model.alpha,
        "l1_ratio": model.l1_ratio,
        "solver": worst.solver,
        "backend": worst.backend,
        "iterations": max(each.n_iter for each in fits),
        "converged": worst.converged,
        "stop": worst.stop,
        "objective": sum(each.objective for each in fits),
        "gap": max(gaps) if len(gaps) == len(fits) else None,
        "seconds": seconds,
    }


def _some(items: list[Any], shown: int = 12) -> str:
    more = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(map(str, items[:shown])) + more


def _print_fact(name: str, text: str) -> None:
    print(f"{name:<10}{text}", flush=True)


def print_data(source: str, facts: dict[str, Any]) -> None:
    dropped, text, classes = facts["rows_dropped"], facts["text_columns"], facts["classes"]
    _print_fact("file", f"{source} ({facts['format']})")
    gaps = f" ({dropped:,} more dropped for a missing cell)" if dropped else ""
    _print_fact("rows", f"{facts['rows']:,} to train on{gaps}")
    one_hot = f", with one for each value of {_some(text)}" if text else ""
    _print_fact("features", f"{facts['features']:,}{one_hot}")
    if facts["gap_levels"]:
        _print_fact("gaps", f"a level of their own in {_some(facts['gap_levels'])}")
    _print_fact("target", facts["target"])
    _print_fact("task", facts["task"] + (f" into {_some(classes)}" if classes else ""))
    left_out = [f"{name} ({why})" for name, why in facts["left_out"].items()]
    _print_fact("left out", _some(left_out) or "nothing")


def print_fit(facts: dict[str, Any], measures: dict[str, dict[str, Any]]) -> None:
    mix = ", l1_ratio {l1_ratio:g}" * bool(facts["l1_ratio"])
    _print_fact("model", ("{loss} loss, alpha {alpha:.3g}" + mix).format_map(facts))
    outcome = "converged" if facts["converged"] else f"stopped ({facts['stop']})"
    _print_fact(
        "fit",
        f"{facts['solver']} on {facts['backend']} {outcome} at iteration {facts['iterations']:,}, "
        f"objective {facts['objective']:.6g}, {facts['seconds']:.2f} s",
    )
    if facts["gap"] is not None:
        _print_fact("gap", f"at most {facts['gap']:.1e} of the objective, by proof")
    if tuning := facts.get("cross_validation"):
        print()
        _print_tuning(tuning, facts["alpha"])
    print()
    print_measures(measures)
    if largest := facts["largest_coefficients"]:
        print()
        _print_coefficients(largest)


def _print_tuning(tuning: dict[str, Any], best: float) -> None:
    rows = [
        [f"{alpha:.3g}", f"{mean:.4g}", f"{spread:.2g}", "best" if alpha == best else ""]
        for alpha, mean, spread in map(dict.values, tuning["alphas"])
    ]
    measure = f"{tuning['measure'].replace('_', ' ')} in {tuning['folds']} folds"
    print_table(["alpha", measure, "spread", ""], rows)


def _print_coefficients(largest: list[dict[str, Any]]) -> None:
    names = [key for key in ("feature", "class") if key in largest[0]]
    figures = [key for key in largest[0] if key not in names]
    rows = [
        [*(str(each[key]) for key in names), *(f"{each[key]:.4g}" for key in figures)]
        for each in largest
    ]
    print_table(["largest effects", *names[1:], *figures], rows, text_columns=len(names))


class _Progress(logging.Handler):
    """Hears of iterations from the solvers, and from the estimators of how many fits are done."""

    def __init__(self, show: Callable[[str, int, int | None], None], interval: float) -> None:
        super().__init__()
        self._show, self._interval, self._next = show, interval, 0.0
        self._state: dict[str, Any] = {"done": 0, "total": 1, "iteration": 0, "objective": math.nan}

    def emit(self, record: logging.LogRecord) -> None:
        state = self._state
        state |= {name: value for name, value in vars(record).items() if name in state}
        if (now := time.monotonic()) >= self._next:
            self._next = now + self._interval
            text = "Fitting: iteration {iteration:,}, objective {objective:.6g}"
            several = state["done"] < state["total"] > 1
            if several:
                text += "; {done:,} of {total:,} fits done"
            self._show(text.format_map(state), state["done"], state["total"] if several else None)


@contextmanager
def showing_progress() -> Iterator[None]:
    """A live bar on a terminal; elsewhere, a line every few seconds."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = progress.BarColumn(20), progress.TimeElapsedColumn(), "{task.description}"
    bar = progress.Progress(*columns, console=console, transient=True)
    task = bar.add_task("Fitting", total=None)

    def draw(text: str, done: int, total: int | None) -> None:
        bar.tasks[0].total = total  # None pulses, and `update` would take it for no change
        bar.update(task, description=text, completed=done)

    def write(text: str, done: int, total: int | None) -> None:
        note(text)

    handler = _Progress(draw, 0.1) if console.is_terminal else _Progress(write, 5.0)
    with bar if console.is_terminal else nullcontext(), ExitStack() as undo:
        for log in map(logging.getLogger, ("wdbc_gd.progress", "wdbc_gd.fits")):
            undo.callback(log.setLevel, log.level)
            undo.callback(log.removeHandler, handler)
            log.setLevel(logging.INFO)
            log.addHandler(handler)
        yield
