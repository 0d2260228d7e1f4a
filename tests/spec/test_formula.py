import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_surv.core.errors import ModelError
from bayes_surv.spec.formula import check_meaning, parse_formula


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("1", []),
        ("~ b + a", ["b", "a"]),
        ("0 + g", ["g"]),
        ("strata + `factor (V)`", ["strata", "factor (V)"]),
        ("a * b + c - 1", ["a", "b", "c", "a:b"]),
        ("(a + b + c)**2 - a:c", ["a", "b", "c", "a:b", "b:c"]),
        ("a / b", ["a", "a:b"]),
        ("t.event + `OS (days)` + 생존기간", ["t.event", "OS (days)", "생존기간"]),
        ("np.log(x + 1) + I(x**2) + I(x**(1/3))", ["np.log(x + 1)", "I(x**2)", "I(x**(1/3))"]),
        ("C(g, Treatment('b')):bs(x, df=4)", ["C(g, Treatment('b')):bs(x, df=4)"]),
    ],
)
def test_terms(text, terms):
    assert [":".join(term) for term in parse_formula(text).terms] == terms


def test_columns_inside_calls():
    formula = parse_formula("log(`OS (days)` / `t.event`) + scale(나이) + I(arm == 'a`b`')")
    assert formula.columns == ("OS (days)", "t.event", "나이", "arm")


@pytest.mark.parametrize(
    "text",
    [
        "__import__('pathlib').Path('marker').touch()",
        "I(__import__('pathlib').Path('marker').touch())",
        "open('marker', 'w')",
        "{open('marker', 'w')}",
        "C(x, open('marker', 'w'))",
        "C(x, levels=[open('marker', 'w')])",
        "C(x, Treatment(open('marker', 'w')))",
        "I(f\"{open('marker', 'w')}\")",
        "np.save('marker', x)",
        "np.log(x, out=y)",
        "x.tofile('marker')",
        "x.__class__",
        "I(x.real)",
        "x[0]",
        "I((lambda: x)())",
        "I([y for y in x])",
        "I((y := x))",
        "log(*x)",
        "scale(x, **y)",
        "scale(x, _state=1)",
        "Q('x')",
        "lag(x)",
    ],
)
def test_code_is_refused_and_does_not_run(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError):
        parse_formula(text)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ x", "only the covariates"),
        ("Surv(t.event, d) ~ x", "has no response"),
        ("x + 1|site", "in brackets"),
        ("x + cluster(site)", "model's `cluster=`"),
        ("x + frailty.gamma(site)", "model's `cluster=`"),
        ("x + survival::strata(g)", "endpoint's `strata=`"),
        ("factor(g)", r"C\(g\)"),
        ("x:as.factor(g)", r"C\(g\)"),
        ("rcs(x, 4)", r"ns\(x"),
        ("OS (days)", "backticks"),
        ("log(t.event)", "backticks"),
        ("lgo(x)", "Did you mean 'log'"),
        ("log(poly(x, 2))", "inside another call"),
        ("I(x**9**9)", "plain number"),
        ("I(x**99)", "between -10 and 10"),
        ("poly(x, 1000)", "from 1 to 10"),
        ("bs(x, df=1000000)", "from 1 to 50"),
        pytest.param("x" * 20_001, "limit is 20,000", id="long"),
        ("(" * 11 + "x" + ")" * 11, "nests"),
        ("log(" * 11 + "x" + ")" * 11, "nests"),
        pytest.param("I(" + "-" * 5000 + "x)", "nests|not a valid", id="deep"),
        ("*".join("abcdefghijklmnopqrstuvwxyz"), "more than 2,000 terms"),
        ("(a + b + c + d + e)**8", "more than 2,000 terms"),
        ("(a + b)**50", "order from 1 to 8"),
        (":".join("abcdefghi"), "at most 8 factors"),
        (None, "is text"),
    ],
)
def test_refusals_say_why(text, message):
    with pytest.raises(ModelError, match=message):
        parse_formula(text)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("I(nodes > 4 & male)", "write I((nodes > 4) & male)."),
        ("I((male) | `t.n` == 0)", "write I(male | (`t.n` == 0))."),
        ("a + I(a > 1 & b < 2 | c)", "write I((a > 1) & (b < 2) | c)."),
        ("I(arm == 'a&b' & male)", "write I((arm == 'a&b') & male)."),
        ("male + age-group", "removes 'group', which is not among the terms before it. Put a"),
        ("a + b - a:b", "removes 'a:b'"),
        ("a * b - (a:b + typo)", "removes 'typo'"),
        ("- a + a", "removes 'a'"),
    ],
)
def test_formulas_that_would_be_misread(text, advice):
    with pytest.raises(ModelError, match=re.escape(advice)):
        check_meaning(text)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        *(("I((a > 4) & b | c)", 1), ("I((a & b) > 0)", 1), ("I(a - b)", 1), ("`a-b` - 1", 1)),
        ("0 + a + b - b", 1),
        *(("0 + a", 1), ("-1 + a", 1), ("a * b - b:a", 2), ("(a + b + c)**2 - a:c - 1", 5)),
    ],
)
def test_brackets_and_removals_that_are_meant(text, count):
    check_meaning(text)
    assert len(parse_formula(text).terms) == count


PIECES = [*"ab+-*/:^()[]{}`'\"~|.,=0129 %\\\n\0", "**", "log(", "C(", "I(", "bs(", "df=", "%in%"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join) | st.text(max_size=12))
def test_any_text_gives_a_formula_or_a_model_error(text):
    try:
        formula = parse_formula(text)
        check_meaning(text)
    except ModelError as error:
        assert "formula" in str(error)
    else:
        assert {label for term in formula.terms for label in term} == set(formula.factors)
