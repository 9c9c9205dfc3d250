"""A SciPy sparse matrix or array, read as compressed columns."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.designs.base import Design, Moments, Scaling
from bgpath.designs.columns import Columns, length
from bgpath.designs.moments import describe
from bgpath.designs.sketch import HIGHEST, LAST, LOWEST, PREVIOUS, SLACK
from bgpath.errors import InputError
from bgpath.runtime.jit import inlined, kernel, unsigned
from bgpath.runtime.simd import add_scaled, aligned, dot_tile, fill, padded, summary, total
from bgpath.runtime.threads import in_chunks

_CHUNK_ENTRIES = 1 << 17


class Compressed(NamedTuple):
    values: NDArray[Any]
    rows: NDArray[Any]
    start: NDArray[Any]


class SparseProbe(NamedTuple):
    """X, and some residuals to scan it with."""

    X: Compressed
    moments: Moments  # unweighted
    by_row: Matrix  # every residual side by side
    sums: Vector  # of each
    norm: float  # the largest, times sqrt(n) to turn a column's spread into its norm


@kernel
def _survey(X: Compressed, first: int, stop: int, weights: Vector, counted: int, scratch: Matrix, out: Matrix) -> None:
    """The mean and spread of some adjacent columns. `counted` rows have positive weight."""
    for c in range(stop - first):
        begin, size = X.start[first + c], X.start[first + c + 1] - X.start[first + c]
        listed, listed_weight = 0, 0.0
        for i in range(size):
            weight = weights[unsigned(X.rows[unsigned(begin + i)])]
            scratch[0, unsigned(listed)], scratch[1, unsigned(listed)] = X.values[unsigned(begin + i)], weight
            listed += weight > 0
            listed_weight += weight
        zeros = max(1 - listed_weight, 1e-300) if listed < counted else 0.0
        _, _, out[0, first + c], out[1, first + c] = describe(
            scratch[0, :listed], scratch[1, :listed], zeros, 1 / counted
        )


@kernel
def _interleave(residuals: Matrix, by_row: Matrix, sums: Vector) -> float:
    """Put the residuals side by side, the first repeated as padding. Returns the largest norm."""
    lanes, square = by_row.shape[1], 0.0
    for first in range(0, len(by_row), 256):
        rows = by_row[first : first + 256]
        for k in range(lanes):
            source = residuals[max(k + len(residuals) - lanes, 0), first:]
            for i in range(len(rows)):
                rows[i, k] = source[i]
    for k in range(lanes):
        source = residuals[max(k + len(residuals) - lanes, 0)]
        sums[k], square = total(source), max(square, dot_tile(source, (0,), source, (0,), len(source))[0])
    return math.sqrt(square)


@inlined
def _entry(X: Compressed, at: int, stop: int, lanes: int) -> tuple[int, float]:
    """Where an entry's row starts in `by_row`, and its value. Past the column's end, its last row and zero."""
    place = unsigned(min(at, stop - 1))
    return X.rows[place] * lanes, float(X.values[place]) * (at < stop)


@inlined
def add_products(probe: SparseProbe, j: int, centre: Vector, products: Matrix, i: int) -> None:
    """Add column j's products to row i. Each stored value multiplies one row of `by_row`."""
    X = probe.X
    lanes = probe.by_row.shape[1]
    start, stop = int(X.start[j]), int(X.start[j + unsigned(1)])
    if centre[j] != 0:
        add_scaled(products, i * lanes, probe.sums, (0,), (-centre[j],), lanes)
    for at in range(start, stop, 4):  # by fours even in a short column, whose length no branch could guess
        (a, e), (b, f) = _entry(X, at, stop, lanes), _entry(X, at + 1, stop, lanes)
        (c, g), (d, h) = _entry(X, at + 2, stop, lanes), _entry(X, at + 3, stop, lanes)
        add_scaled(products, i * lanes, probe.by_row, (a, b, c, d), (e, f, g, h), lanes)


@inlined
def rounding_slack(probe: SparseProbe, j: int) -> float:
    rounding = (int(probe.X.start[j + unsigned(1)]) - int(probe.X.start[j]) + 4) * 2.3e-16
    return rounding * (abs(probe.moments.mean[j]) + probe.moments.std[j]) * probe.norm


@inlined
def summarise(products: Vector, row: Vector) -> None:
    """Fill in a row of a scan, but for its SLACK."""
    row[LOWEST], row[HIGHEST], _ = summary(products, 0.0)
    row[LAST], row[PREVIOUS] = products[-1], products[-2]


@kernel
def _scan(probe: SparseProbe, which: Indices, centre: Vector, estimates: Matrix, out: Matrix) -> bool:
    """Returns whether the LAST products are all finite."""
    finite = True
    for first in range(0, len(which), len(estimates)):
        block = which[first : first + len(estimates)]
        for i in range(len(block)):
            fill(estimates[i], 0.0)
        for i in range(len(block)):
            j = unsigned(block[i])
            out[unsigned(first + i), SLACK] = rounding_slack(probe, j)
            add_products(probe, j, centre, estimates, i)
        for i in range(len(block)):
            summarise(estimates[i], out[unsigned(first + i)])
            finite &= math.isfinite(estimates[i, -1])
    return finite


