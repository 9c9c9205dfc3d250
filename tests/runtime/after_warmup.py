"""Run in a fresh process: print each kernel that `bgpath warmup` leaves for a later run to compile."""

import contextlib
import gc
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numba.core.dispatcher import Dispatcher

import bgpath as bg
from bgpath import theory
from bgpath.cli.main import main
from bgpath.families import FAMILIES
from bgpath.runtime.cache import KernelCache
from tests.support.catalogue import ALL_PENALTIES, example_options, example_penalty, regression
from tests.support.genotypes import write_plink

SHORT = {"n_lambdas": 8, "lambda_min_ratio": 0.1}


def cached_kernels():
    for module in pkgutil.walk_packages(bg.__path__, "bgpath."):
        if module.name != "bgpath.__main__":
            import_module(module.name)
    dispatchers = [found for found in gc.get_objects() if issubclass(type(found), Dispatcher)]
    return [kernel for kernel in dispatchers if isinstance(kernel._cache, KernelCache)]


def everyday_work(folder):
    X, y = regression(60, 7000, density=0.5)  # wide enough to be screened
    np.save(folder / "X.npy", X.astype(np.float32))
    write_plink(folder / "calls.bed", 60, 7000, missing=0.1)
    mapped = np.load(folder / "X.npy", mmap_mode="r")
    rows, columns = X.nonzero()
    stored_forms = [
        pd.DataFrame(X),
        X[::-1, ::2],
        X > 0,
        (3 * X).astype(int),
        np.asfortranarray(X, np.int8),
        mapped,
        bg.prepare(mapped, memory_limit=0),
        bg.prepare(np.asfortranarray(X, np.float32), memory_limit=0),
        sp.csr_matrix(X),
        sp.csr_array((3 * X).astype(int)),
        sp.coo_array((X[rows, columns], (rows, columns)), X.shape),
        bg.Plink(folder / "calls.bed", missing="mean"),
    ]
    for stored in stored_forms:
        bg.cross_validate(stored, y, folds=3, relax=True, **SHORT).predict(stored)
    X = X[:, :90].copy()
    for name in ALL_PENALTIES.keys() - {"Separable"}:
        bg.fit_path(X, y, example_penalty(name, 90), **SHORT, **example_options("everything", 60, 90))
    bg.stability_selection(X, y, n_subsamples=4)
    theory.phi_max(X)
    for family in FAMILIES:
        bg.fit_path(*regression(60, 90, family=family), **SHORT, **example_options("everything", 60, 90, family))
    bg.cross_validate(*regression(60, 90, family="cox"), family="cox", metric="c_index", folds=3, **SHORT)
    bg.cross_validate(*regression(60, 90, family="binomial"), family="binomial", metric="auc", folds=3, **SHORT)
    bg.fit_path(*bg.simulate(3000, 150, 20)[:2])
    bg.fit_path(*bg.simulate(3000, 20, 20)[:2], relax=1)
    bg.fit_path(*bg.simulate(1500, 600, 200, family="poisson")[:2], family="poisson", n_threads=2, **SHORT)


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        assert main(["warmup"]) == 0
    warmed = {kernel: set(kernel.signatures) for kernel in cached_kernels()}
    assert len(warmed) > 50
    everyday_work(Path(sys.argv[1]))
    for kernel, signatures in warmed.items():
        missed = set(kernel.signatures) - signatures
        if missed or not signatures:
            print(kernel.py_func.__module__, kernel.py_func.__name__, *missed)
