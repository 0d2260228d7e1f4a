"""Predictions of the illness-death model, and of effects that change with time, by simulation."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from tests.analysis.test_prediction import AGE, CUTS, RATES, TABLE, close, row
from tests.support import model, with_draws

N = 400_000
AFTER, POWERS, SLOPE, ETA = np.array([2.0, 0.7, 1.1]), (0.5, 1.4), -0.3, 0.6
# What age adds to its average effect in each piece.
DRIFT = np.array([0.5, -0.2, -0.6])


def fixed(clock):
    first, terminal = model(bs.Piecewise(cuts=CUTS), "age").endpoints
    first = first.replace(formula="tve(age)")
    later = {"after": "tve(age) + relapse_time", "after_baseline": terminal.baseline}
    spec = bs.IllnessDeath(first, terminal, cluster="centre", clock=clock, **later)
    values = {"eta": ETA, "frailty": [0.6, 1.0, 1.7], "beta_death_after": [0.2, SLOPE]}
    values |= {"alpha_death_before": POWERS[0], "alpha_death_after": POWERS[1]}
    values |= {
        "hazard_relapse": RATES[0],
        "hazard_death_before": RATES[1],
        "hazard_death_after": AFTER,
    }
    values |= {"beta_relapse": 0.4, "beta_death_before": 0.3}
    return with_draws(spec, TABLE, drift_relapse=DRIFT, drift_death_after=-DRIFT, **values)


def brute_force(clock, known):
    """Return the times of relapse (infinite after death) and of death, one SD above average age."""
    rng = np.random.default_rng(0)
    u = np.full(N, 1.7) if known else rng.gamma(1 / ETA, ETA, N)
    edges = np.append(CUTS, 1e9)

    def draw(rates, ratio, start=0.0):
        reached = np.append(0, np.cumsum(rates * np.diff(edges)))
        return np.interp(
            np.interp(start, edges, reached) + rng.exponential(size=N) / ratio, reached, edges
        )

    first = draw(RATES[0] * np.exp(0.4 + DRIFT), u)
    direct = draw(RATES[1] * np.exp(0.3), u ** POWERS[0])
    centre = TABLE.loc[TABLE["relapse"] == 1, "relapse_time"].mean()
    onset = np.minimum(first, TABLE["death_time"].max()) - centre
    ratio = u ** POWERS[1] * np.exp(SLOPE * onset)
    rates = AFTER * np.exp(0.2 - DRIFT)
    later = first + draw(rates, ratio) if clock == "reset" else draw(rates, ratio, first)
    return np.where(first < direct, first, np.inf), np.where(first < direct, later, direct)


@pytest.mark.parametrize("known", [True, False], ids=["known cluster", "population"])
@pytest.mark.parametrize("clock", ["reset", "forward"])
def test_every_quantity_agrees_with_brute_force(clock, known):
    fit, centre = fixed(clock), 2 if known else None
    new = row(centre)
    t1, t2 = brute_force(clock, known)
    free = np.minimum(t1, t2)
    for endpoint, times in {"death": t2, "event-free": free}.items():
        close(fit.survival(new, [0, 0.8], endpoint), times > 0.8, 1)
        close(fit.restricted_mean(new, [0.3, 2], endpoint), np.minimum(times, 2), 1)
        third = fit.quantile(new, 0.3, endpoint).table["mean"][0]
        assert (times < third).mean() == pytest.approx(0.3, abs=0.004)
        events = ((times > 0.75) & (times <= 0.85)).sum()
        near = pytest.approx(events / np.clip(times - 0.75, 0, 0.1).sum(), rel=4 / np.sqrt(events))
        assert fit.hazard(new, 0.8, endpoint).table["mean"][0] == near
    close(fit.cumulative_incidence(new, 1), t1 <= 1)
    close(fit.cumulative_incidence(new, 1, "death"), (t2 <= 1) & (t2 < t1))
    close(fit.occupancy(new, 1), (t1 <= 1) & (t2 > 1), 1)
    close(fit.joint_survival(new, 0.4, 1), (t1 > 0.4) & (t2 > 1))
    states = {"event-free": 3, "relapse": 1}
    close(fit.lifetime_value(new, 2, states), 2 * np.minimum(free, 2) + np.minimum(t2, 2))

    alive = t2 > 0.6
    histories = {(9.0, 0): t1 > 0.6, (0.3, 1): abs(t1 - 0.3) < 0.02, (0.2, 0): t1 > 0.2}
    for history, members in histories.items():
        own, later = row(centre, *history), t2[alive & members]
        close(fit.risk(own, 0.6, 0.5), later <= 1.1)
        close(fit.lifetime_value(own, 1, landmark=0.6), np.minimum(later - 0.6, 1))
    close(fit.risk(new, 0.6, 0.5, history=False), t2[alive] <= 1.1)
    close(fit.expected_events(new, 0.5, landmark=0.6), t1[free > 0.6] <= 1.1)


@pytest.mark.parametrize("clock", ["reset", "forward"])
def test_a_first_event_between_two_visits(clock):
    fit = fixed(clock)
    first, terminal = fit.model.endpoints
    visited = fit.model.replace(endpoints=[first.replace(time_lower="seen"), terminal])
    values = {name: own[0] for name, own in fit.fitted.values().items()}
    fit = with_draws(visited, TABLE.assign(seen=TABLE[first.time]), **values)
    t1, t2 = brute_force(clock, False)
    members = (t1 > 0.1) & (t1 <= 0.5) & (t2 > 0.6)
    close(fit.risk(row(None, 0.5, 1).assign(seen=0.1), 0.6, 0.5), t2[members] <= 1.1)


def test_there_is_no_survival_of_the_first_event_alone():
    with pytest.raises(bs.ModelError, match="cumulative_incidence"):
        fixed("reset").survival(row(2), 1, "relapse")


def test_hazard_ratios_of_each_transition():
    fit = fixed("reset")
    expected = {"relapse": 0.4 + DRIFT, "death_before": [0.3] * 3, "death_after": 0.2 - DRIFT}
    for name, logs in expected.items():
        table = fit.hazard_ratio("age", [0, 2], [0.2, 1.5, 4], name).table
        assert table["mean"].tolist() == pytest.approx(np.exp(2 * np.array(logs)))
    averaged = fit.hazard_ratio("age", [0, 1, -1], endpoint="death after relapse").table
    assert averaged["mean"].tolist() == pytest.approx(np.exp([0.2, -0.2]))
    with pytest.raises(bs.ModelError, match="Unknown endpoint"):
        fit.hazard_ratio("age", [0, 1], endpoint=["relapse", "death"])


def test_the_event_free_hazard_ratio_is_that_of_the_summed_hazards():
    population = pd.DataFrame({"centre": [1]})
    fit = fixed("reset")
    ratio = fit.hazard_ratio("age", [AGE, AGE + 1], 1, "event-free", population=population)
    older = RATES[0, 1] * np.exp(0.4 + DRIFT[1]) + RATES[1, 1] * np.exp(0.3)
    assert ratio.table["mean"][0] == pytest.approx(older / RATES[:, 1].sum())


def test_saving_keeps_every_prediction(tmp_path):
    fit = fixed("reset")
    for include_data in (True, False):
        loaded = bs.load(fit.save(tmp_path / "fit.nc", include_data))
        assert loaded.model == fit.model
        assert loaded.risk(row(2, 0.3, 1), 1, 1).table.equals(fit.risk(row(2, 0.3, 1), 1, 1).table)
        assert loaded.summary()["mean"].equals(fit.summary()["mean"])
