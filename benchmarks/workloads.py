"""Simulated data, and the seeded workloads of the races."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, ndtri

from .cohorts import start_stop
from .problem import build_problem


def gaussian_design(rng, n, d, ar=0.0, shared=0.0):
    """Columns with AR(1) correlation `ar`, plus a common factor of variance `shared`."""
    columns = rng.standard_normal((d, n))
    for j in range(1, d if ar else 0):
        columns[j] = ar * columns[j - 1] + np.sqrt(1 - ar**2) * columns[j]
    if shared:
        columns = np.sqrt(1 - shared) * columns + np.sqrt(shared) * rng.standard_normal(n)
    return columns.T


def genotype_design(rng, n, d):
    """Allele counts 0, 1 and 2, with linkage between neighbours."""
    cut = ndtri(rng.uniform(0.03, 0.5, d))
    return sum((gaussian_design(rng, n, d, ar=0.9) < cut).astype(np.int8) for _ in range(2))


def text_design(rng, n, d, words=200):
    """Log term counts of `n` documents, with Zipf word frequencies."""
    frequency = 1 / (np.arange(d) + 20.0)
    columns = rng.choice(d, size=n * words, p=frequency / frequency.sum())
    return sp.csc_matrix((np.ones(n * words), (np.repeat(np.arange(n), words), columns)), shape=(n, d)).log1p()


def one_hot_design(rng, n, d, factors=12):
    """Indicators of categorical variables, each with d / factors levels of Zipf frequencies."""
    levels = max(d // factors, 2)
    frequency = 1 / (np.arange(levels) + 3.0)
    columns = rng.choice(levels, size=(n, factors), p=frequency / frequency.sum()) + levels * np.arange(factors)
    starts = factors * np.arange(n + 1)
    return sp.csr_matrix((np.ones(columns.size), columns.ravel(), starts), shape=(n, factors * levels)).tocsc()


def response(rng, X, support, family="gaussian", among=None, outputs=5):
    """A y that depends on `support` of the first `among` columns. `outputs` is for multinomial and multigaussian."""
    picked = rng.choice(among or X.shape[1], support, replace=False)
    eta = X[:, picked] @ rng.standard_normal((support, outputs) if family.startswith("multi") else support)
    n, eta = len(eta), (eta - eta.mean(axis=0)) / eta.std(axis=0)
    if family == "binomial":
        return rng.random(n) < expit(3 * eta)
    if family == "poisson":
        return rng.poisson(np.exp(0.5 + 0.8 * eta))
    if family == "negative_binomial":
        return rng.poisson(rng.gamma(2, np.exp(0.5 + 0.8 * eta) / 2))
    if family == "gamma":
        return rng.gamma(2, np.exp(0.8 * eta) / 2)
    if family == "tweedie":  # a Poisson number of exponential amounts, so that the power is 1.5
        return rng.gamma(rng.poisson(np.exp(0.4 * eta)), np.exp(0.4 * eta))
    if family == "multinomial":
        return np.argmax(3 * eta + rng.gumbel(size=eta.shape), axis=1)
    if family == "cox":
        event, censoring = rng.exponential(np.exp(-1.5 * eta)), rng.exponential(3, n)
        return np.column_stack((np.minimum(event, censoring), event <= censoring))
    return eta + rng.standard_normal(eta.shape) / np.sqrt(3)


def _simulated(design, n, d, support, family="gaussian", among=None, outputs=5, **options):
    def build(seed=0, size=1.0):
        """`size` multiplies the numbers of rows, columns and true features."""
        rng, group_size = np.random.default_rng(seed), options.get("group_size", 1)
        groups = round(max(d * size, 10) / group_size)
        X = design(rng, max(round(n * size), 50), groups * group_size)
        y = response(rng, X, max(round(support * size), 3), family, among and round(among * size), outputs)
        return build_problem(X, y, family, **options)

    return build


def _ar(correlation):
    return partial(gaussian_design, ar=correlation)


# Measurements on a small sample, such as of gene expression, share a factor as well as resembling their neighbours.
_correlated = partial(gaussian_design, ar=0.5, shared=0.3)

PATHS = {
    "wide": _simulated(_ar(0), 1000, 100_000, 50),
    "wide-ar": _simulated(_ar(0.9), 500, 200_000, 30),
    "equicorrelated": _simulated(partial(gaussian_design, shared=0.5), 200, 50_000, 20),
    "genotype": _simulated(genotype_design, 2000, 50_000, 200, ratio=0.05),
    "tall": _simulated(_ar(0.8), 20_000, 1000, 100, ratio=1e-3),
    "small": _simulated(_ar(0.5), 100, 2000, 10),
    "text": _simulated(text_design, 10_000, 500_000, 300, among=5000, ratio=0.1),
    "wide-binomial": _simulated(_ar(0.5), 1000, 50_000, 30, "binomial"),
    "text-binomial": _simulated(text_design, 10_000, 500_000, 300, "binomial", among=5000, ratio=0.1),
    "wide-poisson": _simulated(_ar(0.5), 500, 50_000, 20, "poisson"),
    "wide-slope": _simulated(_ar(0.6), 200, 20_000, 20, slope=True),
}

JOBS = {
    # The elastic net and ridge, which use more coefficients than there are rows
    "net": _simulated(_ar(0.7), 500, 50_000, 30, l1_ratio=0.5),
    "net-low": _simulated(_ar(0.7), 300, 20_000, 30, l1_ratio=0.05),
    "net-small-binomial": _simulated(_correlated, 72, 7129, 20, "binomial", l1_ratio=0.2),
    "ridge": _simulated(_ar(0.7), 300, 20_000, 300, l1_ratio=0.0),
    # Groups
    "group": _simulated(_ar(0.7), 500, 50_000, 30, group_size=5),
    "group-binomial": _simulated(_ar(0.7), 1000, 20_000, 30, "binomial", ratio=0.05, group_size=10),
    # Several outputs
    "multinomial": _simulated(_ar(0.5), 500, 20_000, 20, "multinomial"),
    "multinomial-tall": _simulated(_ar(0.5), 5000, 150, 30, "multinomial", outputs=8, ratio=1e-3),
    "multinomial-small": _simulated(_correlated, 63, 2308, 20, "multinomial", outputs=4),
    "multinomial-grouped": _simulated(_ar(0.5), 500, 20_000, 20, "multinomial", ratio=0.05, grouped=True),
    "multi-response": _simulated(_ar(0.5), 300, 20_000, 20, "multigaussian", outputs=20, ratio=0.05),
    "multi-response-small": _simulated(genotype_design, 599, 1279, 300, "multigaussian", outputs=4, ratio=0.05),
    # Survival
    "cox": _simulated(_ar(0.5), 1000, 20_000, 30, "cox", ratio=0.05),
    "cox-tall": _simulated(_ar(0.5), 20_000, 200, 30, "cox", ratio=1e-3),
    "cox-net-small": _simulated(_correlated, 240, 7399, 20, "cox", ratio=0.1, l1_ratio=0.5),
    # Many rows
    "tall-binomial": _simulated(_ar(0.5), 20_000, 500, 50, "binomial", ratio=1e-3),
    "tall-one-hot": _simulated(one_hot_design, 100_000, 2400, 300, "poisson"),
    "square": _simulated(_ar(0.9), 2000, 2000, 100),
    # Cross-validation
    "cv-tiny": _simulated(_correlated, 442, 10, 6, ratio=1e-3, folds=10),
    "cv-small": _simulated(_ar(0.5), 100, 2000, 10, folds=10),
    "cv-net-small-binomial": _simulated(_correlated, 72, 7129, 20, "binomial", l1_ratio=0.5, folds=10),
    "cv-wide": _simulated(_ar(0.5), 400, 30_000, 20, "binomial", folds=10),
    "cv-tall": _simulated(_ar(0.7), 50_000, 300, 50, ratio=1e-3, folds=10),
    "cv-tall-binomial": _simulated(_ar(0.5), 10_000, 100, 20, "binomial", ratio=1e-3, folds=10),
}

MODELS = {
    # The log link, where it is not the canonical one
    "gamma": _simulated(_ar(0.5), 500, 10_000, 20, "gamma", ratio=0.05),
    "gamma-tall": _simulated(_ar(0.5), 20_000, 200, 30, "gamma", ratio=1e-3),
    "tweedie": _simulated(_ar(0.5), 500, 10_000, 20, "tweedie", ratio=0.05),
    "tweedie-tall": _simulated(_ar(0.5), 20_000, 200, 30, "tweedie", ratio=1e-3),
    # Cox models with start-stop intervals
    "start-stop": start_stop(_ar(0.5), 1000, 20_000, 30, ratio=0.05),
    "start-stop-tall": start_stop(_ar(0.5), 20_000, 200, 30, ratio=1e-3),
    # A concave penalty
    "mcp": _simulated(_ar(0.5), 500, 20_000, 20, ratio=0.05, mcp_gamma=3.0),
    "mcp-tall": _simulated(_ar(0.8), 10_000, 500, 50, ratio=1e-3, mcp_gamma=3.0),
}

RACES = {"Lasso and SLOPE paths": PATHS, "Everyday jobs": JOBS, "More models": MODELS}
WORKLOADS = PATHS | JOBS | MODELS
