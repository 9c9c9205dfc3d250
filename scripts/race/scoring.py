"""Objectives and duality gaps in plain NumPy, from any solver's coefficients.

Linear predictors have a column for each class, or one column. Results are shares of the null objective.
"""

import numpy as np
from scipy.special import expit, logsumexp, softmax, xlogy

from benchmarks.workloads import cox

_MEANS = {"gaussian": lambda eta: eta, "binomial": expit, "poisson": np.exp, "multinomial": lambda e: softmax(e, 1)}

# The loss is cumulant(eta) - y . eta + conjugate(y), summed over rows and divided by n.
_CUMULANTS = {
    "gaussian": lambda eta: eta**2 / 2,
    "binomial": lambda eta: np.logaddexp(0, eta),
    "poisson": np.exp,
    "multinomial": lambda eta: logsumexp(eta, 1),
}
_CONJUGATES = {
    "gaussian": lambda mean: mean**2 / 2,
    "binomial": lambda mean: xlogy(mean, mean) + xlogy(1 - mean, 1 - mean),
    "poisson": lambda mean: xlogy(mean, mean) - mean,
    "multinomial": lambda mean: xlogy(mean, mean),
}


def _divergence(family, mean, eta):
    return (_CUMULANTS[family](eta).sum() - (mean * eta).sum() + _CONJUGATES[family](mean).sum()) / len(eta)


def _loss(problem, eta):
    if problem.family == "cox":
        return cox(problem.y, eta[:, 0])[0] / len(eta)
    return _divergence(problem.family, problem.targets(), eta)


def _null_objective(problem):
    if problem.family == "cox":
        return _loss(problem, np.zeros((len(problem.y), 1)))
    targets, conjugate = problem.targets(), _CONJUGATES[problem.family]
    return conjugate(targets).sum() / len(targets) - conjugate(targets.mean(axis=0)).sum()


def _balanced_residual(problem, eta):
    """The residual after a Newton step on the intercept, whose gradient a dual point must have at zero."""
    if problem.family == "cox":
        return (problem.y[:, 1] - cox(problem.y, eta[:, 0])[1])[:, None]
    mean = _MEANS[problem.family](eta)
    residual = problem.targets() - mean
    if problem.family == "multinomial":
        step = np.linalg.lstsq(np.diag(mean.sum(axis=0)) - mean.T @ mean, residual.sum(axis=0), rcond=1e-12)[0]
        return residual - mean * (step - (mean @ step)[:, None])
    variance = {"gaussian": np.ones_like(mean), "binomial": mean * (1 - mean), "poisson": mean}[problem.family]
    return residual - variance * (residual.sum() / variance.sum())


def _points(problem, coef, intercepts):
    """Each lambda, its coefficients as a column for each class, and its linear predictor."""
    for k, lam in enumerate(problem.lambdas):
        w = coef[[k]].toarray().reshape(-1, problem.X.shape[1]).T
        used = np.flatnonzero(w.any(axis=1))
        yield lam, w, problem.X[:, used] @ w[used] + intercepts[k]


def objectives(problem, coef, intercepts):
    values = [_loss(problem, eta) + lam * problem.norm(w) for lam, w, eta in _points(problem, coef, intercepts)]
    return np.array(values) / _null_objective(problem)


def gaps(problem, coef, intercepts):
    """Upper bounds on the objectives' excess, from each residual scaled until it is dual feasible."""
    found = []
    for lam, w, eta in _points(problem, coef, intercepts):
        residual = _balanced_residual(problem, eta)
        gradient = problem.X.T @ residual / len(eta)
        scale = lam / max(lam, problem.dual_norm(gradient))
        if problem.family == "cox":  # it has no closed-form conjugate, but convexity bounds it
            loss_gap = (1 - scale) * _loss(problem, eta)
        else:
            loss_gap = _divergence(problem.family, problem.targets() - scale * residual, eta)
        found.append(loss_gap + lam * problem.norm(w) - scale * (gradient * w).sum())
    return np.array(found) / _null_objective(problem)
