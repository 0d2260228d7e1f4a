import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, logsumexp

import bayes_surv as bs
from bayes_surv.analysis import loo as loo_module
from bayes_surv.analysis import pointwise
from bayes_surv.analysis.new_clusters import by_cluster
from bayes_surv.analysis.pareto_smoothing import smoothed
from bayes_surv.model.likelihood import log_likelihood
from tests.support import model, ovarian_model, refitted, trial, with_draws

SPEC = model(bs.Piecewise(2), "arm", dependence="1", alpha=1)


@pytest.fixture(scope="module")
def fit():
    return bs.fit(SPEC, trial(10, 4, using=model()), seed=1, draws=2000, progress=False)


def brute_force(fit, rows):
    """Refit without `rows` and average their likelihood. An emptied cluster has a prior frailty."""
    values, held_out = refitted(fit, ~rows, 7), fit.fitted.data.subjects.take(rows)
    terms = log_likelihood(fit.model, values, held_out).sum(axis=1)
    estimate = logsumexp(terms) - np.log(len(terms))
    return estimate, np.exp(terms - estimate).std() / np.sqrt(len(terms) / 2)


@pytest.mark.parametrize("unit", ["subject", "cluster"])
def test_it_agrees_with_brute_force_refits(fit, unit):
    result = fit.loo(unit)
    codes = np.arange(40) if unit == "subject" else fit.data["centre"].to_numpy()
    for index in {
        0,
        1,
        2,
        int(result.table["pareto_k"].idxmax()),
        int(result.table["elpd"].idxmin()),
    }:
        expected, error = brute_force(fit, codes == index)
        assert result.table["elpd"][index] == pytest.approx(
            expected, abs=4 * np.sqrt(2) * error + 0.02
        )
    assert result.elpd == pytest.approx(result.table["elpd"].sum())
    assert result.plot().has_data() and "Leave-one-out" in str(result)


@pytest.mark.parametrize("unit", ["subject", "cluster"])
def test_a_bad_pareto_k_is_refitted(fit, unit, monkeypatch):
    expected = fit.loo(unit).table["elpd"][0]

    def spoil_the_first(chunk):
        result = smoothed(chunk)
        first = abs(result[0] - expected) <= (0.2 if chunk.shape[1] == 1 else 0)
        result[0, first], result[2, first] = -99, 2
        return result

    monkeypatch.setattr(loo_module, "smoothed", spoil_the_first)
    first = fit.loo(unit).table.iloc[0]
    assert first["method"] == "refit" and first["elpd"] == pytest.approx(expected, abs=0.08)


def test_compare_ranks_the_true_model_first(small_fit):
    rivals = {"independent": model(copula="independence"), "bare": model(formula="1", tau=0.9)}
    fits = {name: bs.fit(spec, trial(), seed=1, progress=False) for name, spec in rivals.items()}
    table = bs.compare(fits | {"true": small_fit})
    assert table.index[0] == "true" and table["elpd"].is_monotonic_decreasing
    assert table.loc["true", "km_distance"] < table.loc["independent", "km_distance"]
    assert table["weight"].sum() == pytest.approx(1)
    assert all(len(ax.lines) == 4 for ax in table.plot())


def test_compare_by_cluster_takes_a_model_without_clusters(fit):
    flat = bs.fit(SPEC.replace(cluster=None), fit.data, seed=1, progress=False)
    table = bs.compare({"frailty": fit, "none": flat}, "cluster")
    assert table.loc["frailty", "elpd"] == pytest.approx(fit.loo("cluster").elpd)
    with pytest.raises(bs.ModelError, match="no clusters"):
        flat.loo("cluster")


@pytest.mark.parametrize(
    ("spec", "change", "message"),
    [
        (model(), lambda t: t.iloc[1:], "numbers of subjects"),
        (
            model(),
            lambda t: t.assign(relapse_time=t["relapse_time"] * 7, death_time=t["death_time"] * 7),
            "times",
        ),
        (model(), lambda t: t.assign(death=1 - t["death"]), "coding"),
        (model(time_unit="days"), lambda t: t, "time unit"),
    ],
)
def test_compare_refuses_other_data(small_fit, spec, change, message):
    with pytest.raises(bs.ModelError, match=message):
        bs.compare({"a": small_fit, "b": with_draws(spec, change(trial()))})


def test_clayton_beats_independence_on_the_ovarian_data(ovarian):
    fits = {
        c: bs.fit(ovarian_model(copula=c), ovarian, seed=1, progress=False)
        for c in ("independence", "clayton")
    }
    table = bs.compare(fits)
    print(table)
    assert table.index[0] == "clayton" and table["elpd_diff"].iloc[1] < -4 * table["dse"].iloc[1]


def test_arviz_takes_a_subject_censored_at_time_zero():
    import arviz

    table = trial(3, 20)
    table.loc[0, ["relapse_time", "relapse", "death_time", "death"]] = 0
    tree = with_draws(model(), table, draws=400).with_log_likelihood()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of the made-up draws
        assert float(arviz.loo(tree, pointwise=True).elpd_i[0]) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("draws", [100, 1000])
