"""The benchmarks of gpu_check.py, the most telling first. Each is saved as it finishes.

PYTHONPATH=.:kernels python -m scripts.gpu_benchmarks RESULTS.json
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wdbc_gd.bench.cases.real_data import WORDS
from wdbc_gd.bench.cases.suites import Selection
from wdbc_gd.bench.measure.contest import Case
from wdbc_gd.bench.measure.run import empty_results, fields, run
from wdbc_gd.bench.results import save_results

from .gpu_fits import CardCase, embeddings, plain

ROUNDS = 7
SHAPES = ("4GBx30", "4GBx256", "4GBx4096")
PROBE = 1_280_000, 1024, 1000  # ImageNet's rows and classes, and a usual width


def cases() -> list[Case]:
    probe, large, small = embeddings(*PROBE), plain(10_000_000), plain(1_000_000)
    return [
        CardCase("the probe", probe, "softmax"),
        CardCase("a sweep of the probe", probe, "softmax", np.geomspace(1e-2, 1e-5, 10).tolist()),
        *([] if WORDS.absence else [CardCase("words", WORDS, "softmax", [1e-5])]),
        CardCase("logistic", large),
        CardCase("precise pass", large, alphas=[]),
        CardCase("least squares", large, "half_squared", [0.0]),
        CardCase("softmax", small, "softmax"),
        CardCase("cross-validation", small, alphas=np.geomspace(1e-1, 1e-6, 10).tolist(), folds=5),
        *Selection(["descent", "large"], ["logistic"], (), (), SHAPES, ()).cases(),
    ]


def measure(chosen: Sequence[Case], saved: Path) -> int:
    """How many were left out, as for want of memory."""
    results = empty_results(["cupy"])
    results.command = "python -m scripts.gpu_benchmarks"
    for case in chosen:
        field = fields(["cupy"], isinstance(case, CardCase), [])
        try:
            results.cases += run([case], field, ROUNDS, lambda name: print(name, flush=True)).cases
        except (MemoryError, ValueError) as error:
            print(f"{case.record(1).name} is left out: {error}", file=sys.stderr)
        save_results(results, saved)
    return len(chosen) - len(results.cases)


if __name__ == "__main__":
    if WORDS.absence:
        print(f"words is left out: {WORDS.absence}", file=sys.stderr)
    sys.exit(measure(cases(), Path(sys.argv[1])))
