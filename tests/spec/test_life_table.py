"""Life tables, as statistics offices publish them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_surv as bs
from bayes_surv.data.life import Life
from bayes_surv.workflow.analysis_file import read_analysis
from tests.support import with_draws

AGES = np.arange(0, 110, 5)
GOMPERTZ = pd.DataFrame({"age": AGES, "hazard_per_year": 5e-5 * np.exp(0.09 * AGES)})
SPACED = """\
Erewhon, Life tables (period 1x1), Total\tLast modified: 02 Feb 2020;  Protocol: v6 (2017)

  Year      Age       mx       qx    ax
  2019      108   0.5000   0.4000  0.50
  2019      109   0.6000   0.4615  0.50
  2019     110+   0.7000   1.0000  1.43
"""


def life(age, options=(), **columns):
    return bs.LifeTable(pd.DataFrame({"age": age, **columns}), **dict(options))


@pytest.mark.parametrize("separator", [None, "space"])
def test_a_table_that_spaces_separate_under_a_title(tmp_path, separator):
    (tmp_path / "life.txt").write_text(SPACED)
    table = bs.read_table(tmp_path / "life.txt", separator=separator)
    assert table.columns.tolist() == ["Year", "Age", "mx", "qx", "ax"]
    assert table.index.tolist() == [4, 5, 6]
    read = bs.LifeTable(table, by="year")
    assert (read.years, read.ages, read.hazards) == ((2019,), (108, 109, 110), (0.5, 0.6, 0.7))


def test_rates_and_probabilities_by_any_name():
    rates = [0.1, 0.2, 0.3]
    dying = 1 - np.exp(-np.array(rates))
    for read in (
        life([80, 81, 82], mx=rates, qx=[0.0] * 3),
        life([80, 81, 82], qx=dying),
        life([80, 81, 82], {"hazard": "rate"}, rate=rates, mx=[1.0] * 3),
        life([80, 81, 82], {"probability": "dying"}, dying=dying, mx=[1.0] * 3),
    ):
        assert_allclose(read.hazards, rates)


def test_an_abridged_table_has_the_probabilities_of_whole_bands():
    bands = ["Under 1", "1-4", "5–9 years", "10 to 14", "15 and over"]
    read = life(bands, nqx=[*(1 - np.exp([-0.01, -0.004, -0.0025, -0.01])), 1])
    assert read.ages == (0, 1, 5, 10, 15)
    assert_allclose(read.hazards, [0.01, 0.001, 0.0005, 0.002, 0.002])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: life([60, 65], qx=[0.01, 0.02]), "for one year or for its whole band"),
        (lambda: life([60, 61], qx=[0.99, 0.98]), "those of survival"),
        (lambda: life([60, 61], qx=[9.2, 10.0]), "per 1,000"),
        (lambda: life([60, 61, 62, 63, 64], qx=[0.1, 0.1, 0.1, 1, 1]), "1 before its last age"),
        (lambda: life([60], {"hazard": "a", "probability": "b"}, a=0.1, b=0.1), "not both"),
        (lambda: life(["-1"], mx=0.1), "outside 0 to 120"),
    ],
)
def test_what_could_be_misread_is_refused(make, message):
    with pytest.raises((bs.DataError, bs.ModelError), match=message):
        make()


@pytest.mark.parametrize("periods_a_year", [12, 52, 365.25])
def test_rates_for_less_than_a_year_are_refused_unless_a_fit_has_them(periods_a_year):
    table = GOMPERTZ.assign(hazard_per_year=GOMPERTZ["hazard_per_year"] / periods_a_year)
    with pytest.raises(bs.DataError, match="No population lives as long"):
        bs.LifeTable(table)
    saved = {"table": table.to_dict("list"), "age": "age", "by": []}
    assert bs.LifeTable.of(saved).to_dict() == saved


@pytest.mark.parametrize("years", [[2000, 2005], ["2000-2004", "2005-2009"]])
def test_years_under_another_name_are_asked_about(years):
    table = pd.concat(GOMPERTZ.assign(period=year) for year in years)
    with pytest.raises(bs.DataError, match='call it "year"'):
        bs.LifeTable(table, by="period")
    born = bs.LifeTable(table.assign(period="born " + table["period"].astype(str)), by="period")
    assert born.groups == ("period",)


def test_age_as_the_time_scale_counts_once():
    entry = np.linspace(40.5, 49.5, 20)
    table = pd.DataFrame({"entry": entry, "exit": entry + np.sqrt(entry), "died": [0, 1] * 10})
    table = table.assign(whole_years=np.floor(entry), zero=0)

    def fit(age):
        background = bs.LifeTable(GOMPERTZ, age)
        death = bs.Endpoint("death", "exit", "died", baseline="exponential", background=background)
        model = bs.Model(death, entry="entry", time_unit="years")
        return with_draws(model, table, hazard_death=0.02)

    for age in ("entry", "whole_years"):
        with pytest.raises(bs.DataError, match="column of zeros"):
            fit(age)
    population = 5 * 5e-5 * (np.exp(0.09 * 45) + np.exp(0.09 * 50))
    risk = fit("zero").risk(table[["zero"]][:1], landmark=45, window=10).table["mean"]
    assert_allclose(risk, 1 - np.exp(-10 * 0.02 - population))


def test_an_analysis_file_names_the_column(tmp_path):
    (tmp_path / "life.csv").write_text("Age,dying\n80,0.1\n81,0.2\n")
    (tmp_path / "a.toml").write_text(
        '[[models.a.endpoints]]\nname = "death"\ntime = "t"\nevent = "d"\n'
        'background = { file = "life.csv", probability = "dying" }'
    )
    read = read_analysis(tmp_path / "a.toml").models["a"].endpoints[0].background
    assert_allclose(read.hazards, -np.log([0.9, 0.8]))


def test_the_inverse_crosses_birthdays_new_years_and_a_rate_of_zero():
    cells = pd.MultiIndex.from_product([["f", "m"], [2000, 2010], [0, 60, 70]])
    rates = [0.01, 0.02, 0.1, 0.01, 0.03, 0.2, 0.02, 0.04, 0.3, 0.02, 0.0, 0.5]
    frame = cells.to_frame(False, ["sex", "year", "age"]).assign(hazard_per_year=rates)
    table = bs.LifeTable(frame, by=["sex", "year"])
    # A woman and a man who are 58 in 2005, and so turn 60 three years before the rates change.
    rows = Life.of(table, np.array([[0, 58, 2005, 1.0]] * 3 + [[1, 58, 2005, 1.0]] * 2))
    H = [0.01, 0.02 + 0.06 + 0.03, 50, 0.04 + 0.12 + 0.5, 50]
    assert_allclose(rows.inverse(np.array(H)), [1, 6, 62, 13, 62])
