"""Cohort retention tables, as spreadsheets hold them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.tables.retention import from_retention

# Of 2,000 in January, 1,700 and then 1,500 remain. Of 400 in February, 300 do.
ROWS = [
    ["Jan", 1, 1, 300],
    ["Jan", 2, 1, 200],
    ["Jan", 2, 0, 1500],
    ["Feb", 1, 1, 100],
    ["Feb", 1, 0, 300],
]
SIZES = {"size": {"Jan": 2000, "Feb": 400}}
COUNTS = "cohort,0,1,2|Jan,2000,1700,1500|Feb,400,300,"
LONG = "cohort,months_since_signup,active|Jan,0,2000|Jan,1,1700|Jan,2,1500|Feb,0,400|Feb,1,300"
PERCENT = {"values": "percent"}


@pytest.fixture
def read(tmp_path):
    def read(lines, **options):
        (tmp_path / "in.csv").write_text(lines.replace("|", "\n"), encoding="utf-8")
        return from_retention(tmp_path / "in.csv", **options)

    return read


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (COUNTS, {}),
        (",0,1,2|Jan,2000,1700,1500|Feb,400,300", {}),
        (",cohort,0,1,2|0,Jan,2000,1700,1500|1,Feb,400,300,", {}),
        ('Retention||,Cohort,M0,M1,M2|,Jan,"2,000","1,700","1,500"|,Feb,400,300,-', {}),
        ("Cohort,Customers,Month 1,Month 2|Jan,2000,85%,75%|Feb,400,75%,", {}),
        (
            "Cohort;Kunden;Monat 1;Monat 2|Jan;2000;85,0 %;75,0 %|Feb;400;75,0 %;",
            {"size": "Kunden"},
        ),
        ("cohort,0,1,2|Jan,2000,85%,75%|Feb,400,75%,", {}),
        ("cohort,0,1,2|Jan,2000,0.85,0.75|Feb,400,0.75,", {}),
        ("cohort,0,1,2|Jan,100,85,75|Feb,100,75,", SIZES),
        ("cohort,1,2|Jan,85,75|Feb,75,", SIZES | {"values": "percent"}),
        ("cohort,1,2,size|Jan,0.85,0.75,2000|Feb,0.75,,400", {}),
        ("cohort,1,2,3|Jan,2000,1700,1500|Feb,400,300,", {"first_period": 0}),
        ("cohort,0,1,2|Jan,2000,1700,1500|Feb,400,300,0", {"zeros": "unseen"}),
        ("month,Jan,Feb|0,2000,400|1,1700,300|2,1500,", {}),
        ("Jan,Feb,month|2000,400,0|1700,300,1|1500,,2", {}),
        ("M2,M1,size,cohort|1500,1700,2000,Jan|,300,400,Feb", {}),
        ("Customers,M0,M1,M2|Jan,2000,1700,1500|Feb,400,300,", {}),
        (",month,Jan,Feb|1,0,2000,400|2,1,1700,300|3,2,1500,", {}),
        ("cohort_month,cohort_size,month_1_pct,month_2_pct|Jan,2000,85.0,75|Feb,400,75,", PERCENT),
        ("Cohort,Size,M1 Retention (%),M2 Retention (%)|Jan,2000,85%,75%|Feb,400,75%,", {}),
        ("cohort,n,1,2|Jan,2000,85%,75%|Feb,400,75%,0%", {"zeros": "unseen"}),
        ("cohort,n,1,2|Jan,2000,15%,11.76%|Feb,400,25%,", {"shows": "churn"}),
        ("cohort,0,1,2|Jan,2000,15%,10%|Feb,400,25%,", {"shows": "leavers"}),
        (
            "cohort,n,0,1,2|Jan,2000,0,300,200|Feb,400,0,100,0",
            {"shows": "churn", "zeros": "unseen"},
        ),
        (LONG, {}),
        (LONG.replace("Jan,1", "JAN,1"), {}),
        (",,cohort,n,period,kept|,0,Jan,2000,1,85%|,1,Jan,2000,2,75%|,2,Feb,400,1,75%", {}),
        (LONG.replace(",0,", ",0E+00,").replace(",2,", ",2.0E+00,"), {}),
        ('"month" "Jan" "Feb"|"1" 0 2000 400|"2" 1 1700 300|"3" 2 1500 NA', {}),
        ("Export||users,month,cohort|1500,2,Jan|400,0,Feb|2000,0,Jan|300,1,Feb|1700,1,Jan", {}),
        (",cohort,size,period,kept|0,Jan,2000,1,85%|1,Jan,2000,2,75%|2,Feb,400,1,75%", {}),
        (
            "cohort,in,month,n|Jan,J,0,2000|Jan,F,1,1700|Jan,M,2,1500|Feb,F,0,400|Feb,M,1,300",
            {},
        ),
        (",Jan,Feb|Size,2000,400|1 month,85%,75%|2 months,75%,", {}),
    ],
)
def test_every_layout_gives_the_same_rows(read, lines, options):
    rows = read(lines, **options)
    assert rows.columns.tolist() == ["cohort", "time", "event", "count"]
    assert rows.to_numpy().tolist() == ROWS


def test_tables_and_workbooks(tmp_path):
    triangle = pd.DataFrame([[2000, 1700, 1500], [400, 300, None]], ["Jan", "Feb"])
    for table in (triangle, triangle.reset_index(), triangle.T.rename_axis("month")):
        assert from_retention(table).to_numpy().tolist() == ROWS
    pytest.importorskip("openpyxl")
    triangle.div(triangle[0], axis=0).to_excel(tmp_path / "in.xlsx")
    assert from_retention(tmp_path / "in.xlsx", **SIZES).to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("lines", "note"),
    [
        (f"{COUNTS}|Total,2400,2000,1500", "'Total' as a summary"),
        (f"{LONG}|Overall,0,2400|Overall,1,2000", "'Overall' as a summary"),
        ("month,Jan,Feb,All users|0,2000,400,2400|1,1700,300,2000|2,1500,,1500", "a summary"),
        ("cohort,0,1,2,Total|Jan,2000,1700,1500,5200|Feb,400,300,,700", "'Total' as it is neither"),
        ("month,Jan,Feb,note|0,2000,400,ok|1,1700,300,|2,1500,,", "'note' as it has no number"),
        (LONG.replace("active", "active|,(months),(people)"), "row 2 as the units"),
        ("month,Jan,Feb|(n),(people),(people)|0,2000,400|1,1700,300|2,1500,", "row 2 as the units"),
        (f"{LONG}|Total,4,5900", "row 7 as a summary"),
        (f"{COUNTS}|Mar,,,", "'Mar' as it has no number"),
    ],
)
def test_what_is_left_out_is_named(read, lines, note):
    with pytest.warns(bs.DataWarning, match=note):
        assert read(lines).to_numpy().tolist() == ROWS


def test_a_label_that_every_row_has_marks_no_summary(read):
    lines = "Segment,Start,n,D1,D2|All Users,Overall,2400,2000,1500|All Users,Jan,2000,1700,1500"
    with pytest.warns(bs.DataWarning, match="'All Users / Overall' as a summary"):
        rows = read(f"{lines}|All Users,Feb,400,300,")
    assert rows["count"].tolist() == [300, 200, 1500, 100, 300]


def test_one_cohort_in_a_long_table_has_its_size_beside_it(read):
    rows = read("cohort,cohort_size,week,active|2025-01,2000,1,1700|2025-01,2000,2,1500")
    assert rows["count"].tolist() == [300, 200, 1500]
    assert rows.attrs["time_unit"] == "weeks"


def test_stored_numbers_keep_their_point_beside_decimal_commas():
    table = pd.DataFrame({"cohort": ["a"], "M1": [85.125], "M2": ["75,5"]})
    assert from_retention(table, size=800, decimal=",")["count"].tolist() == [119, 77, 604]


def test_a_period_that_no_cohort_has_reached_raises_no_question(read):
    assert read("cohort,n,1,2|a,1000,85%,")["count"].tolist() == [150, 850]


def test_low_retention_and_a_cohort_that_ends(read):
    rows = read("cohort,n,1,2|a,1000,12%,0%", shows="retention", zeros="seen")
    assert rows.to_numpy().tolist() == [["a", 1, 1, 880], ["a", 2, 1, 120]]


def test_the_rows_are_refused_without_their_counts(read):
    rows = read(COUNTS)
    with pytest.raises(bs.DataError, match="'count' as `weights=`"):
        bs.kaplan_meier(rows["time"], rows["event"])
    with pytest.raises(bs.DataError, match='weights="count"'):
        prepare(bs.Model(bs.Endpoint("churn", "time", "event")), rows)
    each = rows.loc[rows.index.repeat(rows["count"])]
    curve = bs.kaplan_meier(each["time"].to_numpy(), each["event"])
    assert_allclose(curve.at(1)["survival"], 2000 / 2400)


def test_numbered_cohorts_and_units(read):
    rows = read("cohort,W0,W1|1,200,150|2,300,")
    assert rows.to_numpy().tolist() == [["1", 1, 1, 50], ["1", 1, 0, 150], ["2", 0, 0, 300]]
    assert rows.attrs["time_unit"] == "weeks"
    rows = read("year,1,2|0,200,300|1,150,", cohorts="columns")
    assert rows["count"].tolist() == [50, 150, 300]
    assert rows.attrs["time_unit"] == "years"
    assert "time_unit" not in read("month,0,1|Jan,200,150").attrs


def test_uneven_periods_give_intervals(read):
    with pytest.warns(bs.DataWarning, match="unevenly"):
        rows = read("cohort,size,D1,D7|a,500,400,250")
    assert rows[["time_lower", "time", "count"]].to_numpy().tolist() == [
        [0, 1, 100],
        [1, 7, 150],
        [7, 7, 250],
    ]


def test_coarse_percentages_and_losses_at_time_0_are_flagged(read):
    with pytest.warns(bs.DataWarning, match="rounded to 1%"):
        read("cohort,1,2|a,85%,75%", size=10**6)
    with pytest.warns(bs.DataWarning, match="50 subjects are already gone"):
        read("cohort,0,1|a,95%,75%", size=1000)


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ("cohort,0,1|a,100,85", {}, "Pass `size`"),
        ("cohort,1,2|a,85%,75%", {}, "Pass `size`"),
        ("cohort,1,2|a,85%,75%", {"size": {"b": 10}}, "no entry for 'a'"),
        ("cohort,1,2|a,85%,75%", {"size": 10.5}, "size of 10.5"),
        ("cohort,1,2|a,85%,75%", {"size": [10]}, "`size` must be"),
        ("cohort,n,1,2|a,200,85%,75%", {"size": 300}, "two sizes"),
        ("cohort,n,1,2|a,200,85,75", {}, "counts or percentages"),
        ("cohort,n,1,2|a,200,85%,75", {}, "without the percent sign"),
        ("cohort,n,1,2|a,200,105%,75%", {}, "more than the whole"),
        ("cohort,n,1,2|a,200,250,150", {}, "from 200 subjects to 250"),
        ("cohort,n,1,2|a,200,100%,75%", {}, "first_period=0"),
        ("cohort,1,2|a,200,150", {}, "how many started"),
        ("cohort,M0,M1,M2|a,200,150,160", {}, "'a' at 'M2' goes from 150 subjects to 160"),
        ("cohort,0,1,2|a,200,,150", {}, "'a' at '1' is blank"),
        ("cohort,0,1,2|a,200,150.5,140", {}, "no count"),
        ("cohort,0,1,2|a,200,150,<5", {}, "Row 2, column 4 holds '<5'"),
        ("cohort;0;1|a;2.000;1.700", {}, "decimal"),
        (f"{COUNTS}0", {}, 'zeros="unseen"'),
        (f"{COUNTS}|Jan,100%,85%,75%", {}, "more than once"),
        (f"{COUNTS}|,2400,2000,1500", {}, "has no name"),
        (",0,1|1,200,150|2,180,120", {}, "could be the periods"),
        ("cohort,2024-01,2024-02|2024-01,200,150|2024-02,,180", {}, "calendar dates"),
        ("cohort,2023,2024|2023,200,150|2024,,180", {}, "calendar dates"),
        ("cohort,k,users|a,0,200|a,1,150|b,0,300", {}, "head the periods with their unit"),
        (f"{LONG}|Feb,n/a,290", {}, "Row 7 has 'n/a' under 'months_since_signup'"),
        (f"{LONG}|Feb,1,290", {}, "needs one row"),
        (f"{LONG}|Feb,1,300", {}, "needs one row"),
        (f"{LONG}|Mar,1,290", {}, "'Mar' at '0' is blank"),
        ("cohort,month,users,rate|a,0,200,1|a,1,150,0.75|b,0,300,1", {}, "'users', 'rate'"),
        ("cohort,n,1,2,3|a,200,80%,70%,0%|b,100,80%,0%,", {}, 'zeros="unseen"'),
        ("cohort,0,1,2|a,200,3,0", {}, 'zeros="unseen"'),
        ("cohort,n,1,2|a,1000,12%,8%", {}, 'shows="churn"'),
        ("cohort,n,1,2|a,1000,8%,12%", {}, 'shows="churn"'),
        ("cohort,0,1,2|a,1000,12%,8%", {}, 'shows="churn"'),
        ("cohort,n,1,2|a,1000,120,80", {}, 'shows="churn"'),
        ("cohort,n,0,1,2|a,1000,600,200,100", {}, 'shows="leavers"'),
        ("cohort,0,1,2|a,120,80,30", {}, 'shows="leavers"'),
        ("cohort,0,1,2|a,1000,0.8,0.7", {"values": "counts"}, "no count"),
        (f"{LONG}|Feb,2,1,250", {}, "more in row 7"),
        ("cohort,n,1,2|a,200,120,110", {"shows": "leavers"}, "from 80 subjects to -30"),
        ("cohort,0,1|a,120,110", {"shows": "leavers"}, "how many started"),
        ('cohort,0,1|a,"$12,000","$11,000"', {}, "money"),
        ("cohort;0;1|a;900 €;800 €", {}, "money"),
        ("cohort,size,1,2|a,£900,90%,80%", {}, "money"),
        (f"{COUNTS}|Alle,2400,2000,1500", {}, "'Alle' is the sum of the others"),
        ("cohort,n,1,2|Zusammen,2400,83.3%,75%|Jan,2000,85%,75%|Feb,400,75%,", {}, "the sum"),
        ("cohort,Day 0,Month 1|a,200,150", {}, "mix days and months"),
        ("cohort,M0,Mnt 1,M2|a,200,150,140", {}, "among the periods"),
        ("cohort,0,1", {}, "no values"),
        ("cohort,month,active", {}, "only a row of headings"),
        ("", {}, "empty"),
        (",|,", {}, "empty"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(read, lines, options, message):
    with pytest.raises((bs.DataError, bs.ModelError), match=message):
        read(lines, **options)


def test_fader_and_hardies_table(shared):
    rows = from_retention(shared / "data" / "retention.csv", size=1000)
    curves = bs.kaplan_meier(rows["time"], rows["event"], weights=rows["count"], by=rows["cohort"])
    assert_allclose(curves.at([1, 12])["survival"], [0.631, 0.173, 0.869, 0.394])
    assert curves.time_unit == "years"


@settings(max_examples=20)
@given(st.lists(st.lists(st.integers(1, 300), min_size=2, max_size=5), min_size=1, max_size=4))
def test_the_rows_give_back_each_count_in_every_layout(losses):
    # The cohorts are alike in size, so that none is the sum of the others.
    counts = [np.cumsum(cohort)[::-1] + 5000 for cohort in losses]
    triangle = pd.DataFrame(map(pd.Series, counts), [f"c{i}" for i in range(len(counts))])
    long = triangle.stack().dropna().rename_axis(["cohort", "month"]).reset_index(name="active")
    for table in (triangle, triangle.T.rename_axis("month"), long):
        rows = from_retention(table, values="counts")
        for name, remaining in zip(triangle.index, counts, strict=True):
            cohort = rows[rows["cohort"] == name]
            left = np.bincount(cohort["time"], cohort["count"] * cohort["event"]).cumsum()
            assert (cohort["count"].sum() - left).tolist() == remaining.tolist()
