"""Small matrices of bgpath's own making, whose columns are already scaled. They need no sketch and no checks."""

from __future__ import annotations

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath.designs.base import Design, Moments, Scaling
from bgpath.designs.columns import Columns


class _Unscreened(Design):
    """For a working set that holds every column from the start, with equal weights and no centres."""

    def moments(self, weights: Vector, threads: int) -> Moments:
        raise NotImplementedError

    def scan(self, which: Indices, centre: Vector, residuals: Matrix, threads: int) -> Matrix:
        raise NotImplementedError


class ScaledColumns(_Unscreened):
    """`columns` has one in each of its rows."""

    def __init__(self, columns: Matrix) -> None:
        self._columns = columns
        d, n = columns.shape
        self.shape = n, d
        mean = columns.sum(axis=1) / n
        deviations = columns - mean[:, None]
        self.unweighted_moments = Moments(mean, np.sqrt(np.einsum("ji,ji->j", deviations, deviations) / n))

    def gather(self, which: Indices, scaling: Scaling, out: Columns, threads: int) -> None:
        n = self.shape[0]
        gathered = out.values[out.start[0] : out.start[-1]].reshape(len(which), out.height)
        gathered[:, :n] = self._columns[which] * scaling.inv_scale[which, None]
        gathered[:, n:] = 0

    def take(self, which: Indices) -> Matrix:
        return self._columns[which].T


class Identity(_Unscreened):
    """The identity matrix, as sparse columns."""

    has_row_numbers = True

    def __init__(self, d: int) -> None:
        self.shape = d, d
        self.unweighted_moments = Moments(np.full(d, 1 / d), np.full(d, (d - 1) ** 0.5 / d))

    def lengths(self, which: Indices, centre: Vector) -> Indices:
        return np.ones(len(which), np.int64)

    def gather(self, which: Indices, scaling: Scaling, out: Columns, threads: int) -> None:
        entries = slice(out.start[0], out.start[-1])
        out.values[entries] = scaling.inv_scale[which]
        out.rows[entries] = which

    def take(self, which: Indices) -> Matrix:
        return (np.arange(self.shape[0])[:, None] == which).astype(float)
