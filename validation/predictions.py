"""Predictions against brute force over all rows, and against an independent simulation.

Brute force is the engine with every row under every draw, on far finer rules. The simulation shares
only the posterior draws and the design matrices with it.
"""

from collections.abc import Callable
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd

import bayes_surv as bs
from bayes_surv.analysis.prediction import averages, engine
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.core.arrays import Floats
from benchmarks.measure import header, row

YEAR = 365.25
DRAWS = 400
SUBJECTS = 600_000  # With a tenth of these, chance alone moves a limit by 0.1 SD.
TIMES = YEAR * np.array([1, 5, 20, 50])
AGES = np.arange(120.0)
LIFE = 5e-5 * np.exp(0.09 * AGES)
WANES = (5 * YEAR, 10 * YEAR)
rng = np.random.default_rng(1)


def time_at(starts: Floats, rates: Floats, since: Floats | float, more: Floats) -> Floats:
    """Return when a piecewise-constant hazard has added up to `more`, counting from `since`."""
    edges = np.append(starts, 1e30)
    reached = np.append(0, np.cumsum(rates * np.diff(edges)))
    return np.interp(np.interp(since, edges, reached) + more, reached, edges)


def waned_event(
    starts: Floats, rates: Floats, ratio: Floats, log_effect: float, origin: Floats
) -> Floats:
    """Return event times by thinning, on a clock set at `origin`, under an effect that wanes."""
    time, waiting = np.zeros(len(ratio)), np.arange(len(ratio))
    most = max(log_effect, 0)
    while len(waiting):
        more = rng.exponential(size=len(waiting)) / (ratio[waiting] * np.exp(most))
        time[waiting] = time_at(starts, rates, time[waiting], more)
        weight = np.interp(origin[waiting] + time[waiting], WANES, [1, 0])
        waiting = waiting[rng.uniform(size=len(waiting)) > np.exp(weight * log_effect - most)]
    return origin + time


