"""From `bs.build` through `pm.sample` and ArviZ to a posterior report, with no `bs.fit`.

    python models/pymc_by_hand.py FOLDER

It prints the posterior summary, and writes it with two figures to FOLDER. Start here to extend
the model with PyMC's own variables.
"""

import sys
from pathlib import Path

import arviz as az
import pymc as pm

import bayes_surv as bs

HEADLINE = ["beta_relapse", "beta_death", "tau", "eta"]


def main(folder: Path) -> None:
    """Sample the bone-marrow model, and write its summary, a forest plot and rank plots."""
    model = bs.Model(
        bs.Endpoint("relapse", time="relapse_days", event="relapse", formula="disease"),
        bs.Endpoint("death", time="death_days", event="death", formula="disease"),
        cluster="hospital",
        dependence="1",
        alpha=1,
    )
    with bs.build(model, bs.datasets.bmt()):
        idata = pm.sample(chains=4, target_accept=0.95, random_seed=1)

    summary = az.summary(idata, var_names=HEADLINE, ci_prob=0.95)
    folder.mkdir(parents=True, exist_ok=True)
    summary.to_csv(folder / "summary.csv", index_label="parameter")
    az.plot_forest(idata, var_names=HEADLINE, combined=True).savefig(
        folder / "forest.png", bbox_inches="tight"
    )
    az.plot_rank(idata, var_names=["tau", "eta"]).savefig(folder / "ranks.png", bbox_inches="tight")
    print(summary, f"Written to {folder}", sep="\n")
    # Under nutpie, pm.sample judges no convergence, so do that here.
    if az.diagnose(idata):
        sys.exit("The sampler has problems: do not rely on these results.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
