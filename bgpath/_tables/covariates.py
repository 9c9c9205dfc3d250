"""A user's covariates as a table, and as features. They have a schema of their own, within X's."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from bgpath import checks
from bgpath._common import frames
from bgpath._tables.by_sample import check_not_mixed, in_row_order
from bgpath._tables.encoding import Encoding, encode
from bgpath._tables.labels import NO_LABEL, Array
from bgpath._tables.missing import columns_with_gaps
from bgpath._tables.rows import check_same_rows
from bgpath._tables.sources import header_of, table_of
from bgpath._tables.table import Header, Table, dense, refuse_gaps
from bgpath.designs.base import Design
from bgpath.errors import InputError

_ARGUMENT = "covariates"


@contextmanager
def naming_covariates() -> Iterator[None]:
    """The checks of a table begin their messages with its name, and call any that is not a file X."""
    try:
        yield
    except InputError as error:
        error.args = (re.sub(r"^X\b", _ARGUMENT, str(error)),)
        raise


def _as_columns(covariates: Any) -> Any:
    """Whatever X may be, from that or from one column, a dict of columns or an array of labels."""
    covariates = frames.as_pandas_if_labelled(covariates)
    if isinstance(covariates, Header) or frames.is_frame(covariates) or sp.issparse(covariates):
        return covariates
    if checks.is_lazy(covariates) or isinstance(covariates, Design):
        raise InputError(f"covariates must be an array or a frame in memory, not a {type(covariates).__name__}")
    if frames.is_from(covariates, "pandas", "Series") or frames.is_from(covariates, "polars", "Series"):
        return covariates.to_frame()
    try:
        if isinstance(covariates, Mapping):
            return frames.table(dict(covariates))
        if frames.is_from(covariates, "pandas", "Categorical"):
            return frames.table({0: covariates})  # type: ignore[dict-item]
        # Left to choose a list's dtype, NumPy would turn numbers into text beside one column of labels.
        array = np.asanyarray(covariates, object if isinstance(covariates, list | tuple) else None)
    except ValueError as error:
        raise InputError(f"covariates must have columns of one length: {error}") from None
    if array.ndim == 0:
        raise InputError(f"covariates must hold a value for each row, as an array or a frame, not {covariates!r}")
    array = array[:, None] if array.ndim == 1 else array
    if array.dtype.kind in "OUT" and array.ndim == 2:
        return frames.table(dict(enumerate(array.T))).infer_objects()  # type: ignore[arg-type]
    return array


def in_rows_of(row_labels: Any, covariates: Any, *, needed: bool) -> tuple[Header, Array | None]:
    """The covariates in the order of X's rows, and any rows that they lack. That is refused if all are `needed`."""
    ordered, lacking = in_row_order(row_labels, {_ARGUMENT: _as_columns(covariates)}, needed)
    with naming_covariates():
        return header_of(ordered[_ARGUMENT]), lacking


def check_rows_of_response(row_labels: Any, y: Any, covariates: Any) -> None:
    """Where X's rows have no labels, those of y and of the covariates must still agree."""
    if covariates is not None and not isinstance(row_labels, tuple):  # each is matched to a PLINK set's sample IDs
        check_same_rows(row_labels, y=y, covariates=covariates)
    check_not_mixed(row_labels, {"y": y, _ARGUMENT: covariates})


def check_height(height: int, n: int) -> None:
    if height != n:
        raise InputError(f"covariates has {height:,} rows, but X has {n:,}")


def _blanked(table: Table, rows: Array) -> Table:
    """With missing values in these rows, so that what they held counts towards no fill."""
    matrix = np.where(rows[:, None], np.nan, dense(table.matrix))
    # A column with one label gives no feature, and would be refused if it had gaps too.
    varying = {j: each for j, each in table.labels.items() if len(each.levels) > 1}
    labels = {j: each._replace(codes=np.where(rows, NO_LABEL, each.codes)) for j, each in varying.items()}
    return replace(table, matrix=matrix, labels=table.labels | labels)


def encode_table(table: Table, rule: str, lacking: Array | None) -> Encoding:
    """The features of some covariates, with every value checked. Rows that are `lacking` are left out by any rule."""
    if lacking is not None and lacking.any():
        encoding = encode(_blanked(table, lacking), rule)
        return replace(encoding, incomplete=_either(encoding.incomplete, lacking))
    encoding = encode(table, rule)
    if not table.labels and rule == "refuse":  # or else they have been checked
        refuse_gaps(table, columns_with_gaps(encoding.matrix))
    return encoding


def encode_covariates(covariates: Any, features: Encoding) -> Encoding:
    """A user's covariates, for the rows of X, and under the same rule for missing values."""
    header, lacking = in_rows_of(features.table.ids, covariates, needed=not features.drops_rows)
    with naming_covariates():
        table = table_of(header)
        check_height(table.height, features.shape[0])
        return encode_table(table, features.rule, lacking)


def _either(rows: Array | None, others: Array | None) -> Array | None:
    return others if rows is None else rows if others is None else rows | others


def with_covariates(features: Encoding, covariates: Encoding) -> Encoding:
    """X's encoding, for a fit with these covariates."""
    incomplete = _either(features.incomplete, covariates.incomplete)
    return replace(features, schema=replace(features.schema, covariates=covariates.schema), incomplete=incomplete)
