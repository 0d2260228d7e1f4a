"""Predictions, leave-one-out, checks and privacy for terms such as (1 | region/site)."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayes_surv as bs
from bayes_surv.analysis.loo import _clusters
from bayes_surv.analysis.new_groups import Unit
from bayes_surv.inference.additions import Additions
from bayes_surv.report.groups import group_ratios
from bayes_surv.report.sections.groups import shown
from tests.support import joint, with_draws
from validation.groups import grouped_subjects

RATE, SDS, ETA = 0.3, [0.6, 0.9], 0.5
SCORES = np.linspace(-7, 7, 281)
WEIGHTS = stats.norm.pdf(SCORES) / stats.norm.pdf(SCORES).sum()
SECRET = "Hidden Clinic"


def death(formula, **options):
    endpoint = bs.Endpoint("death", "t2", "d2", formula=formula, baseline="exponential")
    return bs.Model(endpoint, **options)


@pytest.fixture(scope="module")
def table():
    subjects = grouped_subjects(3, 3, 12, seed=0)
    subjects.loc[:2, "site"] = SECRET
    model = joint(("t1", "d1"), ("t2", "d2"), "(1 | region/site)", "exponential")
    truth = {"hazard_relapse": 0.4, "hazard_death": RATE, "tau": 0.4}
    truth |= {"group_sd_relapse": SDS, "group_sd_death": SDS}
    return bs.simulate(model, subjects, truth, censoring=4, seed=0)


@pytest.fixture(scope="module")
def fit(table):
    known = {"hazard_death": RATE, "group_sd_death": SDS, "group1_death": [0.5, 0, -0.5]}
    return with_draws(death("(1 | region/site)"), table, 4000, group2_death=0.2, **known)


def survival(time, known, variance):
    return WEIGHTS @ np.exp(-RATE * time * np.exp(known + np.sqrt(variance) * SCORES))


# A row's region and site, its known effects, the variance of the others, and their source.
ROWS = {
    "a known site": ("R0", "S1", 0.7, 0.0, "cluster"),
    "spelt otherwise": (" r0", "s1 ", 0.7, 0.0, "cluster"),
    "a new site in a known region": ("R0", "new", 0.5, 0.81, "new cluster"),
    "another region's site": ("R2", "S1", -0.5, 0.81, "new cluster"),
    "wholly new": ("new", "new", 0.0, 1.17, "new cluster"),
    "any site of a known region": ("R0", None, 0.5, 0.81, "population"),
    "any site of a new region": ("new", None, 0.0, 1.17, "new cluster"),
    "anywhere": (None, None, 0.0, 1.17, "population"),
}
NEW = pd.DataFrame([row[:2] for row in ROWS.values()], list(ROWS), ["region", "site"])


@pytest.mark.parametrize("landmark", [0, 5])
def test_each_kind_of_row_has_the_risk_that_quadrature_gives(fit, landmark):
    found = fit.risk(NEW, landmark, 2).table.set_index("row")
    for name, (*_, known, variance, source) in ROWS.items():
        later, now = (survival(time, known, variance) for time in (landmark + 2, landmark))
        error = 0.012 if source == "new cluster" else 2e-4
        assert found.loc[name, "mean"] == pytest.approx(1 - later / now, abs=error), name
        assert found.loc[name, "frailty_source"] == source


def test_a_new_site_has_the_interval_of_its_effect_and_any_site_has_none(fit):
    found = fit.survival(NEW, 2).table.set_index("row")[["lower", "upper"]]
    limits = np.exp(-RATE * 2 * np.exp(0.5 + 0.9 * np.array([1.96, -1.96])))
    assert np.allclose(found.loc["a new site in a known region"], limits, atol=0.02)
    assert np.ptp(found.loc["any site of a known region"]) < 1e-9


def test_new_sites_share_the_effect_of_their_new_region_whatever_the_other_rows(fit):
    rows = pd.DataFrame({"region": ["a", "a", "a", "b"], "site": ["x", "x", "y", "x"]})
    effects = np.log(-np.log(fit.survival(rows, 0.01).draws.to_numpy()[..., 0]))
    assert np.allclose(np.corrcoef(effects.T)[0], [1, 1, 0.36 / 1.17, 0], atol=0.05)
    alone = fit.survival(rows.iloc[[2]], 0.01).draws.to_numpy().ravel()
    assert np.allclose(np.log(-np.log(alone)), effects[:, 2])


def test_new_cluster_turns_unnamed_groups_into_new_ones_and_back(fit):
    averaged = fit.survival(NEW, 2, new_cluster="population").table.set_index("row")
    assert averaged.loc["wholly new", "lower"] == pytest.approx(survival(2, 0, 1.17), abs=2e-4)
    drawn = fit.survival(None, 2, new_cluster="predictive").table
    assert drawn["upper"].item() == pytest.approx(
        np.exp(-RATE * 2 * np.exp(-1.96 * 1.17**0.5)), abs=0.02
    )


@pytest.mark.parametrize("region", [None, "new"])
@pytest.mark.parametrize("site", [None, "new"])
def test_a_history_updates_the_frailty_and_the_group_together(table, region, site):
    known = {"hazard_death": RATE, "group_sd_death": 0.8, "eta": ETA}
    fit = with_draws(death("(1 | site)", cluster="region"), table, 2000, **known)

    def lasting(time):
        return WEIGHTS @ (1 + ETA * RATE * time * np.exp(0.8 * SCORES)) ** (-1 / ETA)

    found = fit.risk(pd.DataFrame({"region": [region], "site": [site]}), 10, 4).table["mean"]
    error = 0.015 if region or site else 5e-4
    assert found.item() == pytest.approx(1 - lasting(14) / lasting(10), abs=error)


@pytest.mark.parametrize("inner", ["group", "cluster"])
def test_a_region_left_out_has_the_likelihood_that_nested_quadrature_gives(table, inner):
    known = {"hazard_death": RATE, "group_sd_death": SDS}
    model = death("(1 | region/site)")
    if inner == "cluster":
        model = death("(1 | region)", cluster="site", frailty="lognormal")
        known |= {"group_sd_death": SDS[0], "eta": np.expm1(SDS[1] ** 2)}
    fitted = with_draws(model, table, 2000, **known).fitted
    members = table["region"] == "R0"
    sites = table[members].groupby("site")[["d2", "t2"]].sum().to_numpy().T[..., None, None]
    shift = -(SDS[1] ** 2) / 2 * (inner == "cluster")
    log_rate = np.log(RATE) + shift + SDS[0] * SCORES[:, None] + SDS[1] * SCORES
    of_sites = special.logsumexp(sites[0] * log_rate - sites[1] * np.exp(log_rate), -1, WEIGHTS)
    expected = special.logsumexp(of_sites.sum(axis=0), b=WEIGHTS)

    unit = Unit(fitted.model, fitted.data.fitted, members.to_numpy())
    logs = unit.log_likelihood(fitted.values(), np.random.default_rng(0))
    assert special.logsumexp(logs, b=1 / len(logs)) == pytest.approx(expected, abs=0.03)
    assert logs.std() < 0.5


@pytest.fixture(scope="module")
def both(table):
    model = joint(("t1", "d1"), ("t2", "d2"), "arm + (1 | region/site)", "exponential")
    return with_draws(model, table, 60)


def test_the_checks_and_the_report_know_the_groups_and_name_no_small_one(both, tmp_path):
    check = both.check(replicates=200, progress=False)
    assert {"region", "region:site"} <= set(check.table["by"])
    hidden = bs.profiles({"There": {"arm": 1, "region": "R0", "site": SECRET}})
    options = {"checks": check, "predictions": both.survival(hidden, 1)}
    page = both.report(tmp_path / "page.html", progress=False, **options).read_text()
    assert "Differences between groups" in page
    assert "The groups of region and region:site each had a Normal effect" in " ".join(page.split())
    assert SECRET not in page
    drawn = [label for term in shown(group_ratios(both.fitted)) for label in term.drawn["group"]]
    assert "R1:S4" in drawn
    assert SECRET not in str(drawn)


def test_a_file_without_data_drops_a_small_group_which_then_counts_as_new(both, table, tmp_path):
    rows = table.iloc[[0, 20]]
    whole = bs.load(both.save(tmp_path / "whole.nc"))
    pd.testing.assert_frame_equal(whole.survival(rows, 1).table, both.survival(rows, 1).table)
    path = both.save(tmp_path / "shared.nc", include_data=False)
    assert SECRET.encode() not in path.read_bytes()
    shared = bs.load(path)
    assert SECRET not in str(shared.diagnostics().table["parameter"].tolist())
    assert shared.fitted.digest == both.fitted.digest
    found = shared.survival(rows, 1).table
    assert found["frailty_source"].tolist() == ["new cluster", "cluster"]
    assert found["mean"][1] == pytest.approx(both.survival(rows, 1).table["mean"][1])


def test_leaving_out_takes_the_outer_groups_or_those_that_are_named(table):
    fit = bs.fit(death("arm + (1 | region/site)"), table, seed=1, progress=False)
    sites = fit.loo("cluster", cluster="site", progress=False).table.set_index("cluster")
    assert len(fit.loo("cluster", progress=False).table) == 3
    # The exact answer for one site: refit without it, and average over a new site's effect.
    left = table[table["site"] != "S4"]
    draws = bs.fit(fit.model, left, seed=2, progress=False).fitted.values()
    site = table[table["site"] == "S4"]
    linear = np.outer(draws["beta_death"], site["arm"] - left["arm"].mean())
    linear += (np.log(draws["hazard_death"]) + draws["group1_death"][:, 1])[:, None]
    effect = np.outer(draws["group_sd_death"][:, 1], SCORES)
    logs = (linear @ site["d2"].to_numpy(float))[:, None] + site["d2"].sum() * effect
    logs -= (np.exp(linear) @ site["t2"].to_numpy())[:, None] * np.exp(effect)
    exact = special.logsumexp(logs, b=WEIGHTS / len(logs))
    assert sites.loc["R1:S4", "elpd"] == pytest.approx(exact, abs=0.15)


def test_a_column_leaves_out_its_own_groups_before_their_combinations(table):
    fit = with_draws(death("(1 | surgeon:region) + (1 | region)"), table)
    assert _clusters(fit.fitted, "Region")[1].tolist() == ["R0", "R1", "R2"]


def test_groups_that_added_evidence_bears_on_cannot_be_left_out(fit):
    additions = Additions((), ("registry",), ("group1_death",), None)
    with pytest.raises(bs.ModelError, match="cannot be integrated out"):
        bs.Fit(replace(fit.fitted, additions=additions)).loo("cluster")


def test_a_hazard_ratio_says_when_it_leaves_out_the_groups_that_its_covariate_makes(table):
    fit = with_draws(death("arm + (1 | region:arm)"), table, beta_death=-0.5, group1_death=0.3)
    ratio = fit.hazard_ratio("arm", [0, 1])
    assert ratio.table["mean"].item() == pytest.approx(np.exp(-0.5))
    assert any("the pooled ratio" in note for note in ratio.notes)
    shared = with_draws(death("arm + (1 | region)"), table).hazard_ratio("arm", [0, 1])
    assert not any("pooled" in note for note in shared.notes)


def test_an_unnamed_cluster_and_an_unnamed_group_add_their_variances(table):
    known = {"hazard_death": RATE, "eta": ETA, "effect_sd_death": 0.8, "group_sd_death": 0.6}
    model = death("arm + (arm | region) + (1 | surgeon)", cluster="region")
    fit = with_draws(model, table, beta_death=0.0, **known)
    variance = (0.8 * (1 - table["arm"].mean())) ** 2 + 0.6**2
    H = RATE * 2 * np.exp(np.sqrt(variance) * SCORES)
    found = fit.survival(pd.DataFrame({"arm": [1]}), 2).table["mean"].item()
    assert found == pytest.approx(WEIGHTS @ (1 + ETA * H) ** (-1 / ETA), rel=1e-6)


def test_an_effect_that_differs_between_groups_cannot_wane(table):
    fit = with_draws(death("arm + (1 | region/arm)"), table)
    with pytest.raises(bs.ModelError, match="varies by cluster"):
        fit.survival(table.head(1), 2, waning=bs.Waning("arm", to=0, start=0.5, stop=1))
