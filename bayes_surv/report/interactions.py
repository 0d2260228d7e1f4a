"""The effect of one covariate in each group of another, with which it interacts."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from bayes_surv.analysis.effects import NET, outcomes
from bayes_surv.analysis.intervals import ratio_of
from bayes_surv.analysis.prediction.arms import Arms, population_of
from bayes_surv.analysis.prediction.hazard_ratio import mean_designs
from bayes_surv.core.arrays import Floats
from bayes_surv.report.cohort import Cohort
from bayes_surv.report.findings import Findings
from bayes_surv.report.names import Words


def by_group(found: Findings) -> Iterator[dict[str, Any]]:
    """Yield the observable ratios of each effect in each group of its modifier.

    They have the keys of `Findings.ratios` that word and draw a ratio. A log ratio is the mean
    over the group's subjects. One that rests on a small group is left out.
    """
    fitted, cohort = found.fitted, Cohort(found)
    for outcome in outcomes(found.model) if fitted.rows else ():
        hazard = found.model.hazards[outcome.k]
        terms = fitted.resolved.encodings[outcome.k].terms
        hidden = np.isin(terms, list(found.privacy.hidden_terms[hazard.name]))
        for effect, modifier in _pairs(found, outcome.k) if outcome.kind != NET else ():
            if (beta := outcome.draws(fitted).get(f"beta_{hazard.name}")) is None:
                continue
            for group, words, gap in _gaps(cohort, outcome.k, effect, modifier):
                if np.allclose(gap[hidden], 0):
                    logs = beta.to_numpy().reshape(-1, len(gap)) @ gap
                    yield ratio_of(logs) | {
                        "outcome": outcome,
                        "ratio": outcome.ratio(found.model),
                        "name": f"{words.name}, among {group}",
                        "phrase": f"{words.phrase}, among those with {group}",
                        "reads": {effect},
                        "modifier": modifier,
                        "whole": True,
                    }


def _pairs(found: Findings, k: int) -> list[tuple[str, str]]:
    """Return each interaction's effect with each of its other columns.

    The effect is the covariate of interest, or else the first column that makes no strata.
    """
    hazard = found.model.hazards[k]
    formula = hazard.parsed
    columns = sorted(
        formula.columns,
        key=lambda name: (hazard.is_stratified_by(name), name != found.focus.covariate),
    )
    crossed = ([name for name in columns if name in reads] for reads in formula.reads)
    return list(dict.fromkeys(pair for names in crossed for pair in product(names[:1], names[1:])))


def _gaps(
    cohort: Cohort, k: int, effect: str, modifier: str
) -> Iterator[tuple[str, Words, Floats]]:
    """Yield each group and comparison in words, and the difference of their mean design rows.

    A number's upper quartile is compared with its lower one.
    """
    fitted, names = cohort.found.fitted, cohort.found.names
    if (numbers := cohort.numbers(effect)) is None:
        values = list(cohort.levels(effect, cohort.most_groups))
        values.sort(key=lambda level: level != names.references.get(effect))
    else:
        values = cohort.quantiles(numbers, np.isfinite(numbers), [0.25, 0.75])
    rows = population_of(fitted, None)
    for group, members in (
        cohort.groups_by(modifier, named=True).items() if len(set(values)) > 1 else ()
    ):
        means = mean_designs(Arms.of(fitted, effect, values, rows[members], {}), k)[0]
        for value, mean in zip(values[1:], means[1:], strict=True):
            yield group, names.contrast(effect, value, values[0]), mean - means[0]
