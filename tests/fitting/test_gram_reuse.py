"""Searches, refits and other responses use one Gram matrix."""

import numpy as np
import pytest

import bgpath as bg
from bgpath.designs import dense
from tests.support.catalogue import example_options, regression
from tests.support.oracles import assert_same_path, certified_path, certify


@pytest.fixture
def grams(monkeypatch):
    """The requests for whole Gram matrices."""
    found, gram_matrices = [], dense.gram_matrices

    def noted(get_X, requests, threads):
        found.extend(request for request in requests if not request.responses_only)
        return gram_matrices(get_X, requests, threads)

    monkeypatch.setattr(dense, "gram_matrices", noted)
    return found


@pytest.fixture
def tall():
    return regression(1500, 40, support=20)


@pytest.mark.parametrize("target", [{"k": 15}, {"tau": 3.0}, {"k": 15, "relax": 0.5}])
def test_a_search_forms_it_once(tall, target, grams, monkeypatch):
    model = bg.fit(*tall, **target)
    assert len(grams) == 1
    assert model.converged
    monkeypatch.setattr(dense.DenseDesign, "gram", lambda *_: None)
    expected = bg.fit(*tall, **target)
    assert model.lam == pytest.approx(expected.lam, rel=1e-6)
    np.testing.assert_allclose(model.coef, expected.coef, atol=1e-6)


def test_a_few_of_very_many_features_need_none(grams):
    assert len(bg.fit(*regression(2000, 900), k=1).support) == 1
    assert not grams


def test_refits_read_nothing_more(tall):
    plain, relaxed = (bg.fit_path(*tall, relax=relax, n_lambdas=20) for relax in (0, 1))
    assert relaxed.work.passes == plain.work.passes


@pytest.mark.parametrize("threads", [1, 2])
def test_responses_share_it(tall, threads, grams):
    X, y = tall
    Y = y[:, None] + X[:, :4]
    paths = bg.fit_paths(X, Y, n_lambdas=10, n_threads=threads)
    assert len(grams) == 1
    for path, response in zip(paths, Y.T, strict=True):
        certify(path, X, response, every=4)
        assert_same_path(path, bg.fit_path(X, response, n_lambdas=10))


def test_a_response_with_missing_values_has_its_own(tall):
    X, y = tall
    Y = y[:, None] + X[:, :3]
    Y[:100, 1] = np.nan
    for path, response in zip(bg.fit_paths(X, Y, n_lambdas=10, missing="drop"), Y.T, strict=True):
        kept = ~np.isnan(response)
        certify(path, X[kept], response[kept], every=4)


@pytest.mark.parametrize("option", ["plain", "no intercept", "unscaled", "weights", "offset"])
def test_several_outputs_are_solved_on_it(option, grams, monkeypatch):
    monkeypatch.setattr("bgpath._solver.path.PathState", None)  # which any lambda on X would need
    X, y = regression(1200, 20, family="multigaussian")
    certified_path(X, y, every=3, **example_options(option, 1200, 20, "multigaussian"))
    assert len(grams) == 1


@pytest.mark.parametrize("penalty", [bg.L1(), bg.ElasticNet(0)])
def test_an_unpenalised_column_of_ones_changes_nothing(penalty, grams, monkeypatch):
    monkeypatch.setattr("bgpath._solver.path.PathState", None)
    X, y = regression(1200, 20)
    path = certified_path(np.c_[np.ones(1200), X], y, penalty, every=3, penalty_factor=np.arange(21) > 0)
    assert len(grams) == 1
    np.testing.assert_allclose(path[-1].coef, np.r_[0, bg.fit(X, y, penalty, lam=path.lambdas[-1]).coef], atol=1e-3)
