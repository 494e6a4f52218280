"""Draw the manual's figures into docs/images."""

import re
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from wdbc_gd import LinearClassifier
from wdbc_gd.bench import problems
from wdbc_gd.bench.cases import datasets
from wdbc_gd.bench.report import charts
from wdbc_gd.io.atomic import replacing
from wdbc_kernels.losses import get_loss
from wdbc_kernels.losses.terms import loss_terms

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
SURROGATES = ("hinge", "squared_hinge", "logistic", "exponential", "perceptron")
SOLVERS = {
    "auto": {"tol": 1e-12},
    "gd": {"solver": "gd", "max_iter": 10_000},
    "sgd": {"solver": "sgd", "max_iter": 1000},
    "sgd, averaged": {"solver": "sgd", "max_iter": 1000, "average": True},
}
LEAST_GAP = 1e-12


def surrogates() -> Figure:
    figure = Figure(figsize=(7, 3.8))
    axes = figure.subplots()
    margins = np.linspace(-2, 3, 501)
    axes.plot([-2, 0, 0, 3], [1, 1, 0, 0], color="black", linewidth=2.5, label="0/1")
    for name in SURROGATES:
        values = loss_terms(get_loss(name), margins, np.ones_like(margins))[0]
        axes.plot(margins, values, label=name)
    axes.set(xlabel="margin: label × score", ylabel="loss", xlim=(-2, 3), ylim=(-0.1, 4))
    axes.grid()
    axes.legend()
    return figure


def solvers() -> Figure:
    figure = Figure(figsize=(7, 3.8))
    axes = figure.subplots()
    X, labels, _ = datasets.wdbc()
    problem = problems.LOGISTIC
    optimum = problem.optimum(X, labels)
    for name, settings in SOLVERS.items():
        model = LinearClassifier(alpha=problem.alpha, random_state=0, **settings)
        with warnings.catch_warnings(action="ignore"):  # the figure shows who converges
            solution = model.fit(X, labels).fit(X, labels).solution_  # the first fit compiles
        gaps = np.maximum(solution.history / optimum - 1, LEAST_GAP)
        axes.loglog(1000 * solution.seconds, gaps, label=name, marker="." * (name == "auto"))
    axes.set(xlabel="milliseconds", ylabel="relative gap to the optimum")
    axes.set_title(f"Logistic loss on unscaled WDBC, alpha = {problem.alpha:g}")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid()
    axes.legend()
    return figure


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    for name, draw in {"losses": surrogates, "solvers": solvers}.items():
        with charts.style(), replacing(IMAGES / f"{name}.svg") as draft:
            draw().savefig(draft, metadata={"Date": None})
    with chdir(IMAGES):  # the page's own example saves its figure
        page = (IMAGES.parent / "selection.md").read_text("utf-8")
        exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {})
