"""Drawing all parameters from their priors."""

from dataclasses import dataclass, field

import numpy as np

from bayes_surv.components.prior import REAL, Interval, Prior
from bayes_surv.components.scope import Axes, Law
from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.data.frozen import Frozen
from bayes_surv.model.guide import Guide
from bayes_surv.model.parameters import declare, resolve_prior
from bayes_surv.spec.model import Model


@dataclass
class _PriorSampler:
    model: Model
    rng: np.random.Generator
    xp: Namespace = np
    values: dict[str, Floats] = field(default_factory=dict)

    def constant(self, name: str, value: Floats | float) -> Array:
        return np.asarray(value, float)

    def draw(
        self,
        name: str,
        default: Prior,
        axes: Axes,
        domain: Interval = REAL,
        unit: Floats | float = 1.0,
    ) -> Array:
        prior, bounds = resolve_prior(self.model, name, default, axes, domain)
        return self.derive(
            name, prior.sample(self.rng, tuple(map(len, axes.values())), bounds), axes
        )

    def block(self, name: str, law: Law, axes: Axes, *inputs: Array) -> Array:
        return self.derive(name, law.random(self.rng, *inputs), axes)

    def derive(self, name: str, value: Array, axes: Axes) -> Array:
        self.values[name] = np.asarray(value)
        return self.values[name]


def draw_prior(frozen: Frozen, guide: Guide, rng: np.random.Generator) -> dict[str, Floats]:
    """Return one draw of every parameter, the fixed ones included."""
    scope = _PriorSampler(frozen.model, rng)
    with np.errstate(over="ignore"):
        fixed = declare(scope, frozen, guide)
    return scope.values | fixed
