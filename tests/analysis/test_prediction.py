import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_surv as bs
from tests.support import model, trial, with_draws

TABLE = trial(3, 30)
AGE = TABLE["age"].mean()
CUTS, RATES = np.array([0, 0.5, 1.5]), np.array([[1.2, 0.6, 0.9], [0.3, 0.8, 0.5]])
N = 400_000


def fixed(alpha=1.0, eta=0.5, tau=0.5, baseline=None, **options):
    spec = model(
        baseline or bs.Piecewise(cuts=CUTS, tail="constant"), "age", dependence="1", **options
    )
    rates = RATES if baseline is None else RATES[:, 0]
    values = {
        "hazard_relapse": rates[0],
        "hazard_death": rates[1],
        "beta_relapse": 0.4,
        "beta_death": 0.3,
    }
    values |= {"tau": tau} if spec.dependent and spec.tau is None else {}
    return with_draws(spec, TABLE, alpha=alpha, eta=eta, frailty=[0.6, 1.0, 1.7], **values)


def row(centre, time=9.0, event=0):
    return pd.DataFrame(
        {"age": [AGE + 1], "centre": centre, "relapse_time": time, "relapse": event}
    )


def brute_force(alpha, eta, tau, known, n=N):
    """Draw Clayton pairs by Marshall and Olkin's mixture, which the product does not use."""
    rng, theta = np.random.default_rng(0), 2 * tau / (1 - tau)
    u = np.full(n, 1.7) if known else rng.gamma(1 / eta, eta, n)
    log_mixing = np.log(rng.gamma(1 / theta + 1, size=n)) + theta * np.log(rng.uniform(size=n))
    reached = np.logaddexp(0, np.log(rng.exponential(size=(2, n))) - log_mixing) / theta
    edges = np.append(CUTS, 1e9)
    times = []
    for h, rates, ratio in zip(
        reached, RATES, [u * np.exp(0.4), u**alpha * np.exp(0.3)], strict=True
    ):
        times.append(np.interp(h / ratio, np.append(0, np.cumsum(rates * np.diff(edges))), edges))
    return times


def close(prediction, outcomes, which=0):
    error = 4.5 * outcomes.std() / np.sqrt(len(outcomes)) + 3 / len(outcomes)
    assert prediction.table["mean"].iloc[which] == pytest.approx(outcomes.mean(), abs=error)


@pytest.mark.parametrize("known", [True, False], ids=["known cluster", "population"])
@pytest.mark.parametrize(
    ("alpha", "eta", "tau"),
    [(0, 3, 0.5), (1, 0.01, 0.9), (1, 3, 0.1), (1.7, 0.5, 0.9), (1.7, 3, 0.6)],
)
def test_every_quantity_agrees_with_brute_force(alpha, eta, tau, known):
    fit, new = fixed(alpha, eta, tau), row(2 if known else None)
    t1, t2 = brute_force(alpha, eta, tau, known)
    free = np.minimum(t1, t2)
    for endpoint, times in {"relapse": t1, "death": t2, "event-free": free}.items():
        close(fit.survival(new, 0.8, endpoint), times > 0.8)
        close(fit.restricted_mean(new, [0.3, 2], endpoint), np.minimum(times, 2), 1)
        assert (times < fit.quantile(new, 0.3, endpoint).table["mean"][0]).mean() == pytest.approx(
            0.3, abs=0.004
        )
        cumulative = fit.cumulative_hazard(new, [0.8, 0.8 + 1e-4], endpoint).table["mean"]
        assert np.exp(-cumulative[0]) == pytest.approx((times > 0.8).mean(), abs=0.004)
        assert fit.hazard(new, 0.8, endpoint).table["mean"][0] == pytest.approx(
            cumulative.diff()[1] / 1e-4, rel=2e-3
        )
    close(fit.cumulative_incidence(new, 1), (t1 <= 1) & (t1 < t2))
    close(fit.cumulative_incidence(new, 1, "death"), (t2 <= 1) & (t2 < t1))
    close(fit.joint_survival(new, 0.3, 0.9), (t1 > 0.3) & (t2 > 0.9))
    for state, inside in enumerate([free > 1, (t1 <= 1) & (t2 > 1), t2 <= 1]):
        close(fit.occupancy(new, 1), inside, state)

    def worth(start, rows):
        until = [(1 - np.exp(-0.2 * np.clip(t[rows] - start, 0, 2))) / 0.2 for t in (free, t2)]
        return 10 * until[0] + 4 * (until[1] - until[0])

    value = {"value": {"event-free": 10, "relapse": 4}, "discount": 0.2}
    close(fit.lifetime_value(new, 2, **value), worth(0, slice(None)))
    histories = [(9.0, 0, t1 > 0.4), (0.1, 0, t1 > 0.1), (0.3, 1, abs(t1 - 0.3) < 0.004)]
    for time, event, rows in histories:
        history, rows = new.assign(relapse_time=time, relapse=event), rows & (t2 > 0.4)
        close(fit.risk(history, 0.4, 0.7), t2[rows] <= 1.1)
        close(fit.lifetime_value(history, 2, landmark=0.4, **value), worth(0.4, rows))
        counts = fit.expected_events(history, [0.2, 0.9], landmark=0.4)
        close(counts, ((t1 > 0.6) & (t1 <= 1.3) & (t1 < t2))[rows], 2)
        close(counts, ((t2 > 0.6) & (t2 <= 1.3))[rows], 3)


