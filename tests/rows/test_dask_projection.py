"""A fit on columns of a Dask frame reads only those, and keeps each row with its y."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

from wdbc_gd import Objective

a = np.arange(60.0)
FRAME = pd.DataFrame({"a": a, "b": np.sin(a), "key": a % 7, "y": 2 * a, "unused": "text"})

STEPS = {
    "none": lambda frame: frame,
    "filter": lambda frame: frame[frame.key > 1],
    "shuffle": lambda frame: frame.shuffle("key"),
    "merge": lambda frame: frame.merge(dd.from_pandas(FRAME[["a"]][::-1], 2), on="a"),
    "index": lambda frame: frame.set_index("key"),
}
PAIRS = {
    "columns": lambda frame: (frame[["a", "b"]], frame.y),
    "drop": lambda frame: (frame.drop(columns=["key", "y", "unused"], errors="ignore"), frame.y),
    "derived": lambda frame: (frame[["a", "b"]].astype("float32"), frame.y + 0 * frame.a),
}


@pytest.fixture
def frame(tmp_path):
    dd.from_pandas(FRAME, 3).to_parquet(tmp_path / "parts", write_index=False)
    for path in (tmp_path / "parts").iterdir():  # so that reading the unused column is an error
        start = parquet.read_metadata(path).row_group(0).column(4).dictionary_page_offset
        with path.open("rb+") as file:
            file.seek(start)
            file.write(b"\xff" * 16)
    return dd.read_parquet(tmp_path / "parts")


def assert_paired(X, y, rows):
    objective = Objective(X, y, backend="numpy")
    assert objective([2, 0])[0] == 0
    assert objective([0, 0])[0] == (rows.y**2).sum()


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("pair", PAIRS)
def test_an_unused_column_is_not_read(frame, step, pair):
    rows = FRAME[FRAME.key > 1] if step == "filter" else FRAME
    assert_paired(*PAIRS[pair](STEPS[step](frame)), rows)


def test_it_is_not_read_with_y_in_memory_either(frame):
    assert_paired(frame[["a", "b"]], FRAME.y, FRAME)
    with pytest.raises(OSError, match="thrift"):
        frame.compute()


@pytest.mark.parametrize("later", [lambda frame: frame, lambda frame: frame.assign(b=0.0)])
def test_a_random_step_that_x_and_y_share_runs_once(later):
    whole = dd.from_pandas(FRAME, 3)
    mixed = whole.map_partitions(lambda part: part.sample(frac=1), meta=whole._meta)
    with dask.config.set(scheduler="sync"):
        assert_paired(later(mixed)[["a", "b"]], mixed.y, FRAME)
        assert_paired(mixed[["a", "b"]], later(mixed).y, FRAME)
