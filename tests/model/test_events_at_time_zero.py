"""With renewals, events at time 0 have a probability of their own."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.components.catalogue import BASELINES
from bayes_surv.data.prepare import prepare
from bayes_surv.model.fast_likelihood import has_kernel, kernel_parameters, make_kernel
from bayes_surv.model.likelihood import log_likelihood
from tests.support import with_draws

CHURN = bs.Endpoint("churn", "months", "left", renewal="term")
AT_START = -np.log(0.7)
TERMS = pd.DataFrame({"term": [12, 1, 0]})


def contracts(size=300, term=(12, 1, 0)):
    """Return customers of whom 30% leave at once, and whose later hazard is 0.02 a month."""
    rng = np.random.default_rng(0)
    term = np.resize(term, size)
    decided = rng.exponential(50, size)
    left = np.where(term > 0, np.ceil(decided / np.maximum(term, 1)) * term, decided)
    left[np.arange(size) % 10 < 3] = 0
    followed = rng.uniform(0, 60, size)
    outcome = {"months": np.minimum(left, followed), "left": left <= followed}
    return pd.DataFrame({"term": term, "usage": rng.normal(size=size), **outcome})


def test_each_record_has_the_probability_worked_by_hand():
    records = [
        (12, 0, 1, 0.3),
        (1, 0, 1, 0.3),
        (0, 0, 1, 0.3),
        (12, 0, 0, 0.7),
        (12, 11, 0, 0.7),
        (12, 12, 1, 0.7 * (1 - np.exp(-0.24))),
        (1, 1, 1, 0.7 * (1 - np.exp(-0.02))),
        (1, 2.5, 0, 0.7 * np.exp(-0.04)),
        (0, 2.5, 1, 0.7 * 0.02 * np.exp(-0.05)),
    ]
    table = pd.DataFrame(records, columns=["term", "months", "left", "probability"])
    values = {"hazard_churn": np.array(0.02), "at_start_churn": np.array(AT_START)}
    model = bs.Model(CHURN.replace(baseline="exponential"))
    made = prepare(model, table)
    found = np.exp(log_likelihood(made.resolved.model, values, made.subjects))
    np.testing.assert_allclose(found, table["probability"], rtol=1e-5)

    # Whoever enters late has taken the trial up.
    table["entry"] = np.where(table["months"] > 0, 0.5, 0)
    made = prepare(model.replace(entry="entry"), table)
    found = np.exp(log_likelihood(made.resolved.model, values, made.subjects))
    np.testing.assert_allclose(found[4:8], table["probability"][4:8] / 0.7, rtol=1e-5)


def test_predictions_drop_at_time_zero_and_survive_saving(tmp_path):
    model = bs.Model(CHURN.replace(baseline="exponential"))
    fit = with_draws(model, contracts(), hazard_churn=0.02, at_start_churn=AT_START)
    fit.save(tmp_path / "fit.nc")
    fit = bs.load(tmp_path / "fit.nc")
    survival = fit.survival(TERMS, times=[0, 11.5, 12]).table["mean"]
    passed = np.array([[0, 0, 12], [0, 11, 12], [0, 11.5, 12]]).ravel()
    np.testing.assert_allclose(survival, 0.7 * np.exp(-0.02 * passed), rtol=1e-5)
    risk = fit.risk(TERMS[:1], landmark=1, window=11).table["mean"]
    np.testing.assert_allclose(risk, 1 - np.exp(-0.24), rtol=1e-5)
    # Only those who take the trial up pay for the first year.
    value = fit.lifetime_value(TERMS[:1], horizon=12, value=10).table["mean"]
    np.testing.assert_allclose(value, 0.7 * 120, rtol=1e-5)


@pytest.mark.parametrize("kind", [known.kind for known in BASELINES])
def test_every_baseline_has_one_hazard_in_all_its_forms(kind):
    model = bs.Model(CHURN.replace(baseline=kind, formula="usage"))
    fitted = with_draws(model, contracts(term=(12, 1))).fitted
    values = {name: draws[0] for name, draws in fitted.values(1).items()}
    subjects, baseline = fitted.data.subjects, fitted.model.hazards[0].baseline
    assert bs.Model.from_dict(fitted.model.to_dict()) == fitted.model
    if has_kernel(fitted.model):
        kernel = make_kernel(fitted.resolved, subjects)
        pointwise, _ = kernel(kernel_parameters(fitted.resolved, values, np), subjects.count)
        expected = log_likelihood(fitted.model, values, subjects)
        np.testing.assert_allclose(pointwise, expected, rtol=1e-8)

    p = {shape.symbol: values[f"{shape.symbol}_churn"][None] for shape in baseline.shapes}
    p["hazard"] = np.reshape(values["hazard_churn"], (1, -1))
    times, stratum = np.array([0.5e-6, 0.5, 7.3]), np.zeros(3, np.intp)
    H = baseline.cumulative(p, times, stratum)
    np.testing.assert_allclose(baseline.inverse(p, H, stratum), times, rtol=0.02)
    rate = (baseline.cumulative(p, times * (1 + 1e-6), stratum) - H) / (times * 1e-6)
    np.testing.assert_allclose(np.exp(baseline.log_hazard(p, times, stratum)), rate, rtol=1e-4)


def test_a_simulation_has_events_at_time_zero_only_if_they_are_given_a_hazard():
    customers = TERMS.loc[TERMS.index.repeat(10_000)].reset_index(drop=True)
    truth = {"hazard_churn": 0.02, "at_start_churn": AT_START}
    table = bs.simulate(bs.Model(CHURN), customers, truth, seed=1)
    by_term = table.groupby("term")["months"]
    np.testing.assert_allclose(by_term.agg(lambda months: (months == 0).mean()), 0.3, atol=0.02)
    stayed = by_term.agg(lambda months: (months > 12).mean())
    np.testing.assert_allclose(stayed, 0.7 * np.exp(-0.24), atol=0.02)
    assert bs.simulate(bs.Model(CHURN), customers, {"hazard_churn": 0.02})["months"].min() > 0


@pytest.mark.parametrize("counted", [False, True])
def test_a_fit_finds_the_share_and_its_replicates_have_it(counted):
    table = contracts(3000, term=(12,)).drop(columns="usage")
    model = bs.Model(CHURN.replace(renewal=None), grid_reading="renewal")
    if counted:
        table["months"] = table["months"] // 12 * 12
        table = table.value_counts().reset_index()
        model = bs.Model(CHURN, weights="count")
    fit = bs.fit(model, table, seed=1, chains=2, progress=False)
    survival = fit.survival(TERMS[:1], times=[11, 12]).table["mean"]
    np.testing.assert_allclose(survival, [0.7, 0.7 * np.exp(-0.24)], atol=0.03)
    assert fit.check(progress=False).table["largest_gap"].max() < 2
