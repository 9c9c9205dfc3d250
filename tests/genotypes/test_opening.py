import os
import pickle
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bgpath as bg
from tests.genotypes.studies import filled, genotypes, needs_plink2, plink2, variants, write, write_chromosomes

G = genotypes(70, 44, 0.1)
both_formats = pytest.mark.parametrize("suffix", [".bed", ".pgen"])


def refused(cause):
    return pytest.raises(bg.InputError, match=cause)


@both_formats
def test_names_prefixes_and_patterns(suffix):
    write_chromosomes(".", G, 22, suffix)
    prefixes = [f"chr{number}" for number in range(1, 23)]
    for files in (f"chr*{suffix}", "chr*", prefixes, (Path(name + suffix) for name in prefixes), ["chr?", "chr??"]):
        X = bg.Plink(files, "mean")
        np.testing.assert_allclose(X[:, :], filled(G))
        pd.testing.assert_frame_equal(X.variants.iloc[:, :5], variants(44, 22))
    np.testing.assert_allclose(X.variants.frequency, np.nanmean(G, axis=0) / 2)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(X[::2]))[:, :], filled(G[::2]))


def test_awkward_names():
    Path("a [1]").mkdir()
    write("a [1]/v1.2.bed", G)
    assert bg.Plink("a [1]/v1.2").shape == bg.Plink("a [1]/*.bed").shape == G.shape
    write("a [1]/v1.2.pgen", G)
    for files, cause in [
        ("a [1]/v1.2", "add the suffix"),
        ("b*.bed", "no PLINK set"),
        ([], "one or more"),
        (["a [1]/v1.2.bed"] * 2, "named twice"),
        ("a [1]/v1.2.bim", "name the .bed"),
    ]:
        with refused(cause):
            bg.Plink(files)


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.integers(0, 199), min_size=1, max_size=200), st.sampled_from(["listed", "sorted", "all but"]))
def test_any_rows(rows, how):
    whole = genotypes(201, 3, 0.2)
    rows = {"listed": np.array(rows), "sorted": np.unique(rows), "all but": np.delete(np.arange(201), rows)}[how]
    X = bg.Plink("a.bed" if os.path.exists("a.bed") else write("a.bed", whole), "zero")
    np.testing.assert_array_equal(X[rows][:, :], np.nan_to_num(whole[rows]))
    np.testing.assert_array_equal(X[rows, 1], np.nan_to_num(whole[rows, 1]))
    np.testing.assert_allclose(X[rows].variants.missing, np.isnan(whole[rows]).mean(axis=0))
    assert X[rows][::-1].sample_ids == tuple(f"s{i}" for i in rows[::-1])


def test_taking_rows_unpacks_no_others():
    whole = np.tile(G, (100, 10))
    X = bg.Plink(write("a.bed", whole), "mean")
    np.testing.assert_allclose(X[:3, :], filled(whole)[:3])
    tracemalloc.start()
    _ = X[:3, :], X[::2], X[5]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < whole.size / 2


def _study_with_sex_chromosomes(suffix):
    listed = variants(44).assign(chromosome=["1"] * 20 + ["X"] * 14 + ["Y"] * 6 + ["MT"] * 4)
    male = np.arange(70) % 3 == 0
    calls = G.copy()
    calls[male, 20:40] = 2 * np.sign(calls[male, 20:40])
    calls[~male, 34:40] = calls[:, 3] = np.nan
    write(f"a{suffix}", calls, listed, sex=(2 - male).tolist())
    Path("keep.txt").write_text("".join(f"s{i} s{i}\n" for i in [*range(49, -1, -1), 99]))
    Path("extract.txt").write_text("rs1 rs2\nrs999\n" + "\n".join(listed.id[3:]))
    return calls[:50], male[:50]


