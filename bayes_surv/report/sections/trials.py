"""Effects that vary by cluster: how much, and whether the first endpoint is a surrogate."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bayes_surv.analysis.trials.heterogeneity import BETWEEN, NEW_TRIAL, POOLED, TRIAL
from bayes_surv.analysis.trials.surrogacy import Surrogacy
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.plots.forest import plot_forest
from bayes_surv.plots.style import axes, wrapped
from bayes_surv.report.blocks import Block, Bullets, Table, Text
from bayes_surv.report.drawing import picture
from bayes_surv.report.findings import Findings
from bayes_surv.report.privacy import SMALL_GROUP
from bayes_surv.report.sections.estimates import with_r_hat
from bayes_surv.report.trials import AcrossTrials
from bayes_surv.report.wording import ABSENT, LIMITS, chance, counted, fixed, interval
from bayes_surv.spec.parameters import CLUSTER_EFFECT

_MOST_LEFT_OUT = 30
_LOG_LIMITS = ["mean", "lower", "upper"]
_QUANTITIES = {
    "r2_trial": "R-squared of the trials' true effects",
    "correlation": "Their correlation",
    "slope": "Slope of the line, in log hazard ratios",
    "intercept": "Its intercept",
    "tau": "Kendall's tau of one patient's two times",
}


def in_brief(found: Findings) -> Iterator[Block]:
    """Say what a new trial can expect, and give the verdict on surrogacy."""
    for own in found.shown_trials:
        rows = own.heterogeneity.overall
        yield Text(
            f"The effect of {own.effects.contrast} may differ by {found.fitted.model.cluster}.",
            lead="In a new trial.",
        )
        yield Bullets(
            [
                f"{row['endpoint']}: hazard ratio {interval(*row[LIMITS])}; the probability that "
                f"it is below 1 is {chance(row['p_benefit'])}."
                for _, row in rows[rows["kind"] == NEW_TRIAL].iterrows()
            ]
        )
        if own.surrogacy is not None:
            yield Text(f"{own.surrogacy.title}. {own.surrogacy.finding}", lead="Surrogacy.")


def headline(own: AcrossTrials) -> Iterator[Block]:
    """Give an effect over all trials and in a new one, and the verdict on surrogacy."""
    yield Text("Brackets hold 95% intervals.", lead=f"{own.effects.contrast}.")
    items = []
    for endpoint, rows in own.heterogeneity.overall.groupby("endpoint", sort=False):
        pooled, new = (rows.set_index("kind").loc[kind] for kind in (POOLED, NEW_TRIAL))
        items.append(
            f"{endpoint}: the pooled hazard ratio is {interval(*pooled[LIMITS])}. A new trial can "
            f"expect {interval(*new[LIMITS])}."
        )
    yield Bullets(items)
    if own.surrogacy is not None:
        surrogate, terminal = own.effects.labels
        verdict = own.surrogacy.verdict
        r2 = own.surrogacy.table.loc["r2_trial", _LOG_LIMITS]
        text = f"{surrogate} is a {verdict} surrogate for {terminal}"
        if verdict == "undecided":
            text = f"The trials leave open whether {surrogate} is a surrogate for {terminal}"
        yield Text(
            "{}: R-squared is {} ({} to {}).".format(text, *map(fixed, r2)), lead="Surrogacy."
        )


def heterogeneity(found: Findings) -> Iterator[Block]:
    """Show each varying effect: pooled, in a new trial, and in the trials that are not small."""
    model = found.fitted.model
    if CLUSTER_EFFECT not in found.fitted.posterior:
        return
    yield Text(
        f"Each {found.names.of(str(model.cluster))} counts as a trial, with an effect of its own. "
        "The pooled effect is their mean. The interval "
        "for a new trial also holds their spread."
    )
    if found.fitted.rows is None:
        yield Text("Each trial's effect, and surrogacy, need the data.", "aside")
    if hidden := len(found.trials) - len(found.shown_trials):
        text = f"The page leaves out {counted(hidden, 'comparison')} resting on {SMALL_GROUP}."
        yield Text(text, "aside", "Small groups.")
    for number, own in enumerate(found.shown_trials, 1):
        yield from _spread(found, own, number)


def parameters(found: Findings) -> Iterator[Block]:
    """List the parameters behind the effects that vary."""
    table = found.shown_summary
    rows = table[table.index.str.startswith(("effect_sd_", "effect_correlation"))]
    if len(rows):
        means = Table(
            "The SDs and correlations of the model's own log hazard ratios: posterior means with "
            "95% intervals.",
            ["Parameter", "Estimate"],
            [[str(name), interval(*row[_LOG_LIMITS])] for name, row in rows.iterrows()],
        )
        yield with_r_hat(found, means, rows["r_hat"])


def surrogacy(found: Findings) -> Iterator[Block]:
    """Show whether a trial's effect on the first endpoint predicts that on the terminal one."""
    for number, own in enumerate(found.shown_trials, 1):
        result = own.surrogacy
        if result is None:
            continue
        yield Text(f"{result.finding} {result.reach}", lead=f"{result.title}.")
        yield _association(result)
        shown = own.shown(found.privacy.clusters)
        surrogate, terminal = own.effects.labels
        yield picture(
            f"surrogacy-{number}",
            partial(result.plot, trials=shown),
            f"Bubble plot of the trials' hazard ratios for {terminal} against {surrogate}",
            "A circle's area follows its trial's size. The line and its 95% band predict a new "
            "trial's true effect. Beside them: a posterior that looks like its prior has learnt "
            f"little from the data.{_omitted(shown)}",
        )
        yield from _left_out(own, np.array(found.fitted.resolved.clusters)[shown])


