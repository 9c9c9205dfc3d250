import json

import numpy as np
import pytest

import bgpath as bg
from tests.selection.glmnet_cases import CASES, REFERENCE, case

CURVES = json.loads(REFERENCE.read_text())


@pytest.mark.parametrize("name", CASES)
def test_curves_match_cv_glmnet(name):
    (X, y, options), expected = case(name), CURVES[name]
    cv = bg.cross_validate(X, y, tol=1e-12, **options)
    np.testing.assert_allclose(cv.mean, expected["mean"], rtol=1e-6)
    np.testing.assert_allclose(cv.se, expected["se"], rtol=1e-5)
    assert (cv.lambda_min, cv.lambda_1se) == pytest.approx((expected["lambda_min"], expected["lambda_1se"]), rel=1e-10)
