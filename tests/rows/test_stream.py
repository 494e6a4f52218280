import os
import pickle
import subprocess
import sys
import threading
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet as pq

from tests.rows.support import NAMES, check_source, problem, split, table, write_parts
from wdbc_gd import LinearClassifier, Objective, stream
from wdbc_gd.io.formats import parquet
from wdbc_gd.rows import column_names, is_in_memory, map_blocks, open_source
from wdbc_gd.rows.targets import Numbers, class_totals

X, y, weights = problem()


def source(rows, y=None, sample_weight=None, backend="numba"):
    return open_source(rows, y, sample_weight, backend)


def matrix(rows):
    return map_blocks(np.array, rows)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows.parquet"


def test_a_folder_with_uneven_and_empty_parts(tmp_path, backend_name):
    folder = write_parts(tmp_path / "parts", table(X, y=y, w=weights))
    (folder / "_SUCCESS").touch()
    (folder / ".part-7.parquet").write_text("an unfinished copy")
    (folder / "README.md").write_text("About these rows")
    rows = stream(folder, target="y", weight="w")
    assert (rows.shape, column_names(rows), is_in_memory(rows)) == (X.shape, NAMES, False)
    assert check_source(source(rows, backend=backend_name), X, y, weights).backend == backend_name


@pytest.mark.parametrize("group_rows", [5, 64, 100, 10_000])
def test_blocks_are_bounded_whatever_the_row_groups(path, group_rows):
    table(X, y=y).to_parquet(path, row_group_size=group_rows)
    rows = check_source(source(stream(path, target="y")), X, y)
    assert 60 <= max(block.shape[0] for block in rows.blocks()) <= 64


def test_empty_row_groups(path):
    whole = pa.table(table(X, y=y))
    with pq.ParquetWriter(path, whole.schema) as writer:
        for part in split(whole, (0, 100, 0, 0, 10, 490, 0)):
            writer.write_table(part)
    check_source(source(stream(path, target="y")), X, y)


def test_a_wide_row_group_is_decoded_a_band_of_columns_at_a_time(path, monkeypatch):
    monkeypatch.setattr(parquet, "_DECODER_BYTES", 500)
    monkeypatch.setattr(parquet, "_MOST_DECODER_BYTES", 1000)
    widths, decode = [], pq.ParquetFile.iter_batches

    def recorded(file, rows, groups, columns):
        widths.append(len(columns))
        return decode(file, rows, groups, columns)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", recorded)
    table(X, y=y, w=weights).to_parquet(path, row_group_size=400)
    check_source(source(stream(path, target="y", weight="w")), X, y, weights)
    assert max(widths) == 2


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "<f4", "<i2"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("target", [0, 2, -1])
def test_a_matrix_in_npy(tmp_path, dtype, order, target):
    stored = np.insert(X, target % 6, y, axis=1).astype(dtype, order=order)
    np.save(tmp_path / "rows.npy", stored)
    rows = stream(tmp_path / "rows.npy", target=target)
    assert column_names(rows) is None
    assert matrix(rows).dtype == (np.float32 if dtype == "<f4" else np.float64)
    check_source(source(rows), X.astype(dtype), y)


def test_npy_files_with_y_and_weights_in_memory(tmp_path):
    paths = [tmp_path / f"{name}.npy" for name in "gfedcba"]
    for path, part in zip(paths, split(X), strict=True):
        np.save(path, part)
    check_source(source(stream(paths), y, weights), X, y, weights)


def test_records_in_npy(tmp_path):
    labels = np.where(y > 0, "yes", "no")
    np.save(tmp_path / "rows.npy", np.rec.fromarrays([labels, *X.T], names=["y", *NAMES]))
    rows = stream(tmp_path / "rows.npy", target="y")
    assert_array_equal(matrix(rows), X)
    assert_array_equal(np.concatenate(source(rows).map_targets(lambda each: each.y)), labels)


def test_columns_are_matched_by_name_across_files_of_other_orders_and_types(tmp_path):
    (tmp_path / "b").mkdir()
    first = {"u": [1, 2], "v": [True, False], "The Label": [0, 1]}
    second = {"The Label": [0.5], "v": [Decimal("2.5")], "u": np.float32([3])}
    pq.write_table(pa.table(first), tmp_path / "a.parquet", compression="zstd")
    pq.write_table(pa.table(second), tmp_path / "b" / "000_0")
    rows = stream(tmp_path, target="the_label")
    assert matrix(rows).tolist() == [[1, 1], [2, 0], [3, 2.5]]
    assert np.concatenate(source(rows).map_targets(lambda each: each.y)).tolist() == [0, 1, 0.5]


