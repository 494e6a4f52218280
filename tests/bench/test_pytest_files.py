"""Other people's benchmarks: the fixture, and `compare` on pytest-benchmark's files."""

import copy
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from wdbc_gd.bench.gate.saved import load_benchmarks

ROOT = Path(__file__).parents[2]
(PLUGIN,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"][
    "pytest11"
].values()

USERS_TESTS = """
import sys

def test_nothing_heavy_came_with_the_plugin():
    assert not {"numpy", "numba"} & set(sys.modules)

def test_steady(steady_benchmark):
    assert steady_benchmark(sorted, [1, 3, 2], reverse=True) == [3, 2, 1]

def test_the_rest_of_the_interface(steady_benchmark):
    steady_benchmark.group, steady_benchmark.extra_info["mine"] = "lists", 1
    assert steady_benchmark.pedantic(list.pop, setup=lambda: ([[7]], {})) == 7
    assert steady_benchmark.stats["rounds"] >= 5

def test_plain(benchmark):
    benchmark.pedantic(sorted, [[1, 3, 2]], rounds=5, iterations=1000)
"""


@pytest.fixture
def old():
    """Invented figures in the fixture's format 1, which every later release must read."""
    return json.loads(Path(__file__).with_name("steady_v1.json").read_text())


def scaled(document, code, machine=1.0):
    document = copy.deepcopy(document)
    for each in document["benchmarks"]:
        each["stats"]["median"] *= code * machine
        if steady := each["extra_info"].get("steady_benchmark"):
            steady["seconds"] = [code * machine * x for x in steady["seconds"]]
            for samples in steady["references"].values():
                samples[:] = [machine * x for x in samples]
    return document


@pytest.mark.parametrize(
    ("code", "machine", "verdicts"),
    [(1, 1, ["same", "same"]), (1.5, 1, ["regression"] * 2), (1, 1.5, ["same", "regression"])],
)
def test_only_the_fixture_tells_the_code_from_the_machine(
    command, write, old, code, machine, verdicts
):
    files = write("old.json", old), write("new.json", scaled(old, code, machine))
    status, printed, _ = command("compare", *files, "--json")
    changes = json.loads(printed)["changes"]
    assert [(each["verdict"], each["weak"]) for each in changes] == [
        *zip(verdicts, [False, True], strict=True)
    ]
    assert status == ("regression" in verdicts)
    assert "weaker evidence" in command("compare", *files)[1]


@pytest.mark.parametrize(("code", "verdict"), [(1, "same"), (1.2, "regression")])
def test_noisy_references_do_not_spoil_steady_raw_times(command, write, old, code, verdict):
    for samples in old["benchmarks"][0]["extra_info"]["steady_benchmark"]["references"].values():
        samples[:] = [x * 3 ** (k % 3) for k, x in enumerate(samples)]
    _, printed, _ = command("compare", write("a", old), write("b", scaled(old, code)), "--json")
    change = json.loads(printed)["changes"][0]
    assert (change["verdict"], change["weak"]) == (verdict, True)


def test_many_rounds_back_to_back_prove_little(command, write, old):
    old["benchmarks"][1]["stats"].update(iqr=0.001, rounds=100_000)
    _, printed, _ = command("compare", write("a", old), write("b", scaled(old, 1.15)), "--json")
    assert json.loads(printed)["changes"][1]["verdict"] == "uncertain"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda each: each["extra_info"]["steady_benchmark"].update(version=2), "upgrade"),
        (lambda each: each["extra_info"]["steady_benchmark"].update(seconds=[0]), "damaged"),
        (lambda each: each["stats"].update(median=float("nan")), "damaged"),
        (lambda each: each.pop("stats"), "damaged"),
    ],
)
def test_a_damaged_file_is_a_mistake(command, write, old, damage, cause):
    damage(old["benchmarks"][0])
    status, _, errors = command("compare", write("a.json", old), write("a.json", old))
    assert (status, "a.json" in errors, cause in errors) == (2, True, True)


def test_the_fixture_in_another_project(command, tmp_path):
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")} | {
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "kernels")]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    options = ["-p", PLUGIN, "-p", "pytest_benchmark.plugin", "--benchmark-json=run.json"]
    options += ["--benchmark-max-time=0.01"]
    arguments = [sys.executable, "-m", "pytest", *options]
    done = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    steady, pedantic, plain = load_benchmarks(tmp_path / "run.json")
    assert len(pedantic.seconds) == pedantic.stats.rounds
    assert (plain.seconds, list(steady.references)) == (
        [],
        ["memory", "arithmetic", "interpreter"],
    )
    samples = [steady.seconds, *steady.references.values()]
    assert set(map(len, samples)) == {steady.stats.rounds}
    assert command("compare", tmp_path / "run.json", tmp_path / "run.json")[0] == 0
