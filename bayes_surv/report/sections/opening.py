"""The first screen: which results and which figure lead."""

from collections.abc import Iterator
from typing import NamedTuple

from bayes_surv.analysis.alone import COMPOSITE
from bayes_surv.analysis.alone import rests_on_pymc as rests_on_pymc
from bayes_surv.analysis.effects import NET, Outcome, outcomes
from bayes_surv.analysis.forecasting.dated import Dated
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.core.errors import DataError
from bayes_surv.report.contents import Contents, RevenueAtRisk
from bayes_surv.report.findings import Findings
from bayes_surv.report.sections.effects import Ratio, every_ratio
from bayes_surv.report.sections.predictions import leading
from bayes_surv.report.trials import AcrossTrials

_MOST_RATIOS = 4


class Headline(NamedTuple):
    """What one fit's main finding puts into sentences, and the sections therefore leave out.

    Of `every` ratio, those of the covariate of interest on the main outcomes are `said`.
    """

    forecast: Forecast | None
    at_risk: RevenueAtRisk | None
    every: list[Ratio]
    said: dict[Outcome, list[Ratio]]
    prediction: Prediction | None = None
    trials: AcrossTrials | None = None

    @property
    def others(self) -> list[Ratio]:
        """The ratios that get no sentence."""
        said = {id(row) for rows in self.said.values() for row in rows}
        return [row for row in self.every if id(row) not in said]


def headline(contents: Contents, found: Findings) -> Headline:
    """Return a fit's main finding. Beside a forecast, an effect is in it only if named."""
    forecast, ratios = contents.outlook.forecasts.get(found.name), every_ratio(found)
    lead = Headline(forecast, contents.at_risk.get(found.name), ratios, {})
    if not found.converged or (forecast and not found.focus.named):
        return lead
    covariate, main = found.focus.covariate, _main_outcomes(found)
    prediction = leading(contents.predicted_by(found), found.privacy)
    whole = [row for row in ratios if row["whole"] and covariate in row["reads"]]
    if prediction and (compared := prediction.comparison):  # Its own comparison comes first.
        words = found.names.contrast(
            compared.covariate, prediction.table["value"].iloc[0], compared.reference
        )
        whole.sort(key=lambda row: row["phrase"] != words.phrase)
    # A prediction sums up the transitions, whose ratios would crowd it out.
    for outcome in [] if covariate is None or (prediction and main[1:]) else main:
        lead.said[outcome] = [row for row in whole if row["outcome"] == outcome][:_MOST_RATIOS]
    trials = next((one for one in found.shown_trials if one.covariate == covariate), None)
    return lead._replace(prediction=prediction, trials=trials)


def figures(contents: Contents, lead: Headline) -> Iterator[str]:
    """Yield the names of the figures that could show the main finding, the best first."""
    main = contents.main
    if main.converged:
        yield f"{main.name}.forecast"
        yield from (f"prediction-{number}" for number in contents.past_the_follow_up)
        yield "families"
    if lead.trials:
        yield main.file_name(f"heterogeneity-{main.shown_trials.index(lead.trials) + 1}")
    if not main.model.endpoints[main.focus.endpoint].composite:
        yield main.file_name(f"incidence-{main.focus.endpoint + 1}")
    yield main.file_name("curves-1")
    yield main.file_name("mean-count")


def adjusted_for(found: Findings, ratio: Ratio) -> list[str]:
    """Return what a ratio holds fixed, since the curves beside it hold nothing fixed."""
    hazard = found.model.hazards[ratio["outcome"].k]
    apart = found.focus.covariate, found.model.cluster, ratio.get("modifier")
    columns = dict.fromkeys([*hazard.parsed.columns, *hazard.strata_columns])
    return [found.names.of(name) for name in columns if name not in apart]


def doubted_events(found: Findings) -> tuple[list[str], list[str]]:
    """Return the events on which the effect of interest has a caution, and leans on its prior."""
    priors = found.shown_priors
    touched, leaning = {}, {}
    for name, row in found.ratios.iterrows():
        if found.focus.covariate in row["reads"] and row["kind"] != NET:
            event = found.names.event(row["outcome"])
            if row["caution"]:
                touched[event] = name
            if not isinstance(priors, str) and name in priors.leaning:
                leaning[event] = name
    return list(touched), list(leaning)


def as_of(found: Findings) -> object:
    """Return the stated date, or else that of a table from `from_dates`, or else None."""
    if found.asked.as_of is not None or found.fitted.rows is None:
        return found.asked.as_of
    try:
        dated = Dated.of(found.fitted.rows.given)
    except DataError:  # The dates were changed after the times were made.
        return None
    return dated and dated.last_day(dated.until)


def _main_outcomes(found: Findings) -> list[Outcome]:
    """Return the main endpoint's observable outcome, or else each transition."""
    every = list(outcomes(found.model))
    main = next(outcome for outcome in every if outcome.k == found.focus.endpoint)
    if found.model.illness_death and main.kind != COMPOSITE:
        return [outcome for outcome in every if not outcome.kind]
    return [main]
