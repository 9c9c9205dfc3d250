"""Fit files on disk under a memory limit, and report the time, the passes over the file and the peak memory.

Files are generated in FOLDER, where they are left for the next run: 8 GB for each .npy, 1 GB for each PLINK set.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks import on_disk

WRITERS = {
    "C.npy": lambda file: on_disk.write_npy(file, 10_000, 100_000, "C", 300),
    "F.npy": lambda file: on_disk.write_npy(file, 10_000, 100_000, "F", 300),
    "set.bed": lambda file: on_disk.write_plink(file, 20_000, 200_000, 300),
    "biobank.bed": lambda file: on_disk.write_plink(file, 500_000, 8000, 300),  # a biobank's rows, few of its columns
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("file", choices=WRITERS)
    parser.add_argument("--features", type=int, default=1200, help="max_features of the path")
    parser.add_argument("--memory-limit", type=float, default=2e9, help="in bytes")
    options = parser.parse_args()
    file, response = options.folder / options.file, options.folder / f"{options.file}.y.npy"
    if not response.exists():
        options.folder.mkdir(parents=True, exist_ok=True)
        np.save(response, WRITERS[options.file](file))
    for name, value in on_disk.measure(file, np.load(response), int(options.memory_limit), options.features).items():
        print(f"{name:20}{value:,}" if isinstance(value, int) else f"{name:20}{value:.3g}")


if __name__ == "__main__":
    main()