@both_formats
@pytest.mark.parametrize("with_plink2", [False, pytest.param(True, marks=needs_plink2)])
@pytest.mark.parametrize(("maf", "geno"), [(0.1, 1), (0, 0.1), (0.2, 0.14)])
def test_filters(suffix, maf, geno, with_plink2):
    calls, male = _study_with_sex_chromosomes(suffix)
    X = bg.Plink("a", "zero", maf, geno, "keep.txt", "extract.txt")
    copies = np.full(calls.shape, 2)
    copies[male, 20:40], copies[~male, 34:40] = 1, 0
    called = (copies * ~np.isnan(calls)).sum(axis=0)
    frequency = np.nansum(copies * calls / 2, axis=0) / np.where(called, called, np.nan)
    missing = (np.isnan(calls) & (copies > 0)).sum(axis=0) / (copies > 0).sum(axis=0)
    passes = ~(np.minimum(frequency, 1 - frequency).round(9) < maf) & (missing.round(9) <= geno) & (np.arange(44) > 0)
    assert 5 < passes.sum() < 43
    np.testing.assert_array_equal(X[:, :], np.nan_to_num(calls[:, passes]))
    np.testing.assert_allclose(X.variants.frequency, frequency[passes])
    if with_plink2:
        filters = f"--maf {maf} --geno {geno} --keep keep.txt --extract extract.txt"
        plink2(f"--{suffix[1]}file a {filters} --make-pgen --out b")
        plink2("--pfile b --freq --out b")
        theirs = bg.Plink("b.pgen", "zero")
        assert (theirs.feature_names, theirs.sample_ids) == (X.feature_names, X.sample_ids)
        np.testing.assert_array_equal(theirs[:, :], X[:, :])
        np.testing.assert_allclose(pd.read_csv("b.afreq", sep="\t").ALT_FREQS, X.variants.frequency, rtol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "f1 007\nf2 12\n",
        "12\r\n7\r\n\r\n",
        "\ufeff#FID\tIID\tage\nf2\t12\t40\nf1\t007\t50",
        "#IID SEX\n007 1\n12 2\n",
        '"FID" "IID"\n"1" "f1" 7\n"2" "f2" 12\n',
        "FID;IID;age\nf1;7;40,5\nf2;12;50,5\n",
        ",IID,FID\n0,7,f1\n1,12,f2\n",
        "eid,age\n7,40\n12,50\n12,50\n",
        "f1 007 0 0 1 -9\nf2 12 0 0 2 -9\nf9 30 0 0 2 -9\n",
    ],
)
def test_keep_files(text):
    write("a.bed", G[:4], iid=["30", "007", "5", "12"], fid=["f0", "f1", "f1", "f2"])
    Path("keep.txt").write_text(text, "utf-8")
    assert bg.Plink("a", keep="keep.txt").sample_ids == ("007", "12")


def test_lists_masks_and_frames():
    X = bg.Plink(write("a.bed", G[:4], iid=["30", "007", "5", "12"], fid=["f0", "f1", "f1", "f2"]))
    pairs = {"FID": ["f2", "f1"], "IID": [12, 7]}
    for keep in (
        [12, 7], {"007", "12"}, np.array([7.0, 12]), [("f2", "12"), ("f1", "007")], [False, True] * 2,
        pd.DataFrame(pairs), pl.DataFrame(pairs), pd.DataFrame(pairs).set_index(["IID", "FID"]).index,
        pd.Series([True, False, True], [12, 5, 7]), pd.Series([12, 7]),
    ):  # fmt: skip
        assert bg.Plink("a", keep=keep).sample_ids == ("007", "12")
    wanted = X.variants.id.isin(["rs2", "rs10"])
    Path("ids.csv").write_text('"SNP","P"\n"rs10",0.1\n"rs2",0.2\n')
    for extract in (["rs10", "rs2", "x"], wanted, X.variants[wanted], [10, 2], ["rs2_G", "rs10_G"], "ids.csv"):
        assert bg.Plink("a", extract=extract).feature_names == ("rs2_G", "rs10_G")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": ["x"]}, "no sample of the PLINK set"),
        ({"keep": [True]}, "mask of 1 entries"),
        ({"keep": [0, 1, 2]}, "row numbers"),
        ({"keep": "nowhere.txt"}, "no file nowhere.txt"),
        ({"keep": "a.bed"}, "not UTF-8"),
        ({"extract": []}, "as it is empty"),
        ({"extract": [False] * 44}, "leaves no variant"),
        ({"maf": 0.6}, "0 to 0.5"),
        ({"geno": 5}, "geno"),
        ({"maf": 0.5, "geno": 0}, "no variant of a.bed passes"),
        ({"strand": "plus"}, "strand"),
    ],
)
def test_bad_filters(options, cause):
    write("a.bed", G, iid=list(map(str, range(1, 71))))
    with refused(cause):
        bg.Plink("a", **options)


