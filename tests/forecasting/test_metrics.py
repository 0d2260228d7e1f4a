import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.analysis.forecasting.metrics import Followed
from bayes_surv.analysis.forecasting.scoring import reference_risks
from tests.support import with_draws


def test_lift_by_hand():
    # The top tenth is 2 of 20: the first, and a third of each of the next three, who tie.
    risks = np.r_[0.9, 0.5, 0.5, 0.5, np.full(16, 0.1)]
    event = np.isin(np.arange(20), [0, 1, 10, 11])
    lift = Followed.of(np.where(event, 1.0, 3), event, np.ones(20), 2).scores(risks)["lift"]
    assert lift.value == pytest.approx((4 / 3 / 2) / (4 / 20))


def test_standard_errors_are_those_of_repeated_samples():
    rng = np.random.default_rng(0)
    found = []
    for _ in range(250):
        x, noise = rng.normal(size=(2, 500))
        time, lost = rng.exponential(np.exp(-x)), rng.uniform(0, 1.5, 500)
        followed = Followed.of(np.round(np.minimum(time, lost), 1), time < lost, np.ones(500), 0.5)
        one, other = (followed.scores(-np.expm1(-np.exp(own) / 2)) for own in (x, x + noise))
        gaps = [
            (a.value - b.value, a.influence - b.influence)
            for a, b in zip(one.values(), other.values(), strict=True)
        ]
        found.append([(value, followed.error(own)) for value, own in (*one.values(), *gaps)])
    values, errors = np.moveaxis(found, -1, 0)
    assert errors.mean(axis=0) == pytest.approx(values.std(axis=0), rel=0.12)


@given(st.lists(st.tuples(*(st.integers(1, 4),) * 3, st.booleans()), min_size=2, max_size=12))
def test_counts_are_repeated_rows(rows):
    time, risks, count, event = np.array(rows).T
    counted = Followed.of(time * 1.0, event == 1, count * 1.0, 3)
    assume(counted.can_be_scored)
    each = np.repeat(np.arange(len(rows)), count)
    repeated = Followed.of(time[each] * 1.0, event[each] == 1, np.ones(len(each)), 3)
    for a, b in zip(
        counted.scores(risks / 5).values(), repeated.scores(risks[each] / 5).values(), strict=True
    ):
        assert a.value == pytest.approx(b.value, nan_ok=True)
        assert counted.error(a.influence) == pytest.approx(repeated.error(b.influence), abs=1e-9)


def test_the_reference_risk_by_hand():
    # At time 1 one of three has the event. One more enters, and at time 3 one of two has it.
    time, event, entry = (
        np.array([1.0, 2, 3, 4]),
        np.array([1, 0, 1, 0]) == 1,
        np.array([0, 0, 0, 1.0]),
    )
    risks = reference_risks(
        time, event, entry, np.ones(4), np.array([0.0, 1, 0]), np.array([2.0, 3, 9])
    )
    assert risks == pytest.approx([1 / 3, 1 / 2, 2 / 3])


def test_a_landmark_for_each_row_and_segments():
    table = pd.DataFrame(
        {
            "t": [1.5, 9, 5.6, 9.3, 2.2, 7.1],
            "e": [1, 0, 1, 0, 1, 1],
            "tenure": [1, 1, 5, 5, 3, 0.5],
            "x": [1.0, 0, 0, 1, 1, 0],
            "part": list("aabbab"),
        }
    )
    spec = bs.Model(bs.Endpoint("death", "t", "e", formula="x", baseline="exponential"))
    fit = with_draws(spec, table, hazard_death=0.2, beta_death=np.log(4))
    high, low = 1 - np.exp(-0.4), 1 - np.exp(-0.1)
    scores = fit.score(table, "tenure", 1, by="part")
    own = scores.table.query("forecast == 'model'")
    expected = [((1 - high) ** 2 + low**2) / 2, ((1 - low) ** 2 + high**2 + low**2) / 3]
    assert own["brier"].tolist() == pytest.approx(expected)
    assert own["auc"].tolist() == [1, 0.25]
    assert scores.overall["subjects"].tolist() == [5, 5]
    assert fit.score(table, table["tenure"], 1).table.equals(scores.overall)
    gap = scores.differences.query("part == 'a' and score == 'brier'")
    assert gap["difference"].item() == pytest.approx(-np.diff(scores.table["brier"][:2]).item())
    assert scores.plot().get_legend() is not None


def test_a_change_after_the_landmark_is_not_used():
    rows = pd.DataFrame(
        {
            "id": [2, 2, 1, 3, 3],
            "from": [0, 2.5, 0, 0, 1],
            "t": [2.5, 2.8, 6.1, 1, 4.3],
            "x": [0.0, 1, 0, 0, 1],
        }
    ).assign(e=[0, 1, 0, 0, 1], at=2)
    death = bs.Endpoint("death", "t", "e", formula="x", baseline="exponential")
    fit = with_draws(bs.Model(death, subject="id", start="from"), rows, beta_death=1)
    for landmark in (2, "at", rows["at"]):
        # The one who dies ties with the first, and ranks below the third.
        assert fit.score(rows, landmark, 1).table["auc"][0] == 0.25
