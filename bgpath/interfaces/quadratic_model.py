"""The quadratic model of the loss that a penalty's sweep descends, and the moves that a sweep can make on it.

Around a point w0, with residual r, row weights V and columns X, the model is

    -r'X (w - w0) + (w - w0)' X'VX (w - w0) / 2.

This is the weighted least-squares problem of glmnet's inner loop (Friedman, Hastie and Tibshirani, 2010,
J. Stat. Softw. 33(1)). Throughout bgpath, "gradient" means X'r, which is the negative gradient of the loss.
"""

from __future__ import annotations

from typing import NamedTuple

from bgpath._common.arrays import Indices, Vector
from bgpath.designs.column_lists import combine
from bgpath.designs.columns import Columns, add_weighted, dot
from bgpath.runtime.jit import inlined, reduction
from bgpath.runtime.simd import add_product, fill


class QuadraticModel(NamedTuple):
    columns: Columns
    coef: Vector  # moved by the sweep
    residual: Vector  # kept in step with `coef`
    weights: Vector  # V: the loss's curvature in each row, or an upper bound on it
    diagonal: Vector  # of X'VX, for the candidates
    gradient: Vector  # of the candidates, before the sweep
    duplicate_of: Indices  # the variable whose column each repeats, or itself
    image: Vector  # scratch, by row


@inlined
def current_gradient(model: QuadraticModel, j: int) -> float:
    """x_j'r, with every move so far."""
    return dot(model.columns, j, model.residual)


@inlined
def set_coef(model: QuadraticModel, j: int, new: float) -> float:
    """Move one coefficient. If that minimises the objective along it, this returns a lower bound on the decrease."""
    change = new - model.coef[j]
    if change != 0:
        model.coef[j] = new + 0.0  # the sum turns -0 into 0
        add_weighted(model.columns, j, -change, model.weights, model.residual)
    return model.diagonal[j] * change * change / 2


@reduction
def curvature_of_sum(model: QuadraticModel, variables: Indices, direction: Vector) -> float:
    """d'X'VXd for a direction d in some variables. It leaves Xd in `image`, for `move_residual`."""
    image = model.image
    weights = model.weights
    fill(image, 0.0)
    combine(model.columns, variables, direction, image)
    total = 0.0
    for i in range(len(image)):
        total += weights[i] * image[i] * image[i]
    return total


@inlined
def move_residual(model: QuadraticModel, distance: float) -> None:
    """Keep the residual in step with a move along the latest direction. The caller moves the coefficients."""
    add_product(model.residual, model.weights, 0, model.image, 0, -distance, len(model.image))
