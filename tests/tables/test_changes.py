"""Rows built from a log of changes and from calendar series."""

from itertools import pairwise

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.data.calendar_months import CalendarMonths
from bayes_surv.tables.changes import from_changes
from bayes_surv.tables.units import noted_unit

DATES = {"start": "signup", "events": {"down": "lowered", "churn": "left"}, "as_of": "2024-03-01"}
PLAIN = {"subject": "id", "time": "t", "event": "d"}


def table(columns, *rows):
    return pd.DataFrame(list(rows), columns=columns.split())


def customers():
    return table(
        "id signup lowered left plan",
        ("a", "2024-01-01", "2024-01-11", "2024-02-10", "plus"),
        ("b", "2024-01-21", None, None, "basic"),
    )


def people():
    return table("id t d", (1, 10, 1), (2, 6, 0))


def cells(rows, columns):
    return [tuple(row) for row in rows[columns.split()].to_numpy().tolist()]


PLANS = table("id date plan", ("a", "2024-01-11", "basic"), ("a", "2024-02-10", "none"))
PRICES = table(
    "date plan price",
    ("2024-02-01", "Basic", 12),
    ("2023-01-01", "basic", 10),
    ("2023-01-01", "plus", 20),
    ("2024-01-15", "plus", 25),
    ("2024-02-05", "basic", 12),
)


def test_a_log_and_a_price_list_worked_by_hand():
    options = {"subject": "id", "initial": "plan", "calendar": PRICES, "by": "plan"}
    rows = from_changes(customers(), PLANS, **options, **DATES)
    assert cells(rows, "id start churn_time churn_event down_time down_event plan price") == [
        ("a", 0, 10, 0, 10, 1, "plus", 20),
        ("a", 10, 31, 0, 10, 1, "basic", 10),
        ("a", 31, 40, 1, 10, 1, "basic", 12),
        ("b", 0, 11, 0, 40, 0, "basic", 10),
        ("b", 11, 40, 0, 40, 0, "basic", 12),
    ]
    assert "Ignored 1 of 2 changes" in rows.attrs["notes"][0]
    again = from_changes(bs.from_dates(customers(), **DATES), PLANS, **options)
    pd.testing.assert_frame_equal(again, rows)


def test_the_unit_and_the_start_dates_are_kept():
    timed = bs.from_dates(customers(), unit="months", **DATES)
    rows = from_changes(timed, PLANS, subject="id", initial="plan")
    assert rows["churn_time"][0] == timed["down_time"][0] == 10 / 31
    assert (rows.attrs["subject"], rows.attrs["start"]) == ("id", "start")
    for name in ("start", "churn_time", "down_time", "follow_up"):
        assert noted_unit(rows[name][1:], frame=rows[1:]) == "months"
    starts = CalendarMonths.of(rows, 1.0).start.astype("M8[s]").astype("M8[D]").astype(str).tolist()
    assert starts == ["2024-01-01", "2024-01-01", "2024-01-21"]


def test_start_dates_called_start_are_moved_aside():
    dated = customers().rename(columns={"signup": "start"})
    with pytest.warns(bs.DataWarning, match="start_original"):
        rows = from_changes(
            dated, PLANS, subject="id", initial="plan", **DATES | {"start": "start"}
        )
    assert str(CalendarMonths.of(rows, 1.0).start[-1].astype("M8[s]")) == "2024-01-21T00:00:00"


def test_late_entry_starts_with_the_latest_earlier_value():
    log = table("id date x", ("a", "2024-01-05", 2), ("a", "2023-12-01", 1), ("b", "2024-01-21", 3))
    rows = from_changes(customers(), log, subject="id", observed_from="2024-01-08", **DATES)
    assert cells(rows, "start churn_time x") == [(7, 40, 2), (0, 40, 3)]
    assert "entry" not in rows.attrs


