"""`--stream` and `--scheduler` give the model that the same rows give in memory."""

import re
import socket
import sys

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from numpy.testing import assert_allclose

from tests.io.support import error_line, run, train
from wdbc_gd import load_model

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
ROWS, CUTS = 240, [0, 7, 7, 100, 240]


def table():
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, 3))
    amount = np.sort(X @ [1, -2, 0.5] + random.normal(size=ROWS))  # so parts hold one class
    X[:, 1] -= amount
    frame = pd.DataFrame(X * [1e-3, 1, 1e6] + [0, 1e4, 0], columns=["a", "b", "c"])
    grade = np.array(["low", "mid", "high"])[np.digitize(amount, [-1, 1])]
    grade[0] = "LOW"
    frame = frame.assign(id=range(ROWS), same=0.1, amount=amount, grade=grade, big=amount > 0)
    return frame.set_axis(random.permutation(ROWS))


TABLE = table()


def options(target):
    others = {"amount", "grade", "big"} - {target}
    return ["--target", target, "--alpha", "0.01", *(f"--ignore={name}" for name in others)]


@pytest.fixture(autouse=True)
def _parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("wdbc_gd.rows.stream.BLOCK_BYTES", 64 * 64)
    TABLE.to_parquet("whole.parquet")
    (tmp_path / "parts").mkdir()
    for at in range(len(CUTS) - 1):
        TABLE.iloc[CUTS[at] : CUTS[at + 1]].to_parquet(f"parts/part-{at + 8}.parquet")


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **LOOPBACK) as cluster:
        yield cluster


def assert_as_in_memory(whole, path, shared, own):
    expected = train(whole, *shared, "--json", "--tol", "1e-14", "--model", "memory.json").json
    result = train(path, *shared, *own, "--json", "--tol", "1e-14", "--model", "m.json").json
    for key in ("rows", "features", "target", "classes", "left_out"):
        assert result[key] == expected[key]
    assert result["objective"] == pytest.approx(expected["objective"], rel=1e-8)
    for key, value in expected["training"].items():
        assert result["training"][key] == (value if type(value) is list else pytest.approx(value))
    assert_allclose(load_model("m.json").coef_, load_model("memory.json").coef_, 1e-5, 1e-12)
    ours, theirs = (run("predict", "m.json", path), run("predict", "memory.json", whole))
    assert [row[:-1][:2] for row in ours.rows] == [row[:-1][:2] for row in theirs.rows]


@pytest.mark.parametrize("target", ["amount", "grade", "big"])
def test_a_folder_is_streamed(target):
    assert_as_in_memory("whole.parquet", "parts", options(target), ["--stream"])


@pytest.mark.parametrize("option", ["--no-fit-intercept", "--no-standardize", "--task=regression"])
def test_an_array_is_streamed_and_left_unchanged(option):
    np.save("t.npy", array := TABLE[["big", "a", "b", "c"]].to_numpy(float))
    assert_as_in_memory("t.npy", "t.npy", ["--target", "1", option], ["--stream"])
    assert (np.load("t.npy") == array).all()


@pytest.mark.parametrize("route", ["stream", "cluster"])
def test_text_codes_and_gaps_need_not_be_held_whole(route, request):
    more = {"zone": np.arange(ROWS) % 4, "a": TABLE.a.mask(TABLE.id % 9 == 0)}
    gappy = TABLE.assign(**more, grade=TABLE.grade.mask(TABLE.id % 11 == 5))
    gappy.to_parquet("t.parquet", row_group_size=50)
    shared = ["--target", "amount", "--alpha", "0.01", "--categorical", "zone", "--missing", "mean"]
    own = ["--stream"]
    if route == "cluster":
        own = ["--scheduler", request.getfixturevalue("cluster").scheduler_address]
    assert_as_in_memory("t.parquet", "t.parquet", shared, own)
    assert {"grade_nan", "zone_3"} < set(load_model("m.json").feature_names_in_)


def test_the_auc_of_very_many_rows_is_that_of_a_sample(monkeypatch):
    monkeypatch.setattr("wdbc_gd.workflow.streaming._RANKED_SCORES", 120)
    result = train("parts", *options("big"), "--stream", "--validate", "whole.parquet", "--json")
    sampled, exact = result.json["training"], result.json["validation"]
    assert 90 < sampled["auc_rows"] < 150
    assert sampled["auc"] == pytest.approx(exact["auc"], abs=0.05)
    assert sampled["confusion_matrix"] == exact["confusion_matrix"]


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({"a": pd.Timestamp(0)}, options("big"), r"column 2 \(a\) holds timestamp.*--ignore a"),
        ({}, [*options("big"), "--holdout", "0.2"], "--holdout.*--validate"),
        ({}, [*options("amount"), "--task", "classification"], "too many for classes"),
        ({"big": True}, options("big"), "'true' in every row"),
        ({"grade": ["u", "v", "NA"] * 80}, options("grade"), "'NA' marks a missing value"),
        ({"b": [1] * 200 + [np.inf] * 40}, options("big"), r"row 201, column 3 \(b\): inf"),
    ],
)
def test_what_cannot_be_streamed_is_explained(change, arguments, message):
    TABLE.assign(**change).to_parquet("t.parquet")
    assert re.search(message, error_line(train("t.parquet", "--stream", *arguments, status=2)))


def test_text_files_are_not_streamed():
    TABLE.to_csv("t.csv")
    assert "convert it to Parquet" in error_line(train("t.csv", "--stream", status=2))


def test_a_gap_in_a_folder_is_located_in_its_file():
    TABLE.iloc[:3].assign(a=[1, None, 3]).to_parquet("parts/part-9.parquet")
    line = error_line(train("parts", *options("big"), status=2))
    assert "parts, part-9.parquet, row 2, column 2 (a): the value is missing" in line


@pytest.mark.parametrize(("path", "target"), [("parts", "big"), ("t.csv", "amount"), ("t.svm", "")])
def test_a_cluster_does_the_fit(cluster, tmp_path, path, target):
    TABLE.to_csv("t.csv")
    (tmp_path / "t.svm").write_text("1 1:2 3:1\n-1 2:1\n1 2:3\n-1 1:1 3:4\n1 3:1\n")
    before = [worker.state.executed_count for worker in cluster.workers.values()]
    shared = options(target) if target else []
    assert_as_in_memory(path, path, shared, ["--scheduler", cluster.scheduler_address])
    after = [worker.state.executed_count for worker in cluster.workers.values()]
    assert sum(after) > sum(before)


def test_sgd_is_refused_on_a_cluster(cluster):
    arguments = ["--scheduler", cluster.scheduler_address, "--solver", "sgd", *options("big")]
    assert "'sgd' cannot run on Dask" in error_line(train("parts", *arguments, status=2))


def test_a_cluster_that_cannot_work_is_explained(monkeypatch):
    def refusal(address):
        with dask.config.set({"distributed.comm.timeouts.connect": "500ms"}):
            return error_line(train("parts", "--scheduler", address, status=2))

    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        assert "cannot reach" in refusal(f"tcp://127.0.0.1:{unanswered.getsockname()[1]}")
    with LocalCluster(n_workers=0, processes=False, **LOOPBACK) as idle:
        assert "has no workers" in refusal(idle.scheduler_address)
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "wdbc-gd[dask]" in refusal(idle.scheduler_address)
