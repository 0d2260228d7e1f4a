"""The commands as far as they sample nothing, called in this process."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from tests.support import with_draws

KM = "km in.csv --time t --event e"
DATED = "km in.csv --start s --event e --as-of 2021-02-01"
AUDIT = "audit in.csv --time t1 --event e1 --time t2 --event e2 --cluster c"
# Both events, the first only, the second only and neither, in each of two clusters.
TRIAL = """t1,e1,t2,e2,c,x
11,1,23,1,A,0.5
7,1,31,0,A,1.5
13,0,13,1,A,0.1
41,0,41,0,A,2.5
5,1,19,1,B,0.7
3,1,37,0,B,1.1
17,0,17,1,B,0.2
43,0,43,0,B,1.9
"""
ANALYSIS = """
[data]
file = "in.csv"
[models.main]
cluster = "c"
endpoints = [{ name = "a", time = "t1", event = "e1" }, { name = "b", time = "t2", event = "e2" }]
"""
DATED_ANALYSIS = """
[data]
file = "in.csv"
[data.dates]
start = "s"
events = { churn = "e" }
as_of = 2021-02-01
[models.main]
endpoints = [{ name = "churn" }]
"""
CUSTOMERS = "s,e" + "".join(
    f" / 2021-01-01,{end}" for end in ("2021-01-11", "2021-02-10", "2021-03-05", "")
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command on `table`, whose rows may be parted by " / ". Return its status and text."""
    monkeypatch.chdir(tmp_path)

    def run(command, table="t,e / 1,1 / 2,0"):
        Path("in.csv").write_text(table.replace(" / ", "\n"), encoding="utf-8")
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def life_table(run):
    def life_table(command, table):
        status, text = run(f"{command} --csv out.csv", table)
        assert status == 0, text
        return pd.read_csv("out.csv")

    return life_table


def test_km_prints_the_shelter_example(run):
    path = shlex.quote(str(bs.datasets.path("shelter")))
    status, text = run(f"km {path} --time weeks --event adopted --figure curve.svg")
    assert status == 0
    assert "Median: 5 " in text
    assert all(survival in text for survival in ("0.8571", "0.7143", "0.5357", "0.3571"))
    assert "<svg" in Path("curve.svg").read_text(encoding="utf-8")


def test_km_compares_groups(run):
    # A expects 1/2 + 1/3 of its 2 events, with variance 1/4 + 2/9: (7/6)^2 / (17/36) = 49/17.
    status, text = run(f"{KM} --by g", "t,e,g / 1,1,A / 2,1,A / 3,1,B / 4,1,B")
    assert status == 0
    assert "Median of g = A: 1.5 " in text
    assert "chi-squared 2.882 on 1 degree" in text


def test_km_without_a_possible_test_still_gives_the_curve(run):
    status, text = run(f"{KM} --by g", "t,e,g / 1,1,A / 2,0,A")
    assert status == 0
    assert "no log-rank test" in text


@pytest.mark.parametrize(
    ("options", "table", "survival"),
    [
        ("", "t,e / 1,True / 2,False / 3,True", [2 / 3, 2 / 3, 0]),
        ("", "t,e / 1,TRUE / 2,false / 3,TRUE", [2 / 3, 2 / 3, 0]),
        ("", "t,e / 1,yes / 2,no / 3,Yes", [2 / 3, 2 / 3, 0]),
        ("", 't,e / 1,1.0 / 2,"0" / 3,"1"', [2 / 3, 2 / 3, 0]),
        ("--event-value 2", "t,e / 1,2 / 2,1 / 3,2", [2 / 3, 2 / 3, 0]),
        ("--event-value 1 --event-value 2", "t,e / 1,2 / 2,0 / 3,1", [2 / 3, 2 / 3, 0]),
        ("--event-value Dead", 't,e / 1,"dead " / 2,alive / 3,dead', [2 / 3, 2 / 3, 0]),
        ("--event CNSR --event-value 0", "t,CNSR / 1,0 / 2,1 / 3,2", [2 / 3] * 3),
        ("", "t,e / 0,1 / 1,1 / 2,0", [2 / 3, 1 / 3, 1 / 3]),
        ("", "t,e / 0.30000000000000004,1 / 0.3,0 / 1,0", [2 / 3, 2 / 3]),
        ("", "t,e / 1,0 / 2,0", [1, 1]),
        ("--entry n", "t,e,n / 0,1,0 / 2,1,0 / 3,1,2", [1 / 2, 0, 0]),
        ("--weights w", "t,e,w / 1,1,1 / 2,0,3", [3 / 4, 3 / 4]),
        ("--by g", 't,e,g / 1,1,Tokyo / 2,0,"tokyo "', [1 / 2, 1 / 2]),
        ("--time 'OS (days)' --event t.event", "OS (days),t.event / 1,1 / 2,0", [1 / 2, 1 / 2]),
        ("--time 생존기간", "생존기간,E / 1,1 / 2,0", [1 / 2, 1 / 2]),
        ("--decimal , --separator ';'", "t;e / 1.500;1 / 20;0", [1, 0]),
    ],
)
def test_km_accepts(life_table, options, table, survival):
    assert life_table(f"{KM} {options}", table)["survival"].tolist() == pytest.approx(survival)


