"""Coverage and false alarms when relapses are found at visits. An interrupted run resumes."""

import sys
import warnings
from typing import Any

import pandas as pd

import bayes_surv as bs
from validation import designs
from validation.resuming import repeated

STUDIES = 400
TRUTH = designs.TRUTH | {"tau": 0.6}
JUDGED = {
    "beta_relapse[arm]": TRUTH["beta_relapse"][0],
    "beta_relapse[age]": TRUTH["beta_relapse"][1],
    "beta_death[arm]": TRUTH["beta_death"][0],
    "beta_death[age]": TRUTH["beta_death"][1],
    "tau": TRUTH["tau"],
}
# At average covariates, the population's S(t) is (1 + eta hazard t)^(-1 / eta).
MEDIAN = (2 ** TRUTH["eta"] - 1) / (TRUTH["eta"] * TRUTH["hazard_relapse"])


def study(seed: int) -> dict[str, Any]:
    """Simulate, fit and check a trial of 400 subjects, with visits four times a median."""
    relapse, death = designs.model().endpoints
    model = designs.model().replace(endpoints=[relapse.replace(time_lower="last_clear"), death])
    covariates = designs.subjects(10, 40, seed)
    data = bs.simulate(
        model, covariates, TRUTH, censoring=designs.censoring, visits=MEDIAN / 4, seed=seed
    )
    with warnings.catch_warnings(action="ignore", category=bs.ConvergenceWarning):
        fit = bs.fit(model, data, seed=seed, chains=2, draws=500, progress=False)
    return {
        "estimates": fit.summary().loc[list(JUDGED), ["mean", "lower", "upper"]].to_dict(),
        "failures": fit.check(replicates=300, progress=False).failures,
        "converged": fit.diagnostics().passed,
    }


def main() -> bool:
    """Run the studies, and return whether the intervals cover and the checks are quiet enough."""
    chosen = designs.options(__doc__, ["visits"])
    found = repeated(chosen.folder, "visits", chosen.studies or STUDIES, study)
    truth = pd.Series(JUDGED)
    mean, lower, upper = (
        pd.DataFrame([own["estimates"][column] for own in found])
        for column in ("mean", "lower", "upper")
    )
    coverage = ((lower <= truth) & (truth <= upper)).mean()
    table = {"truth": truth, "bias": mean.mean() - truth, "sd": mean.std(), "coverage": coverage}
    print(pd.DataFrame(table).round(3))
    alarms = sum(bool(own["failures"]) for own in found)
    converged = sum(own["converged"] for own in found)
    print(f"Of {len(found)} studies, {converged} converged and {alarms} failed the check")
    return coverage.between(0.92, 0.98).all() and alarms <= 0.1 * len(found)


if __name__ == "__main__":
    sys.exit(not main())
