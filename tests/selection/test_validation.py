import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import bgpath as bg
from bgpath._selection.patience import Patience
from bgpath._solver.working_set import WorkingSet
from bgpath.families import FAMILIES, resolve
from tests.campaign import held_out, small
from tests.campaign.verdicts import SOUND
from tests.support.catalogue import (
    ALL_PENALTIES,
    MODELS,
    STORAGES,
    example_options,
    example_penalty,
    name_of,
    regression,
)
from tests.support.genotypes import write_plink
from tests.support.losses import loss_on_rows
from tests.support.oracles import assert_same_path, certify, coefficients
from tests.support.reads import counted_npy

SHORT = {"n_lambdas": 8, "lambda_min_ratio": 0.1, "tol": 1e-12}
pytestmark = pytest.mark.filterwarnings("ignore:.*lambda_min_ratio ends the grid")  # as SHORT is meant to


def _every_third(n):
    return np.arange(n) % 3 == 1


def _on_rows(options, rows):
    return options | {name: options[name][rows] for name in ("sample_weight", "offset") if name in options}


def _noisy(n, d, seed=0):
    return bg.simulate(n, d, 10, snr=1, seed=seed)[:2]


def _deviance(family, y, eta, weights, rows):
    """The weighted sum, from the tests' own losses."""
    rows = np.flatnonzero(rows & (weights > 0))
    total = weights[rows].sum()
    loss = loss_on_rows(family, y, weights[rows] / total, rows)
    return np.array([2 * total * loss.value(eta[rows, k].reshape(len(rows), -1)) for k in range(eta.shape[1])])


@pytest.mark.parametrize("family", MODELS)
def test_the_path_is_that_of_the_training_rows_and_the_scores_are_those_of_the_others(family, store):
    X, y = regression(120, 20, family=family, density=0.7)
    options = example_options("everything", 120, 20, family)
    if name_of(family) == "multinomial":  # a bounded column with no penalty has no unique coefficients
        del options["lower"], options["upper"]
    mask = _every_third(120)
    result = bg.validate(store(X), y, validation=mask, patience=None, keep_predictions=True, **SHORT, **options)
    alone = bg.fit_path(X[~mask], y[~mask], **SHORT, **_on_rows(options, ~mask))
    assert_same_path(result.path, alone, 1e-5)
    assert (result.path.n_rows, result.path.null_deviance) == pytest.approx((alone.n_rows, alone.null_deviance))

    weights = options["sample_weight"]
    np.testing.assert_array_equal(result.held_out, mask & (weights > 0))
    rows = result.held_out
    np.testing.assert_allclose(result.predictions[rows], alone.predict(X[rows], options["offset"][rows]), rtol=1e-4)
    eta = alone.predict(X, options["offset"], "link")
    if resolve(family).has_events:
        expected = _deviance(family, y, eta, weights, True) - _deviance(family, y, eta, weights, ~mask)
    else:
        expected = _deviance(family, y, eta, weights, mask)
    np.testing.assert_allclose(result.mean, expected / weights[mask].sum(), rtol=1e-4)
    assert (result.se > 0).all()


@pytest.mark.parametrize(
    ("family", "metric"), [(family, metric) for family in MODELS[:-2] for metric in resolve(family).metrics[1:]]
)
def test_every_other_metric_is_that_of_one_fold(family, metric):
    X, y = regression(90, 10, family=family)
    mask = _every_third(90)
    options = {"family": family, "metric": metric, "sample_weight": np.arange(90) % 4 + 0.5, **SHORT}
    result = bg.validate(X, y, validation=mask, patience=None, **options)
    fold = bg.cross_validate(X, y, folds=[(~mask, mask)], lambdas=result.lambdas * (1 + 1e-12), **options)
    np.testing.assert_allclose(result.mean, fold.mean, rtol=1e-5)
    assert np.isfinite(result.se).all()