@pytest.mark.parametrize(
    ("iid", "cause"),
    [
        ("bac", "sample 1 is 'a a' in the first and 'b b'.*indiv-sort"),
        ("abd", "sample 3.*--keep"),
        ("ab", "3 in the first"),
    ],
)
def test_sets_whose_samples_disagree(iid, cause):
    write("a.bed", G[:3], iid=list("abc"))
    write("b.pgen", G[: len(iid)], iid=list(iid))
    with refused(f"a.fam and b.psam disagree: {cause}"):
        bg.Plink(["a", "b"])


def test_duplicate_ids():
    write("a.bed", G[:3], iid=list("aba"))
    with refused("a.fam has a duplicate sample ID, 'a'"):
        bg.Plink("a")
    assert bg.Plink("a", keep=["b"]).shape == (1, 44)
    write("b.bed", G[:, :5])
    write("c.bed", G[:, 4:], variants(44)[4:])
    with refused("'rs4' is a duplicate: b.bim and c.bim"):
        bg.Plink(["b", "c"])


@both_formats
def test_a_truncated_file(suffix):
    write_chromosomes(".", G, 3, suffix)
    X, size = bg.Plink("chr*", "mean"), os.path.getsize(f"chr2{suffix}")
    design = bg.prepare(X)
    for left in (size - 1, size // 2, 5) if os.name == "posix" else ():
        os.truncate(f"chr2{suffix}", left)
        for use in (lambda: bg.Plink("chr*"), lambda: X[:, :], lambda: bg.fit_path(design, np.arange(70.0))):
            with refused(f"chr2{suffix} .*(cut short|written again)"):
                use()


def test_positions():
    write("a.pgen", G[:, :3], variants(3).assign(position=["1e+05", "NA", "7"]))
    assert bg.Plink("a").variants.position.tolist() == [100_000, 0, 7]
    write("a.pgen", G[:, :3], variants(3).assign(position=["5", "1,000", "7"]))
    with refused("variant 2 is '1,000'"):
        bg.Plink("a")


def test_pgen_refusals(monkeypatch):
    listed = variants(44)
    listed.loc[7, "a1"] = "G,T"
    write("a.pgen", G, listed)
    with refused("'rs7' is multiallelic"):
        bg.Plink("a")
    assert bg.Plink("a", extract=["rs6", "rs8"]).shape == (70, 2)
    Path("a.psam").write_text("#IID\ta\ns0\t1\n")
    with refused("has 70 samples, but a.psam lists 1"):
        bg.Plink("a")
    monkeypatch.setitem(sys.modules, "pgenlib", None)
    with refused(r"bgpath\[pgen\]"):
        bg.Plink("a")
    Path("a.pvar").rename("a.pvar.zst")
    with refused("zst-decompress"):
        bg.Plink("a")


@needs_plink2
def test_dosages_are_read_as_plink2_makes_a_bed():
    header = '##fileformat=VCFv4.2\n##FORMAT=<ID=DS,Number=A,Type=Float,Description="d">\n'
    columns = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c d\n1 5 . A C . . . DS 0.05 0.5 1.95 1\n"
    Path("a.vcf").write_text(header + columns.replace(" ", "\t"))
    plink2("--vcf a.vcf dosage=DS --make-pgen --out a")
    plink2("--pfile a --make-bed --out b")
    for X in map(bg.Plink, "ab"):
        np.testing.assert_array_equal(X.raw(np.array([0]))[:, 0], [0, np.nan, 2, 1])
        assert (X.feature_names, X.sample_ids) == (("1:5_C",), tuple("abcd"))
