import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bayes_surv as bs
from bayes_surv.tables.notes import DataWarning

NAMES = {"subject": "id", "endpoint": "etype", "time": "time", "event": "status"}


@pytest.fixture
def long():
    return pd.DataFrame(
        {
            "id": [7, 3, 7, 3],
            "rx": pd.Categorical(["Lev", None, "Lev", "Obs"], ["Obs", "Lev"]),
            "etype": [2, 1, 1, 2],
            "time": [90, 20, 30, 20],
            "status": [1, 0, 1, 0],
            "source": ["registry", "scan", "scan", "call"],
        },
        index=[2, 3, 4, 5],
    )


@pytest.fixture
def adtte():
    return pd.DataFrame(
        {
            "USUBJID": ["01", "01", "001", "001", "1", "1"],
            "PARAMCD": ["OS", "PFS "] * 3,
            "AVAL": [9, 4, 8, 5, 7, 6],
            "CNSR": [0, 0, 1, 0, 2, 1],
            "AVALU": "DAYS",
        }
    )


def test_rows_are_joined_by_subject(long):
    wide = bs.from_long(long, **NAMES, endpoints={"relapse": 1, "death": 2})
    assert wide.to_dict("list") == {
        "id": [7, 3],
        "rx": ["Lev", "Obs"],
        "relapse_source": ["scan", "scan"],
        "death_source": ["registry", "call"],
        "relapse_time": [30, 20],
        "relapse_event": [1, 0],
        "death_time": [90, 20],
        "death_event": [1, 0],
    }
    assert wide.index.tolist() == [2, 3]
    assert wide["rx"].cat.categories.tolist() == ["Obs", "Lev"]


def test_a_missing_endpoint_row_is_not_taken_for_censoring(long):
    with pytest.warns(DataWarning, match="No row for '2' goes with row 3"):
        wide = bs.from_long(long.drop(5), **NAMES)
    np.testing.assert_equal(wide[["2_time", "2_event"]].to_numpy(), [[90, 1], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"etype": [2, 1, 2, 2]}, r"several rows for one endpoint in 2 rows \(rows 2, 4\)"),
        ({"time": [90, 20, -1, 20]}, r"negative time in 1 row \(row 4\)"),
        ({"status": [2, 1, 2, 1]}, "event_value"),
        ({"id": [7, 3, None, 3]}, r"'id' has a missing value"),
        ({"etype": [1, 1, 1, 1]}, "no value '2'"),
    ],
)
def test_refusals_name_the_long_rows(long, change, message):
    with pytest.raises(bs.DataError, match=message):
        bs.from_long(long.assign(**change), **NAMES, endpoints=[1, 2])


def test_timedeltas_become_days(long):
    wide = bs.from_long(long.assign(time=pd.to_timedelta(long["time"], "W")), **NAMES)
    assert (wide["2_time"].tolist(), wide.attrs["time_unit"]) == ([630, 140], "days")


def test_adtte(adtte):
    wide = bs.from_adtte(pa.table(adtte))
    assert wide["USUBJID"].tolist() == ["01", "001", "1"]
    assert wide["OS_event"].tolist() == [1, 0, 0]
    assert wide["PFS_time"].tolist() == [4, 5, 6]
    assert wide.attrs["time_unit"] == "days"


def test_adtte_parameters_must_share_a_unit(adtte):
    adtte["AVALU"] = ["Months", "Days"] * 3
    with pytest.raises(bs.DataError, match="several units"):
        bs.from_adtte(adtte)
    wide = bs.from_adtte(adtte.rename(columns=str.lower), {"death": "os"})
    assert (wide["death_time"].tolist(), wide.attrs["time_unit"]) == ([9, 8, 7], "months")


def test_endpoints_may_be_an_array_or_one_number(long):
    assert bs.from_long(long, **NAMES, endpoints=np.array([1, 2]))["1_time"].tolist() == [30, 20]
    assert bs.from_long(long, **NAMES, endpoints=2)["2_time"].tolist() == [90, 20]


def test_a_subject_with_only_other_endpoints_is_counted(long):
    long["etype"] = [2, 3, 1, 4]
    with pytest.warns(DataWarning, match="Left out 1 with only other endpoints: row 3"):
        assert bs.from_long(long, **NAMES, endpoints=[1, 2])["id"].tolist() == [7]


@pytest.mark.parametrize("code", [-1, 0.5, "Y"])
def test_adtte_refuses_other_censoring_codes(code):
    table = pd.DataFrame(
        {"USUBJID": [1, 2, 1], "PARAMCD": ["OS", "OS", "PFS"], "AVAL": 9, "CNSR": [0, 2, code]}
    )
    with pytest.raises(bs.DataError, match=r"'CNSR'.*row 2"):
        bs.from_adtte(table)
    assert bs.from_adtte(table[:2])["OS_event"].tolist() == [1, 0]


def test_notes_and_doubts_are_handed_on():
    table = pd.DataFrame({"USUBJID": [1], "PARAMCD": "OS", "AVAL": 9, "CNSR": 0})
    table.attrs = {"notes": ["A note."], "doubts": ["A doubt."]}
    assert bs.from_adtte(table).attrs == table.attrs


def test_censored_value_places_the_other_codes():
    table = pd.DataFrame({"id": [1, 2, 3], "kind": "os", "t": 5, "e": ["dead", "alive", "lost"]})
    columns = {"subject": "id", "endpoint": "kind", "time": "t", "event": "e"}
    with pytest.raises(bs.DataError, match="censored_value"):
        bs.from_long(table, **columns, event_value="dead")
    wide = bs.from_long(table, **columns, event_value="dead", censored_value=["alive", "lost"])
    assert wide["os_event"].tolist() == [1, 0, 0]
