"""Charts of one or several labelled results. Each function gives None if it has nothing to show."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from ..results import REFERENCE_BACKEND
from ..units import size_text, threads_text, time_text
from . import across
from .across import Runs
from .figures import Standing, ratio, ratio_text, standings

_WIDTH_INCHES = 10
_MOST_TICKS = 8
_ROLE_LOOKS = {"ours": "o-", "ceiling": "_--", "baseline": "s:", "peer": "^:"}
_STEP_LOOKS = {"regression": ("slower", "^C3"), "faster": ("faster", "vC2")}
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "wdbc-gd",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "grid.color": "0.9",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}

# By panel, then by series and matplotlib's format: y at each x.
Lines = dict[str, dict[tuple[str, str], dict[float, float]]]


def style() -> AbstractContextManager[Any]:
    """Draw and save within this. Labels are users' text, so a `$` in them is not mathematics."""
    return matplotlib.rc_context(_STYLE)


def _with_legend(figure: Figure, handles: dict[str, Any]) -> Figure:
    figure.legend([*handles.values()], [*handles], loc="outside lower center", ncols=3)
    return figure


def _lines(panels: Lines, y_text: Callable[[float], str], **settings: Any) -> Figure | None:
    """A logarithmic x is a size."""
    if not panels:
        return None
    down, handles = math.ceil(len(panels) / 2), {}
    figure, colours = Figure((_WIDTH_INCHES, 2.8 * down + 0.5)), dict[str, str]()
    for index, (title, lines) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(down, min(len(panels), 2), index, title=title)
        for (series, look), line in lines.items():
            look += "" if "C" in look else colours.setdefault(series, f"C{len(colours) % 10}")
            (handles[series],) = axes.plot(*zip(*sorted(line.items()), strict=True), look)
        axes.set(**settings)
        axes.yaxis.set_major_formatter(lambda y, _: y_text(y))
        if axes.get_xscale() == "log":
            axes.xaxis.set_major_formatter(lambda x, _: size_text(x))
        axes.tick_params(which="minor", labelbottom=False)
        axes.tick_params("x", labelrotation=20 * ("xticks" in settings))
        axes.grid()
    return _with_legend(figure, handles)


def _standings(runs: Runs, *kinds: str) -> list[tuple[str, Standing]]:
    """Each with the label that goes before the names of its series.

    The reference backend is the baseline again, so it is left out unless it is all there is.
    """
    labels = {name: f"{name}: " * (len(runs) > 1) for name in runs}
    found = [(labels[name], each) for name in runs for each in standings(runs[name], *kinds)]
    return [pair for pair in found if pair[1].entry.name != REFERENCE_BACKEND] or found


def bandwidth(runs: Runs) -> Figure | None:
    panels: Lines = defaultdict(lambda: defaultdict(dict))
    for label, standing in _standings(runs, "pass"):
        case, entry = standing
        family = f"{case.loss}, {case.dtype}, {case.layout} order, {case.columns:,} features"
        lines = panels[f"{entry.device.upper()}: {family}, {threads_text(case.threads)}"]
        for each in (entry, *standing.rivals):
            series = label + each.name, _ROLE_LOOKS[each.role]
            lines[series][case.x_bytes] = Standing(case, each).rate
        if standing.ceiling_rate:
            lines[f"{label}ceiling", _ROLE_LOOKS["ceiling"]][case.x_bytes] = standing.ceiling_rate
    lengths = {title: max(map(len, lines.values())) for title, lines in panels.items()}
    least = min(max(lengths.values(), default=0), 3)  # lone points are left to the bars
    panels = {title: lines for title, lines in panels.items() if lengths[title] >= least}
    return _lines(panels, "{:g} GB/s".format, xscale="log", xlabel="size of X", ylim=(0, None))


def history(runs: Runs) -> Figure | None:
    if not across.is_history(runs):
        return None
    ordered, steps = across.in_order(runs), across.steps(runs)
    panels: Lines = defaultdict(lambda: defaultdict(dict))
    for position, (label, run) in enumerate(ordered.items()):
        for key, series in run.series.items():
            panels[": ".join(key)]["median time", ".-"][position] = series.seconds
        for step in steps[label]:
            lines = panels[f"{step.case}: {step.entry}"]
            lines[_STEP_LOOKS[step.verdict]][position] = step.new_seconds
    panels = {k: v for k, v in panels.items() if not k.endswith(f": {REFERENCE_BACKEND}")} or panels
    every = math.ceil(len(runs) / _MOST_TICKS)
    ticks = {"xticks": range(0, len(runs), every), "xticklabels": [*ordered][::every]}
    return _lines(panels, time_text, ylim=(0, None), **ticks)


def speed_ups(runs: Runs) -> Figure | None:
    """A bar for each rival on the same device, in a group for each case, with a line at 1."""
    groups = defaultdict(list)
    varied = len({each.threads for run in runs.values() for each in run.cases}) > 1
    for label, (case, entry) in _standings(runs, "pass", "descent", "fit"):
        row = case.name.removeprefix("pass ") + f", {threads_text(case.threads)}" * varied
        for rival in Standing(case, entry).rivals:
            if entry.reached or rival.reached:
                groups[row].append((f"{label}{entry.name} against a {rival.role}", rival, entry))
    if not groups:
        return None
    figure = Figure((_WIDTH_INCHES, 1 + sum(0.17 * len(bars) + 0.09 for bars in groups.values())))
    axes, handles, colours, ticks, top = figure.add_subplot(), {}, dict[str, str](), [], 0.0
    for bars in groups.values():
        for offset, (series, rival, entry) in enumerate(bars):
            colour = colours.setdefault(series, f"C{len(colours)}")
            handles[series] = axes.barh(top + offset, ratio(rival, entry), 0.9, color=colour)
            text = f"{ratio_text(rival, entry)} {rival.name}"
            axes.bar_label(handles[series], [text], padding=3, fontsize=8)
        ticks.append(top + (len(bars) - 1) / 2)
        top += len(bars) + 0.5
    axes.set_yticks(ticks, [*groups])
    axes.axvline(1, color="0.2", linestyle="--", linewidth=1, zorder=0.9)
    axes.set(xlabel="times as fast", ylim=(top - 0.5, -1), xmargin=0.15)
    axes.grid(axis="x")
    return _with_legend(figure, handles)
