"""Launch emulated kernels, checking what CuPy does not: the number and types of the arguments."""

import ctypes
import threading
from functools import cache
from itertools import count, takewhile

import numpy as np

from .arrays import Array
from .build import kernel_library, scheduler

_ONE_LAUNCH = threading.Lock()  # the scheduler's state is global


class KernelFaultError(AssertionError):
    """A launch that would hang a GPU, or give it rubbish."""


class _Parameter(ctypes.Structure):
    _fields_ = (("type", ctypes.c_char_p), ("is_pointer", ctypes.c_int))


@cache
def _parameters(library, name):
    describe = library[f"parameters_of_{name}"]
    describe.restype = ctypes.POINTER(_Parameter)
    listed = takewhile(lambda each: each.type, map(describe().__getitem__, count()))
    return [(np.dtype(each.type.decode()), bool(each.is_pointer)) for each in listed]


class Kernel:
    def __init__(self, gpu, source, name):
        self.gpu, self.name = gpu, name
        library = kernel_library(source, gpu.sanitized, gpu.counting)
        self.parameters = _parameters(library, name)
        self.call, self.poison = library[f"call_{name}"], library.poison_shared_memory

    def __call__(self, grid, block, arguments):
        (blocks,), (threads,) = grid, block
        if len(arguments) != len(self.parameters):
            self._fail(f"{len(arguments)} arguments for {len(self.parameters)} parameters")
        cells = b"".join(map(self._cell, count(), arguments))
        self.gpu.log.append(("launch", self.name))
        with _ONE_LAUNCH:
            fault = scheduler()(self.call, cells, self.poison, blocks, threads, self.gpu.backward)
        if fault:
            self._fail(fault.decode())

    def _cell(self, position, argument):
        dtype, is_pointer = self.parameters[position]
        if is_pointer and isinstance(argument, Array) and argument.dtype == dtype:
            if argument.device_index != self.gpu.current_device():
                self._fail(f"argument {position} is on another GPU")
            return argument.data.ptr.to_bytes(8, "little")
        if is_pointer and isinstance(argument, np.uint64) and argument == 0:
            return bytes(8)
        if not is_pointer and isinstance(argument, np.generic) and argument.dtype == dtype:
            return argument.tobytes().ljust(8, b"\0")
        given = f"{type(argument).__name__} of {getattr(argument, 'dtype', 'no dtype')}"
        return self._fail(f"argument {position} must be {dtype}{'*' * is_pointer}, not {given}")

    def _fail(self, fault):
        raise KernelFaultError(f"{self.name}: {fault}")
