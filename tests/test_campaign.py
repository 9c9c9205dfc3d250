"""A slice of scripts/campaign.py."""

import dataclasses

import cvxpy as cp
import numpy as np
import pytest

import bgpath as bg
from scripts.campaign import SOUND, draw, verdict
from tests.catalogue import example_penalty
from tests.formulas import formula


@pytest.mark.parametrize("first", range(0, 250, 50))
def test_random_problems_are_proved(first):
    verdicts = {seed: verdict(draw(seed)) for seed in range(first, first + 50)}
    assert not {seed: found for seed, found in verdicts.items() if found not in SOUND}
    assert list(verdicts.values()).count("proved") > 35


HARD = {
    "a cluster that slides down for ever": 217,
    "a price that misses by 3e-8": 1755,
    "tied pieces and more features than rows": 1745,
    "tied pieces and collinear columns": 2040,
    "a steep conjugate at a bound": 1190,
    "the same, with two bounds": 3418,
    "a near copy of an unpenalised column": 1201,
    "a composed penalty whose price barely moves": 5378,
}


@pytest.mark.parametrize("seed", HARD.values(), ids=HARD)
def test_problems_that_once_failed(seed):
    assert verdict(draw(seed)) == "proved"


def test_it_notices_a_false_certificate(monkeypatch):
    case = next(case for case in map(draw, range(300)) if case.label.startswith("gaussian L1 30 x"))
    fit_path = bg.fit_path

    def mislabelled(*arguments, **options):
        path = fit_path(*arguments, **options)
        return dataclasses.replace(path, lambdas=1.001 * path.lambdas)

    monkeypatch.setattr(bg, "fit_path", mislabelled)
    assert verdict(case).startswith("false certificate")


@pytest.mark.parametrize("name", ["L1PlusLp", "SparseGroup"])
def test_its_conjugate_within_bounds_is_exact(name):
    norm, (pull, room) = formula(example_penalty(name, 12)).f, np.random.default_rng(0).uniform(0, 1.8, (2, 12))
    sizes = cp.Variable(12, bounds=[0, room])
    expected = cp.Problem(cp.Maximize(pull @ sizes - norm.convex(cp, sizes))).solve("CLARABEL")
    assert expected > 0.01
    assert norm.within(pull, room) == pytest.approx(expected, abs=1e-7)
