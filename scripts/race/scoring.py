"""Objectives and duality gaps in plain NumPy, from any solver's coefficients.

Linear predictors have a column for each output. Results are shares of the null objective.
"""

import numpy as np
from scipy.special import expit, logsumexp, softmax, xlogy

from benchmarks.problem import VARIANCE_POWERS, cox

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


def _likelihood(problem):
    """The key to the tables above."""
    return "gaussian" if problem.family == "multigaussian" else problem.family


def _divergence(problem, mean, eta):
    family = _likelihood(problem)
    return (_CUMULANTS[family](eta).sum() - (mean * eta).sum() + _CONJUGATES[family](mean).sum()) / len(eta)


def _log_link_terms(problem, eta):
    """For Gamma and Tweedie: each row's loss, its slope and its curvature."""
    p, y = VARIANCE_POWERS[problem.family], problem.targets()
    own, mixed = np.exp((2 - p) * eta), y * np.exp((1 - p) * eta)
    loss = mixed - np.log(mixed) - 1 if p == 2 else own / (2 - p) + (y ** (2 - p) / (2 - p) - mixed) / (1 - p)
    return loss, own - mixed, (2 - p) * own + (p - 1) * mixed


def _log_link_gap(problem, dual, eta):
    """The loss's share of the gap, from the mean at which each row's slope is -dual."""
    y = problem.targets()
    best = y / (1 + dual) if problem.family == "gamma" else ((np.sqrt(dual**2 + 4 * y) - dual) / 2) ** 2  # power 1.5
    if not ((best > 0).all() and (dual[y == 0] < 0).all()):
        return np.inf
    least = _log_link_terms(problem, np.log(best))[0] + dual * np.log(best)
    return (_log_link_terms(problem, eta)[0] + dual * eta - least).mean()


def _loss(problem, eta):
    if problem.family in VARIANCE_POWERS:
        return _log_link_terms(problem, eta)[0].mean()
    if problem.family == "cox":
        return cox(problem.y, eta[:, 0])[0] / len(eta)
    return _divergence(problem, problem.targets(), eta)


def _null_objective(problem):
    if problem.family in VARIANCE_POWERS:
        return _loss(problem, np.full((len(problem.y), 1), np.log(problem.y.mean())))
    if problem.family == "cox":
        return _loss(problem, np.zeros((len(problem.y), 1)))
    targets, conjugate = problem.targets(), _CONJUGATES[_likelihood(problem)]
    return conjugate(targets).sum() / len(targets) - conjugate(targets.mean(axis=0)).sum()


def _balanced_residual(problem, eta):
    """The residual after a Newton step on the intercept, whose gradient a dual point must have at zero."""
    if problem.family == "cox":
        return (problem.y[:, 1] - cox(problem.y, eta[:, 0])[1])[:, None]
    if problem.family in VARIANCE_POWERS:
        _, slope, curvature = _log_link_terms(problem, eta)
        return curvature * (slope.sum() / curvature.sum()) - slope
    mean = _MEANS[_likelihood(problem)](eta)
    residual = problem.targets() - mean
    if problem.family == "multinomial":
        step = np.linalg.lstsq(np.diag(mean.sum(axis=0)) - mean.T @ mean, residual.sum(axis=0), rcond=1e-12)[0]
        return residual - mean * (step - (mean @ step)[:, None])
    variance = {"gaussian": np.ones_like(mean), "binomial": mean * (1 - mean), "poisson": mean}[_likelihood(problem)]
    return residual - variance * (residual.sum(axis=0) / variance.sum(axis=0))


def _predictors(problem, coef, intercepts):
    """By lambda, row and output."""
    d, outputs = problem.X.shape[1], intercepts.shape[1]
    used = np.unique(coef.indices % d)
    columns = problem.X[:, used]
    by_output = [coef[:, k * d + used].toarray() @ columns.T for k in range(outputs)]
    return np.stack(by_output, axis=2) + intercepts[:, None, :]


def _coefficients(problem, coef):
    """For each lambda, with a column for each output."""
    return (coef[[k]].toarray().reshape(-1, problem.X.shape[1]).T for k in range(coef.shape[0]))


def objectives(problem, coef, intercepts):
    """`coef` is a CSR matrix with a row for each lambda and the outputs side by side."""
    points = zip(problem.lambdas, _coefficients(problem, coef), _predictors(problem, coef, intercepts), strict=True)
    values = [_loss(problem, eta) + lam * problem.penalty(w, lam) for lam, w, eta in points]
    return np.array(values) / _null_objective(problem)


def _gap(problem, lam, w, eta, residual, gradient):
    """The better of two dual points: the residual scaled to be feasible and, given a ridge part, as it stands."""

    def at(scale, penalty_conjugate):
        if problem.family == "cox":  # it has no closed-form conjugate, but convexity bounds it
            loss_gap = (1 - scale) * _loss(problem, eta)
        elif problem.family in VARIANCE_POWERS:
            loss_gap = _log_link_gap(problem, scale * residual, eta)
        else:
            loss_gap = _divergence(problem, problem.targets() - scale * residual, eta)
        return loss_gap + lam * (problem.penalty(w) + penalty_conjugate) - scale * (gradient * w).sum()

    radius = lam * problem.l1_ratio
    gap = at(radius / max(radius, problem.dual_norm(gradient)), 0)
    return gap if problem.l1_ratio == 1 else min(gap, at(1, problem.penalty_conjugate(gradient / lam)))


def _convex_step_gap(problem, lam, w, eta):
    """For least squares with MCP: the gap of the lasso whose weights are MCP's slopes at w."""
    w, residual = w[:, 0], problem.y - eta[:, 0]
    thresholds = np.maximum(lam - np.abs(w) / problem.mcp_gamma, 0)
    flat = thresholds < 1e-9 * lam
    unpenalised = np.column_stack((np.ones(len(eta)), problem.X[:, flat]))
    dual = residual - unpenalised @ np.linalg.solve(unpenalised.T @ unpenalised, residual @ unpenalised)
    gradient = dual @ problem.X / len(eta)
    scale = 1 / np.max(np.abs(gradient[~flat]) / thresholds[~flat], initial=1)
    return np.mean((residual - scale * dual) ** 2) / 2 + thresholds[~flat] @ np.abs(w[~flat]) - scale * gradient @ w


def gaps(problem, coef, intercepts):
    """Upper bounds on the objectives' excess, from the residuals alone."""
    etas = _predictors(problem, coef, intercepts)
    if problem.mcp_gamma:
        points = zip(problem.lambdas, _coefficients(problem, coef), etas, strict=True)
        return np.array([_convex_step_gap(problem, *point) for point in points]) / _null_objective(problem)
    residuals = [_balanced_residual(problem, eta) for eta in etas]
    products = (np.hstack(residuals).T / len(problem.y)) @ problem.X  # one pass over X for all the lambdas
    gradients = (block.T for block in np.split(products, len(etas)))
    points = zip(problem.lambdas, _coefficients(problem, coef), etas, residuals, gradients, strict=True)
    return np.array([_gap(problem, *point) for point in points]) / _null_objective(problem)
