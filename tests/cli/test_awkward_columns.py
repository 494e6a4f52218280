"""Codes, names and gaps: what `train` says of them, and the options that it offers."""

import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from tests.io.support import error_line, run, train
from wdbc_gd import load_model

ROWS = np.arange(60)
PASSENGERS = pd.DataFrame(
    {
        "Full name": [f"Person {chr(65 + n % 26)}{n}" for n in ROWS],
        "Age": np.where(ROWS % 9 == 4, np.nan, 20 + ROWS % 31),
        "Ticket": [f"{'QX ' if n % 5 == 3 else ''}{1000 + n // 2}" for n in ROWS],
        "Port": np.where(ROWS == 7, None, np.where(ROWS % 3, "S", "C")),
        "y": ROWS % 2,
    }
)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(path, *options):
    return error_line(train(path, "--target", "y", *options, status=2))


def test_one_message_has_every_problem_and_options_that_work():
    PASSENGERS.to_csv("t.csv", index=False)
    problems, options = refusal("t.csv").split("To get past all of them, add: ")
    for fact in [
        "t.csv has 3 problems",
        "line 5, column 3 (Ticket): 'QX 1001' is not a number",
        "--categorical Ticket",
        "column 1 (Full name) is text",
        "7 in Age, 1 in Port",
    ]:
        assert fact in problems
    result = train("t.csv", "--target", "y", "--json", *shlex.split(options)).json
    assert (result["rows"], set(result["left_out"])) == (60, {"Full name", "Ticket"})


def test_options_are_not_said_to_mend_what_they_cannot():
    PASSENGERS.assign(y=1).to_csv("t.csv", index=False)
    line = refusal("t.csv")
    assert "the target is 1 in every row" in line
    assert "To get past 3 of them" in line


def test_every_column_that_a_stream_cannot_take_is_listed():
    PASSENGERS.to_parquet("t.parquet")
    line = refusal("t.parquet", "--stream")
    assert line.endswith("add: --ignore 'Full name' --ignore Ticket")


def test_a_later_file_has_its_problems_listed_too(write):
    train(write("a,b,c,y\n1,2,3,4\n2,1,5,5\n3,7,1,9\n"), "--target", "y", "--model", "m.json")
    line = error_line(run("predict", "m.json", write("a,b,c\n1,x,\ny,2,3\n4,5,6\n"), status=2))
    assert all(fact in line for fact in ["3 problems", "'x' is not", "'y' is not", "is missing"])


def test_dropping_every_row_is_explained(write):
    path = write("a,lane,pool,y\n" + "1,NA,yes,5\n2,paved,NA,6\n3,NA,no,8\n")
    line = refusal(path, "--missing", "drop")
    assert "each of its 3 rows has a value missing (2 in lane, 1 in pool)" in line
    assert "--missing mean" in line


@pytest.mark.parametrize("codes", [[7, 1234567890123, 30], ["1.1", "1.10", "007"]])
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_codes_get_an_effect_each_in_training_and_later(codes, form):
    frame = pd.DataFrame({"zone": codes * 4, "y": [5, -1, 2] * 4})
    stored = frame.astype({"zone": float}) if form == "parquet" and codes[0] == 7 else frame
    getattr(stored, f"to_{form}")("t", index=False)
    train("t", "--target", "y", "--categorical", "zone", "--model", "m.json")
    assert set(load_model("m.json").feature_names_in_) == {f"zone_{code}" for code in codes}
    frame[:2].to_csv("later.csv", index=False)
    outcome = run("predict", "m.json", "later.csv")
    assert [float(cell) for (cell,) in outcome.rows[1:]] == pytest.approx([5, -1])


def test_a_target_of_codes_is_classified(write):
    path = write("a,y\n" + "1,10\n2,2\n3,1\n" * 3)
    assert train(path, "--target", "y", "--categorical", "y", "--json").json["classes"] == [
        1,
        2,
        10,
    ]


def test_the_largest_coefficients_are_ranked_whatever_the_units():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 12))).add_prefix("x")
    frame["y"] = frame @ np.arange(12.0) * -1
    frame.assign(x11=frame.x11 * 1000).to_csv("t.csv", index=False)
    effects = (np.arange(12) * frame.std(ddof=0)[:12]).nlargest(10)
    largest = train("t.csv", "--target", "y", "--json").json["largest_coefficients"]
    assert {each["feature"]: -each["standardised"] for each in largest} == pytest.approx(
        effects.to_dict()
    )
    assert [each["feature"] for each in largest] == list(effects.index)
    assert ["x11", "-0.011"] in [
        row.split()[:2] for row in train("t.csv", "--target", "y").out.split("\n")
    ]


def test_a_coefficient_names_its_class_and_its_libsvm_index(write):
    path = write("1 2:1\n2 5:1\n3 7:1\n" * 3)
    largest = train(path, "--task", "classification", "--json").json["largest_coefficients"]
    assert {(each["feature"], each["class"]) for each in largest if each["coefficient"] > 0} == {
        ("index 2", 1),
        ("index 5", 2),
        ("index 7", 3),
    }


def test_stochastic_descent_takes_levels_as_their_indicators():
    rows = PASSENGERS[["Port", "Age", "y"]].dropna()
    rows.to_csv("text.csv", index=False)
    pd.get_dummies(rows, dtype=int)[["Port_C", "Port_S", "Age", "y"]].to_csv("0_1.csv", index=False)
    options = "--target y --solver sgd --max-iter 2 --no-standardize --json"
    text, plain = (train(name, *options.split()).json for name in ("text.csv", "0_1.csv"))
    assert text["objective"] == pytest.approx(plain["objective"])


def test_a_rare_libsvm_column_is_scaled_by_the_size_of_its_entries(write, tmp_path):
    X = np.column_stack([1 + ROWS % 7, 50 * (ROWS % 15 == 0)])
    y = X @ [1, 0.1] + ROWS % 3
    lines = (f"{t} 1:{a}{f' 2:{b}' * bool(b)}\n" for t, (a, b) in zip(y, X, strict=True))
    saved = tmp_path / "model.json"
    train(write("".join(lines)), "--task", "regression", "--alpha", "1", "--model", saved)
    scales = [X[:, 0].std(), 50]
    expected = Ridge(alpha=60).fit(X / scales, y).coef_ / scales
    np.testing.assert_allclose(load_model(saved).coef_, expected, rtol=1e-8)
