"""From a path to a model, on 500 x 100,000: cross-validation, targets, stability selection and the estimators."""

import numpy as np

import bgpath as bg
from bgpath.estimators import PathRegressor, PathRegressorCV

from .paths import _Fit
from .workloads import gaussian_design, pose, response

FOLDS = np.arange(500) % 10


def wide_problem():
    rng = np.random.default_rng(0)
    X = gaussian_design(rng, 500, 100_000)
    return pose(X, response(rng, X, 30))


TASKS = {
    "cross_validate": lambda X, y: bg.cross_validate(X, y, folds=FOLDS),
    "PathRegressorCV": lambda X, y: PathRegressorCV(cv=FOLDS).fit(X, y),
    "relaxed": lambda X, y: bg.cross_validate(X, y, folds=FOLDS, relax=True),
    "lam": lambda X, y: bg.fit(X, y, lam=0.1),
    "PathRegressor": lambda X, y: PathRegressor(lam=0.1).fit(X, y),
    "tau": lambda X, y: bg.fit(X, y, tau=2),
    "k": lambda X, y: bg.fit(X, y, k=30),
    "stability": bg.stability_selection,
}


class Selection(_Fit):
    params, param_names, timeout = list(TASKS), ("task",), 300

    def setup(self, name):
        problem = wide_problem()
        self.fit = lambda: TASKS[name](problem.X, problem.y)
        self.fit()
