"""What each kind of column becomes, in a frame and in a file."""

import datetime
import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.utils import get_tags

from tests.io.support import rows_of, run, train, training_data
from wdbc_gd import LinearClassifier, LinearRegressor, least_squares, load_model, save_model, stream
from wdbc_gd.design.cells import Coded
from wdbc_gd.design.frame import Frame

pytestmark = pytest.mark.filterwarnings("error")

DAYS = pd.to_datetime(["2021-05-01", "2021-06-01", "2021-07-01"])


def fitted(column, frame=pd.DataFrame, **settings):
    """A model whose prediction for the column's nth cell is n²."""
    y = np.arange(len(column)) ** 2.0
    return LinearRegressor(backend="numpy", **settings).fit(frame({"it": column}), y)


def from_file(write, cells, **options):
    rows = pd.DataFrame({"it": cells, "y": np.arange(len(cells)) / 3})
    return training_data(write(rows.to_csv(index=False)), **options)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (["007", "012", "300"], [7, 12, 300]),
        (["007", "012", "300"], ["7", "12.0", "300"]),
        (pd.Categorical([7, 12, 300]), ["007", "012", " 300"]),
        (pd.Categorical(["0.50", "1.25", "2"]), [0.5, 1.25, 2.0]),
        (pd.Categorical([0, 1]), [False, True]),
        (pd.Categorical([False, True]), [0.0, 1.0]),
        (pd.Categorical([False, True]), ["FALSE", "True"]),
        (pd.Categorical(DAYS.as_unit("ms")), DAYS.as_unit("ns")),
        (pd.Categorical(DAYS), ["2021-05-01", "2021-06-01T00:00", "2021-07-01 00:00:00"]),
        (pd.Categorical(DAYS.tz_localize("UTC")), DAYS.tz_localize("UTC").tz_convert("+02:00")),
        (pd.Categorical((DAYS - DAYS[0]).as_unit("s")), (DAYS - DAYS[0]).as_unit("ns")),
        (pd.Categorical(DAYS.to_period("M")), ["2021-05", "2021-06", "2021-07"]),
    ],
)
def test_a_level_in_another_type_is_that_level(trained, given):
    found = fitted(trained).predict(pd.DataFrame({"it": given}))
    assert_allclose(found, np.arange(len(given)) ** 2, atol=1e-9)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (["1", "01", "2"], [1]),
        (pd.Categorical(["1.1", "1.2"]), ["1.10"]),
        (["red", "blue"], [0]),
        (["red", "blue"], DAYS),
        (pd.Categorical(DAYS), [20210501]),
        (["2021-05-01", "2021-06-01"], ["5/1/2021"]),
        (["1.5.2021", "1.6.2021"], ["2021-05-01"]),
        (["$1", "$2.5", "$4"], ["€1"]),
        ([1, 2, 4], ["1%"]),
    ],
)
def test_a_value_that_is_in_doubt_is_refused(trained, given):
    with pytest.raises(ValueError, match="column 'it'"):
        fitted(trained).predict(pd.DataFrame({"it": given}))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,200", "-$3", "($4)"], [1200, -3, -4]),
        (["1.200,5 €", "3,25 €", "-4 €"], [1200.5, 3.25, -4]),
        (["12.5%", "100 %", "-1%"], [0.125, 1, -0.01]),
        (["1", "?", "5"], [1, 3, 5]),
        (["1.5", "#DIV/0!", " 2.5e0"], [1.5, 2, 2.5]),
    ],
)
def test_text_that_holds_numbers(write, cells, numbers):
    assert rows_of(from_file(write, cells, missing="mean").training.X) == [[x] for x in numbers]
    for frame in pd.DataFrame, pl.DataFrame, pa.table:
        model = fitted(cells, frame, missing="mean")
        assert_allclose([*model.coef_, model.intercept_], np.polyfit(numbers, [0, 1, 4], 1))
        for at, cell in enumerate(cells):  # alone, a cell may not show what its marks mean
            assert model.predict(frame({"it": [cell]})) == pytest.approx(
                numbers[at] * model.coef_ + model.intercept_
            )


