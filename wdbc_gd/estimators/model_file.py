"""Model files: versioned JSON that holds numbers and names, never code.

Each version adds entries to the one before. Those may be absent or null, so one reader serves all.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from wdbc_kernels.losses import BUILT_IN, FAMILIES, is_built_in
from wdbc_kernels.losses.loss import LINKS, Loss

from ..design.schema import Column, Feature, Schema
from ..io.atomic import replacing
from ..solvers.seen import Seen
from .classifier import LinearClassifier
from .cross_validation import LinearClassifierCV, LinearRegressorCV
from .fitter import SOFTMAX, is_softmax
from .penalties import BY_COLUMN, as_plain
from .regressor import LinearRegressor

Model = LinearClassifier | LinearRegressor

FORMAT, VERSION = "wdbc-gd model", 3
_TASKS = {"classification": LinearClassifier, "regression": LinearRegressor}


def save_model(
    model: Model | LinearClassifierCV | LinearRegressorCV, path: str | os.PathLike[str]
) -> None:
    """Write a fitted estimator as JSON. The file is replaced whole or not at all."""
    if isinstance(model, LinearClassifierCV | LinearRegressorCV):
        check_is_fitted(model)
        model = model._chosen()
    if not isinstance(model, Model):
        raise TypeError(f"expected a LinearClassifier or LinearRegressor, not {type(model)}")
    check_is_fitted(model)
    if (schema := model._schema) is None:
        width, names = int(model.n_features_in_), getattr(model, "feature_names_in_", ())
        features = [Feature(str(name), at) for at, name in enumerate(names)]
        schema = Schema(width, width, features or None, named=bool(features))
    if not (np.isfinite(model.coef_).all() and np.isfinite(model.intercept_).all()):
        raise ValueError("the model's coefficients are not finite, so it is not saved")
    settings = model.get_params()
    loss = settings.pop("loss")
    loss = BUILT_IN.get(loss, loss) if isinstance(loss, str) else loss
    is_classifier = isinstance(model, LinearClassifier)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "task": "classification" if is_classifier else "regression",
        "loss": {
            "name": loss.name if isinstance(loss, Loss) else loss,
            "parameters": dict(loss.parameters) if isinstance(loss, Loss) else {},
            "built_in": is_built_in(loss) if isinstance(loss, Loss) else is_softmax(loss),
            "link": model._link,
        },
        "settings": {name: _plain_setting(name, value) for name, value in settings.items()},
        "classes": [_plain(label) for label in model.classes_] if is_classifier else None,
        "multilabel": is_classifier and model.multilabel_,
        "offset": model._has_offset,
        "columns": asdict(schema),
        # Python writes the shortest digits that read back as the same float.
        "intercept": np.atleast_1d(model.intercept_).tolist(),
        "coef": np.atleast_2d(model.coef_).tolist(),
        "seen": _stored_seen(model._seen, schema.width),
    }
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        json.dump(document, file, indent=1, ensure_ascii=False, allow_nan=False)
        file.write("\n")


def _stored_seen(seen: Seen | None, width: int) -> dict[str, Any] | None:
    if seen is None or len(seen.center) != width:
        return None
    entries = {name: np.asarray(value) for name, value in vars(seen).items()}
    if not all(np.isfinite(value).all() for value in entries.values()):
        return None  # squares can overflow where the model does not
    return {name: value.tolist() for name, value in entries.items()}


def _plain(value: Any) -> Any:
    plain = value.item() if isinstance(value, np.generic) else value
    if not isinstance(plain, str | Real):
        raise ValueError(f"a model file holds labels that are text or numbers, not {value!r}")
    return plain


def _plain_setting(name: str, value: Any) -> Any:
    if name in BY_COLUMN:
        if isinstance(value := as_plain(value), Mapping):
            return {"columns": [[_plain(key), _plain_setting(name, x)] for key, x in value.items()]}
        if isinstance(value, list | tuple) or np.ndim(value):
            return [_plain_setting(name, each) for each in value]
        if value is None or value in (-np.inf, np.inf):  # which is no bound either
            return None
        return _plain(value) if isinstance(value, Real | np.bool_) else str(value)
    if isinstance(value, dict):  # class weights, as pairs, since JSON's keys can only be text
        return [[_plain(label), _plain(weight)] for label, weight in value.items()]
    # Objects, such as a random generator, do not affect predictions.
    return _plain(value) if isinstance(value, str | Real | np.generic) else None


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a file from `save_model` or `wdbc-gd train`, as an estimator that can predict."""
    data = Path(path).read_bytes()
    foreign = ValueError(f"{path} is not a model file from `wdbc-gd train` or save_model")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        if FORMAT.encode() not in data[:200]:
            raise foreign from None
        raise ValueError(f"{path} is damaged or cut short: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise foreign
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} is a model file of version {version}, and this release reads up to version "
            f"{VERSION}; upgrade wdbc-gd"
        )
    try:
        _require(version in range(1, VERSION + 1), "version")
        schema = _schema(document["columns"])
        model = _estimator(document, schema.width)
        model._seen = _seen(document.get("seen"), schema.width)
        model._has_offset = document.get("offset") or False
        _require(type(model._has_offset) is bool, "offset")
        for feature in schema.features or ():
            _require(len(feature.separated or ()) in (0, np.size(model.intercept_)), "separated")
        model._record_columns(None, schema)
        return model
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _require(condition: object, entry: str) -> None:
    if not condition:
        raise ValueError(f"the entry {entry!r} is not valid")


