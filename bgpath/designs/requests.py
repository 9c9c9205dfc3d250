"""What a fit can ask of X, as values, so that `Design.answer` can serve many requests with one pass.

Each holds the arguments of the `Design` method that it is named after, and `put_to` calls that method.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.designs.columns import Columns

if TYPE_CHECKING:
    from bgpath.designs.base import Design, Moments, Scaling


class MomentsRequest(NamedTuple):
    weights: Vector

    def put_to(self, design: Design, threads: int) -> Moments:
        return design.moments(self.weights, threads)


class GramRequest(NamedTuple):
    scaling: Scaling
    weights: Vector
    response: Vector  # or several, one to a row
    cells: Any = None  # for each row of X, its cell's number or -1. The answer is then a dict of each cell's matrix.
    responses_only: bool = False  # whether to give just their rows of the matrix

    @property
    def is_plain(self) -> bool:
        """Whether `Design.gram` can answer it. Storage that can answer the others overrides `Design.answer`."""
        return self.response.ndim == 1 and self.cells is None and not self.responses_only

    def put_to(self, design: Design, threads: int) -> Matrix | None:
        return design.gram(self.scaling, self.weights, self.response, threads) if self.is_plain else None


class ScanRequest(NamedTuple):
    which: Indices
    centre: Vector
    residuals: Matrix

    def put_to(self, design: Design, threads: int) -> Matrix:
        return design.scan(self.which, self.centre, self.residuals, threads)


class ProductsRequest(NamedTuple):
    which: Indices
    scaling: Scaling
    residuals: Matrix

    def put_to(self, design: Design, threads: int) -> Matrix:
        return design.products(self.which, self.scaling, self.residuals, threads)


class GatherRequest(NamedTuple):
    which: Indices
    scaling: Scaling
    out: Columns

    def put_to(self, design: Design, threads: int) -> None:
        design.gather(self.which, self.scaling, self.out, threads)


class TakeRequest(NamedTuple):
    which: Indices

    def put_to(self, design: Design, threads: int) -> Any:
        return design.take(self.which)


ExactRequest = ProductsRequest | GatherRequest | TakeRequest  # for the exact values of some columns
Request = MomentsRequest | GramRequest | ScanRequest | ExactRequest


class Answers(NamedTuple):
    results: list[Any]  # one for each request
    passes: float  # the values of X that were read, over the values in X


def union_of_columns(requests: Sequence[ScanRequest | ExactRequest], d: int) -> Indices:
    """The columns that any of the requests names, in ascending order."""
    named = np.zeros(d, bool)
    for request in requests:
        named[request.which] = True
    return np.flatnonzero(named)
