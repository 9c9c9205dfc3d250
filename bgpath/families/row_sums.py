"""What the losses share that are a weighted sum, over the rows, of one function of a row's linear predictor.

Such a family writes only that function, as an inlined routine:

    terms(data, i, eta, constants) -> (loss, slope, curvature)

It gives row i's loss, less its least value, and the first two derivatives in eta. `constants` is a tuple.
"""

from __future__ import annotations

from typing import Any

from bgpath._common.arrays import Matrix, Vector
from bgpath.interfaces.loss import LossKernels, evaluate_loss
from bgpath.runtime.jit import inlined, kernel, reduction

WEIGHT = 0  # the first row of the loss's data. The family names the others.

# Where a loss is straight, Newton's system would be singular. So a row's curvature is kept above this fraction of
# the slope of the chord from its minimum, which is its weight in iteratively reweighted least squares.
CURVATURE_FLOOR = 1e-6

MOST_LINE_STEPS = 60
LEVEL_SLOPE = 1e-3  # of the slope at the start of a line


@reduction
def sum_over_rows(terms: Any, constants: Any, data: Matrix, eta: Vector, residual: Vector, curvature: Vector) -> float:
    """The body of a kernel that answers `evaluate_loss`. Whatever `terms` gives for a row of no weight is ignored."""
    total = 0.0
    for i in range(len(eta)):
        weight = data[WEIGHT, i]
        loss, slope, bend = terms(data, i, eta[i], constants)
        residual[i] = -weight * slope if weight > 0 else 0.0
        curvature[i] = weight * bend if weight > 0 else 0.0
        total += weight * loss if weight > 0 else 0.0
    return total


@reduction
def _along(change: Vector, residual: Vector, curvature: Vector) -> tuple[float, float]:
    """The loss's first and second derivatives in the direction `change`."""
    slope = bend = 0.0
    for i in range(len(change)):
        slope -= residual[i] * change[i]
        bend += curvature[i] * change[i] * change[i]
    return slope, bend


@kernel
def exact_line_search(
    loss: LossKernels, eta: Vector, change: Vector, rise: float, trial: Vector, residual: Vector, curvature: Matrix
) -> float:
    """`line_minimum`, by Newton's method within a bracket."""
    low = length = first_slope = 0.0
    high = 1.0
    for turn in range(MOST_LINE_STEPS):
        for i in range(len(eta)):
            trial[i] = eta[i] + length * change[i]
        evaluate_loss(loss.evaluate, loss, trial, residual, curvature)
        slope, bend = _along(change, residual, curvature[0])
        slope += rise
        if turn == 0:
            first_slope = slope
        if abs(slope) <= -LEVEL_SLOPE * first_slope or not first_slope < 0:
            return length
        if slope < 0:
            low = length
        else:
            high = length
        length -= slope / bend
        if not low < length < high:
            length = (low + high) / 2 if low > 0 else high / 8
    return low


@inlined
def cost_of_shrinking(shrinkage: float, product: float) -> float:
    """What the penalty's share of the gap can gain when a dual point u is multiplied by `shrinkage`, from 0 to 1.

    A loss whose slope is bounded may need that, to bring u within the domain of its conjugate. The penalty's share is
    lambda f(w) + lambda f*(X'u / lambda) - u . Xw, in which f* can only fall. `product` is u . Xw.
    """
    return (1 - shrinkage) * max(product, 0.0)
