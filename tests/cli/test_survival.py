"""Start-stop data on the command line and in batches."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bgpath as bg
from tests.support.catalogue import regression
from tests.support.intervals import with_starts

COX = "--family cox --target stop --event died --start from --lambdas 0.2,0.1"


@pytest.fixture
def visits(bgpath):
    """visits.csv, in which each subject's ID is on three rows."""
    X, y = regression(60, 4, family="cox")
    y = with_starts(y, np.random.default_rng(0), np.resize(["u", "v"], 60))
    frame = pd.DataFrame({"id": np.arange(60) // 3, "from": y.start, "stop": y.time, "died": y.event, "site": y.strata})
    frame[list("abcd")] = X
    frame.to_csv("visits.csv", index=False)
    return frame, X, y


def _assert_saved(file, X, y):
    expected = bg.fit_path(X, y, family="cox", lambdas=[0.2, 0.1])
    assert expected.coef.nnz
    np.testing.assert_allclose(bg.load(file).coef.toarray(), expected.coef.toarray(), atol=1e-4)


def test_fit_and_predict(bgpath, visits):
    frame, X, y = visits
    bgpath(f"fit visits.csv {COX} --strata site --out fit.npz")
    _assert_saved("fit.npz", X, y)
    frame[["site", *"abcd"]].to_csv("new.csv", index=False)
    for file in ("visits.csv", "new.csv"):
        predicted = bgpath(f"predict fit.npz {file} --step 1 --times 1").frame["survival to 1"]
        np.testing.assert_allclose(predicted, bg.load("fit.npz")[1].survival(X, [1], strata=y.strata)[:, 0])


@pytest.mark.parametrize("naming", ["", "--id id"])
def test_cv_keeps_a_subject_in_one_fold(bgpath, visits, naming):
    bgpath(f"cv visits.csv {COX} --drop site --group-column id {naming} --folds 3 --metric c_index --out cv.npz")
    assert np.ptp(bg.load("cv.npz").folds.reshape(20, 3), axis=1).max() == 0


def test_a_second_file_and_a_missing_start(bgpath, visits):
    frame, X, y = visits
    frame["id"] = [f"visit{row}" for row in range(60)]
    frame.loc[5, "from"] = np.nan
    frame[["id", *"abcd"]].to_csv("x.csv", index=False)
    frame.drop(columns=list("abcd"))[::-1].to_csv("times.csv", index=False)
    line = f"fit x.csv --response times.csv {COX} --strata site --out fit.npz"
    assert "'from'" in bgpath(line, 2).err
    bgpath(f"{line} --missing drop")
    _assert_saved("fit.npz", X[np.arange(60) != 5], y[np.arange(60) != 5])


def test_a_batch(bgpath, visits):
    job = 'name = "visits"\ndata = "visits.csv"\nfamily = "cox"\nlambdas = [0.2, 0.1]\n'
    columns = 'target = "stop"\nevent = "died"\nstart = "from"\nstrata = "site"\n'
    Path("jobs.toml").write_text(f'out = "out"\n[[job]]\n{job}{columns}')
    bgpath("batch jobs.toml")
    _assert_saved("out/visits.npz", *visits[1:])


def test_refusals(bgpath, visits):
    frame = visits[0]
    assert "--start is for --family cox" in bgpath("fit visits.csv --target stop --start from", 2).err
    assert "--event" in bgpath("fit visits.csv --family cox --target stop --start from", 2).err
    frame.loc[7, "from"] = 99
    frame.to_csv("visits.csv", index=False)
    assert "row 7 ends before it starts" in bgpath(f"fit visits.csv {COX}", 2).err
