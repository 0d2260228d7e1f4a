"""What the model estimates: effects, dependence, frailties and baseline hazards."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from bayes_surv.analysis.summary import hazard_ratio_notes
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.inference.draws import by_element
from bayes_surv.plots.baselines import plot_baselines
from bayes_surv.plots.dependence import plot_dependence
from bayes_surv.plots.forest import plot_forest
from bayes_surv.plots.frailties import plot_ranked_frailties
from bayes_surv.report.blocks import Block, Table, Text
from bayes_surv.report.drawing import picture
from bayes_surv.report.findings import Findings
from bayes_surv.report.privacy import SMALL_GROUP
from bayes_surv.report.wording import chance, counted, fixed, interval, whole_effects

_MOST_NAMED = 30
_MOST_RANKED = 300
_MOST_STRATA = 7
_PAIRS = 400


def effects(found: Findings) -> Iterator[Block]:
    """Show the hazard ratios."""
    model = found.fitted.model
    if found.summary["hr"].isna().all():
        yield Text("The model has no covariates, so there are no hazard ratios.")
        return
    yield from left_out(found)
    ratios = found.shown_summary[found.shown_summary["hr"].notna()]
    if ratios.empty:
        return
    yield Text(" ".join(hazard_ratio_notes(model)).replace(" (hr)", ""))
    if any(set(own.terms) != whole_effects(own) for own in found.fitted.resolved.encodings):
        yield Text(
            "The terms of an interaction or a curve cannot be read one at a time. A covariate's "
            "own term holds where those it interacts with are 0, or at their reference level."
        )
    terms = [found.term(term) for term in ratios["term"]]
    net = [label for k, label in enumerate(model.labels) if model.is_net(k)]
    groups = ratios["endpoint"] + np.where(ratios["endpoint"].isin(net), " (net)", "")
    middle, lower, upper = (ratios[key] for key in ("hr", "hr_lower", "hr_upper"))
    label = "Hazard ratio with 95% interval"
    yield picture(
        "effects",
        lambda: plot_forest(terms, middle, lower, upper, label, 1.0, groups=groups, log=True),
        "Forest plot of the hazard ratios in the table below",
        "Hazard ratios. Left of the dashed line the event comes at a lower rate; right of it, at "
        "a higher one.",
    )
    yield Table(
        "Posterior medians with 95% intervals, and the probability that the ratio is below 1.",
        ["Endpoint", "Term", "Hazard ratio", "P(below 1)"],
        [
            [group, term, interval(row.hr, row.hr_lower, row.hr_upper), chance(row.p_hr_below_1)]
            for group, term, row in zip(groups, terms, ratios.itertuples(), strict=True)
        ],
        labels=2,
    )


def left_out(found: Findings) -> Iterator[Block]:
    """Say how many hazard ratios the page withholds, and where they are."""
    hidden = found.summary["hr"].count() - found.shown_summary["hr"].count()
    if hidden:
        unknown = ""
        if found.fitted.rows is None:
            unknown = ", or on one whose size cannot be told without the data"
        yield Text(
            f"The page leaves out {counted(hidden, 'hazard ratio')} resting on {SMALL_GROUP}"
            f"{unknown}. The fit's summary has them all. If a reference level is that small, "
            'choose another in the formula, as in C(column, "level").',
            "aside",
            "Small groups.",
        )


def dependence(found: Findings) -> Iterator[Block]:
    """Show how the two event times go together."""
    model = found.fitted.model
    table = found.shown_summary
    if not model.joint:
        return
    names = model.labels
    given = "the covariates and the cluster" if model.cluster else "the covariates"
    if not model.dependent:
        yield Text(f"The model takes the two times as independent, given {given}.")
        return
    yield Text(
        f"Kendall's tau says how closely the times to {names[0]} and to {names[1]} go together, "
        f"beyond what {given} explain. The cross-ratio is the factor by which one event "
        "multiplies the hazard of the other. Both are given at average covariates."
    )
    tau = found.fitted.values()["tau"]
    pairs = 100 * (1 - model.copula.sample(_PAIRS, float(model.copula.theta(tau.mean())), 0))
    estimated = model.tau is None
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
    own = ["theta", "tau", "cross_ratio", *_rows_with_role(found, "dependence")]
    yield _parameters(found, table[table.index.isin(own)])


def frailties(found: Findings) -> Iterator[Block]:
    """Show how the clusters differ, naming none of the small ones."""
    model = found.fitted.model
    table = found.frailties
    if model.cluster is None:
        return
    first = model.labels[0]
    last = model.labels[-1]
    text = f"A cluster's frailty multiplies the hazard of {first} for all its subjects; "
    text += "1 is average."
    if model.joint:
        text += f" Raised to the power alpha, it multiplies that of {last}."
    yield Text(text)
    yield _parameters(found, found.summary[found.summary.index.isin(["eta", "alpha"])])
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
    """Show each endpoint's hazard over time."""
    table = found.baselines
    resolved = found.fitted.resolved
    frailty = " and frailty 1" if resolved.clusters else ""
    caption = (
        f"The rate of each event at average covariates{frailty}, with 95% bands, on a log scale."
    )
    for k, label in enumerate(resolved.model.labels):
        strata = resolved.strata[k]
        large = found.privacy.strata[k]
        column = resolved.model.endpoints[k].strata
        if strata:
            shown = large[:_MOST_STRATA]
            table = table[(table["endpoint"] != label) | table["stratum"].isin(shown)]
            caption += (
                f" For {label}, {len(shown)} of the {len(strata)} levels of {column} are drawn."
            )
        if len(large) < len(strata):
            yield Text(
                f"For {label}, the page leaves out the levels of {column} that are not known to "
                f"have {SMALLEST_GROUP} subjects.",
                "aside",
                "Small groups.",
            )
    if len(table):
        yield picture(
            "baselines",
            partial(plot_baselines, table, resolved.time_unit),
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


def _parameters(found: Findings, table: pd.DataFrame) -> Table:
    return Table(
        "Posterior means with 95% intervals.",
        ["Parameter", "Meaning", "Estimate", "R-hat"],
        [
            [
                found.term(row.term) if row.term and not row.endpoint else row.Index,
                row.meaning,
                interval(row.mean, row.lower, row.upper),
                fixed(row.r_hat, 3),
            ]
            for row in table.itertuples()
        ],
        labels=2,
    )
