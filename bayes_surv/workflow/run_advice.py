"""What a run prints of each model's checks, refinement and forecast, in its file's terms."""

from collections.abc import Collection, Iterator

import pandas as pd

from bayes_surv.analysis.checks.check import Check
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.forecasting.totals import ACTIVE
from bayes_surv.core.result import Result
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import starting_steps, tried_in_vain
from bayes_surv.report.page import main_finding
from bayes_surv.spec.toml_source import toml_source
from bayes_surv.workflow.refinement import Refinement


def finding_lines(contents: Contents) -> list[str]:
    """Return the report's main finding as plain text, if it is about a covariate."""
    return main_finding(contents) if contents.main.focus.covariate else []


def result_lines(results: list[tuple[Result, str]], shown: Collection[str]) -> Iterator[str]:
    """Yield each result's title and credit under a number, with the notes not yet `shown`.

    A note that several results have comes once, at the end, after their numbers.
    """
    holders: dict[str, list[str]] = {}
    for number, (result, _) in enumerate(results, 1):
        for note in dict.fromkeys(result.notes):
            if note not in shown:
                holders.setdefault(note, []).append(f"({number})")
    for number, (result, credit) in enumerate(results, 1):
        yield f"({number}) {result.title}{credit}"
        if isinstance(result, Forecast):
            yield from (f"  {line}" for line in _total_lines(result))
        yield from (f"  {note}" for note, whose in holders.items() if whose == [f"({number})"])
    yield from (f"{', '.join(whose)}: {note}" for note, whose in holders.items() if whose[1:])


def _total_lines(forecast: Forecast) -> Iterator[str]:
    """Yield a line for each quantity of a forecast, over all its segments and periods."""
    for row in forecast.total.itertuples():
        when = "at the end" if row.quantity == ACTIVE else "in all"
        yield f"{row.quantity} {when}: {row.mean:,.0f} ({row.lower:,.0f} to {row.upper:,.0f})"


def previous_lines(name: str, lines: pd.DataFrame) -> Iterator[str]:
    """Yield what has become of a model's previous forecast."""
    yield f"The forecast of {name} as of {lines['as_of'].iloc[0]}, and what happened:"
    for row in lines.itertuples():
        limits = f"{row.mean:,.0f} ({row.lower:,.0f} to {row.upper:,.0f})"
        yield f"  {row.quantity} in {row.period}: {limits}, and in fact {row.actual:,.0f}"


def step_lines(refinement: Refinement) -> Iterator[str]:
    """Yield a line for each fit of a refinement."""
    first, *later = refinement.table.itertuples()
    yield f"The stated model {_outcome(first.failed_checks)}."
    for row, start in zip(later, starting_steps(refinement.table), strict=True):
        verdict = f"kept, and then it {_outcome(row.failed_checks)}" if row.kept else "not kept"
        if not row.converged:
            verdict += ", as it did not converge"
        elif row.gain > 0 and not row.kept:
            verdict += ", as another gained more"
        change = f"{row.change[0].upper()}{row.change[1:]}"
        over = f"step {start}" if start else "the stated model"
        gain = f"elpd {row.gain:+.1f} (SE {row.gain_se:.1f}) over {over}"
        yield f"{row.step}. {change}: {gain}; {verdict}."
    if refinement.capped:
        yield "The search stopped at max_fits. Raise it to try more remedies."
    elif not refinement.check.passed:
        yield "Leave-one-out supports no further remedy."
    if refinement.changed:
        yield (
            "The model was chosen after looking at the data, so its intervals are too narrow. "
            "The report has the stated model's effects beside its own."
        )


def check_lines(check: Check, refined: bool) -> Iterator[str]:
    """Yield the verdict of a check, and what to do about a failure."""
    yield f"{check.title}."
    yield from check.failures
    yield from check.differences
    if not check.passed:
        standing = int((check.results["verdict"] == "stands").sum())
        yield f"Results that stand: {standing} of {len(check.results)}. The report says which."
    if check.remedies and not refined:
        yield "Add refine = true to the model, and the run tries the remedies in turn."


def model_tables(name: str, check: Check | None, refinement: Refinement | None) -> list[str]:
    """Return the refined model, and each failure's first untried remedy, as TOML to paste."""
    tables = {}
    tried = []
    switch = ""
    if refinement is not None:
        tried = tried_in_vain(refinement.table)
        switch = "\nrefine = true"
        if refinement.changed:
            tables[refinement.model] = (
                f"# The refined model:\n{toml_source(refinement.model, name)}"
            )
    for choices in check.choices if check else ():
        for remedy in [choice for choice in choices if choice.change not in tried][:1]:
            comment = f"# To try {' '.join(remedy.change.split())}, replace the model's table with:"
            tables.setdefault(remedy.model, f"{comment}\n{toml_source(remedy.model, name)}{switch}")
    return list(tables.values())


def _outcome(failed: float) -> str:
    if not failed:
        return "passed its checks"
    return f"failed {failed:.0f} check{'' if failed == 1 else 's'}"
