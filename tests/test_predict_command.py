import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from tests.support import trial, with_draws

CUSTOMERS = pd.DataFrame(
    {"plan": ["basic", "pro"] * 20, "churn_time": np.arange(40) * 7.3 + 1, "churn_event": 1}
)
ANALYSIS = """
[[models.a.endpoints]]
name = "churn"
time = "churn_time"
event = "churn_event"
formula = "plan"
baseline = "exponential"
[sampling]
seed = 1
[checks]
enabled = false
[predictions]
file = "new.csv"
id = "who"
landmark = "churn_time"
window = 30
"""
RISK = "predict a.nc new.csv --id who --landmark churn_time --window 30"


@pytest.fixture(scope="module")
def fit():
    churn = bs.Endpoint(
        "churn", "churn_time", "churn_event", formula="plan", baseline="exponential"
    )
    return bs.fit(bs.Model(churn, time_unit="days"), CUSTOMERS, seed=1, progress=False)


@pytest.fixture(scope="module")
def live(fit):
    """The risk over 30 days on the plan "pro", which half of the fitted customers have."""
    posterior = fit.idata.posterior
    rate = posterior["hazard_churn"] * np.exp(posterior["beta_churn"] / 2)
    return float(1 - np.exp(-30 * rate).mean())


@pytest.fixture
def call(fit, tmp_path, monkeypatch, capsys):
    """Run a command beside the fit and three customers."""
    monkeypatch.chdir(tmp_path)
    fit.save("a.nc")
    rows = "a,gold,5,0\nb,pro,9,1\nc,pro,7,0\n"
    Path("new.csv").write_text(f"who,plan,churn_time,churn_event\n{rows}")

    def call(command):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        return stop.value.code, "".join(capsys.readouterr())

    return call


def test_the_file_flags_invalid_rows_and_those_who_left(call, live):
    status, text = call(RISK)
    assert (status, "--invalid flag" in text) == (1, True), text
    status, text = call(f"{RISK} --invalid flag --out p.parquet")
    assert (status, "1 of the 3 rows" in text) == (0, True), text
    found = pd.read_parquet("p.parquet")
    assert found["who"].tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(found["mean"], [np.nan, np.nan, live])
    assert found["flag"].str[:13].tolist() == ["invalid: plan", "ended by the ", ""]


def test_a_format_that_is_not_written_is_refused_before_any_work(call):
    status, text = call("predict absent.nc new.csv --times 1 --out p.xlsx")
    assert (status, ".parquet" in text) == (1, True), text


def test_the_file_is_written_before_anything_is_printed(call, monkeypatch):
    def closed(*_, **__):
        raise BrokenPipeError

    monkeypatch.setattr("typer.echo", closed)
    call(f"{RISK} --invalid flag")
    assert len(pd.read_csv("predictions.csv")) == 3


def test_rows_with_invalid_dates_keep_their_place(call, live):
    dates = '[data.dates]\nstart = "signup"\nevents = { churn = "left" }\nas_of = 2021-02-01\n'
    Path("x.toml").write_text(dates + ANALYSIS)
    rows = "a,pro,,\nb,gold,2020-01-01,\nc,pro,2020-02-01,\nd,pro,2020-02-01,2019-01-01\n"
    Path("new.csv").write_text(f"who,plan,signup,left\n{rows}")
    command = "predict a.nc new.csv --analysis x.toml --times 1,2"
    assert call(command)[0] == 1
    status, text = call(f"{command} --invalid flag")
    assert status == 0, text
    found = pd.read_csv("predictions.csv")
    assert "".join(found["who"]) == "aabbccddabcd"
    risks = found.tail(4)
    np.testing.assert_allclose(risks["mean"], [np.nan, np.nan, live, np.nan])
    assert risks["flag"].fillna("").str[9:13].tolist() == ["sign", "plan", "", "left"]
    assert risks["window"].tolist() == [30] * 4


def test_a_run_flags_rows_and_averages_over_the_others(call, live):
    CUSTOMERS.to_csv("data.csv", index=False)
    with Path("new.csv").open("a") as file:
        file.write("d,pro,3,0\n" * 59)
    Path("x.toml").write_text(ANALYSIS)
    status, text = call("run x.toml --data data.csv --out out")
    assert (status, '[predictions] as "flag"' in text) == (1, True), text
    Path("x.toml").write_text(f'{ANALYSIS}invalid = "flag"')
    status, text = call("run x.toml --data data.csv --out out")
    assert status == 0, text
    found = pd.read_csv("out/tables/predictions.csv")
    np.testing.assert_allclose(found["mean"], [np.nan, np.nan] + [live] * 60)
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "on average over 60 subjects" in page and f"{live:.2f} (" in page


@pytest.mark.parametrize(
    ("option", "sources"),
    [
        ("", ["new cluster", "population"]),
        ("--new-cluster population", ["population", "population"]),
        ("--analysis a.toml", ["new cluster", "new cluster"]),
    ],
)
def test_the_kind_of_new_cluster_is_an_option_and_a_key(call, option, sources):
    death = bs.Endpoint("death", "death_time", "death", formula="arm + (arm | centre)")
    with_draws(bs.Model(death, cluster="centre"), trial(4, 20), 20).save("b.nc")
    Path("rows.csv").write_text("arm,centre\n1,planned\n1,\n")
    models = ANALYSIS.partition("[predictions]")[0]
    Path("a.toml").write_text(f'{models}[predictions]\ntimes = 1\nnew_cluster = "predictive"')
    call(f"predict b.nc rows.csv --times 1 {option}")
    assert pd.read_csv("predictions.csv")["frailty_source"].tolist() == sources


def test_rows_with_blanks_get_the_predictions_of_a_fit_that_imputes(call):
    path = Path(__file__).with_name("fixtures") / "format-6.nc"
    imputing = bs.load(path)
    rows = imputing.data.iloc[[5, 10]]
    assert rows["age"].isna().tolist() == [False, True]
    rows.to_csv("rows.csv", index=False)
    call(f"predict {shlex.quote(str(path))} rows.csv --times 3")
    expected = imputing.survival(rows, 3).table["mean"]
    np.testing.assert_allclose(pd.read_csv("predictions.csv")["mean"], expected)
