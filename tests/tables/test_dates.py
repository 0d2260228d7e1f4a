import datetime as dt
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.tables.notes import DataWarning

BOTH = {"down": "downgraded", "churn": "churned"}


def churn(start, end, as_of="2021-12-31", **options):
    table = pd.DataFrame({"signup": start, "churned": end})
    timed = bs.from_dates(
        table, start="signup", events={"churn": "churned"}, as_of=as_of, **options
    )
    return timed[["churn_time", "churn_event"]].to_numpy().tolist()


def january(*rows, **options):
    """Convert rows of (signup, downgraded, churned), given as days of January 2021."""
    dates = [[day and f"2021-01-{day:02}" for day in row] for row in rows]
    table = pd.DataFrame(dates, columns=["signup", "downgraded", "churned"])
    return bs.from_dates(table, start="signup", events=BOTH, as_of="2021-01-21", **options)


def test_late_and_blank_ends_are_censored_at_as_of():
    ends = ["2021-03-01", None, "2021-02-01", "2021-01-01", "9999-12-31", "NULL"]
    assert churn("2021-01-01", ends, "2021-02-01") == [
        *([31, 0], [31, 0], [31, 1]),
        *([0, 1], [31, 0], [31, 0]),
    ]


@pytest.mark.parametrize("as_of", [None, "", "today", "now", "01/02/2021", "2021", pd.NaT])
def test_as_of_is_never_guessed(as_of):
    with pytest.raises(ValueError, match="as_of"):
        churn(["25/01/2021"], [None], as_of)


@pytest.mark.parametrize(
    "end",
    [
        *("2021-04-25", "2021/4/25", "25/04/2021", "4/25/2021", "25.04.2021", "25-04-21"),
        *("4/25/21", "21-04-25", "25 Apr 2021", "25APR2021", "25-Apr-21", "April 25th, 2021"),
        *("Sunday, 25 April 2021", "25 avril 2021", "2021. 4. 25.", "2021년 4월 25일"),
        *("2021年4月25日", "２０２１/０４/２５", "20210425", 20210425),
        *("2021-04-25 00:00:00", "2021-04-25T00:00:00Z", "4/25/2021 12:00 AM"),
        *("25APR2021:00:00:00", dt.date(2021, 4, 25), pd.Timestamp("2021-04-25")),
        *(pd.Timestamp("2021-04-25", tz="Asia/Seoul"), pd.Period("2021-04-25", "D")),
    ],
)
def test_spellings(end):
    assert churn(["2021-04-01"], [end]) == [[24, 1]]


def test_ambiguous_dates_are_refused_until_settled():
    with pytest.raises(bs.DataError, match=r"'churned' has ambiguous.*'03/04/2021'.*date_order"):
        churn(["2021-03-01"], ["03/04/2021"])
    assert churn(["2021-03-01"], ["03/04/2021"], date_order="dmy") == [[33, 1]]
    assert churn(["2021-03-01"], ["03/04/2021"], date_order="mdy") == [[3, 1]]
    assert churn("2021-03-01", ["03/04/2021", "25/04/2021"]) == [[33, 1], [55, 1]]
    assert churn(["02/28/2021"], ["03/04/2021"]) == [[4, 1]]
    assert churn(["2021-03-01"], ["04/04/2021"]) == [[34, 1]]


def test_two_digit_years_span_the_century():
    assert churn(["12/31/99"], ["01/13/00"]) == [[13, 1]]


@pytest.mark.parametrize(
    ("ends", "options", "message"),
    [
        (["25/04/2021", "26/04/2021", "04/27/2021"], {}, r"another order.*\(row 2\)"),
        (["25/04/2021"], {"date_order": "mdy"}, "no full date in the order 'mdy'"),
        (["2021-02-30"], {}, "no full date.*2021-02-30"),
        (["2021-04"], {}, "no full date"),
        (["unknown"], {}, "no full date"),
        ([120, 400], {}, "no full date"),
        ([22395], {}, "no full date"),
        (["2020-12-31"], {}, "before the start"),
        (
            ["2021-03-04", "2021-05-04", "2021-07-04", "13/04/2021", "14/04/2021", "25/04/2021"],
            {},
            "swapped",
        ),
    ],
)
def test_bad_dates(ends, options, message):
    with pytest.raises(bs.DataError, match=message):
        churn("2021-01-01", ends, **options)


