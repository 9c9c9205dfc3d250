"""The orthonormalised group lasso: its answers, and the options that give it a meaning of its own."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import bgpath as bg
from bgpath.theory import kkt_report
from tests.support.catalogue import MODELS, OPTIONS, example_options, outcome, regression
from tests.support.folds import fitted_folds
from tests.support.oracles import Oracle, assert_same_path, certified_path
from tests.support.orthonormal import awkward_groups, example_group_lasso, grpreg_problem


def awkward(family="gaussian", n=80):
    X, groups, signal = awkward_groups(n)
    rng = np.random.default_rng(1)
    return X, signal + rng.standard_normal(n) if family == "gaussian" else outcome(family, signal, rng), groups


def contributions(X, groups, model, weights=None):
    """The root mean square of each group's centred contribution."""
    parts = np.array([X[:, groups == label] @ model.coef[groups == label] for label in np.unique(groups)])
    parts -= np.average(parts, axis=1, weights=weights, keepdims=True)
    return np.sqrt(np.average(parts**2, axis=1, weights=weights))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox"])
def test_it_agrees_with_grpreg(family, store):
    X, groups, responses = grpreg_problem()
    with np.load(Path(__file__).parents[1] / "references" / "grpreg.npz") as stored:
        lambdas, expected = stored[family][0], stored[family][1:]
    path = bg.fit_path(store(X), responses[family], bg.GroupLasso(groups), family=family, lambdas=lambdas, tol=1e-12)
    eta = path.predict(X, scale="link")
    if family == "cox":
        eta, expected = eta - eta.mean(axis=0), expected - expected.mean(axis=0)
    assert path.n_groups[-1] >= 6
    np.testing.assert_allclose(eta, expected, atol=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_it_minimises_the_objective_as_written(fit_intercept, store):
    import cvxpy as cp

    X, y, groups = awkward()
    weights = np.random.default_rng(0).uniform(0.1, 2, len(y))
    weights /= weights.sum()
    centred = np.sqrt(weights)[:, None] * (X - fit_intercept * weights @ X)
    w, intercept = cp.Variable(X.shape[1]), cp.Variable()
    members = [np.flatnonzero(groups == label) for label in np.unique(groups)]
    f = sum(np.sqrt(np.linalg.matrix_rank(centred[:, j])) * cp.norm(centred[:, j] @ w[j]) for j in members)
    objective = weights @ cp.square(y - fit_intercept * intercept - X @ w) / 2 + 0.08 * f
    least = cp.Problem(cp.Minimize(objective)).solve("CLARABEL")

    options = {"sample_weight": weights, "fit_intercept": fit_intercept, "tol": 1e-10}
    model = bg.fit(store(X), y, bg.GroupLasso(groups), lam=0.08, **options)
    w.value, intercept.value = model.coef, model.intercept
    assert 2 < len(model.selected_groups) < 8
    assert objective.value == pytest.approx(least, rel=1e-7)
    assert model.tau == pytest.approx(f.value, rel=1e-8)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("family", MODELS)
def test_every_gap_can_be_rechecked(family, options, store, screened):
    X, y, groups = awkward(family)
    options = example_options(options, *X.shape, family)
    alone = np.arange(len(groups)) % 3 == 0
    if "lower" in options:
        groups = np.where(alone, 10 + np.arange(len(groups)), groups)
        options["lower"] = np.where(alone, options["lower"], -np.inf)
        options["upper"] = np.where(alone, options["upper"], np.inf)
    certified_path(store(X), y, bg.GroupLasso(groups), n_lambdas=5, lambda_min_ratio=0.03, every=2, **options)


@pytest.mark.parametrize("options", ["plain", "no intercept", "weights", "factors"])
def test_the_first_group_enters_at_lambda_max(options, store):
    X, y = regression(45, 60, density=0.4)
    options = example_options(options, 45, 60)
    penalty = example_group_lasso(60, options)
    expected = Oracle(X, y, penalty, **options).lambda_max()
    assert bg.lambda_max(store(X), y, penalty, **options) == pytest.approx(expected, rel=1e-10)


def _coding(name, levels):
    """A row for each level."""
    return {
        "treatment": np.eye(levels)[:, 1:],
        "last as reference": np.eye(levels)[:, :-1],
        "sum": np.vstack((np.eye(levels - 1), -np.ones(levels - 1))),
        "cumulative": np.tri(levels)[:, 1:],
        "full": np.eye(levels),
    }[name]


_CODINGS = st.sampled_from(["treatment", "last as reference", "sum", "cumulative", "full"])


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10_000),
    codings=st.lists(_CODINGS, min_size=3, max_size=3),
    family=st.sampled_from(["gaussian", "binomial", "poisson", "cox"]),
    store=st.sampled_from([np.asarray, sp.csc_array]),
    is_weighted=st.booleans(),
)
def test_no_recoding_within_groups_changes_the_model(seed, codings, family, store, is_weighted):
    rng, n = np.random.default_rng(seed), 90
    labels = [rng.permutation(n) % levels for levels in rng.integers(2, 12, 3)]
    x, others = rng.uniform(10, 20, n), rng.standard_normal((n, 4))
    powers = x[:, None] ** np.arange(4)
    signal = (labels[0] == 1) + (x - 15) ** 2 / 10 + others[:, 0]
    y = signal + rng.standard_normal(n) if family == "gaussian" else outcome(family, signal, rng)
    options = {"family": family, "sample_weight": rng.uniform(0.2, 3, n) if is_weighted else None, "tol": 1e-12}

    def fitted(blocks, store, **grid):
        groups = np.arange(len(blocks)).repeat([block.shape[1] for block in blocks])
        order = rng.permutation(len(groups))
        X = np.hstack(blocks)[:, order]
        path = bg.fit_path(store(X), y, bg.GroupLasso(groups[order]), **options | grid)
        eta = path.predict(X, scale="link")
        return path, eta - eta.mean(axis=0) * (family == "cox")

    plain = [_coding("treatment", own.max() + 1)[own] for own in labels]
    mixing = np.linalg.qr(rng.standard_normal((4, 4)))[0] * 10 ** rng.uniform(-1, 1, 4) @ np.tri(4)
    recoded = [_coding(name, own.max() + 1)[own] for name, own in zip(codings, labels, strict=True)]
    grid = {"n_lambdas": 6, "lambda_min_ratio": 0.1}
    expected, expected_eta = fitted([*plain, np.linalg.qr(powers)[0][:, 1:], others], np.asarray, **grid)
    path, eta = fitted([*recoded, powers[:, 1:], others @ mixing + 5], store, tol=1e-10, **grid)
    np.testing.assert_allclose(path.lambdas, expected.lambdas, rtol=1e-9)
    np.testing.assert_allclose(eta, expected_eta, atol=1e-4)
    np.testing.assert_allclose(path.group_norms.toarray(), expected.group_norms.toarray(), atol=1e-4)
    assert [model.selected_groups for model in path] == [model.selected_groups for model in expected]


