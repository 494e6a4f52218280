"""`wdbc-gd lab`, `wdbc-gd backends`, and how the command starts."""

import json
import logging
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

from wdbc_gd import lab
from wdbc_gd.cli import main
from wdbc_gd.cli.console import notices
from wdbc_kernels import selector

TRAIN, VALIDATE = (str(lab.DATA / name) for name in ("train.data", "validate.data"))


@pytest.fixture
def wdbc_gd(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, checks its exit status, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(list(arguments))
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


def in_a_new_process(*arguments):
    """The top-level modules that the command imported, and its other lines on stderr."""
    command = [sys.executable, "-X", "importtime", "-m", "wdbc_gd", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imports = [line for line in lines if line.startswith("import time:")]
    modules = {line.split("|")[-1].strip().partition(".")[0] for line in imports}
    return modules, [line for line in lines if not line.startswith("import time:")]


def test_the_table_and_its_explanation(wdbc_gd):
    printed = wdbc_gd("lab").out
    assert [" ".join(line.split()[:-2]) for line in printed.splitlines()[3:8]] == [
        "from zeros numba 1e-09 300 209.149 0.080 0.100",
        "from zeros numba 2e-09 300 7.64906e+44 0.487 0.231",
        "from ones numba 1e-09 300 734611 0.707 0.846",
        "from ones numba 2e-09 300 3.53726e+52 0.513 0.769",
        "closed form numpy 77.5005 0.047 0.031",
    ]
    for phrase in ("1.83389e-09", "At 2e-09 it diverges", "-1.181", "146 of 300", "60 of 260"):
        assert phrase in " ".join(printed.split())


def test_json(wdbc_gd, backend_name):
    result = json.loads(wdbc_gd("lab", "--json", "--backend", backend_name).out)
    runs = result["runs"]
    losses = [209.149224592741, 7.649064023867e44, 734611.217512566, 3.53726440921e52]
    assert [run["loss"] for run in runs] == pytest.approx([*losses, 77.5005109640752], rel=1e-11)
    assert [run["train"]["wrong"] for run in runs] == [24, 146, 212, 154, 14]
    assert [run["validate"]["wrong"] for run in runs] == [26, 60, 220, 200, 8]
    assert [run["diverges"] for run in runs] == [False, True, False, True, False]
    assert {run["backend"] for run in runs} == {backend_name}
    assert result["stable_limit"] == pytest.approx(1.83389e-9, rel=1e-5)


def test_files_sigma_and_steps(wdbc_gd):
    options = ["--train", VALIDATE, "--validate", TRAIN, "--sigma", "3e-10", "--steps", "1"]
    result = json.loads(wdbc_gd("lab", "--json", "--start", "zeros", *options).out)
    assert result["train"] == {"file": VALIDATE, "rows": 260, "malignant": 60}
    assert result["validate"] == {"file": TRAIN, "rows": 300, "malignant": 146}
    A, b = lab.read_training_data(VALIDATE)
    descent, _ = result["runs"]
    assert descent["w"] == pytest.approx((6e-10 * b @ A).to_dict(), rel=1e-10)


def test_a_random_start_is_signs_from_the_seed(wdbc_gd):
    def start(seed):
        options = ["--start", "random", "--sigma", "1e-99", "--steps", "1", "--seed", seed]
        return list(json.loads(wdbc_gd("lab", "--json", *options).out)["runs"][0]["w"].values())

    assert set(start("1")) == {-1, 1}
    assert start("1") == start("1") != start("2")


def test_overflow_is_shown_as_such(wdbc_gd):
    printed = wdbc_gd("lab", "--sigma", "1e-3", "--plot", "lab.png")
    assert printed.out.splitlines()[3].split()[5:8] == ["overflow", "-", "-"]
    assert "warning" not in printed.err
    run = json.loads(wdbc_gd("lab", "--sigma", "1e-3", "--json").out)["runs"][0]
    assert (run["loss"], run["train"]) == (None, {"wrong": None, "fraction_wrong": None})


def test_the_plot_follows_each_descent(wdbc_gd, tmp_path, monkeypatch):
    figures, save = [], Figure.savefig

    def keep_and_save(figure, *arguments, **options):
        figures.append(figure)
        save(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", keep_and_save)
    wdbc_gd("lab", "--plot", "lab.png")
    assert (tmp_path / "lab.png").read_bytes().startswith(b"\x89PNG")
    stable, diverging, wrong, _ = ([line.get_ydata() for line in a.lines] for a in figures[0].axes)
    assert stable[0][[0, 30, 300]] == pytest.approx([300, 251.010760796192, 209.149224592741])
    assert diverging[1][300] == pytest.approx(3.53726440921e52)
    assert np.array(wrong[:4])[:, 300] * [300, 260, 300, 260] == pytest.approx([24, 26, 212, 220])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--train missing.data", "missing.data: No such file"),
        ("--validate other.csv", "other.csv is not in the lab's format"),
        ("--sigma 0", "--sigma must be a finite number above 0"),
        ("--sigma nan", "--sigma must be a finite number above 0"),
        ("--steps 0", "--steps"),
        ("--start twos", "--start"),
        ("--backend abacus", "unknown backend 'abacus'"),
        ("--plot lab.doc", "picture type"),
        ("--plot missing/lab.png", "there is no folder missing"),
    ],
)
def test_a_mistake_gets_one_line(wdbc_gd, tmp_path, options, message):
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    printed = wdbc_gd("lab", *options.split(), status=2)
    (line,) = printed.err.splitlines()
    assert message in line
    assert printed.out == ""


def test_compiling_is_announced_once(capsys):
    with notices():
        for name in ("one", "another"):
            logging.getLogger("wdbc_kernels.compile").info("compiling %s", name)
    assert capsys.readouterr().err.count("Compiling") == 1


def test_a_second_run_compiles_nothing_and_imports_little(wdbc_gd):
    wdbc_gd("lab")
    modules, notes = in_a_new_process("lab")
    assert notes == []
    assert modules & {"numba", "sklearn", "matplotlib", "dask", "cupy"} == {"numba"}


def test_help_imports_no_numerical_library():
    modules, _ = in_a_new_process("--help")
    assert modules & {"typer", "numpy", "numba", "pandas", "sklearn"} == {"typer"}


def test_backends_says_what_works_and_why_the_rest_does_not(wdbc_gd, monkeypatch):
    problems = {"numpy": None, "numba": None, "cupy": "found no driver"}
    monkeypatch.setattr(selector, "backend_problems", lambda: problems)
    rows = [line.split(maxsplit=2) for line in wdbc_gd("backends").out.splitlines()[2:]]
    assert [row[:2] for row in rows] == [["numpy", "yes"], ["numba", "yes"], ["cupy", "no"]]
    assert np.__version__ in rows[0][2]
    assert rows[2][2] == "found no driver"
    listed = json.loads(wdbc_gd("backends", "--json").out)
    assert listed[2] == {"name": "cupy", "available": False, "detail": "found no driver"}