@pytest.mark.parametrize("eta", [0.01, 0.5, 3])
def test_closed_forms(eta):
    fit = fixed(eta=eta, baseline="exponential", copula="independence")
    a, b, k, t = 1.2 * np.exp(0.4), 0.3 * np.exp(0.3), 1 / eta, np.array([0.01, 1.0, 40.0])
    new, known = row(None), row(2)

    def same(prediction, expected):
        assert prediction.table["mean"].to_numpy() == pytest.approx(expected, rel=1e-6, abs=1e-7)

    same(fit.survival(new, t), (1 + eta * b * t) ** -k)
    same(fit.hazard(new, t), b / (1 + eta * b * t))
    same(fit.quantile(new, 0.5), (2**eta - 1) / (eta * b))
    same(fit.restricted_mean(new, t), (1 - (1 + eta * b * t) ** (1 - k)) / (b * (1 - eta)))
    same(fit.cumulative_incidence(new, t), a / (a + b) * (1 - (1 + eta * (a + b) * t) ** -k))
    same(fit.risk(row(None, 0.3, 1), 1, t), 1 - (1 + b * t / (k + 0.3 * a + b)) ** -(k + 1))
    same(fit.cumulative_hazard(known, 1e4), 1.7 * b * 1e4)
    free, alive = (-np.expm1(-(1.7 * rate + 0.1) * 60) / (1.7 * rate + 0.1) for rate in (a + b, b))
    same(fit.lifetime_value(known, 60, {"event-free": 10, "relapse": 4}, 0.1), 6 * free + 4 * alive)


def test_incidence_is_exact_where_the_hazard_is_infinite_at_zero():
    spec = model("weibull", "1", copula="independence", cluster=None)
    fit = with_draws(
        spec, TABLE, hazard_relapse=1, hazard_death=3, shape_relapse=0.4, shape_death=0.4
    )
    expected = (1 - np.exp(-4 * np.array([0.01, 2]) ** 0.4)) / 4
    assert fit.cumulative_incidence(None, [0.01, 2]).table["mean"].tolist() == pytest.approx(
        expected, abs=1e-6
    )


def test_a_quantile_that_is_never_reached_is_infinite():
    spec = bs.Model(bs.Endpoint("death", "death_time", "death", baseline="gompertz"))
    fit = with_draws(spec, TABLE, 3, hazard_death=0.4, growth_death=-1)
    assert fit.quantile(None, [0.2, 0.5]).table["upper"].tolist() == pytest.approx(
        [-np.log(1 + np.log(0.8) / 0.4), np.inf]
    )


@pytest.fixture(scope="module")
def scattered():
    return with_draws(model(), TABLE, draws=30)


