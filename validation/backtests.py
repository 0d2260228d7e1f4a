"""Recovery of usage and price effects, and how often a backtest's monthly intervals hold."""

import sys
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import bayes_surv as bs
from bayes_surv.api.fitting import fit_prepared
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.settings import Settings
from bayes_surv.workflow.backtesting import PreparedBacktest
from validation import designs, subscribers
from validation.resuming import repeated

ROWS = {"subject": "id", "start": "start"}
CHURN = bs.Endpoint(
    "churn",
    "churn_time",
    "churn_event",
    formula="C(usage, levels=['daily', 'weekly', 'rare']) + log(price) + plan + contract",
    renewal="term",
)
DOWNGRADE = bs.Endpoint(
    "downgrade", "downgrade_time", "downgrade_event", formula="usage", renewal=1
)
WITHOUT_USAGE = CHURN.replace(formula="log(price) + plan + contract")
TRUTH = {
    "[T.weekly]": subscribers.USAGE_EFFECTS[1],
    "[T.rare]": subscribers.USAGE_EFFECTS[2],
    "log(price)": subscribers.ELASTICITY,
}
PLANNED = {"price": {"2025-09-01": lambda rows: np.where(rows["plan"] == "plus", 42, 28)}}
# Each part's models, its customers and its number of studies.
PARTS = {
    "large": (
        {"main": bs.Model(CHURN, **ROWS), "without usage": bs.Model(WITHOUT_USAGE, **ROWS)},
        30_000,
        1,
    ),
    "churn": ({"main": bs.Model(CHURN, **ROWS)}, 2000, 100),
    "joint": ({"main": bs.Model(DOWNGRADE, CHURN, **ROWS)}, 2000, 10),
}


def as_rows(world: subscribers.World) -> pd.DataFrame:
    """Return each customer's rows, up to the end of the simulation."""
    events = {"downgrade": "downgraded", "churn": "churned"}
    timed = bs.from_dates(
        world.customers, start="signup", events=events, as_of=str(subscribers.END), unit="months"
    )
    return bs.from_changes(
        timed, world.usage, subject="id", initial="usage", calendar=world.prices, by="plan"
    )


def study(part: str, number: int) -> dict[str, Any]:
    """Backtest one base, whose usage goes on changing. Count it again as if that had stopped."""
    models, size, _ = PARTS[part]
    seed = 1000 * list(PARTS).index(part) + number
    world = subscribers.simulate(size, seed)

    def fitted(name: str, as_of: Any, model: bs.Model, rows: pd.DataFrame) -> bs.Fit:
        # One short run is enough for an interval, and keeps so many fits affordable.
        settings = Settings(seed, chains=2, draws=400, tune=250)
        return bs.Fit(fit_prepared(prepare(model, rows), settings, (), False, retry=False))

    as_of = str(subscribers.AS_OF)
    terms = {"value": "price", "paths": PLANNED, "calendar": False}
    plan = PreparedBacktest.of(models, as_rows(world), as_of, 6, **terms)
    tested = plan.run(fitted, progress=False)
    counts = tested.counts
    cells = list(zip(counts["period"], counts["quantity"], strict=True))
    np.testing.assert_allclose(
        counts["actual"], subscribers.counted(world.customers).stack()[cells]
    )
    still = subscribers.simulate(size, seed, usage_stops=True)
    counts = counts.assign(if_held=subscribers.counted(still.customers).stack()[cells].to_numpy())
    fit = tested.fits["main", as_of]
    beta = fit.idata["posterior"]["beta_churn"]
    terms = beta.get_index(beta.dims[-1])
    effects = {
        name: np.quantile(beta[..., terms.str.contains(name, regex=False)], [0.5, 0.025, 0.975])
        for name in TRUTH
    }
    return {
        "counts": counts.drop(columns=["as_of", "inside"]).to_dict("records"),
        "effects": {name: own.tolist() for name, own in effects.items()},
        "scores": tested.scores[["model", "auc", "lift"]].to_dict("records"),
        "converged": bool(fit.diagnostics().table["r_hat"].max() < 1.05),
    }


def coverage(found: list[dict[str, Any]]) -> pd.DataFrame:
    """Return the shares of the monthly intervals that held, and the forecasts' bias."""
    counts = pd.DataFrame([line for one in found for line in one["counts"]])
    actual = counts["actual"].round(6)
    shares = counts.assign(
        held=actual.between(counts["lower"].round(6), counts["upper"].round(6)),
        held_if_usage_stops=counts["if_held"].between(
            counts["lower"].round(6), counts["upper"].round(6)
        ),
        held_by_expected=actual.between(counts["expected_lower"], counts["expected_upper"]),
    )
    names = ["held", "held_if_usage_stops", "held_by_expected", "mean", "actual", "if_held"]
    return shares.groupby(["model", "quantity"], sort=False)[names].mean()


def main() -> bool:
    """Run the chosen parts, and return whether each meets its target."""
    chosen = designs.options(__doc__, list(PARTS))
    good = True
    for part in chosen.parts:
        studies = chosen.studies or PARTS[part][2]
        found = repeated(chosen.folder, f"backtests_{part}", studies, partial(study, part))
        shares = coverage(found)
        converged = sum(one["converged"] for one in found)
        print(f"{part}, {len(found)} studies, {converged} with R-hat under 1.05:")
        print(shares.to_string())
        for name, truth in TRUTH.items():
            middle, lower, upper = np.array([one["effects"][name] for one in found]).T
            held = np.mean((lower <= truth) & (truth <= upper))
            limits = f"{lower.mean():.3f} to {upper.mean():.3f}"
            print(f"{name}: {truth}, found {middle.mean():.3f} ({limits}), held {held:.0%}")
            good &= part != "large" or held == 1
        scores = pd.DataFrame([line for one in found for line in one["scores"]])
        print(scores.groupby("model", sort=False).mean().to_string(), flush=True)
        good &= part != "churn" or 0.9 <= shares.loc[("main", "churn"), "held"] <= 0.98
    return bool(good)


if __name__ == "__main__":
    sys.exit(not main())
