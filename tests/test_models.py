"""The analyses in models/ find what they say, and its builders are the library's models."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytensor
import pytest
from pymc.model.transform.conditioning import remove_value_transforms

import bayes_surv as bs

MODELS = Path(__file__).parents[1] / "models"
BUILDERS = ["proportional_hazards", "shared_frailty", "joint_frailty_copula", "illness_death"]
# The illness-death builder needs relapse to be followed to the end, as it is for all but one.
BMT = bs.datasets.bmt().query("relapse == 1 or relapse_days == death_days")
CUTS = np.array([100.0, 250, 500]), np.array([80.0, 418])  # One death falls on a cut.
CUTS_AFTER = np.array([30.0, 90, 400])
FORMULA = "age + fab"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Save time on what tests/report covers: fewer replicates, and figures made but not drawn."""
    monkeypatch.setattr("bayes_surv.report.findings._REPLICATES", 200)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def run(name, folder, data=None):
    done = bs.run(MODELS / f"{name}.toml", data, folder, progress=False)
    assert done.converged
    return done, done.report.read_text(encoding="utf-8")


def test_bmt(tmp_path):
    done, page = run("bmt", tmp_path)
    assert done.checks["joint"].passed
    variants = pd.read_csv(tmp_path / "tables" / "sensitivity.csv")["variant"].unique()
    assert set(variants) == {"base model", "alpha = 1", "independence copula"}
    assert all(variant in page for variant in variants)
    assert len(list((tmp_path / "refits").iterdir())) == 4  # with death fitted alone


@pytest.mark.long
def test_colon(tmp_path):
    done, page = run("colon", tmp_path)
    effect = done.fits["main"].summary().loc["beta_death[rx[T.Lev+5FU]]", "mean"]
    assert effect == pytest.approx(-0.37, abs=0.12)  # Cox's estimate and its standard error
    assert done.checks["main"].passed
    assert list(done.comparison.index) == ["illness-death", "main", "constant"]
    assert done.predictions[0].table["mean"].iloc[1] == pytest.approx(0.69, abs=0.05)  # Cox's
    assert "The model failed 1 check" in page[page.index("<h2>Model constant</h2>") :]


@pytest.mark.long
def test_bladder(tmp_path):
    done, page = run("bladder", tmp_path)
    assert done.checks["joint"].passed
    contrast = pd.read_csv(tmp_path / "tables" / "contrasts.csv").iloc[-1]
    # The estimates of Ghosh and Lin, at 36 months.
    assert [contrast["at_reference"], contrast["at_value"]] == pytest.approx([1.89, 1.26], abs=0.3)
    assert "189 recurrence events" in page
    assert "The ratios compare subjects who are equally prone to events" in page


def test_ovarian(tmp_path, shared):
    done, _ = run("ovarian", tmp_path, shared / "data" / "ovarian.csv")
    means = done.fits["clayton"].summary()["mean"]
    found = means[["beta_relapse[CXCL12]", "beta_death[CXCL12]", "tau"]].tolist()
    assert found == pytest.approx([0.207, 0.166, 0.506], abs=0.02)


def test_subscriptions(tmp_path):
    customers = bs.datasets.subscriptions()[::10]
    customers.to_csv(tmp_path / "some.csv", index=False)
    done, page = run("subscriptions", tmp_path, tmp_path / "some.csv")
    table = pd.read_csv(tmp_path / "tables" / "predictions.csv")
    value = table[table["quantity"] == "Lifetime value"]
    active = customers.query("churned.isna()")
    assert value["customer"].tolist() == active["customer"].tolist()
    assert value["mean"].between(0, 24 * np.where(active["downgraded"].isna(), 50, 30)).all()
    assert value["mean"].sum() == pytest.approx(done.predictions[1].total["mean"].item())
    assert f"on average over {len(active):,} subjects" in page


