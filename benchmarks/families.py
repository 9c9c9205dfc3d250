"""The families beyond the canonical ones, with their options given or estimated, on a wide and a tall input."""

import numpy as np

import bgpath as bg

from .paths import _Fit
from .workloads import gaussian_design, response

_SHAPES = {"wide": (500, 10_000, 0.05), "tall": (20_000, 200, 1e-3)}  # rows, columns and lambda_min_ratio
_OUTLYING_SHARE = 0.03


def _custom_poisson():
    return bg.CustomFamily(lambda y, e: np.exp(e) - y * e, lambda y, e: np.exp(e) - y, lambda y, e: np.exp(e))


# What y is drawn from, and what it is fitted with.
_MODELS = {
    "gamma": ("gamma", bg.Gamma),
    "tweedie": ("tweedie", bg.Tweedie),
    "negative binomial": ("negative_binomial", lambda: bg.NegativeBinomial(2)),
    "negative binomial, estimated": ("negative_binomial", bg.NegativeBinomial),
    "huber, estimated": ("outliers", bg.Huber),
    "huber, small delta": ("outliers", lambda: bg.Huber(0.05)),
    "counts of classes": ("counts", bg.Multinomial),
    "custom": ("poisson", _custom_poisson),
}


def _response(rng, X, kind):
    if kind == "outliers":
        return response(rng, X, 20) + 100 * (rng.random(len(X)) < _OUTLYING_SHARE)
    if kind == "counts":
        return rng.poisson(np.exp(response(rng, X, 20, "multigaussian", outputs=3)))
    return response(rng, X, 20, kind)


class MoreFamilies(_Fit):
    params, param_names = (list(_MODELS), list(_SHAPES)), ("model", "shape")

    def setup(self, model, shape):
        (n, d, ratio), (kind, make_family) = _SHAPES[shape], _MODELS[model]
        rng = np.random.default_rng(0)
        X = gaussian_design(rng, n, d, ar=0.5)
        y, family = _response(rng, X, kind), make_family()
        self.fit = lambda: bg.fit_path(X, y, family=family, lambda_min_ratio=ratio)
        self.fit()
