"""The orthonormalised group lasso, beside the group lasso on the columns as they are."""

import numpy as np
import scipy.sparse as sp

import bgpath as bg

from .paths import _Fit


def _correlated(rng, n, n_groups, size):
    """Columns have a correlation of 0.5 within a group."""
    X = rng.standard_normal((n_groups, size, n))
    X += rng.standard_normal((n_groups, 1, n))
    return X.reshape(-1, n).T, np.arange(n_groups).repeat(size)


def _text(rng, n, n_groups, size):
    X = sp.random_array((n, n_groups * size), density=0.002, format="csc", rng=rng)
    return X, np.arange(n_groups).repeat(size)


def _labels(rng, n, levels, has_reference):
    """Indicators, for variables with these numbers of levels."""
    blocks = [sp.csc_array((np.ones(n), (np.arange(n), rng.permutation(n) % count))) for count in levels]
    blocks = [block[:, has_reference:] for block in blocks]
    return sp.hstack(blocks, "csc"), np.arange(len(blocks)).repeat([block.shape[1] for block in blocks])


INPUTS = {
    "small": lambda rng: _correlated(rng, 100, 10, 4),
    "wide": lambda rng: _correlated(rng, 500, 8000, 5),
    "tall": lambda rng: _correlated(rng, 50_000, 40, 5),
    "sparse": lambda rng: _text(rng, 5000, 8000, 5),
    "indicators": lambda rng: _labels(rng, 50_000, [10] * 30 + [3000], 0),
    "treatment contrasts": lambda rng: _labels(rng, 50_000, [10] * 30 + [3000], 1),
}
PENALTIES = {"GroupLasso": bg.GroupLasso, "SparseGroup": lambda groups: bg.SparseGroup(groups, 0)}
GRID = {"n_lambdas": 50, "lambda_min_ratio": 0.05}


def problem(name, family):
    """X, y and the groups, of which the last ten carry the signal."""
    rng = np.random.default_rng(0)
    X, groups = INPUTS[name](rng)
    signal = X @ (rng.standard_normal(len(groups)) * (groups > groups[-1] - 10))
    y = 2 * (signal - signal.mean()) / signal.std() + rng.standard_normal(len(signal))
    return X, y if family == "gaussian" else y > 0, groups


class Groups(_Fit):
    params = list(INPUTS), ["gaussian", "binomial"], list(PENALTIES)
    param_names = "input", "family", "penalty"

    def setup(self, name, family, penalty):
        X, y, groups = problem(name, family)
        self.fit = lambda: bg.fit_path(X, y, PENALTIES[penalty](groups), family=family, **GRID)
        self.fit()


class GroupsCrossValidated(_Fit):
    params = ["small", "wide", "tall"], list(PENALTIES)
    param_names = "input", "penalty"

    def setup(self, name, penalty):
        X, y, groups = problem(name, "gaussian")
        self.fit = lambda: bg.cross_validate(X, y, PENALTIES[penalty](groups), folds=5, **GRID)
        self.fit()
