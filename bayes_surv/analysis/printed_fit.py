"""A fit as it is printed: the effects by endpoint, and then the dependence and the frailty."""

from collections.abc import Iterator
from html import escape
from textwrap import fill, wrap

import numpy as np
import pandas as pd

from bayes_surv.analysis.rounding import chance, to_its_interval
from bayes_surv.analysis.summary import RATIOS, event_labels, summary
from bayes_surv.core.tidy import MEAN, ratio_columns
from bayes_surv.inference.fitted import FittedModel

_WIDTH = 100
_HEADINGS = {
    "Dependence": ["tau", "tau_overall", "beta_dependence", "coupling"],
    "Frailty": ["eta", "alpha"],
    "Groups": ["group_sd"],
    "Effects across clusters": ["effect_sd", "effect_correlation"],
    "Cure": ["cured"],
}


class PrintedFit:
    """A fit in brief: small tables of formatted cells, each under a heading, between notes.

    The notes on whether to trust the fit come `above` the tables, and the others `below`.
    """

    def __init__(self, fitted: FittedModel) -> None:
        table = summary(fitted, 0.95)
        self.title = f"Fit to {fitted.audit.counts['subjects']:,} subjects"
        self.above = [*fitted.diagnostics.notes, *fitted.audit.doubts]
        self.below = [note for note in table.notes if note not in self.above]
        self.below.append("fit.summary() has every parameter, with its R-hat.")
        self.tables = [*_effects(table), *_parameters(table, fitted)]

    @property
    def text(self) -> str:
        """The lines for a terminal, none wider than 100 columns. A long label wraps."""
        tables = [[table.columns, *table.to_numpy()] for table in self.tables]
        lengths = [list(map(len, row)) for rows in tables for row in rows]
        longest, *widths = 3 + np.max([[0] * 4, *lengths], axis=0)
        room = min(longest, _WIDTH - sum(widths))
        parts = [_wrapped([self.title, *self.above])]
        for rows in tables:
            lines = []
            for number, (label, *cells) in enumerate(rows):
                indent = "  " if number else ""
                first, *rest = wrap(label, room, initial_indent=indent, subsequent_indent="    ")
                numbers = "".join(map(str.rjust, cells, widths))
                lines += [f"{first:{room}}{numbers}".rstrip(), *rest]
            parts.append("\n".join(lines))
        return "\n\n".join([*parts, _wrapped(self.below)])

    @property
    def html(self) -> str:
        """The markup for a notebook, in which labels stay text."""
        above, below = ("<br>".join(map(escape, notes)) for notes in (self.above, self.below))
        tables = "".join(table.to_html(index=False, border=0) for table in self.tables)
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{self.title}</strong><br>{above}</p>{tables}<p>{below}</p></div>"
        )


def _effects(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield a table for each endpoint and kind of ratio."""
    for event, of_event in table.groupby(event_labels(table), sort=False):
        for ratio in of_event.filter(RATIOS):
            if (rows := of_event.dropna(subset=ratio)).empty:
                continue
            *limits, below = ratio_columns(ratio)
            cure = ratio == "odds_ratio"
            cells = {
                f"Effects on {'cure of ' if cure else ''}{event}": rows["term"],
                **_estimates("Odds ratio" if cure else RATIOS[ratio], rows[limits]),
                "P(below 1)": rows[below].map(chance),
            }
            yield pd.DataFrame(cells)


def _parameters(table: pd.DataFrame, fitted: FittedModel) -> Iterator[pd.DataFrame]:
    """Yield a table under each of the `_HEADINGS` for which the model has a parameter."""
    symbols = {name: parameter.symbol for name, parameter in fitted.model.parameters.items()}
    # A row's name is its parameter's, and then its term in brackets.
    names = [name.removesuffix(f"[{term}]") for name, term in table["term"].items()]
    symbol = pd.Series(names, table.index).replace(symbols)
    for heading, wanted in _HEADINGS.items():
        if (rows := table[symbol.isin(wanted)]).empty:
            continue
        labels = [
            f"{', '.join(filter(None, [row.endpoint, row.term])) or row.Index}: {row.meaning}"
            for row in rows.itertuples()
        ]
        estimates = _estimates("Mean", rows[MEAN])
        yield pd.DataFrame({heading: labels, **estimates, "": ""})


def _estimates(name: str, limits: pd.DataFrame) -> dict[str, list[str]]:
    """Return the cells of some estimates and of their intervals. A fixed value has none."""
    cells = list(map(to_its_interval, *limits.to_numpy().T))
    return {
        name: [row[0] for row in cells],
        "95% interval": [" to ".join(row[1:]) for row in cells],
    }


def _wrapped(notes: list[str]) -> str:
    return "\n".join(fill(note, _WIDTH, subsequent_indent="  ") for note in dict.fromkeys(notes))
