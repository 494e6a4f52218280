"""From a maximum and its errors to a `Summary`."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .covariance import Errors
from .maximum import Maximum
from .result import Summary, coefficient_table, some

_INVOLVED = 1e-6  # of a collinear term's spread


def summarised(
    found: Maximum,
    errors: Errors,
    dropped: dict[str, int],
    separated: Collection[int],
    **facts: Any,
) -> Summary:
    """Rows were `dropped` before the fit, of which the separated ones had those columns.

    `facts` are the other attributes of a `Summary` that only the caller knows.
    """
    at, basis, (value, _, n, *_) = found.at, found.basis, found.totals
    names, d = dict(enumerate(basis.terms.names)), basis.rows.shape[1]
    if basis.terms.intercept:
        names = {d: "Intercept" if "Intercept" not in names.values() else "(Intercept)"} | names
    for column in set(basis.references.tolist()) & basis.null.keys():
        del names[column]
    index, places = pd.Index(names.values(), name="term"), basis.columns
    estimates = pd.Series(at.w[places], places).reindex([*names]).set_axis(index)
    covariance = pd.DataFrame(errors.covariance, places, places).reindex([*names], columns=[*names])
    covariance = covariance.set_axis(index).set_axis(index, axis=1)
    # For least squares it is the likelihood's own maximum, which is not the unbiased estimate.
    scale = np.float64(2 * value / n if at.family.is_normal else errors.dispersion)
    log_likelihood = float(basis.rows.reduce(partial(at.saturated, scale)) - value / scale)
    facts.setdefault("theta", dict(at.family.loss.parameters).get("theta"))
    return Summary(
        table=coefficient_table(estimates, covariance, errors.degrees),
        covariance=covariance,
        deviance=2 * value,
        log_likelihood=log_likelihood,
        aic=2 * (errors.parameters - log_likelihood),
        dispersion=errors.dispersion,
        n_rows=n,
        errors=errors.kind,
        dropped=dropped | {"separated": dropped.get("separated", 0) + found.separated_rows},
        missing={
            names[own]: _reason(found, own, names, separated) for own in names if own in basis.null
        },
        **facts,
    )


def _reason(found: Maximum, column: int, names: dict[int, str], separated: Collection[int]) -> str:
    basis = found.basis
    if column in found.separated_terms:
        return "separated"
    sizes = abs(basis.null[column]) * np.sqrt(basis.squares)
    sizes[-1] = 0
    others = [
        name for at, name in names.items() if at != column and sizes[at] > _INVOLVED * sizes[column]
    ]
    if not (sizes.any() or basis.center[column]):
        return "separated" if column in separated else "0 in every row"
    if basis.terms.absorbed and not others:
        return "absorbed"
    return f"collinear with {some(others or ['the intercept'])}"
