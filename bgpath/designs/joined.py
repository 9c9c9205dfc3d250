"""X with covariates beside it, as one design. Neither is copied: each request is divided between the two."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from bgpath._common.arrays import Flags, Indices, Vector
from bgpath._common.quick import greatest
from bgpath.designs.answering import AnsweringDesign
from bgpath.designs.base import Design, Moments
from bgpath.designs.columns import consecutive_columns
from bgpath.designs.requests import (
    Answers,
    ExactRequest,
    GatherRequest,
    GramRequest,
    MomentsRequest,
    ProductsRequest,
    Request,
    ScanRequest,
    TakeRequest,
)


class _Part(NamedTuple):
    design: Design
    columns: slice  # its own, among those of both parts

    def of(self, pair: Any) -> Any:
        """Its own entries of a `Moments` or a `Scaling`."""
        return type(pair)(pair[0][self.columns], pair[1][self.columns])


class _Run(NamedTuple):
    """Adjacent entries of a list of columns, all of which are in one part."""

    part: _Part
    places: slice  # in the list
    which: Indices  # as that part numbers them


def _for_run(request: ScanRequest | ExactRequest, run: _Run) -> Request:
    if isinstance(request, TakeRequest):
        return TakeRequest(run.which)
    if isinstance(request, ScanRequest):
        return ScanRequest(run.which, request.centre[run.part.columns], request.residuals)
    scaling = run.part.of(request.scaling)
    if isinstance(request, ProductsRequest):
        return ProductsRequest(run.which, scaling, request.residuals)
    values, rows, start, _, height, *_ = request.out
    own_start = start[run.places.start : run.places.stop + 1]
    return GatherRequest(run.which, scaling, consecutive_columns(values, rows, own_start, height))


def _side_by_side(blocks: list[Any]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    return sp.hstack(blocks, "csc") if sp.issparse(blocks[0]) else np.hstack(blocks)


def _joined_moments(parts: Sequence[Moments]) -> Moments:
    return Moments(*map(np.concatenate, zip(*parts, strict=True)))


def _joined_result(request: Request, results: list[Any]) -> Any:
    """The answer to a request, from those to its pieces."""
    if len(results) <= 1 or isinstance(request, GatherRequest):
        return results[0] if results else None
    if isinstance(request, MomentsRequest):
        return _joined_moments(results)
    return np.concatenate(results) if isinstance(request, ScanRequest) else _side_by_side(results)


class JoinedDesign(AnsweringDesign):
    """The columns of `features`, and then those of `covariates`, which are in memory and cost no passes.

    Either both are sparse or neither is, so that their columns can be gathered side by side.
    """

    def __init__(self, features: Design, covariates: Design) -> None:
        n, d = features.shape
        self.describe_as(features)
        self.features = features
        self.shape = n, d + covariates.shape[1]
        self.covariate_names = covariates.feature_names or ()
        self._parts = _Part(features, slice(0, d)), _Part(covariates, slice(d, self.shape[1]))
        self.unweighted_moments = _joined_moments([features.unweighted_moments, covariates.unweighted_moments])

    def _runs(self, which: Indices) -> list[_Run]:
        d = self.features.shape[1]
        if not len(which) or greatest(which) < d:  # as nearly always, since covariates never leave the working set
            return [_Run(self._parts[0], slice(0, len(which)), which)]
        is_covariate = which >= d
        changes = (is_covariate[1:] != is_covariate[:-1]).nonzero()[0] + 1
        runs = []
        for first, stop in pairwise([0, *changes.tolist(), len(which)]):
            part = self._parts[is_covariate.item(first)]
            own = which[first:stop]
            runs.append(_Run(part, slice(first, stop), own - d if part.columns.start else own))
        return runs

    def _pieces(self, request: Request) -> list[tuple[Design, Request]]:
        if isinstance(request, GramRequest):  # the Gram mode takes no unpenalised columns, so the answer is None
            return []
        if isinstance(request, MomentsRequest):
            return [(part.design, request) for part in self._parts]
        return [(run.part.design, _for_run(request, run)) for run in self._runs(request.which)]

    def answer(self, requests: Sequence[Request], threads: int) -> Answers:
        """X gets all its pieces at once, so that they still share a pass."""
        features = self.features
        pieces = [self._pieces(request) for request in requests]
        of_features = [piece for own in pieces for design, piece in own if design is features]
        answers = features.answer(of_features, threads) if of_features else Answers([], 0.0)
        answered = iter(answers.results)
        results = []
        for request, own in zip(requests, pieces, strict=True):
            parts = [next(answered) if design is features else piece.put_to(design, threads) for design, piece in own]
            results.append(_joined_result(request, parts))
        return Answers(results, answers.passes)

    def pass_order(self, request: Request) -> int:
        return self.features.pass_order(request)

    def take(self, which: Indices) -> Any:
        return self.answer([TakeRequest(which)], 1).results[0]

    def take_rows(self, which: Indices, rows: Indices) -> Any:
        return _side_by_side([run.part.design.take_rows(run.which, rows) for run in self._runs(which)])

    def _for_each(self, which: Indices, ask: Callable[[_Part, Indices], Any]) -> Any:
        """A value for each of some columns, which its own part gives."""
        return _side_by_side([ask(run.part, run.which) for run in self._runs(which)])

    def can_pack(self, which: Indices) -> Flags:
        return self._for_each(which, lambda part, own: part.design.can_pack(own))

    def lengths(self, which: Indices, centre: Vector) -> Indices:
        return self._for_each(which, lambda part, own: part.design.lengths(own, centre[part.columns]))

    def root_lengths(self, centre: Vector) -> Vector:
        return np.concatenate([part.design.root_lengths(centre[part.columns]) for part in self._parts])

    def centres(self, moments: Moments) -> Vector:
        return np.concatenate([part.design.centres(part.of(moments)) for part in self._parts])

    def sketch_bytes(self) -> int:
        return self.features.sketch_bytes()

    def constant_where_observed(self, weights: Vector, moments: Moments) -> tuple[Indices, Vector]:
        (features, values), (covariates, covariate_values) = (
            part.design.constant_where_observed(weights, part.of(moments)) for part in self._parts
        )
        return np.concatenate((features, self.n_features + covariates)), np.concatenate((values, covariate_values))
