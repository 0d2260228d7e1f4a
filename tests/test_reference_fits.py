"""Whole fits against published values, Cox's estimates and simulated truths."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix

import bayes_surv as bs
from tests.support import (
    TRUTH,
    censoring,
    colon_model,
    cox,
    joint,
    model,
    ovarian_model,
    subjects,
    trial,
    z_scores,
)

long = pytest.mark.long
# Nine columns are complete; with the three arms they make ten terms.
COMPLETE = "rx + sex + age + obstruct + perfor + adhere + extent + surg + node4"


def converged(spec, data, **options):
    fit = bs.fit(spec, data, seed=1, progress=False, **options)
    print(*fit.diagnostics().notes)
    assert fit.diagnostics().passed
    return fit


def trials(baseline="piecewise", composite=True):
    return joint(
        ("dfs_days", "dfs_event"),
        ("os_days", "died"),
        "treated",
        baseline,
        composite,
        cluster="trial",
    )


@pytest.fixture
def real(request):
    """A real study: its model for a given baseline, and its data."""

    def outside(name):
        return pd.read_csv(request.getfixturevalue("shared") / "data" / f"{name}.csv")

    def bmt(baseline="piecewise"):
        return joint(
            ("relapse_days", "relapse"),
            ("death_days", "death"),
            "disease + age",
            baseline,
            cluster="hospital",
        )

    return {
        "bmt": lambda: (bmt, bs.datasets.bmt()),
        "colon": lambda: (
            lambda baseline="piecewise": colon_model("rx", baseline),
            bs.datasets.colon(),
        ),
        "colon, all terms": lambda: (
            lambda baseline="piecewise": colon_model(COMPLETE, baseline),
            bs.datasets.colon(),
        ),
        "ovarian": lambda: (ovarian_model, outside("ovarian")),
        "composite": lambda: (trials, outside("composite_trials")),
    }[request.param]()


def test_ovarian_matches_the_textbook_programs(ovarian):
    means = converged(
        ovarian_model(bs.Piecewise(10), dependence="1", grid_reading="exact"), ovarian
    ).summary()["mean"]
    print(means)
    assert means.filter(like="beta_").tolist() == pytest.approx([0.207, 0.166], abs=0.015)
    assert means["tau"] == pytest.approx(0.506, abs=0.02)


@pytest.mark.parametrize(
    "real", ["bmt", "colon", "colon, all terms", "ovarian", "composite"], indirect=True
)
def test_defaults_converge_keep_coxs_effects_and_have_pieces_enough(real):
    make, data = real
    fit = converged(make(), data)
    ratios, death = fit.summary().dropna(subset="hr"), fit.model.endpoints[1]
    design = model_matrix(death.formula, data).iloc[:, 1:]
    estimate, error = cox(
        data[death.time], data[death.event], design, fit.model.cluster and data[fit.model.cluster]
    )
    ours = ratios.loc[ratios["endpoint"] == "death", "mean"].to_numpy()
    doubled = [
        e.replace(baseline=bs.Piecewise(2 * len(e.baseline.labels))) for e in fit.model.endpoints
    ]
    moved = (
        converged(fit.model.replace(endpoints=doubled), data).summary()["mean"][ratios.index]
        - ratios["mean"]
    ) / ratios["sd"]
    print(
        f"ours {ours.round(3)}, Cox {estimate.round(3)}, SE {error.round(3)}",
        f"doubling moves {abs(moved).max():.2f} SD",
    )
    assert (abs(ours - estimate) < error).all()
    assert abs(moved).max() < 0.25


def test_a_composite_endpoint_must_be_declared(shared):
    with pytest.raises(bs.DataError, match="composite"):
        bs.fit(trials(composite=None), pd.read_csv(shared / "data" / "composite_trials.csv"))


@pytest.mark.parametrize(
    ("clusters", "size", "eta"), [(500, 2, 0.5), (5, 2000, 0.5), (3, 200, 2.0), (50, 20, 0.01)]
)
@pytest.mark.long
def test_hard_geometries(clusters, size, eta):
    data = trial(clusters, size, eta=eta)
    fit = converged(model(), data)
    z = z_scores(fit, TRUTH | {"eta": eta})
    error = cox(
        data["death_time"], data["death"], data[["arm", "age"]], data["centre"] * (size > 2)
    )[1]
    widths = fit.idata.posterior["beta_death"].std(("chain", "draw")).to_numpy() / error
    print(f"largest |z| {abs(z).max():.2f}, SD over Cox's SE {widths.round(2)}")
    assert abs(z).max() < 3 and widths.max() <= 1.5


@long
@pytest.mark.parametrize(("months", "rounding"), [(3, np.floor), (24, np.ceil)])
def test_whole_months(months, rounding):
    rates = {"hazard_relapse": 1.5 * np.log(2) / months, "hazard_death": np.log(2) / months}
    data = bs.simulate(
        model(),
        subjects(20, 1000),
        TRUTH | rates | {"eta": 0.2},
        censoring=lambda rng, n: rng.uniform(0, 48, n),
        seed=1,
    )
    data[["relapse_time", "death_time"]] = rounding(data[["relapse_time", "death_time"]])
    fit = converged(model(), data)
    z, check = (
        z_scores(fit, {name: TRUTH[name] for name in ("beta_relapse", "beta_death", "tau")}),
        fit.check(),
    )
    print(fit.audit().grid, z.round(2), check)
    assert abs(z).max() < 3 and check.passed


@long
@pytest.mark.parametrize("alpha", [0, 1])
def test_ovarian_weibull_matches_the_accurate_integral(ovarian, joint_cox, alpha):
    reference = joint_cox["fits"][f"ovarian_weibull_alpha{alpha}"]["accurate_integral"]
    means = converged(
        ovarian_model("weibull", dependence="1", alpha=alpha, grid_reading="exact"), ovarian
    ).summary()["mean"]
    names = {
        "beta1": "beta_relapse[CXCL12]",
        "beta2": "beta_death[CXCL12]",
        "shape1": "shape_relapse",
        "shape2": "shape_death",
        "theta": "theta",
    }
    gaps = {
        k: round((means[name] - reference["estimate"][k]) / reference["se"][k], 2)
        for k, name in names.items()
    }
    print(gaps)
    assert max(map(abs, gaps.values())) < 0.5


@long
@pytest.mark.parametrize(
    "case",
    [
        "ovarian_spline_alpha0",
        "ovarian_indep_alpha0",
        "cmprsk_ovarian_alpha0",
        "ovarian_cond_alpha0",
    ],
)
def test_ovarian_splines_match_joint_cox(ovarian, joint_cox, case):
    reference, data = joint_cox["fits"][case]["joint_cox"], ovarian.copy()
    options = (
        {"copula": "independence"}
        if "indep" in case
        else {"dependence": None if "cond" in case else "1"}
    )
    if "cmprsk" in case:
        data["death"] *= data["t.event"] == data["t.death"]
        data["event"], data["t.death"] = data["event"] * (1 - data["death"]), data["t.event"]
        options = {"layout": "competing", "tau": reference["tau"]}
    # Two fits differ from the default spline's by 0.6 SE. joint.Cox has five basis functions on
    # equally spaced knots, too stiff for this relapse hazard, and those knots close the gap.
    stiff = bs.MSpline(knots=[3210, 6420]) if "indep" in case or "cond" in case else "mspline"
    means = converged(
        ovarian_model(stiff, alpha=0, grid_reading="exact", **options), data
    ).summary()["mean"]
    names = {
        "beta1": "beta_relapse[CXCL12]",
        "beta2": "beta_death[CXCL12]",
        "beta12": "beta_dependence[CXCL12]",
    }
    gaps = {
        k: round((means[name] - reference[k]["estimate"]) / reference[k]["SE"], 2)
        for k, name in names.items()
        if k in reference
    }
    print(gaps, means.get("tau"), reference.get("tau"))
    assert max(map(abs, gaps.values())) < 0.5
    if isinstance(reference.get("tau"), dict):
        assert means["tau"] == pytest.approx(reference["tau"]["estimate"], abs=0.04)


@long
@pytest.mark.parametrize(
    ("options", "tau"),
    [
        ({"layout": "paired"}, 0.5),
        ({"layout": "competing", "tau": 0.5}, 0.5),
        ({"entry": "entry", "entry_scheme": "alive"}, 0.5),
        ({"entry": "entry", "entry_scheme": "event-free"}, 0.5),
        ({"copula": "frank"}, -0.4),
    ],
    ids=["paired", "competing", "alive", "event-free", "negative"],
)
def test_layouts_entry_schemes_and_negative_dependence(options, tau):
    """Entry is imposed by discarding subjects, not by the simulator's own conditioning."""
    spec, rng = model(bs.Piecewise(8), **options), np.random.default_rng(0)
    data = trial(
        100, 40 if spec.entry else 20, 1, spec.replace(entry=None, entry_scheme=None), tau=tau
    )
    if spec.entry:
        data["entry"] = rng.uniform(0, 1, len(data))
        data = data[
            data["entry"] < data["relapse_time" if spec.enters_event_free else "death_time"]
        ]
    z = z_scores(converged(spec, data), TRUTH | {"tau": tau})
    print(f"{len(data)} subjects, z {z.round(2)}")
    assert abs(z).max() < 3


