"""Independent judges of a fit. Most tests need only `certified_path`: `fit_path`, with every claim rechecked."""

import inspect

import numpy as np
import scipy.sparse as sp

import bgpath as bg
from tests.formulas import LOSSES, Limits, formula

ROUNDING = 1e-11  # what the oracle's own arithmetic may add to a gap


class Oracle:
    """The problem that `fit_path` is asked to solve, rebuilt from the same arguments.

    Its methods take a `Solution`, or anything with `lam`, `coef` and `intercept` in the user's units. Objectives and
    gaps are shares of the null objective.
    """

    def __init__(
        self, X, y, penalty=None, *, family="gaussian", sample_weight=None, offset=None, penalty_factor=None,
        lower=None, upper=None, fit_intercept=True, standardize=True,
    ):  # fmt: skip
        n, d = X.shape
        weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight, float)
        rows = np.flatnonzero(weights)
        self.weights = weights[rows] / weights.sum()
        self.offset = np.zeros(len(rows)) if offset is None else np.asarray(offset, float)[rows]
        self.loss = LOSSES[family](np.asarray(y)[rows], self.weights)
        self.penalty = formula(bg.L1() if penalty is None else penalty)
        self.intercept = fit_intercept

        X = sp.csr_array(X, dtype=float)[rows] if sp.issparse(X) else np.asarray(X, float)[rows]
        X, self.centre, size = _centred(X, self.weights, fit_intercept)
        factor = np.broadcast_to(1.0 if penalty_factor is None else penalty_factor, d)
        self.usable = (size > 0) & (factor < np.inf)
        self.scale = np.where(self.usable & standardize, size, 1.0)
        self.Z = sp.csc_array(X @ sp.diags_array(1 / self.scale)) if sp.issparse(X) else X / self.scale
        lower, upper = -np.inf if lower is None else lower, np.inf if upper is None else upper
        limits = factor, lower * self.scale, upper * self.scale
        self.limits = Limits(*(np.where(self.usable, limit, 0.0) for limit in limits))
        self.null_objective = self.loss.value(self._refit(np.zeros(d, bool)))

    def _unpenalised(self, which):
        columns = self.Z[:, np.flatnonzero(which)]
        columns = columns.toarray() if sp.issparse(columns) else columns
        return np.column_stack([np.ones(len(columns))] * self.intercept + [columns])

    def _newton(self, eta, columns):
        """The move in eta of a Newton step on these columns."""
        images = self.loss.hessian_times(eta, columns)
        norms = np.sqrt(np.sum(columns * images, axis=0))
        columns, images = columns / norms, images / norms
        return columns @ np.linalg.lstsq(columns.T @ images, columns.T @ self.loss.residual(eta), rcond=1e-13)[0]

    def _refit(self, which):
        """The linear predictor of an unpenalised fit on these columns."""
        eta, columns = self.offset, self._unpenalised(which)
        for _ in range(100):
            move = self._newton(eta, columns)
            while self.loss.value(eta + move) > self.loss.value(eta) * (1 + 1e-12):
                move = move / 2
            eta = eta + move
            if np.abs(move).max() <= 1e-13 * np.abs(eta).max():
                break
        return eta

    def _point(self, solution):
        w = solution.coef * self.scale
        return w, self.offset + (solution.intercept + self.centre @ solution.coef) + self.Z @ w

    def lambda_max(self):
        """It takes the unpenalised columns to have no bounds."""
        residual = self.loss.residual(self._refit(self.usable & (self.limits.factor == 0)))
        return self.penalty.lambda_max(self.Z.T @ residual, self.limits)

    def deviance_ratio(self, solution):
        return 1 - self.loss.value(self._point(solution)[1]) / self.null_objective

    def objective(self, solution):
        w, eta = self._point(solution)
        return (self.loss.value(eta) + solution.lam * self.penalty.value(w, self.limits.factor)) / self.null_objective

    def gap(self, solution):
        """An upper bound on the objective's excess, from the solution's own residual."""
        (w, eta), lam, limits = self._point(solution), solution.lam, self.limits
        free = self.usable & (lam * limits.factor == 0)
        pinned = free & ((w <= limits.lower * (1 - 1e-12)) | (w >= limits.upper * (1 - 1e-12)))
        move = self._newton(eta, self._unpenalised(free & ~pinned))
        dual = self.loss.residual(eta) - self.loss.hessian_times(eta, move[:, None])[:, 0]
        gradient = np.where(self.usable & (pinned | ~free), self.Z.T @ dual, 0.0)
        pushed = pinned & (np.abs(gradient) > 1e-14 * np.sqrt(self.null_objective))
        walls = np.abs(gradient[pushed]) @ limits.room(gradient)[pushed]

        def at(scale):
            total = self.loss.gap(eta, dual, scale) + scale * (walls - gradient @ w)
            if lam > 0:
                conjugate = self.penalty.conjugate(scale * gradient / lam, limits)
                total += lam * (self.penalty.value(w, limits.factor) + conjugate)
            return total

        return min(map(at, self.penalty.scales(w, gradient / lam, limits) if lam > 0 else [1])) / self.null_objective

    def kkt_violation(self, solution):
        """The worst breach of the optimality conditions, as a share of lambda."""
        w, eta = self._point(solution)
        residual = self.loss.residual(eta) / solution.lam
        breach = self.penalty.violation(w, self.Z.T @ residual, self.limits).max()
        return max(breach, abs(residual.sum()) * self.intercept)

    def optimum(self, lam):
        """The least objective, by CVXPY."""
        import cvxpy as cp

        w, (factor, lower, upper) = cp.Variable(len(self.scale)), self.limits
        eta = self.offset + self.Z @ w + (cp.Variable() if self.intercept else 0)
        goal = (self.loss.conic(cp, eta) + lam * self.penalty.conic(cp, w, factor)) / self.null_objective
        below, above = np.flatnonzero(lower > -np.inf), np.flatnonzero(upper < np.inf)
        bounds = [sign * (w[j] - edge[j]) <= 0 for sign, j, edge in ((-1, below, lower), (1, above, upper)) if len(j)]
        return cp.Problem(cp.Minimize(goal), bounds).solve("CLARABEL")

    def check(self, solution, rounding=ROUNDING):
        """Assert that the solution is feasible and no worse than it claims."""
        w = solution.coef * self.scale
        assert np.all((self.limits.lower <= w) & (w <= self.limits.upper))
        assert self.intercept or solution.intercept == 0
        assert -rounding <= self.gap(solution) <= solution.gap * (1 + 1e-3) + rounding, f"lambda {solution.lam}"
        assert abs(self.deviance_ratio(solution) - solution.deviance_ratio) <= 100 * rounding


