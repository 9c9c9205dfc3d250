"""Problems just large enough for the solver's fast paths. Each is built from a recipe, which is what gets saved."""

from functools import partial
from typing import NamedTuple

import numpy as np

import bgpath as bg
from tests.campaign import cases
from tests.campaign.cases import Case
from tests.support.catalogue import N_OUTPUTS, PENALTIES, has_outputs, outcome, with_sign_constraints_only
from tests.support.intervals import is_start_stop, with_intervals
from tests.support.linked import linked_counts
from tests.support.losses import is_grouped

VALUES = ("real", "heavy tails", "outliers", "near copies", "one-hot")
OPTIONS = ("sample_weight", "offset", "penalty_factor", "lower", "upper", "fit_intercept", "standardize")
_SLOW_ORACLES = (
    "MaxLinear",
    "SparseGroup",
    "GroupLasso",
)  # a linear programme over the columns, and a root for each group


class Recipe(NamedTuple):
    """It names every choice from a list, so that a longer list leaves its problem as it is."""

    seed: int
    family: str
    penalty: str
    n: int
    d: int
    values: str
    shared: float  # the variance of the columns' common factor
    store: str
    options: list[str]
    n_lambdas: int
    lambda_min_ratio: float
    n_threads: int
    start_stop: bool = False


def draw_recipe(seed):
    rng = np.random.default_rng([seed, 1])
    pick = partial(cases.pick, rng)
    family = cases.with_later_families(pick(*cases.FIRST_FAMILIES), seed)
    penalty = cases.with_later_penalties(pick("L1", "L1", "L1", "ridge", *sorted(PENALTIES)), seed)
    values = pick(*VALUES)
    store = pick("C", "F", "float32", "sparse", "unsketched")
    shape = rng.choice(["wide", "tall", "least squares", "very tall"], p=[0.37, 0.35, 0.2, 0.08])
    if shape == "wide":  # for the sketch and its knots
        n, d = pick(60, 120, 250), 800 if penalty in (*_SLOW_ORACLES, "ridge") else pick(1500, 4000)
        grid = pick(25, 40), pick(0.2, 0.05)
    elif shape == "tall":  # for the int16 columns and the threads
        n, d = pick((1000, 150), (2500, 120), (5000, 60))
        grid = pick(4, 10), pick(0.03, 0.003)
    elif shape == "least squares":  # for the Gram mode
        family = "gaussian"
        store = pick("C", "F", "float32", "sparse" if values == "one-hot" else "unsketched")
        n, d = pick(1200, 3000), pick(40, 110, 160)
        grid = pick(10, 30), pick(0.01, 1e-4)
    else:
        n, d = pick(100_000, 130_000), 24 if values == "one-hot" else 6
        grid = 4, pick(0.1, 0.01)
    if values == "one-hot" and shape != "least squares":
        store = pick("sparse", "sparse", "int8", store)
    options = [name for name in OPTIONS if rng.random() < (0.3 if name == "penalty_factor" else 0.15)]
    recipe = Recipe(seed, family, penalty, n, d, values, pick(0, 0.5, 0.9), store, options, *grid, pick(1, 1, 2))
    return _perhaps_genotypes(recipe._replace(start_stop=is_start_stop(family, n, seed)))


def _perhaps_genotypes(recipe):
    """Now and then, allele counts on enough rows to be packed."""
    rng = np.random.default_rng([recipe.seed, 17])
    if recipe.n > 5000 or rng.random() > 0.2:
        return recipe
    n, d = cases.pick(rng, (515, 700), (1003, 520), (2500, 120))
    store = cases.pick(rng, "int8", "int8 on disk")
    return recipe._replace(values="genotypes", n=n, d=d, store=store, n_lambdas=min(recipe.n_lambdas, 10))


