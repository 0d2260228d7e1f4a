"""CPU time of a fit that imputes blanks, beside that of the complete cases."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_surv as bs
from benchmarks.measure import header, row, timed
from validation.missing import PARTS, cohort

MANY = 100_000


def enlarged(pbc: pd.DataFrame) -> pd.DataFrame:
    """Return a resample with noise in its measurements, so that no two rows are alike."""
    rng = np.random.default_rng(0)
    table = pbc.sample(MANY, replace=True, random_state=0, ignore_index=True)
    for name in table.columns.drop(["time", "event", "edema", "ascites"]):
        table[name] += rng.normal(0, 0.3 * table[name].std(), MANY)
    return table.assign(time=table["time"] * rng.lognormal(0, 0.1, MANY))


def compare(name: str, model: bs.Model, table: pd.DataFrame, repeats: int) -> None:
    """Print the median CPU seconds of both fits."""
    imputing, complete = model.replace(missing="impute"), table.dropna()
    seconds = []
    for seed in range(repeats):
        options = {"seed": seed, "progress": False}
        _, plain, _ = timed(lambda: bs.fit(model, complete, **options))  # noqa: B023
        fit, imputed, _ = timed(lambda: bs.fit(imputing, table, **options))  # noqa: B023
        seconds.append([plain, imputed])
    plain, imputed = np.median(seconds, axis=0)
    blank = f"{1 - len(complete) / len(table):.0%}"
    row(
        name,
        f"{len(table):,}",
        blank,
        fit.diagnostics().imputations,
        plain,
        imputed,
        imputed / plain,
    )


if __name__ == "__main__":
    pbc = pd.read_csv(Path(os.environ["BAYES_SURV_SHARED"]) / "data" / "pbc_missing.csv")
    death = bs.Model(bs.Endpoint("death", "time", "event", formula=" + ".join(pbc.columns[2:])))
    bs.fit(death.replace(missing="impute"), pbc, seed=0, progress=False)  # which loads the kernel
    header("Data", "Rows", "With a blank", "Imputations", "Complete cases", "Imputed", "Ratio")
    compare("`pbc`, four columns with blanks", death, pbc, 5)
    compare("The same, resampled", death, enlarged(pbc), 1)
    compare("One confounder", PARTS["single"][0], cohort("single", MANY, 0)[1], 1)
