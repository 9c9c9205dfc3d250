"""Seeded problems, and an example of every penalty, option and storage for the contract tests to walk."""

import inspect
from functools import cache

import dask.array as da
import numpy as np
import scipy.sparse as sp

import bgpath as bg
from bgpath.designs.block_reader import BlockReader
from bgpath.families import FAMILIES
from tests.support.intervals import START_STOP, with_starts
from tests.support.losses import is_grouped

# A family joins the contract tests by being exported. These are the values of `family=` that they walk.
# An option that would be estimated is stated, so that fits to different rows have one loss.
STATED = {"negative_binomial": bg.NegativeBinomial(theta=2), "huber": bg.Huber(delta=1.5)}
MODELS = [*(STATED.get(name, name) for name in FAMILIES), bg.Multinomial(grouped=True), START_STOP]
N_OUTPUTS = 3  # of a multinomial or multigaussian example


def name_of(family):
    return getattr(family, "name", family)


def has_outputs(family):
    return name_of(family) in ("multinomial", "multigaussian")


def with_sign_constraints_only(options, d):
    """Grouped outputs allow no other bounds on the penalised features."""
    free = np.broadcast_to(options.get("penalty_factor", 1), d) == 0
    relaxed = dict(options)
    for name, no_bound in (("lower", -np.inf), ("upper", np.inf)):
        if name in options:
            relaxed[name] = np.where(free | (np.asarray(options[name]) == 0), options[name], no_bound)
    return relaxed


def regression(n, d, *, family="gaussian", support=5, shared=0.3, density=1.0, seed=0):
    """X and y. Columns have a common factor of variance `shared`, and their own units and means.

    A multinomial y has three classes, and a multigaussian y three columns. A Cox y has tied times, and times of 0.
    """
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - shared) * rng.standard_normal((n, d)) + np.sqrt(shared) * rng.standard_normal((n, 1))
    X = (X + rng.uniform(-2, 2, d)) * (rng.random((n, d)) < density)
    chosen = rng.choice(d, min(support, d), replace=False)
    y = 3 + X[:, chosen] @ (rng.uniform(1, 3, len(chosen)) * (-1) ** np.arange(len(chosen))) + rng.standard_normal(n)
    return X * rng.uniform(0.5, 3, d), y if family == "gaussian" else outcome(family, y, rng)


def outcome(family, signal, rng):
    if family is START_STOP:
        return with_starts(outcome("cox", signal, rng), rng).to_numpy()
    family = name_of(family).removeprefix("custom ")
    if family == "multigaussian":  # each with a mean, a spread and a share of noise of its own
        return signal[:, None] * [1, -0.5, 0.2] + rng.standard_normal((len(signal), N_OUTPUTS)) + [0, 5, -2]
    if family == "huber":
        return signal + rng.standard_t(2, len(signal))
    n, signal = len(signal), (signal - signal.mean()) / signal.std()
    if family == "poisson":
        return rng.poisson(np.exp(1 + 0.7 * signal)).astype(float)
    if family == "negative_binomial":
        return rng.negative_binomial(2, 2 / (2 + np.exp(1 + 0.7 * signal))).astype(float)
    if family in ("gamma", "tweedie"):
        n_amounts = 2 if family == "gamma" else rng.poisson(np.exp(0.5 + 0.35 * signal))
        return rng.gamma(n_amounts, np.exp((0.7 if family == "gamma" else 0.35) * signal))
    if family == "cox":
        return np.column_stack((np.round(rng.exponential(np.exp(-signal)), 1), np.arange(n) % 4 != 2))
    ranks = np.argsort(np.argsort(2 * signal + rng.logistic(size=n)))
    return ranks * (3 if family == "multinomial" else 2) // n


def class_counts(labels, rng):
    """A column for each class. Rows have from 1 to about 30 observations, most of them of the row's own label."""
    own = np.equal.outer(labels, np.unique(labels))
    return own + rng.poisson((0.2 + own) * rng.choice([0, 1, 20], (len(labels), 1)))


