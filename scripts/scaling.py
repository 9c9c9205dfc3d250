"""How a path's cost grows with the columns and the rows, and how it compares with reading X, as Markdown tables.

growth: time and extra peak memory at 1 and 10 times the columns, each in a fresh process. It needs a POSIX system.
rows: the same at 1 and 10 times the rows, on tall data. It fails if either grows more than 12 times.
reads: each wide workload's time in plain reads of X on as many cores, and the gain from a second core.
"""

import argparse
import multiprocessing
import resource
import sys
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import bgpath as bg
from benchmarks.cohorts import cohort
from benchmarks.paths import extra_memory, laid_out
from benchmarks.problem import build_problem
from benchmarks.workloads import PATHS, WORKLOADS, gaussian_design, one_hot_design, response, text_design
from bgpath.runtime.threads import in_chunks


def _row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def _header(*titles):
    _row(*titles)
    _row(*["---"] * len(titles))


def _seconds(task, repeat, budget=np.inf):
    """The fastest of `repeat` runs, or of fewer once they have taken `budget` seconds."""
    times = []
    while len(times) < repeat and sum(times) < budget:
        times.append(timeit.timeit(task, number=1))
    return min(times)


def _bytes(X):
    return [part.ravel("K").view(np.uint8) for part in ((X.data, X.indices, X.indptr) if sp.issparse(X) else (X,))]


# A wider X begins with the narrower one and has the same y. Both paths end at the same number of features.
def _dense(times, size):
    d = round(200_000 * size)
    X = laid_out("F order", 200, times * d)[0]
    return X, response(np.random.default_rng(1), X, 10, among=d), 150


