"""Other people's benchmarks in a file of pytest-benchmark, with what our fixture adds to them."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ..results import PYTEST_KEY

STEADY_KEY = "steady_benchmark"  # in `extra_info`
STEADY_VERSION = 1

Seconds = Annotated[float, msgspec.Meta(gt=0, lt=1e100)]


class Steady(msgspec.Struct):
    """Sample k of the function and of each reference workload is from round k."""

    version: int
    seconds: list[Seconds]
    references: dict[str, list[Seconds]]


class _Stats(msgspec.Struct):
    median: Seconds
    iqr: Annotated[float, msgspec.Meta(ge=0, lt=1e100)]
    rounds: int


class Benchmark(msgspec.Struct):
    fullname: str
    stats: _Stats
    steady: Steady | None = None


def load_benchmarks(path: str | os.PathLike[str]) -> list[Benchmark]:
    """Of a file that `load_results` accepts: the benchmarks that are not cases of our own."""
    records: list[dict[str, Any]] = []
    for each in json.loads(Path(path).read_bytes()).get("benchmarks", []):
        extra = each.get("extra_info", {})
        steady = extra.get(STEADY_KEY)
        if isinstance(steady, dict) and steady.get("version") != STEADY_VERSION:
            raise ValueError(
                f"{path} has {STEADY_KEY} format {steady.get('version')!r}, and this release "
                f"reads format {STEADY_VERSION}: upgrade wdbc-gd"
            )
        if PYTEST_KEY not in extra:
            records.append(each | {"steady": steady})
    try:
        return msgspec.convert(records, list[Benchmark])
    except msgspec.ValidationError as error:
        raise ValueError(f"{path} is damaged: {error}") from None
