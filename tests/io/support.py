import csv
import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import openpyxl
import pytest

from wdbc_gd.cli import main
from wdbc_gd.workflow.examples import Reading, read_for_training
from wdbc_kernels.storage.grouped import expanded

DATA = Path(__file__).parents[2] / "data"
SAMPLE_MODEL = Path(__file__).with_name("model_v1.json")  # every release must go on reading it


def training_data(path, target="y", task=None, holdout=None, **reading):
    return read_for_training(path, Reading(target=target, **reading), task, holdout)


def rows_of(X):
    X = expanded(X)
    return (X.toarray() if hasattr(X, "toarray") else X).tolist()


def xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def kaggle_form(text):
    """The lab's rows under Kaggle's header, which ends in a comma that the rows lack."""
    measures = ["radius", "texture", "perimeter", "area", "smoothness", "compactness", "concavity"]
    measures += ["concave points", "symmetry", "fractal_dimension"]
    names = [f"{measure}_{kind}" for kind in ("mean", "se", "worst") for measure in measures]
    return "".join(f'"{name}",' for name in ["id", "diagnosis", *names]) + "\n" + text


class Outcome(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return list(csv.reader(io.StringIO(self.out, newline="")))


def run(*arguments, status=0, encoding="utf-8"):
    """Run a command in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ending:
        main([str(each) for each in arguments])
    assert ending.value.code == status, err.getvalue()
    return Outcome(out.buffer.getvalue().decode(encoding), err.getvalue())


def train(*arguments, status=0):
    """On the backend that has nothing to compile."""
    return run("train", "--backend", "numpy", *arguments, status=status)


def error_line(outcome):
    assert outcome.err.splitlines()[-1].startswith("error: ")
    return outcome.err.splitlines()[-1]
