"""Each command, and a batch beside separate commands."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

RESPONSES = 50
COMMANDS = {
    "help": "--help",
    "simulate": "simulate --n 200 --d 20000 --out data.npz",
    "fit": "fit data.npz --out fit.npz",
    "cv": "cv data.npz --out cv.npz",
    "predict": "predict cv.npz data.npz --out predictions.csv",
    "show": "show fit.npz --coefficients coefficients.csv",
    "plot": "plot cv.npz --out curve.png",
    "bounds": "bounds data.npz --s 5",
}


def _command(line):
    subprocess.run([sys.executable, "-m", "bgpath", *line.split()], check=True, capture_output=True)


class Commands:
    """Each from a fresh process, on 200 x 20,000."""

    params, param_names = tuple(COMMANDS), ("command",)
    number, repeat, rounds, warmup_time = 1, 3, 1, 0

    def setup_cache(self):
        for line in COMMANDS.values():  # compiles, and writes the files that later ones read
            _command(line)

    def time_command(self, name):
        _command(COMMANDS[name])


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
