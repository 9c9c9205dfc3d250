"""Each vector intrinsic against NumPy, at unaligned starts and at both widths of register."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_array_max_ulp

from bgpath.runtime import simd, vecmath
from bgpath.runtime.numba_compat import BOUNDS_CHECKED
from tests.runtime import intrinsic_calls
from tests.support.kernels import kernel

LINES = [0, 1, 3, 7]


@pytest.fixture(scope="module", params=[256, 512])
def calls(request):
    """The kernels, compiled afresh for registers of this many bits."""
    names = "dot_tile", "dot_tile_ahead", "add_scaled", "add_product", "mix"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simd, "register_bits", lambda context: request.param)
        yield SimpleNamespace(**{name: kernel(getattr(intrinsic_calls, name).py_func) for name in names})


def draw(dtype, seed, size=400):
    rng = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.integer):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype, endpoint=True)
    return rng.standard_normal(size).astype(dtype)


def segments(array, starts, length):
    return np.array([array[start : start + length] for start in starts], np.float64)


@pytest.mark.parametrize(("n_left", "n_right"), [(1, 1), (4, 1), (2, 4), (4, 4)])
@pytest.mark.parametrize(
    ("left_type", "right_type", "error"), [("f8", "f8", 1e-14), ("i2", "f4", 1e-6), ("i1", "i2", 0)]
)
def test_dot_tile(calls, left_type, right_type, error, n_left, n_right):
    left = draw(left_type, 0)
    right = draw(right_type, 1)
    left_starts = (3, 0, 101, 17)[:n_left]
    right_starts = (1, 55, 8, 55)[:n_right]
    for lines in LINES:
        length = lines * simd.LINE // right.itemsize
        a = segments(left, left_starts, length)
        b = segments(right, right_starts, length)
        found = np.reshape(calls.dot_tile(left, left_starts, right, right_starts, length), (n_left, n_right))
        assert (np.abs(found - a @ b.T) <= error * (np.abs(a) @ np.abs(b.T))).all()


def test_prefetching_changes_nothing_wherever_it_points(calls):
    a = draw("f8", 0)
    intrinsic_calls.prefetch(a, 1 << 40)
    assert_allclose(calls.dot_tile_ahead(a, a, (3,), 24, (1 << 40,)), a[:24] @ a[3:27], rtol=1e-13)


@pytest.mark.parametrize(("start", "starts"), [(5, (3,)), (5, (3, 0, 101, 17)), ((1, 203), (3, 0, 101, 17))])
@pytest.mark.parametrize(("target_type", "source_type", "error"), [("f8", "f8", 1e-14), ("f4", "i2", 1e-6)])
def test_add_scaled(calls, target_type, source_type, error, start, starts):
    source = draw(source_type, 0)
    scales = draw("f8", 1, (np.size(start), len(starts)))
    for lines in LINES:
        target = draw(target_type, 2)
        length = lines * simd.LINE // target.itemsize
        expected = target.astype(np.float64)
        for first, term in zip(np.atleast_1d(start), scales @ segments(source, starts, length), strict=True):
            expected[first : first + length] += term
        calls.add_scaled(target, start, source, starts, tuple(scales.ravel()), length)
        assert_allclose(target, expected, rtol=0, atol=error * np.abs(expected).max())


@pytest.mark.parametrize("lines", LINES)
def test_add_product(calls, lines):
    length = 8 * lines
    target, weights, source = draw("f8", 0, (3, 99))
    expected = target.copy()
    expected[3 : 3 + length] += -0.3 * weights[3 : 3 + length] * source[11 : 11 + length]
    calls.add_product(target, weights, 3, source, 11, -0.3, length)
    assert_allclose(target, expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize("lines", LINES)
def test_mix(calls, lines):
    both = draw("f8", 0, (2, 99))
    expected = both.copy()
    x = expected[0, 3 : 3 + 8 * lines]
    y = expected[1, 13 : 13 + 8 * lines]
    x[:], y[:] = 0.6 * x + 0.8 * y, y - 2 * x
    calls.mix(both[0], 3, both[1], 13, (0.6, 0.8, -2.0), 8 * lines)
    assert_allclose(both, expected, rtol=0, atol=1e-14)


def test_reductions_of_any_length():
    summary, largest, total = map(kernel, (simd.summary, simd.largest, simd.total))
    for length in range(1, 35):
        values = draw("f8", length)[3 : 3 + length]
        assert summary(values, 0.5) == (values.min(), values.max(), pytest.approx(values.sum() / 2, abs=1e-13))
        assert largest(values) == np.abs(values).max()
        assert total(values) == pytest.approx(values.sum(), abs=1e-13)
    values[[2, -1]] = np.nan
    assert_array_equal(summary(values, 1.0), [np.nanmin(values), np.nanmax(values), np.nan])
    assert summary(values[:0], 1.0) == (np.inf, -np.inf, 0)
    assert largest(np.zeros(9)) > 0


@pytest.mark.parametrize("fraction", [0, 0.05, 1])
def test_list_set(fraction):
    flags = (np.random.default_rng(0).random(195) < fraction)[3:]
    out = np.zeros(192, np.int64)
    assert_array_equal(out[: intrinsic_calls.list_set(flags, out)], np.flatnonzero(flags))


@pytest.mark.parametrize("flip", [0, -128])
def test_transpose_tile(flip):
    X = draw("i1", 0, (21, 37))
    tile = draw("i1", 1, (16, 64))
    expected = tile.copy()
    expected[:, 7:23] = X[3:19, 5:21].T ^ np.int8(flip)
    intrinsic_calls.transpose(X, 3 * 37 + 5, 37, flip, tile, 7)
    assert_array_equal(tile, expected)


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
def test_aligned(dtype):
    for shape in 1, 13, (3, 5):
        array = simd.aligned(shape, dtype)
        assert array.ctypes.data % simd.LINE == 0
        assert_array_equal(array, np.zeros(shape, dtype), strict=True)


def applied(function, x):
    @kernel
    def loop(x, out):
        for i in range(len(x)):
            out[i] = function(x[i])

    out = np.empty_like(x)
    loop(x, out)
    return out


def test_exp():
    x = np.concatenate((np.linspace(-708, 709, 20_001), np.linspace(-1, 1, 20_001), [0, 1e-300]))
    assert_array_max_ulp(applied(vecmath.exp, x), np.exp(x), 2)
    beyond = np.array([-np.inf, -708.1, 709.1, np.inf, np.nan])
    assert_array_equal(applied(vecmath.exp, beyond), [0, 0, np.inf, np.inf, np.nan])


def test_expm1():
    x = np.concatenate((np.linspace(-40, 700, 20_001), np.geomspace(1e-300, 1, 5000), -np.geomspace(1e-300, 1, 5000)))
    assert_array_max_ulp(applied(vecmath.expm1, x), np.expm1(x), 3)
    assert_array_equal(applied(vecmath.expm1, np.array([-np.inf, 0, 710, np.nan])), [-1, 0, np.inf, np.nan])


def test_log():
    x = np.concatenate((np.geomspace(1e-307, 1e308, 20_001), np.linspace(0.5, 2, 20_001), 1 + np.arange(-9, 9) * 2e-16))
    assert_array_max_ulp(applied(vecmath.log, x), np.log(x), 3)
    assert_array_equal(applied(vecmath.log, np.array([np.inf, np.nan])), [np.inf, np.nan])


def test_log1p():
    x = np.concatenate((np.linspace(0, 1, 20_001), np.geomspace(1e-300, 1, 20_001)))
    assert_array_max_ulp(applied(vecmath.log1p, x), np.log1p(x), 2)


def test_bounds_checking_reaches_the_intrinsics():
    command = [sys.executable, "-m", intrinsic_calls.__name__]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_checks_are_compiled_only_on_request():
    intrinsic_calls.mix(np.zeros(8), 0, np.zeros(8), 0, (1.0, 1.0, 1.0), 8)
    (code,) = intrinsic_calls.mix.inspect_llvm().values()
    assert ("IndexError" in code) == BOUNDS_CHECKED
