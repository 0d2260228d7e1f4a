"""What nested groups and PyMC expressions cost. Run with ``python -m benchmarks.groups``."""

import time
from collections.abc import Callable
from functools import partial

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm

import bayes_surv as bs
from benchmarks.measure import row, timed

_COVARIATES = "a + b + c + d + e"


def churn(groups: str = "", **options: str) -> bs.Model:
    """Return the joint model of downgrade and churn, with some `groups` in both formulas."""
    names, formula = ("downgrade", "churn"), _COVARIATES + groups
    return bs.Model(*(bs.Endpoint(n, f"{n}_time", n, formula=formula) for n in names), **options)


def customers(count: int) -> pd.DataFrame:
    """Return customers in 150 countries of very uneven size, in 6 regions."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(count, 5)), columns=list("abcde"))
    sizes = 1 / np.arange(1, 151)
    table["country"] = rng.choice(150, count, p=sizes / sizes.sum())
    table["region"] = table["country"] % 6
    truth = {"hazard_downgrade": 0.04, "hazard_churn": 0.03, "tau": 0.5}
    truth |= {"beta_downgrade": [-0.5, 0.3, 0.1, 0, -0.2], "beta_churn": [-0.3, 0.2, 0, 0.1, -0.1]}
    truth |= {"group_sd_downgrade": [0.3, 0.2], "group_sd_churn": [0.3, 0.2]}
    model = churn(" + (1 | region/country)")
    return bs.simulate(model, table, truth, censoring=rng.uniform(0, 72, count), seed=2)


def nesting(count: int = 100_000) -> None:
    """Time the fits with regions, each beside the same one with countries alone."""
    table = customers(count)
    pairs = {
        "Normal effects": (churn(" + (1 | country)"), churn(" + (1 | region/country)")),
        "A frailty": (churn(cluster="country"), churn(" + (1 | region)", cluster="country")),
    }
    bs.fit(churn(), table.head(500), seed=1, progress=False)  # This loads the kernel.
    row("Countries have", "CPU s alone", "With regions", "Ratio", "Converged")
    for name, models in pairs.items():
        runs = [timed(partial(bs.fit, model, table, seed=1, progress=False)) for model in models]
        (first, alone, _), (second, nested, _) = runs
        passed = first.diagnostics().passed and second.diagnostics().passed
        row(name, alone, nested, nested / alone, passed)


def expressions(count: int) -> None:
    """Sample the plain built model, and one with its default coefficients stated in PyMC."""
    table, model = customers(count), churn(cluster="region")

    def effects(name: str) -> Callable[[], object]:
        return lambda: pm.Normal(f"{name}_stated", 0, 1 / table[list("abcde")].std(), shape=5)

    stated = {name: effects(name) for name in ("beta_downgrade", "beta_churn")}
    rates = []
    for parameters in (None, stated):
        compiled = nutpie.compile_pymc_model(bs.build(model, table, parameters=parameters))
        start = time.process_time()
        idata = nutpie.sample(compiled, chains=4, seed=1, adaptation="low_rank", progress_bar=False)
        seconds = time.process_time() - start
        sizes = az.ess(idata, var_names=[*stated, "tau"])
        rates.append(min(float(size.min()) for size in sizes.data_vars.values()) / seconds)
    row(count, *rates, rates[1] / rates[0])


if __name__ == "__main__":
    nesting()
    row("Rows", "Effective draws a CPU s, plain", "With parameters=", "Ratio")
    for rows in (1_000, 5_000):
        expressions(rows)
