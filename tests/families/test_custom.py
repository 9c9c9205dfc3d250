"""Users' families from a scalar loss: their fits, their certificates, and the checks of their functions."""

import copy
import dataclasses

import cloudpickle
import numpy as np
import pytest

import bgpath as bg
from bgpath.theory import kkt_report
from tests.support.catalogue import example_options, regression
from tests.support.custom import TWINS, custom
from tests.support.oracles import Oracle, assert_same_path, certified_path

TIGHT = {"n_lambdas": 6, "lambda_min_ratio": 0.05, "tol": 1e-11}
twins = pytest.mark.parametrize("name", TWINS)


@twins
@pytest.mark.parametrize("options", ["plain", "no intercept", "everything"])
def test_the_same_model_as_the_built_in_family(name, options, store):
    (X, y), options = regression(60, 30, family=name), example_options(options, 60, 30) | TIGHT
    path = certified_path(store(X), y, family=custom(name), **options)
    expected = bg.fit_path(X, y, family=TWINS[name], **options)
    assert_same_path(path, expected, 1e-5)
    assert path.null_deviance == pytest.approx(expected.null_deviance, rel=1e-12)


@twins
@pytest.mark.parametrize("change", [1e-4, 1e-2, 0.2])
def test_the_gap_of_any_point_is_at_least_the_exact_one(name, change):
    X, y = regression(60, 10, family=name)
    model = bg.fit(X, y, lam=0.03, family=custom(name))
    moved = dataclasses.replace(model, coef=model.coef * (1 + change), gap=0.0)
    oracle = Oracle(X, y, family=custom(name))
    assert min(oracle.gap(moved), oracle.objective(moved)) <= kkt_report(X, y, moved).gap * (1 + 1e-9)


@pytest.mark.parametrize("name", ["poisson", "gamma"])
def test_it_predicts_cross_validates_and_relaxes(name):
    X, y = regression(60, 10, family=name)
    options = {"folds": np.arange(60) % 3, "relax": 1, "lambdas": [0.2, 0.05], "tol": 1e-11}
    ours, built_in = (bg.cross_validate(X, y, family=each, **options) for each in (custom(name), name))
    np.testing.assert_allclose(ours.fold_scores, built_in.fold_scores, rtol=1e-5)
    np.testing.assert_allclose(ours.predict(X), built_in.predict(X), rtol=1e-5)


def test_a_loss_that_is_flat_on_one_side_agrees_with_cvxpy():
    import cvxpy as cp

    squared_hinge = bg.CustomFamily(
        lambda y, eta: max(1 - y * eta, 0) ** 2 / 2, lambda y, eta: -y * max(1 - y * eta, 0), lambda y, eta: y * eta < 1
    )
    X, labels = regression(60, 80, family="binomial", density=0.1)
    y = 2.0 * labels - 1
    path = bg.fit_path(X, y, family=squared_hinge, standardize=False, n_lambdas=10, lambda_min_ratio=1e-3)
    assert path.converged.all()

    def objective(intercept, coef):
        return cp.sum_squares(cp.pos(1 - cp.multiply(y, intercept + X @ coef))) / 120 + path[-1].lam * cp.norm1(coef)

    optimum = cp.Problem(cp.Minimize(objective(cp.Variable(), cp.Variable(80)))).solve("CLARABEL")
    assert objective(path[-1].intercept, path[-1].coef).value == pytest.approx(optimum, abs=1e-7)


def test_separation_is_found():
    X, y = regression(40, 5, family="binomial")
    X[:, 0] = y
    with pytest.raises(bg.InputError, match=r"no minimiser.*column 0"):
        bg.fit_path(X, y, family=custom("binomial"), penalty_factor=np.arange(5) > 0)
    with pytest.raises(bg.InputError, match="the intercept alone"):
        bg.fit_path(X, 0 * y, family=custom("poisson"))


def test_a_y_out_of_range_is_named():
    X, y = regression(20, 3, family="poisson")
    y[7] = -1
    with pytest.raises(bg.InputError, match=r"has a lower bound, but holds -1\.0 at row 7"):
        bg.fit_path(X, y, family=custom("poisson"))
    assert bg.fit_path(X, y, family=custom("poisson"), sample_weight=y >= 0, **TIGHT).converged.all()


def test_it_can_be_copied_pickled_and_saved(tmp_path):
    X, y = regression(30, 5, family="poisson")
    model = bg.fit(X, y, lam=0.1, family=custom("poisson"))
    assert copy.deepcopy(custom("poisson")) == custom("poisson") != custom("gamma")
    np.testing.assert_array_equal(cloudpickle.loads(cloudpickle.dumps(model)).predict(X), model.predict(X))
    model.save(tmp_path / "model.npz")
    loaded = bg.load(tmp_path / "model.npz")
    assert loaded.family == "custom poisson"
    np.testing.assert_array_equal(loaded.predict(X, scale="link"), model.predict(X, scale="link"))


SQUARE = {"loss": lambda y, e: (y - e) ** 2 / 2, "slope": lambda y, e: e - y, "curvature": lambda y, e: 1.0}
FAULTS = {
    "slope is not the derivative of its loss for y = .* at row": {"slope": lambda y, e: 1.01 * (e - y)},
    "curvature is not the derivative": {"curvature": lambda y, e: 2.0},
    "loss is not finite": {"loss": lambda y, e: np.log(e)},
    "not convex": {"loss": lambda y, e: np.log1p((e - y) ** 2), "slope": lambda y, e: 2 * (e - y) / (1 + (e - y) ** 2)},
    "has a kink": {"loss": lambda y, e: abs(e - y), "slope": lambda y, e: np.sign(e - y), "curvature": lambda y, e: 0},
    "cannot compile CustomFamily's loss": {"loss": lambda e: e},
    "slope must be a function": {"slope": 1},
    "inverse_link must be a function": {"inverse_link": "log"},
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_in_the_functions_is_named(message):
    with pytest.raises(bg.InputError, match=message):
        bg.fit_path(*regression(20, 3), family=bg.CustomFamily(**SQUARE | FAULTS[message]))