def _text(times, size):
    rng, n, d = np.random.default_rng(0), round(100_000 * size), round(500_000 * size)
    X = sp.hstack([text_design(rng, n, d, words=50) for _ in range(times)], "csc")
    return X, response(np.random.default_rng(1), X, max(d // 2000, 3), among=d // 100), max(n // 50, 10)


KINDS = {"dense": _dense, "text": _text}


def _grown(kind, times, options):
    resource.setrlimit(resource.RLIMIT_AS, (int(options.memory * 1e9),) * 2)
    X, y, features = KINDS[kind](times, options.size)
    fit = partial(bg.fit_path, X, y, max_features=features, progress=False)
    path, stored = fit(), sum(map(len, _bytes(X)))
    facts = "{} {:,} x {:,}".format(kind, *X.shape), f"{X.size:,}", f"{stored / 1e6:,.0f}"
    facts += str(len(path)), f"{path.n_nonzero[-1]:,}", f"{path.gap.max():.0e}"
    return facts, _seconds(fit, options.repeat), extra_memory(fit)


def growth(options):
    _header("X", "Values", "MB", "Lambdas", "Features", "Worst gap", "Seconds", "Growth", "Extra MB", "Growth")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for kind in options.names or KINDS:
            base = None
            for times in (1, 10):
                facts, seconds, extra = fresh.submit(_grown, kind, times, options).result()
                base = base or (seconds, extra)
                slower, larger = f"{seconds / base[0]:.1f}", f"{extra / base[1]:.1f}"
                _row(*facts, f"{seconds:.2f}", slower, f"{extra / 1e6:,.0f}", larger)


MOST_GROWTH = 12  # for ten times the rows


@cache
def _tall_dense(size):
    """A tenth of it is 32 MB, so with the solver's own arrays it overflows a cache of that size."""
    return gaussian_design(np.random.default_rng(0), round(400_000 * size), 100, ar=0.5)


def _tall_one_hot(size):
    """A tenth of it is only 14 MB, as a larger one is too slow to draw and fit."""
    return one_hot_design(np.random.default_rng(0), round(1_000_000 * size), 600)


# The larger X, the family, and any options of the problem
TALL = {
    "gaussian": (_tall_dense, "gaussian", {}),
    "binomial": (_tall_dense, "binomial", {}),
    "cox": (_tall_dense, "cox", {}),
    "start-stop": (_tall_dense, "cox", {}),
    "multinomial": (_tall_dense, "multinomial", {}),
    "one-hot-poisson": (_tall_one_hot, "poisson", {}),
    "group": (_tall_dense, "gaussian", {"group_size": 5}),
    "cv": (_tall_dense, "gaussian", {"folds": 10}),
}


def _tall_pair(name, size):
    """A problem on the first tenth of the rows, and then on them all. Each has 12 lambdas, to keep the runs short."""
    design, family, options = TALL[name]
    X = design(size)
    rng = np.random.default_rng(1)
    y = cohort(rng, X, 20)[0] if name == "start-stop" else response(rng, X, 20, family, outputs=3)
    for n in (len(y) // 10, len(y)):
        problem = build_problem(X[:n], y[:n], family, **options)
        problem.lambdas = problem.lambdas[::9]
        yield problem


def _cost(problem, repeat):
    """The path, its seconds and its extra memory."""
    fit, paths = partial(problem.fit, progress=False), []
    extra = extra_memory(lambda: paths.append(fit()))
    return paths[0], _seconds(fit, repeat, budget=0.5), extra


def rows(options):
    _header("Case", "X", "MB", "Features", "Worst gap", "Seconds", "Growth", "Extra MB", "Growth")
    too_steep = []
    for name in options.names or TALL:
        pair, base = list(_tall_pair(name, options.size)), None
        pair[0].fit(progress=False)  # compiles, which would count as memory too
        for problem in pair:
            path, seconds, extra = _cost(problem, options.repeat)
            base = base or (seconds, extra)
            slower, larger = seconds / base[0], extra / base[1]
            facts = name, "{:,} x {:,}".format(*problem.X.shape), f"{sum(map(len, _bytes(problem.X))) / 1e6:,.0f}"
            facts += f"{path.n_nonzero[-1]:,}", f"{path.gap.max():.0e}"
            _row(*facts, f"{seconds:.3f}", f"{slower:.1f}", f"{extra / 1e6:,.1f}", f"{larger:.1f}")
        if max(slower, larger) > MOST_GROWTH:
            too_steep.append(name)
    if too_steep:
        sys.exit(f"Ten times the rows cost more than {MOST_GROWTH} times as much for: {', '.join(too_steep)}")


def _read(parts, threads):
    """The greatest byte: NumPy finds it with vector instructions, faster than memory can supply them."""
    for part in parts:
        in_chunks(lambda chunks, part=part: [part[chunk].max() for chunk in chunks], len(part), 1 << 22, threads)


def reads(options):
    _header("Workload", "X", "One read, ms", "GB/s", "Path, ms", "Reads", "On one core, ms", "Gain from the second")
    for name in options.names or [name for name in PATHS if name != "tall"]:
        problem = WORKLOADS[name](size=options.size)
        parts = _bytes(problem.X)
        problem.fit(n_threads=2, progress=False)  # compiles
        read = _seconds(partial(_read, parts, 2), 3 * options.repeat)
        one, two = (_seconds(partial(problem.fit, n_threads=k, progress=False), options.repeat) for k in (1, 2))
        figures = 1e3 * read, sum(map(len, parts)) / read / 1e9, 1e3 * two, two / read, 1e3 * one
        _row(name, "{:,} x {:,}".format(*problem.X.shape), *(f"{x:,.1f}" for x in figures), f"{one / two:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = {"growth": (growth, KINDS), "rows": (rows, TALL), "reads": (reads, WORKLOADS)}
    parser.add_argument("part", choices=parts)
    parser.add_argument(
        "names", nargs="*", help="only these: dense or text for growth, cases for rows, workloads for reads"
    )
    parser.add_argument("--size", type=float, default=1.0, help="shrinks the problems, for a quick try")
    parser.add_argument("--repeat", type=int, default=3, help="runs, of which the fastest counts")
    parser.add_argument("--memory", type=float, default=16, help="for growth: GB of address space for each process")
    options = parser.parse_args()
    measure, known = parts[options.part]
    if not set(options.names) <= set(known):
        parser.error(f"choose among {', '.join(known)}")
    measure(options)


if __name__ == "__main__":
    main()
