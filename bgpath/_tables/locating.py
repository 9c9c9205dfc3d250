"""Where a model's columns are in another table: by name where both sides have names, and otherwise by position."""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bgpath._common.quick import filled
from bgpath._tables.encoding import distinct_names
from bgpath._tables.labels import Array
from bgpath._tables.schema import Schema
from bgpath._tables.table import Header, Table, note
from bgpath._tables.variant_match import VariantMatch
from bgpath._tables.variants import Match, match_variants
from bgpath.designs.plink import Plink
from bgpath.errors import InputError

ABSENT = -1
_REPEAT = re.compile(r"(.*) \((\d+)\)")


class Location(NamedTuple):
    """By feature."""

    columns: Array  # in the table, or ABSENT
    encoded: Array  # whether that column holds the feature itself, rather than labels to make it from
    swapped: Array  # whether it counts a variant's other allele
    by_name: bool
    variants: VariantMatch | None = None  # if the table is a PLINK set


def _are_places(names: tuple[str, ...], width: int) -> bool:
    return all(name.isdecimal() and int(name) < width for name in names)


def _goes_by_name(schema: Schema, header: Header) -> bool:
    """The labels 0, 1, 2 ... are names only beside other whole numbers."""
    if schema.named and header.named:
        return True
    if schema.named and header.numbered:
        return _are_places(schema.column_names, header.width)
    if schema.numbered and header.named:
        return "0" in (header.names or ()) or _are_places(header.names or (), schema.n_columns)
    return False


def locate(schema: Schema, header: Header, features: Array) -> Location:
    unswapped = np.zeros(len(features), bool)
    is_number = schema.categorical_of[features] < 0 if schema.categoricals else ~unswapped
    if not _goes_by_name(schema, header):
        return _by_position(schema, header, features, is_number)
    if isinstance(header, Table) and isinstance(header.matrix, Plink):
        return _variants(schema, header, features)
    if header.names is not None and header.names == schema.feature_names:
        return Location(features, ~unswapped, unswapped, True)
    finder = _NameFinder(schema, header)
    columns = np.array([finder.find(schema.column_name(j)) for j in features.tolist()], np.int64)
    for at in np.flatnonzero((columns == ABSENT) & ~is_number):  # the table may hold the indicators themselves
        columns[at] = finder.find(schema.feature_name(features[at]))
        is_number[at] = columns[at] != ABSENT
    return Location(columns, is_number, unswapped, True)


def _by_position(schema: Schema, header: Header, features: Array, is_number: Array) -> Location:
    """The table holds the training table's columns, those that gave features, or the features themselves."""
    columns = schema.column_of[features] if schema.categoricals else features
    has_labels = not isinstance(header, Table) or bool(header.labels)
    if header.width == schema.n_features and not (has_labels and header.width == schema.n_columns):
        columns, is_number = features, filled(len(features), True, bool)
    elif header.width == schema.file_width and schema.file_columns is not None:
        columns = schema.file_columns[columns]
    elif header.width != schema.n_columns:
        raise InputError(
            f"{header.source} has {header.width:,} columns, but the model was fitted on {schema.n_columns:,}, "
            "and there are no names to match"
        )
    if schema.named != header.named:
        note(f"{header.source}: columns are matched by position, as only one side has names")
    return Location(columns, is_number, np.zeros(len(features), bool), False)


class _NameFinder:
    def __init__(self, schema: Schema, header: Header) -> None:
        self._schema, self._header = schema, header

    @cached_property
    def in_same_order(self) -> bool:
        """Whether the table has all the model's columns in their order, which alone can tell namesakes apart."""
        known = self._schema.features_by_name
        names = tuple(name for name in self._header.names or () if name in known)
        return distinct_names(self._header.source, names) == self._schema.column_names

    def cannot_tell(self, name: str) -> InputError:
        return InputError(f"{self._header.source}: the model's column {name!r} cannot be told from its namesakes")

    def find(self, name: str) -> int:
        header, repeat = self._header, 0
        found = header.namesakes(name)
        if not found and (match := _REPEAT.fullmatch(name)) and match[1] in self._schema.features_by_name:
            name, repeat = match[1], int(match[2]) - 1
            found = header.namesakes(name)
        if not found:
            return ABSENT
        spelling = header.name(found[0])
        if spelling != name and spelling in self._schema.features_by_name:  # the model tells the two cases apart
            return ABSENT
        second = f"{name} (2)"
        was_repeated = second in self._schema.features_by_name and not header.namesakes(second)
        if len(found) == 1 and not was_repeated:
            return found[0]
        if repeat >= len(found) or not self.in_same_order:
            raise self.cannot_tell(name)
        return found[repeat]


def _variants(schema: Schema, table: Table, features: Array) -> Location:
    finder = _NameFinder(schema, table)

    def choose(feature: int, matches: list[Match]) -> Match:
        if Match(feature) not in matches or not finder.in_same_order:
            raise InputError(f"{finder.cannot_tell(schema.feature_name(feature))}, as its ID is a duplicate there")
        return Match(feature)

    match = match_variants(schema, table.matrix, features, choose)
    return Location(match.columns, np.ones(len(features), bool), match.swapped, True, match)
