"""Screening, the Gram mode and conjugate gradients may change the time taken, but never the answer."""

import numpy as np
import pytest
import scipy.sparse as sp

import bgpath as bg
from bgpath._fitting import few_rows
from bgpath._fitting import gram as compress
from bgpath._solver.screening.safe import Screen
from bgpath.designs.dense import DenseDesign
from tests.support.catalogue import example_options, example_penalty, regression
from tests.support.oracles import assert_same_path, certified_path

TIGHT = {"n_lambdas": 25, "tol": 1e-11}


@pytest.mark.parametrize("options", ["plain", "everything"])
@pytest.mark.parametrize("name", ["L1", "WeightedL1", "Logistic"])
@pytest.mark.usefixtures("screened")
def test_screening_never_changes_the_answer(store, name, options, monkeypatch):
    X, y = regression(50, 3000, shared=0.6, density=0.7)
    penalty, options = example_penalty(name, 3000), example_options(options, 50, 3000) | TIGHT
    unscreened, left = Screen.unscreened, []

    def counted(screen, residuals, states):
        left.append(unscreened(screen, residuals, states))
        return left[-1]

    def everything(screen, residuals, states):
        unscreened(screen, residuals, states)
        return np.flatnonzero(screen.problem.screening_scale)

    monkeypatch.setattr(Screen, "unscreened", counted)
    screened = certified_path(store(X), y, penalty, every=6, **options)
    assert max(map(len, left)) < 1500
    monkeypatch.setattr(Screen, "unscreened", everything)
    assert_same_path(screened, bg.fit_path(store(X), y, penalty, **options), 1e-4)


@pytest.mark.parametrize("lower", [None, 0])
@pytest.mark.parametrize("density", [0.7, 0.05])
@pytest.mark.usefixtures("screened")
def test_the_screens_bounds_hold_for_columns_that_it_does_not_read(store, density, lower, monkeypatch):
    X, y = regression(50, 3000, shared=0.6, density=density)
    monkeypatch.setattr(
        "bgpath._solver.screening.safe._SECOND_SCAN", 0
    )  # so that every run is scanned at its anchors first
    unscreened, excess = Screen.unscreened, []

    def audited(screen, residuals, states):
        found = unscreened(screen, residuals, states)
        excess.append((screen.exact(np.arange(3000), residuals) - screen.bounds).max())
        return found

    monkeypatch.setattr(Screen, "unscreened", audited)
    bg.fit_path(store(X), y, lower=lower)
    assert max(excess) < 1e-12


@pytest.mark.usefixtures("screened")
def test_a_useless_forecast_costs_only_time(store, monkeypatch):
    X, y = regression(50, 3000, shared=0.6)
    expected = bg.fit_path(store(X), y, **TIGHT)
    monkeypatch.setattr(Screen, "forecast", lambda *_: (np.empty(0, np.int64), np.empty(0)))
    assert_same_path(certified_path(store(X), y, **TIGHT), expected)


@pytest.fixture
def gram_calls(monkeypatch):
    calls, gram = [], DenseDesign.gram
    monkeypatch.setattr(DenseDesign, "gram", lambda *arguments: calls.append(1) or gram(*arguments))
    return calls


