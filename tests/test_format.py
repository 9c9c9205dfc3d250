"""Files in format version 1 must load, and mean the same, for ever.

The stored files are what `RESULTS` gave when that version was fixed. A new version adds files, and keeps these.
"""

from pathlib import Path

import numpy as np
import pytest

import bgpath as bg

FOLDER = Path(__file__).parent / "references"
ROWS = np.arange(24)
X = np.sin(np.outer(ROWS, [1, 2.3, 3.7, 5.1]))
Y = X[:, 0] - X[:, 2] + np.cos(7.7 * ROWS) / 2
GRID = {"lambdas": [0.2, 0.05], "tol": 1e-10}

RESULTS = {
    "path": lambda: bg.fit_path(
        X, np.array(["a", "b", "c"])[np.digitize(Y, [-0.5, 0.5])], family="multinomial", **GRID
    ),
    "solution": lambda: bg.fit_path(
        X, np.c_[np.exp(-Y), ROWS % 5 > 0], bg.SortedL1.bh(4), family=bg.Cox(strata=ROWS % 2), **GRID
    )[1],
    "cross-validation": lambda: bg.cross_validate(X, Y, folds=ROWS % 3, **GRID),
}
MEANINGS = {
    "path": lambda path: np.c_[path.predict(X)[:, 1], path.predict(X, scale="class") == "b"],
    "solution": lambda model: np.r_[model.survival(X, [1], strata=ROWS % 2)[:, 0], model.coef * model.units],
    "cross-validation": lambda cv: np.r_[cv.mean, cv.se, cv.lambda_min, cv.best("1se").predict(X)],
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_version_1_file_means_what_it_did(name):
    stored = bg.load(FOLDER / f"{name}-v1.npz")
    np.testing.assert_allclose(MEANINGS[name](stored), MEANINGS[name](RESULTS[name]()), atol=1e-5)
