"""The start-stop likelihood's kernels and margins, against direct sums over each risk set."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csgraph, csr_array

import bgpath as bg
from bgpath.families import partial_likelihood, range_sums, start_stop_likelihood
from bgpath.families.concordance import c_index
from bgpath.families.from_python import evaluate_losses, multiply_by_hessian
from bgpath.interfaces.loss import DualPoint, loss_gap
from bgpath.runtime.jit import kernel
from bgpath.runtime.simd import aligned
from tests.support.intervals import at_risk, exact_likelihood, intervals
from tests.support.losses import loss_on_rows

TIES = ["efron", "breslow"]


def _weights(n):
    weights = np.exp(np.cos(np.arange(n))) * (np.arange(n) % 9 != 4)
    return weights / weights.sum()


@kernel
def _sharp_gap(loss, curvature, residual, scale, value):
    return loss_gap(loss.gap, loss, curvature, DualPoint(residual, residual, scale, value, 0.0), True)


class Kernels:
    """Their results at one eta."""

    def __init__(self, y, weights, ties, eta, move):
        self.response = response = bg.Cox(ties).bind(y, weights, None, False)
        n = len(y)
        rows = aligned((3, response.offset.size))
        rows[0, :n], rows[2, :n] = eta, move
        self.curvature, value = aligned((response.curvature_rows, response.offset.size)), np.empty(1)
        evaluate_losses(response.loss, rows[:1], rows[1], self.curvature, value)
        multiply_by_hessian(response.loss, self.curvature, rows[2:])
        assert not rows[1:, n:].any()
        self.loss, self.residual, self.image, self.expected = value[0], rows[1, :n], rows[2, :n], self.curvature[0, :n]


def _assert_exact(y, weights, ties, eta):
    """Each row's figures must be accurate relative to its own expected events, however few those are."""
    move = np.random.default_rng(0).uniform(-1, 1, len(y))
    found = Kernels(y, weights, ties, eta, move)
    loss, expected, image = exact_likelihood(y, weights, ties, eta, move)
    accuracy = 4e-16 * (10 + min(np.ptp(eta), 750))  # a difference of two etas is rounded before its exponential
    assert found.loss == pytest.approx(loss, rel=1e-14, abs=1e-14)
    np.testing.assert_allclose(found.expected, expected, rtol=accuracy, atol=1e-250)
    np.testing.assert_allclose(found.residual, weights * y.event - found.expected, rtol=0, atol=1e-17)
    assert (np.abs(found.image - image) <= accuracy * expected + 1e-250).all()


@pytest.mark.parametrize("spread", [0, 2, 30, 150, 700, 1e5])
@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize(("n_times", "n_strata"), [(12, 1), (100, 3), (3000, 1)], ids=["tied", "strata", "untied"])
def test_the_kernels_match_exact_arithmetic(n_times, n_strata, ties, spread):
    y = intervals(260, n_times=n_times, n_strata=n_strata)
    _assert_exact(y, _weights(260), ties, spread * np.random.default_rng(1).uniform(-0.5, 0.5, 260))


@pytest.mark.parametrize("size", [30, 90, 700])
@pytest.mark.parametrize("pattern", ["late entrants", "early leavers", "short stays", "one outlier", "far from zero"])
def test_large_risks_that_come_and_go_leave_no_trace(pattern, size):
    y = intervals(200, n_times=400)
    is_large = {
        "late entrants": y.start > 200,
        "early leavers": y.time < 200,
        "short stays": y.time - y.start < 10,
        "one outlier": np.arange(200) == 7,
        "far from zero": True,
    }[pattern]
    _assert_exact(y, _weights(200), "efron", np.sin(np.arange(200)) + size * is_large)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 30), st.integers(1, 3), st.sampled_from(TIES), st.sampled_from([1, 300]))
def test_any_small_layout_matches_exact_arithmetic(n, n_times, n_strata, ties, spread):
    y = intervals(n, n_times=n_times, n_strata=n_strata, seed=n)
    _assert_exact(y, _weights(n), ties, spread * np.sin(np.arange(n) * n_times))


