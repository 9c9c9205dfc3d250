"""The duality gap over the working set: an upper bound on how far the objective is above its minimum.

`screening.kkt_check` shows that it is then the gap over all columns too.

The problem is to minimise P(w) = L(Xw) + lambda f(w). By Fenchel duality, any vector u of the rows that is orthogonal
to the unpenalised columns gives a lower bound on P, and P(w) exceeds that bound by

    [L(eta) + L*(-u) + u . eta]  +  [lambda f(w) + lambda f*(X'u / lambda) - X'u . w],

where a star marks a convex conjugate. Both brackets are non-negative, and both vanish at the solution, where u is the
residual r = -L'(eta). They are the loss's share and the penalty's. So the dual point u is made from r in two steps:

1. `project_residual` removes its part along the unpenalised columns. It takes H v from r, where H is the loss's
   Hessian and v is the change in eta of a Newton step on those columns.
2. The penalty scales it by some s <= 1 that keeps f* finite, and is 1 at the solution. For the lasso,
   s = min(1, lambda / max |X'u|), as in Ndiaye, Fercoq, Gramfort and Salmon (2017, J. Mach. Learn. Res. 18(128)).

The penalty and the family then each bound their own share: see `penalty_gap` and `loss_gap`.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Indices, Vector
from bgpath._solver.linalg.cholesky import Factor, add_solution, restart
from bgpath._solver.linalg.parallel_ops import combine, dots
from bgpath._solver.subproblem.factoring import update_factor
from bgpath._solver.subproblem.grouped.norms import gap_of_norms
from bgpath._solver.subproblem.manifold import add_unpenalised
from bgpath._solver.subproblem.state import FREE_STEP, NewtonSystem, Point, Step, Subproblem
from bgpath.designs.columns import dot, weighted_square
from bgpath.interfaces.loss import DualPoint, apply_hessian, loss_gap
from bgpath.interfaces.penalty_kernels import ActiveManifold, penalty_gap
from bgpath.runtime.jit import each, inlined, reduction, routine
from bgpath.runtime.simd import copy, fill, inner, total

RESOLUTION = 1e-15  # no gap below this fraction of the objective is claimed
PROJECTION_PASSES = 2  # the second removes what rounding left of the first
# In a row's eta. With every |v_i| <= 1/2, r - Hv is in the domain of L*: fitted probabilities and means stay positive.
LONGEST_CHANGE = 0.5 / PROJECTION_PASSES
SUM_NOISE = 1e-14  # the rounding error of an inner product, as a fraction of its two vectors' norms
SHORT_SUM = 4096  # terms. Beyond this the error grows with their number, as equal terms all round the same way.
WELL_WITHIN_NOISE = 50  # how many times smaller than its noise an intercept's gradient must be to need no projection


@inlined
def gradient_noise(n: int, dual_squares: float) -> float:
    """What rounding alone can make of the gradient of a column of norm 1, if the dual point has n entries."""
    return SUM_NOISE * max(n / SHORT_SUM, 1.0) * math.sqrt(dual_squares)


@reduction
def _sums(residual: Vector, curvature: Vector) -> tuple[float, float, float]:
    """Of the residual, of its squares, and of the curvature."""
    residual_sum = squares = curvature_sum = 0.0
    for i in range(len(residual)):
        residual_sum += residual[i]
        squares += residual[i] * residual[i]
        curvature_sum += curvature[i]
    return residual_sum, squares, curvature_sum


@reduction
def _subtract_multiple(residual: Vector, change: float, curvature: Vector, out: Vector) -> float:
    """out = residual - change * curvature. Returns its sum."""
    result = 0.0
    for i in range(len(out)):
        out[i] = value = residual[i] - change * curvature[i]
        result += value
    return result


@routine
def _project_off_intercept(sub: Subproblem, point: Point, step: Step) -> tuple[float, bool]:
    """`project_residual` in closed form, for a lone intercept and a diagonal Hessian. v is then one number."""
    gradient, squares, curvature = _sums(point.residual, point.curvature[0])
    negligible = gradient_noise(len(point.dual), squares) / WELL_WITHIN_NOISE * sub.norm[0]
    step.base[0] = point.coef[0]
    length = 0.0
    for turn in range(PROJECTION_PASSES):
        change = 0.0 if abs(gradient) <= negligible else gradient / max(curvature, 1e-300)
        if turn == 0 or change != 0:
            gradient = _subtract_multiple(
                point.dual if turn else point.residual, change, point.curvature[0], point.dual
            )
        step.base[0] += change
        length += abs(change)
    is_short = sub.loss.quadratic or point.control.trust_projection or length <= LONGEST_CHANGE
    return length * length * curvature, is_short


@routine
def skip_projection(sub: Subproblem, point: Point, step: Step) -> None:
    """Take the residual itself for the dual point. It serves for a step and for `estimated_gap`, but proves nothing."""
    copy(point.residual, point.dual)
    copy(point.coef[: sub.n_free], step.base)


@reduction
def has_long_changes(change: Vector, weights: Vector) -> bool:
    count = 0
    for i in range(len(change)):
        count += (abs(change[i]) > LONGEST_CHANGE) & (weights[i] > 0)
    return count > 0


@routine
def long_changes_matter(sub: Subproblem, point: Point, step: Step, free: Indices) -> bool:
    """Whether undoing the long changes in `step.rows` would move any of these gradients by more than its rounding.

    If not, they are in rows that are fitted perfectly but for rounding, and the dual point is feasible without them.
    """
    curvature = point.curvature[0]
    for i in range(len(step.rows)):
        step.image[i] = step.rows[i] if abs(step.rows[i]) > LONGEST_CHANGE else 0.0
    apply_hessian(sub.loss.hessian, sub.loss, point.curvature, step.image)
    total_curvature = total(curvature)
    for j in free:
        # Rows count by their curvature, or an outlier that has none would pass for noise.
        noise = SUM_NOISE * math.sqrt(weighted_square(sub.columns, j, curvature) * total_curvature)
        if not abs(dot(sub.columns, j, step.image)) <= noise:
            return True
    return False


@routine
def _project_off(
    sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, free_factor: Factor, free: Indices
) -> tuple[float, bool]:
    """`project_residual`, off the columns of these unpenalised variables. Their last change is left in FREE_STEP."""
    skip_projection(sub, point, step)
    change = step.scratch[FREE_STEP]
    length = 0.0  # of v, in the Hessian's norm
    is_short = True
    if len(free) == 0:
        return length, is_short
    for turn in range(PROJECTION_PASSES):
        dots(sub.team, sub.columns, free, point.dual, point.gradient)
        if turn == 0:
            if not sub.loss.quadratic or free_factor.size[0] == 0:
                restart(free_factor, point.curvature)
            system = NewtonSystem(
                active=free, tied=free[:0], variables=free, lam=0.0, factored=True, most_iterations=0.0, rotated=False
            )
            update_factor(sub, sub.columns, point, step, manifold, system, free_factor, False)

        fill(change[: sub.n_free], 0.0)
        add_solution(free_factor, point.gradient, change)
        fill(step.rows, 0.0)
        combine(sub.team, sub.columns, free, change, step.rows)  # v
        must_be_short = not sub.loss.quadratic and not point.control.trust_projection
        if must_be_short and is_short and has_long_changes(step.rows, point.curvature[0]):
            is_short = not long_changes_matter(sub, point, step, free)
        apply_hessian(sub.loss.hessian, sub.loss, point.curvature, step.rows)  # Hv
        for i in range(len(step.rows)):
            point.dual[i] -= step.rows[i]

        square = 0.0
        for j in each(free):
            step.base[j] += change[j]
            square += change[j] * point.gradient[j]
        length += math.sqrt(abs(square))
    return length * length, is_short


@routine
def _first_to_meet_a_bound(sub: Subproblem, point: Point, step: Step, free: Indices) -> int:
    """The place in `free` of the variable that the last change leads to a bound first. -1 if no gradient is left."""
    dots(sub.team, sub.columns, free, point.dual, point.gradient)
    noise = gradient_noise(len(point.dual), inner(point.dual, point.dual))
    _, lower, upper = sub.penalty.limits
    change = step.scratch[FREE_STEP]
    has_gradient = False
    first = -1
    nearest = math.inf
    for place, j in enumerate(free):
        has_gradient |= abs(point.gradient[j]) > noise * sub.norm[j]
        bound = upper[j] if change[j] > 0 else lower[j]
        distance = abs((bound - point.coef[j]) / change[j])
        if distance < nearest:
            first = place
            nearest = distance
    return first if has_gradient else -1


@routine
def project_residual(
    sub: Subproblem, point: Point, step: Step, manifold: ActiveManifold, free_factor: Factor
) -> tuple[float, bool]:
    """Set `point.dual`, and put the unpenalised variables' Newton step in `step.base`.

    Returns an upper bound on v'Hv, and whether v is short enough for the loss's share of the gap to be bounded.
    """
    if sub.lone_intercept:
        return _project_off_intercept(sub, point, step)
    n_free = add_unpenalised(sub, manifold, point.coef, 0)
    while True:
        free = manifold.active[:n_free]
        result = _project_off(sub, point, step, manifold, free_factor, free)
        if not point.control.ill_conditioned or n_free < 2:
            return result
        # No projection removes the gradient along a near dependence. Left to a variable whose bound ends that
        # direction, it costs the gap only its product with the distance to that bound.
        place = _first_to_meet_a_bound(sub, point, step, free)
        if place < 0:
            return result
        n_free -= 1
        manifold.active[place] = manifold.active[n_free]


@routine
def _penalised_share(
    sub: Subproblem, point: Point, gradient: Vector, candidates: Indices, lam: float
) -> tuple[float, float]:
    penalised = candidates[sub.n_free :]
    if sub.is_grouped:
        return gap_of_norms(sub.grouped.kernels.gap, sub, point.coef, gradient, penalised, lam)
    return penalty_gap(sub.penalty.gap, sub.penalty, point.coef, gradient, penalised, lam)


@routine
def estimated_gap(sub: Subproblem, point: Point, candidates: Indices, lam: float, loss: float) -> float:
    """About what `duality_gap` would be, after `skip_projection`."""
    scale, share = _penalised_share(sub, point, point.gradient, candidates, lam)
    return share + abs(loss) * (1 - scale) ** 2


@routine
def penalty_share(
    sub: Subproblem, point: Point, gradient: Vector, candidates: Indices, lam: float
) -> tuple[float, float]:
    """The scale s that makes `gradient` dual feasible, and the share of the gap that the penalty and bounds have."""
    scale, share = _penalised_share(sub, point, gradient, candidates, lam)

    # An unpenalised variable with a gradient left could gain at most that times the distance to its bound.
    _, lower, upper = sub.penalty.limits
    for j in range(sub.n_free):
        if gradient[j] == 0:
            continue
        furthest = upper[j] if gradient[j] > 0 else lower[j]
        if point.control.trust_projection and lower[j] < point.coef[j] < upper[j]:
            furthest = 0.0
        share += abs(gradient[j] * (furthest - point.coef[j]))
    return scale, share


@routine
def loss_share(sub: Subproblem, point: Point, scale: float, loss: float, decrement: float, sharp: bool) -> float:
    dual = DualPoint(residual=point.residual, projected=point.dual, scale=scale, loss=loss, decrement=decrement)
    return loss_gap(sub.loss.gap, sub.loss, point.curvature, dual, sharp)


@routine
def duality_gap(sub: Subproblem, point: Point, candidates: Indices, lam: float, loss: float, decrement: float) -> float:
    """The sum of the two shares, as if arithmetic were exact. `rounding` adds an allowance before a gap is reported."""
    scale, gap = penalty_share(sub, point, point.gradient, candidates, lam)
    gap += loss_share(sub, point, scale, loss, decrement, False)
    return math.inf if math.isnan(gap) else max(gap, 0.0)
