"""pandas and Polars frames in, with their column names, and tables out. Neither library is imported for nothing."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from bgpath.errors import InputError

Names = tuple[str, ...]


def _is(X: Any, library: str, kind: str = "DataFrame") -> bool:
    return isinstance(X, getattr(sys.modules.get(library), kind, ()))


def is_frame(X: Any) -> bool:
    if _is(X, "polars", "LazyFrame"):
        raise InputError("X is a Polars LazyFrame; collect it first")
    return _is(X, "pandas") or _is(X, "polars")


def names(X: Any) -> Names | None:
    """The names of X's columns, if it has any. Labels that are all numbers, pandas' default, are not names."""
    if not is_frame(X):
        return getattr(X, "feature_names", None)
    labels = list(X.columns)
    if all(isinstance(label, int | np.integer) for label in labels):
        return None
    found = tuple(map(str, labels))
    if len(set(found)) < len(found):
        raise InputError(f"X has more than one column named {Counter(found).most_common(1)[0][0]!r}")
    return found


def values(frame: Any) -> Any:
    """A frame's numbers, with NaN for a missing one. They are not copied if the frame holds them in one block."""
    polars, kinds = _is(frame, "polars"), dict.fromkeys(frame.dtypes)
    for kind in kinds:
        if not (kind.is_numeric() or kind.to_python() is bool if polars else kind.kind in "biuf" or kind == "O"):
            name = frame.columns[list(frame.dtypes).index(kind)]
            raise InputError(f"X column {name!r} holds {kind}, not numbers; drop it, or encode it as numbers")
    if polars:
        import polars as pl

        return frame.cast({pl.Decimal: pl.Float64, pl.Boolean: pl.UInt8}).to_numpy()
    if kinds and all(getattr(kind, "fill_value", None) == 0 for kind in kinds):
        return frame.sparse.to_coo()
    if len(kinds) == 1 and all(isinstance(kind, np.dtype) and kind != "O" for kind in kinds):
        return frame.to_numpy()
    for name, column in frame.loc[:, [kind == "O" for kind in frame.dtypes]].items():
        try:
            column.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"X column {name!r} holds more than numbers: {error}") from None
    return frame.to_numpy(np.float64, na_value=np.nan)


def in_order(X: Any, wanted: Names | None) -> Any:
    """X with the columns that a model was fitted on. Where both have names, a frame's are picked by name."""
    if wanted is None or (found := names(X)) is None or found == wanted:
        return X
    places = {name: j for j, name in enumerate(found)}
    missing = [name for name in wanted if name not in places]
    if missing:
        raise InputError(
            f"X lacks {len(missing):,} of the columns that the model was fitted on, such as {missing[0]!r}"
        )
    if not is_frame(X):
        raise InputError("X must have just the columns that the model was fitted on, in the same order")
    return (X if _is(X, "polars") else X.iloc)[:, [places[name] for name in wanted]]


def labels(feature_names: Names | None, columns: Sequence[int] | Any) -> list[str]:
    """The names of some columns; without any, x0, x1 and so on."""
    return [f"x{j}" if feature_names is None else feature_names[j] for j in columns]


def table(columns: dict[str, Any]) -> Any:
    import pandas

    return pandas.DataFrame(columns)