@pytest.mark.parametrize("name", ALL_PENALTIES)
def test_every_penalty(narrow, name):
    (X, y), penalty, mask = narrow, example_penalty(name, 12), _every_third(60)
    result = bg.validate(X, y, penalty, validation=mask, **SHORT)
    alone = bg.fit_path(X[~mask], y[~mask], penalty, **SHORT).head(len(result.path))
    assert_same_path(result.path, alone, 1e-5)
    np.testing.assert_allclose(result.mean, ((y[mask, None] - alone.predict(X[mask])) ** 2).mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(result.path.degrees_of_freedom, alone.degrees_of_freedom, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage(wide, storage, tmp_path):
    X, y = wide
    stored = bg.validate(STORAGES[storage](X, tmp_path), y, **SHORT)
    expected = bg.validate(X, y, **SHORT)
    np.testing.assert_allclose([stored.mean, stored.se], [expected.mean, expected.se], rtol=1e-6)


@pytest.mark.parametrize(("family", "penalty"), [*((name, bg.L1()) for name in FAMILIES), ("gaussian", bg.Adaptive())])
def test_the_held_out_responses_change_no_coefficient(family, penalty):
    X, y = regression(90, 30, family=family)
    mask = _every_third(90)
    other = y.copy()
    other[mask] = y[~mask][:30]
    first, second = (bg.validate(X, each, penalty, family=family, validation=mask, **SHORT) for each in (y, other))
    count = min(len(first.path), len(second.path))
    assert not np.allclose(first.mean[:count], second.mean[:count])
    np.testing.assert_array_equal(coefficients(first.path)[:count], coefficients(second.path)[:count])
    assert first.path.family_object == second.path.family_object  # with any estimate
    assert_same_path(first.path, bg.fit_path(X[~mask], y[~mask], penalty, family=family, **SHORT).head(len(first.path)))


@pytest.mark.parametrize("patience", [1, 3, 10])
@pytest.mark.parametrize("shape", [(120, 300), (900, 3000), (3000, 150)], ids=["small", "screened", "tall"])
def test_it_stops_at_the_first_lambda_that_is_so_many_after_the_best(shape, patience):
    X, y = _noisy(*shape)
    mask = _every_third(len(y))
    result = bg.validate(X, y, validation=mask, patience=patience, tol=1e-10)
    whole = bg.fit_path(X[~mask], y[~mask], tol=1e-10)
    errors = ((y[mask, None] - whole.predict(X[mask])) ** 2).mean(axis=0)
    last = next(k for k in range(len(whole)) if k - errors[: k + 1].argmin() == patience)
    assert (len(result.path), result.path.stop_reason) == (last + 1, "patience")
    np.testing.assert_allclose(result.mean, errors[: last + 1], rtol=1e-5)
    certify(result.path, X[~mask], y[~mask], every=10, tol=1e-10)


def test_nothing_is_solved_beyond_the_end_and_no_pass_is_added(monkeypatch):
    X, y = _noisy(2000, 4000)
    mask = _every_third(2000)
    solved = []
    solve = WorkingSet.solve
    monkeypatch.setattr(WorkingSet, "solve", lambda self, grid, *rest: solved.extend(grid) or solve(self, grid, *rest))
    result = bg.validate(X, y, validation=mask)
    assert len(set(solved)) <= len(result.path) + 2
    known_end = bg.fit_path(X, y, sample_weight=~mask, lambdas=result.lambdas)
    assert result.path.work.scans <= known_end.work.scans + 1


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=30, unique=True), st.integers(1, 6), st.integers(0, 30))
def test_patience_does_not_depend_on_how_the_scores_arrive(errors, limit, cut):
    errors, sizes = np.array(errors, float), np.arange(len(errors))
    patience = Patience(limit, is_refit=False).after(errors[:cut], sizes[:cut]).after(errors[cut:], sizes[cut:])
    ends = (k + 1 for k in range(len(errors)) if k - errors[: k + 1].argmin() == limit)
    assert patience.n_seen == next(ends, len(errors))


