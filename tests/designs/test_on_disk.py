import tracemalloc

import numpy as np
import pytest

import bgpath as bg
from tests.support.catalogue import example_options, regression
from tests.support.oracles import assert_same_path

TIGHT = {"n_lambdas": 12, "tol": 1e-12}


def _mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.parametrize("options", ["plain", "everything"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_map_gives_the_path_in_memory(order, options, tmp_path):
    X, y = regression(700, 1100)
    options = example_options(options, *X.shape) | TIGHT | {"lambda_min_ratio": 0.03}
    design = bg.prepare(_mapped(np.asarray(X, order=order), tmp_path), memory_limit=10**6)
    assert design.scan_cost > 1
    assert_same_path(bg.fit_path(design, y, **options), bg.fit_path(X, y, **options))


def test_a_short_path_on_a_row_major_file_takes_two_batches(tmp_path):
    X, y, _ = bg.simulate(400, 10_000, 10)
    design = bg.prepare(_mapped(np.ascontiguousarray(X), tmp_path), memory_limit=10**7)
    assert bg.fit_path(design, y, max_features=30).work.passes == 5  # one for lambda_max, and two for each batch


def test_bands_of_rows_keep_constants_exact_and_skip_weightless_rows(tmp_path):
    X = regression(1000, 600)[0]
    X[:, 0], X[:, 1], X[:, 2] = 0.1, np.where(np.arange(1000) < 300, 7, 0.3), np.arange(1000) >= 512
    weights = (np.arange(1000) >= 300) / 700
    moments = bg.prepare(_mapped(X, tmp_path), memory_limit=0).moments(weights, 2)
    assert moments.std[:2].tolist() == [0, 0]
    np.testing.assert_allclose(moments.std[2:], X[300:, 2:].std(axis=0), rtol=1e-12)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_fit_stays_within_the_memory_limit(order, tmp_path):
    X, y, _ = bg.simulate(1000, 12_000, 30)
    X, limit = _mapped(np.asarray(X, order=order), tmp_path), 16 * 10**6
    bg.fit_path(bg.prepare(X, limit), y, max_features=5)  # compiling allocates too
    tracemalloc.start()
    path = bg.fit_path(bg.prepare(X, limit, n_threads=2), y, max_features=60, n_threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path.n_nonzero[-1] > 30
    assert peak < limit
