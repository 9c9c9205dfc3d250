"""Unpenalised columns that predict some rows perfectly, and outliers that only seem to."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse as sp

import bgpath as bg
from bgpath._solver.unpenalised.minimiser import find_minimiser
from tests.support.catalogue import regression
from tests.support.oracles import Oracle, certified_path

GLMS = ["binomial", "poisson", "multinomial", "cox"]


@pytest.mark.filterwarnings("ignore::bgpath.NullModelWarning")
@pytest.mark.parametrize("family", GLMS)
def test_a_fit_is_refused_exactly_when_no_bound_stops_it(family, store):
    refused = []
    for seed in (*range(12), 18, 35, 38, 65, 125):  # the last five are flat to rounding long before their bounds
        rng = np.random.default_rng(seed)
        X, y = regression(12, 6, family=family, density=0.2, seed=seed)
        y = y * (np.arange(12) % 2 == 0) if family == "poisson" else y
        options = {
            "family": bg.Cox(strata=np.arange(12) % 2) if family == "cox" else family,
            "penalty_factor": np.arange(6) > 2,
            "sample_weight": np.exp(rng.standard_normal(12)) * (np.arange(12) != 5),
            "lower": rng.choice([0, -60, -np.inf], 6),
            "upper": rng.choice([0, 60, np.inf], 6),
        }
        oracle = Oracle(X, y, **options)
        refused.append(oracle.diverges())
        if refused[-1]:
            with pytest.raises(bg.InputError, match="no minimiser"):
                bg.fit(store(X), y, lam=1.0, **options)
        else:
            assert oracle.objective(bg.fit(store(X), y, lam=1.0, **options)) <= oracle.optimum(1.0) + 1e-6
    assert 0 < sum(refused) < len(refused)


@pytest.mark.parametrize("bound", [100, 1e4])
def test_a_far_bound_is_reached_though_the_loss_is_flat(bound):
    X, y = regression(40, 5, family="binomial")
    X[:, 0] = y * (np.arange(40) < 10)
    path = certified_path(X, y, family="binomial", penalty_factor=np.arange(5) > 0, upper=bound, n_lambdas=4)
    assert path[0].coef[0] == bound


def test_a_nearly_perfect_multinomial_fit_with_free_columns_is_proved():
    X, y = regression(10, 8, family="multinomial", shared=0, seed=14)
    options = {"family": "multinomial", "penalty_factor": np.arange(8) > 0}
    certified_path(X, y, lambdas=np.geomspace(0.1, 1e-6, 6), **options)


@pytest.mark.parametrize("seed", range(3))
def test_a_class_of_one_row_and_bounded_free_columns_from_a_warm_start(seed):
    X, y = regression(40, 30, family="multinomial", seed=seed)
    y[0] = 3
    options = {"family": "multinomial", "penalty_factor": np.arange(30) > 2, "lower": -0.2, "upper": 1}
    path = certified_path(X, y, n_lambdas=6, **options)
    certified_path(X[:30], y[:30], lambdas=path.lambdas[3:], start=path[2], **options)


def _with_outliers(family, pattern, size, seed):
    X, y = regression(300, 12, family=family, seed=seed)
    rows, columns = {"one cell": (7, 0), "one row": (7, slice(3)), "several rows": ([7, 8, 9], [0, 1, 0])}[pattern]
    X[rows, columns] = size
    return X, y, {"family": family, "penalty_factor": np.arange(12) >= 3, "lambdas": [0.1, 0.01]}


@pytest.mark.parametrize("pattern", ["one cell", "one row", "several rows"])
@pytest.mark.parametrize("family", GLMS)
def test_an_outlier_is_not_taken_for_separation(family, pattern, store):
    for seed in range(6):
        X, y, options = _with_outliers(family, pattern, 99999, seed)
        certified_path(store(X), y, rounding=1e-9, **options)
        X, y, options = _with_outliers(family, pattern, 999999999, seed)
        assert bg.fit_path(store(X), y, **options).converged.all()


@pytest.mark.parametrize("size", [1e6, 1e9, 1e13])
def test_an_outlier_that_is_fitted_perfectly_changes_nothing(size):
    X, y = regression(300, 4, family="binomial")
    expected = bg.fit(X[1:], y[1:], family="binomial", lam=0)
    X[0, 0] = size * np.sign(expected.coef[0]) * (2 * y[0] - 1)
    np.testing.assert_allclose(bg.fit(X, y, family="binomial", lam=0).coef, expected.coef, rtol=1e-7)


def test_an_outlier_does_not_end_a_relaxed_path():
    for seed in range(6):
        X, y, _ = _with_outliers("binomial", "one row", 99999, seed)
        path = bg.fit_path(X, y, family="binomial", lambdas=[0.1, 0.01, 1e-4, 1e-6], relax=1, standardize=False)
        assert (path.stop_reason, len(path), path.converged.all()) == ("grid", 4, True)


def test_a_refit_that_stalls_is_kept_and_flagged(monkeypatch):
    def stalled(*arguments):
        run = find_minimiser(*arguments)
        return run._replace(gap=run.gap + 0.01)

    monkeypatch.setattr("bgpath._fitting.relaxed.find_minimiser", stalled)
    monkeypatch.setattr("bgpath._solver.unpenalised.supports._follow", lambda *_: 0)  # it would prove both
    with pytest.warns(bg.ConvergenceWarning, match="2 of 2"):
        bg.fit_path(*regression(300, 12, family="binomial"), family="binomial", lambdas=[0.1, 0.01], relax=1)


@pytest.mark.parametrize("outlier", [1, 1e9])
@pytest.mark.parametrize("family", GLMS)
def test_a_refusal_names_the_columns_that_separate(family, outlier):
    X, y = regression(200, 8, family=family)
    if family == "poisson":
        y[:5] = 0
    chosen = np.flatnonzero(y[:, 1] == 0 if family == "cox" else y == 0)
    X[:, [2, 5]] = 0
    X[chosen[:3], 2] = X[chosen[3:5], 5] = 1
    X[11, 0] *= outlier
    for data, names in ((X, "2 and 5"), (bg.prepare(pd.DataFrame(X, columns=list("abcdefgh"))), "'c' and 'f'")):
        with pytest.raises(bg.InputError, match=f"no minimiser.* columns {names}, so"):
            bg.fit(data, y, family=family, lam=0)


def test_of_columns_that_separate_completely_those_that_suffice_are_named():
    X = regression(200, 8)[0]
    with pytest.raises(bg.InputError, match=r"no minimiser.* column 3, so"):
        bg.fit(X, X[:, 3] > 0.5, family="binomial", lam=0)


def test_a_proof_on_many_rows_solves_only_small_programmes(monkeypatch):
    X, y = regression(60_000, 4, family="binomial")
    X[:, 1] = X[:, 0] + (np.arange(60_000) % 5000 == 17) * (2 * y - 1)  # only their difference separates
    linprog, rows = scipy.optimize.linprog, []

    def counted(costs, constraints, *rest, **options):
        rows.append(constraints.shape[0])
        return linprog(costs, constraints, *rest, **options)

    monkeypatch.setattr(scipy.optimize, "linprog", counted)
    with pytest.raises(bg.InputError, match="columns 0 and 1, so"):
        bg.fit(sp.csc_array(X), y, family="binomial", lam=0)
    assert 0 < sum(rows) < 3000


def test_a_one_sided_bound_binds_each_response_apart():
    X = np.random.default_rng(0).standard_normal((60, 4))
    Y = np.outer(X[:, 0], [1.0, -1.0]) + X[:, 1:3]
    model = bg.fit(X, Y, family="multigaussian", lam=100, penalty_factor=[0, 1, 1, 1], lower=[0, *[-np.inf] * 3])
    np.testing.assert_allclose(model.coef[:, 0], [np.polyfit(X[:, 0], Y[:, 0], 1)[0], 0], atol=1e-8)
