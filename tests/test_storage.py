"""Dtypes, sparse formats and memory."""

import copy
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import bgpath as bg
from tests.catalogue import example_options, regression
from tests.oracles import assert_same_path, certified_path, certify

TIGHT = {"n_lambdas": 10, "tol": 1e-12}


def peak_bytes(task):
    """Kernels never allocate, so Python's own accounts are complete."""
    task()  # imports and compilation are not the task's
    tracemalloc.start()
    try:
        task()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint64, bool, np.float16, np.longdouble, object])
@pytest.mark.parametrize("shape", [(40, 120), (1200, 12)], ids=["wide", "tall"])
def test_any_real_dtype_equals_float64_of_the_same_values(shape, dtype):
    X, y = regression(*shape, density=0.6)
    X = np.abs(X).astype(dtype)
    path = bg.fit_path(X, y, **TIGHT)
    assert_same_path(path, bg.fit_path(X.astype(float), y, **TIGHT), 1e-9)
    np.testing.assert_allclose(path.predict(X), path.predict(X.astype(float)), atol=1e-12)


def test_lists_unaligned_arrays_and_a_column_of_y(narrow):
    X, y = narrow
    expected = bg.fit_path(X, y, **TIGHT)
    assert_same_path(bg.fit_path(X.tolist(), y.tolist(), **TIGHT), expected)
    unaligned = np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)
    assert_same_path(bg.fit_path(unaligned, y[:, None], **TIGHT), expected)


def _untidy(X, kind):
    """Every value split in two, zeros stored, and the indices of each row or column in reverse."""
    major, minor = X.shape if kind is sp.csr_array else X.shape[::-1]
    lines = (X if kind is sp.csr_array else X.T)[:, ::-1] / 2
    indices = np.tile(np.arange(minor)[::-1], 2 * major)
    return kind((np.hstack((lines, lines)).ravel(), indices, np.arange(major + 1) * 2 * minor), X.shape)


def _long_indices(X):
    X = sp.csc_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


SPARSE = {
    "COO": sp.coo_array,
    "LIL": sp.lil_matrix,
    "DOK": sp.dok_array,
    "BSR": sp.bsr_array,
    "untidy CSC": lambda X: _untidy(X, sp.csc_array),
    "untidy CSR": lambda X: _untidy(X, sp.csr_array),
    "untidy COO": lambda X: _untidy(X, sp.csr_array).tocoo(),
    "int64 indices": _long_indices,
    "float32": lambda X: sp.csc_array(X.astype(np.float32)),
    "bool": lambda X: sp.csc_array(X != 0),
}


@pytest.mark.parametrize("kind", SPARSE)
def test_any_sparse_matrix_equals_dense_and_is_left_alone(kind):
    X, y = regression(40, 120, density=0.2)
    X = SPARSE[kind](X)
    before = copy.deepcopy(X)
    path = bg.fit_path(X, y, **TIGHT)
    predictions = path.predict(X)
    for name, array in vars(before).items():
        if isinstance(array, np.ndarray):
            np.testing.assert_array_equal(getattr(X, name), array, strict=True)
            assert getattr(X, name).flags.writeable
    assert_same_path(path, bg.fit_path(X.toarray().astype(float), y, **TIGHT))
    np.testing.assert_allclose(predictions, path.predict(X.toarray()), atol=1e-12)


@pytest.mark.parametrize("shape", [(40, 120), (1200, 12)], ids=["wide", "tall"])
@pytest.mark.parametrize("writeable", [True, False])
def test_no_argument_is_modified(shape, writeable):
    X, y = regression(*shape)
    arguments = {"X": X, "y": y, "lambdas": np.array([0.1, 1, 0.01])} | example_options("everything", *shape)
    arguments["penalty_factor"] += 1
    before = copy.deepcopy(arguments)
    for array in arguments.values():
        array.flags.writeable = writeable
    bg.fit_path(**arguments)
    for name, array in arguments.items():
        assert array.tobytes() == before[name].tobytes()
        assert array.flags.writeable == writeable


def test_one_prepared_design_serves_different_fits(wide, store):
    X, y = wide
    design = bg.prepare(store(X))
    assert bg.prepare(design) is design
    for options in ("everything", "plain", "no intercept", "weights"):
        options = example_options(options, 40, 120) | TIGHT
        assert_same_path(bg.fit_path(design, y, **options), bg.fit_path(store(X), y, **options), 0)


@pytest.fixture(scope="module")
def large():
    return regression(400, 20_000, shared=0)


@pytest.mark.parametrize("limit", [0, 3 << 20])
def test_a_memory_limit_caps_the_sketch_and_keeps_the_answer(large, limit):
    X, y = large
    assert peak_bytes(lambda: bg.prepare(X, limit, n_threads=1)) < limit + (4 << 20) < X.size
    options = {"n_lambdas": 10, "lambda_min_ratio": 0.03}
    path = bg.fit_path(bg.prepare(X, limit), y, **options)
    assert_same_path(path, bg.fit_path(X, y, **options))
    certify([path[-1]], X, y)


@pytest.mark.parametrize(
    "layout", [np.ascontiguousarray, np.asfortranarray, lambda X: X.astype(np.float32), lambda X: X[::-1, ::2]]
)
def test_a_dense_array_is_never_copied(large, layout):
    X, y = layout(large[0]), large[1]
    assert peak_bytes(lambda: bg.fit_path(X, y, n_lambdas=10, max_features=30, n_threads=2)) < X.nbytes / 2


def test_very_wide_sparse_data_needs_memory_of_order_d():
    rng, d = np.random.default_rng(0), 300_000
    X = sp.csc_array((rng.random(30_000), (rng.integers(300, size=30_000), rng.zipf(1.2, 30_000) % d)), (300, d))
    y = X[:, 1:6].sum(axis=1) + rng.standard_normal(300) / 10
    certified_path(X, y, every=10)
    assert peak_bytes(lambda: bg.fit_path(X, y)) < 25 * 8 * d
