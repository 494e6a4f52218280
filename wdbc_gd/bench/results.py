"""What a benchmark run measured, and its JSON file."""

import json
import os
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Annotated, Any, Literal

import msgspec

from ..io.atomic import replacing

FORMAT = "wdbc-gd-bench"
VERSION = 1
PYTEST_KEY = "wdbc_gd"  # in pytest-benchmark's `extra_info` and `machine_info`
REFERENCE_BACKEND = "numpy"  # the oracle of the others, and no contender for speed
_ADDED_FIELDS = ("data_set", "other_load")  # since the first release; left out when None

Role = Literal["ours", "baseline", "peer", "ceiling", "reference"]
Device = Literal["cpu", "gpu"]
Size = Annotated[int, msgspec.Meta(gt=0)]
Seconds = Annotated[float, msgspec.Meta(gt=0, lt=1e100)]


@dataclass
class Entry:
    """One contestant's figures. Sample k of every entry of a case was taken in round k."""

    name: str
    role: Role
    device: Device = "cpu"
    seconds: list[Seconds] = field(default_factory=list)  # per call
    references: list[str] = field(default_factory=list)  # the entries that `compare` divides by
    error: float | None = None
    reached: bool = True  # False: it fell short of the case's gap, so its time is a lower bound
    compile_seconds: float | None = None
    setup_seconds: float | None = None  # checking the rows and, on a GPU, uploading them
    extra_bytes: int | None = None
    settings: str = ""

    @property
    def typical(self) -> float:
        return median(self.seconds)


@dataclass
class Measured:
    """One case, and everything that was timed on it."""

    name: str
    kind: Literal["pass", "descent", "fit"]
    loss: str
    dtype: str
    layout: str
    rows: Size
    columns: Size
    x_bytes: Size
    y_bytes: int
    threads: int
    entries: list[Entry] = field(default_factory=list)
    data_set: str | None = None  # the real data that it was fitted to

    def having(self, *roles: Role, device: Device | None = None) -> list[Entry]:
        return [
            entry
            for entry in self.entries
            if entry.role in roles and device in (None, entry.device)
        ]


@dataclass
class Machine:
    cpu: str
    architecture: str
    cores: int
    memory_bytes: int | None = None
    cache_bytes: int | None = None
    gpu: str | None = None

    @property
    def past_cache_bytes(self) -> int:
        """A size of X that the caches cannot hold, in whole megabytes."""
        return min(max(4 * (self.cache_bytes or 0) // 10**6, 256), 2000) * 10**6

    def is_like(self, other: "Machine") -> bool:
        """Another clock speed, or a card that only one run used, is not other hardware."""
        kinds = {
            (*re.sub(r"@?\s*[\d.]+\s*[GM]Hz", "", each.cpu).split(), each.architecture, each.cores)
            for each in (self, other)
        }
        return len(kinds) == 1 and len({self.gpu, other.gpu} - {None}) <= 1

    def __str__(self) -> str:
        processor = f"{self.cpu}, {self.cores} core{'s' * (self.cores != 1)}"
        return f"{processor}, {self.gpu}" if self.gpu else processor


@dataclass
class Results:
    created: str
    machine: Machine
    libraries: dict[str, str]
    cases: list[Measured]
    command: str = ""
    commit: str | None = None
    other_load: float | None = None  # the share of the processor's time that went to other work

    def as_json(self) -> dict[str, Any]:
        def said(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            return {k: v for k, v in fields if v is not None or k not in _ADDED_FIELDS}

        return {"format": FORMAT, "version": VERSION, **asdict(self, dict_factory=said)}


def save_results(results: Results, path: str | os.PathLike[str]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(results.as_json(), allow_nan=False) + "\n", encoding="utf-8")


def converted(document: Any, kind: Any, path: object, name: str, version: int) -> Any:
    """A versioned part of a file, checked. The fields of later releases are ignored."""
    if (found := document.get("version")) != version:
        raise ValueError(
            f"{path} has {name} format {found!r}, and this release reads format {version}: "
            "upgrade wdbc-gd"
        )
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def load_results(path: str | os.PathLike[str]) -> Results:
    """Read a file of `wdbc-gd bench --save`, or of pytest-benchmark."""
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a JSON file: {error}") from None
    if not isinstance(document, dict) or not (
        document.get("format") == FORMAT or {"benchmarks", "machine_info"} <= document.keys()
    ):
        raise ValueError(f"{path} holds results of neither wdbc-gd bench nor pytest-benchmark")
    try:
        if "benchmarks" in document:
            document = _from_pytest_benchmark(document)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: pytest-benchmark's {error} is missing") from None
    results = converted(document, Results, path, "results", VERSION)
    if not all(entry.seconds for case in results.cases for entry in case.entries):
        raise ValueError(f"{path} is damaged: an entry has no times")
    return results


def _from_pytest_benchmark(document: dict[str, Any]) -> dict[str, Any]:
    """Benchmarks with no record of ours in `extra_info` are no cases, and are left out."""
    info = document["machine_info"]
    cpu = info.get("cpu", {})
    named = cpu.get("brand_raw", "unknown"), info.get("machine", "unknown"), cpu.get("count", 1)
    foreign = {"version": VERSION, "libraries": {}, "machine": asdict(Machine(*named))}
    records = [each.get("extra_info", {}).get(PYTEST_KEY) for each in document["benchmarks"]]
    return info.get(PYTEST_KEY, foreign) | {
        "created": document["datetime"],
        "command": "pytest benchmarks",
        "commit": document.get("commit_info", {}).get("id", "")[:12] or None,
        "cases": [record for record in records if record],
    }
