"""The table of a fit's headline parameters."""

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
from bayes_surv.data.frozen import Frozen
from bayes_surv.inference.draws import by_element
from bayes_surv.inference.record import Record
from bayes_surv.plots.forest import plot_forest
from bayes_surv.spec.model import Model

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


def summary(record: Record, level: float) -> TableResult:
    """Return the summary. `Fit.summary` documents it."""
    model = record.model
    table = parameter_table(model, record.posterior, number("level", level, 0, 1))
    mixing = record.diagnostics.table.set_index("parameter")
    # The cross-ratio rises with theta, so their ranks, and these diagnostics, are the same.
    table[mixing.columns] = mixing.reindex(
        table.index.where(table.index != "cross_ratio", "theta")
    ).to_numpy()
    table["converged"] = record.diagnostics.passed
    notes = [
        *record.diagnostics.notes,
        *record.audit.doubts,
        *hazard_ratio_notes(model),
        *naming_notes(model),
        *knot_notes(record.frozen),
    ]
    if model.tau is not None and "beta_dependence" in record.posterior:
        notes.append("Tau is fixed at average covariates, and their effects on it are estimated.")
    title = f"Posterior summary with {100 * level:g}% intervals"
    return TableResult.of(table, title, notes, partial(_plot, table, level))


def hazard_ratio_notes(model: Model) -> list[str]:
    """Return how to read the hazard ratios."""
    scope = "within a cluster" if model.cluster else "for the population"
    notes = [f"Hazard ratios (hr) are per unit of each term, and hold {scope}."]
    net = [
        label
        for k, label in enumerate(model.labels)
        if is_net(model, k) and model.endpoints[k].formula != "1"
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


def knot_notes(frozen: Frozen) -> list[str]:
    """Return each spline's inner knots, rounded. The outer ones are single subjects' values."""
    notes = [
        f"The inner knots of {label} lie at about {', '.join(map(coarse, knots))}."
        for encoding in (*frozen.encodings, frozen.dependence)
        if isinstance(encoding, Encoding)
        for label, knots in encoding.knots.items()
        if knots
    ]
    return list(dict.fromkeys(notes))


def is_net(model: Model, k: int) -> bool:
    """Return whether the other event can hide endpoint k, whose own hazard is then hypothetical."""
    return model.joint and (model.layout == "competing" or (model.layout != "paired" and k == 0))


def parameter_table(model: Model, posterior: Any, level: float) -> pd.DataFrame:
    """Return a row for each coefficient, each shape, and the frailty and dependence parameters."""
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
        for label, draws in by_element(posterior[[name]]).items() if name in posterior else ():
            add(label, draws, meaning, ratio, endpoint=endpoint, term=label[len(name) + 1 : -1])

    for k, endpoint in enumerate(model.endpoints):
        meaning = "net log hazard ratio" if is_net(model, k) else "log hazard ratio"
        add_each(f"beta_{endpoint.name}", meaning, True, model.labels[k])
    for endpoint, label in zip(model.endpoints, model.labels, strict=True):
        for shape in endpoint.baseline.shapes:
            add_each(f"{shape}_{endpoint.name}", f"baseline {shape}", endpoint=label)
    add_each("eta", "frailty variance")
    add_each("alpha", "power of the frailty")
    if model.cluster is not None and model.joint and model.alpha is not None:
        add("alpha", np.array([model.alpha]), "power of the frailty (fixed)")
    if model.dependent:
        fixed = "" if model.tau is None else " (fixed)"
        tau = np.array([model.tau]) if fixed else posterior["tau"].to_numpy()
        theta = model.copula.theta(tau) if fixed else posterior["theta"].to_numpy()
        add("theta", theta, f"{model.copula.kind} parameter{fixed}")
        add("tau", tau, f"Kendall's tau{fixed}")
        add(
            "cross_ratio",
            model.copula.cross_ratio(0.5, theta),
            f"cross-ratio at median event-free time{fixed}",
        )
        add_each("beta_dependence", f"effect on {model.copula.link_name} tau")
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="parameter"), _COLUMNS)


def _plot(table: pd.DataFrame, level: float, ax: Any = None) -> Any:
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
    groups = ratios["endpoint"] + np.where(ratios["meaning"].str.startswith("net"), " (net)", "")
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
