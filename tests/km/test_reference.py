"""Agreement with R's survival package, to 1e-9."""

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs

SCALES = ("log-log", "log", "plain")


def agree(ours, theirs, what=""):
    theirs = np.array(theirs, object)
    theirs = np.where(theirs == "NA", np.nan, theirs).astype(float)
    np.testing.assert_allclose(np.asarray(ours, float), theirs, rtol=0, atol=1e-9, err_msg=what)


@pytest.fixture(scope="module")
def ovarian(shared):
    return pd.read_csv(shared / "data" / "ovarian_km_inputs.csv")


@pytest.fixture(scope="module")
def km_cases(r_survival, ovarian):
    cases = {}
    for name, case in r_survival["km_tiny"].items():
        given = {key.replace("weight", "weights"): x for key, x in case["input"].items()}
        cases[name] = given | case.get("options", {}), case["result"]
    for name, result in r_survival["ovarian"]["km"].items():
        rows, extra = ovarian, {}
        if name.startswith("group"):
            rows = ovarian[ovarian["group"] == int(name[6:])]
        elif name == "delayed_entry":
            rows = ovarian.dropna()
            extra = {"entry": rows["entry"]}
        elif name.startswith("weight"):
            column = name.removesuffix("_robust_false")
            extra = {"weights": rows[column], "robust": None if column == name else False}
        cases[name] = {"time": rows["time"], "event": rows["event"]} | extra, result
    # R drops the row whose entry equals its exit. We refuse it, and agree on the other rows.
    given, result = cases["entry_equals_exit"]
    with pytest.raises(bs.DataError, match="entry at or after the exit"):
        bs.kaplan_meier(**given)
    cases["entry_equals_exit"] = {key: np.delete(x, 2) for key, x in given.items()}, result
    assert len(cases) == 26
    return cases


@pytest.mark.parametrize("scale", SCALES)
def test_life_table_and_median(km_cases, scale):
    columns = {"time": "time", "at_risk": "n.risk", "events": "n.event", "censored": "n.censor"}
    for name, (given, r) in km_cases.items():
        km, limits = bs.kaplan_meier(**given, limits=scale), r["ci"][scale]
        for ours, theirs in (columns | {"survival": "surv"}).items():
            agree(km.table[ours], r[theirs], f"{name} {ours}")
        agree(km.std_error, r["std.err"], name)
        agree(km.table[["lower", "upper"]].T, [limits["lower"], limits["upper"]], name)
        medians = [limits[key] for key in ("median", "median_lower", "median_upper")]
        agree(km.summary().loc[0, ["median", "lower", "upper"]], medians, name)


@pytest.mark.parametrize("scale", SCALES)
def test_quartiles(km_cases, scale):
    for name, (given, r) in km_cases.items():
        km, theirs = bs.kaplan_meier(**given, limits=scale), r["ci"][scale]["quantiles"]
        ours = km.quantile(theirs["probs"])
        # R's quantile() departs from its own summary() in two cases, and we follow summary():
        # a curve that ends exactly at the level, and a limit that rises again.
        ends_there = np.isclose(1 - ours["probability"], km.table["survival"].iloc[-1])
        agree(ours["time"][~ends_there], np.array(theirs["quantile"], object)[~ends_there], name)
        for side in ("lower", "upper"):
            if not (km.table[side].diff() > 0).any():
                agree(ours[side], theirs[side], f"{name} {side}")


def test_restricted_mean(km_cases):
    for name, (given, r) in km_cases.items():
        # R keeps Greenwood's variance for the mean, also beside a robust curve.
        km = bs.kaplan_meier(**given | {"robust": False})
        for mean in (mean for mean in r["rmean"] if "error" not in mean):
            ours = km.restricted_mean(mean["tau"], extend=True)
            agree(ours.loc[0, ["mean", "std_error"]], [mean["rmean"], mean["se"]], name)


def test_nelson_aalen(km_cases):
    for name, (given, r) in km_cases.items():
        kinds = {"discrete": "nelson_aalen"}
        if "weights" not in given:
            kinds["split"] = "fleming_harrington_ctype2"
        for ties, key in kinds.items():
            table = bs.nelson_aalen(**given, ties=ties).table
            agree(table["cumulative_hazard"], r[key]["cumhaz"], f"{name} {ties}")
            agree(table["std_error"], r[key]["std.chaz"], f"{name} {ties}")


def test_logrank(r_survival, ovarian):
    tiny = dict(r_survival["logrank_tiny"])
    with pytest.raises(bs.DataError, match="only one group"):
        bs.logrank(*tiny.pop("one_group")["input"].values())
    cases = [(bs.logrank(*case["input"].values()), case["result"]) for case in tiny.values()]
    for r in r_survival["ovarian"]["logrank"].values():
        by, *strata = r["formula"].split("~ ")[1].removesuffix(")").split(" + strata(")
        options = {"strata": ovarian[strata[0]] if strata else None, "rho": r["rho"]}
        cases.append((bs.logrank(ovarian["time"], ovarian["event"], ovarian[by], **options), r))
    assert len(cases) == 10
    for ours, r in cases:
        for column, key in {"subjects": "n", "observed": "obs", "expected": "exp"}.items():
            agree(ours.table[column], np.reshape(r[key], (len(r["n"]), -1)).sum(axis=1))
        agree(ours.covariance, r["var"])
        agree([ours.statistic, ours.p_value], [r["chisq"], r["pvalue"]])


@pytest.mark.parametrize("scale", SCALES)
def test_aalen_johansen(r_survival, ovarian, scale):
    cases = {
        name: (
            {k.replace("weight", "weights"): x for k, x in case["input"].items()},
            case["result"],
        )
        for name, case in r_survival["aj_tiny"].items()
    }
    for name, r in r_survival["ovarian"]["aalen_johansen"].items():
        rows = ovarian if name == "all" else ovarian[ovarian["group"] == int(name[6:])]
        cases[name] = {"time": rows["first_time"], "cause": rows["cause"]}, r
    assert len(cases) == 11
    for name, (given, r) in cases.items():
        table = bs.aalen_johansen(**given, limits=scale).table
        for cause, ours in table.groupby("cause"):
            theirs = {"events": r["n.event"], "incidence": r["pstate"], "std_error": r["std.err"]}
            for column, matrix in (theirs | r["ci"][scale]).items():
                state = r["states"].index(cause)
                agree(ours[column], [row[state] for row in matrix], f"{name} {cause} {column}")
            agree(ours["event_free"], [row[0] for row in r["pstate"]], name)
            agree(ours[["time", "at_risk", "censored"]].T, [r["time"], r["n.risk"], r["n.censor"]])
