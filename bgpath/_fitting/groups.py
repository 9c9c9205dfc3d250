"""What a fit tells its user about the groups of its penalty."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from bgpath._common.arrays import Indices
from bgpath._common.quick import csr_array, replaced
from bgpath._solver.problem import Problem
from bgpath._tables.groups import Groups
from bgpath._tables.schema import Schema
from bgpath.errors import CollinearityWarning, warn


def with_groups(schema: Schema, problem: Problem, used: Indices) -> Schema:
    """The schema of a model that uses these features, with the penalty's groups if it has any."""
    grouping = problem.penalty.grouping
    if grouping is None:
        return schema
    problem = problem.orthonormalised
    inv_scale = problem.x_scaling.inv_scale
    is_used = np.zeros(len(grouping.labels), bool)
    is_used[grouping.of_column[used]] = True
    columns = np.flatnonzero(is_used[grouping.of_column] & (inv_scale > 0))
    row_groups = grouping.of_column[columns]
    signs = np.ones(len(columns))
    rows = csr_array(1 / inv_scale[columns], columns, np.arange(len(columns) + 1), len(inv_scale))
    if (recoding := problem.recoding) is not None:
        if recoding.is_mixed.any():
            rows = recoding.loadings[columns][:, columns] @ rows
        if recoding.constant.any():  # what the intercept could do is no part of a group's norm
            centred_groups, constants = recoding.constants(row_groups, columns)
            rows = sp.vstack((rows, constants @ rows), format="csr")
            row_groups = np.concatenate((row_groups, centred_groups))
            signs = np.concatenate((signs, np.full(len(centred_groups), -1.0)))
    groups = Groups(
        labels=grouping.labels, of_feature=grouping.of_column, rows=rows, row_groups=row_groups, row_signs=signs
    )
    return replaced(schema, groups=groups)


def warn_of_nearly_dependent(problem: Problem) -> None:
    """An exact dependence within a group changes nothing. A near one may be a real direction that has been lost."""
    if problem.recoding is not None and len(columns := problem.recoding.nearly_dependent):
        message = (
            f"held at zero: {problem.name_columns(columns)}. But for rounding, each is a combination of others in its "
            "group. The gaps are for the model without them; if they are powers of a variable, centre it first"
        )
        warn(CollinearityWarning(message, columns))
