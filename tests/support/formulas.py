"""The penalties in plain NumPy, sharing no code with bgpath. Each acts on one class's standardised coefficients."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import bisect, brentq, linprog


class Limits(NamedTuple):
    """Factors and bounds on the standardised coefficients. Unpenalised and excluded columns have factor 0."""

    factor: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def room(self, direction):
        """How far from zero each coefficient may go in this direction."""
        return np.where(direction > 0, self.upper, -self.lower)

    def pinned(self, w):
        return (w <= self.lower * (1 - 1e-12)) | (w >= self.upper * (1 - 1e-12))


def _far(w, limits):
    return 2 * np.abs(w[..., limits.factor > 0]).max(initial=0)


@dataclass
class Phi:
    """The sum of weights * factor * phi(|w|). `steepest` is the supremum of phi's slope."""

    phi: Callable
    slope: Callable
    steepest: float
    convex: Callable | None = None  # phi in CVXPY
    weights: np.ndarray | float = 1.0

    def value(self, w, factor):
        return np.sum(self.weights * factor * (self.phi(np.abs(w)) - self.phi(0.0)))

    def conic(self, cp, w, factor):
        return (self.weights * factor) @ (self.convex(cp, cp.abs(w)) - self.phi(0.0))

    def _pull(self, gradient, limits):
        price = self.weights * limits.factor
        return np.divide(np.abs(gradient), price, out=np.zeros(gradient.shape), where=price > 0)

    def lambda_max(self, gradient, limits):
        return self._pull(gradient, limits)[limits.room(gradient) > 0].max(initial=0) / self.slope(0.0)

    def scales(self, w, gradient, limits):
        """Dual feasible shares of `gradient`, which is over lambda. Both arguments have a row for each class."""
        pull, room = self._pull(gradient, limits), limits.room(gradient)
        far = _far(w, limits)
        choices = (self.steepest, room == np.inf), (self.slope(far), room > far)
        return {slope / most if (most := pull[among].max(initial=0)) > slope else 1.0 for slope, among in choices}

    def conjugate(self, w, gradient, limits):
        """The supremum of gradient . w - f(w) within the bounds, by bisection on the slope."""
        pull = self._pull(gradient, limits) * (1 - 1e-14)  # rounding must not carry it past `steepest`
        moves = pull > self.slope(0.0)
        pull, room = pull[moves], limits.room(gradient)[moves]
        low, high = np.full(len(pull), -150.0), np.full(len(pull), 150.0)
        for _ in range(60 if len(pull) else 0):
            middle = (low + high) / 2
            passed = self.slope(10**middle) >= pull
            low, high = np.where(passed, low, middle), np.where(passed, middle, high)
        size = np.minimum(10**low, room)
        return (self.weights * limits.factor)[moves] @ (pull * size - self.phi(size) + self.phi(0.0))

    def violation(self, w, gradient, limits):
        """How far each entry of `gradient`, which is over lambda, lies from the subdifferential."""
        slope = self.weights * limits.factor * self.slope(np.abs(w))
        least = np.where(w <= limits.lower * (1 - 1e-12), -np.inf, np.where(w > 0, slope, -slope))
        most = np.where(w >= limits.upper * (1 - 1e-12), np.inf, np.where(w < 0, -slope, slope))
        return np.maximum(np.maximum(least - gradient, gradient - most), 0)


@dataclass
class Norm:
    """norm(factor * |w|). `dual` is the dual norm, of sizes."""

    norm: Callable
    dual: Callable
    convex: Callable
    within: Callable | None = None  # (pull, room): the greatest pull . z - norm(z) for z from 0 to room

    def value(self, w, factor):
        return self.norm(factor * np.abs(w))

    def conic(self, cp, w, factor):
        return self.convex(cp, cp.multiply(factor, cp.abs(w)))

    def _kkt_ratio(self, gradient, limits, among):
        sizes = np.divide(np.abs(gradient), limits.factor, out=np.zeros(len(among)), where=among & (limits.factor > 0))
        return sizes.max() * self.dual(sizes / sizes.max()) if sizes.any() else 0.0

    def lambda_max(self, gradient, limits):
        return self._kkt_ratio(gradient, limits, limits.room(gradient) > 0)

    def _blocked(self, w, gradient, limits):
        return limits.room(gradient) * (1 - 1e-12) <= np.maximum(w * np.sign(gradient), 0)

    def scales(self, w, gradient, limits):
        rows = zip(gradient, ~self._blocked(w, gradient, limits), strict=True)
        return [1 / max(1, *(self._kkt_ratio(row, limits, among) for row, among in rows))]

    def conjugate(self, w, gradient, limits):
        """It is 0 for a feasible gradient. At a bound with no formula, CVXPY finds it, less a margin for error."""
        if not np.any(self._blocked(w, gradient, limits) & (w * gradient * limits.factor > 0)):
            return 0.0
        unit, pull = self.value(w, limits.factor), np.abs(gradient) * (limits.factor > 0)
        room = np.minimum(limits.room(gradient), 10 * _far(w, limits))
        if self.within:
            return self.within(pull / np.where(limits.factor > 0, limits.factor, 1), room * limits.factor)
        import cvxpy as cp

        sizes = cp.Variable(len(w), nonneg=True)
        goal = cp.Maximize(pull @ sizes - self.convex(cp, cp.multiply(limits.factor, sizes)))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")  # the margin below allows for that
            found = unit * cp.Problem(goal, [sizes <= room / unit]).solve("CLARABEL")
        return max(found - 1e-6 * (unit + abs(found)), gradient * (limits.factor > 0) @ w - unit)


