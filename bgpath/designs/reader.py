"""One fit's access to a design. It counts what the fit reads, and lets its requests wait for a shared pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from bgpath._common.arrays import Flags, Indices, Matrix, Vector
from bgpath.designs.answering import AnsweringDesign
from bgpath.designs.base import Design, Moments, Scaling
from bgpath.designs.columns import Columns
from bgpath.designs.exact_scan import as_products_request, summary_of_products
from bgpath.designs.requests import (
    Answers,
    GatherRequest,
    GramRequest,
    MomentsRequest,
    ProductsRequest,
    Request,
    ScanRequest,
    TakeRequest,
)

Answerer = Callable[[Sequence[Request], int], Answers]


@dataclass(slots=True)
class WorkCounter:
    """What one fit has done so far, as `bgpath.Work` describes it. Only that fit's own thread adds to it."""

    passes: float = 0.0
    scans: float = 0.0
    rounds: int = 0
    iterations: int = 0

    def add(self, other: WorkCounter) -> None:
        self.passes += other.passes
        self.scans += other.scans
        self.rounds += other.rounds
        self.iterations += other.iterations


class DesignReader(AnsweringDesign):
    """Stands for the `stored` design in one fit. Any number of fits may share that, but not this."""

    def __init__(self, stored: Design, counter: WorkCounter | None = None) -> None:
        self.stored: Design = stored.stored if isinstance(stored, DesignReader) else stored
        self.counter = counter or WorkCounter()
        self.answerer: Answerer = self.stored.answer  # the driver replaces it while passes are shared
        self._exact_scans: list[tuple[ScanRequest, Matrix]] = []  # the latest, each with its products
        self.describe_as(stored)

    def _ask(self, requests: Sequence[Request], threads: int) -> Answers:
        answers = self.answerer(requests, threads)
        self.counter.passes += answers.passes
        return answers

    def answer(self, requests: Sequence[Request], threads: int) -> Answers:
        """The requests are all of one kind."""
        if isinstance(requests[0], ScanRequest):
            scans = cast("Sequence[ScanRequest]", requests)
            self.counter.scans += sum(len(scan.which) for scan in scans) / self.shape[1]
            if self.scans_exactly:
                return self._scan_and_keep_products(scans, threads)
        elif self._exact_scans and isinstance(requests[0], ProductsRequest):
            known = [self._known_products(request) for request in cast("Sequence[ProductsRequest]", requests)]
            if all(products is not None for products in known):
                return Answers(known, 0.0)
        return self._ask(requests, threads)

    def _scan_and_keep_products(self, scans: Sequence[ScanRequest], threads: int) -> Answers:
        """A request for exact products usually follows a scan, and then needs no pass of its own."""
        self.forget_products()  # to make room for these
        products, passes = self._ask([as_products_request(scan) for scan in scans], threads)
        copies = [scan._replace(residuals=scan.residuals.copy()) for scan in scans]
        self._exact_scans = list(zip(copies, products, strict=True))
        return Answers([summary_of_products(self, *exact_scan) for exact_scan in self._exact_scans], passes)

    def _known_products(self, request: ProductsRequest) -> Matrix | None:
        count = len(request.residuals)
        for scan, products in self._exact_scans:
            same = scan.centre is request.scaling.centre and np.array_equal(scan.residuals[-count:], request.residuals)
            if same and np.isin(request.which, scan.which).all():
                unscaled = products[-count:, scan.which.searchsorted(request.which)]
                return unscaled * request.scaling.inv_scale[request.which]
        return None

    def forget_products(self) -> None:
        self._exact_scans = []

    def moments(self, weights: Vector, threads: int) -> Moments:
        return self._ask([MomentsRequest(weights)], threads).results[0]

    def gather(self, which: Indices, scaling: Scaling, out: Columns, threads: int) -> None:
        self._ask([GatherRequest(which, scaling, out)], threads)

    def take(self, which: Indices) -> Any:
        return self._ask([TakeRequest(which)], 1).results[0]

    def take_rows(self, which: Indices, rows: Indices) -> Any:
        if self.on_disk:
            return super().take_rows(which, rows)
        self.counter.passes += len(which) * len(rows) / (self.shape[0] * self.shape[1])
        return self.stored.take_rows(which, rows)

    def gram(self, scaling: Scaling, weights: Vector, response: Vector, threads: int) -> Matrix | None:
        return self._ask([GramRequest(scaling, weights, response)], threads).results[0]

    def lengths(self, which: Indices, centre: Vector) -> Indices:
        return self.stored.lengths(which, centre)

    def can_pack(self, which: Indices) -> Flags:
        return self.stored.can_pack(which)

    def sketch_bytes(self) -> int:
        return self.stored.sketch_bytes()

    def root_lengths(self, centre: Vector) -> Vector:
        return self.stored.root_lengths(centre)

    def centres(self, moments: Moments) -> Vector:
        return self.stored.centres(moments)

    def constant_where_observed(self, weights: Vector, moments: Moments) -> tuple[Indices, Vector]:
        return self.stored.constant_where_observed(weights, moments)
