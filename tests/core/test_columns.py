import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bayes_surv.core import limits
from bayes_surv.core.columns import aligned, as_frame, column, require_columns
from bayes_surv.core.errors import DataError
from bayes_surv.core.labels import read_labels
from bayes_surv.core.problems import Problems


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_of_other_libraries(make):
    assert as_frame(make({"t": [1.5, 2.0]}))["t"].tolist() == [1.5, 2.0]


@pytest.mark.parametrize(
    ("dtype", "levels"), [(pl.Categorical, ["a", "b"]), (pl.Enum(["b", "a"]), ["b", "a"])]
)
def test_only_a_chosen_order_of_polars_categories_is_kept(dtype, levels):
    values = pl.Series("g", ["b", "a"], dtype)
    for series in (as_frame(values.to_frame())["g"], aligned(by=values)["by"]):
        assert read_labels(series, Problems(series.index)).categories.tolist() == levels


@pytest.mark.parametrize("table", ["file.csv", None, np.ones((2, 2)), pl.Series([1])])
def test_what_is_no_table_is_refused(table):
    with pytest.raises(DataError, match="read_table"):
        as_frame(table)


def test_row_limits(monkeypatch):
    with pytest.raises(DataError, match="no rows"):
        as_frame(pd.DataFrame({"t": []}))
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    with pytest.raises(DataError, match="3 rows, and the limit is 2"):
        as_frame(pd.DataFrame({"t": [1, 2, 3]}))


def test_names_match_exactly_before_loosely():
    frame = pd.DataFrame([[1, 2, 3, 4]], columns=["Age", "age", " OS  (days)", "생존기간"])
    assert [column(frame, n).item() for n in ("age", "os (DAYS)", "생존기간")] == [2, 3, 4]
    with pytest.raises(DataError, match="2 columns match 'AGE'"):
        column(frame, "AGE")


def test_every_wrong_name_gets_the_nearest_match():
    with pytest.raises(DataError, match=r"(?s)mean 't.event'.*mean 'group'"):
        require_columns(pd.DataFrame(columns=["t.event", "group"]), ["t_event", "grup"])


def test_array_likes_share_the_index_of_a_series():
    found = aligned(time=[1, 2], event=pd.Series([0, 1], [7, 8], name="d"), by=None)
    assert {key: (s.name, s.index.tolist()) for key, s in found.items()} == {
        "time": ("time", [7, 8]),
        "event": ("d", [7, 8]),
    }


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (pd.Series([0, 1], [1, 0]), "indexes of `time` and `event` differ"),
        ([1], "lengths differ"),
        ("status", "one value per subject"),
        (1, "one value per subject"),
        (np.ones((2, 1)), "one value per subject"),
    ],
)
def test_what_does_not_line_up_is_refused(event, message):
    with pytest.raises(DataError, match=message):
        aligned(time=pd.Series([1, 2]), event=event)


def test_one_refusal_names_every_problem():
    problems = Problems(pd.RangeIndex(2, 10))
    problems.refuse()
    problems.add("t", np.arange(8) > 0, "a negative time", "Mend it.")
    problems.add("d", np.arange(8) == 0, "an odd code", "Say which.", droppable=False)
    problems.add("x", np.zeros(8, bool), "nothing", "")
    problems.add_column("z", "one value", "Take it out.")
    with pytest.raises(DataError) as error:
        problems.refuse()
    assert str(error.value).splitlines() == [
        "The data have 3 problems.",
        "- Column 't' has a negative time in 7 rows (rows 3, 4, 5, 6, 7, ...). Mend it.",
        "- Column 'd' has an odd code in 1 row (row 2). Say which.",
        "- Column 'z' has one value. Take it out.",
    ]
    assert problems.invalid.tolist() == [False] + [True] * 7
    assert problems.table["row"].tolist() == [None, *range(2, 10)]
    assert problems.table["column"].tolist() == ["z", "d"] + ["t"] * 7
