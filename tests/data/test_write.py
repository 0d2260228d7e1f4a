import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.tables.write import write_table

TABLE = pd.DataFrame({"id": [7, "=1+1", 'a\tb,"c"\n김'], "mean": [0.1, np.nan, 1 / 3]}, [4, 4, 2])


@pytest.mark.parametrize(
    ("name", "read", "formula"),
    [
        ("t.csv", pd.read_csv, "'=1+1"),
        ("t.2025", pd.read_csv, "'=1+1"),
        ("t.TSV", pd.read_table, "'=1+1"),
        ("t.parquet", pd.read_parquet, "=1+1"),
        ("t.feather", pd.read_feather, "=1+1"),
    ],
)
def test_the_name_decides_the_format(tmp_path, name, read, formula):
    write_table(TABLE, tmp_path / name)
    found = read(tmp_path / name)
    assert list(found) == ["id", "mean"]
    assert found["id"].tolist() == ["7", formula, TABLE["id"].iloc[2]]
    np.testing.assert_allclose(found["mean"], TABLE["mean"])
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["t.xlsx", "t.csv.gz", "t.JSON", "t.dta"])
def test_other_formats_are_refused(tmp_path, name):
    with pytest.raises(bs.ModelError, match=r"End the name in \.csv"):
        write_table(TABLE, tmp_path / name)
    assert not list(tmp_path.iterdir())
