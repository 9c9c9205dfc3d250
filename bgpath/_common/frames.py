"""Recognising users' pandas, Polars, Arrow and xarray objects, and making frames of results."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

Names = tuple[str, ...]

_PLAIN = (np.ndarray, type(None))  # the usual arguments, which are quickly told apart


def spelled(value: Any) -> str:
    """A name or a label of any type as text, with 3.0 written 3."""
    return value if type(value) is str else str(value).removesuffix(".0" if isinstance(value, float) else "")


def is_from(value: Any, library: str, *kinds: str) -> bool:
    module = sys.modules.get(library)
    if module is None or type(value) in _PLAIN:
        return False
    return isinstance(value, tuple([getattr(module, kind, ()) for kind in kinds]))


def is_frame(value: Any) -> bool:
    return type(value) not in _PLAIN and (
        is_from(value, "pandas", "DataFrame") or is_from(value, "polars", "DataFrame")
    )


def is_plain_count(index: Any) -> bool:
    """Whether a pandas index is 0, 1, 2 ..., which names nothing."""
    return index.dtype.kind in "iu" and bool(index.equals(sys.modules["pandas"].RangeIndex(len(index))))


def names_of(labels: Any) -> tuple[str, ...] | None:
    """A pandas index, or a list of names, as text."""
    if isinstance(labels, list):
        return tuple(labels)
    if is_plain_count(labels):
        return None
    return tuple(labels.tolist() if labels.inferred_type == "string" else map(spelled, labels.tolist()))


def level_order(values: Any) -> list[Any] | None:
    """The levels of a pandas categorical or a Polars enumeration, in their own order."""
    if is_frame(values) and values.shape[1] == 1:
        values = values[values.columns[0]]
    dtype: Any = getattr(values, "dtype", None)
    if is_from(dtype, "pandas", "CategoricalDtype") or is_from(dtype, "polars", "Enum"):
        return list(dtype.categories.to_list())
    return None


def as_pandas_if_labelled(value: Any) -> Any:
    """An Arrow table or an xarray array as pandas holds it, or the latter's Dask array. Anything else is left as is."""
    if type(value) in _PLAIN:
        return value
    if is_from(value, "pyarrow", "Table", "RecordBatch"):
        return value.to_pandas()
    if not is_from(value, "xarray", "DataArray"):
        return value
    return value.to_pandas() if value.chunks is None and value.ndim <= 2 else value.data


def labels(feature_names: Names | None, columns: Sequence[int] | Any) -> list[str]:
    """The names of some columns; without any, x0, x1 and so on."""
    return [f"x{j}" if feature_names is None else feature_names[j] for j in columns]


def table(columns: dict[str, Any]) -> Any:
    import pandas

    return pandas.DataFrame(columns)
