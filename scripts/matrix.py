"""Time penalty x family x input x storage x interface, on inputs that nothing was tuned for, to find the slow corners.

By default every penalty, family and input goes through fit_path, and storage and interface each vary on a few of
them. With --storage or --interface, it runs the whole product of what is chosen. It needs a POSIX system.
"""

import argparse
import contextlib
import io
import itertools
import json
import signal
import sys
import tempfile
import time
import warnings
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numba.core import event

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import bgpath as bg
from benchmarks.workloads import gaussian_design, response
from bgpath.cli.main import main as command
from bgpath.estimators import PathClassifier, PathRegressor
from bgpath.families import FAMILIES
from tests.support import catalogue

FOLDS = 5
INPUTS = {  # the design, its rows and columns, and the true features
    "small": (partial(gaussian_design, ar=0.3), 60, 300, 5),
    "wide": (partial(gaussian_design, ar=0.3), 150, 10_000, 10),
    "correlated": (partial(gaussian_design, ar=0.95, shared=0.7), 150, 2000, 10),
    "heavy-tails": (lambda rng, n, d: rng.standard_t(2, (n, d)), 150, 2000, 10),
    "square": (partial(gaussian_design, ar=0.3), 200, 200, 20),
    "tall": (partial(gaussian_design, ar=0.5), 3000, 80, 20),
    "large-support": (gaussian_design, 400, 1200, 200),
}
STORAGES = {
    "F": catalogue.STORAGES["F order"],
    "C": catalogue.STORAGES["C order"],
    "float32": lambda X, folder: X.astype(np.float32),
    "int8": lambda X, folder: np.rint(16 * X).clip(-127, 127).astype(np.int8),
    "sparse": lambda X, folder: sp.csc_array(X * (np.abs(X) > np.quantile(np.abs(X), 0.9))),
    "mapped": catalogue.STORAGES["memory map"],
}


# Each interface does what needs no timing, and returns a task that fits and says which lambdas converged.
def _path(X, y, cell, folder):
    penalty = catalogue.example_penalty(cell.penalty, X.shape[1])
    return lambda: bg.fit_path(X, y, penalty, family=cell.family, progress=False).converged


def _cv(X, y, cell, folder):
    penalty = catalogue.example_penalty(cell.penalty, X.shape[1])
    return lambda: bg.cross_validate(X, y, penalty, family=cell.family, folds=FOLDS, progress=False).converged


def _estimator(X, y, cell, folder):
    penalty, classes = catalogue.example_penalty(cell.penalty, X.shape[1]), cell.family in ("binomial", "multinomial")
    model = PathClassifier(penalty) if classes else PathRegressor(penalty, family=cell.family)
    return lambda: model.fit(X, y).solution_.converged


def _command_line(X, y, cell, folder):
    """From files to JSON, in this process: footprint.py measures start-up."""
    data, outcome, script = Path(getattr(X, "filename", folder / "X.npz")), folder / "y.csv", folder / "penalty.py"
    if data.suffix == ".npz":
        sp.save_npz(data, X, compressed=False) if sp.issparse(X) else np.savez(data, X=X)
    np.savetxt(outcome, y, delimiter=",", header="y,event" if y.ndim > 1 else "y", comments="")
    script.write_text(
        f"import tests.support.catalogue as c\npenalty = c.example_penalty({cell.penalty!r}, {X.shape[1]})"
    )
    line = [f"--response={outcome}", f"--family={cell.family}", f"--penalty=python:script={script}", "--json"]

    def task():
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as messages:
            command(["fit", str(data), *line, *["--event=event"] * (y.ndim > 1)])
        if not out.getvalue():
            raise bg.InputError(messages.getvalue())
        return json.loads(out.getvalue())["converged"]

    return task


INTERFACES = {"fit_path": _path, "cross_validate": _cv, "estimator": _estimator, "command": _command_line}


