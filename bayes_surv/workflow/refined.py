"""The result of a refinement."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayes_surv.analysis.checks.check import Check
from bayes_surv.api.fit import Fit
from bayes_surv.core.result import Result
from bayes_surv.plots.forest import plot_forest
from bayes_surv.spec.source import source

STATED = "the stated model"


@dataclass(frozen=True, eq=False, repr=False)
class Refinement(Result):
    """The steps from a stated model to the one that fits best.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per fit: the `change`, its leave-one-out `elpd`, the `gain` over the model before
        it with its standard error, whether it `converged` and was `kept`, and if so how many of its
        checks failed. A stated model that passes needs no elpd.
    fit, check : Fit, Check
        The last fit that was kept, and its checks.
    stated, stated_check : Fit, Check
        The same for the model as it was stated.
    capped : bool
        Whether the search stopped at `max_fits`.
    """

    table: pd.DataFrame
    fit: Fit
    check: Check
    stated: Fit
    stated_check: Check
    capped: bool

    @property
    def passed(self) -> bool:
        """Whether the fit converged and passes its checks."""
        return self.check.passed and self.fit.diagnostics().passed

    @property
    def changed(self) -> bool:
        """Whether any step was kept."""
        return self.fit is not self.stated

    @property
    def code(self) -> str:
        """The Python code that makes the refined model."""
        resolved = self.fit.fitted.resolved
        return source(resolved.stated or resolved.model)

    @property
    def effects(self) -> pd.DataFrame:
        """The hazard ratios of the stated and of the refined model, one below the other."""
        columns = ["endpoint", "term", "meaning", "hr", "hr_lower", "hr_upper"]
        fits = {"stated": self.stated, "refined": self.fit}
        tables = {name: pd.DataFrame(own.summary())[columns] for name, own in fits.items()}
        both = pd.concat(tables, names=["model"]).dropna(subset="hr")
        return both.reset_index("model").reset_index(drop=True)

    @property
    def title(self) -> str:
        outcome = "passes its checks" if self.check.passed else "STILL FAILS its checks"
        return f"Refinement: the {'refined' if self.changed else 'stated'} model {outcome}"

    @property
    def notes(self) -> Sequence[str]:
        notes = [*self.check.warnings, *self.check.failures]
        if self.capped:
            notes.append("The search stopped at max_fits. Raise it to try more remedies.")
        elif not self.check.passed:
            notes.append("Leave-one-out supports no further remedy. See .check.results.")
        if self.changed:
            notes.append(
                "The model was chosen after looking at the data, so its intervals are somewhat too "
                "narrow. Report the stated model's effects beside it (.effects); .code makes it."
            )
        return notes

    def plot(self, ax: Any = None) -> Any:
        """Draw the hazard ratios of the stated model above those of the refined one."""
        table = self.effects
        groups = table["endpoint"] + ", " + table["model"]
        ratio, lower, upper = (table[name] for name in ("hr", "hr_lower", "hr_upper"))
        label = "Hazard ratio with 95% interval"
        return plot_forest(
            table["term"], ratio, lower, upper, label, 1.0, groups=groups, log=True, ax=ax
        )
