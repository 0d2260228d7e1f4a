"""Whom `[predictions]` is for, where a subject has several rows or a row counts for many."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from bayes_surv.workflow.analysis_file import read_analysis
from bayes_surv.workflow.loading import load_rows
from bayes_surv.workflow.predictions import RowsToPredict
from tests.support import with_draws

CHANGING = """
[data]
file = "people.csv"
dates = { start = "joined", events = { churn = "left" }, as_of = 2025-01-31 }
changes = { subject = "id", log = "seats.csv" }

[models.main]
endpoints = [{ name = "churn", baseline = "exponential", formula = "seats" }]

[sampling]
method = "laplace"

[predictions]
id = "id"
landmark = "churn_time"
window = 10
"""
COUNTED = """
[data]
file = "people.csv"

[models.main]
weights = "n"
endpoints = [{ name = "churn", time = "t", event = "left", baseline = "exponential" }]

[predictions]
landmark = 2
window = 10
"""


def asked(folder, text, **values):
    (folder / "a.toml").write_text(text)
    spec = read_analysis(folder / "a.toml")
    fit = with_draws(spec.models["main"], load_rows(spec), **values)
    fit.save(folder / "fit.nc")
    forecast = RowsToPredict.of(spec.predictions, fit, spec)
    return forecast.about, forecast.table(forecast.predict(fit, progress=False))


def command(*arguments):
    with pytest.raises(SystemExit) as done:
        main(list(arguments))
    assert not done.value.code


def write_changing(folder):
    people = {"id": [7, 8, 9], "joined": "2025-01-01", "left": ["2025-01-20", None, None]}
    pd.DataFrame(people).to_csv(folder / "people.csv", index=False)
    dates = ["2025-01-01", "2025-01-09", "2025-01-01", "2025-01-12", "2025-01-01"]
    seats = {"id": [7, 7, 8, 8, 9], "date": dates, "seats": [1, 2, 1, 3, 1]}
    pd.DataFrame(seats).to_csv(folder / "seats.csv", index=False)


@pytest.mark.parametrize("file", ["", 'file = "people.csv"'])
def test_active_subjects_are_predicted_at_their_latest_values(tmp_path, file):
    write_changing(tmp_path)
    about, table = asked(tmp_path, CHANGING + file, hazard_churn=0.01, beta_churn=np.log(2))
    assert about.startswith("For the 2 ")
    assert table["id"].tolist() == [8, 9]
    # Subject 8 has two more seats by now, and each doubles the hazard.
    hazards = -np.log1p(-table["mean"].to_numpy())
    assert hazards[0] / hazards[1] == pytest.approx(4)


def test_counted_rows_are_chosen_whole(tmp_path):
    (tmp_path / "people.csv").write_text("t,left,n\n1.3,1,7\n2.9,1,20\n4.4,0,30\n")
    about, table = asked(tmp_path, COUNTED, hazard_churn=0.1)
    assert about.startswith("For the 50 fitted subjects")
    assert table["mean"].tolist() == pytest.approx([1 - np.exp(-1)] * 2)


def test_the_command_reads_the_changes_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bayes_surv.tables.batches.is_large", lambda _: True)
    write_changing(tmp_path)
    _, expected = asked(tmp_path, CHANGING, hazard_churn=0.01, beta_churn=np.log(2))
    command("predict", "fit.nc", "people.csv", "--analysis", "a.toml")
    found = pd.read_csv("predictions.csv")
    assert found["id"].tolist() == [8, 9]
    assert found["mean"].tolist() == pytest.approx(expected["mean"].tolist())


def test_a_streamed_subject_of_several_rows_keeps_its_own_id(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame(
        {"who": [2, 2, 0, 0, 1], "from": [0, 1.1, 0, 2.3, 0], "t": [1.1, 3.2, 2.3, 4.7, 5.9]}
    ).assign(seats=[1, 2, 1, 3, 1], left=[0, 0, 0, 0, 1], name=list("ccaab"))
    churn = bs.Endpoint("churn", "t", "left", formula="seats", baseline="exponential")
    model = bs.Model(churn, subject="who", start="from")
    with_draws(model, rows, hazard_churn=0.1, beta_churn=np.log(2)).save("fit.nc")
    (tmp_path / "new").mkdir()
    rows.to_parquet("new/part.parquet")
    command("predict", "fit.nc", "new", "--id", "name", "--landmark", "t", "--window", "1")
    found = pd.read_csv("predictions.csv").set_index("name")["mean"]
    assert sorted(found.index) == list("abc")
    assert np.log1p(-found["a"]) / np.log1p(-found["c"]) == pytest.approx(2)
    assert "For the 3 new" in capsys.readouterr().out
