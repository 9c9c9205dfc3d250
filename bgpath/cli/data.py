"""A job's files, read and lined up. Jobs that differ only in their response or model share one `Data`."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import bgpath
from bgpath import families
from bgpath._common import frames
from bgpath._tables.cells import folded, is_number_like
from bgpath._tables.encoding import Encoding, encode
from bgpath._tables.labels import NO_LABEL, Array, Labels
from bgpath._tables.missing import columns_with_gaps
from bgpath._tables.table import refuse_gaps
from bgpath.cli.layouts import first_that_works, layout_of, remembered_options, response_layouts
from bgpath.cli.readers import read
from bgpath.cli.readers.data_file import DataFile
from bgpath.cli.readers.layout import Layout
from bgpath.cli.readers.lists import FeatureNames
from bgpath.cli.readers.matching import ABSENT, Match, match_rows
from bgpath.cli.readers.plink import as_phenotype
from bgpath.cli.settings import Settings
from bgpath.designs.base import Design
from bgpath.designs.plink import Plink
from bgpath.errors import InputError


def not_features(settings: Settings) -> tuple[str, ...]:
    """The data file's columns that have some other part to play."""
    targets = [] if settings.response else [settings.target or "y", *settings.aside]
    targets = [name for target in targets for name in settings.response_columns(target)]
    return tuple(sorted({*targets, *settings.roles()}))


def sharing(settings: Settings) -> tuple[Any, ...]:
    """Equal for jobs that have the same X."""
    layout = layout_of(settings, not_features(settings))
    return settings.data.resolve(), layout, settings.missing, settings.memory_limit


def read_response(settings: Settings, layout: Layout) -> DataFile:
    """The data file's --id names this file's IDs too, if it has such a column."""
    assert settings.response is not None
    table = read(settings.response, layout)
    if layout.id is None and settings.id is not None and table.named and table.namesakes(settings.id):
        return read(settings.response, replace(layout, id=settings.id))
    return table


