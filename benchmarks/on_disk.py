"""Fits to files that the memory limit keeps on disk. scripts/beyond_memory.py runs these at full size."""

import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import bgpath as bg


def response(columns, rng):
    signal = (columns - columns.mean(axis=0)) @ rng.standard_normal(columns.shape[1])
    return signal / signal.std() + rng.standard_normal(len(signal))


def write_npy(file, n, d, order, support):
    """Standard normal float64 columns, and a response that half depends on `support` of them."""
    rng = np.random.default_rng(0)
    X = np.lib.format.open_memmap(file, "w+", np.float64, (n, d), fortran_order=order == "F")
    for line in X.T if order == "F" else X:
        rng.standard_normal(out=line)
    X.flush()
    return response(X[:, np.sort(rng.choice(d, support, replace=False))], rng)


def write_plink(file, n, d, support):
    """Independent variants with allele frequencies from 5% to 50%, and one call in a hundred missing."""
    rng, file = np.random.default_rng(0), Path(file)
    kinds = [[p * p * 0.99, 0.01, 2 * p * (1 - p) * 0.99, (1 - p) ** 2 * 0.99] for p in np.linspace(0.05, 0.5, 10)]
    calls = np.array([rng.choice(4, (1 << 16, 4), p=shares) for shares in kinds])
    pools = (calls << np.array([0, 2, 4, 6])).sum(axis=2).astype(np.uint8)
    with file.open("wb") as stream:
        stream.write(b"\x6c\x1b\x01")
        for j in range(d):
            stream.write(pools[j % 10].take(rng.integers(1 << 16, size=-(-n // 4), dtype=np.uint16)))
    file.with_suffix(".fam").write_text("".join(f"f{i} s{i} 0 0 0 -9\n" for i in range(n)))
    file.with_suffix(".bim").write_text("".join(f"1\trs{j}\t0\t{j + 1}\tA\tG\n" for j in range(d)))
    return response(bg.Plink(file, "mean")[:, rng.choice(d, support, replace=False)], rng)


def _anonymous_bytes():
    """The process's memory that is not a cache of some file. Linux only."""
    return 1024 * int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0])


@contextmanager
def peak_memory():
    """Yields a dict, which in the end has the seconds taken and the process's peak anonymous memory."""
    figures, peak, finished = {}, [_anonymous_bytes()], threading.Event()

    def watch():
        while not finished.wait(0.005):
            peak[0] = max(peak[0], _anonymous_bytes())

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    try:
        yield figures
    finally:
        finished.set()
    figures |= {"seconds": time.perf_counter() - began, "anonymous bytes": peak[0]}


def measure(file, y, memory_limit, features):
    """Fit to the last model of at most `features` features."""
    with peak_memory() as figures:
        began = time.perf_counter()
        X = bg.Plink(file, "mean") if str(file).endswith(".bed") else np.load(file, mmap_mode="r")
        design = bg.prepare(X, memory_limit)
        figures["seconds to prepare"] = time.perf_counter() - began
        path = bg.fit_path(design, y, max_features=features)
    return figures | {
        "passes": 1 + path.work.passes,  # preparing was one pass
        "features": int(path.n_nonzero[-1]),
        "lambdas": len(path),
        "worst gap": float(path.gap.max()),
    }


class OnDisk:
    params = ("C.npy", "F.npy", "set.bed")
    param_names = ("file",)
    timeout = 300

    def setup_cache(self):
        responses = {f"{order}.npy": write_npy(f"{order}.npy", 2000, 25_000, order, 50) for order in "CF"}
        return responses | {"set.bed": write_plink("set.bed", 4000, 50_000, 50)}

    def time_fit(self, responses, file):
        measure(file, responses[file], 10**8, 200)

    def track_passes(self, responses, file):
        return measure(file, responses[file], 10**8, 200)["passes"]

    def track_anonymous_memory(self, responses, file):
        return measure(file, responses[file], 10**8, 200)["anonymous bytes"]

    track_passes.unit, track_anonymous_memory.unit = "passes", "bytes"
