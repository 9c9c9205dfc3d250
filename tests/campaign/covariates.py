"""Fit a case with covariates beside its X, and judge it as the problem on both, side by side."""

import zlib

import numpy as np

import bgpath as bg
from tests.campaign import verdicts
from tests.campaign.cases import STORES, Case
from tests.support.covariates import stacked_options, stacked_path, stacked_penalty

N_COVARIATES = 2


def _covariates(case):
    """One in units of its own that follows X, and an indicator."""
    rng = np.random.default_rng(zlib.crc32(case.label.encode()))
    n = len(case.X)
    first = case.X[:, 0] / (np.abs(case.X[:, 0]).max() or 1)
    return np.column_stack(((first + rng.normal(3, 1, n)) * 10 ** rng.uniform(-2, 2), rng.random(n) < 0.5))


def verdict(case):
    """As for a fit without covariates."""
    covariates = _covariates(case)

    class Stacked(Case):
        penalty = stacked_penalty(case.penalty, N_COVARIATES)

    def fit(_):
        X = STORES[case.store](case.X)
        return stacked_path(
            bg.fit_path(X, case.y, case.penalty, covariates=covariates, **case.options, **case.settings)
        )

    options = stacked_options(case.options, case.X.shape[1], N_COVARIATES)
    return verdicts.verdict(Stacked(*case._replace(X=np.hstack((case.X, covariates)), options=options)), fit)
