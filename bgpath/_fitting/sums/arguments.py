"""The sums that a user gives: checked for their shapes and values, and put in one order by their names."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from bgpath import checks
from bgpath._common import frames
from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._common.quick import all_true, constant
from bgpath._tables.by_name import Keys, check_distinct, places, split_keys
from bgpath._tables.encoding import encode
from bgpath._tables.schema import Schema
from bgpath._tables.table import Table
from bgpath.errors import InputError

MAX_BLOCK = 20_000  # columns that are factored together. That takes 3.2 GB for each copy, and a minute or two.
_MOST_NAMED = 8  # columns in one message


class Sums(NamedTuple):
    """Sums of products over `n` rows, of d columns and k responses."""

    xtx: Any  # dense, of any real dtype, or CSR
    xty: Matrix  # (d, k)
    yty: Vector  # each response's sum of squares. Their products with each other never affect a fit.
    n: float
    centred: bool
    x_mean: Vector  # 0 if the means were not given
    y_mean: Vector
    table: Table  # only for the names of the columns
    output_names: frames.Names | None

    @property
    def most_rank(self) -> int:
        """Centring takes one dimension from the rows."""
        return math.ceil(self.n) - self.centred

    def column(self, j: int) -> str:
        """For a message."""
        return str(j) if self.table.names is None else repr(self.table.names[j])

    def columns(self, which: Indices) -> str:
        """For a message, as in "columns 3 and 7"."""
        shown = [self.column(j) for j in which[:_MOST_NAMED]]
        if len(which) > _MOST_NAMED:
            shown.append(f"{len(which) - _MOST_NAMED:,} more")
        return f"column {shown[0]}" if len(shown) == 1 else f"columns {', '.join(shown[:-1])} and {shown[-1]}"

    def response(self, k: int) -> str:
        """For a message."""
        if len(self.yty) == 1:
            return "y"
        return f"response {k if self.output_names is None else repr(self.output_names[k])}"


def _keys_of(labels: Any) -> Keys:
    names = frames.names_of(labels)
    return Keys(names, numbered=names is None)


def _split_frame(argument: str, value: Any) -> tuple[Keys, Keys, Any]:
    """The names of a matrix's rows and of its columns, and its values. A first column of text names the rows."""
    value = frames.as_pandas_if_labelled(value)
    if not frames.is_frame(value):
        return Keys(), Keys(), value
    is_pandas = frames.is_from(value, "pandas", "DataFrame")
    rows = _keys_of(value.index) if is_pandas else Keys()
    if 0 not in value.shape:
        first = (value.iloc[:, 0] if is_pandas else value[:, 0]).to_list()
        if all(isinstance(cell, str) for cell in first):
            rows = Keys(tuple(first))
            value = value.iloc[:, 1:] if is_pandas else value[:, 1:]
    columns = _keys_of(value.columns)
    check_distinct(argument, rows)
    check_distinct(argument, columns)
    return rows, columns, value.to_numpy()


def _square_matrix(xtx: Any) -> Any:
    """Its size is checked before any of it is read."""
    if not hasattr(xtx, "shape"):
        xtx = checks.real_array("xtx", xtx)
    if len(xtx.shape) != 2 or xtx.shape[0] != xtx.shape[1] or not xtx.shape[0]:
        raise InputError(f"xtx must be square, with a row and a column for each feature, but its shape is {xtx.shape}")
    if sp.issparse(xtx):
        checks.real_array("xtx", np.empty(0, xtx.dtype))
        xtx = sp.csr_array(xtx)
        return xtx if xtx.has_canonical_format else xtx.copy()  # SciPy would put the user's own arrays in order
    if xtx.shape[0] > MAX_BLOCK:
        raise InputError(
            f"xtx has {xtx.shape[0]:,} columns, and the limit for a dense matrix is {MAX_BLOCK:,}; "
            "give fewer, or a sparse matrix of independent blocks, as from scipy.sparse.block_diag"
        )
    return checks.real_array("xtx", xtx)


def _check_finite(sums: Sums) -> None:
    xtx = sums.xtx
    if all_true(np.isfinite(xtx.data if sp.issparse(xtx) else xtx).ravel("K")):
        return
    if sp.issparse(xtx):
        entries = xtx.tocoo()
        first = np.isfinite(entries.data).argmin()
        i, j = entries.row[first], entries.col[first]
    else:
        i, j = np.unravel_index(np.isfinite(xtx).argmin(), xtx.shape)
    raise InputError(f"xtx must be finite, but holds {xtx[i, j]} at row {sums.column(i)}, column {sums.column(j)}")


