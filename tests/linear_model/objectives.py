"""The objectives that scikit-learn documents, for a fitted model of its own or of ours."""

import numpy as np
import sklearn
from scipy import sparse, special
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance
from sklearn.utils.class_weight import compute_class_weight


def objective(model, X, y, sample_weight=None):
    """In float64, and summed over the targets."""
    X, y = X if sparse.issparse(X) else np.asarray(X, float), np.asarray(y)
    weights = np.full(len(y), 1.0 if sample_weight is None else sample_weight, float)
    coef, intercept = np.atleast_2d(model.coef_).astype(float), np.ravel(model.intercept_)
    z, name = X @ coef.T + intercept, type(model).__name__
    if name == "LogisticRegression":
        return _logistic(model, coef, intercept, z, y, weights)
    alpha, y = getattr(model, "alpha_", getattr(model, "alpha", 0)), y.reshape(z.shape)
    if name in ("LinearRegression", "Ridge"):
        return (weights @ (z - y) ** 2 + alpha * (coef**2).sum(axis=1)).sum()
    if name == "QuantileRegressor":
        loss = mean_pinball_loss(y, z, sample_weight=weights, alpha=model.quantile)
        return loss + alpha * _penalty(coef, 1)
    if name.endswith("Regressor"):
        power = getattr(model, "power", 1 if name == "PoissonRegressor" else 2)
        link = getattr(model, "link", "log")
        means = np.exp(z) if link == "log" or (link == "auto" and power > 0) else z
        deviance = mean_tweedie_deviance(y[:, 0], means[:, 0], sample_weight=weights, power=power)
        return deviance / 2 + alpha * _penalty(coef, 0)
    ratio = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 1))
    return (weights @ (z - y) ** 2).sum() / weights.sum() / 2 + alpha * _penalty(coef, ratio)


def _penalty(coef, ratio):
    return ratio * abs(coef).sum() + (1 - ratio) * (coef**2).sum() / 2


def _logistic(model, coef, intercept, z, y, weights):
    codes, variant = np.searchsorted(model.classes_, y), getattr(model, "multi_class", None)
    counted = {} if sklearn.__version__.startswith("1.6.") else {"sample_weight": weights}
    factors = compute_class_weight(model.class_weight, classes=model.classes_, y=y, **counted)
    own = codes[:, None] == np.arange(len(model.classes_))
    if len(coef) == 1 and variant == "multinomial":
        z, coef = np.hstack([-z, z]), np.vstack([-coef, coef])
    if len(coef) == 1 or variant == "ovr" or model.solver == "liblinear":
        losses = np.logaddexp(0, np.where(own[:, -len(coef) :], -z, z)).sum(axis=1)
    else:
        losses = special.logsumexp(z, axis=1) - z[own]
    if model.solver == "liblinear":
        coef = np.append(coef, intercept / model.intercept_scaling)
    penalty = getattr(model, "penalty", "deprecated")
    ratio = {"l1": 1, "l2": 0}.get(penalty, model.l1_ratio or 0)
    return (weights * factors[codes]) @ losses + bool(penalty) * _penalty(coef, ratio) / model.C
