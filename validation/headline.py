"""How often the headline shows an effect on relapse, if the treatment acts on death alone."""

import sys

import numpy as np
import pandas as pd

import bayes_surv as bs
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings
from bayes_surv.report.sections.opening import headline
from bayes_surv.spec.questions import Reporting
from validation import designs
from validation.resuming import repeated

MODEL = designs.model(formula="arm", cluster=None)
MOST_FALSE_ALARMS = 0.08


def trial(seed: int, size: int = 600) -> pd.DataFrame:
    """Simulate an illness-death trial whose treatment halves death without relapse, and no more.

    A year's hazards are 0.3 for relapse, 0.3 or 0.15 for death before it, and 1.5 for death after
    it. Follow-up ends after 2 to 5 years.
    """
    rng = np.random.default_rng([600, seed])
    arm = np.arange(size) % 2
    relapse = rng.exponential(1 / 0.3, size)
    direct = rng.exponential(1 / (0.3 * 0.5**arm))
    death = np.where(relapse < direct, relapse + rng.exponential(1 / 1.5, size), direct)
    end = np.minimum(death, rng.uniform(2, 5, size))
    return pd.DataFrame(
        {
            "arm": arm,
            "relapse_time": np.minimum(relapse, end),
            "relapse": (relapse < end).astype(int),
            "death_time": end,
            "death": (death == end).astype(int),
        }
    )


def study(seed: int) -> dict[str, float]:
    """Fit the default joint model, and read the report's main finding on relapse."""
    fit = bs.fit(MODEL, trial(seed), seed=seed, progress=False)
    summary = fit.summary()
    found = Findings("", fit.fitted, summary, "", "", pd.DataFrame(), pd.DataFrame())
    found = found.as_asked(Reporting(effect="arm", endpoint="relapse"))
    ((said,),) = headline(Contents([found]), found).said.values()
    leading, net = summary.iloc[0], summary.loc["beta_relapse[arm]"]
    return {
        "headline shows an effect": float(not said["hr_lower"] <= 1 <= said["hr_upper"]),
        "summary's first row excludes 1": float(leading["lower"] * leading["upper"] > 0),
        "net ratio excludes 1": float(net["lower"] * net["upper"] > 0),
        "mean log ratio, headline": leading["mean"],
        "mean log ratio, net": net["mean"],
    }


def main() -> bool:
    """Run the study, and return whether it meets its target."""
    chosen = designs.options(__doc__, ["headline"])
    found = pd.DataFrame(repeated(chosen.folder, "headline", chosen.studies or 200, study))
    print(f"{len(found)} trials:\n{found.mean().to_string()}", flush=True)
    return bool(found["headline shows an effect"].mean() <= MOST_FALSE_ALARMS)


if __name__ == "__main__":
    sys.exit(not main())
