"""A row-major array on disk that memory cannot hold.

A few hundred scattered columns touch every page of such a file, so a sketch saves no reading. Instead any number of
requests, of any kinds, are answered by one pass from top to bottom. Scans are exact, so none needs a second pass.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bgpath._common.arrays import Matrix, Vector
from bgpath.designs.answering import AnsweringDesign
from bgpath.designs.base import Moments
from bgpath.designs.dense import Array, DenseDesign, readable, scratch_for, survey
from bgpath.designs.exact_scan import as_products_request, summary_of_products
from bgpath.designs.requests import (
    Answers,
    ExactRequest,
    GramRequest,
    MomentsRequest,
    Request,
    ScanRequest,
    union_of_columns,
)
from bgpath.designs.sketch import MEAN, SPREAD
from bgpath.designs.tiles import TiledAnswers
from bgpath.runtime.threads import in_chunks

# A tile of float64 takes 1 MB, and so stays in the cache while every request uses it.
_TILE_ROWS = 256
_TILE_COLUMNS = 512


class _PooledMoments:
    """Weighted moments, pooled over bands of rows from top to bottom. Those of a constant column stay exact."""

    def __init__(self, weights: Vector, d: int) -> None:
        self._weights = weights
        self._cumulative = weights.cumsum()
        self.records = np.zeros((2, d))

    def add(self, rows: slice, columns: slice, band: Array, scratch: Matrix) -> None:
        """Take in `X[rows, columns]`, where `band` is `X[rows]`."""
        weight = self._weights[rows].sum()
        if not weight:
            return
        weight_above = self._cumulative[rows.start - 1] if rows.start else 0.0
        fraction = weight / (weight_above + weight)
        new = survey(band, columns, self._weights[rows] / weight, scratch)
        pooled = self.records[:, columns]
        with np.errstate(all="ignore"):  # a value that is not finite is refused afterwards
            difference = new[MEAN] - pooled[MEAN]
            within = np.hypot(math.sqrt(1 - fraction) * pooled[SPREAD], math.sqrt(fraction) * new[SPREAD])
            between = math.sqrt(fraction * (1 - fraction)) * difference
            pooled[SPREAD] = np.hypot(within, between)
            pooled[MEAN] += fraction * difference


class StreamedDesign(AnsweringDesign, DenseDesign):
    scans_exactly = True

    def __init__(self, X: Array, threads: int) -> None:
        super().__init__(X, 0, threads)

    def _first_pass(self, threads: int) -> Matrix:
        n, d = self.shape
        moments = _PooledMoments(np.full(n, 1 / n), d)
        self._one_pass([moments], [], threads)
        return moments.records

    def _one_pass(self, moments: list[_PooledMoments], exact: list[ExactRequest], threads: int) -> list[Array]:
        """Read each band of rows once, with its columns divided between threads. Returns the answers to `exact`."""
        n, d = self.shape
        columns = np.arange(d) if moments else union_of_columns(exact, d)
        answers = TiledAnswers(exact, columns, n, self._X.dtype)

        def visit(rows: slice, band: Array, chunks: Iterator[slice]) -> None:
            scratch = scratch_for(band)
            for chunk in chunks:
                for pooled in moments:
                    pooled.add(rows, chunk, band, scratch)
                if exact:
                    answers.add(rows, chunk, *readable(band, columns[chunk]))

        if len(columns):
            height = _TILE_ROWS * max(1, _TILE_COLUMNS // len(columns))
            for first in range(0, n, height):
                rows = slice(first, min(first + height, n))
                in_chunks(partial(visit, rows, self._X[rows]), len(columns), _TILE_COLUMNS, threads)
        self._check_products(exact, answers.results)
        return answers.results

    def pass_order(self, request: Request) -> int:
        return int(isinstance(request, GramRequest))

    def answer(self, requests: Sequence[Request], threads: int) -> Answers:
        if isinstance(requests[0], GramRequest):
            return super().answer(requests, threads)
        d = self.shape[1]
        moments = [_PooledMoments(request.weights, d) for request in requests if isinstance(request, MomentsRequest)]
        exact = [
            as_products_request(request) if isinstance(request, ScanRequest) else request
            for request in requests
            if not isinstance(request, MomentsRequest | GramRequest)
        ]
        exact_results = iter(self._one_pass(moments, exact, threads))
        pooled = iter(moments)
        results: list[Moments | Array] = []
        for request in requests:
            if isinstance(request, MomentsRequest):
                results.append(self._checked_moments(next(pooled).records))
            elif isinstance(request, ScanRequest):
                results.append(summary_of_products(self, request, next(exact_results)))
            else:
                results.append(next(exact_results))
        # However few the columns, a pass from top to bottom counts in full.
        was_read = bool(moments) or any(len(request.which) for request in exact)
        return Answers(results, float(was_read))
