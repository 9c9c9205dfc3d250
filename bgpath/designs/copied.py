"""A few columns of a design, held in memory."""

from __future__ import annotations

from typing import Any, NamedTuple

from bgpath._common.arrays import Indices
from bgpath.designs.base import Design


class CopiedColumns(NamedTuple):
    """Stands in for a design of which only these columns, in ascending order, will be taken."""

    shape: tuple[int, int]
    columns: Indices
    values: Any

    @classmethod
    def of(cls, design: Design, columns: Indices) -> CopiedColumns:
        return cls(design.shape, columns, design.take(columns))

    def take(self, which: Indices) -> Any:
        return self.values[:, self.columns.searchsorted(which)]

    def take_rows(self, which: Indices, rows: Indices) -> Any:
        return self.values[rows][:, self.columns.searchsorted(which)]

    def check_unchanged(self) -> None:
        """A copy cannot change."""
