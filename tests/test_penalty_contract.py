"""What every exported penalty must do."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp

import bgpath as bg
from tests.catalogue import OPTIONS, PENALTIES, example_options, example_penalty, regression
from tests.formulas import formula
from tests.oracles import Oracle, assert_same_path, certified_path

N, D = 30, 60


@pytest.fixture(params=PENALTIES)
def penalty(request):
    return example_penalty(request.param, D)


def test_value_matches_its_formula(penalty):
    rng = np.random.default_rng(0)
    for size in (1e-3, 1, 1e3):
        w = size * rng.standard_normal(D)
        assert penalty(w) - penalty(np.zeros(D)) == pytest.approx(formula(penalty).value(w, np.ones(D)), rel=1e-9)


def test_slopes_bracket_every_secant(penalty):
    rng, (least, greatest) = np.random.default_rng(0), penalty.slopes(D)
    for size in (0, 1e-2, 1, 100):
        z = size * rng.random(D)
        secants = np.array([penalty(z + step) - penalty(z) for step in 0.01 * np.eye(D)]) / 0.01
        assert np.all(secants >= least - 1e-6)
        assert np.all(secants <= greatest + 1e-6)


@pytest.mark.parametrize("options", OPTIONS)
def test_every_gap_can_be_rechecked(penalty, options, store):
    X, y = regression(N, D, density=0.2 if store is sp.csc_array else 1)
    certified_path(store(X), y, penalty, every=4, **example_options(options, N, D))


@pytest.mark.parametrize("options", OPTIONS)
def test_the_first_column_enters_at_lambda_max(penalty, options):
    (X, y), options = regression(N, D), example_options(options, N, D)
    top = bg.lambda_max(X, y, penalty, **options)
    at, below = bg.fit_path(X, y, penalty, lambdas=[top, top * (1 - 1e-5)], tol=1e-13, **options)
    penalised = options.get("penalty_factor", np.ones(D)) > 0
    assert not at.coef[penalised].any()
    assert below.coef[penalised].any()
    assert bg.fit_path(X, y, penalty, n_lambdas=2, **options).lambdas[0] == top


def test_a_loose_gap_still_bounds_the_excess(penalty):
    X, y = regression(N, D, shared=0.9)
    loose = certified_path(X, y, penalty, n_lambdas=8, tol=0.1)
    tight = certified_path(X, y, penalty, lambdas=loose.lambdas, tol=1e-12)
    oracle = Oracle(X, y, penalty)
    for rough, best in zip(loose, tight, strict=True):
        assert oracle.objective(rough) - oracle.objective(best) <= rough.gap + 1e-13


def test_a_copy_gives_the_same_path(penalty):
    X, y = regression(N, D)
    twin = copy.deepcopy(penalty)
    assert repr(twin) == repr(penalty)
    assert_same_path(bg.fit_path(X, y, twin, n_lambdas=5), bg.fit_path(X, y, penalty, n_lambdas=5), 0)
