"""Log-likelihoods of subjects, in pieces that keep memory small."""

from collections.abc import Iterator

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.core.memory import keep_freed_blocks
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.draws import count_draws, select_draws
from bayes_surv.model.fast_likelihood import has_kernel, kernel_parameters, single_kernel
from bayes_surv.model.likelihood import log_likelihood
from bayes_surv.model.margins import Values

_CELLS = 100_000  # draws times subjects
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
