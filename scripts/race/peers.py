"""Install the peers outside the project, and run any solver in a process of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.problem import VARIANCE_POWERS

HERE = Path(__file__).resolve().parent

# adelie needs NumPy 1, so it has an environment to itself.
PACKAGES = {
    "peers": ["scikit-learn==1.9.1", "celer==0.7.4", "skglm==0.5", "sortedl1==1.11.3", "glum==3.4.1"],
    "adelie": ["adelie==1.1.52", "threadpoolctl"],
}
R_PACKAGES = ["r-glmnet=5.0", "r-jsonlite"]

# A forced BLAS kernel or cache size would slow every solver that calls BLAS.
_BLAS_OVERRIDES = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"

# Each peer's tolerances, loosest first.
_STEP_SIZES, _GAPS = (1e-7, 1e-8, 1e-9, 1e-10, 1e-11, 1e-12), (1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
LADDERS = {
    **dict.fromkeys(("adelie_gram", "adelie2", "adelie", "glmnet"), _STEP_SIZES),
    **dict.fromkeys(("skglm", "celer", "sklearn"), _GAPS),
    **dict.fromkeys(("glum", "sortedl1"), (1e-2, *_GAPS)),
    "closed_form": (0.0,),
}

# By workload, at full size: the peer that was fastest when all were tried on two cores, and its tolerance.
FASTEST = json.loads((HERE / "fastest.json").read_text())


class NoAnswerError(Exception):
    """A solver failed, ran out of time or left out some lambdas."""


def able(problem):
    """The peers that solve this problem, the likeliest winner first."""
    if problem.owl is not None:
        return ["sortedl1"]
    if problem.family in VARIANCE_POWERS:
        return ["glmnet", "glum"]
    if problem.mcp_gamma:
        return ["skglm"]
    if problem.family == "multinomial" and not problem.grouped:  # adelie's penalty always groups the classes
        return ["glmnet"]
    adelie = ["adelie"] if problem.folds else ["adelie2", "adelie"]  # the folds already occupy both cores
    if problem.group_size > 1:
        return adelie + ["celer"] * (problem.family == "gaussian")
    general, (n, d), dense = [*adelie, "glmnet"], problem.X.shape, not sp.issparse(problem.X)
    if problem.family != "gaussian":
        return general
    if problem.l1_ratio == 0:
        return ["closed_form"] * dense + general
    if problem.l1_ratio < 1 or problem.folds:
        return [*general, "sklearn"]
    return ["adelie_gram"] * (n > d and dense) + general + ["skglm", "celer", "sklearn"]


def interpreter(name, home):
    if name == "bgpath":
        return Path(sys.executable)
    if name == "glmnet":
        return home / "r/bin/Rscript"
    return home / ("adelie" if name.startswith("adelie") else "peers") / "bin/python"


def install(home):
    for name, packages in PACKAGES.items():
        if not (home / name / ".done").exists():
            venv.create(home / name, with_pip=True, symlinks=True)
            subprocess.run([home / name / "bin/python", "-m", "pip", "install", "--quiet", *packages], check=True)
            (home / name / ".done").touch()
    if not interpreter("glmnet", home).exists():
        conda = shutil.which("micromamba") or shutil.which("conda") or sys.exit("glmnet needs micromamba or conda")
        subprocess.run([conda, "create", "-y", "-q", "-p", home / "r", "-c", "conda-forge", *R_PACKAGES], check=True)


def run(name, home, problem, folder, tol, limit, seconds):
    """One solver's median time, coefficients and intercepts. It repeats for `seconds`; one run may take `limit`."""
    program = [HERE / "glmnet.R"] if name == "glmnet" else ["-m", "race.solvers"]
    environment = {key: value for key, value in os.environ.items() if key not in _BLAS_OVERRIDES}
    environment["PYTHONPATH"] = os.pathsep.join(map(str, HERE.parents[:2]))
    command = [interpreter(name, home), *program, folder, name, str(tol), str(limit), str(seconds)]
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=limit + seconds + 60)
    except subprocess.TimeoutExpired:
        done = None
    if done is None or done.returncode == -signal.SIGALRM:
        raise NoAnswerError(f"over {limit:.3g} s")
    if done.returncode:
        raise NoAnswerError(f"failed: {done.stderr[-500:]}")
    count, outputs = len(problem.lambdas), problem.targets().shape[1]
    intercepts = np.fromfile(folder / "intercepts").reshape(-1, outputs)
    if len(intercepts) != count:
        raise NoAnswerError(f"returned {len(intercepts)} of {count} lambdas")
    rows, columns, values = np.fromfile(folder / "coef").reshape(-1, 3).T
    coef = sp.csr_array((values, (rows.astype(int), columns.astype(int))), (count, outputs * problem.X.shape[1]))
    return float(done.stdout.split()[-1]), coef, intercepts
