"""A model's predictions for the rows of a file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from bgpath.cli.data import Samples
from bgpath.cli.model import Model, used_features
from bgpath.cli.settings import Settings
from bgpath.errors import InputError
from bgpath.readers.cells import as_text
from bgpath.readers.table import is_missing, note
from bgpath.results import Solution


def _header(model: Model, chosen: Solution | None, scale: str, times: list[float] | None) -> list[str]:
    fitted = model.fitted
    if times is not None:
        names = [f"survival to {time:g}" for time in times]
    elif fitted.classes is None or scale == "class":
        names = ["prediction" if scale == "response" else scale]
    else:
        classes = fitted.classes.tolist()[-1 if fitted.family == "binomial" else 0 :]
        names = [f"{'probability' if scale == 'response' else 'link'} of {label}" for label in classes]
    return names if chosen is not None else [f"{name} at step {k}" for k in range(len(fitted)) for name in names]


def prediction_rows(
    model: Model, chosen: Solution | None, settings: Settings, scale: str | None, times: list[float] | None
) -> Iterator[list[Any]]:
    if times is not None and scale is not None:
        raise InputError("--times and --scale cannot be combined")
    coding, facts, fitted = model.coding, model.facts, model.fitted if chosen is None else chosen
    settings = replace(
        settings, categorical=tuple(coding.levels), missing=coding.missing, drop=tuple(facts.get("notes", ()))
    )
    samples = Samples(settings)
    table = samples.table
    X, kept = coding.apply(table, used_features(fitted))
    parts = [part for part in ("offset", "strata") if facts.get(part) and (part == "offset" or times is not None)]
    columns = {part: samples.column(settings, facts[part], labels=part == "strata") for part in parts}
    for values in columns.values():
        kept &= ~is_missing(values)
    if not kept.any():
        raise InputError(f"{table.file}: every row has a missing value")
    if not kept.all():
        note(f"{np.count_nonzero(~kept):,} of {len(kept):,} rows have missing values, and get no prediction")
    X, columns = X[kept], {part: values[kept] for part, values in columns.items()}
    if times is None:
        predicted = fitted.predict(X, columns.get("offset"), scale or "response")
    else:
        predicted = fitted.survival(X, times, columns.get("offset"), columns.get("strata"))
    ids: Any = table.ids
    if settings.id is None and facts.get("id") and (labels := table.column(facts["id"])) is not None:
        ids = as_text(labels)
    header = ["row" if ids is None else "id", *_header(model, chosen, scale or "response", times)]
    lines, blank = (row.ravel().tolist() for row in predicted[:, None]), [""] * (len(header) - 1)
    rows = ([i + 1 if ids is None else ids[i], *(next(lines) if kept[i] else blank)] for i in range(len(kept)))
    return chain([header], rows)
