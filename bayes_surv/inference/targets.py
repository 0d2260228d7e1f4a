"""A model and its subjects, compiled for the sampler."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from bayes_surv.core.arrays import Array
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.nutpie_interface import Target
from bayes_surv.kernel.compiled import Kernel
from bayes_surv.kernel.entry_points import directory, entry_points
from bayes_surv.kernel.replay import Program
from bayes_surv.kernel.tape import Tape
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.model.fast_likelihood import has_kernel, kernel_of, kernel_parameters, make_kernel
from bayes_surv.model.likelihood import log_likelihood
from bayes_surv.model.outside import outside_evidence, outside_log_likelihood

# Each part repeats the work of the priors, so it must hold many more rows than coordinates.
_ROWS_A_PART = 50_000
_ROWS_A_COORDINATE = 50
_MOST_PARTS = 32


def compile_target(
    resolved: ResolvedModel, subjects: Subjects, counts: EventCounts, backend: str
) -> Target:
    """Return the log posterior in the sampler's coordinates."""
    return compile_parts(resolved, subjects, counts, backend)[0]


def compile_parts(
    resolved: ResolvedModel,
    subjects: Subjects,
    counts: EventCounts,
    backend: str,
    like: Kernel | None = None,
) -> tuple[Target, list[Target]]:
    """Return the log posterior, and parts whose sum it is, as many as the data alone decide.

    `like` is as in `make_kernel`.
    """
    if backend == "auto" and has_kernel(resolved.model):
        return _on_the_kernel(resolved, subjects, counts, like)
    # This imports PyMC, which the kernel does without.
    from bayes_surv.inference.graph import compile_reusably

    size = Coordinates(resolved, counts).size
    whole = compile_reusably(lambda x: log_posterior(resolved, subjects, counts, x), size, backend)
    return whole, [whole]


def log_posterior(
    resolved: ResolvedModel, subjects: Subjects, counts: EventCounts, x: Array
) -> Array:
    """Return the readable log posterior as a PyTensor graph of the coordinates `x`."""
    import pytensor.tensor as pt

    at = Coordinates(resolved, counts, x, pt)
    of_rows = (subjects.count * log_likelihood(resolved.model, at.with_fixed, subjects, pt)).sum()
    return at.log_prior + of_rows + outside_log_likelihood(resolved, at.with_fixed, pt)


@lru_cache(maxsize=1)  # All imputations of a fit share them.
def _programs(resolved: ResolvedModel, counts: EventCounts) -> tuple[int, Program, Program]:
    """Return the number of coordinates, and their map to the kernel with and without the prior."""
    size = Coordinates(resolved, counts).size
    tape = Tape(size)
    at = Coordinates(resolved, counts, tape.input, tape)
    parameters = kernel_parameters(resolved, at.with_fixed, tape)
    return size, tape.program(at.log_prior, parameters), tape.program(0 * at.log_prior, parameters)


def _on_the_kernel(
    resolved: ResolvedModel, subjects: Subjects, counts: EventCounts, like: Kernel | None
) -> tuple[Target, list[Target]]:
    size, program, without_prior = _programs(resolved, counts)
    kernel = make_kernel(resolved, subjects, like)
    outside = [kernel_of(resolved, *outside_evidence(resolved))] if resolved.outside else []
    whole = _target(program, [kernel, *outside], size)
    rows = len(subjects) + len(kernel.layout.link_place)
    count = min(rows // max(_ROWS_A_PART, _ROWS_A_COORDINATE * size), _MOST_PARTS)
    if count < 2 or resolved.model.recurrent:  # A subject's stretches lie in several blocks.
        return whole, [whole]
    first, *others = _split(kernel, count)
    parts = [_target(without_prior, [part], size) for part in others]
    return whole, [_target(program, [first, *outside], size), *parts]


def _split(kernel: Kernel, count: int) -> Iterator[Kernel]:
    """Yield kernels that each take a run of the blocks, and share all other arrays."""
    layout = kernel.layout
    blocks = len(layout.blocks)
    for run in np.array_split(np.arange(blocks), min(count, blocks)):
        tables = {}
        for name in ("blocks", "reach", "links"):
            table = getattr(layout, name)
            if len(table):
                by_block = table.reshape(blocks, -1, table.shape[1])
                tables[name] = by_block[run].reshape(-1, table.shape[1])
        yield Kernel(layout._replace(**tables))


def _target(program: Program, kernels: list[Kernel], size: int) -> Target:
    addresses = [kernels[0].addresses[0], *(kernel.addresses[1] for kernel in kernels)]
    arrays = [*program, np.array(addresses, np.int64)]
    compiled = entry_points()
    return Target.of_functions(
        compiled.posterior, compiled.copy, directory(arrays), size, [*arrays, *kernels]
    )
