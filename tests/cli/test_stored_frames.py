"""What pandas and Arrow keep beside a frame's columns is read alike, wherever the rows go."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import LocalCluster
from numpy.testing import assert_allclose
from pyarrow import parquet

from tests.io.support import error_line, run, train
from wdbc_gd import LinearRegressor, load_model, save_model, stream
from wdbc_gd.rows import map_blocks

FRAME = pd.DataFrame({"a": np.sin(np.arange(24)), "depot": [3, 10, 7] * 8})
FRAME["y"] = 2 * FRAME.a + 5 * FRAME.depot


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def address():
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **loopback) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=["memory", "stream", "dask"])
def route(request):
    if request.param == "dask":
        return ["--scheduler", request.getfixturevalue("address")]
    return ["--stream"] if request.param == "stream" else []


def coefficients(path, *options):
    train(path, "--target", "y", "--model", "m.json", *options)
    model = load_model("m.json")
    return dict(zip(model.feature_names_in_, model.coef_, strict=True))


@pytest.mark.parametrize("names", [["rank"], ["site", "rank"], [None, None]])
def test_an_index_is_not_a_feature(route, names):
    levels = [FRAME.y.rank() + level for level in range(len(names))]
    FRAME.set_index(levels).rename_axis(names).to_parquet("t.parquet")
    assert coefficients("t.parquet", *route) == pytest.approx({"a": 2, "depot": 5})


def test_parts_need_not_all_store_an_index(route):
    Path("parts").mkdir()
    FRAME.iloc[[4, 0, 1, 3, 2]].to_parquet("parts/0.parquet")
    FRAME.iloc[5:].to_parquet("parts/1.parquet")
    assert coefficients("parts", *route) == pytest.approx({"a": 2, "depot": 5})


def test_a_named_index_is_the_id_of_a_prediction():
    names = pd.Index([f"r{n}" for n in range(24)], name="order")
    FRAME.set_axis(names).to_parquet("t.parquet")
    coefficients("t.parquet")
    assert [row[0] for row in run("predict", "m.json", "t.parquet").rows] == ["order", *names]


def test_a_model_of_an_array_passes_over_the_index():
    X = FRAME[["a", "depot"]]
    save_model(LinearRegressor(backend="numpy").fit(X.to_numpy(), FRAME.y), "m.json")
    X.set_index([FRAME.y.rename("u"), FRAME.y.rename("v")]).to_parquet("t.parquet")
    rows = run("predict", "m.json", "t.parquet").rows[1:]
    assert_allclose([float(cell) for (cell,) in rows], FRAME.y)


def test_the_name_of_a_partition_is_a_column(route):
    FRAME.to_parquet("year=2020", partition_cols=["depot"])
    assert coefficients("year=2020", *route) == pytest.approx({"a": 2, "depot": 5})


def test_a_partition_may_be_the_target(route):
    FRAME.assign(kind=np.where(FRAME.a > 0, "a/b", "c d")).to_parquet("t", partition_cols=["kind"])
    result = train("t", "--target", "kind", "--json", *route).json
    assert result["classes"] == ["a/b", "c d"]
    assert [sum(row) for row in result["training"]["confusion_matrix"]] == [12, 12]


def test_a_partition_without_a_value_is_missing(route):
    FRAME.assign(depot=pd.array([3, None, 7] * 8)).to_parquet("t", partition_cols=["depot"])
    line = error_line(train("t", "--target", "y", *route, status=2))
    assert "__HIVE_DEFAULT_PARTITION__" in line
    assert "missing" in line


def test_a_stream_of_chosen_partitions_counts_positions_among_the_stored_columns():
    FRAME.to_parquet("t", partition_cols=["depot"])
    rows = stream(["t/depot=7", "t/depot=3"], target=-1)
    assert (rows.target, rows.columns) == ("y", ["a", "depot"])
    assert map_blocks(np.array, rows)[:, 1].tolist() == [7] * 8 + [3] * 8
    assert map_blocks(np.array, stream("t", columns=["depot"])).sum() == 8 * 20


def test_a_page_whose_checksum_fails_is_refused(route):
    plain = {"compression": None, "use_dictionary": False, "write_statistics": False}
    FRAME.to_parquet("t.parquet", write_page_checksum=True, **plain)
    content = bytearray(Path("t.parquet").read_bytes())
    content[content.index(FRAME.a.to_numpy()[5].tobytes())] ^= 1
    Path("t.parquet").write_bytes(content)
    line = error_line(train("t.parquet", "--target", "y", *route, status=2))
    assert "t.parquet is damaged" in line
    assert "CRC" in line


def test_an_ignored_column_may_have_any_type(route):
    odd = {"tags": [[1, 2]] * 24, "spot": [{"x": 1}] * 24, "photo": [b"\xff\xd8"] * 24}
    parquet.write_table(pa.table(FRAME.to_dict("list") | odd), "t.parquet")
    ignored = [f"--ignore={name}" for name in odd]
    assert coefficients("t.parquet", *ignored, *route) == pytest.approx({"a": 2, "depot": 5})
    assert run("evaluate", "m.json", "t.parquet", "--json").json["r2"] == pytest.approx(1)
