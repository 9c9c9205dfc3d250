import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.model_selection import RepeatedKFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit

import bgpath as bg
from bgpath._selection import comparison
from bgpath.families import FAMILIES
from bgpath.families.concordance import concordant_pairs
from tests.selection.splitters import AboveMedian
from tests.support.catalogue import MODELS, PENALTIES, STORAGES, example_options, example_penalty, regression

SHORT = {"n_lambdas": 6, "lambda_min_ratio": 0.1, "tol": 1e-12}
pytestmark = pytest.mark.filterwarnings("ignore:.*lambda_min_ratio ends the grid")  # as SHORT is meant to


def _by_hand(X, y, cv, penalty=None, *, splits=None, sample_weight=None, offset=None, **options):
    """Out-of-fold predictions from copies of each fold's rows."""
    n, out = len(y), np.full(cv.predictions.shape, np.nan)
    weights = np.ones(n) if sample_weight is None else sample_weight
    for train, test in splits or [(cv.folds != fold, cv.folds == fold) for fold in np.unique(cv.folds)]:
        known, held = (None, None) if offset is None else (offset[train], offset[test])
        path = bg.fit_path(
            X[train], y[train], penalty or bg.L1(), lambdas=cv.lambdas, sample_weight=weights[train], offset=known,
            tol=1e-12, **options,
        )  # fmt: skip
        out[test] = path.predict(X[test], held)
    assert cv.path.n_nonzero.any()
    return out


@pytest.mark.parametrize("family", MODELS)
def test_a_fold_is_a_fit_on_its_own_rows_with_their_weights_and_offsets(family, store):
    X, y = regression(90, 20, family=family, density=0.7)
    options = example_options("everything", 90, 20, family) | {"family": family}
    cv = bg.cross_validate(store(X), y, folds=3, keep_predictions=True, **SHORT, **options)
    np.testing.assert_allclose(cv.predictions, _by_hand(X, y, cv, **options), rtol=1e-4)
    assert cv.converged.all()


@pytest.mark.parametrize("name", PENALTIES)
def test_every_penalty(narrow, name):
    (X, y), penalty = narrow, example_penalty(name, 12)
    cv = bg.cross_validate(X, y, penalty, folds=3, keep_predictions=True, **SHORT)
    errors = (y[:, None] - _by_hand(X, y, cv, penalty)) ** 2
    np.testing.assert_allclose(cv.mean, errors.mean(axis=0), rtol=1e-5)


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage(wide, storage, tmp_path):
    X, y = wide
    stored = bg.cross_validate(STORAGES[storage](X, tmp_path), y, folds=2, **SHORT)
    np.testing.assert_allclose(stored.mean, bg.cross_validate(X, y, folds=2, **SHORT).mean, rtol=1e-6)


def test_tall_data_and_a_column_that_only_one_fold_varies():
    X, y = regression(1500, 8)
    X[1:, 0] = 7.0
    cv = bg.cross_validate(X, y, folds=3, n_lambdas=10, keep_predictions=True)
    np.testing.assert_allclose(cv.predictions, _by_hand(X, y, cv), atol=1e-4)


@pytest.mark.parametrize("family", MODELS)
def test_a_free_column_that_is_constant_within_a_fold_stays_out_of_it(family, store):
    (X, y), folds = regression(90, 100, family=family), np.arange(90) % 3
    X[folds > 0, 0] = 0.1
    options = {"family": family, "penalty_factor": np.arange(100) > 0}
    cv = bg.cross_validate(store(X), y, folds=folds, keep_predictions=True, **SHORT, **options)
    without = bg.fit_path(X[folds > 0, 1:], y[folds > 0], family=family, lambdas=cv.lambdas, tol=1e-12)
    np.testing.assert_allclose(cv.predictions[folds == 0], without.predict(X[folds == 0, 1:]), rtol=1e-4)


@pytest.mark.parametrize(("family", "metric"), [("binomial", "auc"), ("cox", "c_index")])
def test_where_higher_is_better_the_1se_rule_takes_the_largest_lambda_near_the_top(family, metric):
    cv = bg.cross_validate(
        *regression(120, 20, family=family), family=family, metric=metric, folds=4, n_lambdas=15, lambda_min_ratio=0.05
    )
    top = cv.mean.argmax()
    assert (
        cv.lambdas[np.argmax(cv.mean >= cv.mean[top] - cv.se[top])] == cv.lambda_1se > cv.lambda_min == cv.lambdas[top]
    )


