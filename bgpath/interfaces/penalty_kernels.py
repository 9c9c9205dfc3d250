"""The compiled part of a penalty: what the solver asks of it on the working set.

A variable is one coefficient in the working set. It is a candidate if it is non-zero, or if its gradient may be above
lambda times its threshold. Kernels are given the penalised candidates, in ascending order. Every other penalised
variable is zero and satisfies the KKT conditions.

Four kernels are required: `penalty_value`, `penalty_gap`, `penalty_sweep` and `penalty_manifold`. The gap must be
rigorous, the sweep makes the solver converge, and the manifold only makes it fast. A penalty that is not separable can
also take over parts of the Newton step, through `NewtonHooks`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import IndexMatrix, Indices, Matrix, Vector
from bgpath.interfaces.quadratic_model import QuadraticModel
from bgpath.runtime.jit import virtual
from bgpath.runtime.structs import by_reference

# A gradient must pass its threshold by this fraction to count, or rounding would let in coefficients of 1e-16.
KKT_MARGIN = 1e-12
# A block has settled, and is left to Newton's method, if a sweep would change its norm by less than this fraction.
SETTLED = 0.03


class Limits(NamedTuple):
    """Each variable's penalty factor and bounds, in the solver's units. An unpenalised one has factor 0."""

    factor: Vector
    lower: Vector
    upper: Vector


class NewtonHooks(NamedTuple):
    """The addresses of a penalty's optional kernels. 0 means that it has no need of one."""

    coupling_product: int = 0  # these three go together
    coupling_entries: int = 0
    precondition: int = 0
    collisions: int = 0
    retract: int = 0
    list_movable: int = 0  # these two go together. See `subproblem.proximal_gradient`.
    proximal_map: int = 0
    refine_target: int = 0  # declared in `_solver.subproblem.active_set`, as it needs the solver's linear system
    solve_one: int = 0  # declared in `_solver.subproblem.solve`. A concave penalty takes the rounds through this.


@by_reference
class PenaltyKernels(NamedTuple):
    """A penalty bound to the variables of one working set.

    Each output is penalised apart. Grouped outputs appear here as one output of norms: see `subproblem.grouped`.
    """

    # The addresses of the four required kernels, from `runtime.jit.address`.
    value: int
    gap: int
    sweep: int
    manifold: int
    limits: Limits
    threshold: Vector  # a zero variable stays zero while |gradient| <= lambda * threshold
    hooks: NewtonHooks = NewtonHooks()

    # What the solver may assume when it chooses how to take a step.
    piecewise_linear: bool = False  # f has no curvature on any manifold
    needs_full_sweeps: bool = False  # Newton's method cannot be left to move the non-zero variables alone
    has_ties: bool = False  # a manifold may list tied variables
    unsteady_hessian: bool = False  # f's Hessian changes so fast that no Cholesky factor of it outlasts a round
    # By variable, if f is a sum of norms of small blocks: the number of its block, from 0. See `subproblem.deflation`.
    radial_blocks: Indices = np.empty(0, np.int64)

    # The penalty's own, which the solver never reads.
    parameters: Vector = np.empty(0)
    constants: Matrix = np.empty((0, 0))
    labels: Indices = np.empty(0, np.int64)  # by variable
    function: int = 0  # the address of a further kernel
    reals: Matrix = np.empty((0, 0))  # scratch, which lasts as long as the working set is unchanged
    lists: IndexMatrix = np.empty((0, 0), np.int64)  # the same
    # A row for each output. The solver starts it at `Penalty.initial_state`, and keeps it along the whole path.
    state: Matrix = np.empty((0, 0))


@by_reference
class ActiveManifold(NamedTuple):
    """The points around w on which f is smooth (Lewis, 2002, SIAM J. Optim. 13, 702).

    For the lasso, these are the points with the same signs as w. The active variables are its coordinates. Tied
    variables keep a fixed ratio to an active one, whose derivatives and bounds then cover them too.
    """

    active: Indices  # a list
    tied: Indices  # a list
    representative: Indices  # by tied variable: the active one that it moves with
    ratio: Vector  # by tied variable: its coefficient over its representative's
    slope: Vector  # by active variable: the derivative of f
    curvature: Vector  # by active variable: the diagonal part of f's Hessian; see `coupling_product` for the rest
    lower: Vector  # by active variable: where the manifold ends, at a kink or a bound
    upper: Vector


