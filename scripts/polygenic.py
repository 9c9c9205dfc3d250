"""Fit a simulated study of genotypes with linkage, missing calls and ten covariates, alone or beside adelie.

The study is generated in FOLDER, where it is left for the next run. At the default size it takes 2.5 GB.

In a race, both solvers get the same lambdas and all cores, and neither's reading or conversion of the file is timed,
though bgpath's `prepare` is. adelie gets the loosest tolerance that leaves every objective within 1e-4 of the optimum,
as a share of the null objective, and the quicker of one thread and all. bgpath proves 1e-7.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import bgpath as bg
from benchmarks import genotypes

TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
PEER_ACCURACY = 1e-4


def objectives(design, problem, coef, intercept):
    """For each lambda. `coef` has a column for each variant, and then for each covariate."""
    d, y = design.shape[1], problem["y"][:, None]
    on_variants = sp.csc_array(coef[:, :d])
    eta = intercept + problem["covariates"] @ coef[:, d:].toarray().T
    for some in np.array_split(np.flatnonzero(np.diff(on_variants.indptr)), 20):
        eta += design.take(some) @ on_variants[:, some].toarray().T
    loss = (y - eta) ** 2 / 2 if problem["family"] == "gaussian" else np.logaddexp(0, eta) - y * eta
    return loss.mean(axis=0) + problem["lambdas"] * (abs(on_variants) @ problem["spread"])


def run_adelie(python, file, problem, tol, threads):
    """Its seconds, coefficients and intercepts."""
    with tempfile.TemporaryDirectory() as folder:
        given, out = Path(folder, "problem.npz"), Path(folder, "out.npz")
        np.savez(given, **problem)
        script = Path(__file__).parent / "race" / "adelie_snp.py"
        subprocess.run([python, "-P", script, file, given, out, str(tol), str(threads)], check=True)
        with np.load(out) as found:
            shape = len(problem["lambdas"]), len(problem["spread"]) + problem["covariates"].shape[1]
            coef = sp.csr_array((found["coef"], (found["row"], found["column"])), shape)
            return float(found["seconds"]), coef, found["intercept"]


def race(python, file, family, features, tolerances):
    covariates, traits = genotypes.read_study(file, family)
    y, options = traits[:, 0], {"family": family, "covariates": covariates}
    design = bg.prepare(bg.Plink(file, "mean"))
    lambdas = bg.fit_path(design, y, max_features=features, **options).lambdas  # this also warms up
    X = bg.Plink(file, "mean")
    with genotypes.peak_memory() as figures:
        path = bg.fit_path(X, y, lambdas=lambdas, **options)
    print(f"bgpath   {figures['seconds']:.2f} s to {path.n_nonzero[-1]:,} features, gap {path.gap.max():.0e}")

    covariates = options.get("covariates", covariates[:, :0])
    spread = design.unweighted_moments.std
    problem = {"y": y, "covariates": covariates, "spread": spread, "lambdas": lambdas, "family": family}
    coef = sp.hstack((path.coef, sp.csr_array(path.covariate_coef)), "csr") if covariates.size else path.coef
    best = objectives(design, problem, coef, path.intercept)
    null_objective = path.null_deviance / (2 * len(y))
    for tol in tolerances:
        seconds, coef, intercept = run_adelie(python, file, problem, tol, os.cpu_count())
        excess = (objectives(design, problem, coef, intercept) - best).max() / null_objective
        print(f"adelie   {seconds:.2f} s at tol {tol:g}, {excess:.1e} above the optimum", flush=True)
        if excess <= PEER_ACCURACY:
            seconds = min(seconds, run_adelie(python, file, problem, tol, 1)[0])
            print(f"bgpath is {seconds / figures['seconds']:.1f} times as fast")
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--columns", type=int, default=200_000)
    parser.add_argument("--features", type=int, default=6500, help="max_features of each path")
    parser.add_argument("--family", choices=("gaussian", "binomial"), default="gaussian")
    parser.add_argument("--together", action="store_true", help="fit eight traits, each with its own missing rows")
    parser.add_argument("--memory-limit", type=float, help="in bytes")
    parser.add_argument("--adelie", metavar="PYTHON", help="race adelie, which this Python has installed")
    parser.add_argument("--tolerances", type=float, nargs="+", default=TOLERANCES, help="adelie's, from the loosest")
    options = parser.parse_args()
    file = options.folder / f"study-{options.rows}x{options.columns}.bed"
    if not file.with_suffix(".npz").exists():
        options.folder.mkdir(parents=True, exist_ok=True)
        genotypes.write_study(file, options.rows, options.columns, options.columns // 100)
    if options.adelie:
        race(options.adelie, file, options.family, options.features, options.tolerances)
        return
    limit = None if options.memory_limit is None else int(options.memory_limit)
    for name, value in genotypes.measure(file, options.family, options.features, options.together, limit).items():
        print(f"{name:20}{value:,}" if isinstance(value, int) else f"{name:20}{value:.3g}")


if __name__ == "__main__":
    main()
