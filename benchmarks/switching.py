"""Race `wdbc_gd.linear_model` against scikit-learn, both at their defaults, and print the table.

    python -m benchmarks.switching [--rounds 5] [--cpu-time] [part of a problem's name ...]

Each real problem of `wdbc-gd bench` that one of the classes can state gets only the parameters that
state it. A first fit by each is checked: ours must end no worse. Then they are timed in turns.
"""

import argparse
import time
import warnings
from statistics import median

import numpy as np
import sklearn
from sklearn import linear_model as theirs
from sklearn.datasets import load_breast_cancer

from tests.linear_model.objectives import objective
from wdbc_gd import linear_model as ours
from wdbc_gd.bench.cases import real_data
from wdbc_gd.bench.measure.stopwatch import settle
from wdbc_gd.linear_model._base import VERSION
from wdbc_kernels import deferred

GAP = 1e-8  # ours is proved to this, so it may be that far above an exact answer
LEAST_SECONDS, MOST_SECONDS = 1.0, 60.0  # of a problem's rounds: quick fits get more, slow fewer
L1 = {"penalty": "l1"} if VERSION < (1, 8) else {"l1_ratio": 1}


def real(data, target):
    def read():
        sample = real_data.load(data)
        return sample.form("CSR" if data.layout == "CSR" else "C"), sample.targets[target]

    return read


def wdbc():
    return load_breast_cancer(return_X_y=True)


def wdbc_radius():
    X = wdbc()[0]
    return X[:, 1:].copy(), X[:, 0].copy()


GENE, PRAISE = real(real_data.NCI60, "gene"), real(real_data.IMDB, "praise")
PROBLEMS = [
    ("WDBC", wdbc, "LogisticRegression", {}),
    ("WDBC's radius", wdbc_radius, "Ridge", {}),
    ("WDBC's radius", wdbc_radius, "Lasso", {}),
    ("NCI60", GENE, "Lasso", {"alpha": 0.01}),
    ("NCI60", GENE, "LassoCV", {}),
    ("IMDb", PRAISE, "LogisticRegression", {}),
    # Its default solver takes no L1.
    ("IMDb, L1", PRAISE, "LogisticRegression", L1 | {"solver": "liblinear"}),
    ("Fashion-MNIST, ten targets", real(real_data.FASHION, "indicators"), "Ridge", {}),
    ("Fashion-MNIST, shirts", real(real_data.FASHION, "shirt"), "LogisticRegression", {}),
    ("Fashion-MNIST, ten classes", real(real_data.FASHION, "class"), "LogisticRegression", {}),
    ("Flights", real(real_data.FLIGHTS, "late"), "LogisticRegression", {}),
    ("Flights", real(real_data.FLIGHTS, "delay"), "Ridge", {}),
    ("Flights", real(real_data.FLIGHTS, "air time"), "PoissonRegressor", {}),
    ("Flights with planes", real(real_data.PLANES, "late"), "LogisticRegression", {}),
    ("A sixth of the flights", real(real_data.SOME_FLIGHTS, "delay"), "LassoCV", {}),
]


def race(name, params, X, y, rounds, clock):
    """Their seconds, ours, the median ratio, and how far their objective is above ours."""

    def fit(library):
        settle()
        with warnings.catch_warnings(action="ignore" if library is theirs else "error"):
            started = clock()
            model = getattr(library, name)(**params).fit(X, y)
            return model, clock() - started

    (found, _), (expected, first) = fit(ours), fit(theirs)
    if hasattr(expected, "alpha_"):  # an inexact path may choose another, so compare at ours
        expected = theirs.Lasso(found.alpha_).fit(X, y)
    excess = objective(expected, X, y) / objective(found, X, y) - 1
    if not excess >= -GAP:
        raise SystemExit(f"{name}: scikit-learn's objective is {-excess:.1e} below ours")
    rounds = min(max(rounds, min(int(LEAST_SECONDS / first), 25)), int(MOST_SECONDS / first) + 1)
    seconds = np.array([[fit(each)[1] for each in (theirs, ours)] for _ in range(rounds)])
    return *np.median(seconds, axis=0), median(seconds[:, 0] / seconds[:, 1]), excess


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    deferred.spent = deferred.BUDGET  # so that ours is compiled code, whatever is cached
    warnings.simplefilter("ignore")
    print(f"| Data | Class | scikit-learn {sklearn.__version__} | Ours | Gain | Its objective |")
    print("|---|---|--:|--:|--:|--:|")
    for data, read, name, params in PROBLEMS:
        if options.names and not any(each in f"{data} {name}" for each in options.names):
            continue
        other, own, gain, excess = race(name, params, *read(), options.rounds, clock)
        above = "the same" if excess < 1e-6 else f"+{float(f'{100 * excess:.2g}'):,g}%"
        cells = data, f"`{name}`", duration(other), duration(own), f"{gain:.1f}×", above
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
