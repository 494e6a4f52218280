import base64
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from wdbc_gd.bench.report import charts
from wdbc_gd.bench.report.figures import ratio
from wdbc_gd.bench.report.tables import tables
from wdbc_gd.bench.results import Entry, load_results, save_results
from wdbc_gd.bench.units import size_text, time_text


def test_format_1_is_read_and_written_unchanged(sample, sample_path, tmp_path):
    save_results(load_results(sample_path), tmp_path / "again.json")
    assert load_results(tmp_path / "again.json").as_json() == sample


def test_fields_from_a_later_release_are_ignored(sample, write):
    sample["cases"][0]["entries"][0]["joules"] = 3
    assert len(load_results(write("later.json", sample)).cases) == 4


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.update(version=2), "format 2.*upgrade"),
        (lambda file: file.pop("format"), "neither"),
        (lambda file: file.pop("machine"), "missing"),
        (lambda file: file.update(benchmarks=3, machine_info={}), "damaged"),
        (lambda file: file["cases"][0].update(rows="many"), "`int`, got `str`.*rows"),
        (lambda file: file["cases"][0].update(x_bytes=0), ">= 1.*x_bytes"),
        (lambda file: file["cases"][0]["entries"][0].update(role="judge"), "'judge'.*role"),
        (lambda file: file["cases"][0]["entries"][0].update(seconds=[]), "no times"),
        (lambda file: file["cases"][0]["entries"][0].update(seconds=[0]), "> 0.*seconds"),
    ],
)
def test_a_damaged_file_is_named_with_its_fault(sample, write, damage, cause):
    damage(sample)
    with pytest.raises(ValueError, match=f"bad.json.*{cause}"):
        load_results(write("bad.json", sample))


def test_ratios_pair_the_samples_of_each_round():
    # The medians are 4 and 3, but round by round the ratios are 2, 1 and 3.
    assert ratio(Entry("a", "peer", seconds=[2, 4, 9]), Entry("b", "ours", seconds=[1, 4, 3])) == 2


def test_tables_follow_from_the_samples(sample_path):
    passes, solutions = (
        [dict(zip(table.headings, row, strict=True)) for row in table.rows]
        for table in tables(load_results(sample_path))
    )
    # 800 MB of X and 80 MB of y in 25 ms; the faster read takes 20 ms, and NumPy 100 ms.
    expected = {"X": "800 MB", "time": "25 ms", "GB/s": "35.2", "ceiling": "40.0", "share": "0.88"}
    assert passes[4].items() >= (expected | {"X only": "0.80", "vs NumPy": "4.00×"}).items()
    on_gpu = {"share": "! 2.20", "vs NumPy": "", "vs CuPy": "2.00×", "upload": "100 ms"}
    assert passes[5].items() >= (on_gpu | {"compile": "300 ms"}).items()
    assert solutions[0]["memory"] == "20.0%"
    assert (solutions[1]["time"], solutions[1]["× ours"]) == ("> 10 s", "> 20.0×")


def test_speed_ups_have_a_bar_for_each_rival_and_mark_bounds(sample_path):
    (axes,) = charts.speed_ups({"": load_results(sample_path)}).axes
    widths = [bar.get_width() for bar in axes.patches]
    bars = dict(zip((each.get_text() for each in axes.texts), widths, strict=True))
    assert (bars["4.00× NumPy"], bars["2.00× CuPy"]) == pytest.approx((4, 2))
    assert [width for text, width in bars.items() if text.startswith("> ")] == [20]


def test_units():
    assert [time_text(each) for each in (4e-7, 0.0009999, 0.0123, 1500)] == [
        *("0.4 µs", "1 ms", "12.3 ms", "1,500 s")
    ]
    assert [size_text(each) for each in (72_000, 999_999, 8e18)] == [
        "72 kB",
        "1 MB",
        "8,000,000 TB",
    ]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_report_of_two_runs_is_self_contained_and_keeps_text_as_text(
    sample, sample_path, write, command, tmp_path
):
    odd = "_<script>$x^$ & 機"
    sample["machine"]["cpu"] = sample["commit"] = sample["command"] = odd
    sample["libraries"][odd] = sample["cases"][3]["entries"][1]["name"] = odd
    other, report = write("_<i>$x^$ & 機.json", sample), tmp_path / "page.html"
    status, _, errors = command("bench", "--from", sample_path, "--from", other, "--report", report)
    assert (status, errors) == (0, "")
    page = Page(report)
    assert not page.tags & {"script", "i", "link"}
    assert odd in page.text
    assert len(page.sources) == 2
    for source in page.sources:
        drawing = base64.b64decode(re.fullmatch("data:image/svg.xml;base64,(.*)", source)[1])
        words = "".join(ElementTree.fromstring(drawing).itertext())
        assert "results_v1: " in words
        assert "_<i>$x^$ & 機: " in words


def test_publishing_writes_markdown_and_a_chart(sample_path, tmp_path):
    script = Path(__file__).parents[2] / "benchmarks" / "publish.py"
    arguments = [sys.executable, "-X", "utf8", script, sample_path, "--chart", tmp_path / "a.png"]
    printed = subprocess.run(arguments, check=True, capture_output=True).stdout.decode()
    assert "| 10,000,000 × 10 | numba | 800 MB | 25 ms |" in printed
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
