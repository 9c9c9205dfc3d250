"""Time one Python solver on a saved problem, in its own environment: python -m race.solvers FOLDER NAME TOL LIMIT.

Each adapter returns the coefficients, a row for each lambda with the classes side by side, and the intercepts.
"""

import json
import signal
import sys
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.workloads import Problem


def _without_intercept(solve, problem, **options):
    """For path functions that fit none. Dense X and y arrive centred."""
    X = problem.X
    means = np.asarray(X.mean(axis=0)).ravel() if sp.issparse(X) else np.zeros(X.shape[1])
    if sp.issparse(X):
        options |= {"X_offset": means, "X_scale": np.ones(len(means))}
    coef = solve(X, problem.y, alphas=problem.lambdas * np.sqrt(problem.group_size), **options)[1]
    return coef.T, -means @ coef


def sklearn(problem, tol):
    from sklearn.linear_model import lasso_path

    return _without_intercept(lasso_path, problem, tol=tol, max_iter=10**6, copy_X=False)


def celer(problem, tol):
    from celer import celer_path

    kind = {"pb": "lasso"} if problem.group_size == 1 else {"pb": "grouplasso", "groups": problem.group_size}
    return _without_intercept(celer_path, problem, tol=tol, max_iter=200, prune=1, **kind)


def skglm(problem, tol):
    from skglm import Lasso

    coef = Lasso(tol=tol, max_iter=200).path(problem.X, problem.y, problem.lambdas)[1]
    return coef[:-1].T, coef[-1]


def adelie(problem, tol, threads=1):
    import adelie as ad

    X, y, cox = problem.X, problem.y, problem.family == "cox"
    glm = ad.glm.cox(np.zeros(len(y)), *y.T.copy()) if cox else getattr(ad.glm, problem.family)(y)
    state = ad.grpnet(
        (ad.matrix.sparse if sp.issparse(X) else ad.matrix.dense)(X, n_threads=threads), glm,
        groups=np.arange(0, X.shape[1], problem.group_size), lmda_path=problem.lambdas, intercept=not cox, tol=tol,
        irls_tol=max(tol, 1e-7), max_iters=10**7, early_exit=False, n_threads=threads, progress_bar=False,
    )  # fmt: skip
    return state.betas, state.intercepts


def adelie_gram(problem, tol):
    import adelie as ad

    X, y = problem.X, problem.y
    gram, options = np.asfortranarray(X.T @ X / len(y)), {"early_exit": False, "progress_bar": False}
    state = ad.solver.gaussian_cov(gram, X.T @ y / len(y), lmda_path=problem.lambdas, tol=tol, **options)
    return state.betas, np.zeros(len(problem.lambdas))


def sortedl1(problem, tol):
    from sortedl1 import Slope

    X, d = problem.X, problem.X.shape[1]
    path = Slope(lam=problem.owl, tol=tol).path(
        sp.csc_array(X) if sp.issparse(X) else X, problem.y, alphas=problem.lambdas, tol_dev_change=0.0,
        tol_dev_ratio=1.0, max_clusters=d + 1,
    )  # fmt: skip
    return np.reshape(path.coefs, (d, -1)).T, np.ravel(path.intercepts)


def bgpath(problem, _):
    path = problem.fit()
    return sp.hstack(path.coef) if problem.family == "multinomial" else path.coef, path.intercept


SOLVERS = {solver.__name__: solver for solver in (bgpath, adelie, adelie_gram, celer, sklearn, skglm, sortedl1)}
SOLVERS["adelie2"] = partial(adelie, threads=2)


def save(problem, folder):
    """As raw arrays, which R can read too."""
    X, sparse = problem.X, sp.issparse(problem.X)
    arrays = {"y": problem.y.T, "lambdas": problem.lambdas, "owl": np.empty(0) if problem.owl is None else problem.owl}
    if sparse:
        arrays |= {"data": X.data, "indices": X.indices.astype("i4"), "indptr": X.indptr.astype("i4")}
    else:
        arrays["X"] = X.T
    for name, array in arrays.items():
        array.tofile(folder / name)
    meta = {"shape": X.shape, "sparse": sparse, "family": problem.family, "group_size": problem.group_size}
    (folder / "meta.json").write_text(json.dumps(meta))


def _load(folder):
    meta = json.loads((folder / "meta.json").read_text())
    if meta["sparse"]:
        parts = ("data", "f8"), ("indices", "i4"), ("indptr", "i4")
        X = sp.csc_matrix(tuple(np.fromfile(folder / name, kind) for name, kind in parts), meta["shape"])
    else:
        X = np.fromfile(folder / "X").reshape(meta["shape"], order="F")
    y, lambdas, owl = (np.fromfile(folder / name) for name in ("y", "lambdas", "owl"))
    y = y.reshape(2, -1).T if meta["family"] == "cox" else y
    return Problem(X, y, meta["family"], lambdas, owl if len(owl) else None, meta["group_size"])


def main(folder, name, tol, limit):
    warnings.simplefilter("ignore")
    problem, solve, times = _load(folder), SOLVERS[name], []
    # Imports and compilation stay out of the timing. bgpath compiles some kernels only further down the path.
    solve(problem if name == "bgpath" else replace(problem, lambdas=problem.lambdas[:3]), tol)
    while len(times) < 15 and sum(times) < 2:
        signal.setitimer(signal.ITIMER_REAL, limit)  # ends the process, even inside compiled code
        start = time.perf_counter()
        coef, intercepts = solve(problem, tol)
        times.append(time.perf_counter() - start)
    signal.setitimer(signal.ITIMER_REAL, 0)
    coef = sp.coo_matrix(coef)
    np.column_stack([coef.row, coef.col, coef.data]).astype("f8").tofile(folder / "coef")
    np.asarray(intercepts, "f8").tofile(folder / "intercepts")
    print(np.median(times))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], float(sys.argv[3]), float(sys.argv[4]))
