"""The first screen: which result and which figure lead, and how far to trust them."""

from collections.abc import Iterator

from bayes_surv.analysis.effects import NET
from bayes_surv.analysis.forecasting.dated import Dated
from bayes_surv.core.errors import DataError
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings
from bayes_surv.report.trials import AcrossTrials


def figures(contents: Contents) -> Iterator[str]:
    """Yield the names of the figures that could show the main finding, the best first."""
    main = contents.main
    if main.converged:
        yield f"{main.name}.forecast"
        yield from (f"prediction-{number}" for number in contents.past_the_follow_up)
        yield "families"
        if across := across_trials(main):
            yield main.file_name(f"pooled-{main.shown_trials.index(across) + 1}")
    if not main.model.endpoints[main.focus.endpoint].composite:
        yield main.file_name(f"incidence-{main.focus.endpoint + 1}")
    yield main.file_name("curves-1")
    if main.converged:
        yield main.file_name("effects")


def across_trials(found: Findings) -> AcrossTrials | None:
    """Return the effect of interest across trials, if it varies by cluster."""
    return next((one for one in found.shown_trials if one.covariate == found.focus.covariate), None)


def as_of(found: Findings) -> object:
    """Return the stated date, or else that of a table from `from_dates`, or else None."""
    if found.asked.as_of is not None or found.fitted.rows is None:
        return found.asked.as_of
    try:
        dated = Dated.of(found.fitted.rows.given)
    except DataError:  # The dates were changed after the times were made.
        return None
    return dated and dated.last_day(dated.until)


def touched_events(found: Findings) -> list[str]:
    """Return the events on which a failed check touches the effect of interest."""
    touched = found.shown_results.query("verdict == 'touched'")[["endpoint", "kind", "term"]]
    rows = found.of_interest[found.of_interest["kind"] != NET]
    rows = rows.assign(term=rows["result"]).merge(touched)
    return rows["group"].unique().tolist()
