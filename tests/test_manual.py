"""The manual's examples run as a user would run them, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot

from wdbc_gd.cli import main
from wdbc_kernels import selector

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
RUNNABLE = sorted(PAGES.keys() - {"gpu.md", "benchmarking.md"})  # those need a card, or minutes


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    own = [line for line in lines if re.match("wdbc-gd (train|evaluate|predict|backends)", line)]
    return [shlex.split(line, comments=True)[1:] for line in own if "--scheduler" not in line]


@pytest.fixture
def new_user(tmp_path, monkeypatch, real_auto):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(selector, "_registered", {})
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def run(page):
    names = {"__name__": "example"}
    exec("\n".join(blocks(page, "python")), names)
    return names


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", [page for page in RUNNABLE if blocks(page, "python")])
def test_python_examples_run_and_converge(page, new_user):
    run(page)


@pytest.mark.parametrize("page", [page for page in RUNNABLE if commands(page)])
def test_commands_succeed(page, new_user):
    for arguments in commands(page):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert stop.value.code == 0, arguments


def test_selection_keeps_the_columns_that_its_page_names(new_user):
    names = run("selection.md")
    kept = names["X"].columns[names["model"].coef_ != 0]
    assert list(kept) == ["age", "sex", "bmi", "bp", "s3", "s5"]


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    path = PAGES[page]
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        target = path.parent / file if file else path
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
