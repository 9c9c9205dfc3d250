"""Users' X as a table: a pandas or Polars frame, an xarray array, a model matrix, a PLINK set or a matrix.

pandas and Polars each have a few lines here. Narwhals would serve both, but takes longer to list the types of a wide
frame than a whole path takes to fit.
"""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from bgpath import checks
from bgpath._common.frames import as_pandas_if_labelled, is_frame, is_from, level_order, names_of, spelled
from bgpath._tables import formulas
from bgpath._tables.labels import Array, Labels
from bgpath._tables.table import Header, Table
from bgpath.designs.base import Design
from bgpath.designs.plink import Plink
from bgpath.errors import InputError

# What pandas and Polars call the column of row names that R and pandas write first.
_ROW_NAMES = ("Unnamed: 0", "")


@dataclass(eq=False, kw_only=True)
class _Frame(Header):
    frame: Any

    def select(self, columns: Array) -> Table:
        frame, names = self.frame, self.names
        is_pandas = is_from(frame, "pandas", "DataFrame")
        if not np.array_equal(columns, np.arange(self.width)):
            names = tuple(map(self.name, columns.tolist()))
            frame = frame.iloc[:, columns] if is_pandas else frame[:, columns.tolist()]
        table = (
            pandas_table(frame, names, self.numbered) if is_pandas else _polars_table(frame, names, self.frame.height)
        )
        table.distinct = self.distinct
        table.terms = self.terms
        return table


def pandas_table(frame: Any, names: tuple[str, ...] | None, numbered: bool = False) -> Table:
    """The numbers are not copied if the frame holds them in one block."""
    dtypes = frame.dtypes.to_numpy()
    kinds = set(dtypes.tolist())
    labels, slots, numbers = {}, None, frame
    if any(kind.kind not in "biuf" for kind in kinds):
        for j in [j for j, dtype in enumerate(dtypes) if dtype.kind not in "biuf"]:
            if (found := _pandas_labels(frame.iloc[:, j])) is not None:
                labels[j] = found
        is_number = np.ones(len(dtypes), bool)
        is_number[list(labels)] = False
        numbers, kinds = frame.iloc[:, is_number], set(dtypes[is_number].tolist())
        slots = is_number.cumsum() - 1
    if kinds and all(getattr(kind, "fill_value", None) == 0 for kind in kinds):
        matrix = numbers.sparse.to_coo().tocsc()
    elif len(kinds) == 1 and all(isinstance(kind, np.dtype) and kind != "O" for kind in kinds):
        matrix = numbers.to_numpy()
    else:
        matrix = numbers.to_numpy(np.float64, na_value=np.nan)
    return Table(
        matrix=matrix, width=len(dtypes), names=names, named=not numbered, numbered=numbered,
        slots=slots, labels=labels, ids=frame.index,
    )  # fmt: skip


def _pandas_labels(column: Any) -> Labels | None:
    """None for a column of Python objects that are all numbers."""
    import pandas

    if (levels := level_order(column)) is not None:
        return Labels.from_codes(column.cat.codes.to_numpy(), list(map(spelled, levels)), "categorical", sort=False)
    held = pandas.api.types.infer_dtype(column)
    is_code = held == "string" and column.str.match(r"0\d", na=False).any()  # no one writes a number as 01
    if column.dtype == object and not is_code:
        try:
            column.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError):
            pass
        else:
            return None
    if held == "string":
        return Labels.of(column, "text")
    is_plain = all(isinstance(value, str | int | float | np.number) for value in column.dropna())
    return Labels.of(column.map(spelled, na_action="ignore"), "cells" if is_plain else "other")


def _polars_table(frame: Any, names: tuple[str, ...] | None, height: int) -> Table:
    import polars

    with suppress(RuntimeError):  # unless the frame is one block of a single type
        if frame.width and (matrix := frame.to_numpy(allow_copy=False)).dtype.kind in "iuf":
            return Table(matrix=matrix, names=names)
    dtypes = frame.dtypes
    as_numbers = {polars.Decimal: polars.Float64, polars.Null: polars.Float64, polars.Boolean: polars.UInt8}
    distinct: set[Any] = set(map(type, dtypes))
    kinds = {kind: kind.is_numeric() or kind in as_numbers for kind in distinct}
    is_number = np.array([kinds[type(dtype)] for dtype in dtypes], bool)
    labels = {j: _polars_labels(frame.to_series(j)) for j in np.flatnonzero(~is_number).tolist()}
    numbers = frame[:, np.flatnonzero(is_number).tolist()] if labels else frame
    if not kinds.keys().isdisjoint(as_numbers):
        numbers = numbers.cast(as_numbers)
    matrix = numbers.to_numpy() if is_number.any() else np.empty((height, 0))
    slots = is_number.cumsum() - 1 if labels else None
    return Table(matrix=matrix, width=len(dtypes), names=names, slots=slots, labels=labels)


def _polars_labels(column: Any) -> Labels:
    import polars

    if column.dtype not in (polars.String, polars.Categorical, polars.Enum):
        return Labels.of(np.array([None if value is None else str(value) for value in column], object), "other")
    text = column.cast(polars.String)
    levels = level_order(column) or text.drop_nulls().unique().sort().to_list()
    codes = text.cast(polars.Enum(levels)).to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
    return Labels.from_codes(codes, levels, "text" if column.dtype == polars.String else "categorical", sort=False)


def _model_matrix(X: formulas.ModelMatrix) -> Header:
    header = header_of(X.values)
    if isinstance(header, Table) and X.names is not None and len(X.names) == header.width:  # not a frame
        header = Table(matrix=header.matrix, names=X.names)
    header.terms = X.terms
    return header


def header_of(X: Any) -> Header:
    """A frame's columns are converted only once they are selected."""
    if type(X) is np.ndarray:
        return Table(matrix=checks.matrix(X))
    if isinstance(X, Header):
        return X
    if formulas.is_model_matrix(X):
        return _model_matrix(formulas.unwrapped(X))
    if isinstance(X, Plink):
        return Table(source=X.source, matrix=X, names=X.feature_names, ids=X.sample_ids)
    if isinstance(X, Design):
        return Table(matrix=X) if X.encoding is None else X.encoding.as_given(X)
    if is_from(X, "polars", "LazyFrame"):
        raise InputError("X is a Polars LazyFrame; collect it first")
    X = as_pandas_if_labelled(X)
    if not is_frame(X):
        return Table(matrix=checks.matrix(X))
    if 0 in X.shape:
        raise InputError(f"X is empty: its shape is {X.shape}")
    labels = X.columns
    names = names_of(labels)
    distinct = isinstance(labels, list) or (labels.is_unique and labels.inferred_type in ("string", "integer"))
    return _Frame(frame=X, width=X.shape[1], names=names, numbered=names is None, distinct=distinct)


def table_of(X: Any) -> Table:
    """All of X's columns, but for any row names that were read as the first."""
    header = header_of(X)
    if isinstance(header, Table):
        return header
    names = header.names or ()
    if not header.distinct and len(set(names)) < len(names):
        raise InputError(f"X has more than one column named {Counter(names).most_common(1)[0][0]!r}")
    first = int(len(names) > 1 and names[0] in _ROW_NAMES)
    return header.select(np.arange(first, header.width))


def row_labels(X: Any) -> Any:
    """The index or sample IDs of X, if it has any."""
    if isinstance(X, Design):
        return X.encoding and X.encoding.table.ids
    X = as_pandas_if_labelled(X)
    return X.index if is_from(X, "pandas", "DataFrame") else getattr(X, "sample_ids", None)
