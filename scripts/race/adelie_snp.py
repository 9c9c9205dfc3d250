"""Times adelie on its own SNP matrix, for scripts/polygenic.py. It runs in adelie's Python, which need not have bgpath.

Usage: adelie_snp.py BED PROBLEM.npz OUT.npz TOL THREADS
"""

import sys
import time
from pathlib import Path

import adelie as ad
import numpy as np
import scipy.sparse as sp

CALLS = np.array([2, -9, 1, 0], np.int8)[np.arange(256)[:, None] >> np.array([0, 2, 4, 6]) & 3]  # by byte of a .bed


def snp_matrix(bed, n, threads):
    """The conversion is kept beside the set, and is not timed. A missing call gets its variant's mean."""
    stored = ad.io.snp_unphased(str(bed.with_suffix(".snpdat")))
    if not bed.with_suffix(".snpdat").exists():
        packed = np.fromfile(bed, np.uint8, offset=3).reshape(-1, -(-n // 4))
        calls = np.empty((len(packed), n), np.int8)
        for source, target in zip(packed, calls, strict=True):
            target[:] = CALLS.take(source, axis=0).ravel()[:n]
        stored.write(calls.T, "mean", n_threads=threads)
    stored.read()
    return ad.matrix.snp_unphased(stored, n_threads=threads)


def main(bed, problem, out, tol, threads):
    problem, tol, threads = dict(np.load(problem)), float(tol), int(threads)
    y, covariates = problem["y"], np.asfortranarray(problem["covariates"])
    X = snp_matrix(Path(bed), len(y), threads)
    if covariates.size:
        X = ad.matrix.concatenate([X, ad.matrix.dense(covariates)], axis=1, n_threads=threads)
    # Weighting each variant's penalty by its spread standardises it, at no cost to adelie.
    penalty = np.append(problem["spread"], np.zeros(covariates.shape[1]))
    began = time.perf_counter()
    state = ad.grpnet(
        X, getattr(ad.glm, str(problem["family"]))(y), penalty=penalty, lmda_path=problem["lambdas"], tol=tol,
        irls_tol=max(tol, 1e-7), max_iters=10**7, early_exit=False, n_threads=threads, progress_bar=False,
    )  # fmt: skip
    seconds = time.perf_counter() - began
    coef = sp.coo_matrix(state.betas)
    np.savez(out, seconds=seconds, row=coef.row, column=coef.col, coef=coef.data, intercept=state.intercepts)


if __name__ == "__main__":
    main(*sys.argv[1:])
