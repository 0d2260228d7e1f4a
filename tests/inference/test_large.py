"""Sampling from the mode, the Laplace approximation, and merging identical rows."""

from contextlib import nullcontext
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.data.counts import merged
from bayes_surv.data.prepare import prepare
from bayes_surv.inference import hamiltonian, posterior, sampling, targets
from bayes_surv.inference.curvature import Whitening, around_the_mode
from bayes_surv.inference.draws import by_element
from bayes_surv.inference.starts import typical_start
from bayes_surv.inference.trace import Sampler
from bayes_surv.model.likelihood import log_likelihood
from tests.analysis import covering
from tests.model.test_over_time import ROWS, split
from tests.support import model, trial, with_draws

SPEC = model(bs.Piecewise(4), "arm", cluster=None)


@pytest.fixture(scope="module")
def table():
    return trial(1, 5000)


@pytest.fixture(scope="module")
def by_nuts(table):
    return bs.fit(SPEC, table, seed=1, method="nuts", progress=False)


def assert_alike(fit, reference):
    ours, theirs = (by_element(each.fitted.posterior) for each in (fit, reference))
    for name, draws in theirs.items():
        # A roughness has so long a tail that two runs of NUTS differ by a tenth in its plain SD.
        if name.startswith("roughness"):
            ours[name], draws = np.log(ours[name]), np.log(draws)
        assert abs(ours[name].mean() - draws.mean()) < 0.15 * draws.std(), name
        assert ours[name].std() == pytest.approx(draws.std(), rel=0.12), name


def test_a_large_fit_starts_at_the_mode_and_agrees_with_nuts(table, by_nuts):
    fit = bs.fit(SPEC, table, seed=1, progress=False)
    verdict = fit.diagnostics()
    assert (verdict.sampler, verdict.passed, verdict.retried) == ("hmc", True, False)
    assert by_nuts.diagnostics().sampler == "nuts"
    assert_alike(fit, by_nuts)


def test_each_sampler_gives_only_the_statistics_that_it_has(table, by_nuts):
    by_hmc, quick = (bs.fit(SPEC, table, seed=1, method=method) for method in ("auto", "laplace"))
    of_trees = set(by_nuts.idata.sample_stats) - set(by_hmc.idata.sample_stats)
    assert of_trees == {"tree_depth", "reached_max_treedepth"}
    assert set(quick.idata.sample_stats) == {"lp"}


