import pytest

from wdbc_gd.solvers.costs import Dimensions
from wdbc_gd.solvers.plan import Facts, by_passes, plan

TEXT = {"in_memory": True, "coordinates": True, "even": True, "row_entries": 100, "penalised": True}
L1 = {"kinks": True, "selects": True, "ridged": False}
LASSO = TEXT | L1 | {"quadratic": True, "compiled": True}


@pytest.mark.parametrize(
    ("shape", "facts", "first"),
    [
        ((10**6, 100), {"quadratic": True}, ("closed form", "")),
        ((10**6, 100), {}, ("newton", "dense")),
        ((10**5, 1000), {}, ("l-bfgs", "diagonal")),
        ((10**5, 200, 50), {"penalised": True}, ("l-bfgs", "per class")),
        ((10**6, 4000, 1, True), {"quadratic": True, "levels": 3990}, ("newton", "implicit")),
        ((25_000, 10**5, 1, True), TEXT, ("dual coordinate descent", "")),
        ((25_000, 10**5, 1, True), TEXT | L1, ("working set", "")),
        ((25_000, 10**5, 1, True), {"penalised": True}, ("l-bfgs", "common columns")),
        ((2000, 2000), TEXT | {"corners": True}, ("dual coordinate descent", "")),
        ((5000, 500, 1, True), TEXT | {"corners": True}, ("dual coordinate descent", "")),
        ((10**6, 500, 1, True), TEXT | {"corners": True}, ("newton", "dense")),
        ((5000, 2000, 1, True), TEXT | {"quadratic": True}, ("dual coordinate descent", "")),
        ((5000, 2000, 1, True), TEXT | {"quadratic": True, "targets": 9}, ("closed form", "")),
        ((10**5, 500, 1, True), LASSO | {"alphas": 30}, ("lasso path", "gram")),
        ((300, 10**4, 1, True), LASSO, ("lasso path", "columns")),
        ((25_000, 10**5, 1, True), LASSO | {"alphas": 30}, ("working set", "")),
        ((60, 7000), {"corners": True, "penalised": True}, ("principal axes", "")),
    ],
)
def test_the_first_method(shape, facts, first):
    route = plan(Facts(Dimensions(*shape), **facts))[0]
    assert (route.method, route.curvature) == first


@pytest.mark.parametrize(("repeats", "method"), [(False, "l-bfgs"), (True, "newton")])
def test_a_working_set_of_columns_that_repeat_gets_a_hessian(repeats, method):
    facts = Facts(Dimensions(25_000, 2000, 1, True), **LASSO, repeats=repeats)
    assert by_passes(facts)[0].method == method
