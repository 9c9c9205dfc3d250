"""A design that stands for another, with each group's columns replaced by its basis."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.designs import sketch
from bgpath.designs.base import Design, Moments, Scaling
from bgpath.designs.columns import Columns, consecutive_columns
from bgpath.designs.exact_scan import summary_of_products
from bgpath.designs.joined import JoinedDesign
from bgpath.designs.orthonormal.mixing import Combinations, Space, count_rows, mix
from bgpath.designs.orthonormal.recoding import Recoding
from bgpath.designs.orthonormal.runs import Run, read_runs
from bgpath.designs.orthonormal.sparse_scan import Layout, scan_bases
from bgpath.designs.orthonormal.survey import Sketch
from bgpath.designs.reader import DesignReader
from bgpath.designs.requests import Answers, GramRequest, ProductsRequest, Request, ScanRequest
from bgpath.designs.sparse import SparseDesign
from bgpath.runtime.simd import padded
from bgpath.runtime.threads import in_chunks

_SCANNED_CODES = 1 << 21  # by one thread at a time
_NORM_MARGIN = 1e-6  # relative: far above the rounding in any basis that passes the test of rank
_MOST_PRODUCTS = 1 << 20  # that a scan holds at a time: 8 MB


class RecodedDesign(Design):
    """For one fit, whose reader is `source`. Its columns are the Z of a `Recoding`, for that fit's weights.

    A mixed column is standardised already, so any `Scaling` that is asked of it is ignored. Its `unweighted_moments`
    only bound its norm, over the rows that have weight.
    """

    def __init__(
        self, source: DesignReader, recoding: Recoding, sketched: Sketch, weights: Vector, threads: int
    ) -> None:
        self._source = source
        self._recoding = recoding
        self._sketch = sketched
        self.describe_as(source)
        is_mixed = recoding.is_mixed
        centre, inv_scale = recoding.scaling
        self.scaling = Scaling(np.where(is_mixed, 0.0, centre), np.where(is_mixed, recoding.in_basis, inv_scale))
        self._scales_in_scans = np.where(is_mixed, inv_scale, 1.0)

        # A column that is not mixed is read by itself, and any other with all of its group.
        d = self.shape[1]
        self._layout = Layout.of(np.where(is_mixed, d + recoding.groups, np.arange(d)))
        rows = recoding.combinations
        self._combinations = Combinations(rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data)

        mean, std = source.unweighted_moments
        self.unweighted_moments = Moments(np.where(is_mixed, 0.0, mean), np.where(is_mixed, self._sizes(weights), std))
        self._lengths = self._count_rows(threads) if self.has_row_numbers else None

    def _sizes(self, weights: Vector) -> Vector:
        """At least each basis vector's norm over the rows that have weight, divided by the root of all the rows."""
        recoding = self._recoding
        centre, inv_scale = recoding.scaling
        mean, std = self._source.unweighted_moments
        with np.errstate(over="ignore", invalid="ignore"):
            by_terms = abs(recoding.combinations) @ ((np.abs(mean - centre) + std) * inv_scale)
        least_weight = weights[weights > 0].min()
        by_weights = np.hypot(1, recoding.combinations @ recoding.mean) / math.sqrt(least_weight * len(weights))
        sizes = np.fmin(by_terms, by_weights)
        sketched = (self._sketch.row_of >= 0).nonzero()[0]
        sizes[sketched] = self._sketch.records[sketch.SPREAD, sketched]
        return sizes * (1 + _NORM_MARGIN)

    def _of_sources(self, scaling: Scaling) -> Scaling:
        """The scaling of X that gives these columns."""
        own = self._recoding.scaling
        is_mixed = self._recoding.is_mixed
        return Scaling(
            own.centre if scaling.centre is self.scaling.centre else np.where(is_mixed, own.centre, scaling.centre),
            own.inv_scale
            if scaling.inv_scale is self.scaling.inv_scale
            else np.where(is_mixed, own.inv_scale, scaling.inv_scale),
        )

    # Columns

    def _visit_groups(self, which: Indices, scaling: Scaling, threads: int, write: Any, out: Any) -> None:
        """Read the groups of some columns, and let a kernel of `mixing` write each column's part of `out`."""
        members = self._layout.members.chosen(np.bincount(self._layout.group_of[which]).nonzero()[0])
        places = np.empty(self.shape[1], np.int64)
        places[members.columns] = np.arange(len(members.columns))
        targets = np.full(len(members.columns), -1)
        targets[places[which]] = np.arange(len(which))

        def visit(runs: Iterator[Run]) -> None:
            space = Space.of(self, len(targets))
            for run in runs:
                write(run, self._combinations, places, targets, space, out)

        read_runs(self._source, members, self._of_sources(scaling), threads, visit)

    def _count_rows(self, threads: int) -> Indices:
        lengths = np.zeros(self.shape[1], np.int64)
        mixed = self._recoding.is_mixed.nonzero()[0]
        counts = np.empty(len(mixed), np.int64)
        self._visit_groups(mixed, self.scaling, threads, count_rows, counts)
        lengths[mixed] = counts
        return lengths

    def lengths(self, which: Indices, centre: Vector) -> Indices:
        own = self._source.lengths(which, centre)
        return own if self._lengths is None else np.where(self._recoding.is_mixed[which], self._lengths[which], own)

    def root_lengths(self, centre: Vector) -> Vector:
        own = self._source.root_lengths(centre)
        if self._lengths is None:
            return np.where(self._recoding.is_mixed, math.sqrt(self.shape[0]), own)
        return np.where(self._recoding.is_mixed, np.sqrt(self._lengths), own)

    def gather(self, which: Indices, scaling: Scaling, out: Columns, threads: int) -> None:
        self._visit_groups(which, scaling, threads, mix, out)

    def take(self, which: Indices) -> Any:
        n, d = self.shape
        height = padded(n)
        unscaled = Scaling(np.zeros(d), np.ones(d))
        lengths = self.lengths(which, unscaled.centre)
        start = np.concatenate(([0], lengths.cumsum()))
        values, rows = self.buffers(int(start[-1]))
        if self.has_row_numbers:  # none are written for a full column
            rows[:] = np.arange(len(rows)) - start[:-1].repeat(lengths)
        self.gather(which, unscaled, consecutive_columns(values, rows, start, height), 1)
        if self.has_row_numbers:
            return sp.csc_array((values, rows, start), (height, len(which)))[:n]
        return values.reshape(len(which), height)[:, :n].T

    # Products, which are the same combinations of X's own

    def answer(self, requests: Sequence[Request], threads: int) -> Answers:
        """The source counts the passes."""
        if isinstance(requests[0], ProductsRequest):
            return Answers(self._products(cast("Sequence[ProductsRequest]", requests), threads), 0.0)
        if isinstance(requests[0], GramRequest):
            return Answers([self._gram(cast(GramRequest, request), threads) for request in requests], 0.0)
        return Answers([request.put_to(self, threads) for request in requests], 0.0)

    def _products(self, requests: Sequence[ProductsRequest], threads: int) -> list[Matrix]:
        sources = [self._recoding.sources(request.which) for request in requests]
        asked = [
            ProductsRequest(columns, self._of_sources(request.scaling), request.residuals)
            for request, (columns, _) in zip(requests, sources, strict=True)
        ]
        answers = self._source.answer(asked, threads).results
        return [np.ascontiguousarray((rows @ own.T).T) for (_, rows), own in zip(sources, answers, strict=True)]

    def products(self, which: Indices, scaling: Scaling, residuals: Matrix, threads: int) -> Matrix:
        return self._products([ProductsRequest(which, scaling, residuals)], threads)[0]

    def _gram(self, request: GramRequest, threads: int) -> Matrix | None:
        """Its rounding errors grow with `Recoding.term_norms`."""
        if request.cells is not None or request.responses_only:
            return None
        (matrix,) = self._source.answer([request._replace(scaling=self._of_sources(request.scaling))], threads).results
        return None if matrix is None else self._recoding.gram_of_bases(matrix, self._recoding.scaling.inv_scale)

    def scan(self, which: Indices, centre: Vector, residuals: Matrix, threads: int) -> Matrix:
        """Unless X is sparse: it scans the columns that are not mixed, and the rest use a sketch or exact products."""
        stored = self._source.stored
        if isinstance(X := stored.features if isinstance(stored, JoinedDesign) else stored, SparseDesign):
            own, covariates = np.split(which, [which.searchsorted(self.n_features)])
            out = self._scan_sparse(X, own, centre, residuals, threads)
            return np.vstack((out, stored.scan(covariates, centre, residuals, threads))) if len(covariates) else out
        is_sketched = self._sketch.row_of[which] >= 0
        if len(which) and is_sketched.all():
            return self._scan_sketch(which, residuals, threads)
        out = np.empty((len(which), 5))
        is_mixed = self._recoding.is_mixed[which]
        if len(places := (~is_mixed).nonzero()[0]):
            (out[places],), passes = self._source.answerer([ScanRequest(which[places], centre, residuals)], threads)
            self._source.counter.passes += passes
        if len(places := is_sketched.nonzero()[0]):
            out[places] = self._scan_sketch(which[places], residuals, threads)
        places = (is_mixed & ~is_sketched).nonzero()[0]
        step = _MOST_PRODUCTS // len(residuals)
        for first in range(0, len(places), step):
            own = places[first : first + step]
            request = ScanRequest(which[own], centre, residuals)
            products = self.products(request.which, self.scaling, residuals, threads)
            out[own] = summary_of_products(self, request, products)
        return out

    def _scan_sparse(self, X: SparseDesign, which: Indices, centre: Vector, residuals: Matrix, threads: int) -> Matrix:
        scaling = Scaling(self._of_sources(self.scaling._replace(centre=centre)).centre, self._scales_in_scans)
        out = scan_bases(X, self._layout, self._combinations, scaling, which, residuals, threads)
        self._source.counter.passes += len(which) / self.shape[1]
        self._check_still_finite(which, out[None, :, sketch.LAST])
        return out

    def _scan_sketch(self, which: Indices, residuals: Matrix, threads: int) -> Matrix:
        codes, records, row_of = self._sketch
        probe = sketch.probe(residuals, self.shape[0])
        out = np.empty((len(which), 5))

        def visit(chunks: Iterator[slice]) -> None:
            scratch = sketch.scratch_for(probe)
            for chunk in chunks:
                own = which[chunk]
                sketch.scan(codes, row_of[own], own, records, self.scaling.centre, probe, scratch, out[chunk])

        in_chunks(visit, len(which), max(1 + _SCANNED_CODES // self.shape[0], 1 + len(which) // (4 * threads)), threads)
        return out

    def moments(self, weights: Vector, threads: int) -> Moments:
        raise NotImplementedError("other weights have other bases")
