"""What the model estimates besides its effects: dependence, frailties and baseline hazards."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.dependence import bound_notes, kendalls_tau
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.inference.draws import by_element
from bayes_surv.model.joint import bound_copula
from bayes_surv.plots.baselines import plot_baselines
from bayes_surv.plots.dependence import plot_dependence
from bayes_surv.plots.forest import plot_forest
from bayes_surv.plots.frailties import plot_ranked_frailties
from bayes_surv.report.blocks import Block, Table, Text
from bayes_surv.report.drawing import picture
from bayes_surv.report.findings import Findings
from bayes_surv.report.privacy import SMALL_GROUP
from bayes_surv.report.wording import counted, fixed, interval, time_axis
from bayes_surv.spec.parameters import powers

_MOST_NAMED = 30
_MOST_RANKED = 300
_MOST_STRATA = 7
_PAIRS = 400
# Each needs an integral.
_DRAWS_FOR_TAU = 400


def dependence(found: Findings) -> Iterator[Block]:
    """Show how the two event times go together."""
    model = found.fitted.model
    table = found.shown_summary
    if not model.joint or model.illness_death:
        return
    names = model.labels
    given = "the covariates and the cluster" if model.cluster else "the covariates"
    if not model.dependent:
        yield Text(f"The model takes the two times as independent, given {given}.")
        return
    text = (
        f"Kendall's tau says how closely the times to {names[0]} and to {names[1]} go together, "
        f"beyond what {given} explain. "
    )
    asymmetric = model.copula.shape is not None
    if asymmetric:
        text += (
            "This copula is asymmetric: it couples only a share of each hazard, and the rest runs "
            "independently. So the tau of the two times is below that of the coupled parts. Both "
            "are given at average covariates."
        )
    else:
        text += (
            "The cross-ratio is the factor by which one event multiplies the hazard of the other. "
            "Both are given at average covariates."
        )
    yield Text(text)
    yield from (Text(note, "aside") for note in bound_notes(found.fitted))
    values = found.fitted.values(_DRAWS_FOR_TAU if asymmetric else None)
    means = {name: own.mean(axis=0) for name, own in values.items()}
    theta = float(model.copula.theta(means["tau"]))
    pairs = 100 * (1 - bound_copula(model, means).sample(_PAIRS, theta, 0))
    tau = kendalls_tau(model, values) if asymmetric else values["tau"]
    estimated = model.tau is None or asymmetric
    caption = (
        "Simulated subjects, not real ones: the nearer they lie to a diagonal, the stronger the "
        "link."
    )
    if estimated:
        caption += " Beside them, the values of tau that the fit finds plausible."
    yield picture(
        "dependence",
        partial(plot_dependence, pairs, names, tau if estimated else None),
        "Scatter plot of simulated pairs of event times",
        caption,
    )
    own = ["theta", "tau", "tau_overall", "cross_ratio", *_rows_with_role(found, "dependence")]
    if model.copula.shape is not None:
        own += [f"{model.copula.shape.symbol}_{endpoint.name}" for endpoint in model.endpoints]
    yield _parameters(found, table[table.index.isin(own)])


def frailties(found: Findings) -> Iterator[Block]:
    """Show how the clusters differ, naming none of the small ones."""
    model = found.fitted.model
    table = found.frailties
    if not model.frail:
        return
    first, *later = (model.hazard_labels[k] for k in model.frail)
    text = f"A cluster's frailty multiplies the hazard of {first} for all its subjects; "
    text += "1 is average."
    if later:
        text += f" Raised to {'a' if later[1:] else 'the'} power alpha, it multiplies that of "
        text += f"{', and to another, that of '.join(later)}."
    if any(model.hazards[k].baseline.accelerated for k in model.frail):
        text += " Where covariates act on time, it multiplies the pace of time instead."
    yield Text(text)
    names = ["eta", *(own.name for own in powers(model))]
    yield _parameters(found, found.summary[found.summary.index.isin(names)])
    table = table.sort_values("median", kind="stable")
    named = table[table["cluster"].isin(found.privacy.clusters)]
    hidden = len(table) - len(named)
    caption = f"Frailty by {model.cluster}, with 95% intervals."
    # Among so few unnamed clusters, a reader could tell which is which.
    if 0 < hidden < SMALLEST_GROUP:
        table = named
        caption += f" The {hidden} smallest are left out."
    table = table.assign(rank=range(1, len(table) + 1))
    if len(named) > _MOST_NAMED:
        half = _MOST_NAMED // 2
        caption += f" These are the {half} lowest and the {half} highest of {len(named):,}."
        named = pd.concat([named.head(half), named.tail(half)])
    if len(named):
        labels, middle, lower, upper = (named[k] for k in ("cluster", "median", "lower", "upper"))
        yield picture(
            "frailties",
            partial(plot_forest, labels, middle, lower, upper, "Frailty", 1.0, log=True),
            f"Forest plot of the frailty of each {model.cluster}",
            caption,
        )
    if len(named) < len(table):
        shown = np.linspace(0, len(table) - 1, min(len(table), _MOST_RANKED)).round().astype(int)
        caption = f"The frailties of {counted(len(table), 'cluster')}, with 95% intervals."
        if len(shown) < len(table):
            caption += f" {len(shown)} evenly spaced ones are drawn."
        if len(table) < len(found.frailties):
            caption += f" The {hidden} smallest are left out."
        elif hidden:
            caption += f" Those with under {SMALLEST_GROUP} subjects are never named."
        yield picture(
            "frailties-ranked",
            partial(plot_ranked_frailties, table.iloc[shown]),
            "The clusters' frailties in rising order",
            caption,
        )


def baselines(found: Findings) -> Iterator[Block]:
    """Show each hazard over time."""
    table = found.baselines[~found.baselines["endpoint"].isin(found.privacy.hidden_baselines)]
    resolved = found.fitted.resolved
    frailty = " and frailty 1" if resolved.model.frail else ""
    caption = (
        f"The rate of each event at average covariates{frailty}, with 95% bands, on a log scale."
    )
    model = resolved.model
    if any(own.cure for own in model.hazards):
        caption += " Where a share is cured, it is the rate of the others."
    if model.backgrounds:
        caption += " The rate of death is its excess over the life table."
    if model.onset is not None:
        caption += f" That after {model.labels[0]} holds for an average time of {model.labels[0]}."
    xlabels = {label: time_axis(resolved, k) for k, label in enumerate(model.hazard_labels)}
    for k, label in enumerate(model.hazard_labels):
        strata = resolved.strata[k]
        large = found.privacy.strata[k]
        column = model.hazards[k].strata
        if strata:
            shown = large[:_MOST_STRATA]
            table = table[(table["endpoint"] != label) | table["stratum"].isin(shown)]
            caption += (
                f" For {label}, {len(shown)} of the {len(strata)} levels of {column} are drawn."
            )
        if label in found.privacy.hidden_baselines:
            yield Text(f"The hazard of {label} rests on {SMALL_GROUP}.", "aside", "Left out.")
        elif len(large) < len(strata):
            yield Text(
                f"For {label}, the page leaves out the levels of {column} that are not known to "
                f"have {SMALLEST_GROUP} subjects.",
                "aside",
                "Small groups.",
            )
    if len(table):
        yield picture(
            "baselines",
            partial(plot_baselines, table, xlabels),
            "Baseline hazard of each endpoint over time",
            caption,
        )
    summary = found.shown_summary
    shapes = summary[summary.index.isin(_rows_with_role(found, "shape"))]
    if len(shapes):
        yield _parameters(found, shapes)


def _rows_with_role(found: Findings, role: str) -> list[str]:
    """Return the summary's names for the elements of the parameters that have `role`."""
    posterior = found.fitted.posterior
    parameters = found.fitted.model.parameters.values()
    names = [own.name for own in parameters if own.role == role and own.name in posterior]
    return list(by_element(posterior[names]))