@kernel
def _gather(X: Compressed, n: int, which: Indices, scaling: Scaling, out: Columns) -> None:
    for at in range(len(which)):
        j, place = which[at], out.start[at]
        centre, inv_scale = scaling.centre[j], scaling.inv_scale[j]
        full = length(out, at) == out.height
        if full:
            for i in range(out.height):
                out.values[place + i] = -centre * inv_scale if i < n else 0.0
        for i in range(X.start[j + 1] - X.start[j]):
            row, value = X.rows[X.start[j] + i], X.values[X.start[j] + i]
            if full:
                out.values[place + row] = (value - centre) * inv_scale
            else:
                out.values[place + i], out.rows[place + i] = value * inv_scale, row


@kernel
def _is_sorted(rows: NDArray[Any], start: NDArray[Any], n: int) -> bool:
    """Whether the starts rise from 0 to the end of `rows`, and each column's rows rise strictly within [0, n)."""
    n_faults = int(start[0] != 0) + int(start[-1] != len(rows))
    for j in range(len(start) - 1):
        n_faults += start[j + 1] < start[j]
    for i in range(len(rows)):
        n_faults += (rows[i] < 0) | (rows[i] >= n)
    if n_faults:
        return False
    # Rows may fail to rise only where a column begins.
    for i in range(len(rows) - 1):
        n_faults += rows[i + 1] <= rows[i]
    for j in range(len(start) - 1):
        first = start[j]
        if 0 < first < len(rows):
            n_faults -= (first < start[j + 1]) & (rows[unsigned(first)] <= rows[unsigned(first - 1)])
    return n_faults == 0


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = np.ascontiguousarray(array.view(np.uint8) if array.dtype == bool else array).view()
    view.flags.writeable = False
    return view


def _canonical(X: Any) -> Any:
    """X as sorted CSC without duplicates. It shares the caller's arrays if they are so already."""
    try:
        if X.format not in ("csc", "csr"):
            X = sp.coo_array(X)
            X = sp.coo_array((X.data, X.coords), shape=X.shape).tocsc()  # the constructor checks the indices
        # A wrapper of our own, because SciPy notes what it learns on the object that it is asked about.
        data = X.data.astype(np.float64) if X.dtype.char == "g" else X.data
        X = (sp.csc_array if X.format == "csc" else sp.csr_array)((data, X.indices, X.indptr), shape=X.shape)
        if X.format == "csc" and _is_sorted(_read_only(X.indices), _read_only(X.indptr), X.shape[0]):
            X.has_canonical_format = True  # SciPy's own checks take three times as long
            return X
        X.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"X is not a valid sparse matrix: {error}") from None
    X = X.tocsc()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


class SparseDesign(Design):
    """Scans read X itself, with all their residuals in one pass."""

    has_row_numbers = True
    scan_width = 8

    def __init__(self, X: Any, threads: int) -> None:
        self.matrix = X = _canonical(X)
        self.shape = n, d = X.shape
        self._X = Compressed(_read_only(X.data), _read_only(X.indices), _read_only(X.indptr))
        self._chunk = 1 + _CHUNK_ENTRIES * d // (X.nnz + 4 * d)
        self.unweighted_moments = Moments(*self._survey_all(np.full(n, 1 / n), threads))

    def _survey_all(self, weights: Vector, threads: int) -> Matrix:
        out, counted = np.empty((2, self.shape[1])), int(np.count_nonzero(weights))

        def survey(chunks: Iterator[slice]) -> None:
            scratch = np.empty((2, self.shape[0]))
            for chunk in chunks:
                _survey(self._X, chunk.start, chunk.stop, weights, counted, scratch, out)

        in_chunks(survey, self.shape[1], self._chunk, threads)
        return out

    def moments(self, weights: Vector, threads: int) -> Moments:
        out = self._survey_all(weights, threads)
        self._check_still_finite(np.arange(self.shape[1]), out)
        return Moments(*out)

    def centres(self, moments: Moments) -> Vector:
        # Centring fills a column in, so it is only for those that are mostly full, and so near the intercept.
        return np.where(np.abs(moments.mean) > moments.std, moments.mean, 0.0)

    def probe(self, residuals: Matrix) -> SparseProbe:
        n, lanes = self.shape[0], padded(len(residuals))
        by_row, sums = aligned((n, lanes), zero=False), np.empty(lanes)
        norm = math.sqrt(n) * _interleave(residuals, by_row, sums)
        return SparseProbe(self._X, self.unweighted_moments, by_row, sums, norm)

    def scan(self, which: Indices, centre: Vector, residuals: Matrix, threads: int) -> Matrix:
        probe, out = self.probe(residuals), np.empty((len(which), 5))

        def scan(chunks: Iterator[slice]) -> None:
            estimates = aligned((32, len(probe.sums)))
            for chunk in chunks:
                if not _scan(probe, which[chunk], centre, estimates, out[chunk]):
                    self._check_still_finite(which[chunk], out[None, chunk, LAST])

        in_chunks(scan, len(which), 1 + self._chunk * len(which) // self.shape[1] + 2000, threads)
        return out

    def lengths(self, which: Indices, centre: Vector) -> Indices:
        height, start = padded(self.shape[0]), self._X.start
        sizes = (start[which + 1] - start[which]).astype(np.int64)
        # From a quarter full, the vector loops beat indexing.
        return np.where((centre[which] != 0) | (4 * sizes >= height), height, sizes)

    def root_lengths(self, centre: Vector) -> Vector:
        roots = np.subtract(self._X.start[1:], self._X.start[:-1], dtype=np.float64)
        roots[centre != 0] = self.shape[0]
        return np.sqrt(roots, out=roots)

    def gather(self, which: Indices, scaling: Scaling, out: Columns, threads: int) -> None:
        _gather(self._X, self.shape[0], which, scaling, out)

    def take(self, which: Indices) -> Any:
        return self.matrix[:, which]
