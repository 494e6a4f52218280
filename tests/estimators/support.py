"""The folds that a number stands for, as a user would find them out."""

import numpy as np

from wdbc_gd import LinearClassifierCV, LinearRegressorCV


def dealt(y, count=5, weights=None, classes=False, **settings):
    """Pairs of training and test rows. A scorer sees them in an X that holds the rows' numbers."""
    numbers, tests = np.arange(len(y)), []

    def note(model, X, y):
        tests.append(X[:, 0].astype(int))
        return 0.0

    kind = LinearClassifierCV if classes else LinearRegressorCV
    model = kind(alphas=[1.0], cv=count, scoring=note, backend="numpy", **settings)
    model.fit(numbers[:, None], y, sample_weight=weights)
    return [(np.setdiff1d(numbers, test), test) for test in tests]
