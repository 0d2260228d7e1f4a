"""Several rows a subject, and counts of identical subjects, in every estimator."""

from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_surv as bs
from bayes_surv.cli import main

ESTIMATORS = [
    bs.kaplan_meier,
    bs.nelson_aalen,
    partial(bs.nelson_aalen, ties="split"),
    bs.reverse_kaplan_meier,
    bs.aalen_johansen,
    partial(bs.copula_graphic, tau=0.3),
    partial(bs.logrank, rho=1),
    bs.restricted_mean_difference,
]
COLUMNS = ["id", "start", "stop", "event", "arm"]
ROWS = pd.DataFrame(
    [
        ("a", 0, 2, 0, "x"),
        ("a", 2, 5, 1, "x"),
        ("b", 0, 1, 0, "y"),
        ("b", 1, 3, 1, "y"),
        ("c", 1, 4, 0, "y"),
        ("c", 4, 6, 0, "y"),
    ],
    columns=COLUMNS,
)


def estimate(rows, estimator=bs.kaplan_meier, **options):
    return estimator(rows.stop, rows.event, subject=rows.id, start=rows.start, **options)


def people(seed):
    rng = np.random.default_rng(seed)
    entry = rng.integers(0, 3, 30)
    stop = entry + rng.integers(1, 8, 30)
    columns = [np.arange(30), entry, stop, np.arange(30) % 3 > 0, np.arange(30) % 2]
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))).assign(n=rng.integers(1, 4, 30))


def split(table, seed, repeated=False):
    rows = table.loc[table.index.repeat(table.stop - table.start)]
    start = rows.start + rows.groupby("id").cumcount()
    if not repeated:
        rows = rows.assign(stop=start + 1, event=rows.event & (start + 1 == rows.stop))
    return rows.assign(start=start).sample(frac=1, random_state=seed)


def test_a_subject_counts_once():
    km = estimate(ROWS)
    assert "3 subjects, 2 events" in km.title
    table = km.table[["time", "at_risk", "events", "censored", "survival"]]
    assert_allclose(table, [[3, 3, 1, 0, 2 / 3], [5, 2, 1, 0, 1 / 3], [6, 1, 0, 1, 1 / 3]])
    assert km.at([1, 2])["at_risk"].tolist() == [2, 3]
    assert estimate(ROWS, bs.median_follow_up) == 6


@settings(max_examples=4)
@given(st.integers(0, 1000), st.booleans())
def test_splitting_rows_changes_nothing(seed, repeated):
    flat = people(seed)
    rows = split(flat, seed, repeated)
    for estimator in [*ESTIMATORS, partial(bs.kaplan_meier, robust=True)]:
        one = estimator(flat.stop, flat.event, entry=flat.start, by=flat.arm, weights=flat.n)
        many = estimate(rows, estimator, by=rows.arm, weights=rows.n)
        pd.testing.assert_frame_equal(many.table, one.table, rtol=1e-12)
        assert many.title == one.title


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_whole_weights_equal_repeated_rows(estimator):
    flat = people(1)
    each = flat.loc[flat.index.repeat(flat.n)]
    counted = estimator(flat.stop, flat.event, entry=flat.start, by=flat.arm, weights=flat.n)
    repeated = estimator(each.stop, each.event, entry=each.start, by=each.arm)
    pd.testing.assert_frame_equal(counted.table, repeated.table, rtol=1e-9)
    assert counted.title == repeated.title


def test_the_log_rank_test_follows_a_changing_group():
    rows = ROWS.assign(arm=["y", "x", "y", "y", "y", "x"])
    # At 3, one of three is in x and y has the event. At 5 both are in x, which tells nothing.
    for form in (rows, rows.assign(stop=[5, 5, 3, 3, 6, 6], event=[1, 1, 1, 1, 0, 0])):
        test = estimate(form, bs.logrank, by=form.arm)
        assert_allclose(
            test.table[["subjects", "observed", "expected"]].T, [[2, 3], [1, 1], [4 / 3, 2 / 3]]
        )
        assert_allclose(test.statistic, (1 / 3) ** 2 / (2 / 9))
    with pytest.raises(bs.DataError, match="no curves"):
        test.plot()
    with pytest.raises(bs.DataError, match=r"changes within a subject.*\('a', 'c'\)"):
        estimate(rows, by=rows.arm, invalid="drop")


