"""After a shuffle or a merge, each row of X meets its own targets, or the call is refused."""

import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from wdbc_gd import LinearRegressor

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.standard_normal((600, 6)), columns=[*"xabcd", "known"])
TABLE = TABLE.assign(y=3 * TABLE.x + TABLE.known, key=rng.permutation(600), shop=TABLE.index % 7)
TABLE["w"] = np.where(TABLE.shop == 0, 0.0, 1.0)
TABLE.loc[TABLE.shop == 0, "y"] = 1e3
NAMES = list("xabcd")
KEYS, SHOPS = dd.from_dict({"key": range(600)}, 3), dd.from_dict({"shop": range(7)}, 1)
STEPS = {
    "merge": lambda frame: frame.merge(KEYS, on="key"),
    "broadcast": lambda frame: frame.merge(KEYS, on="key", broadcast=True),
    "lookup": lambda frame: SHOPS.merge(frame, on="shop"),
    "long chain": lambda frame: SHOPS.merge(frame, on="shop").fillna(0).round(14).clip(-1e9) * 1,
    "shuffle": lambda frame: frame.shuffle("key"),
    "sort": lambda frame: frame.sort_values("shop"),
    "duplicates": lambda frame: frame.drop_duplicates("key"),
}
every_step = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)


def columns(frame):
    return [frame[NAMES], frame.y, frame.w, frame.known]


def arrays(frame):
    return [each.to_dask_array() for each in columns(frame)]


def assert_paired(X, y, weights, offset):
    model = LinearRegressor(backend="numpy").fit(X, y, weights, offset=offset)
    assert model.coef_ == pytest.approx([3, 0, 0, 0, 0], abs=1e-9)
    assert model.score(X, y, weights, offset=offset) == pytest.approx(1)


def late(part):
    time.sleep(0.003 * np.random.default_rng().random())  # so that tasks end in any order
    return part


@every_step
def test_arrays_from_one_frame(step):
    frame = dd.from_pandas(TABLE, 4).map_partitions(late, meta=TABLE[:0])
    assert_paired(*arrays(step(frame)))


@pytest.mark.parametrize("step", ["merge", "shuffle"])
def test_arrays_on_a_cluster(step, client):
    assert_paired(*arrays(STEPS[step](dd.from_pandas(TABLE, 4))))


def test_a_frame_with_arrays_from_it():
    frame = STEPS["merge"](dd.from_pandas(TABLE, 4))
    assert_paired(frame[NAMES], *arrays(frame)[1:])


@pytest.fixture
def stored(tmp_path):
    """Dask reads fewer columns in fewer partitions, so each array has an order of its own."""
    dd.from_pandas(TABLE, 8).to_parquet(tmp_path, write_index=False)
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        yield dd.read_parquet(tmp_path)


@pytest.mark.parametrize("step", [name for name in STEPS if name != "sort"])
def test_arrays_in_orders_of_their_own_are_refused(stored, step):
    X, y, *_ = arrays(frame := STEPS[step](stored))
    fitted = LinearRegressor().fit(TABLE[NAMES].to_numpy(), TABLE.y)
    for call in LinearRegressor().fit, fitted.score:
        with pytest.raises(ValueError, match=r"rows of X and y .* pass columns of one frame"):
            call(X, y)
    assert_paired(*columns(frame))


def test_arrays_that_were_never_reordered_may_have_any_partitions(stored):
    X, y, *rest = arrays(stored)
    assert X.numblocks[0] != y.numblocks[0]
    assert_paired(X, y, *rest)


def test_parts_of_one_array(stored):
    whole = STEPS["merge"](stored)[[*NAMES, "y", "w", "known"]].to_dask_array()
    assert_paired(whole[:, :5], whole[:, 5], whole[:, 6], whole[:, 7])


@pytest.mark.parametrize("name", ["y", "sample_weight", "offset"])
def test_a_column_that_was_computed_apart_is_refused(name):
    X, *others = columns(STEPS["merge"](dd.from_pandas(TABLE, 4)))
    given = dict(zip(["y", "sample_weight", "offset"], others, strict=True))
    with pytest.raises(ValueError, match=f"rows of X and {name} .* frame.persist"):
        LinearRegressor().fit(X, **given | {name: given[name].compute()})


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("step", ["lookup", "shuffle"])
def test_a_persisted_frame_has_one_order(stored, step, on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    frame = STEPS[step](stored).persist()
    assert_paired(*arrays(frame))
    assert_paired(frame[NAMES], frame.y.compute(), frame.w, frame.known.compute())