def test_without_orthonormalising_it_is_the_sparse_group_lasso_at_zero():
    X, y, groups = awkward()
    options = {"lower": -0.1, "penalty_factor": np.linspace(0.5, 2, len(groups)), "n_lambdas": 8}
    path = bg.fit_path(X, y, bg.GroupLasso(groups, orthonormalize=False), **options)
    assert_same_path(path, bg.fit_path(X, y, bg.SparseGroup(groups, 0), **options), 0)


def test_weights_and_a_composed_penalty(store):
    X, y, groups = awkward()
    penalty = bg.GroupLasso(groups, dict(enumerate(np.linspace(0.5, 3, 8))))
    certified_path(store(X), y, penalty, n_lambdas=5)
    certified_path(store(X), y, bg.Composed.power(penalty, 2), n_lambdas=5, lambda_min_ratio=0.05)


def test_a_full_set_of_indicators_has_centred_effects_and_a_copy_stays_at_zero():
    X, y, groups = awkward()
    X, groups = np.column_stack((X, X[:, groups == 4][:, 0])), np.append(groups, 4)
    model = bg.fit(X, y, bg.GroupLasso(groups), lam=0.01, tol=1e-11)
    assert model.coef[groups == 0].all()
    assert abs((X[:, groups == 0] @ model.coef[groups == 0]).mean()) < 1e-6
    assert np.array_equal(model.coef[groups == 4] != 0, [True] * 5 + [False])


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_each_fold_has_bases_and_ranks_of_its_own(family, store):
    X, y, groups = awkward(family)
    folds = np.arange(len(y)) % 3
    for group in (0, 1):  # a level that only the first fold has
        folds[X[:, groups == group][:, 0] == 1] = 0
    options = {"family": family, "lambdas": [0.1, 0.03], "tol": 1e-11}
    penalty = bg.GroupLasso(groups)
    with fitted_folds() as fitted:
        cv = bg.cross_validate(store(X), y, penalty, folds=folds, keep_predictions=True, **options)
    assert len(fitted) == 3
    for fold in fitted:
        train = fold.weights > 0
        alone = bg.fit_path(X[train], y[train], penalty, **options)
        np.testing.assert_allclose(cv.predictions[~train], alone.predict(X[~train]), atol=1e-4)
        oracle = Oracle(X[train], y[train], penalty, family=family)
        assert all(oracle.gap(solution) <= solution.gap + 1e-12 for solution in fold.solutions)


