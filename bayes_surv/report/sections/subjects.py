"""The subjects: those of each group at their start, and their counts by cluster."""

from collections.abc import Iterator

import numpy as np

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.limits import SMALLEST_GROUP, concealed
from bayes_surv.data.audit import Audit
from bayes_surv.report.cohort import Cohort
from bayes_surv.report.findings import Findings
from bayes_surv.report.focus import covariates
from bayes_surv.report.wording import ABSENT

_MOST_LEVELS = 8


def characteristics(cohort: Cohort) -> Iterator[list[str]]:
    """Yield the baseline table's lines: each covariate's label, and a cell for each column."""
    found, groups = cohort.found, cohort.columns
    for name in covariates(found.model):
        if (values := cohort.numbers(name)) is not None:
            label = f"{found.names.with_unit(name)}, median (quartiles)"
            known = ~np.isnan(values)
            yield [label, *(_middle(cohort, values, members & known) for members in groups)]
            if not known.all():
                yield _lines(cohort, [(f"{found.names.of(name)}: missing", ~known), ("", known)])[0]
        elif name != found.focus.covariate or len(groups) == 1:
            yield from _shares(cohort, name)


def shared_audit(found: Findings) -> Audit:
    """Return the audit as a saved fit holds it: no row's label, and the small clusters pooled."""
    return Audit.from_dict(found.fitted.audit.to_dict())


def _middle(cohort: Cohort, values: Floats, members: Bools) -> str:
    """Return the quantiles that have more than a small group on either side."""
    size = cohort.size(members)
    if size < 2 * SMALLEST_GROUP:
        return ABSENT
    lower, middle, upper = cohort.quantiles(values, members, [0.25, 0.5, 0.75])
    return f"{middle} ({lower} to {upper})" if size >= 4 * SMALLEST_GROUP else middle


def _shares(cohort: Cohort, name: str) -> list[list[str]]:
    names = cohort.found.names
    levels = cohort.levels(name, _MOST_LEVELS)
    if not levels:
        return []
    blank = cohort.blank(name)
    parts = [(names.level(name, level), members) for level, members in levels.items()]
    parts += [("all others", ~np.any([blank, *levels.values()], axis=0)), ("missing", blank)]
    return _lines(
        cohort, [(f"{names.of(name)}: {label}", part) for label, part in parts if part.any()]
    )


def _lines(cohort: Cohort, labelled: list[tuple[str, Bools]]) -> list[list[str]]:
    """Return a line for each of the parts into which the subjects fall."""
    labels, parts = zip(*labelled, strict=True)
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
