import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix

import bayes_surv as bs
from bayes_surv.analysis.forecasting.metrics import Followed
from tests.support import cox, ovarian_model, trial, with_draws


def weighted_scores(time, event, risks, window):
    found = Followed.of(time, event, np.ones(len(time)), window).scores(risks)
    return {name: found[name].value for name in ("brier", "auc", "concordance")}


def test_scores_agree_with_scikit_survival():
    case = json.loads((Path(__file__).parents[1] / "fixtures" / "scores.json").read_text())
    arrays = np.array(case["time"]), np.array(case["event"], bool), np.array(case["risk"])
    assert weighted_scores(*arrays, case["window"]) == pytest.approx(case["expected"], abs=1e-12)


def test_tied_times_by_hand():
    # One of the three left after the event at 1 is censored there, so later subjects weigh 3/2.
    time, event = np.array([1.0, 1, 2, 2]), np.array([True, False, True, False])
    scores = weighted_scores(time, event, np.array([0.9, 0.5, 0.2, 0.4]), 2)
    assert scores["brier"] == pytest.approx((0.01 + 1.5 * 0.64 + 1.5 * 0.16) / 4)
    assert scores["auc"] == pytest.approx(1 / 2.5)
    assert scores["concordance"] == pytest.approx(3 / (3 + 1.5**2))


def test_the_history_improves_the_forecast(small_fit):
    new = trial(40, 10, seed=5).assign(centre="new")
    scores = small_fit.score(new, 0.5, 1, draws=50)
    table = scores.table.set_index("forecast")
    assert table["brier"].idxmin() == table["auc"].idxmax() == "model"
    assert table.loc["Kaplan-Meier", "auc"] == 0.5
    assert scores.calibration["subjects"].sum() == (new["death_time"] > 0.5).sum()
    assert scores.calibration[["predicted", "observed"]].corr().iloc[0, 1] > 0.6
    assert scores.plot().has_data()
    with pytest.raises(bs.DataError, match="change the window"):
        small_fit.score(small_fit.data, 0.5, 100)


def test_held_out_ovarian_patients(ovarian):
    held_out = ovarian.index % 3 == 0
    fit = bs.fit(ovarian_model(), ovarian[~held_out], seed=1, progress=False)
    scores = fit.score(ovarian[held_out], 730, 730)
    print(scores)
    assert scores.table["brier"].is_monotonic_increasing


def test_follow_up_that_ends_with_the_window_counts(small_fit):
    new = trial(seed=2)
    new = new.assign(
        **{name: new[name] * (new[f"{name}_time"] < 3.3) for name in ("relapse", "death")}
    )
    new[["relapse_time", "death_time"]] = new[["relapse_time", "death_time"]].clip(upper=3.3)
    assert small_fit.score(new, 1.1, 2.2, draws=5).table["auc"].between(0.4, 1).all()


@pytest.mark.parametrize(("reading", "rounded"), [("start", np.floor), ("end", np.ceil)])
def test_a_stated_reading_is_scored_on_the_true_clock(reading, rounded):
    true = np.arange(0.25, 10, 0.5)
    rows = pd.DataFrame({"t": rounded(true), "e": 1})
    model = bs.Model(bs.Endpoint("death", "t", "e"), time_grid=1, grid_reading=reading)
    scores = with_draws(model, rows, hazard_death=0.1).score(rows, 2, 3)
    # Of the 16 who truly pass time 2, 6 die by 5. Nobody is censored.
    risk = 1 - np.exp(-0.3)
    expected = (6 * (1 - risk) ** 2 + 10 * risk**2) / 16
    assert scores.table["brier"].tolist() == pytest.approx([expected, 6 * 10 / 16**2])


def test_an_event_that_was_rounded_up_has_come_by_its_recorded_time():
    rows = pd.DataFrame({"t": [3, 4, 6, 9, 12], "e": 1})
    model = bs.Model(bs.Endpoint("death", "t", "e"), time_grid=3, grid_reading="end")
    ended = with_draws(model, rows).risk(rows, 5, 1).flags != ""
    assert ended.tolist() == [True, True, False, False, False]


def test_telco_is_predicted_as_well_as_by_cox(shared):
    table = pd.read_csv(shared / "data" / "telco.csv")
    formula = "Contract + InternetService + PaymentMethod + MonthlyCharges"
    held_out = np.random.default_rng(0).uniform(size=len(table)) < 0.3
    spec = bs.Model(bs.Endpoint("churn", "tenure", "Churn", formula=formula))
    fit = bs.fit(spec, table[~held_out], seed=1, chains=2, progress=False)

    x = np.asarray(model_matrix(formula, table))[:, 1:]
    time, event = table["tenure"].to_numpy(float), (table["Churn"] == "Yes").to_numpy()
    ratio = np.exp(x @ cox(time[~held_out], event[~held_out], x[~held_out])[0])
    months = np.arange(1, 73)[:, None]
    events = ((time == months) & event & ~held_out).sum(axis=1)
    breslow = np.append(0, np.cumsum(events / (((time >= months) & ~held_out) @ ratio)))
    for start, stop in [(0, 12), (24, 48), (48, 70)]:
        rows = held_out & (time > start)
        ours = fit.risk(table[rows], start, stop - start, draws=200).table["mean"].to_numpy()
        theirs = -np.expm1(-ratio[rows] * (breslow[stop] - breslow[start]))
        brier = [
            weighted_scores(time[rows] - start, event[rows], own, stop - start)["brier"]
            for own in (ours, theirs)
        ]
        print(start, stop, np.round(brier, 4))
        assert brier[0] <= brier[1] + 0.002
