"""Ten covariates beside X, against the same fit of one matrix that holds both."""

import numpy as np
import scipy.sparse as sp

import bgpath as bg

from .on_disk import response, write_plink
from .paths import _Fit

N_COVARIATES = 10
GRID = {"n_lambdas": 50, "lambda_min_ratio": 0.05}
INPUTS = {
    "small": lambda rng: rng.standard_normal((100, 40)),
    "wide": lambda rng: rng.standard_normal((40_000, 500)).T,
    "tall": lambda rng: rng.standard_normal((100, 50_000)).T,
    "sparse": lambda rng: sp.random_array((5000, 40_000), density=0.002, format="csc", rng=rng),
}
PENALTIES = {
    "L1": lambda d, _: bg.L1(),
    "SortedL1": lambda d, q: bg.SortedL1(np.pad(bg.SortedL1.bh(d).weights, (0, q), "edge")),
    "GroupLasso": lambda d, q: bg.GroupLasso(np.arange(d + q) // 5),
}


def fit_of(name, penalty_name, form):
    """A call that fits the path. Stacking the two matrices is not part of it."""
    rng = np.random.default_rng(0)
    X = INPUTS[name](rng)
    n, d = X.shape
    covariates = rng.standard_normal((n, N_COVARIATES))
    y = response(sp.csc_array(X[:, :20]).toarray(), rng) + covariates[:, 0]
    options = GRID | {"lambda_min_ratio": 0.3} if name == "sparse" else GRID
    if form == "beside":
        penalty = PENALTIES[penalty_name](d, 0)
        return lambda: bg.fit_path(X, y, penalty, covariates=covariates, **options)
    both = sp.hstack((X, sp.csc_array(covariates)), "csc") if sp.issparse(X) else np.vstack((X.T, covariates.T)).T
    penalty = PENALTIES[penalty_name](d, N_COVARIATES)
    factor = np.r_[np.ones(d), np.zeros(N_COVARIATES)]
    return lambda: bg.fit_path(both, y, penalty, penalty_factor=factor, **options)


class Covariates(_Fit):
    params = list(INPUTS), list(PENALTIES), ["beside", "stacked"]
    param_names = ("input", "penalty", "form")

    def setup(self, *case):
        self.fit = fit_of(*case)
        self.fit()


class Traits:
    """Of a PLINK set, each missing in a tenth of the rows."""

    params, param_names = (1, 8), ("traits",)
    timeout = 300

    def setup_cache(self):
        rng = np.random.default_rng(1)
        y = write_plink("traits.bed", 4000, 50_000, 50)
        covariates = rng.standard_normal((len(y), N_COVARIATES))
        Y = y[:, None] + covariates[:, :8] + rng.standard_normal((len(y), 8))
        return np.where(rng.random(Y.shape) < 0.1, np.nan, Y), covariates

    def time_paths(self, study, traits):
        Y, covariates = study
        return bg.fit_paths(bg.Plink("traits.bed", "mean"), Y[:, :traits], covariates=covariates, max_features=200)

    def track_passes(self, study, traits):
        return sum(path.work.passes for path in self.time_paths(study, traits))

    track_passes.unit = "passes"