@pytest.mark.parametrize("source", ["changes", "calendar"])
def test_an_event_at_any_hour_of_the_day_has_the_old_value(source):
    one = table("id signup left", (1, "2024-01-01 06:00", "2024-01-05 18:00"))
    log = table("id date x", (1, "2024-01-01", 1), (1, "2024-01-03", 2), (1, "2024-01-05", 3))
    given = {source: log if source == "changes" else log.drop(columns="id")}
    dates = {"start": "signup", "events": {"churn": "left"}, "as_of": "2024-02-01"}
    rows = from_changes(one, subject="id", **given, **dates)
    assert cells(rows, "start churn_time x") == [(0, 2.75, 1), (2.75, 4.5, 2)]


def test_time_zones_apply_to_a_calendar():
    one = table("id signup left", (1, "2024-01-01 06:00+09:00", "2024-01-03 06:00+09:00"))
    prices = table(
        "date price",
        ("2023-12-31 12:00Z", 1),
        ("2024-01-01 03:00Z", 2),
        ("2024-01-02 22:00Z", 3),
    )
    dates = {"start": "signup", "events": {"churn": "left"}, "as_of": "2024-02-01"}
    rows = from_changes(one, calendar=prices, subject="id", **dates)
    assert cells(rows, "start churn_time price") == [(0, 0.25, 1), (0.25, 2, 2)]


def test_long_wide_and_several_logs_agree():
    wide = table("id date x g", (1, 0, 1, "u"), (1, 4, None, "v"), (1, 5, 1, None), (2, -1, 2, "u"))
    long = wide.melt(["id", "date"]).dropna().astype({"value": str})
    expected = [(1, 0, 4, 0, 1, "u"), (1, 4, 10, 1, 1, "v"), (2, 0, 6, 0, 2, "u")]
    for rows in (
        from_changes(people(), wide, **PLAIN),
        from_changes(people(), long, variable="variable", value="value", **PLAIN),
        from_changes(people(), [wide[["id", "date", n]].dropna() for n in "xg"], **PLAIN),
    ):
        assert cells(rows, "id start t d x g") == expected


def test_marks_of_a_blank_are_no_change_but_labels_stay():
    log = table(
        "id date x zip care",
        (1, 0, "1.5", "007", "drug"),
        (1, 4, "NA", "n/a", "None"),
        (2, 0, "2", "010", "drug"),
    )
    rows = from_changes(people(), log, **PLAIN)
    assert cells(rows, "x zip care") == [
        (1.5, "007", "drug"),
        (1.5, "007", "None"),
        (2, "010", "drug"),
    ]


def test_an_empty_log_leaves_the_first_values_and_their_order():
    timed = bs.from_dates(customers(), **DATES)
    timed["plan"] = pd.Categorical(timed["plan"], ["plus", "basic"])
    for log, plans in ((PLANS[:0], ["plus", "basic"]), (PLANS, ["plus", "basic", "basic"])):
        rows = from_changes(timed, log, subject="id", initial="plan")
        assert rows["plan"].tolist() == plans
        assert rows["plan"].cat.categories.tolist() == ["plus", "basic"]


def test_rounding_error_makes_no_row_and_time_0_makes_one():
    subjects = table("id t d", (1, 0.1 + 0.2, 1), (2, 0, 1))
    log = table("id date x", (1, 0, 1), (1, 0.3, 2), (2, 0, 3), (2, 0, 3))
    rows = from_changes(subjects, log, **PLAIN)
    assert cells(rows, "start t d x") == [(0, 0.1 + 0.2, 1, 1), (0, 0, 1, 3)]


