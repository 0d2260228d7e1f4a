"""Leave-one-out cross-validation, for a new subject or a new cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr
from arviz_stats.utils import ELPDDataLOO
from scipy.special import log_expit, logsumexp

from bayes_surv.analysis.new_clusters import by_cluster
from bayes_surv.analysis.new_groups import Unit
from bayes_surv.analysis.pareto_smoothing import LEAST_DRAWS, smoothed
from bayes_surv.analysis.pointwise import alike, by_subject
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import column, fold
from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.core.labels import read_labels
from bayes_surv.core.note import Note
from bayes_surv.core.problems import strictly
from bayes_surv.core.progress import tracked
from bayes_surv.core.result import Printed, Result
from bayes_surv.inference.draws import as_values, count_draws
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.refits import refit_without
from bayes_surv.model.likelihood import log_likelihood
from bayes_surv.model.margins import Values
from bayes_surv.plots.diagnostics import plot_pareto_k
from bayes_surv.spec.recurrence import refuse_recurrent

# Past this many distinct subjects, a quarter of the draws is as good and four times as quick.
_MANY_SUBJECTS = 20_000
_FEWER_DRAWS = 1000
_SMALL_CLUSTER = 50


@dataclass(kw_only=True, repr=False, eq=False)
class Loo(Result, ELPDDataLOO):
    """The expected log predictive density (elpd). It is also ArviZ's result, for `az.compare`.

    Attributes
    ----------
    elpd, se, p : float
        The total, its standard error, and the effective number of parameters.
    table : pandas.DataFrame
        Per subject or cluster: `elpd`, `pareto_k`, and the `method`, "importance" or "refit".
        Where counts add up to over a million subjects, it shows a sample, but the totals are whole.
    """

    table: pd.DataFrame
    unit: str
    warnings: tuple[str, ...]

    @property
    def title(self) -> str:
        scope = "a new cluster" if self.unit == "cluster" else "a new subject like the fitted ones"
        return f"Leave-one-out for {scope}: elpd {self.elpd:.1f} (SE {self.se:.1f}), p {self.p:.1f}"

    @property
    def notes(self) -> Sequence[str]:
        refits = (self.table["method"] == "refit").sum()
        return [
            *self.warnings,
            f"{refits} of {len(self.table)} were refitted, for a Pareto k above {self.good_k:.2f}.",
        ]

    def plot(self, ax: Any = None) -> Any:
        """Draw each unit's Pareto k, and mark those that were refitted."""
        k = self.table["pareto_k"].to_numpy()
        return plot_pareto_k(k, ~(k <= self.good_k), self.good_k, self.unit, ax)

    __str__ = Result.__repr__

    def _printed(self) -> Printed:
        return self.title, [*self.notes, "The highest:"], self.table.nlargest(5, "pareto_k")


def loo(
    fitted: FittedModel,
    unit: str,
    cluster: str | None,
    executor: Any,
    folder: str | Path | None,
    progress: bool,
) -> Loo:
    """Cross-validate by importance sampling, and by exact refits where that is unreliable."""
    model, subjects, positions = fitted.model, fitted.data.fitted, fitted.data.positions
    x = subjects.covariates
    # The units are the distinct subjects, or the clusters. Each stands for `counts` alike. `seen`
    # has the log-likelihoods under the whole fit, at least of those that may need a refit.
    if one_of("unit", unit, ("subject", "cluster")) == "subject":
        if cluster is not None:
            raise ModelError("cluster= goes with unit='cluster'.")
        rows, codes = alike(subjects)
        values = _draws(fitted, len(rows) > _MANY_SUBJECTS)
        counts = np.bincount(codes, subjects.count)
        shown, names = codes[positions], x.index[rows]
        labels = {"row": x.index[positions].to_flat_index()}

        def held_out(index: int, draws: Values, rng: Any = None) -> Floats:
            return _subject_likelihood(fitted, rows[index], draws, rng)

        def without(index: int) -> tuple[int, Floats]:
            counted = (codes == index) & (subjects.count > 0)
            return int(rows[index]), 1.0 * (counted & (counted.cumsum() == 1))

        chunks = by_subject(fitted.resolved, values, subjects.take(rows))
        chunks = tracked(
            chunks, "Leave-one-out", len(rows) * count_draws(values) // 100_000, progress
        )
        estimates = np.hstack([smoothed(chunk.T) for _, chunk in chunks])
        seen: Any = {}
        for index in np.flatnonzero(~(estimates[2] <= _good_k(values)) & (counts > 0)).tolist():
            seen[index] = held_out(index, values)
            estimates[::2, [index]] = smoothed(seen[index][:, None])[::2]
    else:
        refuse_recurrent(model, "Leaving out a cluster", "unit='subject'")
        if not _has_plain_frailties(fitted):
            raise ModelError(
                "Your additions to the model bear on the frailties or group effects, so a "
                "cluster's cannot be integrated out. Use unit='subject'."
            )
        many = len(subjects) > _MANY_SUBJECTS / 10
        values = _draws(fitted, any([many, x.groups, fitted.resolved.labels["effect"]]))
        codes, names = _clusters(fitted, cluster)
        counts, shown, labels = np.ones(len(names)), np.arange(len(names)), {unit: names}

        def held_out(index: int, draws: Values, rng: Any = None) -> Floats:
            return Unit(model, subjects, codes == index).log_likelihood(draws, rng)

        def without(index: int) -> tuple[int, Floats]:
            return index, subjects.count * (codes == index)

        if x.groups:
            each = tracked(shown.tolist(), "Leave-one-out", len(shown), progress)
            seen = np.array([held_out(index, values) for index in each])
        else:
            seen = by_cluster(model, values, subjects, codes).T
        estimates = smoothed(seen.T)

    elpd, in_sample, k = np.where(counts > 0, estimates, 0.0)
    good_k, draws = _good_k(values), count_draws(values)
    reliable = k <= good_k
    doubtful = np.flatnonzero(~reliable).tolist()
    refits = refit_without(fitted, map(without, doubtful), executor, folder)
    warnings = list(fitted.warnings)
    outcomes = tracked(refits, "Refits", len(doubtful), progress)
    for index, outcome in zip(doubtful, outcomes, strict=True):
        if outcome.failure:
            went = "did not converge" if outcome.posterior else "failed"
            note = Note(
                f"The refit without {unit} {names[index]} {went}: {outcome.failure}.",
                unnamed=f"The refit without one {unit} {went}.",
            )
            if not outcome.posterior:
                raise ModelError(note)
            warnings.append(note)
        others = as_values(model, outcome.posterior, draws)
        rng = np.random.default_rng([fitted.settings.seed, index])
        elpd[index] = _bridge(seen[index], held_out(index, others, rng))

    total = counts @ elpd
    method = pd.array(np.where(reliable, "importance", "refit"), dtype="str")
    table = pd.DataFrame(labels).assign(elpd=elpd[shown], pareto_k=k[shown], method=method[shown])
    return Loo(
        elpd=float(total),
        se=float(np.sqrt(counts @ (elpd - total / counts.sum()) ** 2)),
        p=float(counts @ (in_sample - elpd)),
        n_samples=draws,
        n_data_points=int(counts.sum()),
        scale="log",
        warning=bool(warnings),
        good_k=good_k,
        elpd_i=xr.DataArray(elpd[shown], dims=unit),
        # ArviZ would warn of a high k that the refit has made irrelevant.
        pareto_k=xr.DataArray(np.where(reliable, k, 0.0)[shown], dims=unit),
        table=table,
        unit=unit,
        warnings=tuple(warnings),
    )


