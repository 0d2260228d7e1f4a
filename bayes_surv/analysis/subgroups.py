"""A treatment's effect in subgroups: each one's own, and shrunk towards the others'."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, softmax

from bayes_surv.analysis.intervals import mixture_quantiles
from bayes_surv.analysis.rounding import with_interval
from bayes_surv.core.arrays import Floats
from bayes_surv.core.result import Printed, Result
from bayes_surv.core.tidy import MEDIAN
from bayes_surv.core.wording import with_level
from bayes_surv.plots.forest import plot_forest
from bayes_surv.plots.style import BLUE

#: The scale of the half-normal prior on the SD of the log hazard ratios between a factor's levels.
SPREAD_SCALE = 0.5
#: The chance of claiming a difference where there is none, over all the factors together.
FALSE_ALARM = 0.05
UNSHRUNK = ["own", "own_lower", "own_upper"]
_SPREADS = SPREAD_SCALE * (np.arange(400) + 0.5) / 50


def shrink(estimates: Floats, variances: Floats, level: float) -> pd.DataFrame:
    """Return the shrunk hazard ratios of one factor's levels, and the test of their equality.

    A level's own log ratio is y ~ Normal(theta, v), with theta ~ Normal(mu, tau^2) and a flat prior
    on mu. Given tau, theta has the mean B m + (1 - B) y and the variance B tau^2 + B^2 / sum(w).
    Here w = 1 / (v + tau^2), B = v w, and m is the mean of y under w. Tau is summed out on a grid.
    A level without an estimate has B = 1. The test is Cochran's Q, which is Wald's.
    """
    known = np.isfinite(estimates)
    y, v = np.nan_to_num(estimates)[:, None], np.where(known, variances, np.inf)[:, None]
    w = 1 / (v + np.append(0, _SPREADS) ** 2)
    total = w.sum(axis=0)
    pooled = (w * y).sum(axis=0) / total
    q = (w * (y - pooled) ** 2).sum(axis=0)
    log_evidence = (np.log(w[known]).sum(axis=0) - np.log(total) - q)[1:] / 2
    weights = softmax(log_evidence - (_SPREADS / SPREAD_SCALE) ** 2 / 2)
    pull = 1 - w[:, 1:] * _SPREADS**2
    means = y + pull * (pooled[1:] - y)
    sds = np.sqrt(pull * _SPREADS**2 + pull**2 / total[1:])
    logs = [
        mixture_quantiles(mean, sd, level, weights) for mean, sd in zip(means, sds, strict=True)
    ]
    return pd.DataFrame(np.exp(logs), columns=MEDIAN).assign(
        mean=np.exp(means + sds**2 / 2) @ weights,
        p_interaction=chdtrc(known.sum() - 1, q[0]) if known.sum() > 1 else np.nan,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Subgroups(Result):
    """A treatment's hazard ratio in each subgroup, as `subgroups` returns it.

    Attributes
    ----------
    table : pandas.DataFrame
        For each `level` of each factor `by`: its `subjects` and `events`, also by arm; its `own`
        ratio with `own_lower` and `own_upper`; and the shrunk ratio's `median`, `mean`, `lower` and
        `upper`. `p_interaction` tests that a factor's levels share one ratio, and `p_holm` allows
        for the number of factors.
    overall : pandas.Series
        The counts and the `own` ratio of all the subjects.
    covariate, values, endpoint
        What is compared, the reference first, and on which endpoint.
    ratio : str
        What the ratios are, such as "cause-specific hazard ratio".
    failures : dict
        Why a fit failed the convergence verdict, by its factor.
    """

    table: pd.DataFrame
    overall: pd.Series
    covariate: str
    values: Sequence[str]
    endpoint: str
    ratio: str
    level: float
    failures: dict[str, str]

    @property
    def differing(self) -> list[str]:
        """The factors by which the effect differs, at 5% for all of them together."""
        return self.table.loc[self.table["p_holm"] < FALSE_ALARM, "by"].unique().tolist()

    @property
    def title(self) -> str:
        what = f"{self.ratio.capitalize()} for {self.endpoint} in subgroups"
        return with_level(f"{what}, {self.covariate} = {self._compared}", self.level)

    @property
    def _compared(self) -> str:
        return " against ".join(reversed(self.values))

    @property
    def notes(self) -> Sequence[str]:
        notes = [f"NOT CONVERGED for {name}: {why}" for name, why in self.failures.items()]
        verdict = "No factor clearly changes the effect"
        if self.differing:
            verdict = (
                f"There is evidence that the effect differs by {' and by '.join(self.differing)}"
            )
        notes.append(f"{verdict}, allowing for the number of factors.")
        notes.append("Own ratios scatter by chance, so quote the shrunk ones.")
        if self.table["own"].isna().any():
            notes.append("A subgroup without events, or with one arm only, has no own ratio.")
        return notes

    @property
    def lines(self) -> pd.DataFrame:
        """The numbers of all the subjects, under a blank `by`, and then of each subgroup."""
        return pd.concat([pd.DataFrame([self.overall]), self.table], ignore_index=True)

    @property
    def in_words(self) -> pd.DataFrame:
        """The `lines` as a journal prints them."""
        lines = self.lines
        cells = {
            f"{name}\nevents/subjects": [
                f"{events:,.0f}/{subjects:,.0f}"
                for events, subjects in lines[[f"events_{arm}", f"subjects_{arm}"]].to_numpy()
            ]
            for arm, name in zip(("treated", "reference"), self.values[::-1], strict=True)
        }
        for heading, limits in (("Own ratio", UNSHRUNK), ("Shrunk ratio", MEDIAN)):
            cells[heading] = [with_interval(*row) for row in lines[limits].to_numpy(float)]
        tested = lines["p_interaction"].mask(lines["by"].duplicated())
        cells["P for\ninteraction"] = list(map(_p_value, tested))
        return pd.DataFrame(cells)

    def plot(self, ax: Any = None) -> Any:
        """Draw the forest plot: both ratios, with the counts and the tests beside them."""
        lines = self.lines
        label = f"{self.ratio.capitalize()}, {self._compared}"
        ax = plot_forest(
            [*lines["level"]] * 2,
            np.vstack([lines[UNSHRUNK], lines[MEDIAN]]),
            label,
            1,
            groups=np.repeat(["own", "shrunk"], len(lines)),
            headings=[factor or None for factor in lines["by"]] * 2,
            cells=self.in_words.to_dict("list"),
            ax=ax,
        )
        ax.axvline(self.overall["own"], color=BLUE, linestyle=":", linewidth=1)
        return ax

    def _printed(self) -> Printed:
        cells = self.in_words.rename(columns=lambda heading: heading.replace("\n", " "))
        return self.title, self.notes, self.lines[["by", "level"]].join(cells)


def _p_value(p: float) -> str:
    if p < 0.1:
        return "<0.001" if p < 0.001 else f"{p:.3f}"
    return "" if np.isnan(p) else f"{p:.2f}"
