"""A time equals its copy in single precision."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.core.times import merge_near_ties


@given(st.lists(st.floats(1e-3, 1e6), min_size=1, max_size=10))
def test_a_copy_is_tied(times):
    double = np.array(times)
    np.testing.assert_equal(*merge_near_ties(double, double.astype(np.float32).astype(float)))


def test_doubles_that_are_as_close_stay_apart():
    (merged,) = merge_near_ties(np.array([1.1, 1.1 + 3e-8]))
    assert merged[0] < merged[1]


@pytest.mark.parametrize("suffix", ["dta", "parquet"])
def test_a_copy_in_a_file_is_not_later(tmp_path, suffix):
    months = np.arange(31, 400, 10) / 30.4375
    table = pd.DataFrame({"pfs": months.astype(np.float32), "prog": 0, "os": months, "died": 1})
    table.loc[0, ["pfs", "prog"]] = 0.5, 1
    (table.to_stata if suffix == "dta" else table.to_parquet)(tmp_path / f"table.{suffix}")
    model = bs.Model(bs.Endpoint("first", "pfs", "prog"), bs.Endpoint("death", "os", "died"))
    assert bs.audit(model, table).passed
    assert bs.audit(model, bs.read_table(tmp_path / f"table.{suffix}")).passed
