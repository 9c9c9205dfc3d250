"""How X is stored. This is the only code that reads it."""

from __future__ import annotations

from typing import Any

import scipy.sparse as sp

from bgpath import checks
from bgpath.designs.base import Design
from bgpath.designs.dense import DenseDesign
from bgpath.designs.sparse import SparseDesign


def prepare(X: Any, memory_limit: int | None = None, *, n_threads: int | None = None) -> Design:
    """Read X once, so that any number of fits can share the work. Pass the result as their X.

    `memory_limit` caps, in bytes, the sketch kept of a dense X. By default that is 2/9 of X's own size, or
    32 MiB if larger. X is not copied, and must not change while the design is in use.
    """
    if isinstance(X, Design):
        return X
    X, threads = checks.matrix(X), checks.threads(n_threads)
    if memory_limit is not None:
        memory_limit = checks.count("memory_limit", memory_limit, least=0)
    return SparseDesign(X, threads) if sp.issparse(X) else DenseDesign(X, memory_limit, threads)