def _family_advice(labels: Labels) -> str:
    """For a response of text that looks like classes, rather than like numbers with a slip among them."""
    classes = set(map(folded, labels.levels))
    if not 2 <= len(classes) <= max(len(labels.codes) // 2, 2) or any(map(is_number_like, classes)):
        return ""
    return f", or give --family {families.default_for_labels(len(classes))} if the column holds classes"


def _as_numbers(table: DataFile, name: str, values: Array | Labels, is_target: bool) -> Array:
    if not isinstance(values, Labels):
        return values
    if (numbers := values.numbers()) is None:
        raise table.not_a_number(name, values, _family_advice(values) if is_target else "")
    return numbers


def _as_array(values: Array | Labels) -> Any:
    """A categorical keeps its order of levels."""
    if not isinstance(values, Labels):
        return values
    if values.origin != "categorical":
        return values.cells()
    import pandas

    return pandas.Categorical.from_codes(values.codes, values.levels)


def _in_rows(values: Array | Labels, rows: Array) -> Array | Labels:
    """Row ABSENT, the last, is missing."""
    if isinstance(values, Labels):
        return values._replace(codes=np.append(values.codes, NO_LABEL)[rows])
    return np.concatenate((values, np.full((1, *values.shape[1:]), np.nan)))[rows]


def _ids_named(table: DataFile, name: str) -> Labels | None:
    """The sample IDs, if they came from this column. With several rows for a subject, they are its groups too."""
    key = next((key for key in table.keys if folded(key.name) == folded(name)), None)
    return None if key is None else Labels.of(np.array(key.values, object))


def _targets_in(table: DataFile, settings: Settings) -> list[str]:
    if names := settings.targets():
        for name in names:
            if table.column(name) is None:
                raise table.lacks(name)
        if len(set(names)) < len(names):
            raise InputError(f"--target names {max(names, key=names.count)!r} more than once")
        return names
    if table.column("y") is not None:
        return ["y"]
    if settings.response and table.width == 1:
        return [table.name(0)]
    if settings.response and settings.family_class().response_columns is None:
        taken = {table.find(name) for name in settings.roles()}
        if names := [table.name(j) for j in range(table.width) if j not in taken]:
            return names
    where = "" if settings.response else ", or a file that holds it with --response"
    raise InputError(f"name the response with --target{where}: {table.lacks('y')}")


class _Second(NamedTuple):
    table: DataFile
    match: Match


class Samples:
    """The data file, and any second files lined up with its rows."""

    def __init__(self, table: DataFile) -> None:
        self.table = table
        self._responses: dict[Any, _Second] = {}
        self.covariates: dict[Any, Encoding] = {}  # that jobs have read

    def _lined_up(self, settings: Settings, layout: Layout, has_target: bool) -> _Second:
        table = read_response(settings, layout)
        if has_target and settings.target is not None:
            _targets_in(table, settings)
        values = [*(settings.targets() or ["y"]), settings.event, settings.start, settings.weights, *settings.offsets()]
        if table.width == 1 and settings.target is None:
            values.append(table.name(0))
        match = match_rows(self.table, table, [name for name in values if name is not None])
        if match.other_columns:
            table = table.select(np.delete(np.arange(table.width), match.other_columns))
        family = settings.family_class()
        if has_target and not settings.reads_labels():
            for name in _targets_in(table, settings):
                _as_numbers(table, name, table.column(name), not family.has_events)  # type: ignore[arg-type]
        return _Second(table, match)

    def second(self, settings: Settings, has_target: bool = True) -> _Second:
        layouts = response_layouts(settings)
        key = settings.response, tuple(replace(layout, needed=()) for layout in layouts)
        known = self._responses.get(key)
        if known is None or any(known.table.column(name) is None for name in settings.targets()):
            known = self._responses[key] = first_that_works(
                lambda each: self._lined_up(settings, each, has_target), layouts
            )
        return known

    def targets(self, settings: Settings) -> list[str]:
        """The names of the response's columns."""
        return _targets_in(self.second(settings).table if settings.response else self.table, settings)

    def target(self, settings: Settings) -> str:
        """The response's name."""
        return ", ".join(self.targets(settings))

    def offset(self, settings: Settings) -> Any:
        """One column, or one for each output, in the outputs' order."""
        columns = [self.column(settings, name) for name in settings.offsets()]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def column(self, settings: Settings, name: str, *, labels: bool = False, target: bool = False) -> Any:
        """A value for each row of X, from the second file if that has the column."""
        family = settings.family_class()
        table = self.table
        rows = None
        if settings.response and (second := self.second(settings, target)).table.column(name) is not None:
            table = second.table
            rows = second.match.rows
        values = table.column(name)
        if values is None and name == settings.group_column:
            values = _ids_named(table, name)
        if values is None:
            raise (second.table if settings.response else table).lacks(name)
        if not labels:
            values = _as_numbers(table, name, values, target and not family.has_events)
        remedy = table.advice.missing if settings.missing == "refuse" else None
        if rows is None:
            table.check_cells(name, np.asarray(_as_array(values)), remedy)
            return _as_array(values)
        if isinstance(self.table.matrix, Plink):
            takes_two_values = family.normal_errors or (settings.reads_labels() and not family.multi_output)
            values = as_phenotype(values, may_be_status=target and takes_two_values)
        if remedy is not None and ABSENT in rows:
            absent = np.flatnonzero(rows == ABSENT)
            first = self.table.ids[absent[0]] if self.table.ids is not None else f"row {absent[0] + 1}"
            raise InputError(
                f"{table.source} lacks {len(absent):,} of the samples in {self.table.source}, such as {first!r}; "
                f"to leave them out, {remedy}"
            )
        table.check_cells(name, np.asarray(_as_array(values)), remedy, np.sort(rows[rows != ABSENT]))
        return _as_array(_in_rows(values, rows))


def columns_named(table: DataFile, names: tuple[str, ...]) -> set[int]:
    """Any that the reader has taken out already are passed over."""
    columns = set()
    for name in names:
        if (j := table.find(name)) is not None:
            columns.add(j)
        elif folded(name) not in map(folded, table.dropped):
            raise table.lacks(name)
    return columns


class Data(Samples):
    def __init__(self, settings: Settings) -> None:
        layout = layout_of(settings, not_features(settings))
        super().__init__(table := read(settings.data, layout))
        self._settings = settings
        self.target(settings)  # a misspelt name explains more than what that column would do as a feature
        if settings.has_covariates():  # names that DATA lacks are looked for among those
            own = {name: tuple(filter(table.namesakes, getattr(layout, name))) for name in ("drop", "categorical")}
            layout = replace(layout, drop=own["drop"], categorical=own["categorical"])
        self._unwanted = columns_named(table, layout.drop)
        self._unwanted |= {j for name in layout.needed if (j := table.find(name)) is not None}
        if settings.response and (j := self.second(settings).match.own_column) is not None:
            self._unwanted.add(j)
            layout = replace(layout, id=table.name(j))
        features = table.declaring(columns_named(table, layout.categorical) - self._unwanted)
        if self._unwanted:
            features = features.select(np.delete(np.arange(table.width), list(self._unwanted)))
        encoding = encode(features, settings.missing)
        self.encoding = replace(encoding, schema=replace(encoding.schema, reading=remembered_options(layout)))
        self.schema = self.encoding.schema
        self.feature_names = FeatureNames(self.schema, table)
        is_on_disk = isinstance(encoding.matrix, np.memmap | Plink)  # and so is checked when it is prepared
        if not features.labels and not is_on_disk:
            refuse_gaps(encoding.table, columns_with_gaps(encoding.matrix))

    @cached_property
    def design(self) -> Design:
        return bgpath.prepare(self.encoding, self._settings.memory_limit, n_threads=self._settings.threads)

    def response(self, settings: Settings) -> Any:
        """Several responses come as a frame, whose names label the outputs."""
        columns = {name: self._response_column(settings, name) for name in self.targets(settings)}
        first, *others = columns.values()
        if not settings.has_several_targets() or (np.ndim(first) == 2 and not others):
            return first
        for name, values in columns.items():
            if np.ndim(values) > 1:
                raise InputError(f"{name!r} has several columns itself, so it must be the only --target")
        return frames.table(columns)

    def _response_column(self, settings: Settings, name: str) -> Any:
        if settings.response:
            table, match = self.second(settings)
            twin = self.table.find(name) if self.table.named and table.named else None
            if twin is not None and twin not in self._unwanted:
                raise InputError(
                    f"{self.table.source} has a column {name!r} too, which would predict itself; --drop it"
                )
            if match.own_column is not None and match.own_column not in self._unwanted:
                raise InputError(
                    f"{self.table.source} holds sample IDs; give --id {self.table.name(match.own_column)!r}"
                )
        return self.column(settings, name, labels=settings.reads_labels(), target=True)
