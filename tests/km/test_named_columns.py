"""The estimators take the names of columns in `data`, as models do."""

from functools import partial

import pandas as pd
import pytest
from matplotlib.figure import Figure

import bayes_surv as bs

TABLE = pd.DataFrame(
    {
        "Days": [2.0, 3, 5, 7, 8, 11],
        "died": [1, 0, 1, 1, 0, 1],
        "arm": list("ababab"),
        "n": [1, 2, 1, 1, 3, 1],
        "late": [0, 0, 1, 2, 0, 4],
    }
)


@pytest.mark.parametrize(
    "estimator",
    [
        bs.kaplan_meier,
        bs.nelson_aalen,
        bs.reverse_kaplan_meier,
        bs.aalen_johansen,
        bs.logrank,
        bs.restricted_mean_difference,
        partial(bs.copula_graphic, tau=0.3),
    ],
)
def test_names_give_the_result_of_their_columns(estimator):
    named = estimator("days", "died", data=TABLE, by="arm", weights="n", entry="late")
    given = estimator(TABLE.Days, TABLE.died, by=TABLE.arm, weights=TABLE.n, entry=TABLE.late)
    assert repr(named) == repr(given)


def test_intervals_and_follow_up_take_names_too():
    visits = pd.DataFrame({"left": [0, 1, 1, 3, 5], "right": [2, 2, 4, 4, None]})
    assert bs.turnbull("left", "right", data=visits).table["survival"].tolist() == pytest.approx(
        [7 / 15, 1 / 5]
    )
    assert bs.median_follow_up("Days", "died", data=TABLE) == 8
    ax = bs.plot_follow_up("Days", "died", data=TABLE, labels="arm", ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == list("ababab")


def test_names_mix_with_arrays():
    curves = bs.kaplan_meier("Days", "died", data=TABLE, by=TABLE["n"] > 1)
    assert curves.summary()["subjects"].tolist() == [4, 2]


def test_a_wrong_name_or_a_missing_table_is_explained():
    with pytest.raises(bs.DataError, match=r"no column 'dead'.*Did you mean 'died'"):
        bs.kaplan_meier("Days", "dead", data=TABLE)
    with pytest.raises(bs.DataError, match="pass its table as `data=`"):
        bs.kaplan_meier("Days", "died")


def test_the_table_shows_repeated_subjects():
    twice = pd.concat([TABLE, TABLE]).assign(patient=[*range(6)] * 2)
    with pytest.raises(bs.DataError, match="an identifier that repeats with the same outcome"):
        bs.kaplan_meier("Days", "died", data=twice)
    (doubt,) = bs.kaplan_meier("Days", "died", data=TABLE.assign(id=[1, 1, 2, 2, 3, 3])).doubts
    assert "'id' has 3 values in 6 rows" in doubt
