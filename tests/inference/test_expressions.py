"""Parameters and offsets that a user states in PyMC."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayes_surv as bs
from tests.support import model, trial

MODELS = Path(__file__).parents[2] / "models"
TABLE = trial(6, 40, eta=0.6)
DEATH = bs.Endpoint("death", "death_time", "death", formula="arm", baseline="exponential")
QUIET = {"seed": 1, "progress": False}


def log_likelihood_at(built, **point):
    """Return the subjects' log-likelihoods, with the other variables at their initial values."""
    compiled = built.compile_logp([built["outcome"]], sum=False, mode="FAST_COMPILE")
    return compiled(built.initial_point(0) | point)[0]


def test_the_likelihood_is_that_of_the_expressions_and_offsets():
    offsets = np.linspace(-1, 1, len(TABLE))
    built = bs.build(
        bs.Model(DEATH),
        TABLE,
        parameters={
            "hazard_death": lambda: pm.math.exp(pm.Normal("level")),
            "beta_death": lambda: 2 * pm.modelcontext(None)["level"],
        },
        offsets={"death": lambda: pm.modelcontext(None)["beta_death"][0] * offsets},
    )
    assert [variable.name for variable in built.free_RVs] == ["level"]
    log_rate = -0.5 - (TABLE["arm"] - TABLE["arm"].mean()) - offsets
    expected = TABLE["death"] * log_rate - np.exp(log_rate) * TABLE["death_time"]
    assert np.allclose(log_likelihood_at(built, level=np.array(-0.5)), expected)


def test_subjects_with_several_rows_are_named_in_the_order_of_their_offsets():
    rows = pd.DataFrame({"id": ["p2", "p2", "p10", "p1"], "start": [0, 1, 0, 0]})
    rows = rows.assign(death_time=[1, 3, 2, 4], death=[0, 1, 1, 0])
    factors = pd.Series({"p2": 2.0, "p10": 3.0, "p1": 5.0})

    def offsets():
        return np.log(factors[list(pm.modelcontext(None).coords["subject"])].to_numpy())

    spec = bs.Model(DEATH.replace(formula="1"), subject="id", start="start")
    rate = {"hazard_death": lambda: pm.math.exp(pm.Normal("level"))}
    built = bs.build(spec, rows, parameters=rate, offsets={"death": offsets})
    found = dict(zip(built.coords["subject"], log_likelihood_at(built), strict=True))
    assert found == pytest.approx({"p2": np.log(2) - 6, "p10": np.log(3) - 6, "p1": -20})


def test_a_prior_that_is_replaced_leaves_none_of_its_parts_behind():
    stated = {
        "hazard_death": lambda: pm.Exponential("hazard_death", 1, dims="piece_death"),
        "frailty": lambda: pm.LogNormal("u", dims="cluster"),
        "theta": lambda: pm.HalfNormal("strength"),
    }
    free = {variable.name for variable in bs.build(model(), TABLE, parameters=stated).free_RVs}
    assert free >= {"hazard_death", "u", "strength", "roughness_relapse", "alpha"}
    assert not free & {"roughness_death", "eta", "tau"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": {"beta_deth": lambda: 0}}, "beta_death"),
        ({"parameters": {"beta_death": 0.3}}, "functions without arguments"),
        ({"parameters": {"beta_death": lambda: None}}, "must return its expression"),
        ({"parameters": {"beta_death": lambda: 2 * pm.Normal("beta_death")}}, "no other variable"),
        ({"parameters": {"beta_death": lambda: np.zeros(3)}}, r"must have \(1,\)"),
        ({"offsets": {"relapse": lambda: 0}}, "death"),
        ({"offsets": {"death": lambda: np.zeros(3)}}, r"must have \(240,\)"),
    ],
)
def test_a_mistake_is_named_before_anything_compiles(options, message):
    with pytest.raises(bs.ModelError, match=message):
        bs.build(bs.Model(DEATH), TABLE, **options)


def test_an_expression_outside_its_range_is_refused():
    stated = {"hazard_death": lambda: pm.Normal("log_rate", -1)}
    with pytest.raises(bs.ModelError, match="hazard_death must lie between 0 and inf"):
        bs.fit(bs.build(bs.Model(DEATH), TABLE, parameters=stated), **QUIET)