def _centred(X, weights, intercept):
    """X less a centre, that centre, and each column's size: 0 if it cannot be told from the intercept."""
    if sp.issparse(X):
        varies = (X.max(axis=0) - X.min(axis=0)).toarray().ravel() > 0 if intercept else True
        return X, np.zeros(X.shape[1]), np.sqrt(abs(weights @ X.power(2) - (weights @ X) ** 2 * intercept)) * varies
    centre = (X[0] + weights @ (X - X[0])) * intercept
    X = X - centre
    unit = np.abs(X).max(axis=0)
    unit[unit == 0] = 1
    return X, centre, unit * np.sqrt(weights @ (X / unit) ** 2)


def certify(solutions, X, y, penalty=None, *, every=1, rounding=ROUNDING, **options):
    """Assert that a path's solutions converged, and recheck the gaps of the last one and every so many before."""
    known = inspect.signature(Oracle).parameters
    oracle = Oracle(X, y, penalty, **{name: value for name, value in options.items() if name in known})
    solutions = list(solutions)
    assert any(solution.coef.any() for solution in solutions), "the null model alone proves little"
    assert all(solution.gap <= options.get("tol", 1e-7) for solution in solutions)
    for solution in solutions[::-every]:
        oracle.check(solution, rounding)
    return oracle


def certified_path(X, y, penalty=None, *, every=1, rounding=ROUNDING, **options):
    """`fit_path`, by default on 20 lambdas, passed through `certify`."""
    path = bg.fit_path(X, y, bg.L1() if penalty is None else penalty, **{"n_lambdas": 20, **options})
    certify(path, X, y, penalty, every=every, rounding=rounding, **options)
    return path


def assert_same_path(path, expected, accuracy=1e-6):
    """The same grid and supports, and coefficients equal to within a share of the largest."""
    np.testing.assert_allclose(path.lambdas, expected.lambdas, rtol=1e-9)
    coef, wanted = path.coef.toarray(), expected.coef.toarray()
    assert wanted.any()
    np.testing.assert_allclose(coef, wanted, rtol=0, atol=accuracy * np.abs(wanted).max())
    np.testing.assert_array_equal(coef != 0, wanted != 0)
    np.testing.assert_allclose(path.intercept, expected.intercept, rtol=accuracy, atol=accuracy)
