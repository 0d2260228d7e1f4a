"""Each component and layout, through simulation, the density, saving, prediction and checks."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.analysis.checks.bands import Bands, tail_probabilities
from bayes_surv.analysis.checks.curves import observable_curves
from bayes_surv.analysis.checks.groups import groupings
from bayes_surv.analysis.checks.replicates import posterior_draws, replicator
from bayes_surv.model.likelihood import log_likelihood
from tests.support import TRUTH, Joe, model, subjects, with_draws

RATES = {"hazard_relapse": [1.5, 0.7, 1.0], "hazard_death": [0.4, 0.9, 0.6]}
SPLINES = {"hazard_relapse": [1.5, 0.7, 1.0, 2.0, 1.0], "hazard_death": [0.4, 0.9, 0.6, 1.0, 0.7]}
ONE_RATE = bs.Piecewise(cuts=[])
CASES = {
    "piecewise": (model(bs.Piecewise(cuts=[0.4, 1.2])), RATES),
    "exponential": (model("exponential"), {}),
    "weibull": (model("weibull"), {"shape_relapse": 0.7, "shape_death": 1.6}),
    "gompertz": (model("gompertz"), {"growth_relapse": -0.4, "growth_death": 0.5}),
    "mspline": (model(bs.MSpline(knots=[0.8, 3])), SPLINES),
    "strata": (
        bs.Model(*(e.replace(strata="site") for e in model("weibull").endpoints), cluster="centre"),
        {
            "hazard_relapse": [1, 2],
            "hazard_death": [1, 0.5],
            "shape_relapse": [1, 2],
            "shape_death": [1.5, 1],
        },
    ),
    "independence": (model(ONE_RATE, copula="independence"), {}),
    "gumbel": (model(ONE_RATE, copula="gumbel"), {}),
    "frank": (model(ONE_RATE, copula="frank"), {"tau": -0.3}),
    "joe": (model(ONE_RATE, copula=Joe), {}),
    "lognormal": (model(ONE_RATE, frailty="lognormal"), {}),
    "no cluster": (model(ONE_RATE, cluster=None), {}),
    "competing": (model(ONE_RATE, layout="competing", tau=0.5), {}),
    "paired": (model(ONE_RATE, layout="paired"), {}),
    "alive at entry": (model(ONE_RATE, entry="entry", entry_scheme="alive"), {}),
    "event-free at entry": (
        model(ONE_RATE, entry="entry", entry_scheme="event-free", copula="gumbel"),
        {},
    ),
    "horseshoe": (model(ONE_RATE, priors={"beta_death": bs.Horseshoe(1)}), {}),
}


def at_truth(case, size, draws=None):
    spec, own = CASES[case]
    truth = TRUTH | {"alpha": 0.6, "frailty": [0.6, 1.0, 1.5], "beta_dependence": [0.3, -0.2]} | own
    unused = ["frailty", "alpha", "eta"] * (spec.cluster is None) + ["tau"] * (
        not spec.varying_dependence
    )
    unused += ["beta_dependence"] * (not spec.varying_dependence)
    truth = {name: value for name, value in truth.items() if name not in unused}
    rng, table = np.random.default_rng(1), subjects(3, size)
    table["site"], table["entry"] = (
        rng.choice(["a", "b"], len(table)),
        rng.uniform(0, 0.8, len(table)),
    )
    table = bs.simulate(spec, table, truth, censoring=rng.uniform(1, 4, len(table)), seed=2)
    return with_draws(spec, table, draws, **truth), truth


@pytest.mark.parametrize("case", CASES)
def test_the_simulator_agrees_with_the_density(case):
    """At the truth, each parameter's score has mean 0 and variance equal to the information."""
    fit, truth = at_truth(case, 10_000)
    values, step = fit.fitted.values(), 1e-4
    for name in truth.keys() - {"eta"}:
        for index in np.ndindex(values[name].shape[1:]):
            moved = {key: np.repeat(value, 3, axis=0) for key, value in values.items()}
            moved[name][:, *index] += [-step, 0, step]
            below, at, above = log_likelihood(fit.model, moved, fit.fitted.data.subjects)
            score = (above - below) / (2 * step)
            for zero in (score, score**2 + (above - 2 * at + below) / step**2):
                assert abs(zero.mean()) < 4.5 * zero.std() / np.sqrt(len(zero)), (name, index)


@pytest.mark.parametrize("case", CASES)
def test_saving_predicting_and_checking(case, tmp_path):
    fit, _ = at_truth(case, 60, draws=12)
    loaded = bs.load(fit.save(tmp_path / "fit.nc"), components=[Joe])
    assert loaded.model == fit.model
    assert loaded.idata.posterior.to_dataset().identical(fit.idata.posterior.to_dataset())
    new = fit.data.head(3).assign(centre=[0, 1, 99])
    for method in ("survival", "cumulative_incidence", "restricted_mean"):
        ours, theirs = (getattr(own, method)(new, [0.5, 2]).table for own in (fit, loaded))
        pd.testing.assert_frame_equal(ours, theirs)
        assert ours["mean"].between(0, 2, inclusive="neither").all()

    fitted = loaded.fitted
    replicas = replicator(fitted.resolved, fitted.data.subjects, None, np.random.default_rng(0))
    gathered = Bands(observable_curves(fitted.model), groupings(fitted, None), replicas.observed)
    for batch in replicas.batches(posterior_draws(fitted, 200), np.random.default_rng(0)):
        gathered.add(batch)
    bands = gathered.result()
    assert tail_probabilities(np.array([band.statistic for band in bands]))[1].min() > 0.02
