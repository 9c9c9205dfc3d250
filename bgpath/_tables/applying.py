"""A model's features, made from new rows as they were made from the training rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from bgpath import checks
from bgpath._common.quick import all_true
from bgpath._tables.indicators import indicators
from bgpath._tables.labels import NO_LABEL, Array, LevelFinder
from bgpath._tables.locating import ABSENT, locate
from bgpath._tables.schema import Schema
from bgpath._tables.sources import header_of
from bgpath._tables.table import Header, Table, dense, listed, note
from bgpath.designs.filesets.packed_calls import ALLELES, MISSING
from bgpath.designs.filesets.products import product
from bgpath.designs.plink import Plink
from bgpath.errors import InputError

_LEAST_BLOCK, _BLOCK = 64, 1 << 20  # columns, and values, of X to copy at a time
_VARIANTS = 1 << 14  # whose coefficients are taken at a time. Their calls are unpacked in far smaller tiles.


def blocks_of(columns: Array, height: int) -> list[Array]:
    width = max(_BLOCK // height, _LEAST_BLOCK)
    return [columns[first : first + width] for first in range(0, len(columns), width)]


class _Unread(NamedTuple):
    """Columns that can be multiplied by coefficients without being held as a matrix."""

    times: Callable[[Array], Array]

    def __matmul__(self, coef: Array) -> Array:
        return self.times(coef)


class NewRows:
    """Some rows' features, read a block at a time. Only the columns that give `features` need to be there."""

    def __init__(self, schema: Schema, X: Any, features: Array, unseen: str = "refuse", absent: str = "refuse") -> None:
        self._schema, self._features = schema, features
        self._unseen = checks.choice("unseen", unseen, ("refuse", "missing"))
        absent = checks.choice("absent", absent, ("refuse", "mean"))
        header = header_of(X)
        self._location = location = locate(schema, header, features)
        present = location.columns != ABSENT
        if not all_true(present) and not header.open_ended:
            self._check_absent(header, np.flatnonzero(~present), absent)
        if location.variants is not None:
            note(str(location.variants))
        self._absent_are_zero = header.open_ended
        self._table, self._columns = _selected(header, location.columns)
        self.height, self.row_labels = self._table.height, self._table.ids
        self.incomplete = np.zeros(self.height, bool)  # the rows that the rule "drop" leaves out, as far as read

    def _described(self, values: Array, at: Array) -> Array:
        """The schema's means or fills for some of the features, or NaN where it has none."""
        return self._schema.describing(values, self._features[at])

    def _check_absent(self, header: Header, at: Array, absent: str) -> None:
        names = list(dict.fromkeys(map(self._schema.column_name, self._features[at].tolist())))
        has_means = not np.isnan(self._described(self._schema.means, at)).any()
        match = self._location.variants
        in_doubt = match is not None and bool(match.doubt)
        some_present = (
            len(at) < len(self._features) or in_doubt or any(map(header.namesakes, self._schema.column_names))
        )
        if absent == "mean" and has_means and some_present:
            return
        message = str(header.lacks(names[0]))
        if len(names) > 1:
            message = f"{header.source} lacks {len(names):,} of the columns that the model uses: {listed(names)}"
        remedies = [header.advice.absent] if has_means and some_present else []
        if match is not None:
            message = f"cannot score {listed(names)}, of {match}"
            if in_doubt:
                message += f". A/T and C/G variants are in doubt since {match.doubt}"
                remedies.insert(0, header.advice.strand)
        raise InputError(f"{message}; {'' if match else 'or '}{', or '.join(remedies)}" if remedies else message)

    def blocks(self) -> list[Array]:
        """Places in `features`, a few at a time: the numbers, and then each column of labels."""
        encoded, schema = self._location.encoded | (self._columns == ABSENT), self._schema
        numbers = encoded.nonzero()[0]
        if isinstance(self._table.matrix, Plink):
            blocks = [numbers[first : first + _VARIANTS] for first in range(0, len(numbers), _VARIANTS)]
        else:
            blocks = blocks_of(numbers, self.height)
        if len(numbers) < len(encoded):
            places = np.where(encoded, -1, schema.categorical_of[self._features])
            blocks += [np.flatnonzero(places == place) for place in np.unique(places[~encoded])]
        return blocks

    def read(self, at: Array) -> Any:
        """One of the `blocks`, as a matrix that may be dense, sparse or only fit to be multiplied."""
        if isinstance(self._table.matrix, Plink) and self._location.encoded[at[0]]:
            return _Unread(partial(self._scores, at))
        columns = self._columns[at]
        present = columns != ABSENT
        if present[0] and not self._location.encoded[at[0]]:
            return self._indicators(at)
        if all_true(present):
            return self._numbers(at)
        values = np.empty((self.height, len(at)))
        values[:, ~present] = 0 if self._absent_are_zero else self._described(self._schema.means, at[~present])
        values[:, present] = dense(self._numbers(at[present]))
        return values

    def _scores(self, at: Array, coef: Array) -> Array:
        """Some variants times their coefficients. A missing call that has no fill leaves a NaN in its sample's row."""
        X, present = self._table.matrix, self._columns[at] != ABSENT
        scores = np.tile(self._described(self._schema.means, at[~present]) @ coef[~present], (self.height, 1))
        at, coef = at[present], coef[present]
        if not len(at):
            return scores
        columns, fills = self._columns[at], self._fills(at)
        tables = np.where(self._location.swapped[at, None], 2 - ALLELES, ALLELES)
        tables[:, MISSING] = np.nan if self._schema.missing == "drop" else fills
        scores += product(X.packed, self._table.slots_of(columns), tables, coef, checks.threads(None))
        if np.isnan(fills).any() and np.isnan(scores).any():
            for j in columns[np.isnan(fills)].tolist():
                self._table.check_cells(self._table.name(j), self._table.values(j), self._table.advice.calls)
        return scores

    def _numbers(self, at: Array) -> Any:
        table, columns = self._table, self._columns[at]
        if table.labels and not table.labels.keys().isdisjoint(columns.tolist()):
            values = np.column_stack([self._parsed(j) for j in columns.tolist()])
        else:
            values = table.numbers(columns)
        is_sparse = sp.issparse(values)
        values = values if is_sparse else np.asarray(values)
        if all_true(np.isfinite(values.data if is_sparse else values)):
            return values
        values, fills = dense(values), self._fills(at)
        for place in np.flatnonzero(~np.isfinite(values).all(axis=0)):
            self._allow_missing(columns[place], values[:, place], fills[place : place + 1])
        return np.where(np.isnan(values), fills, values)

    def _parsed(self, j: int) -> Array:
        """A column that was numbers in training."""
        table = self._table
        if j not in table.labels:
            return table.values(j)
        if (values := table.labels[j].numbers()) is None:
            raise table.not_a_number(table.name(j), table.labels[j])
        return values

    def _fills(self, at: Array) -> Array:
        """NaN where a missing value is refused."""
        schema, X = self._schema, self._table.matrix
        if schema.missing != "refuse":
            return self._described(schema.fills, at)
        if not isinstance(X, Plink) or X.missing == "refuse":
            return np.full(len(at), np.nan)
        # The training rows had no missing call, and the new set names a rule.
        means = self._described(schema.means, at)
        if X.missing == "zero" or np.isnan(means).any():  # a version 1 file holds no means
            own = X.fills(self._table.slots_of(self._columns[at]))
            return np.where(self._location.swapped[at] & (X.missing != "zero"), 2 - own, own)
        return means

    def _allow_missing(self, j: int, values: Array, fills: Array) -> None:
        remedy = "the model was fitted with no rule for that" if np.isnan(fills).any() else None
        self._table.check_cells(self._table.name(j), values, remedy)
        if self._schema.missing == "drop":
            self.incomplete |= np.isnan(values)

    def _indicators(self, at: Array) -> Any:
        table, schema, j = self._table, self._schema, int(self._columns[at[0]])
        categorical = schema.categoricals[schema.categorical_of[self._features[at[0]]]]
        labels = table.as_labels(j)
        known = LevelFinder(categorical.levels)
        codes = np.array([*map(known.find, labels.levels), NO_LABEL])[labels.codes]
        missing = codes == NO_LABEL
        fills = np.zeros(len(at))
        if missing.any():
            fills = self._described(schema.fills, at)
            unseen = missing & (labels.codes != NO_LABEL)
            if unseen.any() and (self._unseen == "refuse" or np.isnan(fills).any()):
                row = int(unseen.argmax())
                remedy = "" if np.isnan(fills).any() else f", or {table.advice.unseen}"
                raise InputError(
                    f"{table.cell(row, categorical.name)}: the model has not seen {labels.cells()[row]!r}, "
                    f"only {listed(categorical.levels, 8)}; correct it{remedy}"
                )
            self._allow_missing(j, np.where(labels.codes == NO_LABEL, np.nan, 0.0), self._fills(at))
            self.incomplete |= unseen & (schema.missing == "drop")
        place_of_level = np.full(len(categorical.levels) + 1, -1)
        place_of_level[self._features[at] - categorical.first + categorical.unindicated] = np.arange(len(at))
        return indicators(place_of_level[codes], missing, fills)


def _selected(header: Header, columns: Array) -> tuple[Table, Array]:
    """A table that holds these columns, and their places in it."""
    if isinstance(header, Table):
        return replace(header, matrix=header.matrix.tocsc()) if sp.issparse(header.matrix) else header, columns
    needed = np.unique(columns[columns != ABSENT])
    return header.select(needed), np.where(columns == ABSENT, ABSENT, needed.searchsorted(columns))
