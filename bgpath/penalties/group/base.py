"""What the penalties of this folder share."""

from __future__ import annotations

import numpy as np

from bgpath._common.arrays import Indices, Vector
from bgpath.interfaces.directions import Directions
from bgpath.interfaces.penalty import Penalty
from bgpath.interfaces.penalty_kernels import (
    Limits,
    NewtonHooks,
    PenaltyKernels,
    coupling_entries,
    coupling_product,
    penalty_gap,
    penalty_manifold,
    penalty_sweep,
    penalty_value,
    precondition,
    retract,
)
from bgpath.penalties.group import blocks, newton, sweep
from bgpath.runtime.jit import address


class BlockNorms(Penalty):
    """l1 * sum |w_i| + the sum over blocks of weight * norm_p(w_block)."""

    def diagonalise(
        self, kernels: PenaltyKernels, coef: Vector, active: Indices, directions: Directions
    ) -> tuple[Directions, int]:
        return newton.with_radial_directions(kernels, active, directions), len(active)


def bind_blocks(
    labels: Indices, weights: Vector, l1: float, p: float, limits: Limits, blocks_are_small: bool
) -> PenaltyKernels:
    """Variables with one label form a block, and carry its weight.

    The curvature of a small block changes much with each of its coefficients, and the block often goes to zero.
    """
    _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
    numbers = firsts.argsort().argsort()[inverse]  # in the order of their first variables
    reals = np.zeros((blocks.REAL_ROWS, len(labels)))
    reals[blocks.WEIGHT] = weights
    hooks = NewtonHooks(
        coupling_product=address(coupling_product, newton.rank_one_product),
        coupling_entries=address(coupling_entries, newton.rank_one_entries),
        precondition=address(precondition, newton.sherman_morrison),
        retract=address(retract, newton.follow_norms) if blocks_are_small or l1 == 0 else 0,
    )
    return PenaltyKernels(
        value=address(penalty_value, blocks.value),
        gap=address(penalty_gap, blocks.gap),
        sweep=address(penalty_sweep, sweep.sweep),
        manifold=address(penalty_manifold, newton.describe_manifold),
        limits=limits,
        threshold=l1 * limits.factor,
        hooks=hooks,
        unsteady_hessian=blocks_are_small,
        radial_blocks=numbers if blocks_are_small else numbers[:0],
        parameters=np.array([l1, p]),
        labels=numbers,
        reals=reals,
        lists=np.empty((blocks.LIST_ROWS, len(labels) + 1), np.int64),
    )