@pytest.mark.parametrize("dtype", [str, object, "category"])
def test_text_labels_a_stored_index_and_a_choice_of_columns(path, dtype):
    frame = pd.DataFrame({"u": [1, 2, 3], "note": list("xyz"), "v": [4, 5, 6], "y": list("bab")})
    frame.astype({"y": dtype}).set_index("note").to_parquet(path)
    assert stream(path, target=-1).columns == ["u", "v"]
    rows = stream(path, target="y", columns=["v", 0])
    assert matrix(rows).tolist() == [[4, 1], [5, 2], [6, 3]]
    assert source(rows).map_targets(class_totals) == [{"a": 1, "b": 2}]


def test_shuffled_blocks_keep_each_row_with_its_y(tmp_path):
    np.save(tmp_path / "X.npy", X)
    rows = source(stream(tmp_path / "X.npy"), np.arange(len(X))).rows(Numbers())
    blocks = [block.to_host() for block in rows.blocks(np.random.default_rng(0))]
    order = np.concatenate([block.y for block in blocks]).astype(int)
    assert sorted(order) == list(range(len(X))) != order.tolist()
    assert_array_equal(np.concatenate([block.X for block in blocks]), X[order])


def test_a_pass_that_is_abandoned_leaves_no_thread(path):
    table(X, y=y).to_parquet(path)
    rows = source(stream(path, target="y")).rows(Numbers())
    with pytest.raises(ZeroDivisionError):
        rows.reduce(lambda block: 1 / 0)
    assert not [thread for thread in threading.enumerate() if "reader" in thread.name]


def test_a_stream_survives_pickling_and_a_change_of_folder(path, monkeypatch):
    table(X, y=y).to_parquet(path)
    monkeypatch.chdir(path.parent)
    rows = pickle.loads(pickle.dumps(stream(path.name, target="y")))
    monkeypatch.chdir(path.parent.parent)
    assert_allclose(Objective(rows)(np.zeros(5))[1], -2 * y @ X)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("c", None, "rows.parquet: column 'c' has a missing value, in row 300"),
        ("y", None, "column 'y' has a missing value, in row 300"),
        ("y", np.nan, "column 'y' has NaN or inf, in row 300"),
        ("w", -1, "column 'w' has a weight that is negative, NaN or inf, in row 300"),
        ("c", np.inf, r"inf, in row 44, column 2 .* of the block that starts at row 256"),
    ],
)
def test_a_bad_value_is_located(path, column, value, message):
    columns = table(X, y=y, w=weights).to_dict("list")
    columns[column][300] = value
    pq.write_table(pa.table(columns), path)
    with pytest.raises(ValueError, match=message):
        Objective(stream(path, target="y", weight="w"))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"u": ["1"], "y": [1]}, "column 'u' holds text in one of"),
        ({"u": [[1]], "y": [1]}, "column 'u' holds list"),
        ({"u": [None], "y": [1]}, "column 'u' holds only nulls"),
        ({"u": [pd.Timestamp(0)], "y": [1]}, "column 'u' holds timestamp"),
        ({"u": [1], "v": [1], "y": [1]}, "have different columns: only one of them has 'v'"),
        ({"u": [1]}, "b.parquet lacks column 'y'"),
        ({"u": [1], "y": ["a"]}, "column 'y' holds text in one of"),
    ],
)
def test_unusable_schemas_are_refused_before_any_row_is_read(tmp_path, second, message):
    pq.write_table(pa.table({"u": [1], "y": [1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table(second), tmp_path / "b.parquet")
    with pytest.raises(ValueError, match=message):
        stream(tmp_path, target="y")


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"target": "z"}, {}, "has no column 'z'; it has 'a', 'b'"),
        ({"target": 6}, {}, "has 6 columns, so none at position 6"),
        ({"target": y}, {}, "a column is a name or a position, not a ndarray"),
        ({"target": "y", "weight": "y"}, {}, "both the target and the weights"),
        ({"target": "y", "columns": ["a", "y"]}, {}, "includes the target"),
        ({"target": "y", "columns": []}, {}, "no columns left"),
        ({}, {}, "the stream has no y"),
        ({}, {"y": y[1:]}, r"X has 600 rows, but the shape of y is \(599,\)"),
        ({"target": "y"}, {"y": y}, "y was passed, but the stream has its own"),
        ({"target": "y", "weight": "a"}, {"sample_weight": 1}, "sample_weight was passed"),
    ],
)
def test_wrong_arguments(path, options, arguments, message):
    table(X, y=y).to_parquet(path)
    with pytest.raises(ValueError, match=message):
        Objective(stream(path, **options), **arguments)


