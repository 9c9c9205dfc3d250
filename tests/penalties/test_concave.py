"""MCP and SCAD. `test_contract` rechecks their gaps and stationarity with every family and option."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bgpath as bg
from bgpath import theory
from bgpath.estimators import PathRegressor, PathRegressorCV
from tests.campaign import coverage
from tests.penalties.concave_cases import CASES, FILE
from tests.support.catalogue import STORAGES, example_options, regression
from tests.support.folds import fitted_folds
from tests.support.formulas import formula
from tests.support.oracles import Oracle, assert_same_path, certified_path, certify, coefficients
from tests.support.routes import always_screening

both = pytest.mark.parametrize("penalty", [bg.MCP(), bg.SCAD()], ids=repr)


def _orthonormal(n, d):
    X = np.random.default_rng(0).standard_normal((n, d))
    return np.sqrt(n) * np.linalg.qr(X - X.mean(axis=0))[0]


def _threshold(penalty, z, lam):
    """The minimiser of (z - w)^2 / 2 plus the penalty, for z >= 0."""
    gamma, soft = penalty.gamma, np.maximum(z - lam, 0)
    if isinstance(penalty, bg.MCP):
        return np.where(z <= gamma * lam, soft / (1 - 1 / gamma), z)
    return np.select([z <= 2 * lam, z <= gamma * lam], [soft, ((gamma - 1) * z - gamma * lam) / (gamma - 2)], z)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from([bg.MCP, bg.SCAD]), st.floats(0.01, 20), st.floats(0.05, 3))
def test_orthogonal_columns_are_thresholded(kind, excess, lam):
    penalty = kind(excess + (1 if kind is bg.MCP else 2))
    X, z, factor = _orthonormal(40, 25), np.linspace(-6, 6, 25), np.tile([1, 0.5, 2, 1, 0], 5)
    model = bg.fit(X, X @ z + 1, penalty, lam=lam, penalty_factor=factor)
    np.testing.assert_allclose(model.coef, np.sign(z) * _threshold(penalty, np.abs(z), lam * factor), atol=1e-7)


@both
def test_a_coefficient_exactly_on_a_knot_is_proved(penalty):
    X = _orthonormal(20, 4)
    certified_path(X, X @ [penalty.gamma, 2, 1, 5] + _orthonormal(20, 5)[:, 4], penalty, lambdas=[1.0])


@both
def test_grouped_outputs_threshold_each_norm(penalty):
    X, Z = _orthonormal(40, 12), np.random.default_rng(1).standard_normal((3, 12)) * np.linspace(0.1, 3, 12)
    model, norms = bg.fit(X, X @ Z.T, penalty, family="multigaussian", lam=0.8), np.linalg.norm(Z, axis=0)
    np.testing.assert_allclose(model.coef, Z * _threshold(penalty, norms, 0.8) / norms, atol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_the_path_is_that_of_other_packages(name):
    case, expected = CASES[name], np.array(json.loads(FILE.read_text())[name])
    options = {"family": case.family, "penalty_factor": case.factor, "standardize": case.peer == "grpreg"}
    path = bg.fit_path(case.X, case.y, case.penalty, lambdas=case.lambdas, tol=1e-10, **options)
    np.testing.assert_allclose(np.c_[path.intercept, coefficients(path)], expected, atol=1e-6)


@both
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("tol", [1e-2, 1e-7])
def test_the_gap_bounds_the_convex_steps_excess(penalty, family, tol):
    X, y = regression(120, 15, family=family, shared=0.7)
    model = bg.fit_path(X, y, penalty, family=family, n_lambdas=2, lambda_min_ratio=0.04, tol=tol)[-1]
    weights = Oracle(X, y, penalty, family=family).step_weights(model)[0]
    assert weights.min() == 0
    step = Oracle(X, y, family=family, penalty_factor=weights)
    assert step.objective(model) - step.optimum(model.lam) <= model.gap + 1e-7  # which is CVXPY's accuracy


@both
def test_the_value_and_tau_match_the_formula(penalty):
    w = np.linspace(-5, 5, 21)
    assert penalty(w) == pytest.approx(formula(penalty).f.value(w, np.ones(21)))
    X, y = regression(60, 20)
    options = example_options("factors", 60, 20)
    oracle = Oracle(X, y, penalty, **options)
    for relax in (0, 0.5):
        path = bg.fit_path(X, y, penalty, lambdas=[1, 0.3, 0.05, 0], relax=relax, **options)
        np.testing.assert_allclose(path.tau, [oracle.tau(model) for model in path], atol=1e-9)
        assert path.stationarity[:3].max() < 1e-5
        assert np.isnan(path.stationarity[3])


def test_a_huge_gamma_gives_the_lasso():
    X, y = regression(60, 100)
    assert_same_path(bg.fit_path(X, y, bg.MCP(1e10), n_lambdas=10), bg.fit_path(X, y, n_lambdas=10))


@both
def test_units_and_the_order_of_columns_do_not_matter(penalty):
    X, y = regression(60, 150, shared=0.6)
    path = certified_path(X, y, penalty, n_lambdas=40, every=8)
    order = np.random.default_rng(0).permutation(150)
    other = bg.fit_path(X[:, order] * 1e3, y * 1e-4, penalty, n_lambdas=40)
    np.testing.assert_allclose(coefficients(other) * 1e7, coefficients(path)[:, order], atol=1e-6)
    doubled = bg.fit_path(X, y, penalty, lambdas=path.lambdas / 2, penalty_factor=2)
    np.testing.assert_allclose(coefficients(doubled), coefficients(path), atol=1e-6)


@pytest.mark.parametrize("storage", STORAGES)
def test_a_screened_path_is_the_same_on_every_storage(storage, tmp_path):
    X, y = regression(60, 400, shared=0.5)
    grid = {"n_lambdas": 30, "lambda_min_ratio": 0.05}
    with always_screening():
        path = bg.fit_path(STORAGES[storage](X, tmp_path), y, bg.MCP(), **grid)
    certify(path, X, y, bg.MCP(), every=6)
    assert_same_path(path, bg.fit_path(X, y, bg.MCP(), **grid))


def test_the_fixed_point_takes_few_rounds_and_a_batch_shares_its_scan():
    X, y, _ = bg.simulate(150, 8000, correlation=0.7)
    path = certified_path(X, y, bg.MCP(), n_lambdas=100, every=25)
    assert path.work.rounds < 8 * len(path)
    assert path.work.scans < len(path) / 3


@both
@pytest.mark.parametrize(("d", "route"), [(30, coverage.GRAM_ROOT), (110, coverage.GRAM_HESSIAN)])
def test_tall_data_are_solved_on_the_gram_matrix(penalty, d, route):
    with coverage.fast_paths() as reached:
        path = certified_path(*regression(1200, d), penalty, every=4)
    assert route in reached
    assert path.work.passes < 4


def test_dependent_columns_of_tall_data_are_left_to_x():
    X, y = regression(1200, 30)
    X[:, 0] = X[:, 1] - X[:, 2]
    certified_path(X, y, bg.MCP(), every=4)


def test_a_criterion_never_chooses_the_separated_model():
    X, y, _ = bg.simulate(80, 300, support=3, snr=10, family="binomial", seed=2)
    path = bg.fit_path(X, y, bg.MCP(), family="binomial")
    assert path.stop_reason == "separation"
    with pytest.warns(bg.SelectionWarning, match="separation"):
        model = path.best("aic")
    assert model.lam == path.lambdas[path.criterion("aic")[:-1].argmin()]


def test_complete_separation_ends_a_default_grid_and_is_warned_of_on_any_other():
    X, y = regression(40, 100, family="binomial")
    path = certified_path(X, y, bg.MCP(), family="binomial")
    oracle = Oracle(X, y, bg.MCP(), family="binomial")
    assert path.stop_reason == "separation"
    assert [oracle.diverges(model) for model in path] == [False] * (len(path) - 1) + [True]
    with pytest.warns(bg.ConvergenceWarning, match="separation"):
        model = bg.fit(X, y, bg.MCP(), family="binomial", lam=path.lambdas[-1] / 10)
    oracle.check(model)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_separation_of_some_rows_is_flagged(family):
    X, y = regression(200, 5, family=family, support=1)
    X[:, 0] = (y == 0) & (np.arange(200) % 2 == 0)
    with pytest.warns(bg.ConvergenceWarning) as caught:
        path = bg.fit_path(X, y, bg.MCP(), family=family, lambda_min_ratio=1e-4)
    assert "separation" in str(caught[0].message)
    assert path.stop_reason == "separation"
    assert path.converged.tolist() == [True] * (len(path) - 1) + [False]
    Oracle(X, y, bg.MCP(), family=family).check(path[-1])
    assert certified_path(X, y, bg.MCP(), family=family, lower=-5).stop_reason == "grid"


@pytest.mark.parametrize("shape", [(60, 100), (400, 12)], ids=str)
def test_each_fold_is_proved_and_is_the_fit_on_its_rows(shape):
    X, y = regression(*shape)
    with fitted_folds() as folds:
        cv = bg.cross_validate(X, y, [bg.MCP(), bg.L1()], folds=3, n_lambdas=15).candidates[0]
    assert cv.converged.all()
    assert cv.path.stationarity.shape == cv.lambdas.shape
    fold = folds[0]
    oracle = Oracle(X, y, bg.MCP(), sample_weight=fold.weights)
    assert all(oracle.gap(model) <= model.gap + 1e-11 for model in fold.solutions)
    rows = fold.weights > 0
    alone = bg.fit_path(X[rows], y[rows], bg.MCP(), lambdas=[model.lam for model in fold.solutions])
    np.testing.assert_allclose([model.coef[0] for model in fold.solutions], coefficients(alone), atol=1e-6)


@both
def test_every_way_of_choosing_finds_the_true_features_unshrunk(penalty):
    X, y, truth = bg.simulate(200, 300, support=4, snr=50)
    support = np.flatnonzero(truth)
    path = bg.fit_path(X, y, penalty, max_features=30)
    np.testing.assert_array_equal(path.degrees_of_freedom, path.n_nonzero)
    best = path.best("ebic")
    np.testing.assert_array_equal(best.support, support)
    np.testing.assert_allclose(best.coef[support], np.linalg.lstsq(np.c_[X[:, support], np.ones(200)], y)[0][:-1])
    np.testing.assert_array_equal(bg.fit(X, y, penalty, k=4).support, support)
    np.testing.assert_array_equal(PathRegressorCV(penalty, cv=3).fit(X, y).solution_.support, support)
    np.testing.assert_array_equal(bg.stability_selection(X, y, penalty, n_subsamples=10).support, support)
    np.testing.assert_allclose(PathRegressor(penalty, lam=best.lam).fit(X, y).coef_, best.coef, atol=1e-8)
    np.testing.assert_allclose(bg.fit(X, y, penalty, lam=best.lam, start=path[1]).coef, best.coef, atol=1e-8)
    assert_same_path(bg.fit_paths(X, np.c_[-y, y], penalty, max_features=30)[1], path)


def test_results_keep_their_stationarity(tmp_path):
    X, y = regression(40, 20)
    path = bg.fit_path(X, y, bg.SCAD(), n_lambdas=5)
    path.save(tmp_path / "path.npz")
    path[2].save(tmp_path / "model.npz")
    np.testing.assert_array_equal(bg.load(tmp_path / "path.npz").table().stationarity, path.stationarity)
    assert bg.load(tmp_path / "model.npz").stationarity == path.head(3).stationarity[-1]
    assert np.isnan(path.at(path.lambdas[1:3].mean()).stationarity)
    assert bg.fit(X, y, lam=0.1).stationarity is None


@pytest.mark.parametrize(("kind", "gamma"), [(bg.MCP, 1), (bg.SCAD, 2), (bg.MCP, np.inf), (bg.SCAD, "3")])
def test_a_bad_gamma_is_named(kind, gamma):
    with pytest.raises(bg.InputError, match=f"{kind.__name__}'s gamma must be"):
        kind(gamma)


@pytest.mark.parametrize(
    "use",
    [
        lambda X, y: bg.fit(X, y, bg.MCP(), tau=1),
        lambda X, y: bg.fit(X, y, bg.MCP(), lam="theory", sigma=1),
        lambda X, y: bg.Composed.power(bg.MCP(), 2),
        lambda X, y: theory.kkt_report(X, y, np.zeros(5), bg.MCP(), lam=1, intercept=0),
    ],
)
def test_what_needs_convexity_is_refused(use):
    with pytest.raises(bg.InputError, match=r"convex penalty.*MCP"):
        use(*regression(20, 5))
