"""What a fit on an X that is not in memory needs, and how many columns its memory limit leaves room for.

A limit that the user has set is strict: a fit that cannot stay within it is refused, or its path ends. The default one
only guides how many candidates are held. Sizes are in bytes.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bgpath._common.arrays import Vector
from bgpath._solver.problem import Problem
from bgpath.designs.base import Design
from bgpath.designs.sketch import CODE_MULTIPLE
from bgpath.errors import InputError
from bgpath.interfaces.penalty import Penalty
from bgpath.runtime.simd import padded
from bgpath.runtime.two_bit import packed_length

# A model of k features takes this many columns: the path must solve one more lambda, with candidates, to know its end.
_COLUMNS_PER_FEATURE = 1.5
_SPARE_COLUMNS = 100
_PLANNED_SHARE = 0.75  # of the room for columns. The rest is for those that a KKT check adds.
_FEWEST_ADDED = 16  # however low the limit, the path must be able to grow
_FEATURES_PER_CANDIDATE = 2  # and fewer candidates than this allows would mean a pass for every lambda

_BLOCKS = 4e6  # of X, that a pass has in hand
_SKETCH_PER_BYTE = 11 / 9  # the most that a sketch takes, for each byte of the limit that it leaves

# For each column of X.
_PER_COLUMN = 60  # its moments and scales
_PER_VARIABLE = 100  # the screen's bounds, and a scan's results
_PER_VARIABLE_IF_EXACT = 320  # the products that an exact scan keeps, for a batch of 40 lambdas
# For each column of the working set.
_PER_FULL_VALUE = 10  # float64, and its int16 copy
_PER_WORKING_VARIABLE = 1000  # the kernels' scratch, and two batches of solutions
_LARGEST_FACTOR = 6000  # variables, or twice the rows: see `subproblem.cost_model`
_PER_FACTOR_ENTRY = 8  # half of a square matrix, twice over while it grows
# With so many rows for each, packed columns take under 20 iterations for a system, and so have no larger factor.
_ROWS_PER_ITERATED_VARIABLE = 4
_LARGEST_PACKED_FACTOR = 1000
# Vectors by row, for each output.
_LASTING_VECTORS = 40  # the response, the point, and scratch
_ENTERING_VECTORS = 32  # more, for the Cholesky factor, up to so many values
_MOST_ENTERING_VALUES = 1 << 20
_BATCHES = 2.25  # of residuals: two in float64, and one rounded to int16
_LONGEST_BATCH = 40
MOST_RESIDUAL_VALUES = 1 << 22  # in a batch's residuals, which then take 32 MB


class MemoryLimitError(InputError):
    """A fit needs more than the user's `memory_limit`. Unlike other refusals, it is no reason to leave out a fold."""


def in_units(size: float) -> str:
    """Rounded up, so that a limit of this much is enough."""
    return f"{math.ceil(size / 1e6)} MB" if size < 1e9 else f"{math.ceil(size / 1e8) / 10:g} GB"


def bytes_by_column(design: Design, n_outputs: int) -> float:
    """What a fit keeps for all the columns of X, whether or not they are in its working set."""
    per_variable = _PER_VARIABLE + _PER_VARIABLE_IF_EXACT * design.scans_exactly
    return (_PER_COLUMN + per_variable * n_outputs) * design.shape[1]


