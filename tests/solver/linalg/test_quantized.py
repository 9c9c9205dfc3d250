"""Products with int16 columns, against exact ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bgpath._solver.linalg import quantized
from bgpath._solver.linalg.quantized_store import QuantizedStore
from tests.support.columns import random_columns
from tests.support.kernels import kernel, on_team, team_of

load = kernel(quantized.load)
combine = kernel(quantized.combine)
dots = kernel(quantized.dots)


@kernel
def cross(team, rounded, columns, which, vectors, out):
    quantized.cross(rounded.cross, team, rounded, columns, which, vectors, out)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_products_are_those_of_the_rounded_columns(threads, unit):
    columns, X = random_columns(801, 520)
    team = team_of(threads, 520)
    rounded = quantized.allocate(np.zeros(801, int), 520, 1, threads)
    step = np.abs(X).max(axis=0) / 32767
    rounded_X = np.rint(X / step) * step
    rng = np.random.default_rng(0)
    scales = unit * rng.standard_normal(801)
    vector = unit * rng.standard_normal(520)
    for count in 1, 799, 6:
        which = rng.permutation(801)[:count]
        on_team(team, load, rounded, columns, which)

        total = np.zeros(520)
        on_team(team, combine, rounded, columns, which, scales, total)
        expected = rounded_X[:, which] @ scales[which]
        assert_allclose(total, expected, rtol=0, atol=2e-6 * np.abs(expected).max())

        products = np.full(801, np.nan)
        on_team(team, dots, rounded, columns, which, vector, products)
        assert_allclose(products[which], vector @ rounded_X[:, which], rtol=0, atol=1e-4 * unit)
        assert np.isnan(np.delete(products, which)).all()


def test_a_column_is_quantized_once_and_only_when_listed():
    columns, _ = random_columns(5, 24)
    team = team_of(1, 24)
    rounded = quantized.allocate(np.zeros(5, int), 24, 1, 1)
    load(team, rounded, columns, np.array([3]))
    codes = rounded.codes[3].copy()
    assert np.abs(codes).max() == 32767
    columns.values[:] = 0
    load(team, rounded, columns, np.array([1, 3]))
    assert_array_equal(rounded.step.nonzero()[0], [1, 3])
    assert_array_equal(rounded.codes[3], codes)
    assert not rounded.codes[1].any()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("n_outputs", [1, 3, 4, 9])
def test_the_outputs_of_a_feature_share_its_codes(n_outputs, threads):
    height = 1208  # more than one band of rows, and no whole number of lines of float32
    columns, X = random_columns(150, height, n_outputs=n_outputs)
    features, outputs = np.divmod(np.arange(X.shape[1]), n_outputs)
    team = team_of(threads, len(X))
    rounded = QuantizedStore().columns_of(columns, features, outputs, n_outputs, 0, threads)
    assert np.count_nonzero(rounded.step) == 150
    rng = np.random.default_rng(0)
    which = rng.permutation(X.shape[1])[: X.shape[1] * 3 // 4]
    scales = rng.standard_normal(X.shape[1])
    vectors = rng.standard_normal((13, len(X)))

    on_team(team, load, rounded, columns, which)
    total = np.ones(len(X))
    on_team(team, combine, rounded, columns, which, scales, total)
    assert_allclose(total, 1 + X[:, which] @ scales[which], rtol=0, atol=3e-3)
    products = np.empty(X.shape[1])
    on_team(team, dots, rounded, columns, which, vectors[0], products)
    assert_allclose(products[which], vectors[0] @ X[:, which], rtol=0, atol=1e-2)
    table = np.empty((13, len(which)))
    on_team(team, cross, rounded, columns, which, vectors.copy(), table)
    assert_allclose(table, vectors @ X[:, which], rtol=0, atol=1e-2)


def test_the_store_rounds_only_new_and_unpenalised_columns():
    store = QuantizedStore()
    columns, X = random_columns(40, 24)

    def decoded(features):
        rounded = store.columns_of(columns, np.array(features), np.zeros(len(features), int), 1, 1, 1)
        return (rounded.codes[rounded.slot, :24] * rounded.step[rounded.slot, None]).T

    assert_allclose(decoded([-1, 7, 5]), X[:, :3], atol=1e-4)
    columns.values[:] *= 2
    features = [-1, 5, *range(10, 48)]  # too many for the memory that it has
    assert_allclose(decoded(features), np.column_stack((2 * X[:, 0], X[:, 2], 2 * X[:, 2:])), atol=2e-4)
