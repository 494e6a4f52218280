"""What a fitted model makes of a table: which way to read it, and its coefficients by name."""

from typing import Any

import numpy as np

from ..design.schema import Schema
from ..rows import column_names
from ..rows.encoding import has_text, is_table


def is_raw(X: Any, schema: Schema | None) -> bool:
    """Whether X has the columns that the model encodes, rather than the encoded ones."""
    if schema is None or not schema.has_rules or not is_table(X):
        return False
    if schema.from_frame and X.shape[1] == schema.file_columns:
        return True
    if has_text(X):
        return schema.from_frame or hasattr(X, "columns")
    names, fits = column_names(X), X.shape[1] == schema.width
    if not (names and schema.named):
        return not fits and (schema.from_frame or hasattr(X, "columns"))
    is_encoded = fits and names == schema.encoded_names()
    return not is_encoded or (schema.fills_missing and not schema.has_levels)


def coefficient_table(model: Any) -> Any:
    import pandas as pd

    coef, schema = np.atleast_2d(model.coef_), model._schema
    levels: list[str | None]
    if schema is not None and schema.has_rules:
        names, columns, levels = schema.encoded_names(), [], []
        for feature in schema.listed:
            own = feature.categories or []
            columns += [feature.name] * feature.width
            levels += own + [None] * (feature.width - len(own))
    else:
        unnamed = [f"x{at}" for at in range(coef.shape[1])]
        names = columns = list(getattr(model, "feature_names_in_", unnamed))
        levels = [None] * len(names)
    scores = getattr(model, "classes_", range(len(coef)))
    headings = ["coefficient"] if len(coef) == 1 else [f"coefficient_{each}" for each in scores]
    table = {"column": columns, "level": levels, **dict(zip(headings, coef, strict=True))}
    return pd.DataFrame(table, index=names)
