"""Censoring like the real one, for replicated studies.

A subject keeps a censoring time that was seen or is known. The others draw one, beyond their own
follow-up, from the reverse Kaplan-Meier curve of similar subjects. Similar means in the same leaf
of a tree that splits on whatever predicts censoring: the cluster, a covariate, or an entry time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.data.timing import Timing
from bayes_surv.km.risk_table import RiskTable, ratio, risk_table
from bayes_surv.km.sample import Sample

_LEAST_LEAF = 15
# A split is the best of many, so it must be strong to be more than chance.
_LEAST_Z = 3.3
_CLUSTER_P = 1e-3
# Stands for an infinite cumulative hazard, and keeps the leaves apart in one sorted array.
_CERTAIN = 500.0


@dataclass(frozen=True, eq=False)
class _Rule:
    """The censoring of one clock. `known` is NaN for the subjects who draw theirs."""

    known: Floats
    steps: Floats
    times: Floats
    reached: Floats

    @classmethod
    def learn(
        cls,
        time: Floats,
        ended: Bools,
        known: Floats,
        entry: Floats,
        features: Floats,
        labels: Sequence[Ints],
    ) -> Self:
        """Learn from follow-up that `ended` at `time`, or else was cut short by an event."""
        known = np.where(ended, time, np.maximum(known, time))
        steps = []
        times = []
        reached = np.empty(len(time))
        leaves = _leaves(time, ended, entry, features, labels) if np.isnan(known).any() else []
        for leaf, rows in enumerate(leaves):
            risk, h = _reverse_hazard(time[rows], ended[rows], entry[rows])
            moments, h = risk.time[h > 0], h[h > 0]
            origin = 2 * _CERTAIN * leaf
            with np.errstate(divide="ignore"):
                # Only the last step may be certain, or later entrants could draw nothing.
                h[:-1] = np.minimum(h[:-1], 0.99)
                H = origin + np.minimum(np.cumsum(-np.log1p(-h)), _CERTAIN)
            steps += [H, [origin + 1.5 * _CERTAIN]]
            times += [moments, [np.inf]]
            reached[rows] = np.append(origin, H)[np.searchsorted(moments, time[rows])]
        return cls(
            known,
            np.concatenate([[], *steps]),
            np.concatenate([[], *times]),
            reached[np.isnan(known)],
        )

    def draw(self, rng: np.random.Generator) -> Floats:
        drawn = self.known.copy()
        target = self.reached + rng.exponential(size=len(self.reached))
        drawn[np.isnan(drawn)] = self.times[np.searchsorted(self.steps, target, "right")]
        return drawn


@dataclass(frozen=True, eq=False)
class Censoring:
    """Draws the (endpoints, n) times at which follow-up ends."""

    rules: tuple[_Rule, ...]

    @classmethod
    def learn(
        cls, resolved: ResolvedModel, subjects: Subjects, labels: Sequence[Ints] = ()
    ) -> Self:
        """Learn the censoring of `subjects`; `labels` are further groupings that may predict it."""
        model = resolved.model
        x = subjects.covariates
        time = subjects.time
        event = subjects.event
        entry = subjects.entry
        features = np.column_stack([*x.design, x.dependence, entry]).T
        features = np.array([*{row.tobytes(): row for row in features}.values()])
        groups = (term.codes for term in x.memberships())
        labels = [codes for codes in (x.cluster, *x.stratum, *groups, *labels) if np.ptp(codes)]
        unknown = np.full(len(subjects), np.nan)

        def rule(k: int, ended: Bools, known: Floats, start: Floats = entry) -> _Rule:
            return _Rule.learn(time[k], ended, known, start, features, labels)

        if not model.joint or model.layout == "paired":
            return cls(tuple(rule(k, ~event[k], subjects.follow_up) for k in range(len(time))))
        if model.competing:
            both = rule(1, ~event.any(axis=0), subjects.follow_up)
            return cls((both, both))
        # The first endpoint has a clock of its own only where its follow-up stops early.
        start = entry if model.enters_event_free else np.zeros_like(entry)
        early = rule(0, stops_early(resolved.timing(x), time, event), unknown, start)
        return cls((early, rule(1, ~event[1], subjects.follow_up)))

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return one replicate's censoring times."""
        drawn = {rule: rule.draw(rng) for rule in dict.fromkeys(self.rules)}
        return np.stack([drawn[rule] for rule in self.rules])


def stops_early(timing: Timing, time: Floats, event: Bools) -> Bools:
    """Mark those whose first endpoint was censored before the terminal one's follow-up ended.

    A first endpoint that shows only at visits is followed to the end if no visit was missed.
    """
    blind_spot = np.where(timing.true_order, 0.0, timing.clocks[0].step)
    return ~event[0] & (time[1] - time[0] > blind_spot)


def _reverse_hazard(time: Floats, ended: Bools, entry: Floats) -> tuple[RiskTable, Floats]:
    """Return the risk table of censoring, and its hazards. An event precedes one that it ties."""
    risk = risk_table(Sample(time, ended, entry))
    return risk, ratio(risk.events, risk.at_risk - risk.censored)


def _expected(time: Floats, ended: Bools, entry: Floats) -> Floats:
    """Return the cumulative hazard of censoring over each subject's follow-up."""
    risk, h = _reverse_hazard(time, ended, entry)
    H = np.cumulative_sum(h, include_initial=True)
    return H[risk.exit_row + ended] - H[risk.entry_row]


def _leaves(
    time: Floats, ended: Bools, entry: Floats, features: Floats, labels: Sequence[Ints]
) -> list[Ints]:
    """Split the subjects for as long as a log-rank test finds censoring to differ."""
    leaves = []
    waiting = [np.arange(len(time))]
    while waiting:
        rows = waiting.pop()
        side = None
        if len(rows) >= 2 * _LEAST_LEAF and ended[rows].any():
            censored = ended[rows]
            expected = _expected(time[rows], censored, entry[rows])
            ranked = [_rank_groups(codes[rows], censored, expected) for codes in labels]
            side = _best_split([*features[:, rows], *ranked], censored, expected)
        if side is None:
            leaves.append(rows)
        else:
            waiting += [rows[side], rows[~side]]
    return leaves


def _rank_groups(codes: Ints, ended: Bools, expected: Floats) -> Floats:
    """Score each subject's group by its excess censoring, if the groups differ beyond chance."""
    _, codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    residual = ended - expected
    excess = np.bincount(codes, residual)
    between = (excess**2 / sizes).sum() / max(residual.var(), 1e-12)
    # Ranking by the outcome itself would find a split even in noise.
    if len(sizes) < 2 or scipy.special.chdtrc(len(sizes) - 1, between) > _CLUSTER_P:
        return np.zeros(len(codes))
    return (excess / (np.bincount(codes, expected) + 1))[codes]


def _best_split(features: list[Floats], ended: Bools, expected: Floats) -> Bools | None:
    best = _LEAST_Z
    side = None
    inner = slice(_LEAST_LEAF - 1, -_LEAST_LEAF)
    for feature in features:
        if not np.ptp(feature):
            continue
        order = np.argsort(feature, kind="stable")
        values = feature[order]
        left = np.cumsum(expected[order])
        variance = left * (1 - left / left[-1]) + 1.0  # the 1 tames splits with few censorings
        z = abs(np.cumsum(ended[order]) - left) / np.sqrt(variance)
        z = np.where(np.diff(values, append=np.inf) > 0, z, 0)[inner]
        if z.max() > best:
            best = z.max()
            side = feature <= values[inner][z.argmax()]
    return side
