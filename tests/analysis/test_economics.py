"""Contrasts of lifetime value, values that are priors, and the cohort trace."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayes_surv as bs
from bayes_surv.analysis.information import information_criteria
from bayes_surv.spec.questions import ContrastQuestion
from tests.support import model, trial, with_draws

TABLE = trial(3, 20)
FOLLOW_UP = TABLE["death_time"].max()
# The hazards of relapse, of death before it and of death after it, in arm 0 and in arm 1.
RATES = np.array([[0.4, 0.1, 0.3], [0.2, 0.08, 0.27]])
UTILITY = {"event-free": bs.Prior("Beta", alpha=8, beta=2), "relapse": 0.5}


def fixed(kind, draws=None, table=TABLE, **options):
    """Return a fit of constant hazards. Only illness-death has the hazard after a relapse."""
    relapse, death = model("exponential", "arm").endpoints
    spec, names = {
        "one": (bs.Model(death, **options), [None, "death"]),
        "copula": (
            bs.Model(relapse, death, copula="independence", **options),
            ["relapse", "death"],
        ),
        "illness-death": (
            bs.IllnessDeath(relapse, death, after="arm", after_baseline="exponential", **options),
            ["relapse", "death_before", "death_after"],
        ),
    }[kind]
    values = {}
    for name, (control, treated) in zip(names, RATES.T, strict=False):
        if name:  # The baseline is that of the average subject, who is half treated.
            values[f"hazard_{name}"] = np.sqrt(control * treated)
            values[f"beta_{name}"] = np.log(treated / control)
    return with_draws(spec, table, draws, **values)


def in_states(kind, of_rate):
    """Return (arms, 2) for the living states, from a linear function of the curve exp(-rate t)."""
    a, b, c = RATES.T
    if kind == "one":
        return np.stack([of_rate(b), 0 * b], axis=-1)
    free = of_rate(a + b)
    after = of_rate(b) - free if kind == "copula" else a / (a + b - c) * (of_rate(c) - free)
    return np.stack([free, after], axis=-1)


def years(kind, horizon, discount=0.0):
    return in_states(kind, lambda rate: -np.expm1(-(rate + discount) * horizon) / (rate + discount))


@pytest.mark.parametrize("kind", ["one", "copula", "illness-death"])
def test_a_contrast_gives_the_gain_by_state_and_its_extrapolated_share(kind):
    value = {"event-free": 0.8} | ({} if kind == "one" else {"relapse": 0.5})
    terms = {"quantity": "lifetime_value", "value": value, "discount": 0.03}
    result = fixed(kind).contrast("arm", [0, 1], [2, 30], **terms)

    def worth(horizon):
        by_state = years(kind, horizon, 0.03) * [0.8, 0.5]
        both = np.column_stack([by_state.sum(axis=1), by_state])
        return both[:, :1] if kind == "one" else both

    early, late, within = (np.diff(worth(own), axis=0)[0] for own in (2, 30, FOLLOW_UP))
    table = result.table
    assert table["state"].tolist() == 2 * ["total", "event-free", "relapse"][: len(late)]
    assert table["mean"].tolist() == pytest.approx([*early, *late], abs=1e-6)
    assert table["at_reference"].tolist() == pytest.approx([*worth(2)[0], *worth(30)[0]])
    shares = [*0 * early, *1 - within / late]
    assert table["extrapolated_share"].tolist() == pytest.approx(shares, abs=1e-5)
    assert result.total["mean"].tolist() == pytest.approx([early[0], late[0]])
    assert result.draws.sel(value=1, time=30, state="total").item() == pytest.approx(late[0])


def test_every_sum_over_time_gives_its_share_past_the_follow_up():
    fit, new = fixed("one"), pd.DataFrame({"arm": [0, 1]})
    whole, within = years("one", 30)[:, 0], years("one", FOLLOW_UP)[:, 0]
    shares = 1 - within / whole
    assert fit.lifetime_value(new, 30).table["extrapolated_share"].tolist() == pytest.approx(shares)
    mean = fit.restricted_mean(new, [30, 1])
    assert mean.table["extrapolated_share"].tolist() == pytest.approx([shares[0], 0, shares[1], 0])
    assert mean.total["extrapolated_share"][0] == pytest.approx(1 - within.sum() / whole.sum())
    assert mean.draws["time"].to_numpy().tolist() == [30, 1]
    gain = fit.contrast("arm", [0, 1], 30, quantity="restricted_mean").table
    assert gain["extrapolated_share"].item() == pytest.approx(1 - np.ptp(within) / np.ptp(whole))
    # A constant hazard forgets the landmark, which only shortens what is left of the follow-up.
    later = fit.lifetime_value(new, 30, landmark=[1, FOLLOW_UP + 1]).table["extrapolated_share"]
    assert later.tolist() == pytest.approx([1 - years("one", FOLLOW_UP - 1)[0, 0] / whole[0], 1])


def test_aic_and_bic_are_those_of_the_greatest_likelihood():
    """Each arm's exponential rate is then its deaths over its time at risk."""
    deaths, exposure = TABLE.groupby("arm")[["death", "death_time"]].sum().to_numpy().T
    deviance = -2 * (deaths * np.log(deaths / exposure) - deaths).sum()
    expected = {"aic": deviance + 4, "bic": deviance + 2 * np.log(len(TABLE))}
    assert information_criteria(fixed("one").fitted) == pytest.approx(expected, abs=1e-4)
    flexible = with_draws(bs.Model(model("piecewise", "arm").endpoints[1]), TABLE)
    clustered = with_draws(model("exponential", "arm"), TABLE)
    for fit in (flexible, clustered):
        assert np.isnan(information_criteria(fit.fitted)["aic"])