def test_smoothing_is_arvizs(draws):
    from arviz_stats.base import array_stats

    terms = -np.random.default_rng(0).gamma(2, np.geomspace(0.001, 1.5, 20), (draws, 20))
    weights, k = array_stats.psislw(terms.T)
    fitted = logsumexp(terms, axis=0) - np.log(draws)
    assert smoothed(terms) == pytest.approx(np.array([logsumexp(weights + terms.T, 1), fitted, k]))


@pytest.mark.parametrize("size", [2, 30, 500])
def test_a_gamma_frailty_integrates_to_its_closed_form(size):
    """For shape a and d events, it is h^d a^a Gamma(a + d) / (Gamma(a) (a + H)^(a + d))."""
    spec = bs.Model(
        bs.Endpoint("death", "death_time", "death", baseline="exponential"), cluster="centre"
    )
    table, eta = trial(3, size), np.array([0.001, 0.3, 5])
    fitted = with_draws(spec, table, 3, eta=eta, hazard_death=0.4).fitted
    subjects = fitted.data.fitted
    found = by_cluster(spec, fitted.values(), subjects, subjects.covariates.cluster)
    d, time = table.groupby("centre")[["death", "death_time"]].sum().to_numpy(float).T
    a = 1 / eta[:, None]
    expected = d * np.log(0.4) + a * np.log(a) - (a + d) * np.log(a + 0.4 * time)
    assert found == pytest.approx(expected + gammaln(a + d) - gammaln(a), abs=1e-4)


def test_the_kernel_gives_the_readable_likelihoods_in_pieces(monkeypatch):
    fitted = with_draws(model(), trial(3, 30), draws=30).fitted
    for name, size in {"_KERNEL_SUBJECTS": 40, "_KERNEL_CELLS": 0, "_CELLS": 500}.items():
        monkeypatch.setattr(pointwise, name, size)
    found = np.full((90, 30), np.nan)
    for rows, chunk in pointwise.by_subject(fitted.resolved, fitted.values(), fitted.data.fitted):
        found[rows] = chunk
    assert (
        pytest.approx(log_likelihood(fitted.model, fitted.values(), fitted.data.fitted)) == found.T
    )


@pytest.mark.parametrize("unit", ["subject", "cluster"])
def test_counts_score_as_repeated_rows(unit, monkeypatch):
    monkeypatch.setattr(loo_module, "_good_k", lambda _: np.inf)  # The draws are made up.
    table = trial(3, 20).assign(n=np.arange(60) % 4)
    repeated = table.loc[table.index.repeat(table["n"])].reset_index(drop=True)
    single = with_draws(SPEC, repeated, draws=100)
    values = single.fitted.values()
    own = {name: values[name] for name in values if name not in ("theta", "alpha")}
    counted = with_draws(SPEC.replace(weights="n"), table, draws=100, **own)
    ours, theirs = counted.loo(unit), single.loo(unit)
    assert (ours.elpd, ours.se, ours.p) == pytest.approx((theirs.elpd, theirs.se, theirs.p))
    if unit == "subject":
        expected = smoothed(log_likelihood(single.model, values, single.fitted.data.subjects))[0]
        assert ours.table["elpd"].to_numpy() == pytest.approx(expected)
        assert ours.se == pytest.approx(np.sqrt(90 * expected.var()))


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # ArviZ's own use of xarray
def test_arviz_scales_the_priors_as_we_do(small_fit):
    import arviz

    tree = small_fit.with_log_likelihood()
    assert "frailty" not in tree["log_prior"]
    theirs = arviz.psense_summary(tree)
    ours = small_fit.prior_sensitivity().table.set_index("parameter")
    for name in ("eta", "tau", "beta_death[arm]"):
        assert theirs.loc[name, "prior"] == pytest.approx(ours.loc[name, "prior"], abs=0.002)


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # ArviZ's own use of xarray
def test_arviz_scales_a_flat_prior():
    import arviz

    spec = model(bs.Piecewise(1), "1", cluster=None)
    tree = with_draws(spec, trial(3, 20), draws=400).with_log_likelihood()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        assert arviz.psense_summary(tree, prior_var_names=["tau"]).loc["tau", "prior"] == 0


def test_a_users_arviz_settings_change_nothing():
    import arviz

    short = {"seed": 1, "draws": 400, "progress": False}

    def results():
        plain = bs.Model(bs.Endpoint("death", "death_time", "death", baseline="weibull"))
        specs = {"arm": plain.replace(endpoints=[plain.endpoints[0].replace(formula="arm")])}
        specs["plain"] = plain
        fits = {k: bs.fit(own, trial(3, 30), **short) for k, own in specs.items()}
        fit = fits["arm"]
        tables = [bs.compare(fits), fit.summary(), fit.loo().table, fit.diagnostics().table]
        return [pd.DataFrame(own) for own in (*tables, fit.prior_sensitivity().table)]

    settings = {
        "data.sample_dims": ("sample",),
        "data.index_origin": 1,
        "stats.ci_prob": 0.5,
        "stats.ci_kind": "hdi",
        "stats.point_estimate": "median",
        "stats.round_to": 0,
        "stats.ic_pointwise": False,
        "stats.ic_scale": "deviance",
        "stats.ic_compare_method": "pseudo-bma",
        "plot.backend": "none",
    }
    with arviz.rc_context(settings):
        changed = results()
    for own, expected in zip(changed, results(), strict=True):
        pd.testing.assert_frame_equal(own, expected)
