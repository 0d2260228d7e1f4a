"""Cure, relative survival and the standard families, against R's maximum-likelihood fits."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.model.likelihood import log_likelihood
from tests.support import with_draws
from tests.test_richer_references import listed, within_half_an_se

# R's log-likelihoods of relative survival leave out the expected deaths, which are a constant.
CONSTANT = -101.708303


@pytest.fixture(scope="module")
def cases(shared):
    stored = json.loads((shared / "reference" / "models.json").read_text())
    return {name: case["values"] for name, case in stored["cases"].items()}


@pytest.fixture(scope="module")
def tables(shared):
    names = ("bc", "e1684", "colon_wide", "us_life_table_1985")
    bc, melanoma, colon, life = (pd.read_csv(shared / "data" / f"{name}.csv") for name in names)
    colon["rx"] = pd.Categorical(colon["rx"], ["Obs", "Lev", "Lev+5FU"])
    colon["sex"] = colon["sex"].map({1: "male", 0: "female"})
    colon["years"] = colon["death_days"] / 365.25
    return {"bc": bc, "e1684": melanoma, "colon": colon, "life": bs.LifeTable(life, by="sex")}


def r_names(terms):
    return [term.replace("[T.", "").replace("[", "").replace("]", "") for term in terms]


def stated(name, tables):
    """Return the model and the table of a case of cure or relative survival."""
    bc = ("rectime", "censrec")
    colon = {"time": "years", "event": "death", "background": tables["life"]}
    melanoma = ("FAILTIME", "FAILCENS")
    three = "TRT + SEX + AGE"
    columns, options = {
        "5_e1684_cure_weibull": (melanoma, {"formula": "TRT", "cure": "TRT"}),
        "5_e1684_cure_weibull_adjusted": (melanoma, {"formula": three, "cure": three}),
        "5_bc_cure_weibull": (bc, {"cure": "group"}),
        "5_bc_cure_weibull_both_parts": (bc, {"formula": "group", "cure": "group"}),
        "5_bc_cure_nonmixture": (bc, {"formula": "group", "baseline": "non-mixture-cure"}),
        "5_colon_relative_weibull": ((), colon | {"formula": "rx + node4"}),
        "5_colon_relative_cure": ((), colon | {"cure": "rx + node4"}),
        "5_colon_relative_pwe": (
            (),
            colon | {"formula": "rx + node4", "baseline": bs.Piecewise(cuts=[1, 2, 3, 5])},
        ),
    }[name]
    endpoint = bs.Endpoint("e", *columns, **{"baseline": "weibull"} | options)
    table = tables[name.split("_")[1]]
    spec = bs.Model(endpoint, time_unit="years" if endpoint.background else None)
    return spec, table.dropna() if "adjusted" in name else table


def as_ours(name, resolved, estimate):
    """Return R's estimates, whose intercepts are at covariates of 0, under our names."""
    encoding = resolved.encodings[0]
    prefix = "cure:" if "nonmixture" in name else ""
    beta = np.array([estimate[prefix + term] for term in r_names(encoding.terms)])
    values = {"beta_e": beta, "hazard_e": np.exp(listed(estimate, "log_hazard"))}
    if "log_shape" in estimate:
        values["shape_e"] = np.exp(np.array(estimate["log_shape"]))
        values["hazard_e"] = values["hazard_e"].reshape(())
    if prefix:
        values["scale_e"] = values["hazard_e"] ** (-1 / values["shape_e"])
        values["hazard_e"] = np.exp(np.array(estimate["cure:(Intercept)"]))
    values["hazard_e"] = values["hazard_e"] * np.exp(encoding.centre @ beta)
    if cure := resolved.cures.get(0):
        slopes = np.array([estimate[f"cure:{term}"] for term in r_names(cure.terms)])
        log_odds = estimate["cure:(Intercept)"] + cure.centre @ slopes
        values |= {"beta_cure_e": slopes, "cured_e": np.array(scipy.special.expit(log_odds))}
    return {own: value for own, value in values.items() if value.size}


