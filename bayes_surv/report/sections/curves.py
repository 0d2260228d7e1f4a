"""What was observed, without the model: curves, cumulative incidences and medians by group."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.limits import SMALLEST_GROUP, concealed
from bayes_surv.core.wording import upper_first
from bayes_surv.km.incidence import AalenJohansen, aalen_johansen
from bayes_surv.km.kaplan_meier import KaplanMeier
from bayes_surv.km.limits import Limits
from bayes_surv.km.logrank import LogRank, logrank
from bayes_surv.km.mean_cumulative import MeanCumulative
from bayes_surv.km.sample import Sample
from bayes_surv.plots.style import axes, literal, set_title, wrapped
from bayes_surv.report.cohort import Cohort
from bayes_surv.report.findings import Findings
from bayes_surv.report.wording import readable_unit, records

_LABEL_WIDTH = 20


class _Outcome(NamedTuple):
    """A time that Kaplan-Meier can estimate, the `name` of its event, and its endpoint `k`.

    For the earlier of two events, `cause` is 1 or 2 for the one that it was, and 0 for none.
    """

    k: int
    name: str
    time: Floats
    event: Bools
    cause: Ints | None = None


class Observed(NamedTuple):
    """The Kaplan-Meier `curves` of an event, which is the page's `number`th.

    `medians` has a row for each group, without its `events` if those would tell of a small one.
    If the event is the earlier of two, `incidences` has the positions of those that the other can
    forestall, and `by_cause` their estimate. The log-rank `test` is `within` some columns.
    For an event that recurs, the figure shows its mean `counts` instead.
    """

    number: int
    event: str
    curves: KaplanMeier
    medians: list[dict[str, Any]]
    incidences: list[int]
    by_cause: AalenJohansen | None
    test: LogRank | None
    within: list[str]
    counts: MeanCumulative | None


def observed(cohort: Cohort) -> Iterator[Observed]:
    """Yield what was observed of each outcome in the cohort's groups."""
    model = cohort.found.model
    for number, (endpoint, event, time, happened, cause) in enumerate(_outcomes(cohort.found), 1):
        sample, kept = _sample(cohort, time, happened)
        if not kept.any():
            continue
        curves = KaplanMeier(sample, Limits(0.95, "log-log"), robust=False)
        groups = curves.summary()
        # The page has the events of all subjects, so those of the groups left out would follow.
        hidden = concealed([*groups["subjects"], cohort.size(~kept)])[:-1]
        medians = records(groups.assign(events=groups["events"].mask(hidden)))
        causes = np.zeros(0) if cause is None else cause[kept]
        drawn = [k for k in (0, 1) if k + 1 in causes and model.is_forestalled(k)]
        counts = mean_counts(cohort) if model.recurrent and endpoint == 0 else None
        by_cause = _incidence(sample, causes) if drawn else None
        test = _log_rank(cohort.found, endpoint, sample, kept)
        yield Observed(number, event, curves, medians, drawn, by_cause, *test, counts)


def mean_counts(cohort: Cohort) -> MeanCumulative:
    """Return the mean number of recurrences in the cohort's groups."""
    fitted = cohort.found.fitted
    subjects, length = fitted.data.fitted, readable_unit(fitted.resolved)[1]
    episodes = subjects.covariates.episodes
    assert episodes is not None
    sample, kept = _sample(cohort, episodes.ends, subjects.event[-1] & fitted.model.joint)
    shown = replace(episodes, start=episodes.start / length, stop=episodes.stop / length)
    return MeanCumulative(sample, shown.take(kept), Limits(0.95, "log"))


