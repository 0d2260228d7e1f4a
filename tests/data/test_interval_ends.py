"""Blank ends of intervals mean the same to models, to Turnbull's estimator and to the commands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from bayes_surv.data.prepare import prepare
from tests.support import with_draws

SCANS = pd.DataFrame({"left": [3, 0, 9, 6], "right": [6, 3, None, None], "found": [1, 1, 0, 0]})


def model(event="found", **options):
    endpoint = bs.Endpoint("d", "right", event, time_lower="left", baseline="exponential")
    return bs.Model(endpoint, **options)


@pytest.mark.parametrize("event", ["found", "right"])
@pytest.mark.parametrize("no_end", ["", "NA", "Inf", "."])
def test_an_interval_without_an_end_is_censored_at_its_start(tmp_path, event, no_end):
    scans, curve = tmp_path / "scans.csv", tmp_path / "curve.csv"
    SCANS.to_csv(scans, index=False, na_rep=no_end)
    intervals = prepare(model(event), bs.read_table(scans)).subjects.intervals
    assert intervals.lower.tolist() == [[3, 0, 9, 6]]
    assert intervals.upper.tolist() == [[6, 3, np.inf, np.inf]]

    columns = ["--time=right", "--time-lower=left", f"--event={event}"]
    with pytest.raises(SystemExit):
        main(["km", str(scans), *columns, f"--csv={curve}"])
    np.testing.assert_allclose(pd.read_csv(curve)[["right", "survival"]], [[3, 0.75], [6, 0.5]])


def test_timedeltas_may_lack_an_end_too():
    days = SCANS.assign(**{end: pd.to_timedelta(SCANS[end], "D") for end in ("left", "right")})
    assert prepare(model("right"), days).subjects.intervals.lower.tolist() == [[3, 0, 9, 6]]


@pytest.mark.parametrize("invalid", ["refuse", "drop"])
@pytest.mark.parametrize("blank", [None, "NA"])
def test_a_blank_lower_end_of_an_event_is_asked_about(invalid, blank):
    scans = SCANS.assign(left=[3, blank, 9, 6])
    question = "'left' has a blank beside an event in 1 row.*Write 0 if.*or repeat the upper end"
    with pytest.raises(bs.DataError, match=question):
        prepare(model(invalid=invalid), scans)
    with pytest.raises(bs.DataError, match=question):
        bs.turnbull(scans["left"], scans["right"], invalid=invalid)


def test_a_fit_of_an_earlier_release_still_reads_that_blank_as_exact():
    resolved = prepare(model(), SCANS).resolved
    stored = resolved.to_dict()
    earlier = bs.load(Path(__file__).parents[1] / "fixtures" / "illness-death-0.3.0.nc")
    stored["recording"]["blank_is_exact"] = earlier.fitted.resolved.recording.blank_is_exact
    scans = SCANS.assign(left=[3, None, 9, 6])
    assert prepare(model(), scans, resolved.from_dict(stored)).subjects.intervals.lower[0, 1] == 3
    with pytest.raises(bs.DataError, match="a blank beside an event"):
        prepare(model(), scans, resolved)


def test_without_event_codes_a_model_simulates_and_predicts_and_keeps_no_times():
    rows = pd.DataFrame(index=range(4000))
    table = bs.simulate(model("right"), rows, {"hazard_d": 0.1}, censoring=6, visits=2, seed=1)
    assert table["right"].isna().mean() == pytest.approx(np.exp(-0.6), abs=0.03)
    fit = with_draws(model("right"), table[:50], hazard_d=0.1)
    assert fit.fitted.resolved.event_codes == ((),)
    risk = fit.risk(SCANS[1:3], landmark=5, window=2).table["mean"]
    assert risk.iloc[1] == pytest.approx(1 - np.exp(-0.2))


def test_faulty_lower_ends_do_not_drop_most_of_the_events():
    scans = SCANS.assign(left=["<3", "<1", 9, 6])
    bias = "0 of the 2 censored rows and 2 of the 2 events"
    with pytest.raises(bs.DataError, match=bias):
        prepare(model(invalid="drop"), scans)
    with pytest.raises(bs.DataError, match=bias):
        bs.turnbull("left", "right", data=scans, invalid="drop")
