"""What a penalty says of its groups of columns, and what factors and bounds mean for orthonormalised ones."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bgpath._common.arrays import Flags, Indices, Vector
from bgpath._common.frames import Names
from bgpath.errors import InputError
from bgpath.interfaces.penalty_kernels import Limits


def is_penalised(limits: Limits) -> Flags:
    """By column. One that its bounds hold at zero is as good as excluded."""
    return (limits.factor > 0) & (limits.factor < np.inf) & (limits.lower < limits.upper)


class Grouping(NamedTuple):
    """A penalty's groups. Results speak in them, and the solver orthonormalises them if the penalty asks."""

    labels: NDArray[Any]  # by group
    of_column: Indices
    selects_groups: bool = False  # whether it is groups that a user of this penalty chooses between, and not columns
    orthonormal: bool = False
    # By group, if they are orthonormalised: whether the root of its size, as its weight, stands for that of its rank.
    weighted_by_rank: Flags = np.empty(0, bool)

    def name_of(self, column: int) -> str:
        """The label of a column's group, for a message."""
        return repr(self.labels[self.of_column[column]].item())

    def counts(self, columns: Flags | Vector) -> NDArray[Any]:
        """The sum over each group."""
        return np.bincount(self.of_column, columns, len(self.labels))

    def beside_others(self, columns: Flags) -> Flags:
        """Those of some columns whose groups have more of them."""
        return columns & (self.counts(columns) > 1)[self.of_column]

    def check_bounds(self, limits: Limits, names: Names | None) -> None:
        """On a basis, a column's bound is a constraint on several coefficients at once, which no kernel handles."""
        refused = self.beside_others(is_penalised(limits)) & (np.isfinite(limits.lower) | np.isfinite(limits.upper))
        if refused.any():
            j = int(refused.argmax())
            raise InputError(
                f"column {j if names is None else repr(names[j])} has a bound, but is orthonormalised with others in "
                f"group {self.name_of(j)}; give it no bound, a group of its own or a penalty_factor of 0, or use "
                "orthonormalize=False"
            )

    def factors(self, limits: Limits, ranks: Vector) -> Vector:
        """Each column's factor on the bases, in groups of these ranks.

        A basis mixes the columns, so a group has one factor: the root mean square of its penalised columns' own.
        """
        penalised = is_penalised(limits)
        own = np.where(penalised, limits.factor, 0.0)
        by_group = np.zeros(len(self.labels))
        np.maximum.at(by_group, self.of_column, own)
        relative = np.divide(own, by_group[self.of_column], out=np.zeros(len(own)), where=penalised)  # to square safely
        by_group *= np.sqrt(self.counts(relative**2) / np.maximum(self.counts(penalised), 1))
        shares = np.maximum(ranks, 1) / np.bincount(self.of_column)
        by_group *= np.sqrt(np.where(self.weighted_by_rank, shares, 1.0))
        factors = np.where(penalised, by_group[self.of_column], limits.factor)
        return limits.factor if np.array_equal(factors, limits.factor) else factors
