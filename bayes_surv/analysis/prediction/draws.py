"""The posterior draws that a prediction uses."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import xarray as xr

from bayes_surv.core.arrays import Array, Floats, Ints
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.model.group_effects import hermite_scores, trapezoid_scores
from bayes_surv.model.margins import Values
from bayes_surv.spec.model import Model

#: Ever finer rules for the frailty's normal score. Gauss-Hermite nodes are fewest where the
#: integrand is gentle, and a trapezoid rule copes with a history that leaves it steep.
FRAILTY_RULES = (
    *map(hermite_scores, (4, 6, 8, 11, 15, 19)),
    *map(trapezoid_scores, (0.5, 0.35, 0.25, 0.18, 0.125, 0.09, 0.06, 0.04)),
)
#: The same for a Normal effect. Several may be unknown at once, so these start with fewer nodes.
NORMAL_RULES = (hermite_scores(2), hermite_scores(3), *FRAILTY_RULES)


@dataclass(frozen=True, eq=False)
class Draws:
    """A model and its `values`, whose first axis holds the draws at `positions` in the posterior.

    `labels` are the coordinates of a result's draws.
    """

    resolved: ResolvedModel
    values: Values
    positions: Ints
    labels: xr.Coordinates
    _frailties: dict[int, Floats] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        """The model."""
        return self.resolved.model

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, which: Ints | slice) -> Self:
        """Return some of the draws, adjacent in memory. They keep the `labels` of all."""
        return replace(
            self,
            values={name: np.asfortranarray(v[which]) for name, v in self.values.items()},
            positions=self.positions[which],
            _frailties={rule: nodes[which] for rule, nodes in self._frailties.copy().items()},
        )

    def assign(self, **values: Array) -> Self:
        """Return the draws with further values, or other ones."""
        return replace(self, values={**self.values, **values})

    def frailties(self, rule: int) -> Floats:
        """Return the (draws, nodes) log frailties of one of `FRAILTY_RULES`. They are dear."""
        if rule not in self._frailties:
            scores = FRAILTY_RULES[rule][0]
            nodes = np.zeros((1, len(scores)))
            if self.model.frail:
                nodes = self.model.frailty.at_score(scores, self.values["eta"][:, None])
            if "frailty" in self.resolved.in_pymc:  # A user's frailties may have any mean.
                nodes = nodes + np.log(self.values["frailty"].mean(axis=1, keepdims=True))
            self._frailties[rule] = np.clip(nodes, -300, 300) + np.zeros((len(self), 1))
        return self._frailties[rule]