@pytest.mark.parametrize("kind", ["one", "copula", "illness-death"])
def test_a_published_ratio_of_a_half_halves_the_pace_of_constant_hazards(kind):
    fit, new = fixed(kind), pd.DataFrame({"arm": [0, 1]})
    lived = fit.restricted_mean(new, 20, hazard_ratio=0.5)
    assert lived.table["mean"].tolist() == pytest.approx(2 * years(kind, 10).sum(axis=1), rel=1e-5)
    assert "A stated hazard ratio of 0.5 multiplies" in " ".join(lived.notes)
    gain = fit.contrast("hazard_ratio", [1, 0.5], 20, population=new, quantity="restricted_mean")
    expected = (2 * years(kind, 10) - years(kind, 20)).sum(axis=1).mean()
    assert gain.table["mean"].item() == pytest.approx(expected, rel=1e-5)
    trace = fit.cohort_trace("hazard_ratio", [1, 0.5], cycle=1, horizon=2).draws
    assert trace[0, 1, 2].to_numpy() == pytest.approx(trace[0, 0, 1].to_numpy(), rel=1e-5)


@settings(max_examples=10)
@given(st.sampled_from(["piecewise", "lognormal"]), st.sampled_from([None, "1"]), st.floats(0.1, 5))
def test_a_published_ratio_is_a_power_of_any_survival_curve(baseline, cure, ratio):
    relapse, death = model(baseline, "arm").endpoints
    fit = with_draws(bs.Model(relapse, death.replace(cure=cure)), TABLE, 3)
    plain = [fit.survival(TABLE[:2], [1, 9], name).draws for name in ("relapse", "death")]
    for name, expected in (("relapse", plain[0]), ("death", plain[1] ** ratio)):
        found = fit.survival(TABLE[:2], [1, 9], name, hazard_ratio={"death": ratio})
        assert found.draws.to_numpy() == pytest.approx(expected.to_numpy())


