"""Sparse, streamed and distributed rows, against SciPy, scikit-learn and dask-glm.

A full run needs 5 GB of disk. WDBC_BENCH_SCALE=0.1 runs on a tenth of the rows.
"""

import json
import shutil
import subprocess
import sys
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression

from wdbc_gd import LinearClassifier, Objective, stream
from wdbc_gd.bench.cases.datasets import correlated
from wdbc_gd.bench.measure.contest import checked, relative_error, timed
from wdbc_gd.bench.problems import LOGISTIC, FitProblem

from .racing import GAP, gap_function, race, report, rival_at_its_best

ROW_ENTRIES = 50  # non-zeros in a sparse row, and columns in a dense one

# The whole process counts, imports included. getrusage would inherit the parent's peak.
STREAMED_FIT = """
import json, sys, wdbc_gd
from wdbc_gd.bench.machine import resident_bytes
rows = wdbc_gd.stream(sys.argv[1], target="y")
fit = wdbc_gd.LinearClassifier(alpha=float(sys.argv[2])).fit(rows).solution_
print(json.dumps([fit.coef.tolist(), fit.intercept, fit.passes, resident_bytes("VmHWM")]))
"""


def our_fit(problem, X, y, tol=GAP):
    model = LinearClassifier(alpha=problem.alpha, fit_intercept=problem.intercept, tol=tol)
    return model.set_params(backend="numba").fit(X, y).solution_


def checked_fit(gap, call):
    found = call()
    checked("our fit", gap(found.coef, found.intercept), GAP)
    return found


@pytest.fixture(scope="module", params=["even", "skewed"])
def sparse_rows(request, scale):
    """1,000,000 × 100,000 and labels. Skewed columns are as unequally common as words are."""
    rows, columns = round(1e6 * scale), max(round(1e5 * scale), 4 * ROW_ENTRIES)
    rng = np.random.default_rng(0)
    # A row has one entry in each band of columns.
    if request.param == "even":
        bands = np.linspace(0, columns, ROW_ENTRIES + 1)
    else:
        growing = np.geomspace(1, columns - 2 * ROW_ENTRIES + 1, ROW_ENTRIES + 1) - 1
        bands = growing + 2 * np.arange(ROW_ENTRIES + 1)
    bands = bands.round().astype(np.int32)
    indices = rng.integers(bands[:-1], bands[1:], (rows, ROW_ENTRIES), dtype=np.int32).ravel()
    values = rng.random(indices.size) * (3 / ROW_ENTRIES) ** 0.5  # rows of about unit length
    starts = np.arange(0, indices.size + 1, ROW_ENTRIES, dtype=np.int32)
    X = sparse.csr_array((values, indices, starts), shape=(rows, columns))
    scores = X @ rng.standard_normal(columns)
    return X, np.where(2 * scores + rng.logistic(size=rows) > 0, 1.0, -1.0)


def test_sparse_pass(benchmark, sparse_rows):
    X, y = sparse_rows
    w = np.random.default_rng(1).standard_normal(X.shape[1])
    ours = partial(Objective(X, y, loss="half_squared", backend="numba"), w)

    def two_products():
        return X.T @ (X @ w - y)

    checked("our gradient", relative_error(ours()[1], two_products()), 1e-12)
    race(benchmark, ours, {"SciPy": two_products}, rounds=15, shape=X.shape)


@pytest.fixture(scope="module")
def sparse_problem(sparse_rows):
    """scikit-learn's C = 1, without the intercept that liblinear would penalise."""
    X, y = sparse_rows
    problem = FitProblem("sparse logistic", "logistic", GAP, alpha=1 / len(y), intercept=False)
    # The gradient at any point bounds the optimum, since the objective is strongly convex.
    coef = our_fit(problem, X, y, tol=1e-13).coef
    gradient = problem.alpha * coef - X.T @ (y * special.expit(-y * (X @ coef))) / len(y)
    optimum = problem.objective(X, y, coef, 0.0)
    checked("the optimum", gradient @ gradient / (2 * problem.alpha * optimum), GAP / 10)
    return problem, gap_function(problem, X, y, optimum)


@pytest.mark.parametrize("solver", ["lbfgs", "newton-cg", "liblinear", "liblinear_dual", "sag"])
def test_sparse_fit(benchmark, sparse_rows, sparse_problem, solver):
    (X, y), (problem, gap) = sparse_rows, sparse_problem
    ours = partial(our_fit, problem, X, y)
    found = checked_fit(gap, ours)

    def theirs(iterations):
        name, _, dual = solver.partition("_")
        settings = {"fit_intercept": False, "tol": 1e-16, "random_state": 0, "dual": bool(dual)}
        return LogisticRegression(solver=name, max_iter=iterations, **settings).fit(X, y).coef_[0]

    rival, notes = rival_at_its_best(solver, theirs, gap, patience=2.5 * found.seconds[-1])
    race(benchmark, ours, rival, rounds=3, shape=X.shape, passes=found.passes, **notes)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("columns", [ROW_ENTRIES, 250], ids=["narrow", "wide"])
