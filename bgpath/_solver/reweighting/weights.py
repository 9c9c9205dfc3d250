"""The shape of MCP and SCAD, and the layout of their `PenaltyKernels`.

A variable's own lambda is lambda times its penalty factor. The penalty's slope is that up to `first_knot` times it,
falls in a straight line to zero at `gamma` times it, and stays there. The first knot is 0 for MCP, and 1 for SCAD.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bgpath.interfaces.penalty_kernels import PenaltyKernels
from bgpath.runtime.jit import inlined, routine

FIRST_KNOT, GAMMA = 2, 3  # in `parameters`, after the lasso's own two
LASSO_GAP, LASSO_SWEEP, LASSO_MANIFOLD, TAKE_ROUNDS = range(4)  # addresses, in `labels`
# The rows of `constants`.
PENALTY_FACTOR = 0  # the convex step's weights take its place in `limits.factor`
LARGEST_SIZE = 1  # the line search refuses any coefficient beyond this
# The entries of the first row of `state`, which a batch records with each solution.
(
    LAMBDA,
    STATIONARITY,  # a bound on the residual of any variable in the working set, not yet divided by lambda
    PROJECTION,  # the norm of what the dual point's projection took from the residual
    STEP_OBJECTIVE,  # the convex step's
    N_DRIFTS,  # how many lambdas so far have shown signs of separation
) = range(STATE_SIZE := 5)

# A smaller slope, as a fraction of that at zero, counts as 0. Rounding alone would carry a gradient past it.
LEAST_SLOPE = 1e-9


@routine
def rise(size: Any, first_knot: float, gamma: float) -> Any:
    """The penalty at lambda = 1. For a number, or an array in Python."""
    size = np.minimum(size, gamma)
    beyond = np.maximum(size - first_knot, 0.0)
    return size - beyond * beyond / (2 * (gamma - first_knot))


@inlined
def own_lambda(penalty: PenaltyKernels, j: int) -> float:
    return penalty.state[0, LAMBDA] * penalty.constants[PENALTY_FACTOR, j]


@inlined
def concavity(penalty: PenaltyKernels) -> float:
    """Minus the penalty's second derivative, between its knots."""
    return 1 / (penalty.parameters[GAMMA] - penalty.parameters[FIRST_KNOT])


@inlined
def weight_at(penalty: PenaltyKernels, j: int, size: float) -> float:
    """A penalised variable's weight in the convex step: the penalty's slope at this size, over lambda."""
    slope = min((penalty.parameters[GAMMA] - size / own_lambda(penalty, j)) * concavity(penalty), 1.0)
    return penalty.constants[PENALTY_FACTOR, j] * slope if slope >= LEAST_SLOPE else 0.0
