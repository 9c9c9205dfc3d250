"""Relaxed fits and information criteria."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from scipy.special import comb
from scipy.stats import poisson

import bgpath as bg
from bgpath._fitting.relaxed import Refits
from bgpath._solver.unpenalised import supports
from tests.support.catalogue import MODELS, PENALTIES, example_options, example_penalty, regression
from tests.support.oracles import Oracle, assert_same_path

SHORT = {"n_lambdas": 6, "lambda_min_ratio": 0.2}


def _least_squares(X, y, support):
    coef = np.zeros(X.shape[1])
    coef[support] = np.linalg.lstsq(np.c_[X[:, support], np.ones(len(y))], y)[0][:-1]
    return coef


@pytest.mark.parametrize("name", PENALTIES)
def test_a_blend_lies_between_the_fit_and_least_squares(narrow, name, store):
    (X, y), penalty = narrow, example_penalty(name, 12)
    oracle, relaxed = Oracle(X, y, penalty), bg.fit_path(store(X), y, penalty, relax=0.25, tol=1e-12, **SHORT)
    for plain, model in zip(bg.fit_path(store(X), y, penalty, tol=1e-12, **SHORT), relaxed, strict=True):
        np.testing.assert_allclose(model.coef, 0.75 * plain.coef + 0.25 * _least_squares(X, y, plain.support), 1e-6)
        assert model.deviance_ratio == pytest.approx(oracle.deviance_ratio(model), abs=1e-10)
        assert model.tau == pytest.approx(oracle.tau(model))


@pytest.mark.parametrize("option", ["plain", "everything"])
@pytest.mark.parametrize("family", MODELS)
def test_a_refit_is_optimal_on_its_support(family, option):
    X, y = regression(120, 15, family=family)
    options = example_options(option, 120, 15, family) | {"family": family}
    plain, half, refits = (bg.fit_path(X, y, relax=share, **SHORT, **options) for share in (0, 0.5, 1))
    links = [path.predict(X, options.get("offset"), "link") for path in (plain, half, refits)]
    np.testing.assert_allclose(links[1], (links[0] + links[2]) / 2, atol=1e-9)
    free = np.broadcast_to(options.pop("penalty_factor", 1), 15) == 0
    for model, refit in zip(plain, refits, strict=True):
        factor = np.where(free | np.isin(np.arange(15), model.support), 0, np.inf)
        Oracle(X, y, penalty_factor=factor, **options).check(replace(refit, lam=0.0))
    assert refits.converged.all()
    assert refits.deviance_ratio[-1] > plain.deviance_ratio[-1]


@pytest.fixture
def fitted_alone(monkeypatch):
    """The supports that the follower could not prove."""
    found, on_its_own = [], Refits._on_its_own
    monkeypatch.setattr(Refits, "_on_its_own", lambda self, columns: found.append(columns) or on_its_own(self, columns))
    return found


@pytest.mark.parametrize("option", ["plain", "no intercept", "weights", "offset", "factors"])
@pytest.mark.parametrize("family", MODELS)
def test_one_factor_follows_the_supports(family, option, store, fitted_alone, monkeypatch):
    X, y = regression(300, 15, family=family, density=0.7)
    options = example_options(option, 300, 15, family) | {"n_lambdas": 15, "lambda_min_ratio": 0.05, "tol": 1e-11}
    followed = bg.fit_path(store(X), y, relax=1, **options)
    assert not fitted_alone
    assert followed.converged.all()
    monkeypatch.setattr(supports, "_follow", lambda *_: 0)
    assert_same_path(followed, bg.fit_path(store(X), y, relax=1, **options), 1e-4)
    assert fitted_alone


def test_the_factor_grows_and_loses_columns(fitted_alone):
    X, y = regression(300, 900, support=150, shared=0.7)
    plain, refits = (bg.fit_path(X, y, relax=share, n_lambdas=30, lambda_min_ratio=0.003) for share in (0, 1))
    assert not fitted_alone
    assert plain.n_nonzero[-1] > 150
    np.testing.assert_allclose(refits[-1].coef, _least_squares(X, y, plain[-1].support), atol=1e-7)


def test_near_copies_are_refitted_on_their_own(fitted_alone):
    X, y = regression(100, 8)
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    refits = bg.fit_path(X, y, bg.ElasticNet(0.1), relax=1, **SHORT)
    assert all({0, 1} <= set(support) for support in fitted_alone)
    assert fitted_alone
    np.testing.assert_allclose(refits[-1].coef, _least_squares(X, y, refits[-1].support), rtol=1e-5)


@pytest.mark.parametrize("size", [1e-3, 1, 1e4])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_column_that_separates_a_few_rows_ends_the_path(family, size, store):
    X, y = regression(200, 6, family=family)
    X[:, 0] = 0
    X[np.flatnonzero(y == 0)[:2], 0] = size
    plain, relaxed = (bg.fit_path(store(X), y, family=family, relax=share, n_lambdas=30) for share in (0, 1))
    assert relaxed.stop_reason == "no refit"
    assert len(relaxed) == np.flatnonzero(plain.coef.toarray()[:, 0])[0]


def test_a_refit_keeps_its_bounds_on_tall_data():
    X, y = regression(1200, 10)
    path = bg.fit_path(X, y, relax=True, upper=0.5, n_lambdas=30)
    support = path[-1].support
    exact = lsq_linear(X[:, support] - X[:, support].mean(axis=0), y - y.mean(), (-np.inf, 0.5), "bvls").x
    np.testing.assert_allclose(path[-1].coef[support], exact, atol=1e-6)
    assert path[-1].predict(X).mean() == pytest.approx(y.mean())


@pytest.mark.parametrize("twins", [False, True])
@pytest.mark.parametrize("option", ["plain", "no intercept", "unscaled", "weights", "offset", "factors"])
def test_refits_on_tall_data_are_as_good_through_the_gram_matrix(option, twins):
    (X, y), options = regression(1200, 20), example_options(option, 1200, 20)
    X[:, 5] = 0
    if twins:  # too near for the Gram matrix to tell apart
        X[:, 4] = X[:, 3] + 1e-6 * X[:, 4]
    path = bg.fit_path(X, y, relax=1, n_lambdas=20, **options)
    free = np.broadcast_to(options.pop("penalty_factor", 1), 20) == 0
    for model in list(path)[1:]:
        factor = np.where(free | (model.coef != 0), 0, np.inf)
        Oracle(X, y, penalty_factor=factor, **options).check(replace(model, lam=0.0))
    assert path.converged.all()
    assert path.n_nonzero[-1] > 12


def test_a_relaxed_cox_model_has_the_refits_baseline():
    X, y = regression(80, 10, family="cox")
    model = bg.fit(X, y, family="cox", k=3, relax=1)
    alone = bg.fit(X[:, model.support], y, family="cox", lam=0)
    np.testing.assert_allclose(model.survival(X, [0.5, 1]), alone.survival(X[:, model.support], [0.5, 1]), rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_a_path_ends_where_no_refit_exists(family):
    X, y = regression(30, 100, family=family)
    plain, relaxed = (bg.fit_path(X, y, bg.ElasticNet(0.1), family=family, n_lambdas=20, relax=r) for r in (0, 1))
    assert relaxed.stop_reason == "no refit"
    assert relaxed.converged.all()
    beyond = plain[len(relaxed)]
    factor = np.where(np.isin(np.arange(100), beyond.support), 0, np.inf)
    assert len(beyond.support) >= 29 or Oracle(X, y, family=family, penalty_factor=factor).diverges()
    with pytest.raises(bg.InputError, match="cannot be relaxed"):
        bg.fit(X, y, bg.ElasticNet(0.1), family=family, lam=beyond.lam, relax=0.5)


def test_cross_validation_tunes_the_blend():
    X, y, truth = bg.simulate(60, 300, 4, snr=10)
    cv, plain = (bg.cross_validate(X, y, folds=4, n_lambdas=25, relax=relax) for relax in (True, False))
    assert [each.path.relax for each in cv.candidates] == [0, 0.25, 0.5, 0.75, 1]
    np.testing.assert_array_equal(cv.candidates[0].mean, plain.mean)
    assert cv.path.relax > 0
    assert np.abs(cv.best().coef - truth).sum() < np.abs(plain.best().coef - truth).sum()
    half, test = cv.candidates[2], cv.folds == 1
    path = bg.fit_path(X[~test], y[~test], lambdas=half.lambdas, relax=0.5)
    np.testing.assert_allclose(half.fold_scores[1], np.mean((path.predict(X[test]).T - y[test]) ** 2, axis=1), 1e-4)


def test_ridge_on_wide_data_cannot_be_relaxed(wide):
    with pytest.warns(bg.SelectionWarning, match=r"left out, at every lambda: ElasticNet\S+ relax 0.25; .* relax 1\."):
        cv = bg.cross_validate(*wide, bg.ElasticNet(0), relax=True, folds=2, lambdas=[10, 1])
    assert not cv.rivals
    assert "relax 0.5: no refit" in repr(cv)
    with pytest.raises(bg.InputError, match="no refit"):
        bg.cross_validate(*wide, bg.ElasticNet(0), relax=1, folds=2, **SHORT)


def test_the_theorys_lambda_can_be_relaxed():
    X, y, _ = bg.simulate(200, 50, 3, snr=10)
    plain, relaxed = (bg.fit(X, y, lam="theory", sigma=1, relax=relax) for relax in (0, 1))
    assert plain.coef.any()
    np.testing.assert_allclose(relaxed.coef, _least_squares(X, y, plain.support))


def test_criteria_follow_their_formulas(narrow):
    X, y = narrow
    path = bg.fit_path(X, y, n_lambdas=10)
    squares, k = ((path.predict(X).T - y) ** 2).sum(axis=1), path.n_nonzero
    np.testing.assert_allclose(path.criterion("aic"), 60 * np.log(squares / 60) + 2 * k)
    np.testing.assert_allclose(path.criterion("bic", sigma=2), squares / 4 + np.log(60) * k)
    np.testing.assert_allclose(path.criterion("ebic", gamma=0.5), path.criterion("bic") + np.log(comb(12, k)))
    X, y = regression(60, 12, family="poisson")
    path = bg.fit_path(X, y, family="poisson", n_lambdas=10)
    expected = 2 * path.n_nonzero - 2 * poisson.logpmf(y, path.predict(X).T).sum(axis=1)
    np.testing.assert_allclose(np.diff(path.criterion("aic")), np.diff(expected), atol=1e-8)


def test_criteria_count_whole_weights_as_rows(narrow):
    (X, y), counts = narrow, np.arange(60) % 3
    weighted = bg.fit_path(X, y, sample_weight=counts, **SHORT)
    np.testing.assert_allclose(
        weighted.criterion(), bg.fit_path(X.repeat(counts, 0), y.repeat(counts), **SHORT).criterion()
    )
    assert bg.fit_path(X, y, sample_weight=counts / 7, **SHORT).n_rows == 40


def test_the_ebic_finds_the_truth_where_the_aic_runs_away():
    X, y, truth = bg.simulate(100, 1000, 4, snr=10)
    assert bg.fit_path(X, y, relax=1).best("ebic").support.tolist() == np.flatnonzero(truth).tolist()
    with pytest.warns(bg.SelectionWarning, match="AIC keeps falling"):
        assert len(bg.fit_path(*bg.simulate(60, 1000, 4)[:2]).best("aic").support) <= 30
