"""How many subjects stand behind each term of a formula, with the fitted rows or without them."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools
from bayes_surv.core.columns import column, fold
from bayes_surv.core.labels import label_text, match_labels, read_labels
from bayes_surv.core.problems import Problems
from bayes_surv.data.design import Encoding
from bayes_surv.data.factors import FactorReader
from bayes_surv.spec.expression import Call, Column, Expression, columns_of
from bayes_surv.spec.formula import parse_formula

# Subjects who share some levels, as (factor, level) pairs.
type Group = frozenset[tuple[str, str]]


class Levels:
    """The groups that a formula's categories and 0/1 factors make. An unknown size is NaN.

    If the `subjects` are not all those of the encoding, `ones` counts them in each 0/1 term.
    If a row of the `table` is not one subject, `count` gives the subjects behind some rows.
    `imputed` has the number of blanks that were filled in, by each column's folded name.

    Attributes
    ----------
    levels : dict
        The levels of each such factor, the reference first.
    """

    def __init__(
        self,
        encoding: Encoding,
        subjects: int,
        table: pd.DataFrame | None,
        ones: Mapping[str, int] | None = None,
        count: Callable[[Bools], float] | None = None,
        imputed: Mapping[str, int] | None = None,
    ) -> None:
        self._imputed = imputed or {}
        self._count = count
        self.formula = parse_formula(encoding.formula)
        self._encoding = encoding
        self._table = table
        self._binary = indicator_terms(encoding) & self.formula.factors.keys()
        self._binary |= {factor for factor, binary in encoding.absorbed.items() if binary}
        self.levels = encoding.learned.levels | {factor: ["0", "1"] for factor in self._binary}
        self._parts = self._split_terms()
        self._sizes: dict[Group, float] = {frozenset(): subjects}
        for term, mean in zip(encoding.terms, encoding.centre, strict=True):
            # The term for the time of a first event has no factor.
            if self._parts[term] and self._parts[term].keys() <= self.levels.keys():
                pairs = ((factor, compared[0]) for factor, compared in self._parts[term].items())
                size = round(mean * subjects) if ones is None else ones.get(term, math.nan)
                self._sizes[frozenset(pairs)] = size

    def sizes_behind(self, term: str) -> Iterator[float]:
        """Yield the size of each group that a term compares.

        In an interaction, a factor's own term holds at the reference level of the other factors.
        """
        parts = self._parts[term]
        if not parts:
            yield self.size(frozenset())
            return
        for factors in self.formula.terms:
            if parts.keys() <= set(factors):
                choices = [
                    [(factor, level) for level in parts.get(factor, self.levels[factor][:1])]
                    for factor in factors
                    if factor in self.levels
                ]
                yield from (self.size(frozenset(group)) for group in product(*choices))
        for factor in parts:
            yield from self.sizes_quoted(factor)

    def size(self, group: Group) -> float:
        """Return the number of subjects who are known to be in a group.

        The terms' means count imputed values too. Without the rows, all of those might be in it.
        """
        read = {name for factor, _ in group for name in columns_of(self.formula.factors[factor])}
        filled = sum(self._imputed.get(fold(name), 0) for name in read)
        if filled and self._table is not None:
            return self._in_table(group)
        return self._size(group) - filled

    def _size(self, group: Group) -> float:
        if group not in self._sizes:
            # A subject with several rows can be in several levels, so these leave no remainder.
            self._sizes[group] = math.nan if self._count else self._remainder(group)
        if math.isnan(self._sizes[group]) and self._table is not None:
            self._sizes[group] = self._in_table(group)
        return self._sizes[group]

    def _in_table(self, group: Group) -> float:
        members = [self._values[factor] == level for factor, level in group]
        return self._subjects(np.all(members, axis=0))

    def _subjects(self, rows: Bools) -> float:
        return self._count(rows) if self._count else int(rows.sum())

    def _remainder(self, group: Group) -> float:
        """Count a reference level, which has no term, as what the other levels leave."""
        for factor, level in sorted(group):
            reference, *others = self.levels[factor]
            if level == reference:
                rest = group - {(factor, level)}
                return self._size(rest) - sum(self._size(rest | {(factor, one)}) for one in others)
        return math.nan

    def sizes_quoted(self, factor: str) -> Iterator[float]:
        """Yield the size of each level that a factor such as I(site == "A") spells out."""
        quoted = list(_quoted_labels(self.formula.factors[factor]))
        for name, label in quoted:
            if self._table is not None:
                labels = read_labels(column(self._table, name), Problems(self._table.index))
                yield self._subjects(match_labels(labels, [label]) == 0)
            elif len(quoted) > 1 or factor not in self._binary:
                yield math.nan

    def sizes_like(self, row: pd.DataFrame) -> Iterator[float]:
        """Yield the size of each level, and of each cell of an interaction, that a row is in."""
        level_of = {factor: labels[0] for factor, labels in self._read(row).items()}
        for factors in self.formula.terms:
            group = frozenset(pair for pair in level_of.items() if pair[0] in factors)
            # A 0/1 column may also be given a value between, such as its mean.
            if all(level in self.levels[factor] for factor, level in group):
                yield self.size(group)

    @cached_property
    def _values(self) -> dict[str, pd.Categorical]:
        assert self._table is not None
        return self._read(self._table)

    def _read(self, table: pd.DataFrame) -> dict[str, pd.Categorical]:
        reader = FactorReader(table, Problems(table.index), self._encoding.learned, False)
        return {
            factor: pd.Categorical(
                reader.read(factor, self.formula.factors[factor])
            ).rename_categories(label_text)
            for factor in self.levels
        }

    def _split_terms(self) -> dict[str, dict[str, list[str]]]:
        """Return each term's factors, each with its own level and then the one it is against."""
        pieces: dict[str, tuple[str, list[str]]] = {
            factor: (factor, ["1", "0"] if factor in self._binary else [])
            for factor in self.formula.factors
        }
        for factor, levels in self._encoding.learned.levels.items():
            pieces |= {f"{factor}[{level}]": (factor, [level]) for level in levels}
            pieces |= {f"{factor}[T.{level}]": (factor, [level, levels[0]]) for level in levels}
        # A label may hold a colon itself, so the longest piece goes first. A spline adds a number.
        known = "|".join(map(re.escape, sorted(pieces, key=len, reverse=True)))
        piece = re.compile(rf"({known})(?:\[\d+\])?(?::|$)")
        terms = self._encoding.terms
        onset = terms[-1:] if self._encoding.onset else ()
        return {term: {} for term in onset} | {
            term: dict(pieces[found] for found in piece.findall(term))
            for term in terms
            if term not in onset
        }


def indicator_terms(encoding: Encoding) -> set[str]:
    """Return the terms that hold only zeros and ones, by the variance that goes with their mean."""
    moments = zip(encoding.terms, encoding.centre, encoding.scale, strict=True)
    return {term for term, mean, sd in moments if math.isclose(sd**2, mean * (1 - mean))}


def _quoted_labels(expression: Expression) -> Iterator[tuple[str, str]]:
    match expression:
        case Call("is_label", (Column(name),), {"label": label}):
            yield name, label_text(label)
        case Call(_, arguments):
            for argument in arguments:
                yield from _quoted_labels(argument)
