"""Compile with NVRTC, which needs neither a GPU nor a driver."""

import hashlib
import re
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

from wdbc_kernels.cuda.source import OPTIONS

from .support import missing_tool

REPORTS = Path(__file__).parents[2] / "build" / "nvrtc"
_ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")


@cache
def _bindings():
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        missing_tool(f"NVRTC (cuda-bindings and cuda-toolkit[nvrtc]) cannot be loaded: {error}")
    return nvrtc


def compile_source(source, architecture):
    """The assembler's report and the PTX, kept for later runs. A warning fails the test."""
    nvrtc = _bindings()
    options = [*OPTIONS, *_ADDED_BY_CUPY, f"-arch={architecture}", "--ptxas-options=-v"]
    if nvrtc.nvrtcVersion()[1:] >= (12, 9):
        options.append("--no-cache")  # a cached compilation comes without a report
    job = "with PTX", source, options, nvrtc.nvrtcVersion()[1:]
    kept = REPORTS / hashlib.sha256(repr(job).encode()).hexdigest()[:24]
    if not kept.exists():
        report = _compile(nvrtc, source, options)
        REPORTS.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=REPORTS, delete=False) as unfinished:
            unfinished.write(report)
        Path(unfinished.name).replace(kept)
    return kept.read_text()


def _compile(nvrtc, source, options):
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1] or 0)
    nvrtc.nvrtcGetPTX(program, ptx)
    nvrtc.nvrtcDestroyProgram(program)
    report = log.decode()
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, report
    assert "warning" not in report, report
    return report + ptx.decode()


def local_bytes(report):
    """The bytes that live in slow local memory: spilled registers, and arrays on the stack."""
    sizes = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", report)
    assert sizes, f"the assembler reported nothing:\n{report}"
    return sum(map(int, sizes))