def test_a_published_ratio_has_its_uncertainty_and_may_wane():
    fit, new = fixed("one", 4000), pd.DataFrame({"arm": [0]})
    published = bs.Prior("LogNormal", mu=np.log(0.7), sigma=0.1)
    ratios = fit.hazard(new, 1, hazard_ratio=published).draws[:, 0, 0] / 0.1
    assert [np.log(ratios).mean(), np.log(ratios).std()] == pytest.approx([-0.357, 0.1], abs=0.005)
    ended = bs.Waning("hazard_ratio", to=1, start=2, stop=2)
    gain = fit.contrast("hazard_ratio", [1, published], 5, population=new, waning=ended, draws=40)
    expected = np.exp(-0.2 * ratios[::100] - 0.3) - np.exp(-0.5)
    assert gain.draws.to_numpy().ravel() == pytest.approx(expected.to_numpy())
    assert gain.table["value"].item() == "0.70 (0.58 to 0.85)"


@pytest.mark.parametrize(
    ("ratio", "message"),
    [
        (-0.3, "a number above 0"),
        (bs.Prior("Normal", mu=-0.3, sigma=0.1), "the ratio itself"),
        ({"deaht": 0.7}, "Did you mean 'death'"),
    ],
)
def test_a_published_ratio_that_is_none_is_refused(ratio, message):
    with pytest.raises(bs.ModelError, match=message):
        fixed("one").survival(TABLE[:1], 1, hazard_ratio=ratio)


@pytest.mark.parametrize("kind", ["copula", "illness-death"])
def test_values_step_with_time_and_with_age(kind):
    fit, new = fixed(kind, time_unit="years"), pd.DataFrame({"arm": [0, 1], "old": [58, 66.5]})
    by_age = bs.ValueTable({0: 9, 50: 1, 60: 0.9, 70: 0.7}, age="old", factor=0.8)
    value = {"event-free": by_age, "relapse": bs.ValueTable({0: 5, 3: 2})}

    def between(start, stop, arm, state):
        return (years(kind, stop, 0.03) - years(kind, start, 0.03))[arm, state]

    free = [
        between(0, 2, 0, 0) + 0.9 * between(2, 12, 0, 0) + 0.7 * between(12, 20, 0, 0),
        0.9 * between(0, 3.5, 1, 0) + 0.7 * between(3.5, 20, 1, 0),
    ]
    expected = [0.8 * free[a] + 5 * between(0, 3, a, 1) + 2 * between(3, 20, a, 1) for a in (0, 1)]
    found = fit.lifetime_value(new, 20, value, 0.03).table["mean"]
    assert found.tolist() == pytest.approx(expected, rel=1e-5)
    with pytest.raises(bs.DataError, match="an age under 60"):
        fit.lifetime_value(new, 20, bs.ValueTable({60: 1}, age="old"))
    with pytest.raises(bs.ModelError, match="start at 0"):
        bs.ValueTable({60: 1})


def test_a_file_states_a_published_ratio_and_a_table_of_values():
    prior = {"kind": "LogNormal", "mu": -0.3, "sigma": 0.1}
    keys = {"covariate": "hazard_ratio", "values": [1, prior], "hazard_ratio": {"death": prior}}
    steps = {"values": {"60": 1, "70.5": 0.9}, "age": "old", "factor": prior}
    asked = ContrastQuestion.of(keys | {"value": {"event-free": steps}}).replace(level=0.9)
    expected = bs.Prior("LogNormal", mu=-0.3, sigma=0.1)
    assert (asked.values, asked.hazard_ratio) == ([1, expected], {"death": expected})
    assert asked.value["event-free"] == bs.ValueTable(
        {60: 1, 70.5: 0.9}, age="old", factor=expected
    )
    assert "old" in asked.columns


@pytest.mark.parametrize(
    ("terms", "unit"),
    [({}, "years"), ({"value": 0.8}, "weighted years"), ({"value_unit": "QALYs"}, "QALYs")],
)
def test_a_stated_population_is_shown_and_its_gain_has_a_unit(terms, unit, tmp_path):
    fit = fixed("one", 40, time_unit="months")

    def page(population):
        asked = {"quantity": "lifetime_value", "per": "year", "population": population, **terms}
        gain = fit.contrast("arm", [0, 1], 120, **asked)
        path = fit.report(tmp_path / "page.html", predictions=gain, checks=False)
        return " ".join(path.read_text().split())

    stated = page(pd.DataFrame({"arm": [0]}))
    assert "Over 10 years (120 months)" in stated
    assert re.search(rf"a difference of \S+ {unit}\b", stated)
    assert terms or "Not shown: with under 5 rows" in page(TABLE[:1])