def test_a_missing_start_is_refused():
    with pytest.raises(bs.DataError, match=r"^Column 'signup' has a missing date in 1 row \(row 1"):
        churn(["2021-01-01", None], None)


@pytest.mark.parametrize(
    ("start", "end", "hours"),
    [
        ("2021-03-01T12:00+09:00", "2021-03-01T12:00:00.000Z", 9),
        ("2021-03-01 06:00", "Mar 1, 2021 6:30 PM", 12.5),
        ("2021-03-01 06:00", "2021. 3. 1. 오후 6:00", 12),
        ("2021-03-01 14:00", "2021-03-01", 0),
        (*pd.to_datetime(["2021-03-27 12:00", "2021-03-28 12:00"]).tz_localize("CET"), 23),
        (*pd.to_datetime(["2021-03-27", "2021-03-29"]).tz_localize("CET"), 48),
    ],
)
def test_times_of_day_and_zones(start, end, hours):
    assert churn([start], [end], unit="hours") == [[pytest.approx(hours), 1]]


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("semi-competing", [[4, 1, 9, 1], [9, 0, 9, 1], [4, 1, 20, 0], [20, 0, 20, 0]]),
        ("competing", [[4, 1, 4, 0], [9, 0, 9, 1], [4, 1, 4, 0], [20, 0, 20, 0]]),
        ("paired", [[4, 1, 9, 1], [20, 0, 9, 1], [4, 1, 20, 0], [20, 0, 20, 0]]),
    ],
)
def test_layouts(layout, expected):
    timed = january((1, 5, 10), (1, None, 10), (1, 5, 25), (1, 22, None), layout=layout)
    columns = ["down_time", "down_event", "churn_time", "churn_event"]
    assert timed[columns].to_numpy().tolist() == expected


def test_an_as_of_date_covers_its_whole_day():
    ends = ["2021-02-01 14:30", "2021-02-02 00:00", None]
    hours = churn("2021-01-31 09:00", ends, "2021-02-01", unit="hours")
    np.testing.assert_allclose(hours, [[29.5, 1], [39, 0], [39, 0]])
    assert churn("2021-01-31", ends, "2021-02-01 00:00") == [[1, 0]] * 3
    with pytest.raises(bs.DataError, match=r"start after the as-of date in 1 row \(row 1"):
        churn(["2021-02-01 09:00", "2021-02-02 00:00"], [ends[0], None], "2021-02-01")


def test_the_year_9999_is_never():
    table = pd.DataFrame({"s": ["2021-01-01"], "downgraded": "9999-12-31", "churned": "2021-01-20"})
    timed = bs.from_dates(table, start="s", events=BOTH, as_of="2021-02-01")
    assert timed.loc[0, ["down_time", "down_event", "churn_event"]].tolist() == [19, 0, 1]
    assert "after_as_of" not in timed.attrs["bayes_surv_origin"]


def test_a_first_event_after_the_terminal_one():
    with pytest.raises(bs.DataError, match='layout="paired"'):
        january((1, 10, 5))
    assert january((1, 10, 5), layout="paired")["down_time"].tolist() == [9]


def test_unit_follow_up_and_entry():
    timed = january((1, 2, 15), (14, None, None), unit="weeks", observed_from=dt.date(2021, 1, 8))
    assert timed["churn_time"].tolist() == [2, 1]
    assert timed["follow_up"].tolist() == [20 / 7, 1]
    assert timed["entry"].tolist() == [1, 0]
    assert timed.attrs["time_unit"] == "weeks"


