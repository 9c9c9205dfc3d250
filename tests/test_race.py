"""The race's own scoring, which shares nothing with the solver or the tests' oracles, and its report."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from benchmarks.workloads import WORKLOADS
from scripts.race import peers, report, scoring, solvers


def _tiny(name):
    problem = WORKLOADS[name](size=0.004)
    problem.lambdas = problem.lambdas[:60:10]
    return problem


def _answer(solver, problem):
    coef, intercepts = solver(problem, None)
    return sp.csr_array(coef), np.reshape(intercepts, (len(problem.lambdas), -1))


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_race_proves_bgpaths_gaps_and_not_those_of_a_worse_answer(name):
    problem = _tiny(name)
    coef, intercepts = _answer(solvers.bgpath, problem)
    if problem.l1_ratio > 0:  # no lambda empties a ridge model
        assert scoring.objectives(problem, coef, intercepts)[0] == pytest.approx(1)
    assert abs(scoring.gaps(problem, coef, intercepts)).max() <= 1.01e-7
    excess = scoring.objectives(problem, 0.98 * coef, intercepts) - scoring.objectives(problem, coef, intercepts)
    assert 1e-6 < excess[-1] <= scoring.gaps(problem, 0.98 * coef, intercepts)[-1]


def test_the_closed_form_of_ridge_has_no_gap():
    problem = _tiny("ridge")
    assert abs(scoring.gaps(problem, *_answer(solvers.closed_form, problem))).max() < 1e-12


def test_each_peer_known_to_be_fastest_solves_its_workload():
    for name, known in peers.FASTEST.items():
        assert known["peer"] in peers.able(_tiny(name))
        assert known["tol"] in peers.LADDERS[known["peer"]]


def _result(speed_up, gap=1e-8):
    times = {"glmnet": {"tol": 1e-7, "seconds": speed_up}, "adelie": {"tol": 1e-7, "seconds": 2 * speed_up}}
    return {"shape": [10, 20], "seconds": 1.0, "gap": gap, "peers": times}


def test_the_report_gives_each_mean_and_every_loss(tmp_path):
    results = {"wide": _result(32), "ridge": _result(0.25), "cox": _result(0.999, gap=np.nan), "mine": _result(100)}
    table = report.table(results)
    assert "| Lasso and SLOPE paths | 1 | 32.0x | none |" in table
    assert "| Everyday jobs | 2 | 0.5x | **ridge (0.25x)**, **cox (0.99x)** |" in table
    assert "| Both races | 3 | 2.0x |" in table
    assert "| Other data | 1 | 100.0x | none |" in table
    assert table.count("not proved") == 1
    assert "No result for: net, " in table
    report.chart(results, tmp_path / "race.svg")
    drawing = (tmp_path / "race.svg").read_text()
    assert "Both races: 2.0x in geometric mean; slower on 2 of 3" in drawing
    assert "0.25x, slower than glmnet" in drawing


def test_the_published_results_can_be_read_and_are_all_proved():
    results = json.loads((Path(__file__).parent.parent / "docs/race.json").read_text())
    assert "not proved" not in report.table(results)
