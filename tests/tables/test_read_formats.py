"""Workbooks, Parquet, and the files of statistical packages."""

import datetime as dt
import sys
import zipfile

import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata
from openpyxl.utils.datetime import MAC_EPOCH
from rdata.conversion import convert_python_to_r_data, convert_python_to_r_object

import bayes_surv as bs
from bayes_surv.tables.date_formats import counts_from_1904
from bayes_surv.tables.notes import DataWarning

VALUES = {"site": ["01", "001", "NA"], "days": [0.0, 1.234, 30.0], "died": [1.0, 0.0, 1.0]}
ROWS = [list(VALUES), *zip(*VALUES.values(), strict=True)]


def workbook(path, merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


WRITERS = {
    "parquet": pd.DataFrame.to_parquet,
    "feather": pd.DataFrame.to_feather,
    "xpt": pyreadstat.write_xport,
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "zsav": lambda table, path: pyreadstat.write_sav(table, path, compress=True),
    "rds": lambda table, path: rdata.write_rds(path, table.astype({"site": object})),
    "RData": lambda table, path: rdata.write_rda(path, {"t": table.astype({"site": object})}),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_typed_formats(tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    WRITERS[suffix](pd.DataFrame(VALUES), str(path))
    table = bs.read_table(path)
    assert table.to_dict("list") == VALUES
    assert table.index.tolist() == [1, 2, 3]


@pytest.mark.parametrize("suffix", [*WRITERS, "xlsx", "xls", "xlsb", "ods", "por", "sas7bdat"])
def test_a_damaged_file_is_a_data_error(tmp_path, suffix):
    (tmp_path / f"table.{suffix}").write_text("site,days\nLyon,1\n")
    with pytest.raises(bs.DataError, match="may be damaged"):
        bs.read_table(tmp_path / f"table.{suffix}")


@pytest.mark.parametrize(
    ("suffix", "module", "extra"),
    [("xlsx", "python_calamine", "excel"), ("sav", "pyreadstat", "stats"), ("rda", "rdata", "r")],
)
def test_a_missing_extra_says_how_to_install_it(tmp_path, monkeypatch, suffix, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / f"table.{suffix}").write_text("?")
    with pytest.raises(bs.DataError, match=rf"pip install .bayes-surv\[{extra}\]"):
        bs.read_table(tmp_path / f"table.{suffix}")


@pytest.mark.parametrize("encoding", [None, "cp1252"])
def test_a_portable_file_has_its_names_in_capitals(tmp_path, encoding):
    pyreadstat.write_por(pd.DataFrame(VALUES), str(tmp_path / "table.por"))
    table = bs.read_table(tmp_path / "table.por", columns=["site", "days"], encoding=encoding)
    assert list(table) == ["site", "days", "DIED"]
    assert table.rename(columns=str.lower).to_dict("list") == VALUES


def test_a_named_parquet_index_becomes_a_column(tmp_path):
    pd.DataFrame(VALUES).set_index("site").to_parquet(tmp_path / "table.parquet")
    assert bs.read_table(tmp_path / "table.parquet").to_dict("list") == VALUES


def test_value_labels(tmp_path):
    codes = pd.DataFrame({"arm": [2, 1, 2], "age": [50, 999, 61]})
    labels = {"arm": {1: "placebo", 2: "drug"}, "age": {999: "unknown"}}
    pyreadstat.write_sav(codes, str(tmp_path / "table.sav"), variable_value_labels=labels)
    table = bs.read_table(tmp_path / "table.sav")
    assert table["arm"].cat.categories.tolist() == ["placebo", "drug"]
    assert table["age"].tolist() == ["50", "unknown", "61"]
    assert bs.read_table(tmp_path / "table.sav", value_labels=False)["arm"].tolist() == [2, 1, 2]


def test_r_dates_are_dates(tmp_path):
    content = convert_python_to_r_data(pd.DataFrame({"start": [18_628.0]}), file_type="rds")
    start = content.object.value[0]
    as_class = convert_python_to_r_object(pd.Categorical(["a"])).attributes
    while as_class.tag.value.value != b"class":
        as_class = as_class.value[1]
    as_class.value = (convert_python_to_r_object("Date"), as_class.value[1])
    start.attributes, start.info.attributes, start.info.object = as_class, True, True
    rdata.unparser.unparse_file(tmp_path / "table.rds", content, file_type="rds")
    assert bs.read_table(tmp_path / "table.rds")["start"].tolist() == [pd.Timestamp("2021-01-01")]


def test_the_table_is_found_in_a_workbook(tmp_path):
    placed = [["Title"], [], *([None, *row] for row in ROWS)]
    table = bs.read_table(workbook(tmp_path, notes=[["About this file"]], data=placed))
    assert table.to_dict("list") == VALUES
    assert table.index.tolist() == [4, 5, 6]


def test_several_tables_need_a_choice(tmp_path):
    path = workbook(tmp_path, costs=[["item", "cost"], ["a", 1], ["b", 2]], data=ROWS)
    with pytest.raises(bs.DataError, match="any of the sheets 'costs', 'data'"):
        bs.read_table(path)
    for options in ({"columns": ["days"]}, {"sheet": "Data"}, {"sheet": 2}):
        assert bs.read_table(path, **options).to_dict("list") == VALUES
    with pytest.raises(bs.DataError, match="Did you mean 'data'"):
        bs.read_table(path, sheet="dta")


def test_workbook_cells(tmp_path):
    rows = [
        ["site", "start", "span", "stored", "typed", "broken"],
        ["Lyon", dt.date(2021, 3, 4), dt.timedelta(hours=36), 1.234, "1.234", "#DIV/0!"],
        [None, None, dt.timedelta(days=2), "2,5", "2,5", 1],
    ]
    table = bs.read_table(workbook(tmp_path, merge="A2:A3", data=rows))
    assert table["site"].tolist() == ["Lyon", "Lyon"]
    assert table["start"].tolist() == [pd.Timestamp("2021-03-04"), pd.NaT]
    assert table["span"].tolist() == [pd.Timedelta(hours=36), pd.Timedelta(days=2)]
    assert table["stored"].tolist() == [1.234, 2.5]
    assert table["typed"].tolist() == [1234, 2.5]
    assert table["broken"].tolist() == ["#DIV/0!", "1"]


# 1 March 2021 is 61 years, 16 leap days, January and February after 1 January 1960.
DAYS = 61 * 365 + 16 + 31 + 28
SPSS_SECONDS = (dt.date(2021, 3, 1) - dt.date(1582, 10, 14)).days * 86_400


def formatted(path, suffix, count, formats):
    """Save `count` and a blank under each format, and read them back."""
    table = pd.DataFrame({f"v{i}": [float(count), None] for i in range(len(formats))})
    file = str(path / f"table.{suffix}")
    WRITERS[suffix](table, file, variable_format=dict(zip(table, formats, strict=True)))
    return bs.read_table(file)


@pytest.mark.parametrize(
    ("suffix", "count", "formats"),
    [
        ("dta", DAYS, "%td %d %tdnn/dd/CCYY %-tdDD_Mon %dCY-N-D"),
        ("dta", DAYS * 86_400_000, "%tc %tcCCYY-NN-DD_HH:MM:SS"),
        ("dta", DAYS * 86_400_000 + 27_000, "%tC %tCCCYY-NN-DD"),
        ("dta", 61 * 12 + 2, "%tm %tmCCYY-NN"),
        ("xpt", DAYS, "DATE9. WORDDATE18. MONYY7. YYMMDDN8. NLDATE20. E8601DA10. YYQ6. JULIAN7."),
        ("xpt", DAYS * 86_400, "DATETIME22.3 NLDATM30. E8601DZ25. DTDATE9. E8601DN10."),
        ("sav", SPSS_SECONDS, "DATE11 ADATE10 EDATE10 SDATE10 DATETIME20 MOYR8 QYR8 WKYR10"),
    ],
)
def test_every_date_format_is_a_date(tmp_path, suffix, count, formats):
    for column in formatted(tmp_path, suffix, count, formats.split()).to_dict("list").values():
        assert column == [pd.Timestamp("2021-03-01"), pd.NaT]


@pytest.mark.parametrize(
    ("suffix", "shown_as", "count", "value"),
    [
        ("dta", "%tw", 61 * 52 + 2, pd.Timestamp("2021-01-15")),
        ("dta", "%tq", -1, pd.Timestamp("1959-10-01")),
        ("dta", "%th", 3, pd.Timestamp("1961-07-01")),
        # The first leap second ended day 4,564. A day count of 4,565 is 1 July 1972.
        ("dta", "%tC", 4565 * 86_400_000 - 1000, pd.Timestamp("1972-06-30 23:59:59")),
        ("dta", "%tC", 4565 * 86_400_000, pd.Timestamp("1972-06-30 23:59:59")),
        ("dta", "%tC", 4565 * 86_400_000 + 1000, pd.Timestamp("1972-07-01")),
        ("dta", "%ty", 2021, 2021),
        ("dta", "%9.0g", DAYS, DAYS),
        ("xpt", "DAYGRP.", 3, 3),
        ("xpt", "DATE9.", 2_936_549, pd.Timestamp("9999-12-31")),
        ("xpt", "TIME8.", 36 * 3600, pd.Timedelta(hours=36)),
        ("sav", "DTIME11", 36 * 3600, pd.Timedelta(hours=36)),
        ("sav", "MONTH9", 3, 3),
    ],
)
def test_periods_durations_and_plain_numbers(tmp_path, suffix, shown_as, count, value):
    assert formatted(tmp_path, suffix, count, [shown_as]).loc[1, "v0"] == value


def test_a_count_too_large_for_its_format(tmp_path):
    with pytest.warns(DataWarning, match="'v0' is too large for the format %td"):
        assert formatted(tmp_path, "dta", 1.9e12, ["%td"]).loc[1, "v0"] == 1.9e12


@pytest.mark.parametrize(("suffix", "per_day"), [("xpt", 86_400), ("dta", 86_400_000)])
def test_a_count_from_1960_is_never_unix_time(tmp_path, suffix, per_day):
    path = str(tmp_path / f"table.{suffix}")
    WRITERS[suffix](pd.DataFrame({"start": ["2021-01-01"], "died": [float(DAYS * per_day)]}), path)
    with pytest.raises(bs.DataError, match="give the column its date format"):
        bs.from_dates(bs.read_table(path), start="start", events={"d": "died"}, as_of="2040-01-01")


def test_a_transport_file_in_a_windows_encoding(tmp_path):
    path = tmp_path / "table.xpt"
    pyreadstat.write_xport(pd.DataFrame({"DX": ["Crohn#s"] * 5}), str(path))
    path.write_bytes(path.read_bytes().replace(b"Crohn#s", b"Crohn\x92s"))
    with pytest.raises(bs.DataError, match=r'not UTF-8.*encoding="cp1252"'):
        bs.read_table(path)
    table = bs.read_table(path, encoding="cp1252")
    assert table.attrs["notes"] == ["The file was read as cp1252 text, which gives 'Crohn’s'."]


def test_old_stata_files_do_not_state_their_encoding(tmp_path):
    table = pd.DataFrame({"site": ["Zürich"] * 5})
    table.to_stata(tmp_path / "new.dta", version=118)
    assert "notes" not in bs.read_table(tmp_path / "new.dta").attrs
    for version in (114, 117):
        table.to_stata(tmp_path / "old.dta", version=version)
        with pytest.warns(DataWarning, match="cp1252 text, which gives 'Zürich'"):
            bs.read_table(tmp_path / "old.dta")


@pytest.mark.parametrize(("epoch", "count"), [(None, 44_311), (MAC_EPOCH, 44_311 - 1_462)])
def test_day_counts_follow_the_date_system_of_their_workbook(tmp_path, epoch, count):
    book = openpyxl.Workbook()
    book.epoch = epoch or book.epoch
    for row in (
        ["start", "died"],
        [dt.date(2021, 4, 1), count],
        [count - 10, dt.date(2021, 4, 30)],
    ):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    table = bs.read_table(tmp_path / "book.xlsx")
    with pytest.warns(DataWarning, match="day counts.*giving dates in April 2021"):
        timed = bs.from_dates(table, start="start", events={"d": "died"}, as_of="2021-12-31")
    assert timed["d_time"].tolist() == [24, 15]


@pytest.mark.parametrize(
    ("part", "usual", "mac"),
    [
        ("xl/workbook.xml", b'<workbookPr date1904="false"/>', b'<workbookPr date1904="true"/>'),
        ("xl/workbook.bin", b"\x99\x01\x0c\x20\x00\x01\x00", b"\x99\x01\x0c\x21\x00\x01\x00"),
        ("content.xml", b"<table:table/>", b'<table:null-date table:date-value="1904-01-01"/>'),
    ],
)
def test_each_kind_of_workbook_states_its_date_system(tmp_path, part, usual, mac):
    for content in (usual, mac):
        with zipfile.ZipFile(tmp_path / "book", "w") as archive:
            archive.writestr(part, content)
        assert counts_from_1904(tmp_path / "book") == (content is mac)
