"""One self-contained HTML page for one or several results."""

import base64
import io
import os
import warnings
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from string import Template

from matplotlib.figure import Figure

from ...io.atomic import replacing
from ..results import Results
from ..units import busy_text, size_text
from . import charts
from .across import tables_across
from .tables import TextTable, tables

_CHARTS = {  # by title and caption
    ("History", "Triangles mark clear changes, with the machine's drift removed."): charts.history,
    ("Bandwidth against size", "The ceiling is the fastest plain read of X."): charts.bandwidth,
    ("Speed-ups", "Against plain products and the peers, on the same device."): charts.speed_ups,
}


def _image(figure: Figure, description: str) -> str:
    """An SVG in an `img` cannot clash with another's ids, nor run anything."""
    drawing = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    encoded = base64.b64encode(drawing.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{encoded}">'


def _table(table: TextTable) -> str:
    def row(tag: str, cells: list[str]) -> str:
        classes = [""] * table.text_columns + [' class="number"'] * len(cells)
        pairs = zip(classes, cells, strict=False)
        return "<tr>" + "".join(f"<{tag}{kind}>{escape(cell)}</{tag}>" for kind, cell in pairs)

    rows = "\n".join([row("th", table.headings), *(row("td", cells) for cells in table.rows)])
    return (
        f'<h3>{escape(table.title)}</h3><div class="scroll"><table>{rows}</table></div>'
        f'<p class="note">{escape(" ".join(table.notes))}</p>'
    )


def _details(label: str, run: Results) -> Iterator[str]:
    memory = run.machine.memory_bytes
    facts = [run.machine, memory and size_text(memory), run.created, run.commit, run.command]
    libraries = ", ".join(f"{name} {version}" for name, version in run.libraries.items())
    yield f"<h2>All figures: {escape(label)}</h2>"
    yield f"<p>{escape(' · '.join(str(each) for each in facts if each))}</p>"
    yield f'<p class="note">{escape(libraries)}</p><p>{busy_text(run.other_load)}</p>'
    yield from map(_table, tables(run))


def write_report(runs: charts.Runs, path: str | os.PathLike[str]) -> None:
    parts = []
    with charts.style():
        for (title, caption), draw in _CHARTS.items():
            if figure := draw(runs):
                parts.append(f"<h2>{title}</h2><p>{caption}</p>{_image(figure, title)}")
    parts += map(_table, tables_across(runs))
    for label, run in runs.items():
        parts += _details(label, run)
    page = Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    with replacing(path) as draft:
        draft.write_text(page.substitute(body="\n".join(parts)), "utf-8", errors="replace")