def plot(
    estimate: KaplanMeier | AalenJohansen | MeanCumulative,
    event: str,
    quantity: str,
    **options: Any,
) -> None:
    """Draw each group's curve of a `quantity`, with its band and the numbers at risk."""
    assert estimate.sample.group is not None
    groups = estimate.sample.group.categories
    lines = sum(wrapped(name, _LABEL_WIDTH).count("\n") + 1 for name in groups)
    ax = axes(None, (5.4, 3.7 + 0.18 * lines))
    # Months read best in quarters, half years and years.
    months = {"steps": [1, 1.2, 2.4, 3, 6, 10], "integer": True, "nbins": 7}
    ax.locator_params(axis="x", **months if estimate.sample.unit == "months" else {"nbins": 6})
    set_title(ax, upper_first(event))
    estimate.plot(ax, bands=True, **options)
    ax.set_ylabel(quantity)
    legend: Any = ax.get_legend()
    for text, name in zip(legend.get_texts(), groups, strict=True):
        text.set_text(literal(wrapped(name)))
    if len(groups) == 1:
        legend.remove()


def _log_rank(
    found: Findings, k: int, sample: Sample, kept: Bools
) -> tuple[LogRank | None, list[str]]:
    """Return the test of the groups, and the columns of the clusters and strata that it uses."""
    assert sample.group is not None
    hazard, x = found.model.hazards[k], found.fitted.data.fitted.covariates
    within, strata = [found.model.cluster], [x.cluster[kept]]
    if not hazard.is_stratified_by(found.focus.covariate):
        within += hazard.strata_columns
        strata.append(x.stratum[k, kept])
    if len(sample.group.categories) < 2:
        return None, []
    options: dict[str, Any] = {"strata": strata, "entry": sample.entry, "weights": sample.weight}
    test = logrank(sample.time, sample.event, sample.group, **options)
    return test if test.df else None, [*map(found.names.of, dict.fromkeys(filter(None, within)))]


def _incidence(sample: Sample, cause: Any) -> AalenJohansen:
    return aalen_johansen(
        sample.time,
        cause,
        censored_value=0 if 0 in cause else [],
        entry=sample.entry,
        weights=sample.weight,
        by=sample.group,
        time_unit=sample.unit,
    )


def _outcomes(found: Findings) -> list[_Outcome]:
    """Return the outcomes, the main one first.

    Where one event ends the follow-up of another, that other's own curve would overstate its risk.
    The time to the earlier of the two takes its place.
    """
    model = found.model
    subjects = found.fitted.data.fitted
    time, event = subjects.recorded, subjects.event
    names = [found.names.of(endpoint.name) for endpoint in model.endpoints]
    names[0] = f"first {names[0]}" if model.recurrent else names[0]
    outcomes = list(map(_Outcome, range(2), names, time, event))
    if model.joint and model.layout != "paired":
        earlier = time.min(axis=0)
        name = names[0] if model.first.composite else " or ".join(names)
        cause = np.select(list(event & (time == earlier)), [1, 2])
        outcomes[0] = _Outcome(0, name, earlier, cause > 0, cause)
        if model.layout == "competing":
            return outcomes[:1]
    return outcomes[::-1] if found.focus.endpoint else outcomes


def _sample(cohort: Cohort, time: Floats, event: Bools) -> tuple[Sample, Bools]:
    """Return the follow-up of the groups that may be shown, and which entries those hold."""
    fitted = cohort.found.fitted
    entry = fitted.data.fitted.entry
    # Whoever had a first event before entry was never at risk of it.
    at_risk = ((time > entry) | (entry == 0)) & (cohort.counts > 0)
    labels: list[str] = []
    codes = np.full(len(entry), -1)
    for label, members in cohort.groups.items():
        if cohort.size(members & at_risk) >= SMALLEST_GROUP:
            codes[members & at_risk] = len(labels)
            labels.append(label)
    kept = codes >= 0
    unit, length = readable_unit(fitted.resolved)
    sample = Sample(
        time[kept] / length,
        event[kept],
        entry[kept] / length if entry.any() else None,
        cohort.counts[kept],
        pd.Categorical.from_codes(codes[kept], pd.Index(labels)),
        unit,
    )
    return sample, kept
