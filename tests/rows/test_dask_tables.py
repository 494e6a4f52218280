"""Levels and offsets on a cluster, whose workers each see some of the rows."""

import dask.dataframe as dd
from numpy.testing import assert_allclose

from tests.tables.test_blocks import FEATURES, MEANS, OFFSET, TABLE
from wdbc_gd import LinearRegressor


def test_shuffled_rows_keep_their_levels_and_offsets(client):
    frame = dd.from_pandas(TABLE, npartitions=4).shuffle("town")
    model = LinearRegressor("poisson", tol=1e-12, backend="numpy")
    model.fit(frame[FEATURES], frame.claims, frame.weight, offset=frame.offset)
    assert_allclose(model.predict(TABLE, offset=OFFSET), MEANS, rtol=1e-5)
