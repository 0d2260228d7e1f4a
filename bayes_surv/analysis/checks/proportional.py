"""The proportional-hazards check: whether a covariate's effect drifts over time."""

from dataclasses import dataclass

import numpy as np

from bayes_surv.analysis.checks.replicates import Batch
from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.data.spells import Spell, spells
from bayes_surv.spec.model import Model

_BINS = 20
_LEVEL = 0.95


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


class Drift:
    """Gathers, for one hazard, the trend of Schoenfeld's residuals in the rank of time.

    The trend is roughly the change of a log hazard ratio, per SD of its term, from the first events
    to the last. Frailty and dependent censoring make it differ from 0 under a right model too, so
    it is judged against the replicates' own.
    """

    def __init__(self, model: Model, hazard: int, design: Floats, observed: Batch) -> None:
        self.model = model
        self.hazard = hazard
        # The column for the time of a first event is empty.
        self.terms = np.flatnonzero(design.any(axis=0))
        own = design[:, self.terms]
        self.columns = np.ascontiguousarray((own / own.std(axis=0)).T)
        time, event, _ = self._spell(observed)
        events = time[event] if event.any() else time
        self.edges = np.unique(np.quantile(events, np.arange(1, _BINS) / _BINS))
        self.trends: list[Floats] = []
        self.add(observed)

    def add(self, batch: Batch) -> None:
        """Compute the (studies, terms) trends of some studies."""
        time, event, entry = self._spell(batch)
        studies = len(time)
        bins = len(self.edges) + 1
        offsets = bins * np.arange(studies)[:, None]
        exits = (np.searchsorted(self.edges, time) + offsets).ravel()
        # One who enters later, or is never at risk, is taken out of the earlier risk sets.
        late = (entry > 0) | ((time == 0) & ~event)
        entries = (np.searchsorted(self.edges, entry) + offsets).ravel() if late.any() else None

        def totals(cell: Ints, weights: Array) -> Floats:
            flat = np.broadcast_to(weights, time.shape).ravel()
            return np.bincount(cell, flat, studies * bins).reshape(studies, bins)

        def at_risk(weights: Floats) -> Floats:
            leaving = totals(exits, weights)
            if entries is not None:
                leaving -= totals(entries, late * weights)
            # Those who leave in a bin are at risk for half of it.
            return np.cumsum(leaving[:, ::-1], axis=1)[:, ::-1] - leaving / 2

        events = totals(exits, event * 1.0)
        subjects = np.maximum(at_risk(np.ones(1)), 0.5)
        count = np.maximum(events.sum(axis=1, keepdims=True), 1)
        rank = (np.cumsum(events, axis=1) - events / 2) / count - 0.5
        residuals = (
            totals(exits, event * x) - events * at_risk(x) / subjects for x in self.columns
        )
        self.trends.append(
            np.column_stack([12 * (r * rank / count).sum(axis=1) for r in residuals])
        )

    def result(self) -> Trends:
        """Return the observed study's trends against the replicates'."""
        trends = np.vstack(self.trends)
        trends = trends - trends.mean(axis=0)
        z = abs(trends) / np.maximum(trends.std(axis=0), 1e-12)
        statistic = z.max(axis=1)
        limit = min(np.quantile(statistic[1:], _LEVEL), statistic[0])
        named = [j for j in np.argsort(-z[0], kind="stable") if z[0, j] >= limit]
        return Trends(self.hazard, statistic, {int(self.terms[j]): trends[0, j] for j in named})

    def _spell(self, batch: Batch) -> Spell:
        return spells(self.model, batch.time, batch.event, batch.entry)[self.hazard]
