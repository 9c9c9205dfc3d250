"""Opening PLINK sets, fitting on several files or some rows, and scoring another cohort."""

from pathlib import Path

import numpy as np
import pandas as pd

import bgpath as bg

_BYTES = np.array([3, 3, 3, 3, 3, 2, 2, 0], np.uint8)  # the calls to draw from


def write_set(prefix, n, variants, chromosome=1):
    """Random calls. A quarter of the variants are A/T."""
    rng = np.random.default_rng(variants[0])
    by_byte = _BYTES[rng.integers(8, size=(1 << 16, 4))] @ np.array([1, 4, 16, 64], np.uint8)
    with open(f"{prefix}.bed", "wb") as stream:
        stream.write(b"\x6c\x1b\x01")
        for block in np.array_split(variants, 1 + len(variants) * n // 10**8):
            stream.write(by_byte[rng.integers(1 << 16, size=len(block) * n // 4, dtype=np.uint16)])
    Path(f"{prefix}.fam").write_text("".join(f"{i + n} {i + n} 0 0 0 -9\n" for i in range(n)))
    lines = (f"{chromosome}\trs{j}\t0\t{j + 1}\tA\t{'GCGT'[j % 4]}\n" for j in variants.tolist())
    Path(f"{prefix}.bim").write_text("".join(lines))


def write_chromosomes(prefix, n, d):
    for number, variants in enumerate(np.array_split(np.arange(d), 22), 1):
        write_set(f"{prefix}{number}", n, variants, number)


def trait(genotypes, support=50):
    """Indexed by sample ID, and shuffled."""
    rng = np.random.default_rng(0)
    n, d = genotypes.shape
    y = genotypes[:, np.sort(rng.choice(d, support, replace=False))] @ rng.normal(size=support) + rng.normal(size=n)
    return pd.Series(y, pd.Index(genotypes.sample_ids, name="IID")).sample(frac=1, random_state=0)


class Opening:
    def setup_cache(self):
        write_chromosomes("wide", 200, 1_000_000)

    def time_a_million_variants(self):
        bg.Plink("wide*.bed")

    def time_with_filters(self):
        bg.Plink("wide*.bed", maf=0.01, geno=0.1)


class Fitting:
    params = ("every sample", "four in five")

    def setup_cache(self):
        write_chromosomes("chr", 20_000, 50_000)

    def setup(self, samples):
        self.X = bg.Plink("chr*.bed", keep=None if samples == "every sample" else np.arange(20_000) % 5 > 0)
        self.y = trait(self.X)
        bg.fit_path(self.X, self.y, max_features=2)

    def time_path(self, samples):
        bg.fit_path(self.X, self.y, max_features=100)


class Scoring:
    timeout = 300

    def setup_cache(self):
        write_set("training", 200, np.arange(5000))
        write_set("cohort", 500_000, np.arange(5000))
        X = bg.Plink("training")
        bg.fit(X, trait(X), bg.ElasticNet(0), lam=1.0).save("model.npz")

    def setup(self):
        self.model, self.cohort = bg.load("model.npz"), bg.Plink("cohort")

    def time_predict(self):
        self.model.predict(self.cohort)

    def peakmem_predict(self):
        self.model.predict(self.cohort)
