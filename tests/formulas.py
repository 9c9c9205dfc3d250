"""The losses and penalties in plain NumPy, sharing no code with bgpath.

To give the oracles a new family, add a class to LOSSES. To give them a new penalty, add to PENALTIES an object
with the methods of `Phi`; only `value` is needed to compare objectives, and `conic` to ask CVXPY.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class SquaredError:
    """Each loss is half the mean deviance. `weights` sum to 1."""

    def __init__(self, y, weights):
        self.y, self.weights = np.asarray(y, float), weights

    def value(self, eta):
        return self.weights @ (self.y - eta) ** 2 / 2

    def residual(self, eta):
        """The negative gradient."""
        return self.weights * (self.y - eta)

    def hessian_times(self, eta, columns):
        return self.weights[:, None] * columns

    def gap(self, eta, dual, scale):
        """L(eta) + L*(-u) + u . eta, at u = scale * dual."""
        return self.weights @ (self.y - eta - scale * dual / self.weights) ** 2 / 2

    def conic(self, cp, eta):
        return self.weights @ cp.square(self.y - eta) / 2


LOSSES = {"gaussian": SquaredError}


class Limits(NamedTuple):
    """Factors and bounds on the standardised coefficients. Unpenalised and excluded columns have factor 0."""

    factor: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def room(self, direction):
        """How far from zero each coefficient may go in this direction."""
        return np.where(direction > 0, self.upper, -self.lower)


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
        return np.divide(np.abs(gradient), price, out=np.zeros(len(price)), where=price > 0)

    def lambda_max(self, gradient, limits):
        return self._pull(gradient, limits)[limits.room(gradient) > 0].max(initial=0) / self.slope(0.0)

    def scales(self, w, gradient, limits):
        """Some shares of `gradient`, which is over lambda, that are dual feasible. Each gives a valid gap."""
        pull, room = self._pull(gradient, limits), limits.room(gradient)
        far = 2 * np.abs(w[limits.factor > 0]).max(initial=0)
        choices = (self.steepest, room == np.inf), (self.slope(far), room > far)
        return {slope / most if (most := pull[among].max(initial=0)) > slope else 1.0 for slope, among in choices}

    def conjugate(self, gradient, limits):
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
}


def formula(penalty):
    return PENALTIES[type(penalty).__name__](**penalty.parameters())
