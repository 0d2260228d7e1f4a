import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot

import bayes_surv as bs
from bayes_surv.data.audit import Audit
from bayes_surv.data.prepare import prepare
from bayes_surv.inference import migration

DEATH = bs.Endpoint("death", "t2", "d2", formula="x")
MODEL = bs.Model(bs.Endpoint("relapse", "t1", "d1"), DEATH, cluster="site")


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "t1": [2, 5, 4, 7, 0, 1234.5, -1, 3],
            "d1": [1, 0, 0, 1, 1, 0, 0, 0],
            "t2": [6, 5, 4, 7, 9, 1234.5, 2, 3],
            "d2": [1, 1, 0, 1, 0, 0, 1, None],
            "x": [1, 2, 3, 4, 5, 9, "<5", 1],
            "site": ["<script>"] * 5 + ["$a_b$"] * 3,
        },
        index=range(2, 10),
    )


def test_counts_and_problems_worked_by_hand(table):
    audit = bs.audit(MODEL, table)
    assert audit.table.to_dict("list") == {
        "cluster": ["$a_b$", "<script>"],
        "subjects": [1, 5],
        "both": [0, 2],
        "first_only": [0, 1],
        "second_only": [0, 1],
        "neither": [1, 1],
        "same_time": [0, 1],
        "zero_times": [0, 1],
        "median_follow_up": [1234.5, 6],
        "longest_follow_up": [1234.5, 9],
    }
    assert audit.problems[["row", "column"]].to_numpy().tolist() == [[8, "t1"], [8, "x"], [9, "d2"]]
    assert not audit.passed
    assert [audit.counts[key] for key in ("rows", "invalid", "dropped")] == [8, 2, 0]
    assert "negative time in 1 row (row 8)" in repr(audit)
    assert "<script>" not in audit._repr_html_()


def test_dropped_rows_are_listed_and_pass(table):
    audit = bs.audit(MODEL.replace(invalid="drop"), table)
    assert audit.passed
    assert audit.problems["row"].tolist() == [8, 8, 9]
    assert "2 rows dropped as invalid, of 8." in audit.notes


def test_problems_of_rows_and_of_columns_come_at_once(table):
    audit = bs.audit(MODEL, table.assign(site=1))
    assert audit.problems["row"].tolist() == [None, 8, 8, 9]
    assert audit.problems["problem"][0] == "one cluster only"


def test_one_endpoint_on_a_grid(table):
    audit = bs.audit(bs.Model(DEATH, time_grid=1, time_unit="months"), table[:5])
    assert audit.table[["cluster", "events", "censored"]].to_numpy().tolist() == [["all", 3, 2]]
    assert (audit.grid.step, audit.grid.reading) == (1, "recorded")
    assert "step 1 (months). They are modelled as recorded" in repr(audit)


def test_the_saved_form_holds_no_row(table):
    audit = bs.audit(MODEL.replace(invalid="drop"), table)
    text = json.dumps(audit.to_dict(), allow_nan=False)
    assert not any(private in text for private in ("1234.5", "<5", "$a_b$", "row 8"))
    loaded = Audit.from_dict(json.loads(text))
    assert loaded.counts == audit.counts
    assert loaded.table["cluster"].tolist() == ["(2 smallest clusters)"]
    assert loaded.to_dict() == audit.to_dict()
    assert "Column 't1' has a negative time in 1 row." in loaded.notes


def test_the_figure(table):
    ax = bs.audit(MODEL, table).plot()
    assert [bar.get_width() for bar in ax.patches] == [0, 2, 0, 1, 0, 1, 1, 1]
    assert ax.get_yticklabels()[0].get_text() == r"\$a_b\$"
    pyplot.close(ax.figure)