@pytest.mark.long
def test_the_default_priors_restated_give_the_default_fit(tmp_path):
    plain = bs.fit(model(), TABLE, draws=2000, **QUIET)
    resolved = plain.fitted.resolved

    def effects(name):
        sd = 1 / np.array([0.5, TABLE["age"].std(ddof=0)])
        return lambda: pm.Normal(name, 0, sd, dims=name.replace("beta", "term"))

    def baseline():
        steps = resolved.model.hazards[1].baseline.step_variances ** 0.5
        roughness = pm.LogNormal("step", np.log(0.3), 0.6)
        moves = roughness * steps * pm.Normal("moves", shape=len(steps))
        walk = pm.math.concatenate([[0], moves.cumsum()])
        level = pm.Normal("level", np.log(resolved.crude_rates[1]), 2)
        return pm.math.exp(level + walk - walk.mean())

    def frailty():
        eta = pm.Gamma("eta", alpha=0.5, beta=0.5)
        return pm.Gamma("u", alpha=1 / eta, beta=1 / eta, dims="cluster")

    stated = {name: effects(name) for name in ("beta_relapse", "beta_death")}
    stated |= {"hazard_death": baseline, "frailty": frailty}
    stated |= {"alpha": lambda: pm.Normal("power", 1, 1), "tau": lambda: pm.Uniform("rank", 0, 1)}
    fit = bs.fit(bs.build(model(), TABLE, parameters=stated), draws=2000, **QUIET)
    assert fit.diagnostics().passed
    expected, found = plain.fitted.values(), fit.fitted.values()
    for name in [*stated, "eta", "theta", "hazard_relapse"]:
        quartiles = [np.quantile(v[name], [0.25, 0.5, 0.75], axis=0) for v in (expected, found)]
        gaps = abs(quartiles[0] - quartiles[1]) / expected[name].std(axis=0)
        print(name, gaps.max().round(2))
        assert gaps.max() < 0.2, name

    rows = TABLE.head(3)
    loaded = bs.load(fit.save(tmp_path / "fit.nc"))
    survival = loaded.survival(rows, 2).table["mean"]
    assert np.allclose(survival, plain.survival(rows, 2).table["mean"], atol=0.01)
    assert loaded.survival(rows.drop(columns="centre"), 2).table["mean"].between(0, 1).all()
    assert fit.loo(progress=False).elpd == pytest.approx(plain.loo(progress=False).elpd, abs=1)
    page = loaded.report(tmp_path / "page.html", progress=False).read_text()
    assert "an expression in PyMC" in page
    options = {"endpoint": "relapse", "checks": False, "progress": False}
    assert "would lack the PyMC" in fit.report(tmp_path / "first.html", **options).read_text()
    assert "would lack your PyMC expression" in str(fit.summary().notes)


def example(name):
    return runpy.run_path(MODELS / f"{name}.py")


@pytest.mark.long
def test_the_gaussian_process_finds_a_u_shape():
    page = example("gaussian_process")
    fit = bs.fit(page["gaussian_process"](page["simulated"](seed=1)), **QUIET)
    ages = np.arange(35, 81, 3)
    found = np.log(fit.hazard_ratio("age", [55, *ages]).draws.to_numpy())
    truth = page["true_effect"](ages)
    print(np.sqrt(np.mean((found.mean(axis=0) - truth) ** 2)), truth.std())
    assert fit.diagnostics().passed
    assert (abs(found.mean(axis=0) - truth) < 3 * found.std(axis=0)).all()
    assert np.corrcoef(found.mean(axis=0), truth)[0, 1] > 0.95


@pytest.mark.long
def test_the_spatial_frailty_finds_the_map_better_than_independent_ones():
    page = example("spatial_frailty")
    (truth, neighbours), patients = page["true_map"](), page["simulated"](seed=1)
    fit = bs.fit(page["spatial_frailty"](patients, neighbours), **QUIET)

    def error(fit):
        found = np.log(fit.idata.posterior["frailty"]).mean(("chain", "draw")).to_series()
        return (found - truth).std()

    errors = error(fit), error(bs.fit(page["MODEL"], patients, **QUIET))
    print(errors, fit.summary().iloc[0][["mean", "lower", "upper"]])
    assert fit.diagnostics().passed
    assert errors[0] < 0.85 * errors[1]
    assert abs(fit.summary()["mean"].iloc[0] + 0.4) < 3 * fit.summary()["sd"].iloc[0]


@pytest.mark.long
def test_offsets_remove_the_bias_of_a_measurement_error_and_give_a_whole_fit(tmp_path):
    page = example("measurement_error")
    patients = page["simulated"](seed=1)
    fit = bs.fit(page["measurement_error"](patients, page["ERROR"]), **QUIET)
    naive, corrected = (f.summary().iloc[0] for f in (bs.fit(fit.model, patients, **QUIET), fit))
    assert fit.diagnostics().passed
    assert naive["upper"] < corrected["lower"] < page["TRUE_EFFECT"] < corrected["upper"]
    assert fit.loo(progress=False).elpd < 0  # It may need a refit, which a loaded fit cannot do.

    fit = bs.load(fit.save(tmp_path / "fit.nc"))
    draws, centre = fit.fitted.values(), patients["marker"].mean()
    new = pd.DataFrame({"marker": [centre, centre + 1], "offset_death": [0, np.log(2)]})
    ratios = fit.cumulative_hazard(new, 1).draws.to_numpy()[..., 0]
    assert np.allclose(ratios[:, 1] / ratios[:, 0], 2 * np.exp(draws["beta_death"][:, 0]))
    fitted_row = fit.cumulative_hazard(fit.data.iloc[[7]], 1).draws.to_numpy().ravel()
    linear = draws["beta_death"][:, 0] * (patients["marker"][7] - centre)
    assert np.allclose(fitted_row / ratios[:, 0], np.exp(linear + draws["offset_death"][:, 7]))
    with pytest.raises(bs.DataError, match="offset_death"):
        fit.survival(patients.head(2), 1)

    assert fit.check(progress=False).passed
    assert fit.contrast("marker", [0, 1], times=2).table["upper"].item() < 0
    assert "scores[" not in fit.report(tmp_path / "page.html", progress=False).read_text()
    shared = bs.load(fit.save(tmp_path / "shared.nc", include_data=False))
    assert not {"scores", "offset_death"} & set(shared.idata.posterior)
    assert np.allclose(shared.cumulative_hazard(new, 1).draws.to_numpy()[..., 0], ratios)
    assert "marker" in shared.report(tmp_path / "shared.html", progress=False).read_text()
