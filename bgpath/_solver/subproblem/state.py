"""The structs that the working set's kernels read and write. Python owns every array in them."""

from __future__ import annotations

import math
from typing import NamedTuple

from bgpath._common.arrays import Flags, IndexMatrix, Indices, Matrix, Vector
from bgpath._solver.linalg.cholesky import Factor
from bgpath._solver.linalg.parallel_ops import ThreadTeam
from bgpath._solver.linalg.quantized import QuantizedColumns
from bgpath.designs.columns import Columns
from bgpath.interfaces.loss import LossKernels
from bgpath.interfaces.penalty_kernels import PenaltyKernels
from bgpath.runtime.structs import by_reference, mutable


@mutable
class Control:
    """The numbers and flags that pass between Python and the kernels, and last along the path."""

    # Options, which Python sets.
    null_objective: float = math.inf  # no warm start may be worse
    max_support: float = math.inf  # a batch ends at a solution with more non-zero penalised coefficients
    evaluate_only: bool = False  # measure the gap at the current point, without moving
    trust_projection: bool = False  # accept a projection of any length, though the gap then proves nothing
    watch_pivots: bool = False  # return if the unpenalised columns prove nearly dependent
    orthogonal_columns: bool = False  # the Hessian's diagonal preconditions about as well as a factor would
    round_limit: float = math.inf  # return once `n_rounds` is past this
    interrupted: bool = False  # return at once; any thread may set this
    deflation_kernel: int = 0  # its address, once it has been wanted. Until then it need not be compiled.

    # Why a kernel has returned early. Python answers, clears the field, and calls it again.
    wanted_capacity: int = 0  # of the Cholesky factor
    found_small_pivot: bool = False
    wants_deflation: bool = False

    # What the kernels remember.
    last_lambda: float = 0.0  # of `Point.last`; 0 if there is none
    previous_lambda: float = 0.0  # of `Point.previous`
    last_objective: float = 0.0  # at `Point.last` and its own lambda
    damping: float = 0.0  # what the first round of the last lambda needed
    excess_iterations: float = 0.0  # of conjugate gradients, which a fresh factor would have saved
    contraction: float = 1.0  # what one of their iterations with the old factor last left of the residual
    step_length: float = 1.0  # of their last iteration
    diagonal_iterations: float = 0.0  # a running mean of how many a system takes with only a diagonal preconditioner
    deflated_iterations: float = 0.0  # since the factor of `RadialSpace` was new
    mean_deflated_iterations: float = 0.0  # for one system
    provisional_failures: float = 0.0  # a score of the lambdas whose provisional rounds did not get near the goal
    has_small_pivots: bool = False  # they have been slow even with a factor, as they are among near copies
    eta_is_approximate: bool = False  # and so are the loss and the residual
    ill_conditioned: bool = False  # conjugate gradients have proved too slow without a factor
    # The same for `proximal_gradient`. Each is 0 until it is known.
    began_with_descent: bool = False  # whether the last lambda did
    proximal_step: float = 0.0  # the length of its last step
    proximal_error: float = 0.0  # the norm of the KKT errors that it last left
    gap_per_error: float = 0.0

    # Counters.
    n_rounds: int = 0
    n_iterations: int = 0


@by_reference
class Magnitudes(NamedTuple):
    """The sizes of the numbers that a user adds up to get eta. Rounding errors are fractions of them."""

    summands: Columns  # for each unpenalised variable, its column, or the total size of those that it combines
    column: Indices  # by variable: its column of X, or -1
    centre: Vector  # this and the next two are by column of X
    spread: Vector
    inv_scale: Vector
    cancelled: Vector  # by variable, if groups are orthonormalised: the size of the terms that its column is the sum of
    mean_of_y: float  # as much of it as a recheck may leave in
    n_rows: int  # that have weight
    tol: float  # the user's, as a fraction of the null objective


@by_reference
class ProximalSpace(NamedTuple):
    """What `proximal_gradient` works with."""

    descend: int  # the address of its kernel; 0 if it does not suit the problem
    quantized: QuantizedColumns  # a low-precision copy of the variables' own columns
    by_variable: Matrix


class SolverKernels(NamedTuple):
    """The addresses of parts of the solver. Each is compiled once, and only for a problem that needs it."""

    take_rounds: int
    add_allowance: int
    conjugate_gradients: int  # 0 if an exact Cholesky factor always serves
    links: int  # 0 unless `linkage` suits the problem
    rotated_entries: int  # 0 unless outputs are grouped
    sum_tied_columns: int  # 0 unless ties are solved for by summing their columns


class GroupedKernels(NamedTuple):
    """The same for the package `grouped`. They are all 0 unless the penalty acts on each feature's norm."""

    value: int = 0
    gap: int = 0
    flag_candidates: int = 0
    extrapolate: int = 0
    sweep: int = 0
    enter_coordinates: int = 0
    leave_coordinates: int = 0
    expand: int = 0
    project: int = 0


@by_reference
class GroupedOutputs(NamedTuple):
    """What the package `grouped` works with."""

    kernels: GroupedKernels
    separable: bool  # whether f is
    reals: Matrix  # rows by variable
    lists: IndexMatrix
    identity: Columns  # a unit column for each variable


