from itertools import product

import numpy as np
import pytest
from scipy import stats

import bayes_surv as bs
from bayes_surv.analysis.checks.bands import settled, tail_probabilities
from bayes_surv.analysis.checks.estimates import estimate
from bayes_surv.analysis.checks.exposure import Exposure
from bayes_surv.data.prepare import prepare
from bayes_surv.model.censoring import Censoring
from tests.support import TRUTH, colon_model, model, subjects, trial, with_draws
from validation import checks

FINDINGS = {
    "independence_for_tau_half": "Try a Clayton copula",
    "one_piece_for_weibull": "Try the default baseline",
    "crossing_hazards": "hazard ratio of arm for death rises",
    "no_frailty": "centre as the cluster",
}


@pytest.mark.parametrize("scenario", checks.RIGHT, ids=lambda s: s.__name__)
def test_a_right_model_passes(scenario):
    assert checks.failures(scenario, 1) == []


@pytest.mark.parametrize("scenario", checks.WRONG, ids=lambda s: s.__name__)
def test_a_wrong_model_fails_and_says_what_to_try(scenario):
    assert FINDINGS[scenario.__name__] in " ".join(checks.failures(scenario, 1))


@pytest.mark.parametrize(("dependence", "verdict"), [("1", "fail"), (None, "pass")])
def test_a_constant_dependence_distorts_the_colon_trial(dependence, verdict):
    fit = bs.fit(colon_model(dependence=dependence), bs.datasets.colon(), seed=1, progress=False)
    check = fit.check(replicates=200)
    assert (
        check.table.set_index("check").loc["Agreement with death fitted alone", "verdict"]
        == verdict
    )
    assert check.hazard_ratios["agrees"].isna().tolist() == [True, True, False, False]
    assert check.hazard_ratios["alone"].iloc[-1] == pytest.approx(np.exp(-0.37), abs=0.02)


def test_observed_curves_are_the_kaplan_meier_modules(small_fit):
    data = small_fit.data
    check = small_fit.check(by=["age", (data["arm"] == 1).rename("treated")[::-1]], replicates=200)
    curves = check.curves.set_index(["curve", "by", "group"]).sort_index()
    relapsed, treated = data[data["relapse"] == 1], data[data["arm"] == 1]
    for key, expected in {
        ("Survival (death)", "overall", "all"): bs.kaplan_meier(data["death_time"], data["death"]),
        ("Survival (death)", "treated", "True"): bs.kaplan_meier(
            treated["death_time"], treated["death"]
        ),
        ("Survival after relapse", "overall", "all"): bs.kaplan_meier(
            relapsed["death_time"] - relapsed["relapse_time"], relapsed["death"]
        ),
    }.items():
        own = curves.loc[key]
        assert own["observed"].tolist() == pytest.approx(
            expected.at(own["time"].to_numpy())["survival"].tolist()
        )
    assert check.curves.groupby("by")["group"].nunique().to_dict() == {
        "overall": 1,
        "centre": 6,
        "age": 4,
        "treated": 2,
    }
    assert len(check.plot()) == 4 and len(check.plot(by="centre")) == 6
    with pytest.raises(bs.DataError, match="different indexes"):
        small_fit.check(by=data["arm"].set_axis(data.index + 1))


def test_estimates_are_aalen_johansens_under_ties_entry_and_counts():
    rng = np.random.default_rng(0)
    time = rng.integers(2, 9, (3, 80)) / 10
    kind = rng.integers(0, 3, (3, 80))
    entry = rng.integers(0, 2, 80) / 10
    count = rng.integers(1, 4, 80)
    time[:, :20], entry[:20] = 0.1, 0
    group = np.column_stack([np.zeros(80, int), 1 + np.arange(80) % 2])
    exposure = Exposure(time, kind, entry, np.arange(80), count.astype(float), 0)
    times = np.arange(1, 8) / 10
    survival, incidence = estimate(exposure, group, np.zeros(3), times)
    for study, g in product(range(3), range(3)):
        rows = np.repeat(np.arange(80), count * (group == g).any(axis=1))
        t, cause = time[study, rows], (kind[study, rows] + 1) % 3
        either = bs.kaplan_meier(t, cause > 0, entry=entry[rows]).at(times)
        assert survival[study, g] == pytest.approx(either["survival"].to_numpy())
        table = bs.aalen_johansen(t, cause, entry=entry[rows]).at(times)
        first = table.loc[table["cause"].astype(str) == "1", "incidence"]
        assert incidence[study, g] == pytest.approx(first.to_numpy())


def test_tail_probabilities_by_hand():
    statistics = np.array([[3.0, 1, 2, 0], [1.0, 5, 0, 2]])
    alone, family = tail_probabilities(statistics)
    assert alone.tolist() == [0.25, 0.75] and family.tolist() == [0.5, 1.0]


def test_a_gross_misfit_stands_out_among_many_checks():
    statistics = np.random.default_rng(0).normal(size=(40, 201))
    statistics[0, 0] = 30
    assert tail_probabilities(statistics)[1][0] == pytest.approx(1 / 201)


def test_the_adjusted_tail_probability_is_uniform_under_a_right_model():
    """Any of the studies could then be the real one, and each must get a rank of its own."""
    statistics = np.random.default_rng(0).gamma(2, size=(40, 100))
    least = [tail_probabilities(np.roll(statistics, k, axis=1))[1].min() for k in range(100)]
    assert sorted(least) == pytest.approx(np.arange(1, 101) / 100)


def stops_early(rng, observed):
    """Return the adjusted tail of the first of 20 Normal checks, if it settles before the end."""
    statistics = abs(rng.normal(size=(20, 751)))
    statistics[0, 0] = observed
    for studies in (251, 501, 751):
        if settled(statistics[:, :studies], 0.05)[0]:
            return tail_probabilities(statistics[:, :studies])[1][0]
    return np.nan


