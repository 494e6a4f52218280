"""Results as tables of text, for the terminal, the report and Markdown."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

from ..results import Entry, Measured, Results
from ..units import size_text, time_text
from .figures import Standing, fastest, ratio, ratio_text, spread, standings

_NOTABLE_COMPILE_SECONDS = 0.05
_STEEPEST_GROWTH, _STEEPEST_FALL = 4, 1.5  # over a doubling; more is a cliff
_NOTABLE_BYTES = 4_000_000  # less is lost in the allocator's noise


class TextTable(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: int  # the rest hold numbers
    notes: list[str]


def _shown(value: float | None, style: str | Callable[[float], str]) -> str:
    if value is None:
        return ""
    return format(value, style) if isinstance(style, str) else style(value)


def _table(
    title: str, labels: list[dict[str, str]], figures: list[dict[str, str]], notes: list[str]
) -> TextTable:
    """Labels that all rows share move to the title, and empty columns go."""
    varying = [key for key in labels[0] if len({row[key] for row in labels}) > 1]
    kept = varying or [list(labels[0])[-1]]
    shared = [
        f"{key} {value}" if key in ("layout", "threads") else value
        for key, value in labels[0].items()
        if key not in kept
    ]
    numbers = list(dict.fromkeys(key for row in figures for key in row))
    headings = kept + [key for key in numbers if any(row.get(key) for row in figures)]
    rows = [
        [(label | figure).get(key, "") for key in headings]
        for label, figure in zip(labels, figures, strict=True)
    ]
    return TextTable(f"{title} ({', '.join(shared)})", headings, rows, len(kept), notes)


def _timing(entry: Entry) -> dict[str, str]:
    return {
        "time": ("" if entry.reached else "> ") + time_text(entry.typical),
        "±": _shown(spread(entry), ".0%"),
    }


def _costs(case: Measured, entry: Entry) -> dict[str, str]:
    compiled = (entry.compile_seconds or 0) > max(_NOTABLE_COMPILE_SECONDS, entry.typical)
    return {
        "memory": _shown(entry.extra_bytes, lambda size: f"{size / case.x_bytes:.1%}"),
        "upload": _shown(entry.setup_seconds if entry.device == "gpu" else None, time_text),
        "compile": _shown(entry.compile_seconds if compiled else None, time_text),
    }


def _pass_figures(standing: Standing) -> dict[str, str]:
    case, entry = standing
    return {
        "X": size_text(case.x_bytes),
        **_timing(entry),
        "GB/s": f"{standing.rate:.1f}",
        "ceiling": _shown(standing.ceiling_rate, ".1f"),
        "share": "! " * standing.above_ceiling + _shown(standing.share, ".2f"),
        "X only": _shown(standing.share_of_x, ".2f"),
        **_costs(case, entry),
        **{f"vs {each.name}": ratio_text(each, entry) for each in standing.rivals},
    }


def _pass_table(passes: list[Standing]) -> TextTable:
    labels = [
        {
            "loss": case.loss,
            "dtype": case.dtype,
            "layout": case.layout,
            "shape": f"{case.rows:,} × {case.columns:,}",
            "threads": str(case.threads),
            "backend": entry.name,
        }
        for case, entry in passes
    ]
    notes = [
        "ceiling: GB/s of the fastest plain read of X. share: of the ceiling, counting y's bytes;",
        "X only: not counting them. memory: the most held besides the data, as a share of X.",
    ]
    if any(standing.above_ceiling for standing in passes):
        notes.append("!: above the ceiling, which is then no true limit, or the timing is wrong.")
    return _table("Loss and gradient", labels, [*map(_pass_figures, passes)], notes)


def _solution_table(cases: list[Measured]) -> TextTable:
    labels, figures = [], []
    for case in cases:
        ours = fastest(each for each in case.having("ours") if each.reached)
        unit = next((each for each in case.entries if each.name == "unit"), None)
        for entry in case.having("ours", "baseline", "peer"):
            method = f"{entry.name} ({entry.settings})" if entry.settings else entry.name
            labels.append({"case": case.name, "threads": str(case.threads), "method": method})
            units = ratio_text(entry, unit).removesuffix("×")
            relative = {"× ours": ratio_text(entry, ours), "units": units}
            error = {"error": _shown(entry.error, ".0e")}
            figures.append(_timing(entry) | relative | error | _costs(case, entry))
    notes = [
        "× ours: its time over our fastest. >: it stopped short of the solution, so it needs more.",
        "error: the objective's relative gap to the optimum; for descent, the error of w.",
        "given up: it was far behind the fastest peer, out of time, or stuck.",
        "units: of the time of X.T @ (X @ W) in float32, with a column of W for each output.",
    ]
    return _table("Time to a solution", labels, figures, notes)


def _lead_table(cases: list[Measured]) -> TextTable:
    rows = []
    for case in cases:
        if (ours := fastest(case.having("ours"))) and (peer := fastest(case.having("peer"))):
            times = [_timing(entry)["time"] for entry in (peer, ours)]
            rows.append([case.name, peer.name, *times, ratio_text(peer, ours), str(case.threads)])
    headings = ["problem", "fastest peer", "its time", "ours", "lead", "threads"]
    notes = ["lead: the peer's time over ours, to the same answer. Below 1 we are behind."]
    return TextTable("Each problem against the fastest peer", headings, rows, 2, notes)


def _cliff(smaller: Entry, larger: Entry) -> str:
    growth = ratio(larger, smaller)
    held = max(smaller.extra_bytes or 0, _NOTABLE_BYTES)
    faults = {
        "time": growth > _STEEPEST_GROWTH,
        "smaller is slower": growth < 1 / _STEEPEST_FALL and larger.reached,
        "memory": (larger.extra_bytes or 0) > _STEEPEST_GROWTH * held,
        "unproved": not larger.reached,
    }
    return ", ".join(fault for fault, found in faults.items() if found)


def _cliff_table(cases: list[Measured]) -> TextTable:
    """An entry's name is a backend's and then a size, and the sizes of a backend ascend."""
    labels, figures = [], []
    for case in cases:
        for last, entry in pairwise(case.entries[:1] + case.entries):
            last = last if last.name.split()[0] == entry.name.split()[0] else entry
            sweep = case.name.removeprefix("cliffs ")
            labels.append({"sweep": sweep, "threads": str(case.threads), "size": entry.name})
            growth = {"× last": ratio_text(entry, last) * (last is not entry)}
            memory = {"memory": _shown(entry.extra_bytes, size_text)}
            figures.append(_timing(entry) | growth | memory | {"cliff": _cliff(last, entry)})
    notes = [
        f"cliff: a doubling costs over {_STEEPEST_GROWTH} times the time or the memory, or the "
        f"smaller problem takes over {_STEEPEST_FALL} times as long.",
        f"Cliffs: {sum(bool(row['cliff']) for row in figures)} of {len(figures)} steps.",
    ]
    return _table("Step by step", labels, figures, notes)


def tables(results: Results) -> list[TextTable]:
    fits = [case for case in results.cases if case.kind != "pass" and case.having("ours")]
    sweeps = [case for case in fits if case.name.startswith("cliffs ")]
    shown: list[tuple[Callable[[Any], TextTable], list[Any]]] = [
        (_pass_table, list(standings(results, "pass"))),
        (_solution_table, [case for case in fits if case not in sweeps]),
        (_lead_table, [case for case in fits if case.data_set and case.having("peer")]),
        (_cliff_table, sweeps),
    ]
    return [table(rows) for table, rows in shown if rows]
