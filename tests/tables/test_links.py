"""The families of shares and the negative binomial, against SciPy and statsmodels."""

import pickle
from decimal import Decimal, localcontext

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning

from tests.io.support import run
from wdbc_gd import LinearClassifier, LinearRegressor, Objective, load_model, save_model
from wdbc_kernels import negative_binomial
from wdbc_kernels.losses import get_loss
from wdbc_kernels.losses.terms import loss_terms

from .support import assert_proved, policies

FRAME, KNOWN = policies()
X = FRAME[["age", "power", "garage"]].to_numpy(float)
OFFSET, TRIALS = KNOWN.offset.to_numpy() - 1, np.ceil(KNOWN.claims + 2 * KNOWN.weight)
LINKS = {"binomial": "Logit", "probit": "Probit", "cloglog": "CLogLog"}
FAMILIES = {
    name: (name, sm.families.Binomial(getattr(sm.families.links, link)()), KNOWN.claims / TRIALS)
    for name, link in LINKS.items()
} | {"counts": (negative_binomial(theta=4), sm.families.NegativeBinomial(alpha=0.25), KNOWN.claims)}
every_family = pytest.mark.parametrize(("loss", "family", "y"), FAMILIES.values(), ids=FAMILIES)


def terms(loss, z, y):
    return loss_terms(get_loss(loss), z, np.full(len(z), float(y)))


@every_family
@pytest.mark.parametrize("offset", [None, OFFSET], ids=["plain", "offset"])
def test_a_fit_is_statsmodels(loss, family, y, offset, tmp_path):
    model = LinearRegressor(loss, tol=1e-12).fit(X, y, TRIALS, offset=offset)
    expected = sm.GLM(y, sm.add_constant(X), family, offset, var_weights=TRIALS).fit(tol=1e-13)
    assert_proved(model)
    assert model.solution_.objective == pytest.approx(expected.deviance / 2 / TRIALS.sum())
    save_model(model, tmp_path / "model.json")
    for each in model, pickle.loads(pickle.dumps(load_model(tmp_path / "model.json"))):
        assert_allclose(each.predict(X, offset=offset), expected.mu, rtol=1e-5)


@every_family
def test_a_pass_in_float32_gives_half_the_deviance(loss, family, y, backend_name):
    w = np.array([0.02, -0.2, 0.5])
    value, gradient = Objective(X.astype(np.float32), y, loss=loss, backend=backend_name)(w)
    assert value == pytest.approx(family.deviance(y, family.fitted(X @ w)) / 2, rel=1e-5)
    assert_allclose(gradient, -sm.GLM(y, X, family).score(w), rtol=1e-4)


@every_family
def test_a_penalised_fit_of_wide_sparse_rows_is_proved(loss, family, y):
    words = sparse.random_array((len(y), 1500), density=0.02, random_state=0, format="csr")
    assert_proved(LinearRegressor(loss, alpha=1e-3).fit(words, y))


@pytest.mark.parametrize("name", LINKS)
def test_a_classifier_gives_the_links_probabilities(name):
    labels = np.where(KNOWN["any"], "yes", "no")
    model = LinearClassifier(name, alpha=0, tol=1e-12).fit(X, labels, offset=OFFSET)
    expected = sm.GLM(KNOWN["any"], sm.add_constant(X), FAMILIES[name][1], OFFSET).fit(tol=1e-13).mu
    assert_proved(model)
    assert_allclose(model.predict_proba(X, offset=OFFSET).T, [1 - expected, expected], rtol=1e-4)
    assert_array_equal(model.predict(X, offset=OFFSET) == "yes", expected > 0.5)
    assert np.isfinite(model.predict_log_proba(X, offset=1000)).all()


@pytest.mark.parametrize("kind", [LinearClassifier, LinearRegressor])
@pytest.mark.parametrize("name", ["binomial", "probit"])
def test_separated_rows_are_warned_of(name, kind):
    only_events = KNOWN["any"] & (FRAME.age > 70)
    with pytest.warns(ConvergenceWarning, match="separable"):
        kind(name, alpha=0).fit(np.column_stack([X, only_events]), KNOWN["any"])


