"""A job's files, read and lined up. Jobs that differ only in their response or model share one `Data`."""

from __future__ import annotations

from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np

import bgpath
from bgpath.cli.settings import Settings
from bgpath.designs import Plink
from bgpath.designs.base import Design
from bgpath.errors import InputError
from bgpath.readers import read
from bgpath.readers.cells import as_numbers, is_number_like
from bgpath.readers.features import RULES, check_cells, encode, not_a_number
from bgpath.readers.matching import ABSENT, match_rows
from bgpath.readers.plink import NO_PHENOTYPE
from bgpath.readers.table import Array, Layout, Table, folded, is_missing


def layout_of(settings: Settings) -> Layout:
    return Layout(**{field.name: getattr(settings, field.name) for field in fields(Layout)})


def _aside(settings: Settings) -> frozenset[str]:
    """The data file's columns that are no features."""
    targets = () if settings.response else (settings.target or "y", *settings.aside)
    return frozenset((*targets, *settings.roles()))


def sharing(settings: Settings) -> tuple[Any, ...]:
    """Equal for jobs that have the same X."""
    return settings.data.resolve(), layout_of(settings), _aside(settings), settings.missing, settings.memory_limit


def read_response(settings: Settings) -> Table:
    assert settings.response is not None
    table = read(settings.response, Layout(encoding=settings.encoding, id=settings.response_id))
    if settings.response_id is None and settings.id is not None and table.find(settings.id) is not None:
        return read_response(replace(settings, response_id=settings.id))
    return table


def _family_advice(cells: Array) -> str:
    """For a response of text that looks like classes, rather than like numbers with a slip among them."""
    classes = {folded(cell) for cell in cells if cell is not None}
    if not 2 <= len(classes) <= max(len(cells) // 2, 2) or any(map(is_number_like, classes)):
        return ""
    return f", or give --family {'binomial' if len(classes) == 2 else 'multinomial'} if the column holds classes"


class Samples:
    """The data file, and any second files lined up with its rows."""

    def __init__(self, settings: Settings) -> None:
        self.table = read(settings.data, layout_of(settings))
        self._responses: dict[Any, tuple[Table, Array]] = {}

    def _second(self, settings: Settings) -> tuple[Table, Array]:
        key = settings.response, settings.response_id
        if key not in self._responses:
            table = read_response(settings)
            self._responses[key] = table, match_rows(self.table, table)
        return self._responses[key]

    def target(self, settings: Settings) -> str:
        """The response's name."""
        table = self._second(settings)[0] if settings.response else self.table
        if settings.target is not None:
            if table.column(settings.target) is None:
                raise table.lacks(settings.target)
            return settings.target
        if table.column("y") is not None:
            return "y"
        if settings.response and table.matrix.shape[1] == 1:
            return table.name(0)
        where = "" if settings.response else ", or a file that holds it with --response"
        raise InputError(f"name the response with --target{where}: {table.lacks('y')}")

    def column(self, settings: Settings, name: str, *, labels: bool = False, target: bool = False) -> Array:
        """A value for each row of X, from the second file if that has the column."""
        table, rows = self._second(settings) if settings.response else (self.table, None)
        if (values := table.column(name)) is None and (values := self.table.column(name)) is None:
            raise table.lacks(name)
        if table.column(name) is None:
            table, rows = self.table, None
        if values.dtype == object and not labels:
            if (numbers := as_numbers(values)) is None:
                raise not_a_number(table, name, values, _family_advice(values) if target else "")
            values = numbers
        if rows is None:
            check_cells(table, name, values, settings.missing)
            return values
        blank = np.array(None) if values.dtype == object else np.nan
        if isinstance(self.table.matrix, Plink):
            values = np.where(values == (str(NO_PHENOTYPE) if values.dtype == object else NO_PHENOTYPE), blank, values)
        lined_up = np.concatenate((values, np.full((1, *values.shape[1:]), blank)))[rows]  # ABSENT is the last
        if settings.missing == "refuse" and ABSENT in rows:
            absent = [(self.table.ids or ())[i] for i in np.flatnonzero(rows == ABSENT).tolist()]
            raise InputError(
                f"{table.file} lacks {len(absent):,} of the samples in {self.table.file}, such as {absent[0]!r}; "
                f"any rule for missing values leaves them out: {RULES}"
            )
        unused = np.delete(np.arange(len(values)), rows[rows != ABSENT])
        relevant = values.copy()
        relevant[unused] = values[np.argmin(is_missing(values))]
        check_cells(table, name, relevant, settings.missing)
        return lined_up


class Data(Samples):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._settings = settings
        self.target(settings)  # a misspelt name explains more than what that column would do as a feature
        self.features = encode(self.table, layout_of(settings), _aside(settings), settings.missing)

    @cached_property
    def design(self) -> Design:
        design: Any = bgpath.prepare(
            self.features.matrix, self._settings.memory_limit, n_threads=self._settings.threads
        )
        design.feature_names = self.features.names
        return design

    def response(self, settings: Settings) -> Array:
        name = self.target(settings)
        twin = self.table.find(name) if settings.response and self.table.named else None
        if twin is not None and twin in self.features.sources and self._second(settings)[0].named:
            raise InputError(f"{self.table.file} has a column {name!r} too, which would predict itself; --drop it")
        return self.column(
            settings, name, labels=settings.family in ("binomial", "multinomial"), target=settings.family != "cox"
        )
