"""The sparse group lasso (Simon, Friedman, Hastie and Tibshirani, 2013, J. Comput. Graph. Stat. 22, 231)."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from bgpath import checks
from bgpath._tables.schema import Schema
from bgpath.interfaces.grouping import Grouping
from bgpath.penalties.group.labelled import LabelledGroups, checked_groups, checked_weights


class SparseGroup(LabelledGroups):
    """l1_ratio * sum |w_i| + (1 - l1_ratio) * the sum over groups of group_weight * norm2(w_group).

    `groups` has a label, a number or a text, for each column. `group_weights` follow the sorted labels, and are by
    default the square roots of the groups' sizes. At l1_ratio = 0 this is `GroupLasso` with `orthonormalize=False`.
    As a dict or Series, `groups` goes by the columns' names, and `group_weights` by the labels.
    """

    def __init__(self, groups: ArrayLike, l1_ratio: float, group_weights: ArrayLike | None = None) -> None:
        self._keys, self.groups = checked_groups(groups)
        self.l1_ratio = checks.number("l1_ratio", l1_ratio, 0, 1, closed=True)
        labels, of_column = np.unique(self.groups, return_inverse=True)
        self.group_weights = checked_weights("group_weights", group_weights, labels)
        self._set_groups(labels, of_column, self.group_weights, self.l1_ratio)

    def for_features(self, schema: Schema) -> SparseGroup:
        reordered = self._in_feature_order(self._keys, self.group_weights, schema)
        return self if reordered is None else SparseGroup(reordered[0], self.l1_ratio, reordered[1])

    @property
    def grouping(self) -> Grouping:
        return Grouping(self._labels, self._group)
