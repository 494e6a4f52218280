"""`score` on rows that are not in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from wdbc_gd import LinearClassifier, LinearRegressor, stream

NAMES = ["a", "b"]
rng = np.random.default_rng(0)
table = pd.DataFrame(rng.standard_normal((300, 2)), columns=NAMES)
table["amount"] = table.a - table.b + rng.normal(0, 0.5, 300)
table["label"] = np.where(table.amount > 0, "up", "down")
table["w"], table["key"] = rng.random(300), rng.integers(0, 50, 300)


@pytest.fixture(params=["label", "amount"])
def scored(request):
    """A model, its target, and its weighted score."""
    y = table[request.param]
    kind = LinearClassifier if y.name == "label" else LinearRegressor
    model = kind().fit(table[NAMES], y)
    predicted = model.predict(table[NAMES])
    if y.name == "label":
        return model, y.name, np.average(predicted == y, weights=table.w)
    spread = (y - np.average(y, weights=table.w)) ** 2
    return model, y.name, 1 - (table.w @ (predicted - y) ** 2) / (table.w @ spread)


STEPS = {
    "shuffle": lambda frame: frame.shuffle("key"),
    "merge": lambda frame: frame.merge(dd.from_dict({"key": range(50)}, 3), on="key"),
    "random order": lambda frame: frame.map_partitions(lambda part: part.sample(frac=1)),
    "empty parts": lambda frame: dd.concat([frame[frame.w < 0], frame]),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("on_cluster", [False, True])
def test_dask_rows_stay_paired(scored, step, on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    model, target, expected = scored
    frame = STEPS[step](dd.from_pandas(table, npartitions=4))
    assert model.score(frame[NAMES], frame[target], frame.w) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names", "ignore:Dask currently")
def test_dask_chunks_of_unknown_size(scored):
    model, target, expected = scored
    frame = dd.from_pandas(table, npartitions=4)
    found = model.score(frame[NAMES].values, frame[target].values, table.w)
    assert found == pytest.approx(expected)


def test_a_stream_has_its_own_y_and_weights(scored, tmp_path):
    model, target, expected = scored
    table.to_parquet(path := tmp_path / "table.parquet")
    own = stream(path, target=target, weight="w", columns=NAMES)
    assert model.score(own) == pytest.approx(expected)
    assert model.score(own, table[target], table.w) == pytest.approx(expected)
    with pytest.raises(ValueError, match="score needs y"):
        model.score(stream(path, columns=NAMES))
