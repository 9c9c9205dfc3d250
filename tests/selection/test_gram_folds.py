"""Folds and subsamples of least squares are solved and scored from Gram matrices, wherever that can be proved."""

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, RepeatedKFold, ShuffleSplit, TimeSeriesSplit

import bgpath as bg
from bgpath._fitting import few_rows
from bgpath._fitting.gram_subsets import SubsetGrams
from bgpath._selection.held_out import HeldOut
from bgpath._selection.subsamples import Subsamples
from bgpath.designs import gram
from bgpath.designs.base import Scaling
from bgpath.designs.requests import GramRequest
from tests.support.catalogue import PENALTIES, STORAGES, example_options, example_penalty, regression
from tests.support.folds import fitted_folds, refit_options
from tests.support.oracles import ROUNDING, Oracle

SHORT = {"n_lambdas": 8, "lambda_min_ratio": 0.01}
pytestmark = pytest.mark.filterwarnings("ignore:.*lambda_min_ratio ends the grid")  # as SHORT is meant to


def _on_x(function, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SubsetGrams, "suits", lambda spec: False)
        return function(*arguments, **options)


def _compared(X, y, penalty=None, *, stored=None, rtol=1e-4, **options):
    """The result and its folds, once every score has matched the one from X."""
    arguments = X if stored is None else stored, y, penalty or bg.L1()
    options = {"folds": 3, **SHORT, **options}
    with fitted_folds() as folds:
        cv = bg.cross_validate(*arguments, **options)
    for found, expected in zip(cv.candidates, _on_x(bg.cross_validate, *arguments, **options).candidates, strict=True):
        np.testing.assert_allclose(found.fold_scores, expected.fold_scores, rtol=rtol)
        assert found.converged.all()
    return cv, sorted(folds, key=lambda fold: fold.number)


def _recheck(X, y, folds, penalty=None, **options):
    for fold in folds:
        own = options | {"sample_weight": fold.weights}
        oracle = Oracle(X, y, penalty, **own)
        assert all(oracle.gap(solution) <= solution.gap + ROUNDING for solution in fold.solutions[::2])
        for solution, refit in zip(fold.solutions[1::3], fold.refits[1::3], strict=False):
            assert Oracle(X, y, **refit_options(own, solution)).gap(refit) <= refit.gap + ROUNDING


@pytest.fixture
def scored_by_rows(monkeypatch):
    calls, from_rows = [], HeldOut.from_rows
    monkeypatch.setattr(HeldOut, "from_rows", lambda *arguments: calls.append(1) or from_rows(*arguments))
    return calls


@pytest.mark.parametrize("family", ["gaussian", "multigaussian"])
@pytest.mark.parametrize("option", ["plain", "no intercept", "unscaled", "weights", "offset"])
def test_every_folds_gaps_hold_on_its_own_rows(option, family):
    X, y = regression(300, 10, family=family)
    X[:, 4] = 2.5
    options = example_options(option, 300, 10, family)
    _, folds = _compared(X, y, bg.ElasticNet(0.5), relax=[0, 0.5], rtol=1e-3, tol=1e-9, **options)
    assert all(fold.on_gram and fold.refits for fold in folds)
    _recheck(X, y, folds, bg.ElasticNet(0.5), **options)


@pytest.mark.parametrize("name", PENALTIES)
def test_every_penalty_with_bounds_and_factors(name):
    (X, y), penalty = regression(200, 12), example_penalty(name, 12)
    options = example_options("bounds", 200, 12) | {"penalty_factor": np.r_[np.inf, np.linspace(0.5, 2, 11)]}
    _, folds = _compared(X, y, penalty, rtol=1e-3, **options)
    assert all(fold.on_gram for fold in folds) == (penalty.transform(np.ones(12), 1) is None)
    _recheck(X, y, folds, penalty, **options)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("threads", [1, 2])
