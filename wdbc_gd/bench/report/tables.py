"""Results as tables of text, for the terminal, the report and Markdown."""

from collections.abc import Callable
from typing import NamedTuple

from ..results import Entry, Measured, Results
from ..units import size_text, time_text, times_text
from .figures import Standing, fastest, ratio, spread, standings

_NOTABLE_COMPILE_SECONDS = 0.05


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


def _pass_figures(standing: Standing, rivals: list[str]) -> dict[str, str]:
    case, entry = standing
    alongside = {each.name: each for each in case.having("baseline", "peer", device=entry.device)}
    return {
        "X": size_text(case.x_bytes),
        **_timing(entry),
        "GB/s": f"{standing.rate:.1f}",
        "ceiling": _shown(standing.ceiling_rate, ".1f"),
        "share": "! " * standing.above_ceiling + _shown(standing.share, ".2f"),
        "X only": _shown(standing.share_of_x, ".2f"),
        **{
            f"vs {name}": times_text(ratio(alongside[name], entry)) if name in alongside else ""
            for name in rivals
        },
        **_costs(case, entry),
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
    rivals = [rival.name for case, _ in passes for rival in case.having("baseline", "peer")]
    notes = [
        "ceiling: GB/s of the fastest plain read of X. share: of the ceiling, counting y's bytes;",
        "X only: not counting them. memory: the most held besides the data, as a share of X.",
    ]
    if any(standing.above_ceiling for standing in passes):
        notes.append("!: above the ceiling, which is then no true limit, or the timing is wrong.")
    figures = [_pass_figures(standing, list(dict.fromkeys(rivals))) for standing in passes]
    return _table("Loss and gradient", labels, figures, notes)


def _solution_table(cases: list[Measured]) -> TextTable:
    labels, figures = [], []
    for case in cases:
        ours = fastest(case.having("ours"))
        for entry in case.having("ours", "baseline", "peer"):
            method = f"{entry.name} ({entry.settings})" if entry.settings else entry.name
            labels.append({"case": case.name, "threads": str(case.threads), "method": method})
            relative = times_text(ratio(entry, ours)) if ours and ours.reached else ""
            figures.append(
                {
                    **_timing(entry),
                    "× ours": relative if entry.reached or not relative else f"> {relative}",
                    "error": _shown(entry.error, ".0e"),
                    **_costs(case, entry),
                }
            )
    notes = [
        "× ours: its time over our fastest. >: it stopped short of the solution, so it needs more.",
        "error: the objective's relative gap to the optimum; for descent, the error of w.",
    ]
    if any(case.data_set for case in cases):
        notes.append("given up: it was far behind the fastest peer, out of time, or stuck.")
    return _table("Time to a solution", labels, figures, notes)


def _lead_table(cases: list[Measured]) -> TextTable:
    rows = []
    for case in cases:
        ours, peer = fastest(case.having("ours")), fastest(case.having("peer"))
        assert ours
        assert peer
        bound = {(True, False): "> ", (False, True): "< "}.get((ours.reached, peer.reached), "")
        lead = bound + times_text(ratio(peer, ours)) if ours.reached or peer.reached else ""
        times = [_timing(entry)["time"] for entry in (peer, ours)]
        rows.append([case.name, peer.name, *times, lead, str(case.threads)])
    headings = ["problem", "fastest peer", "its time", "ours", "lead", "threads"]
    notes = ["lead: the peer's time over ours, to a relative gap of 1e-6. Below 1 we are behind."]
    return TextTable("Real data: against the fastest peer", headings, rows, 2, notes)


def tables(results: Results) -> list[TextTable]:
    passes = list(standings(results, "pass"))
    solved = [case for case in results.cases if case.kind != "pass" and case.having("ours")]
    raced = [case for case in solved if case.data_set and case.having("peer")]
    return [
        *([_pass_table(passes)] if passes else []),
        *([_solution_table(solved)] if solved else []),
        *([_lead_table(raced)] if raced else []),
    ]
