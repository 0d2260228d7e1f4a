import dataclasses

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_surv as bs
from bayes_surv.inference import sampling
from bayes_surv.inference.convergence import diagnose
from bayes_surv.inference.nutpie_interface import Target
from bayes_surv.inference.trace import thinned
from tests.support import TRUTH, cox, model, subjects, trial, z_scores


def test_the_default_fit_converges_on_the_truth(small_fit):
    assert small_fit.diagnostics().passed and not small_fit.diagnostics().retried
    # Six centres say too little about eta for its skewed posterior to be judged in SDs.
    assert abs(z_scores(small_fit, {k: v for k, v in TRUTH.items() if k != "eta"})).max() < 3
    posterior = small_fit.idata.posterior
    assert (posterior.sizes["chain"], posterior.sizes["draw"]) == (4, 1000)
    assert posterior["term_death"].to_numpy().tolist() == ["arm", "age"]
    assert posterior["cluster"].to_numpy().tolist() == list("012345")


def test_one_seed_gives_the_same_draws(small_fit):
    again, other = (bs.fit(model(), trial(), seed=seed, progress=False) for seed in (1, None))
    assert again.idata.posterior.equals(small_fit.idata.posterior)
    assert not other.idata.posterior.equals(small_fit.idata.posterior)
    assert bs.fit(model(), trial(), seed=other.seed, progress=False).idata.posterior.equals(
        other.idata.posterior
    )


def test_results_do_not_depend_on_the_units(small_fit):
    data = trial()
    data[["relapse_time", "death_time"]] *= 365.25 * 86400
    data["age"] = 1.7e9 + 1e6 * data["age"]
    fit = bs.fit(model(), data, seed=1, progress=False)
    ours, tidy = fit.summary(), small_fit.summary()
    scaled = ours["mean"] * np.where(ours["term"] == "age", 1e6, 1)
    assert (abs(scaled - tidy["mean"]) < 0.12 * tidy["sd"]).all()
    curves = fit.survival(data.head(3), 365.25 * 86400), small_fit.survival(trial().head(3), 1)
    assert curves[0].table["mean"].tolist() == pytest.approx(
        curves[1].table["mean"].tolist(), abs=0.01
    )


def test_one_endpoint_without_clusters_matches_cox():
    data = trial(2, 500)
    fit = bs.fit(bs.Model(model().endpoints[1]), data, seed=1, progress=False)
    estimate, error = cox(data["death_time"], data["death"], data[["arm", "age"]])
    assert fit.summary()["mean"].to_numpy() == pytest.approx(estimate, abs=0.15 * error.min())
    assert fit.summary()["sd"].to_numpy() == pytest.approx(error, rel=0.06)
    assert set(fit.idata.posterior.data_vars) == {"beta_death", "hazard_death", "roughness_death"}


def test_a_prior_acts_on_the_scale_that_results_show():
    data = trial().assign(age=lambda t: 100 * t["age"])
    priors = {
        "beta_death": bs.Prior("Normal", mu=[0.7, 0.01], sigma=1e-4),
        "eta": bs.Prior("Gamma", alpha=9e4, beta=3e4),
    }
    means = bs.fit(model(priors=priors), data, seed=1, progress=False).summary()["mean"]
    assert means[["beta_death[arm]", "beta_death[age]", "eta"]].tolist() == pytest.approx(
        [0.7, 0.01, 3], rel=0.02
    )
    with pytest.raises(bs.ModelError, match="one for each of"):
        bs.fit(model(priors={"beta_death": bs.Prior("Normal", mu=[1, 2, 3])}), data)


def test_the_summary_is_computed_from_the_draws(small_fit):
    table, posterior = small_fit.summary(0.8), small_fit.idata.posterior
    draws = posterior["beta_death"].sel(term_death="arm").to_numpy()
    row = table.loc["beta_death[arm]"]
    assert row[["hr_lower", "hr", "hr_upper"]].tolist() == pytest.approx(
        np.quantile(np.exp(draws), [0.1, 0.5, 0.9])
    )
    assert row["p_hr_below_1"] == (draws < 0).mean()
    assert table.loc["cross_ratio", "mean"] == pytest.approx(
        float(2 * (posterior["tau"] / (1 - posterior["tau"])).mean() + 1)
    )
    assert table["meaning"].str.split().str[0].tolist()[:6:2] == ["cause-specific", "net", "log"]
    assert (
        isinstance(table, pd.DataFrame)
        and table[["r_hat", "ess_bulk", "ess_tail"]].notna().all().all()
    )
    assert type(table.head()) is pd.DataFrame
    assert table.plot().has_data() and small_fit.diagnostics().plot().has_data()


