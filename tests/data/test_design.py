import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayes_surv.core import limits
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.problems import Problems
from bayes_surv.data.design import Encoding, Selection


def learn(formula, table):
    frame = pd.DataFrame(table)
    problems = Problems(frame.index)
    result = Encoding.learn(formula, frame, problems)
    problems.refuse()
    return result


def apply(encoding, table):
    frame = pd.DataFrame(table)
    problems = Problems(frame.index)
    matrix = encoding.matrix(frame, problems)
    problems.refuse()
    return matrix


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "x": rng.uniform(1, 9, 60),
            "z": rng.normal(size=60),
            "g": rng.choice(["a", "b", "c"], 60),
            "k": rng.integers(1, 3, 60),
        }
    )


def test_a_matrix_worked_by_hand():
    encoding, matrix = learn("x * g", {"x": [1, 2, 3, 6], "g": ["b", "a", "b", "a"]})
    assert encoding.terms == ("x", "g[T.b]", "x:g[T.b]")
    assert_allclose(encoding.centre, [3, 0.5, 1])
    assert_allclose(encoding.scale**2, [3.5, 0.25, 1.5])
    assert_allclose(matrix, [[-2, 0.5, 0], [-1, -0.5, -1], [0, 0.5, 2], [3, -0.5, -1]])


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("0 + g", ("g[T.b]", "g[T.c]")),
        ("C(k)", ("C(k)[T.2]",)),
        ("C(g, 'c')", ("C(g, 'c')[T.a]", "C(g, 'c')[T.b]")),
        ("x:g", ("x:g[a]", "x:g[b]", "x:g[c]")),
        ("poly(x, 2)", ("poly(x, 2)[1]", "poly(x, 2)[2]")),
    ],
)
def test_labels(table, formula, terms):
    assert learn(formula, table)[0].terms == terms


def test_arithmetic_and_awkward_names():
    table = {"OS (days)": [1, 10, 100, 10], "1": [3, 1, 2, 9], "Intercept": ["u", "v", "u", "u"]}
    encoding, matrix = learn("I(log10(`OS (days)`)**2 - 1) + `1` + I(Intercept != 'U')", table)
    assert_allclose(matrix + encoding.centre, [[-1, 3, 0], [0, 1, 1], [3, 2, 0], [0, 9, 0]])


@pytest.mark.parametrize(
    "formula",
    [
        "g * C(k) + scale(log(x)) + center(z)",
        "poly(x, 3) + poly(z, 2, raw=True)",
        "bs(x, df=5) + cr(z, df=3):C(k)",
        "bs(x, knots=[3, 6], degree=1) + cr(z, knots=[0])",
        "C(x > 5) + I(g == 'b') + I(scale(x) * scale(z))",
        "C(g, levels=['c', 'a', 'b'])",
    ],
)
def test_rows_are_encoded_alike_alone_and_after_saving(table, formula):
    encoding, matrix = learn(formula, table)
    restored = Encoding.from_dict(json.loads(json.dumps(encoding.to_dict(), allow_nan=False)))
    assert_allclose(apply(restored, table[::-1]), matrix[::-1], atol=1e-12)
    assert_allclose(apply(restored, table[7:8]), matrix[7:8], atol=1e-12)


def test_a_b_spline_is_level_beyond_the_data(table):
    encoding, matrix = learn("bs(x, df=4)", table)
    assert_allclose(apply(encoding, {"x": [1e3]})[0], matrix[table["x"].argmax()])


def test_a_stored_formula_passes_the_allow_list_again(table):
    stored = learn("x", table)[0].to_dict()
    with pytest.raises(ModelError, match="'open' is not allowed"):
        Encoding.from_dict(stored | {"formula": "open('x')"})
    with pytest.raises(ModelError, match="does not fit its formula"):
        apply(Encoding.from_dict(stored | {"formula": "scale(x)"}), table)


@pytest.mark.parametrize(("shift", "unit"), [(2020, 1), (1.7e9, 86_400), (1.7e18, 1e15), (0, 1e-9)])
def test_years_and_unix_times_give_the_tidy_matrix(table, shift, unit):
    tidy, expected = learn("x + poly(z, 3)", table)
    moved = table.assign(x=shift + unit * table["x"], z=shift + unit * table["z"])
    encoding, matrix = learn("x + poly(z, 3)", moved)
    assert_allclose(matrix / encoding.scale, expected / tidy.scale, atol=1e-8)
    assert len(learn("x * g + I(x**2)", moved)[0].terms) == 6


