"""From correlations to a root: exactly if they have one, and otherwise within their rounding.

Rounding gives a singular matrix negative eigenvalues, and then the objective has no minimum. If there are more rows
than columns, all correlations are shrunk towards zero by a little more than mends that, as in Higham, Strabić and Šego
(2016, "Restoring definiteness via shrinking", SIAM Review 58, 245). If there are fewer, the rank must fall too, so only
the largest eigenvalues are kept.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from functools import partial
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Matrix, Vector
from bgpath._fitting.gram_matrix import gram_error
from bgpath._fitting.sums.cholesky import EXACT, what_is_left
from bgpath._fitting.sums.correlations import Block, Correlations
from bgpath._fitting.sums.digits import COARSEST, apparent_rounding
from bgpath._fitting.sums.root import Part, Root, check_pairs, is_definite, rank_error, root_of_correlations
from bgpath.errors import InputError
from bgpath.interfaces.penalty import EVERY

_LEAST_ROUNDING = 1e-9  # is allowed without any sign of it: X'X - n m m' loses that much to a large mean
# Independent errors of up to e, in a matrix of d columns, move its eigenvalues by about 1.15 e sqrt(d).
_EIGENVALUE_NOISE = 2
_MOST_UNASKED = 0.1  # a larger change than this needs `rounding=`
_HALVINGS = 6  # of the most shrinkage that is allowed, among which the least that suffices is sought
_DOUBTFUL_PIVOT = 4  # times the rounding
_EXTRA_DIRECTIONS = 20  # that subspace iteration follows, besides those that it is to find
_LEAST_EIGENVALUE = 1e-12
_NEAR_POLE = 0.99  # of the least eigenvalue


class Repaired(NamedTuple):
    root: Root
    message: str = ""  # for a warning
    shrinkage: float | None = 0.0  # None if the rank was lowered instead


def _shrunk(of: Correlations, most: float) -> Repaired:
    """Twice what suffices: a direction left with almost no curvature would fit the rounding in xty."""
    ladder = most / 2.0 ** np.arange(_HALVINGS, -1, -1)
    suffices = partial(is_definite, of)
    first = 0 if suffices(ladder[0]) else bisect_left(ladder.tolist(), True, 1, key=suffices)
    # If none suffices, the root names the cause.
    shrinkage = most if first == len(ladder) else min(2 * ladder[first], (1 + ladder[first]) / 2)
    change = f"every correlation was multiplied by 1 - {shrinkage:.2g}"
    return Repaired(root_of_correlations(of, shrinkage), change, float(shrinkage))


def _leading_eigenpairs(block: Block, count: int, threads: int) -> tuple[Vector, Matrix]:
    """By subspace iteration (Halko, Martinsson and Tropp, 2011, SIAM Review 53, 217). The others are mere rounding."""
    size = len(block.columns)
    if 2 * (count + _EXTRA_DIRECTIONS) >= size:
        values, vectors = np.linalg.eigh(block.correlations(EVERY))
        return values[-count:], vectors[:, -count:]
    basis = np.random.default_rng(0).standard_normal((size, count + _EXTRA_DIRECTIONS))
    for _ in range(2):
        basis = np.linalg.qr(block.times(basis, threads))[0]
    values, vectors = np.linalg.eigh(basis.T @ block.times(basis, threads))
    return values[-count:], basis @ vectors[:, -count:]


def _nearest_unit_response(eigenvalues: Vector, products: Vector) -> Vector:
    """The y of norm 1 whose products with some orthogonal rows' columns are nearest to those given.

    `eigenvalues` ascend, and `products` are the rows times those given. It is a ridge regression, of either sign.
    """
    from scipy.optimize import brentq

    def excess(ridge: float) -> float:
        return float(np.linalg.norm(products / (eigenvalues + ridge))) - 1

    ridge = -_NEAR_POLE * eigenvalues[0]
    if excess(ridge) > 0:
        ridge = brentq(excess, ridge, 2 * np.linalg.norm(products), xtol=_LEAST_EIGENVALUE)
    y = products / (eigenvalues + ridge)
    y[0] = math.copysign(math.sqrt(max(1 - y[1:] @ y[1:], 0)), y[0])  # the weakest direction takes up any rest
    return y


def _of_lower_rank(of: Correlations, most: float) -> Repaired:
    (block,) = of.blocks
    rank = of.sums.most_rank
    eigenvalues, vectors = _leading_eigenpairs(block, rank, of.threads)
    eigenvalues = np.maximum(eigenvalues, _LEAST_EIGENVALUE)
    x = (vectors * np.sqrt(eigenvalues)).T
    with_y = of.with_y[block.columns]
    y = np.column_stack([_nearest_unit_response(eigenvalues, products) for products in (x @ with_y).T])
    y *= of.y_norms > 0
    x /= np.maximum(np.linalg.norm(x, axis=0), _LEAST_EIGENVALUE)

    error, worst = what_is_left(of, block, x, np.arange(x.shape[1]))
    changes = np.abs(x.T @ y - with_y)
    # Each is at most the spectral norm of the change.
    if not max(error / math.sqrt(of.width), worst.size, np.linalg.norm(changes, axis=0).max()) <= most:
        root_of_correlations(of, most)  # which raises any other cause
        raise rank_error(of, "even allowing for rounding, the sums have a higher rank")
    largest = max(worst.size, changes.max())
    root = Root([Part(block.columns, x, y)], gram_error(rank, of.width))
    return Repaired(root, f"their rank was lowered to {rank:,}, which moved correlations by up to {largest:.2g}", None)


def _within_rounding(of: Correlations, rounding: float, most: float) -> Repaired:
    check_pairs(of, 2 * rounding)
    if of.n_varying < of.sums.most_rank:
        repaired = _shrunk(of, most)
    elif len(of.blocks) == 1:
        repaired = _of_lower_rank(of, most)
    else:
        root_of_correlations(of, most)  # which raises any other cause
        raise rank_error(of, f"xtx has {of.n_varying:,} columns in independent blocks, too many to mend its rounding")
    message = (
        f"no rows have exactly these sums, but rounding by up to {rounding:.1g} in a correlation could explain that. "
        f"So {repaired.message}, and the gaps are for those sums"
    )
    return repaired._replace(message=message)


def _with_doubts(of: Correlations, root: Root, rounding: float | None) -> Repaired:
    """Sums that some rows do have are never changed. But their rounding may be all that keeps them from singular."""
    if rounding is None and 0 < root.least_pivot < _DOUBTFUL_PIVOT * COARSEST:
        rounding = min(apparent_rounding(of))
    if not rounding or not 0 < root.least_pivot < _DOUBTFUL_PIVOT * rounding:
        return Repaired(root)
    message = (
        f"some columns are dependent but for the sums' rounding, of up to {rounding:.1g} in a correlation. The gaps "
        "are for the sums as given, but models that use all of those columns may be fitting that rounding"
    )
    return Repaired(root, message)


def root_within_rounding(of: Correlations, rounding: float | None) -> Repaired:
    """`rounding` is the most by which a correlation may be off. None stands for what the sums' digits show."""
    try:
        check_pairs(of, EXACT)
        return _with_doubts(of, root_of_correlations(of), rounding)
    except InputError as error:
        if rounding == 0:
            raise
        contradiction = error.with_traceback(None)  # which lets go of the factors

    allowed = max(*apparent_rounding(of), _LEAST_ROUNDING) if rounding is None else rounding
    most = min(
        _EIGENVALUE_NOISE * allowed * math.sqrt(of.width + 1), _MOST_UNASKED if rounding is None else 1 - allowed
    )
    try:
        return _within_rounding(of, allowed, most)
    except InputError as error:
        if allowed > _LEAST_ROUNDING:  # the first contradiction that was found may have been only rounding
            raise InputError(f"{error}. Rounding by {allowed:.1g} in a correlation cannot explain that") from None
    raise InputError(f"{contradiction}. If the sums are only rounded, say how much with the option rounding")