def _spread(found: Findings, own: AcrossTrials, number: int) -> Iterator[Block]:
    result = own.heterogeneity
    cells = []
    for endpoint, rows in result.overall.groupby("endpoint", sort=False):
        by_kind = rows.set_index("kind")
        pooled, between, new = (by_kind.loc[kind] for kind in (POOLED, BETWEEN, NEW_TRIAL))
        ratios = [interval(*pooled[LIMITS]), interval(*between[_LOG_LIMITS])]
        cells.append([str(endpoint), *ratios, interval(*new[LIMITS]), chance(new["p_benefit"])])
    yield Table(
        " ".join([f"{result.title}.", *own.effects.reading_notes]),
        ["Endpoint", "Pooled ratio", "SD of its log", "In a new trial", "P(below 1) there"],
        cells,
    )
    yield picture(
        f"pooled-{number}",
        partial(_plot_pooled, result.overall),
        "The pooled hazard ratios, and those in a new trial",
        f"{result.contrast}. The interval for a new trial also holds the spread between trials.",
    )
    shown = own.shown(found.privacy.clusters)
    table = result.table
    named = table["cluster"].isin(np.array(found.fitted.resolved.clusters)[shown])
    if shown.any():
        yield picture(
            f"heterogeneity-{number}",
            replace(result, table=table[named | (table["kind"] != TRIAL)]).plot,
            f"Forest plot of the effect of {result.contrast} in each trial",
            "Each trial by itself, and as the model estimates it with the help of the others. "
            f"Brackets hold its number of subjects.{_omitted(shown)}",
        )
    else:
        yield Text(_omitted(shown).strip(), "aside", "Small groups.")


def _plot_pooled(overall: pd.DataFrame) -> None:
    rows = overall[overall["kind"] != BETWEEN]
    kinds = rows["kind"].map({POOLED: "Pooled", NEW_TRIAL: "In a new trial"})
    middle, lower, upper = (rows[key] for key in LIMITS)
    label = "Hazard ratio with 95% interval"
    headings = [wrapped(own, 20) for own in rows["endpoint"]]
    ax = axes(None, (5.4, 3.2))
    plot_forest(kinds, middle, lower, upper, label, 1, headings=headings, log=True, ax=ax)


def _association(result: Surrogacy) -> Table:
    rows = []
    for name, words in _QUANTITIES.items():
        row = result.table.loc[name]
        prior = row[[f"prior_{own}" for own in _LOG_LIMITS]]
        before = ABSENT if prior.isna().any() else interval(*prior)
        rows.append([words, interval(*row[_LOG_LIMITS]), before])
    return Table(
        "Means with 95% intervals.",
        ["Quantity", "Posterior", "Prior"],
        rows,
    )


def _left_out(own: AcrossTrials, named: np.ndarray) -> Iterator[Block]:
    table = own.left_out
    if table.empty or not table["cluster"].isin(named).any():
        return
    table = table[table["cluster"].isin(named)]
    surrogate, terminal = own.effects.labels
    caption = (
        f"Leaving one trial out: its own hazard ratios, and its true one for {terminal} as the "
        f"other trials and its ratio for {surrogate} predict it. Its own ratio also has a sampling "
        "error, and so may lie outside that interval."
    )
    if len(table) > _MOST_LEFT_OUT:
        caption += f" These are the {_MOST_LEFT_OUT} largest."
        table = table.nlargest(_MOST_LEFT_OUT, "subjects").sort_index()
    header = [
        "Trial",
        "Subjects",
        f"{surrogate}, own",
        f"{terminal}, own",
        f"{terminal}, predicted",
    ]
    yield Table(caption, header, [_prediction(row) for _, row in table.iterrows()])


def _prediction(row: pd.Series) -> list[str]:
    first, second, *limits = np.exp(row[["surrogate", "observed", *_LOG_LIMITS]].astype(float))
    size = fixed(row["subjects"], 0)
    return [row["cluster"], size, fixed(first), fixed(second), interval(*limits)]


def _omitted(shown: np.ndarray) -> str:
    if shown.all():
        return ""
    return (
        f" The page omits {(~shown).sum():,} of {counted(len(shown), 'trial')}, so as to show no "
        f"trial or arm of under {SMALLEST_GROUP} subjects. The pooled results include them."
    )
