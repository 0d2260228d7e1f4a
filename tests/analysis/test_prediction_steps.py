"""Predictions of recorded times, against hand calculations and times that are drawn and rounded."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from tests.analysis.test_prediction import CUTS, RATES, brute_force, close
from tests.support import model, trial, with_draws

STEP = 0.5
TABLE = trial(3, 100)
AGE = TABLE["age"].mean()


def up(time):
    return STEP * np.ceil(time / STEP)


def down(time):
    return STEP * np.floor(time / STEP)


def exact(time):
    return time


# How each endpoint is rounded, whether a first event is seen, and the endpoints' options.
STUDIES = {
    "one grid": (up, up, lambda t1, t2: t1 < t2, {"composite": False}, {}),
    "rounded down": (down, down, lambda t1, t2: t1 < t2, {"composite": False}, {}),
    "composite": (up, up, lambda t1, t2: up(t1) < up(t2), {"composite": True}, {}),
    "renewals": (exact, up, lambda t1, t2: t1 < up(t2), {}, {"renewal": STEP}),
    "visits": (up, exact, lambda t1, t2: up(t1) < t2, {}, {}),
}


def joint_fit(table, first=None, last=None, **options):
    spec = model(bs.Piecewise(cuts=CUTS), "age", dependence="1", **options)
    changes = zip(spec.endpoints, (first or {}, last or {}), strict=True)
    spec = spec.replace(endpoints=[own.replace(**change) for own, change in changes])
    values = {"hazard_relapse": RATES[0], "hazard_death": RATES[1], "alpha": 1, "eta": 0.5}
    values |= {"beta_relapse": 0.4, "beta_death": 0.3, "frailty": [0.6, 1.0, 1.7]}
    return with_draws(spec, table, **values, **({} if spec.tau else {"tau": 0.5}))


def row(known, time=9.0, event=0, **more):
    centre = 2 if known else None
    columns = {"age": [AGE + 1], "centre": centre, "relapse_time": time, "relapse": event}
    return pd.DataFrame(columns | more)


@pytest.fixture(scope="module", params=STUDIES)
def study(request):
    """A fit of fixed draws, and the rule that records a pair of times."""
    first, last, is_seen, *options = STUDIES[request.param]

    def record(t1, t2):
        return first(t1), last(t2), is_seen(t1, t2)

    r1, r2, seen = record(*brute_force(1, 0.5, 0.5, False, len(TABLE)))
    table = TABLE.assign(
        relapse_time=np.minimum(np.where(seen, r1, r2), 4),
        relapse=(seen & (r1 <= 4)) | (options[0].get("composite", False) & (r2 <= 4)),
        death_time=np.minimum(r2, 4),
        death=r2 <= 4,
    )
    return joint_fit(table, *options), record


@pytest.mark.parametrize("known", [True, False], ids=["known cluster", "population"])
def test_curves_are_those_of_the_recorded_times(study, known):
    fit, record = study
    r1, r2, seen = record(*brute_force(1, 0.5, 0.5, known))
    new, free = row(known), np.minimum(r1, r2)
    first = fit.model.labels[0]
    for endpoint, times in {first: r1, "death": r2, "event-free": free}.items():
        for time in (0, 0.49, 0.5, 1.3):
            close(fit.survival(new, time, endpoint), times > time)
        close(fit.restricted_mean(new, [0.3, 1.7], endpoint), np.minimum(times, 1.7), 1)
        quantile = fit.quantile(new, 0.8, endpoint).table["median"][0]
        assert quantile == pytest.approx(np.quantile(times, 0.8), rel=0.01)
    close(fit.joint_survival(new, 0.7, 1.2), (r1 > 0.7) & (r2 > 1.2))
    for time in (0.2, 0.5, 1.3):
        close(fit.cumulative_incidence(new, time), seen & (r1 <= time))
        close(fit.cumulative_incidence(new, time, "death"), ~seen & (r2 <= time))
        states = (free > time, seen & (r1 <= time) & (r2 > time), r2 <= time)
        for state, members in enumerate(states):
            close(fit.occupancy(new, time), members, state)


@pytest.mark.parametrize("known", [True, False], ids=["known cluster", "population"])
@pytest.mark.parametrize("landmark", [0.5, 0.8])
def test_predictions_from_a_landmark(study, known, landmark):
    fit, record = study
    r1, r2, seen = record(*brute_force(1, 0.5, 0.5, known))
    alive = r2 > landmark
    histories = [(row(known), alive & (r1 > landmark))]
    if len(np.unique(r1[:1000])) < 1000:
        histories.append((row(known, 0.5, 1), alive & (r1 == 0.5)))
    for new, alike in histories:
        for window in (0.1, 0.5, 1.2):
            close(fit.risk(new, landmark, window), r2[alike] <= landmark + window)
        events = fit.expected_events(new, [0.4, 1.2], landmark=landmark)
        width = len(events.table) // 2
        for period, ends in enumerate(landmark + np.array([[0, 0.4], [0.4, 1.2]])):
            for k, (times, counts) in enumerate(((r1, seen), (r2, True))):
                within = counts & (ends[0] < times) & (times <= ends[1])
                close(events, within[alike], period * width + k)

        first = fit.model.labels[0]
        value = fit.lifetime_value(new, 1.5, {"event-free": 3, first: 1}, landmark=landmark)
        if fit.model.endpoints[1].renewal:
            starts = up(landmark) + STEP * np.arange(3)[:, None]
            earned = STEP * ((r2 > starts) * (1 + 2 * (r1 > starts))).sum(axis=0)
        else:
            lived, well = (np.clip(own - landmark, 0, 1.5) for own in (r2, np.minimum(r1, r2)))
            earned = lived + 2 * well
        close(value, earned[alike])


@pytest.mark.parametrize("known", [True, False], ids=["known cluster", "population"])
def test_a_history_that_is_an_interval(known):
    table = TABLE.assign(last_clear=0.8 * TABLE["relapse_time"].where(TABLE["relapse"] == 1))
    fit = joint_fit(table, {"time_lower": "last_clear"})
    t1, t2 = brute_force(1, 0.5, 0.5, known)
    histories = [
        (row(known, 0.6, 1, last_clear=0.2), (t1 > 0.2) & (t1 <= 0.6)),
        (row(known, 0.6, 1, last_clear=0), t1 <= 0.6),
        (row(known, 0.4, 0, last_clear=np.nan), t1 > 0.4),
        # It was found after the landmark, so only the visit before counts.
        (row(known, 1.1, 1, last_clear=0.3), t1 > 0.3),
    ]
    for new, alike in histories:
        alike = alike & (t2 > 0.7)
        close(fit.risk(new, 0.7, 0.6), t2[alike] <= 1.3)
        value = fit.lifetime_value(new, 2, {"event-free": 3, "relapse": 1}, landmark=0.7)
        lived, well = (np.clip(own - 0.7, 0, 2) for own in (t2, np.minimum(t1, t2)))
        close(value, (lived + 2 * well)[alike])


def test_competing_events_on_a_grid():
    time = up(TABLE["relapse_time"])
    died = TABLE["death"] * (1 - TABLE["relapse"])
    table = TABLE.assign(relapse_time=time, death_time=time, death=died)
    fit, new = joint_fit(table, layout="competing", tau=0.5), row(False)
    t1, t2 = brute_force(1, 0.5, 0.5, False)
    ended = up(np.minimum(t1, t2))
    for k, (name, won) in enumerate({"relapse": t1 < t2, "death": t2 < t1}.items()):
        close(fit.cumulative_incidence(new, 1.3, name), won & (ended <= 1.3))
        close(fit.occupancy(new, 1.3), won & (ended <= 1.3), k + 1)
        close(fit.expected_events(new, 0.8, landmark=0.7), (won & (ended <= 1.5))[ended > 0.7], k)


def constant(table, hazard=0.1, time="months", event="churned", model_options=None, **options):
    endpoint = bs.Endpoint("churn", time, event, baseline="exponential", **options)
    return with_draws(bs.Model(endpoint, **model_options or {}), table, hazard_churn=hazard)


def means(prediction):
    return prediction.table[prediction.estimate].tolist()


QUARTERS = pd.DataFrame({"months": 3 * (1 + np.arange(80) % 8), "churned": 1})


def test_the_hazard_on_a_grid_is_the_average_of_its_period():
    endpoint = bs.Endpoint("churn", "months", "churned", baseline=bs.Piecewise(cuts=[4]))
    fit = with_draws(bs.Model(endpoint), QUARTERS, hazard_churn=[0.1, 0.4])
    assert means(fit.hazard(None, [0, 2, 3, 3.1, 6, 7])) == pytest.approx(
        [0.1, 0.1, 0.1, 0.3, 0.3, 0.4]
    )
    assert means(fit.cumulative_hazard(None, [2.9, 3, 7])) == pytest.approx([0, 0.3, 1.2])


@pytest.mark.parametrize("reading", ["start", "end", "nearest"])
def test_a_stated_reading_gives_smooth_curves(reading):
    fit = constant(QUARTERS, model_options={"grid_reading": reading})
    assert means(fit.survival(None, [1, 4])) == pytest.approx(np.exp([-0.1, -0.4]))
    assert means(fit.risk(None, 1, 1)) == pytest.approx([1 - np.exp(-0.1)])
    assert means(fit.quantile(None, 0.5)) == pytest.approx([10 * np.log(2)])
    assert means(fit.lifetime_value(None, 7, 1)) == pytest.approx([10 * (1 - np.exp(-0.7))])


def test_a_period_is_discounted_to_its_start():
    starts = np.array([0, 3, 6])
    worth = np.exp(-(0.1 + 0.02) * starts)
    recorded, renewing = constant(QUARTERS), constant(QUARTERS, renewal=3)
    assert means(recorded.lifetime_value(None, 7, 1, 0.02)) == pytest.approx([worth @ [3, 3, 1]])
    assert means(renewing.lifetime_value(None, 7, 1, 0.02)) == pytest.approx([3 * worth.sum()])
    # At month 4 the second quarter is paid for. The third must be reached, and starts in 2 months.
    later = renewing.lifetime_value(None, 5, 1, 0.02, landmark=4)
    assert means(later) == pytest.approx([3 * np.exp(-0.3 - 0.04)])


def test_monthly_annual_and_open_contracts_share_a_model():
    table = pd.DataFrame({"term": [1, 12, 0] * 20, "months": [5, 24, 2.3] * 20, "churned": 1})
    fit, new = constant(table, 0.02, renewal="term"), table[["term"]].head(3)
    left = lambda months: pytest.approx(1 - np.exp(-0.02 * np.array(months)))  # noqa: E731
    assert means(fit.risk(new, 1.5, 3)) == left([3, 0, 3])
    assert means(fit.risk(new, 11.9, 0.5)) == left([1, 12, 0.5])
    assert means(fit.quantile(new, 0.5)) == pytest.approx([35, 36, 50 * np.log(2)])
    assert means(fit.hazard(new, 5)) == pytest.approx([0.02] * 3)
    kept = np.exp(-0.02 * np.arange(18))
    smooth = 50 * (1 - np.exp(-0.36))
    assert means(fit.restricted_mean(new, 18)) == pytest.approx(
        [kept.sum(), 12 + 6 * kept[12], smooth]
    )
    assert means(fit.lifetime_value(new, 18, 1)) == pytest.approx(
        [kept.sum(), 12 + 12 * kept[12], smooth]
    )
    leaving = (1 - np.exp(-0.02 * np.array([[2, 0, 2], [3, 12, 3]]))).sum(axis=1)
    events = fit.expected_events(new, [2, 3], landmark=9)
    assert means(events) == pytest.approx(np.diff(leaving, prepend=0))


def dated(signups, months, unit, as_of="2024-12-31"):
    signup = pd.to_datetime(pd.Series(signups))
    left = [own + pd.DateOffset(months=int(n)) for own, n in zip(signup, months, strict=True)]
    table = pd.DataFrame({"signup": signup, "left": left})
    table["left"] = table["left"].where(table["left"] <= as_of)
    return bs.from_dates(table, start="signup", events={"churn": "left"}, as_of=as_of, unit=unit)


@pytest.mark.parametrize(
    ("unit", "month", "renewal"),
    [("days", 365.25 / 12, None), ("days", 365.25 / 12, 30), ("months", 1, 1)],
)
def test_a_renewal_falls_on_the_day_of_the_month_of_the_signup(unit, month, renewal):
    signups = pd.date_range("2023-01-01", periods=200, freq="2D")
    table = dated(signups, 1 + np.arange(200) % 7, unit)
    fit = constant(table, 0.1 / month, "churn_time", "churn_event", renewal=renewal)
    day = month / (365.25 / 12)

    def risk(signup, today, days):
        new = dated([signup], [99], unit, today)
        return means(fit.risk(new, "churn_time", days * day))[0]

    one = pytest.approx(1 - np.exp(-0.1))
    # February ends a month of 28 days, and on that day the renewal is past.
    assert risk("2023-01-31", "2023-02-26", 1) == 0
    assert risk("2023-01-31", "2023-02-27", 1) == one
    assert risk("2023-01-31", "2023-02-28", 1) == 0
    assert risk("2023-07-01", "2023-07-31", 1) == one
    assert risk("2023-07-01", "2023-08-30", 1) == 0
    # A window is in mean months, so 30 days hold one renewal on whichever day they start.
    for today in pd.date_range("2023-02-26", "2023-03-02").strftime("%F"):
        assert risk("2023-01-31", today, 30) == one
    assert means(fit.survival(None, 12 * month)) == pytest.approx([np.exp(-1.2)])


def test_steps_are_drawn_as_steps():
    fit = constant(QUARTERS)

    def corners(prediction):
        time, value = prediction.plot().lines[0].get_data()
        return np.asarray(time)[np.flatnonzero(np.diff(value)) + np.array([[0], [1]])].tolist()

    assert corners(fit.survival(None, [0, 2, 4, 5.5, 7])) == [[3, 6], [3, 6]]
    assert corners(fit.risk(None, landmark=1, window=6.5)) == [[3, 6], [3, 6]]
    # Nothing is known of the steps between these times.
    assert corners(fit.survival(None, [0, 12, 24])) == [[0, 12], [12, 24]]
    assert corners(fit.restricted_mean(None, [0, 2, 4])) == [[0, 2], [2, 4]]
