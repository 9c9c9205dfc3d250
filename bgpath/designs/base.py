"""The questions that the solver may ask about X, however it is stored."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from bgpath._common import quick
from bgpath._common.arrays import Flags, Indices, Matrix, RowNumbers, Vector
from bgpath.designs.changes import changed, disagree
from bgpath.designs.column_lists import products
from bgpath.designs.columns import Columns, consecutive_columns
from bgpath.designs.filled import FilledColumns
from bgpath.designs.fingerprint import Fingerprint
from bgpath.designs.requests import Answers, GramRequest, MomentsRequest, ProductsRequest, Request, ScanRequest
from bgpath.runtime.simd import aligned, padded
from bgpath.runtime.threads import in_chunks

_OF_EVERY_COLUMN = (MomentsRequest, GramRequest)
_LIMIT_PER_WORKING_SET = 5  # a working set may double after a KKT violation, and a sketch may take half of the limit
_LEAST_LIMIT = 250e6  # Python itself takes about as much, so a lower limit shrinks the sketch but refuses no small fit


class Moments(NamedTuple):
    """Weighted 1/n moments. `std` is exactly 0 if, and only if, a column is constant where weight is positive."""

    mean: Vector
    std: Vector


class Scaling(NamedTuple):
    """The solver works on columns `(x - centre) * inv_scale`."""

    centre: Vector
    inv_scale: Vector


class Design(ABC):
    """X, checked and summarised. Make one with `bgpath.prepare` and pass it to any number of fits.

    It refers to X rather than copying it, so X must not change meanwhile. Any number of threads can share it.
    """

    shape: tuple[int, int]
    unweighted_moments: Moments
    fingerprint = Fingerprint()  # of the user's X; a design of bgpath's own making has none
    has_row_numbers = False  # whether `gather` writes sparse columns
    feature_names: tuple[str, ...] | None = None
    covariate_names: tuple[str, ...] = ()  # of any unpenalised columns that follow X's own
    filled: FilledColumns | None = None
    encoding: Any = None  # how the user's table became X, for the layers above
    gram_store: Any = None  # a reader's: what its fit keeps of a Gram matrix, for the layers above
    scan_width = 2  # how many residuals a scan takes in the time of one
    scan_cost = 1.0  # relative to a sketch in memory; the higher, the more lambdas the solver checks at once
    working_memory = math.inf  # bytes of gathered columns that the solver should try to stay within
    on_disk = False  # whether fits should wait for each other, so that one pass answers them all
    shared_memory = 0.0  # bytes that the fits which share those passes should stay within together
    memory_limit = math.inf  # bytes, with any sketch, for an X that is not in memory
    strict_memory = math.inf  # what that leaves a fit, if the user has set it. Otherwise it may be exceeded.
    scans_exactly = False  # whether a scan costs as much as exact products, so that it should keep them

    def describe_as(self, other: Design) -> None:
        """For a design that stands for another: take on its shape, its names and its costs."""
        self.shape = other.shape
        self.unweighted_moments = other.unweighted_moments
        self.fingerprint = other.fingerprint
        self.has_row_numbers = other.has_row_numbers
        self.feature_names = other.feature_names
        self.covariate_names = other.covariate_names
        self.filled = other.filled
        self.encoding = other.encoding
        self.scan_width = other.scan_width
        self.scan_cost = other.scan_cost
        self.working_memory = other.working_memory
        self.on_disk = other.on_disk
        self.shared_memory = other.shared_memory
        self.memory_limit = other.memory_limit
        self.strict_memory = other.strict_memory
        self.scans_exactly = other.scans_exactly

    @property
    def n_features(self) -> int:
        """The columns that are not covariates."""
        return self.shape[1] - len(self.covariate_names)

    @abstractmethod
    def moments(self, weights: Vector, threads: int) -> Moments:
        """The columns' moments under `weights`, which sum to 1."""

    @abstractmethod
    def scan(self, which: Indices, centre: Vector, residuals: Matrix, threads: int) -> Matrix:
        """Estimate `(x - centre) . r` cheaply for some columns and two or more residuals.

        Each column gets a row: the HIGHEST and LOWEST estimates, those for the LAST and PREVIOUS residuals,
        and a SLACK that no estimate's error exceeds. `which` is ascending.
        """

    @abstractmethod
    def gather(self, which: Indices, scaling: Scaling, out: Columns, threads: int) -> None:
        """Write the scaled columns into `out`, whose starts follow `lengths`.

        Or, for a column that it `can_pack`, `out` may have room only for the packed form, and then gets that.
        """

    @abstractmethod
    def take(self, which: Indices) -> Any:
        """Some columns as they are, in a dense or sparse matrix."""

    def take_rows(self, which: Indices, rows: Indices) -> Any:
        """Some rows of `take`, in a NumPy array or a sparse matrix."""
        columns = self.take(which)
        return (columns if hasattr(columns, "nnz") else np.asarray(columns))[rows]

    def answer(self, requests: Sequence[Request], threads: int) -> Answers:
        """Answer some requests that have the same `pass_order`. Storage that can do so in one pass overrides this."""
        results = []
        passes = 0.0
        for request in requests:
            results.append(request.put_to(self, threads))
            if not isinstance(request, _OF_EVERY_COLUMN):
                passes += len(request.which) / self.shape[1]
            elif results[-1] is not None:
                passes += 1
        return Answers(results, passes)

    def pass_order(self, request: Request) -> int:
        """Requests with the same number can share a pass. Of several that wait, the lowest numbers are answered first.

        Those that read all of X come last, so that every fit has reached one by the time that they are answered.
        """
        return {MomentsRequest: 1, ScanRequest: 2, GramRequest: 3}.get(type(request), 0)

    def lengths(self, which: Indices, centre: Vector) -> Indices:
        """How many values `gather` writes for each column."""
        return quick.filled(len(which), padded(self.shape[0]), np.int64)

    def can_pack(self, which: Indices) -> Flags:
        """For each column, whether `gather` can write it at two bits a row. None can if it `has_row_numbers`."""
        return np.zeros(len(which), bool)

    def sketch_bytes(self) -> int:
        """The memory that its own summary of X takes."""
        return 0

    def limit_memory(self, limit: float, *, is_strict: bool) -> None:
        """For an X that is not in memory: say how much its sketch and its fits may take together."""
        self.working_memory = limit / _LIMIT_PER_WORKING_SET
        self.memory_limit = max(limit, _LEAST_LIMIT)
        self.shared_memory = self.memory_limit - self.sketch_bytes()
        self.strict_memory = self.shared_memory if is_strict else math.inf

    def root_lengths(self, centre: Vector) -> Vector:
        """For every column, at least the square root of its number of non-zeros once centred."""
        return quick.filled(self.shape[1], math.sqrt(self.shape[0]))

    def centres(self, moments: Moments) -> Vector:
        """What to subtract from each column when an intercept can absorb it."""
        return moments.mean

    def gram(self, scaling: Scaling, weights: Vector, response: Vector, threads: int) -> Matrix | None:
        """The weighted inner products of the scaled columns and, last, `response`; None if that does not pay."""
        return None

    def products(self, which: Indices, scaling: Scaling, residuals: Matrix, threads: int) -> Matrix:
        """The exact product of each residual with each of some scaled columns."""
        out = np.empty((len(residuals), len(which)))
        height = padded(self.shape[0])
        ends = np.zeros(len(which) + 1, np.int64)
        np.add.accumulate(self.lengths(which, scaling.centre), out=ends[1:])

        def multiply(chunks: Any) -> None:
            for chunk in chunks:
                start = ends[chunk.start : chunk.stop + 1] - ends[chunk.start]
                columns = consecutive_columns(*self.buffers(start.item(-1)), start, height)
                self.gather(which[chunk], scaling, columns, 1)
                out[:, chunk] = products(columns, residuals)

        mean_length = ends.item(-1) // max(len(which), 1)
        in_chunks(multiply, len(which), 4 + (1 << 16) // max(mean_length, 1), threads)
        self._check_still_finite(which, out)
        return out

    def buffers(self, size: int) -> tuple[Vector, RowNumbers]:
        """Room for `size` gathered values."""
        return aligned(size, zero=False), np.empty(size if self.has_row_numbers else 0, np.uint32)

    def unusable_columns(self) -> Indices:
        """Those whose moments show a NaN, an infinity, or a spread too small to invert."""
        mean, std = self.unweighted_moments
        if quick.least(std) >= 1e-300 and quick.greatest(std) < math.inf and quick.all_true(np.isfinite(mean)):
            return np.empty(0, np.int64)
        with np.errstate(invalid="ignore"):
            spread = mean * 0 + std
            return np.flatnonzero(~(spread < math.inf) | ((spread < 1e-300) & (spread > 0)))

    def constant_where_observed(self, weights: Vector, moments: Moments) -> tuple[Indices, Vector]:
        """The columns that vary only through filled-in values, among the rows of positive weight; and their values."""
        if self.filled is None:
            return np.empty(0, np.int64), np.empty(0)
        return self.filled.constant_where_observed(weights, *moments, self.take)

    def column_name(self, j: int) -> str:
        """For a message."""
        if j >= self.n_features:
            return repr(self.covariate_names[j - self.n_features])
        return str(j) if self.feature_names is None else repr(self.feature_names[j])

    def _non_finite_entry(self, j: int) -> str | None:
        """The value and place of the first NaN or infinity in column j, if it has one."""
        column = self.take(np.array([j]))
        values = np.ravel(column if isinstance(column, np.ndarray) else column.toarray())
        rows = np.flatnonzero(~np.isfinite(values))
        return f"{values[rows[0]]} at row {rows[0]}, column {self.column_name(j)}" if len(rows) else None

    def check_unchanged(self) -> None:
        """Refuse X if its file was written, or a sample of its entries has changed, since `prepare`."""
        self.fingerprint.check()

    def check_every_column(self, threads: int) -> None:
        """Refuse X if any column's mean or spread has changed since `prepare`. This reads all of X."""
        n = self.shape[0]
        mean, spread = self.unweighted_moments
        now = self.moments(np.full(n, 1 / n), threads)
        with np.errstate(over="ignore"):
            scale = np.abs(mean) + spread
            differs = disagree(now.mean, mean, scale, n) | disagree(now.std, spread, scale, n)
        if differs.any():
            self.refuse_changed_column(int(differs.argmax()))

    def refuse_changed_column(self, j: int) -> NoReturn:
        entry = self._non_finite_entry(j)
        raise changed(
            f"column {self.column_name(j)} has different values" if entry is None else f"it now holds {entry}"
        )

    def _check_still_finite(self, which: Indices, results: Matrix) -> None:
        """Refuse X if a NaN or an infinity in it has spoilt `results`, which has a column for each of `which`."""
        finite = np.isfinite(results)
        if quick.all_true(finite):
            return
        suspect = which[finite.all(axis=0).argmin()]
        if self._non_finite_entry(suspect) is not None:  # otherwise the arithmetic overflowed
            self.refuse_changed_column(suspect)

    def _check_products(self, requests: Sequence[Request], results: Sequence[Any]) -> None:
        for request, result in zip(requests, results, strict=True):
            if isinstance(request, ProductsRequest):
                self._check_still_finite(request.which, result)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.shape[0]:,} rows and {self.shape[1]:,} columns>"