@pytest.mark.parametrize(
    ("options", "table", "expected"),
    [
        ("", "s,e / 2021-01-01,2021-03-01 / 2021-01-01,", [[31, 0, 2]]),
        ("--unit weeks", "s,e / 2021-01-01,2021-01-15", [[2, 1, 0]]),
        ("--date-order mdy", "s,e / 01/02/2021,01/04/2021", [[2, 1, 0]]),
        ("", "s,e / 03/01/2021,25/01/2021", [[22, 1, 0]]),
        ("--ended-by z", "s,e,z / 2021-01-01,,2021-01-05", [[4, 0, 1]]),
        (
            "--observed-from 2021-01-10 --drop-unobserved",
            "s,e / 2021-01-01,2021-01-05 / 2021-01-01,2021-01-21",
            [[20, 1, 0]],
        ),
    ],
)
def test_km_from_dates(life_table, options, table, expected):
    found = life_table(f"{DATED} {options}", table)
    assert found[["time", "events", "censored"]].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("command", "table", "parts"),
    [
        (KM, "t,e / 1,2 / 2,1 / 3,2", ["'e'", "rows 2, 4", "--event-value"]),
        (KM, "t,e / 1,dead / 2,alive", ["--event-value"]),
        (f"{KM} --event CNSR", "t,CNSR / 1,0 / 2,1", ["--event-value"]),
        (f"{KM} --event censored", "t,censored / 1,0 / 2,1", ["--event-value"]),
        (f"{KM} --event-value died", "t,e / 1,dead / 2,alive", ["'alive'", "'dead'"]),
        (KM, "Title /  / t,e / -1,1 / inf,1 / ,1 / 4,", ["row 4", "row 5", "row 6", "row 7"]),
        (f"{KM} --entry n", "t,e,n / 2,1,2 / 3,1,0", ["entry at or after", "row 2"]),
        (KM, "t,e / 2021-01-01,1", ["dates", "--start"]),
        (DATED, "s,e / 03/04/2020,05/06/2020", ["ambiguous", "--date-order"]),
        (KM, "t;e / 1.500;1", ["'1.500' in row 2", "--decimal"]),
        (f"{KM} --time os_dys", "os_days,e / 1,1", ["Did you mean 'os_days'"]),
        (f"{KM} --by '[/red]'", "t,e / 1,1", ["'[/red]'"]),
        ("km in.csv --start s --event e", "", ["needs --as-of"]),
        ("km in.csv --event e", "", ["Give --time"]),
        (f"{KM} --as-of 2021-01-01", "", ["--as-of needs --start"]),
        (f"{DATED} --entry n", "", ["--entry cannot go with --start"]),
        (f"{KM} --csv in.csv", "t,e / 1,1", ["destroy the input"]),
        (f"{KM} --csv absent/out.csv", "t,e / 1,1", ["no folder absent"]),
        (f"{KM} --csv .", "t,e / 1,1", ["Error: ."]),
        (f"{KM} --figure curve.doc", "t,e / 1,1", ["figure format"]),
        ("km absent.csv --time t --event e", "", ["no file absent.csv"]),
        ("audit in.csv", TRIAL, ["Give an analysis file"]),
        (f"{AUDIT} --time x", TRIAL, ["--time once per --event"]),
        ("audit in.toml --cluster c", "", ["--cluster cannot go with an analysis file"]),
        (AUDIT, TRIAL + "9,1,8,1,A,1", ["row 10", "paired", "--layout"]),
        (AUDIT, TRIAL + "9,1,9,1,A,1\n" * 3, ["--composite"]),
        (f"{AUDIT} --entry x", TRIAL, ["--entry-scheme"]),
        (DATED, CUSTOMERS + " / 2021-02-09,", ["is --as-of", "is --drop-unobserved"]),
        (AUDIT, TRIAL.replace("t1,e1,t2,e2", "t2,e2,t1,e1"), ["Error: A fit", "look swapped"]),
        (AUDIT, "t1,e1,t2,e2,c / 1,1,1,0,A / 2,0,2,1,B / 3,1,3,0,B", ["competing"]),
        (AUDIT, TRIAL.replace(",1,A", ",0,A").replace(",1,B", ",0,B"), ["'e2'", "no event"]),
        (AUDIT, TRIAL.replace("B", "A"), ["'c'", "one cluster"]),
        (AUDIT, TRIAL + "9,0,9,0,,1", ["refuse the table. Column 'c' has a missing", "row 10"]),
        (f"{AUDIT} --formula x", TRIAL + "9,0,9,0,A,", ["'x' has a missing value", "row 10"]),
        (f"{AUDIT} --formula x", TRIAL + "9,0,9,0,A,n/a / 9,0,9,0,A,.", ["missing", "rows 10, 11"]),
        (f"{AUDIT} --formula x", TRIAL + "9,0,9,0,A,<5", ["not a number", "'<5'"]),
        (f"{AUDIT} --formula 'x + I(2 * x)'", TRIAL, ["2 * x"]),
        (f"{AUDIT} --formula k", TRIAL.replace("\n", ",7\n").replace("x,7", "x,k"), ["'k'"]),
    ],
)
def test_refusals_name_the_cause(run, command, table, parts):
    status, text = run(command, table)
    assert status == 1
    assert [part for part in parts if part not in text] == [], text


