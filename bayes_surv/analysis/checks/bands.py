"""Observed curves against their replicates: simultaneous bands and tail probabilities."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from bayes_surv.analysis.checks.batch import Batch
from bayes_surv.analysis.checks.curves import (
    Checkable,
    ObservableCurve,
    Reader,
    compared_times,
    observable_curves,
)
from bayes_surv.analysis.checks.estimates import estimate
from bayes_surv.analysis.checks.groups import Grouping, everyone
from bayes_surv.analysis.checks.replicates import replicator
from bayes_surv.core.arrays import Array, Bools, Floats
from bayes_surv.core.errors import DataError
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.model.margins import Values

LEVEL = 0.95
# Replicates may stop at this risk that endless ones would put a tail on the other side of a level.
_REVERSAL = 0.001
# A standardised gap is nearly Normal, so no replicate's is over twice the largest so far, or this.
_GROSS = 6.0


@dataclass(frozen=True, eq=False)
class Band:
    """One curve in each group of one grouping.

    Attributes
    ----------
    table : pandas.DataFrame
        group, time, observed, predicted, the band's lower and upper limits, and `since`: the time
        on whose survival a group's curve is conditional.
    replicated : ndarray
        (replicates, rows of the table) values of the curve.
    statistic : ndarray
        The largest standardised gap of the observed study (first) and of each replicate.
    """

    curve: ObservableCurve
    grouping: Grouping
    table: pd.DataFrame
    replicated: Floats
    statistic: Floats

    @property
    def gaps(self) -> pd.Series:
        """The distances between the observed and the predicted curve, in percentage points."""
        return 100 * (self.table["observed"] - self.table["predicted"]).abs()


class Collector:
    """Gathers the estimates, the observed study's first, of curves that share who is at risk.

    The `groupings` must share their stays, if they have any.
    """

    def __init__(self, read: Reader, groupings: list[Grouping], observed: Batch) -> None:
        self.read = read
        self.stays = groupings[0].stays
        # All groups share the times: at a group's own first event, any model would look wrong.
        real = read(observed)
        self.times = times = compared_times(real.members())
        real = real.cut(self.stays)
        positions, followed = [], []
        names: list[tuple[str, str]] = []
        for grouping in groupings:
            positions.append(grouping.group + len(names))
            of_rows = grouping.group[real.unit]
            for position, label in enumerate(grouping.labels):
                followed.append(Checkable.of(real.members(of_rows == position)))
                names.append((grouping.name, label))
        self.positions: Array = np.column_stack(positions).astype(np.int32)
        self.since, until, sizes = np.transpose(followed)
        #: Which of the (groups, times) are compared, and what each of those is.
        self.reached = (times >= self.since[:, None]) & (times <= until[:, None])
        group, point = np.nonzero(self.reached)
        groups = pd.DataFrame(names, columns=["by", "group"]).assign(since=self.since, size=sizes)
        self.points = groups.take(group).assign(time=times[point])
        self.estimates: list[Floats] = []
        self.add(observed)

    def add(self, batch: Batch) -> None:
        """Estimate the curves in each group of some studies."""
        if self.reached.any():
            exposure = self.read(batch).cut(self.stays)
            every = estimate(exposure, self.positions, self.since, self.times)
            self.estimates.append(every[..., self.reached])

    def band(self, curve: ObservableCurve, grouping: Grouping) -> Band | None:
        """Return the band that holds all groups' whole curves with probability `LEVEL`."""
        wanted = self.points["by"].to_numpy() == grouping.name
        if not wanted.any():
            return None
        curves = np.vstack([curve.pick(*some[..., wanted]) for some in self.estimates])
        points = self.points[wanted].reset_index()
        return banded(curve, grouping, points, curves.clip(0, 1), points["size"].to_numpy())


def banded(
    curve: ObservableCurve, grouping: Grouping, points: pd.DataFrame, curves: Floats, sizes: Floats
) -> Band:
    """Return the band of (studies, points) `curves`, the observed one first.

    `points` has each one's group, time and since, and `sizes` the number on which it rests.
    """
    # On this scale a proportion or a mean count is nearly Normal, even near its ends. The floor on
    # the spread keeps a single event where the model expects none from outweighing all else.
    scaled = np.arcsin(np.sqrt(curves)) if curve.is_share else np.sqrt(curves)
    centre = scaled.mean(axis=0)
    spread = np.maximum(scaled.std(axis=0), 0.35 / np.sqrt(sizes))
    replicated = curves[1:]
    statistic = (abs(scaled - centre) / spread).max(axis=1)
    margin = np.quantile(statistic[1:], LEVEL) * spread
    limits = np.maximum([centre - margin, centre + margin], 0)
    lower, upper = (np.sin(np.minimum(limits, np.pi / 2)) if curve.is_share else limits) ** 2
    table = points[["group", "time"]].assign(
        observed=curves[0],
        predicted=replicated.mean(axis=0),
        lower=lower,
        upper=upper,
        since=points["since"],
    )
    return Band(curve, grouping, table, replicated, statistic)


