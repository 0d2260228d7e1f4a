"""Other models: the comparison, and the sensitivity analysis."""

import dataclasses
from collections.abc import Iterator, Sequence

import pandas as pd

from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.analysis.summary import event_labels
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.core.table_result import TableResult
from bayes_surv.report.blocks import Block, Bullets, Table, Text
from bayes_surv.report.drawing import picture
from bayes_surv.report.findings import Findings
from bayes_surv.report.privacy import without_details
from bayes_surv.report.ratios import is_time_ratio, with_time_ratios
from bayes_surv.report.wording import ABSENT, counted, fixed, interval, whole_effects

# Below this, a difference in elpd says little whatever its standard error.
_LEAST_DIFFERENCE = 4
_MOST_VARIANTS = 25
_MOST_TERMS = 3


def ranking(table: TableResult) -> Text:
    """Say which model predicts best, and whether clearly so."""
    best, second = table.index[:2]
    gap = abs(table["elpd_diff"].iloc[1])
    error = table["dse"].iloc[1]
    text = f"The model {best} predicts best, but is not clearly ahead of {second}."
    if gap > max(2 * error, _LEAST_DIFFERENCE):
        text = f"The model {best} predicts best, clearly ahead of {second}."
    if not table["converged"].all():
        text += " A fit did not converge, so this ranking is unreliable."
    return Text(text, lead="Comparison.")


def comparison(table: TableResult | None, left_out: Sequence[str]) -> Iterator[Block]:
    """Rank the models, and say which could not be compared."""
    for reason in left_out:
        yield Text(without_details(reason), "aside", "Not compared.")
    if table is None:
        return
    yield Text(f"{ranking(table).text} A model that predicts well can still fail its checks.")
    yield Table(
        f"{table.title}. The score is the leave-one-out log predictive density (elpd); a "
        "difference under twice its standard error is unclear. The gap is the largest to an "
        "observed curve, in percentage points.",
        ["Model", "Score", "Behind the best", "Standard error", "Gap"],
        [
            [
                str(row.Index),
                *(fixed(x, 1) for x in (row.elpd, abs(row.elpd_diff), row.dse, row.km_distance)),
            ]
            for row in table.itertuples()
        ],
    )
    if footnotes := [note for note in table.notes if not note.startswith("km_distance")]:
        yield Bullets([without_details(footnote) for footnote in footnotes])
    yield picture(
        "comparison",
        table.plot,
        "Each model's predicted curves over the observed ones",
        "What each model predicts (colours), over the observed curves (black).",
    )


def spread(result: Sensitivity, found: Findings) -> Iterator[Block]:
    """Say how far the variants move the main hazard ratios."""
    ratios = found.shown_ratios(with_time_ratios(_rescaled(result, found)))
    for k in _main_hazards(found):
        name = found.fitted.model.hazard_labels[k]
        own = found.ratios[found.ratios["hazard"] == k]
        own = own[own.index.isin(ratios["parameter"])]
        own = own[own["column"].isin(whole_effects(found.fitted.resolved.encodings[k]))]
        names = dict(zip(own["term"], own["name"], strict=True))
        table = ratios[ratios["converged"] & (ratios["endpoint"] == name)]
        alike = is_time_ratio(table) == (found.ratio_name(k) == "time ratio")
        table = table[table["term"].isin(names) & alike]
        if table["variant"].nunique() < 2:
            continue
        name = event_labels(table).iloc[0]
        ranges = table.groupby("term", sort=False)["hr"].agg(["min", "max"])
        widest = ranges.loc[(ranges["max"] / ranges["min"]).nlargest(_MOST_TERMS).index]
        moves = [
            f"{low:#.3g} to {high:#.3g} ({names[term]})" for term, low, high in widest.itertuples()
        ]
        text = (
            f"Over {table['variant'].nunique()} modelling choices, the {found.ratio_name(k)} for "
            f"{name} runs from {', and from '.join(moves)}."
        )
        if len(widest) < len(ranges):
            text += " The other terms move less."
        yield Text(text, lead=f"Sensitivity of {found.name}." if found.name else "Sensitivity.")
    if result.disagreements:
        count = counted(len(result.disagreements), "variant")
        text = f"In {count}, a hazard ratio differs from that of its endpoint fitted alone."
        yield Text(text, "bad", "Some choices distort the estimates.")
    if result.failures:
        lead = "The sensitivity analysis is incomplete."
        yield Text("Some variants did not converge, or could not be fitted.", "bad", lead)


