"""What every exported penalty must do, with every family, option and kind of storage."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp

import bgpath as bg
from tests.support.catalogue import (
    ALL_PENALTIES,
    MODELS,
    OPTIONS,
    PENALTIES,
    example_options,
    example_penalty,
    regression,
)
from tests.support.formulas import formula
from tests.support.oracles import Oracle, assert_same_path, certified_path

N, D = 45, 60


@pytest.fixture(params=PENALTIES)
def penalty(request):
    return example_penalty(request.param, D)


@pytest.fixture(params=ALL_PENALTIES)
def any_penalty(request):
    return example_penalty(request.param, D)


def test_value_matches_its_formula(penalty):
    rng, (f, h, _) = np.random.default_rng(0), formula(penalty)
    for size in (1e-3, 1, 1e3):
        w = size * rng.standard_normal(D)
        assert penalty(w) - penalty(np.zeros(D)) == pytest.approx(h(f.value(w, np.ones(D))), rel=1e-9)


def test_slopes_bracket_every_secant(penalty):
    rng, (least, greatest) = np.random.default_rng(0), penalty.slopes(D)
    for size in (0, 1e-2, 1, 100):
        z = size * rng.random(D)
        secants = np.array([penalty(z + step) - penalty(z) for step in 0.01 * np.eye(D)]) / 0.01
        assert np.all(secants >= least - 1e-6)
        assert np.all(secants <= greatest + 1e-6)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("family", MODELS)
def test_every_gap_can_be_rechecked(any_penalty, family, options, store):
    # On few rows, a concave penalty would soon separate the classes.
    n, grid = (5 * N, {"lambda_min_ratio": 0.3}) if any_penalty.is_concave else (N, {})
    X, y = regression(n, D, family=family, density=0.4 if store is sp.csc_array else 1)
    certified_path(store(X), y, any_penalty, n_lambdas=7, every=3, **grid, **example_options(options, n, D, family))


@pytest.mark.parametrize("options", ["plain", "no intercept", "everything"])
@pytest.mark.parametrize("family", MODELS)
def test_the_first_column_enters_at_lambda_max(any_penalty, family, options):
    penalty = any_penalty
    (X, y), options = regression(N, D, family=family), example_options(options, N, D, family)
    top = bg.lambda_max(X, y, penalty, **options)
    at, below = bg.fit_path(X, y, penalty, lambdas=[top, top * (1 - 1e-4)], tol=1e-11, **options)
    penalised = options.get("penalty_factor", np.ones(D)) > 0
    assert not at.coef[..., penalised].any()
    assert below.coef[..., penalised].any()
    assert bg.fit_path(X, y, penalty, n_lambdas=1, **options).lambdas[0] == top


@pytest.mark.parametrize("family", MODELS)
def test_a_loose_gap_still_bounds_the_excess(penalty, family):
    X, y = regression(N, D, family=family, shared=0.9)
    loose = certified_path(X, y, penalty, family=family, n_lambdas=5, tol=0.1)
    tight = bg.fit_path(X, y, penalty, family=family, lambdas=loose.lambdas, tol=1e-10)
    oracle = Oracle(X, y, penalty, family=family)
    for rough, best in zip(loose, tight, strict=True):
        assert oracle.objective(rough) - oracle.objective(best) <= rough.gap + 1e-13


def test_a_copy_gives_the_same_path(any_penalty):
    penalty = any_penalty
    X, y = regression(N, D)
    twin = copy.deepcopy(penalty)
    assert repr(twin) == repr(penalty)
    assert_same_path(bg.fit_path(X, y, twin, n_lambdas=5), bg.fit_path(X, y, penalty, n_lambdas=5), 0)


@pytest.mark.parametrize("family", MODELS)
def test_an_unreachable_tolerance_returns_the_gap_reached(penalty, family):
    X, y = regression(N, D, family=family)
    with pytest.warns(bg.ConvergenceWarning, match="stalled"):
        last = bg.fit_path(X, y, penalty, family=family, n_lambdas=3, lambda_min_ratio=0.1, tol=1e-30)[-1]
    assert 1e-30 < last.gap < 1e-9
    Oracle(X, y, penalty, family=family).check(last)


def test_constant_and_repeated_columns(any_penalty, store):
    penalty = any_penalty
    X, y = regression(N, D)
    X[:, 20:40], X[:, 40:] = X[:, :20], -3 * X[:, :20]
    X[:, :2] = [0, 0.1]
    path = certified_path(store(X), y, penalty, every=5)
    sizes = np.abs(path.coef.toarray())
    assert not sizes[:, :2].any()
    assert sizes[sizes > 0].min() > 1e-9
    assert_same_path(bg.fit_path(store(X), y, penalty, n_lambdas=20), path, 0)


@pytest.mark.parametrize("shape", [(20, 1), (2, 9), (16, 16)], ids=str)
@pytest.mark.parametrize("name", ALL_PENALTIES)
def test_small_and_square_shapes(name, shape):
    path = certified_path(*regression(*shape), example_penalty(name, shape[1]), n_lambdas=6, every=3)
    assert path.coef.shape == (len(path), shape[1])


@pytest.mark.parametrize("name", ALL_PENALTIES)
def test_a_penalty_and_its_copies_cannot_be_changed(name):
    made = example_penalty(name, 12)
    for penalty in (made, copy.deepcopy(made)):
        for parameter, value in (penalty.parameters() or {"anything": 1}).items():
            with pytest.raises(AttributeError, match="cannot be changed"):
                setattr(penalty, parameter, value)
            if isinstance(value, np.ndarray):
                with pytest.raises(ValueError, match="read-only"):
                    value[0] = 1