@pytest.mark.parametrize(
    "name",
    [
        *("5_e1684_cure_weibull", "5_e1684_cure_weibull_adjusted", "5_bc_cure_weibull"),
        *("5_bc_cure_weibull_both_parts", "5_bc_cure_nonmixture", "5_colon_relative_weibull"),
        *("5_colon_relative_pwe", "5_colon_relative_cure"),
    ],
)
def test_cure_and_relative_survival(cases, tables, name):
    spec, table = stated(name, tables)
    case, made = cases[name], prepare(spec, table)
    resolved = made.resolved
    total = log_likelihood(resolved.model, as_ours(name, resolved, case["estimate"]), made.subjects)
    assert total.sum() == pytest.approx(case["loglik"] + CONSTANT * ("relative" in name), abs=1e-4)

    posterior = bs.fit(spec, table, seed=1, progress=False).idata.posterior
    draws = {"log_shape": np.log(posterior["shape_e"])} if "shape_e" in posterior else {}
    for own, prefix in (("beta_e", "cure:" * ("nonmixture" in name)), ("beta_cure_e", "cure:")):
        if own in posterior:
            terms = r_names(posterior[own].coords[posterior[own].dims[-1]].to_numpy())
            draws |= {prefix + term: posterior[own][..., j] for j, term in enumerate(terms)}
    estimate, se = ([case[key][own] for own in draws] for key in ("estimate", "se"))
    if name != "5_bc_cure_weibull_both_parts":
        within_half_an_se(np.stack(list(draws.values()), axis=-1), estimate, se)


def test_a_barely_identified_cure_has_the_exact_posterior(tables):
    """Its likelihood is so skewed that the posterior mean lies up to 0.9 SE from the maximum."""
    spec, table = stated("5_bc_cure_weibull_both_parts", tables)
    fit = bs.fit(spec, table, seed=1, progress=False)
    v, pivot = fit.fitted.values(), fit.model.hazards[0].baseline.pivot
    level = np.log(v["hazard_e"]) + v["shape_e"] * np.log(pivot)
    ours = [scipy.special.logit(v["cured_e"]), level, np.log(v["shape_e"])]
    ours = np.column_stack([*ours, v["beta_cure_e"], v["beta_e"]])
    # With lighter tails, one far point can take 6% of the weight.
    proposal = scipy.stats.multivariate_t(ours.mean(axis=0), np.cov(ours.T), df=2, seed=1)
    points = proposal.rvs(60_000)
    x = pd.get_dummies(table["group"], drop_first=True, dtype=float)
    x = (x - x.mean()).to_numpy()
    time, died = table[["rectime", "censrec"]].to_numpy().T

    def log_posterior(p):
        cured, shape = scipy.special.expit(p[0] + x @ p[3:5]), np.exp(p[2])
        H = np.exp(p[1] + x @ p[5:]) * (time / pivot) ** shape
        dying = np.log((1 - cured) * shape * H / time) - H
        likelihood = np.where(died, dying, np.log(cured + (1 - cured) * np.exp(-H))).sum()
        crude = np.log(died.sum() / time.sum() * pivot)
        scores = np.array([(p[1] - crude) / 2, p[2] / 0.7, *p[3:] / 2])
        return likelihood - scores @ scores / 2 + p[0] - 2 * np.logaddexp(0, p[0])

    with np.errstate(all="ignore"):  # The farthest points overflow, and get no weight.
        densities = np.nan_to_num([*map(log_posterior, points)], nan=-np.inf)
    weights = scipy.special.softmax(densities - proposal.logpdf(points))
    assert abs((weights @ points - ours.mean(axis=0)) / ours.std(axis=0)).max() < 0.15


def test_expected_survival_is_ederers(cases, tables):
    case = cases["5_colon_expected_survival"]
    endpoint = bs.Endpoint("e", "years", "death", baseline="exponential", background=tables["life"])
    fit = with_draws(bs.Model(endpoint, time_unit="years"), tables["colon"], hazard_e=1e-15)
    total = fit.survival(tables["colon"], case["years"]).total["mean"]
    assert total.to_numpy() / len(tables["colon"]) == pytest.approx(case["survival"], abs=1e-9)


def test_relative_and_all_cause_fits_compare(tables):
    plain = bs.Endpoint("e", "years", "death", formula="rx + node4")
    fits = {
        name: bs.fit(bs.Model(own, time_unit="years"), tables["colon"], seed=1, progress=False)
        for name, own in (("all", plain), ("relative", plain.replace(background=tables["life"])))
    }
    elpd = bs.compare(fits, progress=False)["elpd"]
    # Without the constant, the relative fit would lead by about 100.
    assert abs(elpd["relative"] - elpd["all"]) < 15


