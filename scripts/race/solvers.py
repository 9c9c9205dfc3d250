"""Time one Python solver on a saved problem, in its own environment.

    python -m race.solvers FOLDER NAME TOL LIMIT SECONDS

Each adapter returns the coefficients, a row for each lambda with the outputs side by side, and the intercepts.
"""

import json
import multiprocessing
import signal
import sys
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from benchmarks.problem import VARIANCE_POWERS, Problem

_MOST_RUNS = 15  # as in glmnet.R
_SAVED_FIELDS = "family", "group_size", "l1_ratio", "grouped", "folds", "mcp_gamma"


def _without_intercept(solve, problem, **options):
    """For path functions that fit none. Dense X and y arrive centred."""
    X = problem.X
    means = np.asarray(X.mean(axis=0)).ravel() if sp.issparse(X) else np.zeros(X.shape[1])
    if sp.issparse(X):
        options |= {"X_offset": means, "X_scale": np.ones(len(means))}
    coef = solve(X, problem.y, alphas=problem.lambdas * np.sqrt(problem.group_size), **options)[1]
    return coef.T, -means @ coef


def sklearn(problem, tol):
    from sklearn.linear_model import enet_path

    return _without_intercept(enet_path, problem, l1_ratio=problem.l1_ratio, tol=tol, max_iter=10**6, copy_X=False)


def celer(problem, tol):
    from celer import celer_path

    kind = {"pb": "lasso"} if problem.group_size == 1 else {"pb": "grouplasso", "groups": problem.group_size}
    return _without_intercept(celer_path, problem, tol=tol, max_iter=200, prune=1, **kind)


def skglm(problem, tol):
    from skglm import Lasso, MCPRegression

    model = partial(MCPRegression, gamma=problem.mcp_gamma) if problem.mcp_gamma else Lasso
    coef = model(tol=tol, max_iter=200).path(problem.X, problem.y, problem.lambdas)[1]
    return coef[:-1].T, coef[-1]


def glum(problem, tol):
    from glum import GeneralizedLinearRegressor, TweedieDistribution

    model = GeneralizedLinearRegressor(
        family=TweedieDistribution(VARIANCE_POWERS[problem.family]), link="log", alpha=problem.lambdas.tolist(),
        alpha_search=True, l1_ratio=problem.l1_ratio, gradient_tol=tol,
    ).fit(problem.X, problem.y)  # fmt: skip
    return model.coef_path_, model.intercept_path_


def closed_form(problem, _):
    """Ridge on wide data, from the eigenvectors of X X'. Dense X and y arrive centred."""
    X, y = problem.X, problem.y
    values, vectors = np.linalg.eigh(X @ X.T)
    duals = (y @ vectors / (values + len(y) * problem.lambdas[:, None])) @ vectors.T
    return duals @ X, np.zeros(len(problem.lambdas))


def adelie(problem, tol, threads=1):
    import adelie as ad

    X, y, cox = problem.X, problem.y, problem.family == "cox"
    if problem.grouped:
        y = np.ascontiguousarray(problem.targets())
    if cox:
        stop, event, *start = y.T.copy()
        glm = ad.glm.cox(start[0] if start else np.zeros(len(y)), stop, event)
    else:
        glm = getattr(ad.glm, problem.family)(y)
    outputs = y.shape[1] if problem.grouped else 1
    groups = np.arange(0, X.shape[1], problem.group_size)
    state = ad.grpnet(
        (ad.matrix.sparse if sp.issparse(X) else ad.matrix.dense)(X, n_threads=threads), glm,
        groups=groups, penalty=np.full(len(groups), np.sqrt(problem.group_size)), alpha=problem.l1_ratio,
        lmda_path=problem.lambdas / outputs,  # its loss is a mean over the outputs too
        intercept=not cox, tol=tol, irls_tol=max(tol, 1e-7), max_iters=10**7, early_exit=False, n_threads=threads,
        progress_bar=False,
    )  # fmt: skip
    if outputs == 1:
        return state.betas, state.intercepts
    coef = state.betas.tocoo()  # it keeps each feature's outputs together
    feature, output = np.divmod(coef.col, outputs)
    return sp.coo_matrix((coef.data, (coef.row, output * X.shape[1] + feature)), coef.shape), state.intercepts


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
    return sp.hstack(path.coef) if isinstance(path.coef, tuple) else path.coef, path.intercept


_ADAPTERS = bgpath, adelie, adelie_gram, celer, closed_form, glum, sklearn, skglm, sortedl1
SOLVERS = {adapter.__name__: adapter for adapter in _ADAPTERS} | {"adelie2": partial(adelie, threads=2)}


def _fit_alternate_folds(solve, problem, tol, first, seconds_left):
    signal.setitimer(signal.ITIMER_REAL, seconds_left)  # a forked process does not inherit the timer
    for fold in range(first, problem.folds, 2):
        rows = problem.fold_of_row() != fold
        X = problem.X[rows] if sp.issparse(problem.X) else problem.X.T.compress(rows, axis=1).T  # in F order
        solve(replace(problem, X=X, y=problem.y[rows]), tol)


def _cross_validate(solve, problem, tol):
    """A peer's cross-validation: its fits alone, with no scoring, shared between two processes."""
    seconds_left = signal.getitimer(signal.ITIMER_REAL)[0]
    fit_folds = partial(_fit_alternate_folds, solve, problem, tol, seconds_left=seconds_left)
    with threadpool_limits(1):
        other = multiprocessing.get_context("fork").Process(target=fit_folds, args=(0,))
        other.start()
        fit_folds(1)
        answer = solve(problem, tol)
        other.join()
    if other.exitcode:
        raise RuntimeError("a fold failed")
    return answer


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
    meta = {"shape": X.shape, "sparse": sparse} | {name: getattr(problem, name) for name in _SAVED_FIELDS}
    (folder / "meta.json").write_text(json.dumps(meta))


def _load(folder):
    meta = json.loads((folder / "meta.json").read_text())
    if meta["sparse"]:
        parts = ("data", "f8"), ("indices", "i4"), ("indptr", "i4")
        X = sp.csc_matrix(tuple(np.fromfile(folder / name, kind) for name, kind in parts), meta["shape"])
    else:
        X = np.fromfile(folder / "X").reshape(meta["shape"], order="F")
    y, lambdas, owl = (np.fromfile(folder / name) for name in ("y", "lambdas", "owl"))
    y = y.reshape(-1, meta["shape"][0]).T.squeeze()
    fields = {name: meta[name] for name in _SAVED_FIELDS}
    return Problem(X, y, lambdas=lambdas, owl=owl if len(owl) else None, **fields)


def main(folder, name, tol, limit, seconds):
    warnings.simplefilter("ignore")
    problem, solve, times = _load(folder), SOLVERS[name], []
    # Imports and compilation stay out of the timing. bgpath compiles some kernels only further down the path.
    solve(problem if name == "bgpath" else replace(problem, lambdas=problem.lambdas[:3]), tol)
    if problem.folds and name != "bgpath":
        solve = partial(_cross_validate, solve)
    while not times or (len(times) < _MOST_RUNS and sum(times) < seconds):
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
    main(Path(sys.argv[1]), sys.argv[2], *map(float, sys.argv[3:]))