def illness_death() -> tuple[Callable[[], list[Floats]], Floats]:
    """Return all patients' survival and gain in QALYs: how to predict them, and as simulated."""
    colon, arms = bs.datasets.colon(), ["Obs", "Lev+5FU"]
    life = bs.LifeTable(pd.DataFrame({"age": AGES, "hazard_per_year": LIFE}))
    first, death = (
        bs.Endpoint(name, f"{name}_days", name, formula="rx + age")
        for name in ("recurrence", "death")
    )
    model = bs.IllnessDeath(first, death.replace(background=life), time_unit="days")
    fit = bs.fit(model, colon, seed=1, progress=False)
    asked = {"waning": bs.Waning("rx", to="Obs", start=WANES[0], stop=WANES[1]), "draws": DRAWS}
    terms = {"value": {"event-free": 0.8, "recurrence": 0.5}, "per": "year"}

    def predicted() -> list[Floats]:
        trace = fit.cohort_trace("rx", arms[1:], cycle="year", horizon=TIMES[-1], **asked).draws
        gain = fit.contrast("rx", arms, TIMES[-1], quantity="lifetime_value", **terms, **asked)
        return [trace.sel(state="death", cycle=[1, 5, 20, 50]), gain.draws.sel(state="total")]

    control, treated = (Request.of(fit.fitted, colon.assign(rx=arm), draws=DRAWS) for arm in arms)
    draws, who = control.draws(), np.resize(np.arange(len(colon)), SUBJECTS // 929 * 929)
    age, onset = colon["age"].to_numpy()[who], draws.resolved.encodings[2]

    def simulated(draw: int, arm: Request) -> tuple[Floats, Floats]:
        def event(k: int, origin: Floats, shift: Floats | float = 0.0) -> Floats:
            hazard = draws.model.hazards[k]
            beta, rates = (draws.values[f"{p}_{hazard.name}"][draw] for p in ("beta", "hazard"))
            untreated = control.x.design[k] @ beta
            ratio = np.exp(untreated[who] + shift * beta[-1])
            effect = arm.x.design[k][0] @ beta - untreated[0]
            return waned_event(hazard.baseline.starts, rates, ratio, effect, origin)

        ill, direct = (np.minimum(event(k, np.zeros(len(who))), 1e6) for k in (0, 1))
        later = event(2, ill, np.minimum(ill, fit.fitted.resolved.follow_up) - onset.centre[-1])
        natural = np.minimum(time_at(AGES, LIFE, age, rng.exponential(size=len(who))), 120) - age
        dead = np.minimum(np.where(ill < direct, later, direct), natural * YEAR)
        return np.minimum(ill, dead), dead

    found = []
    for draw in range(DRAWS):
        # The arms share their random numbers, as far as thinning lets them.
        state, qalys = rng.bit_generator.state, []
        for arm in (control, treated):
            rng.bit_generator.state = state
            free, dead = simulated(draw, arm)
            qalys.append((0.3 * free.clip(max=TIMES[-1]) + 0.5 * dead.clip(max=TIMES[-1])) / YEAR)
        found.append([*(dead[:, None] <= TIMES).mean(axis=0), np.mean(qalys[1] - qalys[0])])
    return predicted, np.array(found)


def frailty_copula() -> tuple[Callable[[], list[Floats]], Floats]:
    """Return the same for a patient from an unknown hospital, under the default model."""
    endpoints = (
        bs.Endpoint(name, f"{name}_days", name, formula="disease") for name in ("relapse", "death")
    )
    model = bs.Model(*endpoints, cluster="hospital", time_unit="days")
    fit = bs.fit(model, bs.datasets.bmt(), seed=1, progress=False)
    new = pd.DataFrame({"disease": ["ALL"]})

    def predicted() -> list[Floats]:
        return [
            fit.survival(new, TIMES, "event-free", draws=DRAWS).draws,
            fit.cumulative_incidence(new, TIMES, draws=DRAWS).draws,
            fit.restricted_mean(new, TIMES, draws=DRAWS).draws,
        ]

    request = Request.of(fit.fitted, new, draws=DRAWS)
    draws, found = request.draws(), []
    for draw in range(DRAWS):
        values = {name: value[draw] for name, value in draws.values.items()}
        odds = np.exp(request.x.dependence[0] @ values["beta_dependence"])
        theta = 2 * odds * values["tau"] / (1 - values["tau"])
        frailty = np.maximum(rng.gamma(1 / values["eta"], values["eta"], SUBJECTS), 1e-100)
        # Marshall and Olkin's mixture, in logs.
        mixing = np.log(rng.gamma(1 / theta + 1, size=SUBJECTS)) - theta * rng.exponential(
            size=SUBJECTS
        )
        times = []
        for k, (hazard, power) in enumerate(
            zip(draws.model.hazards, (1, values["alpha"]), strict=True)
        ):
            H = np.logaddexp(0, np.log(rng.exponential(size=SUBJECTS)) - mixing) / theta
            ratio = frailty**power * np.exp(request.x.design[k][0] @ values[f"beta_{hazard.name}"])
            times.append(
                time_at(hazard.baseline.starts, values[f"hazard_{hazard.name}"], 0, H / ratio)
            )
        relapse, death = (time[:, None] for time in times)
        each = [
            np.minimum(relapse, death) > TIMES,
            relapse < np.minimum(death, TIMES),
            np.minimum(death, TIMES),
        ]
        found.append(np.hstack(each).mean(axis=0))
    return predicted, np.array(found)


def gaps(found: Floats, reference: Floats) -> list[float]:
    """Return the largest gap in a mean and in a limit, in posterior SDs."""
    sd = reference.std(axis=0)
    limits = [np.quantile(draws, [0.025, 0.975], axis=0) for draws in (found, reference)]
    means = abs((found - reference).mean(axis=0))
    return [float((means / sd).max()), float((abs(limits[0] - limits[1]) / sd).max())]


def main() -> None:
    """Print the gaps, and fail if one is over 0.05 SD in a mean or 0.1 in a limit."""
    header("Model", "Brute force: mean", "Limit", "Simulation: mean", "Limit")
    passed = True
    for name, case in {"Frailty-copula": frailty_copula, "Illness-death": illness_death}.items():
        predicted, simulated = case()

        def draws(predicted: Callable[[], list[Floats]] = predicted) -> Floats:
            return np.hstack([np.reshape(np.asarray(part), (DRAWS, -1)) for part in predicted()])

        found = draws()
        with ExitStack() as stack:
            stack.enter_context(patch.object(engine, "_SD_SHARE", 5e-4))
            stack.enter_context(patch.object(averages, "_CHEAP", 10**15))
            largest = [*gaps(found, draws()), *gaps(found, simulated)]
        row(name, *largest)
        passed &= bool((np.array(largest) <= [0.05, 0.1, 0.05, 0.1]).all())
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
