"""Jobs whose DATA holds sums of products in place of rows: a row and a column for each feature.

A response is one more column, there or in the --response file. If DATA has a row for it too, that gives its own square.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import bgpath
from bgpath import families
from bgpath._common import frames
from bgpath._common.quick import constant
from bgpath._fitting.paths import last_model
from bgpath._fitting.spec import UNLISTED
from bgpath._tables.by_name import in_feature_order
from bgpath._tables.encoding import encode
from bgpath._tables.labels import Array
from bgpath._tables.missing import columns_with_gaps
from bgpath._tables.table import Table, note, refuse_gaps
from bgpath.cli.data import Data, Samples, columns_named, not_features
from bgpath.cli.job import Job
from bgpath.cli.layouts import layout_of
from bgpath.cli.penalties import parse_penalty
from bgpath.cli.readers import read
from bgpath.cli.readers.data_file import DataFile
from bgpath.cli.readers.keys import is_plain_count
from bgpath.cli.readers.lists import FeatureNames, per_feature
from bgpath.cli.settings import GRID, SUMS, Settings, options_of
from bgpath.designs.plink import Plink
from bgpath.errors import InputError

_OF_ROWS = ("weights", "offset", "categorical", "missing")
_AS_IN_PYTHON = ("standardize", "relax", "tol", "rounding", "y_mean")


def check(settings: Settings) -> None:
    """Refuse what does not go with sums, or goes only with them."""
    if settings.gram is None:
        for field in options_of([SUMS]):
            if getattr(settings, field.name) is not None:
                raise InputError(f"--{field.name.replace('_', '-')} needs --gram")
        return
    if settings.command == "cv":
        raise InputError("cv needs the rows, and --gram gives only their sums; use fit, and then show --best bic")
    if not settings.family_class().normal_errors:
        raise InputError(f"--gram is for --family {families.names_with('normal_errors')}")
    for name in _OF_ROWS:
        if getattr(settings, name) != getattr(Settings, name):
            raise InputError(f"--{name} is about the rows, and --gram gives only their sums")
    if settings.k is not None or settings.tau is not None or settings.lam == "theory":
        raise InputError("--gram takes none of --k, --tau and --lambda theory; fit the path, and choose with show")
    if settings.n is None:
        raise InputError("--gram needs --n, the number of rows that were summed")
    if settings.gram == "covariance" and not settings.intercept:
        raise InputError("covariances are centred, so --no-intercept needs --gram sums")
    if (settings.x_mean is None) != (settings.y_mean is None):
        raise InputError("the intercept needs both --x-mean and --y-mean; give 0 for the one that is zero")


def _rows_by_position(table: DataFile, responses: set[int]) -> Array:
    if table.height == table.width:
        return np.arange(table.width)
    is_feature = ~np.isin(np.arange(table.width), list(responses))
    if table.height != is_feature.sum():
        raise InputError(
            f"{table.source} has {table.height:,} rows and {is_feature.sum():,} features, "
            "but --gram needs a row for each feature"
        )
    return np.where(is_feature, is_feature.cumsum() - 1, -1)


def _rows_of_columns(table: DataFile, responses: set[int], unwanted: set[int]) -> Array:
    """The row of each column, or -1 if it is not a feature and has none."""
    if not table.named or table.ids is None or is_plain_count(table.keys[0]):
        return _rows_by_position(table, responses)
    ids = Table(source=table.source, matrix=constant(np.nan, 1, table.height), names=tuple(table.ids))
    rows = np.full(table.width, -1)
    for j in range(table.width):
        found = ids.namesakes(table.name(j))
        if len(found) == 1:
            rows[j] = found[0]
        elif found or j not in unwanted:
            raise InputError(f"{table.source} has {len(found) or 'no'} rows named {table.name(j)!r}, and needs one")
    return rows


def _with_both_triangles(table: DataFile, rows: Array) -> DataFile:
    """A printed table often leaves one triangle blank. It is filled in from the other."""
    if sp.issparse(table.matrix) or not len(columns_with_gaps(table.matrix)):
        return table
    columns = np.flatnonzero((rows >= 0) & ~np.isin(np.arange(table.width), list(table.labels)))
    square = np.ix_(rows[columns], table.slots_of(columns))
    matrix = np.array(table.matrix)
    matrix[square] = np.where(np.isnan(matrix[square]), matrix[square].T, matrix[square])
    return replace(table, matrix=matrix)


class SumsData(Data):
    """`xtx` is the features' part of the file, and `rows` are the file's rows for them."""

    def __init__(self, settings: Settings) -> None:
        layout = layout_of(settings, not_features(settings))
        table = read(settings.data, layout)
        if isinstance(table.matrix, Plink):
            raise InputError(f"{table.source} holds genotypes, not their sums of products; leave out --gram")
        table.advice = table.advice._replace(missing="fill it in, as no rule can replace a sum")
        Samples.__init__(self, table)
        self.target(settings)  # a misspelt name explains more than a matrix that is not square
        responses = {j for name in layout.needed if (j := table.find(name)) is not None}
        unwanted = responses | columns_named(table, layout.drop)
        columns = np.delete(np.arange(table.width), list(unwanted))
        if not len(columns):
            raise InputError(f"{table.source} has no columns left to use as features")
        for j in sorted(table.labels.keys() - unwanted):
            raise table.not_a_number(table.name(j), table.labels[j])

        self._row_of = _rows_of_columns(table, responses, unwanted)
        self.table = table = _with_both_triangles(table, self._row_of)
        self.rows = self._row_of[columns]
        is_whole = table.slots is None and not unwanted and np.array_equal(self.rows, np.arange(table.height))
        self.xtx = table.matrix if is_whole else table.numbers(columns)[self.rows]
        refuse_gaps(table, columns[columns_with_gaps(self.xtx)])

        names = tuple(map(table.name, columns.tolist())) if table.named else None
        if names is None and settings.response and (second := self.second(settings)).table.ids is not None:
            names = tuple(str(second.table.ids[row]) for row in second.match.rows[self.rows].tolist())
        self.schema = encode(Table(matrix=self.xtx, names=names), "refuse").schema
        self.feature_names = FeatureNames(self.schema, table if table.named else replace(table, names=None))

    def xty(self, settings: Settings) -> Any:
        """A frame, with a row for each feature and a column for each response."""
        columns = {name: self.column(settings, name, target=True) for name in self.targets(settings)}
        first, *others = columns.values()
        if np.ndim(first) == 2 and not others:
            columns = dict(enumerate(first.T))  # type: ignore[arg-type]
        if len(columns) > 1 and not settings.family_class().multi_output:
            raise InputError(f"{self.target(settings)!r} has several columns, which needs --family multigaussian")
        return frames.table(columns).iloc[self.rows].set_axis(self.schema.feature_names or range(len(self.rows)))

    def yty(self, settings: Settings) -> list[float]:
        """From --yty, or from the file's own rows for the responses."""
        if settings.yty is not None:
            return settings.yty
        squares = []
        for name in self.targets(settings):
            j = None if settings.response else self.table.find(name)
            if j is None or self._row_of[j] < 0:
                raise InputError(f"{self.table.source} has no row for {name!r}, so give its own square with --yty")
            squares.append(float(self.table.values(j)[self._row_of[j]]))
        return squares


