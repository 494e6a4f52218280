"""What `to_sklearn` gives predicts as the model does: in scikit-learn alone, and through ONNX."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from onnxruntime import InferenceSession
from scipy import sparse
from skl2onnx import to_onnx
from sklearn.exceptions import NotFittedError

from wdbc_gd import (
    LinearClassifier,
    LinearClassifierCV,
    LinearRegressor,
    LinearRegressorCV,
    linear_model,
    load_model,
    save_model,
)
from wdbc_gd.cli import main
from wdbc_kernels import tweedie

pytestmark = pytest.mark.filterwarnings("ignore:.*(not seen in training|the best alpha)")

_rng = np.random.default_rng(0)
X, CODES = _rng.standard_normal((120, 3)), _rng.choice(4, 120, p=[0.5, 0.25, 0.15, 0.1])
SEVERAL = X @ _rng.standard_normal((3, 3)) / 2 + _rng.standard_normal((120, 3))
SEVERAL += np.outer(CODES, [0.7, 0.3, 0])
ONE, COUNTS, SHARES = SEVERAL[:, 0], np.exp(SEVERAL / 2).round(), 1 / (1 + np.exp(SEVERAL))
TWO, THREE = np.where(ONE > 0.5, "yes", "no"), SEVERAL.argmax(axis=1)
TOWNS = np.array(["Lyon", "None", "Paris", None])
FRAME = pd.DataFrame({"age": np.where(X[:, 1] > 1, np.nan, X[:, 0] + 3), "town": TOWNS[CODES]})
FRAME = FRAME.assign(size=X[:, 2], rooms=pd.Categorical(_rng.choice([1, 2, 10], 120)))
LATER = FRAME.replace({"town": {"Lyon": "Nice"}}).assign(rooms=_rng.choice([1, 2, 3, 10], 120))

MODELS = {
    "two classes": (LinearClassifier(), TWO),
    "softmax": (LinearClassifier("softmax"), THREE),
    "against the rest": (LinearClassifier(), THREE),
    "binomial classes": (LinearClassifier("binomial"), TWO),
    "hinge": (LinearClassifier("squared_hinge"), THREE),
    "classifier cv": (LinearClassifierCV(alphas=2, cv=2), TWO),
    "least squares": (LinearRegressor(), ONE),
    "targets": (LinearRegressor(alpha=0.1), SEVERAL),
    "regressor cv": (LinearRegressorCV(alphas=2, cv=2), ONE),
    "poisson": (LinearRegressor("poisson"), COUNTS[:, 0]),
    "poisson targets": (LinearRegressor("poisson"), COUNTS),
    "gamma": (LinearRegressor("gamma"), COUNTS[:, 0] + 1),
    "tweedie": (LinearRegressor(tweedie(power=1.2)), COUNTS[:, 0]),
    "negative binomial": (LinearRegressor("negative_binomial"), COUNTS[:, 0]),
    "shares": (LinearRegressor("binomial"), SHARES[:, 0]),
    "probit shares": (LinearRegressor("probit"), SHARES),
}


class WithoutUs(pickle.Unpickler):
    def find_class(self, module, name):
        package = module.partition(".")[0].replace("_loss", "sklearn")  # its name before 1.9
        assert package in ("sklearn", "numpy", "scipy", "pandas", "builtins")
        return super().find_class(module, name)


def assert_exports(model, *tables):
    exported = WithoutUs(io.BytesIO(pickle.dumps(model.to_sklearn()))).load()
    assert hasattr(exported, "predict_proba") == hasattr(model, "predict_proba")
    for method in "predict", "predict_proba", "decision_function":
        for table in tables if hasattr(model, method) else ():
            found, expected = getattr(exported, method)(table), getattr(model, method)(table)
            is_text = expected.dtype.kind == "U"
            assert np.all(found == (expected if is_text else pytest.approx(expected, rel=1e-9)))


def fitted(name, X):
    model, y = MODELS[name]
    filled = {"missing": "mean" if X is FRAME else None, "backend": "numpy"}
    return type(model)(**model.get_params() | filled).fit(X, y)


@pytest.mark.filterwarnings("error:.*feature names")
@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model(name):
    assert_exports(fitted(name, X), X, sparse.csr_array(X))
    assert_exports(fitted(name, named := FRAME[["size"]]), named)
    assert_exports(fitted(name, FRAME), FRAME, LATER, LATER.assign(extra="x").iloc[:, ::-1])


@pytest.mark.parametrize("name", linear_model.__all__)
def test_scikit_learns_namesakes(name):
    settings = {"alphas": [0.1, 0.01], "cv": 2} if name.endswith("CV") else {}
    model = getattr(linear_model, name)(**settings, backend="numpy").fit(X, THREE + 1)
    assert_exports(model, X)
    assert type(exported := model.to_sklearn()).__name__ == name
    assert exported.get_params() | {"backend": "numpy"} == model.get_params()
    assert not np.shares_memory(exported.coef_, model.coef_)


def through_onnx(model, table):
    """The probabilities or the predictions, from float32."""
    exported = model.to_sklearn()
    if isinstance(table, pd.DataFrame):
        table = table.astype({"age": np.float32, "size": np.float32, "town": object})
        feed = {name: table.fillna({"town": ""})[[name]].to_numpy() for name in table}
    else:
        feed = {"X": (table := table.astype(np.float32))}
    graph = to_onnx(
        exported, table[:1], options={"zipmap": False} if is_of_classes(model) else None
    )
    return InferenceSession(graph.SerializeToString()).run(None, feed)[-1].squeeze()


def is_of_classes(model):
    return hasattr(model, "predict_proba")


@pytest.mark.parametrize("tables", [(X, X), (FRAME, LATER)], ids=["array", "frame"])
@pytest.mark.parametrize(
    "name", ["two classes", "softmax", "against the rest", "poisson", "poisson targets", "targets"]
)
def test_onnxruntime_agrees(name, tables):
    model, later = fitted(name, tables[0]), tables[1]
    expected = model.predict_proba(later) if is_of_classes(model) else model.predict(later)
    assert through_onnx(model, later) == pytest.approx(expected, rel=1e-6, abs=1e-5)


def category(values):
    return pd.Categorical(np.array(values, object)[CODES])


COLUMNS = {
    "text with NA": pd.array(TOWNS[CODES], "string"),
    "objects with None": pd.Series(TOWNS[CODES], dtype=object),
    "a declared level without rows": category(list("abcd")).add_categories("e"),
    "integers": category([3, 10, -2, None]),
    "digits": category(["3", "10", "2", None]),
    "fractions": pd.Categorical(np.float32([0.1, 2.5, 3, np.nan])[CODES]),
    "leading zeros": category(["01", "02", "10", None]),
    "versions": category(["1.1", "1.10", "2", "3"]),
    "mixed": pd.Series(np.array([1, "a", "b", "c"], object)[CODES]),
    "truths": category([True, False, False, None]),
    "truths without gaps": pd.Categorical(CODES > 0),
    "intervals": pd.cut(CODES, [-1, 0, 1, 2]),
    "periods": pd.Categorical(pd.period_range("2020", periods=4, freq="Q")[CODES]),
    "dates": category(pd.date_range("2020", periods=4).date),
    "truths as text": np.array(["true", "false", "false", "true"])[CODES],
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_levels_of_every_type(kind):
    frame = pd.DataFrame({"x": X[:, 0], "kind": COLUMNS[kind]})
    known = CODES != 1
    model = LinearRegressor(alpha=0.01).fit(frame[known], ONE[known])
    assert_exports(model, frame)
    assert_exports(model.fit(frame, ONE, sample_weight=1 + CODES), frame)


def test_a_pipeline_that_is_fitted_again_finds_the_levels():
    table = FRAME[["size", "town"]]
    model = LinearRegressor().fit(table, ONE)
    assert model.to_sklearn().fit(table, ONE).predict(table) == pytest.approx(model.predict(table))


def test_other_tables():
    table = pl.from_pandas(FRAME.drop(columns="rooms"))
    assert_exports(LinearRegressor(missing="mean").fit(table, ONE), table)
    for table in FRAME[["size", "town"]].to_numpy(), FRAME[["size", "age"]].to_numpy():
        assert_exports(LinearRegressor(missing="mean").fit(table, ONE), table)
    assert_exports(LinearRegressor().fit(FRAME[["town"]], ONE), LATER[["town"]])


@pytest.mark.filterwarnings("ignore:.*separable")
def test_a_separated_level_stays_out_of_an_unseen_ones_effect():
    y = (TWO == "yes") | (CODES == 2)
    assert_exports(LinearClassifier(alpha=0, missing="mean").fit(FRAME, y), LATER)


def test_a_score_of_zero_is_the_second_class():
    assert_exports(LinearClassifier(fit_intercept=False).fit(X, TWO), np.zeros((1, 3)))


def test_models_from_files(tmp_path):
    save_model(fitted("softmax", FRAME), path := tmp_path / "model.json")
    assert_exports(load_model(path), LATER)
    table = FRAME.assign(y=ONE, town=np.array(["Lyon", "LYON", "Paris", "?"])[CODES])
    table.to_csv(data := tmp_path / "table.csv", index=False)
    options = ["--target", "y", "--missing", "mean", "--categorical", "rooms", "--model", str(path)]
    with pytest.raises(SystemExit, match="0"):
        main(["train", str(data), *options])
    assert_exports(load_model(path), pd.read_csv(data))


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (LinearRegressor(), (X, ONE, X[:, 0]), "with an offset"),
        (LinearRegressor("cloglog"), (X, SHARES, None), "cloglog link"),
        (LinearClassifier("probit"), (X, TWO, None), "probit link"),
        (LinearRegressor(), ([f"${k}.50" for k in CODES], ONE, None), r"'a' has numbers .* '\$'"),
        (LinearRegressor(), (pd.Categorical(pd.to_datetime(CODES)), ONE, None), "'a' has times"),
        (LinearRegressor(), (pd.Categorical(pd.to_timedelta(CODES)), ONE, None), "'a' has times"),
        (LinearRegressor(), (pd.Categorical(CODES + 2**60), ONE, None), "'a' has codes"),
    ],
)
def test_refusals_give_the_reason(model, given, message):
    table, y, offset = given
    with pytest.raises(NotFittedError):
        model.to_sklearn()
    model.set_params(backend="numpy")
    model.fit(table if table is X else pd.DataFrame({"a": table}), y, offset=offset)
    with pytest.raises(ValueError, match=message):
        model.to_sklearn()
