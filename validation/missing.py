"""Bias and coverage with 35% of a strong confounder blank, beside the complete cases.

A value is likelier to be blank after a death, and more so in the treated arm. The whole table is
fitted too, as the best that any imputation could do.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import scipy

import bayes_surv as bs
from validation import designs
from validation.resuming import repeated

SUBJECTS, CENTRES, BLANK_SHARE = 400, 8, 0.35


def one_endpoint(formula: str) -> bs.Model:
    """Return the default model of death alone."""
    return bs.Model(bs.Endpoint("death", "death_time", "death", formula=formula))


PARTS = {
    "single": (one_endpoint("arm + severity + age"), {"beta_death": [-0.5, 0.8, 0.3]}),
    "joint": (
        designs.model(formula="arm + severity"),
        designs.TRUTH | {"beta_relapse": [-0.5, 0.8], "beta_death": [-0.3, 0.8]},
    ),
    "interaction": (one_endpoint("arm * severity"), {"beta_death": [-0.5, 0.8, -0.4]}),
}


def cohort(part: str, subjects: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a simulated table, and the same with its blanks."""
    model, truth = PARTS[part]
    rng = np.random.default_rng(seed)
    severity = rng.normal(size=subjects)
    covariates = {
        "centre": np.arange(subjects) % CENTRES,
        "severity": severity,
        "age": 0.4 * severity + rng.normal(size=subjects),
        "arm": 1 * (rng.random(subjects) < scipy.special.expit(severity)),
    }
    whole = bs.simulate(
        model,
        pd.DataFrame(covariates),
        {"hazard_death": 0.5} | truth,
        censoring=designs.censoring,
        seed=seed,
    )
    odds = (whole["death"] * (1 + whole["arm"])).to_numpy(float)
    level = scipy.optimize.brentq(
        lambda shift: scipy.special.expit(odds + shift).mean() - BLANK_SHARE, -10, 10
    )
    blank = rng.random(subjects) < scipy.special.expit(odds + level)
    return whole, whole.assign(severity=whole["severity"].mask(blank))


def study(part: str, seed: int) -> list[dict[str, object]]:
    """Return each method's error in each coefficient, with its interval and the fit's verdict."""
    model, truth = PARTS[part]
    whole, table = cohort(part, SUBJECTS, seed)
    fitting = partial(bs.fit, seed=seed, progress=False)
    with warnings.catch_warnings(action="ignore", category=bs.ConvergenceWarning):
        fits = {
            "imputed": fitting(model.replace(missing="impute"), table),
            "complete cases": fitting(model, table.dropna(), draws=300),
            "no blanks": fitting(model, whole, draws=300),
        }
    lines = []
    for method, fit in fits.items():
        for name in filter(lambda name: name.startswith("beta_"), truth):
            errors = (fit.idata.posterior[name] - truth[name]).to_series()
            for term, error in errors.groupby(level=-1):
                lower, upper = error.quantile([0.025, 0.975])
                lines.append(
                    {
                        "method": method,
                        "coefficient": f"{name}[{term}]",
                        "error": error.mean(),
                        "covered": bool(lower < 0 < upper),
                        "width": upper - lower,
                        "converged": fit.diagnostics().passed,
                        "by_nuts": fit.diagnostics().sampler == "nuts",
                    }
                )
    return lines


if __name__ == "__main__":
    chosen = designs.options(__doc__, list(PARTS))
    for part in chosen.parts:
        found = repeated(
            chosen.folder, f"missing-{part}", chosen.studies or 200, partial(study, part)
        )
        lines = pd.DataFrame([line for one in found for line in one])
        groups = lines.groupby(["coefficient", "method"])
        table = groups.mean().assign(sd=groups["error"].std())
        table.insert(0, "bias_in_sd", table["error"] / table["sd"])
        print(f"\n{part}, {len(found)} studies\n{table.round(3).to_string()}")