class Cell(NamedTuple):
    input: str
    family: str = "gaussian"
    penalty: str = "L1"
    storage: str = "F"
    interface: str = "fit_path"

    def is_routine(self):
        few = self.input in ("wide", "tall") and self.family in ("gaussian", "binomial")
        few &= self.penalty in ("L1", "Logistic", "SortedL1")
        return (self.storage != "F") + (self.interface != "fit_path") <= few


AXES = dict(zip(Cell._fields, (INPUTS, FAMILIES, catalogue.ALL_PENALTIES, STORAGES, INTERFACES), strict=True))


class Capped(BaseException):
    """It ends a fit as Ctrl-C does."""


def _once(task, cap):
    """Seconds, the outcome, and whether the run is spoilt by loading modules or kernels, which is never cut short."""

    def is_spoilt():
        return bool(loads.buffer) or len(sys.modules) > modules

    def ring(*_):
        if not is_spoilt():
            raise Capped

    signal.signal(signal.SIGALRM, ring)
    with event.install_recorder("numba:compiler_lock") as loads:
        modules, start = len(sys.modules), time.perf_counter()
        try:
            signal.setitimer(signal.ITIMER_REAL, cap)
            converged = np.atleast_1d(task())
            outcome = "" if converged.all() else f"{np.sum(~converged)} of {len(converged)} unconverged"
        except Capped:
            outcome = "capped"
        except bg.InputError as error:
            outcome = f"refused: {error}"
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    return time.perf_counter() - start, outcome, is_spoilt()


@lru_cache(1)
def _design(name, size):
    design, n, d, support = INPUTS[name]
    n, d, support = max(round(n * size), 40), max(round(d * size), 10), max(round(support * size), 3)
    return design(np.random.default_rng(0), n, d), support


def measure(cell, size, cap):
    """Seconds, and what went wrong, if anything. A quick cell gets a second run."""
    X, support = _design(cell.input, size)
    with tempfile.TemporaryDirectory() as folder:
        X = STORAGES[cell.storage](X, Path(folder))
        y = response(np.random.default_rng(1), X, support, cell.family)
        task = INTERFACES[cell.interface](X, y, cell, Path(folder))
        cap *= FOLDS if cell.interface == "cross_validate" else 1
        seconds, outcome, spoilt = _once(task, cap)
        return min((seconds, outcome), _once(task, cap)[:2]) if spoilt or seconds < 0.05 else (seconds, outcome)


def _row(*cells):
    return "{:14}{:12}{:12}{:8}{:15}{:>8}{:>9}  {}".format(*cells).rstrip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for axis, names in AXES.items():
        parser.add_argument(f"--{axis}", nargs="+", choices=list(names))
    parser.add_argument("--size", type=float, default=1.0, help="multiplies the rows, columns and true features")
    parser.add_argument("--cap", type=float, default=1.5, help="seconds for a cell, or for each of its folds")
    parser.add_argument("--worst", type=int, default=25, help="how many of the slowest cells to list at the end")
    options, lasso, results = parser.parse_args(), {}, []
    warnings.simplefilter("ignore")
    print(header := _row(*Cell._fields, "seconds", "x lasso", ""))
    for cell in itertools.starmap(Cell, itertools.product(*(getattr(options, axis) or AXES[axis] for axis in AXES))):
        if options.storage or options.interface or cell.is_routine():
            if cell.input not in lasso:
                lasso[cell.input] = min(measure(Cell(cell.input), options.size, cap=0)[0] for _ in range(2))
            seconds, outcome = measure(cell, options.size, options.cap)
            ratio = seconds / lasso[cell.input]
            results.append((ratio, outcome, _row(*cell, f"{seconds:.3f}", f"{ratio:.1f}", outcome)))
            print(results[-1][-1], flush=True)
    print(f"\nThe slowest of {len(results)} cells against the Gaussian lasso, then any others that did not finish well")
    ranked = enumerate(sorted(results, reverse=True))
    print(header, *(row for rank, (_, outcome, row) in ranked if rank < options.worst or outcome), sep="\n")


if __name__ == "__main__":
    main()
