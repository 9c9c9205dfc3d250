"""The bounds, against fits to simulated data."""

from math import log, sqrt

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import chi2

import bgpath as bg
from bgpath.theory import bounds, design_bounds
from tests.support.catalogue import PENALTIES, example_penalty
from tests.theory.designs import spikes_and_waves, standardised

COVERED = [name for name in PENALTIES if name not in ("ElasticNet", "Separable", "Composed", "GroupLasso")]
DRAWS = 100


def holds(promise, Z, truth, coef):
    error, size = np.abs(coef - truth).sum(), np.count_nonzero(coef)
    return (
        error <= promise.l1_error
        and np.sum((Z @ (coef - truth)) ** 2) <= promise.prediction_error
        and size <= promise.support_size
        and error >= promise.l1_floor * (size > 0)
        and error >= promise.l1_floor_per_feature * size
    )


def trial(Z, penalty, promise, s, intercept, draws=DRAWS):
    """For each draw: whether the noise was in the event, whether every bound held, and the number of features."""
    (n, d), design, rng = Z.shape, bg.prepare(Z), np.random.default_rng(5)
    outcomes = []
    for _ in range(draws):
        truth, noise = np.zeros(d), rng.standard_normal(n)
        truth[rng.choice(d, s, replace=False)] = rng.choice([-1, 1], s) * promise.lam * rng.uniform(0.2, 8, s)
        coef = bg.fit(design, Z @ truth + noise, penalty, lam=promise.lam, fit_intercept=intercept, tol=1e-10).coef
        quiet = np.abs(noise @ Z).max() / n <= promise.lam * promise.rho
        outcomes.append((quiet, holds(promise, Z, truth, coef), np.count_nonzero(coef)))
    return np.array(outcomes).T


@pytest.mark.parametrize("name", COVERED)
@pytest.mark.parametrize("certificate", ["eigenvalue", "coherence"])
def test_bounds_hold_at_least_as_often_as_stated(name, certificate):
    tall = certificate == "eigenvalue"
    Z, s = (standardised(bg.simulate(300, 40, correlation=0.4).X), 4) if tall else (spikes_and_waves(1024), 1)
    penalty = example_penalty(name, Z.shape[1])
    # A low gamma, so that some draws do fall outside the event.
    found = design_bounds(Z, penalty, s=s, sigma=1, gamma=0.93, fit_intercept=tall)
    promise = found.guaranteed
    assert found.kappa.certificate == certificate
    assert promise.l1_error < np.inf
    quiet, held, sizes = trial(Z, penalty, promise, s, tall)
    assert 0.3 < promise.probability <= quiet.mean() < 1
    assert held[quiet == 1].all()
    assert np.mean(sizes > 0) > 0.5


def test_the_stated_probability_is_nearly_sharp_and_the_papers_is_too_high():
    """With no signal and lambda at its least, the bounds hold exactly when the event does."""
    n = d = 64
    Z, gamma = sqrt(n) * np.eye(n), 1.0
    lam = 1.000001 * gamma * sqrt(2 * log(d) / n)
    promise = bounds(bg.L1(), n=n, d=d, s=0, sigma=1, gamma=gamma, kappa=1, phi_max=1, lam=lam)
    quiet, held, _ = trial(Z, bg.L1(), promise, 0, False, draws=600)
    np.testing.assert_array_equal(held, quiet)
    assert promise.probability <= held.mean() <= promise.probability + 0.1 < 1 - d ** -(gamma**2)


def test_the_papers_event_almost_never_holds():
    n, d, gamma = 100, 1000, 1.5
    assert chi2.cdf(2 * gamma**2 * log(d), n) < 1e-11
    assert bounds(bg.L1(), n=n, d=d, s=1, sigma=1, gamma=gamma, kappa=1, phi_max=10).probability > 0.9999


def test_inequality_4_2_is_false_as_printed():
    n = d = 10_000
    design, lam, gamma = bg.prepare(sqrt(n) * sp.eye_array(n)), 2 / sqrt(n), 1.5
    rng = np.random.default_rng(0)
    for _ in range(20):
        coef = bg.fit(design, rng.standard_normal(n), lam=lam, fit_intercept=False).coef
        error, size = np.abs(coef).sum(), np.count_nonzero(coef)
        assert gamma * sqrt(2 * log(d) / n / size) < lam  # its hypothesis, with sigma = phi_max = A = B = 1
        assert error < 0.6 * (lam * size / 2 - gamma**2 * log(d) / (lam * n))
    with pytest.raises(bg.InputError, match="need lam above"):  # the true form claims nothing here
        bounds(bg.L1(), n=n, d=d, s=0, sigma=1, gamma=gamma, kappa=1, phi_max=1, lam=lam)
