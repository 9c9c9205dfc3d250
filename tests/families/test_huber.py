"""Huber's loss: its certificate where the curvature vanishes, its units, and its resistance to outliers."""

from dataclasses import replace

import numpy as np
import pytest

import bgpath as bg
from bgpath.theory import kkt_report
from tests.support.catalogue import example_options, regression
from tests.support.oracles import Oracle, assert_same_path, certified_path, coefficients

TIGHT = {"n_lambdas": 6, "lambda_min_ratio": 0.05, "tol": 1e-13}


def _with_outliers(seed, size=200):
    """3% of y is grossly wrong, and all of that too high."""
    X, y, truth = bg.simulate(200, 400, 5, snr=4, seed=seed)
    y[:6] += size * np.random.default_rng(seed).uniform(0.5, 2, 6)
    return X, y, set(np.flatnonzero(truth))


@pytest.mark.parametrize("family", ["huber", bg.Huber(1.3)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_cross_validation_finds_the_features_that_least_squares_misses(seed, family):
    X, y, truth = _with_outliers(seed)
    robust, plain = (bg.cross_validate(X, y, family=each, folds=5, n_lambdas=30) for each in (family, "gaussian"))
    assert truth <= set(robust.best().support)
    assert len(robust.best().support) < 30
    assert len(truth & set(plain.best("min").support)) <= 1


def test_the_criteria_resist_outliers_too():
    X, y, truth = _with_outliers(0)
    chosen = set(bg.fit_path(X, y, family="huber", max_features=60).best("bic").support)
    assert truth <= chosen
    assert len(chosen) < 20


def test_it_does_not_matter_how_far_out_the_outliers_are():
    options = {"family": "huber", "n_lambdas": 10, "lambda_min_ratio": 0.1}
    near, far = (bg.fit_path(*_with_outliers(0, size)[:2], **options) for size in (1e3, 1e9))
    assert far.converged.all()
    assert far.family_object.delta == pytest.approx(near.family_object.delta, rel=0.05)
    np.testing.assert_allclose(far[8].coef, near[8].coef, atol=0.03)


def test_a_wide_path_goes_on_to_fit_the_outliers_themselves():
    X, y, _ = bg.simulate(60, 200, 5)
    y[:2] = 1e6, -3e6
    assert certified_path(X, y, family=bg.Huber(1.3), every=19)[-1].deviance_ratio > 0.9


@pytest.mark.parametrize("options", ["plain", "no intercept", "unscaled", "everything"])
def test_a_large_delta_gives_least_squares(options):
    (X, y), options = regression(50, 20), example_options(options, 50, 20) | TIGHT
    penalty = bg.ElasticNet(0.5)
    assert_same_path(bg.fit_path(X, y, penalty, family=bg.Huber(1e3), **options), bg.fit_path(X, y, penalty, **options))


@pytest.mark.parametrize(("unit", "origin"), [(1e-80, 0), (3.7, 1e9), (1e80, 0)])
@pytest.mark.parametrize("standardize", [True, False])
def test_units_never_change_the_model(unit, origin, standardize):
    X, y = regression(50, 20, family="huber")
    penalty = bg.ElasticNet(0.5) if standardize else bg.L1()
    options = {"family": "huber", "standardize": standardize, "n_lambdas": 8}
    plain, scaled = (bg.fit_path(X, each, penalty, **options) for each in (y, unit * y + origin))
    assert scaled.converged.all()
    assert scaled.family_object.delta == pytest.approx(unit * plain.family_object.delta)
    np.testing.assert_allclose(coefficients(scaled) / unit, coefficients(plain), atol=1e-4)


@pytest.mark.parametrize("options", ["plain", "no intercept", "everything"])
@pytest.mark.parametrize("delta", [0.1, 0.003])
def test_few_rows_have_curvature(delta, options, store):
    X, y = regression(40, 60, family="huber", density=0.3)
    certified_path(store(X), y, every=4, **example_options(options, 40, 60, bg.Huber(delta)))


@pytest.mark.parametrize("tol", [0.3, 1e-2, 1e-7])
def test_a_gap_bounds_the_excess_over_cvxpys_optimum(tol):
    X, y = regression(30, 12, family="huber")
    options = example_options("factors", 30, 12, bg.Huber(0.2))
    oracle = Oracle(X, y, **options)
    for model in bg.fit_path(X, y, lambdas=[0.03, 0.003], tol=tol, **options):
        assert -1e-7 < oracle.objective(model) - oracle.optimum(model.lam) <= model.gap + 1e-8


def test_the_kkt_report_bounds_the_excess_of_any_point():
    X, y = regression(40, 12, family="huber")
    model = bg.fit(X, y, lam=0.02, family=bg.Huber(0.3))
    oracle = Oracle(X, y, family=model.family_object)
    assert kkt_report(X, y, model).gap <= 1e-7
    for change in (1e-3, 0.1, 5):
        moved = replace(model, intercept=model.intercept + change)
        assert 0 < oracle.objective(moved) - oracle.objective(model) <= kkt_report(X, y, moved).gap < np.inf


def test_degrees_of_freedom_are_those_of_the_rows_within_delta():
    X, y = regression(60, 8, family="huber")
    path = bg.fit_path(X, y, bg.ElasticNet(0), lambdas=[1, 0.1], family=bg.Huber(1), standardize=False)
    inside = X[np.abs(y - path[1].predict(X)) <= 1]
    hessian = np.cov(inside.T, ddof=0) * len(inside) / 60
    expected = np.trace(np.linalg.solve(hessian + 0.1 * np.eye(8), hessian))
    assert path.degrees_of_freedom[1] == pytest.approx(expected, rel=1e-3)


def test_a_composed_penalty_whose_value_jumps_along_the_path():
    X, y = regression(30, 60, family="huber")
    certified_path(X, y, bg.Composed.power(bg.L1(), 2), family=bg.Huber(0.05), lambda_min_ratio=0.1, every=3)


def test_one_row_with_most_of_the_weight_does_not_make_sigma_vanish():
    X, y = regression(8, 3)
    path = bg.fit_path(X, 1e6 * y, family="huber", sample_weight=[9.5] + [1] * 7, offset=1e6 * X[:, 0], n_lambdas=5)
    assert path.family_object.sigma > 1e3


def test_a_y_that_is_mostly_one_value():
    X, y = regression(80, 20)
    path = bg.fit_path(X, np.maximum(y - np.quantile(y, 0.7), 0), family="huber", n_lambdas=20)
    assert path.converged.all()
    assert path.n_nonzero[-1]
