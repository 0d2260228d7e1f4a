"""How a refined model came about, and the stated model's effects beside its own."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from bayes_surv.analysis.summary import event_labels
from bayes_surv.report.blocks import Block, Table, Text
from bayes_surv.report.drawing import picture
from bayes_surv.report.findings import Findings, Steps, starting_steps
from bayes_surv.report.ratios import TIME_RATIO, is_time_ratio, plot_both
from bayes_surv.report.sections.checks import code
from bayes_surv.report.wording import ABSENT, LIMITS, counted, fixed, interval, joined

_CAUTION = (
    "The model was chosen after looking at the data, and its intervals do not allow for that "
    "choice. The real uncertainty is wider than they show."
)


def in_brief(found: Findings, name: str = "") -> Iterator[Block]:
    """Say whether this is the model that was stated."""
    steps = found.steps
    who = f"{name}: " if name else ""
    if steps is None:
        return
    if steps.changed:
        yield Text(
            f"{_why(steps)} It was changed in {counted(len(steps.changes), 'step')}: "
            f"{'; then '.join(steps.changes)}. {_CAUTION} The section on the refinement gives the "
            "stated model's effects too.",
            "aside",
            f"{who}This is a refined model.",
        )
    elif steps.table["failed_checks"].any():
        yield Text(_ending(steps), "aside", f"{who}The stated model was not changed.")


def refinement(found: Findings) -> Iterator[Block]:
    """Show the steps, and both models' effects."""
    steps = found.steps
    if steps is None:
        return
    if len(steps.table) == 1:
        why = _ending(steps) if steps.table["failed_checks"].any() else "It passed its checks."
        yield Text(f"The stated model was not changed. {why}")
        return
    yield Text(
        f"{_why(steps)} Each remedy below was fitted. The best of a round was kept if it converged "
        "and predicted left-out subjects better than the model so far."
    )
    yield _steps(steps)
    if steps.table["failed_checks"].dropna().iloc[-1]:
        yield Text(_ending(steps), "bad", "Some checks still fail.")
    if not steps.changed:
        return
    yield Text(
        f"{_CAUTION} Where the analysis was planned in advance, report the stated model's effects, "
        "and the refined ones beside them.",
        "aside",
        "Choosing after looking.",
    )
    yield from _side_by_side(steps.stated, found)
    yield code(
        found, found.fitted.resolved.stated or found.fitted.model, "The code of the refined model."
    )


def methods(steps: Steps) -> str:
    """Return the sentence that a paper owes its readers."""
    return (
        f"This was not the model first stated, which failed posterior predictive checks. "
        f"Of {counted(len(steps.table) - 1, 'change')} tried, leave-one-out cross-validation "
        f"selected {joined(steps.changes)}. The intervals do not allow for this selection."
    )


def _why(steps: Steps) -> str:
    failures = int(steps.table["failed_checks"].iloc[0])
    return f"The stated model failed {counted(failures, 'check')}."


def _ending(steps: Steps) -> str:
    if steps.capped:
        return "The search stopped at max_fits. Raise it to try more remedies."
    return "Leave-one-out supports no further remedy."


def _steps(steps: Steps) -> Table:
    rows = []
    starts = [ABSENT, *map(str, starting_steps(steps.table))]
    for row, start in zip(steps.table.itertuples(), starts, strict=True):
        outcome = ("kept" if row.step else "start") if row.kept else "not kept"
        if not row.converged:
            outcome += ", did not converge"
        elif row.gain > 0 and not row.kept:
            outcome += ", as another gained more"
        numbers = (fixed(own, 1) for own in (row.elpd, row.gain, row.gain_se))
        rows.append(
            [str(row.step), start, row.change, outcome, *numbers, fixed(row.failed_checks, 0)]
        )
    return Table(
        "Every model that was fitted. The score is the leave-one-out log predictive density "
        "(elpd), and the gain is over the model from which the step set out.",
        ["Step", "From", "Change", "Outcome", "Score", "Gain", "Standard error", "Failed checks"],
        rows,
        labels=4,
    )


def _side_by_side(stated: Findings, refined: Findings) -> Iterator[Block]:
    tables = {
        name: own.ratios.assign(name=[own.term(term) for term in own.ratios["term"]])
        for name, own in (("stated", stated), ("refined", refined))
    }
    both = pd.concat(tables, names=["model"]).reset_index("model")
    if both.empty:
        return
    if not stated.fitted.diagnostics.passed:
        yield Text("Do not rely on its effects.", "bad", "The stated model did not converge.")
    differ = ""
    average = " One that changes with time is averaged." if both["varies"].any() else ""
    switched = stated.fitted.model.illness_death != refined.fitted.model.illness_death
    if switched:
        first, second = stated.fitted.model.labels
        differ = (
            f" The stated model's net ratios hold if {second} could not come before {first}. The "
            "refined one has a ratio for each transition, among those who are at risk of it."
        )
    both = both.assign(endpoint=both["endpoint" if switched else "event"], term=both["name"])
    timed = is_time_ratio(both)
    ratios = "ratios" if timed.any() else "hazard ratios"
    yield picture(
        "refinement",
        partial(plot_both, both),
        f"Forest plot of the stated and the refined model's {ratios}",
        f"The {ratios} of both models.{average}{differ}",
    )
    rows: dict[tuple[str, str], dict[str, str]] = {}
    both = both.assign(term=both["term"].where(~timed, both["term"] + TIME_RATIO))
    for endpoint, ratios_of_it in both.groupby(event_labels(both).to_numpy(), sort=False):
        for _, row in ratios_of_it.iterrows():
            cell = interval(*row[LIMITS]) + (", on average" if row["varies"] else "")
            rows.setdefault((str(endpoint), row["term"]), {})[row["model"]] = cell
    yield Table(
        f"{ratios.capitalize()} with 95% intervals. A dash marks one that a model does not have.",
        ["Endpoint", "Term", "Stated model", "Refined model"],
        [[*key, *(cells.get(name, ABSENT) for name in tables)] for key, cells in rows.items()],
        labels=2,
    )
