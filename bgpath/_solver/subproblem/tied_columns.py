"""One column for each set of tied variables: the sum over the set of each variable's ratio times its column.

A set's column is stored under its representative, whose own ratio is 1. A packed column that is tied to no other stays
packed.
"""

from __future__ import annotations

import numpy as np

from bgpath._common.arrays import Indices
from bgpath.designs.columns import Columns, add_within, length, total_length
from bgpath.interfaces.penalty_kernels import ActiveManifold
from bgpath.runtime.jit import kernel, virtual
from bgpath.runtime.simd import aligned, copy, fill


def allocate(columns: Columns) -> Columns:
    """Memory for any ties among these columns. Only what is written to is resident."""
    size = total_length(columns)
    if columns.packed.dot:  # each pair may need a full column
        size += len(columns.stop) // 2 * columns.height
    start = np.empty_like(columns.start)
    return columns._replace(
        values=aligned(size, zero=False),
        rows=np.empty(size if len(columns.rows) else 0, np.uint32),
        start=start,
        stop=start[1:],
        n_stored=len(columns.stop),
    )


@virtual
def sum_tied_columns(
    at: int,
    columns: Columns,
    manifold: ActiveManifold,
    representatives: Indices,
    tied: Indices,
    ends: Indices,
    out: Columns,
) -> None:
    """Fill in the representatives' columns of `out`, which comes from `allocate`. `ends` is scratch."""
    raise NotImplementedError


@kernel
def sum_tied(
    columns: Columns, manifold: ActiveManifold, representatives: Indices, tied: Indices, ends: Indices, out: Columns
) -> None:
    """out_r = x_r + the sum over the variables j tied to r of ratio_j * x_j.

    A sparse sum lists its terms one after another, so it may name a row twice.
    """
    representative_of = manifold.representative
    ratio = manifold.ratio
    for j in representatives:
        representative_of[j] = j
        ratio[j] = 1.0

    # Total each set's lengths, and then turn the totals into starts. A sum that would be as long is stored in full.
    start = out.start
    fill(start, 0)
    for variables in (representatives, tied):
        for j in variables:
            start[representative_of[j] + 1] += length(columns, j)
    for j in range(len(start) - 1):
        ends[j] = start[j]
        is_unpacked = columns.packed.dot != 0 and start[j + 1] > length(columns, j)
        start[j + 1] = start[j] + (columns.height if is_unpacked else min(start[j + 1], columns.height))

    fill(out.values[: start[-1]], 0.0)
    for variables in (representatives, tied):
        for j in variables:
            r = representative_of[j]
            scale = ratio[j]
            if length(out, r) == columns.height:
                add_within(columns, j, scale, out.values[start[r] :])
                continue
            if columns.packed.dot:
                copy(columns.values[columns.start[j] : columns.stop[j]], out.values[start[r] :])
                continue
            for entry in range(columns.start[j], columns.stop[j]):
                out.values[ends[r]] = scale * columns.values[entry]
                out.rows[ends[r]] = columns.rows[entry]
                ends[r] += 1
