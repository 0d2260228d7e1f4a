"""A model from `bs.build`, with a user's additions, gives a whole fit."""

import dataclasses
import datetime
import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.extended import compile_additions
from bayes_surv.inference.refits import refit_without
from tests.support import model, trial

TABLE = trial(3, 30)
RATE = bs.Prior("Gamma", alpha=2, beta=4)
DEATH = bs.Endpoint("death", "death_time", "death", baseline="exponential")
QUIET = {"seed": 1, "progress": False}
LABELS = {
    "number": [7, 3],
    "moment": pd.date_range("2020-01-01", periods=2),
    "day": [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
    "band": pd.interval_range(0, 2),
    "mixed": [1, "other"],
}


def conjugate(rows):
    """The rate's posterior, given the rows and 30 outside events in 100 units of time."""
    return stats.gamma(2 + rows["death"].sum() + 30, scale=1 / (4 + rows["death_time"].sum() + 100))


@pytest.fixture(scope="module")
def fit():
    with bs.build(bs.Model(DEATH, priors={"hazard_death": RATE}), TABLE) as built:
        built.add_coord("source", ["registry", "survey"])
        pm.Poisson("outside", pm.Data("years", 100.0) * built["hazard_death"], observed=30)
        scale = pm.HalfNormal("scale", [1, 2], dims="source")
        pm.Potential("pull", -0.5 * (scale**2 * [3, 0.75]).sum())
        pm.Deterministic("median", np.log(2) / built["hazard_death"])
        pm.Deterministic("constant", 0 * built["hazard_death"])
        pm.Deterministic(
            "exposure", built["hazard_death"] * TABLE["death_time"].values, dims="subject"
        )
        for axis, labels in LABELS.items():
            built.add_coord(axis, labels)
            pm.Deterministic(f"by_{axis}", scale > 0.5, dims=axis)
        pm.Deterministic("unlabelled", built["hazard_death"] * TABLE["age"].values)
        pm.ZeroSumNormal("always_zero", shape=1)
        with pm.Model("nested"):
            pm.Bernoulli("success", pm.Normal("chance", 0.5, 0.1), observed=1)
    fit = bs.fit(built, **QUIET)
    built.set_data("years", 1.0)  # The fit's refits must not see this.
    return fit


def test_the_additions_enter_the_posterior(fit):
    summary, exact = fit.summary(), conjugate(TABLE)
    rate = fit.idata.posterior["hazard_death"]
    assert fit.diagnostics().passed
    assert float(rate.mean()) == pytest.approx(exact.mean(), abs=0.1 * exact.std())
    assert float(rate.std()) == pytest.approx(exact.std(), rel=0.1)
    # The potential makes the two priors HalfNormal(0.5) and HalfNormal(1).
    scales = summary.loc[["scale[registry]", "scale[survey]"], "mean"]
    assert scales.tolist() == pytest.approx(np.sqrt(2 / np.pi) * np.array([0.5, 1]), rel=0.08)
    assert summary.loc["median", "mean"] == pytest.approx(float((np.log(2) / rate).mean()))
    assert "scale[survey]" in fit.diagnostics().table["parameter"].tolist()


def test_a_condition_is_summarised_as_its_probability_under_any_labels(fit):
    summary = fit.summary()
    exact = 2 * stats.norm.sf([1, 0.5])
    for rows in (["by_number[7]", "by_number[3]"], ["by_day[2020-01-01]", "by_day[2021-01-01]"]):
        assert summary.loc[rows, "mean"].tolist() == pytest.approx(exact, abs=0.04)
    assert fit.idata.posterior["by_moment"].sel(moment=LABELS["moment"][1]).mean() > 0.5


def test_it_predicts_checks_and_reports(fit, tmp_path):
    exact = conjugate(TABLE)
    survival = fit.survival(TABLE.head(1), 1).table["mean"].item()
    assert survival == pytest.approx(exact.expect(lambda rate: np.exp(-rate)), abs=0.003)
    assert len(fit.check(replicates=200, progress=False).table) > 1
    assert "added in PyMC" in repr(fit.prior_sensitivity())
    page = fit.report(tmp_path / "page.html", progress=False).read_text()
    assert (
        "extended in PyMC with scale, always_zero, nested::chance, median, constant, exposure"
        in page
    )
    assert "Added in PyMC" in page
    assert "extended the model in PyMC" in page.partition("</header>")[0]


def test_it_saves_and_loads_with_the_added_variables(fit, tmp_path):
    loaded = bs.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.idata.posterior.to_dataset().identical(fit.idata.posterior.to_dataset())
    assert loaded.summary().equals(fit.summary())
    assert pickle.loads(pickle.dumps(fit)).summary().equals(fit.summary())
    shared = bs.load(fit.save(tmp_path / "shared.nc", include_data=False))
    assert set(shared.idata.posterior) == {"hazard_death", "median", "constant", "nested::chance"}
    with pytest.raises(bs.ModelError, match="does not hold the PyMC code"):
        list(refit_without(loaded.fitted, [(0, np.arange(90) == 0)], None, None))


def test_a_variable_that_a_file_without_data_drops_still_fails_the_verdict(fit, tmp_path):
    table = fit.diagnostics().table.copy()
    table.loc[table["parameter"] == "scale[survey]", "r_hat"] = 1.5
    failed = dataclasses.replace(fit.diagnostics(), table=table)
    stuck = bs.Fit(dataclasses.replace(fit.fitted, diagnostics=failed))
    verdict = bs.load(stuck.save(tmp_path / "fit.nc", include_data=False)).diagnostics().verdict
    assert "R-hat is 1.500" in verdict and "survey" not in verdict


def test_a_refit_keeps_the_additions(fit):
    left_out = (TABLE["centre"] == 0).to_numpy()
    (outcome,) = refit_without(fit.fitted, [(0, left_out)], None, None)
    exact = conjugate(TABLE[~left_out])
    rate = outcome.posterior["hazard_death"]
    assert float(rate.mean()) == pytest.approx(exact.mean(), abs=0.1 * exact.std())
    assert float(rate.std()) == pytest.approx(exact.std(), rel=0.1)


def test_impossible_values_have_no_density_and_the_start_avoids_them():
    with bs.build(bs.Model(DEATH), TABLE) as built:
        # The formula for one success, log(chance), is finite beyond 1 too.
        pm.Bernoulli("success", pm.Normal("chance", 1.2, 0.3), observed=1)
    compiled = compile_additions(built, prepare(bs.Model(DEATH), TABLE).resolved, "auto").compiled
    assert 0 < compiled.origin[1] < 1
    half, most, beyond = (compiled.target.log_density([0, p])[0] for p in (0.5, 0.9, 1.1))
    exact = np.log([0.5, 0.9]) + stats.norm(1.2, 0.3).logpdf([0.5, 0.9])
    assert most - half == pytest.approx(exact[1] - exact[0])
    assert beyond == -np.inf


@pytest.mark.long
def test_a_start_without_density_says_so_and_an_initval_mends_it():
    with bs.build(bs.Model(DEATH), TABLE) as built:
        pm.Potential("high", pm.math.switch(built["hazard_death"] > 20, 0, -np.inf))
    with pytest.raises(bs.ModelError, match="set_initval"):
        bs.fit(built, **QUIET)
    built.set_initval(built["hazard_death"], 21.0)
    with pytest.warns(bs.ConvergenceWarning):  # The draws press against the wall.
        fit = bs.fit(built, draws=20, tune=50, **QUIET)
    assert fit.idata.posterior["hazard_death"].min() > 20


@pytest.mark.long
def test_outside_evidence_on_a_joint_model_reweights_its_posterior(small_fit):
    with bs.build(model(), small_fit.data) as built:
        pm.Normal("outside", built["beta_death"][0], 0.2, observed=0.0)
        pm.Potential("alike", -0.01 * pm.math.sum(built["frailty"] ** 2))
    extended = bs.fit(built, **QUIET)
    plain = small_fit.idata.posterior["beta_death"][..., 0].to_numpy().ravel()
    expected = plain @ special.softmax(stats.norm(0, 0.2).logpdf(plain))
    assert extended.summary().loc["beta_death[arm]", "mean"] == pytest.approx(expected, abs=0.015)
    assert "added in PyMC" in extended.check(progress=False).table["message"].iloc[-1]
    with pytest.raises(bs.ModelError, match="bear on the frailties"):
        extended.loo("cluster")


def test_a_built_model_without_additions_is_the_plain_fit(small_fit):
    fit = bs.fit(bs.build(model(), small_fit.data), **QUIET)
    assert fit.summary().equals(small_fit.summary())


def test_what_cannot_be_fitted_says_so():
    def built():
        return bs.build(model(), TABLE)

    with pytest.raises(bs.ModelError, match="has its data already"):
        bs.fit(built(), TABLE)
    with pytest.raises(bs.ModelError, match=r"that bs\.build returned"):
        bs.fit(pm.Model())
    with pytest.raises(bs.ModelError, match=r"to bs\.build too"):
        bs.fit(built(), backend="jax")
    with built() as discrete, pytest.raises(bs.ModelError, match="'coin' is discrete"):
        pm.Bernoulli("coin", 0.5)
        bs.fit(discrete)
    with built() as clash, pytest.raises(bs.ModelError, match="named 'cross_ratio'"):
        pm.Deterministic("cross_ratio", 2 * clash["theta"])
        bs.fit(clash)
    with bs.build(bs.Model(DEATH), TABLE) as twice:
        twice.add_coord("source", ["registry", "registry"])
        pm.Normal("bias", dims="source")
    with pytest.raises(bs.ModelError, match="'source' repeats a label"):
        bs.fit(twice)
