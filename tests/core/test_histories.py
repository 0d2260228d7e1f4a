"""Several rows a subject: their order, and the faults that are refused by subject."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_surv.core.errors import DataError
from bayes_surv.core.histories import Histories, check_joins, read_subjects
from bayes_surv.core.pieces import cut_at
from bayes_surv.core.problems import Problems

SOUND = [("a", 0, 2, 0), ("a", 2, 5, 1)]


def read(rows):
    table = pd.DataFrame(rows, columns=["id", "start", "stop", "event"])
    problems = Problems(table.index)
    subject = read_subjects(table["id"], problems)
    start, stop = (table[name].to_numpy(float) for name in ("start", "stop"))
    histories = Histories(subject, start)
    check_joins(histories, stop, table["event"].to_numpy() == 1, problems)
    return histories, problems, subject


def test_rows_are_ordered_by_subject_and_time():
    histories, problems, _ = read([("b", 3, 4, 0), *SOUND[::-1], ("b", 1, 3, 0), ("c", 0, 0, 1)])
    assert not problems
    assert histories.order.tolist() == [2, 1, 3, 0, 4]
    assert histories.first.tolist() == [2, 3, 4]
    assert histories.last.tolist() == [1, 0, 4]
    assert histories.owner.tolist() == [1, 0, 0, 1, 2]
    varies = histories.varies(np.array([1, np.nan, np.nan, 2, 3]))
    assert varies.tolist() == [True, False, False, True, False]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(0, 2, 0), (3, 5, 0)], "gap.*'b' has no row from 2 to 3"),
        ([(0, 1e9, 0), (1e9 + 1, 2e9, 0)], "gap"),
        ([(0, 3, 0), (2, 5, 0)], "overlap.*'b' has a row that starts at 2"),
        ([(0, 3, 1), (0, 3, 1)], "overlap"),
        ([(0, 9, 0), (1, 2, 0), (3, 4, 0)], "overlap"),
        ([(0, 2, 0), (2, 2, 1)], "empty.*'b'"),
        ([(0, 0, 0), (0, 2, 1)], "empty"),
        ([(0, 2, 0), (5, 2, 0)], "stops before it starts.*'b'"),
        ([(0, 2, 1), (2, 5, 0)], "after its end.*'b' has its event at 2"),
    ],
)
def test_a_fault_takes_all_the_rows_of_its_subject(rows, message):
    _, problems, _ = read([*(("b", *row) for row in rows), *SOUND])
    assert len(problems) == 1
    assert np.flatnonzero(problems.invalid).tolist() == list(range(len(rows)))
    with pytest.raises(DataError, match=message):
        problems.refuse()


@pytest.mark.parametrize("start", [0.1 + 0.2, float(np.float32(0.3))])
def test_rounding_error_at_a_join_is_removed(start):
    histories, problems, _ = read([("a", start, 1, 1), ("a", 0, 0.3, 0)])
    assert not problems
    assert histories.start.tolist() == [0.3, 0]


def test_a_span_is_cut_only_at_its_owners_cuts_inside_it():
    cuts, of_cuts = np.array([1.0, 2, 3, 2]), np.array([0, 0, 0, 1])
    start, stop, of_spans = np.array([1.0, 2, 0]), np.array([3.0, 2, 5]), np.array([0, 1, 2])
    pieces = np.transpose(cut_at(cuts, start, stop, of_cuts, of_spans))
    assert pieces.tolist() == [[0, 1, 1, 2], [0, 2, 2, 3], [1, 3, 2, 2], [2, 4, 0, 5]]


def test_any_invalid_row_drops_its_whole_subject():
    _, problems, _ = read([*SOUND, ("b", 0, np.nan, 0), ("b", 1, 2, 1)])
    assert not problems
    problems.add("stop", np.arange(4) == 2, "a missing value", "")
    assert problems.invalid.tolist() == [False, False, True, True]


def test_identifiers_keep_their_case_and_cannot_be_missing():
    series = pd.Series(["aB", "Ab", " aB ", 1, 1.0, "", None], name="id")
    problems = Problems(series.index)
    assert read_subjects(series, problems).codes.tolist() == [2, 1, 2, 0, 0, -1, -1]
    assert [(fault.rows.tolist(), fault.droppable) for fault in problems] == [([5, 6], False)]


@pytest.mark.parametrize(
    ("time", "marked"), [([3, 3, 3], [1, 1, 1]), ([2, 3, 6], [0, 1, 0]), ([2, 3, 6], [0, 1, 1])]
)
def test_a_first_event_reads_alike_in_each_form(time, marked):
    histories, _, _ = read([("a", 0, 2, 0), ("a", 2, 4, 0), ("a", 4, 6, 0), ("b", 0, 7, 0)])
    time, marked = np.array([*time, 7.0]), np.array([*marked, 0], bool)
    rows = histories.first_event(time, marked)
    assert time[rows].tolist() == [3, 7]
    assert marked[rows].tolist() == [True, False]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.sets(st.integers(0, 20), min_size=2), min_size=1, max_size=5), st.randoms())
def test_any_split_in_any_order_gives_back_the_follow_up(cuts, random):
    rows = [
        (number, start, stop, stop == max(times))
        for number, times in enumerate(cuts)
        for start, stop in zip(sorted(times), sorted(times)[1:], strict=False)
    ]
    random.shuffle(rows)
    histories, problems, _ = read(rows)
    assert not problems
    assert [rows[row][1] for row in histories.first] == [min(times) for times in cuts]
    assert [rows[row][2] for row in histories.last] == [max(times) for times in cuts]
