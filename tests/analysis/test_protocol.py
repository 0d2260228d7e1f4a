"""Simulating in a protocol's terms: medians, a number of events, and priors as the truth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayes_surv as bs
from tests.support import model, subjects

DEATH = bs.Endpoint("death", "time", "death", formula="arm", baseline="exponential")
MODEL = bs.Model(DEATH)
TRUTH = {"median_death": 12, "control": {"arm": 0}, "beta_death": np.log(0.5)}


def test_a_median_is_the_exponential_rate_by_hand():
    # The hazard at the average arm is halfway between the two, on the log scale.
    by_hand = {"hazard_death": np.log(2) / 12 * 0.5**0.5, "beta_death": np.log(0.5)}
    one, other = (bs.simulate(MODEL, subjects(1, 20), truth, seed=1) for truth in (TRUTH, by_hand))
    pd.testing.assert_frame_equal(one, other)


@pytest.mark.parametrize("baseline", ["weibull", "lognormal"])
def test_the_control_arm_has_both_medians_whatever_else_varies(baseline):
    joint = model(baseline=baseline)
    shape = "shape" if baseline == "weibull" else "sigma"
    truth = {f"{shape}_{name}": 1.4 for name in ("relapse", "death")}
    truth |= {"beta_relapse": [-0.5, 0.8], "beta_death": [-0.3, 0.8], "tau": 0.5, "eta": 0.5}
    truth |= {"median_relapse": 5, "median_death": 12, "control": {"Arm": 0}}
    table = bs.simulate(joint, subjects(8, 5000), truth, seed=1).query("arm == 0")
    assert table[["relapse_time", "death_time"]].median().tolist() == pytest.approx([5, 12], 0.04)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.floats(0, 100), st.booleans(), st.integers(0, 99))
def test_a_trial_stops_on_the_day_of_its_last_event(events, accrual, composite, seed):
    relapse, death = model().endpoints
    joint = model().replace(endpoints=[relapse.replace(composite=True), death])
    joint = joint if composite else MODEL
    first, *_ = joint.endpoints
    truth = {"hazard_relapse": 0.1, "hazard_death": 0.05, "tau": 0.3, "eta": 0.1}
    truth = truth | {"beta_relapse": 0, "beta_death": 0} if composite else TRUTH
    design = subjects(2, 30).assign(joined=np.linspace(0, accrual, 60))
    whole = bs.simulate(joint, design, truth, seed=seed)
    cut = bs.simulate(
        joint, design, truth, events={first.name: events}, accrual="joined", seed=seed
    )
    day = np.sort(whole[first.time] + whole["joined"])[events - 1]
    assert cut[first.event].sum() == events
    assert cut.index.tolist() == design.index[design["joined"] <= day].tolist()
    expected = np.minimum(whole[first.time], day - whole["joined"])[cut.index]
    assert cut[first.time].tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize(
    "options", [{"entry": "age"}, {"time_grid": 3}, {"time_grid": 3, "grid_reading": "start"}]
)
def test_a_trial_stops_at_its_events_on_a_grid_and_under_delayed_entry(options):
    design = subjects(2, 100).assign(age=50.0, joined=np.linspace(0, 40, 200))
    cut = bs.simulate(MODEL.replace(**options), design, TRUTH, events=30, accrual="joined", seed=1)
    assert cut["death"].sum() == 30


def test_a_trial_that_never_reaches_its_events_runs_to_its_end():
    table = bs.simulate(MODEL, subjects(1, 50), TRUTH, events=50, censoring=6, seed=1)
    assert table.equals(bs.simulate(MODEL, subjects(1, 50), TRUTH, censoring=6, seed=1))


@pytest.mark.long
def test_assurance_and_duration_follow_the_normal_formulas():
    prior = bs.Prior("Normal", mu=-0.3, sigma=0.25)
    plan = bs.study(
        MODEL,
        subjects(1, 400),
        TRUTH | {"beta_death": {"arm": prior}},
        events=200,
        accrual=12,
        decision=lambda posterior: (posterior["beta_death"] < 0).mean() > 0.975,
        studies=120,
        seed=1,
        method="laplace",
        progress=False,
    )
    se = 2 / np.sqrt(200)
    assurance, error = plan.decision
    assert abs(assurance - stats.norm.cdf((0.3 - 1.96 * se) / np.hypot(se, 0.25))) < 3 * error
    assert plan.estimates["truth"].std() == pytest.approx(0.25, rel=0.2)
    assert plan.table["coverage"].item() > 0.89 and "Assurance" in repr(plan)
    # Half have died when the mean of exp(-rate t) (exp(12 rate) - 1) / (12 rate) is 1/2.
    rates = np.log(2) / 12 * np.exp([0, -0.3])
    day = plan.fits["duration"].median()
    alive = np.mean(np.exp(-rates * day) * np.expm1(12 * rates) / (12 * rates))
    assert alive == pytest.approx(0.5, abs=0.02)


def test_each_study_draws_its_truth_within_the_parameters_range():
    truth = TRUTH | {
        "median_death": bs.Prior("Normal", mu=0, sigma=12),
        "beta_death": bs.Prior("Uniform", lower=-1, upper=0),
    }
    options = {"events": 30, "studies": 4, "seed": 1, "method": "laplace", "progress": False}
    plan = bs.study(MODEL, subjects(1, 60), truth, **options)
    truths = plan.estimates["truth"]
    assert truths.nunique() == 4 and truths.between(-1, 0).all()
    assert plan.table["truth"].item() == pytest.approx(truths.mean())
    assert "4 trials reached their events" in repr(plan) and "own truth" in repr(plan)


@pytest.mark.parametrize(
    ("using", "truth", "options", "message"),
    [
        (MODEL, {"control": None}, {}, "goes with the control arm"),
        (MODEL, {"control": {"army": 0}}, {}, "Did you mean 'arm'"),
        (MODEL, {"median_death": -1}, {}, "median_death"),
        (MODEL, {}, {"events": 21}, "events"),
        (MODEL, {}, {"events": {"relapse": 2}}, "Unknown endpoint"),
        (MODEL, {}, {"accrual": 12}, "needs `events`"),
        (bs.Model(DEATH.replace(cure="1")), {"cured_death": 0.6}, {}, "too many are cured"),
        (bs.IllnessDeath(*model().endpoints), {}, {}, "several hazards"),
    ],
)
def test_mistakes(using, truth, options, message):
    with pytest.raises(bs.ModelError, match=message):
        bs.simulate(using, subjects(1, 20), TRUTH | truth, **options)


def test_subjects_with_several_rows_join_and_stop_whole():
    rows = pd.DataFrame({"id": np.repeat(np.arange(40), 2), "start": [0, 5] * 40})
    rows = rows.assign(arm=rows["id"] % 2 * (rows["start"] > 0), joined=rows["id"] * 3.0)
    changing = MODEL.replace(subject="id", start="start")
    table = bs.simulate(changing, rows, TRUTH, events=10, accrual="joined", seed=1)
    ends = table["joined"] + table["time"]
    assert table["death"].sum() == 10
    assert ends.max() == pytest.approx(ends[table["death"] == 1].max())
    assert table["id"].nunique() == ends.max() // 3 + 1
