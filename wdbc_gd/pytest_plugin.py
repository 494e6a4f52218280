"""The fixture `steady_benchmark`. pytest loads this in every run, so it imports almost nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pytest


@pytest.fixture
def steady_benchmark(benchmark: Any) -> Callable[..., Any]:
    """Like pytest-benchmark's `benchmark`, in turns with workloads that show the machine's speed.

    `wdbc-gd compare` can then tell a slower function from a slower machine.
    """

    def time(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        if benchmark.disabled:
            return benchmark(function, *arguments, **named)
        from .bench.gate.steady import time_steadily

        return time_steadily(benchmark, partial(function, *arguments, **named))

    return time
