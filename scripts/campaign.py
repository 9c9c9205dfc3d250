"""Fit seeded random problems over shapes, scales, families, penalties, options and storages, and recheck every gap.

The judges are the tests' NumPy oracles, so it needs the `dev` extra. Numba's bounds checking is on unless
NUMBA_BOUNDSCHECK=0. It prints each fault with its seed, from which `draw` rebuilds the problem, and exits with 1 if
there was one.
"""

import argparse
import os
import re
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

if __name__ == "__main__":
    os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
import scipy.sparse as sp

import bgpath as bg
from bgpath.families import FAMILIES
from tests.catalogue import PENALTIES, example_penalty, regression
from tests.oracles import Oracle

ROUNDING = 2e-9  # of the oracle's own arithmetic, on the worst scaled of these problems
SOUND = ("proved", "null model", "no minimiser", "one class, or no events or counts")
STORES = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "sparse": sp.csc_array,
    "unsketched": lambda X: bg.prepare(X, memory_limit=0),
    "int8": lambda X: X.astype(np.int8),
}


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    penalty: bg.Penalty
    options: dict[str, Any]  # those that define the problem
    grid: dict[str, Any]
    store: str
    label: str


def _options(rng, pick, n, d, classes, unit):
    choices = {
        "sample_weight": pick(rng.integers(0, 3, n) + (np.arange(n) < 2), np.exp(2 * rng.standard_normal(n))),
        "offset": unit * rng.standard_normal((n, classes) if classes > 1 else n),
        "penalty_factor": np.where(rng.random(d) < min(0.3, n / 8 / d), 0, rng.choice([1, 0.1, 5, np.inf], d)),
        "lower": pick(0, -0.1 * unit, rng.choice([0, -unit, -np.inf], d)),
        "upper": pick(0.1 * unit, rng.choice([0, unit, np.inf], d)),
        "fit_intercept": False,
        "standardize": False,
    }
    return {name: value for name, value in choices.items() if rng.random() < 0.25}


def draw(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    family, name = pick("gaussian", *FAMILIES), pick("L1", "ridge", *sorted(PENALTIES))
    n = pick(4, 10, 30, 30, 80, 150 if family == "cox" else 1100)
    d = pick(1, 3, 8, 30, 100, 500) if n < 100 else pick(2, 10, 40)
    shared, density = pick(0, 0.5, 0.99, 0.9999), pick(1, 1, 0.5, 0.1)
    X, y = regression(n, d, family=family, shared=shared, density=density, seed=seed)
    values = pick("real", "real", "whole", "repeated", "heavy-tailed", "mixed units")
    X = {
        "whole": np.clip(np.rint(X / 2), -1, 2),
        "repeated": X[:, rng.integers(d, size=d)] * rng.choice([1, -1, 2.5], d),
        "heavy-tailed": X**3,
        "mixed units": X * 10 ** rng.uniform(-2, 2, d),
    }.get(values, X)
    store = pick("sparse", *(name for name in STORES if name != "int8"))
    store = "int8" if values == "whole" and store in ("C", "float32") else store
    unit = pick(1, 1, 1e-3, 1e3, 1e6) if family in ("gaussian", "poisson") else 1
    X = X.astype(np.float32).astype(float) if store == "float32" else X

    options = _options(rng, pick, n, d, 3 if family == "multinomial" else 1, unit if family == "gaussian" else 1)
    if family == "multinomial" and "sample_weight" in options:  # every class stays, so that the offset fits
        options["sample_weight"][np.unique(y, return_index=True)[1]] = 1
    if name == "SortedL1" and d > 40:  # only signs: at any other bound, its oracle needs a programme of size d x d
        for side, edge in (("lower", -np.inf), ("upper", np.inf)):
            options |= {side: np.where(options[side] == 0, 0, edge)} if side in options else {}
    if family == "binomial" and rng.random() < 0.2:
        y = rng.binomial(4, 0.15 + 0.7 * y) / 4
    label = f"{family} {name} {n} x {d} {store}, {values}, shared {shared}, density {density}, y in {unit:g}s"
    label = ", ".join((label, *options))
    cox = bg.Cox(pick("efron", "breslow"), pick(None, rng.integers(3, size=n)))
    options["family"] = cox if family == "cox" else family
    penalty = bg.ElasticNet(0) if name == "ridge" else example_penalty(name, d)
    grid = {"n_lambdas": pick(3, 8, 25), "lambda_min_ratio": pick(None, 0.01, 1e-3)}
    return Case(X, y * unit, penalty, options, grid, store, label)


def _verdict(case):
    X, y, penalty, options, grid, store, _ = case
    try:
        path = bg.fit_path(STORES[store](X), y, penalty, **options, **grid)
    except bg.InputError as error:
        if re.search("one class|no events|every count", str(error)):
            return "one class, or no events or counts"
        diverges = "no minimiser" in str(error) and Oracle(X, y, penalty, **options).diverges()
        return "no minimiser" if diverges else f"wrongly refused: {error}"
    if not path.converged.all():
        return f"unconverged: {np.sum(~path.converged)} of {len(path)}, gap {path.gap.max():.0e}"
    with np.errstate(all="ignore"):
        oracle = Oracle(X, y, penalty, **options)
        if oracle.null_objective < 1e-15 and not path[-1].coef.any():
            return "null model"
        if "penalty_factor" in options and oracle.diverges():
            return "divergence not noticed"
        if path.stop_reason == "null":
            bounded = "penalty_factor" in options and {"lower", "upper"} & set(options)  # beyond `lambda_max`
            missed = not bounded and oracle.lambda_max() > 1e-7 * np.abs(y).max()
            return "false null model" if missed else "null model"
        for solution in path:
            if not oracle.gap(solution) <= 1.001 * solution.gap + ROUNDING:
                return f"false certificate: {solution.gap:.0e} for {oracle.gap(solution):.0e}"
    return "proved"


def verdict(case):
    """One of SOUND, or a fault and its details."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", bg.NullModelWarning)
        warnings.simplefilter("ignore", bg.ConvergenceWarning)
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # CVXPY's; the oracle leaves it a margin
        try:
            return _verdict(case)
        except Exception as error:
            return f"crash: {error!r}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5000, help="seeds to draw (default: %(default)s)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--only", default="", metavar="PATTERN", help="skip problems whose label does not match")
    options, tally = parser.parse_args(), Counter()
    for seed in range(options.first, options.first + options.count):
        case = draw(seed)
        if re.search(options.only, case.label):
            found = verdict(case)
            tally[found.partition(":")[0]] += 1
            if found not in SOUND:
                print(f"seed {seed}: {found} ({case.label})", flush=True)
    print("; ".join(f"{kind}: {count}" for kind, count in tally.most_common()))
    return int(bool(set(tally) - set(SOUND)))


if __name__ == "__main__":
    sys.exit(main())
