"""The verdict: whether to trust a fit, and what it found, in plain words."""

import re
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pandas as pd

from bayes_surv.analysis.alone import CAUSE_SPECIFIC, COMPOSITE
from bayes_surv.analysis.dependence import bound_notes
from bayes_surv.analysis.effects import NET, Outcome, outcomes, shown_effects
from bayes_surv.report.blocks import Block, Bullets, Text, Tone
from bayes_surv.report.findings import Findings
from bayes_surv.report.ratios import covariate_of, rows_of
from bayes_surv.report.sections import cure, trials
from bayes_surv.report.sections.checks import lone_ratios
from bayes_surv.report.sections.effects import left_out
from bayes_surv.report.sections.reach import failure
from bayes_surv.report.sections.refinement import in_brief
from bayes_surv.report.wording import (
    LIMITS,
    chance,
    counted,
    interval,
    joined,
    period,
    whole_effects,
)
from bayes_surv.spec.formula import parse_formula

_MOST_EFFECTS = 6
_MOST_IN_HEADLINE = 3
_READINGS = {
    "hazard ratio": "A hazard ratio below 1 means a lower rate",
    "excess hazard ratio": "A ratio below 1 means a smaller excess over the life table",
    "time ratio": "A time ratio above 1 means that the event comes later",
}
_MEANINGS = {
    "eta": "Eta measures how much the clusters differ.",
    "alpha": "Alpha says how far a cluster's risk of the first event carries over to the second.",
    "effect_sd": "An effect_sd measures how much an effect differs between the clusters.",
    "coupling": "A coupling is the share of a hazard that is linked to the other event.",
}


def verdict(found: Findings, results: bool = True) -> Iterator[Block]:
    """Say whether the data and the fit can be trusted, and give the main `results`."""
    yield from doubts(found)
    yield from in_brief(found)
    yield from trust(found)
    if not found.fitted.diagnostics.passed:
        return
    model = found.fitted.model
    counts = found.fitted.audit.counts
    clusters = f" in {counted(counts['clusters'], 'cluster')}" if counts["clusters"] else ""
    text = f"The results rest on {counted(counts['subjects'], 'subject')}{clusters}."
    if counts["dropped"]:
        text += f" {counted(counts['dropped'], 'invalid row')} had to be left out."
    if model.endpoints[0].composite:
        name = model.endpoints[0].name
        progression, terminal = model.labels
        text += (
            f" {name} is {progression} or {terminal}, whichever comes first, and has "
            f"{counted(counts['events'][name], 'event')}. Its ratios come from a fit "
            "of it alone, and the joint model describes its two parts."
            f"{' Its ratios across trials are derived from those.' if found.shown_trials else ''}"
        )
    if model.illness_death:
        first, second = model.labels
        text += (
            f" The model has separate effects on {second} before {first} and after it, and no "
            f"single hazard ratio for {second}"
            f"{'; that across trials is derived from them' if found.shown_trials else ''}."
        )
    yield Text(text)
    if results:
        yield from effects(found)
        yield from left_out(found)
        yield from cure.in_brief(found)
        yield from link(found)
    yield from trials.in_brief(found)
    priors = found.shown_priors
    if not isinstance(priors, str):
        notes = " ".join(priors.notes)
        meanings = [
            text for name, text in _MEANINGS.items() if re.search(rf"\b{name}(\b|_)", notes)
        ]
        ratios = found.shown_summary.index[found.shown_summary["hr"].notna()]
        if len(ratios) and priors.leaning and ratios.intersection(found.leaning).empty:
            notes = f"No {found.ratio_name()} leans much on the priors. {notes}"
        yield Text(" ".join([notes, *meanings]), lead="Priors.")


def link(found: Findings) -> Iterator[Block]:
    """Say how the two event times go together."""
    if "tau" not in found.summary.index:
        return
    model = found.fitted.model
    first, second = map(found.names.of, model.labels)
    tau = found.summary.loc["tau" if model.copula.shape is None else "tau_overall"]
    reading = "The data leave open whether the two are linked"
    advice = ""
    if tau["lower"] > 0.05 or tau["upper"] < -0.05:
        way = "short too" if tau["mean"] > 0 else "long"
        reading = f"Where the time for {first} is short, that for {second} tends to be {way}"
    if model.tau is not None or model.layout == "competing":
        reading = "The link between the two was assumed, and does not come from the data"
    elif notes := bound_notes(found.fitted):
        reading = "The model finds no positive link, and cannot show a negative one"
        advice = f" {notes[0]}"
    if model.tau is not None and model.copula.shape is not None:
        reading = "The link of the coupled parts was assumed, and only their shares estimated"
    elif model.tau is not None and "beta_dependence" in found.fitted.posterior:
        reading = "The link was assumed at average covariates, and only its slopes estimated"
    yield Text(
        f"{reading}: Kendall's tau is {interval(*tau[['mean', 'lower', 'upper']])}, where 0 "
        f"means no link and 1 a perfect one.{advice}",
        lead="Dependence.",
    )


