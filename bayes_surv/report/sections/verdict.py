"""The opening: whether to trust a fit, and what it found, in plain words."""

import re
from collections.abc import Collection, Iterator

import pandas as pd

from bayes_surv.report.blocks import Block, Bullets, Text, Tone
from bayes_surv.report.findings import Findings
from bayes_surv.report.sections.estimates import left_out
from bayes_surv.report.wording import chance, counted, interval, whole_effects

_MOST_EFFECTS = 6
_MEANINGS = {
    "eta": "Eta measures how much the clusters differ.",
    "alpha": "Alpha says how far a cluster's risk of the first event carries over to the second.",
}


def verdict(found: Findings) -> Iterator[Block]:
    """Say whether the data and the fit can be trusted, then give the main effects."""
    yield from doubts(found)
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
            f"{counted(counts['events'][name], 'event')}. The model describes those two "
            f"parts, so it has no hazard ratio for {name} as a whole."
        )
    yield Text(text)
    yield from effects(found)
    if "tau" in found.summary.index:
        first, second = model.labels
        tau = found.summary.loc["tau"]
        reading = "The data leave open whether the two are linked"
        if tau["lower"] > 0.05 or tau["upper"] < -0.05:
            way = "early" if tau["mean"] > 0 else "late"
            reading = f"An early {first} goes with {'an' if way == 'early' else 'a'} {way} {second}"
        if model.tau is not None or model.layout == "competing":
            reading = "The link between the two was assumed, and does not come from the data"
        if (
            model.tau is not None
            and model.varying_dependence
            and found.fitted.resolved.dependence.terms
        ):
            reading = "The link was assumed at average covariates, and only its slopes estimated"
        yield Text(
            f"{reading}: Kendall's tau is {interval(*tau[['mean', 'lower', 'upper']])}, where 0 "
            "means no link and 1 a perfect one.",
            lead="Dependence.",
        )
    priors = found.shown_priors
    if not isinstance(priors, str):
        notes = " ".join(priors.notes)
        meanings = [text for name, text in _MEANINGS.items() if re.search(rf"\b{name}\b", notes)]
        ratios = found.shown_summary.index[found.shown_summary["hr"].notna()]
        if len(ratios) and priors.leaning and ratios.intersection(priors.leaning).empty:
            notes = f"No hazard ratio leans much on the priors. {notes}"
        yield Text(" ".join([notes, *meanings]), lead="Priors.")


def doubts(found: Findings, name: str = "", known: Collection[str] = ()) -> Iterator[Block]:
    """Give each likely mistake in the data that is not `known` already."""
    who = f"{name}: " if name else ""
    for doubt in found.fitted.audit.doubts:
        if doubt not in known:
            yield Text(doubt, "bad", f"{who}The data are in doubt, and so are the results.")


def effects(found: Findings, name: str = "") -> Iterator[Block]:
    """Give each endpoint's main hazard ratios in words, the terminal one's first."""
    for k in reversed(range(len(found.fitted.model.endpoints))):
        yield from _effects(found, k, name)
    yield from left_out(found)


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
    if diagnostics.passed:
        text = f"Independent runs of the computation agree.{retry}"
        if found.fitted.settings.chains == 1:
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
        failures = " ".join(map(found.privacy.finding, check.failures))
        text = f"{failures} Treat its results with caution."
        yield Text(text, "bad", f"{who}The model failed {counted(len(check.failures), 'check')}.")


def _effects(found: Findings, k: int, owner: str) -> Iterator[Block]:
    model = found.fitted.model
    table = found.shown_summary
    name = model.labels[k]
    rows = table[(table["endpoint"] == name) & table["hr"].notna()]
    whole = rows["term"].isin(whole_effects(found.fitted.resolved.encodings[k]))
    lead = f"{owner}: effects on {name}." if owner else f"Effects on {name}."
    parts = (
        "Some covariates enter through an interaction or a curve, so no single hazard ratio sums "
        "up their effect. A contrast between chosen values does."
    )
    rows = rows[whole]
    if rows.empty:
        if len(whole):
            yield Text(parts, lead=lead)
        return
    scope = " Subjects are compared within a cluster." if model.cluster else ""
    if model.is_net(k):
        scope = f" These ratios are net: as if {model.labels[1 - k]} could not come first."
    if len(rows) > _MOST_EFFECTS:
        scope += f" These are the {_MOST_EFFECTS} clearest of {len(rows)} terms."
        rows = rows[
            rows.index.isin((rows["mean"] / rows["sd"]).abs().nlargest(_MOST_EFFECTS).index)
        ]
    if k == len(model.endpoints) - 1:
        scope = f"A hazard ratio below 1 means a lower rate; brackets hold 95% intervals.{scope}"
    yield Text(scope.strip(), lead=lead)
    distorted = _distortions(found, name)
    items = [
        _effect(row, found.term_names, distorted.get(row["term"])) for _, row in rows.iterrows()
    ]
    yield Bullets(items if whole.all() else [*items, parts])


def _distortions(found: Findings, endpoint: str) -> dict[str, str]:
    """Return why a term is in doubt. A copula that distorts it for one endpoint does for both."""
    if isinstance(found.check, str):
        return {}
    lone = found.check.hazard_ratios
    moved = lone[~lone["agrees"].fillna(True)]
    why = {row.term: f"its effect on {row.endpoint} is distorted" for row in moved.itertuples()}
    for row in moved[moved["endpoint"] == endpoint].itertuples():
        alone = interval(row.alone, row.alone_lower, row.alone_upper)
        why[row.term] = f"fitted alone it is {alone}"
    return why


def _effect(row: pd.Series, names: dict[str, str], doubt: str | None) -> str:
    term = names.get(row["term"], f"{row['term']}, per unit")
    ratio = interval(*row[["hr", "hr_lower", "hr_upper"]])
    if doubt:
        return f"{term}: not to be relied on. Hazard ratio {ratio}, but {doubt}."
    way = "lower" if row["hr"] < 1 else "higher"
    below = row["p_hr_below_1"]
    reading = "no clear effect" if row["hr_lower"] <= 1 <= row["hr_upper"] else f"a {way} hazard"
    return (
        f"{term}: {reading}. Hazard ratio {ratio}; "
        f"the probability that it is {way} is {chance(below if way == 'lower' else 1 - below)}."
    )
