"""All checks of a fit, with one verdict."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks import verdicts
from bayes_surv.analysis.checks.affected_results import results_table
from bayes_surv.analysis.checks.agreement import hazard_ratios
from bayes_surv.analysis.checks.bands import Band, Bands, require_bands, tail_probabilities
from bayes_surv.analysis.checks.by_date import DIFFERS, events_by_date, judge_dates
from bayes_surv.analysis.checks.curves import observable_curves
from bayes_surv.analysis.checks.groups import OVERALL, Grouping, groupings
from bayes_surv.analysis.checks.outside import judge_outside
from bayes_surv.analysis.checks.proportional_hazards import TrendCollector, Trends
from bayes_surv.analysis.checks.recurrences import replicate_recurrences
from bayes_surv.analysis.checks.remedies import Remedies, Remedy
from bayes_surv.analysis.checks.replicates import (
    Replicator,
    mean_values,
    posterior_draws,
    replicator,
)
from bayes_surv.analysis.checks.verdicts import Verdict
from bayes_surv.components.component import count
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError, one_of
from bayes_surv.core.problems import strictly
from bayes_surv.core.progress import tracked
from bayes_surv.core.result import Printed, Result
from bayes_surv.core.tidy import stacked
from bayes_surv.core.times import read_times
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.settings import as_seed, child_seed
from bayes_surv.model.margins import Values
from bayes_surv.plots.bands import Panel, plot_panels
from bayes_surv.plots.forecasts import plot_ratios_by_period

# From this many rows in all replicates, they come in rounds, and end once the verdicts are sure.
_MUCH_WORK = 5_000_000
_ROUNDS = 4


@dataclass(frozen=True, eq=False, repr=False)
class Check(Result):
    """Whether the fitted model reproduces its data.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per check: its tail probability `p_value`, the same adjusted for all checks
        (`p_family`), the `largest_gap` in percentage points, a `verdict` of "pass", "fail" or
        "not applicable", and for those that do not pass a `message`. A failure's `remedy` is the
        code of a changed model. Events by date never fail, but their verdict may be "differs".
    results : pandas.DataFrame
        One row per estimate or predicted curve: whether it "stands" or is "touched" by a failure,
        and `why`. A ratio's `kind` may be "net": it then never stands, and is "untestable".
        A curve is off by `gap` percentage points, between the times `start` and `end`.
    choices : tuple
        For each failed check, its remedies.
    curves : pandas.DataFrame
        The observed and predicted curves, with simultaneous 95% bands.
    hazard_ratios : pandas.DataFrame
        The joint fit's beside each endpoint's alone. For a non-terminal endpoint these are the net
        and the cause-specific ones, and have no verdict.
    dates : pandas.DataFrame
        For a table of dates: each `endpoint`'s `observed` and `expected` events, `by` calendar and
        by cohort, in each `group`. Chance puts 95% of the counts from `lower` to `upper`.
    completed : bool
        Whether events between visits were given times from the model for the observed curves.
    replicates : int
        How many were drawn. A large study stops early once more could change no verdict.
    real_risk_sets : bool
        Whether the replicates drew their events among those who were really at risk.
    recurrent : bool
        Whether some of the curves are mean counts of an event that recurs.
    messages : tuple
        For each row of `table`, the notes that make up its `message`.
    """

    table: pd.DataFrame
    results: pd.DataFrame
    choices: tuple[Sequence[Remedy], ...]
    curves: pd.DataFrame
    hazard_ratios: pd.DataFrame
    dates: pd.DataFrame
    xlabels: dict[str, str]
    fit_digest: str
    warnings: tuple[str, ...]
    completed: bool
    replicates: int
    real_risk_sets: bool
    recurrent: bool
    messages: tuple[Sequence[str], ...]

    @property
    def passed(self) -> bool:
        """Whether no check fails. A right model fails about 5% of the time at most."""
        return not self.failures

    @property
    def failures(self) -> list[str]:
        """What does not fit and what to try, in words."""
        return self._messages("fail")

    @property
    def differences(self) -> list[str]:
        """How events differ by calendar period or by cohort, in words."""
        return self._messages(DIFFERS)

    @property
    def remedies(self) -> list[Remedy]:
        """All changed models to try, those that come first for some check first."""
        by_rank = (remedy for rank in zip_longest(*self.choices) for remedy in rank if remedy)
        return list({remedy.model: remedy for remedy in by_rank}.values())

    @property
    def title(self) -> str:
        return "Model checks: passed" if self.passed else "Model checks: FAILED"

    @property
    def notes(self) -> Sequence[str]:
        scope = "Replicates hold the fitted subjects and clusters. Gaps are in percentage points."
        notes = [*self.warnings, *self.failures, *self.differences]
        if not self.passed:
            standing = sum(self.results["verdict"] == "stands")
            notes.append(
                f"{standing} of {len(self.results)} results stand: see .results. The changed "
                "models are in .remedies, and bs.refine tries them in turn."
            )
        notes.append(scope)
        if self.curves["since"].any():
            notes.append(
                "With delayed entry, each curve counts from the time at which enough are at risk."
            )
        if self.recurrent:
            notes.append("The gap of a mean count is in events per 100 subjects.")
        if self.real_risk_sets:
            notes.append("Replicates draw their events among those who were really at risk.")
        if self.completed:
            notes.append(
                "In the observed curves, an event between two visits has a time that was drawn "
                "from the model."
            )
        return notes

    def plot(self, ax: Any = None, *, by: str = OVERALL, curve: str | None = None) -> Any:
        """Draw the observed curves over their bands.

        Overall there is a panel per curve. With `by` there is a panel per group, for one `curve`:
        by default the one that fits worst. An `ax` gets the first panel alone.
        """
        curves, checks = _having(self.curves, "by", by, "grouping"), self.table
        overall = by == OVERALL
        if curve is None and not overall:
            tails = checks[checks["by"] == by].set_index("check")["p_value"]
            curve = tails[curves["curve"].unique()].idxmin()
        if curve is not None:
            curves = _having(curves, "curve", curve, "curve")
        panels = [
            Panel(name if overall else f"{by} {group}", self.xlabels[name], rows)
            for (name, group), rows in curves.groupby(["curve", "group"], sort=False)
        ]
        return plot_panels(panels, self.recurrent, ax, curve_name=curve, same_times=not overall)

    def plot_dates(self, ax: Any = None) -> Any:
        """Draw observed over expected events, by calendar period and by cohort."""
        if self.dates.empty:
            raise DataError("The fit knows no dates. Make its table with `bs.from_dates`.")
        return plot_ratios_by_period(self.dates, ax)

    def __repr__(self) -> str:
        return "\n\n".join([super().__repr__(), *self._code()])

    def _repr_html_(self) -> str:
        return super()._repr_html_() + "".join(
            f"<pre>{escape(code)}</pre>" for code in self._code()
        )

    def _printed(self) -> Printed:
        applied = self.table[self.table["verdict"] != "not applicable"]
        return self.title, self.notes, applied.drop(columns=["message", "remedy"])

    def _messages(self, verdict: str) -> list[str]:
        return list(self.table["message"][self.table["verdict"] == verdict])

    def _code(self) -> list[str]:
        return list(dict.fromkeys(repr(choice[0]) for choice in self.choices if choice))


def check(
    fitted: FittedModel, by: Any, follow_up: str | None, replicates: int, seed: Any, progress: bool
) -> Check:
    """Run every check. `Fit.check` documents the options."""
    seed = child_seed(fitted.settings.seed, 5) if seed is None else as_seed(seed)
    groups = groupings(fitted, by)
    replicates = count("replicates", replicates, 200, 100_000)
    model, resolved, subjects = fitted.model, fitted.resolved, fitted.data.fitted
    if follow_up is not None:
        subjects = dataclasses.replace(subjects, follow_up=read_follow_up(fitted, follow_up))
    rng = np.random.default_rng(seed)
    draws = posterior_draws(fitted, replicates)
    if real_risk_sets := model.recurrent:
        bands, trends = replicate_recurrences(model, subjects, groups, draws, rng)
    else:
        replicas = replicator(resolved, subjects, mean_values(fitted), rng, groups)
        bands, trends = _replicate(fitted, replicas, groups, draws, rng, progress)
        real_risk_sets = replicas.observed.free is not None
    require_bands(bands, subjects)
    tails = zip(*tail_probabilities(_statistics(bands, trends)), strict=True)
    of_bands = [verdicts.judge_band(fitted, band, *next(tails)) for band in bands]
    of_drifts = [verdicts.judge_drift(fitted, trend, *next(tails)) for trend in trends]
    ratios = hazard_ratios(fitted)
    others = [verdicts.judge_agreement(fitted, ratios), *judge_outside(fitted)]
    failures = [verdict for verdict in of_drifts + of_bands + others if verdict.failed]
    _add_remedies(fitted, failures, of_drifts)
    dates = events_by_date(fitted)
    every = of_bands + of_drifts + others + list(judge_dates(dates))
    checked = list(dict.fromkeys(band.curve for band in bands))
    tables = {(band.curve.name, band.grouping.name): band.table for band in bands}
    return Check(
        table=pd.DataFrame([verdict.row() for verdict in every]),
        results=results_table(fitted, checked, of_drifts, of_bands + others),
        choices=tuple(failure.remedies for failure in failures),
        curves=stacked(tables, "curve", "by"),
        hazard_ratios=ratios,
        dates=dates,
        xlabels={curve.name: curve.axis(resolved.time_unit) for curve in checked},
        fit_digest=fitted.digest,
        warnings=fitted.warnings,
        completed=any(endpoint.time_lower for endpoint in model.endpoints),
        replicates=len(bands[0].replicated),
        real_risk_sets=real_risk_sets,
        recurrent=model.recurrent,
        messages=tuple(verdict.notes for verdict in every),
    )


def _replicate(
    fitted: FittedModel,
    replicas: Replicator,
    groups: list[Grouping],
    draws: Sequence[Values],
    rng: np.random.Generator,
    progress: bool,
) -> tuple[list[Band], list[Trends]]:
    """Return the curves and the trends against their replicates, if any curve can be checked."""
    x, observed, replicates = fitted.data.fitted.covariates, replicas.observed, len(draws)
    curves = Bands(observable_curves(fitted.model), groups, observed)
    if not any(collector.estimates for collector in curves.collectors.values()):
        return [], []
    every = (TrendCollector(fitted.resolved, x, k, observed) for k in range(len(x.design)))
    drifts = [drift for drift in every if len(drift.terms)]
    rounds = min(_ROUNDS, replicates // 200) if replicas.size * replicates >= _MUCH_WORK else 1
    for first in range(rounds):
        some = draws[first::rounds]  # Each round spans the whole posterior.
        for batch in replicas.batches(tracked(some, "Checking", len(some), progress), rng):
            curves.add(batch)
            for drift in drifts:
                drift.add(batch)
        bands, trends = curves.result(), [drift.result() for drift in drifts]
        if verdicts.are_settled(bands, _statistics(bands, trends)):
            break
    return bands, trends


def _having(curves: pd.DataFrame, name: str, value: str, option: str) -> pd.DataFrame:
    """Return the rows that have a user's `value` in the column `name`."""
    return curves[curves[name] == one_of(option, value, curves[name].unique())]


def _statistics(bands: list[Band], trends: list[Trends]) -> Floats:
    checks: list[Band | Trends] = [*bands, *trends]
    return np.array([compared.statistic for compared in checks])


def _add_remedies(fitted: FittedModel, failures: list[Verdict], drifts: list[Verdict]) -> None:
    remedies = Remedies(fitted)
    drifting = [term for verdict in drifts for term in verdict.terms]
    for failure in failures:
        misfit = failure.misfit
        if misfit and misfit.outlived:
            continue  # Nothing that adds to a life table's hazard can mend one that is too high.
        if misfit:
            ideas = remedies.for_curve(misfit.curve, misfit.by, misfit.tied)
        elif failure in drifts:
            ideas = remedies.for_drift(drifting, failure.terms[0][0])
        else:
            ideas = remedies.for_model(distorts=bool(failure.terms))
        failure.remedies = remedies.working(ideas)


def read_follow_up(fitted: FittedModel, name: str) -> Floats:
    """Return when each fitted subject's observation ended or would have, from a column."""
    return strictly(read_times, column(fitted.data.first_rows, name), fitted.resolved.time_unit)
