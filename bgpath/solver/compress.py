"""The Gram mode: least squares on tall data, solved on d + 1 rows in place of n.

If R'R is the Gram matrix of the scaled columns and the response, then R's columns pose the same problem. The
driver solves that one like any other, and each gap grows by what rounding in the Gram matrix could hide.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bgpath.designs.base import Scaling
from bgpath.designs.dense import GRAM_BLOCK, DenseDesign
from bgpath.families.gaussian import TARGET, least_squares
from bgpath.penalties.base import Limits
from bgpath.runtime.jit import Matrix, Vector
from bgpath.runtime.threads import serial_blas
from bgpath.solver.driver import Start, Stretch, trace
from bgpath.solver.null import Null
from bgpath.solver.problem import Problem

MAX_COLUMNS = 5000
_EPSILON = 2.0**-53


def _pays(null: Null, lambdas: Vector) -> bool:
    """The Gram matrix costs as much as about d / 200 rounds on all columns; a lambda takes about three."""
    problem, (n, d) = null.problem, null.problem.design.shape
    if not problem.response.loss.quadratic or n < max(2 * d, 1000) or d > MAX_COLUMNS:
        return False
    if problem.penalty.outer(problem.limits.factor, 1):  # the allowance takes lambda to be the price
        return False
    if len(problem.free) or not lambdas[-1] < null.lambda_max < np.inf:  # the allowance needs A > 0 everywhere
        return False
    pressure = problem.penalty.pressure(null.screen.sizes[0]) * (null.unit / lambdas[-1])
    return 200 * max(len(lambdas), 10) * int(np.count_nonzero(pressure > 2)) >= d * d


def root_of(gram: Matrix, norms: Vector) -> Matrix:
    """An R with R'R = gram. Pivoting lets it stop at the rank."""
    from scipy.linalg.lapack import dpstrf

    gains = np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)
    gram *= gains
    gram *= gains[:, None]
    with serial_blas():
        lower, pivots, rank, _ = dpstrf(gram.T, tol=len(gram) * _EPSILON, lower=True, overwrite_a=True)
    columns = np.tril(lower[:, :rank])[pivots.argsort()]
    columns *= norms[:, None]
    return columns.T


def compressed(problem: Problem, root: Matrix) -> Problem:
    rows, d = len(root), root.shape[1] - 1
    gain, ones = problem.scaling.gain, np.ones(rows)
    bounds = (np.divide(bound, gain, out=np.array(bound), where=gain > 0) for bound in problem.limits[1:])
    return replace(
        problem,
        design=DenseDesign(root[:, :d], None, problem.threads),
        scaling=Scaling(np.zeros(d), (gain > 0).astype(float)),
        spread=problem.spread * gain / np.sqrt(rows),
        weights=ones / rows,
        response=least_squares(root[:, d], ones),
        limits=Limits(problem.limits.factor, *bounds),
        intercept=False,  # the columns and the response are centred already
    )


def gram_error(n: int, d: int) -> float:
    """The most that rounding can change an entry of R'R, as a share of its two columns' norms."""
    return (min(n, GRAM_BLOCK) + n / GRAM_BLOCK + 2 * d + 40) * _EPSILON


def _allowance(problem: Problem, stretch: Stretch, norms: Vector) -> Vector:
    """How much larger each gap could be on X itself.

    Entry (i, j) of R'R is off by at most error * norm_i * norm_j, so gradient j by error * norm_j * reach.
    Shrinking the dual point by a share `shrink` absorbs that.
    """
    error = gram_error(*problem.design.shape)
    reach = norms[-1] + np.einsum("kj,j->k", np.abs(stretch.coef), norms[stretch.variables])
    factor = problem.limits.factor
    shrink = error * reach * problem.penalty.pressure(norms[:-1] / factor).max() / stretch.lambdas
    penalty = stretch.lambdas * stretch.penalty
    loss = stretch.loss + error * reach**2
    return error * reach**2 + shrink * (2 * penalty + 2 * np.sqrt(stretch.gap) * np.sqrt(loss) + shrink * loss)


def trace_any(null: Null, lambdas: Vector, tol: float, enough: float, start: Start | None) -> Iterator[Stretch]:
    """`driver.trace`, through the Gram matrix for as long as that pays and can prove the tolerance."""
    problem = null.problem
    target = problem.response.loss.data[TARGET, : len(problem.weights)]
    gram = (
        problem.design.gram(problem.scaling, problem.weights, target, problem.threads) if _pays(null, lambdas) else None
    )
    if gram is not None:
        above = np.count_nonzero(lambdas >= null.lambda_max)
        yield from trace(null, lambdas[:above], tol, enough, None)
        lambdas, norms = lambdas[above:], np.sqrt(gram.diagonal())
        small = Null(compressed(problem, root_of(gram, norms)))
        small.working.add(problem.gain.nonzero()[0])  # most will enter, and a missed one would repeat a run
        for stretch in trace(small, lambdas, tol / 10, enough, start):
            stretch = stretch._replace(gap=stretch.gap + _allowance(problem, stretch, norms))
            proved = int(np.cumprod(stretch.gap <= tol).sum())
            yield stretch.head(proved)
            lambdas = lambdas[proved:]
            if proved < len(stretch.lambdas):
                used = np.flatnonzero(stretch.coef[proved])
                start = Start(lambdas[0], stretch.variables[used], stretch.coef[proved, used])
                break
    yield from trace(null, lambdas, tol, enough, start)
