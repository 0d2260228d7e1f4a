"""Other models: the comparison, the sensitivity analysis and the families of baseline."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import compress, islice
from typing import Any

import pandas as pd

from bayes_surv.analysis.prediction.families import Families, Tails
from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.analysis.summary import event_labels
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.note import Note
from bayes_surv.inference.sharing import large_groups
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings
from bayes_surv.report.names import Names
from bayes_surv.report.ratios import is_time_ratio, with_time_ratios
from bayes_surv.report.wording import records

MOST_VARIANTS = 25
MOST_TERMS = 3


def small_variants(result: Sensitivity, found: Findings) -> set[str]:
    """Return the variants that leave out a small cluster or group, and so name it."""
    named = found.privacy.clusters
    if not found.model.cluster:  # They leave out the groups of the first term such as (1 | site).
        for axis, large in islice(large_groups(found.fitted).items(), 1):
            named = set(compress(found.fitted.resolved.labels[axis], large))
    return {name for name, label in result.left_out.items() if label not in named}


def shown_estimates(result: Sensitivity, found: Findings, variants: list[str]) -> pd.DataFrame:
    """Return some variants' rows that the page may show, with their terms in its words."""
    table = with_time_ratios(found.names.rescaled(result.table, ["hr", "time_ratio"]))
    listed = [*found.ratios.index, *found.shown_summary.index[found.shown_summary["hr"].isna()]]
    shown = (table["term"] == "") | table["parameter"].isin(listed)
    table = table[shown & table["variant"].isin(variants)]
    return table.assign(term=table["parameter"].map(found.ratios["name"]).fillna(""))


def plot_variants(result: Sensitivity, found: Findings, table: pd.DataFrame) -> None:
    """Draw the rows of `shown_estimates`."""
    reworded = table[["variant", "parameter"]].map(found.reword)
    replace(
        result, table=table.assign(**reworded, hr=table["hr"].mask(is_time_ratio(table)))
    ).plot()


def variant_tables(found: Findings, table: pd.DataFrame) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each transition, or else the terminal event, with its parameters' headings."""
    labels = found.model.hazard_labels
    for label in labels if found.model.illness_death else labels[-1:]:
        rows = table[table["hr"].notna() & (table["endpoint"] == label)]
        terms = rows.drop_duplicates("parameter").head(MOST_TERMS).set_index("parameter")["term"]
        yield next(iter(event_labels(rows)), label), terms.to_dict()


def variant_cells(table: pd.DataFrame) -> dict[tuple[str, str], dict[str, Any]]:
    """Return each row by its variant and parameter. It is `timed` if it is a time ratio."""
    # Under the asymmetric copula, the parameter tau is that of the coupled parts alone.
    table = table.assign(timed=is_time_ratio(table)).replace({"parameter": {"tau_overall": "tau"}})
    return {(row["variant"], row["parameter"]): row for row in records(table)}


def named_groups(result: Families, names: Names) -> Families:
    """Return the families with their groups in the page's words."""
    groups = map(Note.of, result.tails.groups)
    words = {group: names.group(*level) for group in groups for level in group.groups}
    tables = ("table", "curves", "observed", "population")
    return replace(
        result, **{name: getattr(result, name).replace({"group": words}) for name in tables}
    )


def own_tail(contents: Contents) -> Families | None:
    """Return the leading fit's curves, if it has a life table and predicts past the follow-up."""
    fitted, numbers = contents.main.fitted, contents.past_the_follow_up
    if not (numbers and fitted.model.backgrounds and fitted.rows and contents.main.converged):
        return None
    reach = [contents.predictions[n - 1].table.filter(["time", "horizon"]) for n in numbers]
    horizon = max((times.max(axis=None) for times in reach if not times.empty), default=None)
    # The effect of interest may make no arms, and a model may have no curve from time 0.
    for by in (contents.main.focus.covariate, None):
        with suppress(DataError, ModelError):
            tails = Tails.of(fitted, horizon, by, None, 0.95, None)
            table, curves = tails.predicted(fitted)
            drawn = curves.assign(family="the model"), tails.observed(fitted)
            return Families(
                table, {}, {}, *drawn, tails.population(fitted), replace(tails, label="Survival")
            )
    return None
