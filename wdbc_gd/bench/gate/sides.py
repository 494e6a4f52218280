"""The two sides of a comparison: each is a process that takes turns when it is told to."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os.path import abspath
from pathlib import Path
from typing import Any

# A side may have another wdbc-gd, or none, so it imports this folder under a name of its own.
_LAUNCH = (
    "import importlib, json, sys, types; _, folder, worker, settings = sys.argv; "
    "sys.modules['wdbc_bench'] = types.ModuleType('wdbc_bench'); "
    "sys.modules['wdbc_bench'].__path__ = [folder]; "
    "importlib.import_module('wdbc_bench.gate.' + worker).main(**json.loads(settings))"
)


class WorkerError(ValueError):
    def __init__(self, message: str, side: "Side") -> None:
        super().__init__(message)
        self.side = side


class Side:
    """Speaks to `worker.serve`."""

    def __init__(self, process: "subprocess.Popen[str]", name: str) -> None:
        self._process, self._name, self._case = process, name, "starting"

    def _ask(self, **request: str) -> dict[str, Any]:
        with suppress(BrokenPipeError):  # the missing reply says more
            print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._reply()

    def _reply(self) -> dict[str, Any]:
        assert self._process.stdout
        line = self._process.stdout.readline()
        try:
            reply = dict(json.loads(line))
        except (TypeError, ValueError):
            how = f"answered {line.strip()!r:.80}" if line else "ended without an answer"
            raise ValueError(f"{self._name} {how} ({self._case})") from None
        if "refusal" in reply:
            raise ValueError(f"{self._name} {reply['refusal']}")
        if "error" in reply:
            raise WorkerError(f"{self._name}: {reply['error']}", self)
        return reply

    def greet(self) -> "Side":
        greeting = self._reply()
        self.about, self.cases = greeting["about"], greeting["cases"]
        self.homes = greeting.get("homes", [])
        self.broken = {k: f"{self._name}: {why}" for k, why in greeting.get("broken", {}).items()}
        return self

    @contextmanager
    def opened(self, case: str) -> Iterator[tuple[dict[str, bool], float]]:
        """Whether each of the case's entries reaches its solution, and the case's own time."""
        self._case = case
        reply = self._ask(case=case)
        try:
            yield reply.get("entries", {}), reply.get("seconds", 0.0)
        except WorkerError:
            self._ask()
            raise
        self._ask()

    def turn(self, entry: str) -> float:
        return self._ask(turn=entry)["seconds"]


@contextmanager
def _started(
    name: str, python: str, worker: str, folder: Path, variables: dict[str, str], **settings: Any
) -> Iterator[Side]:
    bench = str(Path(__file__).resolve().parents[1])
    process = subprocess.Popen(
        [python, "-P", "-c", _LAUNCH, bench, worker, json.dumps(settings, default=str)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=folder,
        env=os.environ | variables,
        errors="replace",
        start_new_session=True,  # so that what it starts can be ended with it
    )
    try:
        yield Side(process, name)
        process.communicate()
    except BaseException:  # it may be in the middle of a long call
        with suppress(AttributeError, OSError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
        raise


@contextmanager
def installations(python: str, **settings: Any) -> Iterator[list[Side]]:
    """In an empty folder, and on no inherited PYTHONPATH: either could supply the wrong code."""
    found = shutil.which(python)
    if not found:
        raise ValueError(f"--against needs a Python to run, like old/bin/python, not {python!r}")
    theirs, ours = {"PYTHONPATH": ""}, {"PYTHONPATH": os.pathsep.join(map(abspath, sys.path))}
    with (
        tempfile.TemporaryDirectory() as empty,
        _started(python, abspath(found), "worker", Path(empty), theirs, **settings) as old,
        _started("the new side", sys.executable, "worker", Path(empty), ours, **settings) as new,
    ):
        if shared := sorted({*old.greet().homes} & {*new.greet().homes}):
            raise ValueError(
                f"{python} imports {shared[0]}, as this installation does: install the other "
                "version in a virtual environment of its own, and not as editable"
            )
        yield [old, new]


@contextmanager
def suites(old_tree: Path, new_tree: Path, arguments: list[str]) -> Iterator[list[Side]]:
    """pytest in each tree, from the folder that corresponds to the current one."""
    # One seed for both, since the order of sets and the collisions in dicts change timings.
    seed = os.environ.get("PYTHONHASHSEED", str(random.randrange(1, 2**32)))
    variables = {"PYTHONHASHSEED": seed, "PYTHONDONTWRITEBYTECODE": "1"}

    def start(name: str, tree: Path) -> Any:
        folder = tree / Path.cwd().relative_to(new_tree)
        settings = {"tree": tree, "home": new_tree, "arguments": arguments, "scratch": scratch}
        return _started(name, sys.executable, "pytest_worker", folder, variables, **settings)

    with (
        tempfile.TemporaryDirectory() as scratch,
        start("the old side", old_tree) as old,
        start("the new side", new_tree) as new,
    ):
        yield [old.greet(), new.greet()]


@contextmanager
def trees(other: str) -> Iterator[tuple[Path, Path]]:
    """The top folder of the other revision, and that of the current one."""
    if (folder := Path(other).resolve()).is_dir():
        names, here = set(os.listdir(folder)), Path.cwd()
        top = max([here, *here.parents], key=lambda up: sum((up / n).exists() for n in names))
        if top == folder:
            raise ValueError(f"{other} is the tree that pytest runs in: name a revision or a copy")
        yield folder, top
        return

    def git(*arguments: str) -> str:
        # With an index of its own, git neither changes the repository nor records a work tree.
        variables = os.environ | {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
        done = subprocess.run(["git", *arguments], env=variables, capture_output=True, text=True)
        if done.returncode:
            raise ValueError(f"{other!r} is neither a folder nor a revision here: {done.stderr}")
        return done.stdout.strip()

    with tempfile.TemporaryDirectory(prefix="wdbc-against-") as scratch:
        top = Path(git("rev-parse", "--show-toplevel")).resolve()
        commit = git("rev-parse", "--verify", "--end-of-options", f"{other}^{{commit}}")
        folder = Path(scratch, commit[:12]).resolve()
        git("-c", "core.splitIndex=false", "read-tree", commit)
        git("-C", str(top), "checkout-index", "--all", f"--prefix={folder}/")
        yield folder, top
