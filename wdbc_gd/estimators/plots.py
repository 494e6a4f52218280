"""Scores and coefficients, drawn against alpha."""

from collections.abc import Callable
from typing import Any

import numpy as np

LEGEND_ENTRIES = 10
_MOST_PATHS = 200


def alpha_axes(ax: Any, chosen: float | None = None) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(8, 4.5), layout="constrained")[1]
    ax.set_xscale("log", nonpositive="mask")
    ax.set_xlabel("alpha")
    ax.grid(alpha=0.3)
    if chosen:
        ax.axvline(chosen, color="black", linestyle=":")
    return ax


def draw_curve(
    ax: Any, alphas: np.ndarray, means: np.ndarray, errors: np.ndarray, label: str | None = None
) -> None:
    at = np.argsort(alphas)
    ax.errorbar(alphas[at], means[at], errors[at], marker=".", elinewidth=0.6, label=label)


def draw_coefficients(
    ax: Any, alphas: np.ndarray, coef: np.ndarray, label: Callable[[int], Any]
) -> None:
    """`coef` has a row for each alpha. Those that the penalty keeps longest are named."""
    alphas, coef = np.sort(alphas), coef[np.argsort(alphas)]
    kept = np.count_nonzero(coef, axis=0)
    order = np.lexsort([-abs(coef).max(axis=0), -kept])[:_MOST_PATHS]
    named, others = order[:LEGEND_ENTRIES], order[LEGEND_ENTRIES:]
    lines = ax.plot(alphas, coef[:, named])
    if len(others):
        ax.plot(alphas, coef[:, others], color="0.8", linewidth=0.6, zorder=1)
    labels = [literal(label(at)) for at in named.tolist()]
    ax.legend(lines, labels, loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
    ax.set_ylabel("coefficient")


def literal(label: Any) -> str:
    return str(label).replace("$", r"\$")  # between two of them, matplotlib reads TeX
