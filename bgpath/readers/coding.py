"""How a model's features were made from a file's columns, kept so that they can be made from another file's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from bgpath.designs import Plink
from bgpath.errors import InputError
from bgpath.readers.cells import as_text
from bgpath.readers.features import Features, check_cells, fill_value, indicator, not_a_number
from bgpath.readers.table import Array, Table, dense, folded, note

_BLOCK = 1 << 24  # values read at a time


class Source(NamedTuple):
    """Where one feature came from."""

    feature: int
    place: int  # among the file's columns
    name: str
    repeat: int  # how many earlier columns had the same name
    level: str | None
    fill: float


def _columns(matrix: Any, places: Sequence[int]) -> Array:
    which = np.array(places, int)
    return matrix.raw(which) if isinstance(matrix, Plink) else dense(matrix[:, which])


def _namesakes(table: Table) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for j, name in enumerate(table.names or ()):
        places.setdefault(name, []).append(j)
    return places


@dataclass(frozen=True)
class Coding:
    features: int
    width: int  # of the file
    unused: list[int]  # its columns that gave no feature
    named: bool
    missing: str
    levels: dict[str, list[str]]
    sources: list[Source]  # only of the features that the model uses

    @classmethod
    def of(cls, features: Features, used: Array) -> Coding:
        table, fills, namesakes = features.table, np.zeros(len(used)), _namesakes(features.table)
        if features.missing in ("mean", "median"):  # filling in changes neither
            for first in range(0, len(used), step := 1 + _BLOCK // table.matrix.shape[0]):
                block = _columns(features.matrix, used[first : first + step].tolist())
                fills[first : first + step] = [fill_value(column, features.missing) for column in block.T]
        sources = []
        for feature, j, fill in zip(used.tolist(), features.sources[used].tolist(), fills.tolist(), strict=True):
            name = table.name(j)
            sources.append(Source(feature, j, name, namesakes.get(name, [j]).index(j), features.level(feature), fill))
        width = table.matrix.shape[1]
        unused = np.delete(np.arange(width), features.sources).tolist()
        levels = {table.name(j): found for j, found in features.levels.items()}
        return cls(len(features.sources), width, unused, table.named, features.missing, levels, sources)

    @classmethod
    def plain(cls, d: int, names: Sequence[str] | None, used: Array) -> Coding:
        """For a model that was fitted in Python, on columns as they were."""
        sources = [Source(j, j, str(j) if names is None else names[j], 0, None, 0.0) for j in used.tolist()]
        return cls(d, d, [], names is not None, "refuse", {}, sources)

    def _by_position(self, table: Table, sources: list[Source]) -> list[int | None]:
        width, fewer = table.matrix.shape[1], self.width - len(self.unused)
        if width not in (self.width, fewer):
            raise InputError(
                f"{table.file} has {width:,} columns, but the model needs {fewer:,}, and there are no names to match"
            )
        if self.named != table.named:
            note(f"{table.file}: columns are matched by position, as only one side has names")
        unused = self.unused if width == fewer else []
        return [source.place - int(np.searchsorted(unused, source.place)) for source in sources]

    def _by_name(self, table: Table, sources: list[Source]) -> list[int | None]:
        namesakes = _namesakes(table)
        places: list[int | None] = []
        for source in sources:
            same = namesakes.get(source.name, [])
            if source.repeat or len(same) > 1:
                # Only the same order of columns can tell namesakes apart.
                if source.repeat >= len(same) or table.matrix.shape[1] not in (
                    self.width,
                    self.width - len(self.unused),
                ):
                    raise InputError(
                        f"{table.file}: the model's column {source.name!r} cannot be told from its namesakes"
                    )
                places.append(same[source.repeat])
            else:
                places.append(table.find(source.name))
        return places

    def _values(self, table: Table, source: Source, place: int, numbers: Array) -> Array:
        if source.level is None:
            if place in table.text:
                raise not_a_number(table, source.name, table.text[place])
            return numbers
        cells, known = table.text[place] if place in table.text else as_text(numbers), self.levels[source.name]
        if unseen := set(cells) - {None, *known}:
            row = next(i for i, cell in enumerate(cells) if cell in unseen)
            labels = ", ".join(map(repr, known[:8])) + (", ..." if len(known) > 8 else "")
            raise InputError(f"{table.cell(row, source.name)}: the model has not seen {cells[row]!r}, only {labels}")
        return indicator(cells, source.level)

    def apply(self, table: Table, used: Array) -> tuple[sp.csc_array, Array]:
        """A matrix that holds the `used` features of `table`, and the rows that the missing rule keeps."""
        wanted, n = set(used.tolist()), table.matrix.shape[0]
        sources = [source for source in self.sources if source.feature in wanted]
        places = (self._by_name if self.named and table.named else self._by_position)(table, sources)
        flipped = _by_other_allele(table) if None in places else {}
        complete, columns = np.ones(n, bool), np.zeros((len(sources), n))
        found = [flipped.get(folded(s.name)) if j is None else j for s, j in zip(sources, places, strict=True)]
        present = [at for at, place in enumerate(found) if place is not None]
        columns[present] = _columns(table.matrix, [place for place in found if place is not None]).T
        for column, source, place, direct in zip(columns, sources, found, places, strict=True):
            if place is None and not (table.open_ended and source.name.isdecimal()):
                raise table.lacks(source.name)
            if place is not None:
                column[:] = 2 - column if direct is None else self._values(table, source, place, column)
            check_cells(table, source.name, column, self.missing, "the model was fitted with no rule for that")
            complete &= ~np.isnan(column) | (self.missing != "drop")
            column[np.isnan(column)] = source.fill
        packed = sp.csc_array(columns.T)
        start = packed.indptr[np.searchsorted([source.feature for source in sources], np.arange(self.features + 1))]
        return sp.csc_array((packed.data, packed.indices, start), shape=(n, self.features)), complete


def _by_other_allele(table: Table) -> dict[str, int]:
    """Variants by the names they would have if the .bim file listed their alleles the other way round."""
    if not isinstance(X := table.matrix, Plink):
        return {}
    pairs = zip(X.feature_names, X.other_alleles, strict=True)
    return {folded(f"{name.rpartition('_')[0]}_{allele}"): j for j, (name, allele) in enumerate(pairs)}
