"""A slice of scripts/campaign.py."""

import dataclasses

import cvxpy as cp
import numpy as np
import pytest

import bgpath as bg
from scripts import campaign
from tests.campaign import coverage, files, folds, medium
from tests.campaign.small import draw
from tests.campaign.verdicts import SOUND, verdict
from tests.support.catalogue import example_penalty, regression
from tests.support.formulas import formula
from tests.support.losses import Cox, LongCox


@pytest.mark.parametrize("first", range(0, 250, 50))
def test_random_problems_are_proved(first):
    verdicts = {seed: verdict(draw(seed)) for seed in range(first, first + 50)}
    assert not {seed: found for seed, found in verdicts.items() if found not in SOUND}
    assert list(verdicts.values()).count("proved") > 35


def test_medium_problems_are_proved_on_every_fast_path():
    plain = medium.Recipe(0, "gaussian", "L1", 1200, 40, "real", 0.5, "C", [], 30, 0.01, 1)
    low_precision = coverage.INT16, coverage.APPROXIMATE
    expected = [
        (plain._replace(n=120, d=4000), {coverage.SKETCH, coverage.ANCHORS, coverage.BOTH_SCANS}),
        (plain._replace(family="binomial", n=2500, d=120, n_threads=2), {*low_precision, coverage.THREADS}),
        (plain, {coverage.GRAM_ROOT}),
        (plain._replace(d=110), {coverage.GRAM_HESSIAN}),
        (plain._replace(penalty="ridge", n=60, d=800), {coverage.COMPONENTS}),
        (plain._replace(penalty="SortedL1", n=120, d=100, store="sparse"), {coverage.PROXIMAL}),
        (plain._replace(family="cox", n=100_000, d=6, n_lambdas=3), {coverage.MANY_ROWS, *low_precision}),
        (plain._replace(penalty="SparseGroup", n=120, d=800), {coverage.DEFLATION}),
        (plain._replace(n=30, d=8, store="sparse"), set()),
    ]
    for recipe, paths in expected:
        with coverage.fast_paths() as reached:
            assert verdict(medium.build(recipe)) == "proved"
        assert reached - {coverage.SKETCH} == paths - {coverage.SKETCH}
        assert reached >= paths


def test_the_folds_and_refits_of_random_problems_are_proved():
    tall = medium.Recipe(0, "gaussian", "L1", 1200, 40, "heavy tails", 0.5, "F", ["sample_weight"], 10, 0.01, 1)
    with coverage.fast_paths() as reached:
        verdicts = {seed: folds.verdict(draw(seed)) for seed in range(20)}
        assert folds.verdict(medium.build(tall)) == "proved"
    assert not {seed: found for seed, found in verdicts.items() if found not in ("proved", folds.NOT_JUDGED)}
    assert reached >= {coverage.GRAM_FOLDS, coverage.FOLLOWED}


def test_a_cox_refit_that_is_all_but_separated_is_proved():
    assert folds.verdict(draw(33)) == "proved"


def test_a_refit_with_dependent_columns_at_their_bounds_is_proved():
    assert folds.verdict(draw(7156)) == "proved"


def test_ridge_on_a_copy_of_an_unpenalised_column_is_the_null_model():
    assert verdict(draw(551)._replace(penalty_name="ridge")) == "null model"


# A file's name says what once went wrong with it. All are proved now, but for these.
OTHER_VERDICTS = {
    "divergence-after-one-long-step": "no minimiser",
    "near-copies-among-unpenalised-columns": "proved without dependent columns",
    "tied-pieces-and-unpenalised-near-copies": "proved without dependent columns",
}


@pytest.mark.parametrize("file", sorted(files.REGRESSIONS.iterdir()), ids=lambda file: file.stem)
def test_problems_that_once_failed(file):
    assert verdict(files.load(file)) == OTHER_VERDICTS.get(file.stem, "proved")


@pytest.mark.parametrize("size", ["small", "medium"])
def test_a_failing_problem_is_saved_whole(size, tmp_path, monkeypatch):
    judged = []
    monkeypatch.setattr(campaign, "verdict", lambda case: judged.append(case) or "crash: on purpose")
    assert campaign.main(["--size", size, "--count", "12", "--save", str(tmp_path)]) == 1
    for seed, case in enumerate(judged):
        (file,) = tmp_path.glob(f"{size}-{seed}.*")
        np.testing.assert_equal(_contents(files.load(file)), _contents(case))
    assert any(isinstance(case.options["family"], bg.Cox) for case in judged)


def _contents(case):
    family = case.options["family"]
    return case._replace(options=case.options | {"family": getattr(family, "__dict__", family)})._asdict()


def test_it_notices_a_false_certificate(monkeypatch):
    case = next(case for case in map(draw, range(300)) if case.label.startswith("gaussian L1 30 x"))
    fit_path = bg.fit_path

    def mislabelled(*arguments, **options):
        path = fit_path(*arguments, **options)
        return dataclasses.replace(path, lambdas=1.001 * path.lambdas)

    monkeypatch.setattr(bg, "fit_path", mislabelled)
    assert verdict(case).startswith("false certificate")


@pytest.mark.parametrize("name", ["L1PlusLp", "SparseGroup", "SortedL1"])
def test_its_conjugate_within_bounds_is_exact(name):
    norm, (pull, room) = formula(example_penalty(name, 12)).f, np.random.default_rng(0).uniform(0, 2.4, (2, 12))
    sizes = cp.Variable(12, bounds=[0, room])
    expected = cp.Problem(cp.Maximize(pull @ sizes - norm.convex(cp, sizes))).solve("CLARABEL")
    assert expected > 0.01
    assert norm.within(pull, room) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("strata", [None, np.arange(60) % 3], ids=["one stratum", "three strata"])
def test_its_two_cox_losses_agree(ties, strata):
    rng = np.random.default_rng(0)
    y = regression(60, 3, family="cox")[1]
    weights = rng.dirichlet(np.ones(60))
    eta, *moves = rng.standard_normal((3, 60, 1))
    table, running = (loss(y, weights, ties, strata) for loss in (Cox, LongCox))
    assert running.value(eta) == pytest.approx(table.value(eta), rel=1e-12)
    np.testing.assert_allclose(running.residual(eta), table.residual(eta), atol=1e-15)
    moves = np.array(moves)
    np.testing.assert_allclose(running.hessian_times(eta, moves), table.hessian_times(eta, moves), atol=1e-15)
    assert 1 <= running.gap(eta, moves[0] / 100, 1.0) / table.gap(eta, moves[0] / 100, 1.0) < 2.1
    # Falling with time is the best order of risks. Raising any one row above it must break the same orders.
    orders = (y[:, 1] / 100 - y[:, 0] + 0.15 * np.eye(61, 60))[..., None]
    np.testing.assert_array_equal(*((loss.gains(orders) >= 0).all(axis=1) for loss in (running, table)))
