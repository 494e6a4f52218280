"""Have pytest-benchmark's fixture take its samples our way. The gate's workers import this."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from time import process_time, thread_time
from typing import Any

from ..measure.stopwatch import Stopwatch


@cache
def _has_card(cupy: Any) -> bool:
    with suppress(RuntimeError):  # there is no driver
        return cupy.cuda.is_available()
    return False


def _synchronise() -> None:
    if (cupy := sys.modules.get("cupy")) and _has_card(cupy):
        cupy.cuda.runtime.deviceSynchronize()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _usage() -> tuple[float, ...]:
    """This thread's processor time and the others', and how often it slept and was pushed aside."""
    if sys.platform != "linux":
        return 0, 0, 0, 0
    import resource

    usage = resource.getrusage(resource.RUSAGE_THREAD)
    return thread_time(), process_time() - thread_time(), usage.ru_nvcsw, usage.ru_nivcsw


class PedanticWatch(Stopwatch):
    """Takes the arguments of `benchmark.pedantic`, but for the counts of rounds."""

    # A shared core's speed changes within milliseconds: many short turns cancel more than few long.
    sample_seconds, warm_seconds, self_warming_seconds = 0.0005, 0.0003, 0.002

    def __init__(self, target: Callable[..., Any], **given: Any) -> None:
        super().__init__(target, _synchronise)
        self._target, self._arguments = target, (given.get("args", ()), given.get("kwargs") or {})
        self._setup, self._teardown = given.get("setup"), given.get("teardown")
        self._iterations = given.get("iterations", 1)

    @property
    def repeats(self) -> int:
        return self._iterations if self._setup or self._teardown else super().repeats

    def _round(self, run: Callable[[], Any]) -> Any:
        args, kwargs = (self._setup and self._setup()) or self._arguments
        self._call = call = partial(self._target, *args, **kwargs)
        if jax := sys.modules.get("jax"):
            self._call = lambda: jax.block_until_ready(call())
        _synchronise()
        result = run()
        if self._teardown:
            self._teardown(*args, **kwargs)
        return result

    def result(self) -> Any:
        return self._round(lambda: self._call())

    def _time(self, calls: int) -> float:
        return self._round(partial(self._time_alone, calls))

    def _time_alone(self, calls: int) -> float:
        """If one thread did all the work and never slept, the rest went to other processes."""
        before, seconds = _usage(), super()._time(calls)
        own, others, slept, pushed = (b - a for a, b in zip(before, _usage(), strict=True))
        return min(seconds, own / calls) if pushed and not slept and others < own / 20 else seconds


def take_over(benchmark: Any, sample: Callable[[Stopwatch], list[float]]) -> None:
    """`sample` gives the times of a call. The first to take a fixture over keeps it."""

    def pedantic(target: Callable[..., Any], **given: Any) -> Any:
        watch = PedanticWatch(target, **given)
        result, seconds = watch.result(), sample(watch)
        stats = benchmark._make_stats(iterations=1)
        for each in seconds or [watch.sample()]:
            stats.update(each)
        return result

    if not benchmark.disabled and "_raw" not in vars(benchmark):
        benchmark._raw = lambda call, /, *args, **kwargs: pedantic(call, args=args, kwargs=kwargs)
        benchmark._raw_pedantic = pedantic
