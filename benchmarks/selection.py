"""From a path to a model, on wide, tall and tiny data: cross-validation, targets, stability and the estimators."""

from functools import partial

import numpy as np

import bgpath as bg

from .paths import _Fit
from .problem import build_problem
from .workloads import JOBS, gaussian_design, response

FOLDS = np.arange(500) % 10


def _wide_problem():
    rng = np.random.default_rng(0)
    X = gaussian_design(rng, 500, 100_000)
    return build_problem(X, response(rng, X, 30))


def _estimator(name, **parameters):
    def fit(X, y):
        from bgpath import estimators  # only these benchmarks need scikit-learn

        return getattr(estimators, name)(**parameters).fit(X, y > 0 if "Classifier" in name else y)

    return fit


TASKS = {
    "cross_validate": lambda X, y: bg.cross_validate(X, y, folds=FOLDS),
    "PathRegressorCV": _estimator("PathRegressorCV", cv=FOLDS),
    "PathClassifierCV": _estimator("PathClassifierCV", cv=FOLDS, metric="auc"),
    "stratified Cox": lambda X, y: bg.cross_validate(
        X,
        np.c_[np.exp(-y).round(1), np.arange(len(y)) % 3 > 0],
        family=bg.Cox(strata=np.arange(len(y)) % 4),
        folds=FOLDS,
        metric="c_index",
        max_features=100,
    ),
    "relaxed": lambda X, y: bg.cross_validate(X, y, folds=FOLDS, relax=True),
    "lam": lambda X, y: bg.fit(X, y, lam=0.1),
    "PathRegressor": _estimator("PathRegressor", lam=0.1),
    "PathClassifier": _estimator("PathClassifier", lam=0.05),
    "tau": lambda X, y: bg.fit(X, y, tau=2),
    "k": lambda X, y: bg.fit(X, y, k=30),
    "stability": bg.stability_selection,
}


class Selection(_Fit):
    """On 500 x 100,000."""

    params, param_names, timeout = list(TASKS), ("task",), 300

    def setup(self, name):
        problem = _wide_problem()
        self.fit = lambda: TASKS[name](problem.X, problem.y)
        self.fit()


TALL_TASKS = {
    "path": bg.fit_path,  # the unit in which the others' costs are best read
    "cross_validate": bg.cross_validate,
    "relaxed": partial(bg.cross_validate, relax=True),
    "k": partial(bg.fit, k=10),
    "stability": bg.stability_selection,
}


class TallSelection(_Fit):
    """Least squares on 50,000 x 300, and logistic regression on 10,000 x 100."""

    params, param_names = (list(TALL_TASKS), ["gaussian", "binomial"]), ("task", "family")

    def setup(self, name, family):
        problem = JOBS["cv-tall" if family == "gaussian" else "cv-tall-binomial"]()
        self.fit = partial(TALL_TASKS[name], problem.X, problem.y, family=family)
        self.fit()


class TinyEstimator:
    """The lasso at one lambda on 442 x 10, where checking the input is most of the time."""

    params, param_names = ("bgpath", "scikit-learn"), ("library",)

    def setup(self, library):
        from sklearn.linear_model import Lasso

        from bgpath.estimators import PathRegressor

        problem = JOBS["cv-tiny"]()
        self.X, self.y = np.ascontiguousarray(problem.X), problem.y
        self.model = PathRegressor(lam=0.01) if library == "bgpath" else Lasso(alpha=0.01)
        self.model.fit(self.X, self.y).predict(self.X[:1])

    def time_one_lambda(self, _):
        self.model.fit(self.X, self.y)

    def time_predict_one_row(self, _):
        self.model.predict(self.X[:1])
