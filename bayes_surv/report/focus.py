"""Which effect and which endpoint the page is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from bayes_surv.core.columns import fold
from bayes_surv.core.errors import ModelError, did_you_mean
from bayes_surv.spec.endpoint import Endpoint
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.model import Model
from bayes_surv.spec.questions import Reporting


@dataclass(frozen=True)
class Focus:
    """The `covariate` of interest, if there is any, and the position of the main `endpoint`.

    Unless the analyst `named` it, it is the first covariate in that endpoint's formula.
    """

    covariate: str | None
    endpoint: int
    named: bool

    @classmethod
    def of(cls, model: Model, asked: Reporting) -> Self:
        """Return the focus, or raise `ModelError` if the model lacks what was `asked` for."""
        names = model.names
        k = len(names) - 1
        if asked.endpoint is not None:
            k = _position("endpoint", asked.endpoint, names)
        if asked.effect is None:
            return cls(next(iter(_columns([model.endpoints[k]])), None), k, False)
        columns = covariates(model)
        return cls(columns[_position("effect", asked.effect, columns)], k, True)


def covariates(model: Model) -> list[str]:
    """Return the columns on which a hazard or a cure depends, less the first event's time."""
    times = {endpoint.time for endpoint in model.endpoints}
    strata = [name for one in model.endpoints for name in one.strata_columns]
    names = dict.fromkeys([*_columns(model.hazards), *(s for s in strata if s != model.cluster)])
    return [name for name in names if name not in times]


def _columns(endpoints: Sequence[Endpoint]) -> list[str]:
    formulas = (text for one in endpoints for text in (one.formula, one.cure) if text)
    return [name for text in formulas for name in parse_formula(text).columns]


def _position(option: str, name: str, choices: list[str]) -> int:
    for wanted, among in ((name, choices), (fold(name), list(map(fold, choices)))):
        if wanted in among:
            return among.index(wanted)
    hint = did_you_mean(name, choices) if choices else "It has no covariates."
    raise ModelError(f"`{option}` is {name!r}, which the model does not have. {hint}")
