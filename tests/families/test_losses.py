"""Each family's kernels, against the NumPy losses and against finite differences."""

import numpy as np
import pytest

import bgpath as bg
from bgpath.families import FAMILIES, resolve
from bgpath.interfaces.loss import apply_hessian, evaluate_loss
from bgpath.runtime import vecmath as elementary
from bgpath.runtime.jit import kernel
from bgpath.runtime.simd import aligned
from tests.support.catalogue import STATED, class_counts, regression
from tests.support.custom import custom
from tests.support.losses import loss_on_rows

N = 37
WEIGHTS = np.arange(N) % 5 / np.sum(np.arange(N) % 5)
COUNTED = np.flatnonzero(WEIGHTS)
VARIANTS = {
    **{name: (STATED.get(name, name), regression(N, 5, family=name)[1]) for name in FAMILIES},
    **{f"power {p}": (bg.Tweedie(p), regression(N, 5, family="tweedie")[1]) for p in (1, 1.1, 1.9)},
    **{f"theta {t}": (bg.NegativeBinomial(t), np.arange(N) % 6 * 10.0) for t in (0.01, 30, 1e4)},
    "custom huber": (custom("huber"), regression(N, 5, family="huber")[1]),
    "counts": ("multinomial", class_counts(np.arange(N) % 3, np.random.default_rng(0))),
    "proportions": ("binomial", np.arange(N) % 4 / 3),
    "breslow": (bg.Cox("breslow"), regression(N, 5, family="cox")[1]),
    "strata": (bg.Cox(strata=np.arange(N) % 3), regression(N, 5, family="cox")[1]),
}


@kernel
def _derivatives(loss, eta, residual, curvature, move):
    value = evaluate_loss(loss.evaluate, loss, eta, residual, curvature)
    apply_hessian(loss.hessian, loss, curvature, move)
    return value


class Compiled:
    """A family's kernels, on linear predictors with a column for each class."""

    def __init__(self, family, y):
        self.response = resolve(family).bind(y, WEIGHTS, None, False)
        self.shape = N, len(self.response.offset)

    def __call__(self, eta, move):
        rows = aligned((3, *self.response.offset.shape))
        rows[0, :, :N], rows[2, :, :N] = eta.T, move.T
        curvature = aligned((self.response.curvature_rows, rows[0].size))
        value = _derivatives(self.response.loss, rows[0].ravel(), rows[1].ravel(), curvature, rows[2].ravel())
        assert not rows[1:, :, N:].any()
        return value, rows[1, :, :N].T, rows[2, :, :N].T, curvature[0].reshape(len(rows[0]), -1)[:, :N].T


@pytest.mark.parametrize("spread", [0, 1, 30, 200])
@pytest.mark.parametrize("variant", VARIANTS)
def test_kernels_match_numpy(variant, spread):
    compiled, plain = Compiled(*VARIANTS[variant]), loss_on_rows(*VARIANTS[variant], WEIGHTS[COUNTED], COUNTED)
    eta, move = np.random.default_rng(0).standard_normal((2, *compiled.shape))
    value, residual, image, _ = compiled(spread * eta, move)
    eta = spread * eta[COUNTED]
    assert value == pytest.approx(plain.value(eta), rel=1e-12)
    np.testing.assert_allclose(residual[COUNTED], plain.residual(eta), rtol=1e-11, atol=1e-14)
    np.testing.assert_allclose(image[COUNTED], plain.hessian_times(eta, move[COUNTED]), rtol=1e-11, atol=1e-14)
    assert not residual[WEIGHTS == 0].any()


@pytest.mark.parametrize("variant", VARIANTS)
def test_derivatives_match_finite_differences(variant):
    compiled = Compiled(*VARIANTS[variant])
    eta, move = np.random.default_rng(0).standard_normal((2, *compiled.shape))
    here, ahead, behind = (compiled(eta + step * move, move) for step in (0, 1e-5, -1e-5))
    assert (ahead[0] - behind[0]) / 2e-5 == pytest.approx(-np.sum(here[1] * move), rel=1e-7)
    is_straight = (behind[1] == ahead[1]) & ("huber" in variant)  # where the curvature has a floor
    np.testing.assert_allclose((behind[1] - ahead[1]) / 2e-5, np.where(is_straight, 0, here[2]), atol=1e-9)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_diagonal_bounds_the_hessian(variant):
    compiled, rng = Compiled(*VARIANTS[variant]), np.random.default_rng(0)
    eta = rng.standard_normal(compiled.shape)
    for move in rng.standard_normal((10, *compiled.shape)):
        _, _, image, diagonal = compiled(eta, move)
        assert 0 < np.sum(move * image) <= np.sum(diagonal * move**2) * (1 + 1e-12)


@kernel
def _tabulate(x, out):
    for i in range(len(x)):
        out[0, i], out[1, i] = elementary.exp(x[i]), elementary.log1p(x[i])


def _elementary(x):
    out = np.empty((2, len(x)))
    _tabulate(x, out)
    return out


def test_exp_and_log1p_are_within_two_units_in_the_last_place():
    x = np.r_[np.linspace(-708, 709, 100_001), np.linspace(-1, 1, 100_001)]
    np.testing.assert_array_max_ulp(_elementary(x)[0], np.exp(x), 2)
    x = np.r_[np.linspace(0, 1, 100_001), np.geomspace(1e-300, 1, 10_001)]
    np.testing.assert_array_max_ulp(_elementary(x)[1], np.log1p(x), 2)


def test_exp_saturates_and_carries_nan():
    x = np.array([-np.inf, -800, 800, np.inf, np.nan])
    np.testing.assert_array_equal(_elementary(x)[0], [0, 0, np.inf, np.inf, np.nan])
