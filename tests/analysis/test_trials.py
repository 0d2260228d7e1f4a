"""Heterogeneity, surrogacy and predictions for a new cluster."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_surv as bs
from tests.support import censoring, cox, model, subjects, trial, with_draws
from validation import meta_analysis

SPREAD = {"effect_sd_relapse": 0.3, "effect_sd_death": 0.2, "effect_correlation": 0.8}
KNOWN = SPREAD | {"beta_relapse": -0.4, "beta_death": -0.25, "tau": 0.6, "beta_dependence": 0}


def simulated(trials, size, seed=0, **changes):
    truth = meta_analysis.TRUTH | {"effect_correlation": 0.95} | changes
    return bs.simulate(
        meta_analysis.MODEL, subjects(trials, size), truth, censoring=censoring, seed=seed
    )


@pytest.fixture(scope="module")
def known():
    """A fit whose draws all have the same pooled effects, SDs and correlation."""
    return with_draws(meta_analysis.MODEL, simulated(5, 40), draws=50, **KNOWN)


@pytest.fixture(scope="module")
def meta():
    data = simulated(20, 200, effect_sd_relapse=0.45, effect_sd_death=0.4)
    return bs.fit(meta_analysis.MODEL, data, seed=1, chains=2, progress=False)


def test_a_new_trial_by_hand(known):
    rows = known.heterogeneity("arm").overall.set_index(["endpoint", "kind"])
    assert rows.loc[("relapse", "pooled"), "hr"] == pytest.approx(np.exp(-0.4))
    assert rows.loc[("relapse", "between-trial SD"), "mean"] == pytest.approx(0.3)
    new = rows.loc[("death", "new trial"), ["lower", "upper", "p_benefit"]]
    assert new.tolist() == pytest.approx([-0.25 - 0.392, -0.25 + 0.392, 0.89435], abs=1e-4)


def test_the_line_and_the_threshold_by_hand(known):
    """The slope is 0.8 * 0.2 / 0.3, and the SD about the line 0.2 * 0.6."""
    surrogacy = known.surrogacy("arm")
    intercept = -0.25 + 0.4 * 8 / 15
    expected = {"r2_trial": 0.64, "slope": 8 / 15, "intercept": intercept, "tau": 0.6}
    expected["threshold"] = -(intercept + 1.959964 * 0.12) * 15 / 8
    assert surrogacy.table.loc[list(expected), "mean"].to_dict() == pytest.approx(expected)
    # The square of a uniform correlation has mean 1/3.
    assert surrogacy.table.loc["r2_trial", "prior_mean"] == pytest.approx(1 / 3, abs=0.02)
    # An estimate whose SE is the SD between trials is believed by half.
    exact, rough = surrogacy.predict(-1, [0, 0.3]).itertuples()
    assert (exact.mean, rough.mean) == pytest.approx((-0.25 - 0.32, -0.25 - 0.16))
    assert rough.upper - rough.mean == pytest.approx(1.959964 * np.sqrt(0.04 - 0.64 * 0.04 / 2))


@pytest.mark.parametrize(
    ("correlation", "verdict"),
    [(0.86, "good"), (0.84, "undecided"), (0.71, "undecided"), (0.69, "poor")],
)
def test_the_verdict_follows_iqwigs_limits(correlation, verdict):
    values = KNOWN | {"effect_correlation": correlation}
    fit = with_draws(meta_analysis.MODEL, simulated(5, 40), draws=20, **values)
    assert fit.surrogacy("arm").verdict == verdict


@pytest.mark.parametrize(
    ("effect", "threshold", "said"),
    [(-1.0, np.inf, "whatever its effect"), (0.0, np.nan, "No effect")],
)
def test_without_a_link_every_effect_predicts_a_benefit_or_none_does(effect, threshold, said):
    """A new trial's effect on death is then `effect`, give or take 0.39."""
    values = KNOWN | {"effect_correlation": 0.0, "beta_death": effect}
    surrogacy = with_draws(meta_analysis.MODEL, simulated(5, 40), 20, **values).surrogacy("arm")
    assert surrogacy.table.loc["threshold", "mean"] == pytest.approx(threshold, nan_ok=True)
    assert said in surrogacy.reach


def test_each_trial_by_itself_is_near_its_cox_estimate(meta):
    table = meta.heterogeneity("arm").table.query("kind == 'trial' and endpoint == 'death'")
    parts = [own for _, own in meta.data.groupby("centre")]
    estimate, se = np.array([cox(own["death_time"], own["death"], own[["arm"]]) for own in parts])[
        ..., 0
    ].T
    assert np.sqrt(np.mean(((np.log(table["alone"]) - estimate) / se) ** 2)) < 0.6
    widths = np.log(table["alone_upper"] / table["alone_lower"]) / (3.92 * se)
    assert widths.between(0.7, 1.2).all()
    assert table["mean"].std() < np.log(table["alone"]).std()


