"""Covariates by name: labels, missing values, saved models, predictions and the estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from sklearn.model_selection import cross_val_score

import bgpath as bg
from bgpath.estimators import PathClassifier, PathClassifierCV, PathRegressor, PathRegressorCV
from tests.support.catalogue import outcome, regression

N = 90
FREE = {"age": 0, "sex": 0, "batch": 0}
TIGHT = {"lam": 0.1, "tol": 1e-12}


@pytest.fixture
def study():
    X, y = regression(N, 10)
    rng = np.random.default_rng(0)
    clinical = pd.DataFrame(
        {"age": rng.normal(50, 9, N), "sex": rng.choice(["f", "m"], N), "batch": rng.choice(list("pqr"), N)}
    )
    y = y + clinical.age / 5 + 2 * (clinical.sex == "m") - (clinical.batch == "r")
    return pd.DataFrame(X, columns=list("abcdefghij")), clinical, y


@pytest.mark.parametrize("rule", ["refuse", "mean", "median", "zero", "drop"])
def test_labels_and_missing_values_are_as_in_x(study, rule, tmp_path):
    X, clinical, y = study
    if rule != "refuse":
        clinical.loc[[3, 8], "age"] = clinical.loc[[5], "batch"] = X.loc[[11], "a"] = np.nan
    both = X.join(clinical)
    bg.fit(X, y, covariates=clinical, missing=rule, **TIGHT).save(tmp_path / "model.npz")
    model = bg.load(tmp_path / "model.npz")
    expected = bg.fit(both, y, penalty_factor=FREE, missing=rule, **TIGHT)
    assert model.covariate_names == expected.feature_names[10:] == ("age", "sex=m", "batch=p", "batch=q", "batch=r")
    np.testing.assert_allclose(np.r_[model.coef, model.covariate_coef], expected.coef, atol=1e-5)
    assert model.n_rows == expected.n_rows
    by_name = both[["batch", "j", "sex", "age"]]
    np.testing.assert_allclose(model.predict(X, covariates=by_name), expected.predict(both), atol=1e-5)
    np.testing.assert_allclose(model.predict(X[:1], covariates=clinical[:1]), expected.predict(both[:1]), atol=1e-5)


def test_a_prepared_design_keeps_its_rule_and_gains_no_covariates(study):
    X, clinical, y = study
    clinical.loc[3, "age"] = np.nan
    design = bg.prepare(X, missing="drop")
    assert bg.fit(design, y, covariates=clinical, **TIGHT).n_rows == N - 1
    plain = bg.fit(design, y, **TIGHT)
    assert (plain.n_rows, plain.covariate_coef, plain.covariate_names) == (N, None, None)


FORMS = {
    "array": lambda frame: frame.age.to_numpy(),
    "list": lambda frame: frame.age.tolist(),
    "series": lambda frame: frame.age,
    "sparse": lambda frame: sp.csr_array(frame[["age"]].to_numpy()),
    "labels": lambda frame: frame.sex.to_numpy(str),
    "categorical": lambda frame: pd.Categorical(frame.batch),
    "objects": lambda frame: frame.to_numpy(),
    "dict": lambda frame: frame.to_dict("list"),
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "polars series": lambda frame: pl.Series("sex", frame.sex.tolist()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form(study, form):
    X, clinical, y = study
    columns = {"labels": ["sex"], "polars series": ["sex"], "categorical": ["batch"]}.get(form, ["age"])
    frame = clinical if form in ("objects", "dict", "polars") else clinical[columns]
    given = FORMS[form](clinical)
    predicted = bg.fit(X, y, covariates=given, **TIGHT).predict(X, covariates=given)
    np.testing.assert_allclose(predicted, bg.fit(X, y, covariates=frame, **TIGHT).predict(X, covariates=frame))


def test_results(study, tmp_path):
    X, clinical, y = study
    cv = bg.cross_validate(X, y, bg.GroupLasso(), covariates=clinical, folds=3, n_lambdas=12)
    cv.save(tmp_path / "cv.npz")
    loaded = bg.load(tmp_path / "cv.npz")
    np.testing.assert_array_equal(loaded.predict(X, covariates=clinical), cv.predict(X, covariates=clinical))
    path, model = loaded.path, loaded.best()
    assert path.head(0).covariate_coef.shape == (0, 5)
    np.testing.assert_allclose(path.at(path.lambdas[:2].mean()).covariate_coef, path.covariate_coef[:2].mean(axis=0))
    np.testing.assert_allclose(model.predict(X, covariates=0), model.intercept + X @ model.coef)
    table = model.table()
    assert table.feature[table.covariate].tolist() == list(model.covariate_names)
    assert table.feature[~table.covariate].tolist() == model.selected == model.selected_groups
    np.testing.assert_array_equal(table.coef, np.r_[model.covariate_coef, model.coef[model.support]])


def test_survival_curves(study):
    X, clinical, y = study
    times, both = outcome("cox", y.to_numpy(), np.random.default_rng(0)), X.join(clinical)
    options = {"family": "cox", "lambdas": [0.1, 0.05], "tol": 1e-12}
    path = bg.fit_path(X, times, covariates=clinical, **options)
    expected = bg.fit_path(both, times, penalty_factor=FREE, **options).survival(both, [0.5, 1])
    np.testing.assert_allclose(path.survival(X, [0.5, 1], covariates=clinical), expected, atol=1e-5)
    np.testing.assert_allclose(path[1].survival(X, [0.5, 1], covariates=clinical), expected[:, 1], atol=1e-5)


def test_refusals_in_fitting(study):
    X, clinical, y = study
    with_gap = clinical.assign(age=clinical.age.mask(clinical.index == 7))
    for covariates, message in [
        (clinical[:50].to_numpy(), "covariates has 50 rows, but X has 90"),
        (["age", "sex"], "covariates has 2 rows"),
        ("age", "covariates must hold a value for each row"),
        (clinical[::-1], "covariates has X's index in another order"),
        (with_gap, "covariates, row 7, column 'age': the value is missing"),
        (with_gap.age.to_numpy(), "covariates holds nan at row 7"),
        (clinical.assign(age=np.inf), "covariates, row 0, column 'age': the value is infinite"),
        (np.ones((N, 2, 2)), "covariates must have two dimensions"),
        (np.ones((N, 0)), "covariates is empty"),
        (bg.prepare(X), "in memory"),
    ]:
        with pytest.raises(bg.InputError, match=message):
            bg.fit_path(X, y, covariates=covariates)
    for fit in (bg.fit_path, PathRegressor().fit):
        with pytest.raises(bg.InputError, match="covariates has y's index in another order"):
            fit(X.to_numpy(), y, covariates=clinical[::-1])
    with pytest.raises(bg.InputError, match="penalty_factor has 13 entries, but X has 10"):
        bg.fit_path(X, y, covariates=clinical, penalty_factor=np.ones(13))
    with pytest.raises(bg.InputError, match=r"no minimiser.*'ill'|'ill'.*no minimiser"):
        bg.fit_path(X.to_numpy(), y > 13, family="binomial", covariates={"ill": y > 13})


def test_refusals_in_prediction(study):
    X, clinical, y = study
    model = bg.fit(X, y, covariates=clinical, **TIGHT)
    for covariates, message in [
        (None, r"fitted with covariates \('age', 'sex', 'batch'\)"),
        (clinical.drop(columns="age"), "covariates has no column 'age'(?!.*absent)"),
        (clinical[:5].to_numpy(), "covariates has 5 rows, but X has 90"),
        (clinical[::-1], "another order"),
        (clinical.assign(sex="x"), "has not seen 'x'"),
        (clinical.assign(age=np.nan), "the value is missing"),
    ]:
        with pytest.raises(bg.InputError, match=message):
            model.predict(X, covariates=covariates, absent="mean")
    with pytest.raises(bg.InputError, match="fitted without covariates"):
        bg.fit(X, y, **TIGHT).predict(X, covariates=clinical)


@pytest.mark.parametrize(
    ("estimator", "family"),
    [
        (PathRegressor(lam=0.1), "gaussian"),
        (PathRegressor(lam=0.1, family="cox"), "cox"),
        (PathRegressorCV(cv=3, lambdas=[0.1]), "gaussian"),
        (PathClassifier(lam=0.05), "binomial"),
        (PathClassifierCV(cv=3, lambdas=[0.05]), "multinomial"),
    ],
)
def test_estimators(study, estimator, family):
    X, clinical, y = study
    y = y if family == "gaussian" else outcome(family, y.to_numpy(), np.random.default_rng(0))
    both = X.join(clinical)
    found = sklearn.clone(estimator).set_params(tol=1e-12).fit(X, y, covariates=clinical)
    expected = sklearn.clone(found).set_params(penalty_factor=FREE).fit(both, y)
    np.testing.assert_allclose(np.concatenate((found.coef_, found.covariate_coef_), axis=-1), expected.coef_, atol=1e-4)
    assert found.score(X, y, covariates=clinical) == pytest.approx(expected.score(both, y))
    for method in {"predict", "predict_proba", "decision_function"} & set(dir(found)):
        wanted = getattr(expected, method)(both)
        np.testing.assert_allclose(getattr(found, method)(X, covariates=clinical), wanted, rtol=1e-4, atol=1e-4)


def test_scikit_learn_can_route_them(study):
    X, clinical, y = study
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = PathRegressor(**TIGHT).set_fit_request(covariates=True).set_score_request(covariates=True)
        scores = cross_val_score(estimator, X, y, cv=3, params={"covariates": clinical})
    expected = cross_val_score(PathRegressor(penalty_factor=FREE, **TIGHT), X.join(clinical), y, cv=3)
    np.testing.assert_allclose(scores, expected, rtol=1e-5)
