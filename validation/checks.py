"""How often `fit.check` fails a right model, and a wrong one. An interrupted run resumes."""

import sys
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import bayes_surv as bs
from validation import designs
from validation.resuming import repeated

# A scenario takes a seed, and returns the model to fit, the data, and what to check by.
type Scenario = tuple[bs.Model, pd.DataFrame, str | None]
N = 1000


def _trial(seed: int) -> tuple[pd.DataFrame, np.random.Generator]:
    return designs.subjects(10, N // 10, seed), np.random.default_rng([seed, 1])


def _simulate(
    covariates: pd.DataFrame,
    censoring: object,
    seed: int,
    model: bs.Model | None = None,
    **truth: object,
) -> pd.DataFrame:
    return bs.simulate(
        model or designs.model(), covariates, designs.TRUTH | truth, censoring=censoring, seed=seed
    )


def light_censoring(seed: int) -> Scenario:
    """Censor about a tenth of deaths."""
    trial, rng = _trial(seed)
    return designs.model(), _simulate(trial, rng.uniform(0, 25, N), seed), None


def heavy_censoring(seed: int) -> Scenario:
    """Censor 70% of deaths."""
    trial, rng = _trial(seed)
    return designs.model(), _simulate(trial, rng.uniform(0, 1.1, N), seed), None


def follow_up_by_cluster(seed: int) -> Scenario:
    """Follow some centres ten times as long as others."""
    trial, rng = _trial(seed)
    longest = np.geomspace(0.5, 5, 10)[trial["centre"]]
    return designs.model(), _simulate(trial, longest * rng.uniform(0.5, 1, N), seed), None


def first_follow_up_ends_early(seed: int) -> Scenario:
    """Stop looking for relapses long before follow-up for death ends."""
    trial, rng = _trial(seed)
    censoring = {"relapse": rng.exponential(1.0, N), "death": designs.censoring}
    return designs.model(), _simulate(trial, censoring, seed), None


def signup_cohort(seed: int) -> Scenario:
    """Let late signups have higher hazards and, by the as-of date, shorter follow-up."""
    trial, rng = _trial(seed)
    trial["signup"], model = rng.uniform(0, 3, N), designs.model(formula="arm + signup")
    effects = {"beta_relapse": [-0.5, 0.5], "beta_death": [-0.3, 0.6]}
    return model, _simulate(trial, 3.05 - trial["signup"], seed, model, **effects), "signup"


def rounded_to_30_days(seed: int) -> Scenario:
    """Record times on a 30-day grid, rounded up, down or to the nearest in turn."""
    data = _simulate(_trial(seed)[0], designs.censoring, seed)
    times = ["relapse_time", "death_time"]
    data[times] = 30 * (np.ceil, np.floor, np.round)[seed % 3](data[times] * 365 / 30)
    return designs.model(), data, None


def independence_for_tau_half(seed: int) -> Scenario:
    """Fit the independence copula to a tau of 0.5."""
    return (
        designs.model(copula="independence"),
        _simulate(_trial(seed)[0], designs.censoring, seed),
        None,
    )


def one_piece_for_weibull(seed: int) -> Scenario:
    """Fit a constant hazard to a Weibull of shape 2."""
    shapes = {"shape_relapse": 2, "shape_death": 2}
    data = _simulate(_trial(seed)[0], designs.censoring, seed, designs.model("weibull"), **shapes)
    return designs.model(bs.Piecewise(1)), data, None


def crossing_hazards(seed: int) -> Scenario:
    """Fit one hazard ratio to arms with Weibull shapes of 0.75 and 1.3."""
    endpoints = [e.replace(strata="arm") for e in designs.model("weibull", "age").endpoints]
    shapes = {"shape_relapse": [0.75, 1.3], "shape_death": [0.75, 1.3]}
    truth = bs.Model(*endpoints, cluster="centre")
    data = _simulate(
        _trial(seed)[0], designs.censoring, seed, truth, beta_relapse=0.3, beta_death=0.2, **shapes
    )
    return designs.model(), data, "arm"


def no_frailty(seed: int) -> Scenario:
    """Leave out a frailty of variance 0.5."""
    return (
        designs.model(cluster=None),
        _simulate(_trial(seed)[0], designs.censoring, seed),
        "centre",
    )


RIGHT = [
    light_censoring,
    heavy_censoring,
    follow_up_by_cluster,
    first_follow_up_ends_early,
    signup_cohort,
    rounded_to_30_days,
]
WRONG = [independence_for_tau_half, one_piece_for_weibull, crossing_hazards, no_frailty]


def failures(scenario: Callable[[int], Scenario], seed: int) -> list[str]:
    """Fit and check one study, and return what the check finds."""
    model, data, by = scenario(seed)
    with warnings.catch_warnings(action="ignore", category=bs.ConvergenceWarning):
        fit = bs.fit(model, data, seed=seed, chains=2, progress=False)
    return fit.check(by, progress=False).failures


def _numbered(scenario: Callable[[int], Scenario], first: int, number: int) -> list[str]:
    return failures(scenario, first + number)


def main() -> bool:
    """Run the chosen scenarios, and return whether the checks are quiet and sharp enough."""
    scenarios = {scenario.__name__: scenario for scenario in RIGHT + WRONG}
    chosen, good, alarms = designs.options(__doc__, list(scenarios)), True, []
    for index, (name, scenario) in enumerate(scenarios.items()):
        if name not in chosen.parts:
            continue
        studies = chosen.studies or (24 if scenario in RIGHT else 30)
        found = repeated(chosen.folder, name, studies, partial(_numbered, scenario, 1000 * index))
        failed = [bool(own) for own in found]
        print(f"{name}: the check failed in {sum(failed)} of {studies} studies", flush=True)
        alarms += failed * (scenario in RIGHT)
        good &= scenario in RIGHT or np.mean(failed) >= 0.9
    if alarms:
        print(f"Right models: {sum(alarms)} false alarms in {len(alarms)} studies")
    return good and sum(alarms) <= 0.1 * len(alarms)


if __name__ == "__main__":
    sys.exit(not main())
