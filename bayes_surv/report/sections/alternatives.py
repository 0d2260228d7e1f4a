"""Other models: the comparison, the sensitivity analysis and the families of baseline."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from bayes_surv.analysis.prediction.families import Families, Tails
from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.analysis.summary import event_labels
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings
from bayes_surv.report.ratios import is_time_ratio, whole_effects, with_time_ratios
from bayes_surv.report.wording import records

MOST_VARIANTS = 25
MOST_TERMS = 3
# Below this, a difference in elpd says little whatever its standard error.
_LEAST_DIFFERENCE = 4


class Range(NamedTuple):
    """How far so many `variants` move hazard k's ratios for an `event`.

    `widest` has the `min` and `max` of those that move most, by `name`, of so many `terms`.
    """

    k: int
    event: str
    variants: int
    widest: list[dict[str, Any]]
    terms: int


def is_clearly_ahead(ranking: pd.DataFrame) -> bool:
    """Tell whether the best model predicts clearly better than the second."""
    second = ranking.iloc[1]
    return abs(second["elpd_diff"]) > max(2 * second["dse"], _LEAST_DIFFERENCE)


def ranges(result: Sensitivity, found: Findings) -> Iterator[Range]:
    """Yield how far the converged variants move the main ratios."""
    table = _rescaled(result, found).query("converged")
    for k in _main_hazards(found):
        ratios = found.ratios[found.ratios["hazard"] == k]
        ratios = ratios[ratios["column"].isin(whole_effects(found.fitted.resolved.encodings[k]))]
        alike = is_time_ratio(table) == (found.ratio_name(k) == "time ratio")
        rows = table[alike].join(ratios["name"], on="parameter", how="inner")
        if (variants := rows["variant"].nunique()) > 1:
            ends = rows.groupby("name", sort=False)["hr"].agg(["min", "max"])
            widest = ends.loc[(ends["max"] / ends["min"]).nlargest(MOST_TERMS).index].reset_index()
            yield Range(k, event_labels(rows).iloc[0], variants, records(widest), len(ends))


def small_variants(result: Sensitivity, found: Findings) -> set[str]:
    """Return the variants that leave out a small cluster, and so name it."""
    return {name for name, label in result.left_out.items() if label not in found.privacy.clusters}


def shown_estimates(result: Sensitivity, found: Findings, variants: list[str]) -> pd.DataFrame:
    """Return some variants' rows that the page may show, with their terms in its words."""
    table = _rescaled(result, found)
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


def variant_tables(
    found: Findings, table: pd.DataFrame
) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Yield for each main hazard its kind of ratio, its event, and its parameters' headings."""
    for k in _main_hazards(found):
        label = found.model.hazard_labels[k]
        rows = table[table["hr"].notna() & (table["endpoint"] == label)]
        terms = rows.drop_duplicates("parameter").head(MOST_TERMS).set_index("parameter")["term"]
        kind = "ratio" if is_time_ratio(rows).any() else found.ratio_name(k)
        yield kind, next(iter(event_labels(rows)), label), terms.to_dict()


def variant_cells(table: pd.DataFrame) -> dict[tuple[str, str], dict[str, Any]]:
    """Return each row by its variant and parameter. It is `timed` if it is a time ratio."""
    # Under the asymmetric copula, the parameter tau is that of the coupled parts alone.
    table = table.assign(timed=is_time_ratio(table)).replace({"parameter": {"tau_overall": "tau"}})
    return {(row["variant"], row["parameter"]): row for row in records(table)}


def restricted_means(result: Families) -> list[dict[str, Any]]:
    """Return each `group`'s `min` and `max` restricted mean, over the `size` converged families."""
    means = result.table.query("converged").groupby("group", sort=False)["restricted_mean"]
    return records(means.agg(["min", "max", "size"]).reset_index())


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
            return Families(table, {}, {}, *drawn, tails.population(fitted), tails)
    return None


def _rescaled(result: Sensitivity, found: Findings) -> pd.DataFrame:
    return with_time_ratios(found.names.rescaled(result.table, ["hr", "time_ratio"]))


def _main_hazards(found: Findings) -> list[int]:
    """Return every transition, or else the terminal endpoint's hazard."""
    return [0, 1, 2] if found.model.illness_death else [len(found.model.endpoints) - 1]