def _table(keys: Keys, width: int, source: str) -> Table:
    matrix = constant(np.nan, 1, width)
    return Table(source=source, matrix=matrix, names=keys.names, numbered=keys.numbered, distinct=True)


def _in_order(argument: str, keys: Keys, values: Any, schema: Schema, unit: str) -> Any:
    """Finite values, with a row for each of the schema's features. One number stands for them all."""
    values = checks.real_array(argument, values).astype(np.float64)
    if not values.ndim:
        values = np.full(schema.n_features, values)
    if (order := places(argument, keys, schema, len(values), complete=True)) is not None:
        values = values[order]
    if len(values) != schema.n_features:
        raise InputError(f"{argument} must have one entry for each {unit}: {schema.n_features:,}, not {len(values):,}")
    finite = np.isfinite(values)
    names = schema.feature_names if values.ndim == 1 else None
    checks.require(argument, values, finite, "finite", "entry", names)
    return values


def _vector(argument: str, value: Any, schema: Schema, unit: str) -> Vector:
    values = _in_order(argument, *split_keys(argument, value), schema, unit)
    return checks.vector(argument, values, unit="entry")


def _sums_of_squares(yty: Any, outputs: Schema) -> Vector:
    """Of a square matrix, only the diagonal is needed."""
    k = outputs.n_features
    if np.ndim(yty) == 2 and np.shape(yty)[0] == np.shape(yty)[1]:
        rows, columns, values = _split_frame("yty", yty)
        if None not in (rows.names, columns.names) and rows.names != columns.names:
            raise InputError("yty must have the same names, in the same order, for its rows and its columns")
        return _in_order("yty", columns, checks.real_array("yty", values).diagonal(), outputs, "response")
    if k > 1 and not hasattr(yty, "keys") and not np.ndim(yty):
        raise InputError(f"yty must have a sum of squares for each of the {k:,} columns of xty")
    return _vector("yty", yty, outputs, "response")


def checked_sums(xtx: Any, xty: Any, yty: Any, n: Any, x_mean: Any, y_mean: Any, centred: bool) -> Sums:
    """The features take their names from xtx's columns or, if those have none, from its rows or from xty."""
    centred = checks.flag("fit_intercept", centred)
    n = checks.number("n", n, 1 + centred, closed=True)
    if (x_mean is None) != (y_mean is None):
        raise InputError("the intercept needs both x_mean and y_mean; give 0 for the one that is zero")
    if x_mean is not None and not centred:
        raise InputError("x_mean and y_mean give the intercept, so they do not go with fit_intercept=False")

    row_keys, column_keys, xtx = _split_frame("xtx", xtx)
    xtx = _square_matrix(xtx)
    d = xtx.shape[0]
    xty_keys, output_keys, xty = _split_frame("xty", xty)
    if not hasattr(xty, "ndim") or xty.ndim == 1:
        xty_keys, xty = split_keys("xty", xty)
    xty = checks.real_array("xty", xty.toarray() if sp.issparse(xty) else xty)
    if xty.ndim not in (1, 2) or not xty.size:
        raise InputError(f"xty must be a vector, or have a column for each response, but its shape is {xty.shape}")

    named = [keys for keys in (column_keys, row_keys, xty_keys) if keys.names is not None and len(keys.names) == d]
    table = _table(named[0] if named else column_keys, d, "xtx")
    schema = encode(table, "refuse").schema
    if (order := places("the index of xtx", row_keys, schema, d, complete=True)) is not None:
        xtx = xtx[order]
    xty = _in_order("xty", xty_keys, xty, schema, "column of xtx").reshape(d, -1)
    outputs = encode(_table(output_keys, xty.shape[1], "xty"), "refuse").schema
    sums = Sums(
        xtx=xtx,
        xty=xty,
        yty=_sums_of_squares(yty, outputs),
        n=n,
        centred=centred,
        x_mean=np.zeros(d) if x_mean is None else _vector("x_mean", x_mean, schema, "column of xtx"),
        y_mean=np.zeros(xty.shape[1]) if y_mean is None else _vector("y_mean", y_mean, outputs, "response"),
        table=table,
        output_names=output_keys.names,
    )
    _check_finite(sums)
    return sums
