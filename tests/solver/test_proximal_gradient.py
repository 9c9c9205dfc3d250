"""SLOPE's proximal gradient steps may change the time taken, but never the answer."""

import numpy as np
import pytest
from scipy.optimize import isotonic_regression

import bgpath as bg
from bgpath._solver.subproblem import workspace
from bgpath._solver.subproblem.proximal_gradient import LEADING
from bgpath.interfaces.penalty_kernels import Limits
from bgpath.penalties.slope import proximal
from tests.campaign import coverage
from tests.support.catalogue import example_options, regression
from tests.support.oracles import certified_path, coefficients

N, D = 130, 500
SLOPE = bg.SortedL1.bh(D)
GRID = {"n_lambdas": 15, "lambda_min_ratio": 0.02}


def _by_sweeps(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch, coverage.fast_paths() as reached:
        patch.setattr(workspace, "FEWEST_MOVABLE", np.inf)
        path = bg.fit_path(*arguments, **options)
    assert coverage.PROXIMAL not in reached
    return path


@pytest.mark.parametrize("options", ["plain", "no intercept", "unscaled", "weights", "factors"])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox"])
def test_it_equals_the_solve_by_sweeps(family, options, store, monkeypatch):
    X, y = regression(N, D, family=family, support=60, shared=0.1, density=0.2)
    options = example_options(options, N, D, family) | GRID | {"tol": 1e-9}
    with coverage.fast_paths() as reached:
        path = certified_path(store(X), y, SLOPE, every=5, **options)
    assert coverage.PROXIMAL in reached
    expected = coefficients(_by_sweeps(monkeypatch, store(X), y, SLOPE, **options))
    np.testing.assert_allclose(coefficients(path), expected, atol=1e-3 * np.abs(expected).max())


def test_it_saves_rounds_and_leaves_exact_ties(monkeypatch):
    X, y = regression(N, D, support=60, shared=0)
    path, expected = (
        certified_path(X, y, SLOPE, n_lambdas=60, every=10),
        _by_sweeps(monkeypatch, X, y, SLOPE, n_lambdas=60),
    )
    assert path.work.rounds < 0.7 * expected.work.rounds
    assert LEADING < len(path[-1].clusters()) == pytest.approx(len(expected[-1].clusters()), rel=0.05)


@pytest.mark.parametrize("trouble", ["near copies", "mixed units", "below its precision"])
def test_sweeps_take_over_where_it_cannot_converge(trouble):
    X, y = regression(N, D, support=60, shared=0.999 if trouble == "near copies" else 0.1)
    options = {"tol": 1e-12} if trouble == "below its precision" else {"standardize": trouble != "mixed units"}
    with coverage.fast_paths() as reached:
        certified_path(X * np.geomspace(1, 30, D), y, SLOPE, every=4, n_lambdas=12, lambda_min_ratio=1e-3, **options)
    assert coverage.PROXIMAL in reached


def test_a_dependent_unpenalised_column_stays_at_zero():
    X, y = regression(N, D, support=60)
    X[:, 1] = X[:, 0] + 1e-11 * X[:, 2]
    with coverage.fast_paths() as reached, pytest.warns(bg.CollinearityWarning):
        path = bg.fit_path(X, y, SLOPE, penalty_factor=1.0 * (np.arange(D) > 1), **GRID)
    assert coverage.PROXIMAL in reached
    assert path.converged.all()
    assert path.coef[:, [1]].nnz == 0


@pytest.mark.parametrize("options", [{"lower": 0}, {"family": "multinomial"}], ids=["bounds", "outputs"])
def test_it_is_only_for_one_output_without_bounds(options):
    X, y = regression(N, D, family=options.get("family", "gaussian"), support=60)
    with coverage.fast_paths() as reached:
        certified_path(X, y, SLOPE, every=5, n_lambdas=5, lambda_min_ratio=0.2, **options)
    assert coverage.PROXIMAL not in reached


@pytest.mark.parametrize("spread", ["even", "heavy tails", "few values", "one outlier"])
def test_the_proximal_map_and_its_derivative(spread):
    rng = np.random.default_rng(0)
    factor, direction = rng.uniform(0.5, 2, D), rng.standard_normal(D)
    sizes = {
        "even": rng.uniform(0, 8, D),
        "heavy tails": np.exp(4 * rng.standard_normal(D)),
        "few values": rng.choice([1.0, 4.0, 5.0], D),
        "one outlier": np.append(1e12, rng.uniform(0, 8, D - 1)),  # all the others share a bucket
    }[spread]
    point = sizes / factor * rng.choice([-1, 1], D)
    variables = np.arange(D)
    kernels = SLOPE.bind(variables, 0 * variables, Limits(factor, np.full(D, -np.inf), np.full(D, np.inf)))
    assert proximal.list_near_support(kernels, rng.standard_normal(D), np.zeros(D), variables, 1.0, 0 * variables) == D
    mapped, image = point.copy(), np.empty(D)
    n_clusters = proximal.shrink(kernels, D, 1.0, mapped, direction, image)

    order = np.argsort(-sizes)
    expected = np.empty(D)
    expected[order] = isotonic_regression(sizes[order] - SLOPE.weights, increasing=False).x.clip(0)
    np.testing.assert_allclose(mapped, np.sign(point) * expected / factor, rtol=1e-12)
    assert n_clusters == len(np.unique(expected[expected > 0]))
    same_cluster = (expected[:, None] == expected) & (expected > 0)
    signed_factor = np.sign(point) * factor
    means = same_cluster @ (signed_factor * direction) / same_cluster.sum(axis=1).clip(1)
    np.testing.assert_allclose(image, means / signed_factor, atol=1e-12)