@pytest.mark.parametrize(
    ("family", "metric"), [(family, metric) for family in FAMILIES for metric in FAMILIES[family].metrics]
)
def test_whole_weights_repeat_rows(family, metric):
    X, y = regression(60, 10, family=family)
    counts, folds = np.random.default_rng(0).integers(0, 4, 60), np.arange(60) % 3
    options = {"family": bg.Cox("breslow") if family == "cox" else family, "metric": metric, **SHORT}
    weighted = bg.cross_validate(X, y, folds=folds, sample_weight=counts, **options)
    repeated = bg.cross_validate(X.repeat(counts, 0), y.repeat(counts, 0), folds=folds.repeat(counts), **options)
    np.testing.assert_allclose([weighted.mean, weighted.se], [repeated.mean, repeated.se], rtol=1e-5)


@pytest.mark.parametrize("groups", [None, np.arange(40) // 2])
def test_rows_of_zero_weight_are_as_good_as_deleted(wide, groups):
    (X, y), kept = wide, np.arange(40) % 10 > 2
    weighted = bg.cross_validate(X, np.where(kept, y, 1e305), folds=4, sample_weight=kept, groups=groups, **SHORT)
    deleted = bg.cross_validate(X[kept], y[kept], folds=4, groups=None if groups is None else groups[kept], **SHORT)
    np.testing.assert_allclose(weighted.fold_scores, deleted.fold_scores, rtol=1e-6)


def test_the_seed_decides_and_threads_do_not(wide):
    first, again, other = (
        bg.cross_validate(*wide, seed=seed, n_threads=threads, **SHORT) for seed, threads in ((0, 1), (0, 4), (1, 1))
    )
    np.testing.assert_allclose(first.fold_scores, again.fold_scores, rtol=1e-9)
    assert (first.folds != other.folds).any()


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson", "cox"])
@pytest.mark.parametrize("groups", [None, np.arange(100) // 2])
def test_rare_outcomes_are_shared_out(family, groups):
    X, rare = regression(100, 8)[0], np.arange(100) % 20 == 0
    y = {"cox": np.c_[np.arange(100), rare], "multinomial": np.where(rare, 2, np.arange(100) % 2)}.get(family, rare)
    for seed in range(3):
        cv = bg.cross_validate(X, y, family=family, folds=5, groups=groups, seed=seed, n_lambdas=1)
        assert sorted(cv.folds[rare]) == [0, 1, 2, 3, 4]
        assert np.ptp(np.bincount(cv.folds)) <= (0 if groups is None else 4)
        assert groups is None or (cv.folds[::2] == cv.folds[1::2]).all()


@pytest.mark.filterwarnings("ignore:the choice of model rests on")  # fits to a single count are wild
@pytest.mark.parametrize("family", ["binomial", "poisson", "cox"])
def test_a_degenerate_fold_is_left_out(family):
    X, only = regression(30, 8)[0], np.arange(30) == 0
    y = np.c_[np.arange(30), only] if family == "cox" else only
    with pytest.warns(bg.SelectionWarning, match="1 of 3 folds had to be left out"):
        cv = bg.cross_validate(X, y, family=family, folds=np.arange(30) % 3, keep_predictions=True, **SHORT)
    assert np.isnan(cv.fold_scores[0]).all()
    assert np.isfinite([cv.mean, cv.se]).all()
    assert np.isnan(cv.predictions[:, 0]).tolist() == (cv.folds == 0).tolist()
    assert "left out fold 0" in repr(cv)


def test_a_class_that_a_fold_never_saw_keeps_its_place():
    X, y = regression(60, 8, family="multinomial")
    y, offset = np.array(list("acd"))[y], np.random.default_rng(0).normal(size=(60, 4))
    y[0] = "b"
    with pytest.warns(bg.SelectionWarning, match="never trains on class 'b'") as caught:
        cv = bg.cross_validate(
            X, y, family="multinomial", offset=offset, folds=3, keep_predictions=True, lambdas=[0.1, 0.05]
        )
    assert str(caught[0].message).startswith(f"fold {cv.folds[0]} never trains on class 'b'.")
    unseen = cv.folds == cv.folds[0]
    path = bg.fit_path(
        X[~unseen], y[~unseen], family="multinomial", offset=offset[~unseen][:, [0, 2, 3]], lambdas=cv.lambdas
    )
    expected = np.insert(path.predict(X[unseen], offset[unseen][:, [0, 2, 3]]), 1, 0, axis=2)
    np.testing.assert_allclose(cv.predictions[unseen], expected, atol=1e-4)
    assert np.isfinite(cv.mean).all()


def test_a_fold_of_one_class_has_no_auc():
    X, y = regression(60, 8, family="binomial")
    folds = np.where((y == 0) & (np.arange(60) < 20), 2, np.arange(60) % 2)
    with pytest.warns(bg.SelectionWarning, match="fold 2: its test rows hold no pair"):
        cv = bg.cross_validate(X, y, family="binomial", metric="auc", folds=folds, keep_predictions=True, **SHORT)
    expected = [metrics.roc_auc_score(y[folds == fold], cv.predictions[folds == fold, -1]) for fold in (0, 1)]
    np.testing.assert_allclose(cv.fold_scores[:2, -1], expected)
    assert cv.mean[cv.index("min")] == cv.mean.max()
    assert cv.lambda_1se >= cv.lambda_min


def test_a_fold_that_did_not_converge_is_shown(wide):
    with pytest.warns(bg.ConvergenceWarning, match="in some fit") as caught:
        cv = bg.cross_validate(*wide, folds=3, n_lambdas=4, tol=1e-30)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert (cv.fold_gaps > 1e-30).all()
    assert "did not converge" in repr(cv)


def test_a_constant_response_gives_the_null_model(wide):
    with pytest.warns(bg.NullModelWarning) as caught:
        cv = bg.cross_validate(wide[0], np.full(40, 2.5))
    assert len(caught) == 1
    assert (cv.best().intercept, cv.mean[0], cv.se[0]) == (2.5, 0, 0)


@pytest.mark.parametrize("splitter", [TimeSeriesSplit(3), ShuffleSplit(1, test_size=10, train_size=25, random_state=0)])
def test_splits_that_are_no_partition(wide, splitter):
    (X, y), splits = wide, list(splitter.split(wide[0]))
    cv = bg.cross_validate(X, y, folds=splitter, keep_predictions=True, **SHORT)
    np.testing.assert_allclose(cv.predictions, _by_hand(X, y, cv, splits=splits), atol=1e-5)
    np.testing.assert_array_equal(bg.cross_validate(X, y, folds=iter(splits), **SHORT).mean, cv.mean)
    assert len(splits) > 1 or cv.lambda_1se == cv.lambda_min


def test_repeated_stratified_and_named_folds(wide):
    X, y = wide
    assert bg.cross_validate(X, y, folds=RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), **SHORT).folds is None
    labels = np.where(y > np.median(y), "yes", "no")
    cv = bg.cross_validate(X, labels, family="binomial", folds=StratifiedKFold(2), **SHORT)
    named = bg.cross_validate(X, labels, family="binomial", folds=list(np.array(["p", "q"])[cv.folds]), **SHORT)
    np.testing.assert_array_equal(cv.fold_scores, named.fold_scores)


def test_repeats_do_not_shrink_the_standard_error(wide, tmp_path):
    splits = list(RepeatedKFold(n_splits=4, n_repeats=3, random_state=0).split(wide[0]))
    singly = [bg.cross_validate(*wide, folds=splits[first : first + 4], **SHORT).se for first in (0, 4, 8)]
    for order in (splits, splits[::2] + splits[1::2]):
        bg.cross_validate(*wide, folds=order, **SHORT).save(tmp_path / "cv.npz")
        np.testing.assert_allclose(bg.load(tmp_path / "cv.npz").se, np.sqrt(np.mean(np.square(singly), axis=0)))


def test_random_splits_have_the_corrected_standard_error(wide):
    cv = bg.cross_validate(*wide, folds=ShuffleSplit(20, test_size=10, random_state=0), **SHORT)
    np.testing.assert_allclose(cv.se, cv.fold_scores.std(axis=0, ddof=1) * np.sqrt(1 / 20 + 10 / 30))


@pytest.mark.parametrize("family", ["gaussian", "multinomial", "cox"])
@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, bg.prepare, lambda X: bg.prepare(sp.csc_array(X))])
def test_a_splitter_sees_the_users_x_and_y(family, convert):
    values, y = regression(60, 5, family=family)
    X = convert(values)
    splitter = AboveMedian()
    cv = bg.cross_validate(X, y, family=family, folds=splitter, **SHORT)
    assert cv.folds.tolist() == (values[:, 2] > np.median(values[:, 2])).tolist()
    assert splitter.y is y
    assert splitter.X is X or np.array_equal(splitter.X[:, 2], values[:, 2])


def test_a_stratified_splitter_shares_out_events_and_proportions():
    X, y = regression(60, 5, family="cox")
    events = y[:, 1]
    for family, response in (("cox", y), ("binomial", 0.2 + 0.5 * events)):
        cv = bg.cross_validate(X, response, family=family, folds=StratifiedKFold(3), **SHORT)
        assert np.bincount(cv.folds, events).tolist() == [15, 15, 15]


def test_penalties_are_compared_on_the_same_folds(wide, tmp_path):
    penalties = [bg.ElasticNet(0.05), bg.L1(), bg.ElasticNet(0.3)]
    alone = [bg.cross_validate(*wide, penalty, folds=4, **SHORT) for penalty in penalties]
    bg.cross_validate(*wide, penalties, folds=4, keep_predictions=True, **SHORT).save(tmp_path / "cv.npz")
    cv = bg.load(tmp_path / "cv.npz")
    for candidate, expected in zip(cv.candidates, alone, strict=True):
        np.testing.assert_array_equal(candidate.fold_scores, expected.fold_scores)
    assert cv.position == np.argmin([each.mean.min() for each in alone]) > 0
    assert cv.summary()["penalty"][::2].tolist() == list(map(repr, penalties))
    assert cv.table()["mean"].tolist() == cv.mean.tolist()


def test_strata_are_scored_apart():
    (X, y), strata = regression(80, 8, family="cox"), np.arange(80) % 2
    later = y + np.c_[100 * strata, np.zeros(80)]
    for metric in bg.Cox.metrics:
        options = {"family": bg.Cox(strata=strata), "metric": metric, "folds": 3, **SHORT}
        np.testing.assert_allclose(*(bg.cross_validate(X, times, **options).mean for times in (y, later)))


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4), min_size=1, max_size=20))
def test_concordance_counts_every_pair(rows):
    risk, time, event, weights = np.array(rows, float).T
    event = event % 2
    comparable = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    pairs = comparable * np.outer(weights * event, weights)
    agreed, total = concordant_pairs(risk[:, None], time, event, weights)
    assert (agreed[0], total) == ((pairs * (1 + np.sign(risk[:, None] - risk)) / 2).sum(), pairs.sum())


