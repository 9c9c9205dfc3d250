"""The change from X's columns to the groups' bases, and back.

Let S be X under `Recoding.scaling`. The solver's columns are Z = S M, and its coefficients u stand for M u on S. M is
block diagonal, but for the order of the columns, and each basis vector takes the number of one of its group's columns.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from bgpath._common.arrays import Flags, Indices, Matrix, Vector
from bgpath.designs.base import Scaling
from bgpath.designs.orthonormal.gram_schmidt import AS_IT_IS, MIXED, NEARLY_DEPENDENT
from bgpath.designs.orthonormal.scratch import Triplets
from bgpath.designs.orthonormal.survey import Findings


def _by_vector(parts: list[Triplets], as_they_are: Indices, d: int) -> sp.csr_array:
    """One of the two matrices, with a row for each basis vector. A column that is not mixed is its own."""
    diagonal = as_they_are.astype(np.int32)
    identity = Triplets(np.ones(len(diagonal)), diagonal, diagonal)
    values, vectors, columns = map(np.concatenate, zip(identity, *parts, strict=True))
    return sp.csr_array((values, (vectors, columns)), (d, d))


class Recoding(NamedTuple):
    """Vectors are by column of X. Coefficients here are those of S, or of Z, and never the user's."""

    scaling: Scaling
    groups: Indices
    combinations: sp.csr_array  # M', so row j is basis vector j in terms of S's columns
    loadings: sp.csr_array  # R, for which S = Z R but for constants and for what was too slight to count
    is_mixed: Flags  # whether Z's column is anything but S's
    in_basis: Flags  # whether Z has this column. Those that depend on others of their group have no vector
    nearly_dependent: Indices  # those of them that differ from the others by more than float64's rounding
    mean: Vector  # of S's columns in groups of several, if an intercept absorbs it
    # In a group whose columns span the constant, the unit vector of coefficients that gives it; and 0 elsewhere.
    constant: Vector
    # Where Z's column is a sum, the total root mean square of its terms. Rounding errors are fractions of it.
    term_norms: Vector
    term_means: Vector  # and the total of their means, which a recheck may leave in

    @classmethod
    def of(cls, scaling: Scaling, groups: Indices, found: Findings, parts: list[tuple[Triplets, Triplets]]) -> Recoding:
        d = len(groups)
        is_mixed = found.fates != AS_IT_IS
        as_they_are = np.flatnonzero(~is_mixed)
        combinations = _by_vector([to_column for to_column, _ in parts], as_they_are, d)
        magnitudes = abs(combinations)
        return cls(
            scaling=scaling._replace(inv_scale=scaling.inv_scale * found.multiplier),
            groups=groups,
            combinations=combinations,
            loadings=_by_vector([from_column for _, from_column in parts], as_they_are, d),
            is_mixed=is_mixed,
            in_basis=np.where(is_mixed, found.fates == MIXED, scaling.inv_scale > 0),
            nearly_dependent=np.flatnonzero(found.fates == NEARLY_DEPENDENT),
            mean=found.mean,
            constant=found.constant,
            term_norms=is_mixed * (magnitudes @ np.hypot(1, found.mean)),
            term_means=is_mixed * (magnitudes @ np.abs(scaling.centre * scaling.inv_scale)),
        )

    def ranks(self, penalised: Flags, n_groups: int) -> Any:
        """The dimension of what each group's penalised columns add to the intercept."""
        counts = np.bincount(self.groups, self.in_basis & penalised, n_groups)
        return counts - (np.bincount(self.groups, self.constant != 0, n_groups) > 0)

    def whole_groups(self, columns: Indices) -> Indices:
        """The columns of those of these columns' groups that span the constant."""
        return np.flatnonzero(np.isin(self.groups, self.groups[columns]) & (self.constant != 0))

    def sources(self, vectors: Indices) -> tuple[Indices, sp.csr_array]:
        """The columns that some basis vectors are made of, in ascending order, and their rows of M' on just those."""
        rows = self.combinations[vectors]
        is_source = np.zeros(len(self.groups), bool)
        is_source[rows.indices] = True
        columns = is_source.nonzero()[0]
        places = np.empty(len(self.groups), rows.indices.dtype)
        places[columns] = np.arange(len(columns))
        return columns, sp.csr_array((rows.data, places[rows.indices], rows.indptr), (len(vectors), len(columns)))

    def scales_from(self, inv_scale: Vector) -> Vector:
        """What turns X's columns under some other inverse scales into those of S."""
        return np.divide(self.scaling.inv_scale, inv_scale, out=np.zeros(len(inv_scale)), where=inv_scale > 0)

    def gram_of_bases(self, matrix: Matrix, inv_scale: Vector) -> Matrix:
        """From the Gram matrix of X's columns under some inverse scales and, after them, of any responses."""
        d = len(self.groups)
        combinations = self.combinations.copy()
        combinations.data *= self.scales_from(inv_scale)[combinations.indices]
        matrix = matrix.copy()
        matrix[:d] = combinations @ matrix[:d]
        matrix[:, :d] = (combinations @ matrix[:, :d].T).T
        return (matrix + matrix.T) / 2

    def to_columns(self, vectors: Indices, coef: Matrix) -> tuple[Indices, Matrix]:
        """From rows of coefficients for some basis vectors, to some columns and the same for them."""
        columns, combinations = self.sources(vectors)
        return columns, (combinations.T @ coef.T).T

    def to_basis(self, coef: Matrix) -> tuple[Matrix, Vector]:
        """From rows of coefficients for every column, to those for every basis vector and what each intercept gains."""
        everything = np.arange(len(self.groups))
        in_basis = self.without_constants(self.groups, everything, (self.loadings @ coef.T).T)
        return in_basis, (coef - (self.combinations.T @ in_basis.T).T) @ self.mean

    def constants(self, terms: Indices, columns: Indices) -> tuple[Indices, sp.csr_array]:
        """The distinct `terms` of those variables whose groups span the constant, and a row of `constant` each."""
        places = self.constant[columns].nonzero()[0]
        distinct, rows = np.unique(terms[places], return_inverse=True)
        entries: Any = self.constant[columns[places]], (rows, places)
        return distinct, sp.csr_array(entries, (len(distinct), len(columns)))

    def without_constants(self, terms: Indices, columns: Indices, coef: Matrix) -> Matrix:
        """Rows of coefficients for whole groups, less what an intercept could do. Each of `terms` is centred apart."""
        if not self.constant[columns].any():
            return coef
        constants = self.constants(terms, columns)[1]
        return coef - (constants.T @ (constants @ coef.T)).T
