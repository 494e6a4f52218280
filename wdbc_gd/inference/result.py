"""What `glm` and `summary` return, and how it prints."""

import html
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

_MOST_NAMED = 8
_DROPPED = {
    "gaps": "with a gap",
    "no_weight": "of weight 0",
    "singletons": "alone in an absorbed level",
    "separated": "separated, which a coefficient of ±∞ would predict exactly",
}


def coefficient_table(estimates: pd.Series, covariance: pd.DataFrame, degrees: float) -> Any:
    """With two-sided tests and 95% intervals, by Student's t or if `degrees` is inf the normal."""
    error = np.sqrt(np.diagonal(covariance))
    statistic, reach = estimates / error, special.stdtrit(degrees, 0.975) * error
    table = {"estimate": estimates, "std_error": error, "statistic": statistic}
    table["p_value"] = 2 * special.stdtr(degrees, -abs(statistic))
    return pd.DataFrame(table | {"low": estimates - reach, "high": estimates + reach})


def described(dropped: dict[str, int]) -> list[str]:
    return [f"{count:,} {_DROPPED[why]}" for why, count in dropped.items() if count]


def some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + more


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Estimates with their errors. docs/inference.md describes each attribute."""

    table: pd.DataFrame
    covariance: pd.DataFrame
    deviance: float
    log_likelihood: float
    aic: float
    dispersion: float
    n_rows: int
    loss: str
    errors: str
    theta: float | None  # of the negative binomial
    absorbed: dict[str, int]  # the levels of each category
    dropped: dict[str, int]  # rows, by the reason
    missing: dict[str, str]  # the reason for each term without an estimate
    _predict: Callable[[Any, Any], Any]

    def predict(self, data: Any, *, offset: Any = None) -> Any:
        """The mean of each row's target; for labels, the probability of the second."""
        return self._predict(data, offset)

    def _facts(self) -> list[str]:
        figures = {
            "deviance": self.deviance,
            "log-likelihood": self.log_likelihood,
            "AIC": self.aic,
        }
        figures |= {"dispersion": self.dispersion} if self.dispersion != 1 else {}
        shown = (f"{name} {x:.7g}" for name, x in figures.items() if math.isfinite(x))
        absorbed = [f"{name} ({levels:,})" for name, levels in self.absorbed.items()]
        theta = "" if self.theta is None else f" with theta {self.theta:.6g}"
        return [
            f"{self.loss}{theta} on {self.n_rows:,} rows; errors: {self.errors}",
            *[f"absorbed: {', '.join(absorbed)}"] * bool(absorbed),
            ", ".join(shown),
        ]

    def _notes(self) -> list[str]:
        notes = [f"Rows dropped: {each}." for each in described(self.dropped)]
        for why in dict.fromkeys(self.missing.values()):
            terms = [term for term, own in self.missing.items() if own == why]
            notes.append(f"No estimate for {some(terms)}: {why}.")
        lost = self.table.index[self.table.estimate.notna() & self.table.std_error.isna()]
        if len(lost):
            notes.append(f"No error for {some([*lost])}: too few rows or clusters to show one.")
        if self.theta == math.inf:
            notes.append("The counts vary no more than Poisson's, so this is the Poisson model.")
        return notes

    def _shown(self) -> pd.DataFrame:
        digits = {"statistic": "{:.2f}", "p_value": "{:.2g}"}
        cells = {
            name: column.map(digits.get(name, "{:#.5g}").format).where(column.notna(), "-")
            for name, column in self.table.items()
        }
        shown = pd.DataFrame(cells).rename_axis(None)
        shown["p_value"] = shown.p_value.mask(self.table.p_value < 1e-16, "<1e-16")
        return shown

    def __repr__(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            table = [self._shown().to_string()] * bool(len(self.table))
        return "\n\n".join(
            filter(None, ["\n".join(self._facts()), *table, "\n".join(self._notes())])
        )

    def _repr_html_(self) -> str:
        facts, notes = (
            "<br>".join(map(html.escape, each)) for each in (self._facts(), self._notes())
        )
        with pd.option_context("display.max_colwidth", None):
            table = self._shown().to_html(border=0)
        # The classes keep a notebook from reading a term's $ as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{facts}</p>{table}<p>{notes}</p></div>'
        )