def sensitivity(result: Sensitivity, found: Findings) -> Iterator[Block]:
    """Show the results under other modelling choices."""
    table = _rescaled(result, found)
    model = found.fitted.model
    variants = table["variant"].unique().tolist()
    named = {f"without {model.cluster} {label}" for label in found.privacy.clusters}
    small = {own for own in [*variants, *result.failures] if own.startswith("without ")} - named
    shown = [variant for variant in variants if variant not in small][:_MOST_VARIANTS]
    name = f" {found.name}" if found.name else ""
    text = f"The model{name} was fitted again under other choices. A result "
    text += "that hardly moves does not depend on them."
    if omitted := len(variants) - len(shown):
        text += (
            f" The page omits {counted(omitted, 'variant')}: it holds {_MOST_VARIANTS} at most, "
            f"and names no cluster of under {SMALLEST_GROUP} subjects."
        )
    yield Text(text)
    for variant, why in result.failures.items():
        # A reason may quote rows, or a small group's parameter that only this variant has.
        text = "It could not be fitted."
        if variant in variants:
            text = "It did not converge." if "[" in why else f"It did not converge: {why}."
        yield Text(text, "bad", "Without a small cluster." if variant in small else f"{variant}.")
    for variant, why in result.disagreements.items():
        if variant in shown:
            yield Text(found.reword(found.privacy.finding(why)), "bad", f"{found.reword(variant)}.")
    table = table[table["variant"].isin(shown)]
    listed = [*found.ratios.index, *found.shown_summary.index[found.shown_summary["hr"].isna()]]
    table = table[(table["term"] == "") | table["parameter"].isin(listed)]
    if table.empty:
        return
    table = table.assign(term=table["parameter"].map(found.ratios["name"]).fillna(""))
    drawn = table.assign(**{key: table[key].map(found.reword) for key in ("variant", "parameter")})
    yield picture(
        "sensitivity",
        dataclasses.replace(result, table=drawn).plot,
        "Forest plot of the estimates under each variant",
        f"The estimates under each choice, with {100 * result.level:g}% intervals.",
    )
    table = with_time_ratios(table).assign(timed=is_time_ratio(table))
    cells = {(row["variant"], row["parameter"]): _estimate(row) for _, row in table.iterrows()}
    # Under the asymmetric copula, the parameter tau is that of the coupled parts alone.
    cells |= {(own, "tau"): cell for (own, key), cell in cells.items() if key == "tau_overall"}
    hazards = _main_hazards(found)
    for k in hazards:
        label = model.hazard_labels[k]
        ratios = table[table["hr"].notna() & (table["endpoint"] == label)]
        terms = dict(zip(ratios["parameter"], ratios["term"], strict=True))
        columns = dict(list(terms.items())[:_MOST_TERMS])
        kind = "ratio" if ratios["timed"].any() else found.ratio_name(k)
        label = next(iter(event_labels(ratios)), label)
        caption = f"{kind.capitalize()}s for {label} (up to {_MOST_TERMS} terms)"
        if k == hazards[0]:
            columns |= {key: key for key in ("tau", "eta") if key in table["parameter"].to_numpy()}
            caption += " and, where the model has them, Kendall's tau and the frailty variance eta"
        if not columns:
            continue
        yield Table(
            f"{caption}.",
            ["Variant", *columns.values()],
            [[own, *(cells.get((own, key), ABSENT) for key in columns)] for own in shown],
        )


def _rescaled(result: Sensitivity, found: Findings) -> pd.DataFrame:
    return found.names.rescaled(result.table, ["hr", "time_ratio"])


def _main_hazards(found: Findings) -> list[int]:
    """Return every transition, or else the terminal endpoint's hazard."""
    model = found.fitted.model
    return [0, 1, 2] if model.illness_death else [len(model.endpoints) - 1]


def _estimate(row: pd.Series) -> str:
    keys = ["mean", "lower", "upper"] if pd.isna(row["hr"]) else ["hr", "hr_lower", "hr_upper"]
    return interval(*row[keys]) + (", a time ratio" if row["timed"] else "")
