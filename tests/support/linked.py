"""Genotypes whose neighbouring variants are correlated."""

import numpy as np


def linked_counts(rng, n, d, linkage=0.9):
    """Allele counts, in blocks of about seven variants. Within one, an allele is copied with the chance `linkage`."""
    haplotypes = np.empty((2, n, d), bool)
    for j in range(d):
        if starts_block := j == 0 or rng.random() < 0.15:
            frequency = rng.choice([0.005, 0.05, 0.2, 0.5, 0.9])
        is_copied = rng.random((2, n)) < (0 if starts_block else linkage)
        haplotypes[:, :, j] = np.where(is_copied, haplotypes[:, :, j - 1], rng.random((2, n)) < frequency)
    return haplotypes.sum(axis=0).astype(float)
