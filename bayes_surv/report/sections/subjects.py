"""The subjects: those of each group at their start, and their counts by cluster."""

from collections.abc import Iterator

import numpy as np

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.data.audit import Audit
from bayes_surv.report.cohort import Cohort
from bayes_surv.report.findings import Findings
from bayes_surv.report.focus import covariates
from bayes_surv.report.privacy import concealed
from bayes_surv.report.wording import ABSENT

_MOST_LEVELS = 8


def characteristics(cohort: Cohort) -> Iterator[list[str]]:
    """Yield the baseline table's lines: each covariate's label, and a cell for each column."""
    found, groups = cohort.found, cohort.columns
    for name in covariates(found.model):
        if (values := cohort.numbers(name)) is not None:
            label = f"{found.names.with_unit(name)}, median (quartiles)"
            yield [label, *(_middle(cohort, values, members) for members in groups)]
        elif name != found.focus.covariate or len(groups) == 1:
            yield from _shares(cohort, name)


def shared_audit(found: Findings) -> Audit:
    """Return the audit as a saved fit holds it: no row's label, and the small clusters pooled."""
    return Audit.from_dict(found.fitted.audit.to_dict())


def _middle(cohort: Cohort, values: Floats, members: Bools) -> str:
    """Return the quantiles that have more than a small group on either side."""
    size = cohort.size(members)
    lower, middle, upper = cohort.quantiles(values, members, [0.25, 0.5, 0.75])
    if size >= 4 * SMALLEST_GROUP:
        return f"{middle} ({lower} to {upper})"
    return middle if size >= 2 * SMALLEST_GROUP else ABSENT


def _shares(cohort: Cohort, name: str) -> list[list[str]]:
    names = cohort.found.names
    levels = cohort.levels(name, _MOST_LEVELS)
    if not levels:
        return []
    labels = [f"{names.of(name)}: {names.level(name, level)}" for level in levels]
    parts = list(levels.values())
    if (rest := ~np.any(parts, axis=0)).any():
        labels.append(f"{names.of(name)}: all others")
        parts.append(rest)
    columns = []
    hidden = np.zeros(len(parts), bool)
    for number, members in enumerate(cohort.columns):
        sizes = [cohort.size(members & part) for part in parts]
        cells = [f"{size:,} ({size / sum(sizes):.0%})" for size in sizes]
        small = concealed(sizes)
        hidden |= small
        # The total less the other groups would give a hidden cell away.
        is_total = number == len(cohort.groups)
        columns.append(np.where(hidden if is_total else small, ABSENT, cells).tolist())
    return [list(row) for row in zip(labels, *columns, strict=True)]
