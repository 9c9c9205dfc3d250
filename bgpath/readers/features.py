"""From a table's columns to a matrix of features: labels become indicators, and missing values follow a rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from bgpath.designs import DEFAULT_LIMIT, Plink
from bgpath.errors import InputError
from bgpath.readers.cells import as_text, is_number_like, number
from bgpath.readers.table import Array, Layout, Table, dense, folded, is_missing, note

MAX_LEVELS = 1000  # in a column that was not declared categorical
MAX_INDICATED = 5 * 10**8  # values that indicators may add: 4 GB
RULES = "--missing mean, median, zero or drop"


@dataclass(eq=False)
class Features:
    table: Table
    matrix: Any
    names: tuple[str, ...] | None
    sources: Array  # each feature's column in the table
    levels: dict[int, list[str]]  # of each column of labels
    missing: str  # the rule
    complete: Array  # the rows that the rule keeps

    def level(self, feature: int) -> str | None:
        """The label that a feature indicates."""
        source = int(self.sources[feature])
        if source not in self.levels:
            return None
        return indicated(self.levels[source])[feature - int(self.sources.searchsorted(source))]


def indicated(levels: list[str]) -> list[str]:
    """Of two labels the second gets a feature. Of more, each does, so that no penalty favours one of them."""
    return levels[1:] if len(levels) <= 2 else levels


def indicator(cells: Array, level: str) -> Array:
    return np.where(is_missing(cells), np.nan, cells == level)


def fill_value(values: Array, rule: str) -> float:
    known = values[~np.isnan(values)]
    return float(getattr(np, rule)(known)) if len(known) and rule in ("mean", "median") else 0.0


def not_a_number(table: Table, name: str, cells: Array, advice: str = "") -> InputError:
    """Name the first cell that is not a number."""
    row = next((i for i, cell in enumerate(cells) if cell is not None and number(cell) is None), 0)
    comma = ", or give --decimal ," if number(cells[row] or "", ",") is not None else ""
    return InputError(f"{table.cell(row, name)}: {cells[row]!r} is not a number; correct it{comma}{advice}")


def _levels(table: Table, j: int, cells: Array, declared: bool) -> list[str]:
    levels, name = sorted(set(cells) - {None}), table.name(j)
    if len(levels) == 1 and len(rows := np.flatnonzero(is_missing(cells))):  # such as "yes", or nothing for no
        raise InputError(
            f"{table.cell(rows[0], name)}: the value is missing, and the only other is {levels[0]!r}; "
            f"write out the second label, or --drop {name!r}"
        )
    if declared:
        return levels
    advice = f"give --categorical {name!r} if the column holds labels, or --drop {name!r}"
    if any(map(is_number_like, levels)):
        raise not_a_number(table, name, cells, f", or {advice}")
    if len(levels) > min(MAX_LEVELS, max(len(cells) // 2, 5)):
        raise InputError(f"{table.file}: column {name!r} has {len(levels):,} different texts; {advice}")
    spellings: dict[str, str] = {}
    for level in levels:
        if (other := spellings.setdefault(folded(level).rstrip("."), level)) != level:
            raise InputError(f"{table.file}: column {name!r} has both {other!r} and {level!r}; merge them, or {advice}")
    return levels


def _places(table: Table, names: Collection[str]) -> set[int]:
    for name in names:
        if table.find(name) is None:
            raise table.lacks(name)
    return {j for name in names if (j := table.find(name)) is not None}


def _unique(table: Table, names: list[str]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        seen: Counter[str] = Counter()
        for at, name in enumerate(names):
            seen[name] += 1
            names[at] = name if seen[name] == 1 else f"{name} ({seen[name]})"
        note(f"{table.file}: names such as {seen.most_common(1)[0][0]!r} repeat, so the repeats are numbered")
    return tuple(names)


def _filled(table: Table, matrix: Any, sources: Array, rule: str) -> tuple[Any, Array]:
    """The matrix with its missing values filled in, and the rows that had none."""
    complete, mapped = np.ones(matrix.shape[0], bool), isinstance(matrix, np.memmap)
    if matrix.dtype.kind != "f" or (mapped and rule == "refuse"):  # the pass that prepares a map checks it
        return matrix, complete
    with np.errstate(all="ignore"):
        suspects = np.flatnonzero(~np.isfinite(np.ravel(matrix.sum(axis=0, dtype=np.float64))))
    if len(suspects) and mapped and matrix.nbytes > DEFAULT_LIMIT:
        raise InputError(f"{table.file} has missing values, and is too large to fill in memory; fill them in the file")
    if len(suspects) and not sp.issparse(matrix):
        matrix = np.array(matrix)
    elif len(suspects):
        matrix = matrix.copy()
    for j in suspects:
        values = dense(matrix[:, [j]])[:, 0]
        check_cells(table, table.name(sources[j]), values, rule)
        stored = matrix.data[matrix.indptr[j] : matrix.indptr[j + 1]] if sp.issparse(matrix) else matrix[:, j]
        stored[np.isnan(stored)] = fill_value(values, rule)
        complete &= ~np.isnan(values)
    return matrix, complete


def check_cells(table: Table, name: str, values: Array, rule: str, advice: str = f"choose a rule: {RULES}") -> None:
    """Refuse an infinity and, if there is no rule for it, a missing value."""
    if values.dtype.kind == "f" and len(rows := np.nonzero(np.isinf(values))[0]):
        raise InputError(f"{table.cell(rows[0], name)}: the value is infinite")
    if rule == "refuse" and len(rows := np.flatnonzero(is_missing(values))):
        others = f", like {len(rows) - 1:,} more in that column" if len(rows) > 1 else ""
        raise InputError(f"{table.cell(rows[0], name)}: the value is missing{others}; {advice}")


def _genotypes(table: Table, sources: Array, rule: str, labels: bool) -> Features:
    n, d = table.matrix.shape
    if len(sources) < d or labels:
        raise InputError(f"{table.file}: variants cannot be dropped or recoded here; use plink --exclude")
    table.matrix.missing = "refuse" if rule == "drop" else rule  # few samples have every call
    return Features(table, table.matrix, _unique(table, list(table.names or ())), sources, {}, rule, np.ones(n, bool))


def _recoded(
    table: Table, sources: Array, cells: dict[int, Array], levels: dict[int, list[str]]
) -> tuple[Any, tuple[str, ...]]:
    """The columns in use, with indicators in place of labels, and its names."""
    matrix, names = table.matrix, [table.name(j) for j in sources]
    if not levels and sources[-1] - sources[0] == len(sources) - 1:  # a response at either end costs no copy
        return matrix[:, sources[0] : sources[-1] + 1], tuple(names)
    if isinstance(matrix, np.memmap) and matrix.nbytes > DEFAULT_LIMIT:
        raise InputError(f"{table.file} is too large to copy; keep its features side by side, and free of labels")
    if (added := len(sources) - len(set(sources))) * matrix.shape[0] > MAX_INDICATED:
        raise InputError(f"{table.file}: its labels would make {added:,} more columns, which is too many; drop some")
    matrix = matrix[:, sources]
    if not levels:
        return matrix, tuple(names)
    matrix = matrix.astype(float).tolil() if sp.issparse(matrix) else np.asarray(matrix, float)
    for j in levels:
        for at, level in enumerate(indicated(levels[j]), int(sources.searchsorted(j))):
            matrix[:, [at]] = indicator(cells[j], level)[:, None]
            names[at] += f"={level}"
    return sp.csc_array(matrix) if sp.issparse(matrix) else matrix, tuple(names)


def encode(table: Table, layout: Layout, aside: Collection[str], rule: str) -> Features:
    """Every column is a feature, but those that `layout` drops and those, such as the response, set `aside`."""
    dealt_with = {folded(name) for name in table.dropped}
    unwanted = _places(table, [name for name in layout.drop if folded(name) not in dealt_with])
    unwanted |= {j for name in aside if (j := table.find(name)) is not None}
    declared, d = _places(table, layout.categorical), table.matrix.shape[1]
    kept = np.delete(np.arange(d), list(unwanted))
    if isinstance(table.matrix, Plink):
        return _genotypes(table, kept, rule, bool(declared))
    wordy = sorted((declared | set(table.text)) - unwanted)
    cells = {j: table.text[j] if j in table.text else as_text(dense(table.matrix[:, [j]])[:, 0]) for j in wordy}
    # A stray cell among numbers, such as a row of units, explains the other columns' troubles too.
    numbers_first = sorted(wordy, key=lambda j: number(cells[j][-1] or "") is None)
    levels = {j: _levels(table, j, cells[j], j in declared) for j in numbers_first}
    counts = np.ones(d, int)
    counts[wordy] = [len(indicated(levels[j])) for j in wordy]
    sources = kept.repeat(counts[kept])
    if not len(sources):
        raise InputError(f"{table.file} has no columns left to use as features")
    matrix, names = table.matrix, table.names
    if levels or unwanted:
        matrix, names = _recoded(table, sources, cells, levels)
    matrix, complete = _filled(table, matrix, sources, rule)
    complete |= rule != "drop"
    return Features(table, matrix, names and _unique(table, list(names)), sources, levels, rule, complete)
