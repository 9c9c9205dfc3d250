"""The adaptive lasso. `penalties/test_contract` rechecks its gaps with every family and option."""

import numpy as np
import pandas as pd
import pytest

import bgpath as bg
from bgpath import theory
from bgpath.estimators import PathClassifierCV, PathRegressor
from tests.support.catalogue import MODELS, STORAGES, example_options, regression
from tests.support.folds import fitted_folds
from tests.support.oracles import Oracle, assert_same_path, certified_path, coefficients

pytestmark = pytest.mark.filterwarnings("ignore:.*lambda_min_ratio ends the grid")
GRID = {"n_lambdas": 8, "lambda_min_ratio": 0.01}


@pytest.mark.parametrize("power", [0.5, 1, 2])
def test_orthogonal_columns_follow_zous_closed_form(power):
    X = np.random.default_rng(0).standard_normal((30, 8))
    X, z = np.sqrt(30) * np.linalg.qr(X - X.mean(axis=0))[0], np.linspace(-3, 4, 8) + 0.25
    model = bg.fit(5 * X, X @ z, bg.Adaptive(power, pilot=z), lam=0.4)
    expected = np.sign(z) * np.maximum(np.abs(z) - 0.4 * (np.abs(z).max() / np.abs(z)) ** power, 0)
    np.testing.assert_allclose(5 * model.coef, expected, atol=1e-9)


@pytest.mark.parametrize("pilot", [None, bg.ElasticNet(0), bg.MCP(), bg.Adaptive()], ids=repr)
def test_it_is_the_lasso_with_the_weights_that_it_keeps(pilot, tmp_path):
    X, y = regression(60, 40)
    options = example_options("everything", 60, 40)
    path = certified_path(X, y, bg.Adaptive(2, pilot), **GRID, **options)
    assert path.adaptive_weights.min() == 1
    assert path.lambdas[0] == bg.lambda_max(X, y, bg.Adaptive(2, pilot), **options)
    path[3].save(tmp_path / "model.npz")
    options["penalty_factor"] = options["penalty_factor"] * bg.load(tmp_path / "model.npz").adaptive_weights
    assert_same_path(path, bg.fit_path(X, y, **GRID, **options))


def test_the_default_pilot_is_the_cross_validated_lasso():
    X, y = regression(80, 200)
    sizes = np.abs(bg.cross_validate(X, y, folds=5, n_lambdas=30).best("min").coef) * X.std(axis=0)
    np.testing.assert_allclose(1 / bg.fit(X, y, bg.Adaptive(), lam=1).adaptive_weights, sizes / sizes.max(), atol=1e-6)


def test_given_coefficients_go_by_name():
    X, y = regression(40, 4)
    frame = pd.DataFrame(X, columns=list("abcd"))
    weights = bg.fit(frame, y, bg.Adaptive(pilot={"d": 1 / X[:, 3].std(), "a": -4 / X[:, 0].std()}), lam=1)
    np.testing.assert_allclose(weights.adaptive_weights, [1, np.inf, np.inf, 4])
    earlier = bg.fit(frame[list("dcba")], y, lam=0.01)
    by_name = bg.fit_path(frame, y, bg.Adaptive(pilot=earlier), **GRID)
    assert_same_path(by_name, bg.fit_path(X, y, bg.Adaptive(pilot=earlier.coef[::-1]), **GRID))


def _noise_scores(make_penalty):
    """For several draws of pure noise, the least cross-validated error over the null model's."""
    ratios = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, y = rng.standard_normal((60, 300)), rng.standard_normal(60)
        folds, penalty = np.arange(60) % 4, make_penalty(X, y)
        null_error = np.mean([(y[folds == k] - y[folds != k].mean()) ** 2 for k in range(4)])
        ratios.append(bg.cross_validate(X, y, penalty, folds=folds, **GRID).mean.min() / null_error)
    return np.array(ratios)


