"""Charts of one or several labelled results. Each function gives None if it has nothing to show."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from ..results import REFERENCE_BACKEND, Measured
from ..units import size_text, threads_text, time_text, times_text
from . import across
from .across import Runs
from .figures import Standing, crossovers, ratio, standings

_WIDTH_INCHES = 10
_MOST_TICKS = 8
_STEP_LOOKS = {"regression": ("slower", "^C3"), "faster": ("faster", "vC2")}
_ROLE_COLOURS = {"ours": "C0", "baseline": "0.45", "peer": "0.7"}


class Bar(NamedTuple):
    row: str
    series: str
    value: float


def style() -> AbstractContextManager[Any]:
    """Draw and save within this. Labels are users' text, so a `$` in them is not mathematics."""
    return matplotlib.rc_context(
        {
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
    )


def _named(runs: Runs, label: str, name: str) -> str:
    return f"{label}: {name}" if len(runs) > 1 else name


def _all_standings(runs: Runs, *kinds: str) -> list[tuple[str, Standing]]:
    """Without the reference backend, which is the baseline again, unless it is all there is."""
    found = [(label, each) for label, run in runs.items() for each in standings(run, *kinds)]
    return [pair for pair in found if pair[1].entry.name != REFERENCE_BACKEND] or found


def _family(case: Measured) -> str:
    return f"{case.loss}, {case.dtype}, {case.layout} order, {threads_text(case.threads)}"


def _log_axis(axis: Any, text: Callable[[float], str]) -> None:
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    axis.set_major_formatter(FuncFormatter(lambda value, _: text(value)))
    axis.set_minor_formatter(NullFormatter())


def _panels(titles: Iterable[str], inches: float = 3.3) -> tuple[Figure, dict[str, Axes]]:
    distinct = list(dict.fromkeys(titles))
    across = min(len(distinct), 2)
    down = math.ceil(len(distinct) / across)
    figure = Figure((_WIDTH_INCHES, inches * down + 0.5))
    return figure, {
        title: figure.add_subplot(down, across, index, title=title)
        for index, title in enumerate(distinct, 1)
    }


def _legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    figure.legend(
        list(handles.values()),
        list(handles),
        loc="outside lower center",
        ncols=min(len(handles), 3),
    )


def _bandwidths(runs: Runs) -> dict[str, dict[tuple[str, str, str], dict[int, float]]]:
    """By panel, then by run, name and role: GB/s at each size. A line keeps to one width."""
    ladders: dict[tuple[str, int], list[tuple[str, Standing]]] = defaultdict(list)
    for label, standing in _all_standings(runs, "pass"):
        ladders[_family(standing.case), standing.case.columns].append((label, standing))
    lengths = {key: len({each.case.rows for _, each in rungs}) for key, rungs in ladders.items()}
    panels: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
    for (family, columns), rungs in ladders.items():
        if lengths[family, columns] < min(max(lengths.values()), 3):
            continue
        for label, standing in rungs:
            lines = panels[f"{standing.entry.device.upper()}: {family}, {columns:,} features"]
            case, size = standing.case, standing.case.x_bytes
            lines[label, standing.entry.name, "ours"][size] = standing.rate
            if standing.ceiling_rate:
                lines[label, "ceiling", "ceiling"][size] = standing.ceiling_rate
            for rival in case.having("baseline", "peer", device=standing.entry.device):
                lines[label, rival.name, rival.role][size] = Standing(case, rival).rate
    return panels


def bandwidth(runs: Runs) -> Figure | None:
    panels = _bandwidths(runs)
    if not panels:
        return None
    figure, axes = _panels(panels)
    handles = {}
    colours: dict[str, str] = {}
    for title, lines in panels.items():
        for (label, name, role), rates in lines.items():
            # With several runs, a run's lines share a colour and differ by their markers.
            colour = colours.setdefault(label if len(runs) > 1 else name, f"C{len(colours)}")
            look = {"ours": "o-", "ceiling": "_--", "baseline": "s:", "peer": "^:"}[role]
            colour = "0.2" if role == "ceiling" and len(runs) == 1 else colour
            points = zip(*sorted(rates.items()), strict=True)
            (line,) = axes[title].plot(*points, look, color=colour, markersize=5)
            handles[_named(runs, label, name)] = line
        _log_axis(axes[title].xaxis, size_text)
        axes[title].set(xlabel="size of X", ylabel="GB/s", ylim=(0, None))
        axes[title].grid()
    _legend(figure, handles)
    return figure


def _bars(bars: list[Bar], text: Callable[[float], str], xlabel: str) -> Figure | None:
    """Horizontal bars in groups, with a line at 1."""
    if not bars:
        return None
    rows: dict[str, list[Bar]] = defaultdict(list)
    for bar in bars:
        rows[bar.row].append(bar)
    colours = {name: f"C{i}" for i, name in enumerate(dict.fromkeys(bar.series for bar in bars))}
    figure = Figure((_WIDTH_INCHES, 1 + 0.17 * len(bars) + 0.09 * len(rows)))
    axes, handles, ticks, top = figure.add_subplot(), {}, [], 0.0
    for group in rows.values():
        for offset, bar in enumerate(group):
            drawn = axes.barh(top + offset, bar.value, height=0.9, color=colours[bar.series])
            axes.bar_label(drawn, [text(bar.value)], padding=3, fontsize=8)
            handles[bar.series] = drawn
        ticks.append(top + (len(group) - 1) / 2)
        top += len(group) + 0.5
    axes.set_yticks(ticks, list(rows))
    axes.axvline(1, color="0.2", linestyle="--", linewidth=1, zorder=0.9)
    axes.set(xlabel=xlabel, ylim=(top - 0.5, -1))
    axes.margins(x=0.08)
    axes.grid(axis="x")
    _legend(figure, handles)
    return figure


def _row_name(case: Measured, found: list[tuple[str, Standing]]) -> str:
    name = case.name.removeprefix("pass ")
    varied = len({each.case.threads for _, each in found}) > 1
    return f"{name}, {threads_text(case.threads)}" if varied else name


def speed_ups(runs: Runs) -> Figure | None:
    found = _all_standings(runs, "pass", "descent")
    bars = [
        Bar(
            _row_name(case, found),
            _named(runs, label, f"{entry.name} against {rival.name}"),
            ratio(rival, entry),
        )
        for label, (case, entry) in found
        for rival in case.having("baseline", "peer", device=entry.device)
    ]
    return _bars(bars, times_text, "times as fast")


def shares(runs: Runs) -> Figure | None:
    found = _all_standings(runs, "pass")
    bars = [
        Bar(_row_name(each.case, found), _named(runs, label, each.entry.name), each.share)
        for label, each in found
        if each.share
    ]
    return _bars(bars, "{:.2f}".format, "share of the fastest plain read of the same bytes")


def gpu_against_cpu(runs: Runs) -> Figure | None:
    found = [(label, each) for label, run in runs.items() for each in crossovers(run)]
    if not found:
        return None
    figure, axes = _panels(each.family for _, each in found)
    handles = {}
    for label, crossover in found:
        panel, colour = axes[crossover.family], f"C{list(runs).index(label)}"
        sizes, cpu, gpu, uploaded = zip(*crossover.points, strict=True)
        for name, seconds, look in (
            ("CPU", cpu, "s--"),
            ("GPU", gpu, "o-"),
            ("GPU with the upload", uploaded, "^:"),
        ):
            (handles[_named(runs, label, name)],) = panel.plot(sizes, seconds, look, color=colour)
        if crossover.ahead_from:
            panel.axvline(crossover.ahead_from, color=colour, linewidth=1, alpha=0.5)
        _log_axis(panel.xaxis, size_text)
        _log_axis(panel.yaxis, time_text)
        panel.set(xlabel="size of X", ylabel="time of a pass")
        panel.grid(True)
    _legend(figure, handles)
    return figure


def solutions(runs: Runs) -> Figure | None:
    races: dict[str, list[Any]] = defaultdict(list)
    for label, run in runs.items():
        for case in run.cases:
            if case.kind == "fit":
                races[f"{case.name}, {threads_text(case.threads)}"] += [
                    (_named(runs, label, entry.name), entry)
                    for entry in case.having("ours", "baseline", "peer")
                ]
    if not any(races.values()):
        return None
    heights = [len(entries) + 1 for entries in races.values()]
    figure = Figure((_WIDTH_INCHES, 0.19 * sum(heights) + 0.55 * len(races)))
    panels = figure.subplots(len(races), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, entries) in zip(panels, races.items(), strict=True):
        for row, (_, entry) in enumerate(entries):
            drawn = axes.barh(row, entry.typical, color=_ROLE_COLOURS[entry.role])
            text = time_text(entry.typical)
            short = f"> {text}, stopped" + (
                f" at a gap of {entry.error:.0e}" if entry.error else ""
            )
            axes.bar_label(drawn, [text if entry.reached else short], padding=3, fontsize=8)
        axes.set_yticks(range(len(entries)), [name for name, _ in entries])
        axes.set(title=title, xticks=[], ylim=(len(entries) - 0.4, -0.6))
        axes.spines["bottom"].set_visible(False)
        axes.margins(x=0.4)
    return figure


def hardware(runs: Runs) -> Figure | None:
    bars = [
        Bar(f"{each.label}: {each.case}" if len(runs) > 2 else each.case, series, value)
        for each in across.ratios(runs)
        for series, value in (
            ("speed", each.speed),
            ("from memory", each.memory),
            ("the rest", each.rest),
        )
        if value
    ]
    return _bars(bars, times_text, f"times as fast as {next(iter(runs))}")


def history(runs: Runs) -> Figure | None:
    if not across.is_history(runs):
        return None
    ordered, steps = across.in_order(runs), across.steps(runs)
    lines: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for position, run in enumerate(ordered.values()):
        for key, series in run.series.items():
            lines[key][position] = series.seconds
    lines = {key: line for key, line in lines.items() if key[1] != REFERENCE_BACKEND} or lines
    if not lines:
        return None
    figure, axes = _panels((": ".join(key) for key in lines), inches=2.0)
    labels, handles = list(ordered), {}
    ticks = range(0, len(labels), math.ceil(len(labels) / _MOST_TICKS))
    for key, line in lines.items():
        panel = axes[": ".join(key)]
        (handles["median time"],) = panel.plot(list(line), list(line.values()), ".-")
        for position, label in enumerate(labels):
            for step in (each for each in steps[label] if each[:2] == key):
                word, look = _STEP_LOOKS[step.verdict]
                (handles[word],) = panel.plot(position, step.new_seconds, look, markersize=9)
        panel.set_xticks(ticks, [labels[tick] for tick in ticks], rotation=20, ha="right")
        panel.yaxis.set_major_formatter(FuncFormatter(lambda y, _: time_text(y) if y else "0"))
        panel.set(xlim=(-0.5, len(labels) - 0.5), ylim=(0, 1.2 * max(line.values())))
        panel.grid(axis="y")
    _legend(figure, handles)
    return figure