def test_a_fit_that_fails_twice_says_so_everywhere():
    with pytest.warns(bs.ConvergenceWarning, match="ESS"):
        fit = bs.fit(model(), trial(), seed=1, chains=1, draws=40, tune=100, progress=False)
    assert fit.diagnostics().retried and not fit.diagnostics().passed
    assert fit.idata.posterior.sizes["draw"] == 40
    assert not fit.summary()["converged"].any()
    for shown in (repr(fit), fit.summary()._repr_html_(), repr(fit.survival(trial().head(1), 1))):
        assert "NOT CONVERGED" in shown


def test_a_divergence_is_retried_with_smaller_steps(monkeypatch):
    run, attempts = Target.run_chains, []

    def diverge_once(target, start, settings, *others):
        trace = run(target, start, settings, *others)
        trace["diverging"][0, 0] = not attempts
        attempts.append(settings)
        return trace

    monkeypatch.setattr(Target, "run_chains", diverge_once)
    verdict = bs.fit(model(), trial(), seed=1, method="nuts", progress=False).diagnostics()
    assert verdict.passed and verdict.retried_for == ("1 of the draws diverged",)
    assert (
        attempts[1].target_accept > attempts[0].target_accept
        and attempts[1].tune > attempts[0].tune
    )


@pytest.mark.parametrize(
    ("held", "options", "passed"),
    [
        (12, {}, True),
        (24, {"draws": 2000}, True),
        (500, {}, False),
        (3, {"draws": 150}, False),
    ],
    ids=["short", "short with stated draws", "beyond reach", "too few kept"],
)
@pytest.mark.filterwarnings("ignore::bayes_surv.ConvergenceWarning")
def test_chains_that_merely_fall_short_go_on(held, options, passed, monkeypatch):
    """Independent draws are each `held` for some moves, so that one in so many is effective."""
    made = []

    def sticky(target, start, settings, draws, thin, *others):
        made.append(settings)
        x = np.random.default_rng(len(made)).normal(size=(4, draws * thin, target.size))
        return {"x": x.repeat(held, axis=1)[:, : draws * thin : thin]}

    monkeypatch.setattr(Target, "run_chains", sticky)
    spec = bs.Model(bs.Endpoint("death", "death_time", "death", baseline="exponential"))
    fit = bs.fit(spec, trial(), seed=1, method="nuts", progress=False, **options)
    assert {settings.target_accept for settings in made[1:]} == {0.85 if passed else 0.98}
    assert len({settings.seed for settings in made}) == len(made)
    assert (fit.diagnostics().passed, fit.diagnostics().retried) == (passed, not passed)
    assert fit.idata.posterior.sizes["draw"] == options.get("draws", 1000)


def test_thinning_keeps_the_trouble_of_dropped_moves():
    trace = {"x": np.arange(8).reshape(1, 4, 2), "diverging": np.array([[1, 0, 0, 0]], bool)}
    kept = thinned(trace, 2)
    assert kept["x"].tolist() == [[[2, 3], [6, 7]]]
    assert kept["diverging"].tolist() == [[True, False]]


@pytest.mark.parametrize("fault", ["none", "R-hat", "bulk ESS", "diverged", "tree depth", "stuck"])
def test_each_part_of_the_verdict(fault):
    draws = np.random.default_rng(0).normal(size=(4, 1000))
    draws[0] += 0.5 * (fault == "R-hat")
    draws = {"bulk ESS": draws[:, :50].repeat(20, axis=1), "stuck": 0 * draws}.get(fault, draws)
    flags = {"diverging": fault == "diverged", "reached_max_treedepth": fault == "tree depth"}
    verdict = diagnose(xr.Dataset({"x": (("chain", "draw"), draws)}), xr.Dataset(flags))
    assert verdict.passed == (fault == "none")
    assert fault == "none" or fault in verdict.verdict


