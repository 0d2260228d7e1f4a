"""What a run prints of each model's checks, refinement and forecast, in its file's terms."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import pandas as pd

from bayes_surv.analysis.checks.check import Check
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.forecasting.totals import ACTIVE
from bayes_surv.core.result import Result
from bayes_surv.report.findings import tried_in_vain
from bayes_surv.spec.toml_source import toml_source
from bayes_surv.workflow.refinement import Refinement


def under(heading: str, lines: Iterable[str]) -> list[str]:
    """Return a heading, and some lines indented under it."""
    return [heading, *(f"  {line}" for line in lines)]


def result_lines(results: list[tuple[Result, str]], shown: Collection[str]) -> Iterator[str]:
    """Yield each result's title and credit under a number, with the notes not yet `shown`.

    A note that several results have comes once, at the end, after their numbers.
    """
    numbered = {f"({number})": result for number, result in enumerate(results, 1)}
    holders = defaultdict(list)
    for number, (result, _) in numbered.items():
        for note in dict.fromkeys(result.notes):
            if note not in shown:
                holders[note].append(number)
    for number, (result, credit) in numbered.items():
        lines = list(_total_lines(result)) if isinstance(result, Forecast) else []
        lines += [note for note, whose in holders.items() if whose == [number]]
        yield from under(f"{number} {result.title}{credit}", lines)
    yield from (f"{', '.join(whose)}: {note}" for note, whose in holders.items() if whose[1:])


def _total_lines(forecast: Forecast) -> Iterator[str]:
    """Yield a line for each quantity of a forecast, over all its segments and periods."""
    for row in forecast.total.itertuples():
        when = "at the end" if row.quantity == ACTIVE else "in all"
        yield f"{row.quantity} {when}: {_count(row)}"


def previous_lines(name: str, table: pd.DataFrame) -> list[str]:
    """Return what has become of a model's previous forecast."""
    lines = (
        f"{row.quantity} in {row.period}: {_count(row)}, and in fact {row.actual:,.0f}"
        for row in table.itertuples()
    )
    return under(
        f"The forecast of {name} as of {table['as_of'].iloc[0]}, and what happened:", lines
    )


def _count(row: Any) -> str:
    return f"{row.mean:,.0f} ({row.lower:,.0f} to {row.upper:,.0f})"


def check_lines(check: Check, refined: bool) -> Iterator[str]:
    """Yield the verdict of a check, and what to do about a failure."""
    yield f"{check.title}."
    yield from check.failures
    yield from check.differences
    if not check.passed:
        stands = check.results["verdict"] == "stands"
        yield f"Results that stand: {stands.sum()} of {len(stands)}. The report says which."
    if check.remedies and not refined:
        yield "Add refine = true to the model, and the run tries the remedies in turn."


def model_tables(name: str, check: Check | None, refinement: Refinement | None) -> list[str]:
    """Return the refined model, and each failure's first untried remedy, as TOML to paste."""
    tables = {}
    tried = tried_in_vain(refinement.table) if refinement else []
    switch = "\nrefine = true" if refinement else ""
    if refinement and refinement.changed:
        tables[refinement.model] = f"# The refined model:\n{toml_source(refinement.model, name)}"
    for choices in check.choices if check else ():
        if remedy := next((choice for choice in choices if choice.change not in tried), None):
            comment = f"# To try {' '.join(remedy.change.split())}, replace the model's table with:"
            tables.setdefault(remedy.model, f"{comment}\n{toml_source(remedy.model, name)}{switch}")
    return list(tables.values())
