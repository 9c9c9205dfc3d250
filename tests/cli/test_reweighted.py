"""MCP, SCAD and the adaptive lasso on the command line."""

from pathlib import Path

import numpy as np
import pytest

import bgpath as bg
from tests.support.oracles import assert_same_path

FIT = "fit data.csv --target y --n-lambdas 6 --out fit.npz --json --penalty"


@pytest.mark.parametrize(
    ("spelling", "penalty"),
    [
        ("mcp", bg.MCP()),
        ("scad:gamma=5", bg.SCAD(5)),
        ("adaptive", bg.Adaptive()),
        ("adaptive:power=2,pilot=hyperbolic:alpha=1,beta=2", bg.Adaptive(2, bg.Hyperbolic(1, 2))),
        ("adaptive:coefficients=pilot.csv", bg.Adaptive(pilot={"c": 2, "a": -1})),
    ],
)
def test_the_path_is_the_librarys(bgpath, study, spelling, penalty):
    X, traits = study
    Path("pilot.csv").write_text("c,2\na,-1\n")
    reported = bgpath(f"{FIT} {spelling}").json
    expected = bg.fit_path(X, traits.y, penalty, n_lambdas=6)
    assert_same_path(bg.load("fit.npz"), expected)
    assert np.max(reported["stationarity"]) < 1e-5 if penalty.is_concave else "stationarity" not in reported


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("mcp:gamma=1", "MCP's gamma must be above 1"),
        ("mcp:power=2", "needs a convex penalty"),
        ("adaptive:power=-1", "Adaptive's power must be above 0"),
        ("adaptive:pilot=rigde", "there is no penalty 'rigde'"),
    ],
)
def test_a_bad_parameter_is_named(bgpath, study, spelling, message):
    assert message in bgpath(f"{FIT} {spelling}", status=2).err


def test_a_batch_runs_them(batch):
    job = '[[job]]\nname = "{0}"\ndata = "data.csv"\ntarget = "y"\nn_lambdas = 5\npenalty = "{0}"\n'
    assert len(set(batch(job.format("mcp") + job.format("adaptive")).values())) == 1
