"""The comparisons that a report makes across trials, for the effects that vary by cluster."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.effects import NET, outcomes
from bayes_surv.analysis.rounding import coarse
from bayes_surv.analysis.trials.effects import TrialEffects, values_of
from bayes_surv.analysis.trials.heterogeneity import Heterogeneity, heterogeneity
from bayes_surv.analysis.trials.surrogacy import Surrogacy, surrogacy
from bayes_surv.core.arrays import Bools
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError
from bayes_surv.core.labels import label_text, match_labels, read_labels
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.report.names import Names
from bayes_surv.spec.formula import parse_formula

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
        """Return the same results under the page's names."""
        reference, value = self.values
        contrast = names.contrast(self.covariate, value, reference)
        net = [one.event for one in outcomes(self.effects.fitted.model) if one.kind == NET]
        shown = {name: names.of(name) + " (net)" * (name in net) for name in self.effects.labels}
        effects = copy(self.effects)  # Unlike `replace`, this keeps the trials' own fits.
        vars(effects).update(contrast=contrast, labels=list(shown.values()))
        table = self.heterogeneity.table
        table = table.assign(endpoint=table["endpoint"].map(shown))
        spread = replace(self.heterogeneity, table=table, contrast=contrast)
        linked = self.surrogacy and replace(self.surrogacy, effects=effects)
        renamed = replace(self, effects=effects, heterogeneity=spread, surrogacy=linked)
        vars(renamed)["left_out"] = self.left_out
        return renamed

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables in full, each led by the contrast."""
        tables = {"heterogeneity": self.heterogeneity.table, "surrogacy-left-out": self.left_out}
        if self.surrogacy is not None:
            table = self.surrogacy.table.reset_index()
            tables["surrogacy"] = table.assign(verdict=self.surrogacy.verdict)
        contrast = self.effects.contrast
        return {
            name: own.assign(contrast=contrast)[["contrast", *own]] for name, own in tables.items()
        }

    def shown(self, named: set[str]) -> Bools:
        """Tell which trials are among the `named`, and compare no small arm."""
        fitted = self.effects.fitted
        shown = np.array([own in named for own in fitted.resolved.clusters])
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


def varying_covariates(fitted: FittedModel, k: int) -> list[str]:
    """Return the columns whose effect on hazard k varies by cluster."""
    formula = parse_formula(fitted.model.hazards[k].formula)
    pairs = zip(formula.terms, formula.reads, strict=True)
    read = {own for term, reads in pairs if frozenset(term) in formula.by_cluster for own in reads}
    return [name for name in formula.columns if name in read]


def _contrasts(
    fitted: FittedModel, references: Mapping[str, str]
) -> Iterator[tuple[str, list[Any], bool]]:
    """Yield each level with its reference, or a continuous covariate's rounded quartiles."""
    hazards = range(len(fitted.model.hazards))
    for covariate in dict.fromkeys(own for k in hazards for own in varying_covariates(fitted, k)):
        first = references.get(covariate)
        values = values_of(fitted, covariate, None)
        reference, *others = sorted(values, key=lambda value: label_text(value) != first)
        if isinstance(reference, str) or len(others) == 1:
            yield from ((covariate, [reference, own], True) for own in others)
        elif others:
            series = column(fitted.data.table, covariate)
            quartiles = np.quantile(read_numbers(series, Problems(series.index)), [0.25, 0.75])
            low, high = (float(coarse(own)) for own in quartiles)
            yield covariate, [low, high if high > low else low + 1], False
