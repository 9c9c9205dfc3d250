"""The race's own scoring, which shares nothing with the solver or the tests' oracles."""

import pytest

from benchmarks.workloads import WORKLOADS
from scripts.race import scoring, solvers


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_race_proves_bgpaths_gaps_and_not_those_of_a_worse_answer(name):
    problem = WORKLOADS[name](size=0.004)
    problem.lambdas = problem.lambdas[:60:10]
    coef, intercepts = solvers.bgpath(problem, None)
    coef = coef.tocsr()
    assert scoring.objectives(problem, coef, intercepts)[0] == pytest.approx(1)
    assert abs(scoring.gaps(problem, coef, intercepts)).max() <= 1.01e-7
    excess = scoring.objectives(problem, 0.98 * coef, intercepts) - scoring.objectives(problem, coef, intercepts)
    assert 1e-6 < excess[-1] <= scoring.gaps(problem, 0.98 * coef, intercepts)[-1]