def doubts(found: Findings, name: str = "", known: Collection[str] = ()) -> Iterator[Block]:
    """Give each likely mistake in the data that is not `known` already."""
    who = f"{name}: " if name else ""
    for doubt in found.fitted.audit.doubts:
        if doubt not in known:
            yield Text(doubt, "bad", f"{who}The data are in doubt, and so are the results.")


def effects(found: Findings, name: str = "") -> Iterator[Block]:
    """Give the main hazard ratios in words: transitions in order, or the main endpoint's first."""
    model = found.fitted.model
    main = 0 if model.illness_death else found.focus.endpoint
    explained: set[str] = set()
    for outcome in sorted(outcomes(model), key=lambda outcome: outcome.k != main):
        yield from _effects(found, outcome, name, explained)


def main_effect(found: Findings, explain: bool) -> Iterator[Block]:
    """Give the effect of interest on the main endpoint, or on each transition."""
    if found.focus.covariate is None:
        yield Text("The figure shows what was observed. No covariate is compared.")
        return
    model = found.fitted.model
    every = list(outcomes(model))
    main = [outcome for outcome in every if outcome.k == found.focus.endpoint]
    if main[0].kind == COMPOSITE:
        main = main[:1]
    elif model.illness_death:
        main = [outcome for outcome in every if not outcome.kind]
    blocks = list(effect_on(found, main, explain))
    yield from blocks
    if not blocks:
        name = found.names.of(found.focus.covariate)
        yield Text(f"No single ratio on this page sums up the effect of {name}: see the findings.")


def effect_on(found: Findings, some: Iterable[Outcome], explain: bool) -> Iterator[Block]:
    """Give the effect of interest on some outcomes. A net one follows as a note."""
    for outcome in some:
        whole = whole_effects(found.fitted.resolved.encodings[outcome.k])
        if not outcome.draws(found.fitted) and whole:
            yield _missing(found, outcome)
        rows = rows_of(found.of_interest, outcome.event, outcome.kind)
        rows = rows[rows["column"].isin(whole)]
        if rows.empty:
            continue
        rows = _against_the_reference(found, outcome, rows)
        scope = _scope(found, outcome)
        scope = scope if outcome.kind == NET else _adjustment(found, outcome.k) + scope
        scope += " Brackets hold 95% intervals." if explain else ""
        explain = False
        columns = rows["column"].unique()
        if len(columns) > _MOST_IN_HEADLINE:
            scope += f" These are the first {_MOST_IN_HEADLINE} of {len(columns)} comparisons."
            rows = rows[rows["column"].isin(columns[:_MOST_IN_HEADLINE])]
        items = _items(found, rows, brief=found.fitted.model.illness_death and not outcome.kind)
        event = found.names.event(outcome)
        if outcome.kind == NET:
            yield Text(" ".join([scope.strip(), *items]), "note", f"Net effect on {event}.")
        else:
            yield Text(scope.strip(), lead=f"Effect on {event}.")
            yield Bullets(items)


def trust(found: Findings, name: str = "") -> Iterator[Block]:
    """Say whether the fit converged, was retried and passed its checks."""
    diagnostics = found.fitted.diagnostics
    check = found.check
    who = f"{name}: " if name else ""
    doubted = bool(found.fitted.audit.doubts)
    tone: Tone = "good" if diagnostics.passed and not doubted else "aside"
    retry = ""
    if diagnostics.retried:
        retry = (
            f" A first attempt failed ({'; '.join(diagnostics.retried_for)}), so it was run again "
            "with safer settings."
        )
    if diagnostics.fell_back:
        retry = f" The Laplace approximation was not safe, so the posterior was sampled.{retry}"
    if diagnostics.passed and diagnostics.sampler == "laplace":
        text = "The draws come from the Laplace approximation, corrected by importance weights."
        yield Text(text, tone, f"{who}The approximation passed its test.")
    elif diagnostics.passed:
        text = f"Independent runs of the computation agree.{retry}"
        if found.fitted.posterior.sizes["chain"] == 1:
            text = f"The two halves of the computation agree.{retry}"
        yield Text(text, tone, f"{who}The fit converged.")
    else:
        text = f"{diagnostics.verdict}{retry}"
        yield Text(text, "bad", f"{who}The fit did not converge.")
    if isinstance(check, str):
        yield Text(check, "aside", f"{who}The model was not checked.")
    elif check.passed:
        text = "Studies simulated from the model look like the real one."
        if doubted:
            text += " That cannot show whether the data are right."
        yield Text(text, tone, f"{who}The model passed its checks.")
    else:
        yield from failure(found, check, who)


