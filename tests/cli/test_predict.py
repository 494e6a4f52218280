import errno
import math

import pandas as pd
import pytest

from tests.io.support import SAMPLE_MODEL, error_line, run, train, xlsx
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


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.TSV", lambda path: pd.read_csv(path, sep="\t", dtype={"ID": str})),
        ("out.csv.xz", lambda path: pd.read_csv(path, compression="xz", dtype={"ID": str})),
        ("out.txt", lambda path: pd.read_csv(path, dtype={"ID": str})),
        ("out.parquet", pd.read_parquet),
    ],
)
def test_the_outputs_name_gives_its_format(tmp_path, name, read):
    (tmp_path / "t.csv").write_text(ROWS.replace("007,2", "007,"), encoding="utf-8")
    run("predict", SAMPLE_MODEL, "t.csv", "--missing", "drop", "--output", name)
    assert read(name).fillna({"prediction": "", "probability": 0}).to_dict("list") == {
        "ID": ["007", "é8"],
        "prediction": ["", "yes"],
        "probability": [0, pytest.approx(1 / (1 + math.exp(-2)))],
    }


@pytest.mark.parametrize("name", ["out.xlsx", "out.npy", "out.json.gz", "out.parquet.gz"])
def test_a_format_that_is_not_written_is_refused(tmp_path, name):
    outcome = run("predict", SAMPLE_MODEL, "t.csv", "--output", name, status=2)
    assert ".csv, .tsv or .parquet" in error_line(outcome)
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failed_write_names_its_file_and_leaves_no_draft(tmp_path, monkeypatch, name):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    outcome = run("predict", SAMPLE_MODEL, "t.csv", "--output", name, status=2)
    assert error_line(outcome) == f"error: {name}: No space left on device"
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_the_input_is_never_the_output(tmp_path):
    outcome = run("predict", SAMPLE_MODEL, "t.csv", "--output", tmp_path / "t.csv", status=2)
    assert "would replace t.csv" in error_line(outcome)
    assert (tmp_path / "t.csv").read_text(encoding="utf-8") == ROWS


@pytest.mark.parametrize("output", ["parts/a/0.parquet", "parts/new.csv", "door/a/new.pq", "link"])
def test_nothing_is_written_among_an_inputs_parts(tmp_path, output):
    (tmp_path / "parts/a").mkdir(parents=True)
    pd.read_csv("t.csv").to_parquet(part := tmp_path / "parts/a/0.parquet")
    (tmp_path / "door").symlink_to("parts")
    (tmp_path / "link").symlink_to(part)
    before = part.read_bytes()
    for command in ["predict", SAMPLE_MODEL, "parts", "--output"], ["train", "parts", "--model"]:
        assert "lies in parts" in error_line(run(*command, output, status=2))
    assert (list(tmp_path.glob("parts/**/*.*")), part.read_bytes()) == ([part], before)


@pytest.mark.parametrize(
    "content",
    [
        "size,town\n,\n2,Lyon\n , \n4,Málaga\n,\n",
        'size, "town"\n,\n2, "Lyon"\n,\n\n4, "Málaga"\n,\n\n',
        xlsx(data=[["size", "town"], [], [2, "Lyon"], [], [4, "Málaga"], [" "]]),
    ],
    ids=["regular", "irregular", "xlsx"],
)
def test_a_row_of_empty_cells_keeps_its_line(write, content):
    rows = run("predict", SAMPLE_MODEL, write(content)).rows[1:]
    assert [row[0] for row in rows] == ["", "no", "", "yes", ""]


def test_an_empty_line_is_a_row_of_a_table_of_one_column(write):
    train(write("a,y\n1,2\n2,4\n4,8\n"), "--target", "y", "--model", "m.json")
    rows = run("predict", "m.json", write('a\n3\n\n5\n""\n\n')).rows[1:]
    assert [cell and round(float(cell)) for (cell,) in rows] == [6, "", 10, ""]


def test_a_model_from_python_is_told_its_offset():
    frame = pd.DataFrame({"a": [1.0, 2, 4], "known": [5.0, 0, 1]})
    model = LinearRegressor(backend="numpy")
    save_model(model.fit(frame[["a"]], 2 * frame.a + frame.known, offset=frame.known), "m.json")
    frame.to_csv("t.csv", index=False)
    assert "--offset COLUMN" in error_line(run("predict", "m.json", "t.csv", status=2))
    for offset, expected in ("known", [7, 4, 9]), ("0", [2, 4, 8]):
        rows = run("predict", "m.json", "t.csv", "--offset", offset).rows[1:]
        assert [float(cell) for (cell,) in rows] == pytest.approx(expected)