@pytest.mark.parametrize(
    "options", [{"metric": "auc"}, {"relax": 1}, {"penalty": bg.MCP()}, {"lambdas": np.geomspace(100, 0.01, 60)}]
)
def test_a_score_that_is_flat_while_the_model_stands_still_uses_no_patience(options):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((900, 8))
    y = rng.logistic(size=900) < X @ [3, 0.6, 0.6, 0.6, 0, 0, 0, 0]
    assert len(bg.validate(X, y, family="binomial", validation=0.4, **options).best("min").support) >= 4


def test_each_candidate_has_its_own_patience_and_the_best_wins(screened):
    X, y = _noisy(150, 300)
    penalties = [bg.L1(), bg.ElasticNet(0.5)]
    result = bg.validate(X, y, penalties, relax=[0, 0.5, 1], tol=1e-12)
    alone = [bg.validate(X, y, penalty, relax=relax, tol=1e-12) for penalty in penalties for relax in (0, 0.5, 1)]
    for candidate, expected in zip(result.candidates, alone, strict=True):
        assert_same_path(candidate.path, expected.path, 1e-5)
        np.testing.assert_allclose(candidate.mean, expected.mean, rtol=1e-5)
    assert result.mean.min() == pytest.approx(min(each.mean.min() for each in alone))
    mask = result.held_out
    assert_same_path(alone[2].path, bg.fit_path(X[~mask], y[~mask], relax=1, tol=1e-12).head(len(alone[2].path)), 1e-5)


def test_the_grid_goes_on_while_the_score_improves_and_limits_are_named():
    X, y, _ = bg.simulate(150, 200, 3, snr=1e5)
    result = bg.validate(X, y, n_lambdas=20)
    assert len(result.path) > 20
    assert not result.improving_at_end
    with pytest.warns(bg.SelectionWarning, match="max_features ends the path"):
        assert bg.validate(X, y, max_features=2).path.stop_reason == "max_features"


def test_the_standard_error_of_a_mean_counts_rows_or_groups():
    X, y = _noisy(120, 30)
    result = bg.validate(X, y, **SHORT)
    mask = result.held_out
    losses = (y[mask, None] - result.path.predict(X[mask])) ** 2
    np.testing.assert_allclose(result.se, losses.std(axis=0, ddof=1) / np.sqrt(mask.sum()))
    groups = np.arange(120).repeat(3)
    copies = bg.validate(X[groups], y[groups], validation=mask[groups], groups=groups, **SHORT)
    np.testing.assert_allclose(copies.se, result.se, rtol=1e-5)


def test_the_standard_error_of_the_auc_is_delongs():
    X, y = regression(150, 6, family="binomial")
    X = X.round()  # for ties
    result = bg.validate(X, y, family="binomial", metric="auc", validation=0.5, **SHORT)
    mask = result.held_out
    for k, risk in enumerate(result.path.predict(X[mask], scale="link").round(12).T):
        pairs = (np.sign(np.subtract.outer(risk[y[mask] == 1], risk[y[mask] == 0])) + 1) / 2
        variance = sum(pairs.mean(axis=axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))
        assert (result.mean[k], result.se[k]) == pytest.approx((metrics.roc_auc_score(y[mask], risk), variance**0.5))


@pytest.mark.parametrize("metric", ["deviance", "c_index"])
def test_the_jackknife_matches_the_spread_between_held_out_sets(metric):
    X, y = regression(200 + 40 * 120, 4, family="cox", support=2)
    scores, errors = [], []
    for first in range(200, len(y), 120):
        rows = np.r_[:200, first : first + 120]
        result = bg.validate(X[rows], y[rows], family="cox", metric=metric, validation=rows >= 200, lambdas=[0.05])
        scores.append(result.mean[0])
        errors.append(result.se[0])
    assert 0.75 < np.mean(errors) / np.std(scores, ddof=1) < 1.33


