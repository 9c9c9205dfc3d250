"""Builds what the kernels are handed for one working set: its data, the methods that suit it, and its scratch."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._solver.basis.basis import Basis
from bgpath._solver.column_cache import HASH, NORM, ColumnCache
from bgpath._solver.linalg import quantized
from bgpath._solver.linalg.parallel_ops import MIN_WORK_PER_PART, SPARSE_VALUE_COST, ThreadTeam, resized_team
from bgpath._solver.linalg.quantized_store import QuantizedStore
from bgpath._solver.problem import Problem
from bgpath._solver.subproblem import linkage, tied_columns
from bgpath._solver.subproblem.approximate import NO_REFERENCE, reference_at_zero
from bgpath._solver.subproblem.conjugate_gradients import iterate_to_target, solve_for_target
from bgpath._solver.subproblem.cost_model import MAX_FACTOR, MAX_UNSTEADY_FACTOR, MOST_DEFLATED_OUTPUTS
from bgpath._solver.subproblem.deflation import NO_RADIAL_SPACE, radial_space
from bgpath._solver.subproblem.factoring import entries_by_products, rotated_entries
from bgpath._solver.subproblem.grouped.binding import UNGROUPED, bind_to_norms
from bgpath._solver.subproblem.proximal_gradient import FEWEST_MOVABLE, NO_PROXIMAL_SPACE, proximal_space
from bgpath._solver.subproblem.rounding import add_allowance, cancelled_terms, gap_with_allowance
from bgpath._solver.subproblem.solve import solve_one, take_rounds
from bgpath._solver.subproblem.state import SCRATCH_ROWS, UNIT_VECTOR, Magnitudes, SolverKernels, Step, Subproblem
from bgpath.designs.columns import Columns, total_length
from bgpath.interfaces.penalty_kernels import ActiveManifold, PenaltyKernels
from bgpath.runtime.jit import address
from bgpath.runtime.simd import LINE, padded
from bgpath.runtime.thread_team import MAX_PARTS

QUICK_WORK = 1 << 18  # stored values that a kernel gets through too soon for Ctrl-C to matter
WORTH_QUANTIZING = 1 << 17  # stored values: 1 MB, which no longer fits a core's own cache
LEAST_FILL = 0.55  # of all pairs of a column and an output, that must be variables for low-precision products to pay


class Workspace(NamedTuple):
    sub: Subproblem
    step: Step
    manifold: ActiveManifold
    is_quick: bool  # whether a few hundred rounds take no time to speak of


class Lasting(NamedTuple):
    """What outlives any one set of variables."""

    team: ThreadTeam  # of one thread
    penalty_state: Matrix
    mean_of_y: float  # see `Magnitudes`
    quantized_store: QuantizedStore
    curvature: Matrix  # see `Point`
    rows: Vector  # scratch, by row
    image: Vector  # the same


def _step(size: int, lasting: Lasting, is_grouped: bool) -> Step:
    points = np.zeros((6, size))  # indexed, as unpacking an array takes twice as long
    lists = np.empty((3, size + 1), np.int64)
    scratch = np.empty((SCRATCH_ROWS, size))
    scratch[UNIT_VECTOR] = 0
    return Step(
        base=points[0],
        swept=points[1],
        origin=points[2 if is_grouped else 1],
        target=points[3],
        trial=points[4],
        weight=points[5],
        candidates=lists[0],
        listed=lists[1],
        partner=lists[2],
        flags=np.zeros(padded(size, LINE), bool),
        scratch=scratch,
        rows=lasting.rows,
        image=lasting.image,
    )


def empty_manifold(size: int) -> ActiveManifold:
    """With room for this many variables."""
    lists = np.empty((3, size + 1), np.int64)
    reals = np.zeros((5, size))
    return ActiveManifold(
        active=lists[0],
        tied=lists[1],
        representative=lists[2],
        ratio=reals[0],
        slope=reals[1],
        curvature=reals[2],
        lower=reals[3],
        upper=reals[4],
    )


def team_for(work: int, threads: int, alone: ThreadTeam, n_rows: int) -> ThreadTeam:
    """Threads spin while they wait, so each must have several shares of the work to justify it."""
    size = min(threads, MAX_PARTS, work // (4 * MIN_WORK_PER_PART))
    if size <= 1:
        return alone
    return resized_team(alone, threads=size, n_rows=n_rows)


def _kernels(penalty: PenaltyKernels, is_grouped: bool, factor_suffices: bool, has_links: bool) -> SolverKernels:
    """Only those that the problem may need, so that no other is compiled."""
    sums_ties = penalty.has_ties and not is_grouped
    return SolverKernels(
        take_rounds=penalty.hooks.solve_one or address(solve_one, take_rounds),
        add_allowance=address(gap_with_allowance, add_allowance),
        conjugate_gradients=0 if factor_suffices else address(iterate_to_target, solve_for_target),
        links=address(linkage.precondition_by_links, linkage.solve_with_links) if has_links else 0,
        rotated_entries=address(rotated_entries, entries_by_products) if is_grouped else 0,
        sum_tied_columns=address(tied_columns.sum_tied_columns, tied_columns.sum_tied) if sums_ties else 0,
    )


def _magnitudes(problem: Problem, basis: Basis, columns: Columns, features: Indices, lasting: Lasting) -> Magnitudes:
    return Magnitudes(
        summands=basis.summands or columns,
        column=features,
        centre=basis.centre,
        spread=problem.spread,
        inv_scale=problem.scaling.inv_scale,
        cancelled=cancelled_terms(problem, features),
        mean_of_y=lasting.mean_of_y,
        n_rows=problem.n_counted,
        tol=problem.tol,
    )


def build_workspace(
    problem: Problem,
    variables: Indices,
    coef: Vector,
    cache: ColumnCache,
    basis: Basis,
    n_free: int,
    lasting: Lasting,
    ill_conditioned: bool,
) -> Workspace:
    """For some variables, whose columns are in `cache`. The first `n_free` are unpenalised."""
    response = problem.response
    size = len(variables)
    outputs, features = problem.split(variables)
    limits = basis.limits(features)
    is_grouped = problem.grouped
    if is_grouped:
        penalty, grouped = bind_to_norms(problem.penalty, features, limits, n_free, problem.n_outputs)
    else:
        penalty = problem.penalty.bind(features, outputs, limits)
        grouped = UNGROUPED
    penalty = penalty._replace(state=lasting.penalty_state)

    duplicate_of = np.arange(size)
    if problem.penalty.one_copy_suffices and not is_grouped:
        cache.find_copies(n_free, penalty.threshold, coef, variables, duplicate_of)

    columns = cache.columns
    is_sparse = problem.design.has_row_numbers or columns.packed.dot != 0  # a packed word costs about as much
    stored = total_length(columns)
    work = stored * (SPARSE_VALUE_COST if is_sparse else 1) + len(lasting.rows)
    team = team_for(work, problem.threads, lasting.team, len(lasting.rows))

    # While a factor stays exact, conjugate gradients have nothing to do, unless it is to tell near copies apart.
    factor_lasts = response.loss.quadratic and penalty.piecewise_linear and not penalty.has_ties
    may_have_near_copies = n_free > 1 and ill_conditioned
    factor_suffices = factor_lasts and not is_sparse and size <= MAX_FACTOR and not may_have_near_copies
    is_dense = stored == size * columns.height
    sums_ties = penalty.has_ties and not is_grouped
    n_slots = size if sums_ties else columns.n_stored
    rounded = quantized.UNUSED
    is_well_filled = size >= LEAST_FILL * n_slots * problem.n_outputs
    # Bounds keep unpenalised near copies from being orthogonalised, and int16 cannot tell them apart.
    needs_all_digits = factor_lasts or (len(problem.free) > 1 and basis.has_bounds)
    if is_dense and stored > WORTH_QUANTIZING and is_well_filled and not needs_all_digits:
        if sums_ties:
            rounded = quantized.allocate(outputs, columns.height, problem.n_outputs, team.size)
        else:
            rounded = lasting.quantized_store.columns_of(
                columns, features, outputs, problem.n_outputs, n_free, problem.threads
            )
    radial = NO_RADIAL_SPACE
    outputs_suit = problem.n_outputs <= (MOST_DEFLATED_OUTPUTS if is_grouped else 1)
    if is_dense and outputs_suit and not needs_all_digits and len(penalty.radial_blocks) > MAX_UNSTEADY_FACTOR:
        radial = radial_space(penalty.radial_blocks, n_free, lasting.curvature, team.size)
    proximal = NO_PROXIMAL_SPACE
    if penalty.hooks.proximal_map and problem.n_outputs == 1 and not problem.bounded and size > FEWEST_MOVABLE:
        own = quantized.UNUSED
        if is_dense:
            own = lasting.quantized_store.columns_of(columns, features, outputs, 1, n_free, problem.threads)
        proximal = proximal_space(columns, own)
    has_links = columns.packed.dot != 0 and not is_grouped and not penalty.hooks.precondition
    sub = Subproblem(
        loss=response.loss,
        penalty=penalty,
        offset=response.offset.ravel(),
        columns=columns,
        norm=cache.facts[NORM],
        column_hash=cache.facts[HASH],
        duplicate_of=duplicate_of,
        first_of_feature=cache.owners() if response.shift_invariant and not is_grouped else duplicate_of[:0],
        in_column_order=variables.argsort() if has_links else variables[:0],
        magnitudes=_magnitudes(problem, basis, columns, features, lasting),
        n_outputs=problem.n_outputs,
        n_free=n_free,
        lone_intercept=n_free == 1 and not len(problem.free) and response.loss.diagonal,
        n_shift_invariant=len(problem.free) if response.shift_invariant else 0,
        is_grouped=is_grouped,
        grouped=grouped,
        active_columns=tied_columns.allocate(columns) if sums_ties else columns,
        quantized=rounded,
        reference=reference_at_zero(size, response.offset.ravel())
        if len(rounded.codes) and not sums_ties
        else NO_REFERENCE,
        radial=radial,
        team=team,
        proximal=proximal,
        kernels=_kernels(penalty, is_grouped, factor_suffices, has_links),
    )
    step = _step(size, lasting, is_grouped)
    return Workspace(sub=sub, step=step, manifold=empty_manifold(size), is_quick=work < QUICK_WORK)
