"""Kernels for any convex loss of one row. They need its first two derivatives, and not its conjugate.

For a dual point u, a row's share of the gap is how far g(t) = weight * loss(eta + t) + u t can fall below g(0). As g
is convex, any t at which g' has changed sign lies beyond its minimum, and then the share is at most |g'(0) t|. A little
more than Newton's step nearly always serves. Nothing here trusts the curvature, which only chooses what to try.
"""

from __future__ import annotations

import math
from typing import Any

from bgpath._common.arrays import Matrix, Vector
from bgpath.families.row_sums import CURVATURE_FLOOR, WEIGHT, cost_of_shrinking, sum_over_rows
from bgpath.interfaces.loss import DualPoint, LossKernels, pad_rows
from bgpath.runtime.jit import inlined, kernel, routine, virtual
from bgpath.runtime.simd import copy

Y, BEST, LEAST, OFFSET = range(1, 5)  # rows of the loss's data: a row has its LEAST loss at the eta BEST
BEND, ETA = range(2)  # rows of the curvature

GROWTH = 4.0  # of a bracket, at each try
FARTHEST = 1e300
MOST_STEPS = 400  # within a bracket; one in three halves it
TWO_ROUNDINGS = 4e-16
NEGLIGIBLE_FALL = 1e-17  # of the fall so far

FIRST_TRY = 1.25  # times Newton's step
MOST_TRIES = 6
LEAST_TRY = 1e-14  # of |eta|: a shorter step would be lost in rounding
LONGEST_CHANGE = 0.5  # see `DualPoint.decrement`


@virtual
def terms_at(at: int, y: float, eta: float) -> tuple[float, float, float]:
    """The user's loss, slope and curvature."""
    raise NotImplementedError


def data_of(weights: Vector, y: Vector, best: Vector, least: Vector, offset: Vector) -> Matrix:
    return pad_rows(weights, y, best, least, offset)


@kernel
def tabulate(at: int, pairs: Matrix, out: Matrix) -> None:
    """Each column of `pairs` is a y and an eta."""
    for i in range(pairs.shape[1]):
        out[0, i], out[1, i], out[2, i] = terms_at(at, pairs[0, i], pairs[1, i])


@routine
def _minimise(terms: Any, at: int, argument: Any) -> float:
    """Where a convex function has its least value, or has it but for rounding. NaN if it has no lower bound."""
    first_value, slope, curvature = terms(at, argument, 0.0)
    if not abs(slope) > 0:
        return 0.0 if slope == 0 else math.nan
    direction = -math.copysign(1.0, slope)
    near = 0.0  # the function still falls here
    far = direction
    while terms(at, argument, far)[1] * direction < 0 and abs(far) < FARTHEST:
        near = far
        far *= GROWTH

    # Newton's method, kept within the bracket. A slope that has overflowed into NaN counts as beyond the minimum.
    point = far
    has_turned = False
    for turn in range(MOST_STEPS):
        _, slope, curvature = terms(at, argument, point)
        step = slope / curvature
        if slope == 0 or (abs(step) <= TWO_ROUNDINGS * abs(point) and curvature < math.inf):
            return point
        has_turned |= slope * direction > 0
        if slope * direction < 0:
            near = point
        else:
            far = point
        if abs(far - near) <= TWO_ROUNDINGS * abs(near):
            break
        point -= step
        if turn % 3 == 2 or not min(near, far) < point < max(near, far):
            point = (near + far) / 2
    value, slope, _ = terms(at, argument, near)
    has_levelled = abs(slope * near) <= NEGLIGIBLE_FALL * (first_value - value) < math.inf
    return near if has_turned or has_levelled else math.nan


@inlined
def _of_row(at: int, y: float, eta: float) -> tuple[float, float, float]:
    return terms_at(at, y, eta)


@routine
def _of_intercept(at: int, data: Matrix, intercept: float) -> tuple[float, float, float]:
    total = total_slope = total_curvature = 0.0
    for i in range(data.shape[1]):
        weight = data[WEIGHT, i]
        if weight > 0:
            loss, slope, curvature = terms_at(at, data[Y, i], data[OFFSET, i] + intercept)
            total += weight * loss
            total_slope += weight * slope
            total_curvature += weight * curvature
    return total, total_slope, total_curvature