def _draws(fitted: FittedModel, fewer: bool) -> Values:
    values = fitted.values(_FEWER_DRAWS if fewer else None)
    if count_draws(values) < LEAST_DRAWS:
        raise ModelError(f"Leave-one-out needs at least {LEAST_DRAWS} draws. Fit with more.")
    return values


def _good_k(values: Values) -> float:
    """Return the Pareto k up to which so many draws give a reliable estimate."""
    return float(min(1 - 1 / np.log10(count_draws(values)), 0.7))


def _has_plain_frailties(fitted: FittedModel) -> bool:
    """Return whether nothing but its prior and its subjects speaks for a cluster or a group."""
    informed = fitted.additions.informed if fitted.additions else ()
    # The stated model has every parameter of a single cluster or group, but no offsets.
    effects = fitted.model.parameters.keys() & fitted.resolved.per_group
    return effects.isdisjoint([*informed, *fitted.resolved.in_pymc])


def _clusters(fitted: FittedModel, name: str | None) -> tuple[Ints, pd.Index]:
    """Return each subject's cluster or group by the column `name`, or else by the model's first."""
    model, x = fitted.model, fitted.data.fitted.covariates
    name = name or next(iter(model.group_columns), None)
    if name is None:
        raise ModelError(
            "The model has no clusters. Name the column to leave out by, as cluster=..."
        )
    terms = [
        (term, codes)
        for term, codes in fitted.resolved.partitions(x)
        if fold(name) in (fold(term.name), fold(term.columns[-1]))
    ]
    if terms:
        # A column's own term comes before one such as (1 | site:year).
        term, codes = min(terms, key=lambda pair: len(pair[0].columns))
        return codes, pd.Index(term.labels)
    if model.cluster is not None:
        known = " and ".join(map(repr, model.group_columns))
        raise ModelError(f"This model's clusters are {known}, not {name!r}.")
    labels = strictly(read_labels, column(fitted.data.first_rows, name))
    return labels.codes.astype(int), labels.categories


def _subject_likelihood(
    fitted: FittedModel, index: int, values: Values, rng: np.random.Generator | None
) -> Floats:
    """Return one subject's log-likelihood, in a small cluster given its other subjects instead.

    There one subject moves the frailty too much for importance sampling, so it is integrated out.
    So is the effect of a group that the subject has to itself.
    """
    model, subjects = fitted.model, fitted.data.fitted
    x, count = subjects.covariates, subjects.count
    if _has_plain_frailties(fitted):
        alone = Unit(model, subjects, np.arange(len(subjects)) == index)
        if count[index] == 1 and alone.effects:
            return alone.log_likelihood(values, rng)
        rows = np.flatnonzero(x.cluster == x.cluster[index])
        if model.cluster and count[rows].sum() <= _SMALL_CLUSTER:
            counts = np.append(count[rows], count[rows] - (rows == index))
            twice = subjects.take(np.tile(rows, 2)).counted(counts)
            both = by_cluster(model, values, twice, np.repeat([0, 1], len(rows))[counts > 0])
            return both[:, 0] - both[:, 1:].sum(axis=1)
    return log_likelihood(model, values, subjects.take(np.array([index])))[:, 0]


def _bridge(with_unit: Floats, without: Floats) -> float:
    """Return the log predictive density from the unit's log-likelihoods under both posteriors.

    Their mean under the refit alone is right too, but for a large cluster it rests on a few
    draws. Meng and Wong's bridge estimator uses the full posterior as well.
    """
    share = np.log(len(with_unit) / len(without))

    def imbalance(guess: float) -> float:
        from_refit = logsumexp(log_expit(without - guess + share))
        from_full = logsumexp(log_expit(guess - share - with_unit))
        return from_refit - from_full

    finite = np.concatenate([with_unit, without[np.isfinite(without)]])
    return scipy.optimize.brentq(imbalance, finite.min() - 50, finite.max() + 50)