def test_changes_that_cannot_be_used_are_reported():
    log = table("id date x", (1, 0, 1), (2, 0, 1), (3, 0, 1), (1, 2, None))
    with pytest.warns(bs.DataWarning) as caught:
        from_changes(people(), log, **PLAIN)
    assert [str(warning.message)[-6:] for warning in caught] == ["row 3.", "row 2."]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (table("id date x", (1, 0, 1), (2, 1, 1)), "no value at the start.*subject '2'"),
        (table("id date x", (1, 0, 1)), "no value at the start.*subject '2'"),
        (table("id date x", (1, 0, 1), (2, 0, 1), (1, 0, 2)), r"different.*rows 0, 2.*subject '1'"),
        (table("id date x", (1, None, 1), (2, 0, 1)), "In the changes: Column 'date' has a miss"),
        (table("id date x", (1, "2024-01-01", 1)), "dates, while 't' has plain times"),
        (table("id date x", ("001", 0, 1)), "None of its subjects"),
        (table("id date t", (1, 0, 1)), "already in use"),
        (table("id date", (1, 0)), "no column of values"),
    ],
)
def test_faulty_logs_are_refused(log, message):
    with pytest.raises(bs.DataError, match=message):
        from_changes(people(), log, **PLAIN)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"changes": PLANS}, "initial='plan'.*latest value"),
        ({"calendar": PRICES}, "by='plan'"),
        ({"calendar": PRICES.drop(columns="plan")}, "different values for one date"),
        ({"calendar": PRICES[2:], "by": "plan"}, "no value at the start.*subject 'b'"),
        ({"calendar": PRICES[:0], "by": "plan"}, "no value at the start"),
        ({"calendar": PRICES, "by": "region"}, "no column of a calendar"),
        ({"calendar": PRICES, "by": "plan", "initial": "plan"}, "say nothing"),
        ({"changes": PLANS, "unit": "months"}, "needs none of its options"),
        ({"changes": table("id date x", ("a", "01/02/2023", 1))}, "date_order"),
        ({}, "Pass `changes`"),
    ],
)
def test_what_the_tables_cannot_tell_is_asked(options, message):
    with pytest.raises((bs.DataError, bs.ModelError), match=message):
        from_changes(bs.from_dates(customers(), **DATES), subject="id", **options)


def test_subjects_that_cannot_be_cut_are_refused():
    timed = bs.from_dates(customers(), **DATES)
    both = customers().assign(lowered="2024-02-20")
    for subjects, message in (
        (customers(), "does not come from"),
        (timed.assign(churn_time=timed["churn_time"] / 7), "was changed after"),
        (timed.iloc[[0, 0]], "a repeated subject"),
        (bs.from_dates(both, layout="paired", **DATES), "outlasts"),
    ):
        with pytest.raises((bs.DataError, bs.ModelError), match=message):
            from_changes(subjects, PLANS, subject="id", initial="plan")


STEPS = st.dictionaries(st.integers(1, 20), st.integers(0, 1), max_size=5)


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(1, 12), STEPS), min_size=1, max_size=3),
    st.tuples(STEPS, STEPS),
    st.booleans(),
)
def test_each_day_has_the_values_dated_before_it(subjects, prices, dated):
    def held(steps, day):
        return steps[max(date for date in steps if date < day)]

    def when(day):
        return pd.Timestamp("2024-02-20") + pd.Timedelta(days=day) if dated else day

    plans = [{0: 0} | steps for *_, steps in subjects]
    prices = [{0: 5} | steps for steps in prices]
    log = [
        (i, when(day + (subjects[i][0] if dated else 0)), plan)
        for i, steps in enumerate(plans)
        for day, plan in steps.items()
    ]
    listed = [(when(day), plan, x) for plan, steps in enumerate(prices) for day, x in steps.items()]
    people = [(i, when(a), when(a + n), n, 1) for i, (a, n, _) in enumerate(subjects)]
    clock = {"events": {"e": "left"}, "as_of": "2024-03-20"} if dated else PLAIN
    rows = from_changes(
        table("id began left t d", *people),
        table("id date plan", *log),
        calendar=table("date plan price", *listed),
        by="plan",
        start="began",
        **clock | {"subject": "id"},
    )
    stop = "e_time" if dated else "t"
    for i, (began, length, _) in enumerate(subjects):
        spans = cells(rows[rows["id"] == i], f"start {stop} plan price")
        found = [(plan, price) for a, b, plan, price in spans for _ in range(int(a), int(b))]
        daily = [held(plans[i], day) for day in range(1, length + 1)]
        assert found == [(p, held(prices[p], began + day)) for day, p in enumerate(daily, 1)]
        assert all(one[2:] != other[2:] for one, other in pairwise(spans))