def family(name, estimate, centre):
    """Return our baseline and values for one of flexsurv's families, and the sign of its betas."""
    e = {key: np.array(own) for key, own in estimate.items()}
    beta = np.array([e["groupMedium"], e["groupPoor"]])
    shape = np.exp(e.get("shape", 0.0))
    if name in ("exp", "gompertz"):
        values = {"hazard": np.exp(e["rate"] + centre @ beta), "growth": e.get("shape")}
        return {"exp": "exponential"}.get(name, name), values | {"beta": beta}
    if name == "weibull":
        hazard = np.exp(-shape * (e["scale"] + centre @ beta))
        return name, {"hazard": hazard, "shape": shape, "beta": -shape * beta}
    if name == "gamma":
        hazard = np.exp(e["rate"] + centre @ beta) / shape
        return name, {"hazard": hazard, "shape": shape, "beta": -beta}
    location = e.get("scale", e.get("meanlog", e.get("mu")))
    sigma = np.exp(e.get("sdlog", e.get("sigma", 0.0)))
    values = {"hazard": np.exp(-location - centre @ beta), "shape": shape, "sigma": sigma}
    kind = {"llogis": "loglogistic", "lnorm": "lognormal", "gengamma": "generalised-gamma"}[name]
    return kind, values | {"q": e.get("Q"), "beta": beta}


@pytest.mark.parametrize(
    "name",
    ["exp", "weibull", "gompertz", "llogis", "lnorm"]
    + [pytest.param(own, marks=pytest.mark.long) for own in ("gamma", "gengamma")],
)
def test_the_standard_families(cases, tables, name):
    case, table = cases["5_bc_families"][name], tables["bc"]
    centre = np.array([(table["group"] == own).mean() for own in ("Medium", "Poor")])
    kind, values = family(name, case["estimate"], centre)
    spec = bs.Model(bs.Endpoint("e", "recyrs", "censrec", formula="group", baseline=kind))
    values = {f"{own}_e": value for own, value in values.items() if f"{own}_e" in spec.parameters}
    groups = pd.DataFrame({"group": ["Good", "Medium", "Poor"]})
    exact = with_draws(spec, table, **values)
    total = log_likelihood(exact.model, exact.fitted.values(), exact.fitted.data.subjects).sum()
    assert total == pytest.approx(case["loglik"], abs=1e-4)
    assert exact.survival(groups, 20).table["mean"].tolist() == pytest.approx(
        case["survival"]["y20"], abs=1e-6
    )

    fit = bs.fit(spec, table, seed=1, progress=False)
    se = np.array([case["se"]["groupMedium"], case["se"]["groupPoor"]])
    scale = values["shape_e"] if name == "weibull" else 1
    within_half_an_se(fit.idata.posterior["beta_e"], values["beta_e"], scale * se)
    for years in (5, 20):
        own = case["rmst"][f"y{years}"]
        at_estimate = exact.restricted_mean(groups, years).table["mean"]
        assert at_estimate.tolist() == pytest.approx(own["estimate"], abs=1e-3)
        draws = fit.restricted_mean(groups, years).draws.to_numpy()
        within_half_an_se(draws[None, ..., 0], own["estimate"], own["se"])


def test_colon_cut_at_three_years_holds_what_followed():
    colon = bs.datasets.colon()
    cut = colon.copy()
    for name in ("recurrence", "death"):
        cut[name] = cut[name] * (cut[f"{name}_days"] <= 3 * 365.25)
        cut[f"{name}_days"] = cut[f"{name}_days"].clip(upper=3 * 365.25)
    endpoints = [bs.Endpoint(n, f"{n}_days", n, formula="rx") for n in ("recurrence", "death")]
    for spec in (bs.Model(*endpoints), bs.Model(endpoints[1])):
        fit = bs.fit(spec, cut, seed=1, progress=False)
        for arm, rows in colon.groupby("rx"):
            seen = bs.kaplan_meier(rows["death_days"], rows["death"]).at(7 * 365.25)
            predicted = fit.survival(rows.head(1), 7 * 365.25).table.iloc[0]
            value = seen["survival"].iloc[0]
            print(arm, value, predicted[["mean", "lower", "upper"]].tolist())
            assert predicted["lower"] < value < predicted["upper"], arm
