import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytest

import bayes_surv as bs
from tests.support import model, trial

pytestmark = pytest.mark.filterwarnings("ignore:Numba will use object mode")
PYTHON = {"compile_kwargs": {"mode": "FAST_COMPILE"}}

DRIFTING = model(bs.Piecewise(3), "tve(arm) + age", copula="asymmetric-clayton", alpha=1)
RICHER = {
    "asymmetric": DRIFTING,
    "illness-death": bs.IllnessDeath(*DRIFTING.endpoints, cluster="centre", alpha=1),
}


@pytest.fixture(scope="module")
def built(small_fit):
    return bs.build(model(), small_fit.data)


@pytest.mark.long
def test_pymc_samples_the_posterior_that_fit_does(built, small_fit):
    idata = pm.sample(500, tune=400, chains=2, model=built, random_seed=1, progressbar=False)
    assert set(idata.posterior.data_vars) == set(small_fit.idata.posterior.data_vars)
    for name in ("beta_relapse", "beta_death", "tau", "alpha", "hazard_death"):
        theirs, ours = idata.posterior[name], small_fit.idata.posterior[name]
        axes = ("chain", "draw")
        assert (abs(theirs.mean(axes) - ours.mean(axes)) < 0.25 * ours.std(axes)).all()


def test_both_predictive_samplers_replicate_the_study(built, small_fit):
    prior = pm.sample_prior_predictive(20, model=built, random_seed=1, **PYTHON)
    thinned = small_fit.idata.isel(draw=slice(0, 25), missing_dims="ignore")
    after = pm.sample_posterior_predictive(
        thinned, model=built, random_seed=1, progressbar=False, **PYTHON
    )
    for outcome in (prior.prior_predictive["outcome"], after.posterior_predictive["outcome"]):
        assert (outcome.sel(field="time_relapse") <= outcome.sel(field="time_death")).all()
    for name in ("relapse", "death"):
        replicated = after.posterior_predictive["outcome"].sel(field=f"event_{name}")
        assert float(replicated.mean()) == pytest.approx(small_fit.data[name].mean(), abs=0.03)


def test_pymcs_log_likelihood_and_arvizs_loo_agree_with_ours(built, small_fit):
    idata = pm.compute_log_likelihood(
        small_fit.idata.copy(), model=built, progressbar=False, **PYTHON
    )
    ours = small_fit.with_log_likelihood().log_likelihood["outcome"]
    np.testing.assert_allclose(idata.log_likelihood["outcome"], ours, atol=1e-10)
    assert "log_likelihood" not in small_fit.idata
    # ArviZ only warns of a subject with a high Pareto k, which we treat exactly.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        theirs = az.loo(idata, pointwise=True)
    reliable = theirs.pareto_k.to_numpy() <= 0.7
    assert abs(small_fit.loo().table["elpd"] - theirs.elpd_i.to_numpy())[reliable].sum() < 0.1


def test_the_density_follows_the_outcome_that_it_is_given(built, small_fit):
    point = {name: v[0] for name, v in small_fit.fitted.values(1).items() if name != "theta"}
    outcome = small_fit.idata.observed_data["outcome"].to_numpy()
    fixed = pm.do(built, point)
    here, later = (
        pm.logp(fixed["outcome"], o).eval(mode="FAST_COMPILE")
        for o in (outcome, outcome * [2, 2, 1, 1])
    )
    censored = outcome[:, 2:].sum(axis=1) == 0
    assert (later[censored] < here[censored]).all()


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:`find_MAP` will:FutureWarning")
def test_pymcs_own_sampler_takes_the_model_to_other_processes():
    table = trial(3, 30)
    death = bs.Endpoint("death", "death_time", "death", baseline="exponential")
    prior = {"hazard_death": bs.Prior("Gamma", alpha=2, beta=4)}
    built = bs.build(bs.Model(death, priors=prior), table)
    options = {"chains": 2, "cores": 2, "mp_ctx": "spawn", "compute_convergence_checks": False}
    idata = pm.sample(model=built, nuts_sampler="pymc", random_seed=1, progressbar=False, **options)
    shape, rate = 2 + table["death"].sum(), 4 + table["death_time"].sum()
    assert float(idata.posterior["hazard_death"].mean()) == pytest.approx(shape / rate, rel=0.02)
    mode = pm.find_MAP(model=built, progressbar=False)["hazard_death"]
    assert mode == pytest.approx((shape - 1) / rate, rel=1e-3)


def test_asking_for_second_derivatives_gives_the_backend_that_has_them():
    built = bs.build(model("exponential", cluster=None), trial(1, 30))
    with pytest.raises(bs.ModelError, match="backend='pytensor'") as refusal:
        pm.find_hessian({}, model=built)
    assert len(str(refusal.value)) < 200


@pytest.mark.long
def test_the_plain_graph_has_second_derivatives():
    """A rate with a Gamma(2, 4) prior has the log density (1 + events) log(rate) - c rate."""
    table = trial()
    death = bs.Endpoint("death", "death_time", "death", baseline="exponential")
    spec = bs.Model(death, priors={"hazard_death": bs.Prior("Gamma", alpha=2, beta=4)})
    plain = pm.model.transform.conditioning.remove_value_transforms(
        bs.build(spec, table, backend="pytensor")
    )
    hessian = pm.find_hessian({"hazard_death": 0.5}, model=plain, negate_output=False)
    assert hessian.item() == pytest.approx(-(1 + table["death"].sum()) / 0.5**2)


@pytest.mark.parametrize("backend", ["auto", "pytensor"])
@pytest.mark.parametrize("case", RICHER)
def test_richer_models_simulate_from_their_priors(case, backend):
    built = bs.build(RICHER[case], trial(3, 30), backend=backend)
    drawn = pm.sample_prior_predictive(10, model=built, random_seed=1, **PYTHON)
    outcome = drawn.prior_predictive["outcome"]
    assert (outcome.sel(field="time_relapse") <= outcome.sel(field="time_death")).all()
    assert 0 < outcome.sel(field="event_death").mean() < 1
    assert (drawn.prior["drift_relapse"].std("draw") > 0).all()


@pytest.mark.long
@pytest.mark.parametrize(
    ("case", "backend"), [("asymmetric", "auto"), ("illness-death", "pytensor")]
)
def test_richer_models_take_additions(case, backend):
    """An addition that only reads the parameters leaves their posterior as it was."""
    table = trial(4, 60)
    with bs.build(RICHER[case], table, backend=backend) as built:
        pm.Normal("copy", built["drift_relapse"][0, 0], 0.3)
    extended = bs.fit(built, seed=1, backend=backend, progress=False).summary()
    plain = bs.fit(RICHER[case], table, seed=2, progress=False).summary().query("sd > 0")
    assert "copy" in extended.index
    assert ((extended["mean"] - plain["mean"]).abs() / plain["sd"]).max() < 0.2
