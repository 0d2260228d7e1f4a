"""Formulas with effects that change with time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.spec.formula import parse_formula, write_formula
from tests.support import model, trial, with_draws

TABLE = trial().assign(site=lambda t: np.array(list("abc"))[t.index % 3])
TERMS = [
    "arm",
    "log(`my age` + 9)",
    "`a b`",
    "C(site, 'b')",
    "arm:age",
    "{age * 2}",
    "ns(age, df=2)",
]


@given(st.permutations(TERMS), st.lists(st.booleans(), min_size=7, max_size=7))
def test_tve_marks_its_own_terms_in_any_order(terms, inside):
    text = " + ".join(f"tve({t})" if own else t for t, own in zip(terms, inside, strict=True))
    formula = parse_formula(text)
    marked = (parse_formula(t).terms[0] for t, own in zip(terms, inside, strict=True) if own)
    assert formula.varying == set(map(frozenset, marked))
    assert formula.terms == parse_formula(" + ".join(terms)).terms
    again = parse_formula(write_formula(formula))
    assert vars(again) == vars(formula)


@pytest.mark.parametrize(
    ("formula", "varying"),
    [
        ("age + tve(site) + arm", ("site[T.b]", "site[T.c]")),
        ("arm + tve(arm)", ("arm",)),
        ("tve(arm * age) - arm:age", ("arm", "age")),
        ("arm * age + tve(age:arm)", ("arm:age",)),
    ],
)
def test_the_columns_that_vary(formula, varying):
    assert prepare(model(formula=formula), TABLE).resolved.labels["varying_death"] == varying


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("tve(arm):age", "whole terms"),
        ("tve(arm, df=3)", "tve_cuts"),
        ("tve(tve(arm))", "takes terms"),
        ("tve()", "takes terms"),
        ("log(tve(age))", "not allowed"),
        ("tve(__import__('os'))", "not allowed"),
        ("tt(age)", r"tve\(x\)"),
    ],
)
def test_what_is_refused(formula, message):
    with pytest.raises(bs.ModelError, match=message):
        model(formula=formula)


def test_the_dependence_has_no_time():
    with pytest.raises(bs.ModelError, match="no time"):
        model(dependence="tve(arm)")


def test_beta_is_the_average_over_the_events():
    fit = with_draws(model(formula="tve(arm) + age"), TABLE, draws=5)
    events = TABLE.loc[TABLE["death"] == 1, "death_time"]
    by_event = np.log(fit.hazard_ratio("arm", [0, 1], events.tolist()).draws.to_numpy())
    beta = fit.idata.posterior["beta_death"].sel(term_death="arm").to_numpy().ravel()
    assert by_event.std(axis=-1).min() > 1e-3
    assert by_event.mean(axis=-1).ravel() == pytest.approx(beta, abs=1e-4)


def test_a_summary_shows_a_spline_by_its_hazard_ratios():
    """A raw polynomial's ratios can be worked out by hand."""
    table = TABLE.assign(age=np.arange(240) % 100 + 1)
    spec = model(formula="poly(age, 2, raw=True)", dependence="1")
    summary = with_draws(spec, table, beta_death=[0.02, -0.0003]).summary()
    ours = summary.loc[summary["endpoint"] == "death"].set_index("term")["mean"]
    ages = np.array([8, 20, 70, 88])
    assert ours.index.tolist() == [f"age {age} against 40" for age in ages]
    assert ours.tolist() == pytest.approx(0.02 * (ages - 40) - 0.0003 * (ages**2 - 40**2))
