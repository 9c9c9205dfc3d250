"""Time 10-fold cross-validation of the lasso on 500 x 100,000, against cv.glmnet and adelie's cv_grpnet.

Each solver runs at its default tolerance on the same standardised columns, with 100 lambdas down to 0.01 of
lambda_max. bgpath and glmnet share their folds; adelie draws its own. `compare.py --install` installs the peers.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from race.peers import interpreter

import bgpath as bg
from benchmarks.selection import FOLDS, wide_problem

# Each reads the files in its folder, and prints its seconds.
PROGRAMS = {
    "glmnet": """
doubles <- function(name) readBin(name, "double", file.size(name) / 8)
y <- doubles("y"); X <- matrix(doubles("X"), length(y)); suppressMessages(library(glmnet))
cat(system.time(cv.glmnet(X, y, lambda = doubles("lambdas"), foldid = doubles("folds") + 1))[["elapsed"]])
""",
    "adelie": """
import os, time, adelie, numpy
y = numpy.fromfile("y"); X = numpy.fromfile("X").reshape(-1, len(y)).T
threads, start = len(os.sched_getaffinity(0)), time.perf_counter()
matrix = adelie.matrix.dense(X, n_threads=threads)
adelie.cv_grpnet(matrix, adelie.glm.gaussian(y), n_threads=threads, min_ratio=0.01, n_folds=10, seed=0)
print(time.perf_counter() - start)
""",
}


def _peer(name, home, folder):
    command = [interpreter(name, home), "-e" if name == "glmnet" else "-c", PROGRAMS[name].strip()]
    environment = {key: value for key, value in os.environ.items() if key != "OPENBLAS_CORETYPE"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return float(done.stdout.split()[-1]) if not done.returncode else sys.exit(f"{name} failed: {done.stderr[-500:]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--home", type=Path, default=Path.home() / ".cache/bgpath-peers", help="of the peers")
    home, problem = parser.parse_args().home, wide_problem()
    validate = partial(bg.cross_validate, problem.X, problem.y, folds=FOLDS, lambdas=problem.lambdas)
    assert validate().converged.all()
    ours = np.median(timeit.repeat(validate, number=1, repeat=3))
    print(f"bgpath {ours:.2f} s; on one thread {timeit.timeit(partial(validate, n_threads=1), number=1):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for name, array in {"X": problem.X.T, "y": problem.y, "lambdas": problem.lambdas, "folds": FOLDS}.items():
            np.asarray(array, np.float64).tofile(Path(folder, name))
        for name in PROGRAMS:
            seconds = _peer(name, home, folder)
            print(f"{name} {seconds:.1f} s: {seconds / ours:.1f} times as long", flush=True)


if __name__ == "__main__":
    main()
