"""Write tests/references/concave.json: the MCP and SCAD paths of grpreg and skglm, on simulated data.

    python -m scripts.concave_references RSCRIPT PYTHON

RSCRIPT must have the package grpreg, which with groups of one fits what ncvreg does. PYTHON must have skglm.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.penalties.concave_cases import CASES, FILE

# Each reads X, y, the lambdas and the penalty factors, and writes a row for each lambda: the intercept, then the rest.
_GRPREG = """
read <- function(name) unname(as.matrix(read.table(name)))
X <- read("X")
fit <- grpreg::grpreg(X, read("y")[, 1], seq_len(ncol(X)), penalty = "gr{penalty}", gamma = {gamma}, eps = 1e-13,
                      lambda = read("lambdas")[, 1], group.multiplier = read("factor")[, 1], max.iter = 1e7)
write.table(t(fit$beta), "out", row.names = FALSE, col.names = FALSE)
"""
_SKGLM = """
import numpy as np
from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

X, y, lambdas = map(np.loadtxt, ("X", "y", "lambdas"))
solver = solvers.AndersonCD(tol=1e-12, fit_intercept=True, warm_start=True, max_iter=1000, ws_strategy="fixpoint")
model = GeneralizedLinearEstimator(datafits.{datafit}(), solver=solver)
rows = []
for lam in lambdas:
    model.penalty = penalties.{penalty}(lam, {gamma})
    model.fit(X, y)
    rows.append(np.append(model.intercept_, model.coef_))
np.savetxt("out", rows)
"""


def _answer(case, rscript, python):
    name, gamma = type(case.penalty).__name__, case.penalty.gamma
    if case.peer == "grpreg":
        command = [rscript, "-e", _GRPREG.format(penalty=name, gamma=gamma)]
    else:
        datafit = "Logistic" if case.family == "binomial" else "Quadratic"
        command = [python, "-c", _SKGLM.format(penalty=name.replace("MCP", "MCPenalty"), gamma=gamma, datafit=datafit)]
    with tempfile.TemporaryDirectory() as folder:
        for field in ("X", "y", "lambdas", "factor"):
            np.savetxt(Path(folder) / field, getattr(case, field))
        subprocess.run(command, cwd=folder, check=True)
        return np.loadtxt(Path(folder) / "out").round(10).tolist()


if __name__ == "__main__":
    FILE.write_text(json.dumps({name: _answer(case, *sys.argv[1:]) for name, case in CASES.items()}) + "\n")
