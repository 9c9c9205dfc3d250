"""How X is stored. This is the only code that reads it."""

from __future__ import annotations

from typing import Any

import scipy.sparse as sp

from bgpath.designs.base import Design
from bgpath.designs.dense import DenseDesign
from bgpath.designs.fingerprint import (
    Fingerprint,
    dense_fingerprint,
    file_set_fingerprint,
    memory_map_of,
    sparse_fingerprint,
)
from bgpath.designs.int8 import NarrowDesign
from bgpath.designs.out_of_core import StreamedDesign
from bgpath.designs.packed import PackedDesign
from bgpath.designs.plink import Plink
from bgpath.designs.sparse import SparseDesign
from bgpath.designs.tiles import is_row_major

DEFAULT_LIMIT = 2 * 10**9  # bytes, for an X that is on disk or on a cluster
_SCAN_COST = 4.0  # of such an X, relative to a sketch in memory


def design_of(X: Any, memory_limit: int | None, threads: int) -> Design:
    """The design that suits a checked matrix. Its values are yet to be checked."""
    limit = DEFAULT_LIMIT if memory_limit is None else memory_limit
    design: Any
    # Where it can be, the fingerprint is taken first, so that a change during the first pass is noticed too.
    if isinstance(X, Plink):
        fingerprint = file_set_fingerprint(X.packed.maps, limit)
        design = _out_of_memory(PackedDesign(X, threads), memory_limit, on_disk=True)
    elif hasattr(X, "__dask_graph__"):
        from bgpath.designs.dask_array import ClusterDesign

        fingerprint = Fingerprint()  # the blocks are the workers' own
        design = _out_of_memory(ClusterDesign(X, _in_memory), memory_limit, on_disk=False)
    elif sp.issparse(X):
        design = sparse = SparseDesign(X, threads)
        fingerprint = sparse_fingerprint(X, sparse.matrix)
    else:
        fingerprint = dense_fingerprint(X, limit)
        if memory_map_of(X) is not None and X.nbytes > limit:
            design = _out_of_memory(_mapped(X, limit, threads), memory_limit, on_disk=True)
        else:
            design = _in_memory(X, memory_limit, threads)
    design.fingerprint = fingerprint
    return design


def _in_memory(X: Any, memory_limit: int | None, threads: int) -> Design:
    return (NarrowDesign if X.itemsize == 1 else DenseDesign)(X, memory_limit, threads)


def _mapped(X: Any, limit: int, threads: int) -> Design:
    if is_row_major(X):
        return StreamedDesign(X, threads)
    overhead = threads * (4 << 20) + 300 * X.shape[1]  # each thread's scratch, and a fit's bounds for each column
    return _in_memory(X, max(limit - overhead, 0) * 11 // 20, threads)


def _out_of_memory(design: Design, memory_limit: int | None, *, on_disk: bool) -> Design:
    """Tell the solver that passes over X are expensive, and that memory is limited."""
    design.scan_cost = _SCAN_COST
    design.on_disk = on_disk
    design.limit_memory(DEFAULT_LIMIT if memory_limit is None else memory_limit, is_strict=memory_limit is not None)
    return design
