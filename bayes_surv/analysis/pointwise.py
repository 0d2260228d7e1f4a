"""Log-likelihoods of subjects, in pieces that keep memory small."""

from collections.abc import Iterator

import numpy as np

from bayes_surv.analysis.prediction.rows import Kinds, distinct
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.memory import keep_freed_blocks
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.draws import count_draws, select_draws
from bayes_surv.model.fast_likelihood import has_kernel, kernel_parameters, single_kernel
from bayes_surv.model.likelihood import log_likelihood
from bayes_surv.model.margins import Values
from bayes_surv.model.terms import patterns
from bayes_surv.spec.model import Model

_CELLS = 100_000  # draws times subjects
# The kernel is called once a draw, which pays from about this many subjects, or terms of theirs.
_KERNEL_SUBJECTS = 1500
_KERNEL_CELLS = 8_000_000


def runs(total: int, size: int) -> list[Ints]:
    """Return the positions up to `total`, in runs of `size`, or of one if that is less."""
    size = max(size, 1)
    return np.split(np.arange(total), range(size, total, size))


def alike(subjects: Subjects) -> Kinds:
    """Return the kinds of subject. Those of one kind have the same likelihood."""
    records = np.vstack([*vars(subjects.intervals).values()]).T
    return distinct([records, subjects.covariates.keys()])


def by_subject(
    resolved: ResolvedModel, values: Values, subjects: Subjects
) -> Iterator[tuple[Ints, Floats]]:
    """Yield runs of subjects with their (subjects, draws) log-likelihoods, given the frailties."""
    keep_freed_blocks()
    model, draws = resolved.model, count_draws(values)
    step = _CELLS // draws
    if not (has_kernel(model) and _is_much_work(model, subjects)):
        for rows in runs(len(subjects), step):
            yield rows, log_likelihood(model, values, subjects.take(rows)).T
        return
    vectors = [kernel_parameters(resolved, select_draws(values, i), np) for i in range(draws)]
    size = max(_KERNEL_SUBJECTS, _KERNEL_CELLS // draws)
    for rows in runs(len(subjects), size):
        members = subjects.take(rows)
        kernel = single_kernel(resolved, members.spread())
        found = np.empty((draws, len(members)))
        for row, vector in zip(found, vectors, strict=True):
            row[:] = members.mixed(kernel(vector)[0])
        for some in runs(len(members), step):
            yield rows[some], found[:, some].T


def _is_much_work(model: Model, subjects: Subjects) -> bool:
    """Tell whether the kernel pays. A subject with blanks, or on a grid, has many terms."""
    if model.recurrent or len(subjects) >= _KERNEL_SUBJECTS:
        return True
    terms = sum(len(part.rows) * len(part.terms) for part in patterns(model, subjects.spread()))
    return terms >= _KERNEL_SUBJECTS