@pytest.mark.parametrize(
    "cells",
    [
        ["0123", "4567", "8900"],
        ["0123", "4567", "K1A"],
        ["01.05.2021", "02.05.2021", "03.05.2021"],
        ["1.2.3", "1.2.4", "10.0.1"],
    ],
)
def test_text_that_only_looks_like_numbers(write, cells):
    assert from_file(write, cells * 2).schema.features[0].categories == cells
    assert fitted(cells).coefficients().level.tolist() == cells


def test_a_leading_zero_counts_however_late_it_comes(write):
    levels = from_file(write, ["7", "85"] * 500 + ["012"]).schema.features[0].categories
    assert levels == ["7", "012", "85"]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["3", "1", "2"], "whole numbers.*convert quantities.*Categorical"),
        ([*map(str, np.arange(30) / 4), "n.a."], "in row 30 .*'n.a.' is not a number"),
        (["1.5", "NA", "2"], "NaN, in row 1.*missing='mean'"),
        (["1,234", "2,345", "900"], "decimals or thousands"),
        (list(DAYS.date), "holds (date|object)"),
        ([datetime.timedelta(days) for days in range(3)], "holds (timedelta|duration)"),
        ([[1], [2], [3]], "holds .*list"),
    ],
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frames_column_that_is_refused_is_named(column, message, frame):
    with pytest.raises(ValueError, match=f"(?=.*'it').*{message}"):
        fitted(column, frame)


def test_a_files_codes_that_differ_in_case_need_a_word(write):
    for codes in ["B", "b"], ["AABB", "AaBb"]:
        with pytest.raises(ValueError, match=r"\(it\).*only in case.*--categorical it"):
            from_file(write, codes * 3)
        assert (
            from_file(write, codes * 3, categorical=["it"]).schema.features[0].categories == codes
        )
    words = from_file(write, ["Lyon", "LYON", "Lyon", "no", "No", "no"]).schema.features[0]
    assert words.categories == ["Lyon", "no"]


@pytest.mark.parametrize(("mark", "first"), [(",", 1250), (".", 1.25)])
def test_decimal_settles_what_a_point_marks(write, mark, first):
    data = training_data(write("a;y\n1.250;1\n900;2\n2.000;4\n"), decimal=mark)
    assert rows_of(data.training.X)[:2] == [[first], [900]]


@pytest.mark.parametrize("labels", [["007", "010"], ["2.5", "2.50"], ["0.5", "1.5"], ["-1", "1"]])
def test_labels_keep_their_spelling(write, tmp_path, labels):
    path, model = write("a,y\n" + "u,{}\nv,{}\n".format(*labels) * 3), tmp_path / "m.json"
    train(path, "--target", "y", "--model", model)
    assert [row[0] for row in run("predict", model, path).rows[1:3]] == labels
    assert run("evaluate", model, path, "--json").json["wrong"] == 0


@pytest.mark.parametrize("partitioned", [[], ["code", "month"]])
def test_parquet_keeps_codes_as_codes(tmp_path, partitioned):
    rows = pd.DataFrame({"code": ["01", "02"] * 6, "month": pd.Categorical([1, 2, 3] * 4)})
    path, names = tmp_path / "t", ["code_01", "code_02", "month_1", "month_2", "month_3"]
    rows.assign(y=np.arange(12.0)).to_parquet(path, partition_cols=partitioned or None)
    assert training_data(path).schema.encoded_names() == names
    model = LinearRegressor(backend="numpy").fit(stream(path, target="y"))
    assert list(model.coefficients().index) == names


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_fit_and_train_make_one_model(tmp_path, form):
    warnings.filterwarnings("always", ".*not seen")
    random, rows = np.random.default_rng(0), 90
    X = pd.DataFrame(
        {
            "age": np.where(np.arange(rows) % 7, random.uniform(20, 60, rows), np.nan),
            "town": random.choice(np.array(["Lyon", "Nice", None]), rows, p=[0.6, 0.3, 0.1]),
            "zip": random.choice(["0123", "4567"], rows),
            "owner": random.random(rows) < 0.3,
            "price": [f"${each:,.2f}" for each in random.uniform(10, 5000, rows)],
        }
    )
    y, weights = random.normal(size=rows), random.uniform(0, 3, rows)
    later = X.assign(town=X.town.mask(X.owner, "Metz"), zip=X.zip.astype(int))
    getattr(X.assign(y=y, w=weights), f"to_{form}")(tmp_path / "t", index=False)
    later.to_csv(tmp_path / "later", index=False)
    options = "--target y --weight w --alpha 0.1 --no-standardize --missing mean --model"
    train(tmp_path / "t", *options.split(), tmp_path / "trained")
    model = LinearRegressor(alpha=0.1, missing="mean", backend="numpy").fit(X, y, weights)
    save_model(model, tmp_path / "fitted")
    pd.testing.assert_frame_equal(
        load_model(tmp_path / "trained").coefficients(), model.coefficients()
    )
    with pytest.warns(UserWarning, match="'Metz'"):
        expected = model.predict(later)
    for name in "trained", "fitted":
        with pytest.warns(UserWarning, match="'Metz'"):
            assert_allclose(load_model(tmp_path / name).predict(later), expected)
        printed, warned = run("predict", tmp_path / name, tmp_path / "later")
        assert warned.count("'Metz' was not seen") == 1
        assert_allclose(pd.read_csv(io.StringIO(printed)).prediction, expected)


