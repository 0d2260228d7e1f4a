"""The model as a plain `pm.Model`, with real random variables and an observed outcome."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph import Apply, Op

from bayes_surv.components.baselines.baseline import Baseline
from bayes_surv.components.prior import REAL, Interval, Prior
from bayes_surv.components.scope import Axes, Law
from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.data.frozen import Frozen
from bayes_surv.data.subjects import Subjects
from bayes_surv.model import likelihood
from bayes_surv.model.censoring import Censoring
from bayes_surv.model.guide import Guide
from bayes_surv.model.outcome import OUTCOME, outcome_array, outcome_fields
from bayes_surv.model.parameters import declare, resolve_prior
from bayes_surv.model.simulator import draw_times, observe
from bayes_surv.spec.model import Model

# Gives the coordinates, by parameter, at which a sampler should start instead of at zero.
type Start = Callable[[], Mapping[str, Floats]]


def pymc_model(frozen: Frozen, subjects: Subjects, start: Start) -> pm.Model:
    """Return the PyMC model of `subjects`. `start` is not called until a sampler needs it."""
    labels = {"subject": np.arange(len(subjects)), "field": outcome_fields(frozen.model)}
    with pm.Model(coords=labels) as built:
        scope = _Variables(frozen.model, start)
        fixed = declare(scope, frozen, Guide.of(frozen, subjects))
        _observe(frozen, subjects, likelihood.needed(frozen.model, scope.values | fixed))
    return built


@dataclass
class _Variables:
    """The scope that makes PyMC variables."""

    model: Model
    start: Start
    xp: Namespace = pt
    values: dict[str, Array] = field(default_factory=dict)

    def constant(self, name: str, value: Floats | float) -> Array:
        return pt.constant(np.asarray(value, float))

    def draw(
        self,
        name: str,
        default: Prior,
        axes: Axes,
        domain: Interval = REAL,
        unit: Floats | float = 1.0,
    ) -> Array:
        prior, (low, high) = resolve_prior(self.model, name, default, axes, domain)
        family, dims = getattr(pm, prior.family), _dims(axes)
        if (low, high) == prior.support():
            # Samplers start about 1 from the centre, which for a coefficient of age is absurd.
            scaled = {"default_transform": _Scaled(unit)} if (low, high) == REAL else {}
            variable = family(name, **prior.parameters, dims=dims, **scaled)
        else:
            bounds = {k: v for k, v in (("lower", low), ("upper", high)) if np.isfinite(v)}
            variable = pm.Truncated(name, family.dist(**prior.parameters), **bounds, dims=dims)
        self.values[name] = variable
        return variable

    def block(self, name: str, law: Law, axes: Axes, *inputs: Array) -> Array:
        shape = tuple(len(labels) for labels in axes.values())

        # An `initval` would do the same, but PyMC's model transformations refuse a model with one.
        def support_point(rv: Array, size: Array, *given: Array) -> Array:
            z = self.start().get(name, np.zeros(shape))
            return law.constrain(pt, pt.constant(z.reshape(shape)), *given)[0]

        self.values[name] = pm.CustomDist(
            name,
            *inputs,
            logp=lambda value, *given: law.log_prior(pt, value, *given),
            random=lambda *given, rng, size: law.random(rng, *given),
            support_point=support_point,
            signature=_signature(inputs, shape),
            default_transform=_LawTransform(law, len(shape), len(inputs)),
            dims=_dims(axes),
        )
        return self.values[name]

    def derive(self, name: str, value: Array, axes: Axes) -> Array:
        self.values[name] = pm.Deterministic(name, value, dims=_dims(axes))
        return self.values[name]


class _Scaled(Transform):
    """A parameter in units of its natural size."""

    name = "scaled"

    def __init__(self, unit: Floats | float) -> None:
        self.unit = np.asarray(unit, float)

    def forward(self, value: Array, *inputs: Array) -> Array:
        return value / self.unit

    def backward(self, value: Array, *inputs: Array) -> Array:
        return value * self.unit

    def log_jac_det(self, value: Array, *inputs: Array) -> Array:
        return pt.zeros_like(value) + np.log(self.unit)


class _LawTransform(Transform):
    """A law's coordinates. PyMC passes the variable's inputs, of which the law's come last."""

    name = "standardised"

    def __init__(self, law: Law, ndim: int, count: int) -> None:
        self.law, self.ndim_supp, self.count = law, ndim, count

    def forward(self, value: Array, *inputs: Array) -> Array:
        return self.law.unconstrain(pt, value, *inputs[-self.count :])

    def backward(self, value: Array, *inputs: Array) -> Array:
        return self.law.constrain(pt, value, *inputs[-self.count :])[0]

    def log_jac_det(self, value: Array, *inputs: Array) -> Array:
        return self.law.constrain(pt, value, *inputs[-self.count :])[1]


class _BasisOp(Op):
    """A baseline's basis as a function of symbolic times. For observed times it folds away."""

    def __init__(self, baseline: Baseline, stratum: Any) -> None:
        self.baseline, self.stratum = baseline, stratum
        self.example = baseline.basis(np.ones(len(stratum)), stratum)

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.tensor(dtype=a.dtype.name, shape=a.shape) for a in self.example.values()]
        return Apply(self, [pt.as_tensor(inputs[0])], outputs)

    def perform(self, node: Apply, inputs: Any, output_storage: Any) -> None:
        basis = self.baseline.basis(inputs[0], self.stratum)
        for storage, array in zip(output_storage, basis.values(), strict=True):
            storage[0] = np.array(array)


def _observe(frozen: Frozen, subjects: Subjects, values: dict[str, Array]) -> None:
    model = frozen.model
    count, x = len(model.endpoints), subjects.covariates
    inputs, censoring = likelihood.inputs_of(model, subjects), Censoring.learn(frozen, subjects)

    def named(given: tuple[Array, ...]) -> dict[str, Array]:
        # PyMC puts an axis for the subjects before each parameter's own.
        pairs = zip(values.items(), given, strict=True)
        return {name: own[(0,) * (own.ndim - value.ndim)] for (name, value), own in pairs}

    def logp(outcome: Array, *given: Array) -> Array:
        own: dict[str, Array] = {name: pt.constant(array) for name, array in inputs.items()}
        for k, endpoint in enumerate(model.endpoints):
            op = _BasisOp(endpoint.baseline, x.stratum[k])
            basis = op.make_node(outcome[:, k]).outputs
            own |= {f"exit{k}.{key}": array for key, array in zip(op.example, basis, strict=True)}
            own[f"event{k}"] = outcome[:, count + k]
        return likelihood.log_likelihood(model, named(given), own, pt)

    def random(*given: Floats, rng: np.random.Generator, size: Any) -> Floats:
        times = draw_times(model, named(given), x, subjects.entry, rng)
        return outcome_array(*observe(model.layout, times, censoring.draw(rng)))

    pm.CustomDist(
        OUTCOME,
        *values.values(),
        logp=logp,
        random=random,
        signature=_signature(values.values(), (2 * count,)),
        observed=outcome_array(subjects.time, subjects.event),
        dims=("subject", "field"),
    )


def _signature(inputs: Any, shape: tuple[int, ...]) -> str:
    cores = (",".join(f"i{i}_{j}" for j in range(array.ndim)) for i, array in enumerate(inputs))
    return f"({'),('.join(cores)})->({','.join(map(str, shape))})"


def _dims(axes: Axes) -> tuple[str, ...] | None:
    built = pm.modelcontext(None)
    built.add_coords(
        {name: list(labels) for name, labels in axes.items() if name not in built.coords}
    )
    return tuple(axes) or None
