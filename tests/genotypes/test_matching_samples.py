import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import KFold, cross_val_predict

import bgpath as bg
from bgpath.estimators import PathClassifierCV, PathRegressor
from tests.genotypes.studies import filled, genotypes, write, write_chromosomes
from tests.support.oracles import assert_same_path

N = 90
G = genotypes(N, 30, 0.05)
FULL = filled(G)
IDS = [str(1000 + 7 * i) for i in range(N)]
FAMILIES = [f"f{i // 3}" for i in range(N)]
_rng = np.random.default_rng(0)
TRAITS = pd.DataFrame({"y": FULL[:, ::7] @ np.arange(1.0, 6) + _rng.normal(size=N)}, pd.Index(IDS, name="IID"))
TRAITS = TRAITS.assign(ill=(TRAITS.y > TRAITS.y.median()) + 1, w=_rng.uniform(1, 2, N), known=_rng.normal(size=N) / 9)
TRAITS = TRAITS.assign(fold=np.arange(N) % 4, time=_rng.exponential(np.exp(-TRAITS.y / 9)))
# Ten samples have no line, and two lines are about nobody.
SHUFFLED = pd.concat([TRAITS[10:], TRAITS[:2].set_axis(pd.Index(["1", "2"], name="IID"))]).sample(
    frac=1, random_state=0
)
EXACT = {"n_lambdas": 6, "lambda_min_ratio": 0.1, "tol": 1e-12}


@pytest.fixture
def X():
    return bg.Plink(write("a.bed", G, iid=IDS, fid=FAMILIES), "mean")


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_study_equals_the_fit_in_memory(family):
    calls = genotypes(300, 1100, 0.03)
    pattern = write_chromosomes(".", calls, 22)
    y = filled(calls)[:, ::100].sum(axis=1) + np.sin(np.arange(300))
    y = y if family == "gaussian" else y > np.median(y)
    shuffled = pd.Series(y, [f"s{i}" for i in range(300)]).sample(frac=1, random_state=0)
    path = bg.fit_path(bg.Plink(pattern, "mean", maf=0.05, geno=0.04), shuffled, family=family, **EXACT)
    passes = (np.abs(np.nanmean(calls, axis=0) - 1).round(9) <= 0.9) & (np.isnan(calls).sum(axis=0) <= 12)
    assert path.n_nonzero[-1] > 10
    assert_same_path(path, bg.fit_path(filled(calls)[:, passes], y, family=family, **EXACT))


def test_every_way_to_name_samples(X):
    y = SHUFFLED.y
    families = [dict(zip(IDS, FAMILIES, strict=True)).get(name, "f") for name in y.index]
    frame = pd.DataFrame({"#FID": families, "IID": y.index.astype(int), "y": y.to_numpy()})
    expected = bg.fit_path(FULL[10:], TRAITS.y[10:].to_numpy(), **EXACT)
    for given in (
        y, y.set_axis(y.index.astype(int)), y.set_axis(y.index.astype(float)), y.to_dict(), y.to_xarray(), frame,
        pl.from_pandas(frame), frame.set_index(["#FID", "IID"]).y, frame.set_index(["IID", "#FID"]).y,
        y.reindex(IDS[::-1]), y.reindex(IDS).to_numpy(),
    ):  # fmt: skip
        assert_same_path(bg.fit_path(X, given, **EXACT), expected)


@pytest.mark.filterwarnings("ignore:the best score is at the last lambda")
def test_every_entry_point(X):
    given, own = SHUFFLED, TRAITS[10:].reset_index()
    options, expected = ({"sample_weight": each.w, "offset": each.known} | EXACT for each in (given[::-1], own))
    for path, name in zip(bg.fit_paths(X, given[["y", "time"]], **options), ("y", "time"), strict=True):
        assert_same_path(path, bg.fit_path(FULL[10:], own[name], **expected))
    cv = bg.cross_validate(bg.prepare(X), given.ill, family="binomial", folds=given.fold, **options)
    assert cv.path.classes.dtype.kind == "i"
    in_memory = bg.cross_validate(FULL[10:], own.ill, family="binomial", folds=own.fold, **expected)
    np.testing.assert_allclose(cv.path.lambdas, in_memory.path.lambdas)
    np.testing.assert_allclose(cv.mean, in_memory.mean, rtol=1e-5)
    predicted = cv.predict(X, given.known)
    assert np.isnan(predicted[:10]).all()
    np.testing.assert_allclose(predicted[10:], cv.predict(FULL[10:], own.known))
    paths = [
        bg.fit_path(x, bg.Surv(each.time, each.ill), family=bg.Cox(strata=each.fold), **EXACT)
        for x, each in ((X, given), (FULL[10:], own))
    ]
    assert_same_path(*paths)
    found = [
        bg.stability_selection(X, each.y, groups=each.fold, n_subsamples=4, max_features=3).table()
        for each in (given, TRAITS[10:])
    ]
    pd.testing.assert_frame_equal(*found)


def test_estimators(X):
    own = TRAITS[10:].reset_index()
    model = PathRegressor(lam=0.1, tol=1e-12).fit(X, SHUFFLED.y, SHUFFLED.w)
    expected = PathRegressor(lam=0.1, tol=1e-12).fit(FULL[10:], own.y, own.w)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert model.score(X, SHUFFLED.y) == pytest.approx(expected.score(FULL[10:], own.y))
    model = PathClassifierCV(cv=2, n_lambdas=5).fit(X, SHUFFLED.ill, groups=SHUFFLED.fold)
    assert model.classes_.tolist() == [1, 2]
    assert model.score(X, SHUFFLED.ill) == np.mean(model.predict(X, absent="mean")[10:] == own.ill) > 0.6
    predicted = cross_val_predict(PathRegressor(lam=0.1), X, TRAITS.y, cv=KFold(2, shuffle=True, random_state=0))
    assert np.corrcoef(predicted, TRAITS.y)[0, 1] > 0.8


def test_refusals(X):
    complete = bg.Plink(write("b.bed", np.nan_to_num(G), iid=IDS))
    siblings = bg.Plink(write("c.bed", G, iid=["a", "b", "c"] * 30, fid=FAMILIES), "mean")
    numbered = bg.Plink(write("d.bed", G, iid=list(map(str, range(1, N + 1)))), "mean")
    from_zero = bg.Plink(write("e.bed", G, iid=list(map(str, range(N)))[::-1]), "mean")
    plain = TRAITS.y.reset_index(drop=True)
    for genotypes_, y, cause in [
        (complete, SHUFFLED.y, "y lacks 10 of the PLINK set's 90 samples, such as '1000'.*missing="),
        (X, TRAITS.y.add_prefix("x"), "no sample of the PLINK set.*to_numpy"),
        (X, pd.concat([TRAITS.y, TRAITS.y[5:6]]), "'1035' of family 'f1' 2 times"),
        (siblings, pd.Series([1.0, 2], ["b", "a"]), r"\(FID, IID\)"),
        (numbered, plain.sort_values(), "row numbers or sample IDs"),
        (from_zero, plain, "row numbers or sample IDs"),
    ]:
        with pytest.raises(bg.InputError, match=cause):
            bg.fit_path(genotypes_, y)
    with pytest.raises(bg.InputError, match="folds lacks 10"):
        bg.cross_validate(X, TRAITS.y, folds=SHUFFLED.fold)
    assert_same_path(bg.fit_path(from_zero, plain.rename_axis("IID"), **EXACT), bg.fit_path(FULL[::-1], plain, **EXACT))