def test_every_way_to_name_the_rows_agrees(narrow):
    X, y = narrow
    mask = _every_third(60)
    ids = pd.Index([f"s{i}" for i in range(60)])
    frame = pd.DataFrame(X, ids)
    rows = np.flatnonzero(mask)
    forms = mask.tolist(), mask * 1, mask * 1.0, rows[::-1], set(rows.tolist()), range(1, 60, 3), pd.Series(mask, ids)
    for validation in (*forms, ids[mask], [*ids[mask], "stranger"], pd.Series(ids[mask])):
        np.testing.assert_array_equal(bg.validate(frame, y, validation=validation, lambdas=[1]).held_out, mask)
    numbered = pd.Series(y, np.arange(60)[::-1])  # an Index holds IDs, even if they are numbers
    np.testing.assert_array_equal(bg.validate(X, numbered, validation=numbered.index[mask], lambdas=[1]).held_out, mask)


def test_a_fraction_is_seeded_and_stratified_and_keeps_groups_whole():
    X, _ = regression(200, 4)
    y = np.arange(200) % 10 == 0
    options = {"family": "binomial", "validation": 0.3, "lambdas": [1]}
    first, again, other = (bg.validate(X, y, seed=seed, **options).held_out for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).any()
    assert (first.sum(), y[first].sum()) == (other.sum(), y[other].sum()) == (60, 6)
    by_group = bg.validate(X, y, groups=np.arange(200) // 5, **options).held_out.reshape(40, 5)
    assert by_group.all(axis=1).sum() == by_group.any(axis=1).sum() == 12


def test_a_row_with_a_missing_response_is_neither_fitted_nor_scored(narrow):
    X, y = narrow
    mask, known = _every_third(60), np.arange(60) % 7 > 0
    result = bg.validate(X, np.where(known, y, np.nan), validation=mask, missing="drop", **SHORT)
    np.testing.assert_allclose(result.mean, bg.validate(X[known], y[known], validation=mask[known], **SHORT).mean)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validation": 1.5}, "as a fraction, validation"),
        ({"validation": 10}, "as a fraction, validation"),
        ({"validation": None}, "a fraction, a mask, row numbers or sample IDs"),
        ({"validation": "ids.txt"}, "a fraction, a mask, row numbers or sample IDs"),
        ({"validation": np.ones((60, 1), bool)}, "in one column"),
        ({"validation": np.ones(60, bool)}, "every row"),
        ({"validation": []}, "no row"),
        ({"validation": [True, False]}, "mask of 2 entries, but X has 60"),
        ({"validation": [3, 60]}, "holds 60, but row numbers go from 0 to 59"),
        ({"validation": np.arange(60) % 3}, "lists row 0 20 times"),
        ({"validation": [True, None]}, "missing value, at entry 1"),
        ({"validation": ["a"]}, "neither X nor y has any"),
        ({"validation": [0], "groups": np.arange(60) // 2}, "only some rows of group 0"),
        ({"patience": 0}, "patience"),
        ({"metric": "auc"}, "metric"),
        ({"family": "binomial", "metric": "auc", "validation": [0, 2]}, "no pair that auc can compare"),
    ],
)
def test_refusals(narrow, options, message):
    with pytest.raises(bg.InputError, match=message):
        bg.validate(narrow[0], np.arange(60) % 2, **options)


def test_a_bad_held_out_response_is_refused_and_an_overflowing_row_is_left_out():
    X, y = regression(90, 5, family="poisson")
    with pytest.raises(bg.InputError, match="row 1"):
        bg.validate(X, np.where(np.arange(90) == 1, -1, y), family="poisson", validation=_every_third(90))
    X[1] = 1e6 * np.sign(bg.fit(X, y, family="poisson", lam=0.1).coef)
    with pytest.warns(bg.SelectionWarning, match="overflows in row 1"):
        result = bg.validate(X, y, family="poisson", validation=_every_third(90), **SHORT)
    assert np.isfinite([result.mean, result.se]).all()


def test_a_class_that_is_only_held_out_is_named():
    X, y = regression(90, 5, family="multinomial")
    y[1] = 7
    with pytest.warns(bg.SelectionWarning, match="the path never trains on class 7"):
        bg.validate(X, y, family="multinomial", validation=_every_third(90), **SHORT)


def test_scoring_adds_no_pass_over_a_row_major_file(tmp_path):
    X, y = _noisy(400, 3000)
    np.save(tmp_path / "X.npy", np.ascontiguousarray(X))
    design, file = counted_npy(tmp_path / "X.npy", 8_000_000)
    grid = {"n_lambdas": 40, "lambda_min_ratio": 0.1}
    result = bg.validate(design, y, patience=None, **grid)
    passes, file.passes = file.passes, 0
    plain = bg.fit_path(design, y, sample_weight=~result.held_out, **grid)
    assert result.path.work.passes == plain.work.passes
    assert passes == pytest.approx(file.passes)


def test_genotypes_are_read_once_more_and_never_unpacked_together(tmp_path):
    X = write_plink(tmp_path / "g.bed", 3000, 1500, missing=0.01)
    X = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    y = X[:, :600].sum(axis=1) + 10 * np.random.default_rng(0).standard_normal(3000)
    design = bg.prepare(bg.Plink(tmp_path / "g.bed", "mean"))
    options = {"n_lambdas": 12, "lambda_min_ratio": 0.05, "penalty_factor": np.arange(1500) > 0}
    result = bg.validate(design, y, patience=None, **options)
    mask = result.held_out
    np.testing.assert_allclose(result.mean, ((y[mask, None] - result.path.predict(X[mask])) ** 2).mean(axis=0))
    peaks = []
    for fit, more in ((bg.validate, {"patience": None}), (bg.fit_path, {"sample_weight": ~mask})):
        tracemalloc.start()
        path = fit(design, y, **options, **more)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    used = len(path.schema.used)
    assert result.path.work.passes <= path.work.passes + used / 1500 + 1e-9
    assert peaks[0] < peaks[1] + 0.6 * 8 * 3000 * used


def test_printing_plotting_and_saving(tmp_path):
    result = bg.validate(*_noisy(100, 50))
    assert "20 held-out rows" in repr(result)
    assert "no longer improving" in repr(result)
    result.save(tmp_path / "result.npz")
    loaded = bg.load(tmp_path / "result.npz")
    assert repr(loaded) == repr(result)
    pd.testing.assert_frame_equal(loaded.table(), result.table())
    from matplotlib.figure import Figure

    assert loaded.plot(Figure().subplots()).get_ylabel() == "held-out deviance"


@pytest.mark.parametrize("seed", range(8))
def test_a_slice_of_the_campaign(seed):
    assert held_out.verdict(small.draw(seed)) in (*SOUND, held_out.NOT_JUDGED)


@pytest.mark.filterwarnings("ignore::bgpath.SelectionWarning", "ignore::bgpath.ConvergenceWarning")
def test_a_separated_last_model_stays_marked_when_patience_ends_there_too():
    X, y, _ = bg.simulate(80, 300, support=3, snr=10, family="binomial", seed=2)
    options = {"family": "binomial", "validation": np.arange(80) % 4 == 0}
    whole = bg.validate(X, y, bg.MCP(), patience=None, **options).path
    assert whole.stop_reason == "separation"
    paths = [bg.validate(X, y, bg.MCP(), patience=patience, **options).path for patience in range(1, 12)]
    assert {len(path) == len(whole) for path in paths} == {False, True}
    for path in paths:
        assert path.stop_reason == ("separation" if len(path) == len(whole) else "patience")