def test_many_clusters():
    rows = np.arange(100_000)
    table = pd.DataFrame({"t2": np.sqrt(rows), "d2": rows % 2, "x": rows, "site": rows // 2})
    audit = bs.audit(bs.Model(DEATH, cluster="site"), table)
    assert audit.table["events"].tolist() == [1] * 50_000
    assert audit.to_dict()["table"]["cluster"] == ["(50,000 small clusters)"]


def test_neither_pymc_nor_matplotlib_is_loaded():
    code = (
        "import sys, pandas, bayes_surv as bs;"
        "table = pandas.DataFrame({'t': [1, 2], 'd': [1, 0], 'g': ['a', 'b']});"
        "assert bs.audit(bs.Model(bs.Endpoint('e', 't', 'd', formula='g')), table).passed;"
        "assert not {'pymc', 'pytensor', 'matplotlib'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("invalid", ["refuse", "drop"])
def test_swapped_endpoints_are_the_only_problem(table, invalid):
    model = MODEL.replace(endpoints=MODEL.endpoints[::-1], cluster=None, invalid=invalid)
    (message,) = bs.audit(model, table.head(5)).messages
    assert "2 rows (rows 2, 6)" in message
    assert "list 'death' last, as the terminal one, which suits every row" in message


@pytest.mark.parametrize(
    ("change", "column"),
    [
        ({"x": [None, 2, 3, None, None]}, "x"),  # every relapse, and all of site b
        ({"t2": [None, 5, 4, 7, None]}, "t2"),  # all follow-up after a relapse
        ({"t1": [8, 5, 4, 7, 10]}, "t1"),
    ],
)
def test_nothing_is_concluded_from_the_rows_that_a_refusal_leaves(table, change, column):
    rows = table.head(5).assign(site=list("baabb"), **change)
    assert set(bs.audit(MODEL, rows).problems["column"]) == {column}


@pytest.mark.parametrize("model", [MODEL, bs.Model(DEATH, cluster="site")])
def test_refused_event_codes_are_not_counted(table, model):
    audit = bs.audit(model, table.head(5).assign(d2=[2, 2, 1, 2, 1]))
    assert audit.counts["events"] == {endpoint.name: None for endpoint in model.endpoints}
    assert audit.table.dropna(axis=1).to_dict("list") == {"cluster": ["<script>"], "subjects": [5]}
    assert "Events: not counted" in repr(audit)
    assert [bar.get_width() for bar in audit.plot().patches] == [5]


@pytest.mark.parametrize(
    ("baseline", "per_day", "stray"),
    [
        (bs.Piecewise(cuts=[1, 2, 5]), 1, True),
        (bs.Piecewise(cuts=[365, 730]), 1 / 365.25, True),
        (bs.MSpline(knots=[1, 8]), 1, True),
        (bs.Piecewise(cuts=[1, 2, 5]), 1 / 365.25, False),
        (bs.Piecewise(cuts=[100]), 1, False),
        (bs.Piecewise(cuts=[365, 3650]), 1, False),
        (bs.Piecewise(cuts=[]), 1, False),
        (bs.Piecewise(), 1, False),
        (bs.Weibull(), 1, False),
    ],
)
def test_cuts_in_another_unit_are_noted(baseline, per_day, stray):
    # Follow-up runs to 2,640 days, and a fifth of the deaths come before day 100.
    patients = bs.datasets.bmt()
    table = pd.DataFrame({"t": patients["death_days"] * per_day, "d": patients["death"]})
    audit = bs.audit(bs.Model(bs.Endpoint("death", "t", "d", baseline=baseline)), table)
    restored = Audit.from_dict(json.loads(json.dumps(audit.to_dict())))
    assert audit.passed
    assert ("in the same unit?" in repr(audit)) == ("in the same unit?" in repr(restored)) == stray


def composite_audit(table):
    pfs = bs.Endpoint("PFS", "t1", "d1", composite=True)
    return bs.audit(bs.Model(pfs, bs.Endpoint("OS", "t2", "d2")), table)


def test_a_composite_keeps_its_own_count(table):
    # Of the three events of PFS, the one at time 7 is a death.
    audit = composite_audit(table.head(6))
    assert list(audit.events.items()) == [("PFS", 3), ("progression", 2), ("OS", 3)]
    assert "Events: PFS 3, progression 2, OS 3." in audit.notes
    assert "'First' is progression, and 'second' is OS." in audit.notes
    ax = audit.plot()
    assert ax.get_legend_handles_labels()[1] == ["both", "progression only", "OS only", "neither"]
    pyplot.close(ax.figure)


def test_a_composite_without_progression_is_refused_as_that(table):
    audit = composite_audit(table.head(6).assign(d1=[0, 1, 0, 1, 0, 0]))
    assert audit.problems["problem"].tolist() == ["no events of 'progression'"]


def test_a_composite_saved_in_format_2_gets_its_own_count(table):
    audit = composite_audit(table.head(6))
    stored = audit.to_dict()
    del stored["counts"]["labels"]
    stored["counts"] |= {"events": {"PFS": 2, "OS": 3}, "grid": None}
    pfs = bs.Endpoint("PFS", "t1", "d1", composite=True)
    resolved = prepare(bs.Model(pfs, bs.Endpoint("OS", "t2", "d2")), table.head(6)).resolved
    migration._complete_audit(stored["counts"], resolved)
    assert Audit.from_dict(stored).notes == audit.notes


def test_progression_free_survival_in_the_ovarian_trials(shared):
    trials = pd.read_csv(shared / "data" / "ovarian_trials.csv").query("timeS <= timeT")
    names = {"timeS": "t1", "statusS": "d1", "timeT": "t2", "statusT": "d2"}
    events = composite_audit(trials.rename(columns=names)).events
    assert (events["PFS"], events["progression"]) == (976, 776)


def audit_of_sizes(sizes):
    site = np.repeat(range(len(sizes)), sizes)
    rows = np.arange(len(site))
    table = pd.DataFrame({"t": rows + 1, "d": rows % 2, "site": site})
    return bs.audit(bs.Model(bs.Endpoint("death", "t", "d"), cluster="site"), table)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([9, 1, 6], {"0": 9, "(2 smallest clusters)": 7}),
        ([9, 2, 3, 6], {"0": 9, "3": 6, "(2 small clusters)": 5}),
        ([2, 2], {"(2 small clusters)": 4}),
        ([5, 6], {"0": 5, "1": 6}),
    ],
)
def test_pooling_by_hand(sizes, expected):
    assert audit_of_sizes(sizes).pooled().set_index("cluster")["subjects"].to_dict() == expected


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 8), min_size=2, max_size=6))
def test_no_shared_row_is_small(sizes):
    stored = audit_of_sizes(sizes).to_dict()
    assert min(stored["table"]["subjects"]) >= min(5, sum(sizes))
    assert sum(stored["table"]["subjects"]) == sum(sizes)
    assert sum(stored["table"]["events"]) == sum(sizes) // 2
    assert Audit.from_dict(stored).to_dict() == stored


