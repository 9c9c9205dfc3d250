"""Each way to take a Newton step is taken where it suits, saves work, and leaves the answer as it was."""

import numpy as np
import pytest

import bgpath as bg
from bgpath._solver.subproblem import runner, workspace
from bgpath._solver.subproblem.approximate import NO_REFERENCE
from bgpath._solver.subproblem.deflation import NO_RADIAL_SPACE
from tests.campaign.coverage import APPROXIMATE, DEFLATION, fast_paths
from tests.support.catalogue import example_options, regression
from tests.support.oracles import certified_path, coefficients

GROUPS = np.arange(1500) // 5
GRID = {"n_lambdas": 30, "lambda_min_ratio": 0.02}


def assert_near(path, expected):
    """Both are within 1e-7 of the optimum, which leaves this much room in the coefficients."""
    difference = np.abs(coefficients(path) - coefficients(expected)).max()
    assert difference < 2e-3 * np.abs(coefficients(expected)).max()


@pytest.mark.parametrize(
    ("family", "penalty", "n", "d"),
    [
        ("gaussian", bg.SparseGroup(GROUPS, 0), 150, 1500),
        ("gaussian", bg.SparseGroup(GROUPS, 0.1), 150, 1500),
        ("poisson", bg.SparseGroup(GROUPS, 0), 150, 1500),
        ("multigaussian", bg.L1(), 80, 600),
        (bg.Multinomial(grouped=True), bg.L1(), 100, 600),
    ],
)
def test_deflation_halves_the_iterations_of_many_small_blocks(family, penalty, n, d, monkeypatch):
    X, y = regression(n, d, family=family, support=60, shared=0.6)
    with fast_paths() as reached:
        path = certified_path(X, y, penalty, family=family, every=10, **GRID)
    assert DEFLATION in reached

    monkeypatch.setattr(workspace, "radial_space", lambda *_: NO_RADIAL_SPACE)
    plain = bg.fit_path(X, y, penalty, family=family, **GRID)
    assert path.work.iterations < plain.work.iterations / 2
    assert_near(path, plain)


@pytest.mark.parametrize("options", ["factors", "bounds", "everything"])
def test_deflation_with_unpenalised_columns_and_bounds(options):
    X, y = regression(150, 1500, support=60, shared=0.6)
    with fast_paths() as reached:
        certified_path(X, y, bg.SparseGroup(GROUPS, 0), every=10, **GRID, **example_options(options, 150, 1500))
    has_bounded_unpenalised_columns = options == "everything"  # they might be near copies, which need every digit
    assert (DEFLATION in reached) != has_bounded_unpenalised_columns


def test_deflation_is_compiled_only_once_it_is_wanted(monkeypatch):
    X, y = regression(150, 1500, support=60, shared=0.6)
    asked_for = []
    address = runner.address
    monkeypatch.setattr(runner, "address", lambda *pair: asked_for.append(pair[1]) or address(*pair))
    with fast_paths() as reached:
        bg.fit_path(X, y, bg.SparseGroup(GROUPS, 0), n_lambdas=10, lambda_min_ratio=0.9)
    assert DEFLATION not in reached
    assert runner.solve_with_deflation not in asked_for
    bg.fit_path(X, y, bg.SparseGroup(GROUPS, 0), **GRID)
    assert asked_for.count(runner.solve_with_deflation) == 1


def test_deflation_with_repeated_groups():
    X, y = regression(150, 750, support=60, shared=0.6)
    with fast_paths() as reached:
        certified_path(np.hstack((X, X)), y, bg.SparseGroup(GROUPS, 0), every=10, **GRID)
    assert DEFLATION in reached


@pytest.mark.parametrize("family", ["binomial", "poisson", "cox", "multinomial"])
def test_approximate_rounds_cost_few_more(family, monkeypatch):
    X, y = regression(4000, 80, family=family, support=30)
    with fast_paths() as reached:
        path = certified_path(X, y, family=family, every=10, **GRID)
    assert APPROXIMATE in reached

    monkeypatch.setattr(workspace, "reference_at_zero", lambda *_: NO_REFERENCE)
    plain = bg.fit_path(X, y, family=family, **GRID)
    assert path.work.rounds < 1.3 * plain.work.rounds
    assert_near(path, plain)


def test_columns_that_int16_cannot_hold_cost_only_rounds():
    X, y = regression(4000, 80, family="binomial", support=30)
    X[7] *= 1e6  # every other value of each column then rounds to one code
    with fast_paths() as reached:
        certified_path(X, y, family="binomial", every=5, n_lambdas=30, lambda_min_ratio=1e-6)
    assert APPROXIMATE in reached


def test_a_feature_whose_classes_split_evenly_takes_no_extra_rounds():
    """With four classes, the last of them is at its threshold exactly wherever the other three are in use."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 40))
    y = (X @ rng.standard_normal((40, 4)) / 3 + rng.gumbel(size=(3000, 4))).argmax(axis=1)
    path = certified_path(X, y, family="multinomial", every=20, n_lambdas=60, lambda_min_ratio=1e-3)
    assert ((coefficients(path)[-1] != 0).sum(axis=0) >= 3).sum() > 30
    assert path.work.rounds < 4.2 * 60


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e95, 1e-115), (1e95, 1e115), (1e-95, 1e115)])
def test_deflation_works_as_well_in_extreme_units(x_unit, y_unit):
    X, y = regression(150, 1500, support=60, shared=0.6)
    options = GRID | {"standardize": False}
    plain = bg.fit_path(X, y, bg.SparseGroup(GROUPS, 0), **options)
    scaled = bg.fit_path(X * x_unit, y * y_unit, bg.SparseGroup(GROUPS, 0), **options)
    assert scaled.converged.all()
    assert scaled.work.iterations < 1.5 * plain.work.iterations


@pytest.mark.parametrize("grouped", [False, True])
def test_many_outputs_are_not_deflated(grouped):
    """V would be larger than the columns of X by a factor that grows with the outputs."""
    X, y = regression(150, 300, support=60, shared=0.9)
    classes = y.argsort().argsort() // 15
    penalty = bg.L1() if grouped else bg.SparseGroup(GROUPS[:300], 0)
    with fast_paths() as reached:
        path = bg.fit_path(X, classes, penalty, family=bg.Multinomial(grouped=grouped), **GRID)
    assert path.converged.all()
    assert DEFLATION not in reached