@pytest.mark.parametrize(("family", "studies"), [(0.035, 300), (0.07, 100)])
def test_no_check_near_the_level_stops_early_on_the_wrong_side(family, studies):
    """The least of 20 independent tails is below p with the chance 1 - (1 - p)^20."""
    observed = stats.norm.isf((1 - (1 - family) ** (1 / 20)) / 2)
    rng = np.random.default_rng(0)
    found = np.array([stops_early(rng, observed) for _ in range(studies)])
    assert not (found >= 0.05 if family < 0.05 else found < 0.05).any()


def test_a_clear_pass_and_a_gross_failure_stop_early():
    rng = np.random.default_rng(0)
    assert stops_early(rng, 1.5) > 0.05 > stops_early(rng, 12.0)


def test_one_early_entrant_does_not_blind_the_check():
    def late(baseline):
        return bs.Model(bs.Endpoint("death", "t", "e", baseline=baseline), entry="entry")

    entry = np.append(0, np.random.default_rng(0).uniform(0.3, 0.5, 999))
    truth = {"hazard_death": 0.8, "shape_death": 2}
    data = bs.simulate(
        late("weibull"), subjects(1, 1000).assign(entry=entry), truth, censoring=3, seed=0
    )
    assert with_draws(late("weibull"), data, **truth).check(replicates=200).passed
    rate = data["e"].sum() / (data["t"] - entry).sum()
    check = with_draws(late("exponential"), data, hazard_death=rate).check(replicates=200)
    assert not check.passed and "counting from 0.3" in check.failures[0]
    curve, since = bs.kaplan_meier(data["t"], data["e"], entry=entry), check.curves["since"][0]
    survival = curve.at([since, *check.curves["time"]])["survival"].to_numpy()
    assert check.curves["observed"].to_numpy() == pytest.approx(survival[1:] / survival[0])


def test_events_at_the_same_time_are_named_as_the_cause():
    spec = model(bs.Piecewise(1), "1", cluster=None)
    truth = {"hazard_relapse": 1.2, "hazard_death": 0.8, "tau": 0.5}
    data = bs.simulate(spec, subjects(1, 1000), truth, censoring=3, seed=0)
    at_death = (data["death"] > data["relapse"]) & (data.index % 5 == 0)
    data.loc[at_death, "relapse"] = 1
    failures = with_draws(spec, data, **truth).check(replicates=200).failures
    assert any("counting relapse at the time of death as death alone" in own for own in failures)


def learned(data):
    made = prepare(model(), data)
    return Censoring.learn(made.resolved, made.subjects)


@pytest.mark.parametrize("driver", ["nothing", "centre", "age"])
def test_drawn_censoring_times_follow_the_true_ones(driver):
    rng, covariates = np.random.default_rng(0), subjects(4, 1000)
    scale = {
        "nothing": 1,
        "centre": np.array([1, 4, 0.5, 2])[covariates["centre"]],
        "age": np.exp(covariates["age"].clip(-1, 1)),
    }
    true = np.asarray(rng.uniform(0.5, 1.5, 4000) * scale[driver])
    data = bs.simulate(
        model(), covariates, TRUTH | {"eta": 0.01, "hazard_death": 0.4}, censoring=true, seed=1
    )
    early, drawn = learned(data).draw(rng)
    dead = data["death"].to_numpy() == 1
    assert (
        np.allclose(drawn[~dead], true[~dead])
        and (drawn >= data["death_time"] - 1e-7).all()
        and np.isinf(early).all()
    )
    assert stats.ks_2samp(drawn[dead], true[dead]).pvalue > 0.01
    assert driver == "nothing" or stats.spearmanr(drawn[dead], true[dead]).statistic > 0.7


def test_a_known_end_of_follow_up_is_used():
    data = trial().assign(follow_up=lambda t: t["death_time"] + t["death"])
    data.attrs["follow_up"] = "follow_up"
    drawn = learned(data).draw(np.random.default_rng(0))
    assert drawn[1].tolist() == data["follow_up"].tolist()


def test_agreement_does_not_apply_to_competing_risks():
    spec = model(layout="competing", tau=0.5)
    check = with_draws(spec, trial(using=spec), draws=20).check(replicates=200)
    assert (
        check.table["verdict"].iloc[-1] == "not applicable"
        and "competing" in check.table["message"].iloc[-1]
    )


def test_the_priors_allow_the_data_and_much_else():
    prior = bs.prior_predictive(model(), trial(), draws=200, seed=1)
    assert prior.table["observed"].between(prior.table["lower"], prior.table["upper"]).all()
    assert (prior.table["upper"] - prior.table["lower"]).median() > 0.8
    assert len(prior.plot()) == 4


def test_few_clusters_leave_eta_to_the_prior():
    sensitivity = bs.fit(
        model(), trial(3, 200, eta=2.0, frailty=[0.2, 1, 3]), seed=1, progress=False
    ).prior_sensitivity()
    table = sensitivity.table.set_index("parameter")
    assert table.loc["eta", "width_ratio"] > 0.5 > 5 * table.loc["beta_death[arm]", "width_ratio"]
    assert table.loc["eta", "prior"] > 0.05 > table.loc["tau", "prior"]
    assert "did not decide eta" in repr(sensitivity) and len(sensitivity.plot()) == 3


def test_a_flat_prior_has_no_sensitivity():
    spec = model(bs.Piecewise(1), "1", cluster=None)
    table = bs.fit(spec, trial(), seed=1, progress=False).prior_sensitivity().table
    assert table[["parameter", "prior"]].to_numpy().tolist() == [["tau", 0]]
