"""Effects that no single coefficient tells: those of splines, and those that change with time."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.core.problems import Problems
from bayes_surv.data.design import Encoding
from bayes_surv.data.factors import FactorReader
from bayes_surv.spec.endpoint import Endpoint
from bayes_surv.spec.expression import columns_of
from bayes_surv.spec.formula import parse_formula


class Effect(NamedTuple):
    """A log hazard ratio to show: its `term` in words, its draws, and the `period`, if it has one.

    `column` is its first column in the design. `varies` marks the average of an effect that
    changes with time.
    """

    term: str
    draws: Floats
    column: int
    varies: bool = False
    period: str = ""


def shown_effects(
    hazard: Endpoint,
    encoding: Encoding,
    posterior: Mapping[str, Floats],
    every_period: bool = False,
) -> Iterator[Effect]:
    """Yield a hazard's effects, and for one that varies its first, middle and last period too."""
    beta = np.asarray(posterior[f"beta_{hazard.name}"])
    drift = posterior.get(f"drift_{hazard.name}")
    periods = hazard.periods.labels
    chosen = range(len(periods)) if every_period else [0, len(periods) // 2, len(periods) - 1]
    for term, column, contrast in _contrasts(encoding):
        varying = contrast[list(encoding.varying)]
        varies = drift is not None and bool(varying.any())
        average = beta @ contrast
        yield Effect(term, average, column, varies)
        for period in dict.fromkeys(chosen if varies else []):
            own = average + np.asarray(drift)[..., period] @ varying
            yield Effect(term, own, column, period=periods[period])


def _contrasts(encoding: Encoding) -> Iterator[tuple[str, int, Floats]]:
    """Yield each term, or a few values of a spline, with its column and weights on the betas."""
    identity = np.eye(len(encoding.terms))
    factors = parse_formula(encoding.formula).factors
    done = set()
    for j, term in enumerate(encoding.terms):
        label = ":".join(encoding.term_of(j))
        if label not in encoding.shown:
            yield term, j, identity[j]
        elif label not in done:
            done.add(label)
            name = next(columns_of(factors[label]))
            median, *others = encoding.shown[label]
            frame = pd.DataFrame({name: [median, *others]})
            reader = FactorReader(frame, Problems(frame.index), encoding.learned, False)
            basis = np.asarray(reader.read(label, factors[label])).reshape(len(frame), -1)
            contrasts = (basis[1:] - basis[0]) @ identity[j : j + basis.shape[1]]
            for value, contrast in zip(others, contrasts, strict=True):
                yield f"{name} {value:g} against {median:g}", j, contrast
