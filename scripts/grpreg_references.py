"""Store grpreg's answers for tests/penalties/test_group_lasso.py: python scripts/grpreg_references.py RSCRIPT

For each family they are a row of lambdas, and then the linear predictor of each row at each lambda.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.orthonormal import grpreg_problem  # noqa: E402


def main(rscript: str) -> None:
    X, groups, responses = grpreg_problem()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for stem, values in ({"X": X, "groups": groups} | responses).items():
            np.savetxt(folder / f"{stem}.csv", values, fmt="%.17g", delimiter=",")
        subprocess.run([rscript, Path(__file__).resolve().with_suffix(".R")], cwd=folder, check=True)
        answers = {family: np.loadtxt(folder / f"{family}.out") for family in responses}
    np.savez_compressed(ROOT / "tests" / "references" / "grpreg.npz", **answers)


if __name__ == "__main__":
    main(sys.argv[1])
