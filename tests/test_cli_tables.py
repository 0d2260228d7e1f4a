"""`km` and `audit` on awkward tables, following the advice that they print."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.cli import main
from bayes_surv.tables.notes import with_notes

ADTTE = "USUBJID,PARAMCD,AVAL,CNSR / a,OS,9,0 / a,PFS,1,0 / b,OS,7,0 / b,PFS,2,0 / c,OS,8,1"
COMMANDS = pytest.mark.parametrize("command", ["km", "audit"])


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, options, table):
        Path("in.csv").write_text(table.replace(" / ", "\n"), encoding="utf-8")
        with pytest.raises(SystemExit) as stop:
            main([command, "in.csv", *shlex.split(options)])
        return stop.value.code, "".join(capsys.readouterr())

    return run


@COMMANDS
def test_the_advice_chooses_one_endpoint(run, command):
    options = "--time AVAL --event CNSR --event-value 0"
    status, text = run(command, options, ADTTE)
    assert status == 1
    status, text = run(command, f"{options} {re.search(r'--where [^)]+', text)[0]}", ADTTE)
    assert status == 0
    assert "3 subjects" in text
    assert text.count("Kept 3 of 5 rows") == 1


@pytest.mark.parametrize(("where", "cause"), [("PARAMCD=OSS", "'OS'?"), ("OS", "COLUMN=VALUE")])
def test_a_choice_that_cannot_work(run, where, cause):
    status, text = run("km", f"--time AVAL --event CNSR --where {where}", ADTTE)
    assert status == 1
    assert cause in text


@COMMANDS
def test_copied_rows_are_refused(run, command):
    status, text = run(command, "--time t --event e", "id,t,e / 1,3,1 / 2,4,0 / 1,3,1 / 2,4,0")
    assert status == 1
    assert "'id' has an identifier that repeats" in text


@COMMANDS
@pytest.mark.parametrize(
    ("table", "advice", "more", "subjects"),
    [
        ("t,e / 1,dead / 2,alive / 3,lost", "--censored-value", "alive --censored-value lost", 3),
        ("t,e,u / 1,dead, / ,alive,2 / ,alive,3", "--censored-time", "u", 3),
    ],
)
def test_the_options_that_mend_a_refusal(run, command, table, advice, more, subjects):
    options = "--time t --event e --event-value dead"
    status, text = run(command, options, table)
    assert status == 1
    assert advice in text
    status, text = run(command, f"{options} {advice} {more}", table)
    assert status == 0
    assert f"{subjects} subjects" in text


@COMMANDS
def test_invalid_rows_are_dropped_and_counted(run, command):
    status, text = run(command, "--time t --event e --invalid drop", "t,e / 1,1 / ,1 / 2,0")
    assert status == 0
    assert "2 subjects" in text
    assert "dropped as invalid" in text.lower()


@pytest.mark.parametrize(("command", "more"), [("km", "--by g"), ("audit", "")])
def test_notes_and_doubts_are_printed_once(run, monkeypatch, command, more):
    read_table = bs.read_table

    def noting(*arguments, **options):
        table = with_notes(read_table(*arguments, **options), ["A warned note."])
        table.attrs["notes"].append("A quiet note.")
        table.attrs["doubts"] = ["A doubt."]
        return table

    monkeypatch.setattr(bs, "read_table", noting)
    monkeypatch.setattr("bayes_surv.workflow.loading.read_table", noting)
    _, text = run(command, f"--time t --event e {more}", "t,e,g / 1,1,a / 2,1,b / 3,0,a")
    assert [text.count(own) for own in ("A warned note.", "A quiet note.", "A doubt.")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("command", "files"), [("km --figure a.svg", {"a.csv", "a.svg"}), ("audit", {"a.csv"})]
)
def test_files_are_written_though_nobody_reads_the_output(tmp_path, command, files):
    (tmp_path / "in.csv").write_text("t,e,g\n1,1,a\n2,0,a\n3,1,b\n")
    reading, writing = os.pipe()
    os.close(reading)
    code = "from bayes_surv.cli import main; main()"
    arguments = f"{command} in.csv --time t --event e --where g=a --csv a.csv".split()
    subprocess.run(
        [sys.executable, "-c", code, *arguments],
        cwd=tmp_path,
        stdout=writing,
        stderr=writing,
        check=False,
    )
    os.close(writing)
    assert {path.name for path in tmp_path.glob("a.*")} == files


@COMMANDS
def test_a_table_is_written_in_the_format_of_its_name(run, command):
    options = "--time t --event e --invalid drop --csv"
    table = "t,e / 1,1 / ,1 / 2,0"
    for name in ("a.csv", "a.parquet"):
        assert run(command, f"{options} {name}", table)[0] == 0
    assert pd.read_parquet("a.parquet").shape == pd.read_csv("a.csv").shape
    assert run(command, f"{options} a.xlsx", table)[0] == 1
    assert not Path("a.xlsx").exists()


@COMMANDS
@pytest.mark.parametrize(
    ("table", "flag"),
    [
        ("t;e / 1.234;1 / 2.345;0", "`decimal` is --decimal"),
        ("t;e;x / 1;1;1.234 / 2;0;2.345", "`decimal` is --decimal"),
        ("t,e / 1,1 / 2,2", "`event_value` is --event-value"),
        ("t,e / 2021-01-01,1 / 2021-01-02,0", "`bs.from_dates` is --start"),
    ],
)
def test_errors_and_notes_name_their_flags(run, command, table, flag):
    assert flag in run(command, "--time t --event e", table)[1]
