"""From settings and data to a call of the library, and from its result to a `Model`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import bgpath
from bgpath import checks
from bgpath.cli.data import Data
from bgpath.cli.model import Model, used_features
from bgpath.cli.penalties import parse_penalty
from bgpath.cli.settings import GRID, SINGLE, Settings, options_of
from bgpath.errors import InputError
from bgpath.grid import Grid
from bgpath.readers.coding import Coding
from bgpath.readers.matching import per_feature
from bgpath.readers.table import Array, folded, is_missing, note
from bgpath.selection.metrics import METRICS

_UNLISTED = {"penalty_factor": 1.0, "lower": -np.inf, "upper": np.inf}


def _given(settings: Settings, group: str) -> dict[str, Any]:
    values = {field.name: getattr(settings, field.name) for field in options_of([group])}
    return {name: value for name, value in values.items() if value is not None}


def check(settings: Settings) -> None:
    """Refuse what is wrong whatever the data hold."""
    single, grid = _given(settings, SINGLE), _given(settings, GRID)
    goals = [name for name in single if name in ("lam", "tau", "k")]
    if len(goals) > 1 or (goals and grid):
        first, second, *_ = (name.replace("_", "-") for name in (*goals, *grid))
        raise InputError(f"--{first} and --{second} cannot be combined")
    if len(single) > len(goals) and settings.lam != "theory":
        raise InputError("--sigma and --gamma go with --lambda theory")
    for name, value in single.items():
        if value != "theory":
            checks.number(name, value, closed=True)
    if settings.relax != "auto":
        checks.share("relax", settings.relax)
    elif settings.command != "cv":
        raise InputError("--relax auto needs cv to choose; give fit a share from 0 to 1")
    if settings.metric not in (None, *METRICS[settings.family]):
        raise InputError(f"--metric for the {settings.family} family is one of {', '.join(METRICS[settings.family])}")
    for name in ("event", "strata", "ties"):
        if getattr(settings, name) is not None and settings.family != "cox":
            raise InputError(f"--{name} is for --family cox")
    if settings.fold_column is not None and (settings.folds or settings.group_column):
        raise InputError("--fold-column sets the folds, so it takes neither --folds nor --group-column")
    if settings.response_id is not None and settings.response is None:
        raise InputError("--response-id needs --response")
    checks.number("tol", settings.tol, 0, 1)
    checks.threads(settings.threads)
    Grid(settings.lambdas, settings.n_lambdas or 100, settings.lambda_min_ratio)
    for file in settings.files():
        if not file.is_file():
            raise InputError(f"{file} is not a regular file" if file.exists() else f"there is no file {file}")


def _columns(settings: Settings, data: Data) -> tuple[dict[str, Array], Array]:
    """The job's columns by their part, and the rows that have them all."""
    classes = settings.family in ("binomial", "multinomial")
    columns = {"y": data.response(settings)}
    for part in ("event", "weights", "offset", "strata", "fold_column", "group_column"):
        if (name := getattr(settings, part)) is not None:
            columns[part] = data.column(settings, name, labels=part not in ("event", "weights", "offset"))
    kept = data.features.complete & ~np.any([is_missing(values) for values in columns.values()], axis=0)
    if is_missing(columns["y"]).all():
        raise InputError(
            f"the response, {data.target(settings)!r}, is missing in every row; see --target and --response"
        )
    if not kept.any():
        raise InputError(f"{settings.data}: every row has a missing value")
    if not kept.all():
        note(f"{data.target(settings)}: left out {np.count_nonzero(~kept):,} of {len(kept):,} rows for missing values")
    # Such rows get no weight, so that X is never copied and serves every response. Any valid value will do there.
    rows = np.where(kept, np.arange(len(kept)), kept.argmax())
    columns = {
        part: values[rows].astype(str) if values.dtype == object else values[rows] for part, values in columns.items()
    }
    if (y := columns["y"]).dtype.kind == "U":
        spellings = {folded(label): label for label in np.unique(y).tolist()}
        for label in set(np.unique(y).tolist()) - set(spellings.values()):
            note(f"{data.target(settings)}: {label!r} and {spellings[folded(label)]!r} are taken as two classes")
    elif classes and y.dtype.kind == "f" and np.all((y % 1 == 0) & (np.abs(y) < 2**53)):
        columns["y"] = y.astype(np.int64)
    return columns, kept


class Job:
    """Making one checks all that can be checked without fitting."""

    def __init__(self, settings: Settings, data: Data) -> None:
        self.settings, self.data, features = settings, data, data.features
        columns, self.kept = _columns(settings, data)
        d, y = len(features.sources), columns["y"]
        family: Any = settings.family
        if family == "cox":
            if "event" not in columns and y.ndim == 1:
                raise InputError("--family cox needs the time as --target, and --event")
            y = np.column_stack((y, columns["event"])) if "event" in columns else y
            family = bgpath.Cox(ties=settings.ties or "efron", strata=columns.get("strata"))
        weights = columns.get("weights")
        if not self.kept.all():
            weights = self.kept * checks.vector("weights", self.kept if weights is None else weights)
        self._columns, self.y = columns, y
        self.penalties = [
            parse_penalty(name, d, features, settings.folder) for name in (settings.penalty, *settings.rival)
        ]
        self.options = _given(settings, GRID) | _given(settings, SINGLE)
        self.options |= {"family": family, "sample_weight": weights, "offset": columns.get("offset")}
        self.options |= {"fit_intercept": settings.intercept, "standardize": settings.standardize}
        self.options |= {"tol": settings.tol, "n_threads": settings.threads}
        for name, default in _UNLISTED.items():
            value = getattr(settings, name)
            self.options[name] = per_feature(value, d, features, default=default) if isinstance(value, Path) else value

    def _result(self) -> Any:
        s, columns, design = self.settings, self._columns, self.data.design
        if s.command == "fit":
            solve: Any = bgpath.fit if _given(s, SINGLE) else bgpath.fit_path
            return solve(design, self.y, self.penalties[0], relax=s.relax, **self.options)
        folds: dict[str, Any] = {
            "folds": columns.get("fold_column", s.folds or 10),
            "groups": columns.get("group_column"),
        }
        folds |= {"stratify": s.stratify, "seed": s.seed, "metric": s.metric or "deviance"}
        folds |= {"relax": s.relax == "auto" or s.relax, "keep_predictions": s.keep_predictions}
        return bgpath.cross_validate(design, self.y, self.penalties, **folds, **self.options)

    def run(self) -> Model:
        settings, result = self.settings, self._result()
        if isinstance(result, bgpath.Path) and not len(result):
            raise InputError(f"the path is empty: it ends by {result.stop_reason} before its first model")
        facts = {"data": settings.data.name, "target": self.data.target(settings), "rows": int(self.kept.sum())}
        facts |= {
            "offset": settings.offset,
            "strata": settings.strata,
            "id": settings.id,
            "notes": self.data.table.dropped,
        }
        return Model(result, Coding.of(self.data.features, used_features(result)), facts)
