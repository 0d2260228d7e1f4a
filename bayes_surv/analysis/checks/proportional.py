"""The proportional-hazards check: whether a covariate's effect drifts over time."""

import numpy as np

from bayes_surv.analysis.checks.replicates import Batch
from bayes_surv.core.arrays import Floats

_BINS = 20


class Drift:
    """Gathers, for one endpoint, the trend of Schoenfeld's residuals in the rank of time.

    The trend is roughly the change of a log hazard ratio, per SD of its term, from the first events
    to the last. Frailty and dependent censoring make it differ from 0 under a right model too, so
    it is judged against the replicates' own.
    """

    def __init__(self, endpoint: int, design: Floats, observed: Batch) -> None:
        self.endpoint = endpoint
        self.columns = np.ascontiguousarray((design / design.std(axis=0)).T)
        events = observed.time[endpoint][observed.event[endpoint]]
        self.edges = np.unique(np.quantile(events, np.arange(1, _BINS) / _BINS))
        self.trends: list[Floats] = []
        self.add(observed)

    def add(self, batch: Batch) -> None:
        """Compute the (studies, terms) trends of some studies."""
        time = batch.time[self.endpoint]
        event = batch.event[self.endpoint]
        studies = len(time)
        bins = len(self.edges) + 1
        cell = (np.searchsorted(self.edges, time) + bins * np.arange(studies)[:, None]).ravel()

        def totals(weights: Floats) -> Floats:
            flat = np.broadcast_to(weights, time.shape).ravel()
            return np.bincount(cell, flat, studies * bins).reshape(studies, bins)

        def at_risk(weights: Floats) -> Floats:
            leaving = totals(weights)  # those who leave in a bin are at risk for half of it
            return np.cumsum(leaving[:, ::-1], axis=1)[:, ::-1] - leaving / 2

        events = totals(event * 1.0)
        subjects = np.maximum(at_risk(np.ones(1)), 0.5)
        count = np.maximum(events.sum(axis=1, keepdims=True), 1)
        rank = (np.cumsum(events, axis=1) - events / 2) / count - 0.5
        residuals = (totals(event * x) - events * at_risk(x) / subjects for x in self.columns)
        self.trends.append(
            np.column_stack([12 * (r * rank / count).sum(axis=1) for r in residuals])
        )

    def result(self) -> tuple[Floats, int, float]:
        """Return each study's largest standardised trend, and the observed worst term and trend."""
        trends = np.vstack(self.trends)
        trends = trends - trends.mean(axis=0)
        z = abs(trends) / np.maximum(trends.std(axis=0), 1e-12)
        worst = int(z[0].argmax())
        return z.max(axis=1), worst, float(trends[0, worst])
