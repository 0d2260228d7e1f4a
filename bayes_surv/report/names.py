"""The analyst's names for endpoints, covariates and levels, and the units of their ratios."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.analysis.alone import COMPOSITE
from bayes_surv.analysis.effects import Outcome
from bayes_surv.analysis.prediction.published import RATIO
from bayes_surv.core.columns import fold
from bayes_surv.core.errors import ModelError, did_you_mean
from bayes_surv.core.labels import label_text, match_labels
from bayes_surv.core.tidy import ratio_columns
from bayes_surv.core.times import unit_for
from bayes_surv.core.wording import with_unit
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.report.levels import indicator_terms
from bayes_surv.report.wording import moment
from bayes_surv.spec.expression import plain_column
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.questions import Naming
from bayes_surv.spec.waning import Waning

_BINARY = ["0", "1"]
# A level that says nothing without the name of its column.
_BARE = re.compile(r"-?[\d.]+|true|false|yes|no", re.IGNORECASE)


class Words(NamedTuple):
    """A comparison as the `name` of a figure's row, and as the `phrase` after "30% lower"."""

    name: str
    phrase: str


@dataclass(frozen=True, eq=False)
class Names:
    """What the page calls the parts of one model. Whatever is not `stated` keeps its own name.

    `references` holds, by column, the level that the page compares the others with. A term that
    the model has the other way round is turned, so that no effect appears in both directions.
    """

    resolved: ResolvedModel
    stated: Mapping[str, Naming]
    references: Mapping[str, str] = field(default_factory=dict)

    def of(self, name: str) -> str:
        """Return the name of an endpoint or a column."""
        return self._naming(name).name or name

    def with_unit(self, column: str) -> str:
        """Return "Age (years)"."""
        return with_unit(self.of(column), self._naming(column).unit)

    def hazard(self, k: int) -> str:
        """Return the name of the event behind hazard k."""
        model = self.resolved.model
        names = [self.of(label) for label in model.labels]
        if model.illness_death and k:
            return f"{names[1]} {'before' if k == 1 else 'after'} {names[0]}"
        return names[k]

    def event(self, outcome: Outcome) -> str:
        """Return the name of an outcome's event."""
        return self.of(outcome.event) if outcome.kind == COMPOSITE else self.hazard(outcome.k)

    def outcome(self, outcome: Outcome) -> str:
        """Return "relapse (net)": an outcome's event, and the kind of its ratios."""
        return self.event(outcome) + (f" ({outcome.kind})" if outcome.kind else "")

    def level(self, column: str, value: object) -> str:
        """Return the name of a level."""
        label = label_text(value)
        levels = {_level_key(key): name for key, name in self._naming(column).levels.items()}
        return levels.get(_level_key(label), label)

    def group(self, column: str, value: object, named: bool = False) -> str:
        """Return a level's name, after its column's if it is a bare code or is to be `named`."""
        name = self.level(column, value)
        return f"{self.of(column)} = {name}" if named or _BARE.fullmatch(name) else name

    def contrast(self, column: str, value: object, reference: object) -> Words:
        """Return "arm: B vs A", and "with B than with A"."""
        return Words(
            f"{self.of(column)}: {self.level(column, value)} vs {self.level(column, reference)}",
            f"with {self.group(column, value)} than with {self.group(column, reference)}",
        )

    def per(self, column: str) -> Words:
        """Return "Age, per 10 years", and "for each increase of 10 years in Age"."""
        naming, name = self._naming(column), self.of(column)
        step = f"{naming.per:,.12g}"
        if naming.unit and naming.per != 1:
            per = step = f"{step} {naming.unit}"
        else:
            name, per = with_unit(name, naming.unit), f"increase of {step}"
        return Words(f"{name}, per {per}", f"for each increase of {step} in {name}")

    def waning(self, waning: Waning) -> str:
        """Return "The effect of treatment wanes to that of placebo between 2 and 5 years"."""
        column, to = waning.covariate, waning.to
        unit, length = unit_for(waning.stop, self.resolved.time_unit)
        start, stop = moment(waning.start / length), moment(waning.stop / length)
        when = f"at {stop}" if start == stop else f"between {start} and {stop}"
        what = f"effect of {self.of(column)} wanes to that of {self.group(column, to)}"
        if column == RATIO:
            what = f"stated hazard ratio wanes to {to}"
        return f"The {what} {when} {unit or 'units of time'}."

    @cached_property
    def turned(self) -> set[str]:
        """The terms that the page gives the other way round."""
        terms = _comparisons(self.resolved)
        return {term for term, column, level, _ in terms if level == self.references.get(column)}

    @cached_property
    def terms(self) -> dict[str, Words]:
        """The words for each term that compares two levels, or that is a plain number."""
        words = {
            term: self.contrast(column, *(levels[::-1] if term in self.turned else levels))
            for term, column, *levels in _comparisons(self.resolved)
        }
        words |= {term: self.per(column) for term, column in _numbers(self.resolved).items()}
        if onset := self.resolved.model.onset:
            words[onset[0]] = self.per(with_unit(self.onset, self.resolved.time_unit))
        return words

    def words(self, term: str) -> Words:
        """Return the words for any term. One such as log(age) keeps its own label."""
        return self.terms.get(term) or Words(term, self.per(term).phrase)

    @property
    def onset(self) -> str:
        """The name of the term for the time of the first event, as in "log of the time of ..."."""
        onset, time = self.resolved.model.onset, f"time of {self.hazard(0)}"
        return f"{onset[1]} of the {time}" if onset and onset[1] else time

    def against_the_reference(self, term: str) -> Words:
        """Return the words for a term's level against the page's reference."""
        _, column, level, _ = next(
            found for found in _comparisons(self.resolved) if found[0] == term
        )
        return self.contrast(column, level, self.references[column])

    def rescaled(self, table: pd.DataFrame, kinds: Iterable[str]) -> pd.DataFrame:
        """Return a table whose ratios are those that `terms` names: turned, or per a stated step.

        `kinds` are columns such as "hr", which have their limits in "hr_lower" and "hr_upper".
        """
        powers = {term: self._naming(name).per for term, name in _numbers(self.resolved).items()}
        powers |= dict.fromkeys(self.turned, -1)
        power = table["term"].map(powers).fillna(1).to_numpy(float)
        table = pd.DataFrame(table).copy()
        for kind in table.columns.intersection(list(kinds)):
            middle, *limits, below = ratio_columns(kind)
            with np.errstate(divide="ignore", over="ignore"):
                table[middle] = table[middle].to_numpy(float) ** power
                table[limits] = np.sort(table[limits].to_numpy(float) ** power[:, None])
            if below in table:
                table[below] = table[below].where(power > 0, 1 - table[below])
        return table

    def _naming(self, name: str) -> Naming:
        loose = (naming for key, naming in self.stated.items() if fold(key) == fold(name))
        return self.stated.get(name) or next(loose, Naming())


