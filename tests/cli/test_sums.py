"""`--gram`: a fit from a file of sums of products."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

import bgpath as bg
from tests.support.oracles import assert_same_path, coefficients

FIT = "fit --gram sums --n 60 --n-lambdas 8 --out fit.npz"


@pytest.fixture
def sums(study):
    """The sums of X and y together, in sums.csv; and the path from their rows."""
    X, traits = study
    rows = X.assign(y=traits["y"])
    table = rows.cov() * 59
    table.to_csv("sums.csv")
    rows.mean().to_csv("means.csv", header=False)
    return table, bg.fit_path(X, traits["y"], n_lambdas=8)


def assert_same_coefficients(expected):
    path = bg.load("fit.npz")
    np.testing.assert_allclose(path.lambdas, expected.lambdas)
    np.testing.assert_allclose(coefficients(path), coefficients(expected), atol=1e-7)
    return path


def test_means_give_a_model_that_predicts_from_the_rows(bgpath, study, sums):
    X, traits = study
    ran = bgpath(f"{FIT} sums.csv --x-mean means.csv --y-mean={traits['y'].mean()}")
    assert "y in sums.csv: 60 rows, 8 features" in ran.out
    assert_same_path(bg.load("fit.npz"), sums[1])
    predicted = bgpath("predict fit.npz x.csv --best bic").frame.iloc[:, -1]
    np.testing.assert_allclose(predicted, sums[1].best("bic").predict(X), rtol=1e-6)


def test_without_means_a_note_says_what_is_predicted(bgpath, sums):
    assert "centred features" in bgpath(f"{FIT} sums.csv").err
    assert not assert_same_coefficients(sums[1]).intercept.any()


LAYOUTS = {
    "rows in another order": (lambda table: table.iloc[::-1].to_csv("t.csv"), "t.csv"),
    "no row names": (lambda table: table.to_csv("t.csv", index=False), "t.csv"),
    "a named first column": (lambda table: table.rename_axis("variable").to_csv("t.csv"), "t.csv"),
    "lower triangle": (lambda table: table.where(np.tri(9, dtype=bool)).to_csv("t.csv"), "t.csv"),
    "upper triangle": (lambda table: table.where(np.tri(9, dtype=bool).T).to_csv("t.csv"), "t.csv"),
    "covariances": (lambda table: (table / 59).to_csv("t.csv"), "t.csv --gram covariance"),
    "Parquet": (lambda table: table.to_parquet("t.parquet"), "t.parquet"),
    "no row for y": (lambda table: table.iloc[:8].to_csv("t.csv"), "t.csv --yty YTY"),
    "a second file": (lambda table: table.iloc[:8, :8].to_csv("t.csv"), "t.csv --response shuffled.csv --yty YTY"),
    "npy": (lambda table: np.save("t.npy", table.iloc[:8, :8]), "t.npy --response xty.csv --yty YTY"),
    "MatrixMarket": (
        lambda table: scipy.io.mmwrite("t.mtx", sp.coo_array(table.iloc[:8, :8].to_numpy())),
        "t.mtx --response xty.csv --yty YTY",
    ),
    "npz": (
        lambda table: np.savez("t.npz", X=table.iloc[:8, :8], y=table["y"][:8], feature_names=list("abcdefgh")),
        "t.npz --yty YTY",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(bgpath, sums, layout):
    table, expected = sums
    write, arguments = LAYOUTS[layout]
    write(table)
    table["y"][:8].to_csv("xty.csv")
    table["y"][:8][::-1].to_csv("shuffled.csv")
    bgpath(f"{FIT} {arguments.replace('YTY', str(table.loc['y', 'y']))}")
    assert assert_same_coefficients(expected).feature_names == tuple("abcdefgh")


def test_options_and_several_responses(bgpath, study, sums):
    X, traits = study
    Path("factors.csv").write_text("b,0\n")
    options = "--drop a --penalty-factor factors.csv --penalty elastic-net:l1_ratio=0.5 --relax 0.5"
    bgpath(f"{FIT} sums.csv --family multigaussian --target h,y {options}")
    Y = pd.DataFrame({"h": X["h"], "y": traits["y"]})
    options = {"family": "multigaussian", "penalty_factor": {"b": 0}, "relax": 0.5, "n_lambdas": 8}
    expected = bg.fit_path(X[list("bcdefg")], Y, bg.ElasticNet(0.5), tol=1e-12, **options)
    path = bg.load("fit.npz")
    np.testing.assert_allclose(coefficients(path), coefficients(expected), atol=1e-3)
    assert path.outputs == ["h", "y"]


def test_one_lambda(bgpath, sums):
    model = bgpath(f"fit sums.csv --gram sums --n 60 --lambda {sums[1].lambdas[3]} --json").json["model"]
    assert model["deviance_ratio"] == pytest.approx(sums[1].deviance_ratio[3])


@pytest.mark.filterwarnings("always::bgpath.RoundingWarning")
def test_rounded_sums_warn(bgpath, study):
    study[0].assign(total=study[0].sum(axis=1), y=study[0]["a"] - study[0]["c"]).corr().round(3).to_csv("r.csv")
    assert "warning: no rows have exactly these sums" in bgpath("fit r.csv --gram covariance --n 60").err
    bgpath("fit r.csv --gram covariance --n 60 --rounding 0", 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cv sums.csv --gram sums --n 60", "cv needs the rows"),
        ("fit sums.csv --gram sums", "needs --n"),
        ("fit data.csv --y-mean 3", "--y-mean needs --gram"),
        (f"{FIT} sums.csv --family poisson", "--gram is for --family gaussian"),
        (f"{FIT} sums.csv --weights a", "--weights is about the rows"),
        (f"{FIT} sums.csv --missing mean", "--missing is about the rows"),
        ("fit sums.csv --gram sums --n 60 --k 3", "none of --k"),
        (f"{FIT} sums.csv --x-mean 0", "both --x-mean and --y-mean"),
        (f"{FIT} sums.csv --gram covariance --no-intercept", "covariances are centred"),
        (f"{FIT} sums.csv --target z", "no column 'z'"),
        (f"{FIT} sums.csv --yty 1", "above 1"),
        (f"{FIT} sums.csv --n 5", "rank"),
        (f"{FIT} data.csv", "no rows named 'a'"),
        (f"{FIT} bare.csv", "a row for each feature"),
        (f"{FIT} short.csv", "--yty"),
        (f"{FIT} gap.csv", "row 1 ('a'), column 'a': the value is missing"),
    ],
)
def test_refusals(bgpath, sums, line, message):
    table = sums[0]
    table.iloc[:5].to_csv("bare.csv", index=False)
    table.iloc[:8].to_csv("short.csv")
    table.mask(np.diag(np.arange(9) == 0)).to_csv("gap.csv")
    assert message in bgpath(line, 2).err


JOBS = """
out = "out"
[defaults]
data = "sums.csv"
gram = "sums"
n = 60
n-lambdas = 8
x-mean = "means.csv"
y-mean = 2.5
[[job]]
name = "paths"
penalty = ["l1", "slope"]
"""


def test_batches(bgpath, batch, sums):
    assert batch(JOBS) == {"paths_l1": "done", "paths_slope": "done"}
    np.testing.assert_allclose(coefficients(bg.load("out/paths_l1.npz")), coefficients(sums[1]), atol=1e-7)
    assert set(batch(JOBS).values()) == {"kept"}
    assert "cv needs the rows" in batch(JOBS + 'command = "cv"', status=2)
    assert "above 1" in batch(JOBS + "yty = 1", "--check", status=2)
