"""Covariates with `validate`, checkpoints and sample IDs."""

from pathlib import Path

import numpy as np
import pytest

import bgpath as bg
from tests.cli.test_covariates import TRAITS
from tests.fitting.test_covariates import KINDS, D, Q, stacked, study
from tests.support.catalogue import STORAGES
from tests.support.covariates import stacked_options


@pytest.mark.filterwarnings("ignore::bgpath.SelectionWarning")
@pytest.mark.parametrize("storage", ["F order", "CSC", "streamed from disk"])
@pytest.mark.parametrize("kind", KINDS)
def test_validate_equals_the_stacked_fit_and_resumes_only_with_the_same_covariates(kind, storage, tmp_path):
    X, Z, y, both = study(n=150)
    X = STORAGES[storage](X, tmp_path)
    options = {"n_lambdas": 12, "tol": 1e-12}
    expected = bg.validate(both, y, stacked(KINDS[kind]), **stacked_options(options, D, Q))
    for _ in range(2):  # the second resumes
        got = bg.validate(X, y, KINDS[kind], covariates=Z, checkpoint=tmp_path / "c.npz", **options)
        np.testing.assert_allclose(got.mean, expected.mean, rtol=1e-4)
    with pytest.raises(bg.InputError, match="another fit"):
        bg.validate(X, y, KINDS[kind], covariates=Z[::-1], checkpoint=tmp_path / "c.npz", **options)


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
