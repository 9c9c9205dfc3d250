"""Reading CSV files beside pandas, and a batch beside separate commands."""

import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from bgpath.readers import read
from bgpath.readers.features import encode
from bgpath.readers.table import Layout

SHAPES = {"wide": (200, 50_000), "tall": (500_000, 50)}
RESPONSES = 50


def _command(line):
    subprocess.run([sys.executable, "-m", "bgpath", *line.split()], check=True, capture_output=True)


class Csv:
    params = tuple(SHAPES)
    param_names = ("shape",)
    timeout = 300

    def setup_cache(self):
        for name, (n, d) in SHAPES.items():
            header = ",".join(["y", *(f"x{j}" for j in range(1, d))])
            values = np.random.default_rng(0).standard_normal((n, d))
            np.savetxt(f"{name}.csv", values, "%.6f", ",", header=header, comments="")

    def time_read(self, shape):
        """All the way to a checked matrix of features."""
        encode(read(f"{shape}.csv"), Layout(), ["y"], "refuse")

    peakmem_read = time_read

    def track_time_over_pandas(self, shape):
        readers = lambda: self.time_read(shape), lambda: pd.read_csv(f"{shape}.csv")
        ours, theirs = np.min([[timeit.timeit(reader, number=1) for reader in readers] for _ in range(3)], axis=0)
        return ours / theirs

    track_time_over_pandas.unit = "ratio"


class Batch:
    """Fifty responses on one 500 x 20,000 X."""

    timeout = 300
    number, repeat, rounds, warmup_time = 1, 1, 1, 0

    def setup_cache(self):
        rng = np.random.default_rng(0)
        X = rng.standard_normal((500, 20_000))
        Y = X[:, :1000] @ (rng.random((1000, RESPONSES)) < 0.02) + rng.standard_normal((500, RESPONSES))
        np.save("X.npy", X)
        pd.DataFrame(Y).add_prefix("y").to_csv("Y.csv", index=False)
        Path("jobs.toml").write_text('[[job]]\ndata = "X.npy"\nresponse = "Y.csv"\ntarget = "*"\n')
        _command("fit X.npy --response Y.csv --target y0")  # compiles

    def time_batch(self):
        _command("batch jobs.toml --force")

    def time_separate_commands(self):
        for k in range(RESPONSES):
            _command(f"fit X.npy --response Y.csv --target y{k} --out fit.npz --coefficients fit.csv")
