"""The checks where covariates change, and where rows are counts."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.analysis.checks import check as check_module
from bayes_surv.analysis.checks.bands import settled
from bayes_surv.analysis.checks.counted import CountedReplicates
from bayes_surv.analysis.checks.groups import groupings
from bayes_surv.analysis.checks.proportional_hazards import TrendCollector
from bayes_surv.analysis.checks.replicates import replicator
from bayes_surv.data.prepare import prepare, resolve_on_covariates
from tests.support import with_draws
from validation import price_rise

MONTHS = {"time_grid": 1, "grid_reading": "end"}


@pytest.fixture(autouse=True)
def no_lone_fits(monkeypatch):
    """These fits are never sampled, and neither need their endpoints be."""
    monkeypatch.setattr("bayes_surv.analysis.checks.agreement.lone_jobs", lambda *_: {})


def at(spec, planned, table, truth):
    """Return the fit whose one draw is the `truth`, which holds at the `planned` rows' means."""
    before = resolve_on_covariates(spec, planned).encodings
    after = prepare(spec, table).resolved.encodings
    values = dict(truth)
    for hazard, old, new in zip(spec.hazards, before, after, strict=True):
        moved = (new.centre - old.centre) @ truth[f"beta_{hazard.name}"]
        values[f"hazard_{hazard.name}"] *= np.exp(moved)
    return with_draws(spec, table, **values)


def subscribers(spec, count, **changed):
    planned = price_rise.planned(count, 0)[0]
    table = price_rise.simulated(spec, count, 0)
    return at(spec, planned, table, price_rise.truth(spec) | changed)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        pytest.param("one", {}, marks=pytest.mark.long),
        ("one", MONTHS),
        ("semi-competing", MONTHS),
        ("illness-death", {}),
        pytest.param("semi-competing", {}, marks=pytest.mark.long),
        pytest.param("illness-death", MONTHS, marks=pytest.mark.long),
        pytest.param("competing", MONTHS, marks=pytest.mark.long),
    ],
)
def test_a_price_rise_after_a_subjects_event_biases_no_replicate(kind, options):
    check = subscribers(price_rise.model(kind, **options), 600).check("price", replicates=200)
    assert check.passed and "really at risk" in repr(check)


def test_a_missed_price_effect_fails_and_its_remedies_run():
    rows = price_rise.simulated(price_rise.model(), 1000, 0)
    spec = price_rise.model(formula="plan + usage", baseline="exponential")
    fit = with_draws(spec, rows, hazard_churn=0.07, beta_churn=[0.5, -0.6])
    check = fit.check("price", replicates=200)
    assert any("for price 1" in own and "price as a covariate" in own for own in check.failures)
    for remedy in check.remedies:
        prepare(eval(remedy.code, {"bs": bs}), rows)


@pytest.mark.parametrize("options", [{}, MONTHS])
def test_a_subject_is_in_each_group_only_while_its_value_holds(options):
    fit = subscribers(price_rise.model(**options), 600)
    curves = fit.check("price", replicates=200).curves.query("by == 'price'")
    for price, rows in fit.data.groupby("price"):
        own = curves[curves["group"].astype(float) == price]
        expected = bs.kaplan_meier(rows["churn_time"], rows["churn"], entry=rows["start"])
        since = own["since"].iloc[0] * (1 + 1e-9)
        survival = expected.at([since, *own["time"]])["survival"].to_numpy()
        assert own["observed"].to_numpy() == pytest.approx(survival[1:] / survival[0])


def test_a_trend_by_hand_takes_the_value_at_each_event():
    """The first event has x = 0 and the second x = 1, though every subject starts with 0."""
    rows = pd.DataFrame(
        [[1, 0, 1.1, 0, 1], [2, 0, 1.7, 0, 0], [2, 1.7, 2.3, 1, 1], [3, 0, 3.37, 0, 0]],
        columns=["id", "start", "churn_time", "x", "churn"],
    )
    made = prepare(price_rise.model(formula="x", baseline="exponential"), rows)
    observed = replicator(made.resolved, made.subjects, {}, np.random.default_rng(0)).observed
    drift = TrendCollector(made.resolved, made.subjects.covariates, 0, observed)
    # In the second bin, 2 are at risk and the one with x = 1 enters and leaves: its mean is 0.
    # The events' ranks are -1/4 and 1/4, and the SD of x over the four stays is sqrt(3) / 4.
    assert drift.trends[0].item() == pytest.approx(12 * (0 * -0.25 + 1 * 0.25) / 2 / (3**0.5 / 4))