def test_unobserved_subjects_do_not_vanish_silently():
    rows = (1, None, 5), (25, None, None), (1, None, 15)
    with pytest.raises(
        bs.DataError, match=r"(?s)after the as-of.*row 1.*before observation.*row 0"
    ):
        january(*rows, observed_from="2021-01-08")
    with pytest.warns(DataWarning, match="Left out 1 with") as caught:
        timed = january(*rows, observed_from="2021-01-08", drop_unobserved=True)
    assert (timed.index.tolist(), len(caught)) == ([2], 2)


def test_as_of_may_be_a_column():
    table = pl.DataFrame(
        {
            "start": [dt.date(2021, 1, 1)] * 3,
            "died": [dt.date(2021, 1, 4), None, dt.date(2021, 1, 9)],
            "seen": [None, dt.date(2021, 1, 6), dt.date(2021, 1, 8)],
        }
    )
    with pytest.warns(DataWarning, match="Events after 'seen' are censored: row 2"):
        timed = bs.from_dates(table, start="start", events={"death": "died"}, as_of="seen")
    assert timed[["death_time", "death_event"]].to_numpy().tolist() == [[3, 1], [5, 0], [7, 0]]
    np.testing.assert_equal(timed["follow_up"].to_numpy(), [np.nan, 5, 7])


def test_own_columns_are_moved_aside_and_the_input_is_untouched():
    table = pd.DataFrame({"start": ["2021-01-01"], "churn_time": ["2021-01-03"]})
    with pytest.warns(DataWarning, match="now 'churn_time_original'"):
        timed = bs.from_dates(
            table, start="start", events={"churn": "churn_time"}, as_of="2021-02-01"
        )
    assert timed.loc[0, ["churn_time_original", "churn_time"]].tolist() == ["2021-01-03", 2]
    assert (table.shape, table.attrs) == ((1, 2), {})


CELLS = st.one_of(
    st.none(), st.floats(), st.integers(), st.dates(), st.text("0123/-.: TZaprm²", max_size=14)
)


@pytest.mark.filterwarnings("ignore:The numbers in")
@given(st.lists(st.tuples(CELLS | st.just("2021-01-01"), CELLS), min_size=1, max_size=3))
def test_any_table_gives_times_or_a_data_error(rows):
    try:
        timed = churn(*map(list, zip(*rows, strict=True)))
    except bs.DataError as error:
        assert "Column" in str(error)
    else:
        assert all(0 <= time < np.inf for time, _ in timed)


def test_dated_tables_keep_their_unit_and_follow_up_when_concatenated():
    def dated(signup, left):
        table = pd.DataFrame({"signup": [signup], "left": [left]})
        options = {"as_of": "2021-12-31", "unit": "months"}
        return bs.from_dates(table, start="signup", events={"churn": "left"}, **options)

    both = pd.concat([dated("2021-03-01", "2022-02-01"), dated("2021-01-01", "2021-12-15")])
    assert both.attrs["follow_up"] == "follow_up"
    assert bs.kaplan_meier(both["churn_time"], both["churn_event"]).time_unit == "months"
    assert pd.read_parquet(io.BytesIO(both.to_parquet())).attrs["time_unit"] == "months"


@pytest.mark.parametrize("step", ["D", "s", "us"])
def test_short_rows_keep_their_unit_and_a_conversion_does_not(step):
    rng = np.random.default_rng(0)
    signup = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.uniform(0, 1400, 200), unit="D")
    table = pd.DataFrame({"signup": signup.floor(step), "left": pd.NaT})
    table.attrs["origin"] = "a user's own note"
    timed = bs.from_dates(table, start="signup", events={"churn": "left"}, as_of="2024-01-01")
    short = timed[timed["follow_up"] < 300]
    with pytest.raises(bs.DataError, match="times are in days"):
        bs.audit(bs.Model(bs.Endpoint("c", "churn_time", "churn_event"), time_unit="months"), short)
    assert bs.kaplan_meier(timed["churn_time"] / 30.4375, timed["churn_event"]).time_unit is None


