"""The record of one parameter, which all that handles parameters reads."""

from dataclasses import dataclass, replace
from typing import Self

from bayes_surv.components.component import Component
from bayes_surv.components.prior import REAL, Interval, Prior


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

    def with_default(self, prior: Prior) -> Self:
        """Return the parameter with `prior`, unless the user has stated one."""
        return replace(self, prior=self.prior or prior)

    def auxiliary(self, prefix: str) -> Self:
        """Return a parameter of the same form on which this one's prior rests."""
        return replace(self, symbol=f"{prefix}_{self.symbol}", role="auxiliary", meaning="")