def test_the_tails_of_probit_are_right_to_rounding():
    z = np.concatenate([-np.geomspace(1e150, 1e-9, 300), [0], np.geomspace(1e-9, 37, 300)])
    with np.errstate(over="ignore"):
        hazard = np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))
    rounding = 4e-15 * (1 + np.maximum(z, 0) ** 2)  # as that of z itself grows so
    for value, slope, curvature in terms("probit", z, 1), terms("probit", -z, 0):
        assert (abs(value / -special.log_ndtr(z) - 1) < 8 * rounding).all()
        assert (abs(abs(slope) / hazard - 1) < rounding).all()
        far = z < -1e3
        assert_allclose(curvature[far], 1 - z[far] ** -2 + 6 * z[far] ** -4, rtol=1e-14)
        assert_allclose(curvature[~far], (hazard * (hazard + z))[~far], rtol=1e-9)


def half_deviance(name, z, y, theta):
    if name == "negative_binomial":
        own = y * (y.ln() - z) if y else 0
        return own - (y + theta) * ((y + theta) / (z.exp() + theta)).ln()
    rest = 1 / (1 + z.exp()) if name == "binomial" else (-z.exp()).exp()
    return sum(a * (a / b).ln() for a, b in [(y, 1 - rest), (1 - y, rest)] if a)


@pytest.mark.parametrize(
    ("name", "y", "theta"),
    [(name, y, 0) for name in ("binomial", "cloglog") for y in (0, 1e-9, 0.3, 1)]
    + [("negative_binomial", y, theta) for y in (0, 2, 1e9) for theta in (1e-3, 2, 1e12)],
)
def test_all_three_terms_keep_their_digits(name, y, theta):
    loss = negative_binomial(theta=theta) if theta else name
    best = 0 if y in (0, 1) else FAMILIES[name if not theta else "counts"][1].link(y)
    z = best + np.array([-40, -3, -0.07, -0.05, -1e-4, 1e-3, 0.05, 0.07, 2, 4.5])
    with localcontext(prec=150):
        step, given = Decimal("1e-25"), (Decimal(y), Decimal(theta))
        low, at, high = np.array(
            [[half_deviance(name, Decimal(x) + k * step, *given) for x in z] for k in (-1, 0, 1)]
        )
        expected = at, (high - low) / (2 * step), (high - 2 * at + low) / step**2
    assert_allclose(terms(loss, z, y), np.array(expected, float), rtol=1e-9)


@pytest.mark.parametrize("loss", [*LINKS, "negative_binomial"])
@pytest.mark.parametrize("y", [0, 0.5, 1])
def test_no_score_gives_nan(loss, y):
    assert not np.isnan(terms(loss, np.array([-1e30, -800, 800, 1e30]), y)).any()


def test_targets_outside_the_domain_are_refused():
    with pytest.raises(ValueError, match="from 0 to 1; divide counts by their trials"):
        LinearRegressor("probit").fit(X, KNOWN.claims)
    with pytest.raises(ValueError, match="of 0 or more; y holds -1"):
        LinearRegressor("negative_binomial").fit(X, KNOWN.claims - 1)


def test_a_users_loss_that_was_stored_under_a_later_familys_name_gains_no_link():
    model = LinearRegressor().fit(X, KNOWN.claims)
    state = {key: value for key, value in vars(model).items() if key != "_has_offset"}
    del state["solution_"]
    loaded = LinearRegressor()
    loaded.__setstate__(state | {"loss": "probit"})
    assert_array_equal(loaded.predict(X), model.predict(X))


def test_train_takes_the_new_families(tmp_path):
    table = FRAME[["age"]].assign(any=np.where(KNOWN["any"], "yes", "no"), claims=KNOWN.claims)
    table.to_csv(file := tmp_path / "policies.csv", index=False)
    exog = sm.add_constant(FRAME.age)
    options = "--target any --ignore claims --loss cloglog --alpha 0 --json"
    expected = sm.GLM(KNOWN["any"], exog, FAMILIES["cloglog"][1]).fit()
    found = run("train", file, *options.split()).json["training"]
    assert found["log_loss"] == pytest.approx(-expected.llf / len(table))
    assert found["wrong"] == ((expected.mu > 0.5) != KNOWN["any"]).sum()
    options = "--target claims --ignore any --loss negative_binomial --theta 4 --json"
    expected = sm.GLM(KNOWN.claims, exog, FAMILIES["counts"][1]).fit()
    found = run("train", file, *options.split()).json["training"]
    assert found["deviance"] == pytest.approx(expected.deviance / len(table))
