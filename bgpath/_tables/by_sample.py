"""Arguments by row, such as y, the weights or folds, matched to a PLINK set's samples by their IDs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bgpath import checks
from bgpath._common import frames
from bgpath._tables.labels import Array
from bgpath._tables.rows import Records, check_same_rows, index_of, without_missing
from bgpath._tables.table import note
from bgpath.designs.filesets.sample_ids import ABSENT, Listed, SampleIds, id_columns
from bgpath.errors import InputError


def indexed_by_sample(row_labels: Any, value: Any) -> Any:
    """If X is a PLINK set and `value` names its samples, `value` with those names as its index. Otherwise None.

    The names may be its index already, the columns IID or FID and IID of a frame, or the keys of a dict.
    """
    if not isinstance(row_labels, SampleIds) or value is None or type(value) is np.ndarray:
        return None
    import pandas

    value = frames.as_pandas_if_labelled(value)
    if isinstance(value, Mapping):
        return pandas.Series(value).rename_axis(None if isinstance(next(iter(value), ""), tuple) else "IID")
    if frames.is_frame(value) and (places := id_columns(value.columns)):
        if not isinstance(value, pandas.DataFrame):
            value = pandas.DataFrame({column.name: _from_polars(column) for column in value.get_columns()})
        return value.set_index([value.columns[j] for j in places])
    if isinstance(value, pandas.DataFrame):
        places = id_columns([value.index.name, *value.columns])
        if places[1:] == [0]:  # read with index_col="IID", so FID is still a column
            return value.set_index(value.columns[places[0] - 1], append=True).swaplevel()
    index = index_of(value)
    if index is None or (frames.is_plain_count(index) and index.name is None):
        return None
    return value


def _from_polars(column: Any) -> Any:
    """Without PyArrow, which Polars' own conversion needs."""
    import pandas

    levels = frames.level_order(column)
    return column.to_numpy() if levels is None else pandas.Categorical(column.to_list(), levels)


def _could_be_either(name: str) -> InputError:
    return InputError(
        f"the index of {name} could hold row numbers or sample IDs; name it, as with {name}.rename_axis('IID'), to go "
        f"by ID, or pass {name}.to_numpy() to go by position"
    )


def _check_plain_count(samples: SampleIds, name: str, value: Any) -> None:
    """The index 0, 1, 2 ... names nothing, unless those are the samples' IDs."""
    if index_of(value) is not None and all(map(str.isdecimal, samples)):
        numbers = np.array(list(map(int, samples)), object)
        if numbers.max() < len(value) and not np.array_equal(numbers, np.arange(len(value))):
            raise _could_be_either(name)


def _places(samples: SampleIds, name: str, index: Any) -> Array:
    try:
        places = samples.places_in(name, Listed.of(name, index))
    except InputError as error:
        raise InputError(f"{error}. To go by position, pass {name}.to_numpy()") from None
    # A frame's own row numbers, once sorted or filtered, would match most of the IDs 1, 2, 3 ...
    if index.name is None and ABSENT in places and samples.could_be_row_numbers(index):
        raise _could_be_either(name)
    return places


def check_not_mixed(row_labels: Any, arguments: dict[str, Any]) -> None:
    """Refuse a Series or frame with no IDs beside one whose IDs are in another order than a PLINK set's samples.

    They are likely to be columns of one table, of which only some would be put in the samples' order.
    """
    if not isinstance(row_labels, SampleIds):
        return
    by_id = {name: indexed_by_sample(row_labels, value) for name, value in arguments.items()}
    unnamed = [name for name, value in arguments.items() if by_id[name] is None and index_of(value) is not None]
    if not unnamed:
        return
    for name, value in by_id.items():
        if value is not None and not np.array_equal(_places(row_labels, name, value.index), range(len(value))):
            raise InputError(
                f"{name} is matched by sample ID, but {unnamed[0]} has only row numbers; give it the IDs too, as with "
                f"set_index('IID'), or pass {unnamed[0]}.to_numpy() if it is in the order of the set's samples"
            )


def in_row_order(
    row_labels: Any, arguments: dict[str, Any], needed: Array | bool = True
) -> tuple[dict[str, Any], Array | None]:
    """The arguments in the order of X's rows; and the rows that some argument lacks, or None if there are none.

    Only a PLINK set's samples are matched, by ID. With any other X the indexes must agree already, and an argument with
    no IDs is always taken to be in X's order. Lacking a row is refused if it is `needed`: all, none, or those of a
    mask. Otherwise it gets another row's values, and is to get no weight.
    """
    if not isinstance(row_labels, SampleIds):
        check_same_rows(row_labels, **arguments)
        return arguments, None
    check_not_mixed(row_labels, arguments)
    samples, ordered = row_labels, dict(arguments)
    lacking = np.zeros(len(samples), bool)
    for name, given in arguments.items():
        if (value := indexed_by_sample(samples, given)) is None:
            _check_plain_count(samples, name, given)
            continue
        ordered[name] = value
        if tuple(value.index.tolist()) == samples:
            continue
        places = _places(samples, name, value.index)
        is_absent = places == ABSENT
        if len(refused := np.flatnonzero(is_absent & needed)):
            raise InputError(
                f"{name} lacks {len(refused):,} of the PLINK set's {len(samples):,} samples, such as "
                f"{samples.describe(refused[0])}; leave them out with the set's keep="
                + (', or with a rule for missing values such as missing="mean"' if needed is True else "")
            )
        if is_absent.any():
            note(f"{name} lacks {np.count_nonzero(is_absent):,} of {len(samples):,} samples, which are left out")
        lacking |= is_absent
        places[is_absent] = places[is_absent.argmin()]
        # A record array has no index to disagree with X's.
        ordered[name] = (
            np.asarray(value)[places] if isinstance(value, Records) else value.iloc[places].set_axis(list(samples))
        )
    return ordered, lacking if lacking.any() else None


def settled_rows(
    row_labels: Any, arguments: dict[str, Any], n: int, drops_rows: bool, incomplete: Array | None = None
) -> dict[str, Any]:
    """A fit's arguments in the order of X's rows. If it `drops_rows`, any that lacks a value has no "sample_weight"."""
    arguments, lacking = in_row_order(row_labels, arguments, needed=not drops_rows)
    if not drops_rows:
        return arguments
    if lacking is not None:
        incomplete = lacking if incomplete is None else incomplete | lacking
    arguments, kept = without_missing(arguments, n, incomplete)
    if kept.all():
        return arguments
    weights = arguments.get("sample_weight")
    return arguments | {
        "sample_weight": kept * (1.0 if weights is None else checks.vector("sample_weight", weights, n))
    }
