"""What the model estimates besides its effects: dependence, frailties and baseline hazards."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.replicates import mean_values
from bayes_surv.analysis.dependence import bound_notes as bound_notes
from bayes_surv.analysis.dependence import kendalls_tau
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.model.joint import bound_copula
from bayes_surv.plots import estimates as plots
from bayes_surv.report.findings import Findings
from bayes_surv.report.wording import records, time_axis

MOST_STRATA = 7
_MOST_NAMED = 30
_MOST_RANKED = 300
_PAIRS = 400


class DrawnFrailties(NamedTuple):
    """The frailties to draw, in rising order.

    The `named` ones are the lowest and highest of so many that are `nameable`. The `ranked` ones
    are evenly spaced among so many `clusters`, which are all but the `left_out` smallest.
    """

    named: pd.DataFrame
    nameable: int
    ranked: pd.DataFrame
    clusters: int
    left_out: int


def parameters(found: Findings, names: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Yield those rows of the summary. A term of the dependence takes the page's direction."""
    # Its coefficient is no ratio, so no stated step applies to it.
    unscaled = replace(
        found.names, stated={key: one.replace(per=1) for key, one in found.names.stated.items()}
    )
    table = found.shown_summary
    for row in records(table[table.index.isin(names)].reset_index()):
        if row["parameter"] in found.elements(role="dependence"):
            row["parameter"] = unscaled.words(row["term"]).name
            if row["term"] in unscaled.turned:
                row |= {"mean": -row["mean"], "lower": -row["upper"], "upper": -row["lower"]}
        yield row


def plot_dependence(found: Findings, with_tau: bool) -> None:
    """Draw simulated pairs of times, and on request the posterior of Kendall's tau."""
    model = found.model
    means = mean_values(found.fitted)
    theta = float(model.copula.theta(means["tau"]))
    pairs = 100 * (1 - bound_copula(model, means).sample(_PAIRS, theta, 0))
    tau = kendalls_tau(model, found.fitted.posterior) if with_tau else None
    plots.plot_dependence(pairs, model.labels, tau)


def frailties(found: Findings) -> DrawnFrailties:
    """Return the frailties to draw, with no small cluster among the named ones."""
    table = found.frailties.sort_values("median", kind="stable")
    named = table[table["cluster"].isin(found.privacy.clusters)]
    # Among so few unnamed clusters, a reader could tell which is which.
    if len(table) - len(named) < SMALLEST_GROUP:
        table = named
    ranks = np.linspace(0, len(table) - 1, min(len(table), _MOST_RANKED)).round().astype(int)
    extremes = named.drop(named.index[_MOST_NAMED // 2 : -_MOST_NAMED // 2])
    ranked = table.iloc[ranks].assign(rank=ranks + 1)
    return DrawnFrailties(
        extremes, len(named), ranked, len(table), len(found.frailties) - len(table)
    )


def baselines(found: Findings) -> pd.DataFrame:
    """Return the baseline hazards that rest on no small group, in their first strata."""
    table = found.baselines[~found.baselines["endpoint"].isin(found.privacy.hidden_baselines)]
    for label, large in zip(found.model.hazard_labels, found.privacy.strata, strict=True):
        drawn = table["stratum"].isin(["", *large[:MOST_STRATA]])
        table = table[drawn | (table["endpoint"] != label)]
    return table


def plot_baselines(found: Findings, table: pd.DataFrame) -> None:
    """Draw each baseline hazard on its own clock."""
    labels = enumerate(found.model.hazard_labels)
    plots.plot_baselines(table, {label: time_axis(found.fitted.resolved, k) for k, label in labels})
