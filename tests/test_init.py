"""`bayes-surv init`: its guesses, its questions, and the analysis that the answers give."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from bayes_surv.workflow.analysis_file import read_analysis
from bayes_surv.workflow.loading import load_rows

QUESTION = re.compile(r"^(\S+) = \{ QUESTION = .*$", re.MULTILINE)
SEMI = '"semi-competing"'


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([*map(str, arguments)])
        return stop.value.code, "".join(capsys.readouterr())

    return command


@pytest.fixture
def draft(command):
    def draft(table):
        table.to_csv("in.csv", index=False)
        assert command("init", "in.csv", "--overwrite")[0] == 0
        return Path("in.toml").read_text(encoding="utf-8")

    return draft


def answered(text, **answers):
    """Answer each question in turn. The file must be refused for as long as any is open."""
    asked = QUESTION.findall(text)
    assert set(asked) == set(answers)
    given = {
        key: list(answer) if isinstance(answer, list) else [answer] * asked.count(key)
        for key, answer in answers.items()
    }
    lines = [f"{key} = {given[key].pop(0)}" for key in asked]

    def leaving(unanswered):
        turns = iter(range(len(lines)))
        filled = QUESTION.sub(
            lambda m: m[0] if (k := next(turns)) == unanswered else lines[k], text
        )
        Path("in.toml").write_text(filled, encoding="utf-8")
        return read_analysis("in.toml")

    for unanswered in range(len(lines)):
        with pytest.raises(
            bs.ModelError, match=f"open questions.*\n  `.*{asked[unanswered]}`: .*[?]$"
        ):
            leaving(unanswered)
    analysis = leaving(None)
    model = analysis.models["main"]
    audit = bs.audit(model, load_rows(analysis))
    assert audit.passed, audit
    return model, audit


def candidates(text):
    """Return the columns that a draft offers as covariates."""
    comments = " ".join(line[2:] for line in text.splitlines() if line.startswith("# "))
    listed = re.search(r"The candidates are (.*\")\.", comments)[1]
    return set(tomllib.loads(f"names = [{listed}]")["names"])


def patients(size=60, **columns):
    rng = np.random.default_rng(1)
    outcome = {"os_days": rng.integers(1, 900, size), "died": rng.integers(0, 2, size)}
    return pd.DataFrame(outcome | {"arm": rng.choice(["A", "B"], size)} | columns)


def test_a_trial_needs_only_its_layout_and_puts_the_later_endpoint_last(draft):
    table = bs.datasets.bmt()
    text = draft(table[table.columns[::-1]])
    model, audit = answered(text, layout=SEMI)
    assert [(endpoint.time, endpoint.event) for endpoint in model.endpoints] == [
        ("relapse_days", "relapse"),
        ("death_days", "death"),
    ]
    assert (model.cluster, model.time_unit) == ("hospital", "days")
    assert audit.events == {"relapse": table["relapse"].sum(), "death": table["death"].sum()}
    assert {"disease", "age"} <= candidates(text)
    assert candidates(text).isdisjoint({"id", "hospital", "death_days", "death"})


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("status", [0, 1]),
        ("censored", [0, 1]),
        ("death", [1, 2]),
        ("event_free", ["no", "yes"]),
        ("no_event", [0, 1]),
        ("vital_status", ["Alive", "Dead"]),
    ],
)
def test_it_asks_for_a_code_and_a_unit_that_no_name_states(draft, name, codes):
    table = patients().rename(columns={"os_days": "time"})
    table[name] = np.array(codes)[table.pop("died")]
    _, audit = answered(draft(table), time_unit='"days"', event_value=f'"{codes[0]}"')
    assert list(audit.events.values()) == [(table[name] == codes[0]).sum()]


def test_times_in_two_units_and_a_composite_are_asked_about(draft):
    table = patients()
    table = table.assign(pfs_months=table["os_days"] / 40, pfs_event=table["died"])
    text = draft(table)
    assert set(QUESTION.findall(text)) == {"time_unit", "layout", "composite"}
    assert "days and months" in text


def test_dates_need_their_as_of_date_and_an_unclear_order(draft):
    table = pd.DataFrame(
        {
            "date_of_birth": ["01/01/1970", "02/03/1980", "04/05/1990", "06/07/1960"],
            "signup": ["01/02/2024", "03/02/2024", "05/02/2024", "07/02/2024"],
            "churn_date": ["01/03/2024", None, "05/04/2024", None],
        }
    )
    _, audit = answered(draft(table), as_of="2024-12-31", date_order='"dmy"')
    assert audit.events == {"churn": 2}
    assert load_rows(read_analysis("in.toml"))["churn_time"][2] == 29


def test_a_last_date_that_everyone_has_is_not_taken_for_an_event(draft):
    table = pd.DataFrame({"start_date": ["2024-01-13"] * 3, "end_date": ["2024-05-13"] * 3})
    assert "events.event" in QUESTION.findall(draft(table.assign(status=[0, 1, 0])))


@pytest.mark.parametrize("shape", ["long", "adtte"])
def test_a_row_for_each_endpoint(draft, shape):
    colon = bs.datasets.colon().head(100)
    long = pd.concat(
        colon[["id", "rx"]].assign(
            etype=name, time=colon[f"{name}_days"], status=colon[name], note=name[0]
        )
        for name in ("recurrence", "death")
    )
    answers = {"name": ['"recurrence"', '"death"'], "layout": SEMI, "time_unit": '"days"'}
    if shape == "adtte":
        long = long.rename(columns={"id": "USUBJID", "etype": "PARAMCD", "time": "AVAL"})
        long["CNSR"] = 1 - long.pop("status")
    else:
        answers["event_value"] = 1
    _, audit = answered(draft(long), **answers)
    assert audit.events == {name: colon[name].sum() for name in ("recurrence", "death")}


def test_the_unit_of_an_endpoint_that_no_model_reads_is_ignored(draft):
    days = patients(12)["os_days"]
    kinds = {"PFS": (days // 2, "DAYS"), "OS": (days, "DAYS"), "TTR": (days / 30, "MONTHS")}
    adtte = pd.concat(
        pd.DataFrame({"USUBJID": range(12), "PARAMCD": name, "AVAL": time, "AVALU": unit})
        for name, (time, unit) in kinds.items()
    )
    _, audit = answered(draft(adtte.assign(CNSR=0)), name=['"PFS"', '"OS"'], layout=SEMI)
    assert (audit.counts["subjects"], audit.counts["time_unit"]) == (12, "days")


def test_left_and_right_alone_are_intervals(draft):
    table = pd.DataFrame({"left": [0, 2, 4, 1], "right": [3, 5, None, 4], "sex": [*"FMFM"]})
    text = draft(table)
    model, audit = answered(text, time_unit='"months"')
    assert (model.endpoints[0].time_lower, model.endpoints[0].time) == ("left", "right")
    assert audit.events == {"event": 3}
    assert candidates(text) == {"sex"}
    # Without an open interval, a column of another name may mark the censored rows.
    assert "event" in QUESTION.findall(draft(table.fillna(4)))


def test_a_start_is_a_subjects_row_or_else_a_question(draft):
    rows = pd.DataFrame({"id": np.arange(6).repeat(2), "start": [0, 5] * 6})
    rows = rows.assign(stop=rows["start"] + 5 + (rows["start"] > 0) * rows["id"], death=[0, 1] * 6)
    model, _ = answered(draft(rows), time_unit='"days"')
    assert (model.subject, model.start) == ("id", "start")
    model, _ = answered(draft(rows[1::2]), time_unit='"days"', entry='"start"')
    assert model.entry == "start"


def test_no_column_is_a_covariate_until_the_user_chooses_it(draft):
    text = draft(patients(year_of_exit=np.arange(60) % 7 + 2010))
    assert answered(text)[0].endpoints[0].formula == "1"
    assert candidates(text) == {"arm", "year_of_exit"}


def test_odd_names_stay_text_and_no_cell_is_copied(command):
    odd = ['dose "mg" \\ #1', "a + b", "log(x)", "in", "성별", "x\n[sampling]\ndraws = 1", "a`b"]
    rng = np.random.default_rng(2)
    table = patients(**{name: rng.uniform(7000, 8000, 60).round(1) for name in odd})
    table = table.assign(
        patient=[f"Secret{k}" for k in range(60)],
        arm="Secret" + table["arm"],
        status=np.where(table.pop("died"), "SecretDead", "SecretAlive"),
    )
    table.to_parquet("in.parquet")
    _, said = command("init", "in.parquet")
    text = Path("in.toml").read_text(encoding="utf-8")
    assert "'secretalive', 'secretdead'" in said
    assert not re.search(r"(?i)secret|7\d\d\d", text)
    assert tomllib.loads(text)["sampling"] == {"seed": 1}
    answered(text, event_value='"SecretDead"')
    assert candidates(text) == {"arm", *odd}


def test_a_table_without_outcomes_gives_questions_by_their_lines(command):
    Path("in.csv").write_text("height,width\n1.5,2\n3.5,1\n2.5,7\n")
    _, said = command("init", "in.csv")
    lines = Path("in.toml").read_text().splitlines()
    asked = re.findall(r"line (\d+), (\w+):", said)
    assert [key for _, key in asked] == ["time_unit", "time", "event", "event_value"]
    assert all(lines[int(line) - 1].startswith(f"{key} = {{ QUESTION") for line, key in asked)
    status, said = command("audit", "in.toml")
    assert status == 1
    assert "Which column is the time?" in said


def test_it_overwrites_only_when_asked_and_finds_the_table_from_its_own_folder(command):
    patients().to_csv("in.csv", index=False, sep=";")
    Path("in.toml").write_text("mine")
    assert "in-2.toml" in command("init", "in.csv")[1]
    assert command("init", "in.csv", "--out", "in.toml")[0] == 1
    assert command("init", "in.csv", "--out", "in.csv", "--overwrite")[0] == 1
    assert Path("in.toml").read_text() == "mine"

    Path("plans").mkdir()
    command("init", "in.csv", "--out", "plans/a.toml", "--separator", ";")
    data = tomllib.loads(Path("plans/a.toml").read_text())["data"]
    assert data == {"file": "../in.csv", "separator": ";"}
    assert command("audit", "plans/a.toml")[0] == 0


@pytest.mark.parametrize("content", ["time,died\n", "Ann,431,1\nBo,377,0\nCy,212,1\n"])
def test_a_table_without_rows_or_without_names_gives_no_file(command, content):
    Path("in.csv").write_text(content)
    assert command("init", "in.csv")[0] == 1
    assert not Path("in.toml").exists()


def test_a_billing_export_gets_its_renewals_a_forecast_and_a_backtest(draft):
    text = draft(bs.datasets.billing()[::4].assign(current_period_end="2026-01-31"))
    model, _ = answered(text, as_of="2025-12-31", grace='"21 days"', per='"renewal"')
    (churn,) = model.endpoints
    assert (churn.renewal, churn.grace, churn.strata) == ("interval", "21 days", "had_trial")
    analysis = read_analysis("in.toml")
    dates = analysis.data.dates
    assert (dates.start, dates.trial, dates.notice) == ("created", "trial_end", "canceled_at")
    assert dates.events == {"churn": "ended_at"}
    assert (analysis.forecast.value, analysis.backtest.arrivals) == ("amount", True)
