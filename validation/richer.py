"""Coverage of the richer models' intervals, and how often `bs.refine` finds the right model."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import bayes_surv as bs
from validation import checks, designs
from validation.resuming import repeated

ILLNESS_DEATH = {
    "hazard_relapse": 0.9,
    "hazard_death_before": 0.25,
    "hazard_death_after": 1.2,
    "beta_relapse": [-0.5, 0.3],
    "beta_death_before": [-0.1, 0.5],
    "beta_death_after": [0.2, 0.1, -0.3],
    "alpha_death_before": 0.5,
    "alpha_death_after": 0.8,
    "eta": 0.5,
}
# The true effect of the arm fades in more steps than a fit has, at other times.
CUTS = np.geomspace(0.05, 2.5, 14)
FADING = np.linspace(-0.6, 0.6, len(CUTS) + 1)
QUICK: dict[str, Any] = {"chains": 2, "progress": False}

# A design takes a seed, and returns the model to fit, the data and the true coefficients.
type Design = tuple[bs.Model, pd.DataFrame, dict[str, Any]]


def _simulate(model: bs.Model, truth: dict[str, Any], seed: int, size: int = 50) -> pd.DataFrame:
    covariates = designs.subjects(10, size, seed)
    return bs.simulate(model, covariates, truth, censoring=designs.censoring, seed=seed)


def illness_death(seed: int, size: int = 50, **changes: float) -> Design:
    """Simulate three transitions, of which the last depends on the time of relapse."""
    model = bs.IllnessDeath(*designs.model().endpoints, cluster="centre")
    truth = ILLNESS_DEATH | changes
    return model, _simulate(model, truth, seed, size), truth


def fading_effect(seed: int) -> Design:
    """Simulate an arm's effect that fades. Its truth is its average over the study's events."""
    model = designs.model(formula="tve(arm) + age")
    true_model = model.replace(endpoints=[e.replace(tve_cuts=CUTS) for e in model.endpoints])
    drifts = {"drift_relapse": [FADING], "drift_death": [FADING]}
    data = _simulate(true_model, designs.TRUTH | drifts, seed)
    truth = {}
    for name in ("relapse", "death"):
        times = data.loc[data[name] == 1, f"{name}_time"]
        average = FADING[np.searchsorted(CUTS, times)].mean()
        truth[f"beta_{name}"] = np.add(designs.TRUTH[f"beta_{name}"], [average, 0])  # type: ignore[call-overload]
    return model, data, truth


def asymmetric_copula(seed: int) -> Design:
    """Couple most of death's hazard with two thirds of relapse's."""
    model = designs.model(copula="asymmetric-clayton")
    truth = designs.TRUTH | {"tau": 0.75, "coupling_relapse": 0.65, "coupling_death": 0.95}
    return model, _simulate(model, truth, seed), truth


def covered(design: Callable[[int], Design], seed: int) -> dict[str, bool]:
    """Fit one study, and tell which coefficients' 95% intervals hold the truth."""
    model, data, truth = design(seed)
    fit = bs.fit(model, data, seed=seed, **QUICK)
    found = {"converged": fit.diagnostics().passed}
    for hazard in model.hazards:
        name = f"beta_{hazard.name}"
        draws = fit.idata["posterior"][name]
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=(0, 1))
        inside = (lower <= truth[name]) & (truth[name] <= upper)
        terms = draws[f"term_{hazard.name}"].to_numpy()
        found |= {f"{name}[{term}]": bool(own) for term, own in zip(terms, inside, strict=True)}
    return found


def refine_default(seed: int) -> bool:
    """Tell whether a right default model is left unchanged."""
    data = _simulate(designs.model(), designs.TRUTH, seed, 100)
    return not bs.refine(designs.model(), data, seed=seed, **QUICK).changed


def refine_crossing(seed: int) -> bool:
    """Tell whether crossing hazards end in a copula model whose arm has no constant effect."""
    model, data, _ = checks.crossing_hazards(seed)
    found = bs.refine(model, data, seed=seed, **QUICK).fit.model
    freed = ["tve(arm)" in own.formula or own.strata == "arm" for own in found.hazards]
    return all(freed) and not found.illness_death


def refine_illness_death(seed: int, hazard_death_before: float = 0.05) -> bool:
    """Tell whether illness-death data end in that model. As in cancer, few die without relapse."""
    data = illness_death(seed, 100, hazard_death_before=hazard_death_before)[1]
    return bs.refine(designs.model(), data, seed=seed, **QUICK).fit.model.illness_death


def refine_near_copula(seed: int) -> bool:
    """Tell the same where relapse raises the hazard fivefold, which a copula nearly reproduces."""
    return refine_illness_death(seed, 0.25)


# Each with its number of studies, and the least share that must succeed.
SEARCHES: dict[Callable[[int], bool], tuple[int, float]] = {
    refine_default: (100, 0.9),
    refine_crossing: (40, 0.8),
    refine_illness_death: (40, 0.8),
    refine_near_copula: (40, 0.0),
}
DESIGNS = [illness_death, fading_effect, asymmetric_copula]


def main() -> bool:
    """Run the chosen parts, and return whether each meets its target."""
    warnings.simplefilter("ignore", bs.ConvergenceWarning)
    chosen = designs.options(__doc__, [own.__name__ for own in (*DESIGNS, *SEARCHES)])
    good = True
    for design in DESIGNS:
        if (name := design.__name__) in chosen.parts:
            found = repeated(chosen.folder, name, chosen.studies or 200, partial(covered, design))
            shares = pd.DataFrame(found).mean()
            print(f"{name}, {len(found)} studies:\n{shares.to_string()}", flush=True)
            good &= shares.drop("converged").between(0.92, 0.98).all()
    for search, (studies, least) in SEARCHES.items():
        if (name := search.__name__) in chosen.parts:
            found = repeated(chosen.folder, name, chosen.studies or studies, search)
            print(f"{name}: right in {sum(found)} of {len(found)} studies", flush=True)
            good &= np.mean(found) >= least
    return bool(good)


if __name__ == "__main__":
    sys.exit(not main())
