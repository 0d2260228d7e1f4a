"""Fits from fixed draws, for models that cover every pair of options."""

from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd

import bayes_surv as bs
from tests.support import subjects, with_draws

OPTIONS = {
    "kind": ["one", "clayton", "frank", "competing", "paired", "reset", "forward"],
    "baseline": ["piecewise", "weibull", "lognormal", "mspline"],
    "cluster": [None, "frailty", "varying"],
    "extra": [None, "cure", "life table", "strata", "tve"],
    "times": ["exact", "grid", "renewal"],
    "future": [None, "waning", "path"],
}
AGES = np.arange(0, 110, 5)
LIFE = bs.LifeTable(
    pd.DataFrame({"age": AGES, "hazard_per_year": 1e-4 * np.exp(0.08 * AGES)}), age="years_old"
)
STEP = 0.5
SHAPED = ("weibull", "lognormal")


def is_allowed(case):
    """Leave out what the product refuses."""
    accelerated, varying = case["baseline"] == "lognormal", case["cluster"] == "varying"
    return not (
        (varying and (accelerated or case["future"] == "waning" or case["extra"] == "tve"))
        or (accelerated and case["extra"] == "tve")
        or (case["kind"] == "competing" and case["extra"] == "life table")
    )


def covering():
    """Return few cases, in which every allowed pair of options occurs, by a greedy choice."""
    cases = [dict(zip(OPTIONS, values, strict=True)) for values in product(*OPTIONS.values())]
    pairs = [(case, set(combinations(case.items(), 2))) for case in cases if is_allowed(case)]
    left, chosen = set().union(*(held for _, held in pairs)), []
    while left:
        case, held = max(pairs, key=lambda pair: len(pair[1] & left))
        chosen.append(tuple(case.values()))
        left -= held
    return chosen


def name(case):
    return "-".join(filter(None, case))


@cache
def table_for(kind, times, rows=90):
    rng = np.random.default_rng(0)
    table = subjects(3, rows // 3).assign(
        years_old=rng.integers(50, 75, rows).astype(float), site=rng.choice(["a", "b"], rows), n=1
    )
    first, last, censoring = rng.exponential([[2], [3], [6]], (3, rows))
    if times != "exact":
        first, last, censoring = (STEP * np.ceil(t / STEP) for t in (first, last, censoring))
    if kind == "competing":
        died, time = last < np.minimum(first, censoring), np.min([first, last, censoring], axis=0)
        relapsed = ~died & (first <= censoring)
        return table.assign(relapse_time=time, relapse=relapsed, death_time=time, death=died)
    until = censoring if kind == "paired" else np.minimum(last, censoring)
    return table.assign(
        relapse_time=np.minimum(first, until),
        relapse=first <= until,
        death_time=np.minimum(last, censoring),
        death=last <= censoring,
    )


@cache
def fit_for(case, draws):
    """Return the case's fit and table, and the options of its predictions."""
    spec, table, asked = model_for(case)
    return with_draws(spec, table, draws), table, asked


def model_for(case, rows=90):
    kind, baseline, cluster, extra, times, future = case
    formula = "arm + " + ("tve(age)" if extra == "tve" else "age")
    formula += " + (arm | centre)" * (cluster == "varying")
    shared = {"formula": formula, "baseline": baseline}
    shared |= {"renewal": STEP} if times == "renewal" else {}
    terminal = {"cure": {"cure": "arm"}, "life table": {"background": LIFE}}
    terminal["strata"] = {"strata": "site"}
    relapse = bs.Endpoint("relapse", "relapse_time", "relapse", composite=False, **shared)
    death = bs.Endpoint("death", "death_time", "death", **shared, **terminal.get(extra, {}))
    options = {"cluster": cluster and "centre", "time_unit": "years", "weights": "n"}
    options |= {"time_grid": STEP} if times == "grid" else {}
    options |= {"grid_reading": "end"} if times == "grid" and baseline in SHAPED else {}
    if kind in ("reset", "forward"):
        spec = bs.IllnessDeath(relapse, death, clock=kind, **options)
    elif kind == "one":
        spec = bs.Model(death, **options)
    elif kind in ("competing", "paired"):
        options |= {"layout": kind} | ({"tau": 0.4} if kind == "competing" else {})
        spec = bs.Model(relapse.replace(composite=None), death, **options)
    else:
        spec = bs.Model(relapse, death, copula=kind, **options)
    table = table_for(kind, times, rows)
    asked = {"waning": bs.Waning("arm", to=0, start=1, stop=3)} if future == "waning" else {}
    asked |= {"paths": {"age": {0.7: 1.0}}} if future == "path" else {}
    return spec, table, asked | {"progress": False}
