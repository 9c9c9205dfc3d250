"""Covariates on the command line, and traits that share their passes in a batch."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bgpath as bg
from tests.cli.batches import results
from tests.support.genotypes import write_plink

N = 120
TIGHT = "--lambda 0.1 --tol 1e-12 --out model.npz"
FIT = f"fit set.bed --response pheno.txt --target t0 {TIGHT}"
TRAITS = """
out = "out"
[[job]]
data = "set.bed"
response = "pheno.txt"
covariates = "covar.txt"
categorical = "batch"
missing = "mean"
target = "*"
max_features = 10
n_lambdas = 20
tol = 1e-12
"""


def write(frame, file, **options):
    """As PLINK would, and in another order than the .fam file's."""
    frame.sample(frac=1, random_state=0).to_csv(file, sep="\t", na_rep="NA", **options)


@pytest.fixture
def cohort(bgpath):
    rng = np.random.default_rng(0)
    ids = pd.MultiIndex.from_arrays([[f"f{i // 2}" for i in range(N)], ["s1", "s2"] * (N // 2)], names=["#FID", "IID"])
    X = write_plink("set.bed", N, 1500, fid=ids.get_level_values(0), iid=ids.get_level_values(1))
    covariates = pd.DataFrame(rng.standard_normal((N, 3)), ids, ["PC1", "PC2", "PC3"])
    covariates["sex"] = rng.choice(["f", "m"], N)
    covariates["batch"] = pd.Categorical(rng.integers(1, 4, N))
    signals = X[:, :4] + covariates.PC1.to_numpy()[:, None] + rng.standard_normal((N, 4))
    traits = pd.DataFrame(signals, ids, ["t0", "t1", "t2", "t3"])
    write(covariates, "covar.txt")
    write(traits, "pheno.txt")
    return X, covariates.reset_index(drop=True), traits.t0.to_numpy(), covariates, traits


def assert_fits(X, y, covariates, **options):
    expected = bg.fit(X, y, covariates=covariates, lam=0.1, tol=1e-12, **options)
    model = bg.load("model.npz")
    np.testing.assert_allclose(model.covariate_coef, expected.covariate_coef, atol=1e-5)
    np.testing.assert_allclose(model.coef, expected.coef, atol=1e-5)
    return expected.predict(X, covariates=covariates)


def test_a_plink_covariate_file(bgpath, cohort):
    X, covariates, y, *_ = cohort
    shown = bgpath(f"{FIT} --covariates covar.txt --categorical batch --json").json
    assert shown["model"]["coefficients"][1]["feature"] == "(covariate) PC1"
    expected = assert_fits(X, y, covariates)
    predicted = bgpath("predict model.npz set.bed --covariates covar.txt").frame.prediction
    np.testing.assert_allclose(predicted, expected, atol=1e-4)
    model = bg.load("model.npz")
    scores = bgpath("predict model.npz set.bed --covariates 0").frame.prediction
    np.testing.assert_allclose(scores, model.intercept + X @ model.coef)
    assert "name their file with --covariates" in bgpath("predict model.npz set.bed", 2).err


@pytest.mark.parametrize(
    "choice", ["--covariate PC1-PC3,sex", "--covariate pc1,PC2 --covariate PC3,sex", "--drop batch"]
)
def test_choosing_columns(bgpath, cohort, choice):
    X, covariates, y, *_ = cohort
    bgpath(f"{FIT} --covariates covar.txt {choice}")
    assert_fits(X, y, covariates.drop(columns="batch"))


@pytest.mark.parametrize("choice", ["", "--covariate V3,V5"])
def test_a_file_with_no_header(bgpath, cohort, choice):
    X, covariates, y, by_id, _ = cohort
    write(by_id[["PC1", "PC2", "PC3"]], "bare.txt", header=False)
    bgpath(f"{FIT} --covariates bare.txt {choice}")
    expected = assert_fits(X, y, covariates[["PC1", "PC3"] if choice else ["PC1", "PC2", "PC3"]])
    predicted = bgpath("predict model.npz set.bed --covariates bare.txt").frame.prediction
    np.testing.assert_allclose(predicted, expected, atol=1e-4)


def test_covariates_in_the_phenotype_file(bgpath, cohort):
    X, covariates, y, by_id, traits = cohort
    write(traits.join(by_id), "pheno.txt")
    bgpath(f"{FIT} --covariate PC1,batch --categorical batch")
    expected = assert_fits(X, y, covariates[["PC1", "batch"]])
    for option in ("--response", "--covariates"):
        predicted = bgpath(f"predict model.npz set.bed {option} pheno.txt").frame.prediction
        np.testing.assert_allclose(predicted, expected, atol=1e-4)
    assert "name its covariates with --covariate" in bgpath(f"{FIT} --covariates pheno.txt", 2).err
    assert "'t0' is the response" in bgpath(f"{FIT} --covariate t0,PC1", 2).err


def test_covariates_in_the_data_file(bgpath, study):
    X, traits = study
    X.assign(y=traits.y, site=traits.site).to_csv("data.csv")
    bgpath(f"fit data.csv --covariate a,site {TIGHT}")
    expected = assert_fits(X.drop(columns="a"), traits.y, X[["a"]].join(traits.site))
    np.testing.assert_allclose(bgpath("predict model.npz data.csv").frame.prediction, expected, atol=1e-4)
    bgpath("cv data.csv --covariate a,site --folds 3 --n-lambdas 8 --out cv.npz")
    assert bg.load("cv.npz").path.covariate_names == ("a", "site=u", "site=v", "site=w")


@pytest.mark.parametrize("rule", ["mean", "median", "drop"])
def test_missing_values_follow_the_rule_and_absent_samples_are_left_out(bgpath, cohort, rule):
    X, covariates, y, by_id, _ = cohort
    by_id.iloc[20, 1] = covariates.iloc[20, 1] = np.nan
    write(by_id[10:].assign(site="one"), "covar.txt")
    options = f"{FIT} --covariates covar.txt --categorical batch"
    assert "the value is missing" in bgpath(options, 2).err
    assert bgpath(f"{options} --missing {rule} --json").json["rows"] == N - 10 - (rule == "drop")
    expected = assert_fits(X[10:], y[10:], covariates[10:], missing=rule)
    predicted = bgpath("predict model.npz set.bed --covariates covar.txt").frame.prediction
    np.testing.assert_allclose(predicted, np.r_[np.full(10, np.nan), expected], atol=1e-4)


def test_refusals(bgpath, cohort):
    write(cohort[3][1:], "short.txt")
    for options, message in [
        ("--covariates short.txt", "short.txt lacks 1 of the samples in set.bed"),
        ("--covariates covar.txt --covariate PC4", "covar.txt has no column 'PC4'"),
        ("--covariates covar.txt --categorical bach", "nor is it among the covariates"),
        ("--covariates-skip 1", "--covariates-skip needs --covariates"),
        ("--covariates nowhere.txt", "there is no file"),
        ("--covariates covar.txt --gram sums --n 9", "covariates need the rows"),
    ]:
        assert message in bgpath(f"{FIT} {options}", 2).err
    bgpath(FIT)
    assert "fitted without covariates" in bgpath("predict model.npz set.bed --covariates covar.txt", 2).err


def test_a_batch_of_traits_shares_its_passes(bgpath, cohort):
    X, covariates, _, _, traits = cohort
    traits = traits.mask(np.random.default_rng(1).random(traits.shape) < 0.1)
    write(traits, "pheno.txt")
    Path("jobs.toml").write_text(TRAITS)

    def statuses():
        return [row["status"] for row in bgpath("batch jobs.toml --json").json]

    assert statuses() == ["done"] * 4
    paths = [bg.load(f"out/set_{name}_l1.npz") for name in traits]
    expected = bg.fit_paths(X, traits.to_numpy(), covariates=covariates, max_features=10, n_lambdas=20, tol=1e-12)
    for path, wanted in zip(paths, expected, strict=True):
        assert path.n_rows == wanted.n_rows < N
        np.testing.assert_allclose(path.coef.toarray(), wanted.coef.toarray(), atol=1e-5)
        np.testing.assert_allclose(path.covariate_coef, wanted.covariate_coef, atol=1e-5)

    before = results()
    assert statuses() == ["kept"] * 4
    assert results() == before
    Path("out/set_t2_l1.npz").unlink()
    assert statuses() == ["kept", "kept", "done", "kept"]
    assert sum(path.work.passes for path in paths) < 2 * bg.load("out/set_t2_l1.npz").work.passes
    write(cohort[3].drop(columns="PC3"), "covar.txt")
    assert statuses() == ["done"] * 4


def test_a_trait_that_fails_in_lock_step_stops_no_other(bgpath, cohort):
    write((cohort[4] > 1).astype(int).assign(t1=1), "pheno.txt")
    Path("jobs.toml").write_text(TRAITS.replace("tol = 1e-12", 'family = "binomial"'))
    outcomes = bgpath("batch jobs.toml --json", 3).json
    assert [row["status"] for row in outcomes] == ["done", "failed", "done", "done"]
    assert "one class" in outcomes[1]["message"]


@pytest.mark.filterwarnings("ignore::bgpath.SelectionWarning")
def test_a_batch_of_validated_traits_shares_its_passes(bgpath, cohort):
    Path("jobs.toml").write_text(TRAITS + 'command = "cv"\nvalidation = 0.25\n')
    assert [r["status"] for r in bgpath("batch jobs.toml --json").json] == ["done"] * 4
    together = [bg.load(f"out/set_t{k}_l1_cv.npz") for k in range(4)]
    Path("out/set_t2_l1_cv.npz").unlink()
    bgpath("batch jobs.toml --json")
    alone = bg.load("out/set_t2_l1_cv.npz")
    np.testing.assert_allclose(alone.mean, together[2].mean, rtol=1e-5)
    assert sum(cv.path.work.passes for cv in together) < 2 * alone.path.work.passes


def test_covariates_are_matched_by_sample_id(bgpath, cohort):
    X, Z, y, by_id, _ = cohort
    genotypes = bg.Plink("set.bed")
    given = by_id[10:].sample(frac=1, random_state=1)
    expected = bg.fit(X[10:], y[10:], covariates=Z[10:], lam=0.1, tol=1e-12)
    for form in (given, given.reset_index()):
        model = bg.fit(genotypes, y, covariates=form, missing="mean", lam=0.1, tol=1e-12)
        np.testing.assert_allclose(model.covariate_coef, expected.covariate_coef, atol=1e-5)
        np.testing.assert_allclose(
            model.predict(genotypes, covariates=form),
            np.r_[[np.nan] * 10, expected.predict(X[10:], covariates=Z[10:])],
            atol=1e-4,
        )
        with pytest.raises(bg.InputError, match="covariates lacks 10"):
            bg.fit(genotypes, y, covariates=form, lam=0.1)


def test_minus_nine_is_a_missing_covariate(bgpath, cohort):
    X, covariates, y, by_id, _ = cohort
    write(by_id[["PC1"]].mask(np.arange(N)[:, None] < 10, -9), "covar.txt")
    assert "PC1" in bgpath(f"{FIT} --covariates covar.txt", 2).err
    bgpath(f"{FIT} --covariates covar.txt --missing drop")
    assert_fits(X[10:], y[10:], covariates[["PC1"]][10:])
