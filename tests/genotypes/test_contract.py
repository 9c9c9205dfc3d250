"""The storages' contract, on the values that genotypes can take."""

import numpy as np
import pytest

import bgpath as bg
from tests.designs.test_contract import (  # noqa: F401
    test_a_scan_brackets_every_product,
    test_columns_are_taken_as_they_are,
    test_gathered_columns_are_exact,
    test_moments_are_exact,
    test_products_are_exact,
)
from tests.genotypes.studies import among_others, genotypes, write, write_chromosomes
from tests.support.catalogue import example_options
from tests.support.oracles import assert_same_path


def _shuffled(folder, G):
    order = np.random.default_rng(0).permutation(len(G))
    return bg.Plink(write(folder / "a.bed", G[order]))[order.argsort()]


SETS = {
    "several files": lambda folder, G: bg.Plink(write_chromosomes(folder, G, 5)),
    "some rows and variants": among_others,
    "rows in another order": _shuffled,
    "pgen": lambda folder, G: among_others(folder, G, ".pgen"),
}


@pytest.fixture(params=[64, 2101])
def X(request):
    G = genotypes(request.param, 37)
    G[:, 35:] = [1, 0]
    return G


@pytest.fixture(params=SETS)
def design(request, X, tmp_path):
    return bg.prepare(SETS[request.param](tmp_path, X))


@pytest.mark.parametrize("options", ["no intercept", "everything"])
@pytest.mark.parametrize("storage", SETS)
def test_the_path_is_that_of_the_plain_array(storage, options, tmp_path):
    G = genotypes(45, 130)
    y = G[:, ::30] @ np.arange(1.0, 6) + np.sin(np.arange(45))
    stored, options = SETS[storage](tmp_path, G), example_options(options, 45, 130) | {"n_lambdas": 10, "tol": 1e-12}
    path = bg.fit_path(stored, y, **options)
    assert_same_path(path, bg.fit_path(G, y, **options))
    np.testing.assert_allclose(path.predict(stored, 0), path.intercept + G @ path.coef.T, atol=1e-10)
