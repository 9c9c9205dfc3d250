"""What the penalties on a user's groups of columns share."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bgpath import checks
from bgpath._common.arrays import Indices, Vector
from bgpath._tables import by_name
from bgpath._tables.schema import Schema
from bgpath.errors import InputError
from bgpath.interfaces.penalty import EVERY
from bgpath.interfaces.penalty_kernels import Limits, PenaltyKernels
from bgpath.penalties.group.base import BlockNorms, bind_blocks
from bgpath.penalties.group.norms import block_kkt_ratios, flag_violators


def checked_groups(groups: Any) -> tuple[by_name.Keys, NDArray[Any]]:
    """Any names that came with a user's labels, and a copy of the labels."""
    keys, groups = by_name.split_keys("groups", groups)
    if np.ndim(np.asarray(groups, object)) != 1 or any(np.ndim(label) for label in np.asarray(groups, object)[:1]):
        raise InputError("groups must be a flat list with one label for each column, such as [0, 0, 1, 1, 1]")
    return keys, checks.as_labels("groups", groups, np.size(groups), "column").copy()


def checked_weights(argument: str, weights: Any, labels: NDArray[Any] | None) -> Vector | None:
    """Positive numbers and, if the groups' `labels` are known, one for each in their order."""
    if weights is None:
        return None
    if labels is not None:
        weights = by_name.in_label_order(argument, weights, labels)
    weights = checks.vector(argument, weights, unit="group")
    if labels is not None and len(weights) != len(labels):
        raise InputError(f"{argument} has {len(weights):,} entries for {len(labels):,} groups")
    checks.require(argument, weights, weights > 0, "positive", "group")
    return weights


class LabelledGroups(BlockNorms):
    """l1 * sum |w_i| + (1 - l1) * the sum over groups of weight * norm2(w_group)."""

    def _set_groups(self, labels: NDArray[Any], of_column: Indices, weights: Vector | None, l1: float) -> None:
        """`of_column` has each column's place in `labels`. By default a weight is the root of its group's size."""
        sizes = np.bincount(of_column)
        self._labels = labels
        self._group = of_column
        self._l1 = l1
        self._weights = (1 - l1) * (np.sqrt(sizes) if weights is None else weights)
        self._order = of_column.argsort(kind="stable")
        self._stops = sizes.cumsum()

    def _in_feature_order(self, keys: by_name.Keys, weights: Vector | None, schema: Schema) -> tuple[Any, Any] | None:
        """A label for each feature, and the weights of the groups that are left. None if nothing would change."""
        places = by_name.places("groups", keys, schema, len(self._group), complete=True)
        if places is None:
            return None
        groups = self._group[places]
        return self._labels[groups], None if weights is None else weights[np.unique(groups)]

    def check_size(self, d: int) -> None:
        if len(self._group) != d:
            raise InputError(
                f"{type(self).__name__} has {len(self._group):,} group labels, but there are {d:,} columns"
            )

    def value(self, sizes: Vector) -> float:
        norms = np.hypot.reduceat(sizes[self._order], np.append(0, self._stops[:-1]))
        return float(self._l1 * sizes.sum() + self._weights @ norms)

    def slopes(self, d: int) -> tuple[Vector, Vector]:
        self.check_size(d)
        return np.full(d, self._l1), self._l1 + self._weights[self._group]

    def _blocks(self, which: Indices | slice) -> tuple[Indices, Indices, Vector]:
        """The places of some columns group by group, where each group's end, and the groups' weights."""
        if isinstance(which, slice):
            return self._order, self._stops, self._weights
        order = self._group[which].argsort(kind="stable")
        groups = self._group[which[order]]
        stops = np.append(groups[1:] != groups[:-1], len(which) > 0).nonzero()[0] + 1
        return order, stops, self._weights[groups[stops - 1]]

    def kkt_ratio(self, sizes: Vector, which: Indices | slice = EVERY) -> Vector:
        block_kkt_ratios(sizes, *self._blocks(which), self._l1, 2.0, out := np.empty(len(sizes)))
        return out

    def violators(self, sizes: Vector, level: float, which: Indices | slice = EVERY) -> Indices:
        flag_violators(sizes, *self._blocks(which), self._l1, level, flags := np.empty(len(sizes), bool))
        return flags.nonzero()[0]

    def bind(self, which: Indices, outputs: Indices, limits: Limits) -> PenaltyKernels:
        groups = self._group[which]
        labels = outputs * len(self._weights) + groups
        return bind_blocks(labels, self._weights[groups], self._l1, 2.0, limits, blocks_are_small=True)
