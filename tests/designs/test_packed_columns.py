"""Each operation on packed columns against NumPy, beside full ones and with every kind of vector instruction."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bgpath as bg
from bgpath.designs import column_lists
from bgpath.designs import columns as operations
from bgpath.designs.base import Scaling
from bgpath.designs.columns import consecutive_columns
from bgpath.designs.packed_columns import FEWEST_PACKED_ROWS, packed_loops
from bgpath.runtime import two_bit
from bgpath.runtime.simd import aligned, padded
from tests.support.genotypes import write_plink
from tests.support.kernels import kernel


@kernel
def _apply(columns, which, scales, vector, sums, products):
    """Each operation twice: on the whole list, and column by column."""
    column_lists.combine(columns, which, scales, sums[0])
    column_lists.dots(columns, which, vector, products[0])
    for j in which:
        operations.add(columns, j, scales[j], sums[1])
        operations.add_weighted(columns, j, scales[j], vector, sums[2])
        products[1, j] = operations.dot(columns, j, vector)
        products[2, j] = operations.weighted_square(columns, j, vector)


def gathered(X, is_packed, scaling=None):
    design = bg.prepare(X)
    n, d = design.shape
    assert design.can_pack(np.arange(d)).all()
    start = np.append(0, np.where(is_packed, two_bit.packed_length(padded(n)), padded(n)).cumsum())
    columns = consecutive_columns(*design.buffers(start[-1]), start, padded(n))
    design.gather(np.arange(d), scaling or Scaling(np.zeros(d), np.ones(d)), columns, 2)
    return columns._replace(packed=packed_loops())


@given(
    n=st.sampled_from([FEWEST_PACKED_ROWS, 517, 1055, 70_001]),
    n_outputs=st.integers(1, 3),
    n_listed=st.integers(0, 30),
    seed=st.integers(0, 1000),
)
def test_operations(n, n_outputs, n_listed, seed):
    rng = np.random.default_rng(seed)
    d = 20 if n < 10_000 else 4
    height = padded(n)
    X = (rng.integers(4, size=(d, n)).T + rng.integers(-128, 125, d)).astype(np.int8)
    scaling = Scaling(rng.standard_normal(d), rng.uniform(0.01, 0.02, d))
    is_packed = rng.random(d) < 0.8
    has_weight = np.append(rng.random(n) < 0.9, np.zeros(height - n))
    stored = gathered(X, is_packed, scaling)
    for j in np.flatnonzero(~is_packed):
        stored.values[stored.start[j] : stored.stop[j]] *= has_weight
    columns = stored._replace(
        start=np.append(stored.start[:-1].repeat(n_outputs), stored.start[-1]),
        stop=stored.stop.repeat(n_outputs),
        first_row=np.tile(height * np.arange(n_outputs), d),
        has_weight=has_weight,
    )
    block = np.pad((X - scaling.centre) * scaling.inv_scale, ((0, height - n), (0, 0))) * has_weight[:, None]
    matrix = np.einsum("ij,kl->kijl", block, np.eye(n_outputs)).reshape(n_outputs * height, -1)

    which = rng.permutation(d * n_outputs)[:n_listed]
    scales = rng.standard_normal(d * n_outputs)
    vectors = rng.standard_normal((rng.integers(1, 7), len(matrix))) * np.tile(has_weight, n_outputs)
    sums, products = np.zeros((3, len(matrix))), np.full((3, len(scales)), np.nan)
    _apply(columns, which, scales, vectors[0], sums, products)
    combined = matrix[:, which] @ scales[which]
    assert_allclose(sums, [combined, combined, vectors[0] * combined], atol=1e-12)
    assert not sums[:, np.tile(has_weight, n_outputs) == 0].any()
    expected = np.array([vectors[0] @ matrix, vectors[0] @ matrix, vectors[0] @ matrix**2])
    assert_allclose(products[:, which], expected[:, which], atol=1e-9)
    assert np.isnan(np.delete(products, which, axis=1)).all()
    assert_allclose(column_lists.products(columns, vectors), vectors @ matrix, atol=1e-9)


@pytest.mark.parametrize("instructions", ["own", "avx2", "portable"])
def test_every_look_up_gives_the_very_values(instructions, tmp_path, monkeypatch):
    X = write_plink(tmp_path / "set.bed", 531, 8, missing=0.1)
    genotypes = bg.Plink(tmp_path / "set.bed", "mean")
    columns = gathered(genotypes, np.ones(8, bool))
    if instructions != "own":
        monkeypatch.setattr(two_bit, "register_bits", lambda context: 256)
    if instructions == "portable":
        monkeypatch.setattr(two_bit, "_look_up_avx2", two_bit._look_up_anywhere)

    @kernel
    def unpack(values, starts, ones, out):
        for j in range(len(starts)):
            two_bit.add_packed(out[j], ones, values, (starts[j],), (1.0,), 0, len(ones))
        return two_bit.dot_packed(out, (0, len(ones)), values, starts, two_bit.VALUES, 0, len(ones))

    out = aligned((8, columns.height))
    products = unpack(columns.values, tuple(columns.start[:8]), (np.arange(columns.height) < 531) * 1.0, out)
    assert_array_equal(out[:, :531].T, genotypes[:, :])
    assert_allclose(out[:, :531].T, np.where(np.isnan(X), np.nanmean(X, axis=0), X), rtol=1e-15)
    assert_allclose(products, (out[:2] @ out.T).ravel(), rtol=1e-13)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, bool])
@pytest.mark.parametrize("order", "CF")
def test_narrow_arrays_are_packed_only_if_every_column_can_be(dtype, order):
    rng = np.random.default_rng(0)
    X = np.array(
        rng.integers(2 if dtype is bool else 4, size=(600, 40)) + 126 * (dtype is np.uint8), dtype, order=order
    )
    residuals = rng.standard_normal((3, 600))
    every, unscaled = np.arange(40), Scaling(np.zeros(40), np.ones(40))
    for is_packed in (True, False)[: 1 if dtype is bool else 2]:
        design = bg.prepare(X)
        assert (design.can_pack(every) == is_packed).all()
        assert_allclose(design.products(every[::-1], unscaled, residuals, 1), residuals @ X[:, ::-1], atol=1e-9)
        X[5, 7] = X[:, 7].min() + 4


def test_a_value_that_no_longer_fits_two_bits_is_noticed():
    X = np.random.default_rng(0).integers(3, size=(600, 40), dtype=np.int8)
    design = bg.prepare(X)
    X[333, 17] += 4
    with pytest.raises(bg.InputError, match="changed"):
        design.products(np.arange(40), Scaling(np.zeros(40), np.ones(40)), np.ones((1, 600)), 1)
