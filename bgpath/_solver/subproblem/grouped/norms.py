"""What needs only the norms of the features' coefficients and gradients."""

from __future__ import annotations

import math

from bgpath._common.arrays import Flags, Indices, Vector
from bgpath._solver.subproblem.state import Point, Subproblem
from bgpath.interfaces.penalty_kernels import penalty_gap, penalty_value
from bgpath.runtime.jit import inlined, kernel, routine, unsigned, virtual

SAFE_SQUARE = 1e280  # between it and its inverse, a sum of squares has neither overflowed nor lost digits

# The rows of `GroupedOutputs.reals`.
(
    LOWER,  # each coefficient's own bounds: 0 or infinite
    UPPER,
    COEF_NORM,  # by a feature's first variable
    GRADIENT_NORM,
    FEASIBLE,  # the gradient, less its parts that the bounds forbid
    GRADIENT,  # during a sweep
    PROPOSAL,  # its new coefficients
    CHANGE,  # those, less the old ones
    STEP_CURVATURE,  # the sweep's h_j
    NORM_RESIDUAL,  # these three belong to its quadratic model in the norms
    NORM_GRADIENT,
    NORM_IMAGE,
    REFLECTOR,  # each feature's Householder vector
    MULTIPLIER,  # f'_j
    OLD_NORM,  # a_j, when the coordinates were chosen
    LOSS_CURVATURE,  # along the feature's first variable, over lambda
    EXPANDED,  # a vector of coordinates, turned back into coefficients
) = range(REAL_ROWS := 17)
# The rows of `GroupedOutputs.lists`.
(
    FEATURES,  # a list of first variables
    NONZERO,  # the same, for the features that were non-zero when the coordinates were chosen
    N_NONZERO,  # its first entry is their number
    VARIABLES,  # a list
    UNDUPLICATED,  # 0, 1, 2 and so on: no column of the identity repeats another
    PIVOT,  # by a feature's first variable
) = range(LIST_ROWS := 6)


@routine
def norm_of(values: Vector) -> float:
    """The Euclidean norm, safe from overflow and underflow."""
    squares = 0.0
    for value in values:
        squares += value * value
    if 1 / SAFE_SQUARE < squares < SAFE_SQUARE:
        return math.sqrt(squares)
    largest = 1e-300
    for value in values:
        largest = max(largest, abs(value))
    scale = 1 / largest
    squares = 0.0
    for value in values:
        squares += (scale * value) ** 2
    return largest * math.sqrt(squares)


@inlined
def variables_of(sub: Subproblem, first: int) -> slice:
    """Those of the feature that has this first variable."""
    return slice(first, first + sub.n_outputs)


@inlined
def clip_to_signs(sub: Subproblem, j: int, value: float) -> float:
    reals = sub.grouped.reals
    return min(max(value, reals[LOWER, j]), reals[UPPER, j])


@routine
def rescale(values: Vector, wanted_norm: float) -> None:
    norm = norm_of(values)
    scale = wanted_norm / norm if norm > 0 and wanted_norm > 0 else 0.0
    for k in range(len(values)):
        values[k] = scale * values[k] + 0.0  # the sum turns -0 into 0


@routine
def half_squared_angle(one: Vector, one_norm: float, other: Vector, other_norm: float) -> float:
    """1 less the cosine between two non-zero vectors, without cancellation."""
    squares = 0.0
    for k in range(len(one)):
        squares += (one[k] / one_norm - other[k] / other_norm) ** 2
    return squares / 2


@routine
def list_features(sub: Subproblem, penalised: Indices) -> int:
    """Put in FEATURES the first variable of each feature that has some of these, which ascend. Returns their number."""
    features = sub.grouped.lists[FEATURES]
    count = 0
    next_feature = 0
    for j in penalised:
        if j >= next_feature:
            features[count] = j - (j - sub.n_free) % sub.n_outputs
            next_feature = features[count] + sub.n_outputs
            count += 1
    return count


@virtual
def value_of_norms(at: int, sub: Subproblem, coef: Vector, penalised: Indices) -> float:
    raise NotImplementedError


