from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bgpath as bg
from tests.genotypes.studies import filled, genotypes, variants, write, write_chromosomes

G = genotypes(80, 48, 0.04)
STATUS = 1 + (filled(G)[:, ::9].sum(axis=1) > 4)
OPTIONS = "--response p.txt --family binomial --missing mean --lambda 0.02 --tol 1e-12"
FILTERS = "--maf 0.1 --geno 0.06 --keep keep.txt --extract extract.txt"


@pytest.fixture
def expected(bgpath):
    codes = ["-9", "NA", "0", *map(str, STATUS[3:])]
    Path("p.txt").write_text("#FID IID ill\n" + "".join(f"s{i} s{i} {codes[i]}\n" for i in range(78, -1, -1)))
    Path("keep.txt").write_text("".join(f"s{i} s{i}\n" for i in range(80) if i != 40))
    Path("extract.txt").write_text("\n".join(variants(48).id[1:]))
    kept = np.delete(G, 40, axis=0)[:, 1:]
    passes = (np.abs(np.nanmean(kept, axis=0) - 1) <= 0.8) & (np.isnan(kept).mean(axis=0) <= 0.06)
    return bg.fit(filled(kept)[3:-1, passes], np.delete(STATUS, 40)[3:-1], family="binomial", lam=0.02, tol=1e-12)


@pytest.mark.parametrize("data", ["chr*.bed", "chr*.pgen", "chr*", "as a shell expands it"])
def test_fit_on_several_sets(bgpath, expected, data):
    write_chromosomes(".", G, 12, ".pgen" if "pgen" in data else ".bed")
    data = data if "*" in data else " ".join(sorted(map(str, Path().glob("*.bed"))))
    bgpath(f"fit {data} {OPTIONS} {FILTERS} --out fit.npz --plink-score weights.tsv")
    model = bg.load("fit.npz")
    np.testing.assert_allclose(model.coef, expected.coef, atol=1e-5)
    assert pd.read_csv("weights.tsv", sep="\t").WEIGHT.tolist() == pytest.approx(model.coef[model.support])
    bgpath("show fit.npz --plink-score again.tsv")
    assert Path("again.tsv").read_bytes() == Path("weights.tsv").read_bytes()
    assert "will not write" in bgpath(f"fit {data} {OPTIONS} {FILTERS} --out keep.txt", 2).err


def test_a_batch(bgpath, expected):
    write_chromosomes(".", G, 12)
    words = f"{OPTIONS} {FILTERS} --data chr*.bed".replace("--", "").split()
    keys = "".join(f"{key} = '{value}'\n" for key, value in zip(words[::2], words[1::2], strict=True))
    Path("jobs.toml").write_text(f"out = 'out'\n[[job]]\nname = 'ill'\n{keys}")
    bgpath("batch jobs.toml")
    np.testing.assert_allclose(bg.load("out/ill.npz").coef, expected.coef, atol=1e-5)
    assert bgpath("batch jobs.toml --json").json[0]["status"] == "kept"
    write("chr12.bed", G[::-1, 44:], variants(48, 12)[44:])
    assert bgpath("batch jobs.toml --json --force").json[0]["status"] == "done"


def test_predict_reports_each_kind(bgpath):
    complete = np.nan_to_num(G)
    model = bg.fit(bg.Plink(write("a.bed", complete)), STATUS, bg.ElasticNet(0), lam=0.1)
    model.save("fit.npz")
    listed = variants(48)
    listed.loc[0, ["a1", "a2"]] = "T", "C"
    write("b.pgen", G[:, :47], listed[:47])
    assert "give --strand same" in bgpath("predict fit.npz b", 2).err
    assert "give --missing mean" in bgpath("predict fit.npz b --absent mean", 2).err
    ran = bgpath("predict fit.npz b --absent mean --missing mean --strand same")
    assert "48 variants in b.pgen: 46 same, 1 flipped, 1 absent" in ran.err
    seen = np.c_[G[:, :47], np.full(80, np.nan)]
    np.testing.assert_allclose(ran.frame.prediction, model.predict(filled(seen, complete.mean(axis=0))))


def test_a_psam_without_families_meets_a_file_with_them(bgpath, expected):
    write("a.pgen", G)
    Path("a.psam").write_text("#IID\tSEX\n" + "".join(f"s{i}\tNA\n" for i in range(80)))
    bgpath(f"fit a.pgen {OPTIONS} {FILTERS} --out fit.npz")
    np.testing.assert_allclose(bg.load("fit.npz").coef, expected.coef, atol=1e-5)


def test_other_files_take_no_filters(bgpath, study):
    assert "--maf is for PLINK sets" in bgpath("fit data.csv --maf 0.1", 2).err
    assert "only PLINK sets" in bgpath("fit data.csv x.csv", 2).err
    assert "there is no file" in bgpath("fit chr*.bed", 2).err
