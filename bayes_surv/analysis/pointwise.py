"""Log-likelihoods of subjects and of whole clusters, in pieces that keep memory small."""

from collections.abc import Iterator

import numpy as np

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.memory import keep_freed_blocks
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.draws import count_draws, select_draws
from bayes_surv.model.fast_likelihood import has_kernel, kernel_parameters, single_kernel
from bayes_surv.model.group_effects import GroupEffects, integrate
from bayes_surv.model.likelihood import Likelihood, log_likelihood
from bayes_surv.model.margins import Effects, Values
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
    blanks = subjects.covariates.blanks
    few = (blanks.size.sum() if blanks else len(subjects)) < _KERNEL_SUBJECTS
    if (few and not resolved.model.recurrent) or not has_kernel(resolved.model):
        for start in range(0, len(subjects), step):
            rows = slice(start, start + step)
            yield rows, log_likelihood(resolved.model, values, subjects.take(rows)).T
        return
    draws = range(count_draws(values))
    vectors = [kernel_parameters(resolved, select_draws(values, i), np) for i in draws]
    size = max(_KERNEL_SUBJECTS, _KERNEL_CELLS // len(vectors))
    for start in range(0, len(subjects), size):
        members = subjects.take(slice(start, start + size))
        kernel = single_kernel(resolved, members.spread())
        found = np.empty((len(vectors), len(members)))
        for row, vector in zip(found, vectors, strict=True):
            row[:] = members.mixed(kernel(vector)[0])
        for first in range(0, len(members), step):
            some = found[:, first : first + step].T
            yield slice(start + first, start + first + len(some)), some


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
    complete, blanks = subjects.spread(), subjects.covariates.blanks
    likelihood = Likelihood.of(model, values, complete)
    starts = np.unique(cluster, return_index=True)[1]
    count = subjects.covariates.count

    def of_clusters(effects: Effects) -> Floats:
        each = subjects.mixed(likelihood.given(effects))
        return np.add.reduceat(each if count is None else each * count, starts, axis=1)

    group = GroupEffects(model, values, complete.covariates)
    nodes = group.posterior_nodes(of_clusters, cluster[blanks.subject] if blanks else cluster)
    return integrate(nodes, lambda effects: (of_clusters(effects), 0.0)).log_evidence
