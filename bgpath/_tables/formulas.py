"""formulaic's model matrices, which wrap a frame, an array or a sparse matrix. formulaic is never imported here."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import scipy.sparse as sp

from bgpath._common.frames import is_from
from bgpath.errors import InputError

_LEVEL = re.compile(r"\[[^\]]*\](?=:|$)")  # as in site[T.b]:poly(age, 3)[2]


class ModelMatrix(NamedTuple):
    values: Any
    names: tuple[str, ...] | None  # of its columns
    terms: dict[str, str] | None  # by the name of each column: the term of the formula that it came from


def is_model_matrix(value: Any) -> bool:
    return is_from(value, "formulaic", "ModelMatrix", "ModelMatrices")


def unwrapped(X: Any) -> ModelMatrix:
    if is_from(X, "formulaic", "ModelMatrices"):
        raise InputError("X holds both sides of a formula; unpack it, as in y, X = model_matrix(...)")
    spec = X.model_spec
    if spec is None:
        return ModelMatrix(X.__wrapped__, None, None)
    names = tuple(spec.column_names)
    # The term that formulaic spells 1 has the column Intercept, which is the better name.
    terms = {
        names[j]: names[j] if str(term) == "1" else str(term)
        for term, columns in spec.term_indices.items()
        for j in columns
    }
    return ModelMatrix(X.__wrapped__, names, terms)


def terms_in_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """Each column's term, for some rows of a model matrix: slicing one keeps only the columns' names."""
    return tuple(_LEVEL.sub("", name) for name in names)


def plain_response(y: Any) -> Any:
    """The left side of a formula, dense, and as a vector if it has one column. Any other y is left as it is."""
    if not is_from(y, "formulaic", "ModelMatrix"):
        return y
    values = y.__wrapped__
    values = values.toarray() if sp.issparse(values) else values
    if values.shape[1] > 1:
        return values
    return values.iloc[:, 0] if is_from(values, "pandas", "DataFrame") else values[:, 0]
