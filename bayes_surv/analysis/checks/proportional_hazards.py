"""The proportional-hazards check: whether a covariate's effect drifts over time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_surv.analysis.checks import loops
from bayes_surv.analysis.checks.bands import LEVEL, standardised
from bayes_surv.analysis.checks.batch import Batch
from bayes_surv.analysis.checks.exposure import Exposure, Stays, ending, quantiles
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.spells import spells
from bayes_surv.data.subjects import Covariates

# The events fall into 20 bins.
_SHARES = np.arange(1, 20) / 20


@dataclass(frozen=True, eq=False)
class Trends:
    """The drift in one hazard.

    Attributes
    ----------
    hazard : int
    statistic : ndarray
        The largest standardised trend of the observed study (first) and of each replicate.
    sizes : dict
        By its column in the design, the observed trend of the worst term and of every other that
        stands out from the replicates, the worst first.
    """

    hazard: int
    statistic: Floats
    sizes: dict[int, float]

    @classmethod
    def of(cls, hazard: int, terms: Ints, trends: Floats) -> Self:
        """Return the drift, from the (studies, terms) trends of the columns `terms`."""
        z = abs(standardised(trends))
        beyond = trends[0] - trends.mean(axis=0)
        statistic = z.max(axis=1)
        limit = min(np.quantile(statistic[1:], LEVEL), statistic[0])
        named = [j for j in np.argsort(-z[0], kind="stable") if z[0, j] >= limit]
        return cls(hazard, statistic, {int(terms[j]): beyond[j] for j in named})


class TrendCollector:
    """Gathers, for one hazard, the trend of Schoenfeld's residuals in the rank of time.

    The trend is roughly the change of a log hazard ratio, per SD of its term, from the first events
    to the last. Frailty and dependent censoring make it differ from 0 under a right model too, so
    it is judged against the replicates' own. A covariate that changes counts with the value that
    holds at each time.
    """

    def __init__(
        self, resolved: ResolvedModel, x: Covariates, hazard: int, observed: Batch
    ) -> None:
        self.model = resolved.model
        self.hazard = hazard
        self.stays = None
        design, counts, changes = x.design[hazard], x.counts, x.changes
        if changes and changes.reaches(hazard):
            self.stays = Stays.of(changes, resolved.timing(x, rounded=True))
            design = self.stays.design(x, hazard)
            counts = counts[self.stays.owner]
        design = design - np.average(design, axis=0, weights=counts)
        sd = np.sqrt(np.average(design**2, axis=0, weights=counts))
        # The column for the time of a first event is empty.
        self.terms = terms = np.flatnonzero(sd)
        self.values = np.insert(design[:, terms] / sd[terms], 0, 1, axis=1)

        exposure = self._exposure(observed).cut(self.stays).members()
        events = exposure.members(exposure.event) if exposure.event.any() else exposure
        self.edges = quantiles(events.time[0], events.counts, _SHARES)
        leaving, happening = self._totals(exposure)
        self.trends = [_trends(leaving, happening)]
        # Replicates in pieces have the real study's risk sets, and only their events differ.
        self.leaving = None if observed.free is None else leaving

    def add(self, batch: Batch) -> None:
        """Compute the (studies, terms) trends of some studies."""
        exposure = self._exposure(batch)
        if self.leaving is None:
            leaving, happening = self._totals(exposure)
        else:
            events = exposure.members(exposure.event).cut(self.stays)
            leaving, happening = self.leaving, self._totals(events)[1]
        self.trends.append(_trends(leaving, happening))

    def result(self) -> Trends:
        """Return the observed study's trends against the replicates'."""
        return Trends.of(self.hazard, self.terms, np.vstack(self.trends))

    def _exposure(self, batch: Batch) -> Exposure:
        k = self.hazard
        time, event, entry = spells(self.model, batch.time, batch.event, batch.entry)[k]
        member = batch.free if k == 0 else None
        if member is not None:
            entry = np.minimum(batch.entry, time)
        origin = batch.time[0] if k == 2 and self.model.resets_clock else 0.0
        return Exposure(
            time, ending(event), entry, batch.subject, batch.count, min(k, 1), member, origin
        )

    def _totals(self, exposure: Exposure) -> tuple[Floats, Floats]:
        """Return the (studies, bins, 1 + terms) sums over those who leave, and over the events."""
        values = np.take(self.values, exposure.unit, axis=0)
        if exposure.count is not None:
            values *= exposure.count[:, None]
        time = exposure.time
        entry = np.broadcast_to(exposure.entry, time.shape)
        totals = np.zeros((len(time), 2, len(self.edges) + 1, values.shape[1]))
        loops.run(loops.binned_totals, time, exposure.event, entry, values, self.edges, totals)
        return totals.sum(axis=1), totals[:, 1]


def _trends(leaving: Floats, happening: Floats) -> Floats:
    """Return 12 * the mean over the events of (x - its mean among those at risk) (rank - 1/2)."""
    # Those who leave in a bin are at risk for half of it.
    at_risk = np.cumsum(leaving[:, ::-1], axis=1)[:, ::-1] - leaving / 2
    mean = at_risk[..., 1:] / np.maximum(at_risk[..., :1], 0.5)
    events = happening[..., :1]
    count = np.maximum(events.sum(axis=1, keepdims=True), 1)
    rank = (np.cumsum(events, axis=1) - events / 2) / count - 0.5
    residuals = happening[..., 1:] - events * mean
    return 12 * (residuals * rank / count).sum(axis=1)