@by_reference
class RadialSpace(NamedTuple):
    """What `deflation` works with."""

    block: Indices  # by variable; empty if it does not suit the problem
    columns: QuantizedColumns  # one for each block
    factor: Factor  # its variables are the blocks
    by_variable: Matrix
    by_block: Matrix
    lists: IndexMatrix


@by_reference
class Reference(NamedTuple):
    """What `approximate` works with."""

    eta: int  # the addresses of its kernels; 0 if they do not suit the problem
    gradient: int
    update: int
    by_variable: Matrix
    by_row: Matrix
    n_lambdas: Indices  # one number: how many have begun on this working set


@by_reference
class Subproblem(NamedTuple):
    """The problem restricted to the working set. Its unpenalised variables come first."""

    loss: LossKernels
    penalty: PenaltyKernels
    offset: Vector
    columns: Columns
    norm: Vector  # of each column
    column_hash: Vector  # an arbitrary number for each column, to tell sets of them apart
    duplicate_of: Indices
    first_of_feature: Indices  # by variable; empty unless only differences between ungrouped outputs matter
    in_column_order: Indices  # the variables, by output and then by column of X; empty unless `linkage` needs them
    magnitudes: Magnitudes
    n_outputs: int
    n_free: int  # the unpenalised variables
    lone_intercept: bool  # whether that is the only one, and the loss has a diagonal Hessian
    # If only differences between outputs matter, the number of unpenalised columns; else 0. Their variables end the
    # unpenalised ones, output by output.
    n_shift_invariant: int
    is_grouped: bool
    grouped: GroupedOutputs
    active_columns: Columns  # of the latest manifold's coordinates: `columns` itself, unless tied ones are summed
    quantized: QuantizedColumns  # a low-precision copy of `active_columns`
    reference: Reference
    radial: RadialSpace
    team: ThreadTeam
    proximal: ProximalSpace
    kernels: SolverKernels


@by_reference
class Point(NamedTuple):
    """The current iterate, and what is known there."""

    # By variable.
    coef: Vector
    last: Vector  # the latest solution
    previous: Vector  # and the one before it
    gradient: Vector  # X' dual; up to date for the candidates
    gradient_bound: Vector  # at least |X' dual_when_bounded|, for every variable
    diagonal: Vector  # of the loss's Hessian; negative until computed
    # By row.
    eta: Vector
    residual: Vector  # -L'(eta)
    dual: Vector  # the residual, projected off the unpenalised columns
    dual_when_bounded: Vector  # dual / lambda, when `gradient_bound` was last brought up to date
    curvature: Matrix  # see `evaluate_loss`
    control: Control


class NewtonSystem(NamedTuple):
    """The variables that one Newton step is taken in, and how it is solved for."""

    active: Indices
    tied: Indices
    variables: Indices  # whose `active_columns` make up the coordinates: the active ones, unless `rotated`
    lam: float
    factored: bool  # whether a Cholesky factor is in use
    most_iterations: float  # of conjugate gradients
    rotated: bool  # whether the coordinates are those of `grouped.coordinates`


# The rows of `Step.scratch`. None is in use for two things at once.
(
    RIGHT_SIDE,  # of Newton's linear system
    SOLUTION,  # conjugate gradients
    RESIDUAL,
    PRECONDITIONED,
    PRECONDITIONED_PRODUCT,
    SEARCH,
    PRODUCT,
    INVERSE_DIAGONAL,
    PENALTY_DIAGONAL,
    LINK_SLOPE,  # their preconditioner for packed columns
    SAMPLE_NORM,
    TIE_HASH,  # the Cholesky factor
    UNIT_VECTOR,
    HESSIAN_ROW,
    EDGE,  # the active-set step
    EDGE_FRACTION,
    COLLISION_FRACTION,
    COLLISION_RATIO,
    DIFFERENCE,  # approximate products
    GRADIENT_ERROR,
    FREE_STEP,  # the duality gap
    WORST_BOUND,  # the allowance for rounding
    WORST_GRADIENT,
    FREE_PRODUCTS,
    FREE_SOLUTION,
) = range(SCRATCH_ROWS := 25)


@by_reference
class Step(NamedTuple):
    """One round's points, by variable, in the order in which they are found."""

    base: Vector  # where `Point.gradient` holds, so where Newton's model is expanded
    swept: Vector  # after the sweep
    origin: Vector  # `swept` in the manifold's coordinates: the same array, unless outputs are grouped
    target: Vector  # of Newton's method, in those coordinates
    trial: Vector  # of the active-set step, and then of the line search
    weight: Vector  # the loss's curvature along each active variable, with those tied to it
    candidates: Indices
    # Scratch.
    listed: Indices
    partner: Indices
    flags: Flags  # by variable, padded with False to whole cache lines
    scratch: Matrix
    rows: Vector  # by row
    image: Vector  # by row


@by_reference
class SolutionBatch(NamedTuple):
    """Solutions for consecutive lambdas, one to a row."""

    lambdas: Vector
    tolerances: Vector  # absolute, like the gaps
    coef: Matrix
    gradient_bound: Matrix  # at least |gradient| / lambda
    duals: Matrix  # dual / lambda
    loss: Vector
    gap: Vector  # over the working set
    penalty: Vector  # f(w) - f(0)
    state: Matrix  # the penalty's, flattened
    eta: Matrix