CALLS = {
    "survival": lambda fit, new: fit.survival(new, [2, 0.5]),
    "quantile": lambda fit, new: fit.quantile(new),
    "occupancy": lambda fit, new: fit.occupancy(new, [0.5, 2]),
    "incidence": lambda fit, new: fit.cumulative_incidence(new, [0.5, 2]),
    "risk": lambda fit, new: fit.risk(new.drop(columns="death"), "death_time", 1),
    "value": lambda fit, new: fit.lifetime_value(
        new, 2, {"event-free": "age", "relapse": 1}, landmark="death_time"
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_row_ignores_the_order_the_index_and_the_other_rows(scattered, call, tmp_path):
    new = TABLE.iloc[::9].assign(centre=[0, 1, 2, None, 77] * 2)
    whole = call(scattered, new)
    assert whole.table["row"].unique().tolist() == new.index.tolist()
    assert (
        whole.table.groupby("row")["frailty_source"].first().tolist()
        == (["cluster"] * 3 + ["population", "new cluster"]) * 2
    )
    order = [7, 3, 3, 0]
    shared = bs.load(scattered.save(tmp_path / "fit.nc", include_data=False))
    part = call(shared, new.iloc[order].set_axis(list("aabc")))
    np.testing.assert_allclose(part.draws, whole.draws.isel(row=order), rtol=1e-12, atol=1e-14)
    draws = whole.draws.to_numpy().reshape(30, -1)
    expected = np.column_stack([draws.mean(axis=0), *np.quantile(draws, [0.025, 0.975], axis=0)])
    np.testing.assert_allclose(
        whole.table[["mean", "lower", "upper"]], expected, rtol=1e-12, atol=1e-14
    )
    np.testing.assert_allclose(
        part.total["upper"], np.quantile(part.draws.sum("row"), 0.975, axis=0).ravel()
    )
    assert part.plot().has_data()


def test_states_sum_to_one_in_every_draw(scattered):
    states = scattered.occupancy(TABLE.head(4).assign(centre=[0, 1, 2, 9]), [0, 0.5, 30]).draws
    assert states["state"].to_numpy().tolist() == ["event-free", "relapse", "death"]
    assert (states >= 0).all() and abs(states.sum("state") - 1).max() < 1e-12


def test_nothing_after_the_landmark_leaks_in():
    new = pd.concat([row(0, 0.5), row(0, 0.51, 1), row(0, 7.0), row(0, 0.5, 1)]).assign(
        death_time=[9, 0.6, 7, 9], death=1
    )
    risks = fixed().risk(new, 0.5, 1).table["mean"].tolist()
    assert risks[0] == risks[1] == risks[2] < risks[3]


def test_contrasts_average_over_the_population(scattered):
    people = TABLE.iloc[::7]
    for quantity, method, endpoint in (
        ("survival", "survival", "death"),
        ("risk", "cumulative_incidence", "relapse"),
        ("restricted_mean", "restricted_mean", "event-free"),
    ):
        treated, control = (
            getattr(scattered, method)(people.assign(arm=arm), [1, 2], endpoint).draws
            for arm in (1, 0)
        )
        ours = scattered.contrast(
            "arm", [0, 1], [1, 2], population=people, quantity=quantity, endpoint=endpoint
        )
        np.testing.assert_allclose(
            ours.draws.sel(value=1), (treated - control).mean("row"), atol=1e-12
        )
    a = fixed(baseline="exponential").contrast("age", [AGE, AGE + 1], 2, quantity="risk")
    rates = 0.3 * np.array([0.6, 1.0, 1.7])
    assert a.table["mean"][0] == pytest.approx(
        (np.exp(-2 * rates) - np.exp(-2 * rates * np.exp(0.3))).mean()
    )


def test_results_say_what_is_hypothetical_and_extrapolated():
    fit, end = fixed(), TABLE["death_time"].max()
    assert "hypothetical" in fit.survival(row(0), 1, "relapse").title
    assert "hypothetical" not in repr(fit.survival(row(0), 1))
    assert "extrapolated" in repr(fit.survival(row(0), 2 * end))
    assert fit.lifetime_value(row(0), end, landmark=end / 4).table["beyond_follow_up"][
        0
    ] == pytest.approx(0.25)


def test_competing_risks_and_one_endpoint_have_their_own_states():
    table = TABLE.assign(
        death_time=TABLE["relapse_time"], death=TABLE["death"] * (1 - TABLE["relapse"])
    )
    spec = model("exponential", "1", cluster=None, layout="competing", copula="independence")
    fit, gone = with_draws(spec, table, hazard_relapse=1, hazard_death=3), stats.expon.cdf(2)
    assert fit.occupancy(None, 0.5).table["mean"].tolist() == pytest.approx(
        [1 - gone, gone / 4, 3 * gone / 4]
    )
    assert fit.expected_events(None, 0.5, landmark=3).table["mean"].tolist() == pytest.approx(
        [gone / 4, 3 * gone / 4]
    )
    assert fit.lifetime_value(None, 0.5, 8).table["mean"][0] == pytest.approx(2 * gone)
    for cause, share in {"relapse": 1 / 4, "death": 3 / 4, "event-free": 1}.items():
        risk = fit.risk(None, 3, 0.5, endpoint=cause)
        assert risk.table["mean"][0] == pytest.approx(share * gone)
    assert fit.risk(None, 3, 0.5).label == "Risk of death before relapse within the window"
    alone = with_draws(bs.Model(spec.endpoints[1]), TABLE, hazard_death=4)
    assert alone.risk(None, 3, 0.5).table["mean"][0] == pytest.approx(gone)
    assert alone.lifetime_value(None, 0.5, 8).table["mean"][0] == pytest.approx(2 * gone)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda f: f.survival(row(0), -1), bs.DataError, "negative"),
        (lambda f: f.survival(row(0), []), bs.DataError, "list of times"),
        (lambda f: f.survival(row(0), 1, "deth"), bs.ModelError, "Did you mean 'death'"),
        (lambda f: f.survival(row(0), 1, level=95), bs.ModelError, "level"),
        (lambda f: f.survival(row(0).assign(age=np.nan), 1), bs.DataError, "age"),
        (lambda f: f.risk(row(0).drop(columns="relapse"), 1, 1), bs.DataError, "relapse"),
        (lambda f: f.risk(row(0), pd.Series([1.0], [5]), 1), bs.DataError, "different indexes"),
        (lambda f: f.lifetime_value(row(0), 1, {"event-free": 1}), bs.ModelError, "each of"),
        (lambda f: f.lifetime_value(row(0), np.inf), bs.DataError, "horizon"),
        (lambda f: f.contrast("agee", [0, 1], 1), bs.ModelError, "Did you mean 'age'"),
        (lambda f: fixed(layout="paired").occupancy(row(0), 1), bs.ModelError, "terminal event"),
    ],
)
def test_bad_requests_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(fixed())


