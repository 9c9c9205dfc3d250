"""Whole fits on start-stop data: against R and CVXPY, and against equivalent problems."""

import json
from pathlib import Path

import numpy as np
import pytest

import bgpath as bg
from bgpath.estimators import PathRegressor
from tests.support.catalogue import example_options, example_penalty, regression
from tests.support.intervals import with_starts
from tests.support.losses import loss_on_rows
from tests.support.oracles import Oracle, assert_same_path, certified_path, coefficients

REFERENCES = json.loads((Path(__file__).parents[1] / "references/survival.json").read_text())
DATA = {name: np.array(value) for name, value in REFERENCES.pop("data").items()}
TIGHT = {"n_lambdas": 6, "lambda_min_ratio": 0.05, "tol": 1e-11}


def _problem(n, d, strata=None):
    X, y = regression(n, d, family="cox")
    return X, with_starts(y, np.random.default_rng(0), strata)


def _reference(name):
    case = REFERENCES[name]
    y = bg.Surv(DATA["time"], DATA["event"], DATA["start"], case["strata"])
    return case, y, {"sample_weight": np.array(case["weights"]), "offset": np.array(case["offset"])}


@pytest.mark.parametrize("name", REFERENCES)
def test_an_unpenalised_fit_matches_coxph(name):
    (case, y, by_row), X = _reference(name), DATA["X"]
    estimator = PathRegressor(family=bg.Cox(case["ties"]), lam=0, tol=1e-13).fit(X, y, **by_row)
    model = estimator.solution_
    np.testing.assert_allclose(model.coef, case["coef"], rtol=0, atol=1e-8)
    gain = model.null_deviance * model.deviance_ratio / 2 * sum(case["weights"]) / model.n_rows
    assert gain == pytest.approx(case["log_likelihood_gain"], rel=1e-10)
    assert estimator.score(X, y, **by_row) == pytest.approx(case["concordance"], rel=1e-10)
    curves = model.survival(X[:4], DATA["times"], by_row["offset"][:4], y[:4].strata)
    np.testing.assert_allclose(curves, case["curves"], rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", REFERENCES)
def test_a_lasso_path_matches_glmnet(name):
    case, y, by_row = _reference(name)
    path = bg.fit_path(DATA["X"], y, family=bg.Cox(case["ties"]), lambdas=DATA["lambdas"], tol=1e-13, **by_row)
    np.testing.assert_allclose(coefficients(path), case["glmnet_coef"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(path.deviance_ratio, case["glmnet_deviance_ratio"], rtol=0, atol=1e-6)


@pytest.mark.parametrize(("name", "ties"), [("L1", "efron"), ("ElasticNet", "breslow"), ("SparseGroup", "efron")])
def test_the_objective_matches_cvxpy(name, ties):
    (X, y), penalty = _problem(30, 8, np.arange(30) % 2), example_penalty(name, 8)
    options = example_options("everything", 30, 8, bg.Cox(ties))
    model, oracle = certified_path(X, y, penalty, **options, **TIGHT)[3], Oracle(X, y, penalty, **options)
    assert oracle.objective(model) == pytest.approx(oracle.optimum(model.lam), abs=1e-7)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cutting_follow_up_in_two_changes_nothing(ties, store):
    (X, y), family = regression(60, 30, family="cox"), bg.Cox(ties)
    time, event = y[:, 0] + 1, y[:, 1]
    cut = np.random.default_rng(0).choice(np.r_[0.5, time], 60) % time  # often at another row's event
    cut[cut == 0] = 0.5
    halves = bg.Surv(np.r_[cut, time], np.r_[0 * event, event], start=np.r_[0 * cut, cut])
    whole = bg.fit_path(X, np.c_[time, event], family=family, **TIGHT)
    # The loss is a mean over rows, which are now twice as many.
    path = bg.fit_path(store(np.r_[X, X]), halves, family=family, lambdas=whole.lambdas / 2, tol=1e-11)
    np.testing.assert_allclose(coefficients(path), coefficients(whole), atol=1e-6)
    np.testing.assert_allclose(path.survival(X, [1, 1.5, 3]), whole.survival(X, [1, 1.5, 3]), atol=1e-5)
    assert path.null_deviance == pytest.approx(whole.null_deviance, rel=1e-12)
    np.testing.assert_allclose(path.criterion("aic"), whole.criterion("aic"), rtol=1e-6)


def test_periods_that_do_not_overlap_are_strata():
    (X, y), period = regression(90, 20, family="cox"), np.arange(90) % 3
    in_turn = bg.Surv(y[:, 0] + 1000 * period, y[:, 1], start=1000 * period - 1)
    options = {"folds": np.arange(90) % 5, "relax": [0, 0.5], "lambdas": [0.2, 0.1], "tol": 1e-11}
    for metric in bg.Cox.metrics:
        options["metric"] = metric
        found = bg.cross_validate(X, in_turn, bg.ElasticNet(0.5), family="cox", **options)
        expected = bg.cross_validate(X, y, bg.ElasticNet(0.5), family=bg.Cox(strata=period), **options)
        np.testing.assert_allclose(found.fold_scores, expected.fold_scores, rtol=1e-5)
    for ours, theirs in zip(found.candidates, expected.candidates, strict=True):
        assert_same_path(ours.path, theirs.path, 1e-5)
        np.testing.assert_allclose(ours.path.degrees_of_freedom, theirs.path.degrees_of_freedom, rtol=1e-5)


@pytest.mark.parametrize("size", [30, 700])
def test_an_offset_of_each_period_changes_no_score(size):
    (X, y), period = regression(90, 20, family="cox"), np.arange(90) % 3
    y = bg.Surv(y[:, 0] + 1000 * period, y[:, 1], start=1000 * period - 1)
    options = {"family": "cox", "folds": 3, "lambdas": [0.2, 0.1, 0.05], "tol": 1e-10}
    plain, shifted = (bg.cross_validate(X, y, offset=scale * (period == 1), **options) for scale in (0, size))
    assert shifted.converged.all()
    np.testing.assert_allclose(shifted.fold_scores, plain.fold_scores, rtol=1e-5)


@pytest.mark.parametrize("spread", [0, 30, 700])
def test_gaps_and_held_out_deviances_match_direct_sums(spread):
    (X, y), folds = _problem(80, 10, np.arange(80) % 2), np.arange(80) % 3
    offset = spread * np.random.default_rng(1).uniform(-0.5, 0.5, 80)
    options = {"family": "cox", "offset": offset, "lambdas": [0.08, 0.05], "tol": 1e-11}
    certified_path(X, y, **options)
    cv = bg.cross_validate(X, y, folds=folds, **options)

    def deviance(rows, eta):
        return 2 * loss_on_rows("cox", y, np.ones(len(rows)), rows).value(eta[rows, None])

    for fold in range(3):
        train = np.flatnonzero(folds != fold)
        etas = bg.fit_path(X, y, sample_weight=folds != fold, **options).predict(X, offset, "link").T
        added = [(deviance(np.arange(80), eta) - deviance(train, eta)) / (80 - len(train)) for eta in etas]
        np.testing.assert_allclose(cv.fold_scores[fold], added, rtol=1e-6)


def test_separation_is_judged_among_the_rows_at_risk():
    X, y = regression(60, 5, family="cox")
    period = np.arange(60) % 2
    time = np.argsort(np.argsort(-X[:, 0])) + 1.0 + 100 * period
    X[:, 0] += 50 * period  # so the column orders the events only within each period
    free = {"family": "cox", "penalty_factor": np.arange(5) > 0, "n_lambdas": 5}
    certified_path(X, bg.Surv(time, y[:, 1], start=0), **free)
    with pytest.raises(bg.InputError, match=r"no minimiser.* column 0"):
        bg.fit_path(X, bg.Surv(time, y[:, 1], start=100 * period), **free)


def test_a_row_that_spans_no_event_decides_nothing():
    X, y = _problem(60, 10)
    more = bg.Surv(np.r_[y.time, 0.17], np.r_[y.event, 0], np.r_[y.start, 0.12])
    options = {"family": "cox", "standardize": False, "tol": 1e-11}
    model = bg.fit(np.r_[X, 100 + X[:1]], more, lam=0.1 * 60 / 61, **options)
    np.testing.assert_allclose(model.coef, bg.fit(X, y, lam=0.1, **options).coef, atol=1e-6)


def test_events_that_are_alone_at_risk_give_the_null_model():
    with pytest.warns(bg.NullModelWarning, match="nothing to explain"):
        path = bg.fit_path(regression(9, 3)[0], bg.Surv(np.arange(9) + 1, np.ones(9), np.arange(9)), family="cox")
    assert (path.coef.nnz, path.converged.tolist()) == (0, [True])


def test_a_saved_model_keeps_its_curves(tmp_path):
    X, y = _problem(60, 10, np.resize(["b", "a"], 60))
    path = bg.fit_path(X, y, family="cox", **TIGHT)
    path.save(tmp_path / "path.npz")
    curves = [model.survival(X, [0.5, 2], strata=y.strata) for model in (path, bg.load(tmp_path / "path.npz"))]
    np.testing.assert_array_equal(*curves)


def test_a_subjects_rows_stay_in_one_fold_or_half():
    (X, y), subject = _problem(120, 10), np.arange(120) // 4
    cv = bg.cross_validate(X, y, family="cox", groups=subject, folds=5, n_lambdas=10)
    assert np.ptp(cv.folds.reshape(30, 4), axis=1).max() == 0
    assert np.ptp(np.bincount(cv.folds, y.event)) <= 3
    assert bg.stability_selection(X, y, family="cox", groups=subject, n_subsamples=4, max_features=2).converged