@kernel
def value(sub: Subproblem, coef: Vector, penalised: Indices) -> float:
    """`penalty_value`: f(a) - f(0)."""
    norms = sub.grouped.reals[COEF_NORM]
    features = sub.grouped.lists[FEATURES, : list_features(sub, penalised)]
    for first in features:
        norms[first] = norm_of(coef[variables_of(sub, first)])
    return penalty_value(sub.penalty.value, sub.penalty, norms, features)


@virtual
def gap_of_norms(
    at: int, sub: Subproblem, coef: Vector, gradient: Vector, penalised: Indices, lam: float
) -> tuple[float, float]:
    raise NotImplementedError


@kernel
def gap(sub: Subproblem, coef: Vector, gradient: Vector, penalised: Indices, lam: float) -> tuple[float, float]:
    """`penalty_gap`. The conjugate is F*(G) = f*(b), where b_j = |G_j|, less any part that a sign constraint forbids.

    So F's share of the gap is f's own at (a, b), plus s times the misalignment, the sum of a_j b_j - W_j . G_j.
    """
    reals = sub.grouped.reals
    features = sub.grouped.lists[FEATURES, : list_features(sub, penalised)]
    misalignment = 0.0
    for first in features:
        for j in range(first, first + sub.n_outputs):
            reals[FEASIBLE, j] = clip_to_signs(sub, j, gradient[j])
            misalignment += (reals[FEASIBLE, j] - gradient[j]) * coef[j]
        own_coef = coef[variables_of(sub, first)]
        own_gradient = reals[FEASIBLE][variables_of(sub, first)]
        coef_norm = reals[COEF_NORM, first] = norm_of(own_coef)
        gradient_norm = reals[GRADIENT_NORM, first] = norm_of(own_gradient)
        if coef_norm > 0 and gradient_norm > 0:
            misalignment += (
                coef_norm * gradient_norm * half_squared_angle(own_coef, coef_norm, own_gradient, gradient_norm)
            )
    scale, share = penalty_gap(sub.penalty.gap, sub.penalty, reals[COEF_NORM], reals[GRADIENT_NORM], features, lam)
    return scale, share + scale * misalignment


@virtual
def flag_features(at: int, sub: Subproblem, coef: Vector, bound: Vector, flags: Flags) -> None:
    raise NotImplementedError


@kernel
def flag_candidates(sub: Subproblem, coef: Vector, bound: Vector, flags: Flags) -> None:
    """Flag all the variables of each feature that is non-zero, or whose gradient's norm may reach its threshold."""
    for first in range(sub.n_free, len(coef), sub.n_outputs):
        squares = 0.0  # an overflow here, or an underflow in the threshold's square, only makes a candidate
        is_candidate = False
        for j in range(unsigned(first), unsigned(first + sub.n_outputs)):
            squares += bound[j] * bound[j]
            is_candidate |= coef[j] != 0
        is_candidate |= not squares + 1 / SAFE_SQUARE < sub.penalty.threshold[first] ** 2
        for j in range(unsigned(first), unsigned(first + sub.n_outputs)):
            flags[j] = is_candidate


@virtual
def extrapolate_features(at: int, sub: Subproblem, point: Point, support: Indices, stride: float, out: Vector) -> None:
    raise NotImplementedError


@kernel
def extrapolate(sub: Subproblem, point: Point, support: Indices, stride: float, out: Vector) -> None:
    """The warm start. Each norm is extrapolated apart from its direction, so that equal norms stay equal."""
    _, lower, upper = sub.penalty.limits
    for j in support:
        guess = point.last[j] + stride * (point.last[j] - point.previous[j])
        out[j] = min(max(guess, lower[j]), upper[j]) if j < sub.n_free else clip_to_signs(sub, j, guess)
    for first in sub.grouped.lists[FEATURES, : list_features(sub, support[sub.n_free :])]:
        last = norm_of(point.last[variables_of(sub, first)])
        previous = norm_of(point.previous[variables_of(sub, first)])
        rescale(out[variables_of(sub, first)], last + stride * (last - previous))