@pytest.mark.parametrize("options", ["plain", "no intercept", "unscaled", "weights"])
@pytest.mark.parametrize("family", ["gaussian", "multigaussian"])
def test_tall_folds_find_their_bases_from_their_gram_matrices(family, options):
    X, y, groups = awkward(family, n=300)
    X, groups = X[:, groups != 2], groups[groups != 2]  # raw powers are too ill-conditioned for that
    folds = np.arange(len(y)) % 3
    folds[X[:, groups == 0][:, 0] == 1] = 0  # the first fold lacks a level
    folds[~X[:, groups == 1].any(axis=1)] = 1  # and the second a reference level, which only X can show
    options = example_options(options, *X.shape, family)
    penalty = bg.GroupLasso(groups)
    with fitted_folds() as fitted:
        cv = bg.cross_validate(X, y, penalty, folds=folds, lambdas=[0.2, 0.05], **options)
    assert {fold.number for fold in fitted if fold.on_gram} >= {2}
    for fold in fitted:
        oracle = Oracle(X, y, penalty, **options | {"sample_weight": fold.weights})
        assert all(oracle.gap(solution) <= solution.gap + 1e-12 for solution in fold.solutions)
    on_x = bg.cross_validate(sp.csc_array(X), y, penalty, folds=folds, lambdas=cv.lambdas, **options)
    np.testing.assert_allclose(cv.fold_scores, on_x.fold_scores, rtol=1e-3)


