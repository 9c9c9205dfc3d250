"""`fit_paths` gives what `fit_path` gives for each column, and says which column went wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bgpath as bg
from tests.support.catalogue import regression
from tests.support.oracles import assert_same_path

TIGHT = {"n_lambdas": 8, "lambda_min_ratio": 0.2, "tol": 1e-12}


@pytest.fixture
def data():
    X, y = regression(60, 150, density=0.7)
    return X, y[:, None] + 3 * X[:, 20:23]


def on_disk(X, folder):
    np.save(folder / "X.npy", np.ascontiguousarray(X))
    return bg.prepare(np.load(folder / "X.npy", mmap_mode="r"), memory_limit=X.nbytes - 1)


def assert_each_column(X, Y, *penalty, **options):
    paths = bg.fit_paths(X, Y, *penalty, **TIGHT | options)
    assert len(paths) == Y.shape[1]
    for path, y in zip(paths, Y.T, strict=True):
        assert path.n_nonzero[-1] > 0
        assert_same_path(path, bg.fit_path(X, y, *penalty, **TIGHT | options))
    return paths


def test_every_storage(data, store):
    X, Y = data
    assert_each_column(store(X), Y)


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_every_family_with_one_column(data, family, tmp_path):
    X, Y = data
    ranks = Y.argsort(axis=0).argsort(axis=0)
    assert_each_column(on_disk(X, tmp_path), ranks // (30 if family == "binomial" else 20), family=family)


def test_options_apply_to_every_column(data, tmp_path):
    X, Y = data
    factor = np.r_[0, np.ones(149)]
    options = {"sample_weight": np.arange(60) % 3, "offset": X[:, 5], "penalty_factor": factor, "lower": -1}
    paths = assert_each_column(on_disk(X, tmp_path), Y, bg.ElasticNet(0.5), relax=0.5, max_features=20, **options)
    assert np.isfinite(paths[0].degrees_of_freedom).all()


def test_tall_data_on_disk_form_their_gram_matrices_in_one_pass(tmp_path):
    X, y = regression(1200, 20)
    paths = assert_each_column(on_disk(X, tmp_path), y[:, None] + X[:, :4], lambda_min_ratio=0.01, tol=1e-9)
    assert sum(path.work.passes for path in paths) == pytest.approx(2)


def test_each_column_drops_its_own_missing_rows(data, tmp_path):
    X, Y = data
    Y[:5, 0] = Y[30:40, 2] = np.nan
    paths = bg.fit_paths(on_disk(X, tmp_path), Y, missing="drop", **TIGHT)
    for path, y in zip(paths, Y.T, strict=True):
        assert_same_path(path, bg.fit_path(X[~np.isnan(y)], y[~np.isnan(y)], **TIGHT))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_keep_each_columns_labels(data, frame):
    X, Y = data
    high = np.median(Y, axis=0) < Y
    Y = frame({"a": np.where(high[:, 0], "yes", "no"), "b": high[:, 1].astype(int)})
    first, second = bg.fit_paths(X, Y, family="binomial", n_lambdas=3)
    assert (first.classes.tolist(), second.classes.tolist()) == (["no", "yes"], [0, 1])


@pytest.mark.parametrize("streamed", [False, True])
def test_errors_and_warnings_name_the_column(data, streamed, tmp_path):
    X, Y = data
    X = on_disk(X, tmp_path) if streamed else X
    Y[:, 1] = 7
    with pytest.warns(bg.NullModelWarning, match="^column 'b' of Y: y is constant") as caught:
        bg.fit_paths(X, pd.DataFrame(Y, columns=list("abc")), n_lambdas=3)
    assert [warning.filename for warning in caught] == [__file__]
    Y[:, 1] = Y[:, 0]
    Y[4, 2] = np.inf
    with pytest.raises(bg.InputError, match=r"^column 2 of Y: .*row 4"):
        bg.fit_paths(X, Y, n_lambdas=3)


def test_refusals(data):
    X, Y = data
    for bad in (Y[:, 0], Y[:50], Y[:, :0], [[1, 2], [3]], None):
        with pytest.raises(bg.InputError, match="Y must be"):
            bg.fit_paths(X, bad)
    for family in ("cox", "multigaussian"):
        with pytest.raises(bg.InputError, match="use fit_path"):
            bg.fit_paths(X, Y, family=family)
    with pytest.raises(TypeError, match="callback"):
        bg.fit_paths(X, Y, callback=print)
    with pytest.raises(bg.InputError, match="another order"):
        bg.fit_paths(pd.DataFrame(X), pd.DataFrame(Y)[::-1])
