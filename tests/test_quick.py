"""Each stand-in gives what the library call that it replaces does."""

import dataclasses
import pickle

import numpy as np
import pytest
import scipy.sparse as sp

from bgpath._common import quick


@pytest.mark.parametrize("values", [[3.0, -1, 7, 7], [1, np.nan, np.inf], [[0.0, -np.inf], [2, 1]]])
def test_extremes(values):
    array = np.array(values).T
    np.testing.assert_equal((quick.least(array), quick.greatest(array)), (array.min(), array.max()))


@pytest.mark.parametrize("values", [[], [True], [False], [True, False], [[False, True], [False, False]]])
def test_flags(values):
    flags = np.array(values, bool).T
    assert (quick.all_true(flags), quick.any_true(flags)) == (flags.all(), flags.any())


def test_constants():
    np.testing.assert_array_equal(quick.filled(3, -1, np.int64), np.full(3, -1), strict=True)
    ours, theirs = quick.constant(np.inf, 2, 3), np.broadcast_to(np.inf, (2, 3))
    np.testing.assert_array_equal(ours, theirs, strict=True)
    assert (ours.strides, ours.flags.writeable) == (theirs.strides, theirs.flags.writeable)


def test_replaced():
    pair = dataclasses.make_dataclass("Pair", ["a", "b"], frozen=True)(1, 2)
    assert quick.replaced(pair, b=3) == dataclasses.replace(pair, b=3) != pair


def test_a_csr_array_is_scipys_own():
    parts = np.array([1.0, 2, 3]), np.array([0, 4, 2]), np.array([0, 2, 2, 3])
    ours, theirs = quick.csr_array(*parts, 5), sp.csr_array(parts, (3, 5))
    np.testing.assert_equal(vars(ours), vars(theirs))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).toarray(), theirs.toarray())
