"""What a backtest's line counts, and the limits of an observed risk."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.analysis.forecasting.metrics import Followed
from bayes_surv.analysis.forecasting.scoring import observed_risk
from tests.support import with_draws


def test_a_competing_risks_line_counts_and_scores_leaving_by_either_event(monkeypatch):
    rates = {"hazard_moved": 0.2, "hazard_quit": 0.1}
    monkeypatch.setattr(
        "bayes_surv.workflow.backtesting.fit",
        lambda model, rows, **_: with_draws(model, rows, 200, **rates),
    )
    times = np.random.default_rng(0).exponential([5, 10], (400, 2))
    rows = pd.DataFrame({"t": times.min(axis=1), "moved": times[:, 0] < times[:, 1]})
    rows["quit"] = ~rows["moved"]
    causes = [bs.Endpoint(name, "t", name, baseline="exponential") for name in ("moved", "quit")]
    model = bs.Model(*causes, layout="competing", copula="independence")
    tested = bs.backtest(model, rows, 2, 3, period=1, origin=0, progress=False)
    line = tested.table.iloc[0]
    assert line["actual"] == rows["t"].between(2, 5).sum() == tested.scores["events"].iloc[0]
    assert line["forecast"] == pytest.approx((rows["t"] > 2).sum() * (1 - np.exp(-0.9)), rel=1e-3)
    assert line["lower"] < line["forecast"] < line["upper"]
    assert tested.title.startswith("Backtest of moved or quit")


@pytest.mark.parametrize(
    ("time", "event", "expected"),
    # 0.8972 ** 34 is 0.025. Those who are lost early add nothing.
    [(2.0, False, (0, 0, 0.1028)), (0.5, True, (1, 0.8972, 1))],
)
def test_a_group_with_no_event_or_only_events_has_an_interval(time, event, expected):
    followed = Followed.of(np.array([time, 0.1]), np.array([event, False]), np.array([34.0, 6]), 1)
    assert observed_risk(followed) == pytest.approx(expected, abs=1e-4)
