"""`summary`: the errors of a fitted estimator, on the rows that it was fitted to."""

from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from wdbc_kernels.residence import on_host

from ..estimators.base import LinearModel
from ..estimators.inputs import naming_columns
from ..rows import Source, column_names, open_source
from ..rows.kinds import is_dask
from ..rows.stream import Stream, column_of
from ..rows.suitability import require_suitable
from ..rows.targets import Encoder, Numbers
from ..solvers import solving
from .basis import MOST_TERMS, TermColumns
from .clusters import Clusters, cells_of, codes_of, listed, name_of
from .covariance import errors_of
from .family import Family
from .maximum import maximise
from .report import summarised
from .result import Summary


def summary(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    errors: str = "model",
    cluster: Any = None,
) -> Summary:
    """Standard errors for a model without a penalty. Pass the arguments that its `fit` had.

    `errors` is "model" or "robust". `cluster` is a label for each row or the name of a column of X,
    or a list of two such. A category's levels are reported as differences from its first.
    """
    if not isinstance(model, LinearModel):
        raise TypeError(f"expected a LinearClassifier or LinearRegressor, not {type(model)}")
    check_is_fitted(model)
    ways = listed(errors, cluster)
    family = family_of(model, errors == "model" and not ways)
    require_few(np.size(model.intercept_), np.size(model.coef_))
    names = [*map(name_of, ways)]
    labels = [_column(X, way) if isinstance(way, str) else way for way in ways]
    features = [*getattr(model, "feature_names_in_", ())]
    others = {way for way in ways if isinstance(way, str) and way not in features}
    if others and not isinstance(X, Stream):
        X = X[[name for name in X.columns if name not in others]]

    source, clusters = _opened(model, X, y, sample_weight, offset, labels, names)
    with naming_columns(X, source.schema):
        rows = source.rows(_encoder(model, source, family))
        with solving(rows):
            w = np.append(model.coef_, model.intercept_)
            found = maximise(rows, _terms(model), family, w, is_fitted=True)
            dropped = {"no_weight": rows.shape[0] - found.totals.rows - found.separated_rows}
            return summarised(
                found,
                errors_of(found, errors, clusters, [], None),
                dropped,
                (),
                loss=model._loss().name,
                absorbed={},
                _predict=partial(_predicted, model),
            )


def family_of(model: Any, has_model_errors: bool) -> Family:
    """It refuses the settings under which errors would mislead. The model need not be fitted."""
    if getattr(model, "alpha_", None) or getattr(model, "alpha", None):
        raise ValueError(
            "the model has a penalty, which biases its coefficients, so standard errors would not "
            "mean what they seem to: fit it with alpha=0"
        )
    if model.lower is not None or model.upper is not None:
        raise ValueError("the model has bounds, at which standard errors fail: fit it without them")
    if has_model_errors and getattr(model, "class_weight", None) is not None:
        raise ValueError(
            "class weights are no part of a likelihood, so the model's own errors would be wrong: "
            "ask for robust errors, or fit without them"
        )
    return Family.of("logistic" if model.loss == "softmax" else model.loss)


def require_few(scores: int, terms: int) -> None:
    if scores > 1:
        raise ValueError("a summary is of one target or two classes: fit each on its own")
    if terms > MOST_TERMS:
        raise ValueError(
            f"{terms:,} terms are past the limit of {MOST_TERMS:,} for a summary: absorb a wide "
            "category, as in wdbc_gd.glm('y ~ x | category', data)"
        )


def _column(X: Any, name: str) -> Any:
    if isinstance(X, Stream):
        return column_of(X, name)
    if name not in (column_names(X) or ()):
        raise ValueError(f"X has no column {name!r} to cluster by: pass a label for each row")
    return X[name]


def _opened(
    model: Any, X: Any, y: Any, weights: Any, offset: Any, labels: list[Any], names: list[str]
) -> tuple[Source, Clusters | None]:
    schema = None
    if not model._encoded_by:
        X, schema, offset = model._prepared(X, offset)
    opened = partial(open_source, X, y, weights, model.backend, False, offset, schema)
    if not labels:
        return (source := opened()), None
    if not any(map(is_dask, labels)):
        codes = [codes_of(on_host(each)) for each in labels]
        if (lengths := {*map(len, codes)}) != {len(codes[0]) if is_dask(X) else X.shape[0]}:
            raise ValueError(f"cluster needs a label for each row of X, but has {lengths.pop():,}")
        cells, ways = cells_of(codes)
        return (source := opened(cells)), Clusters(source, ways, names)
    if not is_dask(X) or len({*map(type, labels)}) > 1:
        raise ValueError("cluster may be Dask's only if X is, and two ways must be of one type")
    # They are computed with X, or a shuffle might give their rows in another order.
    source = opened(labels[0] if len(labels) == 1 else _paired(*labels))
    found = np.concatenate(source.map_targets(attrgetter("fold")))
    cells, ways = cells_of(
        [*map(codes_of, [found] if len(labels) == 1 else zip(*found, strict=True))]
    )
    source.assign_folds(cells)
    return source, Clusters(source, ways, names)


def _paired(first: Any, second: Any) -> Any:
    apply = getattr(first, "map_partitions", None) or first.map_blocks
    return apply(_pairs, second, meta=np.empty(0, object))


def _pairs(first: Any, second: Any) -> np.ndarray:
    return np.fromiter(zip(first, second, strict=True), object, len(first))


def _encoder(model: Any, source: Source, family: Family) -> Encoder:
    if not hasattr(model, "classes_"):
        require_suitable(family.loss, source)
        return Numbers()
    classes, (encoder, *_) = model._classes_and_targets(source, None)
    if classes.tolist() != model.classes_.tolist() or isinstance(encoder, float):
        raise ValueError(f"y must have rows of both the model's classes, {model.classes_}, alone")
    return encoder


def _terms(model: Any) -> TermColumns:
    schema = model._encoded_by or model._schema
    if schema is None or not schema.has_rules:
        return TermColumns([*model.coefficients().index], model.fit_intercept)
    categories = [np.arange(own.start, own.stop) for _, _, own in schema.categories]
    return TermColumns(schema.encoded_names(), model.fit_intercept, categories)


def _predicted(model: Any, X: Any, offset: Any) -> Any:
    if hasattr(model, "classes_"):
        return model.predict_proba(X, offset=offset)[:, 1]
    return model.predict(X, offset=offset)