@pytest.mark.parametrize(
    ("ends", "days"),
    [
        ([44311, 44347], [24, 60]),
        (["44311", "44347.25"], [24, 60.25]),
        ([1619308800, 1622419200], [24, 60]),
        ([1619308800000, 1622419200000], [24, 60]),
    ],
)
def test_counts_are_dates_whose_range_is_shown(ends, days):
    table = pd.DataFrame({"start": "2021-04-01", "left": ends})
    table.attrs = {"notes": ["An earlier note."], "doubts": ["An earlier doubt."]}
    with pytest.warns(DataWarning, match="'left'.*dates from April 2021 to May 2021") as caught:
        timed = bs.from_dates(table, start="start", events={"churn": "left"}, as_of="2021-12-31")
    assert timed["churn_time"].tolist() == days
    assert timed.attrs["notes"] == ["An earlier note.", str(caught[0].message)]
    assert timed.attrs["doubts"] == ["An earlier doubt."]
    assert table.attrs["notes"] == ["An earlier note."]


def export(rows, seed=0, step="D"):
    """Simulate customers who join over four years, as exported on 31 December 2023."""
    rng = np.random.default_rng(seed)
    start = pd.Series(np.datetime64("2020-01-01") + rng.integers(0, 1460, rows))
    left = start + pd.to_timedelta(rng.exponential(1000, rows).round(), "D")
    table = pd.DataFrame({"start": start, "left": left.where(left <= "2023-12-31")})
    return table.apply(lambda dates: dates.dt.to_period(step).dt.start_time)


def doubts(table, as_of):
    timed = bs.from_dates(table, start="start", events={"churn": "left"}, as_of=as_of)
    return timed.attrs.get("doubts", [])


@pytest.mark.parametrize(("step", "last"), [("D", "2023-12-31"), ("M", "2023-12-01")])
def test_an_as_of_date_a_month_after_the_export_is_refused(step, last):
    table = export(5_000, step=step)
    for as_of in ("2024-01-31", "2025-06-30", "cutoff"):
        with pytest.raises(bs.DataError, match=f"no event after {last}.*date of the export"):
            doubts(table.assign(cutoff="2024-01-31"), as_of)
    assert not doubts(table, last)


def test_scheduled_ends_do_not_hide_a_late_as_of_date():
    dates = {"start": "created", "events": {"churn": "ended_at"}, "notice": "canceled_at"}
    with pytest.raises(bs.DataError, match="no event after 2025-12-31"):
        bs.from_dates(bs.datasets.billing(), **dates, trial="trial_end", as_of="2026-01-31")


def cohort(days, lasting):
    """Return 20,000 who join within some `days` of 2020, and leave after `lasting(rng, n)` days."""
    rng = np.random.default_rng(0)
    start = pd.Series(np.datetime64("2020-01-01") + rng.integers(0, days, 20_000))
    stay = pd.to_timedelta(np.ceil(lasting(rng, len(start)).clip(max=9_000)), "D")
    return pd.DataFrame({"start": start, "left": start + stay})


def rounded_up(table, step):
    return table.assign(left=table["left"].dt.to_period(step).dt.end_time.dt.floor("D"))


def steady(rng, n):
    return rng.exponential(1000, n)


HONEST = {
    "yearly renewals": cohort(90, lambda rng, n: 365 * rng.geometric(0.3, n)),
    "early risk": cohort(
        400, lambda rng, n: np.where(rng.random(n) < 0.3, rng.random(n) * 28, 9e3)
    ),
    "thinning": cohort(400, lambda rng, n: np.where(rng.random(n) < 0.3, steady(rng, n) / 9, 9e3)),
    "one batch": cohort(400, steady).assign(left=pd.to_datetime(["2021-03-01", None] * 10_000)),
    **{f"ends by {step}": rounded_up(cohort(400, steady), step) for step in "MQY"},
    **{
        f"all by {step}": cohort(1400, steady).apply(
            lambda d, s=step: d.dt.to_period(s).dt.start_time
        )
        for step in "MQY"
    },
}


