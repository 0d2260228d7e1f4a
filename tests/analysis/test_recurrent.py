"""Predictions, checks and reports of recurrent events."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from tests.support import recurrent, with_draws
from validation.recurrent import trial

TABLE = trial(0, 1.0, 200).rename(columns={"arm": "x"})
TABLE["n"] = TABLE.groupby("id").cumcount()
# Events at 0.4 and at 1.2, away from 0.4 to 0.6, and x changes at 0.9.
PAST = pd.DataFrame(
    {"id": "p", "start": [0, 0.6, 0.9, 1.2], "stop": [0.4, 0.9, 1.2, 1.5], "event": [1, 0, 1, 0]}
).assign(death=0, x=[0, 0, 1, 1], n=[0, 1, 1, 2])
ETA, ALPHA, SHAPES, RATES = 0.8, 0.7, (0.8, 1.3), (0.9, 0.2)
BETAS = np.array([[-0.4, 0.25], [0.3, 0.2]])


def fit_at_the_truth(clock="forward", counted=(), terminal=True, frailty="gamma"):
    """Return a fit of one draw, in whose `counted` hazards the earlier events count up to 4."""
    model = recurrent("x", baseline="weibull", clock=clock, terminal=terminal, frailty=frailty)
    endpoints = [
        e.replace(formula="x + minimum(n, 4)") if k in counted else e
        for k, e in enumerate(model.endpoints)
    ]
    model = model.replace(endpoints=endpoints)
    encodings = with_draws(model, TABLE).fitted.resolved.encodings
    values = {"eta": ETA} | ({"alpha": ALPHA} if terminal else {})
    for k, endpoint in enumerate(endpoints):
        beta = BETAS[k, : 1 + (k in counted)]
        rate = RATES[k] * np.exp(encodings[k].centre @ beta)
        names = (f"{symbol}_{endpoint.name}" for symbol in ("beta", "hazard", "shape"))
        values |= dict(zip(names, (beta, rate, SHAPES[k]), strict=True))
    return with_draws(model, TABLE, **values)


def brute_force(clock, counted, terminal, window, discount, size=400_000):
    """Return the means of futures after `PAST`, each weighted by the likelihood of that past."""
    rng = np.random.default_rng(1)
    u = rng.gamma(1 / ETA, ETA, size)

    def scale(k, x, n):
        effect = BETAS[k, 0] * x + BETAS[k, 1] * np.minimum(n, 4) * (k in counted)
        return RATES[k] * np.exp(effect) * (u, terminal * u**ALPHA + 1e-100)[k]

    weight, reset, since = u**2, clock == "reset", 0
    for row, origin in zip(PAST.itertuples(), reset * np.array([0, 0.4, 0.4, 1.2]), strict=True):
        at_risk = (row.stop - origin) ** SHAPES[0] - (row.start - origin) ** SHAPES[0]
        weight *= np.exp(-scale(0, row.x, row.n) * at_risk)
        # A row's values hold from its start, so those of the row before hold in a gap.
        until = {0.4: 0.6}.get(row.stop, row.stop)
        weight *= np.exp(-scale(1, row.x, row.n) * (until ** SHAPES[1] - since ** SHAPES[1]))
        since = until
    now, origin, end = np.full(size, 1.5), np.full(size, 1.2 * reset), 1.5 + window
    events, worth, died, going = *np.zeros((3, size)), np.ones(size, bool)
    while going.any():
        event, death = (
            zero
            + ((now - zero) ** p + rng.exponential(size=size) / scale(k, 1, 2 + events)) ** (1 / p)
            for k, (zero, p) in enumerate(zip((origin, 0), SHAPES, strict=True))
        )
        now = np.where(going, np.minimum(np.minimum(event, death), end), now)
        died += going & (death == now)
        going &= (event == now) & (weight > 1e-9 * weight.max())
        events += going
        worth += going * np.exp(-discount * (now - 1.5))
        origin = now * reset
    time = -np.expm1(-discount * (now - 1.5)) / discount
    outcomes = [died, events > 0, events, 10 * time - 3 * worth]
    return [np.average(outcome, weights=weight) for outcome in outcomes]


@pytest.mark.parametrize(
    ("clock", "counted", "terminal"),
    [
        ("forward", (), True),
        ("reset", (), True),
        pytest.param("forward", (0, 1), True, marks=pytest.mark.long),
        ("reset", (0, 1), True),
        ("forward", (), False),
        pytest.param("reset", (0,), False, marks=pytest.mark.long),
    ],
)
def test_predictions_from_a_history_match_a_brute_force_simulation(clock, counted, terminal):
    fit = fit_at_the_truth(clock, counted, terminal)
    found = [
        fit.risk(PAST, "stop", 2, endpoint="event"),
        fit.mean_cumulative(PAST, 2, landmark="stop"),
        fit.lifetime_value(PAST, 2, 10, 0.3, landmark="stop", event_cost=3),
    ]
    died, another, count, value = brute_force(clock, counted, terminal, 2, 0.3, 100_000)
    means = [result.table["mean"].item() for result in found]
    assert means[0] == pytest.approx(another, abs=0.008)
    assert means[1] == pytest.approx(count, rel=0.015)
    assert means[2] == pytest.approx(value, abs=0.12)
    if terminal:
        assert fit.risk(PAST, "stop", 2).table["mean"].item() == pytest.approx(died, abs=0.008)


def constant_rates(terminal=True, **options):
    """Return a fit in which x halves a rate of 2, and death has the rate 0.5 and no frailty."""
    model = recurrent("x", baseline="exponential", terminal=terminal, **options)
    values = {"eta": 0.5, "beta_event": np.log(0.5), "hazard_event": 2 * 0.5**0.5}
    values |= {"alpha": 0, "beta_death": 0, "hazard_death": 0.5} if terminal else {}
    return with_draws(model, TABLE, **values)


@pytest.mark.parametrize("clock", ["forward", "reset"])
def test_contrasts_and_counts_by_hand(clock):
    fit, alive = constant_rates(clock=clock), 2 * (1 - np.exp(-1))
    columns = ["at_reference", "at_value", "mean"]
    for quantity, expected in (("mean_cumulative", alive), ("rate_while_alive", 1)):
        table = fit.contrast("x", [0, 1], 2, quantity=quantity).table
        assert table[columns].iloc[0].tolist() == pytest.approx(
            expected * np.array([2, 1, -1]), 1e-3
        )
    valued = fit.contrast("x", [0, 1], 2, quantity="lifetime_value", value=1, event_cost=3)
    assert valued.table["mean"].iloc[[0, -1]].tolist() == pytest.approx([3 * alive] * 2, 1e-3)
    counts = fit.expected_events(pd.DataFrame({"x": [0, 1]}), [2]).table
    assert counts["mean"].tolist() == pytest.approx([3 * alive, alive], 1e-3)


def test_a_history_updates_a_gamma_frailty_as_its_closed_form_does():
    fit = constant_rates(terminal=False)
    # By the landmarks: the events, and the expected ones at a frailty of 1.
    for landmark, n, H in ((0, 0, 0), (0.4, 1, 0.8), (1, 1, 1.5), (1.5, 2, 2), (3, 2, 2)):
        rate, shape, scale = 1 if landmark > 0.9 else 2, 2 + n, 1 / (2 + H)
        count = fit.mean_cumulative(PAST, 1, landmark=landmark).table["mean"].item()
        risk = fit.risk(PAST, landmark, 1).table["mean"].item()
        assert (count, risk) == pytest.approx(
            (rate * shape * scale, 1 - (1 + rate * scale) ** -shape), 1e-5
        )
    ignoring = fit.risk(PAST, 1.5, 1, history=False).table["mean"].item()
    assert ignoring == pytest.approx(1 - 1.5**-2)
    assert fit.lifetime_value(PAST, 3, landmark="stop").table["mean"].item() == pytest.approx(3)
    assert fit.occupancy(PAST[:1], 1).table["mean"].tolist() == pytest.approx([0.25, 0.75], 1e-5)


def test_without_a_terminal_event_two_states_share_every_draw():
    fit = with_draws(recurrent("x", terminal=False), TABLE, 4)
    new = pd.DataFrame({"x": [0, 1]})
    free, later = fit.occupancy(new, 1).table["mean"].to_numpy().reshape(2, 2).T
    assert free == pytest.approx(fit.survival(new, 1).table["mean"].to_numpy())
    assert later == pytest.approx(1 - free)


def test_an_event_at_the_landmark_counts_and_no_row_depends_on_another():
    fit = fit_at_the_truth("reset", (0, 1))
    others = pd.concat([TABLE[TABLE["id"] < 4].astype({"id": str}), PAST[:3]])
    together = fit.mean_cumulative(others, 1, landmark="stop").table["mean"].iloc[-1]
    assert fit.mean_cumulative(PAST, 1, landmark=1.2).table["mean"].item() == pytest.approx(
        together
    )


def test_on_a_reset_clock_another_subjects_past_changes_are_no_obstacle():
    fit = fit_at_the_truth("reset")
    pasts = [PAST, PAST.assign(id="q", x=1 - PAST["x"])]
    *alone, together = (
        fit.mean_cumulative(rows, 1, landmark="stop").table["mean"].tolist()
        for rows in (*pasts, pd.concat(pasts))
    )
    assert together == pytest.approx(np.ravel(alone))


@pytest.mark.parametrize("clock", ["forward", "reset"])
def test_an_effect_wanes_by_the_time_since_the_start(clock):
    fit = constant_rates(terminal=False, clock=clock)
    waning = bs.Waning("x", to=0, start=1.3, stop=1.3)
    # The rate is 1 from 0.9 to 1.3 and otherwise 2, so 2.2 events were expected and 2 came.
    risk = fit.risk(PAST, 1.5, 1, waning=waning).table["mean"].item()
    assert risk == pytest.approx(1 - (1 + 2 / (2 + 2.2)) ** -4, 1e-5)


def test_a_hazard_ratio_that_changes_is_averaged_over_all_recurrences():
    model = recurrent("tve(x)", terminal=False, baseline=bs.Piecewise(cuts=[1]))
    fit = with_draws(model, TABLE, beta_event=0, drift_event=[[0, 1]])
    late = (TABLE.query("event == 1")["stop"] > 1).mean()
    # Waning that never begins makes the ratio go by each event's time.
    never = bs.Waning("x", to=0, start=90, stop=99)
    ratio = fit.hazard_ratio("x", [0, 1], waning=never).table["mean"].item()
    assert np.log(ratio) == pytest.approx(late, abs=0.06)


def test_a_count_of_0_leaves_the_longest_subject_out_of_the_checks():
    table = TABLE.assign(count=1 * (TABLE["id"] != TABLE["id"][TABLE["stop"].idxmax()]))
    fit = with_draws(recurrent(baseline="exponential", weights="count"), table)
    curve = fit.check(replicates=200, progress=False).curves.query("curve == 'Mean count of event'")
    rows = {"subject": "id", "start": "start", "terminal": "death"}
    exact = bs.mean_cumulative("stop", "event", data=table.query("count == 1"), **rows)
    np.testing.assert_allclose(curve["observed"], exact.at(curve["time"])["mean"], rtol=0.03)


def test_what_cannot_be_predicted_is_refused():
    fit = fit_at_the_truth("reset", (0, 1))
    profile = pd.DataFrame({"x": [1], "n": [0]})
    with pytest.raises(bs.DataError, match="its rows"):
        fit.risk(profile, 1, 1)
    with pytest.raises(bs.DataError, match="event"):
        fit.risk(PAST.assign(event=[1, None, 1, 0]), 1, 1)
    for ask in (
        lambda: fit.forecast(PAST),
        lambda: fit.score(TABLE, 1, 1),
        lambda: fit.quantile(profile),
        lambda: fit.mean_cumulative(profile, 2, paths={"x": {1: 0}}),
        lambda: fit.contrast("n", [0, 1], 1, landmark=1),
    ):
        with pytest.raises(bs.ModelError, match="event"):
            ask()


@pytest.fixture(scope="module")
def fits():
    model = recurrent("x + age", baseline="exponential")
    options = {"seed": 1, "method": "laplace", "progress": False}
    return [bs.fit(model.replace(frailty=kind), TABLE, **options) for kind in ("gamma", "none")]


def test_the_checks_catch_a_missing_frailty_and_offer_one(fits):
    right, wrong = (fit.check("x", progress=False) for fit in fits)
    assert right.table["p_family"].min() > 0.1
    failed = wrong.table.query("verdict == 'fail'")["check"].tolist()
    assert "Spread of event between subjects" in failed
    assert fits[0].model in [remedy.model for remedy in wrong.remedies]
    assert (wrong.results.query("endpoint == 'event'")["verdict"] == "touched").all()
    curve = right.curves.query("curve == 'Mean count of event' and by == 'overall'")
    exact = bs.mean_cumulative(
        "stop", "event", subject="id", start="start", terminal="death", data=TABLE
    )
    np.testing.assert_allclose(curve["observed"], exact.at(curve["time"])["mean"], rtol=0.03)


def test_the_checks_catch_a_wrong_baseline_and_a_missing_covariate():
    bent = TABLE.assign(start=TABLE["start"] ** 2, stop=TABLE["stop"] ** 2)
    model = recurrent(baseline="exponential")
    fit = bs.fit(model, bent, seed=1, method="laplace", progress=False)
    failed = fit.check("age", progress=False).table.query("verdict == 'fail'")
    expected = {("Mean count of event", "overall"), ("Survival (death)", "age")}
    assert expected <= set(zip(failed["check"], failed["by"], strict=True))


def test_leave_one_out_is_by_subject_and_prefers_the_frailty(fits):
    right, wrong = (fit.loo(progress=False) for fit in fits)
    assert right.table["row"].tolist() == list(range(200))
    assert right.elpd > wrong.elpd + 20
    assert 4 < right.p < 12


def test_fits_to_other_recurrences_are_not_compared(fits):
    third = (TABLE["event"].groupby(TABLE["id"]).cumsum() == 3) & (TABLE["event"] == 1)
    other = with_draws(fits[0].model, TABLE.assign(event=TABLE["event"].mask(third, 0)), 8)
    with pytest.raises(bs.ModelError, match="their recurrent events"):
        bs.compare({"all": fits[0], "fewer": other})
