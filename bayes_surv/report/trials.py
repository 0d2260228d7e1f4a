"""The comparisons that a report makes across trials, for the effects that vary by cluster."""

from collections.abc import Collection, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.rounding import coarse
from bayes_surv.analysis.trials.effects import TrialEffects, values_of
from bayes_surv.analysis.trials.heterogeneity import Heterogeneity, heterogeneity
from bayes_surv.analysis.trials.surrogacy import Surrogacy, surrogacy
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError
from bayes_surv.core.labels import label_text, match_labels, read_labels
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.report.names import Names
from bayes_surv.spec.formula import Formula

_MOST_CONTRASTS = 6


@dataclass(frozen=True, eq=False)
class AcrossTrials:
    """The results for two `values` of a covariate, which are `arms` unless it is continuous."""

    covariate: str
    values: list[Any]
    arms: bool
    effects: TrialEffects
    heterogeneity: Heterogeneity
    surrogacy: Surrogacy | None

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """Each trial as the others predict it. It is empty if too few can tell both effects."""
        try:
            return pd.DataFrame() if self.surrogacy is None else self.surrogacy.leave_one_out
        except DataError:
            return pd.DataFrame()

    def named(self, names: Names) -> Self:
        """Return these results under the page's names."""
        effects = copy(self.effects)  # Unlike `replace`, this keeps the trials' own fits.
        vars(effects)["labels"] = list(map(names.of, effects.labels))
        table = self.heterogeneity.table
        table = table.assign(endpoint=table["endpoint"].map(names.of))
        spread = replace(self.heterogeneity, table=table)
        linked = self.surrogacy and replace(self.surrogacy, effects=effects)
        renamed = replace(self, effects=effects, heterogeneity=spread, surrogacy=linked)
        vars(renamed)["left_out"] = self.left_out
        return renamed

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables in full. One that does not apply is empty."""
        linked = pd.DataFrame()
        if self.surrogacy is not None:
            linked = self.surrogacy.table.reset_index().assign(verdict=self.surrogacy.verdict)
        return {
            "heterogeneity": self.heterogeneity.table,
            "surrogacy-left-out": self.left_out,
            "surrogacy": linked,
        }

    def shown(self, named: set[str]) -> pd.Series:
        """Tell by their labels which trials are among the `named`, and compare no small arm."""
        fitted = self.effects.fitted
        trials = pd.Index(fitted.resolved.clusters)
        shown = pd.Series(trials.isin(named), trials)
        if not self.arms:
            return shown
        series = column(fitted.data.table, self.covariate)
        problems = Problems(series.index)
        cluster = fitted.data.subjects.covariates.cluster
        for value in self.values:
            if isinstance(value, str):
                in_arm = match_labels(read_labels(series, problems), [value]) == 0
            else:
                in_arm = read_numbers(series, problems) == value
            shown &= np.bincount(cluster[in_arm], minlength=len(shown)) >= SMALLEST_GROUP
        return shown


def across_trials(
    fitted: FittedModel, level: float, references: Mapping[str, str]
) -> Iterator[AcrossTrials]:
    """Yield the results for the first few contrasts with the `references`. They need the rows."""
    if fitted.rows is None:
        return
    for covariate, values, arms in islice(_contrasts(fitted, references), _MOST_CONTRASTS):
        effects = TrialEffects.of(fitted, covariate, values, None)
        if effects.weights.any():
            linked = surrogacy(effects, level) if effects.vary_apart else None
            spread = heterogeneity(effects, level)
            yield AcrossTrials(covariate, values, arms, effects, spread, linked)


def columns_in(formula: Formula, terms: Collection[frozenset[str]]) -> list[str]:
    """Return the columns that some of a formula's terms read, in the formula's order."""
    pairs = zip(formula.terms, formula.reads, strict=True)
    read = {name for term, reads in pairs if frozenset(term) in terms for name in reads}
    return [name for name in formula.columns if name in read]


def _contrasts(
    fitted: FittedModel, references: Mapping[str, str]
) -> Iterator[tuple[str, list[Any], bool]]:
    """Yield each level with its reference, or a continuous covariate's rounded quartiles."""
    formulas = (hazard.parsed for hazard in fitted.model.hazards)
    varying = (name for formula in formulas for name in columns_in(formula, formula.by_cluster))
    for covariate in dict.fromkeys(varying):
        first = references.get(covariate)
        values = values_of(fitted, covariate, None)
        reference, *others = sorted(values, key=lambda value: label_text(value) != first)
        if isinstance(reference, str) or len(others) == 1:
            yield from ((covariate, [reference, value], True) for value in others)
        elif others:
            series = column(fitted.data.table, covariate)
            quartiles = np.quantile(read_numbers(series, Problems(series.index)), [0.25, 0.75])
            low, high = (float(coarse(quartile)) for quartile in quartiles)
            yield covariate, [low, high if high > low else low + 1], False
