"""Polygenic scores: simulated genotypes with linkage, and traits that thousands of variants affect.

scripts/polygenic.py runs these at full size, and beside adelie.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import bgpath as bg

from .on_disk import peak_memory

N_COVARIATES = 10
FREQUENCIES = np.linspace(0.05, 0.5, 10)
MISSING_CALLS = 0.01
MISSING_TRAITS = 0.05
# The chance that a haplotype's allele is drawn afresh and not copied from the variant before, which is one less their
# correlation; and how often each chance occurs. The last starts a new block, with its own allele frequency.
REDRAWN, SHARES = (0.02, 0.1, 0.3, 0.6, 1.0), (0.15, 0.25, 0.25, 0.2, 0.15)
POOL = 1 << 20  # bytes of random bits for each chance, from which every variant takes a random stretch
COUNTS = np.array([2.0, np.nan, 1.0, 0.0])[np.arange(256)[:, None] >> np.array([0, 2, 4, 6]) & 3]  # by byte of a .bed


def _variants(rng, n, d):
    """Each variant's bytes in a .bed file, and its allele frequency."""
    size = -(-n // 4)
    chances = (*FREQUENCIES, *REDRAWN, MISSING_CALLS)
    pools = {chance: np.packbits(rng.random(8 * (POOL + size), np.float32) < chance) for chance in chances}

    def bits(chance):
        first = rng.integers(POOL)
        return pools[chance][first : first + size]

    alleles = np.zeros(size, np.uint8)  # two bits for each sample, one from each parent
    frequency = 0.0
    for redrawn in np.append(1.0, rng.choice(REDRAWN, d - 1, p=SHARES)):
        if redrawn == 1:
            frequency = rng.choice(FREQUENCIES)
        alleles ^= bits(redrawn) & (alleles ^ bits(frequency))
        missing = bits(MISSING_CALLS)
        low = (~(alleles | alleles >> 1) | missing) & 0x55
        high = ~(alleles & alleles >> 1 | missing) & 0x55
        calls = low | high << 1
        calls[-1] &= 0xFF >> 2 * (-n % 4)
        yield calls, frequency


def write_study(file, n, d, n_causal, n_traits=8):
    """Write a PLINK set, and beside it covariates and traits. Each trait is half heritable, by variants of its own."""
    rng, file = np.random.default_rng(0), Path(file)
    effects = rng.standard_normal((d, n_traits)) * (rng.random((d, n_traits)) < n_causal / d)
    genetic = np.zeros((n_traits, n))
    with file.open("wb") as stream:
        stream.write(b"\x6c\x1b\x01")
        for own, (calls, frequency) in zip(effects, _variants(rng, n, d), strict=True):
            stream.write(calls)
            for trait in own.nonzero()[0]:
                table = own[trait] * np.nan_to_num(COUNTS - 2 * frequency) / np.sqrt(frequency * (1 - frequency))
                genetic[trait] += table.take(calls, axis=0).ravel()[:n]
    file.with_suffix(".fam").write_text("".join(f"f{i} s{i} 0 0 0 -9\n" for i in range(n)))
    file.with_suffix(".bim").write_text("".join(f"1\trs{j}\t0\t{j + 1}\tA\tG\n" for j in range(d)))
    covariates = rng.standard_normal((n, N_COVARIATES))
    traits = (genetic / genetic.std(axis=1, keepdims=True)).T + rng.standard_normal((n, n_traits))
    traits += covariates @ rng.normal(0, 0.2, (N_COVARIATES, n_traits))
    np.savez(file.with_suffix(".npz"), covariates=covariates, traits=traits)


def read_study(file, family):
    """The covariates and the traits. A binomial trait is whether the Gaussian one is in its top three tenths."""
    with np.load(Path(file).with_suffix(".npz")) as study:
        covariates, traits = study["covariates"], study["traits"]
    return covariates, (traits > np.quantile(traits, 0.7, axis=0)) * 1.0 if family == "binomial" else traits


def measure(file, family, features, together=False, memory_limit=None):
    """Fit one trait, or all `together` with some of each missing, to the last model of at most `features` variants."""
    covariates, traits = read_study(file, family)
    options = {"family": family, "covariates": covariates, "max_features": features}
    with peak_memory() as figures:
        design = bg.prepare(bg.Plink(file, "mean"), memory_limit)
        if together:
            traits[np.random.default_rng(1).random(traits.shape) < MISSING_TRAITS] = np.nan
            paths = bg.fit_paths(design, traits, **options)
        else:
            paths = [bg.fit_path(design, traits[:, 0], **options)]
    return figures | {
        "passes": 1 + sum(path.work.passes for path in paths),  # preparing was one pass
        "features": int(min(path.n_nonzero[-1] for path in paths)),
        "lambdas": max(map(len, paths)),
        "worst gap": float(max(path.gap.max() for path in paths)),
    }


class Polygenic:
    """A fifth of the rows and a quarter of the columns of the full size, and a model as large in proportion."""

    params = ("gaussian", "binomial")
    param_names = ("family",)
    timeout = 300
    features = 1200

    def setup_cache(self):
        write_study("study.bed", 10_000, 50_000, 500)
        return str(Path("study.bed").resolve())

    def time_fit(self, file, family):
        measure(file, family, self.features)

    def track_passes(self, file, family):
        return measure(file, family, self.features)["passes"]

    def track_anonymous_memory(self, file, family):
        return measure(file, family, self.features)["anonymous bytes"]

    def time_eight_traits(self, file, family):
        measure(file, family, self.features, together=True)

    def track_passes_of_eight_traits(self, file, family):
        return measure(file, family, self.features, together=True)["passes"]

    track_passes.unit = track_passes_of_eight_traits.unit = "passes"
    track_anonymous_memory.unit = "bytes"


class AgainstAdelie:
    """Skipped unless ADELIE_PYTHON names a Python that has adelie. See scripts/polygenic.py for the rules."""

    params = Polygenic.params
    param_names = ("family",)
    timeout = 900

    def setup(self, family):
        if "ADELIE_PYTHON" not in os.environ:
            raise NotImplementedError

    def track_speed_up(self, family):
        script = Path(__file__).resolve().parent.parent / "scripts" / "polygenic.py"
        sizes = "--rows", "10000", "--columns", "50000", "--features", str(Polygenic.features)
        command = sys.executable, script, ".", *sizes, "--family", family, "--adelie", os.environ["ADELIE_PYTHON"]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return float(re.search(r"([\d.]+) times as fast", report)[1])

    track_speed_up.unit = "times"
