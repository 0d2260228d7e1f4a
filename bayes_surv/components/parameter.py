"""The record of one parameter, which all that handles parameters reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from bayes_surv.components.component import Component
from bayes_surv.components.prior import REAL, Interval, Prior
from bayes_surv.core.errors import ModelError, did_you_mean


class _InPyMC(Component):
    def __repr__(self) -> str:
        return "an expression in PyMC"


#: Stands for the prior of a parameter that is a user's expression.
IN_PYMC = _InPyMC()


@dataclass(frozen=True)
class Parameter:
    """A parameter of a model.

    Attributes
    ----------
    symbol : str
        Its name in the formulas, such as "beta".
    role : str
        "effect" (a log hazard ratio), "drift" (its change over time), "spread" (how it varies by
        cluster), "hazard" and "shape" (a baseline's), "frailty" (any that is a group's own),
        "shared" (a number that links the endpoints), "dependence" (a slope of tau), "cure" (a
        share), "cure effect" (a log odds ratio), or "auxiliary" for one that only a prior reads.
    endpoint : str or None
        The name of the endpoint that it belongs to.
    domain : tuple of float
    axes : tuple of str
        The names of its dimensions, which the resolved model has labels for.
    prior : Prior, Horseshoe or None
        The user's prior, or else the default if that takes nothing from the data.
    prior_in_words : str
        The default prior, where `prior` is None.
    meaning : str
        What a summary calls it. A parameter without one is not summarised.
    fixed : float or None
        Its value, if the model fixes it.
    neutral : float or None
        The value that a simulation takes if it is given none.
    term_priors : tuple
        Pairs of a term, as the user named it, and its own prior.
    """

    symbol: str
    role: str
    endpoint: str | None = None
    domain: Interval = REAL
    axes: tuple[str, ...] = ()
    prior: Prior | Component | None = None
    prior_in_words: str = ""
    meaning: str = ""
    fixed: float | None = None
    neutral: float | None = None
    term_priors: tuple[tuple[str, Prior | Component], ...] = ()

    @property
    def name(self) -> str:
        """Its name in the posterior."""
        return self.symbol if self.endpoint is None else f"{self.symbol}_{self.endpoint}"

    @property
    def has_terms(self) -> bool:
        """Whether its elements are a formula's terms, which may each have a prior."""
        return self.symbol.startswith("beta") or self.symbol in ("effect_sd", "group_sd")

    def priors_by_position(self, labels: Sequence[str]) -> dict[int, Component]:
        """Return the priors of single terms among the `labels`. A category means all its levels."""
        priors: dict[int, Component] = {}
        # A level's own prior comes after that of its category, and replaces it.
        for term, prior in sorted(self.term_priors, key=lambda pair: len(pair[0])):
            named = re.compile(rf"{re.escape(term)}(\[[^]]*\])?")
            positions = [j for j, label in enumerate(labels) if named.fullmatch(label)]
            if not positions:
                raise ModelError(
                    f"{self.name} has no term {term!r} to give a prior. "
                    f"{did_you_mean(term, labels)}"
                )
            priors |= dict.fromkeys(positions, prior)
        return priors

    def check_priors(self, labels: Sequence[str]) -> None:
        """Raise `ModelError` unless its priors suit the `labels` of its last axis."""
        taken = self.priors_by_position(labels)
        others = [label for j, label in enumerate(labels) if j not in taken]
        lists = self.prior.by_element if isinstance(self.prior, Prior) else {}
        for option, values in lists.items():
            if len(values) != len(others):
                choice = f", or one for each of {others}" if others else ""
                raise ModelError(f"The prior for {self.name} needs a single {option}{choice}.")

    def with_default(self, prior: Prior) -> Self:
        """Return the parameter with `prior`, unless the user has stated one."""
        return replace(self, prior=self.prior or prior)

    def auxiliary(self, prefix: str) -> Self:
        """Return a parameter of the same form on which this one's prior rests."""
        return replace(self, symbol=f"{prefix}_{self.symbol}", role="auxiliary", meaning="")
