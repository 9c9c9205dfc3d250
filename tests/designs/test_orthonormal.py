"""The groups' bases, in every storage and at the sizes that have routes of their own."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import bgpath as bg
from bgpath._fitting.spec import FitSpec
from bgpath.designs.orthonormal import survey
from bgpath.designs.sketch import HIGHEST, LAST, LOWEST, SLACK
from bgpath.runtime.simd import aligned, padded
from tests.support.catalogue import STORAGES, regression
from tests.support.oracles import Oracle, certified_path, certify
from tests.support.orthonormal import awkward_groups


def correlated_groups(n, n_groups, size=4, noise=0.05):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, n_groups)).repeat(size, axis=1) + noise * rng.standard_normal((n, n_groups * size))
    y = X[:, 0] + (X[:, size] - X[:, size + 1]) / noise + rng.standard_normal(n)
    return X, y, bg.GroupLasso(np.arange(n_groups * size) // size)


def indicators(codes):
    return sp.csc_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage_gives_the_same_path_and_folds(storage, tmp_path, screened):
    X, groups, signal = awkward_groups(70)
    y, penalty = signal + np.cos(np.arange(70)), bg.GroupLasso(groups)
    options = {"folds": 2, "lambdas": [0.3, 0.1, 0.05], "tol": 1e-11}
    cv = bg.cross_validate(STORAGES[storage](X, tmp_path), y, penalty, **options)
    certify(cv.path, X, y, penalty, tol=1e-11)
    expected = bg.cross_validate(X, y, penalty, **options)
    np.testing.assert_allclose(cv.mean, expected.mean, rtol=1e-4)
    np.testing.assert_allclose(cv.path.degrees_of_freedom, expected.path.degrees_of_freedom, rtol=1e-4)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_scan_and_the_norms_bound_the_true_products(store, fit_intercept):
    X, groups, y = awkward_groups(100)
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=100) * (np.arange(100) % 5 > 0)
    X[0] *= 1e6
    spec = FitSpec(store(X), y, bg.GroupLasso(groups), sample_weight=weights, fit_intercept=fit_intercept)
    problem = spec.problem.orthonormalised
    design, (centre, _) = problem.design, problem.scaling
    everything = np.arange(len(groups))
    Z = design.take(everything)
    Z = ((Z.toarray() if sp.issparse(Z) else Z) - centre) * (weights > 0)[:, None]
    residuals = aligned((3, padded(100)))
    residuals[:, :100] = rng.standard_normal((3, 100)) * (weights > 0)
    products = residuals[:, :100] @ Z
    scan = design.scan(everything, centre, residuals, 1)
    for field, expected in ((HIGHEST, products.max(axis=0)), (LOWEST, products.min(axis=0)), (LAST, products[-1])):
        assert np.all(np.abs(scan[:, field] - expected) <= scan[:, SLACK] + 1e-11)
    mean, std = design.unweighted_moments
    assert np.all(np.linalg.norm(Z, axis=0) <= 10 * (np.abs(mean - centre) + std) * (1 + 1e-12))


def test_screening_spares_wide_correlated_groups_and_x_is_not_copied():
    X, y, penalty = correlated_groups(200, 4000)
    design = bg.prepare(X)
    bg.fit_path(design, y, penalty, n_lambdas=3, lambda_min_ratio=0.5, n_threads=1)  # so that compiling is not traced
    tracemalloc.start()
    path = bg.fit_path(design, y, penalty, n_lambdas=30, lambda_min_ratio=0.4, n_threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path[-1].selected_groups[:2] == [0, 1]
    assert path.work.passes < 1.5
    assert peak < 0.75 * X.nbytes
    certify(path, X, y, penalty, every=30)


@pytest.mark.parametrize("noise", [0.5, 1e-5])
def test_tall_least_squares_uses_its_gram_matrix_only_where_that_proves_the_gap(noise):
    X, y, penalty = correlated_groups(1500, 5, noise=noise)
    certified_path(X, y, penalty, every=4, rounding=1e-10)
    path = bg.fit_path(X, y, penalty, n_lambdas=5, relax=1)
    assert path.converged.all()
    A = np.column_stack((np.ones(len(y)), X))
    np.testing.assert_allclose(path[-1].predict(X), A @ np.linalg.lstsq(A, y)[0], atol=1e-3)


def test_the_gap_allows_for_the_rounding_of_an_ill_conditioned_basis():
    X, y, penalty = correlated_groups(60, 5, noise=1e-6)
    with pytest.warns(bg.ConvergenceWarning):
        path = bg.fit_path(X, y, penalty, n_lambdas=5, lambda_min_ratio=0.01, tol=1e-12)
    oracle = Oracle(X, y, penalty)
    assert all(oracle.gap(model) <= model.gap < 1e-7 for model in list(path)[1:])


def test_means_far_above_the_spreads_change_nothing():
    X, y, penalty = correlated_groups(60, 5)
    X = (X + 1e9) - 1e9
    path = bg.fit_path(X + 1e9, y, penalty, lambdas=[0.3, 0.01])
    np.testing.assert_allclose(
        path.coef.toarray(), bg.fit_path(X, y, penalty, lambdas=[0.3, 0.01]).coef.toarray(), atol=1e-2
    )


def test_a_column_that_differs_from_its_group_only_by_rounding_is_held_at_zero():
    X, y = regression(50, 6)
    X[:, 2] = (X[:, 0] + X[:, 1]).astype(np.float32)
    with pytest.warns(bg.CollinearityWarning, match="column 2. But for rounding"):
        path = bg.fit_path(X, y, bg.GroupLasso(np.arange(6) // 3), n_lambdas=5)
    X[:, 2] = 0
    certify(path, X, y, bg.GroupLasso(np.arange(6) // 3))


@pytest.mark.parametrize("n", [100, 400])
def test_a_large_group_of_overlapping_columns(n, store):
    X, y = regression(n, 160, density=0.2, support=40)
    X[:, 7] = X[:, 3] - X[:, 5]
    certified_path(store(X), y, bg.GroupLasso(np.arange(160) // 150), n_lambdas=4, lambda_min_ratio=0.1)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_thousands_of_levels_stay_sparse_with_or_without_a_reference(family):
    rng, n, levels = np.random.default_rng(0), 12_000, 2_000
    codes = np.append(np.arange(levels), rng.integers(levels, size=n - levels))
    others = rng.standard_normal((n, 2))
    y = rng.poisson(np.exp(rng.standard_normal(levels)[codes] / 2 + others[:, 0] / 3))
    paths = []
    for dropped in (0, 1):
        X = sp.hstack((indicators(codes)[:, dropped:], others), "csc")
        penalty = bg.GroupLasso(np.append(np.zeros(levels - dropped), [1, 2]))
        path = bg.fit_path(X, y, penalty, family=family, n_lambdas=5, lambda_min_ratio=0.01, tol=1e-10)
        problem = FitSpec(X, y, penalty).problem.orthonormalised
        assert problem.design.lengths(np.arange(X.shape[1]), problem.scaling.centre).sum() < 20 * n
        assert path[-1].selected_groups[:2] == [0, 1]
        paths.append(path.predict(X, scale="link"))
    np.testing.assert_allclose(*paths, atol=1e-3)


def test_a_group_that_is_too_large_is_refused_by_name(monkeypatch):
    codes = np.arange(2400) % 1200
    contrasts = indicators(codes) @ sp.vstack((sp.eye_array(1199), -np.ones((1, 1199))))
    with pytest.raises(bg.InputError, match=r"group 'postcode' is too large .* the limit is 1,000 columns"):
        bg.fit_path(contrasts, np.cos(codes), bg.GroupLasso(["postcode"] * 1199))
    monkeypatch.setattr(survey, "MOST_FILLED_VALUES", 10_000)
    with pytest.raises(bg.InputError, match="their basis would be dense"):
        bg.fit_path(sp.csc_array(contrasts)[:, :200], np.cos(codes), bg.GroupLasso(["postcode"] * 200))


def test_a_change_to_x_is_noticed():
    X, y, penalty = correlated_groups(300, 500)
    design = bg.prepare(X)
    X[17, 1001] += 5
    with pytest.raises(bg.InputError, match="X has changed"):
        bg.fit_path(design, y, penalty)
