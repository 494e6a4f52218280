import math

import pandas as pd
import pytest

from tests.io.support import SAMPLE_MODEL, error_line, run, train
from wdbc_gd import LinearRegressor, save_model

ROWS = "Town,note,ID,size\nLyon,x,007,2\nmálaga,x,é8,4\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(ROWS, encoding="utf-8")


def test_each_row_gets_its_id_its_label_and_a_probability(tmp_path):
    header, *rows = (outcome := run("predict", SAMPLE_MODEL, "t.csv")).rows
    assert header == ["ID", "prediction", "probability"]
    assert [row[:2] for row in rows] == [["007", "no"], ["é8", "yes"]]
    expected = [1 / (1 + math.exp(1)), 1 / (1 + math.exp(-2))]
    assert [float(row[2]) for row in rows] == pytest.approx(expected)
    assert run("predict", SAMPLE_MODEL, "t.csv", "--output", "out.csv").out == ""
    assert (tmp_path / "out.csv").read_bytes() == outcome.out.encode()


def test_a_row_with_a_gap_keeps_its_line(tmp_path):
    (tmp_path / "t.csv").write_text(ROWS.replace("007,2", "007,"), encoding="utf-8")
    dropped = run("predict", SAMPLE_MODEL, "t.csv", "--missing", "drop").rows
    assert (dropped[1], dropped[2][:2]) == (["007", "", ""], ["é8", "yes"])
    filled = run("predict", SAMPLE_MODEL, "t.csv", "--missing", "mean").rows
    assert float(filled[1][2]) == pytest.approx(1 / (1 + math.exp(1)))


def test_a_loss_without_probabilities_gives_a_score_for_each_class(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,y\n" + "0,0,2\n0,1,4\n1,0,8\n" * 3)
    options = "--target y --task classification --loss squared_hinge --model m.json"
    train("t.csv", *options.split())
    header, *rows = run("predict", "m.json", "t.csv").rows
    assert header == ["prediction", "score_2", "score_4", "score_8"]
    assert [row[0] for row in rows] == ["2", "4", "8"] * 3


def test_a_model_from_python_reads_true_and_false_as_numbers():
    frame = pd.DataFrame({"a": [1.0, 2, 3, 5], "flag": [True, False, False, True]})
    save_model(LinearRegressor(backend="numpy").fit(frame, frame.a + 10 * frame.flag), "m.json")
    for save in (frame.to_csv, frame.to_parquet):
        save("rows", index=False)
        rows = run("predict", "m.json", "rows").rows[1:]
        assert [float(cell) for (cell,) in rows] == pytest.approx([11, 2, 3, 15])


def test_text_that_a_spreadsheet_would_run_stays_text():
    ids = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1+1", "a\r=1+1", "-5", "b"]
    frame = pd.DataFrame({"=key": ids, "a": range(8), "y": ["=low"] * 4 + ["@high"] * 4})
    frame.to_parquet("t.parquet")
    train("t.parquet", "--target", "y", "--id", "1", "--model", "m.json")
    keys, labels, _ = zip(*run("predict", "m.json", "t.parquet").rows, strict=True)
    assert keys == ("'=key", "'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "'=1+1", "a\n=1+1", "-5", "b")
    assert labels[1:] == ("'=low",) * 4 + ("'@high",) * 4


def test_the_input_is_never_the_output(tmp_path):
    outcome = run("predict", SAMPLE_MODEL, "t.csv", "--output", tmp_path / "t.csv", status=2)
    assert "would replace t.csv" in error_line(outcome)
    assert (tmp_path / "t.csv").read_text(encoding="utf-8") == ROWS
