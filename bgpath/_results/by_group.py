"""Results in terms of a penalty's groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bgpath import checks
from bgpath._common import frames
from bgpath._tables.groups import Groups
from bgpath._tables.schema import Schema
from bgpath.errors import InputError

if TYPE_CHECKING:
    from bgpath._results.path import Path

NO_GROUPS = "this result has no groups; they come from a fit with GroupLasso or SparseGroup, and older files lack them"


def groups_of(schema: Schema) -> Groups:
    if schema.groups is None:
        raise InputError(NO_GROUPS)
    return schema.groups


def is_by_group(by: str, otherwise: str = "feature") -> bool:
    return checks.choice("by", by, (otherwise, "group")) == "group"


def path_table(path: Path) -> Any:
    """A row for each group that is ever in use, in the order of their entry."""
    groups = groups_of(path.schema)
    entries = path.used_groups.tocoo()
    places, first = np.unique(entries.col, return_index=True)
    steps = entries.row[first]
    last_norms = path.group_norms[[-1]].toarray()[0, places] if len(path) else np.empty(0)
    order = np.lexsort((-last_norms, steps))
    return frames.table(
        {
            "group": groups.labels[places[order]],
            "n_features": groups.n_features[places[order]],
            "first_step": steps[order].astype(np.int64),
            "first_lambda": path.lambdas[steps[order]],
            "last_norm": last_norms[order],
        }
    )
