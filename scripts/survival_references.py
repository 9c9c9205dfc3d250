"""Regenerate tests/references/survival.json: the answers of R's coxph and glmnet on simulated start-stop data.

The file holds the problems too, so the tests need no R. This needs an Rscript that has survival, glmnet 5.0 and
jsonlite.
"""

import argparse
import json
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.cohorts import cohort
from bgpath._common.files import atomic

HERE = Path(__file__).resolve().parent
N, D = 200, 4


def _json(value):
    return json.dumps(value, default=lambda array: array.tolist(), separators=(",", ":"))


def _data(rng):
    X = rng.standard_normal((N, D)).round(2)
    y, subject = cohort(rng, X, 2)
    time, event, start = y.T
    days = {"start": np.floor(40 * start), "time": np.ceil(40 * time)}  # whole, so that many tie
    return {"X": X, "event": event, "times": [0, 5, 12.5, 30, 1000], "lambdas": [0.1, 0.04, 0.01]} | days, subject


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript", help="(default: the one on PATH)")
    command = [parser.parse_args().rscript, HERE / "survival_references.R"]
    rng = np.random.default_rng(0)
    data, subject = _data(rng)
    plain = {"strata": None, "weights": np.ones(N, int), "offset": np.zeros(N, int)}
    strata = {"strata": subject % 3}
    weights = {"weights": rng.uniform(0.3, 3, N).round(1)}
    everything = strata | weights | {"offset": rng.standard_normal(N).round(1)}
    variants = {"plain": {}, "strata": strata, "weights": weights, "everything": everything}
    records = {"data": data}
    for ties, name in product(("efron", "breslow"), variants):
        case = plain | variants[name] | {"ties": ties}
        done = subprocess.run(command, input=_json(data | case), stdout=subprocess.PIPE, text=True, check=True)
        records[f"{ties}, {name}"] = case | json.loads(done.stdout)
    with atomic(HERE.parent / "tests/references/survival.json") as stream:
        stream.write(("{\n" + ",\n".join(f"{_json(k)}:{_json(v)}" for k, v in records.items()) + "\n}\n").encode())


if __name__ == "__main__":
    main()
