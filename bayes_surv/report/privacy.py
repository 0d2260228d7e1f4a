"""The page's one rule: a group of under 5 subjects is not named, and has no result of its own.

A group whose size cannot be told, as in some fits that were saved without data, counts as small.
"""

import re
from collections.abc import Iterable

import pandas as pd

from bayes_surv.core.columns import fold
from bayes_surv.core.labels import label_text, match_labels
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.data.design import Encoding
from bayes_surv.inference.draws import by_element
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.report.levels import Levels, plain_column
from bayes_surv.spec.expression import columns_of

SMALL_GROUP = f"a group of under {SMALLEST_GROUP} subjects"


class Privacy:
    """What the page may show of one fit.

    Attributes
    ----------
    clusters : set of str
        The clusters that it may name.
    strata : list of list of str
        The strata that it may show, per endpoint.
    hidden_terms : dict
        The terms that it may not show, by their owner: an endpoint's name, or "dependence".
    hidden_parameters : set of str
        The parameters that belong to a small group, by their full names.
    """

    def __init__(self, fitted: FittedModel) -> None:
        resolved = fitted.resolved
        self.clusters = set(resolved.clusters).intersection(fitted.audit.pooled()["cluster"])
        self.strata = [_large_strata(fitted, k) for k in range(len(resolved.strata))]
        self.hidden_terms: dict[str, set[str]] = {}
        self._large_values: dict[str, list[str]] = {}
        self._substitutes: dict[str, str] = {}

        hidden = {"cluster": set(resolved.clusters) - self.clusters}
        for k, endpoint in enumerate(fitted.model.endpoints):
            self.hidden_terms[endpoint.name] = self._read(resolved.encodings[k], fitted)
            hidden[f"stratum_{endpoint.name}"] = set(resolved.strata[k]) - set(self.strata[k])
            if endpoint.strata:
                self._large_values[fold(endpoint.strata)] = self.strata[k]
        if isinstance(resolved.dependence, Encoding):
            self.hidden_terms["dependence"] = self._read(resolved.dependence, fitted)
        else:
            of_hazards = set().union(*self.hidden_terms.values())
            self.hidden_terms["dependence"] = of_hazards.intersection(resolved.dependence.terms)
        hidden |= {f"term_{owner}": terms for owner, terms in self.hidden_terms.items()}

        self.hidden_parameters: set[str] = set()
        posterior = fitted.posterior
        for axis in hidden.keys() & posterior.dims:
            small = posterior.isel({axis: posterior[axis].isin(list(hidden[axis])).to_numpy()})
            what = "the frailty of a small cluster"
            if axis != "cluster":
                what = "a parameter of a small group"
            names = by_element(small[[name for name in small if axis in small[name].dims]])
            self.hidden_parameters.update(names)
            self._substitutes |= dict.fromkeys(names, what)

        # Any axis of a user's may run over subjects.
        for name in fitted.additions.variables if fitted.additions else ():
            if name in posterior and posterior[name].ndim > 2:
                names = by_element(posterior[[name]])
                self._substitutes |= dict.fromkeys(names, f"an element of {name}")

    def conceal(self, text: str) -> str:
        """Return one of the library's messages, or a term, without the labels of small groups."""
        if "[" in text or "(" in text:
            found = [label for label in self._substitutes if label in text]
            for label in sorted(found, key=lambda label: (-len(label), label)):
                text = text.replace(label, self._substitutes[label])
        return text

    def finding(self, message: str) -> str:
        """Return a check's message, unless that describes a small group's hazard ratio."""
        terms = set().union(*self.hidden_terms.values())
        if any(f"hazard ratio of {term} for " in message for term in terms):
            return f"A hazard ratio of {SMALL_GROUP} does not fit. fit.check() says which."
        return message

    def may_name(self, column: str, values: Iterable[object]) -> bool:
        """Return whether none of a covariate's `values` is a small group."""
        large = self._large_values.get(fold(column))
        labels = pd.Categorical([label_text(value) for value in values])
        return large is None or bool((match_labels(labels, large) >= 0).all())

    def _read(self, encoding: Encoding, fitted: FittedModel) -> set[str]:
        """Note a formula's small levels, and return the terms that rest on a small group."""
        table = None if fitted.rows is None else fitted.rows.table
        found = Levels(encoding, fitted.audit.counts["subjects"], table)
        for factor, levels in found.levels.items():
            large = [own for own in levels if _large(found.size(frozenset({(factor, own)})))]
            if large == levels:
                continue
            expression = found.formula.factors[factor]
            name = plain_column(expression)
            if name is None:  # Which values make the small group is not known.
                self._large_values |= {fold(own): [] for own in columns_of(expression)}
            else:
                self._large_values.setdefault(fold(name), large)
                if factor != name:  # Its options may list the levels.
                    self._substitutes[factor] = f"C({name})"
        return {term for term in encoding.terms if not all(map(_large, found.sizes_behind(term)))}


def without_details(message: str) -> str:
    """Return a message about any model's draws or refits without the units that it names."""
    message = re.sub(
        r"(?s)refit without (subject|cluster) .*? (did not converge|failed):.*",
        r"refit without one \1 \2.",
        message,
    )
    return re.sub(r"(?s)(NOT CONVERGED, do not rely on these results):.*", r"\1.", message)


def _large(size: float) -> bool:
    return size >= SMALLEST_GROUP


def _large_strata(fitted: FittedModel, k: int) -> list[str]:
    strata = fitted.resolved.strata[k]
    if fitted.rows is not None:
        sizes = pd.Series(fitted.rows.subjects.covariates.stratum[k]).value_counts()
        return [label for index, label in enumerate(strata) if _large(sizes[index])]
    stored = fitted.audit.counts.get("large_strata")
    return [strata[index] for index in stored[k]] if strata and stored else []
