"""Simulation-based calibration, and coverage at fixed truths. An interrupted run resumes."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binomtest

import bayes_surv as bs
from bayes_surv.workflow.operating_characteristics import holm
from validation import designs


@dataclass(frozen=True)
class Broken(bs.Clayton):
    """Simulates as Clayton, but its likelihood lacks the factor 1 + theta of a double event."""

    kind = "broken"

    def log_term(self, h1: Any, h2: Any, d1: Any, d2: Any, theta: Any, xp: Any = np) -> Any:
        return super().log_term(h1, h2, d1, d2, theta, xp) - d1 * d2 * xp.log1p(theta)


# Copula, clusters, subjects in each, studies.
CALIBRATIONS = {
    "few-large": ("clayton", 4, 75, 300),
    "many-small": ("clayton", 30, 8, 300),
    "independence": ("independence", 8, 25, 100),
    "gumbel": ("gumbel", 8, 25, 100),
    "frank": ("frank", 6, 15, 100),
    "broken": (Broken, 6, 15, 20),
}
# A broken likelihood shows without the slow fits near a tau of 1.
NARROWED = {"broken": bs.Prior("Uniform", lower=0.1, upper=0.8)}
COVERAGES = {"5x100": (5, 100, 300), "30x20": (30, 20, 300)}


def run(model: bs.Model, clusters: int, size: int, **options: Any) -> Any:
    """Run and print one study."""
    covariates = designs.subjects(clusters, size)
    result = bs.study(model, covariates, designs.TRUTH, censoring=designs.censoring, **options)
    print(result, end="\n\n", flush=True)
    return result


def main() -> bool:
    """Run the chosen parts, and return whether all came out as they should."""
    chosen, good, headline = designs.options(__doc__, [*COVERAGES, *CALIBRATIONS]), True, []
    for seed, part in enumerate([*COVERAGES, *CALIBRATIONS]):
        if part not in chosen.parts:
            continue
        print(f"== {part}")
        copula, *sizes, studies = CALIBRATIONS.get(part) or ("clayton", *COVERAGES[part])
        studies, calibrate = chosen.studies or studies, part in CALIBRATIONS
        options = {"studies": studies, "calibrate": calibrate, "folder": chosen.folder}
        options |= {"chains": 2} if calibrate else {}  # a rank needs no more
        priors = {"tau": NARROWED[part]} if part in NARROWED else {}
        result = run(designs.model(copula=copula, priors=priors), *sizes, seed=seed, **options)
        if calibrate:
            good &= result.passed == (part != "broken")
        else:
            own = result.table[result.table["parameter"].str.match("beta_(relapse|death)|tau")]
            headline += [(round(share * studies), studies) for share in own["coverage"]]
    if headline:
        pooled = np.divide(*np.sum(headline, axis=0))
        least = holm(np.array([binomtest(*counts, 0.95).pvalue for counts in headline])).min()
        print(f"Betas and tau: pooled coverage {pooled:.1%}, least Holm p-value {least:.3f}")
        good &= 0.93 <= pooled <= 0.97 and least >= 0.01
    return good


if __name__ == "__main__":
    sys.exit(not main())
