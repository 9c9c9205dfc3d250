"""A small problem skips the screen, and a null model its solver. Neither may change an answer."""

import numpy as np
import pytest
import scipy.sparse as sp

import bgpath as bg
from bgpath._fitting.spec import FitSpec
from bgpath._solver import null_model
from bgpath._solver.null_model import NullModel
from bgpath._solver.screening import cost_model
from bgpath._solver.working_set import WorkingSet
from tests.support.catalogue import example_options, example_penalty, regression
from tests.support.oracles import assert_same_path, certified_path
from tests.support.routes import always_screening

TIGHT = {"n_lambdas": 15, "lambda_min_ratio": 0.05, "tol": 1e-11}
FAMILIES = ["gaussian", "binomial", "poisson", "multinomial", "multigaussian", "cox"]


def assert_unscreened_equals_screened(X, y, penalty, **options):
    held = certified_path(X, y, penalty, every=5, **options)
    with always_screening():
        screened = bg.fit_path(X, y, penalty, **options)
    assert held.work.scans == 0 < screened.work.scans
    assert_same_path(held, screened, 1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_small_problem_is_never_scanned(store, family):
    X, y = regression(60, 40, family=family, density=0.5)
    assert_unscreened_equals_screened(store(X), y, bg.L1(), family=family, **TIGHT)


@pytest.mark.parametrize("options", ["plain", "everything"])
@pytest.mark.parametrize("name", ["L1", "ElasticNet", "SortedL1", "SparseGroup"])
def test_that_holds_for_any_penalty_and_option(wide, name, options):
    n, d = wide[0].shape
    assert_unscreened_equals_screened(*wide, example_penalty(name, d), **example_options(options, n, d) | TIGHT)


@pytest.mark.parametrize("shape", [(20, 10_000), (3000, 100)])
def test_an_x_with_many_columns_or_bytes_is_not_copied(shape):
    X, y = regression(*shape)
    assert len(FitSpec(X, y, bg.L1()).null().working) == 1


def test_screening_ends_once_few_columns_are_left_out(monkeypatch):
    X, y = regression(400, 700, support=60, family="binomial")
    sizes, add_all = [], WorkingSet.add_all
    monkeypatch.setattr(WorkingSet, "add_all", lambda working: sizes.append(len(working)) or add_all(working))
    options = TIGHT | {"family": "binomial", "n_lambdas": 60}
    path = certified_path(X, y, every=20, **options)
    (size,) = sizes
    assert size > 1
    assert 8 * 400 * (701 - size) <= cost_model.ALWAYS_AFFORDABLE
    with always_screening():
        assert_same_path(path, bg.fit_path(X, y, **options), 1e-4)


def test_a_tall_sparse_table_is_held_whole_as_its_residuals_are_larger():
    rng = np.random.default_rng(0)
    n = 30_000
    levels = rng.integers(30, size=(n, 10)) + 30 * np.arange(10)
    X = sp.csc_array((np.ones(levels.size), (np.repeat(np.arange(n), 10), levels.ravel())))
    y = rng.poisson(np.exp(X[:, :20] @ rng.normal(size=20) / 2))
    options = {"family": "poisson", "n_lambdas": 10, "lambda_min_ratio": 0.3, "tol": 1e-11}
    held = bg.fit_path(X, y, **options)
    with always_screening():
        screened = bg.fit_path(X, y, **options)
    assert held.work.scans == 1 < screened.work.scans  # the one finds lambda_max
    assert_same_path(held, screened, 1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_one_lambda_on_few_columns_needs_no_hidden_steps(family):
    X, y = regression(400, 8, family=family)
    options = {"family": family, "lambdas": [0.02 * bg.lambda_max(X, y, family=family)]}
    path = certified_path(X, y, **options)
    with always_screening():
        assert path.work.rounds < bg.fit_path(X, y, **options).work.rounds


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_null_model_in_closed_form_is_the_solvers(family, weighted, monkeypatch):
    X, y = regression(60, 5, family=family)
    spec = FitSpec(X, y, bg.L1(), family=family, sample_weight=np.arange(60) % 4 if weighted else None)
    closed = NullModel(spec.problem)
    monkeypatch.setattr(null_model, "in_closed_form", lambda *_: None)
    solved = NullModel(spec.problem)
    assert closed.working.n_rounds == 0 < solved.working.n_rounds
    for name in ("objective", "lambda_max", "intercept_curvature"):
        assert getattr(closed, name) == pytest.approx(getattr(solved, name), rel=1e-13)
    assert 0.9 * solved.solution.gap[0] <= closed.solution.gap[0] < 1e-13 * closed.objective


@pytest.mark.parametrize(
    "options",
    [{"family": "binomial", "offset": np.geomspace(0.1, 3, 60)}, {"tol": 1e-14}, {"penalty_factor": [0, 1, 1, 1, 1]}],
    ids=["inexact intercept", "tolerance near rounding", "unpenalised column"],
)
def test_otherwise_the_solver_fits_it(options):
    X, y = regression(60, 5, family=options.get("family", "gaussian"))
    assert NullModel(FitSpec(X, y, bg.L1(), **options).problem).working.n_rounds > 0


@pytest.mark.usefixtures("screened")
def test_grouped_outputs_read_a_column_once_for_its_exact_gradients():
    X, y = regression(40, 300, family="multigaussian")
    null = FitSpec(sp.csc_array(X), y, bg.L1(), family="multigaussian").null()
    before = null.problem.counter.passes
    null.screen.exact(np.arange(300), null.residual[None])
    assert null.problem.counter.passes - before == pytest.approx(1)
