"""What a terminal and a notebook show of a fit and of its results."""

import re

import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup

import bayes_surv as bs
from bayes_surv.core.result import trimmed
from tests.support import model, trial, with_draws

LONG = "<b>a drug whose name goes on for longer than half of a line in any terminal</b>"


@pytest.fixture(scope="module")
def fit():
    table = trial(3, 20)
    table["arm"] = np.where(table["arm"], LONG, "0 mg")
    values = {"beta_relapse": np.log(0.25), "beta_death": np.log(2), "tau": 0.5, "eta": 0.125}
    return with_draws(model(formula="arm", dependence="1", alpha=1), table, 20, **values)


def test_a_fit_prints_its_effects_by_endpoint_and_then_its_dependence_and_frailty(fit):
    text = repr(fit)
    assert max(map(len, text.splitlines())) <= 100
    in_order = [
        "Effects on relapse (cause-specific) Hazard ratio 95% interval P(below 1)",
        "Effects on relapse (net)",
        "0.25 over 99%",
        "Effects on death",
        "2 under 1%",
        "Dependence Mean",
        "tau: Kendall's tau 0.5",
        "Frailty Mean",
        "eta: frailty variance 0.125",
        "(fixed) 1",
    ]
    for shown in (" ".join(text.split()), Markup(fit._repr_html_()).striptags()):
        assert sorted(in_order, key=shown.index) == in_order
        assert "NaN" not in shown and "any terminal</b>" in shown


def test_a_fit_without_covariates_prints_no_table():
    text = repr(with_draws(bs.Model(bs.Endpoint("death", "death_time", "death")), trial(2, 20)))
    assert not re.findall("Effects|Dependence|Frailty|ratio", text, re.IGNORECASE)


def test_blank_and_constant_columns_and_repeated_notes_are_not_printed():
    table = pd.DataFrame({"row": [1, 2], "time": 2.5, "flag": "", "gap": np.nan, "mean": [3, None]})
    _, notes, shown = trimmed("", ["A note.", "A note."], table)
    assert (notes, list(shown)) == (["A note.", "In each line: time 2.5."], ["row", "mean"])
    _, notes, shown = trimmed("", [], table.head(1))
    assert (notes, list(shown)) == ([], ["row", "time", "mean"])


def test_a_check_that_does_not_apply_is_not_printed():
    fit = with_draws(bs.Model(model().endpoints[1]), trial(2, 20), 20)
    check = fit.check(replicates=200, progress=False)
    assert "not applicable" in set(check.table["verdict"])
    assert "not applicable" not in repr(check) + check._repr_html_()
