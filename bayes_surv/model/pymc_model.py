"""The model as a plain `pm.Model`, with real random variables and an observed outcome."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pymc.pytensorf import constant_fold

from bayes_surv.components.bounds import Bounds
from bayes_surv.components.builder import Builder, HierarchicalPrior, Labels
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import Prior
from bayes_surv.core.arrays import Array, Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.kernel.op import LogLikelihood
from bayes_surv.model.censoring import Censoring
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.model.expressions import Expressions
from bayes_surv.model.fast_likelihood import kernel_of, kernel_parameters, make_kernel
from bayes_surv.model.likelihood import log_likelihood
from bayes_surv.model.outcome import OUTCOME, outcome_array, outcome_fields
from bayes_surv.model.outside import OUTSIDE, outside_evidence, outside_log_likelihood
from bayes_surv.model.priors import declare
from bayes_surv.model.simulator import draw_times
from bayes_surv.spec.recurrence import refuse_recurrent

# Gives the coordinates, by parameter, at which a sampler should start instead of at zero.
type Start = Callable[[], Mapping[str, Floats]]


def pymc_model(
    resolved: ResolvedModel,
    subjects: Subjects,
    start: Start,
    on_kernel: bool,
    expressions: Expressions,
) -> pm.Model:
    """Return the PyMC model of `subjects`. `start` is not called until a sampler needs it."""
    # Subjects with several rows are sorted, so a user's arrays need their names to follow them.
    names = subjects.covariates.index.tolist() if resolved.model.subject else range(len(subjects))
    labels = {"subject": names, "field": outcome_fields(resolved.model)}
    with pm.Model(coords=labels, model=None) as built:
        # A user's expressions can use any of the parameters' dimensions.
        axes = (axis for record in resolved.parameters.values() for axis in record.axes)
        built.add_coords({axis: list(resolved.labels[axis]) for axis in axes})
        variables = _Variables(resolved.labels, start, expressions)
        declare(variables, resolved, EventCounts.of(resolved, subjects))
        read = (name for name, record in variables.declared.items() if record.role != "auxiliary")
        parameters = {name: variables.values[name] for name in read}
        _observe(resolved, subjects, parameters, on_kernel)
        if resolved.outside:
            _add_outside(resolved, parameters | resolved.model.fixed_values, on_kernel)
    return built


def _add_outside(resolved: ResolvedModel, values: dict[str, Array], on_kernel: bool) -> None:
    if not on_kernel:
        pm.Potential(OUTSIDE, outside_log_likelihood(resolved, values, pt))
        return
    kernel = LogLikelihood(kernel_of(resolved, *outside_evidence(resolved)))
    pm.Potential(OUTSIDE, kernel.make_node(kernel_parameters(resolved, values, pt)).outputs[0])


def _observe(
    resolved: ResolvedModel, subjects: Subjects, parameters: dict[str, Array], on_kernel: bool
) -> None:
    model = resolved.model
    censoring = Censoring.learn(resolved, subjects)
    timing = resolved.timing(subjects.covariates)
    fitted_outcome = outcome_array(subjects.time, subjects.event)

    def named(given: tuple[Array, ...]) -> dict[str, Array]:
        # PyMC puts an axis for the subjects before each parameter's own.
        pairs = zip(parameters.items(), given, strict=True)
        values = {
            name: padded[(0,) * (padded.ndim - value.ndim)] for (name, value), padded in pairs
        }
        return values | model.fixed_values

    def logp(outcome: Array, *given: Array) -> Array:
        time, event = np.split(constant_fold([outcome])[0].T, 2)
        observed = subjects
        if not np.array_equal(outcome_array(time, event), fitted_outcome):  # as after pm.observe
            refuse_recurrent(model, "Another outcome", "bs.build on the other table")
            intervals = timing.intervals(time, time, event.astype(bool), subjects.entry)
            observed = replace(subjects, intervals=intervals)
        if not on_kernel:
            return subjects.count * log_likelihood(model, named(given), observed, pt)
        kernel = LogLikelihood(make_kernel(resolved, observed))
        return kernel.make_node(kernel_parameters(resolved, named(given), pt)).outputs[0]

    def random(*given: Floats, rng: np.random.Generator, size: Any) -> Floats:
        refuse_recurrent(model, "Drawing the outcome in PyMC", "bs.simulate")
        times = draw_times(
            model, named(given), subjects.covariates, timing.since(subjects.entry), rng
        )
        return outcome_array(*timing.show(times, censoring.draw(rng)))

    pm.CustomDist(
        OUTCOME,
        *parameters.values(),
        logp=logp,
        random=random,
        signature=_signature(parameters.values(), fitted_outcome.shape[1:]),
        observed=fitted_outcome,
        dims=("subject", "field"),
    )


class _Variables(Builder):
    """Makes PyMC variables, whose transforms are the library's own coordinates."""

    def __init__(self, labels: Labels, start: Start, expressions: Expressions) -> None:
        super().__init__(labels, pt)
        self.start = start
        self._waiting = iter(expressions.items())
        self._made: dict[str, Array] = {}

    def _expression(self, parameter: Parameter) -> Array:
        # The functions are called in the user's order, so each can use what those before it made.
        while parameter.name not in self._made:
            name, function = next(self._waiting)
            self._made[name] = function()
        name, shape = parameter.name, self.shape(parameter)
        made, named = self._made[name], pm.modelcontext(None).named_vars
        if made is None or named.get(name, made) is not made:
            raise ModelError(
                f"The function for {name} must return its expression, and no other variable may "
                "have that name."
            )
        expression = pt.as_tensor(made, allow_xtensor_conversion=True).astype("float64")
        found = tuple(expression.shape.eval(mode="FAST_COMPILE").tolist())
        if found not in (shape, ()):
            raise ModelError(
                f"The expression for {name} has the shape {found}, and must have {shape}, along "
                f"the dimensions {parameter.axes}."
            )
        expression = pt.specify_shape(expression, found)
        expression = expression if found == shape else pt.full(shape, expression)
        return expression if name in named else self._derived(parameter, expression)

    def _independent(self, parameter: Parameter, prior: Prior, unit: Floats | float) -> Array:
        family = getattr(pm, prior.family)
        low, high = parameter.domain
        transform = _Transform(Bounds.of(parameter, unit), 0, 0)
        options = {"dims": self._dims(parameter), "default_transform": transform}
        if parameter.domain == prior.support():
            return family(parameter.name, **prior.parameters, **options)
        if prior.is_mixture:
            raise ModelError(
                f"PyMC cannot truncate a mixture to the range of {parameter.name}. Call "
                "bs.fit(model, data), or state the prior through `parameters`."
            )
        bounds = {side: at for side, at in (("lower", low), ("upper", high)) if np.isfinite(at)}
        return pm.Truncated(parameter.name, family.dist(**prior.parameters), **bounds, **options)

    def _hierarchical(
        self, parameter: Parameter, prior: HierarchicalPrior, *inputs: Array
    ) -> Array:
        shape = self.shape(parameter)
        inputs = tuple(map(pt.as_tensor, inputs))

        # An `initval` would do the same, but PyMC's model transformations refuse a model with one.
        def support_point(rv: Array, size: Array, *given: Array) -> Array:
            z = self.start().get(parameter.name, np.zeros(shape))
            return prior.constrain(pt, pt.constant(z.reshape(shape)), *given)[0]

        return pm.CustomDist(
            parameter.name,
            *inputs,
            logp=lambda value, *given: prior.log_prior(pt, value, *given),
            random=lambda *given, rng, size: prior.random(rng, *given),
            support_point=support_point,
            signature=_signature(inputs, shape),
            default_transform=_Transform(prior, len(shape), len(inputs)),
            dims=self._dims(parameter),
        )

    def _derived(self, parameter: Parameter, value: Array) -> Array:
        return pm.Deterministic(parameter.name, value, dims=self._dims(parameter))

    def _dims(self, parameter: Parameter) -> tuple[str, ...] | None:
        pm.modelcontext(None).add_coords({axis: list(self.labels[axis]) for axis in parameter.axes})
        return parameter.axes or None


class _Transform(Transform):
    """A change of coordinates. PyMC passes the variable's inputs, and it reads the last `count`."""

    name = "standardised"

    def __init__(self, change: Bounds | HierarchicalPrior, ndim: int, count: int) -> None:
        self.change = change
        self.ndim_supp = ndim
        self.count = count

    def forward(self, value: Array, *inputs: Array) -> Array:
        return self.change.unconstrain(pt, value, *self._read(inputs))

    def backward(self, value: Array, *inputs: Array) -> Array:
        return self.change.constrain(pt, value, *self._read(inputs))[0]

    def log_jac_det(self, value: Array, *inputs: Array) -> Array:
        return self.change.constrain(pt, value, *self._read(inputs))[1]

    def _read(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        return inputs[len(inputs) - self.count :]


def _signature(inputs: Any, shape: tuple[int, ...]) -> str:
    cores = (",".join(f"i{i}_{j}" for j in range(array.ndim)) for i, array in enumerate(inputs))
    return f"({'),('.join(cores)})->({','.join(map(str, shape))})"