def levels_of(resolved: ResolvedModel) -> dict[str, list[str]]:
    """Return the levels of each column that a formula reads as groups, the reference first."""
    return {column: levels for _, column, levels in _factors(resolved) if column and levels}


def page_references(resolved: ResolvedModel, asked: Sequence[tuple[str, object]]) -> dict[str, str]:
    """Return each column's reference: the first that a contrast `asked` for, or the model's."""
    references = {}
    for name, levels in levels_of(resolved).items():
        values = [label_text(value) for column, value in asked if fold(column) == fold(name)]
        wanted = pd.Categorical(list(map(_level_key, [*values, levels[0]])))
        found = match_labels(wanted, list(map(_level_key, levels)))
        references[name] = levels[found[found >= 0][0]]
    return references


def require_known(
    stated: Mapping[str, Naming], models: Sequence[ResolvedModel], more: Iterable[str] = ()
) -> None:
    """Refuse a name for something that is in no model nor among `more`, which is likely a typo."""
    known = list(more)
    levels: dict[str, list[str]] = {}
    numbers: set[str] = set()
    for resolved in models:
        model = resolved.model
        known += [*model.labels, *(one.name for one in model.endpoints), *covariate_columns(model)]
        known += model.group_columns
        levels |= {fold(name): labels for name, labels in levels_of(resolved).items()}
        numbers |= set(map(fold, _numbers(resolved).values()))
    for name, naming in stated.items():
        if fold(name) not in map(fold, known):
            hint = did_you_mean(name, dict.fromkeys(known))
            raise ModelError(f"`names` has {name!r}, which is no endpoint or covariate. {hint}")
        if naming.per != 1 and fold(name) not in numbers:
            raise ModelError(f"`per` needs a number with a slope of its own, and {name!r} is none.")
        labels = levels.get(fold(name), [])
        for level in naming.levels if labels else ():
            if _level_key(level) not in map(_level_key, labels):
                raise ModelError(f"{name!r} has no level {level!r}. {did_you_mean(level, labels)}")


def _factors(resolved: ResolvedModel) -> Iterator[tuple[str, str | None, list[str]]]:
    """Yield each factor's label, its column if it is one as the table has it, and any levels."""
    for encoding in (*resolved.encodings, *resolved.cures.values()):
        levels = encoding.learned.levels | dict.fromkeys(indicator_terms(encoding), _BINARY)
        for label, factor in parse_formula(encoding.formula).factors.items():
            if label in levels or label in encoding.terms:
                yield label, plain_column(factor), levels.get(label, [])


def _comparisons(resolved: ResolvedModel) -> Iterator[tuple[str, str, str, str]]:
    """Yield each term that compares two levels, with its column, its level and its reference."""
    for factor, column, levels in _factors(resolved):
        for level in levels[1:]:
            term = factor if levels is _BINARY else f"{factor}[T.{level}]"
            yield term, column or factor, level, levels[0]


def _numbers(resolved: ResolvedModel) -> dict[str, str]:
    """Return the column of each term that is one number as the table has it."""
    return {term: column for term, column, levels in _factors(resolved) if column and not levels}


def _level_key(label: str) -> str:
    """Return a level as it is matched. A column of booleans is fitted as 0 and 1."""
    return {"true": "1", "false": "0"}.get(label.lower(), label)
