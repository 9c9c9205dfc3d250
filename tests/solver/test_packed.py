"""Fits on packed columns have true gaps, and are those of the same values in float64."""

import numpy as np
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose

import bgpath as bg
from bgpath._solver import working_set
from bgpath._solver.subproblem.state import Control
from bgpath._solver.subproblem.workspace import build_workspace
from tests.support.catalogue import MODELS, OPTIONS, PENALTIES, example_penalty, name_of, outcome
from tests.support.linked import linked_counts
from tests.support.oracles import assert_same_path, certify

N, D = 523, 300
SHORT = {"n_lambdas": 6, "lambda_min_ratio": 0.2}


def write_study(file, n, d, support):
    rng = np.random.default_rng(0)
    X = linked_counts(rng, n, d)
    y = X[:, rng.choice(d, support, replace=False)] @ rng.standard_normal(support) + rng.standard_normal(n)
    X[rng.random(X.shape) < 0.02] = np.nan
    to_bed(file, X)
    return bg.prepare(bg.Plink(file, "mean")), np.where(np.isnan(X), np.nanmean(X, axis=0), X), y


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("packed") / "set.bed", N, D, 10)


@pytest.fixture
def workspaces(monkeypatch):
    built = []
    monkeypatch.setattr(
        working_set, "build_workspace", lambda **given: built.append(build_workspace(**given)) or built[-1]
    )
    return built


def check(workspaces, design, X, y, penalty=None, **options):
    path = bg.fit_path(design, y, penalty or bg.L1(), **SHORT | options)
    assert path.n_nonzero[-1] > 1
    certify(path, X, y, penalty, every=2, **options)
    return any(workspace.sub.columns.packed.dot for workspace in workspaces)


@pytest.mark.parametrize("name", sorted(PENALTIES))
def test_every_penalty(study, workspaces, name):
    assert check(workspaces, *study, example_penalty(name, D))


def test_orthonormalised_groups_are_gathered_in_full(study, workspaces):
    assert not check(workspaces, *study, bg.GroupLasso(np.arange(D) // 3))


@pytest.mark.parametrize("family", MODELS, ids=name_of)
def test_every_family_with_rows_of_no_weight(study, workspaces, family):
    design, X, signal = study
    y = signal if family == "gaussian" else outcome(family, signal, np.random.default_rng(0))
    assert check(workspaces, design, X, y, family=family, sample_weight=np.arange(N) % 3)


@pytest.mark.parametrize("name", OPTIONS)
def test_every_option(study, workspaces, name):
    rng = np.random.default_rng(0)
    options = {key: value for draw in OPTIONS[name] for key, value in draw(rng, N, D).items()}
    assert check(workspaces, *study, **options)


def test_a_column_is_taken_as_zero_where_there_is_no_weight():
    """Its coefficient would otherwise overflow the mean of those rows."""
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(600, 400)).astype(np.int8)
    y = rng.poisson(np.exp(3 * X[:, :100].mean(axis=1) + X[:, 0]))
    weights = np.arange(600) >= 5
    X[:5] = 3
    options = {"family": "poisson", **SHORT}
    assert_same_path(
        bg.fit_path(X, y, sample_weight=weights, **options), bg.fit_path(X[5:] * 1.0, y[5:], **options), 1e-3
    )


def test_refits_and_folds_are_those_of_float64(study):
    design, X, y = study
    options = {"folds": 3, "relax": True, "tol": 1e-10, "lambdas": [1, 0.5, 0.2, 0.1]}
    assert_allclose(bg.cross_validate(design, y, **options).mean, bg.cross_validate(X, y, **options).mean, rtol=1e-5)


def test_the_working_set_takes_about_two_bits_a_value(study, workspaces):
    design, _, y = study
    bg.fit_path(design, y, penalty_factor=np.arange(D) > 2, **SHORT)
    columns = workspaces[-1].sub.columns
    lengths = columns.stop - columns.start[:-1]
    assert (lengths[:4] == columns.height).all()
    assert len(lengths) > 20
    assert (8 * lengths[4:] <= N / 4 + 150).all()


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_links_save_iterations_on_a_large_model(tmp_path, monkeypatch, family):
    design, X, y = write_study(tmp_path / "set.bed", 4001, 2100, 700)
    y = y if family == "gaussian" else y > np.median(y)
    options = {"family": family, "n_lambdas": 12, "lambda_min_ratio": 0.03, "n_threads": 2}
    path = bg.fit_path(design, y, **options)
    assert path.n_nonzero[-1] > 500
    certify(path, X, y, None, every=11, family=family)
    assert np.array_equal(bg.fit_path(design, y, **options).coef.data, path.coef.data)

    def without_links(**given):
        workspace = build_workspace(**given)
        return workspace._replace(sub=workspace.sub._replace(kernels=workspace.sub.kernels._replace(links=0)))

    monkeypatch.setitem(Control._defaults, "orthogonal_columns", True)  # so that neither turns to a factor
    linked = bg.fit_path(design, y, **options)
    monkeypatch.setattr(working_set, "build_workspace", without_links)
    plain = bg.fit_path(design, y, **options)
    assert 0 < linked.work.iterations < plain.work.iterations
