"""Whole paths: by workload, penalty, family, option and storage, and from a fresh process."""

import tracemalloc

import numpy as np
import pandas as pd
import scipy.sparse as sp

import bgpath as bg

from .workloads import WORKLOADS, gaussian_design, genotype_design, response

LAYOUTS = {"F order": (np.float64, "F"), "C order": (np.float64, "C"), "float32": (np.float32, "F")}


def laid_out(layout, n, d):
    """X and y. Making them takes no more memory than they keep, and their values are the same in every layout."""
    (dtype, order), rng = LAYOUTS[layout], np.random.default_rng(0)
    X = np.empty((n, d), dtype, order)
    for first in range(0, d, 100):
        X[:, first : first + 100] = gaussian_design(rng, n, min(100, d - first))
    return X, response(rng, X, 50)


def extra_memory(task):
    """The peak beyond the data. Kernels never allocate, so Python's own accounts are complete."""
    tracemalloc.start()
    task()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


class _Fit:
    """Subclasses set `fit`, and call it once so that compiling is not measured."""

    number, repeat, rounds, warmup_time = 1, (3, 15, 5.0), 1, 0

    def time_path(self, *_):
        self.fit()

    def track_extra_memory(self, *_):
        return extra_memory(self.fit)

    track_extra_memory.unit = "bytes"


class Workloads(_Fit):
    params, param_names = list(WORKLOADS), ("workload",)

    def setup(self, name):
        self.fit = WORKLOADS[name]().fit
        self.fit()


_PENALTIES = {
    "L1": lambda d: bg.L1(),
    "WeightedL1": lambda d: bg.WeightedL1(np.linspace(0.5, 2, d)),
    "ElasticNet": lambda d: bg.ElasticNet(0.5),
    "Logistic": lambda d: bg.Logistic(2),
    "Hyperbolic": lambda d: bg.Hyperbolic(2, 0.5),
    "Arctan": lambda d: bg.Arctan(0.7, 2),
    "LogCosh": lambda d: bg.LogCosh(0.7, 2),
    "Separable": lambda d: bg.Separable(lambda t: (1 + t) ** 1.5, lambda t: 1.5 * (1 + t) ** 0.5),
    "L1PlusLp": lambda d: bg.L1PlusLp(1),
    "SortedL1": lambda d: bg.SortedL1.bh(d),
    "MaxLinear": lambda d: bg.MaxLinear(np.random.default_rng(0).uniform(0.5, 2, (5, d))),
    "SparseGroup": lambda d: bg.SparseGroup(np.arange(d) // 5, 0.5),
    "Composed": lambda d: bg.Composed.power(bg.L1(), 2),
}


class Penalties(_Fit):
    params, param_names = list(_PENALTIES), ("penalty",)

    def setup(self, name):
        rng = np.random.default_rng(0)
        X = gaussian_design(rng, 500, 50_000, ar=0.7)
        y, penalty = response(rng, X, 30), _PENALTIES[name](50_000)
        self.fit = lambda: bg.fit_path(X, y, penalty)
        self.fit()


class Families(_Fit):
    params = ["gaussian", "binomial", "poisson", "multinomial", "cox"], ["L1", "Logistic", "SparseGroup", "SortedL1"]
    param_names = "family", "penalty"

    def setup(self, family, name):
        rng = np.random.default_rng(0)
        X = gaussian_design(rng, 200, 10_000, ar=0.5)
        y, penalty = response(rng, X, 10, family), _PENALTIES[name](10_000)
        self.fit = lambda: bg.fit_path(X, y, penalty, family=family, lambda_min_ratio=0.05)
        self.fit()


class Layouts(_Fit):
    params, param_names = list(LAYOUTS), ("layout",)

    def setup(self, layout):
        X, y = laid_out(layout, 1000, 100_000)
        self.fit = lambda: bg.fit_path(X, y)
        self.fit()

    def peakmem_process(self, _):
        self.fit()


def _mapped(X):
    np.save("X.npy", X)
    return np.load("X.npy", mmap_mode="r")


def _dask(X):
    import dask.array as da

    return da.from_array(X, chunks=(-1, 5000))


_STORAGES = {
    "int8": lambda X: X,
    "bool": lambda X: X > 0,
    "strided": lambda X: X.astype(float)[:, ::-1],
    "CSC": lambda X: sp.csc_array(X, dtype=float),
    "CSR": lambda X: sp.csr_array(X, dtype=float),
    "frame": lambda X: pd.DataFrame(X, dtype=float).add_prefix("x"),
    "memory map": lambda X: _mapped(X.astype(float)),
    "Dask": lambda X: _dask(X.astype(float)),
    "prepared": lambda X: bg.prepare(X.astype(float)),
}


class Storages(_Fit):
    params, param_names = list(_STORAGES), ("storage",)

    def setup(self, name):
        rng = np.random.default_rng(0)
        X = genotype_design(rng, 500, 20_000)
        y, stored = response(rng, X, 30), _STORAGES[name](X)
        self.fit = lambda: bg.fit_path(stored, y)
        self.fit()


_OPTIONS = {
    "plain": {},
    "raw": {"fit_intercept": False, "standardize": False},
    "weights": {"sample_weight": np.arange(500) % 4},
    "offset": {"offset": np.linspace(-0.3, 0.3, 500)},
    "free columns": {"penalty_factor": np.arange(50_000) >= 20},
    "bounds": {"lower": 0, "upper": 0.1},
    "relax": {"relax": 1, "max_features": 100},
    "tight": {"tol": 1e-12},
    "one thread": {"n_threads": 1},
}


class Options(_Fit):
    params, param_names = (list(_OPTIONS), ["gaussian", "binomial"]), ("option", "family")

    def setup(self, name, family):
        rng = np.random.default_rng(0)
        X = gaussian_design(rng, 500, 50_000, ar=0.5)
        y = response(rng, X, 30, family)
        self.fit = lambda: bg.fit_path(X, y, family=family, **_OPTIONS[name])
        self.fit()


SMALL_DATA = """
import numpy
rng = numpy.random.default_rng(0)
X = rng.standard_normal((100, 2000))
y = X[:, :10].sum(axis=1) + rng.standard_normal(100)
"""
SMALL_FIT = SMALL_DATA + "import bgpath; bgpath.fit_path(X, y)"


class StartUp:
    def setup(self):
        exec(SMALL_FIT, {})

    def timeraw_import_and_fit(self):
        return SMALL_FIT
