import numpy as np
import pymc as pm
import pytest

import bayes_surv as bs

PRIORS = [
    bs.Prior("Normal", mu=1, sigma=2),
    bs.Prior("HalfNormal", sigma=2),
    bs.Prior("TruncatedNormal", mu=1, sigma=2, lower=0.1),
    bs.Prior("LogNormal", mu=1, sigma=2),
    bs.Prior("StudentT", nu=3, mu=1, sigma=2),
    bs.Prior("Cauchy", alpha=1, beta=2),
    bs.Prior("HalfCauchy", beta=2),
    bs.Prior("Laplace", mu=1, b=2),
    bs.Prior("Exponential", lam=2),
    bs.Prior("Gamma", alpha=3, beta=2),
    bs.Prior("InverseGamma", alpha=3, beta=2),
    bs.Prior("Beta", alpha=3, beta=2),
    bs.Prior("Uniform", lower=0.1, upper=3),
]


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_parameters_mean_what_they_mean_in_pymc(prior):
    points, distribution = (
        np.array([0.2, 0.4, 0.9]),
        getattr(pm, prior.family).dist(**prior.parameters),
    )
    expected = pm.logp(distribution, points).eval(mode="FAST_COMPILE")
    assert prior.log_density(points) == pytest.approx(expected)
    assert np.diff(prior.log_kernel(points)) == pytest.approx(np.diff(expected))


def test_a_prior_is_truncated_to_its_parameters_range():
    draws = bs.Prior("Normal").sample(np.random.default_rng(0), (20_000,), (0, np.inf))
    assert draws.min() > 0
    assert draws.mean() == pytest.approx(np.sqrt(2 / np.pi), abs=0.02)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bs.Prior("Norml"), "Did you mean 'Normal'"),
        (lambda: bs.Prior("Normal", sd=1), "no parameter 'sd'"),
        (lambda: bs.Prior("Gamma", alpha=1), "needs the parameters alpha, beta"),
        (lambda: bs.Prior("Normal", mu="0"), "finite number"),
        (lambda: bs.Prior("Normal", sigma=-1).support(), "no distribution"),
        (lambda: bs.Prior("Exponential", lam=0).support(), "no distribution"),
        (lambda: bs.Prior("Uniform", lower=2, upper=3).support((0, 1)), "no weight"),
    ],
)
def test_bad_priors_are_refused(make, message):
    with pytest.raises(bs.ModelError, match=message):
        make()
