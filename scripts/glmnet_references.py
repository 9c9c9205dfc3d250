"""Regenerate tests/references/glmnet.json: glmnet's answers, tightly converged, on small simulated problems.

The file holds the problems too, in bgpath's terms, so the tests need no R. This needs the `dev` extra, and an
Rscript that has glmnet 5.0 and jsonlite.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bgpath._common.files import atomic
from tests.support.catalogue import MODELS, OPTIONS, example_options, name_of, regression
from tests.support.intervals import START_STOP
from tests.support.losses import is_grouped

HERE = Path(__file__).resolve().parent
N, D = 60, 12
BUILT_INTO_GLMNET = ("gaussian", "multigaussian", "binomial", "multinomial", "poisson", "cox")
LAMBDAS = np.array([0.1, 0.04, 0.01])


def _cases(family):
    for name in OPTIONS:
        options = {
            key: np.round(value, 2) if np.ndim(value) else value
            for key, value in example_options(name, N, D, family).items()
        }
        if name == "no intercept":  # glmnet would still scale columns by their spread about the mean
            options["standardize"] = False
        if is_grouped(family):  # the example's bounds are not all allowed; sign constraints are checked by CVXPY
            if name == "bounds":
                continue
            options = {key: value for key, value in options.items() if key not in ("lower", "upper")}
        if (family, name) == ("multinomial", "everything"):  # glmnet does not converge with these bounds too
            del options["lower"], options["upper"]
        options["family"] = name_of(family)
        yield name, {"l1_ratio": 1.0, "options": options}
        if name in ("plain", "everything"):
            yield f"{name}, elastic net", {"l1_ratio": 0.4, "options": options}
        if name in ("plain", "everything") and family == "cox":
            yield f"{name}, Breslow", {"l1_ratio": 1.0, "options": options, "cox": {"ties": "breslow"}}
            yield f"{name}, strata", {"l1_ratio": 1.0, "options": options, "cox": {"strata": np.arange(N) % 3}}
        if family in ("gaussian", "multigaussian") and name == "unscaled":
            yield f"{name}, elastic net", {"l1_ratio": 0.4, "options": options}
    yield "ridge", {"l1_ratio": 0.0, "options": {"family": name_of(family)}}


def _in_glmnets_terms(y, l1_ratio, options, cox=None, grouped=False):
    """glmnet's arguments, and its lambda over bgpath's. docs/glmnet.md explains each step."""
    factors, weights = options.get("penalty_factor", np.ones(D)), options.get("sample_weight", np.ones(N))
    ridge = 1 - l1_ratio
    if options["family"] == "gaussian" and not options.get("standardize", True):
        ridge *= np.sqrt(np.cov(y - options.get("offset", 0), aweights=weights, ddof=0))
    if options["family"] == "multigaussian" and options.get("standardize", True):
        ridge /= np.sqrt(np.cov((y - options.get("offset", 0)).T, aweights=weights, ddof=0).diagonal().mean())
    rate = (l1_ratio + ridge) * np.where(np.isinf(factors), 1, factors).mean()
    names = {
        "family": "family",
        "sample_weight": "weights",
        "offset": "offset",
        "penalty_factor": "penalty.factor",
        "lower": "lower.limits",
        "upper": "upper.limits",
        "fit_intercept": "intercept",
        "standardize": "standardize",
    }
    arguments = {names[name]: value for name, value in options.items()}
    arguments |= {"alpha": l1_ratio / (l1_ratio + ridge), "lambda": rate * LAMBDAS}
    if options["family"] == "multigaussian":
        arguments["family"] = "mgaussian"
    if grouped:
        arguments["type.multinomial"] = "grouped"
    if options["family"] == "cox":
        arguments.pop("intercept", None)
        arguments |= {"cox.ties": (cox or {}).get("ties", "efron"), "strata": (cox or {}).get("strata")}
    return arguments, rate


def _json(value):
    return json.dumps(value, default=lambda array: array.tolist(), separators=(",", ":"))


def _solve(rscript, X, y, arguments):
    request = _json({"x": X, "y": y} | arguments).replace("-Infinity", '"-Inf"').replace("Infinity", '"Inf"')
    done = subprocess.run(
        [rscript, HERE / "glmnet_references.R"], input=request, stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript", help="(default: the one on PATH)")
    rscript, records = parser.parse_args().rscript, {}
    for family in (family for family in MODELS if name_of(family) in BUILT_INTO_GLMNET):
        if family is START_STOP:  # survival_references.py has those
            continue
        grouped = not isinstance(family, str) and family.grouped
        title = "grouped " * grouped + name_of(family)
        X, y = (np.round(array, 2) for array in regression(N, D, family=family, density=0.7))
        records[title] = {"X": X, "y": y, "lambdas": LAMBDAS}
        for name, case in _cases(family):
            arguments, rate = _in_glmnets_terms(y, **case, grouped=grouped)
            answer = _solve(rscript, X, y, arguments)
            records[f"{title}: {name}"] = case | answer | {"lambda_max": answer["lambda_max"] / rate}
    with atomic(HERE.parent / "tests/references/glmnet.json") as stream:
        stream.write(("{\n" + ",\n".join(f"{_json(k)}:{_json(v)}" for k, v in records.items()) + "\n}\n").encode())


if __name__ == "__main__":
    main()
