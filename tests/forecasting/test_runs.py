from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from bayes_surv.workflow.analysis_file import read_analysis
from bayes_surv.workflow.loading import load_rows
from tests.support import with_draws

EXAMPLE = Path(__file__).parents[2] / "models" / "subscriptions-forecast.toml"
COHORTS = """
[data]
file = "cohorts.csv"
retention = {}

[models.main]
endpoints = [{ name = "churn", baseline = "exponential", renewal = 1 }]

[checks]
enabled = false
"""
ASKED = """
[forecast]
periods = 2
by = "cohort"
value = 10

[scores]
file = "cohorts.csv"
landmark = 1
window = 1

[backtest]
origin = 0
as_of = 2
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    cohorts = "Cohort,Customers,Month 1,Month 2,Month 3\n=Jan,200,180,160,150\nTiny,4,4,3,3\n"
    # The page hides the next smallest cohort with the tiny one, which would follow from the total.
    (tmp_path / "cohorts.csv").write_text(f"{cohorts}Feb,6,6,6,6\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def command(*arguments):
    with pytest.raises(SystemExit) as done:
        main(list(map(str, arguments)))
    return done.value.code


@pytest.mark.long
def test_from_a_cohort_table_to_a_report_and_the_commands(folder, monkeypatch):
    for module in ("runner", "backtesting"):
        monkeypatch.setattr(
            f"bayes_surv.workflow.{module}.fit",
            lambda model, rows, **_: with_draws(model, rows, 40, hazard_churn=0.1),
        )
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    (folder / "a.toml").write_text(COHORTS + ASKED)
    done = bs.run("a.toml", out="out", progress=False)
    table = pd.read_csv(folder / "out" / "tables" / "main.forecast.csv")
    first = table.query("period == 1 and quantity == 'churn'").set_index("cohort")["mean"]
    assert first["'=Jan"] == pytest.approx(150 * (1 - np.exp(-0.1)))
    leavers = table.query("quantity == 'churn'")["mean"].sum()
    assert f"  churn in all: {leavers:.0f} (" in repr(done)
    assert done.backtest.table["actual"].item() == 10
    assert done.scores["main"].table["events"].tolist() == [21, 21]
    page = done.report.read_text(encoding="utf-8")
    assert all(text in page for text in ("Backtest", "Validation", "=Jan"))
    assert "Tiny" not in page

    assert not command("forecast", "out", "--analysis", "a.toml", "--periods", 1)
    again = pd.read_csv("forecast.csv").query("quantity == 'churn'")
    assert again["mean"].tolist() == pytest.approx(first.tolist())
    assert not command("score", "out/main.nc", "cohorts.csv", "--analysis", "a.toml")
    assert pd.read_csv("scores.csv")["events"].tolist() == [21, 21]
    assert command("forecast", "out", "--analysis", "a.toml", "--path", "price") == 1


def test_the_example_reads_its_changes_and_paths():
    spec = read_analysis(EXAMPLE)
    rows = load_rows(spec)
    assert spec.models["main"].subject == "customer"
    assert rows["customer"].nunique() == 3000 < len(rows)
    now = pd.DataFrame({"plan": ["plus", "basic"], "price": [10, 20]})
    assert spec.backtest.paths["price"]["2025-08-01"](now).tolist() == [52, 30]
    (scenario,) = spec.forecast.scenarios.values()
    assert scenario["price"]["2026-03-01"](now).tolist() == pytest.approx([11, 22])
    with pytest.raises(bs.DataError, match="no value where 'plan' is 'gold'"):
        spec.backtest.paths["price"]["2025-08-01"](now.assign(plan="gold"))


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("[forecast]\nperiod = 1\nmodel = 'mane'", "Did you mean 'main'"),
        ("[forecast]\npaths.price.1 = { times = 2 }", "factor = 1.1"),
        ("[forecast]\nby = 'plan'", "In `forecast`"),
        ("[backtest]\nas_of = 2", "In `backtest`.*origin"),
    ],
)
def test_mistakes_show_before_any_fit(folder, monkeypatch, section, message):
    monkeypatch.setattr("bayes_surv.workflow.runner.fit", None)
    (folder / "a.toml").write_text(COHORTS + section)
    with pytest.raises((bs.DataError, bs.ModelError), match=message):
        bs.run("a.toml", out="out", progress=False)


BILLING = """
[data]
file = "billing.csv"

[data.dates]
start = "created"
events = { churn = "ended_at" }
trial = "trial_end"
notice = "canceled_at"
as_of = 2025-12-31
unit = "months"
drop_unobserved = true

[models.main]
endpoints = [{ name = "churn", baseline = "exponential", renewal = "interval", grace = "21 days" }]

[checks]
enabled = false

[forecast]
periods = 3
value = "amount"
per = "renewal"
arrivals = "plan.csv"

[backtest]
as_of = "last 1 month"
"""


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:Left out")
def test_a_managers_page_and_its_rerun(folder, monkeypatch):
    for module, rate in (("runner", 0.04), ("backtesting", 0.4)):
        monkeypatch.setattr(
            f"bayes_surv.workflow.{module}.fit",
            lambda model, rows, rate=rate, keep=(), **_: with_kept(
                with_draws(model, rows, 40, hazard_churn=rate), keep
            ),
        )
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    export = bs.datasets.billing()[::4]
    export.to_csv("billing.csv", index=False)
    (folder / "plan.csv").write_text("period,count\n1,30\n2,20\n")
    (folder / "a.toml").write_text(BILLING)
    first = bs.run("a.toml", as_of="2025-10-31", progress=False)
    assert not first.previous
    done = bs.run("a.toml", progress=False)
    lines = done.previous["main"].query("quantity == 'arrivals'")
    assert lines["mean"].tolist() == [30, 20]
    months = export["created"].dt.strftime("%Y-%m")
    assert lines["actual"].tolist() == [(months == month).sum() for month in lines["period"]]
    page = " ".join(done.report.read_text(encoding="utf-8").split())
    assert '<aside class="bad"> <h2>How far to trust it</h2> <p> Tried on the past' in page
    assert "as of 2025-10-31, and what happened" in page
    assert "and those who will arrive" in page
    assert "<h2>Subjects</h2>" not in page
    saved = bs.load(done.folder / "main.nc")
    again = saved.forecast(saved.data, 3, value="amount", per="renewal")
    pd.testing.assert_frame_equal(again.table, done.forecasts["main"].old.table)


def with_kept(fit, keep):
    return bs.Fit(replace(fit.fitted, rows=replace(fit.fitted.data, keep=tuple(keep))))
