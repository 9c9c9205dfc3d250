"""One held-out set with early stopping, and checkpoints, beside the plain path on the same training rows."""

import tempfile
from pathlib import Path

import numpy as np

import bgpath as bg

from .on_disk import write_npy, write_plink

SHAPES = {"small": (200, 50), "wide": (1000, 50_000), "tall": (50_000, 300)}
FILES = ("set.bed", "C.npy")


def tasks(X, y, **options):
    """By name. The plain path knows where to end, which no user would."""
    result = bg.validate(X, y, **options)
    plain = {"sample_weight": ~result.held_out, "lambdas": result.lambdas, "family": options.get("family", "gaussian")}

    def with_checkpoint():
        with tempfile.TemporaryDirectory() as folder:
            return bg.fit_path(X, y, checkpoint=Path(folder) / "so-far.npz", **plain)

    return {
        "plain": lambda: bg.fit_path(X, y, **plain),
        "validate": lambda: bg.validate(X, y, **options).path,
        "checkpoint": with_checkpoint,
    }


class InMemory:
    params = (list(SHAPES), ["plain", "validate", "checkpoint"])
    param_names = ("shape", "task")

    def setup(self, shape, task):
        X, y, _ = bg.simulate(*SHAPES[shape], support=20, snr=1)
        self.fit = tasks(X, y)[task]

    def time_fit(self, shape, task):
        self.fit()


class OnDisk:
    params = (FILES, ["plain", "validate", "checkpoint"])
    param_names = ("file", "task")
    timeout = 300

    def setup_cache(self):
        genotypes = {"set.bed": write_plink("set.bed", 8000, 50_000, 300)}
        return genotypes | {"C.npy": write_npy("C.npy", 2000, 25_000, "C", 50)}

    def setup(self, responses, file, task):
        X = bg.Plink(file, "mean") if file.endswith(".bed") else np.load(file, mmap_mode="r")
        self.fit = tasks(bg.prepare(X, None if file.endswith(".bed") else 10**8), responses[file])[task]

    def time_fit(self, responses, file, task):
        self.fit()

    def track_passes(self, responses, file, task):
        return self.fit().work.passes

    track_passes.unit = "passes"