@pytest.mark.parametrize("pilot", [None, bg.ElasticNet(0)], ids=repr)
def test_on_pure_noise_cross_validation_finds_nothing(pilot):
    assert _noise_scores(lambda X, y: bg.Adaptive(pilot=pilot)).mean() > 0.95

    def after_seeing_every_row(X, y):
        weights = bg.fit(X, y, bg.Adaptive(pilot=pilot), lam=1).adaptive_weights
        return bg.Adaptive(pilot=1 / weights / X.std(axis=0))

    assert _noise_scores(after_seeing_every_row).mean() < 0.9


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("shape", [(90, 120), (300, 10)], ids=str)
def test_each_fold_is_the_fit_on_its_training_rows_alone(family, shape):
    X, y = regression(*shape, family=family)
    with fitted_folds() as folds:
        cv = bg.cross_validate(X, y, bg.Adaptive(), family=family, folds=2, **GRID)
    for fold in folds:
        rows = fold.weights > 0
        alone = bg.fit_path(X[rows], y[rows], bg.Adaptive(), family=family, lambdas=cv.lambdas)
        np.testing.assert_allclose(1 / fold.solutions[0].adaptive_weights, 1 / alone.adaptive_weights, atol=2e-3)
        oracle = Oracle(X, y, bg.Adaptive(), family=family, sample_weight=fold.weights)
        assert oracle.gap(fold.solutions[-1]) <= 1.001 * fold.solutions[-1].gap + 1e-11
        assert 0.5 < alone.lambdas[0] / bg.lambda_max(X[rows], y[rows], bg.Adaptive(), family=family) < 2


def test_a_comparison_gives_each_penalty_its_own_curve():
    X, y = regression(200, 20)
    penalties = [bg.Adaptive(), bg.L1(), bg.Adaptive(2, bg.ElasticNet(0))]
    together = bg.cross_validate(X, y, penalties, folds=3, n_lambdas=12).candidates
    for penalty, cv in zip(penalties, together, strict=True):
        np.testing.assert_allclose(cv.mean, bg.cross_validate(X, y, penalty, folds=3, n_lambdas=12).mean, rtol=1e-6)
        assert cv.path.penalty == repr(penalty)


@pytest.mark.parametrize("storage", ["CSC", "memory map", "streamed from disk", "Dask"])
def test_every_storage_gives_the_same_fits(storage, tmp_path):
    X, y = regression(50, 30)
    stored = STORAGES[storage](X, tmp_path)
    cv, expected = (bg.cross_validate(each, y, bg.Adaptive(), folds=2, **GRID) for each in (stored, X))
    np.testing.assert_allclose(cv.fold_scores, expected.fold_scores, rtol=1e-6)
    assert_same_path(bg.fit_paths(stored, np.c_[X[:, 0] - y, y], bg.Adaptive(), **GRID)[1], expected.path)


def test_each_subsample_has_a_pilot_of_its_own():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 300))
    result = bg.stability_selection(X, 3 * X[:, 0] + rng.standard_normal(80), bg.Adaptive(), n_subsamples=10)
    assert result.support.tolist() == [0]
    assert result.n_candidates == 300


def test_targets_criteria_and_estimators():
    X, y, truth = bg.simulate(200, 300, support=4, snr=20)
    support, penalty = np.flatnonzero(truth), bg.Adaptive()
    path = bg.fit_path(X, y, penalty)
    np.testing.assert_array_equal(path.best("ebic").support, support)
    np.testing.assert_array_equal(bg.fit(X, y, penalty, k=4, relax=1).support, support)
    np.testing.assert_allclose(bg.fit(X, y, penalty, tau=path.tau[20]).coef, coefficients(path)[20], atol=1e-5)
    np.testing.assert_allclose(PathRegressor(penalty, lam=path.lambdas[9]).fit(X, y).coef_, path[9].coef, atol=1e-6)
    assert PathClassifierCV(penalty, cv=3).fit(X, y > 0).score(X, y > 0) > 0.8
    assert theory.kkt_report(X, y, path[20], penalty).gap < 1e-7


def test_a_constant_y_gives_the_null_model():
    with pytest.warns(bg.NullModelWarning, match="y is constant"):
        assert not bg.fit_path(regression(20, 5)[0], np.ones(20), bg.Adaptive()).n_nonzero.any()


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda X, y: bg.Adaptive(0), "power must be above 0"),
        (lambda X, y: bg.Adaptive(np.nan), "power must be above 0"),
        (lambda X, y: bg.Adaptive(pilot="ridge"), "pilot must be a penalty"),
        (lambda X, y: bg.Adaptive(pilot=[1, np.nan]), "pilot.*column 1"),
        (lambda X, y: bg.Adaptive(pilot=[0, 0]), "only coefficients of zero"),
        (lambda X, y: bg.fit_path(X, y, bg.Adaptive(pilot=[1, 2])), "2 coefficients, but there are 5 columns"),
        (lambda X, y: bg.Adaptive()(np.ones(5)), "no weights until its pilot is fitted"),
        (lambda X, y: bg.Composed.power(bg.Adaptive(), 2), "does not depend on the data"),
        (lambda X, y: bg.fit(X, y, bg.Adaptive(), lam="theory", sigma=1), "does not depend on the data"),
    ],
)
def test_refusals_name_the_cause(use, message):
    with pytest.raises(bg.InputError, match=message):
        use(*regression(20, 5))