@pytest.mark.long
def test_trials(tmp_path):
    patients = bs.datasets.trials().groupby("trial").head(140)
    patients.to_csv(tmp_path / "some.csv", index=False)
    done, page = run("trials", tmp_path, tmp_path / "some.csv")
    assert done.checks["main"].passed
    spread, surrogacy, left_out = (
        pd.read_csv(tmp_path / "tables" / f"main.{name}.csv")
        for name in ("heterogeneity", "surrogacy", "surrogacy-left-out")
    )
    pooled = spread.query("kind == 'pooled'")
    assert ((pooled["lower"] < [-0.4, -0.3]) & (pooled["upper"] > [-0.4, -0.3])).all()
    limits = surrogacy.set_index("quantity").loc["correlation"]
    assert 0.7 < limits["lower"] < 0.95 < limits["upper"]
    # The lower limit is within Monte Carlo error of the 0.85 that the verdict asks for.
    is_good = limits["lower"] >= 0.85
    assert ("it is a good surrogate" in repr(done)) == is_good
    assert ("rule, progression is a good surrogate" in page) == is_good
    assert len(left_out) == 15


def beside_the_librarys(name):
    """Return the builder's model of the bone marrow data, and the library's."""
    builder = runpy.run_path(MODELS / f"{name}.py")[name]
    time = BMT[["relapse_days", "death_days"]].to_numpy()
    event = BMT[["relapse", "death"]].to_numpy()
    x = BMT[["age", "fab"]].to_numpy()
    cluster = BMT["hospital"].factorize(sort=True)[0]
    relapse, death = (
        bs.Endpoint(own, f"{own}_days", own, formula=FORMULA, baseline=bs.Piecewise(cuts=cuts))
        for own, cuts in zip(("relapse", "death"), CUTS, strict=True)
    )
    if name == "proportional_hazards":
        return builder(time[:, 1], event[:, 1], x, CUTS[1]), bs.Model(death)
    if name == "shared_frailty":
        model = bs.Model(death, cluster="hospital")
        return builder(time[:, 1], event[:, 1], x, cluster, CUTS[1]), model
    if name == "illness_death":
        after = bs.Piecewise(cuts=CUTS_AFTER)
        model = bs.IllnessDeath(relapse, death, cluster="hospital", after_baseline=after)
        return builder(time, event, x, cluster, (*CUTS, CUTS_AFTER)), model
    model = bs.Model(relapse, death, cluster="hospital", dependence="1")
    return builder(time, event, x, cluster, CUTS), model


def densities(model):
    """Return a function that gives the log prior, the log-likelihoods and every variable."""
    natural = remove_value_transforms(model)
    priors = natural.logp(natural.free_RVs)
    (likelihood,) = natural.logp([natural["outcome"]], sum=False)
    variables = natural.free_RVs + natural.deterministics
    outputs = [priors, likelihood, *natural.replace_rvs_by_values(variables)]
    evaluate = pytensor.function(natural.value_vars, outputs, mode="FAST_COMPILE")

    def at(point):
        prior, pointwise, *values = evaluate(*(point[own.name] for own in natural.free_RVs))
        return prior, pointwise, {v.name: own for v, own in zip(variables, values, strict=True)}

    return at


@pytest.mark.parametrize("name", BUILDERS)
def test_a_builder_has_the_librarys_density(name):
    plain, model = beside_the_librarys(name)
    built = bs.build(model, BMT)
    theirs, ours = densities(plain), densities(built)
    rng = np.random.default_rng(1)
    for _ in range(4):
        # These lie within every prior's range.
        point = {
            own.name: rng.uniform(0.05, 0.9, own.shape.eval(mode="FAST_COMPILE"))
            for own in plain.free_RVs
        }
        for own in model.hazards:
            point[f"level_{own.name}"] -= 8
            point[f"scaled_beta_{own.name}"] -= 0.5
            point[f"steps_{own.name}"] = rng.normal(size=len(own.baseline.cuts))
        prior, pointwise, values = theirs(point)
        # The builder samples a level and scaled steps and effects, and the library what they give.
        for own in model.hazards:
            prior -= np.log(values[f"beta_{own.name}"] / point[f"scaled_beta_{own.name}"]).sum()
            prior -= np.log(values[f"hazard_{own.name}"]).sum()
            prior -= len(own.baseline.cuts) * np.log(values[f"roughness_{own.name}"])
        our_prior, our_pointwise, our_values = ours(values)
        assert prior == pytest.approx(our_prior, abs=1e-6)
        np.testing.assert_allclose(pointwise, our_pointwise, rtol=1e-8)
        for variable, value in our_values.items():
            np.testing.assert_allclose(values[variable], value)


@pytest.mark.long
@pytest.mark.parametrize("name", [*BUILDERS, "joint_frailty"])
def test_a_builders_example_converges(name):
    subprocess.run([sys.executable, MODELS / f"{name}.py"], check=True)
