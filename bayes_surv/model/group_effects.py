"""Group effects: what a cluster adds to each log hazard, and how to integrate that out.

A cluster has one log frailty w. It adds w to the first hazard, and a power alpha of it, which is
alpha w, to each later one.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayes_surv.components.frailties.frailty import Frailty
from bayes_surv.core.arrays import Array, Floats, Ints, Namespace
from bayes_surv.model.margins import Effects, Values
from bayes_surv.spec.model import Model
from bayes_surv.spec.parameters import powers

# Trapezoid nodes in SDs from the mode. Many events make the integrand Gaussian; few leave it the
# frailty's long left tail, which the sinh reaches.
_NEAR = np.arange(-6, 7) * 0.9
_FAR = np.arange(-40, 27) * 0.35
_GAUSSIAN_SD = 0.12
# The prior's own nodes reach this normal score.
_REACH = 7.0


class Node(NamedTuple):
    """A point of a quadrature rule, whose weight includes the prior."""

    effects: Effects
    log_weight: Array


class Integral(NamedTuple):
    """The log of the integral of a likelihood, and the mean of a value under that likelihood."""

    log_evidence: Floats
    mean: Floats


def integrate(nodes: Iterable[Node], given: Callable[[Effects], tuple[Array, Array]]) -> Integral:
    """Integrate over a cluster's effects. `given` returns a log-likelihood and a value."""
    top, total, mass = -np.inf, 0.0, 0.0
    for effects, log_weight in nodes:
        with np.errstate(all="ignore"):  # far nodes overflow, and get no weight
            log_likelihood, value = given(effects)
            log_mass = np.fmax(log_likelihood + log_weight, -1e300)
            new_top = np.maximum(top, log_mass)
            old, new = np.exp(top - new_top), np.exp(log_mass - new_top)
            total = total * old + np.where(new > 0, new * value, 0)
        mass = mass * old + new
        top = new_top
    return Integral(top + np.log(mass), np.asarray(total / mass))


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """The clusters' effects. Arrays have a last axis for clusters or rows, after any for draws.

    Attributes
    ----------
    loadings : list
        The factor on w in each hazard.
    distribution : Frailty or None
        None for a model without clusters, whose effects are 0.
    values : dict
    """

    loadings: list[Array]
    distribution: Frailty | None
    values: Values
    xp: Namespace = np

    @classmethod
    def of(cls, model: Model, values: Values, xp: Namespace = np) -> Self:
        """Return the effects under some draws."""
        if model.cluster is None:
            return cls([1.0 for _ in model.hazards], None, values, xp)
        loadings = [1.0, *(values[own.name][..., None] for own in powers(model))]
        return cls(loadings, model.frailty, values, xp)

    def at(self, w: Array) -> list[Array]:
        """Return the effects of the log frailty w."""
        return [loading * w for loading in self.loadings]

    def fitted(self, cluster: Ints) -> list[Array]:
        """Return the effects of the fitted clusters at the given positions."""
        if self.distribution is None:
            return self.at(np.zeros(1))
        return self.at(self.xp.log(self.values["frailty"][..., cluster]))

    def draw(self, rng: np.random.Generator, clusters: int) -> dict[str, Floats]:
        """Return the parameters of new clusters, by name."""
        assert self.distribution is not None
        eta = np.maximum(self.values["eta"], 1e-12)
        return {"frailty": np.exp(self.distribution.at_score(rng.normal(size=clusters), eta))}

    def prior_nodes(self, step: float) -> list[Node]:
        """Return a trapezoid rule in the prior's normal score, for a cluster with little data."""
        assert self.distribution is not None
        scores = step * np.arange(-(_REACH // step), _REACH // step + 1)
        points = self.distribution.at_score(scores[:, None, None], self.values["eta"][:, None])
        log_weights = np.log(step / np.sqrt(2 * np.pi)) - scores**2 / 2
        return [
            Node([np.clip(effect, -300, 300) for effect in self.at(w)], log_weight)
            for w, log_weight in zip(points, log_weights, strict=True)
        ]

    def posterior_nodes(
        self, log_likelihood: Callable[[Effects], Floats], clusters: int
    ) -> list[Node]:
        """Return a trapezoid rule around each cluster's mode, which Newton's method finds."""
        distribution = self.distribution
        if distribution is None:
            return [Node(self.at(np.zeros((1, clusters))), 0.0)]
        eta = self.values["eta"][:, None]

        def log_posterior(w: Floats) -> Floats:
            with np.errstate(all="ignore"):
                total = log_likelihood(self.at(w)) + distribution.log_density(w, eta)
            return np.where(np.isnan(total), -np.inf, total)

        prior_precision = np.minimum(distribution.precision(eta), 1e12)
        mode = np.zeros((len(eta), clusters))
        sd = np.minimum(prior_precision**-0.5, 0.1) + mode
        for _ in range(60):
            step = sd / 10
            below, at, above = (log_posterior(mode + k * step) for k in (-1, 0, 1))
            curvature = (2 * at - below - above) / step**2
            sd = np.maximum(curvature, np.maximum(prior_precision / 4, 0.44)) ** -0.5
            move = np.clip((above - below) / (2 * step) * sd**2, -0.5, 0.5)
            mode = mode + move
            if (abs(move) < 0.3 * sd).all():
                break

        if (sd < _GAUSSIAN_SD).all() and (prior_precision * sd**2 < 0.5).all():
            offsets, widths = _NEAR, np.gradient(_NEAR)
        else:
            offsets, widths = 3 * np.sinh(_FAR / 3), np.gradient(_FAR) * np.cosh(_FAR / 3)
        points = (mode + sd * offset for offset in offsets)
        with np.errstate(over="ignore"):
            return [
                Node(self.at(w), np.log(width * sd) + distribution.log_density(w, eta))
                for w, width in zip(points, widths, strict=True)
            ]
