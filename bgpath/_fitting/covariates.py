"""Covariates in a fit. The solver sees them as more columns, after X's, whose penalty factors are 0."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from bgpath import checks
from bgpath._common.quick import constant, replaced
from bgpath._results.solution import Solution
from bgpath._tables.by_name import in_feature_order
from bgpath._tables.covariates import with_covariates
from bgpath._tables.encoding import Encoding
from bgpath._tables.schema import Schema
from bgpath._tables.table import dense, listed
from bgpath.designs.base import Design
from bgpath.designs.dense import DenseDesign
from bgpath.designs.reader import DesignReader
from bgpath.designs.sparse import SparseDesign
from bgpath.errors import InputError
from bgpath.interfaces.penalty_kernels import Limits


def _design_of(covariates: Encoding, is_sparse: bool) -> Design:
    """It holds a copy, so the user's own may change afterwards."""
    design: Design
    if is_sparse:
        design = SparseDesign(sp.csc_array(covariates.matrix, dtype=np.float64, copy=True), 1)
    else:
        design = DenseDesign(np.array(dense(covariates.matrix), order="F"), None, 1)
    design.filled = covariates.filled
    design.feature_names = covariates.schema.names_as_covariates
    for j in design.unusable_columns():
        raise InputError(f"covariate {design.column_name(j)} is too near the limits of float64; rescale it")
    return design


def joined(design: Design, covariates: Encoding | None) -> Design:
    """A prepared design with any covariates beside it. Its schema records their labels and fills."""
    if covariates is None:
        return design
    from bgpath.designs.joined import JoinedDesign  # which a fit without covariates need not load

    beside = _design_of(covariates, design.has_row_numbers)
    both = JoinedDesign(design.stored if isinstance(design, DesignReader) else design, beside)
    schema = covariates.schema_for(beside, np.arange(beside.shape[1]))
    both.encoding = with_covariates(design.encoding, replaced(covariates, schema=schema))
    return both


def joined_reader(reader: DesignReader, covariates: Encoding | None) -> DesignReader:
    return reader if covariates is None else DesignReader(joined(reader, covariates), reader.counter)


def widened_limits(limits: Limits, n_covariates: int) -> Limits:
    """X's, and then no penalty and no bounds for each covariate."""
    if not n_covariates:
        return limits

    def widened(by_feature: Any, value: float) -> Any:
        if by_feature.strides == (0,) and by_feature.item(0) == value:  # it is still stored once
            return constant(value, len(by_feature) + n_covariates)
        return np.concatenate((by_feature, constant(value, n_covariates)))

    return Limits(widened(limits.factor, 0.0), widened(limits.lower, -np.inf), widened(limits.upper, np.inf))


def with_covariate_coef(design: Design, coef: Any, model: Any, covariate_coef: Any) -> Any:
    """X's `coef`, and then those of the design's covariates: as given, or else the `model`'s if it is a `Solution`."""
    if covariate_coef is None and isinstance(model, Solution) and model.covariate_coef is not None:
        places = {name: place for place, name in enumerate(model.covariate_names or ())}
        if places.keys() != set(design.covariate_names):
            raise InputError(f"the Solution has the covariates {listed(list(places))}; pass those as covariates")
        covariate_coef = model.covariate_coef[..., [places[name] for name in design.covariate_names]]
    if (covariate_coef is None) == bool(design.covariate_names):
        raise InputError("covariates and covariate_coef go together, so give both or neither")
    if covariate_coef is None:
        return coef
    if np.ndim(covariate_coef) < 2:
        covariate_coef = in_feature_order("covariate_coef", covariate_coef, design.encoding.schema.covariates, 0.0)
    own = np.atleast_2d(checks.real_array("coef", coef))
    beside = np.atleast_2d(checks.real_array("covariate_coef", covariate_coef))
    shapes = (len(own), design.n_features), (len(own), len(design.covariate_names))
    if (own.shape, beside.shape) != shapes:
        raise InputError(
            f"coef and covariate_coef need {shapes[0][1]:,} and {shapes[1][1]:,} entries for each output, "
            f"but their shapes are {np.shape(coef)} and {np.shape(covariate_coef)}"
        )
    return np.hstack((own, beside))


def for_results(schema: Schema, design: Design) -> Schema:
    """A model's schema, with the fills of the design's covariates, and without the group that a penalty gave them."""
    groups = schema.groups
    d = schema.n_features
    if groups is not None:
        groups = replace(groups, labels=groups.labels[:-1], of_feature=groups.of_feature[:d], rows=groups.rows[:, :d])
    return replaced(schema, groups=groups, covariates=cast(Encoding, design.encoding).schema.covariates)
