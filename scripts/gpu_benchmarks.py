"""The benchmarks of gpu_check.py, the most telling first. Each is saved as it finishes.

PYTHONPATH=.:kernels python -m scripts.gpu_benchmarks RESULTS.json
"""

import sys
from collections.abc import Sequence
from pathlib import Path

from wdbc_gd.bench.cases.suites import Selection
from wdbc_gd.bench.measure.contest import Case
from wdbc_gd.bench.measure.run import empty_results, fields, run
from wdbc_gd.bench.results import save_results

from .gpu_fits import CardCase

ROUNDS = 7
SHAPES = ("4GBx30", "4GBx256", "4GBx4096")


def cases() -> list[Case]:
    large = [CardCase(job, 10_000_000) for job in ("logistic", "precise pass", "least squares")]
    many = [CardCase(job, 1_000_000) for job in ("softmax", "cross-validation")]
    passes = Selection(["descent", "large"], ["logistic"], (), (), SHAPES, ()).cases()
    return [*large, *many, *passes]


def measure(chosen: Sequence[Case], saved: Path) -> None:
    results = empty_results(["cupy"])
    results.command = "python -m scripts.gpu_benchmarks"
    for case in chosen:
        field = fields(["cupy"], isinstance(case, CardCase), [])
        results.cases += run([case], field, ROUNDS, lambda name: print(name, flush=True)).cases
        save_results(results, saved)


if __name__ == "__main__":
    measure(cases(), Path(sys.argv[1]))
