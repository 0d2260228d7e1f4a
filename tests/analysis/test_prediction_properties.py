"""What holds for every prediction of every model, whatever the shape of the question."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_surv as bs
from tests.analysis.covering import covering, fit_for, name

TIMES = [0.4, 2.0, 9.0]
VALUED = {"quantity": "lifetime_value", "value": "years_old", "discount": 0.03}
BY_ROW = {
    "survival": lambda fit, new, **o: fit.survival(new, TIMES, **o),
    "hazard": lambda fit, new, **o: fit.hazard(new, TIMES, "event-free", **o),
    "cumulative_hazard": lambda fit, new, **o: fit.cumulative_hazard(new, TIMES, **o),
    "restricted_mean": lambda fit, new, **o: fit.restricted_mean(new, TIMES, **o),
    "quantile": lambda fit, new, **o: fit.quantile(new, 0.2, **o),
    "cumulative_incidence": lambda fit, new, **o: fit.cumulative_incidence(new, TIMES, **o),
    "joint_survival": lambda fit, new, **o: fit.joint_survival(new, [0.5, 1], TIMES, **o),
    "occupancy": lambda fit, new, **o: fit.occupancy(new, TIMES, **o),
    "cured_share": lambda fit, new, **o: fit.cured_share(new, **o),
    "risk": lambda fit, new, **o: fit.risk(new, "tenure", TIMES, **o),
    "lifetime_value": lambda fit, new, **o: fit.lifetime_value(
        new, 6, "years_old", 0.03, landmark="tenure", **o
    ),
}
OF_ALL = {
    "contrast": lambda fit, new, **o: fit.contrast("arm", [0, 1], TIMES, population=new, **o),
    "value contrast": lambda fit, new, **o: fit.contrast(
        "arm", [0, 1], 9, population=new, by="site", **VALUED, **o
    ),
    "hazard_ratio": lambda fit, new, **o: fit.hazard_ratio(
        "arm", [0, 1], TIMES, "event-free", population=new, **o
    ),
    "mean hazard_ratio": lambda fit, new, **o: fit.hazard_ratio("age", [0, 1], 2, population=new),
    "cohort_trace": lambda fit, new, **o: fit.cohort_trace(
        "arm", [0, 1], cycle=2, horizon=8, population=new, **o
    ),
    "expected_events": lambda fit, new, **o: fit.expected_events(
        new, TIMES, landmark="tenure", **o
    ),
    "value by": lambda fit, new, **o: fit.lifetime_value(new, 6, landmark="tenure", by="site", **o),
    "forecast": lambda fit, new, **o: fit.forecast(
        new, 2, landmark="tenure", value="years_old", by="site", **o
    ),
}
NEEDS_TWO = ("cumulative_incidence", "joint_survival")
NEEDS_A_TERMINAL = ("occupancy", "lifetime_value", "value contrast", "cohort_trace")
NEEDS_A_TERMINAL += ("expected_events", "value by", "forecast")
QUICK = [
    ("one", "piecewise", "frailty", "cure", "renewal", "path"),
    ("clayton", "weibull", None, "life table", "exact", "waning"),
]
CASES = [
    pytest.param(case, id=name(case), marks=() if case in QUICK else pytest.mark.long)
    for case in (*QUICK, *covering())
]
DRAWS = 8


def methods(calls, case):
    refused = {"one": NEEDS_TWO, "paired": NEEDS_A_TERMINAL}.get(case[0], ())
    refused += ("cured_share",) * (case[3] != "cure")
    return {method: call for method, call in calls.items() if method not in refused}


def new_rows(table):
    """Return four subjects who are still followed: in two fitted centres, a new one and none."""
    had_it = table["relapse"] & (table["relapse_time"] < table["death_time"])
    rows = pd.concat([table[~had_it].head(3), table[had_it], table[~had_it].tail(1)])[:4]
    rows = rows.assign(centre=np.array([0, None, "new", 2], object), site=list("aabb"))
    rows["relapse"] &= rows["relapse_time"] < rows["death_time"]
    return rows.assign(tenure=rows["death_time"], death=False).reset_index(drop=True)


def draws_of(result):
    return getattr(result, "expected_draws", result.draws).to_numpy()


def assert_same(one, other, method):
    np.testing.assert_allclose(one, other, rtol=1e-9, atol=1e-11, err_msg=method)


@pytest.mark.parametrize("case", CASES)
def test_a_row_is_the_same_alone_in_any_batch_and_once_saved(case, tmp_path):
    fit, table, options = fit_for(case, DRAWS)
    saved = bs.load(fit.save(tmp_path / "fit.nc", include_data=False))
    new, order = new_rows(table), [3, 1, 3, 0, 2]
    for number, (method, call) in enumerate(methods(BY_ROW, case).items()):
        whole = draws_of(call(fit, new, **options))
        assert not np.isnan(whole).any(), method
        assert_same(draws_of(call(saved, new.iloc[order], **options)), whole[:, order], method)
        row = [number % len(new)]
        assert_same(draws_of(call(fit, new.iloc[row], **options)), whole[:, row], method)


@pytest.mark.parametrize("case", CASES)
def test_a_population_is_the_same_in_any_order_as_counts_and_once_saved(case, tmp_path):
    fit, table, options = fit_for(case, DRAWS)
    saved = bs.load(fit.save(tmp_path / "fit.nc", include_data=False))
    counted = new_rows(table).assign(n=[3, 1, 1, 2])
    repeated = counted.iloc[[3, 0, 2, 0, 1, 3, 0]].drop(columns="n").reset_index(drop=True)
    for method, call in methods(OF_ALL, case).items():
        whole = draws_of(call(fit, counted, **options))
        assert_same(draws_of(call(saved, repeated, **options)), whole, method)


@pytest.mark.parametrize("case", CASES)
def test_in_every_draw_nobody_comes_back_and_the_states_sum_to_one(case):
    fit, table, options = fit_for(case, DRAWS)
    new, times = new_rows(table), np.geomspace(0.01, 50, 60)
    for endpoint in ("death", "event-free"):
        assert fit.survival(new, times, endpoint, **options).draws.diff("time").max() < 1e-12
    assert fit.risk(new, "tenure", times, **options).draws.diff("window").min() > -1e-12
    if case[0] == "paired":
        return
    trace = fit.cohort_trace("arm", [0, 1], cycle=1, horizon=50, population=new, **options)
    occupancy = fit.occupancy(new, times, **options)
    for states, axis in ((occupancy.draws, "time"), (trace.draws, "cycle")):
        assert states.min() >= 0
        np.testing.assert_allclose(states.sum("state"), 1, rtol=1e-12)
        ended = ["death", "relapse"][: 1 + (case[0] == "competing")]
        assert states.sel(state=ended).diff(axis).min() > -1e-12


@pytest.mark.parametrize("case", CASES)
def test_whoever_a_scenario_does_not_touch_differs_by_exactly_nothing(case):
    fit, table, options = fit_for(case, DRAWS)
    new, options = new_rows(table), {key: v for key, v in options.items() if key != "paths"}
    older = {0.5: lambda now: now["age"] + 2 * (now["site"] == "a")}
    asked = {"landmark": "tenure", "by": "site", **options}
    gains = [fit.contrast("age", [{}, older], 3, population=new, **asked)]
    if case[0] != "paired":
        gains.append(fit.contrast("age", [{}, older], 3, population=new, **VALUED, **asked))
        forecast = fit.forecast(new, 3, value=1, paths={"age": older}, **asked)
        gains.append(forecast.contrast(fit.forecast(new, 3, value=1, **asked)))
    for gain in gains:
        assert not gain.draws.sel(segment="b").any()
        assert gain.draws.sel(segment="a").any()


@settings(max_examples=8)
@given(st.lists(st.integers(0, 3), min_size=12, max_size=12).filter(any), st.randoms())
def test_any_counts_equal_that_many_rows_in_any_order(counts, random):
    fit, table, _ = fit_for(QUICK[1], DRAWS)
    counted = table.head(12).assign(n=counts)
    order = np.repeat(np.arange(12), counts).tolist()
    random.shuffle(order)
    for method in ("contrast", "hazard_ratio"):
        results = (OF_ALL[method](fit, new) for new in (counted, table.iloc[order]))
        assert_same(*map(draws_of, results), method)
