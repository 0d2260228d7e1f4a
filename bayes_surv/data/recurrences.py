"""What a model of recurrent events takes from a table, beyond what every model does."""

from dataclasses import replace

import pandas as pd

from bayes_surv.components.baselines.cuts import thinning_out
from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import column
from bayes_surv.core.histories import Histories
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.data.counts import stand_ins
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.stretches import episodes_of
from bayes_surv.data.subjects import Covariates, Intervals
from bayes_surv.data.typical_times import informed_until, resolve_hazards
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.model import Model


def with_earlier_events(
    model: Model, frame: pd.DataFrame, histories: Histories, problems: Problems
) -> Model:
    """Check the column that counts earlier events, or name it if a covariate proves to be it."""
    recurrent, *terminal = model.endpoints
    if recurrent.earlier_events is not None:
        series = column(frame, recurrent.earlier_events)
        problems.add(
            series.name,
            histories.any_row(_miscounts(read_numbers(series, problems), histories)),
            "a subject whose count of earlier events is wrong",
            "It must rise by 1 in the row after each event, and in no other.",
            droppable=False,
        )
        return model
    if not histories.recurs[histories.previous[histories.follows]].any():
        return model
    for name in (name for each in model.hazards for name in parse_formula(each.formula).columns):
        numbers = read_numbers(column(frame, name), Problems(frame.index))
        if not _miscounts(numbers, histories).any():
            return model.replace(endpoints=[recurrent.replace(earlier_events=name), *terminal])
    return model


def _miscounts(numbers: Floats, histories: Histories) -> Bools:
    """Mark the rows whose number is not that of the row before, plus that row's event."""
    before = histories.previous
    return numbers != numbers[before] + (histories.recurs[before] & histories.follows)


def with_all_recurrences(
    resolved: ResolvedModel, x: Covariates, frame: pd.DataFrame
) -> ResolvedModel:
    """Return a model that was resolved on first events, with all recurrences in their place."""
    assert resolved.stated is not None
    recurrent, episodes = resolved.stated.endpoints[0], episodes_of(x)
    origin = episodes.origin * resolved.model.resets_at_events
    count = x.counts[episodes.owner]
    spells = Intervals.exact(
        (episodes.stop - origin)[None], episodes.event[None], episodes.start - origin
    ).take(stand_ins(count, len(count)))
    plain = Model(recurrent.replace(recurrent=None, clock=None, earlier_events=None))
    with_cuts, shares = resolve_hazards(plain, spells)
    cut = with_cuts.endpoints[0]
    recurrent = recurrent.replace(baseline=cut.baseline, tve_cuts=cut.tve_cuts)
    events = float(count @ episodes.event)
    ends = episodes.ends[stand_ins(x.count, len(x))]
    most = recurrent.earlier_events and pd.to_numeric(column(frame, recurrent.earlier_events)).max()
    return replace(
        resolved,
        model=resolved.model.with_hazards([recurrent, *resolved.model.hazards[1:]]),
        crude_rates=(
            events / float(count @ (episodes.stop - episodes.start)),
            *resolved.crude_rates[1:],
        ),
        events=(events, *resolved.events[1:]),
        period_shares=(*shares, *resolved.period_shares[1:]),
        informed_until=(*informed_until(plain, spells), *resolved.informed_until[1:]),
        follow_up=float(ends.max()),
        followed_until=thinning_out(ends),
        most_earlier_events=int(most or 0),
    )
