"""Run every kernel with `int` and `unsigned` cut to 16 bits, on more rows than those can count.

A row or an offset that a kernel keeps in 32 bits then goes wrong on a few megabytes, as it would
on a GPU beyond 2³² entries. It runs in a process of its own, which a wild read may end.
"""

import re
import signal
import sys
from unittest import mock

from tests import oracle
from wdbc_kernels import get_backend

from .emulator import emulated_gpu
from .exercise import check_block, make_case

ROWS = 66_000
# The last has the fewest entries that reach cuBLAS's kernel with offsets beyond 16 bits.
SHAPES = [(ROWS, 2, "F"), (ROWS, 3, "csr"), (ROWS, 5, "groups"), (530, 128, "C")]
PLANTS = {
    "take_rows": ("X[rows[cell / columns] * pitch", "X[int(rows[cell / columns] * pitch)"),
    "dense_pass": ("const i64 row = ORDERED && r", "const int row = ORDERED && r"),
}

_KEPT_OR_CUT = re.compile(
    r"^(?:constexpr|using) [^\n]*|struct [HB]\w+ \{.*?^\};|unsigned long|\b(int|unsigned)\b",
    re.MULTILINE | re.DOTALL,
)


def shortened(source):
    names = {"int": "short_int", "unsigned": "short_unsigned"}
    cut = _KEPT_OR_CUT.sub(lambda match: names.get(match[1], match[0]), source)
    return f"using short_int = short;\nusing short_unsigned = unsigned short;\n{cut}"


def run(plant=("", ""), shapes=SHAPES):
    """The names of the kernels that were launched."""
    with emulated_gpu(edit=lambda source: shortened(source.replace(*plant))) as gpu:
        for shape in shapes:
            X, rows = make_case(*shape, float)
            with mock.patch("wdbc_kernels.cuda.dense.ONE_BLOCK_ENTRIES", 16 * ROWS // 4):
                block = get_backend("cupy").place(X, *rows[1:3])
                for name, found, expected in check_block(block, rows):
                    assert oracle.relative_error(found, expected) < 1e-9, f"{name} of {shape}"
    return {name for event, name in gpu.log if event == "launch"}


if __name__ == "__main__":
    signal.alarm(240)  # a counter that wraps round never ends its loop
    if sys.argv[1:]:
        print("planted", flush=True)
    print(*run(*(PLANTS[name] for name in sys.argv[1:])))
