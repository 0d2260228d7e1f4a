import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayes_surv.core.errors import DataError
from bayes_surv.core.events import read_status
from bayes_surv.core.labels import match_labels, read_known_labels, read_labels
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import check_entry, merge_near_ties, read_times, shown_unit


def read_events(*args, **options):
    return read_status(*args, **options) == 1


def read(reader, values, *args, name="x", **options):
    series = pd.Series(values, name=name)
    problems = Problems(series.index)
    result = reader(series, problems, *args, **options)
    problems.refuse()
    return result


@pytest.mark.parametrize(
    "values",
    [
        [True, False, True],
        ["TRUE", "false", " True"],
        ["yes", "No", "YES"],
        ["Y", "n", "y"],
        ["T", "F", "T"],
        [1.0, 0.0, 1.0],
        ["1", "0", "1.0"],
        [True, "no", 1],
        pd.array([1, 0, 1], "Int8"),
        pd.array([True, False, True], "bool[pyarrow]"),
        pd.Categorical(["yes", "no", "yes"]),
    ],
)
def test_plain_event_codings(values):
    assert read(read_events, values).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("values", "event_value"),
    [
        ([2, 1, 2], 2),
        (["2", "1", "2.0"], 2),
        (["dead", "alive", "dead"], "dead"),
        (["dead ", "alive", "DEAD"], "Dead"),
        (["F", "N", "F"], "F"),
        (["relapse", "none", "relapse"], "relapse"),
        ([1, 0, 2], [1, 2]),
    ],
)
def test_other_codings_need_event_value(values, event_value):
    with pytest.raises(DataError, match="event_value"):
        read(read_events, values)
    assert read(read_events, values, event_value).tolist() == [True, False, True]


@pytest.mark.parametrize(
    "name",
    [
        *("CNSR", "censored", "os_cens", "isCensored", "OSCNSR", "OSCENS", "pfscens", "중도절단"),
        *("alive", "alive_flag", "os_alive", "Alive (1=yes)", "alive_at_last_fu", "survived_5y"),
        *("is_active", "isactive", "active_flag", "subscription_active", "IsActiveMember"),
        *("event_free", "Status (1=alive, 0=dead)"),
    ],
)
def test_a_reversed_flag_needs_event_value(name):
    with pytest.raises(DataError, match="event_value=0"):
        read(read_events, [0, 1], name=name)
    assert read(read_events, [0, 1, 2], 0, name=name).tolist() == [True, False, False]


@pytest.mark.parametrize(
    "name",
    [
        *("uncensored", "census_death", "license", "active_disease", "disease_active"),
        *("inactive", "not_active", "deactivated", "not_alive", "Status (0=alive, 1=dead)"),
        *("relapse_free_status", "event_free_survival", "last_alive_event", "retained_placenta"),
    ],
)
def test_names_that_only_resemble_a_reversed_flag(name):
    assert read(read_events, [0, 1], name=name).tolist() == [False, True]


def test_an_event_value_that_never_occurs():
    with pytest.raises(DataError, match=r"no value 'died'.*'alive' \(1\), 'dead' \(1\)"):
        read(read_events, ["dead", "alive"], "died")
    assert not read(read_events, [0, 0], 1).any()
    assert not read(read_events, ["alive"], "dead", known=["alive", "dead"]).any()


@pytest.mark.parametrize("gap", [None, np.nan, "", "NA", "unknown"])
def test_a_missing_event_is_not_read_as_censored(gap):
    with pytest.raises(DataError, match=r"missing value in 1 row \(row 1\)"):
        read(read_events, ["dead", gap, "alive"], "dead")


def test_numbers_stored_as_text():
    assert read(read_numbers, [" 1.5", "−2", "1e3", Decimal(4), 5]).tolist() == [1.5, -2, 1e3, 4, 5]
    assert_array_equal(read(read_numbers, ["1", "n/a", "."], required=False), [1, np.nan, np.nan])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (-1, "negative"),
        (np.inf, "infinite"),
        ("inf", "infinite"),
        (None, "missing"),
        ("n/a", "missing"),
        (".", "missing"),
        ("<5", "not a number.*'<5'"),
        ("1,234", "not a number"),
        ("1_0", "not a number"),
        ([1], "not a number"),
    ],
)
def test_invalid_times(value, message):
    with pytest.raises(DataError, match=f"Column 'x' has .*{message}"):
        read(read_times, [1, value, 0])


