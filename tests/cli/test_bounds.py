from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import bgpath as bg
from bgpath import theory

NUMBERS = "bounds --n 500 --d 3000 --s 7 --sigma 2 --phi-max 11"


def test_from_numbers(bgpath):
    expected = theory.bounds(bg.Logistic(1), n=500, d=3000, s=7, sigma=2, kappa=0.5, phi_max=11, gamma=1.5, lam=3)
    line = f"{NUMBERS} --kappa 0.5 --penalty logistic:alpha=1 --gamma 1.5 --lam 3"
    assert bgpath(f"{line} --json").json.items() >= asdict(expected).items()
    assert bgpath(line).out == f"{expected}\n"
    assert bgpath(f"{NUMBERS} --kappa 0 --json").json["l1_error"] is None


@pytest.mark.parametrize("sigma", [None, 1.5])
def test_from_data(sigma, bgpath, study):
    X, y = study[0].to_numpy(), study[1]["y"].to_numpy()
    line = "bounds x.csv --response traits.csv --s 2" + (f" --sigma {sigma}" if sigma else "")
    expected, facts = (
        theory.design_bounds(X, bg.L1(), s=2, sigma=sigma or theory.estimate_sigma(X, y)),
        bgpath(f"{line} --json").json,
    )
    assert (facts["n"], facts["d"], facts["certificate"], facts["sigma_estimated"]) == (60, 8, "eigenvalue", not sigma)
    for shown, wanted in (facts, expected.guaranteed), (facts["optimistic"], expected.optimistic):
        assert {name: shown[name] for name in asdict(wanted)} == pytest.approx(asdict(wanted))
    assert "certified by eigenvalue" in bgpath(line).out


def test_from_data_at_a_chosen_lambda(bgpath, study):
    facts = bgpath("bounds data.csv --s 2 --sigma 1 --gamma 1.5 --lam 2 --no-intercept --json").json
    assert (facts["lam"], facts["gamma"]) == pytest.approx((2, 1.5))
    assert facts["phi_max"] == pytest.approx(theory.phi_max(study[0], fit_intercept=False))


def test_incomplete_rows_are_left_out_on_request(bgpath, study):
    frame = pd.read_csv("data.csv")
    frame.drop(index=[3, 5]).to_csv("fewer.csv", index=False)
    frame.loc[3, "a"] = frame.loc[5, "y"] = np.nan
    frame.to_csv("holes.csv", index=False)
    bgpath("bounds holes.csv --s 2", 2)
    assert bgpath("bounds holes.csv --s 2 --missing drop").out == bgpath("bounds fewer.csv --s 2").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (NUMBERS, "give DATA, or else --kappa"),
        (f"{NUMBERS} --kappa 1 --penalty ridge", "A = 0"),
        (f"{NUMBERS} --kappa 1 --lam 0.01", "need lam above"),
        (f"{NUMBERS} --kappa nan", "kappa must be"),
        (f"{NUMBERS} --kappa 1 --d 999999999999", "d must be"),
        ("bounds data.csv --s 2 --kappa 1", "DATA sets --kappa"),
        ("bounds data.csv --s 9", "s must be"),
        ("bounds absent.csv --s 2", "no file absent.csv"),
    ],
)
def test_refusals(line, message, bgpath, study):
    assert message in bgpath(line, 2).err