class Bands:
    """Gathers every curve in every grouping, with as few sorts of a study as they allow."""

    def __init__(
        self, curves: list[ObservableCurve], groupings: list[Grouping], observed: Batch
    ) -> None:
        self.curves = curves
        self.groupings = groupings
        self.collectors = {
            (read, stays): Collector(read, [g for g in groupings if g.stays is stays], observed)
            for read in {curve.read for curve in curves if curve.read}
            for stays in {grouping.stays for grouping in groupings}
        }

    def add(self, batch: Batch) -> None:
        """Estimate the curves of some replicates."""
        for collector in self.collectors.values():
            collector.add(batch)

    def result(self) -> list[Band]:
        """Return the band of every curve in every grouping that has enough subjects for it."""
        bands = (
            self.collectors[curve.read, grouping.stays].band(curve, grouping)
            for grouping in self.groupings
            for curve in self.curves
            if curve.read
        )
        return list(filter(None, bands))


def overall_bands(
    resolved: ResolvedModel,
    subjects: Subjects,
    typical: Values | None,
    draws: Iterable[Values],
    rng: np.random.Generator,
) -> list[Band]:
    """Return the band of each curve over all `subjects`, with a replicate for each of the `draws`.

    Events between visits are imputed at the `typical` values, if there are any.
    """
    model, everybody = resolved.model, [everyone(len(subjects))]
    if model.recurrent:
        from bayes_surv.analysis.checks.recurrences import replicate_recurrences  # imports this

        return replicate_recurrences(model, subjects, everybody, [*draws], rng)[0]
    replicas = replicator(resolved, subjects, typical, rng)
    bands = Bands(observable_curves(model), everybody, replicas.observed)
    for batch in replicas.batches(draws, rng):
        bands.add(batch)
    return bands.result()


def require_bands(bands: list[Band], subjects: Subjects) -> None:
    """Refuse a study in which no curve can be compared."""
    if not bands:
        raise DataError(
            f"{subjects.count.sum():.0f} subjects are too few for a curve; it takes 10."
        )


def standardised(values: Floats) -> Floats:
    """Return how many SDs each study, along the first axis, lies from the mean of all."""
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-12)


def tail_probabilities(statistics: Floats) -> tuple[Floats, Floats]:
    """Return each check's tail probability, alone and adjusted for the family.

    `statistics` is (checks, studies), the observed study first. The adjustment is the share of
    studies whose least tail probability is as small (Westfall and Young), which costs no power
    for checks that say the same thing. Every check has a study at the least possible tail, so ties
    go by the standardised statistic: otherwise no misfit could stand out among many checks.
    """
    studies = statistics.shape[1]
    tails = np.array([studies - np.sort(row).searchsorted(row) for row in statistics]) / studies
    z = standardised(statistics.T).T
    order = tails - np.arctan(z) / (4 * studies)  # under half a step, so that only ties move
    return tails[:, 0], (order.min(axis=0) <= order[:, :1]).mean(axis=1)


def settled(statistics: Floats, level: float) -> Bools:
    """Mark the checks whose adjusted tail probability would stay on its side of `level`.

    `statistics` is (checks, studies), the observed study first. Among many checks, one replicate
    more beyond the observed study moves the adjusted tail by a whole `level`. So the check's own
    tail is taken at its lower confidence limit, and the adjusted one in proportion. A few hundred
    ranks cannot prove a tail small enough to fail, so there the statistic must be gross.
    """
    alone, family = tail_probabilities(statistics)
    observed, replicated = statistics[:, :1], statistics[:, 1:]
    beyond = (replicated >= observed).sum(axis=1)
    least = scipy.special.betaincinv(beyond, statistics.shape[1] - beyond, _REVERSAL)
    gross = (observed > np.maximum(2 * replicated, _GROSS)).all(axis=1)
    return np.where(family < level, gross, family * least / alone >= level)
