"""`Surv` as a container: its checks, its slices, missing values, indexes and scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import model_selection as selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bgpath as bg
from bgpath.estimators import PathRegressor, PathRegressorCV
from tests.support.catalogue import regression
from tests.support.intervals import with_starts

N = 60
X, PLAIN = regression(N, 6, family="cox")
Y = with_starts(PLAIN, np.random.default_rng(0), np.resize(["b", "a"], N))
SUBJECT = np.arange(N) // 3
FIT = {"family": "cox", "lam": 0.05, "tol": 1e-11}


def _frame():
    return pd.DataFrame(Y.to_numpy(), index=np.arange(N)[::-1] * 7)


def _from_frame(frame):
    return bg.Surv(frame["time"], frame["event"], frame["start"], frame["strata"])


def _assert_same_fit(y, expected=None, X=X, **options):
    expected = expected or bg.fit(X, Y, **FIT)
    assert expected.coef.any()
    np.testing.assert_allclose(bg.fit(X, y, **FIT | options).coef, expected.coef, atol=1e-6)


def test_without_starts_it_is_the_two_columns():
    _assert_same_fit(bg.Surv(*PLAIN.T), bg.fit(X, PLAIN, **FIT))
    _assert_same_fit(bg.Surv(*PLAIN.T, strata=Y.strata), bg.fit(X, PLAIN, **FIT | {"family": bg.Cox(strata=Y.strata)}))


def test_any_kind_of_column_serves():
    frame = _frame()
    _assert_same_fit(_from_frame(frame.astype({"event": "boolean", "strata": "category", "start": "Float64"})))
    _assert_same_fit(_from_frame(pl.DataFrame({name: frame[name].tolist() for name in frame})))
    _assert_same_fit(bg.Surv(Y.time[:, None], list(Y.event + 1), tuple(Y.start), list(Y.strata)))
    _assert_same_fit(bg.Surv(Y.time - 50, Y.event, Y.start - 50), family=bg.Cox(strata=Y.strata))
    _assert_same_fit(np.asarray(Y))
    _assert_same_fit(pickle.loads(pickle.dumps(Y)))


@pytest.mark.parametrize("rows", [slice(5, 20, 2), [4, 4, -1], np.arange(N) % 2 == 0, pd.Series(Y.event > 0), 3, []])
def test_it_slices_by_row(rows):
    part, wanted = _from_frame(_frame())[rows], np.atleast_1d(np.arange(N)[rows])
    assert (len(part), part.shape) == (len(wanted), wanted.shape)
    assert part.to_numpy().tolist() == Y.to_numpy()[wanted].tolist()
    assert part.index.equals(_frame().index[wanted])


def test_a_slice_of_censored_rows_keeps_rs_coding():
    assert not bg.Surv([1, 2, 3], [1, 1, 2])[:2].event.any()


def test_it_copies_its_arguments_and_cannot_be_changed():
    time, strata = np.arange(3.0), np.arange(3)
    y = bg.Surv(time, [0, 1, 1], strata=strata)
    time[:] = strata[:] = 9
    assert y.time.tolist() == y.strata.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="read-only"):
        y[[0, 1]].time[0] = -1
    with pytest.raises(IndexError, match=r"\.time"):
        y[:, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": [0, 5, 0]}, "row 1 ends before it starts: its start is 5.0 and its time is 4.0"),
        ({"start": [0, 4, 5]}, "row 1 ends when it starts.*2 rows are like this"),
        ({"start": [0, 0]}, "start has 2 entries, but time has 3"),
        ({"start": [0, -np.inf, 0]}, "start must be finite, but holds -inf at row 1"),
        ({"time": [1, 2, np.inf]}, "time must be finite, but holds inf at row 2"),
        ({"time": [1, -2, 3]}, "time must be non-negative, but holds -2.0 at row 1"),
        ({"time": np.ones((3, 2))}, "time must have one dimension"),
        ({"time": np.arange(3).astype("datetime64[D]")}, "time must hold real numbers"),
        ({"event": [0, 1, 3]}, "event must be 0 or 1 .* 3.0 at row 2"),
        ({"event": [0, 1, 2]}, "mixes two codings"),
        ({"event": ["dead", "alive", "dead"]}, "event must hold real numbers"),
        ({"event": 1}, "event must have one dimension"),
        ({"time": [0, 0, 1], "event": [3, 4, 5], "start": [1, 0, 1]}, r"unlike R's, .* Surv\(stop, event, start="),
        ({"strata": [1, 2]}, "strata must have one label for each of the 3 times"),
        ({"strata": ["a", 1, "b"]}, "all text or all numbers.* row 1"),
        ({"time": pd.Series([3, 4, 5]), "event": pd.Series([1, 0, 1], [2, 1, 0])}, "event has time's index in another"),
    ],
)
def test_bad_values_are_refused_with_their_row(arguments, message):
    with pytest.raises(bg.InputError, match=message):
        bg.Surv(**{"time": [3, 4, 5], "event": [1, 0, 1]} | arguments)


@pytest.mark.parametrize(
    ("y", "family", "message"),
    [
        (np.c_[Y.start, Y.time, Y.event], "cox", r"a start or a stratum.*bg\.Surv\(stop, event, start="),
        (Y, "gaussian", 'needs family="cox"'),
        (Y[1:], "cox", "y has 59 rows, but X has 60"),
        (Y, bg.Cox(strata=SUBJECT), "strata are given twice"),
        (bg.Surv(Y.time, 0 * Y.event, Y.start), "cox", "no events"),
    ],
)
def test_a_y_that_does_not_suit_the_fit_is_refused(y, family, message):
    for fit in (lambda: bg.fit_path(X, y, family=family), lambda: PathRegressor(family=family).fit(X, y)):
        with pytest.raises(bg.InputError, match=message):
            fit()


@pytest.mark.parametrize("column", ["time", "event", "start", "strata"])
def test_a_missing_value_follows_the_rule(column):
    frame = _frame().astype({"event": "boolean", "time": "Float64"})
    frame.loc[frame.index[2], column] = None
    y, kept = _from_frame(frame), np.arange(N) != 2
    with pytest.raises(bg.InputError, match=f"{column} .* row 2"):
        bg.fit(X, y, **FIT)
    _assert_same_fit(y, bg.fit(X[kept], Y[kept], **FIT), missing="drop")
    estimator = PathRegressor(missing="drop", **FIT).fit(X, y)
    assert estimator.score(X, y) == pytest.approx(estimator.score(X[kept], Y[kept]))
    with pytest.raises(bg.InputError, match="groups has y's index in another order"):
        bg.cross_validate(X, y, family="cox", missing="drop", groups=pd.Series(SUBJECT, frame.index[::-1]))


def test_a_masked_value_is_missing():
    assert np.isnan(bg.Surv(np.ma.masked_equal([1, 99, 3], 99), [1, 1, 0]).time).tolist() == [False, True, False]


def test_rows_are_checked_against_the_index_of_x():
    frame = _frame()
    features, shuffled = pd.DataFrame(X, frame.index), _from_frame(frame.sample(frac=1, random_state=0))
    with pytest.raises(bg.InputError, match=r"in another order; align them, as with y\.loc\[X\.index\]"):
        bg.fit(features, shuffled, **FIT)
    _assert_same_fit(shuffled.loc[features.index], bg.fit(X, Y, **FIT), features)
    _assert_same_fit(_from_frame(frame).to_numpy(), bg.fit(X, Y, **FIT), features.set_axis(frame.index[::-1]))


def test_train_test_split_keeps_rows_together():
    frame = _frame()
    parts = selection.train_test_split(
        pd.DataFrame(X, frame.index), _from_frame(frame), stratify=Y.event, random_state=0
    )
    train, test, y_train, y_test = parts
    np.testing.assert_array_equal(y_test.start, frame.start[test.index])
    assert 0.5 < PathRegressor(**FIT).fit(train, y_train).score(test, y_test) <= 1


def test_scikit_learn_scores_and_searches():
    folds, model = selection.GroupKFold(3), make_pipeline(StandardScaler(), PathRegressor(**FIT))
    scores = selection.cross_val_score(model, X, Y, groups=SUBJECT, cv=folds, error_score="raise")
    by_hand = [model.fit(X[a], Y[a]).score(X[b], Y[b]) for a, b in folds.split(X, Y, SUBJECT)]
    np.testing.assert_allclose(scores, by_hand)
    assert selection.cross_val_predict(model, X, Y, cv=3).shape == (N,)
    search = selection.GridSearchCV(PathRegressor(family="cox"), {"lam": [5, 0.05]}, cv=3, error_score="raise")
    assert search.fit(X, Y).best_params_ == {"lam": 0.05}


@pytest.mark.parametrize("splitter", [selection.GroupKFold(3), selection.StratifiedGroupKFold(3)], ids=str)
def test_a_splitter_serves_as_the_folds(splitter):
    estimator = PathRegressorCV(family="cox", cv=splitter, lambdas=[0.2, 0.1]).fit(X, Y, groups=SUBJECT)
    assert np.ptp(estimator.cv_.folds.reshape(-1, 3), axis=1).max() == 0


def test_a_stratified_model_is_never_scored_without_strata():
    estimator, unstratified = PathRegressor(**FIT).fit(X, Y), bg.Surv(Y.time, Y.event, Y.start)
    assert estimator.score(X, unstratified, strata=Y.strata) == estimator.score(X, Y)
    with pytest.raises(bg.InputError, match="these rows' strata"):
        estimator.score(X, unstratified)
    by_family = PathRegressor(**FIT | {"family": bg.Cox(strata=Y.strata)}).fit(X, unstratified)
    assert by_family.score(X, unstratified) == pytest.approx(by_family.score(X[::-1], Y[::-1]))
