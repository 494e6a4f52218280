import subprocess
import sys

import pytest

from wdbc_gd.io.names import FEATURES
from wdbc_gd.lab._reading import read_lab_file

from .support import DATA, kaggle_form, training_data

TEXT = (DATA / "train.data").read_text()
ROWS = [line.split(",") for line in TEXT.splitlines()]
FORMS = {
    "as handed out": TEXT,
    "Kaggle": kaggle_form(TEXT),
    "Excel": "\ufeff" + TEXT.replace(",", ";").replace(".", ",").replace("\n", ";\r\n"),
    "lower case": TEXT.lower(),
    "columns reversed": "\n".join(
        ",".join(reversed(row)) for row in [["id", "diagnosis", *FEATURES], *ROWS]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_labelled_numbers(write, form):
    A, b = read_lab_file(write(FORMS[form]))
    assert A.to_numpy().tolist() == [[float(cell) for cell in row[2:]] for row in ROWS]
    assert b.tolist() == [1.0 if row[1] == "M" else -1.0 for row in ROWS]
    assert A.index.tolist() == b.index.tolist() == [int(row[0]) for row in ROWS]
    labels = ["radius (mean)", "concave points (stderr)", "fractal dimension (worst)"]
    assert A.loc[842302, labels].tolist() == [17.99, 0.01587, 0.1189]


@pytest.mark.parametrize("read", [read_lab_file, lambda path: training_data(path, target=None)])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("842517,M", "842517,N", "line 2, column 2.*'N' is neither M nor B"),
        ("M,20.57", "M,?", r"line 2, column 3 \(radius \(mean\)\): the value is missing"),
        ("M,17.99", "M,17.9g", "line 1, column 3.*'17.9g' is not a number"),
    ],
)
def test_a_slip_is_located(write, read, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(write(TEXT.replace(old, new)))


def test_an_empty_last_column_is_a_missing_measurement(write):
    with pytest.raises(ValueError, match=r"line 1, column 32.*missing"):
        read_lab_file(write("".join(",".join(row[:-1]) + ",\n" for row in ROWS)))


def test_another_table_is_refused(write):
    with pytest.raises(ValueError, match=r"not in the lab's format.*3 columns"):
        read_lab_file(write("1,M,3\n2,B,4\n"))


def test_reading_imports_nothing_heavy(write):
    program = (
        "import sys; from wdbc_gd.lab._reading import read_lab_file\n"
        "for path in sys.argv[1:]: read_lab_file(path)\n"
        "print(*sys.modules)"
    )
    paths = [write(text, form) for form, text in FORMS.items()]
    loaded = subprocess.check_output([sys.executable, "-c", program, *paths], text=True).split()
    assert not {"sklearn", "scipy", "python_calamine", "matplotlib"} & set(loaded)