def test_a_prior_gives_one_value_a_draw_for_all_rows_and_arms():
    fit, new = fixed("copula", 600), pd.DataFrame({"arm": [0, 1]})
    free, after = years("copula", 10).T

    def utilities(rows, draws):
        worth = fit.lifetime_value(new.iloc[rows], 10, UTILITY, draws=draws).draws
        return (worth - 0.5 * after[rows]) / free[rows]

    drawn = utilities([0, 1], 600)
    np.testing.assert_allclose(drawn[:, 0], drawn[:, 1], rtol=1e-3)
    assert stats.kstest(drawn[:, 0], stats.beta(8, 2).cdf).pvalue > 0.01
    few = utilities([1], 7)
    np.testing.assert_allclose(few[:, 0], drawn.sel(draw=few["draw"])[:, 0], rtol=1e-3)

    gain = fit.contrast("arm", [0, 1], 10, quantity="lifetime_value", value=UTILITY, draws=600)
    expected = drawn[:, 0].to_numpy() * np.diff(free) + 0.5 * np.diff(after)
    np.testing.assert_allclose(gain.draws.sel(state="total").squeeze(), expected, atol=1e-3)
    assert gain.total["p_above_0"].item() == (expected > 0).mean()
    assert "drawn from Beta(alpha=8, beta=2) (event-free)" in " ".join(gain.notes)


def test_priors_of_other_states_or_other_kinds_are_independent():
    fit = fixed("copula", 400)

    def drawn(free, after):
        value = {"event-free": free, "relapse": after}
        gain = fit.contrast("arm", [0, 1], 10, quantity="lifetime_value", value=value)
        return gain.draws.squeeze().to_numpy()[:, 1:]

    utility, cost = UTILITY["event-free"], bs.Prior("Gamma", alpha=4, beta=1)
    columns = np.column_stack([drawn(utility, utility), drawn(cost, 1)[:, 0]])
    assert abs(np.corrcoef(columns.T) - np.eye(3)).max() < 0.2


def test_a_value_may_be_the_column_that_is_set():
    gain = fixed("one").contrast("arm", [0, 1], 10, quantity="lifetime_value", value="arm")
    assert gain.table["mean"].item() == pytest.approx(years("one", 10)[1, 0])


def test_per_is_the_period_of_both_value_and_discount():
    fit = fixed("one", time_unit="months")
    result = fit.lifetime_value(pd.DataFrame({"arm": [0]}), 24, 0.8, np.log(1.035), per="year")
    expected = 0.8 / 12 * years("one", 24, np.log(1.035) / 12)[0, 0]
    assert result.table["mean"].item() == pytest.approx(expected)
    assert "0.8 per year, discounted at 0.0344 per year (3.5% a year)" in " ".join(result.notes)


@pytest.mark.parametrize("kind", ["one", "copula", "illness-death"])
def test_a_trace_has_each_arms_occupancy_by_cycle(kind):
    trace = fixed(kind, 2).cohort_trace("arm", [0, 1], cycle=0.05, horizon=7)
    table = trace.table
    assert list(table) == ["draw", "arm", "cycle", "time", "state", "occupancy"]
    assert table["time"].max() == pytest.approx(7)
    for cycle in (0, 3, 140):
        living = in_states(kind, lambda rate: np.exp(-rate * 0.05 * cycle))  # noqa: B023
        expected = np.column_stack([living[:, : 1 if kind == "one" else 2], 1 - living.sum(axis=1)])
        found = table.query("draw == 1 and cycle == @cycle")["occupancy"]
        np.testing.assert_allclose(found, expected.ravel(), atol=1e-6)
        found = trace.wide.query("draw == 0 and cycle == @cycle").iloc[:, 4:]
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_trace_without_arms_takes_the_population_as_it_is():
    rows = pd.DataFrame({"arm": [0, 1, 1]})
    trace = fixed("one", time_unit="months").cohort_trace(cycle="year", horizon=13, population=rows)
    alive = trace.summary.query("state == 'event-free'")
    assert alive["time"].tolist() == [0, 12, 24]
    expected = np.exp(-np.outer([0, 12, 24], RATES[:, 1])) @ [1 / 3, 2 / 3]
    assert alive["mean"].tolist() == pytest.approx(expected)
    assert len(trace.plot()) == 2


