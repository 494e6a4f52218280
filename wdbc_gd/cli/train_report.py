"""What `wdbc-gd train` says before, during and after the fit."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .console import note, print_table
from .measures import print_measures

if TYPE_CHECKING:
    from ..estimators.model_file import Model
    from ..io.examples import Description


def describe_data(data: "Description") -> dict[str, Any]:
    schema = data.schema
    return {
        "format": data.format,
        "rows": data.rows,
        "rows_dropped": data.dropped,
        "features": schema.width,
        "text_columns": [each.name for each in schema.features or () if each.categories],
        "target": schema.target.name if schema.target else "label",
        "task": "classification" if data.classes else "regression",
        "classes": data.classes,
        "left_out": data.left_out,
    }


def describe_fit(model: "Model", seconds: float) -> dict[str, Any]:
    from ..workflow.fitting import solutions

    fits = solutions(model)
    worst = next((each for each in fits if not each.converged), fits[0])
    return {
        "loss": str(model.loss),
        "alpha": model.alpha,
        "solver": worst.solver,
        "backend": worst.backend,
        "iterations": max(each.n_iter for each in fits),
        "converged": worst.converged,
        "stop": worst.stop,
        "objective": sum(each.objective for each in fits),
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
    _print_fact("target", facts["target"])
    _print_fact("task", facts["task"] + (f" into {_some(classes)}" if classes else ""))
    left_out = [f"{name} ({why})" for name, why in facts["left_out"].items()]
    _print_fact("left out", _some(left_out) or "nothing")


def print_fit(facts: dict[str, Any], measures: dict[str, dict[str, Any]]) -> None:
    _print_fact("model", "{loss} loss, alpha {alpha:.3g}".format_map(facts))
    outcome = "converged" if facts["converged"] else f"stopped ({facts['stop']})"
    _print_fact(
        "fit",
        f"{facts['solver']} on {facts['backend']} {outcome} at iteration {facts['iterations']:,}, "
        f"objective {facts['objective']:.6g}, {facts['seconds']:.2f} s",
    )
    print()
    print_measures(measures)
    if largest := facts["largest_coefficients"]:
        print()
        _print_coefficients(largest)


def _print_coefficients(largest: list[dict[str, Any]]) -> None:
    names = [key for key in ("feature", "class") if key in largest[0]]
    figures = [key for key in largest[0] if key not in names]
    rows = [
        [*(str(each[key]) for key in names), *(f"{each[key]:.4g}" for key in figures)]
        for each in largest
    ]
    print_table(["largest effects", *names[1:], *figures], rows, text_columns=len(names))


class _Progress(logging.Handler):
    def __init__(self, show: Callable[[str], None], interval: float) -> None:
        super().__init__()
        self._show, self._interval, self._next = show, interval, 0.0

    def emit(self, record: logging.LogRecord) -> None:
        if (now := time.monotonic()) >= self._next:
            self._next = now + self._interval
            self._show(
                "Fitting: iteration {iteration:,}, objective {objective:.6g}".format_map(
                    vars(record)
                )
            )


@contextmanager
def showing_progress() -> Iterator[None]:
    """A live line on a terminal; elsewhere, a line every few seconds."""
    from rich.console import Console

    console, log = Console(stderr=True), logging.getLogger("wdbc_gd.progress")
    level = log.level
    with console.status("Fitting") as status:
        handler = _Progress(status.update, 0.1) if console.is_terminal else _Progress(note, 5.0)
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            yield
        finally:
            log.removeHandler(handler)
            log.setLevel(level)