def test_a_saved_row_that_is_too_small_is_pooled_again():
    stored = audit_of_sizes([9, 6, 2, 3]).to_dict()
    stored["table"]["subjects"][-1] = 2
    assert Audit.from_dict(stored).pooled()["cluster"].tolist() == ["0", "(3 smallest clusters)"]


def test_a_subject_without_a_later_visit_has_no_zero_time():
    table = pd.DataFrame({"clear": [0, 0, 2], "found": [None, 3, None], "seen": [0, 1, 0]})
    spec = bs.Model(bs.Endpoint("relapse", "found", "seen", time_lower="clear"))
    assert bs.audit(spec, table).counts["zero_times"] == 0


NORMAL, TWO_MEANS = bs.Prior("Normal"), bs.Prior("Normal", mu=[0, 0])
MISTYPED = pd.DataFrame({"start": [0], "stop": [9], "at_risk": 9, "survivors": 5, "rx": "Lev5"})


@pytest.mark.parametrize(
    ("endpoint", "options", "message"),
    [
        ({}, {"priors": {"beta_death[aeg]": NORMAL}}, "no term 'aeg'.*Did you mean 'age'"),
        ({}, {"priors": {"beta_death": TWO_MEANS}}, "needs a single mu, or one for each"),
        ({}, {"priors": {"hazard_death": TWO_MEANS}}, "hazard_death needs a single mu"),
        (
            {"formula": "rx + age + (rx + age | extent)"},
            {"cluster": "extent", "priors": {"effect_correlation": NORMAL}},
            "exactly two effects",
        ),
        ({"baseline": "beta-geometric"}, {}, "the limit is 1,000"),
        ({"external": bs.External(MISTYPED)}, {}, "Row 0 of the outside counts"),
        ({"formula": "C(nodes) + C(age) + C(block)"}, {"missing": "impute"}, "Imputing 'block'"),
    ],
)
def test_whatever_a_fit_refuses_is_listed(endpoint, options, message):
    colon = bs.datasets.colon()
    colon["block"] = [None, *np.arange(1, len(colon)) % 90]
    death = bs.Endpoint("death", "death_days", "death", formula="rx + age").replace(**endpoint)
    model = bs.Model(death, **options)
    with pytest.raises((bs.DataError, bs.ModelError), match=message) as refusal:
        bs.fit(model, colon)
    audit = bs.audit(model, colon)
    assert not audit.passed
    assert "NOT ready to fit" in repr(audit)
    assert audit.problems["problem"].tolist() == [*audit.messages] == [str(refusal.value)]