def test_one_pass_serves_every_fit_and_every_score(order, threads, scored_by_rows):
    X, y = regression(6000, 130, support=20)
    X = np.asarray(X, order=order)
    first, again = (bg.cross_validate(X, y, relax=True, n_threads=threads, **SHORT) for _ in range(2))
    assert 2 <= first.path.work.passes < 2.1
    assert not scored_by_rows
    np.testing.assert_array_equal(first.fold_scores, again.fold_scores)
    _recheck(X, y, _compared(X, y, n_threads=threads, relax=[0, 1])[1][:1])


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage(storage, tmp_path):
    X, y = regression(200, 20)
    _, folds = _compared(X, y, stored=STORAGES[storage](X, tmp_path))
    assert all(fold.on_gram for fold in folds) == (storage not in ("Dask", "block reader", "CSC", "CSR"))


@pytest.mark.parametrize(
    "splitter",
    [
        LeaveOneOut(),
        RepeatedKFold(n_splits=4, n_repeats=4, random_state=0),
        ShuffleSplit(6, test_size=15, train_size=50, random_state=0),
        TimeSeriesSplit(3),
    ],
)
def test_any_splitter(splitter):
    X, y = regression(80, 5)
    _, folds = _compared(X, y, folds=splitter)
    assert all(fold.on_gram for fold in folds)
    _recheck(X, y, folds[-2:])


def test_a_bootstrap_sample_is_fitted_on_x():
    X, y = regression(100, 5)
    train = np.random.default_rng(0).integers(100, size=100)
    splits = [(train, np.setdiff1d(np.arange(100), train)), (np.arange(70), np.arange(70, 100))]
    assert [fold.on_gram for fold in _compared(X, y, folds=splits)[1]] == [False, True]


@pytest.mark.parametrize("options", [{"metric": "mae"}, {"keep_predictions": True}])
def test_scores_that_need_rows_still_share_the_fits(options):
    X, y = regression(300, 10)
    cv, folds = _compared(X, y, relax=[0, 1], **options)
    assert all(fold.on_gram for fold in folds)
    if cv.predictions is not None:
        np.testing.assert_allclose(((cv.predictions.T - y) ** 2).mean(axis=1), cv.mean)


