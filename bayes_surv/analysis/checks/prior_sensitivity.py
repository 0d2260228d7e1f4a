"""How much the priors matter, after fitting."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.log_densities import log_prior, top_level_priors
from bayes_surv.analysis.pointwise import alike, by_subject
from bayes_surv.analysis.summary import naming_notes
from bayes_surv.core.arrays import Floats
from bayes_surv.core.process_lock import PROCESS_LOCK
from bayes_surv.core.result import Result
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.draws import by_element
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.outside import outside_log_likelihood
from bayes_surv.model.prior_draws import draw_prior
from bayes_surv.plots.densities import plot_prior_and_posterior

# A posterior this wide, as a share of its prior, owes much to the prior.
_UNDECIDED = 0.5
_NONE = "None of these parameters leans much on its prior."
_TAIL = (
    "This does not cover a result past the follow-up, which rests on the prior for the tail or on "
    "the baseline's form."
)


@dataclass(frozen=True, eq=False, repr=False)
class PriorSensitivity(Result):
    """How far each parameter leans on its prior.

    Attributes
    ----------
    table : pandas.DataFrame
        ArviZ's power-scaling sensitivities to the `prior` and the `likelihood` with its
        `diagnosis`, and `width_ratio`: the posterior's 80% interval over the prior's.
    densities : dict
        Prior and posterior draws of eta, alpha and tau.
    scope : sequence of str
        Sentences on what the table is about.
    shrunk : sequence of str
        The parameters that are meant to lean on their priors.
    """

    table: pd.DataFrame
    densities: dict[str, tuple[Floats, Floats]]
    scope: Sequence[str]
    shrunk: Sequence[str]
    title = "Prior sensitivity"

    @property
    def leaning(self) -> list[str]:
        """The parameters that the notes name."""
        return pd.concat(self._flagged()).unique().tolist()

    @property
    def notes(self) -> Sequence[str]:
        sentences = (
            "The data did not decide {}: the posterior is over half as wide as the prior.",
            "Another prior would move {}.",
        )
        flagged = zip(sentences, map(", ".join, self._flagged()), strict=True)
        notes = [sentence.format(names) for sentence, names in flagged if names]
        return [*(notes or [_NONE]), _TAIL, *self.scope]

    def plot(self, ax: Any = None) -> Any:
        """Draw prior against posterior for eta, alpha and tau; on `ax`, for the first of them."""
        return plot_prior_and_posterior(self.densities, ax)

    def _flagged(self) -> tuple[pd.Series, pd.Series]:
        """Return the parameters that the data left undecided, and those that a prior would move."""
        table = self.table[~self.table["parameter"].isin(self.shrunk)]
        names = table["parameter"]
        return names[table["width_ratio"] > _UNDECIDED], names[table["prior"] >= 0.05]


def prior_sensitivity(fitted: FittedModel) -> PriorSensitivity:
    """Power-scale the top-level priors, leaving the frailties and the random walks as they are."""
    import arviz

    resolved, posterior, values = fitted.resolved, fitted.posterior, fitted.values()
    rng = np.random.default_rng(fitted.settings.seed)
    declared = Coordinates(resolved).declared.keys() - {"theta"}
    declared -= {"tau" if name == "theta" else name for name in resolved.in_pymc}
    drawn = [parameter for name, parameter in resolved.parameters.items() if name in declared]
    drawn = [parameter for parameter in drawn if parameter.meaning] or drawn
    names = [parameter.name for parameter in drawn]

    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    # ArviZ cannot scale a flat prior. Noise far below its resolution gives the right answer, 0.
    of_priors = rng.normal(0, 1e-6, shape) + sum(by_element(log_prior(fitted)).values())
    subjects = fitted.data.fitted
    examples, kinds = alike(subjects)
    counts = np.bincount(kinds, subjects.count)
    chunks = by_subject(resolved, values, subjects.take(examples))
    of_data = outside_log_likelihood(resolved, values)
    of_data += sum(counts[rows] @ each for rows, each in chunks)
    elements = by_element(posterior[names])
    groups = {
        "posterior": elements,
        "log_prior": {"all": of_priors},
        "log_likelihood": {"all": of_data.reshape(shape)},
    }
    # ArviZ reads the user's setting for these axes, even when it is passed others.
    with _quietly(), arviz.rc_context({"data.sample_dims": ("chain", "draw")}):
        scaled = arviz.psense_summary(arviz.from_dict(groups))
    table = pd.DataFrame(scaled).loc[list(elements)].reset_index(names="parameter")

    before = {
        name: prior.sample(rng, (4000, *values[name].shape[1:]), bounds)
        for name, (prior, bounds) in top_level_priors(resolved).items()
        if name in names
    }
    if missing := set(names) - set(before):
        draws = [draw_prior(resolved, rng) for _ in range(400)]
        before |= {name: np.array([draw[name] for draw in draws]) for name in missing}
    widths = [_width(values[name]) / _width(before[name]) for name in names]
    table["width_ratio"] = np.concatenate(widths, axis=None)
    shared = [parameter.name for parameter in drawn if parameter.role == "shared"]
    densities = {name: (before[name], values[name]) for name in shared}
    scope = list(naming_notes(resolved.model))
    if fitted.additions:
        scope.append("The priors and evidence that were added in PyMC are held as they are.")
    slopes = [parameter.name for parameter in drawn if parameter.role == "dependence"]
    shrunk = list(by_element(posterior[slopes]))
    return PriorSensitivity(table, densities, scope, shrunk)


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide ArviZ's warning about a flat prior's weights, and advice that the notes already give."""
    logger = logging.getLogger("arviz_stats.psense")
    with PROCESS_LOCK, warnings.catch_warnings(action="ignore"):
        was = logger.disabled
        logger.disabled = True
        try:
            yield
        finally:
            logger.disabled = was


def _width(draws: Floats) -> Floats:
    return np.ptp(np.quantile(draws, [0.1, 0.9], axis=0), axis=0)
