"""How parameters are declared once, for PyMC, the sampler and draws from the prior."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from bayes_surv.components.parameter import IN_PYMC, Parameter
from bayes_surv.components.prior import Prior
from bayes_surv.components.scaled_normal import ScaledNormal
from bayes_surv.core.arrays import Array, Floats, Ints, Namespace

# The labels along each named axis.
type Labels = Mapping[str, Sequence[str]]


class HierarchicalPrior(Protocol):
    """A prior that depends on other parameters, with coordinates that make the posterior round.

    Each prior names those `inputs`. With NumPy, all may have one leading axis of draws.
    """

    def log_prior(self, xp: Namespace, value: Array, *inputs: Any, **named: Any) -> Array:
        """Return the joint log density of `value`."""

    def random(self, rng: np.random.Generator, *inputs: Any, **named: Any) -> Floats:
        """Return one draw."""

    def constrain(self, xp: Namespace, z: Array, *inputs: Any, **named: Any) -> tuple[Array, Array]:
        """Return the value at the coordinates `z`, and the log Jacobian of that map."""

    def unconstrain(self, xp: Namespace, value: Array, *inputs: Any, **named: Any) -> Array:
        """Return the coordinates of `value`."""


class Builder(ABC):
    """Receives declarations of parameters, and answers each with a symbol or a number.

    Attributes
    ----------
    values : dict
        The answers so far, by name.
    declared : dict
        Their records. That of an independent parameter has its prior, and the range that it leaves.
    """

    def __init__(self, labels: Labels, xp: Namespace = np) -> None:
        self.labels = dict(labels)
        self.xp = xp
        self.values: dict[str, Array] = {}
        self.declared: dict[str, Parameter] = {}

    def shape(self, parameter: Parameter) -> tuple[int, ...]:
        """Return the shape of one draw."""
        return tuple(len(self.labels[axis]) for axis in parameter.axes)

    def independent(self, parameter: Parameter, unit: Floats | float = 1.0) -> Array:
        """Declare a parameter whose elements each have its prior, and the natural size `unit`."""
        prior = parameter.prior
        if prior is IN_PYMC:
            return self._keep(parameter, self._expression(parameter))
        assert isinstance(prior, Prior)
        parameter = replace(parameter, domain=prior.support(parameter.domain))
        return self._keep(parameter, self._independent(parameter, prior, unit))

    def hierarchical(self, parameter: Parameter, prior: HierarchicalPrior, *inputs: Array) -> Array:
        """Declare a parameter whose prior depends on the `inputs`."""
        if parameter.prior is IN_PYMC:
            return self.independent(parameter)
        value = self._hierarchical(parameter, prior, *inputs)
        return self._keep(replace(parameter, prior=None), value)

    def by_term(
        self,
        parameter: Parameter,
        unit: Floats | float,
        declare: Callable[[Parameter, Ints], Array],
    ) -> Array:
        """Declare a vector, some of whose terms may have priors of their own.

        `declare` takes the record and the positions of all the other terms.
        """
        (axis,) = parameter.axes
        labels = self.labels[axis]
        priors = parameter.priors_by_position(labels)
        others = np.setdiff1d(np.arange(len(labels)), list(priors))
        if not priors:
            return declare(parameter, others)
        parts = []
        for j, prior in priors.items():
            term = replace(parameter.auxiliary(f"term{j + 1}"), axes=(), prior=prior)
            size = np.broadcast_to(unit, len(labels))[j]
            parts.append(self.independent(term, size)[..., None])
        if len(others):
            shorter = f"other_{axis}"
            self.labels[shorter] = [labels[j] for j in others.tolist()]
            parts.append(declare(replace(parameter.auxiliary("other"), axes=(shorter,)), others))
        order = np.argsort([*priors, *others])
        return self.derived(parameter, self.xp.concatenate(parts, axis=-1)[..., order])

    def rescaled(self, parameter: Parameter, information: Array, estimate: Array = None) -> Array:
        """Declare a Normal parameter of which the data tell more or less, as other parameters vary.

        It is sampled in units of its approximate posterior, given that `information` and any rough
        `estimate`.
        """
        prior = parameter.prior
        assert isinstance(prior, Prior) and prior.family == "Normal"
        mean, sd = (
            np.broadcast_to(prior.parameters[option], self.shape(parameter))
            for option in ("mu", "sigma")
        )
        normal = ScaledNormal(mean, len(parameter.axes), estimate)
        return self._keep(parameter, self._hierarchical(parameter, normal, sd**-2.0, information))

    def derived(self, parameter: Parameter, value: Array) -> Array:
        """Declare a function of other parameters that the posterior should hold."""
        return self._keep(replace(parameter, prior=None), self._derived(parameter, value))

    def _keep(self, parameter: Parameter, value: Array) -> Array:
        self.declared[parameter.name] = parameter
        self.values[parameter.name] = value
        return value

    @abstractmethod
    def _independent(self, parameter: Parameter, prior: Prior, unit: Floats | float) -> Array: ...

    @abstractmethod
    def _hierarchical(
        self, parameter: Parameter, prior: HierarchicalPrior, *inputs: Array
    ) -> Array: ...

    def _expression(self, parameter: Parameter) -> Array:
        """Return a user's expression. Without PyMC, a harmless value stands in for it."""
        return np.full(self.shape(parameter), 0.5)

    def _derived(self, parameter: Parameter, value: Array) -> Array:
        return value
