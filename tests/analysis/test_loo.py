import warnings

import numpy as np
import pytest
from scipy.special import logsumexp

import bayes_surv as bs
from bayes_surv.analysis import loo as loo_module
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
    expected, smoothed = fit.loo(unit).table["elpd"][0], loo_module._smoothed

    def spoil_the_first(chunk):
        result = smoothed(chunk)
        if abs(result[0, 0] - expected) < 0.2 and (chunk.shape[1] == 1 or result[0, 0] == expected):
            result[[0, 2], 0] = -99, 2
        return result

    monkeypatch.setattr(loo_module, "_smoothed", spoil_the_first)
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
    pointwise = with_draws(model(), table, draws=400).with_log_likelihood()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of the made-up draws
        assert float(arviz.loo(pointwise, pointwise=True).elpd_i[0]) == pytest.approx(0, abs=1e-9)