def _one_hot(rng, n, d):
    """Full blocks of indicators, whose levels have Zipf frequencies. The first block has three."""
    edges = np.r_[0, np.arange(3, d - 1, max(d // 12, 7)), d]
    X = np.zeros((n, d))
    for first, levels in zip(edges[:-1], np.diff(edges), strict=True):
        frequency = 1 / (np.arange(levels) + 2)
        X[np.arange(n), first + rng.choice(levels, n, p=frequency / frequency.sum())] = 1
    return X


def _columns(rng, recipe):
    """X as it was when y was drawn, and as it is recorded."""
    n, d = recipe.n, recipe.d
    if recipe.values == "one-hot":
        X = _one_hot(rng, n, d)
        return X, X
    if recipe.values == "genotypes":
        X = linked_counts(rng, n, d, recipe.shared)
        return X, X
    X = np.sqrt(1 - recipe.shared) * rng.standard_normal((n, d)) + np.sqrt(recipe.shared) * rng.standard_normal((n, 1))
    if recipe.values == "near copies":  # in threes, each set with a distance of its own
        distance = 10.0 ** -rng.choice([2, 4, 5, 6, 8, 11, 20], d)[np.arange(d) // 3]
        X = X[:, np.arange(d) // 3] + distance * rng.standard_normal((n, d))
    units = rng.uniform(0.5, 3, d) * rng.choice([-1, 1], d)
    recorded = (X + rng.uniform(-2, 2, d)) * units
    if recipe.values == "heavy tails":  # Student's t with 1.5 degrees of freedom, which has no variance
        recorded /= np.sqrt(rng.chisquare(1.5, (n, d if rng.random() < 0.5 else 1)) / 1.5)
    if recipe.values == "outliers":  # a code for missing values, and a row in the wrong units
        recorded[rng.integers(n, size=3), rng.integers(3, size=3)] = 99999
        recorded[rng.integers(n)] *= 1e3
    return X, recorded


def _options(rng, recipe):
    n, d = recipe.n, recipe.d
    family = cases.as_argument(recipe.family)
    choices = {
        "sample_weight": rng.integers(0, 3, n) if rng.random() < 0.5 else np.exp(rng.standard_normal(n)),
        "offset": rng.standard_normal((n, N_OUTPUTS) if has_outputs(family) else n) / 2,
        "penalty_factor": np.where(np.arange(d) < rng.integers(2, 6), 0, rng.choice([1, 1, 0.3, 3], d)),
        "lower": cases.pick(rng, 0, -0.02, rng.choice([0, -0.1, -np.inf], d)),
        "upper": cases.pick(rng, 0.02, rng.choice([0, 0.1, np.inf], d)),
        "fit_intercept": False,
        "standardize": False,
    }
    cox = bg.Cox("efron" if rng.random() < 0.5 else "breslow", rng.integers(3, size=n) if rng.random() < 0.3 else None)
    options = {name: choices[name] for name in recipe.options} | {"family": cox if family == "cox" else family}
    return with_sign_constraints_only(options, d) if is_grouped(family) else options


def build(recipe):
    rng = np.random.default_rng(recipe.seed)
    true, X = _columns(rng, recipe)
    if recipe.store == "float32":
        X = X.astype(np.float32).astype(float)
    chosen = rng.choice(recipe.d, min(recipe.d, 12), replace=False)
    y = true[:, chosen] @ rng.standard_normal(len(chosen)) + rng.standard_normal(recipe.n)
    if recipe.family != "gaussian":
        y = cases.with_counts(recipe.family, outcome(cases.as_argument(recipe.family), y, rng), recipe.seed)
    settings = {name: getattr(recipe, name) for name in ("n_lambdas", "lambda_min_ratio", "n_threads")}
    label = f"{recipe.family} {recipe.penalty} {recipe.n} x {recipe.d} {recipe.store}, {recipe.values}"
    label = ", ".join((label, f"shared {recipe.shared}", *recipe.options))
    case = Case(X, y, recipe.penalty, _options(rng, recipe), settings, recipe.store, label)
    return with_intervals(case, recipe.seed) if recipe.start_stop else case
