"""Sums that were stored in float32, or printed to a few digits."""

import numpy as np
import pytest
import scipy.sparse as sp

import bgpath as bg
from tests.support.catalogue import regression
from tests.support.sums import sums_of


def significant(values, digits):
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"))(values)


def as_correlations(table, decimals):
    roots = np.sqrt(table.diagonal())
    return (table / roots / roots[:, None]).round(decimals) * roots * roots[:, None]


# Each rounds the table of all the sums over n rows, and says how far a prediction may then move.
ROUNDINGS = {
    "float32": (lambda table, n: table.astype(np.float32), 1e-3),
    "float32 covariances": (lambda table, n: (table / n).astype(np.float32).astype(float) * n, 1e-3),
    "six digits": (lambda table, n: significant(table, 6), 1e-2),
    "covariances to three decimals": (lambda table, n: (table / (n - 1)).round(3) * (n - 1), 0.1),
    "correlations to three decimals": (lambda table, n: as_correlations(table, 3), 0.15),
    "correlations to two decimals": (lambda table, n: as_correlations(table, 2), 0.5),
}


def singular(n, d):
    """With more rows than columns, half of those are combinations of the others."""
    X, y = regression(n, d)
    if n > d:
        X[:, d // 2 :] = X[:, : d // 2] + np.roll(X[:, : d // 2], 1, axis=1)
    rows = np.column_stack((X, y))
    rows -= rows.mean(axis=0)
    return rows[:, :-1], rows[:, -1], rows.T @ rows


def split(table):
    return table[:-1, :-1], table[:-1, -1], table[-1, -1]


def lasso_gap(xtx, xty, yty, n, model):
    scale = np.sqrt(xtx.diagonal() / n)
    gradient = (xty - xtx @ model.coef) / n
    loss = (yty / n - model.coef @ (xty / n + gradient)) / 2
    shrink = min(1, model.lam / np.abs(gradient / scale).max())
    gap = (1 - shrink) ** 2 * loss + model.lam * np.abs(model.coef) @ scale - shrink * gradient @ model.coef
    return gap / (yty / n / 2)


@pytest.mark.parametrize("shape", [(200, 20), (20, 30), (15, 150), (400, 120)])
@pytest.mark.parametrize("name", ROUNDINGS)
def test_rounded_singular_sums_are_mended_with_a_warning(name, shape):
    X, y, table = singular(*shape)
    n = len(X)
    rounding, accuracy = ROUNDINGS[name]
    given = split(rounding(table, n))
    with pytest.warns(bg.RoundingWarning, match="no rows have exactly these sums") as caught:
        path = bg.fit_path_gram(*given, n, n_lambdas=20, lambda_min_ratio=0.01)
    assert path.converged.all()
    assert path.n_nonzero.max() < n
    fitted = caught[0].message.sums()
    np.testing.assert_allclose(fitted[0].diagonal(), given[0].diagonal())
    assert all(lasso_gap(*fitted, n, model) <= model.gap + 1e-14 for model in path)
    errors = path.predict(X) - bg.fit_path(X, y, lambdas=path.lambdas).predict(X)
    assert np.sqrt(np.mean(errors**2, axis=0)).max() < accuracy * y.std()
    with pytest.raises(bg.InputError):
        bg.fit_path_gram(*given, n, rounding=0)


@pytest.mark.parametrize("name", ROUNDINGS)
def test_rounded_sums_that_some_rows_have_are_solved_as_given(name):
    rows = np.column_stack(regression(200, 8, support=1))
    given = split(ROUNDINGS[name][0](199 * np.cov(rows.T), 200).astype(float))
    assert all(lasso_gap(*given, 200, model) <= model.gap + 1e-14 for model in bg.fit_path_gram(*given, 200))


def test_rounding_that_alone_parts_two_columns_is_pointed_out():
    xtx = np.array([[1, 0.999, 0.312], [0.999, 1, 0.313], [0.312, 0.313, 1]])
    with pytest.warns(bg.RoundingWarning, match="dependent but for the sums' rounding"):
        bg.fit_path_gram(xtx, [0.412, 0.413, 0.205], 1, 500)


@pytest.mark.parametrize("shape", [(200, 20), (20, 30)])
def test_rounding_does_not_excuse_a_contradiction(shape):
    xtx, xty, yty = split(singular(*shape)[2].astype(np.float32))
    n = shape[0]
    with pytest.raises(bg.InputError, match=r"yty is less.* Rounding by 1e-06 in a correlation cannot"):
        bg.fit_path_gram(xtx, xty, 0.9 * yty, n)
    with pytest.raises(bg.InputError, match="rank"):
        bg.fit_path_gram(xtx, xty, yty, 9)
    xtx = xtx.copy()
    xtx[0, 1] = xtx[1, 0] = -0.99 * np.sqrt(xtx[0, 0] * xtx[1, 1])
    with pytest.raises(bg.InputError, match="not positive semidefinite"):
        bg.fit_path_gram(xtx, xty, yty, n)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_errors_that_no_digits_show_need_the_option(store):
    """As when xtx comes from other people than xty does."""
    _, _, table = singular(2000, 200)
    noise = np.random.default_rng(0).uniform(-1e-3, 1e-3, 200) * np.sqrt(table.diagonal()[:-1] * table[-1, -1])
    xtx, xty, yty = split(table)
    given = store(xtx), xty + noise, yty, 2000
    with pytest.raises(bg.InputError, match=r"outside the range.* the option rounding"):
        bg.fit_path_gram(*given)
    with pytest.warns(bg.RoundingWarning, match="every correlation was multiplied by") as caught:
        path = bg.fit_path_gram(*given, rounding=1e-3, n_lambdas=10)
    fitted = caught[0].message.sums()
    shares = fitted[1] / given[1]
    np.testing.assert_allclose(shares, shares[0])
    np.testing.assert_allclose(np.triu(fitted[0], 1), shares[0] * np.triu(xtx, 1), atol=1e-8)
    assert all(lasso_gap(*fitted, 2000, model) <= model.gap + 1e-14 for model in path)


def test_several_rounded_responses():
    X, Y = regression(20, 60, family="multigaussian")
    given = {name: np.float32(value) for name, value in sums_of(X, Y).items()}
    with pytest.warns(bg.RoundingWarning, match="rank was lowered to 19"):
        path = bg.fit_path_gram(**given, n_lambdas=8)
    expected = bg.fit_path(X, Y, family="multigaussian", lambdas=path.lambdas)
    np.testing.assert_allclose(path.predict(X), expected.predict(X), atol=1e-2)


def test_sums_that_were_centred_afterwards(wide):
    """X'X - n m m' loses digits to the means, and leaves a constant column a tiny square of either sign."""
    X, y = wide
    X = np.column_stack((X + 10, np.full((40, 4), [0.1, 0.3, 1.7, 2.9])))
    mean = X.mean(axis=0)
    path = bg.fit_path_gram(X.T @ X - 40 * np.outer(mean, mean), X.T @ y - 40 * mean * y.mean(), 40 * y.var(), 40)
    np.testing.assert_allclose(path.coef.toarray(), bg.fit_path(X, y).coef.toarray(), atol=1e-6)
