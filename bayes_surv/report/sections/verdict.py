"""Which ratios the page puts into words, and what casts doubt on each."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.analysis.alone import CAUSE_SPECIFIC, COMPOSITE
from bayes_surv.analysis.alone import rests_on_pymc as rests_on_pymc
from bayes_surv.analysis.dependence import bound_notes as bound_notes
from bayes_surv.analysis.effects import Outcome, outcomes, shown_effects
from bayes_surv.report.findings import Findings
from bayes_surv.report.interactions import by_group
from bayes_surv.report.ratios import LIMITS, covariate_of, median_and_limits, rows_of, whole_effects
from bayes_surv.report.wording import records
from bayes_surv.spec.formula import parse_formula

MOST_EFFECTS = 6
_MOST_IN_HEADLINE = 3


class Listed(NamedTuple):
    """The ratios that are listed for an `outcome`: some `ratios`, of so many `terms` in all.

    They are `missing` if its lone fit is. They are not `complete` if a covariate enters through an
    interaction, and so has no ratio of its own.
    """

    outcome: Outcome
    missing: bool
    complete: bool
    terms: int
    ratios: list[dict[str, Any]]


def main_outcomes(found: Findings) -> list[Outcome]:
    """Return the outcomes of the main endpoint, or each transition. A composite stands alone."""
    every = list(outcomes(found.model))
    main = [outcome for outcome in every if outcome.k == found.focus.endpoint]
    if main[0].kind == COMPOSITE:
        return main[:1]
    return [outcome for outcome in every if not outcome.kind] if found.model.illness_death else main


def beside_trials(found: Findings) -> list[Outcome]:
    """Return the observable outcomes whose effects across trials are net ones."""
    composite = found.model.endpoints[0].composite
    return [] if composite else [one for one in outcomes(found.model) if one.kind == CAUSE_SPECIFIC]


def of_interest(found: Findings, some: Iterable[Outcome]) -> Iterator[Listed]:
    """Yield the first comparisons of the effect of interest, for each of some outcomes."""
    for outcome in some:
        rows = _against_the_reference(found, outcome, _whole(found, outcome, found.of_interest))
        yield _listed(found, outcome, rows, rows["column"].unique()[:_MOST_IN_HEADLINE])


def in_groups(found: Findings) -> list[dict[str, Any]]:
    """Return the ratios of interest on the main outcome, by their first modifier."""
    about = main_outcomes(found)[0], found.focus.covariate
    rows = [row for row in by_group(found) if (row["outcome"], row["effect"]) == about]
    return [row for row in rows if row["modifier"] == rows[0]["modifier"]]


def clearest(found: Findings) -> Iterator[Listed]:
    """Yield each outcome's clearest ratios: transitions in order, or the main endpoint's first."""
    main = 0 if found.model.illness_death else found.focus.endpoint
    for outcome in sorted(outcomes(found.model), key=lambda outcome: outcome.k != main):
        rows = _whole(found, outcome, found.ratios)
        # The points of a curve share a column, and make one item.
        clarity = (rows["mean"] / rows["sd"]).abs().groupby(rows["column"], sort=False).max()
        yield _listed(
            found, outcome, rows, clarity.astype(float).fillna(0).nlargest(MOST_EFFECTS).index
        )


def adjusted_for(found: Findings, k: int, modifier: str | None = None) -> list[str]:
    """Return what hazard k holds fixed, since the curves beside its ratio hold nothing fixed."""
    hazard = found.model.hazards[k]
    apart = found.focus.covariate, found.model.cluster, modifier
    columns = dict.fromkeys([*parse_formula(hazard.formula).columns, *hazard.strata_columns])
    return [found.names.of(name) for name in columns if name not in apart]


def leaning_symbols(found: Findings) -> set[str]:
    """Return the symbols, such as "eta", of the parameters that lean on their priors."""
    assert not isinstance(found.shown_priors, str)
    leaning = set(found.shown_priors.leaning)
    symbols = {parameter.symbol for parameter in found.model.parameters.values()}
    return {symbol for symbol in symbols if leaning.intersection(found.elements(symbol=symbol))}


def _whole(found: Findings, outcome: Outcome, ratios: pd.DataFrame) -> pd.DataFrame:
    """Return an outcome's ratios that each carry a covariate's whole effect."""
    rows = rows_of(ratios, outcome)
    return rows[rows["column"].isin(whole_effects(found.fitted.resolved.encodings[outcome.k]))]


def _listed(found: Findings, outcome: Outcome, rows: pd.DataFrame, chosen: Any) -> Listed:
    whole = whole_effects(found.fitted.resolved.encodings[outcome.k])
    every = rows_of(found.shown_summary.join(found.privacy.ratio_rows, how="inner"), outcome)
    by_column = rows[rows["column"].isin(chosen)].groupby("column", sort=False)
    return Listed(
        outcome,
        bool(whole) and not outcome.draws(found.fitted),
        every["column"].isin(whole).all() and not every["basis"].any(),
        rows["column"].nunique(),
        [_ratio(found, outcome, points) for _, points in by_column],
    )


def _ratio(found: Findings, outcome: Outcome, points: pd.DataFrame) -> dict[str, Any]:
    """Return a row of `Findings.ratios`, with what else a sentence on it needs.

    It is `stuck` if its lone fit did not converge. It is `distorted` if the joint fit moves it:
    that is then the row of the lone fit's ratio. `caution` says why a failed check touches it.
    One that changes with time has its `periods`, and a curve has its two `ends`.
    """
    row = records(points)[0]
    moved = [one for one in _distorted(found, outcome) if one["term"] == row["column"]]
    moved.sort(key=lambda one: one["endpoint"] == outcome.event)
    row["distorted"] = moved[-1] if moved else None
    row["stuck"] = found.converged and not row["converged"]
    results = rows_of(found.shown_results, outcome)
    row["caution"] = " ".join(results.loc[results["term"] == row["result"], "why"])
    over_time = rows_of(found.shown_over_time, outcome)
    row["periods"] = records(over_time[over_time["term"] == row["term"]])
    if row["curve"]:
        encoding = found.fitted.resolved.encodings[outcome.k]
        row["median"], *values = encoding.shown[row["curve"]]
        points = points.assign(value=values).sort_values("value")
        row["ends"] = records(points.iloc[[0, -1]].drop_duplicates("value"))
        row["covariate"] = covariate_of(encoding, row["curve"])
    return row


def _distorted(found: Findings, outcome: Outcome) -> list[dict[str, Any]]:
    """Return the ratios that the copula distorts. It does so for both endpoints, if for one."""
    if isinstance(found.check, str) or outcome.alone:
        return []
    return records(found.lone_ratios[~found.lone_ratios["agrees"].fillna(True)])


def _against_the_reference(found: Findings, outcome: Outcome, rows: pd.DataFrame) -> pd.DataFrame:
    """Compare all levels of one covariate with the page's reference, if that is not the model's.

    A ratio that changes with time, or that the joint fit distorts, stays as it was checked.
    """
    turned = rows["term"].isin(found.names.turned)
    if not turned.any() or rows["varies"].any() or _distorted(found, outcome):
        return rows
    fitted = found.fitted
    hazard, encoding = fitted.model.hazards[outcome.k], fitted.resolved.encodings[outcome.k]
    effects = shown_effects(hazard, encoding, outcome.draws(fitted))
    draws = {effect.term: effect.draws for effect in effects}
    rows = rows.copy()
    for key, term in rows.loc[~turned, "term"].items():
        logs = draws[term] - draws[rows.loc[turned, "term"].iloc[0]]
        rows.loc[key, LIMITS] = median_and_limits(logs)
        rows.loc[key, "p_hr_below_1"] = np.mean(logs < 0)
        rows.loc[key, "words"] = found.names.against_the_reference(term)
    return rows
