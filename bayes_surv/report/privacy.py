"""The page's one rule: a group of under 5 subjects is not named, and has no result of its own.

A group whose size cannot be told, as in some fits that were saved without data, counts as small.
A subject whose value was imputed does not count towards a group's size.
"""

from collections.abc import Iterable
from functools import cached_property, partial
from itertools import combinations, compress
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools
from bayes_surv.core.columns import as_list, find_columns, fold
from bayes_surv.core.events import event_codes
from bayes_surv.core.labels import label_text, match_labels
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.core.note import Note
from bayes_surv.core.problems import Problems
from bayes_surv.core.strata import levels_in
from bayes_surv.data.blanks import incomplete
from bayes_surv.data.covariates import stratum_of_rows
from bayes_surv.data.design import Encoding
from bayes_surv.data.new_rows import owners
from bayes_surv.inference.draws import by_element
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.sharing import after_first, common_event_codes, large_groups
from bayes_surv.report.levels import Levels
from bayes_surv.report.ratios import ratio_rows
from bayes_surv.spec.expression import Expression, columns_of, plain_column

SMALL_GROUP: str = f"a group of under {SMALLEST_GROUP} subjects"
# Up to so many counted subjects, an encoding is learned from every one.
_MOST_IN_MEANS = 10_000


