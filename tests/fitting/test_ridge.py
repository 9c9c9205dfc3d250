"""Ridge on principal components may change the time taken, but never the answer."""

import numpy as np
import pytest
import scipy.sparse as sp

import bgpath as bg
from bgpath._fitting import gram, ridge
from tests.campaign import coverage
from tests.support.catalogue import MODELS, OPTIONS, STORAGES, example_options, regression
from tests.support.oracles import Oracle, assert_same_path, certified_path

RIDGE = bg.ElasticNet(0)
N, D = 40, 700
GRID = {"n_lambdas": 12, "lambda_min_ratio": 1e-4}


@pytest.fixture
def proved(monkeypatch):
    """For each fit on components, how many lambdas they proved."""
    counts, on_columns = [], ridge._on_columns

    def counted(*arguments):
        segment = on_columns(*arguments)
        counts.append(len(segment.lambdas))
        return segment

    monkeypatch.setattr(ridge, "_on_columns", counted)
    return counts


def _on_all_columns(monkeypatch, fit, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr(ridge, "_pays", lambda *_: False)
        return fit(*arguments, **options)


@pytest.mark.parametrize("options", [name for name in OPTIONS if name not in ("bounds", "everything")])
@pytest.mark.parametrize("family", MODELS, ids=str)
def test_it_equals_the_solve_on_all_columns(family, options, store, proved, monkeypatch):
    X, y = regression(N, D, family=family, density=0.6)
    options = example_options(options, N, D, family) | GRID | {"tol": 1e-9}
    path = certified_path(store(X), y, RIDGE, every=4, **options)
    assert proved[0] >= len(path)
    assert_same_path(path, _on_all_columns(monkeypatch, bg.fit_path, store(X), y, RIDGE, **options), 1e-2)


@pytest.mark.parametrize("storage", STORAGES)
def test_it_equals_the_closed_form_on_every_storage(storage, tmp_path, proved):
    X, y = regression(N, D)
    lambdas = np.geomspace(100, 0.1, 12)
    path = bg.fit_path(STORAGES[storage](X, tmp_path), y, RIDGE, lambdas=lambdas, standardize=False)
    centred = X - X.mean(axis=0)
    expected = [np.linalg.solve(centred @ centred.T + N * lam * np.eye(N), y - y.mean()) @ centred for lam in lambdas]
    np.testing.assert_allclose(path.coef.toarray(), expected, atol=1e-7)
    assert proved == [12]


def test_short_long_and_centred_sparse_columns(proved):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 4, (100, D)) * (rng.random((100, D)) < rng.choice([0, 0.02, 0.15, 0.5, 0.95], D))
    y = X[:, :50] @ rng.standard_normal(50)
    path = certified_path(sp.csc_array(X), y, RIDGE, every=4, n_threads=2, **GRID)
    assert proved == [len(path)]


def test_repeated_rows_and_more_rows_than_the_rank(proved):
    X, y = regression(N, D)
    X[N // 2 :] = X[: N // 2]
    certified_path(X, y, RIDGE, every=4, **GRID)
    assert proved == [12]


def test_bounds_on_unpenalised_columns_are_kept(proved):
    X, y = regression(N, D)
    is_free = np.arange(D) < 2
    bound = np.where(is_free, 1e-3, np.inf)
    certified_path(X, y, RIDGE, every=4, penalty_factor=1.0 * ~is_free, lower=-bound, upper=bound, **GRID)
    assert len(proved) == 1


@pytest.mark.parametrize(
    ("penalty", "shape", "options"),
    [(RIDGE, (N, D), {"lower": 0}), (bg.ElasticNet(0.01), (N, D), {}), (RIDGE, (600, 30), {})],
    ids=["bounds", "elastic net", "tall"],
)
def test_it_is_only_for_wide_ridge_without_bounds(penalty, shape, options, proved):
    certified_path(*regression(*shape), penalty, every=4, **options, **GRID)
    assert not proved


def test_it_hands_over_what_rounding_would_spoil(proved):
    X, y = regression(N, D)
    X[N // 2 :] = X[: N // 2]  # so that the residual stays large, however small lambda is
    path = certified_path(X, y, RIDGE, every=3, lambdas=np.geomspace(100, 1e-4, 20))
    assert 0 < proved[0] < len(path) == 20


def test_a_column_in_huge_units_is_left_to_the_solve_on_all_columns(proved):
    X, y = regression(N, D)
    X[:, 0] *= 1e7  # the others are then lost in the rounding of X X'
    certified_path(X, y, RIDGE, every=3, standardize=False, lambdas=np.geomspace(100, 1, 12))
    assert proved == [0]


def test_the_gap_allows_for_the_error_in_the_inner_products(proved, monkeypatch):
    X, y = regression(N, D)
    row_gram = ridge.row_gram

    def as_bad_as_claimed(*arguments):
        matrix = row_gram(*arguments).matrix
        norms = np.sqrt(matrix.diagonal()) * np.sign(y - y.mean())
        return matrix + 2.0**-20 * np.outer(norms, norms), 2**33

    monkeypatch.setattr(ridge, "row_gram", as_bad_as_claimed)
    path = bg.fit_path(X, y, RIDGE, lambdas=np.geomspace(1000, 1, 12), tol=1e-3)
    gaps = np.array(list(map(Oracle(X, y, RIDGE).gap, path)))
    assert proved == [12]
    assert np.all(gaps <= path.gap)
    assert gaps[-1] > 1e-11  # far more than the solver left


def test_a_changed_column_is_refused(proved):
    X, y = regression(N, D)
    design = bg.prepare(X)
    design.check_unchanged = design.fingerprint.check = lambda: None  # as if its sample had missed the change
    X[7, 300] += 5
    with pytest.raises(bg.InputError, match="column 300 has different values"):
        bg.fit_path(design, y, RIDGE, **GRID)


def test_cross_validation_uses_it_in_every_fold(proved, monkeypatch):
    X, y = regression(N, D, family="binomial")
    options = {"family": "binomial", "folds": 3} | GRID
    found = bg.cross_validate(X, y, RIDGE, **options)
    assert len(proved) == 4
    expected = _on_all_columns(monkeypatch, bg.cross_validate, X, y, RIDGE, **options)
    np.testing.assert_allclose(found.mean, expected.mean, rtol=1e-2)


@pytest.mark.parametrize("options", ["plain", "no intercept", "unscaled", "weights", "bounds"])
@pytest.mark.parametrize(("family", "d"), [("gaussian", 30), ("gaussian", 110), ("multigaussian", 30)])
def test_tall_least_squares_uses_the_gram_mode(family, d, options):
    X, y = regression(1200, d, family=family)
    X[:, 4] = 0
    with coverage.fast_paths() as reached:
        certified_path(X, y, RIDGE, every=3, **example_options(options, 1200, d, family), **GRID)
    assert reached & {coverage.GRAM_ROOT, coverage.GRAM_HESSIAN}


@pytest.mark.parametrize(("tol", "hands_over"), [(1e-7, False), (1e-12, True)])
def test_the_gram_mode_hands_over_what_it_cannot_prove(tol, hands_over, monkeypatch):
    left_for_x, trace = [], gram.trace

    def noted(null, lambdas, *rest):
        left_for_x.extend(lambdas)
        return trace(null, lambdas, *rest)

    monkeypatch.setattr(gram, "trace", noted)
    with coverage.fast_paths() as reached:
        certified_path(*regression(1200, 30), RIDGE, tol=tol, **GRID)
    assert coverage.GRAM_ROOT in reached
    assert bool(left_for_x) == hands_over