def test_rivals_with_other_groups_score_as_they_do_alone():
    X, y, groups = awkward()
    penalties = [bg.GroupLasso(groups), bg.L1(), bg.GroupLasso(groups // 2)]
    options = {"folds": 3, "lambdas": [0.2, 0.05], "tol": 1e-11}
    candidates = bg.cross_validate(X, y, penalties, **options).candidates
    for together, penalty in zip(candidates, penalties, strict=True):
        np.testing.assert_allclose(together.mean, bg.cross_validate(X, y, penalty, **options).mean, rtol=1e-5)


@pytest.mark.parametrize("grid", [{"lambdas": [0.1], "relax": 1}, {"lambdas": [0]}], ids=["relaxed", "at zero"])
def test_an_unpenalised_refit_is_least_squares_on_whole_groups(grid, store):
    X, y, groups = awkward()
    path = bg.fit_path(store(X), y, bg.GroupLasso(groups), tol=1e-12, **grid)
    model = path[0]
    A = np.column_stack((np.ones(len(y)), X[:, np.isin(groups, model.selected_groups)]))
    np.testing.assert_allclose(model.predict(X), A @ np.linalg.lstsq(A, y)[0], atol=1e-6)
    np.testing.assert_allclose(model.group_norms, contributions(X, groups, model), atol=1e-9)
    assert model.tau == pytest.approx(Oracle(X, y, bg.GroupLasso(groups)).tau(model))
    assert path.degrees_of_freedom[0] == np.linalg.matrix_rank(A) - 1


def test_the_degrees_of_freedom_are_the_divergence_of_the_fitted_values(store):
    X, y, groups = awkward(n=40)
    design, options = bg.prepare(store(X)), {"lambdas": [0.2, 0.08], "tol": 1e-13}

    def fitted(y):
        return bg.fit_path(design, y, bg.GroupLasso(groups), **options)

    path = fitted(y)
    steps = 1e-3 * np.eye(len(y))
    changes = [(fitted(y + step).predict(X) - path.predict(X))[i] / 1e-3 for i, step in enumerate(steps)]
    np.testing.assert_allclose(path.degrees_of_freedom, np.sum(changes, axis=0) - 1, atol=0.02)


def test_a_budget_a_size_and_a_start(store):
    X, y, groups = awkward()
    penalty = bg.GroupLasso(groups)
    model = bg.fit(store(X), y, penalty, tau=1.0)
    assert model.converged
    assert Oracle(X, y, penalty).tau(model) == pytest.approx(1.0, rel=1e-6)
    k = len(model.support)
    assert bg.fit(store(X), y, penalty, k=k).selected_groups == model.selected_groups
    for start in (model, bg.fit(X, y, lam=0.01)):
        again = bg.fit(store(X), y, penalty, lam=model.lam, start=start, tol=1e-12)
        np.testing.assert_allclose(again.predict(X), model.predict(X), atol=1e-4)


def test_the_kkt_report_judges_a_model_however_its_coefficients_are_spread(store):
    X, y, groups = awkward()
    penalty = bg.GroupLasso(groups)
    model = bg.fit(X, y, penalty, lam=0.05, tol=1e-12)
    coef, intercept = model.coef.copy(), model.intercept
    for group in (0, 3):  # move along a direction that changes only the intercept
        own = X[:, groups == group]
        direction = np.linalg.svd(own - own.mean(axis=0))[2][-1]
        coef[groups == group] += direction
        intercept -= (own @ direction).mean()
    report = kkt_report(store(X), y, coef, penalty, lam=0.05, intercept=intercept)
    assert report.gap < 1e-10
    assert not len(report.too_large.columns)
    assert kkt_report(store(X), y, coef * 1.1, penalty, lam=0.05, intercept=intercept).gap > 1e-3


def test_bounds_within_a_group_are_refused_before_x_is_read():
    X, y, groups = awkward()
    X[0, 0] = np.nan
    with pytest.raises(bg.InputError, match=r"column 0 has a bound, but is orthonormalised with others in group \d"):
        bg.fit_path(X, y, bg.GroupLasso(groups), lower=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": [[0, 1], [2]]}, "flat list"),
        ({"groups": [0, 0, 1]}, "GroupLasso has 3 group labels, but there are 4 columns"),
        ({"groups": [0, 0, 1, 1], "weights": [1]}, "weights has 1 entries for 2 groups"),
        ({"groups": [0, 0, 1, 1], "weights": [1, 0]}, "positive"),
        ({"weights": [1, 2]}, "weights has 2 entries for 4 groups"),
        ({"weights": {"age": 2}}, "there is no group 'age'"),
        ({"orthonormalize": "yes"}, "orthonormalize"),
    ],
)
def test_bad_parameters_are_named(arguments, message):
    with pytest.raises(bg.InputError, match=message):
        bg.fit_path(*regression(20, 4), bg.GroupLasso(**arguments))