@pytest.mark.parametrize(
    ("formula", "extra", "message"),
    [
        ("x + w", lambda t: 0.1, "'w' has the same value in every row"),
        ("x + w", lambda t: "a", "'w' has one value only"),
        ("x + z + w", lambda t: 1990 + t.x / 365.25, "'w' .* collinear with 'x'\\."),
        ("x + z + w", lambda t: t.x - 2 * t.z, "'w' .* collinear with 'x', 'z'"),
        ("g + w", lambda t: t.g == "a", "'w' .* collinear with 'g"),
        ("w", lambda t: t.x.mask(t.index == 3), r"missing value in 1 row \(row 3\)"),
        ("scale(w)", lambda t: t.x.mask(t.index == 3), r"^Column 'w' has a missing value in 1 row"),
        ("w", lambda t: t.x.mask(t.index == 3, np.inf), "infinite"),
        ("log(w)", lambda t: t.index, r"log\(w\) is undefined .* \(row 0\)"),
        ("I(log(w) > 1)", lambda t: t.index - 0.5, r"undefined .* \(row 0\)"),
        ("w", lambda t: ["n/a", *t.x[1:].astype(str)], "missing value in 1 row"),
        ("w", lambda t: [".", *t.k[1:]], "missing value in 1 row"),
        ("w", lambda t: ["<5", *t.k[1:]], r"not a number .* '<5'.* C\(w\)"),
        ("w", lambda t: [f"${v:.2f}" for v in t.x], "not a number in 60 rows"),
        ("w", lambda t: [f"id{i}" for i in t.index], "60 categories in 60 rows"),
        ("w", lambda t: pd.to_datetime(t.index, unit="D"), "dates"),
        ("C(g, 'd')", lambda t: 0, "level 'd'.*'a', 'b', 'c'"),
        ("C(g, levels=['a', 'b'])", lambda t: 0, "List each once: 'a', 'b', 'c'"),
        ("cr(w, df=3)", lambda t: 1, "cannot be computed"),
    ],
)
def test_refusals(table, formula, extra, message):
    with pytest.raises(DataError, match=message):
        learn(formula, table.assign(w=extra))


@pytest.mark.parametrize(
    ("values", "terms"),
    [
        (["1", "2.5", "4"], ("w",)),
        (pd.array(["b", "a", "b"], "string"), ("w[T.b]",)),
        (["Tokyo", "tokyo ", "Osaka"], ("w[T.Tokyo]",)),
        (["<50", "50-60", "<50"], ("w[T.<50]",)),
        (["01", "10", "01"], ("w[T.10]",)),
        (pd.Categorical([1, 2, 1], [2, 1]), ("w[T.1]",)),
    ],
)
def test_what_is_a_category(values, terms):
    assert learn("w", {"w": values})[0].terms == terms


@pytest.mark.parametrize(
    ("fitted", "new"), [([True, False], ["TRUE", "false"]), (["TRUE", "FALSE"], [True, False])]
)
def test_booleans_and_their_text_are_interchangeable(fitted, new):
    assert apply(learn("w", {"w": fitted})[0], {"w": new}).tolist() == [[0.5], [-0.5]]


def test_an_unseen_category_lists_the_levels(table):
    with pytest.raises(DataError, match=r"\(row 1\): 'd'. The known levels are 'a', 'b', 'c'"):
        apply(learn("g", table)[0], {"g": ["A ", "d"]})


def test_more_covariates_than_rows_may_not_repeat_one_another():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 8)), columns=list("abcdefgh"))
    assert learn("+".join(wide), wide)[1].shape == (5, 8)
    with pytest.raises(DataError, match=r"'h' .* collinear with 'b'"):
        learn("+".join(wide), wide.assign(h=-2 * wide["b"]))


def test_design_limits(table, monkeypatch):
    many = {"a": np.arange(500) % 50, "b": np.arange(500) // 10}
    with pytest.raises(DataError, match=r"2,499 columns.*'C\(a\):C\(b\)'"):
        learn("C(a) * C(b)", many)
    monkeypatch.setattr(limits, "MAX_DESIGN_CELLS", 100)
    with pytest.raises(DataError, match="60 rows by 2 columns"):
        learn("g", table)


def test_the_union_drops_repeated_and_collinear_columns(table):
    encodings, designs = zip(learn("x + z", table), learn("I(2*x) + k + z", table), strict=True)
    union = Selection.union(encodings, designs)
    assert union.terms == ("x", "z", "k")
    kept = table[["x", "z", "k"]]
    assert_allclose(union.pick(designs), kept - kept.mean(), atol=1e-12)