def _against_the_reference(found: Findings, outcome: Outcome, rows: pd.DataFrame) -> pd.DataFrame:
    """Compare all levels of one covariate with the page's reference, if that is not the model's.

    A ratio that changes with time, or that the joint fit distorts, stays as it was checked.
    """
    turned = rows["term"].isin(found.names.turned)
    if not turned.any() or rows["varies"].any() or _distortions(found, outcome.event):
        return rows
    fitted = found.fitted
    hazard, encoding = fitted.model.hazards[outcome.k], fitted.resolved.encodings[outcome.k]
    effects = shown_effects(hazard, encoding, outcome.draws(fitted))
    draws = {effect.term: effect.draws for effect in effects}
    rows = rows.copy()
    for key, term in rows.loc[~turned, "term"].items():
        logs = draws[term] - draws[rows.loc[turned, "term"].iloc[0]]
        rows.loc[key, LIMITS] = np.exp(np.quantile(logs, [0.5, 0.025, 0.975]))
        rows.loc[key, "p_hr_below_1"] = np.mean(logs < 0)
        rows.loc[key, "words"] = found.names.against_the_reference(term)
    return rows


def _missing(found: Findings, outcome: Outcome) -> Text:
    text = f"Its {outcome.kind} ratios need the fitted rows, with events among them."
    return Text(text, "aside", f"No observable effect on {found.names.event(outcome)} is given.")


def _effects(found: Findings, outcome: Outcome, owner: str, explained: set[str]) -> Iterator[Block]:
    """Give an outcome's ratios, and how to read them unless that is among the `explained`."""
    whole = whole_effects(found.fitted.resolved.encodings[outcome.k])
    if not outcome.draws(found.fitted) and whole:
        yield _missing(found, outcome)
    about = found.privacy.ratio_rows.join(found.shown_summary["endpoint"], how="inner")
    about = rows_of(about, outcome.event, outcome.kind)
    complete = about["column"].isin(whole).all() and not about["basis"].any()
    rows = rows_of(found.ratios, outcome.event, outcome.kind)
    rows = rows[rows["column"].isin(whole)]
    lead = f"{'net ' * (outcome.kind == NET)}effects on {found.names.event(outcome)}."
    lead = f"{owner}: {lead}" if owner else lead[0].upper() + lead[1:]
    parts = (
        "Some covariates enter through an interaction or a curve, so no single hazard ratio sums "
        "up their effect. A contrast between chosen values does."
    )
    if rows.empty:
        if not complete:
            yield Text(parts, lead=lead)
        return
    scope = _scope(found, outcome)
    # The points of a curve share a column, and make one item.
    clarity = (rows["mean"] / rows["sd"]).abs().groupby(rows["column"], sort=False).max()
    if len(clarity) > _MOST_EFFECTS:
        scope += f" These are the {_MOST_EFFECTS} clearest of {len(clarity)} terms."
        rows = rows[rows["column"].isin(clarity.nlargest(_MOST_EFFECTS).index)]
    if (ratio := rows["ratio"].iloc[0]) not in explained:
        explained.add(ratio)
        scope = f"{_READINGS[ratio]}; brackets hold 95% intervals.{scope}"
    yield Text(scope.strip(), lead=lead)
    items = _items(found, rows)
    yield Bullets(items if complete else [*items, parts])


def _adjustment(found: Findings, k: int) -> str:
    """Say what hazard k holds fixed, since the curves beside its ratio hold nothing fixed."""
    model = found.fitted.model
    hazard = model.hazards[k]
    apart = found.focus.covariate, model.cluster
    columns = dict.fromkeys([*parse_formula(hazard.formula).columns, hazard.strata])
    others = [found.names.of(name) for name in columns if name and name not in apart]
    if len(others) > _MOST_EFFECTS:
        others = [counted(len(others), "other covariate")]
    return f" It is adjusted for {joined(others)}." if others else ""


def _scope(found: Findings, outcome: Outcome) -> str:
    """Say for whom an outcome's ratios hold, with a space before each sentence."""
    model, k = found.fitted.model, outcome.k
    scope = " Subjects are compared within a cluster." if model.cluster else ""
    if outcome.kind == NET:
        other = found.names.hazard(1 - k)
        scope = (
            f" This is the joint model's effect if {other} could not come first. No data can test "
            f"it, and it borrows from the effect on {other}."
        )
    elif outcome.kind == COMPOSITE:
        parts = " or ".join(map(found.names.of, model.labels))
        scope = f" The event is {parts}, whichever comes first, fitted alone.{scope}"
    elif model.is_net(k):
        alone = ", fitted alone" if outcome.alone else ""
        scope = f" It is cause-specific{alone}: among those who have had neither event.{scope}"
    if model.hazards[k].cure and not outcome.alone:
        scope += " The ratios hold among those who are not cured."
    if found.fitted.resolved.encodings[k].by_cluster:
        scope += " An effect that varies by cluster is given pooled."
    return scope


