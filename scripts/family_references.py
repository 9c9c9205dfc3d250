"""Regenerate tests/references/families.json: glmnet's answers with R's family objects, and for counts of classes.

The file holds the problems too, so the tests need no R. This needs the `dev` extra, and an Rscript that has glmnet 5.0
and jsonlite.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bgpath._common.files import atomic
from tests.support.catalogue import class_counts, example_options, regression

HERE = Path(__file__).resolve().parent
N, D = 40, 6
LAMBDAS = [0.1, 0.03, 0.01]
L1_RATIO = 0.7
FAMILIES = {"gamma": [], "tweedie": [1.3], "negative_binomial": [2.5], "binomial": [], "multinomial": []}  # arguments


def _record(rscript, family, arguments):
    X, y = regression(N, D, family=family)
    if family in ("binomial", "multinomial"):
        y = class_counts(y, np.random.default_rng(0))
    options = example_options("everything", N, D, family)
    arrays = {"x": X, "y": y, "weights": options["sample_weight"], "offset": options["offset"] / 2}
    problem = {name: np.round(array, 2).tolist() for name, array in arrays.items()}
    problem |= {"lambda": LAMBDAS, "alpha": L1_RATIO, "family": family, "option": arguments}
    command = [rscript, HERE / "family_references.R"]
    done = subprocess.run(command, input=json.dumps(problem), stdout=subprocess.PIPE, text=True, check=True)
    return json.dumps(problem | json.loads(done.stdout), separators=(",", ":"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript", help="(default: the one on PATH)")
    rscript = parser.parse_args().rscript
    records = [_record(rscript, *family) for family in FAMILIES.items()]
    with atomic(HERE.parent / "tests/references/families.json") as stream:
        stream.write(("[\n" + ",\n".join(records) + "\n]\n").encode())


if __name__ == "__main__":
    main()
