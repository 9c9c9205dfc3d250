"""A scan of the bases of a sparse X. Each column is read once, however many basis vectors it is a part of."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Matrix
from bgpath.designs.base import Scaling
from bgpath.designs.orthonormal.mixing import Combinations
from bgpath.designs.orthonormal.runs import Members
from bgpath.designs.sketch import SLACK
from bgpath.designs.sparse import SparseDesign, SparseProbe, add_products, rounding_slack, summarise
from bgpath.runtime.jit import kernel, unsigned
from bgpath.runtime.simd import add_scaled, aligned, fill
from bgpath.runtime.threads import in_chunks

_LEAST_CHUNK = 2000  # columns: fewer take less time than it does to wake another thread


class Layout(NamedTuple):
    """Which columns are read together."""

    members: Members
    group_of: Indices  # by column: its number in `members`
    place: Indices  # by column: its place in that group

    @classmethod
    def of(cls, keys: Indices) -> Layout:
        """Columns with the same key go together."""
        members = Members.of(np.arange(len(keys)), keys)
        sizes = members.sizes
        group_of, place = np.empty((2, len(keys)), np.int64)
        group_of[members.columns] = np.arange(len(sizes)).repeat(sizes)
        place[members.columns] = np.arange(len(keys)) - members.start[:-1].repeat(sizes)
        return cls(members, group_of, place)


@kernel
def _scan(
    probe: SparseProbe,
    layout: Layout,
    combinations: Combinations,
    scaling: Scaling,
    which: Indices,
    places: Indices,
    products: Matrix,
    out: Matrix,
) -> None:
    """For some `places` in `which`, listed group by group. The last row of `products` is for a basis vector's."""
    lanes = products.shape[1]
    last = len(products) - 1
    group = -1
    for at in places:
        vector = unsigned(which[at])
        if layout.group_of[vector] != group:
            group = layout.group_of[vector]
            columns = layout.members.columns[layout.members.start[group] : layout.members.start[group + 1]]
            for c in range(len(columns)):
                fill(products[c], 0.0)
            for c in range(len(columns)):
                add_products(probe, unsigned(columns[c]), scaling.centre, products, c)
        fill(products[last], 0.0)
        slack = 0.0
        for entry in range(unsigned(combinations.start[vector]), unsigned(combinations.start[vector + unsigned(1)])):
            j = unsigned(combinations.columns[entry])
            multiplier = combinations.multipliers[entry] * scaling.inv_scale[j]
            add_scaled(products, last * lanes, products, (layout.place[j] * lanes,), (multiplier,), lanes)
            slack += abs(multiplier) * rounding_slack(probe, j)
        summarise(products[last], out[at])
        out[at, SLACK] = slack


def scan_bases(
    X: SparseDesign,
    layout: Layout,
    combinations: Combinations,
    scaling: Scaling,
    which: Indices,
    residuals: Matrix,
    threads: int,
) -> Matrix:
    """`Design.scan` for some combinations of X's columns, which have this `scaling`."""
    probe = X.probe(residuals)
    places = layout.group_of[which].argsort(kind="stable")
    shape = int(layout.place.max()) + 2, probe.by_row.shape[1]
    out = np.empty((len(which), 5))

    def visit(chunks: Iterator[slice]) -> None:
        products = aligned(shape, zero=False)
        for chunk in chunks:
            _scan(probe, layout, combinations, scaling, which, places[chunk], products, out)

    in_chunks(visit, len(which), max(len(which) // (4 * threads), shape[0], _LEAST_CHUNK), threads)
    return out