def test_a_list_in_a_prior_skips_the_terms_that_have_their_own():
    death = bs.Endpoint("death", "death_days", "death", formula="rx + age")
    priors = {"beta_death": TWO_MEANS, "beta_death[age]": NORMAL}
    assert bs.audit(bs.Model(death, priors=priors), bs.datasets.colon()).passed
    with pytest.raises(bs.ModelError, match="single numbers"):
        bs.Model(death, priors={"beta_death[rx]": TWO_MEANS})


AGES = pd.DataFrame({"age": range(121), "hazard_per_year": 0.01})
COLON_DEATH = bs.Endpoint("death", "death_days", "death", formula="rx + age")
RECURRENCE = bs.Endpoint("recurrence", "recurrence_days", "recurrence")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bs.Model(COLON_DEATH.replace(formula="age + death")), "holds the event of 'death'"),
        (bs.Model(COLON_DEATH.replace(background=bs.LifeTable(AGES))), "counts in years"),
        (bs.Model(COLON_DEATH.replace(renewal=1, grace="2 hours")), "needs a `time_unit`"),
        (bs.Model(RECURRENCE, COLON_DEATH, subject="who", start="since"), "who could enter"),
    ],
)
def test_a_model_that_cannot_read_the_table_is_listed_with_its_problems(model, message):
    colon = pd.DataFrame(bs.datasets.colon().to_dict("list"))
    row = colon.index
    colon = colon.assign(who=row, since=row % 2)
    colon["age"] = colon["age"].mask(row == 3)
    audit = bs.audit(model, colon)
    assert not audit.passed
    whole, cell = audit.problems.to_dict("records")
    assert message in whole["problem"] and pd.isna(whole["column"])
    assert (cell["row"], cell["column"]) == (3, "age")
    assert audit.events["death"] == colon["death"].drop(3).sum()
    with pytest.raises(bs.ModelError, match=message) as refusal:
        bs.fit(model, colon)
    assert "Column 'age' has a missing value" in str(refusal.value)


def test_too_many_effects_that_vary_are_listed():
    colon = bs.datasets.colon()
    rng = np.random.default_rng(0)
    colon = colon.assign(kind=rng.choice(15, len(colon)), site=rng.choice(3, len(colon)))
    model = bs.Model(COLON_DEATH.replace(formula="C(kind) + (C(kind) | site)"), cluster="site")
    (message,) = bs.audit(model, colon).messages
    assert message.startswith("14 coefficients vary by cluster")
