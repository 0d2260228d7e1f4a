"""All checks of a fit, with one verdict."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.agreement import hazard_ratios, why_not_applicable
from bayes_surv.analysis.checks.bands import Band, collect_bands, tail_probabilities
from bayes_surv.analysis.checks.curves import observable_curves
from bayes_surv.analysis.checks.groups import OVERALL, groupings
from bayes_surv.analysis.checks.proportional import Drift
from bayes_surv.analysis.checks.replicates import Batch, Replicator
from bayes_surv.components.component import count
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError, one_of
from bayes_surv.core.problems import Problems
from bayes_surv.core.progress import tracked
from bayes_surv.core.result import Result, as_html, as_text
from bayes_surv.core.times import read_times
from bayes_surv.inference.draws import count_draws, select_draws
from bayes_surv.inference.record import Record
from bayes_surv.inference.settings import as_seed, child_seed
from bayes_surv.plots.bands import Panel, plot_panels

_FALSE_ALARM = 0.05
# With very many subjects any model is detectably wrong, so a failure must also be big enough to
# matter: in percentage points, and in log hazard ratio per SD of a term.
_LEAST_GAP, _LEAST_DRIFT = 1.0, 0.1
_COLUMNS = ["check", "by", "p_value", "p_family", "largest_gap", "verdict", "message"]


@dataclass(frozen=True, eq=False, repr=False)
class Check(Result):
    """Whether the fitted model reproduces its data.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per check: its tail probability `p_value`, the same adjusted for all checks
        (`p_family`), the `largest_gap` in percentage points, a `verdict` of "pass", "fail" or
        "not applicable", and for those that do not pass a `message`.
    curves : pandas.DataFrame
        The observed and predicted curves, with simultaneous 95% bands.
    hazard_ratios : pandas.DataFrame
        The joint fit's beside each endpoint's alone. For a non-terminal endpoint these are the net
        and the cause-specific ones, and have no verdict.
    """

    table: pd.DataFrame
    curves: pd.DataFrame
    hazard_ratios: pd.DataFrame
    xlabels: dict[str, str]
    warnings: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        """Whether no check fails. A right model fails about 5% of the time at most."""
        return not self.failures

    @property
    def failures(self) -> list[str]:
        """What does not fit and what to try, in words."""
        return self.table.loc[self.table["verdict"] == "fail", "message"].tolist()

    @property
    def title(self) -> str:
        return "Model checks: passed" if self.passed else "Model checks: FAILED"

    @property
    def notes(self) -> Sequence[str]:
        scope = "Replicates hold the fitted subjects and clusters. Gaps are in percentage points."
        return [*self.warnings, *self.failures, scope]

    def plot(self, ax: Any = None, *, by: str = OVERALL, curve: str | None = None) -> Any:
        """Draw the observed curves over their bands.

        Overall there is a panel per curve. With `by` there is a panel per group, for one `curve`:
        by default the one that fits worst. An `ax` gets the first panel alone.
        """
        curves = self.curves[
            self.curves["by"] == one_of("grouping", by, self.curves["by"].unique().tolist())
        ]
        if curve is None and by != OVERALL:
            own = self.table[(self.table["by"] == by) & self.table["check"].isin(curves["curve"])]
            curve = own.loc[own["p_value"].idxmin(), "check"]
        if curve is not None:
            curves = curves[
                curves["curve"] == one_of("curve", curve, curves["curve"].unique().tolist())
            ]
        panels = [
            Panel(name if by == OVERALL else f"{by} {group}", self.xlabels[name], rows)
            for (name, group), rows in curves.groupby(["curve", "group"], sort=False)
        ]
        return plot_panels(panels, curve or "Probability", ax)

    def __repr__(self) -> str:
        return as_text(self.title, self.notes, self.table.drop(columns="message"))

    def _repr_html_(self) -> str:
        return as_html(self.title, self.notes, self.table.drop(columns="message"))


def check(
    record: Record, by: Any, follow_up: str | None, replicates: int, seed: Any, progress: bool
) -> Check:
    """Run every check. `Fit.check` documents the options."""
    seed = child_seed(record.settings.seed, 5) if seed is None else as_seed(seed)
    groups, subjects = groupings(record, by), record.data.subjects
    if follow_up is not None:
        subjects = dataclasses.replace(subjects, follow_up=_follow_up(record, follow_up))
    replicator = Replicator(record.frozen, subjects, [grouping.codes for grouping in groups])
    drifts = [
        Drift(k, x, replicator.observed) for k, x in enumerate(subjects.covariates.design) if x.size
    ]

    def batches() -> Iterator[Batch]:
        draws = posterior_draws(record, count("replicates", replicates, 200, 100_000))
        for batch in replicator.batches(
            tracked(draws, "Checking", replicates, progress), np.random.default_rng(seed)
        ):
            for drift in drifts:
                drift.add(batch)
            yield batch

    bands = collect_bands(
        observable_curves(record.model), groups, replicator.observed, batches(), 0.95
    )
    if not bands:
        raise DataError(f"{len(subjects)} subjects are too few to check a curve; it takes 10.")
    trends = [drift.result() for drift in drifts]
    statistics = np.array([*(band.statistic for band in bands), *(trend[0] for trend in trends)])
    tails = list(zip(*tail_probabilities(statistics), strict=True))
    rows = [_judge_band(record, band, *tail) for band, tail in zip(bands, tails, strict=False)]
    for drift, (_, term, size), tail in zip(drifts, trends, tails[len(bands) :], strict=True):
        rows.append(_judge_drift(record, drift.endpoint, term, size, *tail))
    ratios = hazard_ratios(record, seed)
    table = pd.DataFrame([*rows, _judge_agreement(record, ratios)], columns=_COLUMNS)
    return Check(
        table, stack_bands(bands), ratios, xlabels(record.frozen.time_unit, bands), record.warnings
    )


def posterior_draws(record: Record, replicates: int) -> Iterator[dict[str, Floats]]:
    """Yield evenly spaced draws, each more than once if there are too few."""
    values = record.values(replicates)
    return (select_draws(values, index % count_draws(values)) for index in range(replicates))


def stack_bands(bands: list[Band]) -> pd.DataFrame:
    """Return all bands as one tidy table."""
    tables = {(band.curve.name, band.by): band.table for band in bands}
    return (
        pd.concat(tables, names=["curve", "by"]).reset_index(["curve", "by"]).reset_index(drop=True)
    )


def xlabels(unit: str | None, bands: list[Band]) -> dict[str, str]:
    """Return the label of each curve's time axis."""
    return {band.curve.name: band.curve.xlabel + (f" ({unit})" if unit else "") for band in bands}


