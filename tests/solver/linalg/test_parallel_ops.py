"""Passes over lists of columns, against dense products."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bgpath._solver.linalg import parallel_ops
from bgpath.designs import column_lists
from tests.support.columns import random_columns
from tests.support.kernels import kernel, on_team, team_of

combine = kernel(parallel_ops.combine)
dots = kernel(parallel_ops.dots)
cross = kernel(parallel_ops.cross)
tile_width = kernel(column_lists._tile_width)


def lists_of(n_features, n_outputs):
    rng = np.random.default_rng(1)
    table = np.arange(n_features * n_outputs).reshape(n_features, n_outputs)
    return {
        "by feature": table[rng.permutation(n_features)].ravel(),
        "by output": table.T.ravel(),
        "by feature, with gaps": table[rng.random(table.shape) < 0.9],
        "outputs shuffled": rng.permuted(table, axis=1).ravel(),
        "shuffled": rng.permutation(table.size),
        "with repeats": table.ravel().repeat(2),
        "three": table.ravel()[:3],
        "empty": table.ravel()[:0],
    }


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("sparse_fraction", [0, 0.2, 1])
@pytest.mark.parametrize("n_outputs", [1, 2, 5])
def test_each_pass_equals_the_dense_product(n_outputs, sparse_fraction, threads):
    columns, X = random_columns(203, 520, n_outputs=n_outputs, sparse_fraction=sparse_fraction)
    team = team_of(threads, len(X))
    team.sums[:] = np.nan
    rng = np.random.default_rng(2)
    scales = rng.standard_normal(X.shape[1])
    vectors = rng.standard_normal((3, len(X)))
    for name, which in lists_of(203, n_outputs).items():
        total = vectors[0].copy()
        on_team(team, combine, columns, which, scales, total)
        assert_allclose(total, vectors[0] + X[:, which] @ scales[which], atol=1e-11, err_msg=name)

        products = np.full(X.shape[1], np.nan)
        expected = products.copy()
        expected[which] = vectors[0] @ X[:, which]
        on_team(team, dots, columns, which, vectors[0], products)
        assert_allclose(products, expected, atol=1e-11, err_msg=name)

        table = np.full((3, len(which)), np.nan)
        on_team(team, cross, columns, which, vectors, table)
        assert_allclose(table, vectors @ X[:, which], atol=1e-11, err_msg=name)
    if sparse_fraction < 1:
        assert not np.isnan(team.sums).any()  # every worker's sum was used


@pytest.mark.parametrize(("order", "width"), [("by feature", 5), ("by output", 1), ("outputs shuffled", 0)])
def test_regular_lists_go_in_tiles(order, width):
    columns, _ = random_columns(8, 16, n_outputs=5)
    assert tile_width(columns, lists_of(8, 5)[order], 0, True) == width