@pytest.mark.parametrize("horizon", [1e2, 1e3, 1e5, 1e9])
def test_a_long_horizon_keeps_the_tail(horizon):
    fit, ratio = fixed(copula="independence"), 1.7 * np.exp(0.3)
    reached = np.exp(-ratio * np.array([0, 0.15, 0.95]))
    lifetime = (-np.diff(reached, append=0) / (ratio * RATES[1])).sum()
    assert fit.restricted_mean(row(2), horizon).table["mean"][0] == pytest.approx(
        lifetime, rel=1e-6
    )
    later = fit.lifetime_value(row(2), horizon, landmark=2).table["mean"][0]
    assert later == pytest.approx(1 / (ratio * 0.5), rel=1e-6)
    both = sum(
        fit.cumulative_incidence(row(2), horizon, e).table["mean"][0] for e in ("relapse", "death")
    )
    assert both == pytest.approx(1, abs=1e-6)


def test_an_event_in_the_period_after_a_common_landmark_is_not_yet_history():
    fit = fixed(time_grid=0.25, grid_reading="start")
    new = pd.concat([row(0, 0.5, 1), row(0, 0.5, 0)]).assign(tenure=0.5)
    assert fit.risk(new, 0.5, 1).table["mean"].nunique() == 1
    assert fit.risk(new, "tenure", 1).table["mean"].nunique() == 2


