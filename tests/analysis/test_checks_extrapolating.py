"""The checks of models with cure, a life table or an accelerated-time baseline."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from tests.support import with_draws

AGES = np.arange(0, 121)
LIFE = bs.LifeTable(
    pd.DataFrame({"age": AGES, "hazard_per_year": np.exp(AGES / 12 - 9)}), age="age"
)
RATES = {"hazard_death": 0.3, "beta_death": -0.5}
# The endpoint's options, its true parameters, and what a wrong fit has in their place.
CASES = {
    "cure": (
        {"baseline": "exponential", "cure": "1"},
        RATES | {"cured_death": 0.4},
        {"cured_death": 0.05, "hazard_death": 0.13},
    ),
    "life table": (
        {"baseline": "weibull", "background": LIFE},
        RATES | {"hazard_death": 0.1, "shape_death": 1.0},
        {"hazard_death": 0.2},
    ),
    "accelerated": (
        {"baseline": bs.LogLogistic()},
        RATES | {"shape_death": 2.0},
        {"shape_death": 1.2},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_right_model_passes_and_a_wrong_ones_remedies_run(case):
    options, truth, wrong = CASES[case]
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"arm": np.arange(400) % 2, "age": rng.uniform(60, 90, 400)})
    spec = bs.Model(bs.Endpoint("death", "t", "d", formula="arm", **options), time_unit="years")
    table = bs.simulate(spec, people, truth, censoring=rng.uniform(2, 15, 400), seed=0)
    assert with_draws(spec, table, **truth).check("age", replicates=200).passed
    check = with_draws(spec, table, **truth | wrong).check(["arm", "age"], replicates=200)
    assert not check.passed and check.remedies
    for remedy in check.remedies:
        printed = eval(remedy.code, {"bs": bs, "model": spec})
        assert prepare(printed, table).resolved.model == prepare(remedy.model, table).resolved.model


def cohort(deaths, **columns):
    """Return 1,000 people followed for 5 years, of whom so many die in the middle of each."""
    rows = {"t": [*np.arange(0.5, 5), 5], "d": [1] * 5 + [0], "n": [*deaths, 1000 - sum(deaths)]}
    return pd.DataFrame(rows).assign(age=70, **columns)


def failures(table, by=None):
    """Return the check of a small constant excess over a table whose hazard is 0.05 a year."""
    life = bs.LifeTable(pd.DataFrame({"age": [0], "hazard_per_year": 0.05}))
    death = bs.Endpoint("death", "t", "d", baseline="exponential", background=life)
    spec = bs.Model(death, weights="n", time_unit="years", grid_reading="exact")
    return with_draws(spec, table, hazard_death=1e-3).check(by, replicates=200)


def test_a_cohort_that_outlives_its_life_table_is_told_so():
    check = failures(cohort([20] * 5))
    expected = f"90.0% survive from time 0 to 5, where the table alone gives {np.exp(-0.25):.1%}"
    assert expected in check.failures[0] and not check.remedies


def test_so_is_one_group_that_outlives_it_after_a_bad_first_year():
    table = pd.concat([cohort([150, 5, 5, 5, 5], arm="a"), cohort([50, 45, 45, 40, 40], arm="b")])
    (by_arm,) = (text for text in failures(table, "arm").failures if "for arm a" in text)
    assert f"{830 / 850:.1%} survive from time 0.5 to 5" in by_arm


def test_more_deaths_than_the_life_table_gives_still_get_remedies():
    check = failures(cohort([100] * 5))
    assert "outlive" not in check.failures[0] and check.remedies