def test_paths_with_nothing_to_stream(tmp_path):
    with pytest.raises(FileNotFoundError):
        stream(tmp_path / "absent.parquet")
    table(X).to_csv(tmp_path / "rows.csv")
    with pytest.raises(ValueError, match="has no Parquet or"):
        stream(tmp_path)
    with pytest.raises(ValueError, match="convert it to Parquet"):
        stream(tmp_path / "rows.csv")
    table(X[:0]).to_parquet(tmp_path / "empty.parquet")
    with pytest.raises(ValueError, match="there are no rows in"):
        stream(tmp_path)
    np.save(tmp_path / "y.npy", y)
    with pytest.raises(ValueError, match=r"y.npy holds an array of shape \(600,\)"):
        stream(tmp_path)


@pytest.mark.parametrize("name", ["rows.parquet", "rows.npy"])
@pytest.mark.parametrize("kept", [0, 20, -100])
def test_a_file_cut_short_before_or_during_a_fit(tmp_path, name, kept):
    path = tmp_path / name
    np.save(path, X) if name.endswith("npy") else table(X).to_parquet(path)
    f = Objective(stream(path), y)
    os.truncate(path, kept % path.stat().st_size)
    with pytest.raises(ValueError, match=f"{name} has changed since"):
        f(np.zeros(5))
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        stream(tmp_path)


def test_a_damaged_page(path):
    table(X, y=y).to_parquet(path, compression=None, write_page_checksum=True)
    content = bytearray(path.read_bytes())
    content[1000] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"rows.parquet is damaged.*CRC"):
        Objective(stream(path, target="y"))


PEAK_GROWTH = """
import sys, wdbc_gd, wdbc_gd.io.formats.parquet, wdbc_gd.rows.stream
from wdbc_gd.bench.machine import resident_bytes
sys.modules["wdbc_gd.rows.stream"].BLOCK_BYTES = 1 << 20
for path in sys.argv[1:]:
    before = resident_bytes("VmHWM")
    wdbc_gd.Objective(wdbc_gd.stream(path, target=0), backend="numpy")
    print(resident_bytes("VmHWM") - before)
assert "dask" not in sys.modules
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_far_below_the_size_of_a_file_or_its_one_row_group(tmp_path):
    large = np.random.default_rng(0).random((4, 3_000_000))
    paths = [tmp_path / name for name in ("small.parquet", "large.npy", "large.parquet")]
    plain = {"row_group_size": large.size, "compression": "none", "use_dictionary": False}
    pq.write_table(pa.table(list(large[:, :200_000]), names=list("yabc")), paths[0], **plain)
    np.save(paths[1], large.reshape(-1, 4))
    pq.write_table(pa.table(list(large), names=list("yabc")), paths[2], **plain)
    output = subprocess.check_output([sys.executable, "-c", PEAK_GROWTH, *paths])
    for path in paths:
        path.unlink()
    _, *growths = map(int, output.split())
    assert max(growths) < large.nbytes / 3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_sgd_learns_from_files_that_are_sorted_by_class(tmp_path, loss):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8000, 3))
    y = X @ [1, 0.5, 0] + rng.logistic(size=8000) > 0
    for at, rows in enumerate(np.array_split(np.argsort(y), 8)):
        pd.DataFrame(X[rows]).add_prefix("x").assign(y=y[rows]).to_parquet(
            tmp_path / f"{at}.parquet"
        )
    model = LinearClassifier(loss, solver="sgd", max_iter=5, random_state=0)
    found = model.fit(stream(tmp_path, target="y")).solution_.objective
    assert found < 1.03 * LinearClassifier(loss).fit(X, y).solution_.objective