class SumsJob(Job):
    def __init__(self, settings: Settings, data: SumsData) -> None:
        self.settings = settings
        self.data = self._sums_data = data
        self._xty = data.xty(settings)
        self._yty = np.array(data.yty(settings))
        d = data.schema.n_features
        self.penalties = [parse_penalty(settings.penalty, d, data.feature_names, settings.folder)]
        grid = (field.name for field in options_of([GRID]) if getattr(settings, field.name) is not None)
        self.options = {name: getattr(settings, name) for name in (*grid, *_AS_IN_PYTHON)}
        self.options |= {"fit_intercept": settings.intercept, "n_threads": settings.threads}
        for name, default in (UNLISTED | {"x_mean": None}).items():
            value = getattr(settings, name)
            if isinstance(value, Path):
                value = in_feature_order(str(value), per_feature(value, d, data.feature_names), data.schema, default)
            self.options[name] = value
        if settings.x_mean is None and settings.intercept:
            note("with no --x-mean and --y-mean, the intercept is 0: the model predicts from centred features")

    @property
    def n_rows(self) -> int:
        return round(self.settings.n or 0)

    def _result(self) -> Any:
        settings = self.settings
        n = settings.n or 0
        sums = self._sums_data.xtx, self._xty, self._yty
        if settings.gram == "covariance":
            sums = tuple(part * np.float64(n - 1) for part in sums)
        if settings.lam is None:
            return bgpath.fit_path_gram(*sums, n, self.penalties[0], **self.options)
        return last_model(bgpath.fit_path_gram(*sums, n, self.penalties[0], lambdas=settings.lam, **self.options))


def data_of(settings: Settings) -> Data:
    return Data(settings) if settings.gram is None else SumsData(settings)


def job_of(settings: Settings, data: Data) -> Job:
    return SumsJob(settings, data) if isinstance(data, SumsData) else Job(settings, data)
