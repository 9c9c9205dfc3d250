"""Count the passes over a file on disk of one fit, twenty responses, twenty outputs and ten folds.

The file is generated in FOLDER, where it is left for the next run. The counts leave out the pass of `prepare`.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import bgpath as bg
from benchmarks import on_disk

FILES = ("C.npy", "F.npy", "set.bed")


def stored(file, n, d):
    if file.suffix == ".bed":
        if not file.exists():
            on_disk.write_plink(file, n, d, 1)
        return bg.Plink(file, "mean")
    if not file.exists():
        on_disk.write_npy(file, n, d, file.stem[-1], 1)
    return np.load(file, mmap_mode="r")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("file", choices=FILES)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--columns", type=int, default=50_000)
    parser.add_argument("--features", type=int, default=150, help="max_features of each path")
    parser.add_argument("--memory-limit", type=float, default=7.9e8, help="in bytes")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    n, d, most = options.rows, options.columns, options.features
    X = stored(options.folder / f"{n}x{d}-{options.file}", n, d)
    rng = np.random.default_rng(1)
    supports = (np.sort(rng.choice(d, most // 3, replace=False)) for _ in range(20))
    Y = np.column_stack([on_disk.response(X[:, support], rng) for support in supports])
    design = bg.prepare(X, int(options.memory_limit))
    warnings.simplefilter("ignore", bg.SelectionWarning)
    fits = {
        "one fit": lambda: [bg.fit_path(design, Y[:, 0], max_features=most)],
        "20 responses": lambda: bg.fit_paths(design, Y, max_features=most),
        "20 outputs": lambda: [bg.fit_path(design, Y, family="multigaussian", max_features=most)],
        "10 folds": lambda: [bg.cross_validate(design, Y[:, 0], max_features=most).path],
    }
    for name, fit in fits.items():
        print(f"{name:15}{sum(path.work.passes for path in fit()):.1f}", flush=True)


if __name__ == "__main__":
    main()
