"""The pictures that `train --plot` draws."""

from pathlib import Path
from typing import Any

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..design.schema import Schema
from ..estimators.plots import LEGEND_ENTRIES, alpha_axes, draw_coefficients, draw_curve, literal
from ..io.atomic import replacing
from ..solvers.solution import Solution
from .results import feature_names
from .tuning import Tuning


def check_picture_path(path: Path) -> None:
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"--plot {path}: end the name with a picture type, such as .png or .svg")


def plot_fit(solutions: list[Solution], classes: list[Any] | None, path: Path) -> None:
    """The objective against iterations and against time; a line per class beyond two."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    by_iteration, by_time = figure.subplots(1, 2, sharey=True)
    lines = []
    for solution in solutions:
        history = solution.history
        iterations = range(solution.n_iter + 1 - len(history), solution.n_iter + 1)
        marker = "o" if len(history) <= 50 else ""
        lines += by_iteration.plot(iterations, history, marker=marker, markersize=3)
        seconds = solution.seconds - solution.seconds[0]  # before it, kernels are loaded
        by_time.plot(seconds, history, marker=marker, markersize=3)
    lowest = min(solution.history.min() for solution in solutions)
    if 0 < 20 * lowest < max(solution.history.max() for solution in solutions):
        by_iteration.set_yscale("log")
    by_iteration.set(xlabel="iteration", ylabel="objective")
    by_iteration.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    by_time.set(xlabel="seconds since the first iteration")
    for axes in (by_iteration, by_time):
        axes.grid(alpha=0.3)
    if classes and 1 < len(solutions) <= LEGEND_ENTRIES:
        figure.legend(lines, list(map(literal, classes)), title="class", loc="outside right upper")
    figure.suptitle(f"Training with {solutions[0].solver} on {solutions[0].backend}")
    with replacing(path) as draft:
        figure.savefig(draft, dpi=130)


def plot_tuning(
    tuning: Tuning, best: float, schema: Schema, classes: list[Any] | None, path: Path
) -> None:
    """The held-out error with its standard error, and the largest coefficients, against alpha."""
    figure = Figure(figsize=(11, 4), layout="constrained")
    errors, paths = (alpha_axes(each, best) for each in figure.subplots(1, 2, sharex=True))
    draw_curve(errors, tuning.alphas, tuning.means, tuning.spreads / tuning.folds**0.5)
    errors.set(ylabel=f"held-out {tuning.measure.replace('_', ' ')}")

    def label(at: int) -> str:
        row, column = divmod(at, schema.width)
        of_class = f" ({classes[row]})" if classes and tuning.coef.shape[1] > 1 else ""
        return feature_names(schema, [column])[0] + of_class

    draw_coefficients(paths, tuning.alphas, tuning.coef.reshape(len(tuning.alphas), -1), label)
    paths.set(ylabel="coefficient, mean of the folds")
    figure.suptitle(f"{tuning.folds}-fold cross-validation chose alpha {best:.3g}")
    with replacing(path) as draft:
        figure.savefig(draft, dpi=130)
