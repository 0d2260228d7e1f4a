"""Default priors leave room for the truth, whatever the origin of a covariate or of time."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.model.prior_draws import draw_prior
from tests.support import cox, model, subjects, trial

QUICK = {"seed": 1, "chains": 2, "progress": False}


def death(formula="1", baseline="piecewise", **options):
    return bs.Model(bs.Endpoint("death", "t", "e", formula=formula, baseline=baseline), **options)


@pytest.mark.parametrize("formula", ["arm * {0}", "{0} + I({0}**2)"])
def test_an_uncentred_year_gives_coxs_estimate(formula):
    table = subjects(1, 1500).assign(y=np.random.default_rng(0).integers(-5, 6, 1500))
    higher = table["y"] * table["arm" if "arm" in formula else "y"]
    simpler = table[["arm", "y"] if "arm" in formula else ["y"]]
    truth = {"hazard_death": 0.4, "beta_death": [0.0] * simpler.shape[1] + [0.1]}
    table = bs.simulate(death(formula.format("y")), table, truth, censoring=3, seed=0)
    estimate, error = (own[-1] for own in cox(table["t"], table["e"], simpler.assign(x=higher)))
    fit = bs.fit(death(formula.format("year")), table.assign(year=table["y"] + 2005), **QUICK)
    ours = fit.summary().iloc[-1]
    assert ours["mean"] == pytest.approx(estimate, abs=0.3 * error)
    assert ours["sd"] == pytest.approx(error, rel=0.15)
    assert "None of these parameters leans" in repr(fit.prior_sensitivity())


@pytest.mark.parametrize("priors", [{}, {"beta_death": bs.Horseshoe()}])
def test_the_prior_of_every_linear_predictor_ignores_the_origin(priors):
    table, predictors = trial(), []
    for shift in (0, 2005):
        made = prepare(
            model(formula="arm * age", priors=priors), table.assign(age=table["age"] + shift)
        )
        values = draw_prior(made.resolved, np.random.default_rng(0))
        x = made.subjects.covariates
        predictors.append(
            [x.design[1] @ values["beta_death"], x.dependence @ values["beta_dependence"]]
        )
    np.testing.assert_allclose(*predictors, atol=1e-8)


def test_a_horseshoe_is_the_same_prior_for_any_rows():
    made = prepare(model(priors={"beta_death": bs.Horseshoe()}), trial())
    counts = EventCounts.none(made.resolved), EventCounts.of(made.resolved, made.subjects)
    one, other = (Coordinates(made.resolved, own).declared["global_beta_death"] for own in counts)
    assert one.prior == other.prior


def test_gompertz_growth_on_an_age_scale_is_within_the_prior():
    spec = death(baseline="gompertz", entry="entry")
    table = pd.DataFrame({"entry": np.random.default_rng(0).uniform(60, 85, 500)})
    truth = {"hazard_death": 2e-5, "growth_death": 0.1}
    made = prepare(spec, bs.simulate(spec, table, truth, censoring=table["entry"] + 8, seed=0))
    rng = np.random.default_rng(0)
    growth = np.array([draw_prior(made.resolved, rng)["growth_death"] for _ in range(200)])
    assert 0.1 < (growth > 0.1).mean() < 0.4


@pytest.mark.long
@pytest.mark.parametrize(
    "prior",
    [
        bs.Prior("Uniform", lower=-100, upper=100),
        bs.Prior("TruncatedNormal", mu=0, sigma=50, lower=-100),
    ],
    ids=["uniform", "truncated"],
)
def test_a_very_wide_bounded_prior_gives_coxs_estimate(prior):
    table = bs.datasets.bmt().rename(columns={"death_days": "t", "death": "e"})
    fit = bs.fit(death("age", priors={"beta_death": prior}), table, **QUICK)
    (estimate,), (error,) = cox(table["t"], table["e"], table[["age"]])
    assert fit.summary()["mean"].iloc[0] == pytest.approx(estimate, abs=0.3 * error)


def test_an_interaction_with_the_strata_must_be_centred():
    table = trial().assign(year=lambda t: 2005 + 3 * t["age"])

    def audit(formula, strata="arm"):
        endpoint = bs.Endpoint("death", "death_time", "death", formula=formula, strata=strata)
        return bs.audit(bs.Model(endpoint), table)

    for formula in ("year + arm:year", "C(arm):year"):
        assert "center(year)" in audit(formula).messages[0]
    assert audit("year + arm:center(year)").passed and audit("arm * year", "centre").passed


def prior_sds(spec, table):
    made = prepare(spec, table)
    priors = Coordinates(made.resolved, EventCounts.none(made.resolved)).declared
    return {name: p.prior.parameters.get("sigma") for name, p in priors.items() if p.prior}


def test_an_indicator_has_the_same_prior_however_rare_it_is():
    table = trial(6, 50).assign(g=["rare"] + ["a", "b"] * 149 + ["a"], dose=[10.0] + [0.0] * 299)
    table["dose"] = table["dose"].to_numpy()[::-1]
    sds = prior_sds(model(formula="g + dose + age"), table)
    per_sd = 1 / table["age"].std(ddof=0)
    assert sds["beta_death"] == pytest.approx([2, 2, 2 / 10, per_sd])
    assert sds["beta_dependence"] == pytest.approx([0.5, 0.5, 0.5 / 10, 0.25 * per_sd])


def test_an_interaction_with_a_rare_level_has_the_prior_of_a_balanced_one():
    table = trial(6, 50).assign(rare=(np.arange(300) < 8) * 1)
    sds = prior_sds(model(formula="rare * arm + rare * age"), table)["adjusted_beta_death"]
    # The columns are rare, arm, age, rare:arm and rare:age.
    assert sds[3:] == pytest.approx([4, 2 / table["age"].std(ddof=0)])


def waiting_period(wait):
    """Nobody has an event before `wait`; the hazard is 0.6 after it."""
    time = wait + np.random.default_rng(0).exponential(1 / 0.6, 300)
    return pd.DataFrame({"t": np.minimum(time, wait + 4), "e": time < wait + 4})


def test_no_risk_is_put_into_a_long_stretch_without_events():
    table = waiting_period(3)
    fit = bs.fit(death(), table, **QUICK)
    before, after = fit.survival(pd.DataFrame(index=[0]), [2.9, 4]).table["mean"]
    assert before > 0.98
    assert after == pytest.approx((table["t"] > 4).mean(), abs=0.03)


def test_a_stretch_without_events_is_found_in_the_middle_and_at_the_end():
    rng = np.random.default_rng(0)
    time = np.r_[rng.uniform(0, 1, 200), rng.uniform(5, 6, 200), np.full(200, 30.0)]
    cuts = np.array(bs.Piecewise().resolve(time, time < 30).cuts)
    for edge in (1, 5, 6):
        assert abs(cuts - edge).min() < 0.03


@pytest.mark.parametrize("rounded", [False, True])
def test_a_smooth_hazard_keeps_its_quantiles(rounded):
    for seed in range(20):
        time = np.random.default_rng(seed).exponential(20, 500)
        time = np.minimum(np.ceil(time) if rounded else time, 40)
        stated = bs.Piecewise(round(1.5 * (time < 40).sum() ** (1 / 3)))
        quantiles = stated.resolve(time, time < 40).cuts
        added = np.setdiff1d(bs.Piecewise().resolve(time, time < 40).cuts, quantiles)
        assert len(added) <= 4 and not ((added > quantiles[0]) & (added < quantiles[-2])).any()


def test_the_default_cuts_see_a_plateau():
    """On bmt nearly all deaths come by day 800, and follow-up lasts for 2,640."""
    table = bs.datasets.bmt()
    time, event = table["death_days"].to_numpy(float), table["death"].to_numpy(bool)
    end = np.sort(time)[-5]
    assert np.diff([*bs.Piecewise().resolve(time, event).starts, end]).max() < end / 5
    assert np.diff(bs.MSpline().resolve(time, event).knots).max() < end / 5


def test_the_walks_steps_follow_the_widths():
    """The middles are 1, 3, 7 and 13. Counted from -1, they double twice and then grow by 3/4."""
    lengths = np.log([2, 2, 1.75])
    variances = bs.Piecewise(cuts=[2, 4, 10]).step_variances
    assert variances == pytest.approx(0.5 + 1.5 * lengths / lengths.sum())
