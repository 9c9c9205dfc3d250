"""Arguments with a value for each row, such as y and the weights: in X's order, and with their missing values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from bgpath._common import frames
from bgpath._tables.labels import Array
from bgpath._tables.table import is_missing
from bgpath.errors import InputError


class Records(ABC):
    """An argument of bgpath's own that has several values for each row. NumPy reads it as a record array."""

    index: Any  # of the pandas objects that it was made from, or None

    @abstractmethod
    def with_values_of(self, rows: Array) -> Self:
        """These rows' values, under the same index."""


def index_of(value: Any) -> Any:
    """An argument's pandas index, or None."""
    if value is None or type(value) is np.ndarray:
        return None
    if isinstance(value, Records):
        return value.index
    value = frames.as_pandas_if_labelled(value)
    return value.index if frames.is_from(value, "pandas", "Series", "DataFrame") else None


def check_same_rows(row_labels: Sequence[Any] | None, **arguments: Any) -> None:
    """Refuse arguments whose indexes show that their rows are not those of X, or of each other, in order."""
    indexes = {name: index for name, value in arguments.items() if (index := index_of(value)) is not None}
    if not indexes:
        return
    import pandas

    earlier = (
        {}
        if row_labels is None
        else {"X": row_labels if isinstance(row_labels, pandas.Index) else pandas.Index(row_labels)}
    )
    for name, index in indexes.items():
        for other_name, other in earlier.items():
            _compare(other_name, other, name, index)
        earlier[name] = index


def _compare(first_name: str, first: Any, name: str, index: Any) -> None:
    if len(first) != len(index) or first.equals(index):
        return  # a wrong length has a message of its own
    plain_count = frames.is_plain_count(first) or frames.is_plain_count(index)
    if first.dtype != index.dtype and first.nlevels == index.nlevels == 1:  # IDs may be text on one side only
        first, index = first.astype(str), index.astype(str)
        if first.equals(index):
            return
    by_position = f"or pass {name}.to_numpy() to go by position"
    if first.nlevels == index.nlevels and first.isin(index).all() and index.isin(first).all():
        raise InputError(
            f"{name} has {first_name}'s index in another order; align them, as with {name}.loc[{first_name}.index], "
            + by_position
        )
    if not plain_count:
        row = next(row for row, pair in enumerate(zip(first, index, strict=True)) if pair[0] != pair[1])
        raise InputError(
            f"{name} and {first_name} have different indexes: {index[row]!r} and {first[row]!r} at row {row}; "
            f"give them the same index, {by_position}"
        )


def _as_array(value: Any) -> Array:
    # Left to choose a list's dtype, NumPy would turn a NaN among text into the label "nan".
    return np.asarray(value, object if isinstance(value, list | tuple) else None)


def _take(value: Any, rows: Array) -> Any:
    """Of the same kind, so that a categorical keeps its order of levels."""
    if isinstance(value, Records):
        return value.with_values_of(rows)
    if frames.is_from(value, "pandas", "Series", "DataFrame"):
        return value.iloc[rows].set_axis(value.index)
    if frames.is_from(value, "pandas", "Categorical") or frames.is_from(value, "polars", "Series", "DataFrame"):
        return value[rows]
    return _as_array(value)[rows]


def without_missing(arguments: dict[str, Any], n: int, incomplete: Array | None) -> tuple[dict[str, Any], Array]:
    """The arguments with a complete row's values in place of each incomplete one's, and which rows were complete.

    The others are to get no weight. That way X is never copied, and serves every response.
    """
    arrays = {name: _as_array(value) for name, value in arguments.items()}
    by_row = {name: array for name, array in arrays.items() if array.shape[:1] == (n,)}
    kept = np.ones(n, bool) if incomplete is None else ~incomplete
    for name, array in by_row.items():
        missing = is_missing(array)
        if missing.all():
            raise InputError(f"{name} is missing in every row")
        kept &= ~missing
    if not kept.any():
        raise InputError("every row has a missing value")
    if kept.all():
        return arguments, kept
    rows = np.where(kept, np.arange(n), kept.argmax())
    return arguments | {name: _take(arguments[name], rows) for name in by_row}, kept
