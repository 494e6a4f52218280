import copy
import json

import pytest


def entries(document, case=2):
    return {entry["name"]: entry for entry in document["cases"][case]["entries"]}


def slowed(document, **factors):
    changed = copy.deepcopy(document)
    for name, factor in factors.items():
        entry = entries(changed)[name]
        entry["seconds"] = [each * factor for each in entry["seconds"]]
    return changed


@pytest.fixture
def compare(command, write, sample):
    return lambda new, *options, old=sample: command(
        "compare", write("old.json", old), write("new.json", new), *options
    )


@pytest.mark.parametrize(
    ("factors", "status", "verdict"),
    [
        ({}, 0, "same"),
        ({"numba": 1.05}, 0, "same"),
        ({"numba": 1.2}, 1, "regression"),
        ({"numba": 0.7}, 0, "faster"),
        # The whole machine is slower; its memory is; or it is faster, which hides a regression.
        ({"numba": 1.5, "memory": 1.5, "arithmetic": 1.5, "NumPy": 1.5}, 0, "same"),
        ({"numba": 1.5, "memory": 1.5, "NumPy": 1.2}, 0, "same"),
        ({"numba": 1.3, "memory": 1.6}, 0, "uncertain"),
        ({"memory": 0.8, "arithmetic": 0.8, "NumPy": 0.8}, 1, "regression"),
        # The ceiling shares code with the kernels, so it excuses nothing.
        ({"numba": 1.2, "read, 1 at once": 1.2, "read, 2 at once": 1.2}, 1, "regression"),
    ],
)
def test_verdicts(compare, sample, factors, status, verdict):
    found, printed, _ = compare(slowed(sample, **factors), "--json")
    verdicts = [change["verdict"] for change in json.loads(printed)["changes"]]
    assert (found, verdicts) == (status, ["same"] * 4 + [verdict] + ["same"] * 2)


def test_a_regression_is_shown_with_its_size_and_can_be_tolerated(compare, sample):
    _, printed, _ = compare(slowed(sample, numba=1.2))
    (line,) = [line for line in printed.splitlines() if " slower " in line]
    assert "10000000x10" in line
    assert line.split()[-8:] == ["25", "ms", "30", "ms", "+20.0%", "+20.0%", "to", "+20.0%"]
    assert compare(slowed(sample, numba=1.2), "--tolerance", "0.25")[0] == 0


@pytest.mark.parametrize("factors", [[0.6, 0.9, 1.2, 1.6, 2], [0.3, 0.6, 1, 1.7, 3]])
def test_a_wide_interval_is_too_noisy_wherever_its_centre_lies(compare, sample, factors):
    new = copy.deepcopy(sample)
    ours = entries(new)["numba"]
    ours["seconds"] = [a * b for a, b in zip(ours["seconds"], factors, strict=True)]
    status, printed, _ = compare(new)
    assert (status, " too noisy " in printed, "Try more rounds" in printed) == (0, True, True)
    status, printed, _ = compare(new, "--strict", "--json")
    change = json.loads(printed)["changes"][4]
    assert (status, change["verdict"]) == (4, "uncertain")
    assert change["low"] < -0.1 < 0.1 < change["high"]
    assert compare(slowed(new, cupy=2), "--strict")[0] == 1
    assert compare(sample, "--strict")[0] == 0


def test_markdown_keeps_names_as_text(compare, sample, tmp_path):
    sample["cases"][2]["name"] = "a|b <img src=x> [c](d) @team\n# e"
    assert compare(slowed(sample, numba=1.2), "--markdown", tmp_path / "pr.md")[0] == 1
    lines = (tmp_path / "pr.md").read_text(encoding="utf-8").splitlines()
    assert lines[0] == "### 1 slower, 6 same"
    assert lines[8].startswith(
        r"| a\|b \<img src=x> \[c\](d) @&#8203;team # e, 2 threads | numba | slower"
    )
    assert compare(sample, "--markdown", tmp_path / "old.json")[0] == 2


def test_a_busy_run_is_named(compare, sample):
    assert "busy during the new run" in compare(sample | {"other_load": 0.4})[1]
    assert "busy" not in compare(sample | {"other_load": 0.01})[1]


@pytest.mark.parametrize(
    ("rounds", "wobble", "status"),
    [(15, 1.3, 1), (15, 1.0, 0), (5, 1.3, 0)],
    ids=["out of step", "in step", "too few rounds to tell"],
)
def test_only_a_reference_in_step_excuses_a_slowdown(compare, sample, rounds, wobble, status):
    old = copy.deepcopy(sample)
    for entry in entries(old).values():
        entry["seconds"] = [0.01] * rounds
    entries(old)["arithmetic"]["seconds"] = [0.01 * wobble ** (k % 3 - 1) for k in range(rounds)]
    assert compare(slowed(old, numba=1.2, arithmetic=1.2), old=old)[0] == status


def test_no_longer_reaching_the_solution_is_a_regression(compare, sample):
    new = copy.deepcopy(sample)
    entries(new, 3)["numba auto"]["reached"] = False
    status, printed, _ = compare(new)
    assert (status, "stopped short" in printed) == (1, True)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"cpu": "Invented CPU @ 3.10GHz", "memory_bytes": 7_999_000_000}, 1),
        ({"cpu": "Another CPU @ 2.50GHz"}, 3),
        ({"cores": 4}, 3),
        ({"gpu": "Another GPU"}, 3),
    ],
)
def test_other_hardware_is_not_comparable_but_another_clock_is(compare, sample, change, status):
    new = slowed(sample, numba=2)
    new["machine"] |= change
    found, _, errors = compare(new)
    assert (found, "hardware differs" in errors) == (status, status == 3)


def test_cases_without_a_counterpart(compare, sample):
    new = copy.deepcopy(sample)
    new["cases"][0]["threads"] = 1
    status, printed, _ = compare(new)
    assert (status, printed.count("Not judged")) == (0, 4)
    new["cases"] = new["cases"][:1]
    status, _, errors = compare(new)
    assert (status, "no case in common" in errors) == (3, True)


def test_mistakes(command, compare, sample, sample_path, tmp_path):
    (tmp_path / "cut.json").write_text(sample_path.read_text()[:500])
    for name, cause in [("absent.json", "No such file"), ("cut.json", "not a JSON file")]:
        status, _, errors = command("compare", tmp_path / name, sample_path)
        assert (status, name in errors, cause in errors) == (2, True, True)
    assert compare(sample, "--tolerance", "nan")[0] == 2