def _direct(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr(DenseDesign, "gram", lambda *_: None)
        return bg.fit_path(*arguments, **options)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("options", ["plain", "no intercept", "unscaled", "weights", "offset", "bounds"])
@pytest.mark.parametrize("name", ["L1", "Hyperbolic"])
def test_the_gram_mode_equals_the_direct_solve(name, options, order, gram_calls, monkeypatch):
    X, y = regression(2500, 30, shared=0.8)
    X[:, 4] = 0
    X, penalty = np.asarray(X, order=order), example_penalty(name, 30)
    options = example_options(options, 2500, 30) | {"n_lambdas": 12}
    path = certified_path(X, y, penalty, every=3, **options)
    assert gram_calls
    np.testing.assert_allclose(
        path.coef.toarray(), _direct(monkeypatch, X, y, penalty, **options).coef.toarray(), atol=2e-3
    )


@pytest.fixture
def identities(monkeypatch):
    calls, from_gram = [], few_rows.from_gram
    monkeypatch.setattr(few_rows, "from_gram", lambda gram: calls.append(1) or from_gram(gram))
    return calls


@pytest.mark.parametrize("options", ["plain", "no intercept", "weights", "bounds"])
@pytest.mark.parametrize("name", ["L1", "Hyperbolic"])
def test_the_gram_matrix_as_the_hessian(name, options, identities):
    X, y = regression(1200, 110, shared=0.5)
    X[:, 4] = 0
    certified_path(X, y, example_penalty(name, 110), every=3, n_lambdas=12, **example_options(options, 1200, 110))
    assert identities


@pytest.mark.parametrize("unit", [1e-30, 1e14, 1e60])
def test_the_gram_matrix_as_the_hessian_in_extreme_units(unit, identities):
    X, y = regression(1200, 110, shared=0.5)
    plain, scaled = (bg.fit_path(X * size, y, standardize=False, n_lambdas=12) for size in (1, unit))
    np.testing.assert_allclose(scaled.coef.toarray() * unit, plain.coef.toarray(), atol=1e-6)
    assert len(identities) == 2


def test_copies_keep_the_gram_mode_on_its_root(gram_calls, identities):
    X, y = regression(1200, 110, shared=0.5)
    path = certified_path(np.column_stack((X, X[:, :20])), y, every=3, n_lambdas=12)
    assert (len(gram_calls), len(identities), path.coef[:, 110:].nnz) == (1, 0, 0)


def test_the_gram_mode_hands_over_what_it_cannot_prove(gram_calls, monkeypatch):
    X, y = regression(2500, 30, shared=0.8)
    options, asked, trace = {"lambdas": np.geomspace(2, 1e-9, 30), "tol": 1e-10}, [], compress.trace

    def noted(null, lambdas, *rest):
        asked.append(len(lambdas))
        return trace(null, lambdas, *rest)

    monkeypatch.setattr(compress, "trace", noted)
    path = certified_path(X, y, **options)
    n_null, left = asked
    assert gram_calls
    assert 0 < left < 30 - n_null
    assert_same_path(path, _direct(monkeypatch, X, y, **options))


def test_the_gram_mode_ignores_a_huge_excluded_column(gram_calls):
    X, y = regression(1500, 10)
    wide, options = np.column_stack((X, np.full(1500, 1e200))), {"fit_intercept": False, "n_lambdas": 12}
    path = bg.fit_path(wide, y, penalty_factor=[1] * 10 + [np.inf], **options)
    np.testing.assert_allclose(path.coef[:, :10].toarray(), bg.fit_path(X, y, **options).coef.toarray(), atol=1e-9)
    assert len(gram_calls) == 2


def test_the_gram_mode_with_dependent_columns_and_no_noise(gram_calls):
    X = regression(1500, 10)[0]
    X = np.column_stack((X, X[:, 0] + X[:, 1], X[:, 2]))
    certified_path(X, X @ np.arange(12), lambdas=np.geomspace(10, 1e-6, 20))
    assert gram_calls


@pytest.mark.parametrize("name", ["L1", "ElasticNet", "Arctan"])
def test_a_sparse_support_too_large_to_factor(name):
    rng = np.random.default_rng(0)
    X = sp.csc_array((rng.random(40_000), (rng.integers(2000, size=40_000), rng.integers(5000, size=40_000))))
    y = X[:, :1000] @ rng.standard_normal(1000) + rng.standard_normal(2000)
    path = certified_path(X, y, example_penalty(name, 5000), n_lambdas=10, lambda_min_ratio=0.05, every=3)
    assert path.n_nonzero[-1] > 1200


def test_a_dense_support_that_outgrows_its_factor_and_turns_over():
    X, y = regression(300, 1500, support=200, shared=0.7)
    path = certified_path(X, y, lambda_min_ratio=1e-3, every=5)
    held = path.coef.toarray() != 0
    assert path.n_nonzero[-1] > 200
    assert np.count_nonzero(held[:-1] & ~held[1:]) > 30