def _is_penalty(kind):
    return isinstance(kind, type) and issubclass(kind, bg.Penalty) and not inspect.isabstract(kind)


# A penalty joins the contract tests by being exported. Its required arguments are filled in by name.
ALL_PENALTIES = dict(inspect.getmembers(bg, _is_penalty))
REWEIGHTED = ("Adaptive", "MCP", "SCAD")  # their weights come from a fit, so not every test of a convex penalty applies
PENALTIES = {name: kind for name, kind in ALL_PENALTIES.items() if name not in REWEIGHTED}
_ARGUMENTS = {
    "alpha": lambda d: 0.7,
    "beta": lambda d: 1.5,
    "l1_ratio": lambda d: 0.6,
    "weights": lambda d: np.linspace(2, 0.5, d),
    "V": lambda d: np.random.default_rng(0).uniform(0.5, 2, (3, d)),
    "groups": lambda d: np.random.default_rng(0).integers(1 + d // 4, size=d),
    "penalty": lambda d: bg.L1(),
    "h": lambda d: lambda total: total + total**2 / 2,
    "h_prime": lambda d: lambda total: 1 + total,
}


@cache
def _own_phi():
    return bg.Separable(lambda t: (1 + t) ** 1.5, lambda t: 1.5 * (1 + t) ** 0.5)


def example_penalty(name, d):
    if name == "Separable":  # compiled once for all tests
        return _own_phi()
    parameters = inspect.signature(ALL_PENALTIES[name]).parameters.values()
    return ALL_PENALTIES[name](**{p.name: _ARGUMENTS[p.name](d) for p in parameters if p.default is p.empty})


def _weights(rng, n, d):
    return {"sample_weight": rng.uniform(0.2, 3, n) * (np.arange(n) % 7 != 3)}


def _offset(rng, n, d):
    return {"offset": rng.standard_normal(n)}


def _factors(rng, n, d):
    return {"penalty_factor": np.r_[0, np.inf, 0, rng.uniform(0.3, 3, d - 3)]}


def _bounds(rng, n, d):
    return {"lower": rng.choice([-np.inf, -0.2, 0], d), "upper": rng.choice([np.inf, 0.3, 0], d)}


OPTIONS = {
    "plain": [],
    "no intercept": [lambda *_: {"fit_intercept": False}],
    "unscaled": [lambda *_: {"standardize": False}],
    "weights": [_weights],
    "offset": [_offset],
    "factors": [_factors],
    "bounds": [_bounds],
    "everything": [_weights, _offset, _factors, _bounds],
}


def example_options(name, n, d, family=None):
    rng = np.random.default_rng(1)
    options = {key: value for part in OPTIONS[name] for key, value in part(rng, n, d).items()}
    if has_outputs(family) and "offset" in options:
        options["offset"] = rng.standard_normal((n, N_OUTPUTS))
    if is_grouped(family):
        options = with_sign_constraints_only(options, d)
    return options if family is None else options | {"family": family}


def _memory_map(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


# Each turns a float64 array, and a folder that it may write in, into something that `prepare` takes.
class ArrayReader(BlockReader):
    def __init__(self, X):
        self.X = X
        super().__init__(X.shape)

    def read(self, which):
        return self.X[:, which]


STORAGES = {
    "C order": lambda X, folder: np.ascontiguousarray(X),
    "F order": lambda X, folder: np.asfortranarray(X),
    "strided": lambda X, folder: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "big-endian": lambda X, folder: X.astype(">f8"),
    "memory map": _memory_map,
    "streamed from disk": lambda X, folder: bg.prepare(_memory_map(np.ascontiguousarray(X), folder), memory_limit=0),
    "Dask": lambda X, folder: bg.prepare(da.from_array(X, chunks=(-1, 15))),
    "no sketch": lambda X, folder: bg.prepare(X, memory_limit=0),
    "block reader": lambda X, folder: ArrayReader(X),
    "CSC": lambda X, folder: sp.csc_array(X),
    "CSR": lambda X, folder: sp.csr_matrix(X),
}
