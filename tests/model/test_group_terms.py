"""Terms such as (1 | region/site): their spelling, their density, and the sampler's coordinates."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.targets import compile_target
from bayes_surv.model.event_counts import EventCounts, Tier
from bayes_surv.model.likelihood import log_likelihood
from bayes_surv.model.tiers import _by_outer
from bayes_surv.spec.formula import parse_formula, write_formula
from tests.support import joint, z_scores
from validation.groups import grouped_subjects


def death(formula, **options):
    endpoint = bs.Endpoint("death", "t2", "d2", formula=formula, baseline="exponential")
    return bs.Model(endpoint, **options)


@pytest.fixture(scope="module")
def table():
    truth = {"hazard_relapse": 0.3, "hazard_death": 0.2, "tau": 0.3}
    model = joint(("t1", "d1"), ("t2", "d2"), "1", "exponential")
    return bs.simulate(model, grouped_subjects(3, 4, 10, seed=0), truth, censoring=4, seed=0)


@pytest.mark.parametrize(
    ("text", "groupings"),
    [
        ("(1 | site)", [("site",)]),
        ("arm + (1|region/site)", [("region",), ("region", "site")]),
        ("(1 | b) + arm + (1 | a)", [("b",), ("a",)]),
        ("(1 | a) + (1 | a:b) + (1 | a/b)", [("a",), ("a", "b")]),
        ("(1 | a/b/`c d`) + (arm | trial)", [("a",), ("a", "b"), ("a", "b", "c d")]),
    ],
)
def test_groupings_come_in_the_formulas_order_and_can_be_written_back(text, groupings):
    formula = parse_formula(text)
    assert list(formula.groupings) == groupings
    assert parse_formula(write_formula(formula)).groupings == formula.groupings
    assert formula.columns == ("arm",) * ("arm" in text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "(1 | a + b)"}, "Crossed groups each have a term"),
        ({"formula": "(1 | a/)"}, "After a bar come columns"),
        ({"formula": "(1 | log(a))"}, "After a bar come columns"),
        ({"formula": "arm * (1 | a)"}, "added in brackets"),
        ({"formula": "(arm | a/b)"}, "varies by one column"),
        ({"cure": "(1 | a)"}, "plain terms only"),
    ],
)
def test_a_misspelt_term_is_refused_with_the_way_to_write_it(options, message):
    with pytest.raises(bs.ModelError, match=message):
        bs.Endpoint("death", "t", "d", **options)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (death("(1 | site)", cluster="site"), "the same groups as the clusters"),
        (death("(1 | site) + (1 | region:site)"), "the same groups as site"),
        (death("(1 | one)"), "one group only"),
        (death("(1 | blank)"), "a missing value"),
        (death("(1 | absent)"), "absent"),
    ],
)
def test_groups_whose_spread_cannot_be_told_are_refused(table, model, message):
    with pytest.raises(bs.DataError, match=message):
        prepare(model, table.assign(one="a", blank=table["site"].mask(table.index == 3)))


def test_one_label_in_two_regions_is_two_sites(table):
    numbered = table.assign(site=table.groupby("region")["site"].rank(method="dense").astype(int))
    labels = prepare(death("(1 | region/site)"), numbered).resolved.labels
    assert labels["grouping_death"] == ("region", "region:site")
    assert labels["level_group2_death"][3:5] == ("R0:4", "R1:1")


def test_the_likelihood_is_the_exponential_one_by_hand(table):
    made = prepare(death("(1 | region/site) + (1 | surgeon)"), table)
    rng = np.random.default_rng(0)
    values, log_rate = {"hazard_death": np.array(0.2)}, np.log(0.2)
    rows = table["region"], table["region"] + ":" + table["site"], table["surgeon"]
    for j, of_rows in enumerate(rows, 1):
        labels = made.resolved.labels[f"level_group{j}_death"]
        values[f"group{j}_death"] = rng.normal(size=len(labels))
        log_rate += of_rows.map(pd.Series(values[f"group{j}_death"], labels))
    expected = table["d2"] * log_rate - np.exp(log_rate) * table["t2"]
    assert np.allclose(log_likelihood(made.resolved.model, values, made.subjects), expected)


LAYOUTS = {
    "nested and crossed": ("(1 | region/site) + (1 | surgeon)", None),
    "within the clusters": ("(1 | site)", "region"),
    "around the clusters": ("(1 | region)", "site"),
    "the clusters themselves": ("(1 | site)", "site"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_sampled_density_is_the_textbook_one_times_the_jacobian(table, layout):
    formula, cluster = LAYOUTS[layout]
    model = joint(("t1", "d1"), ("t2", "d2"), formula, "exponential", cluster=cluster, tau=0.3)
    made = prepare(model, table)
    resolved, counts = made.resolved, EventCounts.of(made.resolved, made.subjects)
    target = compile_target(resolved, made.subjects, counts, "auto")

    def textbook(x):
        values = Coordinates(resolved, counts, x).with_fixed
        total = log_likelihood(resolved.model, values, made.subjects).sum()
        for name, rate in zip(("relapse", "death"), resolved.crude_rates, strict=True):
            total += stats.lognorm.logpdf(values[f"hazard_{name}"], 2, scale=rate)
            for j, sd in enumerate(values[f"group_sd_{name}"], 1):
                total += stats.halfnorm.logpdf(sd)
                total += stats.norm.logpdf(values[f"group{j}_{name}"], 0, sd).sum()
        if cluster:
            eta = values["eta"]
            total += stats.gamma.logpdf(eta, 0.5, scale=2) + stats.norm.logpdf(values["alpha"], 1)
            total += stats.gamma.logpdf(values["frailty"], 1 / eta, scale=eta).sum()
        ends = [Coordinates(resolved, counts, x + way * np.eye(len(x))) for way in (1e-5, -1e-5)]
        above, below = (np.column_stack([end.values[name] for name in end.slots]) for end in ends)
        return total + np.linalg.slogdet((above - below) / 2e-5)[1]

    one, other = np.random.default_rng(1).normal(0, 0.7, (2, target.size))
    (at_one, gradient), (at_other, _) = target.log_density(one), target.log_density(other)
    assert at_one - at_other == pytest.approx(textbook(one) - textbook(other), abs=1e-5)
    rise = textbook(one + 1e-4 * other) - textbook(one - 1e-4 * other)
    assert gradient @ other == pytest.approx(rise / 2e-4, abs=1e-3)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=60))
def test_evidence_adds_up_in_the_outer_groups_however_uneven(within):
    values = np.random.default_rng(0).normal(size=(2, len(within)))
    outer = Tier(0, 0, np.zeros(7), np.zeros(7))
    inner = Tier(0, 1, values[0], values[0], outer, np.array(within))
    expected = [np.bincount(within, row, 7) for row in values]
    assert np.allclose(_by_outer(np, values, inner), expected)


def test_a_simulation_has_the_stated_spread_between_groups():
    subjects = grouped_subjects(60, 5, 400, seed=1)
    truth = {"hazard_death": 1.0, "group_sd_death": {"region": 0.6, "region:site": 0.3}}
    table = bs.simulate(death("(1 | region/site)"), subjects, truth, seed=1)
    log_rates = -np.log(table.groupby(["region", "site"])["t2"].mean())
    by_region = log_rates.groupby("region")
    assert np.sqrt(by_region.var().mean()) == pytest.approx(0.3, abs=0.04)
    assert by_region.mean().std() == pytest.approx(np.hypot(0.6, 0.3 / 5**0.5), abs=0.15)


@pytest.mark.long
@pytest.mark.parametrize(
    ("sizes", "sds", "cluster"),
    [
        ((8, 6, 40), [0.0, 0.0], None),
        ((6, 20, 300), [0.3, 0.2], None),
        ((40, 50, 2), [0.3, 0.6], None),
    ],
)
def test_the_first_attempt_converges_from_no_spread_to_thousands_of_groups(sizes, sds, cluster):
    model = death("arm + (1 | region/site)", cluster=cluster)
    truth = {"hazard_death": 0.3, "beta_death": -0.4, "group_sd_death": sds}
    table = bs.simulate(model, grouped_subjects(*sizes, seed=2), truth, censoring=4, seed=2)
    fit = bs.fit(model, table, seed=1, progress=False)
    assert fit.diagnostics().passed
    assert abs(z_scores(fit, truth)).max() < 4
