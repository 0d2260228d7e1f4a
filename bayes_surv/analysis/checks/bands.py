"""Observed curves against their replicates: simultaneous bands and tail probabilities."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.curves import Curve, last_time
from bayes_surv.analysis.checks.groups import Grouping
from bayes_surv.analysis.checks.replicates import Batch
from bayes_surv.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Band:
    """One curve in each group of one grouping.

    Attributes
    ----------
    table : pandas.DataFrame
        group, time, observed, predicted, the band's lower and upper limits, and `since`: the time
        on whose survival a group's curve is conditional.
    statistic : ndarray
        The largest standardised gap of the observed study (first) and of each replicate.
    """

    curve: Curve
    by: str
    table: pd.DataFrame
    statistic: Floats


class Collector:
    """Gathers one curve's estimates, the observed study's first."""

    def __init__(
        self, curve: Curve, grouping: Grouping, times: Floats, observed: dict[str, Batch]
    ) -> None:
        self.curve = curve
        self.grouping = grouping
        # All groups share the times: at a group's own first event, any model would look wrong.
        followed = {label: curve.followed(batch) for label, batch in observed.items()}
        self.since = {label: curve.since(batch) for label, batch in observed.items()}
        reached = {
            label: times[(times >= self.since[label]) & (times <= last_time(own))]
            for label, own in followed.items()
        }
        self.times = {label: own for label, own in reached.items() if len(own)}
        self.sizes = [len(followed[label]) for label in self.times]
        self.estimates: list[Floats] = []
        self.add(observed)

    def add(self, groups: dict[str, Batch]) -> None:
        """Estimate the curve in each group of some studies."""
        if self.times:
            own = [
                self.curve.estimate(groups[label], times, self.since[label])
                for label, times in self.times.items()
            ]
            self.estimates.append(np.hstack(own))

    def band(self, level: float) -> Band:
        """Return the band that holds all groups' whole curves with probability `level`."""
        curves = np.clip(np.vstack(self.estimates), 0, 1)
        repeats = [len(times) for times in self.times.values()]
        subjects = np.repeat(self.sizes, repeats)
        # On this scale a proportion is nearly Normal, even near 0 and 1. The floor on the spread
        # keeps a single event where the model expects none from outweighing all else.
        angle = np.arcsin(np.sqrt(curves))
        centre = angle.mean(axis=0)
        spread = np.maximum(angle.std(axis=0), 0.35 / np.sqrt(subjects))
        statistic = (abs(angle - centre) / spread).max(axis=1)
        reach = np.quantile(statistic[1:], level) * spread
        lower, upper = (
            np.sin(np.clip(edge, 0, np.pi / 2)) ** 2 for edge in (centre - reach, centre + reach)
        )
        table = {
            "group": np.repeat(list(self.times), repeats),
            "time": np.concatenate(list(self.times.values())),
            "observed": curves[0],
            "predicted": curves[1:].mean(axis=0),
            "lower": lower,
            "upper": upper,
            "since": np.repeat([self.since[label] for label in self.times], repeats),
        }
        return Band(self.curve, self.grouping.name, pd.DataFrame(table), statistic)


def collect_bands(
    curves: list[Curve],
    groupings: list[Grouping],
    observed: Batch,
    batches: Iterable[Batch],
    level: float,
) -> list[Band]:
    """Return the band of every curve in every grouping that has enough subjects for it."""

    def split(batch: Batch, grouping: Grouping) -> dict[str, Batch]:
        whole = len(grouping.rows) == 1
        return {
            label: batch if whole else batch.take(rows) for label, rows in grouping.rows.items()
        }

    times = {curve: curve.times(observed) for curve in curves}
    collectors = [
        [Collector(c, g, times[c], split(observed, g)) for c in curves] for g in groupings
    ]
    for batch in batches:
        for grouping, own in zip(groupings, collectors, strict=True):
            groups = split(batch, grouping)
            for collector in own:
                collector.add(groups)
    return [collector.band(level) for own in collectors for collector in own if collector.times]


def tail_probabilities(statistics: Floats) -> tuple[Floats, Floats]:
    """Return each check's tail probability, alone and adjusted for the family.

    `statistics` is (checks, studies), the observed study first. The adjustment is the share of
    studies whose least tail probability is as small (Westfall and Young), which costs no power
    for checks that say the same thing. Every check has a study at the least possible tail, so ties
    go by the standardised statistic: otherwise no misfit could stand out among many checks.
    """
    studies = statistics.shape[1]
    tails = np.array([studies - np.sort(row).searchsorted(row) for row in statistics]) / studies
    centred = statistics - statistics.mean(axis=1, keepdims=True)
    z = centred / np.maximum(statistics.std(axis=1, keepdims=True), 1e-12)
    order = tails - np.arctan(z) / (4 * studies)  # under half a step, so that only ties move
    return tails[:, 0], (order.min(axis=0) <= order[:, :1]).mean(axis=1)
