"""Log-likelihoods of subjects and of whole clusters, in pieces that keep memory small."""

from collections.abc import Callable, Iterator

import numpy as np

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.memory import keep_freed_blocks
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.draws import count_draws, select_draws
from bayes_surv.kernel.compiled import Kernel
from bayes_surv.model.fast_likelihood import has_kernel, kernel_of, kernel_parameters
from bayes_surv.model.group_effects import GroupEffects, integrate
from bayes_surv.model.likelihood import Likelihood, log_likelihood
from bayes_surv.model.margins import Effects, Values
from bayes_surv.model.terms import patterns
from bayes_surv.spec.model import Model

_CELLS = 100_000  # draws times subjects
_SUBJECTS_AT_ONCE = 200
# The kernel is called once a draw, which pays from about this many subjects.
_KERNEL_SUBJECTS = 1500
_KERNEL_CELLS = 8_000_000


def by_subject(
    resolved: ResolvedModel, values: Values, subjects: Subjects
) -> Iterator[tuple[slice, Floats]]:
    """Yield runs of subjects with their (subjects, draws) log-likelihoods, given the frailties."""
    keep_freed_blocks()
    step = max(1, _CELLS // count_draws(values))
    if len(subjects) < _KERNEL_SUBJECTS or not has_kernel(resolved.model):
        for start in range(0, len(subjects), step):
            rows = slice(start, start + step)
            yield rows, log_likelihood(resolved.model, values, subjects.take(rows)).T
        return
    draws = range(count_draws(values))
    vectors = [kernel_parameters(resolved, select_draws(values, i), np) for i in draws]
    size = max(_KERNEL_SUBJECTS, _KERNEL_CELLS // len(vectors))
    for start in range(0, len(subjects), size):
        kernel = _kernel(resolved, subjects.take(slice(start, start + size)))
        found = np.empty((len(vectors), kernel.subjects))
        for row, vector in zip(found, vectors, strict=True):
            row[:] = kernel(vector)[0]
        for first in range(0, kernel.subjects, step):
            some = found[:, first : first + step].T
            yield slice(start + first, start + first + len(some)), some


def one_draw_at_a_time(resolved: ResolvedModel, subjects: Subjects) -> Callable[[Values], Floats]:
    """Return the function that gives the subjects' log-likelihoods at one draw."""
    if not has_kernel(resolved.model):
        return lambda values: log_likelihood(resolved.model, values, subjects)
    kernel = _kernel(resolved, subjects)
    return lambda values: kernel(kernel_parameters(resolved, values, np))[0]


def _kernel(resolved: ResolvedModel, subjects: Subjects) -> Kernel:
    """Return the kernel of single subjects, whatever they count for."""
    terms = patterns(resolved.model, subjects)
    return kernel_of(resolved, subjects.covariates, terms, np.ones(len(subjects)))


def by_cluster(model: Model, values: Values, subjects: Subjects, cluster: Ints) -> Floats:
    """Return the (draws, clusters) log-likelihoods with each cluster's effects integrated out.

    `cluster` numbers the subjects' clusters from 0, without gaps. Each subject counts as often as
    it stands for.
    """
    keep_freed_blocks()
    order = np.argsort(cluster, kind="stable")
    # Clusters that begin in one run of subjects are taken together.
    run = np.searchsorted(cluster[order], cluster[order]) // _SUBJECTS_AT_ONCE
    found = []
    for rows in np.split(order, np.flatnonzero(np.diff(run)) + 1):
        members, numbers = subjects.take(rows), cluster[rows] - cluster[rows[0]]
        size = max(1, _CELLS // len(rows))
        draws = (slice(start, start + size) for start in range(0, count_draws(values), size))
        parts = [_integrated(model, select_draws(values, some), members, numbers) for some in draws]
        found.append(np.vstack(parts))
    return np.hstack(found)


def _integrated(model: Model, values: Values, subjects: Subjects, cluster: Ints) -> Floats:
    """Return the (draws, clusters) log-likelihoods of subjects who are sorted by `cluster`."""
    likelihood = Likelihood.of(model, values, subjects)
    starts = np.unique(cluster, return_index=True)[1]
    count = subjects.covariates.count

    def of_clusters(effects: Effects) -> Floats:
        each = likelihood.given(effects)
        return np.add.reduceat(each if count is None else each * count, starts, axis=1)

    group = GroupEffects(model, values, subjects.covariates)
    nodes = group.posterior_nodes(of_clusters, cluster)
    return integrate(nodes, lambda effects: (of_clusters(effects), 0.0)).log_evidence
