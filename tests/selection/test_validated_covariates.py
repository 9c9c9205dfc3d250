"""Covariates with `validate` and its checkpoints."""

import numpy as np
import pytest

import bgpath as bg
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
