"""A memory limit is honoured, or the fit says what it needs. The least limit is lowered here, to suit small files."""

import re
import tracemalloc

import numpy as np
import pytest
from bed_reader import to_bed

import bgpath as bg
from bgpath import designs
from bgpath.designs import base
from tests.support.linked import linked_counts
from tests.support.oracles import assert_same_path

N, D = 2000, 3000
LIMIT = 10_000_000


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    rng = np.random.default_rng(0)
    X = linked_counts(rng, N, D, 0.5)
    to_bed(folder / "set.bed", X)
    np.save(folder / "C.npy", np.ascontiguousarray(X, np.float32))
    np.save(folder / "F.npy", np.asfortranarray(X))
    return folder, X[:, ::5] @ rng.standard_normal((D // 5, 4)) + rng.standard_normal((N, 4))


@pytest.fixture(params=["set.bed", "C.npy", "F.npy"])
def X(request, files, monkeypatch):
    monkeypatch.setattr(base, "_LEAST_LIMIT", 0)
    file = files[0] / request.param
    return bg.Plink(file) if file.suffix == ".bed" else np.load(file, mmap_mode="r")


@pytest.fixture
def tight(X):
    """With room for a hundred features or so."""
    return bg.prepare(X, LIMIT if isinstance(X, bg.Plink) else 2 * LIMIT + 4_000_000 * X.flags.f_contiguous)


@pytest.fixture
def Y(files):
    return files[1]


def figure_in(message):
    return int(re.search(r"about (\d+) MB", str(message))[1]) * 10**6


@pytest.mark.parametrize("fit", [bg.fit_path, bg.cross_validate, lambda X, y, **o: bg.fit_paths(X, np.c_[y, y], **o)])
def test_a_model_that_is_too_large_is_refused_with_a_limit_that_suffices(X, Y, fit):
    with pytest.raises(bg.InputError, match="too low for a path to max_features = 100,") as refusal:
        fit(bg.prepare(X, 10**6), Y[:, 0], max_features=100)
    path = bg.fit_path(bg.prepare(X, figure_in(refusal.value)), Y[:, 0], max_features=100)
    assert path.stop_reason == "max_features"


def test_the_refusal_comes_before_any_scan(X, Y, monkeypatch):
    design = bg.prepare(X, LIMIT)
    monkeypatch.setattr(type(design), "answer", None)
    with pytest.raises(bg.InputError, match="memory_limit"):
        bg.fit_path(design, Y[:, 0], max_features=1500)
    with pytest.raises(bg.InputError, match="even the smallest model"):
        bg.fit_path(bg.prepare(X, 10**5), Y[:, 0])


def test_a_path_with_no_end_in_sight_ends_at_the_limit(X, tight, Y, tmp_path):
    with pytest.warns(bg.MemoryLimitWarning, match="the path ends after") as caught:
        path = bg.fit_path(tight, Y[:, 0])
    assert figure_in(caught[0].message) > tight.memory_limit
    assert path.stop_reason == "memory"
    assert path.converged.all()
    assert_same_path(path.head(5), bg.fit_path(X[:, :], Y[:, 0], lambdas=path.lambdas[:5]), 1e-3)
    path.save(tmp_path / "path.npz")
    assert bg.load(tmp_path / "path.npz").stop_reason == "memory"
    with pytest.raises(bg.InputError, match="memory_limit"):
        bg.fit(tight, Y[:, 0], lam=path.lambdas[-1] / 10)


def test_a_path_keeps_its_models_if_the_next_is_too_large_to_solve(files, Y, monkeypatch):
    monkeypatch.setattr(base, "_LEAST_LIMIT", 0)
    design = bg.prepare(np.load(files[0] / "C.npy", mmap_mode="r"), 12_000_000)
    top = bg.fit_path(design, Y[:, 0], max_features=0).lambdas[0]
    with pytest.warns(bg.MemoryLimitWarning, match="too low to hold"):
        path = bg.fit_path(design, Y[:, 0], lambdas=[top, 0.9 * top, 0.01 * top], max_features=20)
    assert (len(path), path.stop_reason) == (2, "memory")


@pytest.mark.filterwarnings("ignore::bgpath.SelectionWarning")
def test_cross_validation_keeps_every_fold_of_a_path_that_the_limit_ends(tight, Y):
    with pytest.warns(bg.MemoryLimitWarning):
        cv = bg.cross_validate(tight, Y[:, 0], folds=3, n_lambdas=30)
    assert cv.path.stop_reason == "memory"
    assert np.isfinite(cv.mean).all()


def test_the_default_limit_only_warns(X, Y, monkeypatch):
    monkeypatch.setattr(designs, "DEFAULT_LIMIT", 7_400_000)
    design = bg.prepare(X)
    for options in ({"max_features": 500}, {}):
        with pytest.warns(bg.MemoryLimitWarning, match="default memory limit") as caught:
            path = bg.fit_path(design, Y[:, 0], n_lambdas=12, lambda_min_ratio=0.3, **options)
        assert len(caught) == 1
        assert path.stop_reason == "grid"


@pytest.mark.parametrize("n_responses", [1, 4])
def test_packed_fits_in_lock_step_stay_within_the_limit(files, Y, monkeypatch, n_responses):
    """This counts memory that is only reserved too, so the least that the working set reserves is lowered."""
    monkeypatch.setattr(base, "_LEAST_LIMIT", 0)
    monkeypatch.setattr("bgpath._solver.column_cache._LEAST_CAPACITY", 0)
    limit = 40_000_000
    design = bg.prepare(bg.Plink(files[0] / "set.bed"), limit)
    bg.fit_paths(design, Y[:, :n_responses], max_features=300, n_threads=1)  # compiles
    tracemalloc.start()
    try:
        bg.fit_paths(design, Y[:, :n_responses], max_features=300, n_threads=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < limit
