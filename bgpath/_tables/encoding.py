"""From a table to a matrix of features, and to the schema that records how."""

from __future__ import annotations

import copy
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from bgpath import checks
from bgpath._common.quick import constant, replaced
from bgpath._tables import missing
from bgpath._tables.indicators import check_labels, indicators
from bgpath._tables.labels import Array
from bgpath._tables.schema import MISSING_RULES, Indicators, Schema
from bgpath._tables.strands import other_bases
from bgpath._tables.table import Table, dense, note
from bgpath.designs import DEFAULT_LIMIT
from bgpath.designs.base import Design
from bgpath.designs.filled import FilledColumns
from bgpath.designs.fingerprint import memory_map_of
from bgpath.designs.plink import Plink
from bgpath.errors import InputError

# Features with indicators are kept sparse if there are over this many values, of which under this share are not zero.
_MOST_DENSE_VALUES = 1 << 22
_SPARSE_SHARE = 1 / 8


@dataclass(frozen=True, eq=False)
class Encoding:
    """A table's features, and what a fit must know about them."""

    table: Table
    matrix: Any
    schema: Schema
    rule: str = "refuse"  # the user's, for missing values. A PLINK set may have another, which is the schema's.
    incomplete: Array | None = None  # the rows that the rule "drop" leaves out
    filled: FilledColumns | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.height, self.schema.n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.schema.feature_names

    @property
    def drops_rows(self) -> bool:
        """Whether a row with a missing response, weight or offset is left out."""
        return self.rule != "refuse"

    def with_rule(self, rule: str) -> Encoding:
        """For a fit that names a rule for missing values after X was prepared."""
        rule, own = checks.choice("missing", rule, MISSING_RULES), self.schema.missing
        if rule == "refuse":
            return self
        if own not in ("refuse", rule) and not (rule == "drop" and isinstance(self.matrix, Plink)):
            raise InputError(f"missing is {rule!r}, but X was prepared with {own!r}")
        return replace(self, schema=replace(self.schema, missing=rule if own == "refuse" else own), rule=rule)

    @property
    def is_recoded(self) -> bool:
        """Whether the features hold levels or fills that depend on the table's own rows."""
        return bool(self.table.labels) or self.filled is not None or isinstance(self.matrix, Plink)

    def without_matrix(self) -> Encoding:
        """For a design to keep. It may hold a converted copy of the matrix, and the original should then be let go."""
        if isinstance(self.matrix, Plink):
            return self
        table = self.table if self.is_recoded else replaced(self.table, matrix=constant(np.nan, *self.shape))
        return replaced(self, table=table, matrix=None)

    def as_given(self, design: Design) -> Table:
        """What another model should predict from: the columns with none of this table's own levels or fills."""
        design.check_unchanged()
        return self.table if self.is_recoded else replace(self.table, matrix=design, slots=None)

    def schema_for(self, design: Design, used: Array) -> Schema:
        """The schema of a model that uses these features, with their means, fills and alleles."""
        schema, means = self.schema, design.unweighted_moments.mean[used]
        X = self.matrix
        alleles = tuple(X.other_alleles[j] for j in used.tolist()) if isinstance(X, Plink) else None
        sites = tuple(X.annotations.sites(used)) if isinstance(X, Plink) else None
        fills = means
        if schema.missing == "zero":
            fills = np.zeros(len(used))
        elif schema.missing == "median":  # filling in has not changed it
            blocks = np.array_split(used, 1 + len(used) * design.shape[0] // missing.BLOCK)
            fills = np.concatenate([np.median(dense(design.take(block)), axis=0) for block in blocks])
        elif schema.categoricals:
            levels = np.array([len(each.levels) for each in schema.categoricals])
            unaveraged = np.flatnonzero(levels > missing.MOST_AVERAGED_LEVELS)
            fills = np.where(np.isin(schema.categorical_of[used], unaveraged), 0.0, means)
        return replaced(schema, used=used, means=means, fills=fills, other_alleles=alleles, sites=sites)


def encode(table: Table, rule: str) -> Encoding:
    """A table of numbers is read only if there is a `rule` for its missing values."""
    rule = checks.choice("missing", rule, MISSING_RULES)
    if isinstance(table.matrix, Plink):
        return _genotypes(table, rule)
    is_plain = table.slots is None and not table.labels and table.width > 0
    if is_plain and (rule == "refuse" or isinstance(table.matrix, Design)):
        return Encoding(table, table.matrix, _schema(table, rule), rule)
    # A stray cell among numbers, such as a row of units, explains the other columns' troubles too.
    for j in sorted(table.labels, key=lambda j: not any(level[-1:].isdigit() for level in table.labels[j].levels[:3])):
        check_labels(table, j)
    if unvarying := [j for j, labels in table.labels.items() if len(labels.levels) < 2]:
        table = table.select(np.delete(np.arange(table.width), unvarying))
    if not table.width:
        raise InputError(f"{table.source} has no columns left to use as features")
    schema = _schema(table, rule)
    numeric = np.delete(np.arange(table.width), list(table.labels))
    matrix = _numbers(table, numeric)
    gaps = None
    if rule != "refuse" or table.labels:
        _refuse_filling_on_disk(table, matrix, rule)
        if not checks.is_lazy(matrix):
            matrix, gaps = missing.fill_numbers(table, numeric, matrix, rule)

    filled = []
    if gaps is not None:
        features = schema.column_of.searchsorted(gaps.columns)
        filled.append(FilledColumns(features, gaps.fills, gaps.rows, np.arange(len(features))))
    if table.labels:
        matrix, filled_labels = _with_indicators(table, schema, matrix)
        filled += filled_labels
    joined = _joined(filled) if filled else None
    incomplete = joined.masks.sum(axis=1) > 0 if joined is not None and rule == "drop" else None
    return Encoding(table, matrix, schema, rule, incomplete, joined)


def _schema(table: Table, rule: str) -> Schema:
    names, categoricals = table.names, []
    if table.labels:
        listed: list[str] = []
        for j in range(table.width):
            if j in table.labels:
                categoricals.append(Indicators(table.name(j), table.labels[j].levels, len(listed)))
                listed += categoricals[-1].feature_names
            else:
                listed.append(table.name(j))
        names = tuple(listed)
    terms = None
    if table.terms is not None and names is not None:  # a column may have been added to the model matrix since
        of_indicator = {name: each.name for each in categoricals for name in each.feature_names}
        terms = tuple(map((of_indicator | table.terms).get, names, names))
    return Schema(
        n_features=table.width if names is None else len(names),
        feature_names=names if table.distinct and not table.labels else names and distinct_names(table.source, names),
        named=table.named,
        numbered=table.numbered,
        categoricals=tuple(categoricals),
        missing=rule,
        terms=terms,
        file_width=table.file_width,
        file_columns=table.file_columns,
    )


def distinct_names(source: str, names: tuple[str, ...]) -> tuple[str, ...]:
    """Repeats are numbered: TP53, TP53 (2)."""
    if len(set(names)) == len(names):
        return names
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    note(f"{source}: names such as {seen.most_common(1)[0][0]!r} repeat, so the repeats are numbered")
    return tuple(numbered)


def _is_too_large_to_copy(matrix: Any) -> bool:
    return checks.is_lazy(matrix) or (memory_map_of(matrix) is not None and matrix.nbytes > DEFAULT_LIMIT)


def _numbers(table: Table, columns: Array) -> Any:
    """Adjacent columns cost no copy, so neither does a response at either end of a file."""
    slots, matrix = table.slots_of(columns), table.matrix
    adjacent = len(slots) > 0 and (np.diff(slots) == 1).all()
    if (table.labels or not adjacent) and _is_too_large_to_copy(matrix):
        raise InputError(f"{table.source} is too large to copy; keep its features side by side, and free of labels")
    if adjacent:
        return matrix if len(slots) == matrix.shape[1] else matrix[:, slots[0] : slots[-1] + 1]
    return matrix[:, slots]


def _refuse_filling_on_disk(table: Table, matrix: Any, rule: str) -> None:
    if _is_too_large_to_copy(matrix) and len(missing.columns_with_gaps(matrix)):
        raise InputError(
            f"{table.source} has missing values, and is too large to fill in memory; fill them in the file"
        )


def _with_indicators(table: Table, schema: Schema, numbers: Any) -> tuple[Any, list[FilledColumns]]:
    """The filled-in `numbers`, with each column of labels in its place among them."""
    blocks, filled, done = [], [], 0
    categoricals = iter(schema.categoricals)
    for count, (j, labels) in enumerate(sorted(table.labels.items())):
        blocks.append(numbers[:, done : j - count])
        done = j - count
        categorical = next(categoricals)
        fills = missing.level_fills(labels, schema.missing)[categorical.unindicated :]
        rows = missing.missing_labels(table, j, schema.missing, fills)
        blocks.append(indicators(labels.codes - categorical.unindicated, rows, fills))
        if rows.any():
            features = categorical.first + np.arange(len(fills))
            filled.append(FilledColumns(features, fills, sp.csc_array(rows[:, None]), np.zeros(len(fills), int)))
    return _side_by_side([*blocks, numbers[:, done:]], sp.issparse(numbers)), filled


def _side_by_side(blocks: list[Any], sparse: bool) -> Any:
    shape = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    values = shape[0] * shape[1]
    stored = sum(block.size for block in blocks)
    if sparse or (values > _MOST_DENSE_VALUES and stored < _SPARSE_SHARE * values):
        return sp.hstack([sp.csc_array(block, dtype=np.float64) for block in blocks], "csc")
    matrix, first = np.empty(shape, order="F"), 0
    for block in blocks:
        matrix[:, first : first + block.shape[1]] = block.toarray() if sp.issparse(block) else block
        first += block.shape[1]
    return matrix


def _joined(parts: list[FilledColumns]) -> FilledColumns:
    firsts = np.cumsum([0, *(part.masks.shape[1] for part in parts)])
    return FilledColumns(
        np.concatenate([part.columns for part in parts]),
        np.concatenate([part.fills for part in parts]),
        sp.hstack([part.masks for part in parts], "csc"),
        np.concatenate([part.mask_of + first for part, first in zip(parts, firsts, strict=False)]),
    )


def _genotypes(table: Table, rule: str) -> Encoding:
    """They stay on disk, and the design fills in their missing calls as it reads them."""
    X = table.matrix
    if table.width < X.shape[1] or table.labels:
        raise InputError(f"{table.source}: variants cannot be dropped or recoded here; use --extract")
    if rule not in ("refuse", "drop"):  # few samples have every call, so none is dropped
        if X.missing not in ("refuse", rule):
            raise InputError(f"missing is {rule!r}, but the PLINK set was opened with {X.missing!r}")
        X = copy.copy(X)
        X.missing = rule
    schema = _schema(table, rule if X.missing == "refuse" else X.missing)
    schema = replace(schema, other_bases=other_bases(X))
    return Encoding(replace(table, matrix=X), X, schema, schema.missing if rule == "refuse" else rule)
