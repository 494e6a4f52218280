"""Look for races and wild reads on the emulator, and prove that it would find them."""

import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from wdbc_kernels.cuda import device

from .emulator import emulated_gpu
from .emulator.build import KERNEL, address_sanitizer
from .emulator.kernels import KernelFaultError
from .exercise import CASES, exercise
from .short_offsets import PLANTS
from .support import missing_tool, need_compiler

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _compiler():
    need_compiler()


def every_kernel():
    sources = files("wdbc_kernels.cuda").joinpath("kernels").iterdir()
    return {name for file in sources for name in KERNEL.findall(file.read_text())}


def in_both_orders(case, **options):
    results = []
    for backward in (False, True):
        with emulated_gpu(backward=backward, **options):
            results.append(exercise(case))
    assert results[0] == results[1], "the bits depend on the order in which threads run"


def run_sanitized(*arguments):
    library = address_sanitizer() or missing_tool("g++ has no AddressSanitizer library")
    settings = {"LD_PRELOAD": library, "ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("case", CASES)
def test_the_order_of_threads_changes_no_bit(case):
    in_both_orders(case)


def test_the_cases_reach_every_kernel(emulator):
    for case in CASES:
        exercise(case)
    assert {name for event, name in emulator.log if event == "launch"} == every_kernel()


def test_no_kernel_reads_or_writes_out_of_bounds():
    done = run_sanitized("-m", "tests.cuda.exercise", "--emulate")
    assert done.stdout == "every result is right\n", done.stderr


def test_a_planted_missing_barrier_is_caught():
    def edit(source):
        return source.replace("= part;\n      __syncthreads();", "= part;")

    with pytest.raises(AssertionError, match="loss_grad of the wide case is off"):
        in_both_orders("wide", edit=edit)


def test_a_planted_barrier_that_some_threads_skip_is_caught():
    def edit(source):
        return source.replace("= sum;\n  __syncthreads();", "= sum;\n  if (warp) __syncthreads();")

    with pytest.raises(KernelFaultError, match="add_partials: some threads miss a barrier"):
        in_both_orders("narrow", edit=edit)
    in_both_orders("narrow")  # the scheduler recovers


def test_a_planted_read_past_the_last_row_is_caught():
    def edit(source):
        return source.replace("r < present && col", "col")

    with emulated_gpu(edit=edit), pytest.raises(AssertionError, match=r"loss_grad .* off by inf"):
        exercise("narrow")


def test_the_sanitizer_catches_that_read_too():
    program = """
from tests.cuda.emulator import emulated_gpu
from tests.cuda.exercise import exercise

with emulated_gpu(sanitized=True, edit=lambda text: text.replace("r < present && col", "col")):
    exercise("narrow")
"""
    assert "AddressSanitizer: heap-buffer-overflow" in run_sanitized("-c", program).stderr


def with_short_offsets(*arguments):
    command = [sys.executable, "-m", "tests.cuda.short_offsets", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)


def test_no_kernel_keeps_a_row_or_an_offset_in_32_bits():
    done = with_short_offsets()
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) == every_kernel()


@pytest.mark.parametrize("kernel", PLANTS)
def test_a_planted_32_bit_offset_is_caught(kernel):
    done = with_short_offsets(kernel)
    assert done.stdout.startswith("planted")
    assert done.returncode


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda x: np.int32(x) if isinstance(x, int) else x, "must be int64, not int32"),
        (lambda x: x, "must be int64, not int of no dtype"),
        (lambda x: x.astype(np.float32) if hasattr(x, "get") else x, r"must be float64\*, not"),
        (lambda x: np.int64(x) if isinstance(x, int) else x, r"\*, not NoneType"),
    ],
)
def test_a_planted_wrong_argument_type_is_caught(emulator, monkeypatch, wrong, message):
    monkeypatch.setattr(device, "_exactly_typed", wrong)
    with pytest.raises(KernelFaultError, match=message):
        exercise("medium")