@pytest.mark.parametrize("last", [[0.0, 1, 0, 1, 1, 1], [*"uvuvvv"]])
def test_columns_with_integer_labels_are_found_by_them(last):
    X = pd.DataFrame({5: [1.0, 2, 4, 3, 9, 0], 1: [7.0, 1, 1, 3, 2, 8], 2: last})
    model = LinearRegressor(backend="numpy").fit(X, X[5])
    for rows in X[[1, 5, 2]], X.to_numpy():
        assert_allclose(model.predict(rows), X[5], atol=1e-9)


def test_an_array_of_objects_is_a_table_as_the_tags_say():
    X, model = np.array([[1.5, "u"], [2, "v"], [4, "u"]], object), LinearClassifier(backend="numpy")
    assert model.fit(X, [0, 1, 0]).coef_.shape == (1, 3)
    assert get_tags(model).input_tags.string
    assert get_tags(model).input_tags.categorical


def test_polars_widest_integers_and_lazy_frames():
    assert fitted(pl.Series([0, 2, 8], dtype=pl.Int128), pl.DataFrame).coef_ == pytest.approx(0.5)
    with pytest.raises(TypeError, match="collect"):
        fitted([0, 2, 8], pl.LazyFrame)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_date_is_refused_where_only_numbers_are_taken(frame):
    dates = frame({"it": DAYS.to_numpy()})
    for call in fitted([1, 2, 4]).predict, lambda X: least_squares(X, [1, 2, 3]):
        with pytest.raises(ValueError, match="column 'it' of X holds"):
            call(dates)


@pytest.mark.parametrize("rows", [5, 4001])
def test_levels_are_counted(rows):
    codes = np.random.default_rng(0).choice(3, rows, p=[0.7, 0.2, 0.1]).astype(np.int8)
    for own in codes, codes[::-1], codes - 1:
        expected = [np.count_nonzero(own == code) for code in (0, 1, 2, -1)]
        assert Coded(own, pa.array([*"abc"])).counts().tolist() == expected


def test_a_sparse_vector_is_not_a_row():
    with pytest.raises(ValueError, match="2-D"):
        LinearRegressor(backend="numpy").fit(np.eye(3), [1, 2, 3]).predict(
            sparse.coo_array([1, 0, 0])
        )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("extra", [{}, {"kind": [*"uvuv"]}])
def test_numbers_are_not_read_a_column_at_a_time_to_predict(frame, extra, monkeypatch):
    X = frame({"a": [1.0, 2, 4, 0], "b": [3, 1, 1, 2], **extra})
    model, read = LinearRegressor(backend="numpy").fit(X, X["a"]), set()
    stored = Frame.stored
    monkeypatch.setattr(Frame, "stored", lambda table, at: read.add(at) or stored(table, at))
    monkeypatch.setattr("wdbc_gd.estimators.inputs.validate_data", None)
    assert model.predict(X[2:3]) == pytest.approx([4])
    assert read <= {2}
