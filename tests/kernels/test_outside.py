"""Backends from outside the project, by registration and by entry point."""

import json
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from tests import oracle
from wdbc_gd import LinearClassifier, Objective
from wdbc_gd.cli import main
from wdbc_kernels import available_backends, get_backend, register_backend, selector
from wdbc_kernels.backend import BackendUnavailableError
from wdbc_kernels.losses import logistic
from wdbc_kernels.losses.array_api import terms_function

EXAMPLE = Path(__file__).parents[2] / "examples" / "jax_backend"
X, y, _, w = oracle.make_rows(80, 4)


class Least:
    """No more than a backend must give."""

    passes = 0

    def describe(self):
        return "two products"

    def place(self, X, y, weights):
        def loss_grad(loss, w, precise):
            Least.passes += 1
            terms = terms_function(loss.formula, np)(X @ w[:-1] + w[-1], y, loss.values)
            factors = np.ones(len(y)) if weights is None else weights
            values, slopes, _ = (np.where(factors == 0, 0, factors * each) for each in terms)
            return values.sum(), [*(slopes @ X), slopes.sum()]

        return SimpleNamespace(loss_grad=loss_grad)


@pytest.fixture(autouse=True)
def _no_outside_backends(monkeypatch):
    monkeypatch.setattr(selector, "_registered", {})
    monkeypatch.setattr(Least, "passes", 0)
    yield
    selector._installed.cache_clear()
    selector._load_outside.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Leave what an installer does for a package with these entry points."""

    def with_entry_points(group, entries):
        (info := tmp_path / "plugin-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
        lines = [f"[{group}]", *(f"{name} = {value}" for name, value in entries.items())]
        (info / "entry_points.txt").write_text("\n".join(lines))
        monkeypatch.syspath_prepend(tmp_path)
        selector._installed.cache_clear()

    return with_entry_points


def assert_fits(backend, layout=np.asarray):
    expected = LogisticRegression(C=1 / 8, solver="newton-cholesky", tol=1e-12).fit(X, y)
    model = LinearClassifier(alpha=0.1, backend=backend).fit(layout(X), y)
    assert (model.solution_.backend, model.solution_.converged) == (backend, True)
    assert model.coef_ == pytest.approx(expected.coef_, abs=1e-4)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_one_operation_is_enough_to_fit(layout):
    register_backend("least", Least)
    assert_fits("least", layout)
    assert Least.passes > 1
    assert "least" in available_backends()


def test_one_operation_is_enough_to_pass_the_contract():
    program = f"""
import sys, pytest, wdbc_kernels
from {__name__} import Least
wdbc_kernels.register_backend("least", Least)
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "tests/kernels", "--backend", "least"]))
"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=EXAMPLE.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_further_operations_are_used_where_they_are_given():
    class More(Least):
        def place(self, X, y, weights):
            rows = super().place(X, y, weights)
            rows.scores = lambda w, precise=False: "its own"
            return rows

    register_backend("more", More)
    assert get_backend("more").place(X).scores(w) == "its own"


def test_a_block_is_pickled_by_its_backends_name():
    register_backend("least", Least)
    block = pickle.loads(pickle.dumps(get_backend("least").place(X, y)))
    expected = oracle.loss_grad("logistic", X, y, None, w)[1]
    assert (block.loss_grad(logistic, w)[1], Least.passes) == (pytest.approx(expected), 1)


@pytest.mark.parametrize(
    ("name", "factory", "message"),
    [("numba", Least, "built in"), ("auto", Least, "built in"), ("mine", Least(), "a function")],
)
def test_a_bad_registration_is_refused(name, factory, message):
    with pytest.raises((ValueError, TypeError), match=message):
        register_backend(name, factory)


def test_what_a_backend_lacks_or_gets_wrong_is_named():
    register_backend("mine", object)
    with pytest.raises(BackendUnavailableError, match=r"backend mine .* no method describe"):
        get_backend("mine")
    rows = SimpleNamespace(loss_grad=lambda *_: (0.0, np.zeros(4)))
    register_backend("mine", lambda: SimpleNamespace(describe=str, place=lambda *_: rows))
    with pytest.raises(ValueError, match=r"gradient of shape \(4,\), not \(5,\)"):
        Objective(X, y, backend="mine")


def test_a_broken_plugin_is_listed_with_its_fault(install, capsys):
    install("wdbc_gd.backends", {"broken": "no_such_module:make"})
    with pytest.raises(SystemExit, match="0"):
        main(["backends", "--json"])
    listed = {each["name"]: each for each in json.loads(capsys.readouterr().out)}
    assert (listed["numpy"]["available"], listed["broken"]["available"]) == (True, False)
    assert "no_such_module" in listed["broken"]["detail"]


def test_the_example_fits_as_a_plugin(install, monkeypatch):
    pytest.importorskip("jax", minversion="0.8")
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    install(*project["entry-points"].popitem())
    monkeypatch.syspath_prepend(EXAMPLE)
    assert_fits("jax")
    assert not sys.modules["jax"].config.jax_enable_x64
