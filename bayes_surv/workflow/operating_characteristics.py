"""What repeated simulation shows: bias, coverage, power and calibration."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.core.result import Result
from bayes_surv.core.wording import percent
from bayes_surv.plots.forest import plot_forest

# The chance of calling a calibrated model miscalibrated, over all its parameters together.
_FALSE_ALARM = 0.05
_UNKNOWN = np.nan, np.nan


@dataclass(frozen=True, eq=False, repr=False)
class Study(Result):
    """The operating characteristics of a design.

    Attributes
    ----------
    table : pandas.DataFrame
        Per parameter: the mean `truth`, `bias` of the posterior mean, `coverage` and `width` of the
        interval, and `power`, the share of intervals that exclude 0 (missing for a parameter that
        cannot be negative). Each has its Monte Carlo standard error (`_se`).
        A calibration adds the uniformity test's `p_value` and `p_holm`.
    estimates : pandas.DataFrame
        Per study and parameter: truth, mean, lower, upper, and `rank`, the truth's share of draws.
    fits : pandas.DataFrame
        Per study: `retried`, `failure` (empty if none) and the `decision`, if one was asked for.
        A trial that stops at some events has its `duration`: infinite if they never came.
    """

    table: pd.DataFrame
    estimates: pd.DataFrame
    fits: pd.DataFrame
    level: float
    calibration: bool

    @property
    def failed(self) -> int:
        """The number of studies that were refused, or failed the convergence verdict."""
        return int((self.fits["failure"] != "").sum())

    @property
    def decision(self) -> tuple[float, float]:
        """The probability of the decision, and its Monte Carlo standard error."""
        if "decision" not in self.fits:
            raise ModelError("Pass decision=... to bs.study to have its probability estimated.")
        return _share(self.fits["decision"].sum(), len(self.fits))

    @property
    def passed(self) -> bool:
        """Whether all ranks are uniform, by ArviZ's test with Holm's correction at 5%."""
        if not self.calibration:
            raise ModelError("Only a calibration has a verdict: pass calibrate=True to bs.study.")
        return bool((self.table["p_holm"] >= _FALSE_ALARM).all())

    @property
    def title(self) -> str:
        kind = "Simulation-based calibration" if self.calibration else "Simulation study"
        return f"{kind}: {len(self.fits)} studies, {percent(self.level)} intervals"

    @property
    def notes(self) -> Sequence[str]:
        fits = self.fits
        notes = [f"{fits['retried'].sum()} fits needed the retry, and {self.failed} failed."]
        if self.failed:
            notes.append(
                "Failed fits stay in the table (see .fits). One without draws counts as not "
                "covering and not deciding."
            )
        drawn = self.estimates.groupby("parameter")["truth"].nunique().max() > 1
        if "decision" in fits:
            name = "Assurance" if drawn else "Probability of the decision"
            notes.append("{}: {:.3f} (SE {:.3f}).".format(name, *self.decision))
        if drawn and not self.calibration:
            notes.append(
                "Each study drew its own truth. Power counts an effect in either direction."
            )
        if "duration" in fits:
            durations = fits["duration"]
            reached = durations[durations < np.inf]
            notes.append(f"{len(reached)} trials reached their events.")
            if len(reached):
                spread = reached.quantile([0.5, 0.05, 0.95])
                notes.append(
                    "They took a median of {:.3g}, and 90% took {:.3g} to {:.3g}.".format(*spread)
                )
        if self.calibration:
            notes.append("The ranks are uniform." if self.passed else "The ranks are NOT uniform.")
        return notes

    def plot(self, ax: Any = None) -> Any:
        """Draw the coverage or, for a calibration, ArviZ's ECDF plots in a figure of their own."""
        names = self.table["parameter"]
        if self.calibration and ax is None:
            import arviz

            ranks = self.estimates.pivot(index="study", columns="parameter", values="rank")
            group = xr.Dataset({name.replace("/", "|"): ranks[name] for name in names})
            tree = xr.DataTree.from_dict({"prior_sbc": group})
            # ArviZ refuses more panels than the user's limit, and each parameter needs one.
            with arviz.rc_context({"plot.max_subplots": None}):
                return arviz.plot_ecdf_pit(tree, sample_dims=["study"], backend="matplotlib")
        share = self.table["coverage"]
        margin = 1.96 * self.table["coverage_se"]
        label = f"Coverage of the {percent(self.level)} interval"
        limits = np.column_stack([share, share - margin, share + margin])
        return plot_forest(names, limits, label, self.level, ax=ax)


class _Row(NamedTuple):
    """A parameter's line of `Study.table`."""

    parameter: str
    truth: float
    bias: float
    bias_se: float
    coverage: float
    coverage_se: float
    width: float
    width_se: float
    power: float
    power_se: float


def summarise_study(
    estimates: pd.DataFrame,
    fits: pd.DataFrame,
    level: float,
    calibration: bool,
    positive: Collection[str] = (),
) -> Study:
    """Reduce the estimates of all studies to one row per parameter."""
    rows = []
    studies = len(fits)
    for name, lines in estimates.groupby("parameter", sort=False):
        truth, lower, upper = lines["truth"], lines["lower"], lines["upper"]
        error, width = lines["mean"] - truth, upper - lower
        coverage = _share(truth.between(lower, upper).sum(), studies)
        power = _share(((lower > 0) | (upper < 0)).sum(), studies)
        # No interval of a parameter that is positive by definition can hold 0.
        if name in positive:
            power = _UNKNOWN
        if truth.isna().all() or (name in positive and truth.max() < 1e-9):
            coverage = _UNKNOWN
        mean = truth.mean() if truth.nunique() > 1 else truth.iloc[0]
        bias, widths = (error.mean(), error.sem()), (width.mean(), width.sem())
        row = _Row(name, mean, *bias, *coverage, *widths, *power)._asdict()
        if calibration:
            from arviz_stats.base import array_stats

            row["p_value"] = float(array_stats.uniformity_test(lines["rank"].to_numpy())[0])
        rows.append(row)
    table = pd.DataFrame(rows)
    if calibration:
        table = table.drop(columns=["truth", "power", "power_se"])
        table["p_holm"] = holm(table["p_value"].to_numpy())
    return Study(table, estimates, fits, level, calibration)


def holm(p_values: Floats) -> Floats:
    """Return Holm's adjusted p-values."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1.0)


def _share(hits: int, total: int) -> tuple[float, float]:
    """Return a share, and its binomial standard error."""
    share = hits / total
    return float(share), float(np.sqrt(share * (1 - share) / total))
