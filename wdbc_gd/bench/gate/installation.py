"""An installation of wdbc-gd in a process of its own, which takes turns when it is told to."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..results import Measured


class WorkerError(ValueError):
    """The process has failed a request, with an exception of the class named `kind`."""

    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message)
        self.kind = kind


class Installation:
    def __init__(self, process: "subprocess.Popen[str]", name: str) -> None:
        self._process, self._name = process, name
        try:
            greeting = self._reply()
        except WorkerError as error:
            raise ValueError(f"{name} cannot import wdbc-gd: {error}") from None
        self.homes: list[str] = greeting["homes"]
        self._version: str = greeting["version"]

    def __str__(self) -> str:
        return f"wdbc-gd {self._version} in {self.homes[0]}"

    def _reply(self) -> dict[str, Any]:
        assert self._process.stdout
        line = self._process.stdout.readline()
        try:
            reply = dict(json.loads(line))
        except (TypeError, ValueError):
            how = f"answered {line.strip()!r:.80}" if line else "ended without an answer"
            raise ValueError(f"{self._name} {how}: is it a Python that runs wdbc-gd?") from None
        if "error" in reply:
            raise WorkerError(reply["error"], reply["kind"])
        return reply

    def _ask(self, **request: Any) -> dict[str, Any]:
        with suppress(BrokenPipeError):  # the missing reply says more
            print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._reply()

    def open(self, case: Measured, backends: Sequence[str]) -> dict[str, bool]:
        """Build and check the case. For each of its entries, whether it reaches the solution."""
        return self._ask(case=asdict(case), backends=list(backends))["entries"]

    def turn(self, entry: str) -> float:
        return self._ask(turn=entry)["seconds"]

    def close(self) -> None:
        self._ask()


@contextmanager
def _started(python: str, name: str, search_path: Sequence[str]) -> Iterator[Installation]:
    """In an empty folder, and on no inherited PYTHONPATH: either could supply the wrong code."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(search_path)}
    command = [python, "-P", str(Path(__file__).resolve().with_name("worker.py"))]
    with tempfile.TemporaryDirectory() as folder:
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            cwd=folder,
            env=environment,
            text=True,
            errors="replace",
        )
        with suppress(BrokenPipeError), process:
            try:
                yield Installation(process, name)
            except BaseException:
                process.kill()  # it may be in the middle of a long fit
                raise


@contextmanager
def both_sides(python: str) -> Iterator[tuple[Installation, Installation]]:
    """The other installation, and ours. Ours gets a process too, so that the two are alike."""
    found = shutil.which(python)
    if not found:
        raise ValueError(f"--against needs a Python to run, like old/bin/python, not {python!r}")
    our_path = [os.path.abspath(each) for each in sys.path]
    with (
        _started(os.path.abspath(found), python, []) as old,
        _started(sys.executable, "this installation", our_path) as new,
    ):
        if shared := [home for home in old.homes if home in new.homes]:
            raise ValueError(
                f"{python} imports {shared[0]}, as this installation does: install the other "
                "version in a virtual environment of its own, and not as editable"
            )
        yield old, new
