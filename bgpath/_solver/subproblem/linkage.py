"""A preconditioner for packed columns, whose strong correlations are between neighbours, as linked variants' are.

Each active variable is regressed on one of the eight before it in X: the one that it is most correlated with. What is
left of the columns is taken to be orthogonal. So H^-1 is about L' D^-1 L, where L has ones on its diagonal and each
negated slope below it, and D has the curvatures that are left. This is a factorised sparse approximate inverse
(Kolotilina and Yeremin, 1993, SIAM J. Matrix Anal. Appl. 14, 45). It is positive definite whatever the slopes are, so
the correlations can come from a few of the rows, and finding them all costs less than one iteration.
"""

from __future__ import annotations

import math

from bgpath._common.arrays import Vector
from bgpath._solver.subproblem.state import (
    INVERSE_DIAGONAL,
    LINK_SLOPE,
    PENALTY_DIAGONAL,
    RESIDUAL,
    SAMPLE_NORM,
    Point,
    Step,
    Subproblem,
)
from bgpath.designs.columns import length
from bgpath.designs.packed_columns import take_eight
from bgpath.runtime.jit import kernel, routine, virtual
from bgpath.runtime.simd import fill, padded, total
from bgpath.runtime.two_bit import SQUARES, VALUES, add_packed, dot_packed

# The rows that correlations are taken over: one in so many, within these limits.
SAMPLED_SHARE = 8
FEWEST_SAMPLED, MOST_SAMPLED = 512, 4096
NOISE = 4.0  # standard errors, which a correlation must exceed to be used
# Two columns that are equal in the sample may differ elsewhere. So a correlation is multiplied by this, or by
# c / (c + 1) for a rare variant with c carriers in the sample.
SHRINKAGE = 0.995


@routine
def _find_links(sub: Subproblem, point: Point, step: Step) -> None:
    """Set each variable's `step.partner` and LINK_SLOPE, and turn INVERSE_DIAGONAL into D^-1."""
    columns = sub.active_columns
    inverse = step.scratch[INVERSE_DIAGONAL]
    norm = step.scratch[SAMPLE_NORM]
    n_rows = min(padded(min(max(columns.height // SAMPLED_SHARE, FEWEST_SAMPLED), MOST_SAMPLED)), columns.height)
    earlier = (-1, -1, -1, -1, -1, -1, -1, -1)
    mean_weight = 0.0
    for j in sub.in_column_order:
        step.partner[j] = j
        step.scratch[LINK_SLOPE, j] = 0.0
        if not inverse[j] > 0 or length(columns, j) == columns.height:
            continue
        row = columns.first_row[j]
        start = (columns.start[j],)
        norm[j] = math.sqrt(dot_packed(point.curvature, (row,), columns.values, start, SQUARES, 0, n_rows)[0])
        if not norm[j] > 0:
            continue
        if earlier[0] < 0 or columns.first_row[earlier[0]] != row:
            earlier = (j, j, j, j, j, j, j, j)
            mean_weight = total(point.curvature[0, row : row + n_rows]) / n_rows
            continue

        fill(step.image[:n_rows], 0.0)
        add_packed(step.image, point.curvature[0, row:], columns.values, start, (1 / norm[j],), 0, n_rows)
        products = dot_packed(step.image, (0,), columns.values, take_eight(columns.start, earlier), VALUES, 0, n_rows)
        strongest = NOISE / math.sqrt(n_rows)
        for k in range(len(earlier)):
            if abs(products[k]) > abs(strongest) * norm[earlier[k]]:
                strongest = products[k] / norm[earlier[k]]
                step.partner[j] = earlier[k]
        earlier = (j,) + earlier[:7]  # noqa: RUF005

        partner = step.partner[j]
        if partner != j:
            squares = columns.values[start[0] + SQUARES :]
            carrier_square = max(squares[0], squares[1], squares[2], squares[3]) / 4  # the largest is for two copies
            n_carriers = norm[j] ** 2 / (mean_weight * carrier_square)
            correlation = strongest * min(SHRINKAGE, 1 - 1 / (n_carriers + 1))
            entry = correlation * math.sqrt(step.weight[j] * step.weight[partner])  # of the Hessian
            slope = entry / (step.weight[partner] + step.scratch[PENALTY_DIAGONAL, partner])
            step.scratch[LINK_SLOPE, j] = slope
            inverse[j] = 1 / (1 / inverse[j] - slope * entry)


@virtual
def precondition_by_links(at: int, sub: Subproblem, point: Point, step: Step, first: bool, out: Vector) -> None:
    """out = L' D^-1 L RESIDUAL. A system's `first` call finds L and D, from the diagonal preconditioner."""
    raise NotImplementedError


@kernel
def solve_with_links(sub: Subproblem, point: Point, step: Step, first: bool, out: Vector) -> None:
    if first:
        _find_links(sub, point, step)
    residual = step.scratch[RESIDUAL]
    fill(out, 0.0)
    for j in range(len(out)):
        partner = step.partner[j]
        slope = step.scratch[LINK_SLOPE, j]
        own = step.scratch[INVERSE_DIAGONAL, j] * (residual[j] - slope * residual[partner])
        out[j] += own
        out[partner] -= slope * own
