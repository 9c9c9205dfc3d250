"""A binomial or multinomial y that has a column of counts or proportions for each class."""

import numpy as np
import pandas as pd
import pytest

import bgpath as bg
from tests.support.catalogue import class_counts, example_options, regression
from tests.support.oracles import assert_same_path, certified_path

TIGHT = {"n_lambdas": 6, "lambda_min_ratio": 0.05, "tol": 1e-11}
families = pytest.mark.parametrize("family", ["binomial", "multinomial", bg.Multinomial(grouped=True)], ids=str)


def _problem(family="multinomial", n=40):
    X, labels = regression(n, 10, family=family)
    return X, class_counts(labels, np.random.default_rng(0))


@families
def test_counts_equal_the_observations_one_by_one(family, store):
    X, counts = _problem(family)
    rows, labels = (index.ravel().repeat(counts.ravel()) for index in np.indices(counts.shape))
    folds = np.arange(40) % 3
    options = {"family": family, "metric": "misclassification", "lambdas": [0.1, 0.05, 0.01], "tol": 1e-11}
    cv = bg.cross_validate(store(X), counts, folds=folds, **options)
    expected = bg.cross_validate(X[rows], labels, folds=folds[rows], **options)
    np.testing.assert_allclose(cv.path.predict(X), expected.path.predict(X), atol=1e-5)
    np.testing.assert_allclose(cv.mean, expected.mean)
    assert cv.path.n_rows == counts.sum()
    np.testing.assert_allclose(np.diff(cv.path.criterion("bic")), np.diff(expected.path.criterion("bic")), atol=1e-3)


@families
@pytest.mark.parametrize("options", ["no intercept", "everything"])
def test_gaps(family, options):
    certified_path(*_problem(family), every=4, **example_options(options, 40, 10, family))


def test_proportions_with_their_totals_as_weights():
    X, counts = _problem()
    totals = counts.sum(axis=1)
    path = bg.fit_path(X, counts / totals[:, None], family="multinomial", sample_weight=totals, **TIGHT)
    assert_same_path(path, bg.fit_path(X, counts, family="multinomial", **TIGHT))


def test_names_label_the_classes_and_order_an_offset():
    X, counts = _problem()
    offset = pd.DataFrame(X[:, :3] / 5, columns=["c", "a", "b"])
    frame = pd.DataFrame(counts, columns=["c", "a", "b"])
    path = bg.fit_path(X, frame, family="multinomial", offset=offset[["a", "b", "c"]], **TIGHT)
    expected = bg.fit_path(X, counts, family="multinomial", offset=offset.to_numpy(), **TIGHT)
    assert path.classes.tolist() == ["c", "a", "b"]
    np.testing.assert_allclose(path.predict(X, offset[["b", "a", "c"]]), expected.predict(X, offset.to_numpy()))


def test_a_binomial_models_the_second_column_or_the_positive_one():
    X, counts = _problem("binomial")
    frame = pd.DataFrame(counts, columns=["well", "ill"])
    second, first = (bg.fit(X, frame, lam=0.02, family=bg.Binomial(positive)) for positive in (None, "well"))
    assert (second.outcome, first.outcome) == ("binomial for 'ill'", "binomial for 'well'")
    np.testing.assert_allclose(first.coef, -second.coef, atol=1e-6)


def test_rows_with_no_count_or_a_missing_one_are_left_out():
    X, counts = _problem()
    expected = bg.fit_path(X[2:], counts[2:], family="multinomial", **TIGHT)
    counts = np.vstack(([0, 0, 0], [1, np.nan, 2], counts[2:]))
    assert_same_path(bg.fit_path(X, counts, family="multinomial", missing="drop", **TIGHT), expected)


def test_a_class_that_one_fold_never_sees():
    X, counts = _problem()
    counts = np.column_stack((counts, np.arange(40) == 0))
    with pytest.warns(bg.SelectionWarning, match=r"^fold 0 never trains on class 3\."):
        cv = bg.cross_validate(X, counts, family="multinomial", folds=np.arange(40) % 2, offset=X[:, :4] / 9, **TIGHT)
    assert np.isfinite(cv.mean).all()


def test_separation_needs_every_class_of_a_row():
    X, counts = _problem()
    X[:, 0] = np.arange(40) < 4
    options = {"family": "multinomial", "penalty_factor": np.arange(10) > 0}
    counts[:4] = [5, 1, 1]
    certified_path(X, counts, every=9, **options)
    counts[:4] = [5, 1, 0]
    with pytest.raises(bg.InputError, match=r"no minimiser.*column 0"):
        bg.fit_path(X, counts, **options)


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        ("multinomial", [[1, 2], [0, -1], [1, 1]], "counts or proportions.* -1.0 at row 1, column 1"),
        ("multinomial", [[1, 2], [0, np.nan], [1, 1]], "finite.* at row 1, column 1"),
        ("multinomial", [[1, 0], [3, 0], [1, 0]], "only one class, 0"),
        ("multinomial", [[1, 2], [1, 1]], "y has 2 rows, but X has 3"),
        ("multinomial", [["a", "b"]] * 3, "the count of each class"),
        ("binomial", np.zeros((3, 2)), "every count in y is zero"),
        ("binomial", np.ones((3, 3)), "two columns, but this one has 3"),
        ("binomial", pd.DataFrame(np.ones((3, 2)), columns=["a", "a"]), "more than one column named 'a'"),
    ],
)
def test_bad_counts_are_named(family, y, message):
    with pytest.raises(bg.InputError, match=message):
        bg.fit_path(np.eye(3), y, family=family)
