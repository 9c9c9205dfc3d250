"""Fit a regularisation path to a data file."""

from __future__ import annotations

import argparse
import json

import bgpath
from bgpath.cli import penalties
from bgpath.cli.status import DONE, INCOMPLETE
from bgpath.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="an .npz file with X and y")
    parser.add_argument("--penalty", default="l1", help=penalties.HELP)
    parser.add_argument("--family", default="gaussian")
    parser.add_argument("--out", metavar="FILE", help="save the path here")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")


def run(options: argparse.Namespace) -> int:
    import scipy.sparse as sp

    from bgpath.files import read_npz

    arrays = read_npz(options.data)
    try:
        parts = arrays.get("X") is None and (arrays["data"], arrays["indices"], arrays["indptr"])
        X, y = sp.csc_array(parts, shape=tuple(arrays["shape"])) if parts else arrays["X"], arrays["y"]
    except (KeyError, ValueError) as error:
        raise InputError(f"{options.data} must hold y and X, or data, indices, indptr and shape: {error}") from None
    path = bgpath.fit_path(X, y, penalties.parse_penalty(options.penalty, X.shape[-1]), family=options.family)
    if options.out:
        path.save(options.out)
    if options.json:
        names = "lambdas", "n_nonzero", "deviance_ratio", "gap", "converged"
        print(json.dumps({name: getattr(path, name).tolist() for name in names}))
    else:
        print(f"{'step':>4}  {'lambda':>10}  {'features':>8}  {'explained':>9}  {'gap':>7}")
        for k in sorted({*range(0, len(path), 11), len(path) - 1}):
            explained = path.deviance_ratio[k]
            print(f"{k:4}  {path.lambdas[k]:10.4g}  {path.n_nonzero[k]:8}  {explained:9.1%}  {path.gap[k]:7.0e}")
        print(f"{path.converged.sum()} of {len(path)} lambdas converged")
    return DONE if path.converged.all() else INCOMPLETE
