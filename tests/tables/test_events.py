import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.workflow.analysis_file import read_analysis
from bayes_surv.workflow.loading import load_rows

PEOPLE = pd.DataFrame({"id": ["a", "b"], "began": "2020-01-01", "died": ["2020-01-31", None]})
DATES = {"subject": "id", "start": "began", "events": {"death": "died"}, "as_of": "2020-02-10"}
SHOWN = ["id", "start", "death_time", "event", "death_event", "earlier_events"]


def log(*events):
    return pd.DataFrame(events, columns=["id", "date", "home"][: len(events[0])])


def rows(events, people=PEOPLE, **options):
    return bs.from_events(people, events, **DATES | options)[SHOWN].to_numpy().tolist()


def test_an_event_on_the_day_of_death_counts_and_one_after_the_as_of_date_does_not():
    expected = [["a", 0, 10, 1, 0, 0], ["a", 10, 30, 1, 1, 1], ["b", 0, 40, 0, 0, 0]]
    assert rows(log(("a", "2020-01-31"), ("a", "2020-01-11"), ("b", "2020-02-11"))) == expected
    assert rows(log(("a", "2020-01-31 14:00"), ("a", "2020-01-11 00:00"))) == expected


def test_two_events_on_one_day_both_count():
    with pytest.warns(bs.DataWarning, match="1 of the events share"):
        found = rows(log(("b", "2020-01-11"), ("b", "2020-01-11")))
    assert found[1:] == [["b", 0, 9.75, 1, 0, 0], ["b", 9.75, 10, 1, 0, 1], ["b", 10, 40, 0, 0, 2]]


def test_a_stay_is_a_gap_and_a_death_in_one_is_an_empty_row():
    stays = log(
        ("a", "2020-01-21", None),
        ("b", "2020-01-01", "2020-01-03"),
        ("b", "2020-01-11", "2020-01-15"),
        ("b", "2020-01-15", "2020-01-15"),
    )
    with pytest.warns(bs.DataWarning, match="first day"):
        found = rows(stays, resumes="home")
    assert found[:2] == [["a", 0, 20, 1, 0, 0], ["a", 30, 30, 0, 1, 1]]
    assert found[2:] == [["b", 2, 10, 1, 0, 0], ["b", 13.5, 14, 1, 0, 1], ["b", 14, 40, 0, 0, 2]]


def test_covariates_may_change_and_no_terminal_event_is_needed():
    doses = pd.DataFrame(
        {
            "id": ["a", "a", "b"],
            "date": ["2020-01-01", "2020-01-06", "2020-01-01"],
            "dose": [1, 2, 3],
        }
    )
    options = {"subject": "id", "start": "began", "as_of": "2020-01-15", "unit": "weeks"}
    table = bs.from_events(PEOPLE, log(("a", "2020-01-08")), changes=doses, **options)
    expected = [[0, 5 / 7, 0, 1], [5 / 7, 1, 1, 2], [1, 2, 0, 2], [0, 2, 0, 3]]
    np.testing.assert_allclose(table[["start", "end_time", "event", "dose"]], expected)
    assert table.attrs["time_unit"] == "weeks"


def test_an_empty_log_leaves_one_row_a_subject():
    expected = [["a", 0, 30, 0, 1, 0], ["b", 0, 40, 0, 0, 0]]
    assert rows(log(("a", "2020-01-11"))[:0]) == expected
    with pytest.warns(bs.DataWarning, match="not in the table"):
        assert rows(log(("c", "2020-01-11"))) == expected


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([("a", None, None)], "missing date"),
        ([("a", "2020-02-01", None)], "after the terminal event"),
        ([("a", "2020-01-11", "2020-01-10")], "before that in 'date'"),
        ([("a", "2020-01-11", "2020-01-20"), ("a", "2020-01-12", None)], "before the risk"),
    ],
)
def test_a_log_that_cannot_be_true_is_refused(events, message):
    with pytest.raises(bs.DataError, match=message):
        rows(log(*events), resumes="home")


@pytest.mark.filterwarnings("ignore::bayes_surv.DataWarning")
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 6)), min_size=1, max_size=9))
def test_every_event_is_counted_once_and_by_its_own_time(events):
    people = pd.DataFrame({"id": [2, 0, 1], "days": 6})
    table = bs.from_events(people, log(*events), subject="id", time="days")
    found = bs.mean_cumulative("days", "event", subject="id", start="start", data=table)
    expected = [sum(time <= day for _, time in events) / 3 for day in range(7)]
    assert found.at(range(7))["mean"].tolist() == pytest.approx(expected)


def test_an_analysis_file_reads_a_log_of_events(tmp_path):
    (tmp_path / "people.csv").write_text("id,days,died\n1,400,1\n2,250,0\n")
    (tmp_path / "stays.csv").write_text("id,day,home\n1,30,37\n1,390,\n")
    (tmp_path / "stays.toml").write_text("""
        [data]
        file = "people.csv"
        [data.changes]
        subject = "id"
        event_log = "stays.csv"
        date = "day"
        resumes = "home"
        time = "days"
        event = "died"
        [models.main]
        endpoints = [{ name = "stay", time = "days", event = "event", recurrent = true }]
    """)
    found = load_rows(read_analysis(tmp_path / "stays.toml"))[["start", "days", "event", "died"]]
    expected = [[0, 30, 1, 0], [37, 390, 1, 0], [400, 400, 0, 1], [0, 250, 0, 0]]
    assert found.astype(float).to_numpy().tolist() == expected
