"""Names beat positions: in columns, in values by feature, and in rows."""

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

import bgpath as bg
from bgpath import theory
from bgpath.estimators import PathClassifier, PathRegressorCV
from tests.tables.test_labels import by_hand

EXACT = {"lam": 0.1, "tol": 1e-13}
LABELS = {
    "IDs": [7157, 672, 1956, 4609],
    "a count": [0, 1, 2, 3],
    "a shuffled count": [2, 0, 3, 1],
    "wavelengths": [900.5, 902.0, 904.5, 899.0],
    "tuples": pd.MultiIndex.from_product([["b", "a"], [1, 2]]),
}


@pytest.mark.parametrize("kind", LABELS)
def test_column_labels_of_any_type_go_by_name(narrow, kind):
    X, y = pd.DataFrame(narrow[0][:, :4], columns=LABELS[kind]), narrow[1]
    factors = pd.Series([1, 0.2, 3, 0], X.columns)
    expected = bg.fit(X.to_numpy(), y, penalty_factor=factors.to_numpy(), **EXACT)
    for given in (factors.iloc[::-1], factors.sort_index(), dict(factors.iloc[1:])):
        model = bg.fit(X, y, penalty_factor=given, **EXACT)
        for new in (X.iloc[:, ::-1], X.sort_index(axis=1), X.to_numpy()):
            np.testing.assert_allclose(model.predict(new), expected.predict(X.to_numpy()), atol=1e-6)


BY_COLUMN = {"dose": 2.0, "stage": 0.5, "site": 3.0, "smokes": 1.0, "age": 1.5}
IN_ORDER = [1.5, 1, 3, 3, 3, 0.5, 2]


@pytest.mark.parametrize(
    "make",
    [
        lambda values: {"penalty_factor": values},
        lambda values: {"upper": values},
        lambda values: {"penalty": bg.WeightedL1(values)},
        lambda values: {"penalty": bg.Composed.power(bg.WeightedL1(values), 2)},
        lambda values: {"penalty": bg.SparseGroup(values, 0, {3.0: 1, 2: 5, 1.5: 2, 1: 3, 0.5: 4, 9: 9})},
        lambda values: {"penalty": bg.MaxLinear(pd.DataFrame([values]) if len(values) == 5 else [values])},
    ],
)
def test_a_column_of_labels_passes_its_value_to_its_indicators(patients, make):
    X, y = patients
    expected = bg.fit(by_hand(X), y, **make(IN_ORDER), **EXACT)
    for values in (BY_COLUMN, pd.Series(BY_COLUMN)):
        model = bg.fit(X, y, **make(values), **EXACT)
        np.testing.assert_allclose(model.predict(X), expected.predict(by_hand(X)), atol=1e-5)
    assert theory.kkt_report(X.iloc[:, ::-1], y, model, **make(BY_COLUMN)).gap < 1e-9


def test_an_indicator_may_have_a_value_of_its_own(patients):
    model = bg.fit(*patients, lam=9, penalty_factor={"site=west": 0, "site": np.inf})
    assert model.selected == ["site=west"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"penalty_factor": {"agee": 0}}, "penalty_factor: X has no column 'agee'; did you mean 'age'"),
        ({"lower": pd.Series(0, range(3, 10))}, "no column '3'.* to go by position, pass an array"),
        ({"penalty": bg.WeightedL1({"age": 1})}, "has no value for 'smokes'"),
        ({"upper": pd.Series([1, 2], ["age", "age"])}, "gives 'age' more than one value"),
        ({"upper": {"dose": -1}}, "upper must be at least 0, but holds -1.0 at column 'dose'"),
    ],
)
def test_a_wrong_name_is_refused(patients, options, cause):
    with pytest.raises(bg.InputError, match=cause):
        bg.fit_path(*patients, **options)


@pytest.mark.parametrize("index", [None, range(90), range(100, 190)])
@pytest.mark.parametrize("argument", ["y", "sample_weight", "offset", "groups", "folds"])
def test_an_index_in_another_order_is_refused(patients, argument, index):
    X, y = patients if index is None else (part.set_axis(index) for part in patients)
    arguments = {"y": y, argument: (y.rank() % 3 + 1).iloc[::-1]}
    for call in (lambda: bg.cross_validate(X, **arguments), lambda: bg.cross_validate(bg.prepare(X), **arguments)):
        with pytest.raises(bg.InputError, match=rf"{argument} has X's index in another order.*to_numpy"):
            call()
    if argument != "folds":
        with pytest.raises(bg.InputError, match="in another order"):
            PathRegressorCV().fit(X, **arguments)


