"""Named columns of numbers and labels, wherever they came from."""

from __future__ import annotations

import difflib
import logging
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from bgpath._tables.cells import folded, number
from bgpath._tables.labels import Array, Labels
from bgpath.designs.base import Design
from bgpath.designs.plink import Plink
from bgpath.errors import InputError

note = logging.getLogger("bgpath._tables").info  # tells the user what was assumed

_MOST_COMPARED = 100_000  # names among which a near miss is looked for


class Advice(NamedTuple):
    """The remedies that messages offer, in the terms of Python or of the command line. {0} is a column or a cell."""

    first_row: int = 0
    missing: str = 'give missing="mean", "median", "zero" or "drop"'
    marker: str = "replace {0!r} by NaN if it marks a missing value"
    declare: str = "make it a categorical if it holds labels"
    drop: str = "drop it"
    unseen: str = 'give unseen="missing" to treat it as a missing value'
    absent: str = 'give absent="mean" to use the training mean'
    strand: str = 'open the set with strand="same" if it is on the training set\'s strand'
    calls: str = 'the model was fitted with no rule for that; open the set with missing="mean"'
    decimal_comma: str = 'read it with decimal=","'


@dataclass(eq=False, kw_only=True)
class Header(ABC):
    """The names of a table's columns, which can be matched before any column is read."""

    source: str = "X"  # what messages call the table
    width: int
    names: tuple[str, ...] | None = None
    named: bool = True  # False if there are no names, or only made-up ones
    numbered: bool = False  # whether it has no names but labels its columns 0, 1, 2 ..., as pandas does by default
    distinct: bool = False  # whether the names are known to differ, which takes time to check
    open_ended: bool = False  # whether a column that it does not mention is zero
    terms: dict[str, str] | None = None  # of a model matrix, by the names of its columns
    advice: Advice = field(default_factory=Advice)

    def __post_init__(self) -> None:
        self.named = self.named and self.names is not None

    @abstractmethod
    def select(self, columns: Array) -> Table:
        """A table of these columns."""

    @cached_property
    def _exact(self) -> dict[str, int]:
        return dict(zip(self.names or (), range(self.width), strict=False))

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for j, name in enumerate(self.names or ()):
            columns.setdefault(folded(name), []).append(j)
        return columns

    def namesakes(self, name: str) -> list[int]:
        """The columns of exactly this name or, failing that, those that differ only in case and spacing."""
        if self.names is None:
            return [int(name)] if name.isdecimal() and int(name) < self.width else []
        if name in self._exact and len(self._exact) == self.width:
            return [self._exact[name]]
        near = self._loose.get(folded(name), [])
        return [j for j in near if self.names[j] == name] or near

    def find(self, name: str) -> int | None:
        found = self.namesakes(name)
        if len(found) > 1:
            raise InputError(f"{self.source} has {len(found)} columns named {name!r}")
        return found[0] if found else None

    def name(self, j: int) -> str:
        return str(j) if self.names is None else self.names[j]

    def lacks(self, name: str) -> InputError:
        return lacks(self.source, name, self.names or ())


def lacks(source: str, name: str, known: Sequence[str]) -> InputError:
    # A name that differs in its digits is another variant or gene, not a misspelling.
    digits = set(filter(str.isdigit, name))
    alike = difflib.get_close_matches(name, known[:_MOST_COMPARED], 1) if len(digits) == 0 else []
    if alike:
        return InputError(f"{source} has no column {name!r}; did you mean {alike[0]!r}?")
    return InputError(f"{source} has no column {name!r}; it has {listed(known) or 'no names for its columns'}")


