"""What a fit's result depends on, in a few bytes that another process can compare with its own.

Arguments are hashed. What is computed from them, such as the moments of X, may differ by rounding from one run to the
next, so it is summed with fixed random weights and compared within a tolerance.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from bgpath._common.arrays import Vector
from bgpath._fitting.spec import FitSpec
from bgpath._results.saved import Identity
from bgpath._results.solution import Solution
from bgpath._solver.problem import Problem
from bgpath.designs.base import Scaling
from bgpath.families.from_python import losses_at
from bgpath.interfaces.penalty import Penalty

# Sums of a million terms of order 1 round far less than this, and one changed genotype moves them far more.
_TOLERANCE = 1e-9
# Moments do not see the order of the rows, so some columns are read as well: at least so many, or so many values.
_LEAST_SAMPLED_COLUMNS = 256
_SAMPLED_VALUES = 1 << 22
_PROBE_SCALES = (1e-3, 1.0, 1e3)


def _noise(*shape: int) -> Any:
    """The same numbers from 1/2 to 3/2 every time."""
    return 0.5 + np.random.default_rng(0).random(shape)


def probe(penalty: Penalty, d: int) -> list[str]:
    """A penalty's values at fixed points. Nothing else can identify one that is made of a user's functions."""
    sizes = np.random.default_rng(0).random(d)
    values = []
    for scale in _PROBE_SCALES:
        try:
            with np.errstate(all="ignore"):
                values.append(f"{penalty.value(scale * sizes):.12g}")
        except (ArithmeticError, ValueError):  # a user's function need not be finite so far out
            values.append("undefined")
    return values


def _parts(value: Any, d: int) -> Iterator[bytes]:
    """Equal for equal values, and never for others. `d` is the number of features."""
    if isinstance(value, Penalty):
        groups = None if value.grouping is None else value.grouping.of_column
        values = None if value.needs_pilot else probe(value, d)
        value = [type(value).__name__, sorted(value.parameters().items()), groups, values]
    elif isinstance(value, Solution):
        value = [value.lam, value.coef]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield repr(value.shape).encode()
        yield np.add(value, 0.0, dtype=np.float64).tobytes()  # which makes -0.0 into 0.0
    elif isinstance(value, np.ndarray | np.generic):
        yield from _parts(value.tolist(), d)
    elif isinstance(value, list | tuple) and set(map(type, value)) != {str}:
        yield f"{len(value)} items".encode()
        for item in value:
            yield from _parts(item, d)
    elif callable(value):  # its name may hold an address, and its values have been probed
        yield b"function"
    else:
        yield ascii(value).encode()


def _digest(value: Any, d: int) -> str:
    digest = hashlib.sha256()
    for part in _parts(value, d):
        digest.update(part)
        digest.update(b"\0")
    return digest.hexdigest()


def _sums_of_x(problem: Problem) -> Vector:
    """Of every column's mean and spread, and of the products of some columns with a fixed vector."""
    design = problem.design
    n, d = design.shape
    moments = mean, spread = design.unweighted_moments
    size = np.maximum(np.abs(mean), spread)
    size[size == 0] = 1
    by_column = np.array([mean / size, spread / size, np.log(size)])

    count = min(max(_SAMPLED_VALUES // n, _LEAST_SAMPLED_COLUMNS), d)
    sampled = np.union1d(np.arange(count) * d // count, problem.free[:count])
    vector = np.zeros((1, problem.response.offset.shape[1]))
    vector[0, :n] = _noise(n) / np.sqrt(n)
    vector[0, :n] -= vector[0, :n].mean()  # so that it does not matter which columns the storage centres
    scaling = Scaling(centre=design.centres(moments), inv_scale=np.divide(1, spread, np.zeros(d), where=spread > 0))
    (products,) = design.products(sampled, scaling, vector, problem.threads)
    return np.append((by_column * _noise(d)).sum(axis=1), (products * _noise(len(sampled))).sum())


def _sums_of_loss(problem: Problem) -> Vector:
    """The loss at two fixed points. It sees strata, estimated options, and a user's own functions."""
    eta = _noise(len(problem.weights), 2, problem.n_outputs) - 1
    with np.errstate(all="ignore"):
        return np.log(losses_at(problem.response, eta))


def identity_of(spec: FitSpec, penalties: list[Penalty], settings: dict[str, Any]) -> Identity:
    """`spec` has no pilot's weights. An entry comes before any other that would change with it."""
    problem = spec.unpiloted
    family = spec.family
    response = problem.response
    d = problem.design.n_features
    counted = problem.weights > 0
    offset = spec.options.get("offset")
    given = {name: value for name, value in family.options().items() if name != family.estimated_option}
    arguments = {
        "X": problem.design.shape,
        "the names in X": spec.feature_names,
        "covariates": problem.design.covariate_names,
        "missing": problem.design.encoding.schema.missing,
        **settings,
        "the weights of the rows": [problem.weights, spec.n_rows],
        "family": [family.name, sorted(given.items())],
        "y": [family.coded(spec.y, problem.weights)[counted], response.classes, response.output_names],
        "offset": None if offset is None else np.asarray(offset, np.float64),
        "penalty": penalties,
        **dict(zip(("penalty_factor", "lower", "upper"), problem.limits, strict=True)),
        "fit_intercept": problem.intercept,
        "standardize": bool(spec.options.get("standardize", True)),
        "tol": spec.tol,
    }
    first, *digests = ((name, _digest(value, d)) for name, value in arguments.items())
    return first, ("the values in X", _sums_of_x(problem)), *digests, ("the family's loss", _sums_of_loss(problem))


def first_difference(own: Identity, other: Identity) -> str | None:
    """The name of the first thing in which two fits differ."""
    theirs = dict(other)
    for name, value in own:
        known = theirs.get(name)
        if isinstance(value, str):
            is_same = isinstance(known, str) and known == value
        else:
            is_same = np.shape(known) == value.shape and np.allclose(known, value, 1e-14, _TOLERANCE, equal_nan=True)  # type: ignore[arg-type]
        if not is_same:
            return name
    return next(iter(theirs.keys() - dict(own).keys()), None)
