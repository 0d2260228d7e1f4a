"""The log-rank test for two or more groups, with strata and Fleming-Harrington weights."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import aligned, as_frame, column
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.labels import read_labels
from bayes_surv.core.problems import Problems, counted
from bayes_surv.core.result import Result
from bayes_surv.core.strata import crossed
from bayes_surv.km.kaplan_meier import KaplanMeier
from bayes_surv.km.limits import Limits
from bayes_surv.km.reader import SampleReader
from bayes_surv.km.risk_table import RiskTable, ratio, risk_table, sum_at_risk
from bayes_surv.km.sample import Sample
from bayes_surv.plots.curves import add_caption

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The covariance matrix has a row and a column for each group.
_MOST_GROUPS = 2000


def logrank(
    time: Any,
    event: Any,
    by: Any,
    *,
    data: Any = None,
    strata: Any = None,
    entry: Any = None,
    subject: Any = None,
    start: Any = None,
    weights: Any = None,
    event_value: object = None,
    censored_value: object = None,
    censored_time: Any = None,
    invalid: str = "refuse",
    time_unit: str | None = None,
    rho: float = 0.0,
    gamma: float = 0.0,
) -> LogRank:
    """Test whether groups share one hazard.

    At each time, with d events among n at risk of whom a share p_g is in group g, the group
    expects d p_g events, with covariance d (n - d) / (n - 1) * (diag(p) - p p'). Summed over
    times and strata, (O - E)' V^- (O - E) is chi-squared with the rank of V as degrees of freedom.

    Parameters
    ----------
    time, event, by, data, entry, event_value, censored_value, censored_time, invalid, time_unit
        As for `kaplan_meier`.
    subject, start : array-like, optional
        Also as for `kaplan_meier`, but a subject may change its group or stratum. It then counts
        in the one that it is in at each time (Mantel and Byar).
    strata : array-like or list, optional
        Labels within which the groups are compared, such as centres. A list of columns or of their
        names, or a table, makes a stratum of each combination.
    weights : array-like, optional
        Counts of identical rows.
    rho, gamma : float
        Weight each time by S^rho (1 - S)^gamma, with S the stratum's pooled Kaplan-Meier estimate
        just before it. `rho=1` stresses early differences (Peto and Peto), `gamma=1` late ones.

    Returns
    -------
    LogRank
    """
    if not all(isinstance(power, Real) and 0 <= power < np.inf for power in (rho, gamma)):
        raise ModelError(f"`rho` and `gamma` must be 0 or more; got {rho!r} and {gamma!r}.")
    reader = SampleReader(
        data,
        invalid,
        time_unit,
        time=time,
        event=event,
        censored_time=censored_time,
        by=by,
        strata=_one_column(strata, data),
        entry=entry,
        weights=weights,
        subject=subject,
        start=start,
    )
    stratum = None if strata is None else read_labels(reader.columns["strata"], reader.problems)
    sample = reader.sample(reader.status(event_value, censored_value), moving=True)
    reader.refuse_fractional(sample, "The log-rank test")
    group = groups_to_compare(reader, sample)
    names = group.categories
    if len(names) > _MOST_GROUPS:
        raise DataError(
            f"Column {reader.columns['by'].name!r} has {len(names):,} groups, and the "
            f"test takes at most {_MOST_GROUPS:,}. Pass it as `strata`, or merge groups."
        )

    risk, codes = risk_table(sample), np.zeros(len(group), np.intp)
    if stratum is not None:
        codes = pd.factorize(stratum.codes[reader.kept], sort=True)[0]
        risk = _end_to_end(risk, codes)
    stress = _stress(risk, codes, rho, gamma)
    observed, expected, covariance = _moments(risk, group.codes.astype(np.intp), stress)
    statistic, df = _quadratic_form(observed - expected, covariance)
    subjects = _count_subjects(sample, group).astype(risk.at_risk.dtype)
    labels = pd.Categorical(names, names)
    return LogRank(
        pd.DataFrame(
            {"group": labels, "subjects": subjects, "observed": observed, "expected": expected}
        ),
        statistic,
        df,
        float(chdtrc(df, statistic)) if df else np.nan,
        covariance,
        int(codes.max()) + 1,
        (rho, gamma),
        sample,
    )


@dataclass(frozen=True, eq=False, repr=False)
class LogRank(Result):
    """The result of `logrank`.

    Attributes
    ----------
    table : pandas.DataFrame
        `group, subjects, observed, expected`. The last two carry the weights of `rho` and `gamma`.
    statistic : float
    df : int
    p_value : float
        NaN if no event happened while two groups were at risk.
    covariance : ndarray
        Of observed - expected.
    """

    table: pd.DataFrame
    statistic: float
    df: int
    p_value: float
    covariance: Floats
    strata: int
    powers: tuple[float, float]
    sample: Sample

    @property
    def p_in_words(self) -> str:
        """The p-value as in "p = 0.0032"."""
        if np.isnan(self.p_value):
            return "p undefined"
        return "p < 0.0001" if self.p_value < 1e-4 else f"p = {self.p_value:.3g}"

    @property
    def title(self) -> str:
        if not self.df:
            return "Log-rank test: the groups cannot be compared"
        return (
            f"Log-rank test: chi-squared {self.statistic:.4g} on "
            f"{counted(self.df, 'degree')} of freedom, {self.p_in_words}"
        )

    @property
    def notes(self) -> list[str]:
        sample = self.sample
        notes = [f"Within {self.strata:,} strata." if self.strata > 1 else "For the population."]
        if sample.by:
            notes.append(f"The groups are those of {sample.by}.")
        if sample.subject is not None:
            notes.append(
                "At each time a subject is in its current group and stratum. `subjects` counts it "
                "in each group that it was ever in."
            )
        if any(self.powers):
            notes.append("Times are weighted by S^{:g} (1 - S)^{:g}.".format(*self.powers))
        if not self.df:
            notes.append("No event tells them apart: that needs two groups at risk at its time.")
        return [*notes, *sample.notes, *sample.doubts]

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the groups' Kaplan-Meier curves with the p-value; see `KaplanMeier.plot`."""
        if self.sample.subject is not None:
            raise DataError(
                "Subjects change their group or stratum, so no curves go with this test. Draw "
                "`bs.kaplan_meier` by the group at the start."
            )
        name = "weighted log-rank" if any(self.powers) else "log-rank"
        if self.strata > 1:
            name = f"stratified {name}"
        ax = KaplanMeier(self.sample, Limits()).plot(ax, **options)
        return add_caption(ax, f"{name.capitalize()} {self.p_in_words}")


def groups_to_compare(reader: SampleReader, sample: Sample) -> pd.Categorical:
    """Return the groups of `sample`, and refuse fewer than two."""
    if sample.group is None:
        raise DataError("`by` must hold one value per subject; got None.")
    if len(sample.group.categories) < 2:
        name = reader.columns["by"].name
        raise DataError(f"Column {name!r} has only one group. A comparison needs two or more.")
    return sample.group


def _one_column(strata: Any, data: Any) -> Any:
    """Return the combinations of several stratification factors. Anything else is one factor."""
    if isinstance(strata, pd.DataFrame):
        strata = [series for _, series in strata.items()]
    if not (isinstance(strata, list | tuple) and strata):
        return strata
    if data is not None and len(strata) < len(frame := as_frame(data)):
        strata = [column(frame, each) if isinstance(each, str) else each for each in strata]
    # A tuple is the label of one subject.
    if not all(np.ndim(each) == 1 and not isinstance(each, tuple) for each in strata):
        return strata
    columns = aligned(**{f"strata[{j}]": each for j, each in enumerate(strata)})
    factors = list(columns.values())
    problems = Problems(factors[0].index)
    labels = crossed([str(series.name) for series in factors], factors, problems)
    problems.refuse()
    return labels if any(isinstance(each, pd.Series) for each in strata) else labels.array


def _count_subjects(sample: Sample, group: pd.Categorical) -> np.ndarray:
    if sample.subject is None:
        return np.bincount(group.codes, sample.weight)
    first = ~pd.MultiIndex.from_arrays([sample.subject, group.codes]).duplicated()
    return np.bincount(group.codes, first * sample.weights)


def _end_to_end(risk: RiskTable, stratum: Ints) -> RiskTable:
    """Lay the strata one after another on one axis of ranks, so that one risk table holds all."""
    origin = stratum * (len(risk.time) + 1.0)
    ranks = replace(risk.sample, time=origin + risk.exit_row + 1, entry=origin + risk.entry_row)
    return risk_table(ranks)


def _stress(risk: RiskTable, stratum: Ints, rho: float, gamma: float) -> Floats:
    """Return the Fleming-Harrington weight of each row."""
    if not (rho or gamma):
        return np.ones(len(risk.time))
    of_row = np.empty(len(risk.time), np.intp)
    of_row[risk.exit_row] = stratum
    survival = pd.Series(1 - risk.hazard).groupby(of_row).cumprod()
    before = survival.groupby(of_row).shift(fill_value=1.0).to_numpy()
    return before**rho * (1 - before) ** gamma


def _moments(risk: RiskTable, group: Ints, stress: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the observed and expected events and their covariance, in O(n + k^2) memory."""
    sample = risk.sample
    count = group.max() + 1
    weight = sample.weights
    first = risk.entry_row
    after = risk.exit_row + 1
    at_risk = risk.at_risk.astype(float)

    def while_at_risk(values: Floats) -> Floats:
        running = np.cumulative_sum(values, include_initial=True)
        return np.bincount(group, weight * (running[after] - running[first]), count)

    spread = stress**2 * risk.hazard * ratio(at_risk - risk.events, at_risk * (at_risk - 1))
    covariance = np.empty((count, count))
    for member in range(count):
        rows = group == member
        members = sum_at_risk(first[rows], after[rows], weight[rows], len(at_risk))
        covariance[member] = -while_at_risk(spread * members)
    # Rows sum to 0. A diagonal built so is exactly 0 for a group that never meets another.
    np.fill_diagonal(covariance, 0)
    np.fill_diagonal(covariance, -covariance.sum(axis=1))
    observed = np.bincount(group, weight * sample.event * stress[risk.exit_row], count)
    return observed, while_at_risk(stress * risk.hazard), (covariance + covariance.T) / 2


def _quadratic_form(excess: Floats, covariance: Floats) -> tuple[float, int]:
    """Return excess' V^- excess and the rank of V, judged on the scale of correlations."""
    scale = ratio(1, np.sqrt(np.diag(covariance)))
    values, vectors = np.linalg.eigh(covariance * np.outer(scale, scale))
    kept = values > 1e-10
    return float(np.sum(((excess * scale) @ vectors[:, kept]) ** 2 / values[kept])), int(kept.sum())