@pytest.mark.parametrize("dtype", ["m8[ns]", "m8[s]", "duration[us][pyarrow]", object])
def test_timedeltas_are_converted_to_the_unit(dtype):
    values = pd.Series([datetime.timedelta(7), datetime.timedelta(365.25)], dtype=dtype)
    assert_allclose(read(read_times, values), [7, 365.25])
    assert_allclose(read(read_times, values, "month"), [7 / 30.4375, 12])
    assert (shown_unit(values), shown_unit(values, "weeks")) == ("days", "weeks")


@pytest.mark.parametrize(
    "values",
    [pd.to_datetime(["2021-03-04"]), [datetime.date(2021, 3, 4)], ["2021-03-04"], ["03/04/2021"]],
)
def test_dates_are_no_times(values):
    with pytest.raises(DataError, match="from_dates"):
        read(read_times, values)


@pytest.mark.parametrize("unit", [1, 2.0**-40, 2.0**30])
def test_near_ties_merge_across_arrays_in_any_unit(unit):
    first, second = merge_near_ties(
        np.array([0.1 + 0.2, 0.3001, np.nan]) * unit, np.array([0.3, 0]) * unit
    )
    assert_array_equal(first / unit, [0.3, 0.3001, np.nan])
    assert_array_equal(second / unit, [0.3, 0])


def test_large_whole_numbers_stay_apart():
    assert np.diff(merge_near_ties(1e9 + np.arange(3))[0]).tolist() == [1, 1]


def test_entry_must_precede_exit_unless_it_is_zero():
    problems = Problems(pd.RangeIndex(4))
    check_entry(np.array([0, 1, 2, 3.0]), np.array([0, 2, 2, 2.0]), problems)
    assert problems.invalid.tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["tokyo ", "Tokyo", "Osaka"], ["Osaka", "Tokyo"]),
        ([10.0, 2, "2", "2.0"], ["2", "10"]),
        (["01", "001", "1.1", "1.10"], ["001", "01", "1.1", "1.10"]),
        (["site 10", "Site 2", "NA", "None"], ["NA", "None", "Site 2", "site 10"]),
        (["<script>", "=1+1", "$a_b$"], ["$a_b$", "<script>", "=1+1"]),
        (pd.Categorical(["high", "low"], ["low", "mid", "high"]), ["low", "high"]),
    ],
)
def test_labels_do_not_depend_on_row_order(values, expected):
    for rows in (values, values[::-1]):
        assert read(read_labels, rows).categories.tolist() == expected


def test_case_that_may_carry_meaning_is_refused():
    with pytest.raises(DataError, match="'AA', 'Aa', 'aa'"):
        read(read_labels, ["AA", "Aa", "aa"])


@pytest.mark.parametrize(
    "values", [["a", None], ["a", " "], ["a", "n/a"], ["1", "NA"], [1, np.nan]]
)
def test_missing_labels(values):
    with pytest.raises(DataError, match=r"missing value in 1 row \(row 1\)"):
        read(read_labels, values)


def test_labels_match_known_ones_loosely():
    labels = read(read_labels, ["TOKYO", 4.0, "Kyoto", None], required=False)
    assert match_labels(labels, ["4", "Tokyo"]).tolist() == [1, 0, -1, -1]


def test_event_values_may_be_an_array():
    assert read(read_events, [1, 2, 0, 3], np.array([1, 2])).tolist() == [True, True, False, False]


def test_known_levels_come_before_missing_values():
    levels = ["1", "2", "3+", "None"]
    assert read(read_known_labels, ["None", "1"], levels).tolist() == [3, 0]
    with pytest.raises(DataError, match="missing"):
        read(read_known_labels, ["NA", "1"], levels)
