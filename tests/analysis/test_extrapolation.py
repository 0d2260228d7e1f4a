"""Predictions past the data: the tail, life tables, cure and waning."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.analysis.checks.outside import judge_outside
from bayes_surv.data.prepare import prepare
from bayes_surv.model.simulator import draw_times
from tests.support import model, recurrent, trial, with_draws

ARMS = pd.DataFrame({"arm": [0, 1], "age": 0.0, "years_old": 70.0, "sex": "f"})
AGES = np.arange(0, 110, 5)
TABLE = pd.DataFrame({"age": AGES, "sex": "f", "hazard_per_year": 1e-4 * np.exp(0.08 * AGES)})
LIFE = bs.LifeTable(TABLE, age="years_old", by="sex")
KINDS = ["one", "copula", "reset", "forward"]


@pytest.fixture(scope="module")
def table():
    return trial(2, 60).assign(years_old=70.0, sex="f")


def of_kind(kind, baseline="piecewise", first=None, **terminal):
    relapse, death = model(baseline, formula="arm").endpoints
    relapse, death = relapse.replace(**first or {}), death.replace(**terminal)
    if kind in ("reset", "forward"):
        return bs.IllnessDeath(relapse, death, clock=kind, time_unit="years")
    return bs.Model(*[relapse, death][kind == "one" :], time_unit="years")


def population(years):
    """Return the survival of a woman of 70, summed band by band."""
    edges = np.clip(np.append(AGES, 120), 70, 70 + years)
    return np.exp(-np.diff(edges) @ TABLE["hazard_per_year"])


@pytest.mark.parametrize("baseline", ["piecewise", "mspline"])
def test_the_walk_goes_on_past_the_data_only(table, baseline):
    flat = {"hazard_death": 0.2, "roughness_death": 0.3, "beta_death": 0.0}
    fit = with_draws(of_kind("one", baseline), table, 4000, **flat)
    later = np.array([0.99, 2, 9])
    logs = np.log(fit.hazard(ARMS[:1], table["death_time"].max() * later).draws[:, 0] / 0.2)
    # A flat baseline has no trend, so only the walk is left.
    expected = 0.3 / 2 * np.sqrt(np.log(later).clip(0))
    assert logs.std("draw").to_numpy() == pytest.approx(expected, rel=0.1, abs=1e-9)
    assert abs(logs.mean("draw")).max() < 0.05


@pytest.mark.parametrize("slope", [0.2, -0.02])
def test_a_rise_slows_down_and_a_fall_may_quicken(table, slope):
    """The last piece is the longest by far, and stands for its own middle."""
    end = table["death_time"].max()
    spec = of_kind("one", bs.Piecewise(cuts=end * np.array([0.1, 0.2, 0.3])))
    middles = end * np.array([0.05, 0.15, 0.25, 0.65])
    rates = np.exp(slope * middles)
    fit = with_draws(spec, table, 4000, hazard_death=rates, roughness_death=1e-9, beta_death=0.0)
    later, last = end * 1.0175, middles[-1]  # the middle of the tail's first piece
    change = np.log(fit.hazard(ARMS[:1], later).draws.to_numpy() / rates[-1]) / slope
    quartiles = np.quantile(change, [0.25, 0.5, 0.75])
    if slope > 0:
        expected = np.array([0.25, 0.5, 0.75]) * last * np.log(later / last)
    else:
        expected = 0.4 * np.exp(1.8 * np.array([-0.674, 0, 0.674])) * (later - last)
    assert quartiles == pytest.approx(expected, rel=0.1)


def test_the_tail_joins_a_hazard_on_the_scale_of_age():
    ages = pd.DataFrame({"entry": 60.0, "age": np.linspace(61, 85, 99), "died": True})
    cuts = np.arange(62.0, 85, 2)
    death = bs.Endpoint("death", "age", "died", baseline=bs.Piecewise(cuts=cuts))
    rates = 0.1 * np.exp(0.09 * (np.arange(61, 86, 2) - 85))
    known = {"hazard_death": rates, "roughness_death": 0.2}
    fit = with_draws(bs.Model(death, entry="entry"), ages, 400, **known)
    hazards = fit.hazard(None, [84.9, 85.1, 95]).table
    before, after, _ = hazards["mean"]
    assert hazards["upper"][2] > before * np.exp(0.09 * 8)  # Ages before entry dilute no trend.
    assert before < after < before * np.exp(0.09 * 2)  # no more than a fitted step


@pytest.mark.parametrize("baseline", ["piecewise", "mspline"])
@pytest.mark.parametrize("died", [0, 1])
def test_a_straggler_does_not_put_off_the_tail(table, baseline, died):
    end = table["death_time"].max()
    late = pd.concat([table, table[:1].assign(death_time=5 * end, death=died)], ignore_index=True)
    flat = {"hazard_death": 0.2, "roughness_death": 0.3, "beta_death": 0.0}
    plain, longer = (
        with_draws(of_kind("one", baseline), rows, 50, **flat).restricted_mean(ARMS, 4 * end)
        for rows in (table, late)
    )
    columns = ["mean", "lower", "upper", "extrapolated_share"]
    assert longer.table[columns].to_numpy() == pytest.approx(plain.table[columns], rel=0.01)
    assert f"after {end:.4g} lie beyond the follow-up of all but a few" in " ".join(longer.notes)
    (death,) = prepare(of_kind("one", baseline), late).resolved.model.hazards
    assert end in death.baseline.breaks(1)


def test_survivors_far_past_the_data_come_first_and_name_the_life_table(table, tmp_path):
    known = {"hazard_death": 0.02, "beta_death": 0.0}
    fit = with_draws(of_kind("one", "exponential"), table, 4, **known)
    far = [
        fit.survival(ARMS, 100),
        fit.lifetime_value(table, 100, by="arm"),
        fit.contrast("arm", [0, 1], 100, quantity="restricted_mean"),
        fit.cohort_trace(cycle=10, horizon=100),
    ]
    said = "Without a life table, about 14% survive 100 years"  # exp(-2)
    assert all(result.notes[0].startswith(said) for result in far)
    page = fit.report(tmp_path / "page.html", predictions=far[2], checks=False).read_text()
    assert said in page[page.index("How far to trust it") : page.index("</aside>")]
    relative = with_draws(of_kind("one", "exponential", background=LIFE), table, **known)
    for result in (fit.survival(ARMS, 8), fit.survival(ARMS, 500), relative.survival(ARMS, 30)):
        assert "Without a life table" not in " ".join(result.notes)


@pytest.mark.parametrize("cluster", [None, "centre"])
def test_hazards_and_their_ratios_outlast_the_last_survivor(table, cluster):
    """By time 2,000 survival underflows. Both deaths have one hazard, which is known."""
    relapse, death = model("exponential", formula="arm").endpoints
    spec = bs.IllnessDeath(relapse, death, after="arm", cluster=cluster, alpha=cluster and 0)
    values = {"hazard_relapse": 1e-3, "hazard_death_before": 0.5, "hazard_death_after": 0.5}
    values |= {"beta_relapse": 0.0, "beta_death_before": 0.2, "beta_death_after": 0.2}
    fit = with_draws(spec, table, **values)
    expected = 0.5 * np.exp(0.2 * (ARMS["arm"] - table["arm"].mean()))
    assert fit.hazard(ARMS, 2000).table["mean"].tolist() == pytest.approx(expected, rel=1e-6)
    total = fit.cumulative_hazard(ARMS, 2000).table["mean"]
    assert total.tolist() == pytest.approx(2000 * expected, rel=1e-4)
    ratio = fit.hazard_ratio("arm", [0, 1], 2000, population=ARMS).table["mean"].item()
    assert ratio == pytest.approx(np.exp(0.2))


def test_the_tail_is_the_same_in_every_prediction(table, tmp_path):
    fit = with_draws(of_kind("reset"), table, 12)
    both = fit.survival(ARMS, [3, 40]).draws
    alone = bs.load(fit.save(tmp_path / "fit.nc")).survival(ARMS[1:], 40, draws=4).draws
    assert alone[:, 0, 0].to_numpy() == pytest.approx(both[::3, 1, 1].to_numpy(), rel=1e-3)


def test_a_constant_tail_on_request(table):
    fit = with_draws(of_kind("one", bs.Piecewise(tail="constant")), table, 3)
    hazard = fit.hazard(ARMS, table["death_time"].max() * np.array([2, 9]))
    assert hazard.draws[..., 0].to_numpy() == pytest.approx(hazard.draws[..., 1].to_numpy())
    assert "intervals leave out that doubt" in " ".join(hazard.notes)


def test_older_fits_get_the_tail():
    old = bs.load(Path(__file__).parents[1] / "fixtures" / "format-3.nc")
    hazard = old.hazard(old.data.head(1), old.fitted.resolved.follow_up * np.array([2, 9]))
    assert (hazard.draws[..., 0] != hazard.draws[..., 1]).all()


@pytest.mark.parametrize("with_data", [True, False])
def test_an_older_fit_finds_its_straggler_in_its_rows(table, tmp_path, with_data):
    end = table["death_time"].max()
    late = pd.concat([table, table[:1].assign(death_time=5 * end)], ignore_index=True)
    fitted = with_draws(of_kind("one"), late).fitted
    older = replace(fitted.resolved, informed_until=(5 * end,), followed_until=np.nan)
    path = bs.Fit(replace(fitted, resolved=older)).save(tmp_path / "f.nc", include_data=with_data)
    resolved = bs.load(path).fitted.resolved
    assert (*resolved.informed_until, resolved.followed_until) == (end * (5 - 4 * with_data),) * 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cure", [None, "1"])
def test_nobody_outlives_the_population(table, kind, cure):
    fit = with_draws(of_kind(kind, background=LIFE, cure=cure), table, 4)
    times = [0.5, 5, 20, 49.9, 50, 80]
    alive = fit.survival(ARMS, times).draws.to_numpy()
    assert (alive <= np.array([population(t) for t in times]) * (1 + 1e-9)).all()
    assert not alive[..., -2:].any()
    if kind != "one":
        assert (fit.survival(ARMS, times, "event-free").draws.to_numpy() <= alive + 1e-12).all()
    rows = ARMS.assign(relapse_time=2.0, relapse=[0, 1])
    assert (fit.risk(rows, 2, 10).draws >= 1 - population(12) / population(2) - 1e-9).all()


@pytest.mark.parametrize("kind", KINDS[1:])
def test_predictions_agree_with_the_simulator(table, kind):
    spec = of_kind(kind, "loglogistic", first={"cure": "arm"}, background=LIFE)
    fit = with_draws(spec, table)
    x = fit.fitted.data.subjects.covariates.take(np.ones(40_000, int))
    values = {name: own[0] for name, own in fit.fitted.values().items()}
    first, last = draw_times(fit.model, values, x, np.zeros((2, len(x))), np.random.default_rng(0))
    row = table.iloc[[1]]
    drawn = [(last > 3).mean(), (first < np.minimum(last, 6)).mean(), np.minimum(last, 60).mean()]
    predicted = [
        fit.survival(row, 3),
        fit.cumulative_incidence(row, 6),
        fit.restricted_mean(row, 60),
    ]
    assert [own.table["mean"].item() for own in predicted] == pytest.approx(
        drawn, rel=0.02, abs=0.005
    )


def test_a_multiplier_raises_the_life_tables_hazard_and_is_saved(table, tmp_path):
    wide = TABLE.drop(columns="sex").assign(men=0.5)
    columns = {"f": "hazard_per_year", "m": "men"}
    life = bs.LifeTable(wide, "years_old", "sex", hazard=columns, multiplier=1.5)
    fit = with_draws(of_kind("one", "exponential", background=life), table, hazard_death=1e-14)
    alive = bs.load(fit.save(tmp_path / "fit.nc")).survival(ARMS.assign(sex=["f", "m"]), 12)
    assert alive.table["mean"].tolist() == pytest.approx([population(12) ** 1.5, np.exp(-9)])
    assert "at 1.5 times its mortality" in " ".join(alive.notes)
    with pytest.raises(bs.ModelError, match="multiplier"):
        bs.LifeTable(TABLE, by="sex", multiplier=0)
    with pytest.raises(bs.ModelError, match="`by` must name"):
        bs.LifeTable(wide, hazard=columns)


def test_the_calendar_year_advances_with_age(table):
    cells = pd.DataFrame({"age": [0, 72, 0, 72], "year": [2000, 2000, 2005, 2005]})
    life = bs.LifeTable(cells.assign(hazard_per_year=[0.01, 0.02, 0.03, 0.04]), "years_old", "year")
    spec = of_kind("one", "exponential", background=life).replace(time_unit="months")
    fit = with_draws(spec, table.assign(year=2001), hazard_death=1e-14)
    rows = ARMS.assign(year=[2004, 1990])
    expected = np.exp([-(0.01 + 0.03 + 0.04 * 8), -(0.01 * 2 + 0.02 * 8)])
    assert fit.survival(rows, 120).table["mean"].tolist() == pytest.approx(expected)


@settings(max_examples=15)
@given(st.integers(0, 4), st.integers(0, 6), st.floats(-1.5, 1.5), st.sampled_from([None, 0.3]))
def test_waning_is_the_integral_of_its_hazard(table, start, length, beta, cured):
    cure = {"cured_death": cured} if cured else {}
    spec = of_kind("one", "weibull", cure=cured and "1")
    fit = with_draws(spec, table, hazard_death=0.3, shape_death=1.3, beta_death=beta, **cure)

    def log_hazard(t, arm):
        H = 0.3 * t**1.3 * np.exp(beta * (arm - 0.5))
        left = (1 - (cured or 0)) * np.exp(-H)
        return np.log(1.3 * H / t * left / (left + (cured or 0)))

    def waned(t):
        weight = np.interp(t, [start, start + length], [1, 0]) if length else t <= start
        return np.exp(weight * log_hazard(t, 1) + (1 - weight) * log_hazard(t, 0))

    times = [0.5, start + length / 3 + 0.1, 12]
    expected = [scipy.integrate.quad(waned, 0, t, points=[start, start + length])[0] for t in times]
    waning = bs.Waning("arm", to=0, start=start, stop=start + length)
    H = fit.cumulative_hazard(ARMS[1:], times, waning=waning).table["mean"]
    assert H.tolist() == pytest.approx(expected, rel=3e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_waning_at_once_and_never(table, kind):
    fit = with_draws(of_kind(kind).replace(cluster="centre"), table, 3)
    if kind == "copula":
        fit = with_draws(of_kind(kind).replace(cluster="centre", dependence="1"), table, 3)
    plain = fit.restricted_mean(ARMS, 6).draws.to_numpy()
    for time, arm in ((0, 0), (7, 1)):
        waning = bs.Waning("arm", to=0, start=time, stop=time)
        own = fit.restricted_mean(ARMS, 6, waning=waning).draws.to_numpy()
        assert own == pytest.approx(plain[:, [0, arm]], rel=1e-3)


def test_waning_after_a_relapse_counts_from_the_start(table):
    rates = {"hazard_relapse": 0.5, "hazard_death_before": 0.1, "hazard_death_after": 0.4}
    effects = {"beta_relapse": 0.0, "beta_death_before": 0.0, "beta_death_after": [-1.0, 0.0]}
    fit = with_draws(of_kind("reset", "exponential"), table, **rates, **effects)
    row = ARMS[1:].assign(relapse_time=1.0, relapse=1)
    risk = fit.risk(row, 2, 3, waning=bs.Waning("arm", to=0, start=3, stop=3)).table["mean"].item()
    assert risk == pytest.approx(1 - np.exp(-0.4 * (np.exp(-0.5) + 2 * np.exp(0.5))))
    waning = bs.Waning("arm", to=0, start=1, stop=3)
    ratio = fit.hazard_ratio("arm", [0, 1], [0.5, 2, 4], "death_after", waning=waning).table["mean"]
    assert ratio.tolist() == pytest.approx(np.exp([-1, -0.5, 0]))


def test_outside_counts_inform_the_tail(table):
    counts = pd.DataFrame({"start": [10], "stop": [20], "at_risk": [400], "survivors": [300]})
    spec = of_kind("one", external=bs.External(counts))
    fit = bs.fit(spec, table, seed=1, chains=2, progress=False)
    assert "do not give arm" in " ".join(fit.summary().notes)
    S = fit.survival(pd.DataFrame({"arm": [0.5]}), [10, 20]).draws[:, 0].to_numpy()
    ratio = S[:, 1] / S[:, 0]
    assert [ratio.mean(), ratio.std()] == pytest.approx(
        [0.75, np.sqrt(0.75 * 0.25 / 400)], abs=0.012
    )
    assert [own.verdict for own in judge_outside(fit.fitted)] == ["pass"]

    few = bs.External(counts.assign(at_risk=12, survivors=12))
    stiff = bs.fit(of_kind("one", "exponential", external=few), table, seed=1, progress=False)
    check = stiff.check(replicates=200, progress=False)
    assert "outside counts do not fit" in " ".join(check.failures)
    assert eval(check.remedies[0].code, {"bs": bs, "model": spec}).endpoints[0].external


def test_ratios_are_named_for_what_they_are(table):
    spec = of_kind("copula", "lognormal", first={"cure": "arm"})
    fit = with_draws(spec, table, 8, beta_death=np.log(2), beta_cure_relapse=np.log(3))
    summary = fit.summary()
    assert summary.loc["beta_death[arm]", "time_ratio"] == pytest.approx(2)
    assert summary.loc["beta_cure_relapse[arm]", "odds_ratio"] == pytest.approx(3)
    assert summary["hr"].dropna().index.tolist() == ["cause_specific_relapse[arm]"]
    assert "are not cured of death" in " ".join(summary.notes)
    medians = fit.quantile(ARMS).draws.to_numpy()[..., 0]
    assert medians[:, 1] / medians[:, 0] == pytest.approx(2)
    assert "Ratio" in summary.plot().get_xlabel()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda t: bs.LifeTable(TABLE.rename(columns={"hazard_per_year": "q"})), "`probability`"),
        (lambda t: bs.LifeTable(pd.concat([TABLE, TABLE.assign(sex="m")])), "several rows.*'sex'"),
        (lambda t: bs.LifeTable(TABLE.assign(hazard_per_year=35.0)), "per 1,000"),
        (lambda t: bs.LifeTable(pd.concat([TABLE, TABLE[1:].assign(sex="m")]), by="sex"), "every"),
        (lambda t: prepare(of_kind("one", background=LIFE).replace(time_unit=None), t), "unit"),
        (lambda t: prepare(of_kind("one", background=LIFE), t.assign(sex=1)), "'sex'"),
        (lambda t: prepare(of_kind("one", background=LIFE), t.assign(years_old=t.age)), "centred"),
        (lambda t: prepare(of_kind("one", background=LIFE), t.assign(years_old=119)), "120"),
        (lambda t: of_kind("copula", first={"background": LIFE}), "give it to 'death'"),
        (lambda t: of_kind("one", background=TABLE), "bs.LifeTable"),
        (lambda t: of_kind("one", cure="tve(arm)"), "plain terms"),
        (
            lambda t: bs.External(ARMS.assign(start=1, stop=2, at_risk=3, survivors=4)),
            "0 to at_risk",
        ),
        (lambda t: bs.Waning("arm", to=0, start=3, stop=2), "before its start"),
        (
            lambda t: with_draws(of_kind("one"), t).survival(
                ARMS, 1, waning=bs.Waning("armm", to=0, start=1, stop=2)
            ),
            "'arm'",
        ),
    ],
)
def test_mistakes_are_named(table, make, message):
    with pytest.raises((bs.DataError, bs.ModelError), match=f"(?s){message}"):
        make(table)


def test_a_fault_in_a_table_of_groups_side_by_side_names_its_column():
    table = pd.DataFrame({"age": [0, 60], "Men": [0.01, 0.1], "Women": [0.01, "#DIV/0!"]})
    with pytest.raises(bs.DataError, match="Column 'Women' has a value that is not a number"):
        bs.LifeTable(table, by="sex", hazard={"m": "Men", "f": "Women"})


def test_recurrences_without_a_terminal_event_have_no_survivors_to_count():
    rows = pd.DataFrame({"id": range(20), "start": 0, "stop": np.linspace(1, 2, 20), "event": 1})
    fit = with_draws(recurrent(terminal=False, baseline="exponential", time_unit="years"), rows)
    assert "life table" not in " ".join(fit.mean_cumulative(None, [50]).notes)