def test_times_in_another_unit_are_converted_or_refused():
    days, in_days = pd.Timedelta(days=365.25), row(0).assign(tenure=400.0)
    in_days.attrs["time_unit"] = "days"
    years = fixed(time_unit="years")
    assert years.survival(row(0), days).table.equals(years.survival(row(0), 1).table)
    with pytest.raises(bs.DataError, match="timedeltas"):
        fixed().survival(row(0), days)
    with pytest.raises(bs.DataError, match="in days"):
        years.risk(in_days, "tenure", 1, history=False)


@pytest.mark.parametrize("landmark", [0.5, 0.7])
def test_between_visits_a_first_event_may_have_come_unseen(landmark):
    first, second = brute_force(1.0, 0.5, 0.5, True, 60_000)
    found = np.ceil(first * 4) / 4
    seen = found <= second
    table = pd.DataFrame({"relapse_time": np.where(seen, found, second), "relapse": seen})
    table = table.assign(death_time=second, death=1)
    spec = model(bs.Piecewise(cuts=CUTS), "1", cluster=None)
    rates = RATES * 1.7 * np.exp([[0.4], [0.3]])
    fit = with_draws(spec, table, hazard_relapse=rates[0], hazard_death=rates[1], tau=0.5)
    assert list(fit.audit().grids) == ["relapse"]
    clear = (second > landmark) & (found > landmark)
    close(fit.risk(table[clear].head(1), landmark, 0.25), second[clear] <= landmark + 0.25)


def test_rows_that_have_ended_have_no_future():
    fit, new = fixed(), pd.concat([row(0, 1.0)] * 4, ignore_index=True).assign(tenure=1.0)
    dated = new.assign(death_time=[1.0, 1.0, 1.5, None], death=[1, 0, 1, None])
    alive = fit.lifetime_value(new, 2, landmark=1).table["mean"][0]
    for landmark in (1, "tenure"):
        value = fit.lifetime_value(dated, 2, landmark=landmark)
        assert value.table["mean"].tolist() == pytest.approx([0, alive, alive, alive])
        assert "1 of the 4 rows had ended" in repr(value)
        counts = (fit.expected_events(own, 1, landmark=landmark) for own in (dated, new[1:]))
        assert next(counts).table["mean"].tolist() == pytest.approx(
            next(counts).table["mean"].tolist()
        )
    assert "1 of the 4 rows had ended" in repr(fit.risk(dated, 1, 1))
    for miscoded in (dated.assign(death=[2, 1, 2, 1]), dated.assign(death=1)):
        with pytest.raises(bs.DataError, match="without these columns"):
            fit.lifetime_value(miscoded, 2, landmark=1)
    # From the start, what became of a row is no part of the question.
    assert fit.lifetime_value(dated.assign(death_time=0.0), 2).table["mean"].nunique() == 1


def test_a_lifetime_value_states_its_terms():
    fit = fixed(time_unit="months")
    text = " ".join(fit.lifetime_value(row(0), 24, 7, np.log(1.08) / 12, landmark=1.5).notes)
    for phrase in ("from time 1.5", "24 months", "value 7 per month", "(8.0% a year)"):
        assert phrase in text
    slip = " ".join(fit.lifetime_value(row(0), 24, 7, discount=0.08).notes)
    assert "161% A YEAR" in slip and "0.00641" in slip


def test_nothing_is_predicted_from_long_before_the_first_entry(tmp_path):
    def fit(baseline, first):
        spec = bs.Model(bs.Endpoint("death", "age", "died", baseline=baseline), entry="entry")
        entry = first + np.arange(40.0) / 4
        return with_draws(spec, pd.DataFrame({"entry": entry, "age": entry + 10, "died": 1}))

    by_age = fit("piecewise", 65)
    for own in (by_age, bs.load(by_age.save(tmp_path / "fit.nc", include_data=False))):
        for call in (own.survival, own.restricted_mean, own.lifetime_value, own.expected_events):
            with pytest.raises(bs.ModelError, match="Nobody was observed before time 65"):
                call(None, 70)
        assert "Nobody" not in repr(own.risk(None, 70, 5)) + repr(own.hazard(None, 70))
    for shaped_or_short in (fit("gompertz", 65), fit("piecewise", 1)):
        assert "until then is extrapolated" in repr(shaped_or_short.survival(None, 70))
    assert "Nobody" not in repr(fit("piecewise", 0.01).survival(None, 5))