def test_a_strong_link_is_found_and_predicts_the_trials_left_out(meta):
    surrogacy = meta.surrogacy("arm")
    # Twenty trials show the link, but seldom a lower limit as high as 0.85.
    assert surrogacy.table.loc["correlation", "lower"] > 0.7 and "IQWiG" in repr(surrogacy)
    left_out = surrogacy.leave_one_out
    assert len(left_out) == 20
    errors = left_out["observed"] - left_out["mean"]
    assert errors.std() < left_out["observed"].std() / 2
    assert len(surrogacy.plot()) == len(meta.heterogeneity("arm").plot()) == 2


def test_the_result_does_not_depend_on_the_reference_arm(known):
    """Swapping the arms and the signs of their effects leaves the whole posterior as it is."""
    signed = ("beta_relapse", "beta_death", "beta_dependence", "cluster_effect")
    values = {k: -v if k in signed else v for k, v in known.fitted.values().items()}
    swapped = with_draws(
        meta_analysis.MODEL, known.data.assign(arm=1 - known.data["arm"]), 50, **values
    )
    one, other = (
        own.with_log_likelihood()["log_likelihood"]["outcome"] for own in (known, swapped)
    )
    np.testing.assert_allclose(one, other)
    assert known.fitted.resolved.encodings[0].spread == swapped.fitted.resolved.encodings[0].spread
    theirs = swapped.surrogacy("arm", [1, 0]).table
    pd.testing.assert_frame_equal(known.surrogacy("arm").table, theirs)


def test_a_composites_effect_is_that_of_cox_on_the_earlier_event():
    first, terminal = model("exponential", "(arm | centre)").endpoints
    spec = bs.Model(first.replace(composite=True), terminal, cluster="centre")
    distances = np.array([[0.2, 0.2], [-0.2, 0.1], [0.1, -0.2]])
    truth = KNOWN | {"hazard_relapse": 1.2, "hazard_death": 0.8, "alpha": 1, "frailty": 1}
    data = bs.simulate(
        spec, subjects(3, 20_000), truth | {"cluster_effect": distances}, censoring=2, seed=0
    )
    fit = with_draws(spec, data, cluster_effect=distances, **truth)
    rows = fit.heterogeneity("arm").table.query("kind == 'trial' and endpoint == 'relapse'")
    for (_, own), ours in zip(data.groupby("centre"), rows["mean"], strict=True):
        estimate, se = cox(own["relapse_time"], own["relapse"], own[["arm"]])
        assert ours == pytest.approx(estimate[0], abs=3 * se[0])
    # Without censoring, and at the average covariate, both times can be drawn.
    average = bs.Model(*model("exponential", "1").endpoints)
    rates = {name: truth[name] for name in ("hazard_relapse", "hazard_death", "tau")}
    times = bs.simulate(average, subjects(1, 20_000), rates, seed=1)
    tau = stats.kendalltau(times["relapse_time"], times["death_time"]).statistic
    assert fit.surrogacy("arm").table.loc["tau", "mean"] == pytest.approx(tau, abs=0.015)


def test_what_is_needed_is_named(small_fit):
    with pytest.raises(bs.ModelError, match=r"Add \(arm \| centre\)"):
        small_fit.heterogeneity("arm")
    first, terminal = meta_analysis.MODEL.endpoints
    one_sided = with_draws(
        bs.Model(first.replace(formula="arm"), terminal, cluster="centre"), small_fit.data
    )
    assert set(one_sided.heterogeneity("arm").table["endpoint"]) == {"death"}
    with pytest.raises(bs.ModelError, match="each of two endpoints"):
        one_sided.surrogacy("arm")


def test_a_saved_fit_gives_the_same_results(known, tmp_path):
    loaded = bs.load(known.save(tmp_path / "fit.nc", include_data=False))
    ours = loaded.heterogeneity("arm", population=known.data).overall
    pd.testing.assert_frame_equal(ours, known.heterogeneity("arm").overall)


def exponential(formula, **values):
    spec = bs.Model(model("exponential", formula).endpoints[1], cluster="centre")
    return with_draws(spec, simulated(5, 40), draws=4000, hazard_death=1, eta=0.5, **values)


def test_a_new_cluster_has_the_frailtys_own_spread():
    fit = exponential("1")
    new = pd.DataFrame({"centre": ["a", "b", "A ", None]})
    predicted = fit.survival(new, 1)
    table = predicted.table
    assert table["frailty_source"].tolist() == [*["new cluster"] * 3, "population"]
    limits = np.exp(-stats.gamma(2, scale=0.5).ppf([0.975, 0.025]))
    assert table.loc[0, ["lower", "upper"]].tolist() == pytest.approx(limits, abs=0.015)
    # The population's mean is (1 + eta t)^(-1 / eta), with no doubt left.
    assert table.loc[3, ["lower", "upper"]].tolist() == pytest.approx([4 / 9] * 2)
    draws = predicted.draws.to_numpy()[..., 0]
    assert (draws[:, 0] == draws[:, 2]).all() and abs(np.corrcoef(draws.T[:2])[0, 1]) < 0.06
    # A draw is the same in another prediction, with other rows and fewer draws.
    hazard = fit.hazard(new[1:2], 3, draws=400).draws
    assert np.exp(-hazard.to_numpy().ravel()) == pytest.approx(draws[hazard["draw"], 1])
    assert set(fit.survival(new, 1, new_cluster="population").table["frailty_source"]) == {
        "population"
    }
    assert fit.survival(None, 1, new_cluster="predictive").table["upper"][0] > 0.8