@pytest.mark.parametrize("wild", [np.nan, np.inf])
def test_a_wild_eta_spoils_the_loss_only_in_a_row_that_counts(wild):
    y, weights, eta = intervals(50, n_times=60), _weights(50), np.zeros(50)
    plain = Kernels(y, weights, "efron", eta, eta).loss
    assert Kernels(y, weights, "efron", np.where(weights > 0, 0, wild), eta).loss == plain
    assert not np.isfinite(Kernels(y, weights, "efron", np.r_[wild, eta[1:]], eta).loss)


@pytest.mark.parametrize("ties", TIES)
def test_the_saturated_model_has_no_loss(ties):
    y = intervals(200, n_times=50, n_strata=2)
    found = Kernels(y, _weights(200), ties, 50 * (y.event - 2 * y.time), np.zeros(200))
    assert abs(found.loss) <= found.response.loss.resolution


@pytest.mark.parametrize("spread", [1, 300])
@pytest.mark.parametrize("ties", TIES)
def test_the_sharp_gap_bounds_the_relative_entropy(ties, spread):
    y, weights = intervals(120, n_times=40), np.full(120, 1 / 120)
    eta = np.sin(np.arange(120)) - spread * (1 - y.event) + spread * (y.time < 20)
    found, scale = Kernels(y, weights, ties, eta, np.ones(120)), 1 - 1e-4
    bound = _sharp_gap(found.response.loss, found.curvature, found.residual, scale, found.loss)
    with np.errstate(all="ignore"):
        exact = loss_on_rows(bg.Cox(ties), y, weights, np.arange(120)).gap(eta[:, None], np.zeros((120, 1)), scale)
    assert exact <= bound < found.loss * (1 - scale) / 10


def test_starts_before_every_event_use_the_running_sums():
    y, weights = intervals(50, n_times=60), _weights(50)
    for start, kernels in ((0, partial_likelihood), (y.start, start_stop_likelihood)):
        loss = bg.Cox().bind(bg.Surv(y.time, y.event, start), weights, None, False).loss
        assert loss.hessian in kernels.hessian.addresses.values()


@pytest.mark.parametrize("longest", [3, 40, 2000, 100_000])
def test_the_chains_have_a_few_cells_for_each_point(longest):
    rng = np.random.default_rng(0)
    first = rng.integers(100_000, size=200_000)
    last = np.minimum(first + (longest ** rng.random(200_000)).astype(int), 99_999)
    assert len(range_sums.chains_of(first, last).targets) < 7 * 100_000


def _implied(ahead, behind, n):
    graph = csr_array((np.ones(len(ahead)), (ahead, behind)), (n, n))
    return np.isfinite(csgraph.shortest_path(graph, unweighted=True))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(2, 60), st.integers(2, 100), st.integers(1, 3), st.sampled_from([1, 2, 1000]))
def test_the_margins_imply_the_same_order_as_all_pairs(n, n_times, n_strata, longest_event):
    y, weights = intervals(n, n_times=n_times, n_strata=n_strata, seed=n), _weights(n)
    y = bg.Surv(y.time, y.event, np.where(y.event, np.maximum(y.start, y.time - longest_event), y.start), y.strata)
    pairs = at_risk(y) & (y.event * weights > 0)[:, None] & (weights > 0)
    margins = bg.Cox().bind(y, weights, None, False).margins()
    np.testing.assert_array_equal(_implied(*margins, n), _implied(*pairs.nonzero(), n))


def test_there_are_few_margins_for_each_row():
    y = intervals(20_000, n_times=10_000)
    assert bg.Cox().bind(y, _weights(20_000), None, False).margins().shape[1] < 3 * 20_000


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.integers(1, 100), st.integers(1, 5))
def test_the_c_index_counts_the_pairs_at_risk(n, n_times, n_strata):
    y, weights = intervals(n, n_times=n_times, n_strata=n_strata, seed=n), _weights(n)
    risk = np.random.default_rng(n).integers(8, size=(n, 2)).astype(float)
    fails_too = (y.time[:, None] == y.time) & (y.event > 0)
    pairs = (at_risk(y) & ~fails_too) * np.outer(weights * y.event, weights)
    agreed = np.einsum("ij,ijk->k", pairs, (1 + np.sign(risk[:, None] - risk)) / 2)
    found = c_index(risk, y.time, y.event, weights, y.strata, y.start)
    np.testing.assert_allclose(found, agreed / (pairs.sum() or np.nan), atol=1e-13)
