"""Fit seeded random problems over shapes, scales, families, penalties, options and storages, and recheck the gaps.

The problems and their judges are in tests/campaign, so it needs the `dev` extra. Numba's bounds checking is on unless
NUMBA_BOUNDSCHECK=0. It prints each fault with its seed, and exits with 1 if there was one.
"""

import argparse
import os
import re
import sys
from collections import Counter
from pathlib import Path

if __name__ == "__main__":
    os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.campaign import covariates, files, folds, held_out, medium, small, sums
from tests.campaign.coverage import FAST_PATHS, fast_paths
from tests.campaign.verdicts import SOUND, verdict


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=["small", "medium"], default="small", help="medium reaches the fast paths")
    parser.add_argument("--folds", action="store_true", help="judge the folds and refits of a cross-validation")
    parser.add_argument("--held-out", action="store_true", help="judge a validation that is stopped and resumed")
    parser.add_argument("--sums", action="store_true", help="fit least squares from its sums of products alone")
    parser.add_argument("--covariates", action="store_true", help="pass some columns of each problem as covariates")
    parser.add_argument("--count", type=int, default=5000, help="seeds to draw (default: %(default)s)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--only", default="", metavar="PATTERN", help="skip problems whose label does not match")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write each failing problem to this folder")
    return parser.parse_args(arguments)


def main(arguments=None):
    options = parse(arguments)
    tally = Counter()
    coverage = Counter()
    judges = {"folds": folds, "sums": sums, "held_out": held_out, "covariates": covariates}
    judge = next((module.verdict for option, module in judges.items() if getattr(options, option)), verdict)
    for seed in range(options.first, options.first + options.count):
        if options.size == "medium":
            source = medium.draw_recipe(seed)
            case = medium.build(source)
        else:
            source = case = small.draw(seed)
        if not re.search(options.only, case.label):
            continue
        with fast_paths() as reached:
            found = judge(case)
        if found == folds.NOT_JUDGED:
            continue
        coverage.update(reached)
        tally[found.partition(":")[0]] += 1
        if found not in SOUND:
            print(f"seed {seed}: {found} ({case.label})", flush=True)
            if options.save:
                options.save.mkdir(parents=True, exist_ok=True)
                files.save(source, options.save / f"{options.size}-{seed}")
    print("; ".join(f"{kind}: {count}" for kind, count in tally.most_common()))
    print("; ".join(f"{path}: {coverage[path]}" for path in FAST_PATHS))
    return int(bool(set(tally) - set(SOUND)))


if __name__ == "__main__":
    sys.exit(main())
