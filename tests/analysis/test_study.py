import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.workflow.operating_characteristics import holm, summarise_study
from tests.support import subjects

SPEC = bs.Model(bs.Endpoint("death", "time", "death", formula="arm", baseline=bs.Piecewise(2)))
TRUTH = {"hazard_death": 1.0, "beta_death": -0.56}
QUICK = {"seed": 1, "chains": 2, "draws": 500, "tune": 200, "progress": False}


@pytest.mark.long
def test_power_and_width_follow_schoenfelds_formula():
    """With 100 events the log hazard ratio has an SD of 0.2, so -0.56 gives a power of 80%."""
    result = bs.study(
        SPEC,
        subjects(1, 100),
        TRUTH,
        studies=60,
        decision=lambda p: (p["beta_death"] < 0).mean() > 0.975,
        **QUICK,
    )
    row = result.table.set_index("parameter").loc["beta_death[arm]"]
    assert row["truth"] == -0.56 and abs(row["bias"]) < 3 * row["bias_se"]
    assert row["width"] == pytest.approx(2 * 1.96 * 0.2, rel=0.06)
    assert row["power"] == pytest.approx(0.8, abs=0.16) and row["coverage"] > 0.85
    assert result.decision == pytest.approx((row["power"], row["power_se"]), abs=0.02)
    assert result.plot().has_data()


def test_refused_studies_are_counted_and_shown():
    result = bs.study(SPEC, subjects(1, 10), TRUTH, studies=8, censoring=0.1, **QUICK)
    refused = result.fits["failure"].str.contains("no event").sum()
    assert 0 < refused <= result.failed and len(result.fits) == 8
    assert result.table["coverage"][0] <= 1 - refused / 8
    assert f"{result.failed} failed" in repr(result)


@pytest.mark.parametrize("broken", [False, True])
def test_calibration_passes_the_likelihood_and_fails_a_broken_one(broken, monkeypatch):
    from bayes_surv.inference import targets

    make_kernel = targets.make_kernel

    def counted_nine_times(resolved, subjects, like=None):
        return make_kernel(resolved, subjects.take(np.tile(np.arange(len(subjects)), 9)))

    if broken:
        monkeypatch.setattr(targets, "make_kernel", counted_nine_times)
    result = bs.study(
        SPEC, subjects(1, 40), TRUTH, studies=50, censoring=3, calibrate=True, **QUICK
    )
    assert result.passed != broken
    assert result.estimates["truth"].std() == pytest.approx(2, rel=0.3)
    assert result.plot() is not None


def test_the_table_by_hand():
    estimates = pd.DataFrame(
        {
            "study": [0, 1],
            "parameter": "b",
            "truth": 1.0,
            "mean": [1.2, 2.0],
            "lower": [-0.1, 1.5],
            "upper": [1.9, 2.5],
        }
    )
    fits = pd.DataFrame({"retried": False, "failure": ["", "", "refused", "refused"]})
    row = summarise_study(estimates, fits, 0.95, False).table.iloc[0]
    assert row[["bias", "bias_se", "coverage", "width", "power"]].tolist() == pytest.approx(
        [0.6, 0.4, 0.25, 1.5, 0.25]
    )
    assert holm(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])


def test_an_argument_of_the_wrong_kind_is_refused_before_any_fit():
    people = subjects(1, 50)
    with pytest.raises(bs.ModelError, match="parameters must be a dict"):
        bs.simulate(SPEC, people, None)
    with pytest.raises(bs.ModelError, match=r"fit_model must be a bs\.Model, not str"):
        bs.study(SPEC, people, TRUTH, fit_model="x")
    with pytest.raises(bs.ModelError, match="Each of `priors` must be a dict"):
        bs.sensitivity(SPEC, bs.simulate(SPEC, people, TRUTH, seed=1), priors=["x"])


def test_a_decision_must_be_yes_or_no():
    with pytest.raises(bs.ModelError, match="True or False"):
        bs.study(
            SPEC, subjects(1, 50), TRUTH, decision=lambda p: (p["beta_death"] < 0).mean(), **QUICK
        )


def test_a_parameter_that_cannot_be_negative_has_no_power():
    truth = TRUTH | {"eta": 0}
    table = bs.study(
        SPEC.replace(cluster="centre"), subjects(4, 20), truth, studies=2, **QUICK
    ).table
    missing = table.set_index("parameter")[["power", "coverage"]].isna()
    assert missing.loc["eta"].all() and not missing.loc["beta_death[arm]"].any()