@kernel
def minimise_rows(at: int, y: Vector, out: Vector) -> None:
    for i in range(len(y)):
        out[i] = _minimise(_of_row, at, y[i])


@kernel
def best_intercept(at: int, data: Matrix) -> float:
    return _minimise(_of_intercept, at, data)


@inlined
def _terms(data: Matrix, i: int, eta: float, constants: tuple[int]) -> tuple[float, float, float]:
    loss, slope, curvature = terms_at(constants[0], data[Y, i], eta)
    distance = abs(eta - data[BEST, i])
    floor = CURVATURE_FLOOR * abs(slope) / distance if distance > 0 else 0.0
    return loss - data[LEAST, i], slope, max(curvature, floor)


@kernel
def evaluate(loss: LossKernels, eta: Vector, residual: Vector, curvature: Matrix) -> float:
    copy(eta, curvature[ETA])
    return sum_over_rows(_terms, (loss.places[0],), loss.data, eta, residual, curvature[BEND])


@routine
def _row_share(loss: LossKernels, curvature: Matrix, i: int, residual: float, point: float) -> float:
    """An upper bound on row i's share at the dual point `point`. It is infinite if no bracket is found."""
    at = loss.places[0]
    weight = loss.data[WEIGHT, i]
    y = loss.data[Y, i]
    eta = curvature[ETA, i]
    descent = residual - point  # -g'(0)
    step = math.copysign(max(FIRST_TRY * abs(descent) / curvature[BEND, i], LEAST_TRY * abs(eta)), descent)
    share = math.inf
    n_tries = 0
    while share == math.inf and n_tries < MOST_TRIES and abs(step) < math.inf:
        slope = weight * terms_at(at, y, eta + step)[1] + point
        if slope >= 0 if descent > 0 else slope <= 0:
            share = descent * step
        step *= GROWTH
        n_tries += 1

    # The share is convex in the dual point. It is 0 at the residual, and at 0 it is the row's loss.
    fraction = descent / residual
    is_poor = n_tries != 1 or abs(step) > GROWTH * abs(eta - loss.data[BEST, i])
    if is_poor and 0 <= fraction <= 1:
        share = min(share, fraction * weight * abs(terms_at(at, y, eta)[0] - loss.data[LEAST, i]))
    return share


@routine
def _share(loss: LossKernels, curvature: Matrix, dual: DualPoint, scale: float) -> tuple[float, float, float]:
    """The share at scale * `dual.projected`, that point's product with Xw, and a scale that bounds every row."""
    share = product = 0.0
    safe_scale = scale
    for i in range(len(dual.residual)):
        if not loss.data[WEIGHT, i] > 0:
            continue
        residual = dual.residual[i]
        projected = dual.projected[i]
        if abs(projected - residual) > LONGEST_CHANGE * curvature[BEND, i]:
            projected = residual  # the decrement is finite, so this change was of no consequence
        point = scale * projected
        product += point * (curvature[ETA, i] - loss.data[OFFSET, i])
        if point != residual:
            row_share = _row_share(loss, curvature, i, residual, point)
            share += row_share
            if row_share == math.inf:
                safe_scale = min(safe_scale, (1 - TWO_ROUNDINGS) * residual / projected)
    return share, product, safe_scale


@kernel
def gap(loss: LossKernels, curvature: Matrix, dual: DualPoint, sharp: bool) -> float:
    """Where a slope is bounded, the dual point may lie beyond it. It is then shrunk until it does not."""
    if not dual.decrement < math.inf:
        return math.inf
    share, product, scale = _share(loss, curvature, dual, dual.scale)
    if 0 < scale < dual.scale:
        share = _share(loss, curvature, dual, scale)[0] + cost_of_shrinking(scale / dual.scale, product)
    return max(share, dual.decrement)  # which is all that shows of a long step that is taken on trust
