"""A treatment's effect in subgroups."""

from dataclasses import replace

from bayes_surv.analysis.subgroups import Subgroups
from bayes_surv.core.limits import concealed
from bayes_surv.report.names import Names


def shown(result: Subgroups, names: Names) -> Subgroups:
    """Return the subgroups in the page's words, less those that would tell of a small arm."""
    table = result.table
    arms = table.groupby("by")[["subjects_reference", "subjects_treated"]]
    table = table[~arms.transform(concealed).any(axis=1)]
    return replace(
        result,
        table=table.assign(
            by=[*map(names.of, table["by"])], level=[*map(names.level, table["by"], table["level"])]
        ),
        values=[names.group(result.covariate, value) for value in result.values],
    )
