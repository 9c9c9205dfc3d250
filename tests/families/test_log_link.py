"""Gamma, Tweedie and the negative binomial, and what glmnet gives for them and for counts of classes."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import TweedieRegressor

import bgpath as bg
from bgpath.families import FAMILIES
from tests.support.catalogue import regression
from tests.support.oracles import Oracle, assert_same_path, certified_path, coefficients

RECORDS = json.loads((Path(__file__).parents[1] / "references/families.json").read_text())
TIGHT = {"n_lambdas": 6, "lambda_min_ratio": 0.05, "tol": 1e-11}


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record["family"])
def test_the_same_model_as_glmnet(record, store):
    X, y, offset = (np.array(record[name]) for name in ("x", "y", "offset"))
    options = {"family": FAMILIES[record["family"]](*record["option"]), "sample_weight": record["weights"]}
    penalty = bg.ElasticNet(record["alpha"])
    path = bg.fit_path(store(X), y, penalty, lambdas=record["lambda"], offset=offset, tol=1e-12, **options)
    assert path.n_nonzero[-1] > 2
    np.testing.assert_allclose(path.predict(X[:5], offset[:5]), np.moveaxis(record["mean"], -1, 1), rtol=1e-5)
    np.testing.assert_allclose(path.deviance_ratio, record["deviance_ratio"], atol=1e-5)


@pytest.mark.parametrize("power", [1, 1.2, 1.8, 2])
def test_ridge_and_unpenalised_fits_match_scikit_learn(power):
    X, y = regression(100, 4, family="gamma" if power == 2 else "tweedie")
    for lam in (0.1, 0):
        ours = bg.fit(X, y, bg.ElasticNet(0), lam=lam, family=bg.Tweedie(power), standardize=False, tol=1e-12)
        theirs = TweedieRegressor(power=power, link="log", alpha=lam, solver="newton-cholesky", tol=1e-11).fit(X, y)
        np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "limit"),
    [
        (bg.Tweedie(1), "poisson"),
        (bg.Tweedie(1 + 1e-12), "poisson"),
        (bg.Tweedie(2 - 1e-12), "gamma"),
        (bg.NegativeBinomial(1e14), "poisson"),
    ],
    ids=str,
)
def test_limits(family, limit):
    X, y = regression(50, 20, family=limit)
    assert_same_path(bg.fit_path(X, y, family=family, **TIGHT), bg.fit_path(X, y, family=limit, **TIGHT))


@pytest.mark.parametrize("unit", [1e-60, 1e60])
@pytest.mark.parametrize("family", [bg.Gamma(), bg.Tweedie()], ids=str)
def test_the_units_of_y_change_only_the_intercept_and_the_lambdas(family, unit):
    X, y = regression(50, 20, family=family)
    plain, scaled = (bg.fit_path(X, y * each, family=family, **TIGHT | {"tol": 1e-9}) for each in (1, unit))
    assert scaled.converged.all()
    np.testing.assert_allclose(scaled.lambdas, plain.lambdas * unit ** (2 - family.power))
    np.testing.assert_allclose(coefficients(scaled), coefficients(plain), atol=1e-5)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(1, 2), st.floats(-2, 4), st.sampled_from([0.3, 1e-2, 1e-4]), st.booleans())
def test_a_loose_gap_is_still_true(power, log_theta, tol, is_tweedie):
    family = bg.Tweedie(round(power, 2)) if is_tweedie else bg.NegativeBinomial(10**log_theta)
    X, y, _ = bg.simulate(30, 40, 3, snr=2, family=family)
    options = {"family": family, "penalty_factor": np.arange(40) > 0}
    oracle = Oracle(X, y, **options)
    loose, tight = (bg.fit_path(X, y, n_lambdas=3, tol=each, **options) for each in (tol, 1e-11))
    for rough, exact in zip(loose, tight, strict=False):
        assert oracle.objective(rough) - oracle.objective(exact) <= rough.gap + 1e-11


def test_values_that_span_many_decades():
    X, _, truth = bg.simulate(80, 30, 3, snr=4)
    rng = np.random.default_rng(0)
    certified_path(X, rng.gamma(0.1, np.exp(X @ truth)), family="gamma", every=5)
    counts = rng.poisson(1e9 * rng.gamma(0.5, np.exp(X @ truth)))
    certified_path(X, counts, family=bg.NegativeBinomial(0.5), every=5)


@pytest.mark.parametrize("family", [bg.Tweedie(), bg.NegativeBinomial(2), bg.NegativeBinomial()], ids=str)
def test_an_unpenalised_indicator_of_zeros_is_refused(family):
    X, y = regression(60, 8, family=family)
    X[:, 0] = y == 0
    with pytest.raises(bg.InputError, match=r"no minimiser.*column 0"):
        bg.fit_path(X, y, family=family, penalty_factor=np.arange(8) > 0)


@pytest.mark.parametrize("family", ["gamma", "tweedie", "negative_binomial", "huber"])
def test_a_constant_y_gives_the_null_model(family):
    with pytest.warns(bg.NullModelWarning, match="y is constant"):
        path = bg.fit_path(regression(20, 3)[0], np.full(20, 7.0), family=family)
    np.testing.assert_allclose(path[0].predict(np.ones((1, 3))), 7)


@pytest.mark.parametrize("family", ["gamma", "tweedie"])
def test_the_criteria_estimate_the_dispersion(family):
    X, _, truth = bg.simulate(300, 60, 4, snr=0.02)
    y = 1e-3 * np.random.default_rng(0).gamma(400, np.exp(X @ truth) / 400)
    chosen = bg.fit_path(X, y, family=family, relax=1, max_features=20).best("bic")
    np.testing.assert_array_equal(chosen.support, np.flatnonzero(truth))


@pytest.mark.parametrize(
    ("family", "bad", "message"),
    [
        ("gamma", 0, "positive for the Gamma family.* 0.0 at row 2"),
        (bg.Tweedie(2), -1, "positive for the Gamma family, or a Tweedie power of 2.* at row 2"),
        ("tweedie", -1, "non-negative for the tweedie family.* -1.0 at row 2"),
        ("negative_binomial", -1, "non-negative for the negative_binomial family.* at row 2"),
        ("tweedie", 1e200, "at most 1e100.* at row 2"),
        ("huber", np.inf, "finite.* at row 2"),
    ],
)
def test_a_response_out_of_range_is_named_unless_it_has_no_weight(family, bad, message):
    X, y = regression(20, 3, family="gamma")
    y[2] = bad
    with pytest.raises(bg.InputError, match=message):
        bg.fit_path(X, y, family=family)
    if np.isfinite(bad):
        cv = bg.cross_validate(X, y, family=family, sample_weight=np.arange(20) != 2, folds=2, lambdas=[0.1])
        assert np.isfinite(cv.mean).all()


@pytest.mark.parametrize(
    ("kind", "option", "values"),
    [
        (bg.Tweedie, "power", [0.99, 2.01, np.nan, "1.5", None]),
        (bg.NegativeBinomial, "theta", [0, -1, np.inf, True]),
        (bg.Huber, "delta", [0, -1, np.inf, "auto"]),
        (bg.Huber, "sigma", [0, np.nan]),
    ],
)
def test_a_bad_option_is_named(kind, option, values):
    for value in values:
        with pytest.raises(bg.InputError, match=f"{option} must be"):
            kind(**{option: value})
