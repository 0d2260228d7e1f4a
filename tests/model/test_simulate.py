import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_surv as bs
from tests.support import TRUTH, model, subjects, trial, with_draws

PLAIN = {"hazard_relapse": 2.0, "hazard_death": 0.5, "tau": 0.5}
PEOPLE = pd.DataFrame(index=range(20_000))


def test_paired_times_have_their_margins_and_tau():
    data = bs.simulate(model(formula="1", cluster=None, layout="paired"), PEOPLE, PLAIN, seed=1)
    assert stats.kstest(2.0 * data["relapse_time"], "expon").pvalue > 0.001
    assert stats.kstest(0.5 * data["death_time"], "expon").pvalue > 0.001
    assert stats.kendalltau(data["relapse_time"], data["death_time"]).statistic == pytest.approx(
        0.5, abs=0.01
    )


def test_each_layout_hides_what_it_should():
    def simulate(layout):
        spec = model(formula="1", cluster=None, layout=layout, tau=0.5)
        return bs.simulate(
            spec, PEOPLE, PLAIN, seed=1, censoring=1.5 if layout != "paired" else None
        )

    first, second = simulate("paired")[["relapse_time", "death_time"]].to_numpy().T
    semi, competing, earliest = (
        simulate("semi-competing"),
        simulate("competing"),
        np.minimum(np.minimum(first, second), 1.5),
    )
    assert (semi["relapse_time"] == earliest).all() and (
        semi["relapse"] == (first == earliest)
    ).all()
    assert (semi["death"] == (second < 1.5)).all()
    assert (competing["death_time"] == earliest).all() and (
        competing["death"] == (second == earliest)
    ).all()


def test_the_table_is_coded_as_the_model_reads_it():
    first = bs.Endpoint("a", "time", "status", event_value=1)
    spec = bs.Model(
        first, first.replace(name="b", event_value=2), layout="competing", copula="independence"
    )
    data = bs.simulate(
        spec,
        PEOPLE,
        {"hazard_a": 1, "hazard_b": 3},
        censoring=lambda rng, n: rng.exponential(1, n),
        seed=1,
    )
    assert data["status"].value_counts(normalize=True).sort_index().tolist() == pytest.approx(
        [0.2, 0.2, 0.6], abs=0.015
    )
    worded = bs.Model(bs.Endpoint("a", "time", "status", event_value="dead"))
    assert bs.audit(
        worded, bs.simulate(worded, PEOPLE, {"hazard_a": 1}, censoring=1, seed=1)
    ).passed


def test_a_seed_repeats_the_study_and_the_covariates_stay_untouched():
    covariates = subjects(3, 5)
    one, two, other = (bs.simulate(model(), covariates, TRUTH, seed=seed) for seed in (1, 1, 2))
    assert one.equals(two) and not one.equals(other)
    assert list(covariates) == ["centre", "arm", "age"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hazard_death": None}, "needs 'hazard_death'"),
        ({"hazard_death": [1, 2]}, "cuts"),
        ({"hazard_death": -1}, "between 0"),
        ({"beta_death": [1, 2, 3]}, "one for each"),
        ({"beta_death": {"arm": 1}}, "a value for each"),
        ({"tau": 1.2}, "between 0 and 1"),
        ({"theta": 9}, "disagree"),
        ({"etaa": 1}, "Did you mean 'eta'"),
    ],
)
def test_bad_parameters_are_refused(change, message):
    with pytest.raises(bs.ModelError, match=message):
        bs.simulate(model(), subjects(3, 5), TRUTH | change)


def test_covariates_from_the_same_seed_are_independent_of_the_outcomes():
    spec = bs.Model(bs.Endpoint("death", "t", "e", formula="x"))
    table = pd.DataFrame({"x": np.random.default_rng(1).exponential(size=2000)})
    data = bs.simulate(spec, table, {"hazard_death": 1, "beta_death": 0}, seed=1)
    assert abs(data["x"].corr(data["t"])) < 0.07


def test_hazards_by_stratum_hold_for_all_its_pieces():
    endpoint = bs.Endpoint("death", "t", "e", strata="sex", baseline=bs.Piecewise(cuts=[1]))
    table = pd.DataFrame({"sex": ["F", "M"] * 5000})
    data = bs.simulate(bs.Model(endpoint), table, {"hazard_death": {"M": 1.0, "F": 0.1}}, seed=1)
    assert data.groupby("sex")["t"].mean().tolist() == pytest.approx([10, 1], rel=0.05)


def test_several_event_values_are_simulated_as_the_first():
    spec = bs.Model(bs.Endpoint("death", "t", "e", event_value=[0, 1, 2]))
    data = bs.simulate(spec, PEOPLE[:99], {"hazard_death": 1}, censoring=1, seed=1)
    assert data["e"].tolist() == np.where(data["t"] < 1, 0, 3).tolist()


def test_a_posterior_draw_can_be_simulated_from_whatever_its_priors_left_in_it():
    priors = {"beta_death": bs.Horseshoe(), "beta_relapse[arm]": bs.Prior("Normal")}
    table = trial(3, 20)
    fit = with_draws(model(formula="arm * age", priors=priors), table)
    draw = {name: values[0, 0].to_numpy() for name, values in fit.fitted.posterior.items()}
    needed = {name: draw[name] for name in draw.keys() & fit.model.parameters}
    assert draw.keys() > needed.keys()
    whole, plain = (bs.simulate(fit.model, table, values, seed=0) for values in (draw, needed))
    assert whole.equals(plain)
