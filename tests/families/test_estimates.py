"""The options that are estimated if they are not given: the negative binomial's theta, and Huber's sigma."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import nbinom

import bgpath as bg
from bgpath.estimators import PathRegressor
from tests.support.catalogue import STORAGES, example_options, regression
from tests.support.oracles import assert_same_path, certify

SHORT = {"n_lambdas": 5, "lambda_min_ratio": 0.1}
pytestmark = pytest.mark.filterwarnings("ignore::bgpath.SelectionWarning")
both = pytest.mark.parametrize("name", ["negative_binomial", "huber"])


def _estimate(X, y, name, **options):
    family = bg.fit_path(X, y, family=name, n_lambdas=1, **options).family_object
    return getattr(family, family.estimated_option)


def test_with_many_rows_theta_is_the_maximum_likelihood_estimate():
    X, y, _ = bg.simulate(3000, 3, 3, snr=2, family=bg.NegativeBinomial(4))

    def loss(parameters):
        theta, mean = np.exp(parameters[0]), np.exp(parameters[1] + X @ parameters[2:])
        return -nbinom.logpmf(y, theta, theta / (theta + mean)).mean()

    expected = np.exp(minimize(loss, np.zeros(5)).x[0])
    assert _estimate(X, y, "negative_binomial") == pytest.approx(expected, rel=0.02)


def test_a_strong_signal_in_many_columns_is_not_taken_for_noise():
    X, y, truth = bg.simulate(300, 1500, 5, snr=100)
    assert 0.8 < _estimate(X, y, "huber") < 1.25
    counts = bg.NegativeBinomial(5).simulate(2 + X @ truth / 7, np.random.default_rng(0))
    assert counts.mean() ** 2 / (counts.var() - counts.mean()) < 0.5  # what the null model would make of theta
    assert 3 < _estimate(X, counts, "negative_binomial") < 8


def test_underdispersed_counts_get_the_poisson_fit():
    X, y = regression(100, 10, family="binomial")
    counts = np.random.default_rng(0).binomial(6, 0.3 + 0.5 * y)
    path = bg.fit_path(X, counts, family="negative_binomial", **SHORT)
    assert 1e4 < path.family_object.theta < 1e6
    np.testing.assert_allclose(path.predict(X), bg.fit_path(X, counts, family="poisson", **SHORT).predict(X), rtol=1e-3)


def test_a_y_with_no_noise_keeps_a_usable_delta():
    X, _, truth = bg.simulate(60, 10, 3)
    path = bg.fit_path(X, X @ truth, family="huber")
    assert path.converged.all()
    np.testing.assert_allclose(path[-1].coef, truth, atol=1e-2)


@both
@pytest.mark.parametrize("options", ["plain", "no intercept", "everything"])
def test_the_gaps_are_for_the_estimate_that_is_saved(name, options, tmp_path):
    (X, y), options = regression(60, 30, family=name), example_options(options, 60, 30)
    path = bg.fit_path(X, y, family=name, **SHORT, **options)
    path.save(tmp_path / "path.npz")
    stated = bg.load(tmp_path / "path.npz").family_object
    assert stated == path.family_object
    assert not stated.lacks_estimate
    certify(path, X, y, family=stated, **options)
    assert_same_path(bg.fit_path(X, y, family=stated, **SHORT, **options), path, 0)


@both
def test_neither_the_penalty_nor_the_grid_nor_the_storage_changes_it(name, tmp_path):
    X, y = regression(60, 90, family=name)
    expected = pytest.approx(_estimate(X, y, name), rel=1e-5)
    assert _estimate(X, y, name, penalty=bg.ElasticNet(0.2), lambdas=[0.1]) == expected
    for storage in ("CSC", "streamed from disk", "Dask"):
        assert _estimate(STORAGES[storage](X, tmp_path), y, name) == expected


@both
def test_whole_weights_repeat_rows(name):
    X, y = regression(60, 20, family=name)
    counts = np.random.default_rng(0).integers(0, 4, 60)
    repeated = _estimate(X.repeat(counts, axis=0), y.repeat(counts), name)
    assert _estimate(X, np.where(counts, y, 1e300), name, sample_weight=counts) == pytest.approx(repeated, rel=1e-5)


@both
def test_a_fold_estimates_from_its_training_rows_and_all_folds_are_scored_alike(name):
    (X, y), folds = regression(90, 20, family=name), np.arange(90) % 3
    cv = bg.cross_validate(X, y, family=name, folds=folds, keep_predictions=True, tol=1e-11, **SHORT)
    for fold in range(3):
        test = folds == fold
        alone = bg.fit_path(X[~test], y[~test], family=name, lambdas=cv.lambdas, tol=1e-11)
        assert alone.family_object != cv.path.family_object
        np.testing.assert_allclose(cv.predictions[test], alone.predict(X[test]), rtol=1e-4)
        scores = cv.path.family_object.row_losses("deviance", y[test, None], alone.predict(X[test], scale="link"))
        np.testing.assert_allclose(cv.fold_scores[fold], scores.mean(axis=0), rtol=1e-4)


@both
def test_every_way_of_fitting_gives_the_same_estimate(name):
    X, y = regression(60, 20, family=name)
    expected = bg.fit_path(X, y, family=name, **SHORT).family_object
    first, second = bg.fit_paths(X, np.column_stack((y, y[::-1])), family=name, **SHORT)
    assert first.family_object == expected != second.family_object
    assert bg.fit(X, y, k=3, family=name).family_object == expected
    assert bg.stability_selection(X, y, family=name, n_subsamples=4).family_object == expected
    assert PathRegressor(lam=0.1, family=name).fit(X, y).solution_.family_object == expected