@dataclass
class Concave:
    """A penalty p(t, lam) as its paper writes it, and its slope. A column's own lam is lambda times its factor."""

    p: Callable
    slope: Callable

    def value(self, w, factor, lam=1.0):
        """Over lambda."""
        penalised = factor > 0
        return self.p(np.abs(w[penalised]), lam * factor[penalised]).sum() / lam if lam else 0.0

    def weights(self, w, factor, lam):
        """Those of the convex step at w."""
        slope = self.slope(np.abs(w), lam * factor)
        return np.where(slope >= 1e-9 * lam * factor, slope / lam, 0.0)

    def lambda_max(self, gradient, limits):
        return _l1().lambda_max(gradient, limits)


def _mcp(gamma):
    return Concave(
        lambda t, lam: np.where(t <= gamma * lam, lam * t - t**2 / (2 * gamma), gamma * lam**2 / 2),
        lambda t, lam: np.maximum(lam - t / gamma, 0),
    )


def _scad(gamma):
    def p(t, lam):
        between = (2 * gamma * lam * t - t**2 - lam**2) / (2 * (gamma - 1))
        return np.select([t <= lam, t <= gamma * lam], [lam * t, between], (gamma + 1) * lam**2 / 2)

    return Concave(p, lambda t, lam: np.where(t <= lam, lam, np.maximum(gamma * lam - t, 0) / (gamma - 1)))


def _threshold(sizes, l1, other, power):
    """The least lambda at which the `power` norm of (sizes - lambda * l1)+ is at most lambda * other."""
    if not (sizes.any() and l1 and other):
        return sizes.max() / l1 if l1 else np.linalg.norm(sizes, power) / other
    return brentq(
        lambda lam: np.linalg.norm(np.maximum(sizes - lam * l1, 0), power) - lam * other, 0, 2 / l1, xtol=1e-300
    )


def _within(pull, room, l1, other, p):
    """The greatest pull . z - l1 sum(z) - other norm_p(z) in a box: room times whatever pull no dual point absorbs."""
    excess, room = (side[(pull > l1) & (room > 0)] for side in (pull - l1, room))
    if not (other and np.linalg.norm(excess, p / (p - 1)) > other):
        return 0.0 if other else excess @ room

    def absorbed(level):
        return np.exp(np.minimum(np.log(excess), level + (p - 1) * np.log(room)))

    level = bisect(lambda level: np.linalg.norm(absorbed(level), p / (p - 1)) - other, -700, 700, xtol=1e-15)
    return (excess - absorbed(level)) @ room


def _l1_plus_lp(alpha, p):
    return Norm(
        lambda z: z.sum() + alpha * np.linalg.norm(z, p),
        lambda sizes: _threshold(sizes, 1, alpha, p / (p - 1)),
        lambda cp, z: cp.sum(z) + alpha * cp.pnorm(z, p),
        lambda pull, room: _within(pull, room, 1, alpha, p),
    )


def _within_sorted(pull, room, weights):
    """The greatest pull . z - sorted_l1(z) in a box.

    The norm is an integral over the level sets of z, and the best set at each level holds the best at any higher one.
    """
    chosen = np.argsort(-pull)
    total = level = 0.0
    while True:
        chosen = chosen[room[chosen] > level]
        gains = np.r_[0, np.cumsum(pull[chosen] - weights[: len(chosen)])]
        chosen = chosen[: gains.argmax()]
        if not len(chosen):
            return total
        total += gains.max() * (room[chosen].min() - level)
        level = room[chosen].min()


def _sorted_l1(weights):
    return Norm(
        lambda z: np.sort(z)[::-1] @ weights,
        lambda sizes: np.max(np.sort(sizes)[::-1].cumsum() / weights.cumsum()),
        lambda cp, z: cp.dotsort(z, weights),
        lambda pull, room: _within_sorted(pull, room, weights),
    )