def test_different_indexes_are_refused_unless_one_is_a_plain_count(patients):
    X, y = patients
    expected = bg.fit(X, y, lam=0.1).coef
    np.testing.assert_array_equal(bg.fit(X, y.reset_index(drop=True), lam=0.1).coef, expected)
    np.testing.assert_array_equal(bg.fit(X.reset_index(drop=True), y, lam=0.1).coef, expected)
    with pytest.raises(bg.InputError, match="different indexes: 'qp0' and 'p0' at row 0"):
        PathClassifier().fit(X, y.add_prefix("q") > y.median())
    with pytest.raises(bg.InputError, match="sample_weight has y's index in another order"):
        bg.fit(by_hand(X), y, lam=0.1, sample_weight=y.abs().sort_values())
    with pytest.raises(bg.InputError, match="offset has X's index in another order"):
        bg.fit(X, y, lam=0.1, offset=y / 2).predict(X, y.sort_values())


def genotypes(file, G, variants):
    sid, first, second = zip(*map(str.split, variants), strict=True)
    to_bed(file, np.ascontiguousarray(G), {"sid": sid, "allele_1": first, "allele_2": second})
    return bg.Plink(file)


@pytest.fixture
def scored(tmp_path):
    """A split site, and an insertion beside a deletion."""
    G = np.random.default_rng(0).binomial(2, 0.4, (50, 5)).astype(float)
    X = genotypes(tmp_path / "a.bed", G, ["rs1 G A", "rs1 G T", "rs2 A AT", "rs2 AT A", "rs3 C T"])
    return G, bg.fit(X, G @ [1, 2, 3, 4, 5], lam=0.01)


def test_both_alleles_decide_which_variant_is_which(scored, tmp_path):
    G, model = scored
    new = np.c_[G[::-1, 0], 2 - G[:, 1], G[:, 3], G[:, 2], G[:, 0], G[::-1, 4], 2 - G[:, 4]]
    variants = ["rs1 G C", "rs1 T G", "rs2 AT A", "rs2 A AT", "rs1 g a", "rs3 C G", "rs3 T C"]
    np.testing.assert_allclose(model.predict(genotypes(tmp_path / "b.bed", new, variants)), model.predict(G))


@pytest.mark.parametrize(("alleles", "count", "copies"), [("0 T", 0, 0), ("0 C", 0, 2), ("C 0", 2, 2), ("T 0", 2, 0)])
def test_an_allele_that_nobody_has_is_no_obstacle(scored, alleles, count, copies, tmp_path):
    G, model = scored
    X = genotypes(tmp_path / "b.bed", np.c_[G[:, :4], np.full(50, count)], [*VARIANTS, f"rs3 {alleles}"])
    np.testing.assert_allclose(model.predict(X), model.predict(np.c_[G[:, :4], np.full(50, copies)]))


VARIANTS = ["rs1 G A", "rs1 G T", "rs2 A AT", "rs2 AT A"]


@pytest.mark.parametrize("other", ["rs4 C T", "rs3 C A"])
def test_an_absent_variant_is_never_guessed(scored, other, tmp_path):
    G, model = scored
    X = genotypes(tmp_path / "b.bed", G[:9], [*VARIANTS, other])
    with pytest.raises(bg.InputError, match=r"rs3_C.*absent=") as refusal:
        model.predict(X)
    assert "did you mean" not in str(refusal.value)
    expected = model.predict(np.c_[G[:9, :4], np.full(9, G[:, 4].mean())])
    np.testing.assert_allclose(model.predict(X, absent="mean"), expected)


def test_namesakes_in_another_order_are_refused(scored, tmp_path):
    G, model = scored
    with pytest.raises(bg.InputError, match="cannot be told from its namesakes"):
        model.predict(genotypes(tmp_path / "b.bed", np.c_[G, G[::-1, 4]], [*VARIANTS, "rs3 C T", "rs3 C T"]))


def test_a_series_may_list_a_plink_sets_samples_in_any_order(scored, tmp_path):
    X = bg.Plink(tmp_path / "a.bed")
    y = pd.Series(scored[0][:, 0], X.sample_ids)
    assert bg.fit(X, y, k=1).selected == ["rs1_G"]
    np.testing.assert_array_equal(bg.fit(X, y.iloc[::-1], k=1).coef, bg.fit(X, y, k=1).coef)


def test_whole_number_labels_are_names_though_the_widths_differ():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)))
    y = 2 * frame[0]
    model = bg.fit(frame[[2, 0]], y, lam=0.1)
    np.testing.assert_allclose(model.predict(frame), model.predict(frame[[2, 0]]))
    model = bg.fit(frame, y, lam=0.1)
    np.testing.assert_allclose(model.predict(frame.rename(columns={2: 7}).iloc[:, ::-1]), model.predict(frame))


def test_factors_in_a_frame_of_one_row_or_column_go_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=list("abc"))
    factors = pd.DataFrame({"factor": [1, 1, np.inf]}, list("cba"))
    for given in (factors, factors.T):
        assert (bg.fit(frame, frame.sum(axis=1), lam=0.01, penalty_factor=given).coef != 0).tolist() == [0, 1, 1]
    with pytest.raises(bg.InputError, match="must give 'a' one value"):
        bg.fit(frame, frame.a, lam=0.01, penalty_factor={"a": [1, 2], "b": 1})