def _floats(values: Any, shape: tuple[int, ...], entry: str) -> np.ndarray:
    array = np.array(values)
    _require(array.shape == shape and array.dtype.kind in "if" and np.isfinite(array).all(), entry)
    return array.astype(np.float64)


def _seen(stored: dict[str, Any] | None, width: int) -> Seen | None:
    if stored is None:
        return None
    center, squares = (_floats(stored[key], (width,), key) for key in ("center", "squares"))
    weight, solved, objective = (
        float(_floats(stored[key], (), key)) for key in ("weight", "solved", "objective")
    )
    rows, updates = stored["rows"], stored["updates"]
    _require(all(type(count) is int and 0 < count < 2**62 for count in (rows, updates)), "seen")
    _require(weight > 0 and 0 <= solved <= weight and min(objective, squares.min()) >= 0, "seen")
    return Seen(rows, weight, center, squares, updates, solved, objective)


def _schema(stored: dict[str, Any]) -> Schema:
    features = stored["features"] and [Feature(**feature) for feature in stored["features"]]
    roles = {key: stored[key] for key in ("target", "id")}
    roles |= {key: stored.get(key) for key in ("offset", "weight")}
    roles = {key: None if entry is None else Column(**entry) for key, entry in roles.items()}
    schema = replace(Schema(**stored), features=features, **roles)
    _require(schema.from_frame is False or (schema.from_frame is True and features), "from_frame")
    sizes = (schema.width, schema.file_columns, schema.first_index)
    _require(all(type(size) is int for size in sizes) and schema.first_index in (0, 1), "columns")
    for column in filter(None, [*(features or ()), *roles.values()]):
        _require(isinstance(column.name, str), "name")
        _require(type(column.position) is int, "position")
        _require(0 <= column.position < schema.file_columns, "position")
    for feature in features or ():
        if feature.categories is not None:
            _require(isinstance(feature.categories, list), "categories")
            _require(all(isinstance(each, str) for each in feature.categories), "categories")
        _require(type(feature.gap_level) is bool, "gap_level")
        _require(feature.spelling in (None, "exact", "loose"), "spelling")
        _require(feature.decimal in (None, ".", ",") and isinstance(feature.unit, str), "unit")
        levels = [level for each in feature.separated or () for level in each]
        _require(all(type(at) is int and 0 <= at < feature.width for at in levels), "separated")
        has_means = schema.fills_missing if feature.categories is None else not schema.from_frame
        has_means = has_means or feature.spelling or feature.separated
        if has_means or feature.means is not None:
            _floats(feature.means, (feature.width,), "means")
    if features is not None:
        _require(sum(each.width for each in features) == schema.width, "features")
    return schema


def _estimator(document: dict[str, Any], width: int) -> Model:
    _require(document["task"] in _TASKS, "task")
    stored, settings = document["loss"], dict(document["settings"])
    loss = stored["name"]
    _require(isinstance(loss, str), "loss")
    _require(loss in (*BUILT_IN, SOFTMAX) or not stored["built_in"], "loss")
    _require(stored.get("link") in LINKS, "link")
    if not stored["built_in"]:
        # Under the name alone, a user's loss would gain a link, or couple its classes.
        loss = f"user's {loss}" if loss in (*FAMILIES, SOFTMAX) else loss
    elif loss != SOFTMAX and stored["parameters"] != dict(BUILT_IN[loss].parameters):
        loss = BUILT_IN[loss](**stored["parameters"])
    if isinstance(settings.get("class_weight"), list):
        settings["class_weight"] = dict(settings["class_weight"])
    for name in BY_COLUMN:
        if isinstance(settings.get(name), dict):
            settings[name] = dict(settings[name]["columns"])
    model = _TASKS[document["task"]](loss=loss, **settings)
    if isinstance(model, LinearRegressor):
        rows = max(len(document["coef"]), 1)
        coef = _floats(document["coef"], (rows, width), "coef")
        intercept = _floats(document["intercept"], (rows,), "intercept")
        model._set_table(np.column_stack([coef, intercept]))
        model._stored_link = stored.get("link")
        return model
    classes = document["classes"]
    _require(isinstance(classes, list) and len(set(classes)) == len(classes) > 1, "classes")
    kinds = set(map(type, classes))
    _require(kinds == {str} or kinds <= {int, float, bool}, "classes")
    model.multilabel_ = document.get("multilabel") or False
    _require(type(model.multilabel_) is bool, "multilabel")
    rows = 1 if len(classes) == 2 and not model.multilabel_ else len(classes)
    model.classes_ = np.array(classes)
    model.coef_ = _floats(document["coef"], (rows, width), "coef")
    model.intercept_ = _floats(document["intercept"], (rows,), "intercept")
    return model
