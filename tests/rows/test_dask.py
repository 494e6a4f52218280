"""Dask collections, on the local scheduler and on a cluster of two processes."""

import operator
import os
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import get_task_stream
from numpy.testing import assert_array_equal
from scipy import sparse

from tests.rows.support import CHUNKS, NAMES, check_source, partitioned, problem, table
from wdbc_gd import LinearClassifier, Objective
from wdbc_gd.rows import column_names, is_in_memory, map_blocks, open_source
from wdbc_gd.rows.targets import Numbers, OneAgainstRest, class_totals
from wdbc_kernels.cpu.runtime.private import thread_count

X, y, weights = problem()
dask_X = da.from_array(X, chunks=(CHUNKS, -1))


def source(X, y, sample_weight=None, backend="numba"):
    return open_source(X, y, sample_weight, backend)


@pytest.fixture(params=["local", "cluster"])
def _scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


on_both = pytest.mark.usefixtures("_scheduler")


def test_every_backend(backend_name):
    rows = check_source(source(dask_X, y, weights, backend_name), X, y, weights)
    assert rows.backend == backend_name


@on_both
def test_arrays_that_are_each_chunked_their_own_way():
    tiles = da.from_array(X, chunks=(CHUNKS, 2))
    column = da.from_array(y[:, None], chunks=((0, 100, 51, 449), 1))
    check_source(source(tiles, column, da.from_array(weights, chunks=77)), X, y, weights)


@on_both
def test_chunks_of_unknown_size():
    kept = dask_X[:, 0] > 0
    rows = dask_X[kept], da.from_array(y, chunks=(CHUNKS,))[kept]
    check_source(source(*rows), X[X[:, 0] > 0], y[X[:, 0] > 0])


@on_both
def test_data_frames():
    frame = partitioned(table(X, y=y, w=weights).astype({"a": "Float64", "y": int}))
    assert (column_names(frame[NAMES]), is_in_memory(frame)) == (NAMES, False)
    check_source(source(frame[NAMES], frame.y, frame.w), X, y, weights)
    check_source(source(frame[NAMES], y.tolist(), 2), X, y, np.full(len(y), 2))


@on_both
def test_sparse_blocks():
    assert check_source(source(dask_X.map_blocks(sparse.csr_array), y), X, y).sparse


@on_both
def test_rows_keep_their_y_after_a_step_that_differs_each_time():
    frame = partitioned(table(X, y=X[:, 0])).map_partitions(lambda part: part.sample(frac=1))
    value, _ = Objective(frame[NAMES], frame.y)([1, 0, 0, 0, 0])
    assert value == 0


@on_both
def test_text_labels_and_several_encodings_at_once():
    frame = partitioned(table(X, y=np.where(y > 0, "yes", "no")))
    data = source(frame[NAMES], frame.y)
    totals = data.map_targets(class_totals)
    assert len(totals) == np.count_nonzero(CHUNKS)
    assert sum(each.get("yes", 0) for each in totals) == (y > 0).sum()
    no, yes = (data.rows(OneAgainstRest(np.array(["no", "yes"], object), at)) for at in (0, 1))
    sums = [rows.reduce(lambda block: block.to_host().y.sum()) for rows in (no, yes, no)]
    assert sums == [-y.sum(), y.sum(), -y.sum()]


@pytest.mark.parametrize("kind", ["array", "tiles", "frame"])
@pytest.mark.parametrize(
    "function",
    [lambda X: X[:, 1], lambda X: X[:, :3], lambda X: np.array(["no", "yes"])[(X[:, 0] > 0) * 1]],
)
def test_results_for_each_row_are_lazy(kind, function):
    rows = {"array": dask_X, "tiles": dask_X.rechunk({1: 2}), "frame": partitioned(table(X))}[kind]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was computed")):
        lazy = map_blocks(function, rows)
    assert isinstance(lazy, da.Array)
    assert (lazy.dtype, lazy.shape[1:]) == (function(X).dtype, function(X).shape[1:])
    assert_array_equal(lazy.compute(), function(X), strict=True)


def spoilt(array, value):
    copy = array.copy()
    copy[160] = value
    return da.from_array(copy, chunks=(CHUNKS, *copy.shape[1:]))


@on_both
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoilt(X, np.nan), y), "NaN, in row 2, column 0 .* block that starts at row 158"),
        ((dask_X, spoilt(y, np.inf)), "y contains inf, at index 2 of the block that starts at"),
        ((dask_X, y, spoilt(weights, -1)), "sample_weight is negative, at index 2 of the block"),
        ((dask_X, da.ones(599)), "X has 600 rows, but y has 599"),
        ((dask_X, y[1:]), r"X has 600 rows, but the shape of y is \(599,\)"),
        ((dask_X, dask_X), "rows, but the shape of y is"),
        ((dask_X, None), "the target y is None"),
        ((dask_X[:, 0], y), "it has 1 dimensions"),
        ((dask_X[:0], y[:0]), "X has no rows"),
        ((partitioned(table(X, note="1")), y), "column 'note' holds str"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        Objective(*arguments[:2], sample_weight=(*arguments, None)[2])


def test_a_pass_is_one_task_on_each_worker_and_moves_no_rows(client):
    rows = source(da.ones((80_000, 5), chunks=(10_000, 5)), da.ones(80_000, chunks=10_000))
    rows = rows.rows(Numbers())

    def received(dask_worker):
        return dask_worker.state.transfer_incoming_count_total

    before = client.run(received)
    with get_task_stream(client) as tasks:
        seen = rows.reduce(lambda block: {(os.getpid(), thread_count())}, operator.or_)
    assert seen == {(pid, 1) for pid in client.run(os.getpid).values()}
    assert len(tasks.data) == 2
    assert client.run(received) == before


def test_workers_forget_the_rows_with_their_objective(client):
    Objective(dask_X, y)
    deadline = time.monotonic() + 30
    while any(client.has_what().values()):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_sgd_is_refused():
    with pytest.raises(ValueError, match=r"'sgd' cannot run on Dask data: each of its steps"):
        LinearClassifier(solver="sgd").fit(dask_X, y)