class Collisions(NamedTuple):
    """Where active variables become tied on the way to Newton's target. All three are indexed by variable."""

    fraction: Vector  # of the way; infinite if the variable meets no other
    partner: Indices  # the variable that it meets, which comes earlier in the list of active ones
    ratio: Vector  # its coefficient over its partner's, once they have met


@virtual
def penalty_value(at: int, penalty: PenaltyKernels, coef: Vector, candidates: Indices) -> float:
    """f(|coef|) - f(0)."""
    raise NotImplementedError


@virtual
def penalty_gap(
    at: int, penalty: PenaltyKernels, coef: Vector, gradient: Vector, candidates: Indices, lam: float
) -> tuple[float, float]:
    """A scale s <= 1 that makes s * gradient dual feasible, and the penalty's share of the duality gap there.

    The share is lam f(w) + lam f*(s g / lam) - s g . w, or an upper bound on it. Here f(0) counts as 0, f includes the
    bounds on w, and f* is its convex conjugate.
    """
    raise NotImplementedError


@virtual
def penalty_sweep(
    at: int, penalty: PenaltyKernels, model: QuadraticModel, candidates: Indices, lam: float, full_sweep: bool
) -> float:
    """Descend model + lam f from any point but its minimum, and return a lower bound on the decrease.

    Unless `full_sweep`, it need only move what Newton's method cannot: the variables at a kink or a bound.
    With an `unsteady_hessian`, it may also move any others that have not settled.
    """
    raise NotImplementedError


@virtual
def penalty_manifold(
    at: int, penalty: PenaltyKernels, coef: Vector, candidates: Indices, strict: bool, manifold: ActiveManifold
) -> tuple[int, int, bool]:
    """Describe the manifold that `coef` lies on. Returns its numbers of active and of tied variables, and a flag.

    Unless `strict`, the manifold may reach across slight kinks, where f's slope jumps so little that Newton's step can
    usually ignore it. The flag says whether it does. SLOPE has them where a cluster passes one that a bound holds.
    """
    raise NotImplementedError


# The hooks speak of the manifold that was last described. Their `active` list ends with any unpenalised variables.


@virtual
def coupling_product(
    at: int, penalty: PenaltyKernels, active: Indices, lam: float, vector: Vector, out: Vector
) -> None:
    """Add lam C `vector` to `out`, where f's Hessian is diag(manifold.curvature) + C."""
    raise NotImplementedError


@virtual
def coupling_entries(at: int, penalty: PenaltyKernels, lam: float, i: int, others: Indices, out: Vector) -> None:
    """Add lam C[i, others[p]] to out[p]."""
    raise NotImplementedError


@virtual
def precondition(
    at: int, penalty: PenaltyKernels, active: Indices, lam: float, inverse_diagonal: Vector, first: bool, out: Vector
) -> None:
    """Turn `out` from D^-1 b into (D + lam C)^-1 b, or nearly, for a diagonal D. `first` says that D is new."""
    raise NotImplementedError


@virtual
def find_collisions(
    at: int, penalty: PenaltyKernels, active: Indices, position: Indices, start: Vector, target: Vector, out: Collisions
) -> None:
    """Fill in `out` for the straight line from `start` to `target`. A variable at `position` -1 no longer moves."""
    raise NotImplementedError


@virtual
def retract(at: int, penalty: PenaltyKernels, active: Indices, lam: float, weights: Vector, coef: Vector) -> None:
    """Bring `coef` back to the manifold by a small move: undo any kink that it has crossed within the bounds.

    `weights` are the loss's curvatures along the variables.
    """
    raise NotImplementedError


# These two hooks serve one output with no bounds. The penalty's manifold must list its largest variables first.


@virtual
def list_movable(
    at: int, penalty: PenaltyKernels, coef: Vector, gradient: Vector, candidates: Indices, lam: float, out: Indices
) -> int:
    """List and count the candidates that are non-zero or near to entering. The next proximal maps act on these."""
    raise NotImplementedError


@virtual
def proximal_map(
    at: int, penalty: PenaltyKernels, count: int, weight: float, coef: Vector, direction: Vector, image: Vector
) -> int:
    """Move the `count` movable variables to the w that minimises weight * f(w) + |factor * (w - coef)|^2 / 2.

    The other penalised variables are zero in both `coef` and `direction`. It sets `image` to the map's derivative times
    `direction`, and returns the dimension of the manifold at w.
    """
    raise NotImplementedError
