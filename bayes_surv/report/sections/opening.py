"""The first screen: the question, the data, the main finding and its figure."""

from collections.abc import Iterator

from bayes_surv.analysis.alone import CAUSE_SPECIFIC
from bayes_surv.analysis.effects import outcomes
from bayes_surv.analysis.forecasting.dated import Dated
from bayes_surv.core.errors import DataError
from bayes_surv.report.blocks import Block, Text
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings
from bayes_surv.report.sections import curves, forecasts, predictions, trials, verdict
from bayes_surv.report.trials import AcrossTrials
from bayes_surv.report.wording import counted, joined, moment


def question(contents: Contents) -> str:
    """Return the analyst's question, or else the one that the main finding answers."""
    main = contents.fits[0]
    if main.asked.question:
        return main.asked.question
    event = main.names.of(main.fitted.model.endpoints[main.focus.endpoint].name)
    if main.name in contents.outlook.forecasts:
        return "How many of the active subjects will leave in the coming periods?"
    if main.focus.covariate is None:
        return f"When do the events of {event} come?"
    return f"How does {event} differ by {main.names.of(main.focus.covariate)}?"


def data(found: Findings) -> str:
    """Say what the results rest on, and as of when."""
    fitted = found.fitted
    counts = fitted.audit.counts
    text = counted(counts["subjects"], "subject")
    if fitted.model.cluster:
        text += f" in {counted(counts['clusters'], 'cluster')}"
        text += f" ({found.names.of(fitted.model.cluster)})"
    events = [
        f"{counted(counts['events'][own.name], 'event')} of {found.names.of(own.name)}"
        for own in fitted.model.endpoints
    ]
    longest = f"{moment(fitted.resolved.follow_up)} {fitted.resolved.time_unit or 'units of time'}"
    text += f", with {joined(events)}, followed for up to {longest}."
    if counts["dropped"]:
        text += f" {counted(counts['dropped'], 'invalid row')} had to be left out."
    return f"{text} As of {day}." if (day := _as_of(found)) else text


def finding(contents: Contents) -> Iterator[Block]:
    """Give what was asked for in the fewest words: a forecast, or a gain, and the effect."""
    main = contents.fits[0]
    if not main.fitted.diagnostics.passed:
        yield Text("There is none to give until the computation converges.")
        return
    if forecast := contents.outlook.forecasts.get(main.name):
        yield from forecasts.headline(forecast, contents.at_risk.get(main.name))
        if not main.focus.named:
            return
    yield from predictions.headline(contents.predicted_by(main), main)
    if across := _across_trials(main):
        observable = [one for one in outcomes(main.fitted.model) if one.kind == CAUSE_SPECIFIC]
        if not main.fitted.model.endpoints[0].composite:
            yield from verdict.effect_on(main, observable, explain=False)
        yield from trials.headline(across)
    else:
        yield from verdict.main_effect(main, explain=forecast is None)
    if main.focus.covariate is not None and not main.focus.named:
        yield Text("No effect of interest was named, so the first covariate leads.", "note")


def figures(contents: Contents) -> Iterator[str]:
    """Yield the names of the figures that could show the main finding, the best first."""
    main = contents.fits[0]
    if main.fitted.diagnostics.passed:
        yield f"{main.name}.forecast"
        for number, own in enumerate(contents.predictions, 1):
            if predictions.reaches_past(own, main.privacy.follow_up):
                yield f"prediction-{number}"
        if across := _across_trials(main):
            yield main.file_name(f"pooled-{main.shown_trials.index(across) + 1}")
    if not main.fitted.model.endpoints[main.focus.endpoint].composite:
        yield main.file_name(f"incidence-{main.focus.endpoint + 1}")
    yield main.file_name(curves.MAIN)
    if main.fitted.diagnostics.passed:
        yield main.file_name("effects")


def _across_trials(found: Findings) -> AcrossTrials | None:
    same = (own for own in found.shown_trials if own.covariate == found.focus.covariate)
    return next(same, None)


def _as_of(found: Findings) -> str:
    """Return the stated date, or else that of a table from `from_dates`."""
    if found.asked.as_of is not None or found.fitted.rows is None:
        return str(found.asked.as_of or "")
    try:
        dated = Dated.of(found.fitted.rows.given)
    except DataError:  # The dates were changed after the times were made.
        return ""
    return "" if dated is None else str(dated.last_day(dated.until))
