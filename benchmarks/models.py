"""Every kind of model against the default one."""

import resource
import subprocess
import sys
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.targets import compile_target
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.spec.changes import as_illness_death
from benchmarks import textbook
from benchmarks.measure import customers, header, least_ess, row, timed

SEEDS = range(1, 8)
# The steps of the grids, in months.
STEPS = {"on a monthly grid": 1, "on a quarterly grid": 3, "on a yearly grid": 12}
TVE = "`tve` on every term"
# The changes to each endpoint, and to the model.
VARIANTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "Default": ({}, {}),
    "HalfNormal prior on eta": ({}, {"priors": {"eta": bs.Prior("HalfNormal")}}),
    "Weibull": ({"baseline": "weibull"}, {}),
    "M-splines": ({"baseline": "mspline"}, {}),
    "Three strata": ({"strata": "stratum"}, {}),
    "Delayed entry, alive": ({}, {"entry": "entry", "entry_scheme": "alive"}),
    "Delayed entry, event-free": ({}, {"entry": "entry", "entry_scheme": "event-free"}),
    "Log-normal frailty": ({}, {"frailty": "lognormal"}),
    "Gumbel": ({}, {"copula": "gumbel"}),
    "Frank": ({}, {"copula": "frank"}),
    "Asymmetric Clayton": ({}, {"copula": "asymmetric-clayton"}),
    TVE: ({}, {}),
}


def varied(model: bs.Model, table: pd.DataFrame, name: str) -> tuple[bs.Model, pd.DataFrame]:
    """Return a variant of a model, and the table with random strata and an entry for everyone."""
    of_endpoints, of_model = VARIANTS[name]
    endpoints = [endpoint.replace(**of_endpoints) for endpoint in model.endpoints]
    rng = np.random.default_rng(0)
    entry = table[model.endpoints[0].time] * rng.uniform(0, 0.3, len(table))
    table = table.assign(stratum=rng.integers(0, 3, len(table)), entry=entry)
    if name == TVE:
        endpoints = [own.replace(formula=f"tve({own.formula})") for own in endpoints]
    return model.replace(endpoints=endpoints, **of_model), table


def ovarian(name: str) -> tuple[bs.Model, pd.DataFrame]:
    """Return a variant of the default model of the ovarian data."""
    model = bs.Model(
        bs.Endpoint("relapse", "t.event", "event", formula="CXCL12"),
        bs.Endpoint("death", "t.death", "death", formula="CXCL12"),
        cluster="group",
    )
    return varied(model, pd.read_csv(textbook.shared() / "data" / "ovarian.csv"), name)


def fit_rate(name: str, seed: int) -> float:
    """Return the effective draws per CPU second of a whole fit."""
    return _rate(*ovarian(name), seed)


def _rate(model: bs.Model, table: pd.DataFrame, seed: int) -> float:
    fit, cpu, _ = timed(lambda: bs.fit(model, table, seed=seed, progress=False))
    return least_ess(fit) / cpu


def first_result(name: str) -> float:
    """Return the CPU seconds of a new process that fits a variant and summarises it."""
    script = (
        "from benchmarks.models import *; "
        f"bs.fit(*ovarian({name!r}), seed=1, progress=False).summary()"
    )
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-c", script], check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def gradient_seconds(cases: dict[str, tuple[bs.Model, pd.DataFrame]]) -> dict[str, float]:
    """Return the CPU seconds of one gradient. The cases take turns, and so share any noise."""
    targets = {}
    for name, (model, table) in cases.items():
        made = prepare(model, table)
        counts = EventCounts.of(made.resolved, made.subjects)
        targets[name] = compile_target(made.resolved, made.subjects, counts, "auto")
    seconds: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(15):
        for name, target in targets.items():
            points = np.random.default_rng(0).uniform(-0.5, 0.5, (10, target.size))
            cpu = timed(lambda target=target, points=points: [*map(target.log_density, points)])[1]
            seconds[name].append(cpu / len(points))
    return {name: median(own) for name, own in seconds.items()}


def grids() -> None:
    """Print the cost of a gradient for times on a grid, against the same times known exactly."""
    joint, table = customers(100_000)
    times = [endpoint.time for endpoint in joint.endpoints]
    models = {"One endpoint": joint.replace(endpoints=joint.endpoints[1:]), "Two endpoints": joint}
    header("Model", "Exact, ns per subject", *(f"Cost {name}" for name in STEPS))
    for name, model in models.items():
        cases = {"exact": (model, table)}
        for grid, step in STEPS.items():
            cases[grid] = model, table.assign(**step * np.ceil(table[times] / step))
        seconds = gradient_seconds(cases)
        row(name, seconds["exact"] * 1e4, *(seconds[grid] / seconds["exact"] for grid in STEPS))


def illness_death() -> None:
    """Print the illness-death model's effective draws per CPU second, against the default's."""
    default, table = ovarian("Default")
    colon = [
        bs.Endpoint(name, f"{name}_days", name, formula="rx + node4 + age + sex + obstruct")
        for name in ("recurrence", "death")
    ]
    cases = {
        "Ovarian, as recorded": (default, table),
        "Ovarian, times taken as exact": (default.replace(grid_reading="exact"), table),
        "Colon": (bs.Model(*colon), bs.datasets.colon()),
    }
    fit_rate("Default", 0)
    header("Data", "Illness-death against the default")
    for name, (model, data) in cases.items():
        pair = model, as_illness_death(model)
        rates = pd.DataFrame([[_rate(own, data, seed) for own in pair] for seed in SEEDS[:3]])
        row(name, rates[1].median() / rates[0].median())


def variants() -> None:
    """Print each variant's speed against the default model's."""
    fit_rate("Default", 0)
    rounds = [{name: fit_rate(name, seed) for name in VARIANTS} for seed in SEEDS]
    rates = pd.DataFrame(rounds).median()
    first = pd.Series({name: first_result(name) for name in VARIANTS})
    base = customers(100_000)
    gradients = pd.Series(gradient_seconds({name: varied(*base, name) for name in VARIANTS}))
    header("Model", "Effective draws per CPU second", "Gradient's cost", "First result's cost")
    for name in VARIANTS:
        row(name, *(own[name] / own["Default"] for own in (rates, gradients, first)))
    print(
        f"\nThe default model gives {rates['Default']:,.0f} effective draws per CPU second, takes "
        f"{gradients['Default'] * 1e4:.1f} ns per subject for a gradient, and "
        f"{first['Default']:.1f} CPU seconds to its first result."
    )