def test_an_interrupt_cancels_the_sampler_and_gives_no_fit(monkeypatch):
    import sys

    import nutpie  # noqa: F401

    sampler, cancelled = sys.modules["nutpie.sample"]._BackgroundSampler, []
    cancel = sampler.cancel

    def interrupt(self, timeout=None):
        raise KeyboardInterrupt

    monkeypatch.setattr(sampler, "wait", interrupt)
    monkeypatch.setattr(sampler, "cancel", lambda self: cancelled.append(cancel(self)))
    with pytest.raises(KeyboardInterrupt):
        bs.fit(model(), trial(), draws=100_000, method="nuts", progress=False)
    assert cancelled


@pytest.mark.parametrize(
    "options",
    [{"chains": 0}, {"draws": 1.5}, {"seed": -1}, {"backend": "gpu"}, {"target_accept": 1}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(bs.ModelError):
        bs.fit(model(), trial(), **options)


def test_another_model_compiles_once_for_its_structure(monkeypatch, caplog):
    import nutpie

    spec = model(
        "weibull", copula="gumbel", frailty="lognormal", entry="entry", entry_scheme="event-free"
    )
    truth = TRUTH | {"shape_relapse": 0.8, "shape_death": 1.5}

    def fit(size, unit):
        covariates = subjects(8, size).assign(entry=np.linspace(0, 0.4, 8 * size))
        data = bs.simulate(spec, covariates, truth, censoring=3, seed=size)
        data[["entry", "relapse_time", "death_time"]] *= unit
        return bs.fit(spec, data, seed=1, chains=2, progress=False)

    first = fit(40, 1)
    assert "Rewrite failure" not in caplog.text
    monkeypatch.setattr(nutpie, "compile_pymc_model", None)
    for result in (first, fit(30, 365)):
        assert result.diagnostics().passed and abs(z_scores(result, truth)).max() < 3


@pytest.mark.long
def test_jax_has_the_kernels_density_in_float64_and_samples(small_fit):
    from bayes_surv.inference.targets import compile_target
    from bayes_surv.model.event_counts import EventCounts

    fitted = small_fit.fitted
    parts = (
        fitted.resolved,
        fitted.data.subjects,
        EventCounts.of(fitted.resolved, fitted.data.subjects),
    )
    kernel, on_jax = (compile_target(*parts, backend) for backend in ("auto", "jax"))
    x = np.random.default_rng(0).normal(size=kernel.size)
    assert on_jax.log_density(x)[1] == pytest.approx(kernel.log_density(x)[1], rel=1e-9, abs=1e-9)
    settings = dataclasses.replace(fitted.settings, backend="jax", chains=2, draws=300, tune=200)
    tau = sampling.sample(*parts[:2], settings, retry=False).posterior["tau"]
    assert float(tau.mean()) == pytest.approx(
        small_fit.summary().loc["tau", "mean"], abs=0.3 * float(tau.std())
    )


# With more deaths than relapses, an alpha of 3.5 is a second, far lower mode. Chains that start at
# the priors' centres all end there, and pass the verdict.
TWO_MODES = {
    "alpha": -0.7,
    "frailty": [0.15, 0.6, 1.2, 3.0],
    "hazard_relapse": 0.4,
    "hazard_death": 2.0,
}


# At a rare seed a draw diverges in the retry too. Chains that disagree still fail the test.
@pytest.mark.filterwarnings(r"ignore:NOT CONVERGED.*results. \d of the draws diverged")
@pytest.mark.parametrize("seed", range(4))
def test_a_negative_alpha_is_found(seed):
    fit = bs.fit(model(), trial(4, 75, seed, **TWO_MODES), seed=seed, chains=2, progress=False)
    assert abs(z_scores(fit, {"alpha": -0.7})).max() < 3


def test_the_built_model_starts_at_a_negative_alpha():
    from pymc.initial_point import make_initial_point_fn

    built = bs.build(model(), trial(4, 75, 0, **TWO_MODES))
    start = make_initial_point_fn(model=built, return_transformed=False)(0)
    assert start["alpha"] < 0 and (np.diff(start["frailty"]) > 0).all()


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:Numba will use object mode")
@pytest.mark.parametrize("baseline", ["piecewise", "exponential"])
def test_sampling_the_built_model_finds_a_negative_alpha(baseline):
    import pymc as pm

    with bs.build(model(baseline), trial(4, 75, 0, **TWO_MODES)):
        idata = pm.sample(200, tune=200, chains=8, random_seed=1, progressbar=False)
    assert idata["posterior"]["alpha"].mean("draw").values == pytest.approx(-0.7, abs=0.4)