def test_parquet_memory(benchmark, scale, tmp_path, columns):
    """4 GB in four equal files, each a single row group, whose optimum is that of one of them."""
    X, y, _ = correlated(round(1e9 * scale / (8 * columns)), columns)
    paths = [tmp_path / f"part-{at}.parquet" for at in range(4)]
    try:
        table = pa.table({**{f"x{at}": column for at, column in enumerate(X.T)}, "y": y})
        parquet.write_table(table, paths[0], row_group_size=len(y))
        del table
        for path in paths[1:]:
            shutil.copy(paths[0], path)
        file_bytes = sum(path.stat().st_size for path in paths)
        command = [sys.executable, "-c", STREAMED_FIT, tmp_path, str(LOGISTIC.alpha)]
        output = benchmark.pedantic(subprocess.check_output, [command], rounds=1)
    finally:
        for path in paths:
            path.unlink(missing_ok=True)
    coef, intercept, passes, peak = json.loads(output)
    gap = gap_function(LOGISTIC, X, y, LOGISTIC.optimum(X, y))
    checked("the streamed fit", gap(np.array(coef), intercept), GAP)
    report(benchmark, file_bytes=file_bytes, peak_bytes=peak, passes=passes)
    assert peak < 1e9


@cache
def dense_optimum(problem, rows):
    return problem.optimum(*correlated(rows, ROW_ENTRIES)[:2])


@pytest.fixture(scope="module")
def cluster_rows(scale):
    """2 GB in memory, and the same rows in 16 blocks on two workers of one thread each."""
    import dask.array as da
    from distributed import Client, wait

    X, y, _ = correlated(round(5e6 * scale), ROW_ENTRIES)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with Client(n_workers=2, threads_per_worker=1, **settings) as client:
        addresses = sorted(client.nthreads())

        def spread(array):
            blocks = []
            for at, part in enumerate(np.array_split(array, 16)):
                future = client.scatter(part, addresses[at % 2], direct=True, hash=False)
                blocks.append(da.from_delayed(future, part.shape, part.dtype))
            return da.concatenate(blocks).persist()

        on_workers = [spread(array) for array in (X, y, (y + 1) / 2)]
        wait(on_workers)
        yield X, y, *on_workers


@pytest.mark.parametrize("rival", ["in_memory", "glm_newton", "glm_lbfgs", "glm_scaled_lbfgs"])
def test_two_workers(benchmark, cluster_rows, rival):
    X, y, dask_X, dask_y, zeros_and_ones = cluster_rows
    # dask-glm's Newton takes no penalty, and its intercept is a column that it would have to add.
    problem = FitProblem("unpenalised logistic", "logistic", GAP, intercept=False)
    gap = gap_function(problem, X, y, dense_optimum(problem, len(y)))
    ours = partial(our_fit, problem, dask_X, dask_y)
    found = checked_fit(gap, ours)
    if rival == "in_memory":
        others, notes, rounds = {rival: partial(our_fit, problem, X, y)}, {}, 7
        checked_fit(gap, others[rival])
    else:
        algorithm = getattr(pytest.importorskip("dask_glm.algorithms"), rival.split("_")[-1])

        def theirs(iterations):
            settings = {"max_iter": iterations, "tol": 1e-16, "normalize": "scaled" in rival}
            return algorithm(dask_X, zeros_and_ones, **settings)

        patience = 0.0
        if not benchmark.disabled:
            theirs(1)  # its first call imports and compiles on the workers, as ours has
            patience = 6 * timed(ours)[1]
        (others, notes), rounds = rival_at_its_best(rival, theirs, gap, patience), 3
    race(benchmark, ours, others, rounds, shape=X.shape, passes=found.passes, **notes)


@pytest.mark.parametrize("form", ["memory", "stream"])
def test_ten_times_the_rows(benchmark, scale, tmp_path, form):
    """Ours is the fit of 200 MB, so the ratio is the cost of ten times as much."""
    X, y, _ = correlated(round(5e6 * scale), ROW_ENTRIES)
    fits, passes = [], []
    try:
        for count in len(y) // 10, len(y):
            rows, labels = X[:count], y[:count]
            gap = gap_function(LOGISTIC, rows, labels, LOGISTIC.optimum(rows, labels))
            if form == "stream":
                np.save(tmp_path / f"{count}.npy", rows)
                rows = stream(tmp_path / f"{count}.npy")
            fits.append(partial(our_fit, LOGISTIC, rows, labels))
            passes.append(checked_fit(gap, fits[-1]).passes)
        race(benchmark, fits[0], {"ten times": fits[1]}, rounds=7, shape=X.shape, passes=passes)
    finally:
        for path in tmp_path.iterdir():
            path.unlink()
