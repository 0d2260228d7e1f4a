"""Large predictions run in a compiled loop, which must equal the same formulas in NumPy."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.analysis.prediction import engine
from bayes_surv.model import states
from bayes_surv.model.timeline import Timeline
from tests.support import TEXTBOOK, model, trial, with_draws

STRATIFIED = [endpoint.replace(strata="arm") for endpoint in model(formula="age").endpoints]
CASES = {
    "default": model(),
    "one endpoint": bs.Model(model().endpoints[1], cluster="centre"),
    "strata": model().replace(endpoints=STRATIFIED),
    "independent": model(copula="independence"),
    "grid": model(time_grid=0.25),
    "varying": model(formula="arm + age + (arm | centre)"),
    "no clusters": model(cluster=None, formula="1"),
}
QUICK = ("default", "one endpoint")


def compiling(monkeypatch, always):
    monkeypatch.setattr(engine, "_WORTH_COMPILING", 0 if always else np.inf)


@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=[pytest.mark.long] * (name not in QUICK)) for name in CASES]
)
def test_the_compiled_loop_equals_the_readable_formulas(case, monkeypatch):
    spec, table = CASES[case], trial()
    if case == "grid":
        times = ["relapse_time", "death_time"]
        table[times] = np.ceil(table[times] * 4) / 4
    fit = with_draws(spec, table, 5)
    new = table[table["arm"] == 1].iloc[::10].assign(death=0)
    new["centre"] = np.resize(np.array([0, None, "unseen", 0, 3], object), len(new))
    value = {"event-free": 2.0, "relapse": 0.5} if spec.joint else 2.0

    def predictions():
        yield fit.risk(new, "death_time", [0.5, 9.0]).draws
        yield fit.lifetime_value(new, 8.0, value, 0.1, landmark="death_time").draws
        yield fit.lifetime_value(new, 3.0, value).draws
        yield fit.forecast(new, 2, period=0.5, value=value).expected_draws
        yield fit.risk(new, 0.5, 1.0, history=False).draws
        yield fit.restricted_mean(new, [0.0, 2.0]).draws

    draws, calls, loop = [], [], states.compiled_shares
    monkeypatch.setattr(states, "compiled_shares", lambda *a: calls.append(1) or loop(*a))
    for always in (False, True):
        compiling(monkeypatch, always)
        draws.append(list(predictions()))
        assert bool(calls) == always
    for readable, compiled in zip(*draws, strict=True):
        np.testing.assert_allclose(compiled, readable, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("tau", [1e-6, 0.5, 0.995])
@pytest.mark.parametrize("relapsed", [0, 1])
def test_the_compiled_risk_is_the_textbooks_at_any_dependence(tau, relapsed, monkeypatch):
    compiling(monkeypatch, True)
    spec = model(bs.Piecewise(cuts=[1], tail="constant"), "1", cluster=None)
    fit = with_draws(spec, trial(), 19, hazard_relapse=1.2, hazard_death=0.8, tau=tau)
    new = pd.DataFrame({"relapse_time": [1.4 if relapsed else 2.0], "relapse": relapsed})

    def alive(t):
        def joint(s):
            return TEXTBOOK["clayton"](mp.exp(-1.2 * s), mp.exp(-0.8 * t), 2 * tau / (1 - tau))

        return mp.diff(joint, mp.mpf(1.4)) if relapsed else joint(mp.mpf(2))

    with mp.workdps(100):
        expected = [float(1 - alive(mp.mpf(end)) / alive(mp.mpf(2))) for end in (2.1, 3.5)]
    draws = fit.risk(new, 2.0, [0.1, 1.5]).draws.to_numpy()
    np.testing.assert_allclose(draws, np.tile(expected, (19, 1, 1)), rtol=1e-8, atol=1e-14)


def test_a_beta_geometric_row_is_the_same_in_a_large_batch(monkeypatch):
    """After 24 periods, B(a, b + 24) / B(a, b) is b / (b + 24) if a is 1."""
    compiling(monkeypatch, True)
    table = pd.DataFrame({"months": 1 + np.arange(60) % 6, "left": 1, "x": np.linspace(-1, 1, 60)})
    spec = bs.Model(bs.Endpoint("churn", "months", "left", formula="x", baseline="beta-geometric"))
    values = {"hazard_churn": np.log(4 / 3), "concentration_churn": 4.0, "beta_churn": 0.0}
    survival = with_draws(spec, table, 3, **values).survival(table, 24).table["mean"]
    assert survival.tolist() == pytest.approx([3 / 27] * 60)


def test_a_long_stretch_gets_one_node_more():
    ends = np.array([[1.0], [5.0]])
    line = Timeline.through(np.zeros((1, 1)), ends, [np.array([[1.0]])], 1, 2.0, False)
    gap = 2 / np.sqrt(3)
    np.testing.assert_allclose(line.weights, [[1, 0, 0], [1, 2, 2]])
    np.testing.assert_allclose(line.times, [[0.5, 1, 1], [0.5, 3 - gap, 3 + gap]])
    assert line.stops.tolist() == [[1], [3]]
