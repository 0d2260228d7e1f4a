"""Workbooks, Parquet, and the files of statistical packages."""

import datetime as dt
import sys

import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata
from rdata.conversion import convert_python_to_r_data, convert_python_to_r_object

import bayes_surv as bs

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