def test_strata_follow_the_rows_that_are_kept():
    flat = people(2)
    rows = split(flat, 2)
    rows = rows.assign(stop=rows.stop.where(rows.id != 0, -1))
    flat = flat[1:]
    many = estimate(rows, bs.logrank, by=rows.arm, strata=rows.n, invalid="drop")
    one = bs.logrank(flat.stop, flat.event, flat.arm, entry=flat.start, strata=flat.n)
    assert_allclose(many.statistic, one.statistic)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": [0, 3, 0, 1, 1, 4]}, "gap.*'a'"),
        ({"start": [0, 1, 0, 1, 1, 4]}, "overlap.*'a'"),
        ({"event": [1, 0, 0, 1, 0, 0]}, "after its end.*'a'"),
        ({"arm": [None, "x", "y", "y", "y", "y"]}, "missing"),
        ({"stop": [4, 5, 3, 3, 6, 6], "event": [1, 1, 1, 1, 0, 0]}, "differ in their outcome.*'a'"),
    ],
)
def test_a_faulty_subject_is_refused_or_dropped_whole(change, message):
    rows = ROWS.assign(**change)
    with pytest.raises(bs.DataError, match=message):
        estimate(rows, by=rows.arm)
    km = estimate(rows, by=rows.arm, invalid="drop")
    assert km.table["time"].tolist() == [3, 6]
    assert "Dropped as invalid: 1 of 3 subjects, with 2 of 6 rows." in km.notes


def test_options_that_do_not_go_together():
    with pytest.raises(bs.ModelError, match="both `subject` and `start`"):
        bs.kaplan_meier(ROWS.stop, ROWS.event, start=ROWS.start)
    with pytest.raises(bs.ModelError, match="cannot go with"):
        estimate(ROWS, entry=ROWS.start)
    with pytest.raises(bs.DataError, match="belongs to the subject"):
        estimate(ROWS, weights=ROWS.stop)
    with pytest.raises(bs.DataError, match=r"fractional weight in 1 row \(row 3\)"):
        estimate(ROWS, bs.logrank, by=ROWS.arm, weights=[1, 1, 0.5, 0.5, 1, 1])


def test_rows_from_changes_bring_their_unit_and_ask_for_their_columns():
    dated = pd.DataFrame({"id": [1, 2], "a": "2024-01-01", "b": ["2024-01-08", None], "c": None})
    timed = bs.from_dates(dated, start="a", events={"b": "b", "c": "c"}, as_of="2024-01-29")
    prices = pd.DataFrame({"date": ["2024-01-01", "2024-01-15"], "price": [1, 2]})
    rows = bs.from_changes(timed, calendar=prices, subject="id")
    km = bs.kaplan_meier(rows.b_time, rows.b_event, subject=rows.id, start=rows.start)
    assert km.time_unit == "days"
    assert_allclose(km.table[["time", "survival"]], [[7, 0.5], [28, 0.5]])
    with pytest.warns(bs.DataWarning, match="several rows a subject"):
        bs.kaplan_meier(rows.c_time, rows.c_event)


def test_follow_up_has_a_line_a_subject():
    ax = estimate(ROWS, bs.plot_follow_up, labels=ROWS.id, origin=[9, 9, 0, 0, 5, 5])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "c", "a"]


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("in.csv", index=False)
    command = "km in.csv --time stop --event event --subject id"
    with suppress(SystemExit):
        main(f"{command} --start start --by arm".split())
    text = capsys.readouterr().out
    assert "3 subjects, 2 events" in text and "Log-rank" in text
    with suppress(SystemExit):
        main(command.split())
    assert "needs --start" in capsys.readouterr().err


def test_the_rows_of_pbcseq(shared):
    rows = pd.read_csv(shared / "data" / "pbcseq_intervals.csv")
    last = rows.groupby("id").last()
    km = bs.kaplan_meier(rows.stop, rows.death, subject=rows.id, start=rows.start)
    pd.testing.assert_frame_equal(km.table, bs.kaplan_meier(last.stop, last.death).table)