@long
@pytest.mark.parametrize("true", ["clayton", "gumbel", "frank"])
def test_compare_picks_the_true_copula(true):
    data = bs.simulate(model(copula=true), subjects(20, 100), TRUTH, censoring=censoring, seed=1)
    table = bs.compare(
        {
            c: converged(model(bs.Piecewise(8), copula=c), data, chains=2)
            for c in ("clayton", "gumbel", "frank")
        }
    )
    print(table[["elpd_diff", "dse"]])
    assert table.index[0] == true


@long
@pytest.mark.parametrize("copula", ["clayton", "independence", "gumbel", "frank"])
@pytest.mark.parametrize("real", ["colon", "ovarian"], indirect=True)
def test_each_copula_converges_on_real_data(real, copula):
    make, data = real
    print(converged(make().replace(copula=copula), data).loo().title)


def test_bladder_converges_as_competing_risks(shared):
    endpoints = (
        bs.Endpoint(name, "surtime", "status", formula="CHEMO + AGE", event_value=code)
        for name, code in (("recurrence", 1), ("death", 2))
    )
    fit = converged(
        bs.Model(*endpoints, cluster="center", layout="competing", tau=0.2),
        pd.read_csv(shared / "data" / "bladder.csv"),
    )
    assert fit.summary().loc["beta_recurrence[CHEMO]", "p_hr_below_1"] > 0.99


def test_diabetic_converges_as_paired_times():
    endpoints = (
        bs.Endpoint(eye, f"{eye}_months", f"{eye}_blind", formula="age")
        for eye in ("treated", "untreated")
    )
    assert (
        converged(bs.Model(*endpoints, layout="paired"), bs.datasets.diabetic())
        .summary()
        .loc["tau", "lower"]
        > 0
    )


@long
def test_the_horseshoe_shrinks_noise_and_keeps_signal():
    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(30)]
    covariates, truth = (
        pd.DataFrame(rng.normal(size=(300, 30)), columns=names),
        np.r_[0.7, -0.5, np.zeros(28)],
    )
    spec = bs.Model(bs.Endpoint("death", "time", "death", formula=" + ".join(names)))
    data = bs.simulate(
        spec, covariates, {"hazard_death": 1, "beta_death": truth}, censoring=2, seed=1
    )
    plain, shrunk = (
        converged(spec.replace(priors=p), data).summary()["mean"].to_numpy() - truth
        for p in ({}, {"beta_death": bs.Horseshoe()})
    )
    assert (shrunk[2:] ** 2).sum() < (plain[2:] ** 2).sum() / 4 and abs(shrunk[:2]).max() < 0.2
