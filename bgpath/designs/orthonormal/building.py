"""From a fit's design and groups to their recoding."""

from __future__ import annotations

from collections.abc import Callable

from bgpath._common.arrays import Flags, Indices, Vector
from bgpath.designs.base import Design, Scaling
from bgpath.designs.orthonormal.design import RecodedDesign
from bgpath.designs.orthonormal.recoding import Recoding
from bgpath.designs.orthonormal.runs import Members
from bgpath.designs.orthonormal.survey import Survey
from bgpath.designs.reader import DesignReader


def orthonormalise(
    design: DesignReader,
    scaling: Scaling,
    groups: Indices,
    to_mix: Flags,
    weights: Vector,
    centred: bool,
    threads: int,
    name_group: Callable[[int], str],
) -> tuple[Design, Scaling, Recoding]:
    """The design of the bases, the scaling to ask of it, and the recoding. `groups` and `to_mix` are by column."""
    columns = to_mix.nonzero()[0]
    survey = Survey(design, Members.of(columns, groups[columns]), scaling, weights, centred, threads, name_group)
    recoding = Recoding.of(scaling, groups, survey.found, survey.parts)
    if not recoding.is_mixed.any():  # as with full sets of indicators, which need only their own scales
        return design, recoding.scaling, recoding
    recoded = RecodedDesign(design, recoding, survey.sketch, weights, threads)
    return DesignReader(recoded, design.counter), recoded.scaling, recoding
