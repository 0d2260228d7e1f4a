"""Drawing all parameters from their priors."""

import numpy as np

from bayes_surv.components.builder import Builder, HierarchicalPrior, Labels
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import Prior
from bayes_surv.core.arrays import Floats
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.model.cluster_priors import declare_spreads
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.model.priors import declare


class _PriorSampler(Builder):
    def __init__(
        self, labels: Labels, rng: np.random.Generator, draws: tuple[int, ...] = ()
    ) -> None:
        super().__init__(labels)
        self.draws = draws
        self.rng = rng

    def _independent(self, parameter: Parameter, prior: Prior, unit: Floats | float) -> Floats:
        return np.asarray(
            prior.sample(self.rng, (*self.draws, *self.shape(parameter)), parameter.domain)
        )

    def _hierarchical(
        self, parameter: Parameter, prior: HierarchicalPrior, *inputs: Floats
    ) -> Floats:
        return np.asarray(prior.random(self.rng, *inputs))


def draw_prior(resolved: ResolvedModel, rng: np.random.Generator) -> dict[str, Floats]:
    """Return one draw of every parameter, the fixed ones included."""
    with np.errstate(over="ignore"):
        return declare(_PriorSampler(resolved.labels, rng), resolved, EventCounts.none(resolved))


def draw_effect_spread(
    resolved: ResolvedModel, rng: np.random.Generator, draws: int
) -> dict[str, Floats]:
    """Return draws of the SDs and correlations of the effects that vary by cluster."""
    sampler = _PriorSampler(resolved.labels, rng, (draws,))
    declare_spreads(sampler, resolved)
    return sampler.values
