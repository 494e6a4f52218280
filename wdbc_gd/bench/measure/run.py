"""Run cases: refuse what cannot fit, set the threads, check, and time in turns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from time import perf_counter

import numba
from threadpoolctl import threadpool_limits

from wdbc_kernels import available_backends, get_backend
from wdbc_kernels.cpu.runtime.private import thread_count

from .. import machine
from ..results import REFERENCE_BACKEND, Measured, Results
from ..units import size_text
from . import gpu
from .contest import Case, Contestant, Field, WrongResultError, device_of
from .stopwatch import Stopwatch, settle

_VECTORS = 10  # of float64, with an entry per row or per column, that the baselines hold at once
# Once a contestant has had this much time for each round asked for, it sits out the rest.
_OUR_SECONDS_A_ROUND = 0.4
_RIVAL_SECONDS_A_ROUND = 0.08
_LONG_SECONDS_A_ROUND = 0.5  # for long calls, of which one sample may have to do
_LEAST_SAMPLES = 3


def fields(backends: Sequence[str], peers: bool, threads: Sequence[int]) -> list[Field]:
    """One field for each count of threads. A backend that is named must work."""
    names = list(dict.fromkeys(get_backend(name).name for name in backends))
    most = numba.config.NUMBA_NUM_THREADS
    for count in threads:
        if not 1 <= count <= most:
            raise ValueError(f"threads must be from 1 to {most} on this machine, not {count}")
    counts = dict.fromkeys(threads or [thread_count()])
    return [Field(names or available_backends(), peers, count) for count in counts]


def refuse_if_too_large(case: Measured, field: Field, processes: int = 1) -> None:
    vectors = 8 * _VECTORS * (case.rows + case.columns)
    host_copies = 3 if case.kind == "fit" else 1 + field.peers + len(field.guests)
    on_gpu = "gpu" in field.devices  # uploads are staged, and ours and the baselines each hold X
    places = [("memory", host_copies + on_gpu, machine.free_bytes())]
    if on_gpu:
        places.append(("GPU memory", 2 + 2 * field.peers, gpu.free_bytes()))
    for place, copies, free in places:
        needed = processes * (copies * case.x_bytes + vectors)
        if needed > free:
            raise ValueError(
                f"{case.name} needs about {size_text(needed)} of {place}, and {size_text(free)} "
                "is free: choose a smaller --shape or --data, or another --suite"
            )


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = thread_count()
    if count == before == numba.config.NUMBA_DEFAULT_NUM_THREADS:
        yield  # every library keeps its own default
        return
    numba.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        numba.set_num_threads(before)


def time_in_turns(contestants: Sequence[Contestant], rounds: int) -> None:
    """So that drift falls on all alike. Ours run between the yardsticks they are divided by."""
    order = ["ceiling", "ours", "reference", "baseline", "peer"]
    ordered = sorted(contestants, key=lambda each: order.index(each.entry.role))
    watches = [(e, Stopwatch(e.call, e.finish, e.known_seconds)) for e in ordered if e.call]
    spent = [0.0] * len(watches)
    settle()
    for done in range(rounds):
        for at, (each, watch) in enumerate(watches):
            least = 1 if each.known_seconds else _LEAST_SAMPLES
            if done < least or spent[at] < rounds * _allowance(each):
                start = perf_counter()
                each.entry.seconds.append(watch.sample())
                if each.entry.role not in ("ceiling", "reference"):
                    settle()
                    spent[at] += perf_counter() - start


def _allowance(contestant: Contestant) -> float:
    if contestant.known_seconds:
        return _LONG_SECONDS_A_ROUND
    ours = contestant.entry.role == "ours" and contestant.entry.name != REFERENCE_BACKEND
    return _OUR_SECONDS_A_ROUND if ours else _RIVAL_SECONDS_A_ROUND


def measure(case: Case, field: Field, time: Callable[[list[Contestant]], None]) -> Measured:
    """Check the case's contestants, and have `time` take their samples."""
    record = case.record(field.threads)
    with _threads(field.threads):
        try:
            contestants = case.contestants(field)
        except WrongResultError as error:
            raise WrongResultError(f"{record.name}: {error}") from None
        with _threads(field.threads):  # again, for the libraries that have just been loaded
            time(contestants)
    record.entries = [contestant.entry for contestant in contestants]
    return record


def empty_results(backends: Sequence[str]) -> Results:
    on_gpu = "gpu" in map(device_of, backends)
    return Results(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        machine=machine.describe_machine(gpu.card_name() if on_gpu else None),
        libraries=machine.library_versions(),
        cases=[],
        commit=machine.source_commit(),
    )


def run(
    cases: Sequence[Case],
    chosen: Sequence[Field],
    rounds: int,
    starting: Callable[[str], None] = lambda name: None,
) -> Results:
    for case in cases:
        refuse_if_too_large(case.record(1), chosen[0])
    results, other_load = empty_results(chosen[0].backends), machine.watch_load()
    for case in cases:
        for field in chosen:
            starting(case.record(field.threads).name)
            results.cases.append(measure(case, field, lambda each: time_in_turns(each, rounds)))
    results.other_load = other_load()
    return results