class Privacy:
    """What the page may show of one fit.

    Attributes
    ----------
    clusters : set of str
        The clusters that it may name.
    strata : list of list of str
        The strata that it may show, per hazard.
    hidden_terms : dict
        The terms that it may not show, by their owner: a hazard's name, "cure_" and that, or
        "dependence".
    hidden_baselines : set of str
        The label of the hazard after a first event, if only a small group had one.
    hidden_parameters : set of str
        The parameters that belong to a small group, by their full names, with their rows of the
        summary.
    ratio_rows : DataFrame
        What each hazard ratio of the summary rests on.
    """

    def __init__(self, fitted: FittedModel) -> None:
        resolved = fitted.resolved
        self.clusters = set(resolved.clusters).intersection(fitted.audit.pooled()["cluster"])
        self.strata = [_large_strata(fitted, k) for k in range(len(resolved.strata))]
        self.hidden_terms: dict[str, set[str]] = {}
        self.hidden_baselines: set[str] = set()
        self._large_values: dict[str, list[str]] = {}
        self._substitutes: dict[str, str] = {}
        self._factors: dict[str, str] = {}
        self._levels: list[Levels] = []
        self._fitted = fitted

        hidden = {"cluster": set(resolved.clusters) - self.clusters}
        for k, endpoint in enumerate(fitted.model.hazards):
            self.hidden_terms[endpoint.name] = self._read(resolved.encodings[k], fitted)
            for name, levels in levels_in(endpoint.strata_columns, self.strata[k]).items():
                self._large_values.setdefault(fold(name), list(dict.fromkeys(levels)))
            if k == 2:
                self._narrow_to_first_events(fitted)
            hidden[f"stratum_{endpoint.name}"] = set(resolved.strata[k]) - set(self.strata[k])
        if isinstance(resolved.dependence, Encoding):
            self.hidden_terms["dependence"] = self._read(resolved.dependence, fitted)
        else:
            of_hazards = set().union(*self.hidden_terms.values())
            self.hidden_terms["dependence"] = of_hazards.intersection(resolved.dependence.terms)
        for k, encoding in resolved.cures.items():
            owner = f"cure_{fitted.model.hazards[k].name}"
            self.hidden_terms[owner] = self._read(encoding, fitted)
        for owner, terms in self.hidden_terms.items():
            hidden |= {
                f"{axis}_{owner}": terms for axis in ("term", "other_term", "varying", "effect")
            }
        for axis, large in large_groups(fitted).items():
            hidden[axis] = set(compress(resolved.labels[axis], ~large))
        effects = {
            f"{owner}: {term}" for owner, terms in self.hidden_terms.items() for term in terms
        }
        pairs = zip(
            resolved.labels["pair"], combinations(resolved.labels["effect"], 2), strict=True
        )
        hidden["effect"] = effects
        hidden["pair"] = {label for label, pair in pairs if effects.intersection(pair)}

        self.ratio_rows = ratio_rows(fitted)
        rows: Iterable[Any] = self.ratio_rows.itertuples()
        self.hidden_parameters = {
            str(row.Index)
            for row in rows
            if row.column in self.hidden_terms[fitted.model.hazards[row.outcome.k].name]
        }
        self._substitutes |= dict.fromkeys(self.hidden_parameters, "a parameter of a small group")
        posterior = fitted.posterior
        for axis in hidden.keys() & posterior.dims:
            small = posterior.isel({axis: posterior[axis].isin(list(hidden[axis])).to_numpy()})
            names = by_element(small[[name for name in small if axis in small[name].dims]])
            self.hidden_parameters.update(names)
            self._substitutes |= {
                name: "the frailty of a small cluster"
                if name.startswith("frailty[")
                else "a parameter of a small group"
                for name in names
            }

        # Any axis of a user's may run over subjects.
        for name in fitted.additions.variables if fitted.additions else ():
            if name in posterior and posterior[name].ndim > 2:
                names = by_element(posterior[[name]])
                self._substitutes |= dict.fromkeys(names, f"an element of {name}")

    def conceal(self, text: str) -> str:
        """Return a text without the names of the parameters and terms of small groups."""
        # There may be thousands of parameters, and each of their names has a bracket.
        for substitutes in (self._substitutes if "[" in text else {}, self._factors):
            found = [label for label in substitutes if label in text]
            for label in sorted(found, key=lambda label: (-len(label), label)):
                text = text.replace(label, substitutes[label])
        return text

    def may_quote(self, note: Note) -> bool:
        """Return whether none of the groups and terms that a note names is small."""
        model = self._fitted.model
        hidden = {
            (label, term)
            for hazard, label in zip(model.hazards, model.hazard_labels, strict=True)
            for term in self.hidden_terms[hazard.name]
        }
        large = all(self.may_name(name, [value]) for name, value in note.groups)
        return large and hidden.isdisjoint(note.terms)

    def shown(self, note: Note) -> Note:
        """Return a note, or what stands in for it if it names what may be a small group."""
        is_safe = self.may_quote(note) if note.groups or note.terms else not note.unnamed
        return note if is_safe else Note(note.unnamed)

    @cached_property
    def may_show_code(self) -> bool:
        """Whether the model's code spells out no small group: as a level, or as an event's code."""
        listed = (
            (event_codes(pd.Series(as_list(codes), dtype=object)), common)
            for endpoint, common in zip(
                self._fitted.model.endpoints, common_event_codes(self._fitted), strict=False
            )
            for codes in (endpoint.event_value, endpoint.censored_value)
            if codes is not None
        )
        return not self._factors and all(set(codes) <= set(common) for codes, common in listed)

    def may_name(self, column: str, values: Iterable[object]) -> bool:
        """Return whether none of a covariate's `values` is a small group."""
        large = self._large_values.get(fold(column))
        labels = pd.Categorical([label_text(value) for value in values])
        return large is None or bool((match_labels(labels, large) >= 0).all())

    def may_describe(self, profiles: pd.DataFrame) -> bool:
        """Return whether some profiles name no small level, stratum, cluster or group."""
        cluster = self._fitted.model.cluster
        small = sorted(set(self._fitted.resolved.clusters) - self.clusters)
        for name, values in profiles.items():
            labels = pd.Categorical([label_text(value) for value in values.dropna()])
            if not self.may_name(str(name), labels):
                return False
            if small and fold(name) == fold(cluster) and (match_labels(labels, small) >= 0).any():
                return False
        for hazard, large in zip(self._fitted.model.hazards, self.strata, strict=True):
            names = hazard.strata_columns
            if names[1:] and all(find_columns(profiles, name) for name in names):
                strata = stratum_of_rows(profiles, names, Problems(profiles.index)).dropna()
                if (match_labels(pd.Categorical(strata), large) < 0).any():
                    return False
        marks = large_groups(self._fitted)
        for _, term, effects in self._fitted.resolved.group_terms:
            codes = term.read(profiles, Problems(profiles.index), new_groups=True)
            if not marks[effects.axes[0]][codes[codes >= 0]].all():
                return False
        return True

    def may_show(self, profile: pd.DataFrame) -> bool:
        """Return whether one whole profile lies in no small group, nor in a small cell."""
        sizes = (size for found in self._levels for size in found.sizes_like(profile))
        return self.may_describe(profile) and all(map(_large, sizes))

    def _narrow_to_first_events(self, fitted: FittedModel) -> None:
        """Hide what rests on a small group of those who are at risk after the first event."""
        counts = after_first(fitted)
        encoding = fitted.resolved.encodings[2]
        table = None if fitted.rows is None else fitted.rows.table[fitted.rows.subjects.event[0]]
        found = Levels(
            encoding, counts["subjects"], table, counts["terms"], imputed=_imputed(fitted)
        )
        self.hidden_terms[fitted.model.hazards[2].name] |= _on_small_groups(encoding, found)
        if not _large(counts["subjects"]):
            self.hidden_baselines.add(fitted.model.hazard_labels[2])

    def _read(self, encoding: Encoding, fitted: FittedModel) -> set[str]:
        """Note a formula's small levels, and return the terms that rest on a small group."""
        found = _levels(encoding, fitted)
        self._levels.append(found)
        for factor, levels in found.levels.items():
            large = [level for level in levels if _large(found.size(frozenset({(factor, level)})))]
            if large == levels:
                continue
            expression = found.formula.factors[factor]
            name = plain_column(expression)
            if name is None:  # Which values make the small group is not known.
                self._large_values |= {fold(read): [] for read in columns_of(expression)}
                self._factors[factor] = _unspelt(expression)
            else:
                self._large_values.setdefault(fold(name), large)
                if factor != name:  # Its options may list the levels.
                    self._factors[factor] = f"C({name})"
        for factor, expression in found.formula.factors.items():
            if not all(map(_large, found.sizes_quoted(factor))):
                self._factors.setdefault(factor, _unspelt(expression))
        return _on_small_groups(encoding, found)


