"""Compile CUDA source for the CPU with g++. Builds are kept, and shared between processes."""

import ctypes
import fcntl
import hashlib
import os
import re
import subprocess
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
BUILDS = HERE.parents[2] / "build" / "cuda-emulator"

_COMMON = "g++ -std=c++17 -shared -fPIC -pipe -U_FORTIFY_SOURCE -fcf-protection=none"
_PLAIN = "-O1 -fno-strict-aliasing -fno-exceptions -fno-gnu-unique -Wl,-Bsymbolic -nostdlib"
_SANITIZED = "-O0 -fno-gnu-unique -fsanitize=address,undefined -fno-sanitize-recover=all"
_COUNTING = f"{_PLAIN} -fsanitize=thread --param tsan-instrument-func-entry-exit=0"
KERNEL = re.compile(r"__global__ void (?:__launch_bounds__\(.*?\) )?(\w+)\(")


def _build(source, flags):
    command = [*_COMMON.split(), *flags.split(), "-x", "c++", "-"]
    library = BUILDS / f"{hashlib.sha256(repr((command, source)).encode()).hexdigest()[:24]}.so"
    if not library.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        with library.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                _compile(command, source, library)
    return str(library)


def _compile(command, source, library):
    unfinished = library.with_suffix(".part")
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    done = subprocess.run(
        [*command, "-o", unfinished], input=source, text=True, capture_output=True, env=environment
    )
    if done.returncode:
        raise RuntimeError(f"g++ failed:\n{done.stderr}")
    unfinished.replace(library)


@cache
def _runtime():
    """Kernels find the scheduler, and libm, among the global symbols."""
    source = (HERE / "scheduler.cpp").read_text()
    return ctypes.CDLL(_build(source, "-O2 -Wl,--no-as-needed -lm"), ctypes.RTLD_GLOBAL)


def counter(name):
    """One of the scheduler's 64-bit variables."""
    return ctypes.c_uint64.in_dll(_runtime(), name)


@cache
def scheduler():
    """The C function `launch`."""
    launch = _runtime().launch
    launch.restype = ctypes.c_char_p
    launch.argtypes = [*[ctypes.c_void_p] * 3, ctypes.c_uint, ctypes.c_uint, ctypes.c_bool]
    return launch


@cache
def kernel_library(cuda_source, sanitized, counting):
    scheduler()
    exports = "".join(f"EXPORT_KERNEL({name})\n" for name in KERNEL.findall(cuda_source))
    source = (HERE / "cuda.h").read_text() + cuda_source + exports
    return ctypes.CDLL(
        _build(source, _SANITIZED if sanitized else _COUNTING if counting else _PLAIN)
    )


def address_sanitizer():
    """The library that a process must preload to run sanitized builds, or None."""
    found = subprocess.run(["g++", "-print-file-name=libasan.so"], text=True, capture_output=True)
    path = Path(found.stdout.strip())
    return str(path) if path.is_absolute() else None