def test_labels_stay_text(run):
    labels = ["<script>", "=1+1", "$a_b$", "[bold]x"]
    table = "t,e,g" + "".join(f" / 1,1,{label}" for label in labels)
    status, text = run(f"{KM} --by g --csv out.csv --figure out.svg", table)
    assert status == 0
    assert all(label in text for label in labels)
    assert "'=1+1" in Path("out.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "more", "line"),
    [
        ("", "", "A 4 1 1 1 1 0 0"),
        ("", "9,1,9,1,A,1", "A 5 2 1 1 1 1 0"),
        ("--composite", "9,1,9,1,A,1\n" * 3, "A 7 1 1 4 1"),
        ("--no-composite", "9,1,9,1,A,1\n" * 3, "A 7 4 1 1 1 3 0"),
        ("", "4,0,9,1,A,1", "A 5 1 1 2 1 0 0"),
        ("", "0,0,0,0,C,1", "C 1 0 0 0 1 0 1"),
        ("--layout paired", "9,1,8,1,A,1", "A 5 2 1 1 1 0 0"),
        ("--formula x", "9,0,9,0,A,1.10", "A 5 1 1 1 2 0 0"),
    ],
)
def test_audit_counts(run, options, more, line):
    status, text = run(f"{AUDIT} {options}", TRIAL + more)
    assert status == 0, text
    cluster, *expected = line.split()
    lines = {words[0]: words for words in map(str.split, text.splitlines()) if words}
    counts = dict(zip(lines["cluster"], lines[cluster], strict=True))
    # A count that all clusters share stands once, above the table.
    counts |= re.findall(r"(\w+) (\d+)[;.]", text.partition("In each line:")[2])
    names = ["subjects", "both", "first_only", "second_only", "neither", "same_time", "zero_times"]
    assert [counts[name] for name in names[: len(expected)]] == expected


def test_audit_of_decimal_commas_with_a_gap(run):
    table = (TRIAL + "9,0,9,0,A,n/a").replace(",", ";").replace(".", ",")
    assert run(f"{AUDIT} --formula x --csv out.csv", table)[0] == 1
    problems = pd.read_csv("out.csv")[["row", "column", "problem"]]
    assert problems.to_numpy().tolist() == [[10, "x", "a missing value"]]


