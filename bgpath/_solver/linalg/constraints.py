"""Adds equality constraints to a quadratic whose Hessian has a Cholesky factor, and moves its minimum to meet them."""

from __future__ import annotations

from bgpath._common.arrays import Indices, Vector
from bgpath._solver.linalg.cholesky import Factor, add_backward, delete
from bgpath.runtime.jit import routine
from bgpath.runtime.simd import fill, padded


@routine
def pin(factor: Factor, variables: Indices, point: Vector, ends: Vector) -> None:
    """Delete some variables, and move `point` to the nearest one, in the norm of R'R, at which they equal `ends`.

    With S those variables and F the rest: point_F += H_FF^-1 H_FS (point_S - ends_S). That is the least-squares
    solution of R_F x = R_S (point_S - ends_S), and deleting S makes R_F triangular.
    """
    z = factor.right_sides[0]
    fill(z[: padded(factor.size[0])], 0.0)
    for j in variables:
        p = factor.position[j]
        excess = point[j] - ends[j]
        for i in range(p):
            z[i] += excess * factor.values[factor.origin[i] + p]
        z[p] += excess / factor.inverse_diagonal[p]
        point[j] = ends[j]
    for j in variables:
        delete(factor, j)
    add_backward(factor, point)


@routine
def tie(factor: Factor, representative: int, other: int, ratio: float, point: Vector) -> None:
    """Change variables, in the factor and in `point`, so that pinning `other` at 0 ties it to `representative`.

    The representative's column becomes x_representative + ratio * x_other. It takes the later of the two positions,
    which keeps R triangular. `other` takes the earlier one, with the column that is there, and its coefficient
    becomes whatever leaves the sum of columns times coefficients unchanged.
    """
    R = factor.values
    origin = factor.origin
    early = min(factor.position[representative], factor.position[other])
    late = max(factor.position[representative], factor.position[other])
    if factor.position[representative] == late:
        late_scale = 1.0
        early_scale = ratio
        point[other] -= ratio * point[representative]
    else:
        late_scale = ratio
        early_scale = 1.0
        tied_value = point[other] / ratio
        point[other] = point[representative] - tied_value
        point[representative] = tied_value
    for i in range(late):
        early_entry = 0.0
        if i < early:
            early_entry = R[origin[i] + early]
        elif i == early:
            early_entry = 1 / factor.inverse_diagonal[i]
        R[origin[i] + late] = late_scale * R[origin[i] + late] + early_scale * early_entry
    factor.inverse_diagonal[late] /= abs(late_scale)
    if late_scale < 0:  # negating the row keeps its diagonal positive
        for j in range(late + 1, factor.size[0]):
            R[origin[late] + j] *= -1
    factor.variable_at[late] = representative
    factor.variable_at[early] = other
    factor.position[representative] = late
    factor.position[other] = early