def test_several_penalties_and_a_longer_grid():
    X, y = regression(300, 10)
    y = X @ np.arange(10) + 1e-4 * y
    penalties = [bg.L1(), bg.ElasticNet(0), bg.Composed.power(bg.L1(), 2), bg.ElasticNet(0.5)]
    with fitted_folds() as folds:
        cv = bg.cross_validate(X, y, penalties, folds=3, n_lambdas=12)
    expected = _on_x(bg.cross_validate, X, y, penalties, folds=3, n_lambdas=12)
    assert len(folds) > 9
    assert {fold.on_gram for fold in folds} == {False, True}  # h(f) has no such allowance for rounding
    np.testing.assert_allclose(cv.candidates[0].mean, expected.candidates[0].mean, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:the choice of model rests on")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("elsewhere", "on_gram"), [(0, True), (1e-3, None), (1e-5, False), (1e-7, False)])
def test_a_column_that_varies_almost_only_in_the_test_rows(elsewhere, on_gram, intercept):
    (X, y), labels = regression(300, 6), np.arange(300) % 3
    X[labels > 0, 0] *= elsewhere
    _, folds = _compared(X, y, folds=labels, fit_intercept=intercept)
    assert on_gram in (None, folds[0].on_gram)
    assert folds[1].on_gram
    _recheck(X, y, folds, fit_intercept=intercept)


@pytest.mark.filterwarnings("ignore::bgpath.SelectionWarning")
@pytest.mark.parametrize("place", ["X", "y", "weights"])
def test_an_outlier_sends_the_fold_that_tests_it_to_x(place):
    (X, y), weights = regression(300, 6), np.ones(300)
    {"X": X[:, 1], "y": y, "weights": weights}[place][0] = 1e9
    _, folds = _compared(X, y, folds=np.arange(300) % 3, sample_weight=weights)
    assert not folds[0].on_gram
    _recheck(X, y, folds[:1])


def test_a_column_that_varies_only_by_its_fills_in_one_fold():
    (X, y), labels = regression(300, 6), np.arange(300) % 3
    X[labels > 0, 0] = 1
    X[1:30:3, 0] = np.nan
    assert [fold.on_gram for fold in _compared(X, y, folds=labels, missing="mean")[1]] == [False, True, True]


def test_a_tiny_error_is_measured_on_the_rows(scored_by_rows):
    X = regression(300, 6)[0]
    y = X @ np.arange(6)
    with fitted_folds() as folds:
        cv = bg.cross_validate(X, y, folds=3, relax=1, **SHORT)
    assert all(fold.on_gram for fold in folds)
    assert len(scored_by_rows) == len(folds)
    assert 0 <= cv.mean[-1] < 1e-20


def test_dependent_columns_are_refitted_on_x():
    X, y = regression(300, 6)
    X[:, 5] = X[:, 0] + X[:, 1]
    _, folds = _compared(X, y, bg.ElasticNet(0.1), relax=[0, 1], rtol=1e-3)
    assert not any(fold.on_gram for fold in folds)


def test_the_folds_of_a_small_problem_share_one_working_set(monkeypatch):
    calls, build = [], few_rows.WorkingSet
    monkeypatch.setattr(few_rows, "WorkingSet", lambda problem: calls.append(1) or build(problem))
    X, y = regression(300, 10)
    shared = bg.cross_validate(X, y, **SHORT)
    assert len(calls) == 1
    monkeypatch.setattr(few_rows, "_LIKE_SIZE", 1)
    np.testing.assert_allclose(bg.cross_validate(X, y, **SHORT).fold_scores, shared.fold_scores, rtol=1e-12)
    assert len(calls) == 11


@pytest.mark.parametrize("family", ["gaussian", "multigaussian"])
def test_five_halvings_share_each_pass(family, monkeypatch):
    X, y = regression(600, 30, family=family)
    options = {"family": family, "n_subsamples": 24, "max_features": 8, "sample_weight": np.arange(600) % 4}
    expected = _on_x(bg.stability_selection, X, y, **options)
    passes, read = [], SubsetGrams._read
    monkeypatch.setattr(SubsetGrams, "_read", lambda *arguments: passes.append(1) or read(*arguments))
    monkeypatch.setattr(Subsamples, "_on_x", None)
    found = bg.stability_selection(X, y, **options)
    assert len(passes) == 3
    assert found.converged
    np.testing.assert_array_equal(found.frequencies.toarray(), expected.frequencies.toarray())


def test_ridges_folds_are_proved_on_their_own_rows():
    X, y = regression(300, 10)
    _, folds = _compared(X, y, bg.ElasticNet(0), rtol=1e-3)
    assert len(folds) == 3
    _recheck(X, y, folds, bg.ElasticNet(0))


def test_an_unpenalised_constant_column_keeps_the_folds_on_their_gram_matrices():
    X, y = regression(300, 6)
    X[:, 0] = 1
    factor = np.arange(6.0)
    _, folds = _compared(X, y, penalty_factor=factor)
    assert all(fold.on_gram for fold in folds)
    _recheck(X, y, folds, penalty_factor=factor)


def test_threads_keep_few_sums_where_folds_are_runs_of_rows(monkeypatch):
    held, add = [], gram._Sums.add
    monkeypatch.setattr(gram._Sums, "add", lambda sums, *rest: (add(sums, *rest), held.append(len(sums.by_cell))))
    monkeypatch.setattr(gram, "GRAM_BLOCK", 16)
    monkeypatch.setattr(gram, "_WORK_PER_THREAD", 1)
    (X, y), cells = regression(1280, 4), np.repeat(np.arange(10, dtype=np.int8), 128)
    request = GramRequest(Scaling(np.zeros(4), np.ones(4)), np.ones(1280), y, cells=cells)
    (sums,) = gram.gram_matrices(lambda: X, [request], threads=2)
    assert max(held) <= 3
    for cell, rows in enumerate(np.split(np.c_[X, y], 10)):
        np.testing.assert_allclose(sums[cell], rows.T @ rows, rtol=1e-12)
