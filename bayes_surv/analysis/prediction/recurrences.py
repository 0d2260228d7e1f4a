"""What new subjects' rows say of their recurrent events at a landmark."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_surv.analysis.prediction.paths import Pasts
from bayes_surv.core.columns import column
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.data.episodes import Episodes
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates


def with_recurrences(
    resolved: ResolvedModel,
    pasts: Pasts,
    episodes: Episodes | None,
    encode: Callable[[Mapping[str, Any]], Covariates],
) -> Covariates:
    """Return the subjects' covariates, with their `episodes` and those after each further event.

    `encode` gives the covariates with some columns pinned. The number of earlier events stops
    counting at the most that the fit saw, since a rate that rose for ever would explode.
    """
    x, name = replace(encode({}), episodes=episodes), resolved.model.earlier_events
    if name is None:
        return x
    first = column(pasts.rows, name).iloc[pasts.histories.first]
    now = read_numbers(first, Problems(first.index)) + (episodes.counts if episodes else 0)
    most = np.maximum(now, resolved.most_earlier_events)
    steps = range(int((most - now).max()) + 1)
    *later, last = (encode({name: np.minimum(now + further, most)}) for further in steps)
    # A formula such as minimum(n, 3) stops counting sooner.
    while later and np.array_equal(later[-1].keys(), last.keys()):
        later.pop()
    return replace(x, later=(*later, last))
