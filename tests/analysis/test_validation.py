"""Validating a prediction model: calibration, several landmarks, folds and optimism."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit

import bayes_surv as bs
from bayes_surv.analysis.forecasting.metrics import Followed
from bayes_surv.analysis.prediction.folds import dealt, were_fitted
from bayes_surv.data.prepare import prepare
from tests.support import trial, with_draws

QUICK = {"seed": 1, "method": "laplace", "progress": False}


def death(formula, **options):
    endpoint = bs.Endpoint("death", "death_time", "death", formula=formula, baseline="exponential")
    return bs.Model(endpoint, **options)


def test_calibration_by_hand():
    # Of 10 at a risk of 0.1, 2 have the event. Of 10 at 0.8, 5 have it.
    event, count = np.array([True, False, True, False]), np.array([2.0, 8, 5, 5])
    found = Followed.of(2.0 - event, event, count, 1.5).scores(np.repeat([0.1, 0.8], 2))
    assert found["observed_expected"].value == pytest.approx(7 / 9)
    assert found["calibration_slope"].value == pytest.approx(np.log(4) / np.log(36))
    parted = Followed.of(2.0 - event, event, count, 1.5).scores(np.array([0.6, 0.1, 0.8, 0.2]))
    assert np.isnan(parted["calibration_slope"].value)


def test_one_subject_who_goes_against_a_certain_risk_does_not_decide_the_slope():
    # As above, beside 50 who cannot leave, of whom one does, and 5 who must, of whom one does not.
    event, count = np.tile([True, False], 4), np.array([2.0, 8, 5, 5, 1, 49, 4, 1])
    followed = Followed.of(2.0 - event, event, count, 1.5)
    found = followed.scores(np.repeat([0.1, 0.8, 0, 1 - 1e-12], 2))
    assert found["calibration_slope"].value == pytest.approx(np.log(4) / np.log(36))
    assert found["observed_expected"].value == pytest.approx(12 / 14)
    assert np.isnan(followed.scores(np.repeat([0.0, 1], 4))["calibration_slope"].value)


def test_risks_that_are_twice_too_far_apart_have_a_slope_of_a_half_under_censoring():
    rng = np.random.default_rng(0)
    true = expit(rng.normal(-0.5, 1, 20_000))
    time, lost = rng.exponential(-1 / np.log1p(-true)), rng.uniform(0, 2, len(true))
    followed = Followed.of(np.minimum(time, lost), time < lost, np.ones(len(true)), 1)
    risks = expit(2 * logit(true))
    found = followed.scores(risks)
    assert found["calibration_slope"].value == pytest.approx(0.5, abs=0.04)
    observed = 1 - bs.kaplan_meier(followed.time, followed.event).at(1)["survival"].item()
    assert found["observed_expected"].value == pytest.approx(observed / risks.mean())


def test_several_landmarks_are_each_scored_as_alone():
    fit, new = with_draws(death("arm + age"), trial(), 5), trial(seed=3)
    together = fit.score(new, [0, 0.5], 1, by="arm")
    for landmark in (0, 0.5):
        alone = fit.score(new, landmark, 1, by="arm")
        for name in ("table", "overall", "calibration", "differences"):
            rows = getattr(together, name).query(f"landmark == {landmark}")
            expected = getattr(alone, name)
            pd.testing.assert_frame_equal(rows[list(expected)].reset_index(drop=True), expected)
    assert "from time 0.5, 1" in [t.get_text() for t in together.plot().get_legend().get_texts()]
    assert not together.optimistic and "optimistic" not in repr(together)


def test_cross_validation_sees_through_covariates_that_are_noise():
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(240, 30))).add_prefix("x")
    table = trial().join(noise)
    fit = bs.fit(death(" + ".join(noise)), table, chains=2, draws=500, seed=1, progress=False)
    apparent, crossed = fit.score(table, 0, 1), fit.score(window=1, folds=4)
    assert apparent.optimistic and "optimistic" in repr(apparent) and not crossed.optimistic
    seen, unseen = apparent.table.iloc[0], crossed.table.iloc[0]
    assert seen["auc_lower"] > 0.5 > unseen["auc_lower"]
    assert unseen["calibration_slope_upper"] < 1
    assert unseen["subjects"] == 240


def test_counted_rows_are_split_between_the_folds():
    table = trial()[["death_time", "death"]].assign(n=3)
    fit = bs.fit(death("1", weights="n"), table, **QUICK)
    held_out = dealt(fit.fitted.data.fitted, 2)
    kept = 3 - held_out
    risks = -np.expm1(-(kept @ table["death"]) / (kept @ table["death_time"]))
    groups = fit.score(window=1, folds=2).calibration
    assert groups["subjects"].sum() == 720
    mean = np.average(groups["predicted"], weights=groups["subjects"])
    assert mean == pytest.approx(risks.mean(), abs=0.005)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 9), min_size=12, max_size=12), st.integers(2, 7))
def test_folds_are_even_and_ignore_the_order_of_the_rows(counts, folds):
    table = trial(2, 6).assign(n=counts)
    model = death("age", weights="n")
    forwards, backwards = (dealt(prepare(model, t).subjects, folds) for t in (table, table[::-1]))
    assert forwards.sum(axis=0).tolist() == counts
    assert np.ptp(forwards.sum(axis=1)) <= 1 and np.ptp(forwards @ table["death"]) <= 1
    assert (forwards == backwards[:, ::-1]).all()


@pytest.mark.parametrize("coarse", [False, True])
def test_fitted_rows_are_told_from_others_that_match_by_chance(coarse):
    tables = [trial(seed=seed) for seed in (0, 1)]
    if coarse:
        tables = [t.assign(death_time=np.ceil(t["death_time"]), age=t["age"] > 0) for t in tables]
    made = prepare(death("arm + age"), tables[0])

    def overlaps(table):
        rows = table.sample(frac=1, random_state=0, ignore_index=True)
        return were_fitted(
            prepare(made.resolved.model, rows, made.resolved).subjects, made.subjects
        )

    assert overlaps(tables[0]) and not overlaps(tables[1])
    assert coarse or overlaps(tables[0][:60])


def test_mistakes():
    fit = with_draws(death("arm"), trial(), 5)
    with pytest.raises(bs.ModelError, match="window"):
        fit.score()
    with pytest.raises(bs.ModelError, match="folds"):
        fit.score(fit.data, 0, 1, folds=5)
    with pytest.raises(bs.ModelError, match="folds"):
        fit.score(window=1, folds=1)
    with pytest.raises(bs.DataError, match="at risk at 50"):
        fit.score(landmark=[0, 50], window=1)
