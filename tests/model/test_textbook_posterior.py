"""The sampler's whole density against one written from the manual, with SciPy and mpmath."""

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, interpolate, stats

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.targets import compile_target
from bayes_surv.model.event_counts import EventCounts
from tests.model.test_posterior import log_jacobian
from tests.support import TEXTBOOK, model, trial

TABLE = trial(3, 12).assign(entry=lambda t: t["relapse_time"] / 3, site=np.arange(36) // 3 % 2)
X = (TABLE[["arm", "age"]] - TABLE[["arm", "age"]].mean()).to_numpy()
# Half an indicator's contrast counts as its SD.
SPREADS = np.array([0.5, TABLE["age"].std(ddof=0)])
NAMES = ("relapse", "death")
KNOTS = np.array([0, 0, 0, 0, 0.8, 6, 6, 6, 6])
KNOT_MEANS = np.array([0, 0.8, 6.8, 12.8, 18]) / 3
CUTS = (0.2, 1, 1.2)
MIDDLES = np.array([0.1, 0.6, 1.1, 1.3])
TVE_CUTS = (0.15, 1)
VARYING = {"relapse": [0, 1], "death": [1]}


def crude(name, entry=0):
    return TABLE[name].sum() / (TABLE[f"{name}_time"] - entry).sum()


def random_walk(hazard, roughness, centre, times=MIDDLES):
    """`times` are those for which the coefficients stand."""
    logs = np.log(np.atleast_2d(hazard))
    lengths = np.diff(np.log(times + times[times > 0][0]))
    variances = roughness**2 * (1 + lengths / lengths.mean()) / 2
    walk = stats.norm(0, np.sqrt(variances)).logpdf(np.diff(logs)).sum()
    level = stats.norm(np.log(centre), 2).logpdf(logs.mean(axis=1)).sum()
    return walk + level - logs.sum() + stats.lognorm(0.6, scale=0.3).logpdf(roughness)


def shared_priors(v):
    effects = sum(stats.norm(0, 1 / SPREADS).logpdf(v[f"beta_{name}"]).sum() for name in NAMES)
    return effects + stats.norm(1, 1).logpdf(v["alpha"])


def gamma_frailties(v):
    return stats.gamma(1 / v["eta"], scale=v["eta"]).logpdf(v["frailty"]).sum()


def likelihood(v, baseline, copula, thetas, entered=None):
    """`baseline(name, row, t)` gives the cumulative hazard and the hazard."""
    total = 0.0
    for row, x, theta in zip(TABLE.itertuples(), X, thetas, strict=True):
        u = v["frailty"][row.centre]
        ratios = u * np.exp(x @ v["beta_relapse"]), u ** v["alpha"] * np.exp(x @ v["beta_death"])

        def joint(first, second, theta=theta):
            return copula(mp.exp(-first), mp.exp(-second), mp.mpf(theta))

        times, events = (row.relapse_time, row.death_time), (row.relapse, row.death)
        H, h = (
            np.transpose([baseline(n, row, t) for n, t in zip(NAMES, times, strict=True)]) * ratios
        )
        total += mp.log(abs(mp.diff(joint, tuple(H), events))) + np.dot(events, np.log(h))
        if entered:
            H = np.array([baseline(name, row, row.entry)[0] for name in NAMES]) * ratios
            total -= mp.log(joint(*H)) if entered == "event-free" else -H[1]
    return float(total)


def piecewise(v):
    def baseline(name, row, t):
        rates = v[f"hazard_{name}"]
        rates = rates[row.site] if rates.ndim > 1 else rates
        exposures = np.diff(np.minimum([0, *CUTS, np.inf], t))
        return rates @ exposures, rates[np.searchsorted(CUTS, t)]

    return baseline


def default(v, baseline=None, copula=TEXTBOOK["clayton"]):
    prior = shared_priors(v) + stats.chi2(1).logpdf(v["eta"]) + gamma_frailties(v)
    prior += stats.norm(0, 0.25 / SPREADS).logpdf(v["beta_dependence"]).sum()
    prior += sum(random_walk(v[f"hazard_{n}"], v[f"roughness_{n}"], crude(n)) for n in NAMES)
    thetas = 2 * v["tau"] / (1 - v["tau"]) * np.exp(X @ v["beta_dependence"])
    return prior + likelihood(v, baseline or piecewise(v), copula, thetas)


def asymmetric(v):
    a, b = (float(v[f"coupling_{name}"]) for name in NAMES)

    def copula(first, second, theta):
        coupled = TEXTBOOK["clayton"](first**a, second**b, theta)
        return first ** (1 - a) * second ** (1 - b) * coupled

    return default(v, copula=copula) + stats.beta(2, 1).logpdf([a, b]).sum()


def effects_that_change(v):
    prior = 0.0
    for name in NAMES:
        times = TABLE.loc[TABLE[name] == 1, f"{name}_time"]
        events = np.bincount(np.searchsorted(TVE_CUTS, times), minlength=3) + 0.01
        shares = events / events.sum()
        drift, size = v[f"drift_{name}"], v[f"drift_sd_{name}"]
        np.testing.assert_allclose(drift @ shares, 0, atol=1e-12)
        # Over the events, a step of 1 after a share c of them has the variance c (1 - c).
        c = np.cumsum(shares)[:-1]
        step = size / SPREADS[VARYING[name]] / np.sqrt(c @ (1 - c))
        prior += stats.norm(0, step[:, None]).logpdf(np.diff(drift)).sum()
        prior += stats.halfnorm(scale=0.5).logpdf(size).sum()

    def baseline(name, row, t):
        ratios = np.exp(X[row.Index, VARYING[name]] @ v[f"drift_{name}"])

        def hazard(t):
            return piecewise(v)(name, row, t)[1] * ratios[np.searchsorted(TVE_CUTS, t)]

        return integrate.quad(hazard, 0, t, points=[*CUTS, *TVE_CUTS])[0], hazard(t)

    return prior + default(v, baseline)


def weibull_gumbel_lognormal(v):
    variance = np.log1p(v["eta"])
    prior = shared_priors(v) + stats.halfnorm(scale=0.5).logpdf(v["eta"])
    prior += stats.lognorm(variance**0.5, scale=np.exp(-variance / 2)).logpdf(v["frailty"]).sum()
    for name in NAMES:
        hazard, shape = v[f"hazard_{name}"], v[f"shape_{name}"]
        pivot = TABLE.loc[TABLE[name] == 1, f"{name}_time"].median()
        prior += stats.lognorm(0.7).logpdf(shape)
        prior += stats.lognorm(2, scale=crude(name) * pivot ** (1 - shape)).logpdf(hazard)

    def baseline(name, row, t):
        hazard, shape = v[f"hazard_{name}"], v[f"shape_{name}"]
        return hazard * t**shape, hazard * shape * t ** (shape - 1)

    return prior + likelihood(v, baseline, TEXTBOOK["gumbel"], np.full(len(X), 1 / (1 - v["tau"])))


def spline_frank_entry(v):
    prior = shared_priors(v) + stats.chi2(1).logpdf(v["eta"]) + gamma_frailties(v)
    prior += stats.norm(2, 3).logpdf(v["theta"])
    for name in NAMES:
        centre = crude(name, TABLE["entry"])
        prior += random_walk(v[f"hazard_{name}"], v[f"roughness_{name}"], centre, KNOT_MEANS)

    def baseline(name, row, t):
        hazard = interpolate.BSpline(KNOTS, v[f"hazard_{name}"], 3)
        return integrate.quad(hazard, 0, t, points=[0.8])[0], hazard(t)

    thetas = np.full(len(X), v["theta"])
    return prior + likelihood(v, baseline, TEXTBOOK["frank"], thetas, "event-free")


def strata_alive_fixed_tau(v):
    prior = shared_priors(v) + stats.chi2(1).logpdf(v["eta"]) + gamma_frailties(v)
    prior += stats.t(4, 0, 0.3).logpdf(v["beta_dependence"]).sum()
    for name, entry in zip(NAMES, (0, TABLE["entry"]), strict=True):
        prior += random_walk(v[f"hazard_{name}"], v[f"roughness_{name}"], crude(name, entry))
    thetas = 3 * np.exp(X @ v["beta_dependence"])
    return prior + likelihood(v, piecewise(v), TEXTBOOK["clayton"], thetas, "alive")


PIECES = model(bs.Piecewise(cuts=CUTS))
MODELS = {
    default: PIECES,
    asymmetric: PIECES.replace(copula="asymmetric-clayton"),
    effects_that_change: PIECES.replace(
        endpoints=[
            PIECES.endpoints[0].replace(formula="tve(arm + age)", tve_cuts=TVE_CUTS),
            PIECES.endpoints[1].replace(formula="arm + tve(age)", tve_cuts=TVE_CUTS),
        ]
    ),
    weibull_gumbel_lognormal: model(
        "weibull",
        copula="gumbel",
        frailty="lognormal",
        dependence="1",
        priors={"eta": bs.Prior("HalfNormal", sigma=0.5)},
    ),
    spline_frank_entry: model(
        bs.MSpline(knots=[0.8, 6]),
        copula="frank",
        dependence="1",
        entry="entry",
        entry_scheme="event-free",
        priors={"theta": bs.Prior("Normal", mu=2, sigma=3)},
    ),
    strata_alive_fixed_tau: PIECES.replace(
        endpoints=[endpoint.replace(strata="site") for endpoint in PIECES.endpoints],
        entry="entry",
        entry_scheme="alive",
        tau=0.6,
        priors={"beta_dependence": bs.Prior("StudentT", nu=4, sigma=0.3)},
    ),
}


@pytest.mark.parametrize("textbook", MODELS, ids=lambda own: own.__name__)
def test_the_sampler_has_the_documented_posterior(textbook):
    made = prepare(MODELS[textbook], TABLE)
    counts = EventCounts.of(made.resolved, made.subjects)
    target = compile_target(made.resolved, made.subjects, counts, "auto")
    differences = []
    for x in np.random.default_rng(0).normal(0, 0.7, (4, target.size)):
        with mp.workdps(40):
            expected = textbook(Coordinates(made.resolved, counts, x).values)
        expected += log_jacobian(made.resolved, counts, x)
        differences.append(target.log_density(x)[0] - expected)
    # The sampler leaves out the priors' constants.
    assert np.ptp(differences) < 1e-6
