"""Users' families, each the twin of a built-in one, whose oracle then judges it."""

from functools import cache

import numpy as np

import bgpath as bg

DELTA = 1.5
TWINS = {"poisson": "poisson", "binomial": "binomial", "gamma": "gamma", "huber": bg.Huber(DELTA)}

_FUNCTIONS = {
    "poisson": (lambda y, e: np.exp(e) - y * e, lambda y, e: np.exp(e) - y, lambda y, e: np.exp(e), np.exp),
    "binomial": (
        lambda y, e: y * np.logaddexp(0, -e) + (1 - y) * np.logaddexp(0, e),
        lambda y, e: (1 - y) / (1 + np.exp(-e)) - y / (1 + np.exp(e)),
        lambda y, e: 0.25 / np.cosh(e / 2) ** 2,
        lambda e: np.exp(-np.logaddexp(0, -e)),
    ),
    "gamma": (lambda y, e: y * np.exp(-e) + e, lambda y, e: 1 - y * np.exp(-e), lambda y, e: y * np.exp(-e), np.exp),
    "huber": (
        lambda y, e: (y - e) ** 2 / 2 if abs(y - e) <= DELTA else DELTA * (abs(y - e) - DELTA / 2),
        lambda y, e: min(max(e - y, -DELTA), DELTA),
        lambda y, e: 1.0 if abs(y - e) <= DELTA else 0.0,
        None,
    ),
}


@cache
def custom(name):
    """Compiled once for all tests."""
    return bg.CustomFamily(*_FUNCTIONS[name], name=f"custom {name}")