def test_an_interruption_stops_every_thread(wide, monkeypatch):
    calls = []

    def interrupt(*arguments, **_):
        calls.append(arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(comparison.Comparison, "_test", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bg.cross_validate(*wide, folds=40, n_threads=2, **SHORT)
    assert len(calls) <= 2


def test_progress_counts_every_fit(wide, capsys):
    bg.cross_validate(sp.csr_array(wide[0]), wide[1], folds=3, progress=True, **SHORT)
    shown = capsys.readouterr().err
    assert all(word in shown for word in ("24/24", "lambda", "features", "gap"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": "5"}, "whole number"),
        ({"folds": 41}, "41 folds need as many rows"),
        ({"folds": 3, "groups": np.arange(40) % 2}, "as many groups"),
        ({"folds": np.arange(39)}, "one label for each of the 40 rows"),
        ({"folds": np.zeros(40)}, "no rows of positive weight to train on"),
        ({"folds": np.r_[np.nan, np.arange(39)]}, "folds must be finite"),
        ({"folds": np.arange(40) % 2, "groups": np.arange(40)}, "groups go with"),
        ({"folds": [([0, 1, 2], [2, 3])]}, "trains on row 2, which it also tests"),
        ({"folds": [([0, 1, 2], [40])]}, "from 0 to 39"),
        ({"folds": [([0], [1], [2])]}, "must be a pair"),
        ({"folds": object()}, "folds must be a number"),
        ({"metric": "auc"}, "for the gaussian family, metric must be"),
        ({"penalty": [bg.L1(), "ridge"]}, "penalty must be a penalty object"),
        ({"penalty": []}, "penalty must be a penalty object"),
        ({"relax": [0.5, 2]}, "relax must be"),
        ({"seed": -1}, "seed must be"),
        ({"lambdas": [0.01], "max_features": 1}, "is empty"),
        ({"family": "binomial", "y": np.arange(40) % 2, "metric": "auc", "folds": 40}, "no fold holds two rows"),
        ({"family": "binomial", "y": np.arange(40) % 2, "folds": np.arange(40) % 2}, "no fold can be fitted"),
    ],
)
def test_refusals(wide, options, message):
    with pytest.raises(bg.InputError, match=message):
        bg.cross_validate(**{"X": wide[0], "y": wide[1], "n_lambdas": 2} | options)