def test_a_history_updates_a_new_clusters_frailty():
    """After surviving to 3 it is Gamma with shape 2 and rate 2 + 3."""
    table = exponential("1").risk(pd.DataFrame({"centre": ["a"]}), 3, 1).table
    limits = -np.expm1(-stats.gamma(2, scale=0.2).ppf([0.025, 0.975]))
    assert table.loc[0, ["lower", "upper"]].tolist() == pytest.approx(limits, abs=0.015)
    assert table["mean"][0] == pytest.approx(1 - (5 / 6) ** 2, abs=0.008)


@pytest.mark.parametrize("kind", ["population", "predictive"])
def test_an_unknown_cluster_has_its_own_effect_too(kind):
    fit = exponential("(arm | centre)", beta_death=-0.4, effect_sd_death=1.5)
    rng = np.random.default_rng(0)
    survival = np.exp(-rng.gamma(2, 0.5, 400_000) * np.exp(rng.normal(-0.4, 1.5, 400_000) / 2))
    table = fit.survival(pd.DataFrame({"arm": [1]}), 1, new_cluster=kind).table
    assert table["mean"][0] == pytest.approx(
        survival.mean(), abs=0.002 if kind == "population" else 0.015
    )
    if kind == "predictive":
        assert table["upper"][0] == pytest.approx(np.quantile(survival, 0.975), abs=0.01)


@pytest.mark.long
@pytest.mark.parametrize(("trials", "size", "sd"), [(3, 1500, 0.3), (100, 10, 0.3), (10, 100, 0)])
def test_the_sampler_copes_with_any_meta_analysis(trials, size, sd):
    data = simulated(trials, size, effect_sd_relapse=sd, effect_sd_death=sd)
    fit = bs.fit(meta_analysis.MODEL, data, seed=1, progress=False)
    row = fit.summary().loc["beta_death[arm]"]
    assert fit.diagnostics().passed and abs(row["mean"] + 0.25) < 3 * row["sd"]


@pytest.mark.long
def test_the_ovarian_trials_leave_surrogacy_undecided(shared):
    table = pd.read_csv(shared / "data" / "ovarian_trials.csv").query("timeS <= timeT")
    formula = "trt + (trt | trialID)"
    pfs = bs.Endpoint("PFS", "timeS", "statusS", formula=formula, composite=True)
    spec = bs.Model(pfs, bs.Endpoint("OS", "timeT", "statusT", formula=formula), cluster="trialID")
    fit = bs.fit(spec, table, seed=1, progress=False)
    pooled = fit.heterogeneity("trt").overall.query("kind == 'pooled'")["mean"]
    # These are Cox's estimates, stratified by centre, whose SEs are 0.066 and 0.067.
    assert pooled.tolist() == pytest.approx([-0.202, -0.156], abs=0.033)
    assert fit.surrogacy("trt").verdict == "undecided"


@pytest.mark.parametrize("more", ["nothing", "a life table", "cure"])
def test_a_composites_tau_by_hand_whatever_else_the_model_has(more):
    """For independent times of equal hazard, the earlier and the second have a tau of 1/2."""
    life = bs.LifeTable(pd.DataFrame({"age": [0], "hazard_per_year": [0.01]}), age="years_old")
    relapse, death = model(bs.Piecewise(cuts=[0.5, 1]), formula="arm + (arm | centre)").endpoints
    relapse = relapse.replace(composite=True, cure="arm" if more == "cure" else None)
    death = death.replace(background=life if more == "a life table" else None)
    spec = bs.Model(relapse, death, cluster="centre", copula="independence", time_unit="years")
    table = trial(4, 20).assign(years_old=50.0)
    table["relapse"] |= table["death"] & (table["relapse_time"] == table["death_time"])
    values = {f"{own}_{name}": value for name in ("relapse", "death") for own, value in
              (("hazard", 5.0), ("roughness", 1e-9))}  # fmt: skip
    values |= {"cured_relapse": 1e-9} if more == "cure" else {}
    found = with_draws(spec, table, 4, **values).surrogacy("arm").table
    assert found.loc["tau", "mean"] == pytest.approx(0.5, abs=0.03)


def test_a_surrogacys_file_names_its_quantities(known, tmp_path):
    known.surrogacy("arm").to_csv(tmp_path / "surrogacy.csv")
    written = pd.read_csv(tmp_path / "surrogacy.csv")
    assert written["quantity"].tolist()[:3] == ["r2_trial", "correlation", "slope"]
