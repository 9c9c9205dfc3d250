"""MCP, SCAD and the adaptive lasso: paths and cross-validation, on wide and tall data, beside the lasso's.

The race against skglm is among the `Workloads` of `paths`.
"""

import warnings

import numpy as np

import bgpath as bg

from .paths import _Fit
from .workloads import gaussian_design, response

SHAPES = {"small": (100, 500), "wide": (500, 20_000), "tall": (10_000, 200)}


class Reweighted(_Fit):
    params = ["L1", "MCP", "SCAD", "Adaptive"], list(SHAPES), ["gaussian", "binomial"], ["fit_path", "cross_validate"]
    param_names = "penalty", "shape", "family", "function"
    timeout = 300

    def setup(self, penalty, shape, family, function):
        warnings.simplefilter("ignore", bg.ConvergenceWarning)  # a concave penalty may separate the classes
        rng = np.random.default_rng(0)
        X = gaussian_design(rng, *SHAPES[shape], ar=0.5)
        y = response(rng, X, 20, family)
        self.fit = lambda: getattr(bg, function)(X, y, getattr(bg, penalty)(), family=family)
        self.fit()
