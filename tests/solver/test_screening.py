"""The screen's verdicts, against gradients computed directly."""

from dataclasses import replace

import numpy as np
import pytest

import bgpath as bg
from bgpath._fitting.problem_builder import build_problem
from bgpath._solver.screening.safe import Screen
from bgpath._solver.working_set import WorkingSet

N, D, K = 48, 300, 3


def grouped_problem(**options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, D))
    problem = build_problem(bg.prepare(X), np.arange(N) % K, bg.L1(), bg.Multinomial(), **options)
    return (X - X.mean(axis=0)) / X.std(axis=0), replace(problem, response=problem.response._replace(grouped=True))


@pytest.mark.parametrize("lower", [None, 0.0])
def test_grouped_outputs_are_screened_by_their_norm(lower):
    Z, problem = grouped_problem(lower=lower)
    residuals = np.random.default_rng(1).normal(size=(3, K * N)) / 18
    screen = Screen(problem, residuals[0])
    gradient = residuals[1:].reshape(2, K, N) @ Z
    norms = np.linalg.norm(gradient if lower is None else np.maximum(gradient, 0), axis=1)
    violators = np.flatnonzero((norms > 1).any(axis=0))
    assert np.abs(gradient[:, :, violators]).max(axis=(0, 1)).min() < 1  # some violate only through their norm

    features = screen.unscreened(residuals[1:], np.empty((2, 0)))
    assert set(violators) <= set(features)
    assert len(features) < D / 2
    ratio = problem.kkt_ratio(screen.exact(features, residuals[2:])[0], features, np.empty((1, 0)))
    np.testing.assert_allclose(ratio, norms[1, features], atol=1e-12)


def test_grouped_variables_enter_and_leave_together():
    working = WorkingSet(grouped_problem()[1])
    working.add(np.arange(100))
    assert len(working) == working.n_free + K * 100
    working.set(np.array([D + 7]), np.ones(1))
    working.retain(working.variables == 2 * D + 9)
    assert sorted(working.variables[working.n_free :]) == [k * D + j for k in range(K) for j in (7, 9)]
