"""The quick check of a CSC matrix accepts just what SciPy's own checks do."""

import numpy as np
import scipy.sparse as sp

from bgpath.designs.sparse import _is_sorted, _read_only


def test_any_fault_is_noticed():
    rng = np.random.default_rng(0)
    n_sound = 0
    for _ in range(500):
        X = sp.csc_array(rng.random((5, 8)) < 0.3)
        rows, start = X.indices.copy(), X.indptr.copy()
        spoilt = rows if rng.random() < 0.6 else start
        spoilt[rng.integers(len(spoilt))] += rng.integers(-2, 3)
        is_sound = start[0] == 0 and start[-1] == len(rows) and (np.diff(start) >= 0).all()
        is_sound = is_sound and all((np.diff([-1, *own, 5]) > 0).all() for own in np.split(rows, start[1:-1]))
        assert _is_sorted(_read_only(rows), _read_only(start), 5) == is_sound
        n_sound += is_sound
    assert 100 < n_sound < 400
