"""The formulas, against the paper's corollaries and against brute force."""

from math import log, pi, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import bgpath as bg
from bgpath.theory import bounds

n, d, s, sigma, gamma, kappa, phi_max = 500, 3000, 7, 1.3, 1.4, 0.6, 11.0
SETTING = {"n": n, "d": d, "s": s, "sigma": sigma, "gamma": gamma, "kappa": kappa, "phi_max": phi_max}


def constants(result):
    """lambda, c and the three upper bounds, without the factors that the corollaries share."""
    rate = gamma * sigma * sqrt(log(d) / n)
    return (
        result.lam / rate,
        result.c,
        result.l1_error * kappa**2 / (s * rate),
        result.prediction_error * kappa**2 / (gamma**2 * sigma**2 * s * log(d)),
        result.support_size * kappa**2 / (phi_max * s),
    )


def test_corollary_3_1():
    result, root = bounds(bg.L1(), **SETTING), sqrt(2)
    assert result.rho == pytest.approx(root - 1, rel=1e-14)
    assert constants(result) == pytest.approx(
        (2 + root, root + 1, 6 * root + 8, 12 + 8 * root, 3 + 2 * root), rel=1e-13
    )


@pytest.mark.parametrize("alpha", [0.01, 0.5, 1, 30])
def test_corollary_3_2(alpha):
    root = sqrt((1 + alpha) * (2 + alpha))
    shared = 3 + 2 * alpha + 2 * root
    expected = (
        sqrt(2 + 2 / (1 + alpha)) + sqrt(2),
        root + 1 + alpha,
        sqrt(2) * (2 + alpha) * shared,
        2 * (2 + alpha) * shared,
        (1 + alpha) * shared,
    )
    assert constants(bounds(bg.L1PlusLp(alpha, 3), **SETTING)) == pytest.approx(expected, rel=1e-13)


@given(st.floats(0.01, 100), st.floats(0.01, 0.99))
def test_theorem_3_1_as_printed_and_no_lambda_beats_the_default(alpha, share):
    A, B, penalty = 1 / (1 + alpha), 1, bg.Logistic(alpha)
    rho, rate = share * A, sqrt(2 * log(d) / n)
    lam = gamma * sigma * rate / rho
    result = bounds(penalty, lam=lam, **SETTING)
    assert (result.rho, result.c) == pytest.approx((rho, (B + rho) / (A - rho)))
    assert result.l1_error == pytest.approx(
        (B + A) * (B + rho) * gamma / (rho * (A - rho) * kappa**2) * sigma * s * rate
    )
    assert result.prediction_error == pytest.approx(2 * ((B + rho) * gamma * sigma / (rho * kappa)) ** 2 * s * log(d))
    assert result.support_size == pytest.approx((B + rho) ** 2 * phi_max / ((A - rho) * kappa) ** 2 * s)
    assert result.l1_floor == pytest.approx(lam * (A - rho))
    assert result.l1_floor_per_feature == pytest.approx(lam * (A - rho) ** 2 / (phi_max * (B + rho)))
    assert bounds(penalty, **SETTING).l1_error <= result.l1_error * (1 + 1e-12)


@given(st.integers(2, 10**5), st.floats(0.1, 3))
def test_probability_is_the_corrected_one_and_holds_for_orthogonal_columns(d, gamma):
    stated = bounds(bg.L1(), **SETTING | {"d": d, "s": 1, "gamma": gamma}).probability
    assert stated == pytest.approx(max(1 - d ** (1 - gamma**2) / (gamma * sqrt(pi * log(d))), 0))
    assert stated <= np.exp(d * np.log1p(-2 * norm.sf(gamma * sqrt(2 * log(d))))) + 1e-15


@pytest.mark.parametrize("d", [2, 100, 10**6])
def test_default_gamma_gives_95_percent(d):
    setting = SETTING | {"d": d, "s": 1}
    result = bounds(bg.L1(), **setting | {"gamma": None})
    assert result.probability == pytest.approx(0.95, abs=1e-12)
    assert bounds(bg.L1(), **setting | {"gamma": result.gamma}).lam == pytest.approx(result.lam)
    assert "probability at least 0.95:" in repr(result)


def test_scaling_a_penalty_changes_only_lambda():
    plain, tripled = bounds(bg.L1(), **SETTING), bounds(bg.WeightedL1(np.full(d, 3)), **SETTING)
    assert (3 * tripled.lam, *constants(tripled)[1:]) == pytest.approx((plain.lam, *constants(plain)[1:]))
    assert tripled.l1_floor == pytest.approx(plain.l1_floor)


def test_no_kappa_promises_nothing_unless_there_is_no_signal():
    result = bounds(bg.L1(), **SETTING | {"kappa": 0})
    assert result.l1_error == result.prediction_error == result.support_size == np.inf
    assert result.l1_floor == bounds(bg.L1(), **SETTING).l1_floor
    assert bounds(bg.L1(), **SETTING | {"kappa": 0, "s": 0}).support_size == 0


@pytest.mark.parametrize(
    ("penalty", "change", "message"),
    [
        (bg.ElasticNet(0.5), {}, "ElasticNet.*B = inf"),
        (bg.ElasticNet(0), {}, "ElasticNet.*A = 0"),
        (bg.SparseGroup(np.arange(d) // 5, 0), {}, "SparseGroup.*A = 0"),
        (bg.Composed.power(bg.Logistic(1), 2), {}, "Composed.*B = inf"),
        (bg.WeightedL1([1, 2]), {}, "2 weights"),
        ("lasso", {}, "penalty must be"),
        (bg.L1(), {"lam": 0.3}, "need lam above 0.3257"),
        (bg.L1(), {"s": d + 1}, "s must be"),
        (bg.L1(), {"d": 1}, "d must be"),
        (bg.L1(), {"d": 10**12}, "d must be"),
        (bg.L1(), {"n": 0}, "n must be"),
        (bg.L1(), {"sigma": 0}, "sigma must be"),
        (bg.L1(), {"gamma": np.nan}, "gamma must be"),
        (bg.L1(), {"kappa": 1.1}, "kappa must be"),
        (bg.L1(), {"phi_max": 0.9}, "phi_max must be"),
    ],
)
def test_refusals(penalty, change, message):
    with pytest.raises(bg.InputError, match=message):
        bounds(penalty, **SETTING | change)
