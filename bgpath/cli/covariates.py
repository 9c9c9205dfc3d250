"""A command's covariates, in the order of DATA's samples.

They are in the --covariates file or, if there is none, in the --response file or else in DATA itself.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from bgpath._tables.covariates import encode_table
from bgpath._tables.encoding import Encoding
from bgpath._tables.indicators import check_labels
from bgpath._tables.labels import Array, Labels
from bgpath._tables.schema import Schema
from bgpath._tables.table import dense, listed, note
from bgpath.cli.data import Data, Samples, read_response
from bgpath.cli.layouts import first_that_works, response_layouts
from bgpath.cli.readers.data_file import DataFile
from bgpath.cli.readers.layout import Layout
from bgpath.cli.readers.matching import ABSENT, match_rows
from bgpath.cli.readers.plink import as_phenotype
from bgpath.cli.settings import SECOND, THIRD, Settings, options_of
from bgpath.designs.plink import Plink
from bgpath.errors import InputError

NONE = "0"  # as --covariates of predict, it leaves out their terms
_FAMILY_IDS = "FID", "#FID"  # which the reader takes out only from among the first columns


class _Source(NamedTuple):
    table: DataFile
    rows: Array  # for each sample of DATA, its row here, or ABSENT


def _own_file(settings: Settings, samples: Samples) -> _Source:
    """It is read and matched as the --response file is."""
    options = zip(options_of([SECOND]), options_of([THIRD]), strict=True)
    own: dict[str, Any] = {second.name: getattr(settings, third.name) for second, third in options}
    as_response = replace(settings, response=settings.covariates, target=None, **own)

    def attempt(layout: Layout) -> _Source:
        table = read_response(
            as_response, replace(layout, option_prefix="covariates-", categorical=settings.categorical)
        )
        try:
            match = match_rows(samples.table, table, settings.covariate)
        except InputError as error:
            raise InputError(str(error).replace("--response-id", "--covariates-id")) from None
        if isinstance(samples, Data) and match.own_column is not None:
            name = samples.table.name(match.own_column)
            if samples.feature_names.is_feature(name):
                raise InputError(f"{samples.table.source} holds sample IDs; give --id {name!r}")
        if match.other_columns:
            table = table.select(np.delete(np.arange(table.width), match.other_columns))
        return _Source(table, match.rows)

    return first_that_works(attempt, response_layouts(as_response))


def _source(settings: Settings, samples: Samples, *, has_target: bool) -> _Source:
    if settings.covariates is not None:
        table, rows = _own_file(settings, samples)
    elif settings.response and any(
        map((second := samples.second(settings, has_target)).table.namesakes, settings.covariate)
    ):
        table, rows = second.table, second.match.rows
    else:
        table, rows = samples.table, np.arange(samples.table.height)
    # A model that goes by position counts the columns without the IDs.
    return _Source(replace(table, file_width=None, file_columns=None), rows)


def _named(table: DataFile, name: str) -> Sequence[int]:
    """One column or, as in PC1-PC10, the first and last of several."""
    if (j := table.find(name)) is not None:
        return [j]
    for at in (at for at, character in enumerate(name) if character == "-"):
        first, last = table.find(name[:at]), table.find(name[at + 1 :])
        if first is not None and last is not None and first <= last:
            return range(first, last + 1)
    raise table.lacks(name)


def _chosen(settings: Settings, data: Data, table: DataFile) -> Array:
    """Those that --covariate names, or else all that have no other part."""
    has_names = table.named or settings.covariates in (None, settings.response)  # made-up ones differ between files
    targets = {j for name in data.targets(settings) for j in table.namesakes(name) if has_names}
    if settings.covariate:
        columns = list(dict.fromkeys(j for name in settings.covariate for j in _named(table, name)))
        if settings.covariates is None and table.source == data.table.source and len(columns) > len(settings.covariate):
            raise InputError("a range of covariates needs them in a file of their own; name each one, as in A,B,C")
        for j in targets.intersection(columns):
            raise InputError(f"{table.name(j)!r} is the response, so it cannot be a covariate too")
        return np.array(columns)
    for j in targets:
        raise InputError(
            f"{table.source} holds the response, {table.name(j)!r}, so name its covariates with --covariate"
        )
    others = {
        j for name in (*settings.roles(), *settings.drop, *_FAMILY_IDS) for j in table.namesakes(name) if has_names
    }
    return np.delete(np.arange(table.width), list(others))


def _in_rows(source: _Source, samples: Samples, rule: str) -> tuple[DataFile, Array]:
    """A row for each sample, and the samples that the file lacks. Those get the values of another."""
    table, rows = source
    lacking = rows == ABSENT
    if lacking.any() and rule == "refuse":
        row = int(lacking.argmax())
        first = f"row {row + 1}" if samples.table.ids is None else samples.table.ids[row]
        raise InputError(
            f"{table.source} lacks {np.count_nonzero(lacking):,} of the samples in {samples.table.source}, such as "
            f"{first!r}; to leave them out, {table.advice.missing}"
        )
    rows = np.where(lacking, rows.max(), rows)
    numeric = np.delete(np.arange(table.width), list(table.labels))
    matrix = np.zeros((len(rows), table.width))
    matrix[:, numeric] = dense(table.numbers(numeric))[rows]
    labels = {j: each.take(rows) for j, each in table.labels.items()}
    if isinstance(samples.table.matrix, Plink):  # -9 is then a missing value, as it is to PLINK
        matrix = cast(Array, as_phenotype(matrix, may_be_status=False))
        labels = {j: cast(Labels, as_phenotype(each, may_be_status=False)) for j, each in labels.items()}
    is_moved = not np.array_equal(rows, np.arange(table.height))
    name = f"{table.source}, in the order of {samples.table.source}" if is_moved else table.source
    return replace(table, source=name, matrix=matrix, slots=None, labels=labels, ids=samples.table.ids), lacking


def _encoded(settings: Settings, data: Data) -> Encoding:
    table, rows = _source(settings, data, has_target=True)
    for name in (*settings.categorical, *settings.drop):
        if not (table.namesakes(name) or data.table.namesakes(name) or name in (*table.dropped, *data.table.dropped)):
            raise InputError(f"{data.table.lacks(name)}; nor is it among the covariates")
    table = table.select(_chosen(settings, data, table))
    table = table.declaring({j for name in settings.categorical for j in table.namesakes(name)})
    remedy = table.advice.missing if settings.missing == "refuse" else None
    for j in range(table.width):  # while a message can still give the row in the file
        if j in table.labels:
            check_labels(table, j)
        table.check_cells(table.name(j), table.values(j), remedy, np.sort(rows[rows != ABSENT]))
    if not settings.covariate:
        note(f"{table.source}: took {listed(table.names or ())} as covariates")
    lined_up, lacking = _in_rows(_Source(table, rows), data, settings.missing)
    return encode_table(lined_up, settings.missing, lacking)


def covariates_key(settings: Settings) -> Hashable:
    """Equal for jobs on one X that have the same covariates. None if there are none."""
    if not settings.has_covariates():
        return None
    groups = [THIRD] if settings.covariates else [SECOND]
    options = tuple(getattr(settings, field.name) for field in options_of(groups))
    return settings.covariates or settings.response, options, settings.covariate or tuple(settings.roles())


def training_covariates(settings: Settings, data: Data) -> Encoding | None:
    """Many jobs with the same covariates read them once."""
    if (key := covariates_key(settings)) is None:
        return None
    known = data.covariates.get(key)
    # If the response is among them, it is refused below.
    if known is None or any(map(known.table.namesakes, data.targets(settings))):
        known = data.covariates[key] = _encoded(settings, data)
    return known


def for_prediction(settings: Settings, schema: Schema) -> Settings:
    """The settings, with the model's covariates as those to look for."""
    own = schema.covariates
    if own is None or str(settings.covariates) == NONE:
        return settings
    return replace(settings, covariate=own.column_names if own.named else ())


def new_covariates(settings: Settings, samples: Samples, schema: Schema) -> tuple[Any, Array]:
    """What `predict` takes as `covariates`, and the samples that are to get no prediction for want of them."""
    none_lacking = np.zeros(samples.table.height, bool)
    if str(settings.covariates) == NONE:
        return 0, none_lacking
    if schema.covariates is None:
        if settings.covariates is not None:
            raise InputError("the model was fitted without covariates, so leave out --covariates")
        return None, none_lacking
    markers = (*dict(schema.reading).get("missing_value", ()), *settings.missing_value)
    categorical = tuple(each.name for each in schema.covariates.categoricals)
    source = _source(replace(settings, missing_value=markers, categorical=categorical), samples, has_target=False)
    if settings.covariates is None and not any(map(source.table.namesakes, settings.covariate)):
        raise InputError(
            f"the model was fitted with the covariates {listed(schema.covariates.column_names)}; name their file with "
            "--covariates, or give --covariates 0 to leave out their terms"
        )
    if source.table.source == samples.table.source:
        return source.table, none_lacking
    return _in_rows(source, samples, schema.covariates.missing)