def listed(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(map(repr, names[:most])) + (", ..." if len(names) > most else "")


@dataclass(eq=False, kw_only=True)
class Table(Header):
    matrix: Any  # the numbers: dense, sparse, a Plink or a design, with a row for each sample and NaN where missing
    width: int = -1  # by default, the matrix's
    slots: Array | None = None  # each column's place in the matrix, if it differs; it means nothing for labels
    labels: dict[int, Labels] = field(default_factory=dict)  # the columns that are not numbers
    ids: Sequence[Any] | None = None  # of the rows
    file_width: int | None = None  # if columns of the file have been left out: the number of all
    file_columns: Array | None = None  # and each other column's place among them

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width < 0:
            self.width = self.matrix.shape[1]

    @property
    def height(self) -> int:
        return int(self.matrix.shape[0])

    def slots_of(self, columns: Array) -> Array:
        return columns if self.slots is None else self.slots[columns]

    def renamed(self, names: tuple[str, ...]) -> Self:
        return replace(self, names=names)

    def select(self, columns: Array) -> Self:
        """Nothing is copied."""
        labels = {}
        if self.labels:
            labels = {at: self.labels[j] for at, j in enumerate(columns.tolist()) if j in self.labels}
        names = tuple(map(self.name, columns.tolist()))
        return replace(
            self,
            width=len(columns),
            names=names,
            slots=self.slots_of(columns),
            labels=labels,
            file_width=self.file_width or self.width,
            file_columns=columns if self.file_columns is None else self.file_columns[columns],
        )

    def declaring(self, columns: Collection[int]) -> Self:
        """With these columns taken as labels, whatever they look like."""
        declared = {j: self.as_labels(j)._replace(origin="categorical") for j in columns}
        return replace(self, labels=self.labels | declared)

    def numbers(self, columns: Array) -> Any:
        """Some columns that are not labels: sparse if the table is, and with NaN where missing."""
        slots = self.slots_of(columns)
        if isinstance(self.matrix, Plink):
            return self.matrix.raw(slots)
        return self.matrix.take(slots) if isinstance(self.matrix, Design) else self.matrix[:, slots]

    def values(self, j: int) -> Array:
        """One column: numbers with NaN for a missing one, or text with None."""
        return self.labels[j].cells() if j in self.labels else dense(self.numbers(np.array([j])))[:, 0]

    def as_labels(self, j: int) -> Labels:
        return self.labels[j] if j in self.labels else Labels.of(self.values(j))

    def cell(self, row: int, column: str) -> str:
        """Where a value is, for a message."""
        count = row + self.advice.first_row
        label = "" if self.ids is None or str(self.ids[row]) == str(count) else f" ({str(self.ids[row])!r})"
        return f"{self.source}, row {count}{label}, column {column!r}"

    def not_a_number(self, name: str, labels: Labels, other_remedies: str = "") -> InputError:
        """Names the first cell that is not a number, and only remedies that would then make it one."""
        words = {level for level in labels.levels if number(level) is None}
        row = labels.first_row(words)
        cell = labels.levels[labels.codes[row]]
        remedy = ""
        if labels.numbers(",") is not None:
            remedy = f", or {self.advice.decimal_comma}"
        elif len(words) <= 3 and len(words) < len(labels.levels) and not any(map(str.isdigit, cell)):
            remedy = f", or {self.advice.marker.format(cell)}"
        return InputError(f"{self.cell(row, name)}: {cell!r} is not a number; correct it{remedy}{other_remedies}")

    def check_cells(self, name: str, values: Array, remedy: str | None, among: Array | None = None) -> None:
        """Refuse an infinity and, if there is a `remedy` to offer, a missing value: in any row, or `among` some."""
        among = np.arange(len(values)) if among is None else among
        values = values[among]
        if self.names is None and self.ids is None and not self.advice.first_row:  # an array in Python
            bad = np.flatnonzero(np.isinf(values) if remedy is None else ~np.isfinite(values))
            for row in bad[:1]:
                advice = f"; {remedy}" if np.isnan(values[row]) else ""
                raise InputError(f"X holds {values[row]} at row {row}, column {name}{advice}")
        if values.dtype.kind == "f" and len(rows := among[np.nonzero(np.isinf(values))[0]]):
            raise InputError(f"{self.cell(rows[0], name)}: the value is infinite")
        if remedy is not None and len(rows := among[is_missing(values)]):
            others = f", like {len(rows) - 1:,} more in that column" if len(rows) > 1 else ""
            raise InputError(f"{self.cell(rows[0], name)}: the value is missing{others}; {remedy}")


def refuse_gaps(table: Table, columns: Array) -> None:
    """Name the first missing or infinite value in these columns, if there is one."""
    for j in columns.tolist():
        table.check_cells(table.name(j), table.values(j), table.advice.missing)


def dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, np.float64)


def is_missing(values: Array) -> Array:
    """Whether each row holds a NaN, a None or the like."""
    if values.dtype.names:
        return np.any([is_missing(values[name]) for name in values.dtype.names], axis=0)
    if values.dtype == object:
        import pandas

        missing = pandas.isna(values)
    else:
        missing = values != values
    return missing.reshape(len(values), -1).any(axis=1)