def test_audit_of_dates(run):
    table = "s,down,left / 2021-01-01,2021-01-04,2021-01-12 / 2021-01-02,,2021-01-09"
    status, text = run("audit in.csv --start s --event down --event left --as-of 2021-02-01", table)
    assert status == 0
    assert "Events: down 1, left 2. Times are in days." in text


def test_audit_of_an_analysis_file(run):
    Path("in.toml").write_text(ANALYSIS)
    Path("other.csv").write_text(TRIAL + "-1,0,9,0,A,1")
    status, text = run("audit in.toml", TRIAL)
    assert (status, "8 subjects in 2 clusters" in text) == (0, True)
    status, text = run("audit in.toml --data other.csv")
    assert (status, "negative time in 1 row (row 10)" in text) == (1, True)

    lenient = ANALYSIS.partition("[models.main]")[2] + 'invalid = "drop"'
    Path("in.toml").write_text(f"{ANALYSIS}[models.lenient]{lenient}")
    status, text = run("audit in.toml --data other.csv --csv out.csv")
    assert (status, "1 row dropped" in text) == (1, True)
    assert pd.read_csv("out.csv")["model"].tolist() == ["main", "lenient"]

    Path("in.toml").write_text(ANALYSIS.replace("cluster", "clustre"))
    status, text = run("audit in.toml")
    assert (status, "Did you mean 'cluster'" in text) == (1, True)


def test_another_as_of_date(run):
    Path("in.toml").write_text(DATED_ANALYSIS)
    note = "censored: 2 in 'e', the latest on 2021-03-05."
    for command in ("audit in.toml", DATED, DATED.replace("km", "audit")):
        status, text = run(command, CUSTOMERS)
        assert (status, text.count(note)) == (0, 1), text
    status, text = run("audit in.toml --as-of 2021-03-05", CUSTOMERS)
    assert (status, "Events: churn 3." in text, "Note" in text) == (0, True, False)
    Path("in.toml").write_text(ANALYSIS)
    for command in ("audit in.toml", "run in.toml", "predict a.nc in.csv --analysis in.toml"):
        status, text = run(f"{command} --as-of 2021-03-05", TRIAL)
        assert (status, "has no dates" in text) == (1, True)
    assert "needs --analysis" in run("predict a.nc in.csv --as-of 2021-03-05")[1]


def test_run_takes_another_as_of_date(run, monkeypatch):
    seen = []

    def fit(model, table, **options):
        seen.append(table["churn_time"].tolist())
        raise KeyboardInterrupt

    monkeypatch.setattr("bayes_surv.workflow.runner.fit", fit)
    Path("in.toml").write_text(DATED_ANALYSIS + '[predictions]\nfile = "in.csv"\ntimes = 1')
    text = run("run in.toml --as-of 2021-03-01", CUSTOMERS)[1]
    assert text.count("1 in 'e', the latest on 2021-03-05") == 2  # the data, and the new rows
    with pytest.raises(KeyboardInterrupt):
        bs.run("in.toml", as_of=pd.Timestamp("2021-01-21"), progress=False)
    assert seen == [[10, 40, 59, 59], [10, 20, 20, 20]]


def test_predict_takes_another_as_of_date(run):
    model = bs.Model(bs.Endpoint("churn", "churn_time", "churn_event", baseline="exponential"))
    with_draws(model, pd.DataFrame({"churn_time": [3, 8], "churn_event": [1, 0]})).save("a.nc")
    Path("in.toml").write_text(DATED_ANALYSIS)
    command = "predict a.nc in.csv --analysis in.toml --landmark follow_up --window 9"
    assert (
        "1 in 'e', the latest on 2021-03-05" in run(f"{command} --as-of 2021-03-01", CUSTOMERS)[1]
    )
    assert pd.read_csv("predictions.csv")[["row", "landmark"]].to_numpy().tolist() == [
        [4, 59],
        [5, 59],
    ]


