"""The groups' orthonormal bases in a fold or a subsample, from its Gram matrix alone.

A Gram matrix cannot show a group's rank reliably, so the bases on all rows say which columns to use: one that depends
on others there does so in any subset too. If the subset has lost a further dimension, it needs X itself.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bgpath._common.arrays import Matrix, Vector
from bgpath._fitting.gram_matrix import Gram, norms_on_bases
from bgpath._solver.problem import Problem
from bgpath.designs.orthonormal.gram_schmidt import MIXED
from bgpath.designs.orthonormal.recoding import Recoding
from bgpath.designs.orthonormal.runs import Members
from bgpath.designs.orthonormal.scratch import Triplets
from bgpath.designs.orthonormal.survey import Findings


def _cholesky_bases(matrix: Matrix, scales: Vector, members: Members) -> list[tuple[Triplets, Triplets]]:
    """As `Survey.parts`, for the columns of a Gram matrix times `scales`. It may raise `LinAlgError`."""
    parts = []
    for size in np.unique(members.sizes).tolist():
        columns = members.chosen(np.flatnonzero(members.sizes == size)).columns.reshape(-1, size)
        down, across = columns[:, :, None], columns[:, None, :]
        lower: Any = np.linalg.cholesky(matrix[down, across] * scales[down] * scales[across])
        later, earlier = np.tril_indices(size)
        places = columns[:, later].ravel().astype(np.int32), columns[:, earlier].ravel().astype(np.int32)
        inverse: Any = np.linalg.inv(lower)
        combinations = Triplets(inverse[:, later, earlier].ravel(), *places)
        parts.append((combinations, Triplets(lower[:, later, earlier].ravel(), *places[::-1])))
    return parts


def _recoding(whole: Recoding, gram: Gram) -> Recoding:
    centre, inv_scale = gram.units.scaling
    d = len(centre)
    in_use = whole.in_basis & (inv_scale > 0)
    spans_constant = in_use & (whole.constant != 0)
    sizes = np.where(spans_constant, np.hypot(centre, gram.units.spread), gram.units.spread)
    scaling = gram.units.scaling._replace(inv_scale=np.divide(1, sizes, out=np.zeros(d), where=in_use))
    mixed = np.flatnonzero(in_use & whole.is_mixed)
    found = Findings.of_plain_columns(d)
    found.fates[mixed] = MIXED
    found.constant[spans_constant] = (centre * scaling.inv_scale)[spans_constant]
    scales = np.divide(scaling.inv_scale, inv_scale, out=np.zeros(d), where=in_use)
    parts = _cholesky_bases(gram.matrix, scales, Members.of(mixed, whole.groups[mixed]))
    return Recoding.of(scaling, whole.groups, found, parts)


def on_bases(problem: Problem, whole: Recoding, gram: Gram) -> tuple[Problem, Gram] | None:
    """For a subset's `gram`: what `on_few_rows` needs of the problem, and the Gram matrix of the subset's own bases.

    `whole` is the recoding on all rows. None if rounding in the matrix leaves the bases in doubt.
    """
    grouping = problem.penalty.grouping
    assert grouping is not None
    try:
        recoding = _recoding(whole, gram)
    except np.linalg.LinAlgError:
        return None
    factor = grouping.factors(problem.limits, recoding.ranks(recoding.in_basis, len(grouping.labels)))
    problem = replace(problem, limits=problem.limits._replace(factor=factor), recoding=recoding)

    d = len(factor)
    inv_scale = gram.units.scaling.inv_scale
    of_terms = abs(recoding.combinations) @ (gram.norms[:d] * recoding.scales_from(inv_scale))
    # A basis is orthonormal only as far as the matrix is right, which acts on the penalty as an error in scale does.
    scale_error = max(gram.scale_error, gram.error * float(grouping.counts(of_terms**2).max()))
    if not scale_error < problem.tol:
        return None
    return problem, gram._replace(
        matrix=recoding.gram_of_bases(gram.matrix, inv_scale),
        units=gram.units._replace(scaling=recoding.scaling),
        norms=norms_on_bases(problem, np.concatenate((of_terms, gram.norms[d:])), gram.error),
        scale_error=scale_error,
    )