@pytest.mark.filterwarnings("ignore:Nobody starts or has an event")
@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_table_is_accepted_whenever_it_is_exported(kind):
    for day in pd.date_range("2020-02-01", "2023-12-31", freq="67D"):
        table = HONEST[kind].query("start <= @day")
        table = table.assign(left=table["left"].where(table["left"] <= day))
        timed = bs.from_dates(table, start="start", events={"churn": "left"}, as_of=day)
        assert timed["churn_event"].sum() == table["left"].count()


@pytest.mark.filterwarnings("ignore:Nobody starts or has an event")
def test_a_silence_is_accepted_before_a_later_record_or_in_one_batch_of_a_file():
    table = export(5_000)
    table.attrs["rows_in_all"] = 10_000
    assert doubts(table, "2024-01-31")
    table.attrs = {}
    table.loc[0, "left"] = pd.Timestamp("2024-03-01")
    assert doubts(table, "2024-01-31")


@pytest.mark.parametrize("step", ["D", "M"])
def test_an_as_of_date_long_after_a_small_export_is_doubted(step):
    table = export(90, step=step)
    with pytest.warns(DataWarning, match="between December 2023 and the as-of date") as caught:
        assert doubts(table, "2025-06-30") == [str(caught[0].message)]
    with pytest.warns(DataWarning, match="date of the export"):
        doubts(table.assign(cutoff="2025-06-30"), "cutoff")


@pytest.mark.parametrize("step", ["D", "W", "M", "Q"])
@pytest.mark.parametrize("rows", [5, 40, 5_000])
def test_a_true_as_of_date_is_not_doubted(rows, step):
    assert not any(doubts(export(rows, seed, step), "2023-12-31") for seed in range(5))


def test_no_events_are_expected_where_nobody_is_left():
    assert not doubts(export(500).dropna(), "2025-06-30")


def test_a_trial_that_begins_at_some_hour_may_end_or_be_exported_on_that_date():
    table = pd.DataFrame({"created": ["2025-03-31 20:00"] * 2, "ended": [None, "2025-03-31"]})
    dates = {"start": "created", "events": {"churn": "ended"}, "as_of": "2025-03-31"}
    timed = bs.from_dates(table.assign(paid="2025-04-14 20:00"), **dates, trial="paid")
    assert timed[["churn_time", "churn_event"]].to_numpy().tolist() == [[0, 0], [0, 1]]


def test_a_free_trial_comes_before_time_0_and_notice_schedules_an_end():
    table = pd.DataFrame(
        [
            ("2025-01-01", None, None, None),
            ("2025-01-01", "2025-01-15", "2025-01-03", "2025-01-05"),
            ("2025-01-01", "2025-01-15", "2025-03-20", "2025-04-15"),
            ("2025-03-25", "2025-04-08", "2025-03-27", None),
            ("2025-01-01", None, "2025-04-02", "2025-05-01"),
        ],
        columns=["created", "trial_end", "cancelled", "ended"],
    )
    dates = {"start": "created", "events": {"churn": "ended"}, "as_of": "2025-03-31"}
    timed = bs.from_dates(table, **dates, trial="trial_end", notice="cancelled")
    assert timed["churn_time"].tolist() == [89, 0, 75, 0, 89]
    assert timed["churn_event"].tolist() == [0, 1, 0, 0, 0]
    assert timed["in_trial"].tolist() == [False, False, False, True, False]
    assert timed["trial_days"].tolist() == [0, 14, 14, 14, 0]
    np.testing.assert_equal(timed["churn_notice"].to_numpy(), [np.nan, -12, 64, -12, np.nan])
    np.testing.assert_equal(timed["churn_due"].to_numpy(), [np.nan, np.nan, 90, 0, np.nan])
    with pytest.raises(bs.DataError, match="a date before the start"):
        bs.from_dates(table.assign(trial_end="2024-12-01"), **dates, trial="trial_end")
    with pytest.raises(bs.ModelError, match="terminal event"):
        bs.from_dates(table, **dates, notice="cancelled", layout="competing")
