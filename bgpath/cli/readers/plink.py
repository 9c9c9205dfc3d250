"""One or more PLINK sets. The genotypes stay on disk, and the .fam or .psam file's phenotype is y."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from bgpath._tables.cells import MISSING, folded
from bgpath._tables.labels import Array, Labels
from bgpath.cli.readers.data_file import DataFile, Key
from bgpath.cli.readers.layout import Layout
from bgpath.designs.filesets.names import natural_order
from bgpath.designs.plink import Plink
from bgpath.errors import InputError

NO_PHENOTYPE = -9


def as_phenotype(values: Array | Labels, may_be_status: bool) -> Array | Labels:
    """With PLINK's codes for a missing value: -9, and 0 if it stands beside 1 for a control and 2 for a case."""
    if isinstance(values, Labels):
        return values.without([str(NO_PHENOTYPE)])
    numbers = np.where(values == NO_PHENOTYPE, np.nan, values)
    if may_be_status and set(numbers[np.isfinite(numbers)]) in ({0}, {0, 1, 2}):
        numbers[numbers == 0] = np.nan
    return numbers


def _phenotype(genotypes: Plink) -> Array:
    labels = Labels.of(np.array(genotypes.phenotypes, object)).without(MISSING)
    values = as_phenotype(labels if (numbers := labels.numbers()) is None else numbers, may_be_status=True)
    return values.cells() if isinstance(values, Labels) else values


class _Genotypes(DataFile):
    def namesakes(self, name: str) -> list[int]:
        """Every column's name ends in an allele. Looking for a phenotype among a million of them would take seconds."""
        _, joint, allele = folded(name).rpartition("_")
        alleles = set(self.matrix.annotations.counted.tolist()) if joint else ()
        return super().namesakes(name) if allele in map(folded, alleles) else []


def read(file: Path, layout: Layout) -> DataFile:
    if layout.transpose:
        raise InputError(f"{file} cannot be transposed: its samples are those of the .fam file")
    # A shell expands chr*.bed with chr10 before chr2. Quoted or not, a pattern should give the same model.
    X = Plink(sorted([file, *layout.more_files], key=natural_order), **dict(layout.plink))
    keys = [Key("IID", X.sample_ids, families=X.family_ids)]
    return _Genotypes.of(X.source, layout, X, keys, names=X.feature_names, extras={"y": _phenotype(X)})
