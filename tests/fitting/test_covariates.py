"""A fit with covariates is that of X and the covariates side by side, with penalty factors of 0 for the latter."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import bgpath as bg
from bgpath.designs.base import Scaling
from bgpath.designs.columns import consecutive_columns
from bgpath.designs.joined import JoinedDesign
from bgpath.runtime.simd import padded
from tests.campaign import covariates as campaign
from tests.campaign.small import draw
from tests.campaign.verdicts import SOUND
from tests.support.catalogue import ALL_PENALTIES, MODELS, STORAGES, example_options, example_penalty, regression
from tests.support.covariates import stacked_options, stacked_path, stacked_penalty
from tests.support.genotypes import write_plink
from tests.support.oracles import Oracle, assert_same_path, certify

N, D, Q = 60, 40, 3
TIGHT = {"n_lambdas": 6, "lambda_min_ratio": 0.2, "tol": 1e-12}
GROUPS = np.arange(D) // 4
KINDS = {
    "lasso": bg.L1(),
    "ridge": bg.ElasticNet(0),
    "slope": bg.SortedL1.bh(D),
    "groups": bg.GroupLasso(GROUPS),
    "adaptive": bg.Adaptive(pilot=bg.WeightedL1(np.linspace(1, 2, D))),
    "composed": bg.Composed.power(bg.WeightedL1(np.linspace(1, 2, D)), 2),
}


def study(family="gaussian", n=N, d=D):
    """X, the covariates, y, and both matrices side by side."""
    both, y = regression(n, d + Q, family=family, support=12, density=0.6)
    return both[:, :d], both[:, d:], y, both


def stacked(penalty):
    return bg.Adaptive(pilot=stacked(penalty.pilot)) if getattr(penalty, "pilot", None) else stacked_penalty(penalty, Q)


def assert_as_stacked(X, covariates, y, both, penalty=KINDS["lasso"], accuracy=1e-5, **options):
    options = TIGHT | options
    d = both.shape[1] - Q
    path = bg.fit_path(X, y, penalty, covariates=covariates, **options)
    expected = bg.fit_path(both, y, stacked(penalty), **stacked_options(options, d, Q))
    assert path.n_nonzero[-1] > 0
    assert_same_path(stacked_path(path), expected, accuracy)
    np.testing.assert_array_equal(path.n_nonzero, expected.used[:, :d].sum(axis=1))
    np.testing.assert_allclose(path.degrees_of_freedom, expected.degrees_of_freedom, rtol=1e-3)
    np.testing.assert_allclose(path.tau, expected.tau, rtol=1e-4, atol=1e-9)
    predicted = path.predict(X, 0, "link", covariates=covariates)
    np.testing.assert_allclose(predicted, expected.predict(both, 0, "link"), atol=100 * accuracy)
    return path


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage(storage, tmp_path, screened):
    X, *rest = study()
    stored = STORAGES[storage](X, tmp_path)
    assert_as_stacked(stored, *rest, **example_options("everything", N, D))
    assert_as_stacked(stored, *rest, KINDS["groups"], relax=0.5)


@pytest.mark.parametrize("family", MODELS, ids=str)
def test_every_family(family, store):
    X, *rest = study(family)
    assert_as_stacked(store(X), *rest, bg.ElasticNet(0.7), **example_options("weights", N, D, family))


@pytest.mark.parametrize("family", ["huber", "negative_binomial"])
def test_a_family_estimates_its_option_with_them(family):
    assert_as_stacked(*study(family), family=family)


@pytest.mark.parametrize("name", ALL_PENALTIES)
def test_every_penalty(name, store, screened):
    X, covariates, y, both = study()
    penalty = bg.GroupLasso(GROUPS) if name == "GroupLasso" else example_penalty(name, D)
    path = assert_as_stacked(store(X), covariates, y, both, penalty)
    assert path.penalty == repr(penalty)
    certify(stacked_path(path), both, y, stacked(penalty), **stacked_options({}, D, Q))


@pytest.mark.parametrize("family", ["multinomial", "multigaussian"])
@pytest.mark.parametrize("kind", ["slope", "groups"])
def test_several_outputs_with_a_parameter_for_each_column(kind, family):
    assert_as_stacked(*study(family), KINDS[kind], family=family)


@pytest.mark.parametrize("options", ["no intercept", "unscaled"])
def test_scaling(options):
    assert_as_stacked(*study(), **example_options(options, N, D))


def test_wide_ridge_and_tall_least_squares(store):
    X, *rest = study(d=900)
    assert_as_stacked(store(X), *rest, KINDS["ridge"], tol=1e-10, accuracy=1e-4)
    X, *rest = study(n=1200)
    assert_as_stacked(store(X), *rest, lambdas=[0.1, 0.01, 0])


@pytest.mark.parametrize(("kind", "family"), [("lasso", "binomial"), ("slope", "gaussian"), ("groups", "poisson")])
def test_the_objective_is_cvxpys(kind, family):
    X, covariates, y, both = study(family)
    model = stacked_path(bg.fit_path(X, y, KINDS[kind], family=family, covariates=covariates, **TIGHT))[-1]
    oracle = Oracle(both, y, stacked(KINDS[kind]), family=family, **stacked_options({}, D, Q))
    assert oracle.objective(model) == pytest.approx(oracle.optimum(model.lam), abs=1e-6)


def test_random_problems_are_proved():
    verdicts = {seed: campaign.verdict(draw(seed)) for seed in range(30)}
    assert not {seed: found for seed, found in verdicts.items() if found not in SOUND}
    assert list(verdicts.values()).count("proved") > 15


def assert_same_folds(X, covariates, y, both, penalty, **options):
    options |= TIGHT | {"folds": 3, "keep_predictions": True}
    cv = bg.cross_validate(X, y, penalty, covariates=covariates, **options)
    expected = bg.cross_validate(both, y, stacked(penalty), **stacked_options(options, D, Q))
    for found, wanted in zip(cv.candidates, expected.candidates, strict=True):
        np.testing.assert_allclose(found.fold_scores, wanted.fold_scores, rtol=1e-4)
        np.testing.assert_allclose(found.predictions, wanted.predictions, atol=1e-3)
    np.testing.assert_allclose(cv.predict(X, covariates=covariates), expected.predict(both), atol=1e-3)


@pytest.mark.filterwarnings("ignore::bgpath.SelectionWarning")
class TestFolds:
    @pytest.mark.parametrize("kind", KINDS)
    def test_penalties(self, kind):
        assert_same_folds(*study(), KINDS[kind])

    @pytest.mark.parametrize("storage", ["CSC", "streamed from disk", "block reader"])
    def test_storages_with_refits(self, storage, tmp_path):
        X, *rest = study()
        assert_same_folds(STORAGES[storage](X, tmp_path), *rest, KINDS["lasso"], relax=[0, 1])

    @pytest.mark.parametrize("family", ["binomial", "multinomial", "cox"])
    def test_families(self, family):
        assert_same_folds(*study(family, n=150), KINDS["lasso"], family=family)

    def test_a_grid_that_is_extended_keeps_them(self):
        X, covariates, _, _ = study(n=50, d=60)
        y = X[:, :3] @ [1, 2, 3] + covariates[:, 0]
        cv = bg.cross_validate(X, y, [bg.L1(), bg.SortedL1.bh(60)], covariates=covariates, folds=3, n_lambdas=8)
        assert len(cv.path) > 8
        np.testing.assert_allclose(cv.best("min").covariate_coef, [1, 0, 0], atol=0.02)


@pytest.mark.parametrize("kind", ["lasso", "groups"])
def test_stability_is_of_the_features_alone(kind):
    X, covariates, y, both = study()
    options = {"n_subsamples": 6, "max_features": 3}
    found = bg.stability_selection(X, y, KINDS[kind], covariates=covariates, **options)
    expected = bg.stability_selection(both, y, stacked(KINDS[kind]), **stacked_options(options, D, Q))
    np.testing.assert_array_equal(found.probability, expected.probability[:D])
    assert found.false_selections == expected.false_selections
    if kind == "groups":
        np.testing.assert_array_equal(found.by_group.probability, expected.by_group.probability[:-1])


def test_sizes_count_only_features():
    X, covariates, y, _ = study()
    assert len(bg.fit(X, y, k=2, covariates=covariates).support) == 2
    assert bg.fit_path(X, y, max_features=0, covariates=covariates).n_nonzero.tolist() == [0]
    with pytest.raises(bg.InputError, match=f"only {D} columns"):
        bg.fit(X, y, k=D + 1, covariates=covariates)


@pytest.mark.parametrize("target", [{"tau": 1.0}, {"lam": "theory"}, {"lam": 0.3, "relax": 1}], ids=str)
def test_single_models(target):
    X, covariates, y, both = study()
    model = bg.fit(X, y, covariates=covariates, tol=1e-12, **target)
    expected = bg.fit(both, y, tol=1e-12, **stacked_options(target, D, Q))
    np.testing.assert_allclose(np.r_[model.coef, model.covariate_coef], expected.coef, atol=1e-5)


def test_lambda_max_and_warm_starts():
    X, covariates, y, both = study()
    top = bg.lambda_max(X, y, covariates=covariates)
    assert top == pytest.approx(Oracle(both, y, **stacked_options({}, D, Q)).lambda_max())
    expected = bg.fit(X, y, lam=top / 4, covariates=covariates, tol=1e-12)
    for start in (bg.fit(X, y, lam=top / 2, covariates=covariates), bg.fit(X, y, lam=top / 2)):
        model = bg.fit(X, y, lam=top / 4, covariates=covariates, start=start, tol=1e-12)
        np.testing.assert_allclose(model.covariate_coef, expected.covariate_coef, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "family"), [("composed", "gaussian"), ("groups", "gaussian"), ("lasso", "multinomial")]
)
def test_the_kkt_report(kind, family):
    X, covariates, y, _ = study(family)
    frame = pd.DataFrame(covariates, columns=list("abc"))
    model = bg.fit_path(X, y, KINDS[kind], family=family, covariates=frame, **TIGHT)[-1]
    report = bg.theory.kkt_report(X, y, model, KINDS[kind], covariates=frame[["c", "a", "b"]])
    assert report.gap < 1e-9
    assert report.gradient.shape == model.coef.shape
    wrong = bg.theory.kkt_report(X, y, model, KINDS[kind], covariates=frame, covariate_coef=2 * model.covariate_coef)
    assert wrong.gap > 1e-4
    with pytest.raises(bg.InputError, match="has the covariates 'a'"):
        bg.theory.kkt_report(X, y, model, KINDS[kind])


def test_groups_and_clusters_are_of_the_features_alone():
    X, covariates, y, both = study()
    model = bg.fit(X, y, KINDS["groups"], lam=0.3, covariates=covariates, tol=1e-12)
    expected = bg.fit(both, y, stacked(KINDS["groups"]), lam=0.3, tol=1e-12, **stacked_options({}, D, Q))
    np.testing.assert_allclose(model.group_norms, expected.group_norms[:-1], atol=1e-5)
    tied = bg.fit(X, y, KINDS["slope"], lam=0.1, covariates=covariates)
    assert sorted(np.concatenate(tied.clusters())) == tied.support.tolist()


def test_x_is_not_copied():
    X, covariates, y, _ = study(n=200, d=20_000)
    X = np.ascontiguousarray(X)
    peaks = []
    for beside in (covariates, None, covariates):  # the first also loads the kernels
        tracemalloc.start()
        bg.fit_path(X, y, covariates=beside, max_features=20)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + X.nbytes / 10


def test_traits_with_their_own_missing_rows_share_passes(tmp_path):
    rng = np.random.default_rng(0)
    calls = write_plink(tmp_path / "set.bed", 200, 3000, missing=0.02)
    X = np.where(np.isnan(calls), np.nanmean(calls, axis=0), calls)
    covariates = rng.standard_normal((200, Q))
    Y = X[:, :4] + X[:, 4:8] + covariates[:, :1] + rng.standard_normal((200, 4))
    Y[rng.random(Y.shape) < 0.1] = np.nan
    genotypes = bg.Plink(tmp_path / "set.bed", "mean")
    options = TIGHT | {"lambda_min_ratio": 0.5}
    paths = bg.fit_paths(genotypes, Y, covariates=covariates, **options)
    for path, y in zip(paths, Y.T, strict=True):
        rows = ~np.isnan(y)
        expected = bg.fit_path(np.hstack((X, covariates))[rows], y[rows], **stacked_options(options, 3000, Q))
        assert_same_path(stacked_path(path), expected, 1e-5)
    (alone,) = bg.fit_paths(genotypes, Y[:, :1], covariates=covariates, **options)
    (plain,) = bg.fit_paths(genotypes, Y[:, :1], **options)
    assert alone.work.passes < plain.work.passes + 1
    assert sum(path.work.passes for path in paths) < 1.5 * alone.work.passes


@given(st.lists(st.integers(0, 8), unique=True), st.booleans())
def test_the_design_serves_columns_in_any_order(columns, is_sparse):
    both = regression(20, 9, density=0.2)[0]
    parts = (bg.prepare(sp.csc_array(part) if is_sparse else part) for part in (both[:, :5], both[:, 5:]))
    design, which, height = JoinedDesign(*parts), np.array(columns, np.int64), padded(20)
    scaling = Scaling(design.centres(design.unweighted_moments), np.linspace(1, 2, 9))
    expected = np.pad((both - scaling.centre) * scaling.inv_scale, ((0, height - 20), (0, 0)))[:, which]
    start = np.r_[0, design.lengths(which, scaling.centre).cumsum()]
    out = consecutive_columns(*design.buffers(int(start[-1])), start, height)
    design.gather(which, scaling, out, 1)
    for wanted, first, stop in zip(expected.T, start, start[1:], strict=False):
        rows = slice(None) if stop - first == height else out.rows[first:stop]
        np.testing.assert_allclose(out.values[first:stop], wanted[rows])
    np.testing.assert_allclose(design.products(which, scaling, np.eye(height), 1), expected)
    np.testing.assert_array_equal(sp.csc_array(design.take(which)).toarray(), both[:, which])
