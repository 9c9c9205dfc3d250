"""Race bgpath, at its defaults, against the fastest peer on each workload: paths, everyday jobs and more models.

Every solver gets the same arrays and 100 lambdas, in its own process, after a warm-up. A peer runs at the loosest
tolerance that leaves it within 1e-4 of the optimum. bgpath must show a gap of 1e-7, which is recomputed from its
coefficients. Both are shares of the null objective.

A peer's cross-validation is its eleven fits alone, with no scoring, shared between two processes. bgpath's is the whole
of cross_validate: its folds must converge, and the gap is recomputed for its path on all the rows. Ridge races its
closed form too.

MCP has no optimum that can be known. Its peer runs at its loosest tolerance, bgpath's gaps are those of its convex
steps, and its objective must be no more than 1e-4 above the peer's, in the mean over the lambdas.

Results go to OUT.json, OUT.md and OUT.svg. Named workloads are merged into the results there; a run of them all
replaces those. Where the fastest peer is known, from OUT.json or else from race/fastest.json, only it is timed.

An .npz workload holds X, or the arrays of a CSC matrix, and y; for Cox, y is the columns time and event, or the times
beside an array `status`. The race needs the `bench` extra, a POSIX system and an otherwise idle machine.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from race import peers, report, scoring, solvers

from benchmarks.problem import build_problem
from benchmarks.workloads import WORKLOADS
from bgpath._common.files import atomic, read_npz

PEER_EXCESS = 1e-4


def _arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("names", nargs="*", metavar="WORKLOAD", help=f"an .npz file, or one of {', '.join(WORKLOADS)} (default: all)")
    add("--out", type=Path, default=Path("build/race"), help="(default: %(default)s)")
    add("--home", type=Path, default=Path.home() / ".cache/bgpath-peers", help="of the peers (default: %(default)s)")
    add("--install", action="store_true", help="first install the peers; glmnet needs micromamba or conda")
    add("--peers", nargs="+", choices=peers.LADDERS, default=list(peers.LADDERS), metavar="PEER", help="only these")
    add("--calibrate", action="store_true", help="try every peer and tolerance afresh")
    add("--limit", type=float, default=300, help="seconds for one run (default: %(default)s)")
    add("--seconds", type=float, default=2, help="repeat each solver for this long, 1 to 15 times (default: 2)")
    add("--seed", type=int, default=0, help="another draw of the simulated data")
    add("--size", type=float, default=1, help="shrink the simulated data by this factor, for a quick trial")
    add("--family", default="gaussian", help="for .npz files (default: %(default)s)")
    add("--ratio", type=float, default=0.01, help="for .npz files: the last lambda over the first")
    add("--slope", action="store_true", help="for .npz files: sorted L1, with Benjamini-Hochberg weights")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in WORKLOADS and not Path(name).is_file()]:
        parser.error(f"neither a workload nor a file: {', '.join(unknown)}")
    return options


def _problem(name, options):
    if name in WORKLOADS:
        return name, WORKLOADS[name](options.seed, options.size)
    held = read_npz(name)
    X = held["X"] if "X" in held else sp.csc_matrix((held["data"], held["indices"], held["indptr"]), held["shape"])
    y = np.column_stack((held["y"], held["status"])) if options.family == "cox" and "status" in held else held["y"]
    label = Path(name).stem + "-slope" * options.slope
    if label in WORKLOADS:  # it must not pass for a result of the races
        label += ".npz"
    return label, build_problem(X, y, options.family, options.ratio, options.slope)


def _accurate_run(name, problem, folder, best, first_tol, to_beat, options):
    """The peer's time at its loosest tolerance that is accurate enough, or None once it cannot win."""
    for tol in (tol for tol in peers.LADDERS[name] if tol <= first_tol):
        try:
            limit = min(options.limit, 2 * to_beat + 1)
            seconds, *solution = peers.run(name, options.home, problem, folder, tol, limit, options.seconds)
        except peers.NoAnswerError as error:
            print(f"  {name} at {tol:g}: {error}", file=sys.stderr)
            return None
        excesses = scoring.objectives(problem, *solution) - best
        if problem.mcp_gamma:
            print(f"  {name} at {tol:g}: {seconds:.3g} s, {excesses.mean():.0e} above bgpath", file=sys.stderr)
            if -excesses.mean() > PEER_EXCESS:
                raise peers.NoAnswerError(f"bgpath's objective is above {name}'s")
            return {"tol": tol, "seconds": seconds}
        excess = excesses.max()
        print(f"  {name} at {tol:g}: {seconds:.3g} s, {excess:.0e} above the optimum", file=sys.stderr)
        if excess <= PEER_EXCESS:
            return {"tol": tol, "seconds": seconds}
        if seconds > to_beat:
            return None
    return None


def _entrants(name, problem, earlier, options):
    """The peers to time, each with the loosest tolerance to try."""
    everyone = {peer: np.inf for peer in peers.able(problem) if peer in options.peers}
    if options.calibrate:
        return everyone
    if earlier and earlier["shape"] == list(problem.X.shape):
        winner = report.fastest(earlier)
        tol = earlier["peers"][winner]["tol"]
    elif name in peers.FASTEST and options.size == 1:
        winner, tol = peers.FASTEST[name]["peer"], peers.FASTEST[name]["tol"]
    else:
        return everyone
    return {winner: tol} if winner in everyone else everyone


def race(problem, entrants, options):
    if absent := [name for name in entrants if not peers.interpreter(name, options.home).exists()]:
        sys.exit(f"{', '.join(absent)} not found in {options.home}: use --install, --home or --peers")
    with tempfile.TemporaryDirectory() as scratch:
        folder, found = Path(scratch), {}
        solvers.save(problem, folder)
        seconds, *solution = peers.run("bgpath", options.home, problem, folder, 0, options.limit, options.seconds)
        best, gap = scoring.objectives(problem, *solution), scoring.gaps(problem, *solution).max()
        print(f"  bgpath: {seconds:.3g} s, gap {gap:.0e}", file=sys.stderr)
        for name, tol in entrants.items():
            to_beat = min((entry["seconds"] for entry in found.values()), default=np.inf)
            if entry := _accurate_run(name, problem, folder, best, tol, to_beat, options):
                found[name] = entry
    if not found:
        raise peers.NoAnswerError("no peer was accurate enough in time")
    return {"shape": list(problem.X.shape), "seconds": seconds, "gap": gap, "peers": found}


def _write(results, out):
    out.parent.mkdir(parents=True, exist_ok=True)
    for suffix, text in ((".json", json.dumps(results, indent=1) + "\n"), (".md", report.table(results))):
        with atomic(out.with_suffix(suffix)) as stream:
            stream.write(text.encode())
    report.chart(results, out.with_suffix(".svg"))


def main():
    options, faults = _arguments(), []
    if options.install:
        peers.install(options.home)
    record = options.out.with_suffix(".json")
    earlier = json.loads(record.read_text()) if record.exists() else {}
    results = dict(earlier) if options.names else {}
    for name in options.names or WORKLOADS:
        name, problem = _problem(name, options)
        print(name, file=sys.stderr)
        try:
            results[name] = race(problem, _entrants(name, problem, earlier.get(name), options), options)
        except peers.NoAnswerError as error:
            faults.append(f"{name}: {error}")
            continue
        if not report.proved(results[name]):
            faults.append(f"{name}: bgpath's gap is not proved")
        _write(results, options.out)
    if results:
        print(report.table(results))
    return "\n".join(faults) or 0


if __name__ == "__main__":
    sys.exit(main())
