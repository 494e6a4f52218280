"""Several results side by side."""

import copy

import pytest

from wdbc_gd.bench.report import across, charts
from wdbc_gd.bench.results import load_results


def scaled(document, case, **factors):
    """By role."""
    document = copy.deepcopy(document)
    for entry in document["cases"][case]["entries"]:
        entry["seconds"] = [each * factors.get(entry["role"], 1) for each in entry["seconds"]]
    return document


@pytest.fixture
def cpu_only(sample):
    for case in sample["cases"]:
        case["entries"] = [entry for entry in case["entries"] if entry["device"] == "cpu"]
    return sample


def test_a_ratio_is_split_into_memory_and_the_rest(command, write, cpu_only):
    server = scaled(cpu_only, 1, ours=1 / 6, ceiling=1 / 4)
    server["machine"]["cpu"], server["cases"][1]["threads"] = "Another", 64
    files = write("laptop.json", cpu_only), write("server.json", server)
    status, printed, _ = command("bench", "--from", files[0], "--from", files[1])
    lines = printed.partition("Times as fast as laptop")[2].splitlines()
    assert status == 0
    assert lines[4].split()[-3:] == ["6.00×", "4.00×", "1.50×"]
    assert lines[6].split()[-2:] == ["auto", "1.00×"]  # a fit has no memory limit


def test_passes_past_each_machines_caches_are_counterparts(write, cpu_only):
    cpu_only["machine"]["cache_bytes"] = 200_000_000  # a quarter of the third case
    other = scaled(cpu_only, 2, ours=0.25, ceiling=0.5)
    other["machine"].update(cpu="Another", cache_bytes=100_000_000)
    other["cases"][2].update(name="half", rows=5_000_000, x_bytes=400_000_000, y_bytes=40_000_000)
    runs = {name: load_results(write(name, each)) for name, each in [("a", cpu_only), ("b", other)]}
    (table,) = across.tables_across(runs)
    assert "past the caches" in table.rows[2][0]
    assert table.rows[2][3:] == ["2.00×", "1.00×", "2.00×"]


def test_a_history_marks_steps_in_the_code_and_not_in_the_machine(
    command, write, cpu_only, tmp_path
):
    drifted = scaled(cpu_only, 1, ours=1.5, reference=1.5, baseline=1.5)
    slower = scaled(cpu_only, 1, ours=1.3)
    days = {"mon": cpu_only, "tue": drifted, "wed": slower, "thu": slower, "fri": cpu_only}
    files = {
        name: write(f"{name}.json", each | {"created": f"2026-01-0{day}"})
        for day, (name, each) in enumerate(days.items(), 1)
    }
    runs = {name: load_results(files[name]) for name in sorted(days)}
    steps = {name: [each.verdict for each in found] for name, found in across.steps(runs).items()}
    assert steps == {"tue": [], "wed": ["regression"], "thu": [], "fri": ["faster"]}
    marks = charts.history(runs).axes[1].lines[1:]
    assert [(mark.get_xdata()[0], mark.get_marker()) for mark in marks] == [(2, "^"), (4, "v")]
    options = [f"--from={path}" for path in files.values()]
    status, printed, _ = command("bench", *options, "--report", tmp_path / "page.html")
    assert (status, "History of 5 runs" in printed, "Times as fast" in printed) == (0, True, False)
    assert "<h2>History</h2>" in (tmp_path / "page.html").read_text(encoding="utf-8")
