"""The picture that `wdbc-gd lab --plot` draws."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..io.atomic import replacing
from ._experiment import Experiment, Measures

_HIGHEST_LOSS = 1e200  # a logarithmic axis overflows well before float64 does


def plot_descents(
    experiment: Experiment,
    starts: list[str],
    sigmas: list[float],
    steps: int,
    best: Measures,
    path: Path,
) -> None:
    """A column for each sigma and a colour for each start, above the closed form's `best`."""
    figure = Figure(figsize=(max(7.5, 4.8 * len(sigmas)), 6.6), layout="constrained")
    grid = figure.subplots(2, len(sigmas), sharex=True, squeeze=False)
    rows = experiment.train.count, experiment.validate.count
    for sigma, (losses, errors) in zip(sigmas, grid.T, strict=True):
        diverges = sigma > experiment.train.stable_limit
        # Diverging, the predictions flip at every step: a line would fill the panel.
        style: dict[str, Any] = (
            {"linestyle": "", "marker": ".", "markersize": 3} if diverges else {}
        )
        for index, start in enumerate(starts):
            trace = experiment.trace(start, sigma, steps)
            loss, train_wrong, validate_wrong = np.array(list(trace.values())).T
            at, color = list(trace), f"C{index}"
            losses.plot(at, np.where(loss < _HIGHEST_LOSS, loss, np.nan), color=color)
            strong: dict[str, Any] = {"color": color, "label": f"from {start}, training"}
            faint: dict[str, Any] = {
                "color": color,
                "label": f"from {start}, validation",
                "alpha": 0.35,
            }
            errors.plot(at, train_wrong / rows[0], **strong, **style)
            errors.plot(at, validate_wrong / rows[1], **faint, **style)
        line: dict[str, Any] = {"color": "0.3", "linestyle": "--", "linewidth": 1}
        losses.axhline(best.loss, **line)
        errors.axhline(best.train_wrong / rows[0], label="closed form, training", **line)
        losses.set(
            yscale="log", title=f"sigma = {sigma:g} ({'diverges' if diverges else 'stable'})"
        )
        errors.set(xlabel="iteration", ylim=(0, 1), xlim=(-0.02 * steps, 1.02 * steps))
        errors.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    grid[0, 0].set(ylabel="training loss")
    grid[1, 0].set(ylabel="fraction wrong")
    for axes in grid.flat:
        axes.grid(alpha=0.3)
    legend = grid[1, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=len(starts) + 1, fontsize="small")
    with replacing(path) as draft:
        figure.savefig(draft, dpi=130)
