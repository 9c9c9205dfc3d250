"""A PLINK 1 file set. The genotypes stay on disk, and the .fam file's phenotype is y."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from bgpath.designs import Plink
from bgpath.errors import InputError
from bgpath.readers.cells import as_numbers, tidy
from bgpath.readers.table import Array, Layout, Table

NO_PHENOTYPE = -9


def _phenotype(genotypes: Plink) -> Array:
    cells = tidy(genotypes.phenotypes)
    if (numbers := as_numbers(cells)) is None:
        return np.where(cells == str(NO_PHENOTYPE), np.array(None), cells)
    numbers[numbers == NO_PHENOTYPE] = np.nan
    known = set(numbers[np.isfinite(numbers)])
    if known in ({0}, {0, 1, 2}):  # controls are 1 and cases 2, which makes 0 unknown
        numbers[numbers == 0] = np.nan
    return numbers


def read(file: Path, layout: Layout) -> Table:
    if layout.transpose:
        raise InputError(f"{file} cannot be transposed: its samples are those of the .fam file")
    X = Plink(file)
    return Table(file, X, X.feature_names, ids=X.sample_ids, families=X.family_ids, extras={"y": _phenotype(X)})