def _items(found: Findings, rows: pd.DataFrame, brief: bool = False) -> list[str]:
    """Put one outcome's ratios into words. A net ratio gets no reading as a benefit or a harm."""
    endpoint, kind = rows[["endpoint", "kind"]].iloc[0]
    distorted = {} if kind in (COMPOSITE, CAUSE_SPECIFIC) else _distortions(found, endpoint)
    items = []
    for column, points in rows.groupby("column", sort=False):
        row = points.iloc[0]
        doubt = distorted.get(str(column))
        if found.fitted.diagnostics.passed and not row["converged"]:
            doubt = "its fit did not converge"
        if row["curve"]:
            text = _curve(found, points, doubt)
        else:
            text = _effect(found, row, doubt, brief or kind == NET)
        items.append(text if doubt else f"{text} {_touched(found, row)}".strip())
    return items


def _touched(found: Findings, row: pd.Series) -> str:
    """Return why a failed check touches a hazard ratio, if one does."""
    if isinstance(found.check, str):
        return ""
    results = rows_of(found.shown_results, row["endpoint"], row["kind"])
    why = " ".join(results.loc[results["term"] == (row["curve"] or row["term"]), "why"])
    return f"Caution: {why[0].lower()}{why[1:]}" if why else ""


def _distortions(found: Findings, endpoint: str) -> dict[str, str]:
    """Return why a term is in doubt. A copula that distorts it for one endpoint does for both."""
    if isinstance(found.check, str):
        return {}
    lone = lone_ratios(found, found.check)
    moved = lone[~lone["agrees"].fillna(True)]
    why = {row.term: f"its effect on {row.endpoint} is distorted" for row in moved.itertuples()}
    for row in moved[moved["endpoint"] == endpoint].itertuples():
        alone = interval(row.alone, row.alone_lower, row.alone_upper)
        why[row.term] = f"fitted alone it is {alone}"
    return why


def _effect(found: Findings, row: pd.Series, doubt: str | None, brief: bool) -> str:
    term = row["words"]
    name = row["ratio"]
    ratio = f"net {name}" if row["kind"] == NET else name
    ratio = f"Average {ratio}" if row["varies"] else ratio.capitalize()
    ratio += f" {interval(*row[LIMITS])}"
    if doubt:
        return f"{term}. Not to be relied on. {ratio}, but {doubt}."
    if brief:
        return f"{term}. {ratio}."
    way = "lower" if row["hr"] < 1 else "higher"
    below = row["p_hr_below_1"]
    reading = f"a {way} {name.removesuffix(' ratio')}"
    if name == "time ratio":
        way = "shorter" if row["hr"] < 1 else "longer"
        reading = f"a {way} time"
    if row["hr_lower"] <= 1 <= row["hr_upper"]:
        reading = "no clear effect"
    if row["varies"]:
        reading += " on average over time"
    text = (
        f"{term}. {reading.capitalize()}. {ratio}; "
        f"the probability that it is {way} is {chance(below if row['hr'] < 1 else 1 - below)}."
    )
    if not row["varies"]:
        return text
    table = rows_of(found.shown_over_time, row["endpoint"], row["kind"])
    periods = table[table["term"] == row["term"]]
    early, late = (
        f"{interval(*periods[LIMITS].iloc[i])} {period(periods, i, 'time ')}"
        for i in (0, len(periods) - 1)
    )
    model = found.fitted.model
    since = f", counted from {model.labels[0]}" if row["hazard"] == 2 and model.resets_clock else ""
    return f"{text} The ratio is {early}, and {late}{since}."


def _curve(found: Findings, points: pd.DataFrame, doubt: str | None) -> str:
    """Describe a spline by its ratios at the lowest and the highest value that the summary has."""
    k, label, ratio, kind = points[["hazard", "curve", "ratio", "kind"]].iloc[0]
    ratio = f"net {ratio}" if kind == NET else ratio
    encoding = found.fitted.resolved.encodings[k]
    median, *values = encoding.shown[label]
    ratios = dict(zip(values, points[LIMITS].to_numpy(), strict=True))
    ends = [f"{interval(*ratios[x])} at {x:g}" for x in dict.fromkeys([min(values), max(values)])]
    reading = f"not to be relied on, as {doubt}" if doubt else "a curve"
    average = ", on average over time," if points["varies"].any() else ""
    return (
        f"{found.names.with_unit(covariate_of(encoding, label))}: {reading}. "
        f"Against its median of {median:g}, the "
        f"{ratio}{average} is {' and '.join(ends)}."
    )
