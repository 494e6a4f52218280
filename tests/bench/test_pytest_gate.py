"""`pytest --wdbc-against`, on a small project whose clock is its own, so that nothing is timed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    os.name != "posix" or not shutil.which("git"), reason="needs git and signals"
)

ROOT = Path(__file__).parents[2]

# Work is queued, as on a card, and takes its time only when it is waited for.
LIBRARY = """
import sys, time, types
COST, BROKEN = {cost}, {broken}
now = queued = 0.0

def work(seconds):
    global queued
    queued += seconds

def wait():
    global now, queued
    now, queued = now + queued, 0.0

time.perf_counter = lambda: now
cuda = types.SimpleNamespace(is_initialized=lambda: True, synchronize=wait)
sys.modules["torch"] = types.SimpleNamespace(cuda=cuda)
"""

SUITE = """
import pytest, shop

@pytest.mark.benchmark(group="sums")
@pytest.mark.parametrize("cost", [1, shop.COST], ids=["kept", "touched"])
def test_sum(benchmark, cost):
    benchmark(shop.work, cost / 1000)
    assert benchmark.stats["median"] == pytest.approx(cost / 1000)

def test_pedantic(benchmark):
    def setup():
        shop.work(shop.COST)
        return [[0.004]], {}
    benchmark.pedantic(lambda once: shop.work(once.pop()), setup=setup, rounds=2)

def test_steady(steady_benchmark):
    steady_benchmark(shop.work, 0.001)

def test_fragile(benchmark):
    benchmark(shop.work, 0.001)
    assert not shop.BROKEN, "wrong sum"

def test_no_benchmark():
    assert False
"""


class Project:
    def __init__(self, folder):
        self.top, self.scratch = folder / "project", folder / "scratch"
        self.scratch.mkdir()
        self.write("pytest.ini", "[pytest]\naddopts = --benchmark-disable --benchmark-autosave")
        self.write("lib/shop/__init__.py", LIBRARY.format(cost=1, broken=False))
        self.write("tests/test_shop.py", SUITE + "def test_gone(benchmark): pass")
        for command in ("init -q", "add .", "-c user.name=a -c user.email=a@b.c commit -qm old"):
            subprocess.run(["git", *command.split()], cwd=self.top, check=True)

    def write(self, name, text):
        (self.top / name).parent.mkdir(parents=True, exist_ok=True)
        (self.top / name).write_text(text)

    def files(self):
        """pytest-benchmark's `git describe` refreshes the index's timestamps in any run."""
        found = {each: each.is_file() and each.read_bytes() for each in self.top.rglob("*")}
        staged = subprocess.check_output(["git", "ls-files", "--stage"], cwd=self.top)
        return found | {self.top / ".git/index": staged}

    def start(self, *arguments, library="lib"):
        """The library is on the path as an editable install would put it."""
        variables = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")} | {
            "PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "kernels", self.top / library])),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "TMPDIR": str(self.scratch),
        }
        plugins = ["-p", "wdbc_gd.pytest_plugin", "-p", "pytest_benchmark.plugin"]
        command = [sys.executable, "-m", "pytest", *plugins, "--wdbc-against", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.top, env=variables, **pipes)

    def run(self, *arguments, **settings):
        with self.start(*arguments, **settings) as process:
            printed, errors = process.communicate()
        return process.returncode, printed, errors


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_only_the_touched_test_is_slower_and_nothing_is_left_behind(project):
    project.write("lib/shop/__init__.py", LIBRARY.format(cost=1.15, broken=False))
    project.write("tests/test_shop.py", SUITE + "def test_new(benchmark): benchmark(shop.work, 1)")
    project.write("pytest.ini", "[pytest]\naddopts = --benchmark-autosave --wdbc-against=HEAD")
    before = project.files()
    status, printed, errors = project.run("HEAD", "--wdbc-json")
    assert status == 1, errors
    found = json.loads(printed)
    assert {e["case"].split("::")[1]: (e["entry"], e["verdict"]) for e in found["changes"]} == {
        "test_sum[kept]": ("sums", "same"),
        "test_sum[touched]": ("sums", "regression"),
        "test_pedantic": ("pytest", "same"),
        "test_steady": ("pytest", "same"),
        "test_fragile": ("pytest", "same"),
    }
    assert found["changes"][1]["change"] == pytest.approx(0.15)
    assert found["changes"][2]["new_seconds"] == pytest.approx(0.004)
    assert [e.split("::")[1] for e in found["unjudged"]] == ["test_gone (gone)", "test_new (new)"]
    assert (project.files(), list(project.scratch.iterdir())) == (before, [])


@pytest.mark.parametrize(("side", "status"), [("old", 0), ("new", 1)])
def test_a_failure_is_named_and_fails_the_run_only_on_the_new_side(project, tmp_path, side, status):
    shutil.copytree(project.top, tmp_path / "old")
    tree = tmp_path / "old" if side == "old" else project.top
    (tree / "lib/shop/__init__.py").write_text(LIBRARY.format(cost=1, broken=True))
    (tree / "tests/test_more.py").write_text("import absent")
    found, printed, _ = project.run("../old", "-k", "kept or fragile", "--wdbc-markdown=../pr.md")
    assert (found, "test_pedantic" in printed) == (status, False)
    for name, cause in [("test_fragile", "wrong sum"), ("test_more.py", "'absent'")]:
        (line,) = [line for line in printed.splitlines() if name in line]
        assert (cause in line, f"{side} side" in line) == (True, True)
    assert (tmp_path / "pr.md").read_text().startswith("### 1 same")


def test_a_noisy_test_gets_advice_that_pytest_takes(project):
    erratic = """
import itertools, shop

def test_pedantic(benchmark):
    costs = itertools.cycle([0.002, 0.004, 0.008])
    benchmark.pedantic(shop.work, setup=lambda: ([next(costs)], {}))
"""
    project.write("tests/test_shop.py", erratic)
    status, printed, errors = project.run("HEAD", "--wdbc-strict", "--wdbc-rounds=1")
    assert (status, "Try more --wdbc-rounds" in printed) == (4, True), printed + errors


def test_one_installed_copy_for_both_sides_is_refused(project, tmp_path):
    shutil.copytree(project.top / "lib", tmp_path / "installed")
    status, _, errors = project.run("HEAD", library="../installed")
    assert (status, "installed/shop/__init__.py, not its own copy" in errors) == (2, True)


@pytest.mark.parametrize(("other", "cause"), [("absent", "nor a revision"), (".", "runs in")])
def test_no_other_side(project, other, cause):
    status, _, errors = project.run(other)
    assert (status, cause in errors) == (2, True)


def test_an_interruption_leaves_no_process_or_tree(project, tmp_path):
    mark = tmp_path / "pid"
    hang = f"import os, time; open({str(mark)!r}, 'w').write(str(os.getpid())); time.sleep(99)"
    project.write("tests/test_shop.py", f"def test_pedantic(benchmark): {hang}")
    with project.start("HEAD") as process:
        while process.poll() is None and not (mark.exists() and mark.read_text()):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
    assert (process.returncode, list(project.scratch.iterdir())) == (2, [])
    with pytest.raises(ProcessLookupError):
        os.kill(int(mark.read_text()), 0)
