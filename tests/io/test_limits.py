"""Work that cannot fit is refused before it is tried, so the commands run under a memory cap."""

import bz2
import gzip
import json
import lzma
import os
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from .support import xlsx

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory that holds")

PROGRAM = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000, 1_500_000_000))
from wdbc_gd.cli import main
for arguments in json.loads(sys.argv[1]):
    with contextlib.redirect_stderr(io.StringIO()) as err:
        try:
            main(["train", "--backend", "numpy", *arguments])
        except SystemExit as ending:
            print("outcome", json.dumps([ending.code, err.getvalue()]))
"""


def lines(header, row, count):
    return header + "\n" + "".join(row(n) + "\n" for n in range(count))


def npy_zeros(shape, kind="<f8"):
    def write(path):
        with path.open("wb") as file:
            description = {"descr": kind, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, description)
            file.truncate(
                file.tell() + int(kind[2]) * shape[0] * shape[1]
            )  # zeros that take no room

    return write


def repeated(packer, text, times):
    return lambda path: path.write_bytes(packer.compress(text.encode()) * times)


def constant_parquet(path):
    zeros = pa.table({f"x{n}": np.zeros(100_000) for n in range(5)} | {"y": np.zeros(100_000)})
    (path := path / "part").parent.mkdir()
    parquet.write_table(zeros, path)
    for n in range(400):
        os.link(path, f"{path}-{n}")


def stray_cell(path):
    path.write_bytes(xlsx(data=[["a", "y"], [1, 2], *[[]] * 8_000, {"KAA": "note"}]))


CASES = {
    "a huge index": ("1 1000000000000:1\n-1 1:1\n", [], "line 1.*above the limit of 100,000,000"),
    "a huge model": (
        "1 90000000:1\n-1 1:1\n" * 2,
        [],
        r"90,000,000 features needs about 24.5 GB of memory, and there is 1.5 GB; use fewer",
    ),
    "a category per row": (
        lines("name,y", lambda n: f"p{n},{n % 2}", 30_000),
        ["--target", "y"],
        "30,000 different values in 30,000 rows.*--ignore name",
    ),
    "a class per row": (
        lines("a,y", lambda n: f"{n},p{n}", 30_000),
        ["--target", "y"],
        "30,000 different values.*at most 1,000",
    ),
    "an array of bytes": (npy_zeros((10**7, 20), "|i1"), ["--target", "1"], "1.6 GB.*--stream"),
    "a huge index, compressed": (repeated(lzma, "1 1000000000000:1\n", 2), [], "above the limit"),
    "too much text, compressed": (repeated(gzip, "0" * 2**22, 2_000), [], "over 0.8 GB.*unpack"),
    "too many cells, compressed": (
        repeated(gzip, "0,1,0,0,0,0,0,1\n" * 2**18, 110),
        [],
        "rows and 8 columns needs about 1.8 GB",
    ),
    "a huge model, compressed": (repeated(bz2, "1 90000000:1\n-1 1:1\n", 2), [], "24.5 GB"),
    "small Parquet files": (constant_parquet, [], "40,100,000 rows and 6 columns.*1.9 GB"),
    "a stray cell in a sheet": (stray_cell, [], "reaches row 8,003 and column 7,463"),
    "a wide sparse ARFF file": (
        lines("@relation r", lambda n: f"@attribute a{n} real", 5_000)
        + "@data\n"
        + "{}\n" * 30_000,
        [],
        "5,000 columns needs about 2.4 GB",
    ),
    "room for one copy only": (npy_zeros((5 * 10**7, 2)), ["--target", "1"], "not fit in memory"),
    "a huge array": (npy_zeros((10**7, 30)), ["--target", "1"], "needs about 2.4 GB.*--stream"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """One process runs every case, as starting it takes longer than they do."""
    folder, commands = tmp_path_factory.mktemp("limits"), []
    for name, (content, options, _) in CASES.items():
        content(folder / name) if callable(content) else (folder / name).write_text(content)
        commands.append([str(folder / name), *options])
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each reserves memory
    pool = {"ARROW_DEFAULT_MEMORY_POOL": "system"}  # the usual one keeps what a case has freed
    command = [sys.executable, "-c", PROGRAM, json.dumps(commands)]
    out = subprocess.check_output(command, text=True, env=os.environ | one_thread | pool)
    found = [json.loads(line[8:]) for line in out.splitlines() if line.startswith("outcome ")]
    return dict(zip(CASES, found, strict=True))


@pytest.mark.parametrize("name", CASES)
def test_a_refusal_gives_the_size_and_the_way_out(outcomes, name):
    status, err = outcomes[name]
    assert status == 2
    assert re.fullmatch(f"error: .*{CASES[name][2]}.*\n", err)