def _follow_up(record: Record, name: str) -> Floats:
    problems = Problems(record.data.table.index)
    times = read_times(column(record.data.table, name), problems, record.frozen.time_unit)
    problems.refuse()
    return times


def _judge_band(record: Record, band: Band, p_value: float, p_family: float) -> list[Any]:
    table, gap = band.table, 100 * (band.table["observed"] - band.table["predicted"])
    outside = gap[~table["observed"].between(table["lower"] - 1e-12, table["upper"] + 1e-12)]
    row = [band.curve.name, band.by, p_value, p_family, gap.abs().max()]
    if p_family >= _FALSE_ALARM or not (outside.abs() >= _LEAST_GAP).any():
        return [*row, "pass", ""]
    worst, where, advice = table.loc[outside.abs().idxmax()], "", band.curve.advice
    if band.by != OVERALL:
        where = f" for {band.by} {worst['group']}"
        advice = f"Try {band.by} in the formulas, as strata, or as the cluster."
        if band.by == record.model.cluster:
            advice = "A frailty does not explain the clusters: add covariates, or fit them apart."
    moment = f"{worst['time']:.4g} {record.frozen.time_unit or ''}".strip()
    seen = (
        f"{worst['observed']:.1%} at time {moment}, where the model gives {worst['predicted']:.1%}"
    )
    return [*row, "fail", f"{band.curve.name} does not fit{where}: the data give {seen}. {advice}"]


def _judge_drift(
    record: Record, k: int, term: int, size: float, p_value: float, p_family: float
) -> list[Any]:
    name = record.model.endpoints[k].name
    row = [f"Proportional hazards for {name}", OVERALL, p_value, p_family, np.nan]
    if p_family >= _FALSE_ALARM or abs(size) < _LEAST_DRIFT:
        return [*row, "pass", ""]
    label, way = record.frozen.encodings[k].terms[term], "rises" if size > 0 else "falls"
    advice = "Try its column as the endpoint's strata, and compare groups with fit.contrast."
    return [*row, "fail", f"The hazard ratio of {label} for {name} {way} over time. {advice}"]


def _judge_agreement(record: Record, ratios: pd.DataFrame) -> list[Any]:
    row: list[Any] = [f"Agreement with {record.model.endpoints[-1].name} fitted alone", OVERALL]
    if reason := why_not_applicable(record):
        return [*row, np.nan, np.nan, np.nan, "not applicable", f"Not applicable: {reason}."]
    row += [ratios["p_value"].min(), np.nan, np.nan]
    if ratios["agrees"].all():
        return [*row, "pass", ""]
    worst = ratios.loc[ratios["shift"].abs().where(~ratios["agrees"].fillna(True)).idxmax()]
    advice = (
        "another copula"
        if record.model.varying_dependence
        else "the default dependence, which follows the covariates"
    )
    message = (
        f"The joint fit moves the hazard ratio of {worst['term']} for {worst['endpoint']} to "
        f"{worst['joint']:.2f}, from {worst['alone']:.2f} when fitted alone "
        f"({abs(worst['shift']):.1f} SDs). The copula is distorting it: try {advice}."
    )
    return [*row, "fail", message]
