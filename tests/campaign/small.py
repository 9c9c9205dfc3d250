"""Small problems, over every shape, scale, family, penalty, option and storage."""

from functools import partial

import numpy as np

import bgpath as bg
from bgpath.families import resolve
from tests.campaign import cases
from tests.campaign.cases import STORES, Case
from tests.support.catalogue import N_OUTPUTS, PENALTIES, has_outputs, name_of, regression, with_sign_constraints_only
from tests.support.intervals import is_start_stop, with_intervals
from tests.support.losses import is_grouped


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
    pick = partial(cases.pick, rng)
    family, name = pick("gaussian", *cases.FIRST_FAMILIES), pick("L1", "ridge", *sorted(PENALTIES))
    name = cases.with_later_penalties(name, seed)
    title = cases.with_later_families(family, seed)
    family = cases.as_argument(title)
    has_units = name_of(family) in ("gaussian", "multigaussian", "huber")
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
    store = pick("sparse", *(name for name in STORES if name not in ("int8", "int8 on disk", "PLINK")))
    store = "int8" if values == "whole" and store in ("C", "float32") else store
    if values == "whole" and store == "F":
        store, X = "PLINK", np.abs(X)
    unit = pick(1, 1, 1e-3, 1e3, 1e6) if has_units or resolve(family).non_negative else 1
    if isinstance(family, bg.Huber):
        family = bg.Huber(family.delta * unit)
    X = X.astype(np.float32).astype(float) if store == "float32" else X

    options = _options(rng, pick, n, d, N_OUTPUTS if has_outputs(family) else 1, unit if has_units else 1)
    if is_grouped(family):
        options = with_sign_constraints_only(options, d)
    if name_of(family) == "multinomial" and "sample_weight" in options:  # every class stays, so that the offset fits
        options["sample_weight"][np.unique(y, return_index=True)[1]] = 1
    y = cases.with_counts(title, y, seed)
    if title == "binomial" and rng.random() < 0.2:
        y = rng.binomial(4, 0.15 + 0.7 * y) / 4
    label = f"{title} {name} {n} x {d} {store}, {values}, shared {shared}, density {density}, y in {unit:g}s"
    label = ", ".join((label, *options))
    cox = bg.Cox(pick("efron", "breslow"), pick(None, rng.integers(3, size=n)))
    options["family"] = cox if family == "cox" else family
    grid = {"n_lambdas": pick(3, 8, 25), "lambda_min_ratio": pick(None, 0.01, 1e-3)}
    case = Case(X, y * unit, name, options, grid, store, label)
    return with_intervals(case, seed) if is_start_stop(family, n, seed) else case
