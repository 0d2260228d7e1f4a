import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from bayes_surv.components.frailties.gamma import GammaFrailty
from bayes_surv.components.frailties.lognormal import LogNormalFrailty

REFERENCE = {
    GammaFrailty(): lambda eta: stats.gamma(1 / eta, scale=eta),
    LogNormalFrailty(): lambda eta: stats.lognorm(np.sqrt(np.log1p(eta)), scale=(1 + eta) ** -0.5),
}


@pytest.mark.parametrize("eta", [1e-3, 0.01, 0.5, 3.0])
@pytest.mark.parametrize("frailty", REFERENCE, ids=lambda f: f.kind)
def test_density_and_quantiles_have_mean_1_and_variance_eta(frailty, eta):
    reference, scores = REFERENCE[frailty](eta), np.linspace(-5, 5, 11)
    assert reference.stats() == pytest.approx((1, eta))
    w = frailty.at_score(scores, np.array(eta))
    assert np.exp(w) == pytest.approx(reference.ppf(stats.norm.cdf(scores)), rel=1e-7)
    assert frailty.log_density(w, eta) == pytest.approx(reference.logpdf(np.exp(w)) + w, abs=1e-9)


def test_gamma_density_is_exact_as_eta_vanishes():
    with mp.workdps(60):
        k, w = mp.mpf(10) ** 12, mp.mpf(1e-6)
        expected = k * mp.log(k) - mp.loggamma(k) + k * w - k * mp.exp(w)
    assert GammaFrailty().log_density(1e-6, 1e-12) == pytest.approx(float(expected), abs=1e-9)
