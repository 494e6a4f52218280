"""A fitted model as scikit-learn's own objects, which need nothing of ours to load or predict."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .encoder import encoder_of
from .linear import linear_model_of


def to_sklearn(model: Any) -> Any:
    """A linear model, or a pipeline of the steps `encode` and `model`."""
    check_is_fitted(model)
    schema = model._schema
    if model._has_offset or (schema and schema.offset):
        raise ValueError(
            "a model with an offset cannot be exported, as scikit-learn's take none: for counts, "
            "fit their rate with the exposure as sample_weight"
        )
    coef, intercept = np.array(model.coef_, ndmin=2), np.array(model.intercept_, ndmin=1)
    if schema and schema.has_rules and (encoded := encoder_of(schema, coef)):
        encoder, coef, shift = encoded
        linear = linear_model_of(model, coef, intercept + shift)
        return Pipeline([("encode", encoder), ("model", linear)])
    return linear_model_of(model, coef, intercept, getattr(model, "feature_names_in_", None))
