"""Arguments that could be read either by sample ID or by position."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bgpath as bg
from bgpath.cli.main import main
from bgpath.estimators import PathRegressor
from tests.support.genotypes import write_plink

N = 90
GRID = {"lambdas": [0.5, 0.2, 0.1], "tol": 1e-12}


@pytest.fixture
def study():
    """A set whose IIDs are 1 to N, its values, its people in order, and the same people as a shuffled file has them."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"FID": [f"f{i}" for i in range(N)], "IID": np.arange(1, N + 1), "age": rng.normal(size=N)})
    X = write_plink("set.bed", N, 20, fid=people.FID, iid=people.IID.astype(str))
    people["y"] = X[:, 0] + people.age + rng.normal(size=N)
    people["held"] = np.arange(N) % 4 == 0
    return bg.Plink("set.bed", missing="mean"), X, people, people.sample(frac=1, random_state=0).reset_index(drop=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, table: bg.fit(X, table[["IID", "y"]], covariates=table[["age"]], lam=0.1),
        lambda X, table: bg.fit(X, table.y, covariates=table[["IID", "age"]], lam=0.1),
        lambda X, table: bg.fit(X, table[["IID", "y"]], offset=table.age, lam=0.1),
        lambda X, table: bg.fit_paths(X, table[["IID", "y"]], covariates=table.age),
        lambda X, table: bg.validate(X, table[["IID", "y"]], validation=table.held),
        lambda X, table: bg.cross_validate(X, table[["IID", "y"]], folds=table.held),
        lambda X, table: PathRegressor().fit(X, table[["IID", "y"]], sample_weight=table.held + 1.0),
    ],
)
def test_row_numbers_beside_shuffled_ids_are_refused(call, study):
    genotypes, _, _, shuffled = study
    with pytest.raises(bg.InputError, match="has only row numbers"):
        call(genotypes, shuffled)


def test_row_numbers_serve_beside_ids_that_are_in_order(study):
    genotypes, X, people, _ = study
    path = bg.fit_path(genotypes, people[["IID", "y"]], covariates=people[["age"]], **GRID)
    expected = bg.fit_path(X, people.y, covariates=people[["age"]], **GRID)
    np.testing.assert_allclose(path.covariate_coef, expected.covariate_coef, atol=1e-5)


@pytest.mark.parametrize("columns", ["IID", ["FID", "IID"]])
def test_whole_numbers_name_validation_samples_if_the_ids_are_numbers(columns, study):
    genotypes, X, people, shuffled = study
    found = bg.validate(genotypes, people.y.to_numpy(), validation=shuffled[shuffled.held][columns], **GRID)
    np.testing.assert_allclose(found.mean, bg.validate(X, people.y, validation=people.held, **GRID).mean, rtol=1e-5)


def test_a_validation_file_is_read_as_a_keep_file_is(study):
    _, X, people, _ = study
    people[["FID", "IID", "y"]].to_csv("y.txt", sep=" ", index=False)
    Path("held.txt").write_text("#IID SEX\n" + "".join(f"{iid} {1 + iid % 2}\n" for iid in people.IID[people.held]))
    command = "cv set.bed --response y.txt --target y --validation held.txt --lambdas 0.5,0.2,0.1 --out cv.npz"
    assert main(command.split()) == 0
    expected = bg.validate(X, people.y, validation=people.held, **GRID)
    np.testing.assert_allclose(bg.load("cv.npz").mean, expected.mean, rtol=1e-4)


def test_zeros_and_ones_are_a_mask(study):
    assert bg.Plink("set.bed", keep=np.arange(N) % 2, extract=np.arange(20) % 4 // 3).shape == (N // 2, 5)


def test_fid_is_no_covariate_beside_an_index_of_iids(study):
    genotypes, _, _, shuffled = study
    table = shuffled.set_index("IID")
    assert bg.fit(genotypes, table.y, covariates=table[["FID", "age"]], lam=0.1).covariate_names == ("age",)


def test_an_estimator_scores_the_samples_that_have_covariates(study):
    genotypes, X, people, _ = study
    age = people.set_index("IID").age[5:]
    y = people.y.to_numpy()
    score = PathRegressor(lam=0.1).fit(genotypes, y, covariates=age).score(genotypes, y, covariates=age)
    plain = age.to_numpy()
    expected = PathRegressor(lam=0.1).fit(X[5:], y[5:], covariates=plain).score(X[5:], y[5:], covariates=plain)
    assert score == pytest.approx(expected, abs=1e-5)
