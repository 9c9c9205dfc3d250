"""Sets up the kernels of this package, and the penalty's, for one working set."""

from __future__ import annotations

import numpy as np

from bgpath._common.arrays import Indices
from bgpath._solver.subproblem.grouped import coordinates, norms, sweep
from bgpath._solver.subproblem.state import GroupedKernels, GroupedOutputs
from bgpath.designs.columns import Columns, consecutive_columns
from bgpath.interfaces.penalty import Penalty
from bgpath.interfaces.penalty_kernels import Limits, PenaltyKernels
from bgpath.runtime.jit import address
from bgpath.runtime.simd import aligned, padded


def _identity(size: int, height: int) -> Columns:
    return consecutive_columns(
        values=np.ones(size), rows=np.arange(size, dtype=np.uint32), start=np.arange(size + 1), height=height
    )


UNGROUPED = GroupedOutputs(
    kernels=GroupedKernels(),
    separable=False,
    reals=np.empty((0, 0)),
    lists=np.empty((0, 0), np.int64),
    identity=_identity(0, 0),
)


def _kernels() -> GroupedKernels:
    return GroupedKernels(
        value=address(norms.value_of_norms, norms.value),
        gap=address(norms.gap_of_norms, norms.gap),
        flag_candidates=address(norms.flag_features, norms.flag_candidates),
        extrapolate=address(norms.extrapolate_features, norms.extrapolate),
        sweep=address(sweep.sweep_features, sweep.sweep),
        enter_coordinates=address(coordinates.enter_coordinates, coordinates.enter),
        leave_coordinates=address(coordinates.leave_coordinates, coordinates.leave),
        expand=address(coordinates.expand_coordinates, coordinates.expand),
        project=address(coordinates.project_on_coordinates, coordinates.project),
    )


def _limits_of_norms(limits: Limits, n_free: int, n_outputs: int) -> Limits:
    """The limits as the penalty sees them: a norm in each feature's first variable, and no penalty on its others."""
    firsts = slice(n_free, None, n_outputs)
    factor = np.zeros(len(limits.factor))
    factor[firsts] = limits.factor[firsts]
    lower = limits.lower.copy()
    lower[n_free:] = -np.inf
    lower[firsts] = 0
    upper = limits.upper.copy()
    upper[n_free:] = np.inf
    return Limits(factor=factor, lower=lower, upper=upper)


def bind_to_norms(
    penalty: Penalty, columns: Indices, limits: Limits, n_free: int, n_outputs: int
) -> tuple[PenaltyKernels, GroupedOutputs]:
    """`Penalty.bind`, for variables with these columns and limits."""
    size = len(columns)
    kernels = penalty.bind(columns, np.zeros(size, np.int64), _limits_of_norms(limits, n_free, n_outputs))
    # A norm is curved, and the coordinates turn with it in every round.
    kernels = kernels._replace(
        piecewise_linear=False,
        needs_full_sweeps=not penalty.is_separable,
        unsteady_hessian=True,
        radial_blocks=(np.arange(size) - n_free) // n_outputs if penalty.is_separable else np.empty(0, np.int64),
    )

    width = padded(size + 1)  # the rows serve as vectors of the identity's rows too
    reals = aligned((norms.REAL_ROWS, width))
    reals[norms.LOWER, :size] = limits.lower
    reals[norms.UPPER, :size] = limits.upper
    lists = np.zeros((norms.LIST_ROWS, width), np.int64)
    lists[norms.UNDUPLICATED] = np.arange(width)
    grouped = GroupedOutputs(
        kernels=_kernels(), separable=penalty.is_separable, reals=reals, lists=lists, identity=_identity(size, width)
    )
    return kernels, grouped