@pytest.mark.parametrize(
    ("faults", "draws", "ladder"),
    [
        (["diverges", "none"], None, [("hmc", 0.85), ("hmc", 0.98)]),
        (["stuck", "none"], None, [("hmc", 0.85), ("nuts", 0.85)]),
        (["unsuited", "none"], None, [("hmc", 0.85), ("nuts", 0.85)]),
        (["none"], 50, [("hmc", 0.85)]),
        (["stuck"] * 3, None, [("hmc", 0.85), ("nuts", 0.85), ("nuts", 0.98)]),
        (
            ["diverges"] * 5,
            None,
            [("hmc", 0.85), ("hmc", 0.98), ("nuts", 0.85), ("nuts", 0.98), ("nuts", 0.99)],
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::bayes_surv.ConvergenceWarning")
def test_the_ladder_of_a_large_fit(faults, draws, ladder, table, monkeypatch):
    climbed = []

    def scripted(name, target, tried):
        fault = faults[len(climbed)]
        climbed.append((name, tried.target_accept))

        def draw(count, thin):
            x = np.random.default_rng(0).normal(size=(4, count, target.size))
            x[0] += 5 * (fault == "stuck")
            return {"x": x, "diverging": np.full((4, count), fault == "diverges")}

        return None if fault == "unsuited" else Sampler(name, tried.tune, tried.draws, draw, None)

    monkeypatch.setattr(
        hamiltonian, "sampler", lambda of, tried, *_: nullcontext(scripted("hmc", of.target, tried))
    )
    monkeypatch.setattr(
        sampling, "_nuts", lambda of, _, tried, __: scripted("nuts", of.target, tried)
    )
    verdict = bs.fit(SPEC, table, seed=1, draws=draws).diagnostics()
    assert (climbed, verdict.sampler) == (ladder, ladder[-1][0])
    assert verdict.retried == (faults[0] in ("diverges", "stuck"))


def test_stated_settings_are_kept(table):
    fit = bs.fit(SPEC, table, seed=1, chains=3, draws=700, target_accept=0.97, progress=False)
    assert dict(fit.idata.sample_stats.sizes) == {"chain": 3, "draw": 700}
    assert fit.idata.sample_stats["acceptance_rate"].mean() > 0.93


def test_the_approximation_is_a_whole_fit(table, by_nuts, tmp_path):
    fit = bs.fit(SPEC, table, seed=1, method="laplace", progress=False)
    assert_alike(fit, by_nuts)
    loaded = bs.load(fit.save(tmp_path / "fit.nc")).diagnostics()
    assert (loaded.sampler, loaded.passed) == ("laplace", True)
    assert loaded.pareto_k == fit.diagnostics().pareto_k <= 0.7
    assert "Pareto's k" in " ".join(fit.summary().notes)
    assert "Laplace" in fit.report(tmp_path / "page.html", checks=False).read_text()


def test_an_unsafe_approximation_falls_back_and_says_so():
    fit = bs.fit(model(), trial(3, 15), seed=1, method="laplace", progress=False)
    assert fit.diagnostics().sampler == "nuts"
    assert "Laplace approximation is not safe" in " ".join(fit.summary().notes)


def rare_level(events, label):
    """Return 2,000 subjects, of whom the first 8 have a level of their own and so many events."""
    time = np.random.default_rng(0).exponential(size=2000)
    table = pd.DataFrame({"t": time.clip(max=1), "e": 1 * (time < 1), "g": ["b", "c"] * 1000})
    table.loc[:7, "t"] = np.linspace(0.3, 1, 8)
    table.loc[:7, "e"] = 1 * (np.arange(8) < events)
    table.loc[:7, "g"] = label
    death = bs.Endpoint("d", "t", "e", formula="g", baseline="exponential")
    return bs.Model(death, priors={"beta_d": bs.Prior("Normal", mu=0, sigma=5)}), table


def test_the_approximation_reaches_a_rare_levels_tail():
    """The others fix the rate r, so the effect b has the density exp(2 b - r T e^b) N(b; 0, 5)."""
    spec, table = rare_level(2, "z")
    common = table[table["g"] == "b"]
    expected = common["e"].sum() / common["t"].sum() * table["t"][:8].sum()
    b = np.linspace(-15, 4, 20_000)
    below = np.cumsum(scipy.special.softmax(2 * b - expected * np.exp(b) - b**2 / 50))
    fits = [bs.fit(spec, table, seed=seed, method="laplace") for seed in range(10)]
    assert {fit.diagnostics().sampler for fit in fits} == {"laplace"}
    limits = [fit.idata.posterior["beta_d"][..., -1].quantile([0.025, 0.975]) for fit in fits]
    assert np.interp(limits, b, below).mean(axis=0) == pytest.approx([0.025, 0.975], abs=0.007)


def test_a_tail_beyond_all_proposals_is_sampled():
    verdict = bs.fit(*rare_level(2, "a"), seed=1, method="laplace", progress=False).diagnostics()
    assert verdict.sampler == "hmc" and "tail" in verdict.fell_back


def test_arviz_does_not_take_resampled_draws_for_chains(tmp_path):
    fit = bs.fit(*rare_level(2, "z"), seed=1, method="laplace")
    idata = bs.load(fit.save(tmp_path / "fit.nc", include_data=False)).idata
    assert idata.posterior.attrs["sampler"] == "laplace"
    assert dict(idata.sample_stats.sizes) == {"chain": 1, "draw": 1000}
    summary = az.summary(idata, round_to="none")
    assert summary["r_hat"].isna().all()
    assert summary["ess_bulk"].mean() == pytest.approx(fit.diagnostics().least_ess, rel=0.4)


def test_clusters_that_do_not_differ_are_not_taken_for_two_modes():
    # The frailties are near 1 and say nothing of alpha, which then has only its prior's mode.
    case = ("paired", "lognormal", "frailty", "life table", "exact", None)
    made = prepare(*covering.model_for(case, 30_000)[:2])
    whole = posterior.Posterior.of(made.resolved, made.subjects, "auto")
    with whole.density() as density:
        assert typical_start(whole, density, np.random.default_rng(1)) is not None


def test_threads_change_no_digit(table, monkeypatch):
    monkeypatch.setattr(targets, "_ROWS_A_PART", 1000)
    draws = []
    for cores in (1, 3):
        monkeypatch.setattr(posterior, "cores", lambda cores=cores: cores)
        draws.append(bs.fit(SPEC, table, seed=2, method="laplace").idata.posterior)
    assert draws[0].equals(draws[1])


@pytest.mark.parametrize("formula", ["tve(arm) + age", "tve(arm)"])
def test_the_parts_add_up(formula, monkeypatch):
    monkeypatch.setattr(targets, "_ROWS_A_PART", 100)
    monkeypatch.setattr(targets, "_ROWS_A_COORDINATE", 1)
    rows = split(trial(3, 200), "death_time", np.full((600, 1), 0.3))
    rows["age"] += rows["start"]
    made = prepare(model(formula=formula, **ROWS), rows)
    whole = posterior.Posterior.of(made.resolved, made.subjects, "auto")
    x = np.random.default_rng(0).normal(0, 0.3, whole.target.size)
    with whole.density() as density:
        (value,), (gradient,) = density(x[None])
    assert len(whole.parts) > 2
    assert value == pytest.approx(whole.target.log_density(x)[0], rel=1e-12)
    assert gradient == pytest.approx(whole.target.log_density(x)[1], rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("target_accept", [0.5, 0.99], ids=["long steps", "short steps"])
def test_the_chains_are_exact_far_from_normal(target_accept):
    shapes = np.array([2.0, 5.0, 40.0])

    def log_gamma(x):
        return (shapes * x - np.exp(x)).sum(axis=1), shapes - np.exp(x)

    rng = np.random.default_rng(0)
    whitening = around_the_mode(log_gamma, np.zeros(3), np.zeros(3, bool))
    assert whitening.centre == pytest.approx(np.log(shapes), abs=0.01)
    whitening, step, position = hamiltonian.warm_up(
        log_gamma, whitening, rng.normal(size=(400, 3)), 0.4, 40, target_accept, rng
    )
    # The log of a gamma variable has its long tail on the left, and more so at a small shape.
    assert whitening.lean[0] < whitening.lean[1] < whitening.lean[2] < 0
    draws = np.empty((0, 3))
    for _ in range(100):
        position, _ = hamiltonian.move(whitening.of(log_gamma), position, step, rng)
        draws = np.vstack([draws, whitening.place(position.q)])
    assert draws.mean(axis=0) == pytest.approx(scipy.special.digamma(shapes), abs=0.015)
    assert draws.var(axis=0) == pytest.approx(scipy.special.polygamma(1, shapes), rel=0.04)


@given(st.floats(-0.8, 0.8), st.floats(-30, 30))
def test_a_lean_keeps_the_mass_and_can_be_undone(lean, at):
    def normal(x):
        return scipy.stats.norm.logpdf(x[:, 0]), -x

    straight = Whitening.at(normal, np.zeros((1, 1)), np.zeros(1, bool), np.zeros(1))
    whitening, grid = replace(straight, lean=lean), np.linspace(-40, 40, 801)
    leaning = whitening.of(normal)
    assert np.trapezoid(np.exp(leaning(grid[:, None])[0]), grid) == pytest.approx(1)
    q = at + np.array([[-1e-5], [0.0], [1e-5]])
    values, gradients = leaning(q)
    assert gradients[1, 0] == pytest.approx((values[2] - values[0]) / 2e-5, rel=1e-5, abs=1e-6)
    assert whitening.locate(whitening.place(q)) == pytest.approx(q, abs=1e-9)


def test_an_arrow_is_whitened_exactly():
    rng, per_cluster = np.random.default_rng(0), np.arange(503) >= 3
    precision = np.diag(rng.uniform(1, 3, 503) + 60 * ~per_cluster)
    precision[:3, 3:] = rng.normal(0, 0.2, (3, 500))
    precision[3:, :3] = precision[:3, 3:].T

    def normal(x):
        return -np.vecdot(x @ precision, x) / 2, -x @ precision

    whitening = Whitening.at(normal, np.zeros((1, 503)), per_cluster, np.zeros(503))
    q = rng.normal(size=(2, 503))
    assert whitening.diagonal.sum() == 500
    assert whitening.of(normal)(q)[1] == pytest.approx(-q, abs=1e-6)
    assert whitening.locate(whitening.place(q)) == pytest.approx(q)


@settings(max_examples=10)
@given(st.integers(0, 100), st.sampled_from([0.5, 1.0]))
def test_merging_keeps_the_likelihood(seed, step):
    first, terminal = model(formula="arm").endpoints
    spec = bs.Model(first.replace(composite=False), terminal, cluster="centre", time_grid=step)
    fit = with_draws(spec, trial(2, 150, seed, using=spec, beta_relapse=-0.5, beta_death=-0.3))
    subjects, values = fit.fitted.data.subjects, fit.fitted.values()
    fewer = merged(subjects)
    assert len(fewer) < 200 and fewer.count.sum() == 300
    totals = [log_likelihood(fit.model, values, rows) @ rows.count for rows in (subjects, fewer)]
    assert totals[0] == pytest.approx(totals[1], abs=1e-9)


@pytest.mark.long
def test_many_clusters_of_two_pass_without_the_retry():
    fit = bs.fit(model(), trial(2000, 2), seed=1, progress=False)
    verdict = fit.diagnostics()
    assert (verdict.sampler, verdict.passed, verdict.retried) == ("hmc", True, False)
    for name, truth in {"eta": 0.5, "alpha": 1.0, "tau": 0.5}.items():
        draws = fit.idata.posterior[name]
        assert abs(draws.mean() - truth) < 3.5 * draws.std()
