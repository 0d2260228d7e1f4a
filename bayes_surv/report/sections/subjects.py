"""The baseline table: the subjects of each group at their start."""

from collections.abc import Iterator

import numpy as np

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.report.blocks import Block, Table
from bayes_surv.report.cohort import Cohort
from bayes_surv.report.focus import covariates
from bayes_surv.report.privacy import concealed
from bayes_surv.report.wording import ABSENT

_MOST_LEVELS = 8


def baseline_table(cohort: Cohort) -> Iterator[Block]:
    """Describe each group by the model's covariates."""
    found = cohort.found
    if found.fitted.rows is None or not cohort.groups:
        return
    groups = list(cohort.groups.values())
    rows = []
    for name in covariates(found.fitted.model):
        if (values := cohort.numbers(name)) is not None:
            label = f"{found.names.with_unit(name)}, median (quartiles)"
            rows.append([label, *(_middle(cohort, values, own) for own in groups)])
        elif name != found.focus.covariate or len(groups) == 1:
            rows += _shares(cohort, name)
    if not rows:
        return
    caption = f"The subjects at their start.{cohort.about_groups}"
    if any(ABSENT in row for row in rows):
        caption += (
            f" A dash stands for a number that would tell of under {SMALLEST_GROUP} subjects."
        )
    sizes = ["Subjects", *(f"{cohort.size(own):,}" for own in groups)]
    yield Table(caption, ["Characteristic", *cohort.groups], [sizes, *rows])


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
    for members in cohort.groups.values():
        sizes = np.array([cohort.size(members & own) for own in parts])
        hidden = concealed(sizes)
        cells = [f"{own:,} ({own / sizes.sum():.0%})" for own in sizes]
        columns.append([ABSENT if out else cell for cell, out in zip(cells, hidden, strict=True)])
    return [list(row) for row in zip(labels, *columns, strict=True)]