def _levels(encoding: Encoding, fitted: FittedModel) -> Levels:
    """Return a formula's groups, counted in subjects however the rows make these up."""
    model = fitted.model
    subjects = fitted.audit.counts["subjects"]
    table = None if fitted.rows is None else fitted.rows.given
    levels = partial(Levels, encoding, subjects, table, imputed=_imputed(fitted))
    if model.subject is None and model.weights is None:
        return levels()
    if fitted.rows is None:
        # The terms' means are over rows, or over a sample of very many counted subjects.
        exact = model.subject is None and subjects <= _MOST_IN_MEANS
        return levels(None if exact else {})
    owner, counts = owners(fitted.resolved, fitted.rows.given), fitted.rows.fitted.count

    def count(rows: Bools) -> float:
        return float(counts[np.unique(owner[rows])].sum())

    return levels({}, count)


def _imputed(fitted: FittedModel) -> dict[str, int]:
    """Return the number of blanks that were filled in, by each column's folded name."""
    blanks = fitted.audit.blanks if fitted.model.missing == "impute" else {}
    return {fold(name): count for name, count in blanks.items()}


def _on_small_groups(encoding: Encoding, found: Levels) -> set[str]:
    return {term for term in encoding.terms if not all(map(_large, found.sizes_behind(term)))}


def _unspelt(factor: Expression) -> str:
    return f"a term of {' and '.join(dict.fromkeys(columns_of(factor)))}"


def _large(size: float) -> bool:
    return size >= SMALLEST_GROUP


def _large_strata(fitted: FittedModel, k: int) -> list[str]:
    """Return hazard k's large strata. Only those who had the first event tell of the third."""
    strata, covariates = fitted.resolved.strata[k], fitted.resolved.covariate_model
    filled = _imputed(fitted).keys() & map(fold, fitted.model.hazards[k].strata_columns)
    if fitted.rows is None:
        stored = fitted.audit.counts.get("large_strata")
        if filled or not (strata and stored):  # The stored sizes count imputed values too.
            return []
        return [strata[i] for i in (after_first(fitted)["large_strata"] if k == 2 else stored[k])]
    subjects = fitted.rows.subjects
    counted = subjects.event[0] | (k < 2)
    if filled and covariates:
        counted &= ~incomplete(covariates, fitted.rows.table)
    sizes = np.bincount(subjects.covariates.stratum[k], counted)
    return list(compress(strata, sizes >= SMALLEST_GROUP))