def _max_linear(V):
    def dual(sizes):
        tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
        mix = np.maximum(linprog(np.ones(len(V)), -V.T, -sizes, options=tight).x, 0)
        # The solver's tolerance is coarser than the gaps to be confirmed, so its error is solved for, magnified.
        limits = np.column_stack((-np.minimum(1e6 * mix, 1), np.ones(len(V))))
        error = linprog(np.ones(len(V)), -V.T, np.minimum(1e6 * (mix @ V - sizes), 1e3), bounds=limits, options=tight)
        mix = np.maximum(mix + error.x / 1e6, 0) if error.success else mix
        return mix.sum() * np.max(sizes / (mix @ V))

    return Norm(lambda z: np.max(V @ z), dual, lambda cp, z: cp.max(V @ z))


def _sparse_group(groups, l1_ratio, group_weights=None):
    members = [np.flatnonzero(np.asarray(groups) == label) for label in np.unique(groups)]
    weights = np.sqrt(list(map(len, members))) if group_weights is None else np.asarray(group_weights)
    parts = list(zip(members, (1 - l1_ratio) * weights, strict=True))
    return Norm(
        lambda z: l1_ratio * z.sum() + sum(weight * np.linalg.norm(z[j]) for j, weight in parts),
        lambda sizes: max(_threshold(sizes[j], l1_ratio, weight, 2) for j, weight in parts),
        lambda cp, z: l1_ratio * cp.sum(z) + sum(weight * cp.norm(z[j]) for j, weight in parts),
        lambda pull, room: sum(_within(pull[j], room[j], l1_ratio, weight, 2) for j, weight in parts),
    )


def _l1(weights=1.0):
    return Phi(lambda t: t, np.ones_like, 1.0, lambda cp, t: t, weights)


def _elastic_net(l1_ratio):
    return Phi(
        lambda t: l1_ratio * t + (1 - l1_ratio) * t**2 / 2,
        lambda t: l1_ratio + (1 - l1_ratio) * t,
        1.0 if l1_ratio == 1 else np.inf,
        lambda cp, t: l1_ratio * t + (1 - l1_ratio) * cp.square(t) / 2,
    )


def _logistic(alpha):
    return Phi(
        lambda t: np.logaddexp(np.log(alpha), t),
        lambda t: 1 / (1 + alpha * np.exp(-t)),
        1.0,
        lambda cp, t: cp.logistic(t - np.log(alpha)) + np.log(alpha),
    )


def _hyperbolic(alpha, beta):
    return Phi(
        lambda t: np.sqrt(alpha + (t + beta) ** 2),
        lambda t: (t + beta) / np.sqrt(alpha + (t + beta) ** 2),
        1.0,
        lambda cp, t: cp.norm(cp.vstack([np.full(t.shape, np.sqrt(alpha)), t + beta]), 2, axis=0),
    )


def _arctan(alpha, beta):
    return Phi(
        lambda t: t * np.arctan(alpha + beta * t),
        lambda t: np.arctan(alpha + beta * t) + beta * t / (1 + (alpha + beta * t) ** 2),
        np.pi / 2,
    )


def _log_cosh(alpha, beta):
    return Phi(
        lambda t: np.logaddexp(alpha + beta * t, -alpha - beta * t) - np.log(2),
        lambda t: beta * np.tanh(alpha + beta * t),
        beta,
    )


def _separable(value, slope, curvature):
    value, slope = (np.vectorize(function, otypes=[float]) for function in (value, slope))
    return Phi(value, slope, float(slope(1e100)))


# From a penalty's name and its constructor's arguments.
PENALTIES = {
    "L1": _l1,
    "WeightedL1": _l1,
    "ElasticNet": _elastic_net,
    "Logistic": _logistic,
    "Hyperbolic": _hyperbolic,
    "Arctan": _arctan,
    "LogCosh": _log_cosh,
    "Separable": _separable,
    "L1PlusLp": _l1_plus_lp,
    "SortedL1": _sorted_l1,
    "MaxLinear": _max_linear,
    "SparseGroup": _sparse_group,
    "GroupLasso": lambda groups, weights, orthonormalize: (
        _l1() if groups is None else _sparse_group(groups, 0, weights)
    ),
    "MCP": _mcp,
    "SCAD": _scad,
    "Adaptive": lambda power, pilot: _l1(),  # its weights come with each solution
}


class Formula(NamedTuple):
    """h(f), where f is summed over classes. Only `Composed` has an h, and here its f must be 0 at zero."""

    f: Phi | Norm | Concave
    h: Callable = lambda total: total
    h_prime: Callable = lambda total: 1.0


def formula(penalty):
    name, arguments = type(penalty).__name__, penalty.parameters()
    if name == "Composed":
        return Formula(formula(arguments["penalty"]).f, arguments["h"], arguments["h_prime"])
    return Formula(PENALTIES[name](**arguments))
