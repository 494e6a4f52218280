"""`train --summary`: the standard errors of a model, on the rows that it was fitted to."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from ..design.schema import Feature
from ..estimators.model_file import Model
from ..inference.of_model import family_of, require_few, summary
from ..inference.result import Summary
from .examples import Description
from .results import feature_names


def require_summary(model: Model, data: Description, has_model_errors: bool) -> None:
    """Before the fit, which may be long."""
    family_of(model, has_model_errors)
    require_few(len(data.classes or ()) - 1, data.schema.width)


def summariser(
    model: Model, X: Any, y: Any, per_row: dict[str, Any], clusters: dict[str, Any]
) -> Callable[[str], Summary]:
    """It takes the kind of errors. The model is as it was fitted, to encoded rows and labels."""
    return partial(_summary, copy(model), X, y, per_row, clusters)


def _summary(model: Any, X: Any, y: Any, per_row: Any, clusters: Any, errors: str) -> Summary:
    if (schema := model._encoded_by).features is None:  # of a LIBSVM file
        names = feature_names(schema, [*range(schema.width)])
        features = [Feature(name, at) for at, name in enumerate(names)]
        model._encoded_by = replace(schema, features=features, from_frame=True)
    ways = [pd.Series(codes, name=name) for name, codes in clusters.items()]
    return summary(model, X, y, **per_row, errors=errors, cluster=ways or None)


def described(result: Summary) -> dict[str, Any]:
    figures = ("deviance", "log_likelihood", "aic", "dispersion", "n_rows")
    facts = {name: getattr(result, name) for name in ("errors", *figures, "dropped", "missing")}
    return {"terms": result.table.reset_index().to_dict("records"), **facts}
