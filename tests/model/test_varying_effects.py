"""Effects that vary by cluster: formulas, the prior, its coordinates and the integral over them."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayes_surv as bs
from bayes_surv.analysis.new_clusters import by_cluster
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.targets import compile_target
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.model.likelihood import log_likelihood
from bayes_surv.model.modes import find_modes
from bayes_surv.model.prior_draws import draw_effect_spread
from bayes_surv.model.truth import complete_truth
from bayes_surv.model.varying_effects import ClusterEffects, correlations
from bayes_surv.spec.formula import parse_formula, write_formula
from tests.kernel.test_combinations import check_kernel
from tests.support import TRUTH, model, subjects, trial, with_draws

TABLE = trial()
VARYING = model(formula="arm + age + (arm | centre)")


@pytest.mark.parametrize(
    ("formula", "varying"),
    [
        ("(arm | centre) + age", ["arm"]),
        ("age + arm + (1 + arm|centre)", ["arm"]),
        ("tve(arm) + (0 + age + arm | `centre`)", ["arm", "age"]),
        ("(age | centre) + (I(arm * (age > 0)) | centre)", ["age", "I(arm * (age > 0))"]),
    ],
)
def test_the_terms_that_vary(formula, varying):
    resolved = prepare(model(formula=formula), TABLE).resolved
    assert list(resolved.labels["effect_death"]) == varying
    assert vars(parse_formula(write_formula(parse_formula(formula)))) == vars(
        parse_formula(formula)
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("arm + (0 | centre)", "Before a bar comes 1"),
        ("arm + (arm | site)", "cluster='site'"),
        ("arm | centre", "in brackets"),
        ("(arm | centre/site)", "varies by one column"),
        ("age:(arm | centre)", "in brackets"),
        ("(arm || centre)", "in brackets"),
        ("(arm | centre) + (age | site)", "one column only"),
        ("(tve(arm) | centre)", "both ways"),
    ],
)
def test_what_is_refused(formula, message):
    with pytest.raises(bs.ModelError, match=message):
        model(formula=formula)


@given(size=st.integers(1, 4), seed=st.integers(0, 100), scale=st.sampled_from([1e-4, 0.3, 3]))
def test_the_prior_is_normal_and_its_coordinates_invert(size, seed, scale):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(2, size, size))
    prior = ClusterEffects(rng.normal(size=(2, size)), roots @ roots.mT * 10)
    sd, partial = scale * rng.uniform(0.5, 1, size), rng.uniform(-0.9, 0.9, size * (size - 1) // 2)
    inputs = sd, partial, rng.normal(size=size)
    z = rng.normal(size=(2, size))
    value, log_jacobian = prior.constrain(np, z, *inputs)
    assert prior.unconstrain(np, value, *inputs) == pytest.approx(z, abs=1e-8)
    # The map is linear.
    moved = [prior.constrain(np, z + step.reshape(z.shape), *inputs)[0] for step in np.eye(z.size)]
    assert log_jacobian == pytest.approx(np.linalg.slogdet((moved - value).reshape(z.size, -1))[1])
    correlation = np.eye(size)
    if size > 1:
        correlation[np.triu_indices(size, 1)] = correlations(partial, size, np)
    normal = stats.multivariate_normal(cov=np.triu(correlation) + np.triu(correlation, 1).T)
    expected = normal.logpdf(value / sd).sum() - 2 * np.log(sd).sum()
    assert prior.log_prior(np, value, *inputs) == pytest.approx(expected)


def test_all_correlation_matrices_are_equally_likely():
    """Among four effects, each correlation is then 2 Beta(2, 2) - 1."""
    resolved = prepare(model(formula="(arm + age | centre)"), TABLE).resolved
    drawn = draw_effect_spread(resolved, np.random.default_rng(0), 5000)
    for pair in drawn["effect_correlation"].T:
        assert stats.kstest(pair, stats.beta(2, 2, -1, 2).cdf).pvalue > 0.001
    assert stats.kstest(drawn["effect_sd_death"][:, 0], stats.halfnorm(0, 0.5).cdf).pvalue > 0.001


def designs():
    first, terminal = VARYING.endpoints
    stratified = [own.replace(strata="centre", baseline="exponential") for own in (first, terminal)]
    return {
        "copula": VARYING,
        "illness-death": bs.IllnessDeath(first, terminal, cluster="centre"),
        "one endpoint": bs.Model(
            terminal.replace(formula="tve(arm) + (age | centre)"), cluster="centre"
        ),
        "own baselines": bs.Model(*stratified, cluster="centre"),
        "own baselines for relapse": bs.Model(stratified[0], terminal, cluster="centre"),
    }


@pytest.mark.parametrize("name", designs())
def test_the_sampler_follows_the_readable_posterior(name):
    made = prepare(designs()[name], TABLE)
    counts = EventCounts.of(made.resolved, made.subjects)
    target = compile_target(made.resolved, made.subjects, counts, "auto")

    def readable(x):
        at = Coordinates(made.resolved, counts, x)
        return (
            at.log_prior + log_likelihood(made.resolved.model, at.with_fixed, made.subjects).sum()
        )

    x, step = np.random.default_rng(0).normal(0, [[0.3], [1e-6]], (2, target.size))
    value, gradient = target.log_density(x)
    assert value == pytest.approx(readable(x))
    assert 2 * gradient @ step == pytest.approx(readable(x + step) - readable(x - step), rel=1e-5)
    assert ("eta" in made.resolved.parameters) == (name != "own baselines")


def test_the_simulator_agrees_with_the_likelihood():
    spec = model(bs.Piecewise(cuts=[]), "arm + (arm + age | centre)")
    distances = np.random.default_rng(0).normal(0, 0.4, (3, 4))
    truth = TRUTH | {"frailty": [0.6, 1, 1.5], "cluster_effect": distances, "effect_correlation": 0}
    truth |= {"effect_sd_relapse": 1, "effect_sd_death": 1}
    made = prepare(spec, bs.simulate(spec, subjects(3, 2000), truth, censoring=3, seed=0))
    values = complete_truth(made.resolved, truth, None)[1]
    read = {name: own for name, own in values.items() if not name.startswith("effect_")}
    for name, score in check_kernel(made, read).items():
        assert abs(score.mean()) < 4.5 * score.std() / np.sqrt(len(score)), name


def test_a_clusters_effects_are_integrated_out():
    values = {
        "effect_sd_relapse": 0.6,
        "effect_sd_death": 0.4,
        "effect_correlation": 0.7,
        "eta": 0.5,
    }
    fitted = with_draws(VARYING, TABLE, **values).fitted
    own = fitted.data.subjects.take(np.arange(8))
    rng, count = np.random.default_rng(0), 200_000
    many = {name: np.broadcast_to(v, (count, *v.shape[1:])) for name, v in fitted.values().items()}
    many["frailty"] = rng.gamma(2, 0.5, (count, 1))
    many["cluster_effect"] = rng.multivariate_normal(
        [0, 0], [[0.36, 0.168], [0.168, 0.16]], (count, 1)
    )
    likelihoods = np.exp(log_likelihood(fitted.model, many, own).sum(axis=1))
    ours = np.exp(by_cluster(fitted.model, fitted.values(), own, np.zeros(8, int)).item())
    assert ours == pytest.approx(
        likelihoods.mean(), rel=4 * stats.variation(likelihoods) / count**0.5
    )


def reference(shared, name):
    case = json.loads((shared / "reference" / "models.json").read_text())["cases"][name]["values"]
    if "eortc" in name:
        return case, pd.read_csv(shared / "data" / "eortc.csv"), ("y", "uncens", "trt")
    table = pd.read_csv(shared / "data" / "bladder.csv")
    return case, table.assign(event=table["status"] == 1), ("surtime", "event", "CHEMO")


def slope_model(columns, **options):
    time, event, arm = columns
    endpoint = bs.Endpoint("e", time, event, formula=f"({arm} | center)", **options)
    return bs.Model(endpoint, cluster="center", frailty="lognormal", grid_reading="exact")


@pytest.mark.parametrize("sd", [None, "0", "0.2", "0.4"])
def test_the_integrated_likelihood_agrees_with_r(shared, sd):
    case, table, columns = reference(
        shared, "1_bladder_pwe_slope_profile" if sd else "1_eortc_pwe_slope"
    )
    part = case[sd] if sd else case
    estimate = part["estimate"]
    made = prepare(slope_model(columns, baseline=bs.Piecewise(cuts=case["cuts"])), table)
    # R's intercepts are those of the reference arm.
    x = made.subjects.covariates.with_design(0, table[[columns[2]]].to_numpy(float))
    variance = np.exp(2 * estimate["log_sd_intercept"])
    rates = [v for name, v in estimate.items() if name.startswith("log_hazard")]
    values = {
        "hazard_e": np.exp(np.add([rates], variance / 2)),
        "beta_e": np.array([[estimate[columns[2]]]]),
        "eta": np.expm1([variance]),
        "effect_sd_e": np.array([[float(sd) if sd else np.exp(estimate["log_sd_slope"])]]),
    }
    uncentred = dataclasses.replace(made.subjects, covariates=x)
    total = by_cluster(made.resolved.model, values, uncentred, x.cluster).sum()
    assert total == pytest.approx(part["loglik"], abs=1e-4)


@pytest.mark.parametrize(
    "name", ["1_eortc_pwe_slope", "1_bladder_coxme_slope", "1_bladder_coxme_independent"]
)
@pytest.mark.filterwarnings("ignore:An effect varies by")  # Five bladder centres have one arm.
def test_the_posterior_agrees_with_r(shared, name):
    case, table, columns = reference(shared, name)
    fit = bs.fit(slope_model(columns), table, seed=1, progress=False)
    summary, arm = fit.summary(), columns[2]
    distance = (summary.loc[f"beta_e[{arm}]", "mean"] - case["estimate"][arm]) / case["se"][arm]
    spread = summary.loc[f"effect_sd_e[{arm}]"]
    print(distance, spread[["mean", "lower", "upper"]].tolist())
    assert fit.diagnostics().passed and abs(distance) < 0.5
    if "derived" in case:
        assert (
            abs(spread["mean"] - case["derived"]["sd_slope"]) < case["derived_se"]["sd_slope"] / 2
        )
    else:  # The maximum lies at or near an SD of 0.
        assert spread["lower"] < 0.05


def test_a_mode_is_found_where_a_full_newton_step_overshoots():
    """Away from its mode at 0.2 this density is almost a straight line."""

    def log_density(point):
        return -np.sqrt(1e-3 + (point[..., 0] - 0.2) ** 2) * 100

    found = find_modes(log_density, np.full((1, 1), 0.1), np.ones(1))
    assert found.point.item() == pytest.approx(0.2, abs=0.01)
