"""Run the installed scikit-learn's tests of its linear models, with ours in their place.

    python -m tests.linear_model.substituted [pytest's options]

Only a test that fits one of our classes counts. One that fails must be in `exceptions.py`,
and one that is there must fail. No exception can hide a different optimum: each of its fits is
compared with scikit-learn's own. To see how one fails, pass its name with -k, and --runxfail.
"""

import inspect
import math
import os
import re
import sys
import warnings
from collections import defaultdict
from copy import deepcopy
from functools import wraps
from pathlib import Path

import numpy as np
import pytest
import sklearn.linear_model
from sklearn.base import clone

import wdbc_gd.linear_model
from wdbc_gd.linear_model._base import VERSION
from wdbc_kernels import deferred

from .exceptions import EXCEPTIONS, LISTED_FOR, PRIVATE, WORDING
from .objectives import objective

LEAST_SHARE = 0.9
FOLDER = Path(sklearn.linear_model.__file__).parent
TOPICS = ["base", "common", "coordinate_descent", "logistic", "quantile", "ridge", "sag"]
FILES = [FOLDER / f"tests/test_{topic}.py" for topic in [*TOPICS, "sparse_coordinate_descent"]]
FILES += [FOLDER / "_glm/tests/test_glm.py"]
OURS = re.compile(rf"\b({'|'.join(wdbc_gd.linear_model.__all__)})\b")


def exception_for(name):
    """The reason, for a test's name with its parameters."""
    found = (why for why, tests in EXCEPTIONS.items() for each in tests if _is(each, name))
    return next(found, None)


def _is(pattern, name):
    function, _, parameters = pattern.partition(" ")
    own, _, given = name.removeprefix("test_").partition("[")
    return function == own and re.search(parameters, given)


class Substitution:
    def __init__(self):
        self.outcomes = {}

    def pytest_configure(self):
        deferred.spent = math.inf  # so that every run has the same backend
        classes = [getattr(wdbc_gd.linear_model, name) for name in wdbc_gd.linear_model.__all__]
        for kind, fit in [(kind, kind.fit) for kind in classes]:
            kind.fit = self._watched(fit)
            setattr(sklearn.linear_model, kind.__name__, kind)

    def _watched(self, fit):
        @wraps(fit)
        def watched(model, X, y, *args, **options):
            self.fitted = True
            fit(model, X, y, *args, **options)
            if self.reason:
                weights = args[0] if args else options.get("sample_weight")
                self.fits.append(deepcopy((model, X, y, weights)))
            return model

        return watched

    def pytest_collection_modifyitems(self, items):
        items[:] = filter(_may_fit_ours, items)

    def pytest_runtest_setup(self, item):
        self.fitted, self.fits, self.reason = False, [], exception_for(item.name)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if call.when != "call" or report.skipped or not self.fitted:
            return report
        self.outcomes[item.path.name, item.name] = report.passed, self.reason
        if self.reason and report.failed and not item.config.getoption("runxfail"):
            if any(_is_worse(*each) for each in list(self.fits)):
                report.longrepr = "scikit-learn reaches a lower objective"
            elif self.reason != WORDING or _passes_with_any_wording(item):
                report.outcome, report.wasxfail = "skipped", self.reason
        return report

    def faults(self):
        """Prints the shares that pass. A function passes if it does with all its parameters."""
        public = {key: ok for key, (ok, why) in self.outcomes.items() if ok or why != PRIVATE}
        functions = defaultdict(list)
        for (file, name), passed in public.items():
            functions[file, name.partition("[")[0]].append(passed)
        print(f"{len(self.outcomes) - len(public)} cases that test private names are not counted.")
        for kind, passed in ("cases", public.values()), ("functions", map(all, functions.values())):
            passed = list(passed)
            share = sum(passed) / max(len(passed), 1)
            print(f"{sum(passed)} of {len(passed)} {kind} pass: {share:.1%}")
            if kind == "cases" and share < LEAST_SHARE:
                yield f"under {LEAST_SHARE:.0%} of the cases pass"
        failed = [name for (_, name), (passed, _) in self.outcomes.items() if not passed]
        for each in (each for tests in EXCEPTIONS.values() for each in tests):
            if VERSION == LISTED_FOR and not any(_is(each, name) for name in failed):
                yield f"the exception {each!r} is no longer needed"


def _passes_with_any_wording(item):
    with pytest.MonkeyPatch.context() as patch:
        for name in "raises", "warns":
            own = getattr(pytest, name)
            patch.setattr(pytest, name, lambda *args, match=None, own=own: own(*args))
        return not pytest.CallInfo.from_call(item.runtest, "call").excinfo


def _is_worse(model, *data):
    """Than scikit-learn's with the same settings, unless that refuses them or ours had to stop."""
    if any(each.stop == "max_iter" for each in np.ravel(model.solution_)):
        return False
    other = clone(model.to_sklearn())
    if hasattr(model, "alpha_"):
        other.set_params(alphas=[model.alpha_])
        other.l1_ratio = getattr(model, "l1_ratio_", 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            other.fit(*deepcopy(data))  # which it may overwrite
    except (ValueError, TypeError, ZeroDivisionError):
        return False
    slack = 1e-5 if model.coef_.dtype == np.float32 else 1e-8
    return objective(model, *data) > objective(other, *data) * (1 + slack) + 1e-14


def _may_fit_ours(item):
    """By its text, its parameters or its fixtures. The tests of other classes take minutes."""
    fixtures = (each[-1].func for each in item._fixtureinfo.name2fixturedefs.values())
    functions = [item.function, *fixtures]
    helpers = map(vars(item.module).get, item.function.__code__.co_names)
    functions += [each for each in helpers if inspect.isfunction(each)]
    own = (inspect.getsource(each) for each in functions if each.__module__ == item.module.__name__)
    return OURS.search(" ".join([*own, repr(getattr(item, "callspec", ""))]))


def main(options):
    run = Substitution()
    settings = ["-c", os.devnull, "--rootdir", str(FOLDER.parent), "-p", "no:cacheprovider"]
    status = pytest.main([*settings, "-q", "--disable-warnings", *options, *map(str, FILES)], [run])
    faults = list(run.faults())
    return status or ("\n".join(faults) if faults and not options else 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
