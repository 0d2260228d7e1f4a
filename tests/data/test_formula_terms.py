"""Where splines bend, and which columns a formula may not read."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.data.splines import inner_knots
from tests.support import cox, model, trial


def death(formula):
    return bs.Model(bs.Endpoint("death", "t", "e", formula=formula))


def confounded_by_a_count():
    """The count is skewed, acts mostly from 0 to 3, and decides the arm. The true ratio is 0.6."""
    rng = np.random.default_rng(0)
    count = rng.negative_binomial(0.5, 0.12, 20_000)
    arm = rng.random(len(count)) < 0.2 + 0.3 * np.minimum(count, 2)
    time = rng.exponential(np.exp(-np.log(0.6) * arm + 1.2 * np.exp(-count / 1.5)))
    return pd.DataFrame({"t": np.minimum(time, 3), "e": time < 3, "count": count, "arm": arm * 1})


@pytest.mark.parametrize("spline", ["ns(count, 3)", "cr(count, df=3)"])
def test_a_spline_adjusts_for_a_skewed_count(spline):
    table = confounded_by_a_count()
    design = prepare(death(f"arm + {spline}"), table).subjects.covariates.design[0]
    estimate, error = cox(table["t"], table["e"], design)
    assert estimate[0] == pytest.approx(np.log(0.6), abs=2.5 * error[0])


@pytest.mark.parametrize("spline", ["ns(x, df=3)", "cr(x, df=3)", "bs(x, df=5)"])
def test_knots_are_the_rows_quantiles(spline):
    x = np.r_[np.repeat([0, 1, 2, 3], [20, 30, 25, 10]), np.arange(4, 19)]
    table = pd.DataFrame({"t": np.sqrt(np.arange(1, 101)), "e": 1, "x": x})
    assert prepare(death(spline), table).resolved.encodings[0].knots == {spline: [1, 2]}


def test_a_knot_on_the_boundary_moves_to_the_next_value():
    x = np.repeat([0.0, 1, 2, 7, 30], [40, 15, 20, 20, 5])
    assert inner_knots(x, 2, 0, 30) == [1, 2]


@given(st.lists(st.integers(0, 8), min_size=2, max_size=60), st.integers(0, 5))
def test_knots_increase_strictly_inside_the_data(values, count):
    x = np.array(values, float)
    if len(set(values)) - 2 >= count:
        assert (np.diff([x.min(), *inner_knots(x, count, x.min(), x.max()), x.max()]) > 0).all()
    elif count:
        with pytest.raises(ValueError, match="too few distinct"):
            inner_knots(x, count, x.min(), x.max())


RELAPSE, DEATH = model().endpoints


@pytest.mark.parametrize(
    "spec",
    [
        bs.Model(DEATH.replace(formula="arm + death_time")),
        bs.Model(DEATH.replace(formula="arm + log(DEATH_TIME)")),
        bs.Model(DEATH.replace(formula="arm:death")),
        bs.Model(DEATH.replace(formula="tenure")),
        bs.Model(RELAPSE, DEATH.replace(formula="relapse")),
        bs.Model(RELAPSE.replace(formula="death_time"), DEATH),
        bs.Model(RELAPSE, DEATH.replace(strata="relapse")),
        model(dependence="relapse_time"),
        model(cluster="death"),
    ],
)
def test_an_outcome_cannot_predict_itself(spec):
    table = trial().assign(tenure=lambda t: t["death_time"])
    with pytest.raises(bs.ModelError, match="predict the outcome from itself"):
        bs.fit(spec, table)
    audit = bs.audit(spec, table)
    assert not audit.passed
    assert audit.problems["problem"].str.contains("predict the outcome from itself").any()


def test_the_time_of_entry_is_known_at_the_start():
    table = trial().assign(entry=lambda t: t["death_time"] * (t.index % 3) / 4)
    assert bs.audit(bs.Model(DEATH.replace(formula="entry"), entry="entry"), table).passed