@pytest.fixture(scope="module")
def scattered():
    return with_draws(model(formula="arm"), TABLE, 5)


@settings(max_examples=10)
@given(st.floats(0.05, 3), st.integers(1, 30))
def test_the_states_of_a_trace_sum_to_one_and_the_dead_stay_dead(scattered, cycle, cycles):
    trace = scattered.cohort_trace("arm", [1], cycle=cycle, horizon=cycle * cycles).draws
    assert trace.sizes["cycle"] == cycles + 1
    np.testing.assert_allclose(trace.sum("state"), 1)
    assert trace.min() >= 0
    assert trace.sel(state="death").diff("cycle").min() >= 0


def test_a_written_trace_keeps_text_as_text(tmp_path):
    table = TABLE.assign(arm=np.where(TABLE["arm"], "=1+1", "usual"))
    trace = fixed("one", table=table).cohort_trace("arm", ["usual", "=1+1"], cycle=1, horizon=2)
    trace.to_csv(tmp_path / "a.csv")
    trace.to_parquet(tmp_path / "a.parquet")
    assert set(pd.read_csv(tmp_path / "a.csv")["arm"]) == {"usual", "'=1+1"}
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "a.parquet"), trace.table)


def valued(fit, **terms):
    return fit.contrast("arm", [0, 1], 1, quantity="lifetime_value", **terms)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.contrast("arm", [0, 1], 1, discount=0.03), "It is for quantity="),
        (lambda f: valued(f, endpoint="death"), "`endpoint` does not apply"),
        (lambda f: valued(f, value={"eventfree": 1}), "Did you mean 'event-free'"),
        (lambda f: valued(f, value=bs.Prior("Normal", mu=[1, 2])), "cannot hold a list"),
        (lambda f: valued(f, value=bs.Prior("Beta", alpha=-1, beta=1)), "no distribution"),
        (lambda f: valued(f, discount=-1), "discount must be"),
        (lambda f: valued(f, per="year"), "time_unit"),
        (lambda f: f.cohort_trace("arm", [0, 1], cycle=1e-6, horizon=1), "must hold 1 to 20,000"),
        (lambda f: f.cohort_trace("arm", [0, 1], cycle=2, horizon=1), "must hold 1 to"),
        (lambda f: f.cohort_trace("arm", range(99), cycle=1, horizon=2e4), "limit is 20,000,000"),
        (lambda f: f.cohort_trace("arm", [0, 0], cycle=1, horizon=1), "twice"),
        (lambda f: f.cohort_trace("arm", cycle=1, horizon=1), "or neither"),
    ],
)
def test_mistakes_are_refused(scattered, call, message):
    with pytest.raises(bs.ModelError, match=message):
        call(scattered)


def test_a_negative_cost_is_no_time():
    fit, row = fixed("one", time_unit="years"), pd.DataFrame({"arm": [0]})
    for cost in (-500, bs.ValueTable({0: -500, 1: 0})):
        assert fit.lifetime_value(row, 5, value=cost).unit is None


def test_stated_ratios_are_numbers_that_differ():
    with pytest.raises(bs.ModelError, match="must be a number"):
        fixed("one").contrast("hazard_ratio", [None, 0.5], [2])
    with pytest.raises(bs.ModelError, match="a value twice"):
        fixed("one").cohort_trace(cycle=1, horizon=2, covariate="hazard_ratio", values=[1, 1.0])
