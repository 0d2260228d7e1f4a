"""A result that is a DataFrame writes pandas' CSV, in which text stays text."""

import pandas as pd

from bayes_surv.core.table_result import TableResult


def result(table):
    return TableResult.of(table, "Title", [], print)


def test_no_label_or_cell_starts_a_formula():
    index = pd.MultiIndex.from_tuples([("=cmd", 1), ("-2", 2)], names=["@who", "n"])
    table = result(pd.DataFrame({"+a": ["=1+1", "b"], "mean": [-0.5, 2.0]}, index))
    assert table.to_csv().split() == ["'@who,n,'+a,mean", "'=cmd,1,'=1+1,-0.5", "-2,2,b,2.0"]
    assert table.to_csv(columns=["+a"], index=False).split() == ["'+a", "'=1+1", "b"]
    assert table.index[0] == ("=cmd", 1)


def test_ordinary_tables_are_written_as_pandas_writes_them(tmp_path):
    plain = pd.DataFrame({"mean": [0.123, None]}, pd.Index(["age", "arm"], name="parameter"))
    options = {"sep": ";", "float_format": "%.1f", "na_rep": "NA"}
    result(plain).to_csv(tmp_path / "a.csv", **options)
    assert (tmp_path / "a.csv").read_bytes() == plain.to_csv(**options).encode()


def test_whole_numbers_beside_a_blank_stay_whole():
    table = result(pd.DataFrame({"row": pd.Series([None, 2**53 + 1], dtype=object), "n": 1}))
    assert table.to_csv(index=False).split() == ["row,n", ",1", f"{2**53 + 1},1"]
