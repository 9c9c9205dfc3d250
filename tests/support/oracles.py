"""Independent judges of a fit. Most tests need only `certified_path`: `fit_path`, with every claim rechecked."""

import inspect

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog, minimize_scalar

import bgpath as bg
from tests.support.formulas import Concave, Limits, formula
from tests.support.losses import Cox, is_grouped, loss_on_rows, row_totals
from tests.support.orthonormal import OnBases, is_orthonormal

ROUNDING = 1e-11  # what the oracle's own arithmetic may add to a gap


class Oracle:
    """The problem that `fit_path` is asked to solve, rebuilt from the same arguments.

    Its methods take a `Solution`. Objectives and gaps are shares of the null objective. For a concave penalty, a
    gap is that of the solution's convex step. The adaptive lasso is judged with the weights of the latest solution.
    """

    def __init__(
        self, X, y, penalty=None, *, family="gaussian", sample_weight=None, offset=None, penalty_factor=None,
        lower=None, upper=None, fit_intercept=True, standardize=True,
    ):  # fmt: skip
        n, d = X.shape
        weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight, float)
        weights = weights * row_totals(family, y)
        rows = np.flatnonzero(weights)
        self.weights = weights[rows] / weights.sum()
        self.loss = loss_on_rows(family, y, self.weights, rows)
        self._on_bases = lambda solution: solution
        if is_orthonormal(penalty):
            limits = {"penalty_factor": penalty_factor, "lower": lower, "upper": upper}
            bases = OnBases(X, penalty, weights, isinstance(self.loss, Cox), fit_intercept, limits)
            X, penalty, (penalty_factor, lower, upper) = bases.X, bases.penalty, bases.limits
            self._on_bases = bases.solution
        self.offset = np.zeros((len(rows), self.loss.classes))
        if offset is not None:
            self.offset += np.reshape(offset, (n, -1))[rows]
        self.penalty, self.h, self.h_prime = formula(bg.L1() if penalty is None else penalty)
        self.intercept = fit_intercept and not isinstance(self.loss, Cox)

        X = sp.csr_array(X, dtype=float)[rows] if sp.issparse(X) else np.asarray(X, float)[rows]
        X, self.centre, size = _centred(X, self.weights, fit_intercept or isinstance(self.loss, Cox))
        factor = np.broadcast_to(1.0 if penalty_factor is None else penalty_factor, d)
        self.usable = (size > 0) & (factor < np.inf)
        self.scale = np.where(self.usable & standardize, size, 1.0)
        self.Z = sp.csc_array(X @ sp.diags_array(1 / self.scale)) if sp.issparse(X) else X / self.scale
        lower, upper = -np.inf if lower is None else lower, np.inf if upper is None else upper
        limits = factor, lower * self.scale, upper * self.scale
        self.limits = Limits(*(np.where(self.usable, limit, 0.0) for limit in limits))
        self.null_objective = self.loss.value(self._refit(np.zeros(d, bool)))
        # The penalty is unit * f(w / unit), and `bounded` holds the limits of w / unit.
        self.unit = self.loss.unit(self.offset, self.intercept) if standardize else 1.0
        self.bounded = Limits(self.limits.factor, self.limits.lower / self.unit, self.limits.upper / self.unit)
        self.grouped = is_grouped(family) and self.loss.classes > 1
        if self.grouped:  # the penalty sees only norms, which have no bounds
            self.bounded = Limits(self.limits.factor, np.full(d, -np.inf), np.full(d, np.inf))
        self.is_concave = isinstance(self.penalty, Concave)
        self._unweighted = self.usable, self.limits.factor

    def _take_weights(self, adaptive_weights):
        usable, factor = self._unweighted
        self.usable = usable & (adaptive_weights < np.inf)
        factor = factor * np.where(self.usable, adaptive_weights, 0.0)
        self.limits, self.bounded = self.limits._replace(factor=factor), self.bounded._replace(factor=factor)

    def _terms(self, w):
        """The rows that the penalty is summed over: each output's, or one of each feature's norm."""
        return np.linalg.norm(w, axis=0, keepdims=True) if self.grouped else w

    def _dual_terms(self, gradient):
        """The same for a gradient. Under sign constraints, only its feasible part counts towards a norm."""
        return self._terms(gradient * (self.limits.room(gradient) > 0)) if self.grouped else gradient

    def _unpenalised(self, which):
        """A stack of the changes in eta that the intercepts and these coefficients, by class and column, can make."""
        n, m = self.offset.shape
        classes, columns = np.nonzero(np.broadcast_to(which, (m, len(self.scale))))
        values = self.Z[:, columns].toarray() if sp.issparse(self.Z) else self.Z[:, columns]
        if self.intercept:
            classes, values = np.r_[np.arange(m), classes], np.hstack((np.ones((n, m)), values))
        return values.T[:, :, None] * np.eye(m)[classes][:, None, :]

    def _newton(self, eta, moves):
        """The change in eta of a Newton step among these moves."""
        flat, images = (stack.reshape(len(moves), eta.size) for stack in (moves, self.loss.hessian_times(eta, moves)))
        norms = np.sqrt(np.abs(np.sum(flat * images, axis=1, keepdims=True)))
        flat, images = (stack / np.where(norms > 0, norms, np.inf) for stack in (flat, images))
        step = np.linalg.lstsq(flat @ images.T, flat @ self.loss.residual(eta).ravel(), rcond=1e-13)[0]
        return (step @ flat).reshape(eta.shape)

    def _refit(self, which):
        """The linear predictor of an unpenalised fit on these columns."""
        eta, moves = self.offset, self._unpenalised(which)
        for _ in range(100):
            move, value = self._newton(eta, moves), self.loss.value(eta)
            with np.errstate(over="ignore", invalid="ignore"):
                while not self.loss.value(eta + move) <= value + 1e-12 * abs(value):
                    move = move / 2
            eta = eta + move
            if np.abs(move).max() <= 1e-13 * np.abs(eta).max() + 1e-300:
                break
        return eta

    def _point(self, solution):
        """The standardised coefficients, a row for each class, and the linear predictor."""
        solution = self._on_bases(solution)
        coef = np.atleast_2d(solution.coef)
        if getattr(solution, "adaptive_weights", None) is not None:
            self._take_weights(solution.adaptive_weights)
            assert not coef[:, ~self.usable].any()
        w = coef * self.scale
        return w, self.offset + (solution.intercept + coef @ self.centre) + self.Z @ w.T

    def _f(self, w):
        return sum(self.penalty.value(row / self.unit, self.limits.factor) for row in self._terms(w))

    def tau(self, solution):
        """The penalty's value, less its value at zero."""
        if self.is_concave:
            rows = self._terms(self._point(solution)[0])
            return sum(self.penalty.value(row, self.limits.factor, solution.lam) for row in rows)
        return self.unit * (self.h(self._f(self._point(solution)[0])) - self.h(0.0))

    def conic_tau(self, cp, w):
        rows = [cp.norm(w, 2, axis=0)] if self.grouped else w
        total = sum(self.penalty.conic(cp, row / self.unit, self.limits.factor) for row in rows)
        return self.unit * (self.h(total) - self.h(0.0))

    def lambda_max(self):
        """It takes the unpenalised columns to have no bounds."""
        residual = self.loss.residual(self._refit(self.usable & (self.limits.factor == 0)))
        rows = self._dual_terms((self.Z.T @ residual).T)
        return max(self.penalty.lambda_max(row, self.bounded) for row in rows) / self.h_prime(0.0)

    def diverges(self, solution=None):
        """Whether the loss falls for ever in some direction of the unpenalised columns, by a linear programme.

        With a `solution` of a concave penalty, those of its convex step count too.
        """
        factor = self.limits.factor if solution is None else self.step_weights(solution).min(axis=0)
        free, m = self.usable & (factor == 0), self.loss.classes
        gains = self.loss.gains(self._unpenalised(free)).T
        gains = gains / np.maximum(np.abs(gains).max(axis=0, initial=0), 1e-300)
        lower, upper = (np.tile(np.where(np.isinf(edge), edge, 0)[free], m) for edge in self.limits[1:])
        bounds = [(None, None)] * (m * self.intercept) + list(zip(lower, upper, strict=True))
        limits = np.vstack((-gains, gains.sum(axis=0))), np.r_[np.zeros(len(gains)), 1]
        return bool(bounds) and linprog(-gains.sum(axis=0), *limits, bounds=bounds).fun < -0.5

    def deviance_ratio(self, solution):
        return 1 - self.loss.value(self._point(solution)[1]) / self.null_objective

    def objective(self, solution):
        return (self.loss.value(self._point(solution)[1]) + solution.lam * self.tau(solution)) / self.null_objective

    def step_weights(self, solution):
        """A concave penalty's slopes over lambda, with a row for each term. They are its convex step's factors."""
        return self.penalty.weights(self._terms(self._point(solution)[0]), self.limits.factor, solution.lam)

    def _dual_point(self, w, eta, free, noise=0.0):
        """The projection's change in eta, the gradient after it, and what `free` coefficients at a bound could gain."""
        limits = self.limits
        pinned = free & limits.pinned(w)
        move = self._newton(eta, self._unpenalised(free & ~pinned))
        dual = self.loss.residual(eta) - self.loss.hessian_times(eta, move)
        gradient = np.where(self.usable & (pinned | ~free), (self.Z.T @ dual).T, 0.0)
        pushed = (
            pinned & (np.abs(gradient) > 1e-12 * (abs(self.Z).T @ np.abs(dual)).T + noise) if pinned.any() else pinned
        )
        walls = np.abs(gradient[pushed]) @ limits.room(gradient)[pushed]
        return move, gradient, walls

    def _convex_step_gap(self, solution):
        """The weighted lasso's gap. Its weights differ between outputs, so all its terms are laid in one row."""
        (w, eta), weights, lam = self._point(solution), self.step_weights(solution), solution.lam
        # Flat columns may fit all of another's rows, which leaves only rounding there.
        noise = 1e-14 * abs(self.Z).sum(axis=0) * np.abs(self.loss.residual(eta)).max()
        move, gradient, walls = self._dual_point(w, eta, self.usable & (weights == 0), noise)
        lasso = formula(bg.L1()).f
        limits = Limits(weights.ravel(), *(np.tile(edge * self.unit, len(weights)) for edge in self.bounded[1:]))
        terms, dual_terms = self._terms(w).ravel(), self._dual_terms(gradient).ravel() / lam
        value = lasso.value(terms, limits.factor)
        gaps = [self.loss.value(eta) + lam * value]  # at the dual point 0
        for scale in np.minimum(list(lasso.scales(terms, dual_terms, limits)), self.loss.largest_scale(eta, move)):
            share = lam * (value + lasso.conjugate(terms, scale * dual_terms, limits))
            gaps.append(self.loss.gap(eta, move, scale) + scale * (walls - np.sum(gradient * w)) + share)
        return np.nanmin(gaps) / self.null_objective

    def stationarity(self, solution):
        """The furthest that any gradient is from the slopes that a concave penalty allows it, over lambda."""
        (w, eta), weights = self._point(solution), self.step_weights(solution)
        residual = self.loss.residual(eta) / solution.lam
        gradient = (self.Z.T @ residual).T
        if sp.issparse(self.Z) and (self.intercept or isinstance(self.loss, Cox)):  # its columns are not centred
            gradient = gradient - np.outer(residual.sum(axis=0), self.weights @ self.Z)
        sizes = np.abs(self._terms(w))
        error = gradient - weights * w / np.where(sizes > 0, sizes, 1)
        is_held = self.limits.room(error) * (1 - 1e-12) <= np.maximum(w * np.sign(error), 0)
        error = np.where(is_held, 0, error)
        penalised = np.abs(self._terms(error)) - weights * (sizes == 0)
        breach = np.where(self.limits.factor > 0, penalised, np.abs(error)).max()
        return max(breach, np.abs(residual.sum(axis=0)).max() * self.intercept)

    def gap(self, solution):
        """An upper bound on the objective's excess, from the solution's own residual."""
        if self.is_concave and solution.lam:
            return self._convex_step_gap(solution)
        (w, eta), limits = self._point(solution), self.limits
        lam = solution.lam * self.h_prime(self._f(w))
        move, gradient, walls = self._dual_point(w, eta, self.usable & (lam * limits.factor == 0))
        terms = self._terms(w) / self.unit
        dual_terms = self._dual_terms(gradient)

        def at(scale):
            scale = min(scale, self.loss.largest_scale(eta, move))
            total = self.loss.gap(eta, move, scale) + scale * (walls - np.sum(gradient * w))
            if lam > 0:
                rows = zip(terms, scale * dual_terms / lam, strict=True)
                total += (
                    lam * self.unit * (self._f(w) + sum(self.penalty.conjugate(*row, self.bounded) for row in rows))
                )
            return np.nan_to_num(total, nan=np.inf, posinf=np.inf)  # a dual point outside its domain proves nothing

        best = np.inf
        for scale in self.penalty.scales(terms, dual_terms / lam, self.bounded) if lam > 0 else [1]:
            best = min(best, at(scale) / self.null_objective)
            if best <= solution.gap + ROUNDING:  # the claim is confirmed
                return best
        if lam > 0 and np.isfinite(best) and np.any(limits.pinned(w) & (w != 0)):
            # With a coefficient at a bound, a norm's conjugate can be so steep that a little less is better.
            found = minimize_scalar(lambda cut: at(scale * (1 - cut**4)), bounds=(0, 0.5), options={"xatol": 1e-7})
            best = min(best, found.fun / self.null_objective)
        return best

    def unpenalised_gap(self, solution, n_steps=5):
        """`gap` where no column is penalised, with the best dual point of a few Newton steps.

        Along a direction that is all but flat, the first step can be so long that its dual point proves nothing.
        """
        eta, moves = self._point(solution)[1], self._unpenalised(self.usable)
        value, best = self.loss.value(eta), self.gap(solution)
        for _ in range(n_steps):
            if best <= solution.gap + ROUNDING:  # the claim is confirmed
                break
            eta = eta + self._newton(eta, moves)
            move = self._newton(eta, moves)
            if np.ptp(move) < 10:  # or else rounding has taken over
                best = np.fmin(best, (value - self.loss.value(eta) + self.loss.gap(eta, move, 1)) / self.null_objective)
        return best

    def kkt_violation(self, solution):
        """The worst breach of a separable penalty's optimality conditions, as a share of lambda."""
        assert not self.grouped
        w, eta = self._point(solution)
        residual = self.loss.residual(eta) / solution.lam
        breach = self.penalty.violation(w / self.unit, (self.Z.T @ residual).T, self.bounded).max()
        return max(breach, np.abs(residual.sum(axis=0)).max() * self.intercept)

    def optimum(self, lam):
        """The least objective, by CVXPY. `h` must accept its expressions."""
        import cvxpy as cp

        (n, m), (factor, lower, upper) = self.offset.shape, self.limits
        w = cp.Variable((m, len(factor)), bounds=[np.tile(lower, (m, 1)), np.tile(upper, (m, 1))])
        eta = self.offset + self.Z @ w.T + (np.ones((n, 1)) @ cp.Variable((1, m)) if self.intercept else 0)
        goal = (self.loss.conic(cp, eta) + lam * self.conic_tau(cp, w)) / self.null_objective
        return cp.Problem(cp.Minimize(goal)).solve("CLARABEL", canon_backend="SCIPY")

    def check(self, solution, rounding=ROUNDING):
        """Assert that the solution is feasible and no worse than it claims."""
        w = self._on_bases(solution).coef * self.scale
        assert np.all((self.limits.lower <= w) & (w <= self.limits.upper))
        assert self.intercept or not np.any(solution.intercept)
        assert -rounding <= self.gap(solution) <= solution.gap * (1 + 1e-3) + rounding, f"lambda {solution.lam}"
        if self.is_concave and solution.lam and not solution.relax:
            assert self.stationarity(solution) <= solution.stationarity + rounding * self.unit / solution.lam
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


def coefficients(path):
    """As one dense array, by lambda, then by class if there are several, then by column."""
    return np.array([solution.coef for solution in path])


def assert_same_path(path, expected, accuracy=1e-6):
    """The same grid and supports, and coefficients equal to within a share of the largest."""
    np.testing.assert_allclose(path.lambdas, expected.lambdas, rtol=1e-9)
    coef, wanted = coefficients(path), coefficients(expected)
    assert wanted.any()
    np.testing.assert_allclose(coef, wanted, rtol=0, atol=accuracy * np.abs(wanted).max())
    np.testing.assert_array_equal(coef != 0, wanted != 0)
    np.testing.assert_allclose(path.intercept, expected.intercept, rtol=accuracy, atol=accuracy)
