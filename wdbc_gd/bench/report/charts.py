"""Charts of one or several labelled results. Each function gives None if it has nothing to show."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from ..results import REFERENCE_BACKEND, Measured
from ..units import size_text, threads_text, time_text, times_text
from . import across
from .across import Runs
from .figures import Standing, crossovers, ratio, standings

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


class Bar(NamedTuple):
    row: str
    series: str
    value: float
    text: str = ""  # by default, the value as a factor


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
        axes.tick_params(which="minor", labelleft=False, labelbottom=False)
        axes.tick_params("x", labelrotation=20 * ("xticks" in settings))
        axes.grid()
    return _with_legend(figure, handles)


def _bars(bars: list[Bar], xlabel: str) -> Figure | None:
    """Horizontal bars in groups, with a line at 1."""
    if not bars:
        return None
    rows = list(dict.fromkeys(bar.row for bar in bars))
    colours = {name: f"C{i}" for i, name in enumerate(dict.fromkeys(bar.series for bar in bars))}
    figure = Figure((_WIDTH_INCHES, 1 + 0.17 * len(bars) + 0.09 * len(rows)))
    axes, handles, ticks, top = figure.add_subplot(), {}, [], 0.0
    for group in ([bar for bar in bars if bar.row == row] for row in rows):
        for offset, (_, series, value, text) in enumerate(group):
            handles[series] = axes.barh(top + offset, value, height=0.9, color=colours[series])
            axes.bar_label(handles[series], [text or times_text(value)], padding=3, fontsize=8)
        ticks.append(top + (len(group) - 1) / 2)
        top += len(group) + 0.5
    axes.set_yticks(ticks, rows)
    axes.axvline(1, color="0.2", linestyle="--", linewidth=1, zorder=0.9)
    axes.set(xlabel=xlabel, ylim=(top - 0.5, -1), xmargin=0.08)
    axes.grid(axis="x")
    return _with_legend(figure, handles)


def _labelled(runs: Runs) -> Iterator[tuple[str, Any]]:
    """Each run, with what goes before the names of its series."""
    return ((f"{label}: " * (len(runs) > 1), run) for label, run in runs.items())


def _standings(runs: Runs, *kinds: str) -> list[tuple[str, Standing]]:
    """Without the reference backend, which is the baseline again, unless it is all there is."""
    found = [(label, each) for label, run in _labelled(runs) for each in standings(run, *kinds)]
    return [pair for pair in found if pair[1].entry.name != REFERENCE_BACKEND] or found


def _row(case: Measured, runs: Runs) -> str:
    varied = len({each.threads for run in runs.values() for each in run.cases}) > 1
    return case.name.removeprefix("pass ") + f", {threads_text(case.threads)}" * varied


def bandwidth(runs: Runs) -> Figure | None:
    panels: Lines = defaultdict(lambda: defaultdict(dict))
    for label, standing in _standings(runs, "pass"):
        case, entry = standing
        lines = panels[f"{entry.device.upper()}: {standing.family}"]
        for each in (entry, *standing.rivals):
            series = label + each.name, _ROLE_LOOKS[each.role]
            lines[series][case.x_bytes] = Standing(case, each).rate
        if standing.ceiling_rate:
            lines[f"{label}ceiling", _ROLE_LOOKS["ceiling"]][case.x_bytes] = standing.ceiling_rate
    lengths = {title: max(map(len, lines.values())) for title, lines in panels.items()}
    least = min(max(lengths.values(), default=0), 3)  # lone points are left to the bars
    panels = {title: lines for title, lines in panels.items() if lengths[title] >= least}
    return _lines(panels, "{:g} GB/s".format, xscale="log", xlabel="size of X", ylim=(0, None))


def gpu_against_cpu(runs: Runs) -> Figure | None:
    panels: Lines = defaultdict(lambda: defaultdict(dict))
    looks = ("CPU", "s--"), ("GPU", "o-"), ("GPU with the upload", "^:")
    for label, run in _labelled(runs):
        for family, points in crossovers(run):
            for index, (name, look) in enumerate(looks, 1):
                panels[family][label + name, look] = {point[0]: point[index] for point in points}
    return _lines(panels, time_text, xscale="log", yscale="log", xlabel="size of X")


def history(runs: Runs) -> Figure | None:
    if not across.is_history(runs):
        return None
    ordered, steps = across.in_order(runs), across.steps(runs)
    panels: Lines = defaultdict(lambda: defaultdict(dict))
    for position, (label, run) in enumerate(ordered.items()):
        for key, series in run.series.items():
            panels[": ".join(key)]["median time", ".-"][position] = series.seconds
        for step in steps[label]:
            panels[": ".join(step[:2])][_STEP_LOOKS[step.verdict]][position] = step.new_seconds
    panels = {k: v for k, v in panels.items() if not k.endswith(f": {REFERENCE_BACKEND}")} or panels
    every = math.ceil(len(runs) / _MOST_TICKS)
    ticks = {"xticks": range(0, len(runs), every), "xticklabels": [*ordered][::every]}
    return _lines(panels, time_text, ylim=(0, None), **ticks)


def speed_ups(runs: Runs) -> Figure | None:
    bars = [
        Bar(_row(case, runs), f"{label}{entry.name} against {rival.name}", ratio(rival, entry))
        for label, (case, entry) in _standings(runs, "pass", "descent")
        for rival in Standing(case, entry).rivals
    ]
    return _bars(bars, "times as fast")


def shares(runs: Runs) -> Figure | None:
    bars = [
        Bar(_row(each.case, runs), label + each.entry.name, each.share, f"{each.share:.2f}")
        for label, each in _standings(runs, "pass")
        if each.share
    ]
    return _bars(bars, "share of the fastest plain read of the same bytes")


def solutions(runs: Runs) -> Figure | None:
    bars = []
    for label, run in _labelled(runs):
        for case in (case for case in run.cases if case.kind == "fit"):
            entries = case.having("ours", "baseline", "peer")
            for entry in entries:
                share = entry.typical / max(each.typical for each in entries)
                text = f"{entry.name}: {'> ' * (not entry.reached)}{time_text(entry.typical)}"
                bars.append(Bar(_row(case, runs), label + entry.role, share, text))
    return _bars(bars, "share of the case's longest time")


def hardware(runs: Runs) -> Figure | None:
    bars = [
        Bar(f"{each.label}: {each.case}" if len(runs) > 2 else each.case, series, value)
        for each in across.ratios(runs)
        for series, value in zip(across.FACTORS, each[3:], strict=True)
        if value
    ]
    return _bars(bars, f"times as fast as {next(iter(runs))}")
