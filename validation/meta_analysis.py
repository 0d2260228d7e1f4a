"""Coverage in simulated meta-analyses, and how often a surrogate is called good."""

import sys
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import scipy

import bayes_surv as bs
from bayes_surv.analysis.trials.surrogacy import POOR
from bayes_surv.api.fitting import fit_prepared
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.settings import Settings
from validation import designs
from validation.resuming import repeated

MODEL = designs.model(formula="arm + (arm | centre)")
TRUTH = {
    "hazard_relapse": 1.2,
    "hazard_death": 0.8,
    "beta_relapse": -0.4,
    "beta_death": -0.25,
    "effect_sd_relapse": 0.3,
    "effect_sd_death": 0.25,
    "eta": 0.2,
    "tau": 0.6,
}
COVERED = [
    "beta_relapse",
    "beta_death",
    "effect_sd_relapse",
    "effect_sd_death",
    "effect_correlation",
]
SCENARIOS = {
    f"{trials}_trials_r2_{r2}": (trials, size, r2)
    for (trials, size), r2 in product([(10, 300), (30, 100)], [0, 0.8])
}


def study(trials: int, size: int, r2: float, number: int) -> dict[str, float]:
    """Fit one meta-analysis. Tell which intervals hold the truth, and what each method claims."""
    seed = number + 1000 * (trials + round(10 * r2))
    truth = TRUTH | {"effect_correlation": np.sqrt(r2)}
    covariates = designs.subjects(trials, size, seed)
    data = bs.simulate(MODEL, covariates, truth, censoring=designs.censoring, seed=seed)
    # One short run is enough for an interval, and keeps 800 fits affordable.
    settings = Settings(seed, chains=2, draws=500, tune=300)
    fit = bs.Fit(fit_prepared(prepare(MODEL, data), settings, (), False, retry=False))
    found = {}
    for name in COVERED:
        lower, upper = np.quantile(fit.idata["posterior"][name], [0.025, 0.975])
        found[name] = float(lower <= truth[name] <= upper)
    new = fit.heterogeneity("arm").overall.query("kind == 'new trial'").iloc[-1]
    effect = np.random.default_rng(seed).normal(truth["beta_death"], truth["effect_sd_death"])
    found["new trial"] = float(new["lower"] <= effect <= new["upper"])
    surrogacy = fit.surrogacy("arm")
    correlation, lower = two_stage(data)
    return found | {
        "R-hat under 1.05": float(fit.diagnostics().table["r_hat"].max() < 1.05),
        "called good": float(surrogacy.verdict == "good"),
        "lower limit above 0.7": float(surrogacy.table.loc["correlation", "lower"] > POOR),
        "mean R2": float(surrogacy.table.loc["r2_trial", "mean"]),
        "two-stage: lower limit above 0.7": float(lower > POOR),
        "two-stage: mean R2": correlation**2,
    }


def two_stage(data: pd.DataFrame) -> tuple[float, float]:
    """Return the correlation of the trials' Cox estimates, and Fisher's lower 95% limit for it."""
    effects = [
        [_cox(trial[f"{name}_time"], trial[name], trial["arm"]) for name in ("relapse", "death")]
        for _, trial in data.groupby("centre")
    ]
    correlation = float(np.corrcoef(np.transpose(effects))[0, 1])
    return correlation, float(np.tanh(np.arctanh(correlation) - 1.96 / np.sqrt(len(effects) - 3)))


def _cox(time: pd.Series, event: pd.Series, arm: pd.Series) -> float:
    order = np.argsort(-time.to_numpy())
    treated, happened = arm.to_numpy()[order], event.to_numpy(bool)[order]
    at_risk = np.cumsum(treated)[happened], np.cumsum(1 - treated)[happened]

    def depth(beta: float) -> float:
        return np.log(np.exp(beta) * at_risk[0] + at_risk[1]).sum() - beta * treated[happened].sum()

    return float(scipy.optimize.minimize_scalar(depth, bounds=(-4, 4)).x)


def main() -> bool:
    """Run the chosen scenarios, and return whether each meets its targets."""
    chosen = designs.options(__doc__, list(SCENARIOS))
    good = True
    for name in chosen.parts:
        found = repeated(
            chosen.folder, name, chosen.studies or 200, partial(study, *SCENARIOS[name])
        )
        shares = pd.DataFrame(found).mean()
        print(f"{name}, {len(found)} studies:\n{shares.to_string()}", flush=True)
        good &= (shares[[*COVERED, "new trial"]] >= 0.9).all()
        good &= SCENARIOS[name][2] > 0 or shares["lower limit above 0.7"] <= 0.05
    return bool(good)


if __name__ == "__main__":
    sys.exit(not main())