@pytest.mark.parametrize("command", ["audit", "run"])
@pytest.mark.parametrize(
    ("analysis", "table", "key", "place", "after"),
    [
        (ANALYSIS, TRIAL + "9,1,9,1,A,1\n" * 3, "composite", "endpoint's table", ('"e1"', ", ")),
        (DATED_ANALYSIS, CUSTOMERS + " / 2021-02-09,", "drop_unobserved", "[data.dates]", None),
        (DATED_ANALYSIS, "s,e / 03/04/2020,05/06/2020", "date_order", "[data.dates]", None),
    ],
)
def test_advice_works_in_an_analysis_file(run, command, analysis, table, key, place, after):
    Path("in.toml").write_text(analysis)
    status, text = run(f"{command} in.toml", table)
    assert status == 1
    assert re.search(f"Note: In an analysis file, `{key}` goes .*{re.escape(place)}", text), text
    assert set(re.findall(r"--[a-z-]+", text)) <= {"--as-of"}
    setting = re.search(f'{key} ?= ?["a-z]+', text, re.IGNORECASE)[0]
    anchor, joint = after or ("[data.dates]", "\n")
    Path("in.toml").write_text(analysis.replace(anchor, anchor + joint + setting))
    assert run("audit in.toml", table)[0] == 0


@pytest.mark.parametrize("command", ["audit in.toml", DATED.replace("km", "audit")])
def test_audit_writes_the_problems_of_dates(run, command):
    Path("in.toml").write_text(DATED_ANALYSIS)
    table = CUSTOMERS + " / 2021-01-09,2021-01-08 / soon,2021-01-08 / 2021-02-09,"
    status, text = run(f"{command} --csv out.csv", table)
    assert (status, "(row 8). Move `as_of`" in text, "is 2021-02-09" in text) == (1, True, True)
    assert pd.read_csv("out.csv")[["row", "column", "problem"]].to_numpy().tolist() == [
        [6, "e", "a date before the start"],
        [7, "s", "a value that is no full date"],
        [8, "s", "a start after the as-of date"],
    ]
    assert run(f"{command} --csv out.csv", "s,x / 2021-01-01,1")[0] == 1
    (problem,) = pd.read_csv("out.csv")["problem"]
    assert "no column 'e'" in problem


def test_notes_reach_the_user(run):
    status, text = run(KM, "id,t,e / a,1,1 / b,2,0 / Total,3,1")
    assert status == 0
    assert "Note: Left out row 4 as a summary" in text


def test_the_commands_load_neither_sampler_nor_plotting(tmp_path):
    (tmp_path / "in.csv").write_text(TRIAL)
    script = f"""
import sys
from bayes_surv.cli import app
for command in ("km in.csv --time t2 --event e2 --by c", "{AUDIT} --formula x"):
    app(command.split(), standalone_mode=False)
print({{"pymc", "pytensor", "arviz", "matplotlib"}} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.split()[-1] == b"set()", done.stderr


def test_km_with_events_before_observation_began(run, life_table):
    command = f"{DATED} --ended-by c --observed-from 2021-01-10"
    table = "s,e,c / 2021-01-01,2021-01-05, / 2021-01-01,2021-01-21, / 2021-01-01,,2021-01-26"
    status, text = run(command, table)
    assert status == 1
    assert "Column 'e' has an event before observation began in 1 row" in text
    assert "--drop-unobserved" in text
    curve = life_table(f"{command} --drop-unobserved", table)
    assert curve[["time", "survival"]].to_numpy().tolist() == [[20, 0.5], [25, 0.5]]


def test_audit_takes_several_event_values_for_one_endpoint(run):
    command = "audit in.csv --time t --event e --event-value a --event-value"
    assert [run(f"{command} {code}", "t,e / 1,a / 2,b / 3,c")[0] for code in "bz"] == [0, 1]


@pytest.mark.parametrize("command", ["", "demo", "run", "report", "predict", "km", "audit"])
def test_help_shows_no_value_beside_a_flag(run, command):
    status, text = run(f"{command} --help")
    assert status == 0
    assert "<bool>" not in text


@pytest.mark.parametrize(
    ("setting", "key"),
    [('layout = "competing"', "priors"), ('entry = "x"', "entry_scheme")],
)
def test_a_refused_model_says_where_its_options_go(run, setting, key):
    Path("in.toml").write_text(f"{ANALYSIS}{setting}\n")
    assert f"In an analysis file, `{key}` goes under [models" in run("audit in.toml", TRIAL)[1]


def test_a_column_named_like_an_option_brings_no_advice(run):
    assert "--sheet" not in run("km in.csv --time sheet=1 --event e")[1]