def _packs_most(design: Design) -> bool:
    """By a sample of its columns."""
    return bool(design.can_pack(np.arange(9) * (design.shape[1] - 1) // 8).mean() > 0.5)


class Footprint(NamedTuple):
    """One fit's memory, apart from any sketch of X."""

    design: Design
    n_outputs: int
    penalty: Penalty | None = None
    n_free: int = 0  # unpenalised columns
    is_relaxed: bool = False

    @classmethod
    def of(cls, problem: Problem) -> Footprint:
        return cls(problem.design, problem.n_outputs, problem.penalty, len(problem.free))

    @property
    def _is_packed(self) -> bool:
        """The basis of an orthonormalised group never is."""
        grouping = None if self.penalty is None else self.penalty.grouping
        return not (grouping is not None and grouping.orthonormal) and _packs_most(self.design)

    @property
    def fixed(self) -> float:
        """What does not grow with the working set."""
        n = self.design.shape[0]
        n_values = n * self.n_outputs
        batch = min(_LONGEST_BATCH * n_values, max(MOST_RESIDUAL_VALUES, 2 * n_values))
        entering = min(_ENTERING_VECTORS * n_values, _MOST_ENTERING_VALUES)
        by_row = 8 * (_LASTING_VECTORS * n_values + entering + _BATCHES * batch + n * self.n_free)
        return _BLOCKS + by_row + bytes_by_column(self.design, self.n_outputs)

    @property
    def per_gathered_column(self) -> int:
        height = padded(self.design.shape[0])
        return 8 * (packed_length(height) if self._is_packed else height)

    @property
    def per_column(self) -> float:
        """With all that goes with it."""
        stored = self.per_gathered_column if self._is_packed else _PER_FULL_VALUE * self.design.shape[0]
        return stored + _PER_WORKING_VARIABLE * self.n_outputs

    def _beside_columns(self, n_features: float) -> float:
        """The Cholesky factor, the sums of tied columns, and the refits' own columns and factor."""
        n = self.design.shape[0]
        size = n_features * self.n_outputs
        is_packed = self._is_packed
        iterates = is_packed and _ROWS_PER_ITERATED_VARIABLE * n_features <= n
        largest = min(_LARGEST_PACKED_FACTOR if iterates else _LARGEST_FACTOR, 2 * n * self.n_outputs)
        total = _PER_FACTOR_ENTRY * min(size, largest) ** 2
        if self.penalty is not None and self.penalty.ties_magnitudes:
            total += (4 if is_packed else _PER_FULL_VALUE) * n * size  # only a sum of two or more is unpacked
        if self.is_relaxed:
            total += n_features * self.per_column + _PER_FACTOR_ENTRY * min(size, n * self.n_outputs) ** 2
        return total

    def for_model(self, n_features: float) -> float:
        """The least that a path needs, to end at a model of so many features."""
        n_columns = min(_COLUMNS_PER_FEATURE * n_features + _SPARE_COLUMNS, self.design.shape[1])
        return self.fixed + n_columns * self.per_column + self._beside_columns(n_features)

    def most_columns(self, n_features: int, memory: float) -> float:
        """How many a working set can hold within `memory`, while its model has so many features."""
        return (memory - self.fixed - self._beside_columns(n_features)) / self.per_column

    def check(self, max_features: int | None) -> None:
        """Refuse a path that a strict limit has no room for."""
        if self.design.strict_memory == math.inf:
            return
        n_features = max_features if max_features is not None and is_a_cap(self.design, max_features) else 0
        if (needed := self.for_model(n_features)) > self.design.strict_memory:
            what = f"a path to max_features = {n_features:,}" if n_features else "even the smallest model"
            raise refusal(self.design, needed, f"memory_limit is too low for {what}, which needs")


def is_a_cap(design: Design, max_features: int) -> bool:
    """A larger one says nothing of where a path will end."""
    return max_features < min(design.shape)


def refusal(design: Design, needed: float, lead: str) -> MemoryLimitError:
    """The message is `lead`, and then a limit that would leave a fit the bytes that are `needed`."""
    sketch = 0.0
    if design.on_disk and not design.scans_exactly and not _packs_most(design):
        # It grows with the limit, until it has a byte for every value.
        sketch = min(needed * _SKETCH_PER_BYTE, math.prod(design.shape) + design.shape[1] * CODE_MULTIPLE)
    return MemoryLimitError(f"{lead} a limit of about {in_units(needed + sketch)}")


def room_for_candidates(problem: Problem, n_active: int) -> float:
    """How many columns the next batch may hold beside those that are in use."""
    design = problem.design
    if design.working_memory == math.inf:
        return math.inf
    footprint = Footprint.of(problem)
    most = footprint.most_columns(n_active // problem.n_penalty_terms, design.shared_memory)
    planned = min(design.working_memory / footprint.per_gathered_column, _PLANNED_SHARE * most)
    # A model that has outgrown its share goes on at a useful pace, as far as a strict limit allows.
    allowed = footprint.most_columns(n_active // problem.n_penalty_terms, design.strict_memory)
    least = min(n_active / _FEATURES_PER_CANDIDATE, _PLANNED_SHARE**2 * (allowed - n_active))
    return max(planned - n_active, least, _FEWEST_ADDED)


def room_for_violators(problem: Problem, coef: Vector, n_held: int) -> float:
    """How many columns a KKT check may add to the `n_held` of a working set, which has these coefficients."""
    design = problem.design
    if design.working_memory == math.inf:
        return math.inf
    footprint = Footprint.of(problem)
    n_active = int(np.count_nonzero(coef)) // problem.n_outputs
    share = footprint.most_columns(n_active, design.shared_memory) - n_held
    allowed = footprint.most_columns(n_active, design.strict_memory) - n_held
    return max(share, min(n_active / _FEATURES_PER_CANDIDATE, allowed / 2), _FEWEST_ADDED)


def check_columns(problem: Problem, n_columns: int, n_values: int) -> None:
    """Refuse to store so many float64 entries, if a strict limit has no room for them. This is the last resort."""
    design = problem.design
    if design.strict_memory < math.inf:
        needed = Footprint(design, problem.n_outputs).fixed + 8 * n_values
        if needed > design.strict_memory:
            raise refusal(design, needed, f"memory_limit is too low to hold {n_columns:,} columns of X, which needs")