def test_an_effect_of_a_changing_covariate_that_drifts_is_found():
    """Usage protects only after the sixth month, which its first value cannot show."""
    planned, followed = price_rise.planned(1500, 0)
    planned["late"] = planned["usage"] * (planned["start"] >= 6)
    true = price_rise.model(formula="late", baseline="exponential")
    truth = {"hazard_churn": 0.06, "beta_churn": -0.8}
    rows = bs.simulate(true, planned, truth, censoring=followed, seed=0)
    spec = price_rise.model(formula="usage", baseline="exponential")
    check = with_draws(spec, rows, hazard_churn=0.07, beta_churn=-0.4).check(replicates=200)
    assert "The hazard ratio of usage for churn falls over time" in " ".join(check.failures)


def test_by_takes_a_series_of_the_rows_or_of_the_subjects():
    fit = subscribers(price_rise.model(), 100)
    rows = fit.data
    expected = rows.groupby("id")["plan"].first()
    for by in (rows["plan"][::-1], rows["plan"].to_numpy(), expected[::-1]):
        grouping = groupings(fit.fitted, by)[-1]
        assert grouping.stays is None and grouping.group.tolist() == expected.tolist()
    assert groupings(fit.fitted, rows["price"] > 0)[-1].stays is not None


def cohorts(kind, count, **changed):
    """Return the fit at the truth to the counts of `count` customers, and those one by one."""
    rng = np.random.default_rng(0)
    single = price_rise.model(kind, "plan", **MONTHS).replace(subject=None, start=None)
    planned = pd.DataFrame({"plan": rng.integers(0, 2, count), "months": rng.integers(1, 9, count)})
    truth = price_rise.truth(single) | {f"beta_{own.name}": [0.5] for own in single.hazards}
    table = bs.simulate(single, planned, truth, censoring="months", seed=0)
    counts = table.value_counts().rename("n").reset_index()
    truth |= changed
    return at(single.replace(weights="n"), planned, counts, truth), at(
        single, planned, table, truth
    )


@pytest.mark.parametrize(
    "kind",
    [
        "semi-competing",
        *(
            pytest.param(own, marks=pytest.mark.long)
            for own in ("one", "illness-death", "competing")
        ),
    ],
)
def test_counts_give_the_bands_of_their_single_subjects(kind):
    counted, single = cohorts(kind, 4000)
    fitted = counted.fitted
    rng = np.random.default_rng(0)
    assert isinstance(replicator(fitted.resolved, fitted.data.fitted, None, rng), CountedReplicates)
    checks = [own.check(own.data["plan"][::-1], replicates=200) for own in (counted, single)]
    ours, theirs = (own.curves for own in checks)
    assert checks[0].passed
    assert ours["observed"].to_numpy() == pytest.approx(theirs["observed"].to_numpy())
    width = theirs["upper"] - theirs["lower"]
    assert (abs(ours["predicted"] - theirs["predicted"]) < 0.15 * width).all()
    assert ((ours["upper"] - ours["lower"]) / width).median() == pytest.approx(1, abs=0.15)


def test_counts_fail_a_wrong_baseline():
    check = cohorts("one", 4000, shape_churn=0.8)[0].check(replicates=200)
    assert "Try the default baseline" in check.failures[0]


def test_counted_replicates_follow_a_price_rise():
    """Two cohorts of 100,000 lose a tenth a month, and a fifth once the price has risen."""
    rows = []
    for rise in (1, 2):
        left = 100_000
        for month in (1, 2, 3, 4):
            leaving = left if month == 4 else left // (5 if month > rise else 10)
            left -= leaving
            own = {"id": f"{rise} {month}", "n": leaving}
            stop, churn = min(month, 3), int(month < 4)
            later = stop > rise
            rows.append(own | {"start": 0, "churn_time": min(stop, rise), "price": 0})
            rows[-1]["churn"] = 0 if later else churn
            if later:
                rows.append(own | {"start": rise, "churn_time": stop, "price": 1, "churn": churn})
    table = pd.DataFrame(rows)
    spec = price_rise.model("one", "price", "exponential", weights="n", **MONTHS)
    beta = np.log(np.log(0.8) / np.log(0.9))
    rate = -np.log(0.9) * np.exp(beta * prepare(spec, table).resolved.encodings[0].centre[0])
    curves = with_draws(spec, table, hazard_churn=rate, beta_churn=beta).check("price").curves
    overall = curves.query("by == 'overall'")
    assert overall["predicted"].tolist() == pytest.approx([0.9, 0.765, 0.612], abs=2e-4)
    dearer = curves.query("group == '1'")
    assert dearer["predicted"].tolist() == pytest.approx([0.8, 0.64], abs=2e-4)


def test_replicates_stop_early_only_when_the_verdict_is_sure(monkeypatch):
    fit = cohorts("one", 4000)[0]
    assert fit.check().replicates == 1000
    monkeypatch.setattr(check_module, "_MUCH_WORK", 0)
    first, again = fit.check(), fit.check()
    assert first.replicates == 250 and first.curves.equals(again.curves)
    # Of 250 replicates, 13 beyond the real study are what a tail of 5% gives.
    assert not settled(np.append(236.5, np.arange(250.0))[None], 0.05).any()
