"""Designs that do all their reading in `answer`."""

from __future__ import annotations

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.designs.base import Design, Moments, Scaling
from bgpath.designs.columns import Columns
from bgpath.designs.requests import GatherRequest, MomentsRequest, ProductsRequest, ScanRequest


class AnsweringDesign(Design):
    """Each question becomes a request. A subclass must override `answer`, which by default calls these methods."""

    def moments(self, weights: Vector, threads: int) -> Moments:
        return self.answer([MomentsRequest(weights)], threads).results[0]

    def scan(self, which: Indices, centre: Vector, residuals: Matrix, threads: int) -> Matrix:
        return self.answer([ScanRequest(which, centre, residuals)], threads).results[0]

    def products(self, which: Indices, scaling: Scaling, residuals: Matrix, threads: int) -> Matrix:
        return self.answer([ProductsRequest(which, scaling, residuals)], threads).results[0]

    def gather(self, which: Indices, scaling: Scaling, out: Columns, threads: int) -> None:
        self.answer([GatherRequest(which, scaling, out)], threads)
