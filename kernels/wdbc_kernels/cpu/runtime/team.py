"""Threads that share the chunks of a pass.

numba's own `parallel=True` aborts after a fork, or under calls from several threads, depending on
its threading layer. Python's pools take longer to hand over a task than a pass over a megabyte.
So workers watch a board in compiled code, and sleep once it has been empty for a moment. The
caller works too and waits only for chunks already begun, so a late worker costs nothing.
"""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .jit import helper, kernel
from .pointers import BYTES, I64, Lowered, Pointer, call_llvm, pointer
from .private import call_compiled, cgutils, thread_count

# The board's fields. _SEATS is the number of threads that may take part, and 0 between calls.
_SEATS, _UNCLAIMED, _UNFINISHED, _CHUNKS, _TASK, _JOB = range(6)
_IDLE_POLLS = 1000  # a few hundred microseconds: long enough to span a solver's own work
_TASK_TYPE = ir.FunctionType(ir.VoidType(), [BYTES, I64])
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


@intrinsic
def _read(typing: Any, field: Any) -> Lowered:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(arguments[0], "seq_cst", 8)

    return types.int64(field), generate


@intrinsic
def _add(typing: Any, field: Any, amount: Any) -> Lowered:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", *arguments, "seq_cst")

    return types.int64(field, types.int64), generate


@intrinsic
def _replace(typing: Any, field: Any, old: Any, new: Any) -> Lowered:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*arguments, "seq_cst", "seq_cst"), 1)

    return types.boolean(field, types.int64, types.int64), generate


@intrinsic
def _give_way(typing: Any) -> Lowered:
    return types.int32(), lambda _, builder, *__: call_llvm(builder, _YIELD, ir.IntType(32), [])


@intrinsic
def _call_task(typing: Any, task: Any, job: Any, chunk: Any) -> Lowered:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        function = builder.inttoptr(arguments[0], _TASK_TYPE.as_pointer())
        builder.call(function, [builder.inttoptr(arguments[1], BYTES), arguments[2]])

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def bind(typing: Any, task: Any, job: Any) -> Lowered:
    """`task(job, chunk)` as two addresses for `share`, valid until the caller returns."""
    task_arguments = (job, types.int64)
    task.dispatcher.compile(task_arguments)
    compiled = task.dispatcher.overloads[task_arguments]
    addresses = types.UniTuple(types.int64, 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = builder.module.get_unique_name("task")
        entry = ir.Function(builder.module, _TASK_TYPE, name)
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        loaded = inner.load(inner.bitcast(entry.args[0], arguments[1].type.as_pointer()))
        call_compiled(context, inner, compiled, [loaded, entry.args[1]])
        inner.ret_void()
        stored = cgutils.alloca_once_value(builder, arguments[1])
        both = [builder.ptrtoint(value, I64) for value in (entry, stored)]
        return context.make_tuple(builder, addresses, both)

    return addresses(task, job), generate


@helper
def _work(board: Pointer) -> None:
    while True:
        unclaimed = _read(board + _UNCLAIMED)
        if unclaimed == 0:
            return
        if _replace(board + _UNCLAIMED, unclaimed, unclaimed - 1):
            # The job cannot end while this chunk is unfinished, so its fields are safe to read.
            _call_task(board[_TASK], board[_JOB], board[_CHUNKS] - unclaimed)
            _add(board + _UNFINISHED, -1)


@helper
def share(board: Pointer, bound: tuple[int, int], chunks: int) -> None:
    """Run a bound task on every chunk."""
    if board[_SEATS] == 1:
        for chunk in range(chunks):
            _call_task(bound[0], bound[1], chunk)
        return
    board[_TASK], board[_JOB] = bound
    board[_CHUNKS] = board[_UNFINISHED] = chunks
    _add(board + _UNCLAIMED, chunks)
    _work(board)
    while _read(board + _UNFINISHED) > 0:
        _give_way()


@kernel
def _serve(fields: np.ndarray) -> None:
    board = pointer(fields)
    idle = 0
    while idle < _IDLE_POLLS:
        idle = 0 if _read(board + _SEATS) else idle + 1
        _work(board)
        _give_way()


def _new_board(seats: int) -> np.ndarray:
    board = np.zeros(8, dtype=np.int64)
    board[_SEATS] = seats
    return board


ALONE = _new_board(1)


def compile_workers() -> None:
    if not _serve.signatures:  # even a repeat takes the compiler's lock; see `thread_count`
        _serve.compile((numba.typeof(ALONE),))


class _Team:
    """A fixed number of threads, the caller among them, with a board of their own."""

    def __init__(self, seats: int) -> None:
        self.seats, self.board = seats, _new_board(0)
        self._closed = False
        compile_workers()
        self._bells = [threading.Lock() for _ in range(1, seats)]
        self._workers = [
            threading.Thread(target=self._attend, args=(bell,), name="wdbc-gd", daemon=True)
            for bell in self._bells
        ]
        for worker in self._workers:
            worker.start()

    def _attend(self, bell: threading.Lock) -> None:
        while bell.acquire() and not self._closed:
            _serve(self.board)

    def wake(self) -> None:
        for bell in self._bells:
            if bell.locked():
                bell.release()

    def close(self) -> None:
        self._closed = True
        self.wake()
        for worker in self._workers:
            worker.join()


class _Roster:
    """The process's one team. A caller who finds it busy works alone, to the same result."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._team: _Team | None = None
        self._busy = threading.Lock()

    def close(self) -> None:
        """Workers must leave compiled code before the interpreter unloads it."""
        self._busy.acquire()
        if self._team:
            self._team.close()

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        seats = thread_count()
        if seats == 1 or not self._busy.acquire(blocking=False):
            return function(ALONE, *arguments)
        try:
            if self._team is None or self._team.seats != seats:
                if self._team:
                    self._team.close()
                self._team = _Team(seats)
            team = self._team
            team.board[_SEATS] = seats
            team.wake()
            return function(team.board, *arguments)
        finally:
            if self._team:
                self._team.board[_SEATS] = 0
            self._busy.release()


_roster = _Roster()
atexit.register(_roster.close)
with suppress(AttributeError):  # Windows has no fork
    os.register_at_fork(after_in_child=_roster.reset)

together = _roster.run  # together(kernel, *arguments) calls kernel(board, *arguments)
