"""The command `km` with `--time-lower`."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayes_surv.cli import main

# Left-censored, in an interval, exact twice, and censored with a lower end that does not count.
VISITS = "last,time,event,arm,share\n0,2,1,a,1\n1,2,1,b,1\n3,3,1,a,1\n4,4,1,b,1\n1,5,0,a,0.5\n"
COMMAND = "km in.csv --time time --time-lower last --event event"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(VISITS)

    def run(command):
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        return status or 0, " ".join("".join(capsys.readouterr()).split())

    return run


def test_the_table_and_the_figure(run, tmp_path):
    status, text = run(f"{COMMAND} --csv out.csv --figure out.svg")
    assert status == 0 and "Turnbull estimate: 5 subjects, 4 events" in text
    table = pd.read_csv("out.csv")[["left", "right", "survival"]]
    assert_allclose(table, [[1, 2, 0.6], [3, 3, 0.4], [4, 4, 0.2]])
    assert "<svg" in (tmp_path / "out.svg").read_text()


def test_groups_get_medians_and_no_test(run):
    status, text = run(f"{COMMAND} --by arm")
    assert status == 0 and "Medians by arm" in text and "There is no log-rank test" in text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{COMMAND} --weights share", "a fractional weight"),
        ("km in.csv --time share --time-lower time --event event", "after the upper end"),
        ("km in.csv --start time --time-lower last --event event", "cannot go with --start"),
    ],
)
def test_what_has_no_meaning_is_refused(run, command, message):
    status, text = run(command)
    assert status == 1 and message in text
