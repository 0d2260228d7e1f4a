"""The table of a fit's headline parameters."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.rounding import coarse
from bayes_surv.components.component import number
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.core.table_result import TableResult
from bayes_surv.data.design import Encoding
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.inference.draws import as_values, by_element
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.plots.forest import plot_forest
from bayes_surv.spec.model import Model

_LONGEST_ADDED = 20
_COLUMNS = [
    "endpoint",
    "term",
    "meaning",
    "mean",
    "sd",
    "lower",
    "upper",
    "hr",
    "hr_lower",
    "hr_upper",
    "p_hr_below_1",
]


def summary(fitted: FittedModel, level: float) -> TableResult:
    """Return the summary. `Fit.summary` documents it."""
    model = fitted.model
    added = fitted.additions.variables if fitted.additions else ()
    table = parameter_table(model, fitted.posterior, number("level", level, 0, 1), added)
    mixing = fitted.diagnostics.table.set_index("parameter")
    # The cross-ratio rises with theta, so their ranks, and these diagnostics, are the same.
    table[mixing.columns] = mixing.reindex(
        table.index.where(table.index != "cross_ratio", "theta")
    ).to_numpy()
    table["converged"] = fitted.diagnostics.passed
    notes = [
        *fitted.diagnostics.notes,
        *fitted.audit.doubts,
        *hazard_ratio_notes(model),
        *naming_notes(model),
        *knot_notes(fitted.resolved),
    ]
    if fitted.additions:
        notes.append(fitted.additions.note)
    if model.tau is not None and "beta_dependence" in fitted.posterior:
        notes.append("Tau is fixed at average covariates, and their effects on it are estimated.")
    title = f"Posterior summary with {100 * level:g}% intervals"
    net = [label for k, label in enumerate(model.labels) if model.is_net(k)]
    return TableResult.of(table, title, notes, partial(_plot, table, level, net))


def hazard_ratio_notes(model: Model) -> list[str]:
    """Return how to read the hazard ratios."""
    scope = "within a cluster" if model.cluster else "for the population"
    notes = [f"Hazard ratios (hr) are per unit of each term, and hold {scope}."]
    net = [
        label
        for k, label in enumerate(model.labels)
        if model.is_net(k) and model.endpoints[k].formula != "1"
    ]
    if net:
        notes.append(
            f"Those for {' and '.join(net)} are net: as if the other event could not come first."
        )
    return notes


def naming_notes(model: Model) -> list[str]:
    """Return what the parameters that carry a composite endpoint's name are about."""
    first = model.endpoints[0]
    if not first.composite:
        return []
    progression, terminal = model.labels
    return [
        f"{first.name} is {progression} or {terminal}, whichever comes first. Parameters whose "
        f"names hold _{first.name} concern progression alone, and not {first.name} as a whole."
    ]


def knot_notes(resolved: ResolvedModel) -> list[str]:
    """Return each spline's inner knots, rounded. The outer ones are single subjects' values."""
    notes = [
        f"The inner knots of {label} lie at about {', '.join(map(coarse, knots))}."
        for encoding in (*resolved.encodings, resolved.dependence)
        if isinstance(encoding, Encoding)
        for label, knots in encoding.knots.items()
        if knots
    ]
    return list(dict.fromkeys(notes))


def parameter_table(
    model: Model, posterior: Any, level: float, added: Sequence[str] = ()
) -> pd.DataFrame:
    """Return a row for each parameter that has a meaning, and for the short `added` variables."""
    rows: dict[str, dict[str, Any]] = {}

    def add(name: str, draws: Floats, meaning: str, ratio: bool = False, **labels: str) -> None:
        lower, middle, upper = np.quantile(draws, [(1 - level) / 2, 0.5, (1 + level) / 2])
        rows[name] = {
            "endpoint": "",
            "term": "",
            **labels,
            "meaning": meaning,
            "mean": draws.mean(),
            "sd": draws.std(),
            "lower": lower,
            "upper": upper,
        }
        if ratio:
            with np.errstate(over="ignore"):
                rows[name] |= dict(
                    zip(("hr", "hr_lower", "hr_upper"), np.exp([middle, lower, upper]), strict=True)
                )
            rows[name]["p_hr_below_1"] = (draws < 0).mean()

    def add_each(name: str, meaning: str, ratio: bool = False, endpoint: str = "") -> None:
        if name not in posterior:
            return
        for label, draws in by_element(posterior[[name]]).items():
            add(label, draws, meaning, ratio, endpoint=endpoint, term=label[len(name) + 1 : -1])

    labels = dict(zip((e.name for e in model.endpoints), model.labels, strict=True))
    for name, parameter in model.parameters.items():
        if not parameter.meaning:
            continue
        fixed = "" if parameter.fixed is None else " (fixed)"
        if fixed:
            add(name, np.array([parameter.fixed]).round(12), parameter.meaning + fixed)
        else:
            endpoint = labels.get(parameter.endpoint or "", "")
            add_each(name, parameter.meaning, parameter.role == "effect", endpoint)
        if name == "tau":
            cross_ratio = model.copula.cross_ratio(0.5, as_values(model, posterior)["theta"])
            add("cross_ratio", cross_ratio, f"cross-ratio at median event-free time{fixed}")
    for name in added:
        if name in posterior and posterior[name][0, 0].size <= _LONGEST_ADDED:
            add_each(name, "added in PyMC")
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="parameter"), _COLUMNS)


def _plot(table: pd.DataFrame, level: float, net: list[str], ax: Any = None) -> Any:
    ratios = table[table["hr"].notna()]
    if table.empty:
        raise ModelError("The model has no covariate, frailty or dependence to draw.")
    if ratios.empty:
        return plot_forest(
            table.index,
            table["mean"],
            table["lower"],
            table["upper"],
            f"Mean and {100 * level:g}% interval",
            ax=ax,
        )
    groups = ratios["endpoint"] + np.where(ratios["endpoint"].isin(net), " (net)", "")
    label = f"Hazard ratio with {100 * level:g}% interval"
    return plot_forest(
        ratios["term"],
        ratios["hr"],
        ratios["hr_lower"],
        ratios["hr_upper"],
        label,
        1.0,
        groups=groups,
        log=True,
        ax=ax,
    )