def additions(found: Findings) -> Iterator[Block]:
    """Show a user's variables that are single numbers. A longer one may describe subjects."""
    summary = found.summary
    if len(added := summary[(summary["meaning"] == "added in PyMC") & (summary["term"] == "")]):
        yield _parameters(found, added)


def _cells(found: Findings, row: Any) -> list[str]:
    """Return a parameter's line. A slope of the dependence takes the page's direction."""
    name, limits = row.Index, (row.mean, row.lower, row.upper)
    if row.term and not row.endpoint:
        # It is no ratio, so no stated step applies to it.
        names = replace(found.names, stated={})
        name = found.privacy.conceal(names.terms().get(row.term, row.term))
        if row.term in names.turned:
            limits = (-row.mean, -row.upper, -row.lower)
    return [name, row.meaning, interval(*limits)]


def with_r_hat(found: Findings, table: Table, r_hat: pd.Series) -> Table:
    """Return a table with a last column of R-hat, unless the draws come from no chains."""
    if found.fitted.diagnostics.sampler == "laplace":
        return table
    rows = [[*row, fixed(own, 3)] for row, own in zip(table.rows, r_hat, strict=True)]
    return replace(table, header=[*table.header, "R-hat"], rows=rows)


def _parameters(found: Findings, table: pd.DataFrame) -> Table:
    means = Table(
        "Posterior means with 95% intervals.",
        ["Parameter", "Meaning", "Estimate"],
        [_cells(found, row) for row in table.itertuples()],
        labels=2,
    )
    return with_r_hat(found, means, table["r_hat"])
