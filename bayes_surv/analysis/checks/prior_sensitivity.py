"""How much the priors matter, after fitting."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.pointwise import in_chunks
from bayes_surv.analysis.summary import naming_notes
from bayes_surv.components import defaults
from bayes_surv.components.prior import Prior
from bayes_surv.core.arrays import Floats
from bayes_surv.core.process_lock import PROCESS_LOCK
from bayes_surv.core.result import Result
from bayes_surv.inference.draws import by_element
from bayes_surv.inference.record import Record
from bayes_surv.model.coordinates import read_coordinates
from bayes_surv.model.guide import Guide
from bayes_surv.model.prior_draws import draw_prior
from bayes_surv.plots.densities import plot_prior_and_posterior

_SHARED = ("eta", "alpha", "tau")
# A posterior this wide, as a share of its prior, owes much to the prior.
_UNDECIDED = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class PriorSensitivity(Result):
    """How far each result leans on its prior.

    Attributes
    ----------
    table : pandas.DataFrame
        ArviZ's power-scaling sensitivities to the `prior` and the `likelihood` with its
        `diagnosis`, and `width_ratio`: the posterior's 80% interval over the prior's.
    densities : dict
        Prior and posterior draws of eta, alpha and tau.
    naming : sequence of str
        What the parameters of a composite endpoint are about.
    """

    table: pd.DataFrame
    densities: dict[str, tuple[Floats, Floats]]
    naming: Sequence[str] = ()

    @property
    def leaning(self) -> list[str]:
        """The parameters that the notes name."""
        return list(dict.fromkeys(name for own in self._flagged() for name in own))

    @property
    def title(self) -> str:
        return "Prior sensitivity"

    @property
    def notes(self) -> Sequence[str]:
        undecided, leaning = self._flagged()
        notes = []
        if len(undecided):
            notes.append(
                f"The data did not decide {', '.join(undecided)}: "
                "the posterior is over half as wide as the prior."
            )
        if len(leaning):
            notes.append(f"Another prior would move {', '.join(leaning)}.")
        return [*(notes or ["No result leans much on its prior."]), *self.naming]

    def plot(self, ax: Any = None) -> Any:
        """Draw prior against posterior for eta, alpha and tau; on `ax`, for the first of them."""
        return plot_prior_and_posterior(self.densities, ax)

    def _flagged(self) -> tuple[pd.Series, pd.Series]:
        """Return the parameters that the data left undecided, and those that a prior would move."""
        table = self.table[~self.table["parameter"].str.startswith("beta_dependence")]
        names = table["parameter"]
        return names[table["width_ratio"] > _UNDECIDED], names[table["prior"] >= 0.05]


def prior_sensitivity(record: Record) -> PriorSensitivity:
    """Power-scale the top-level priors, leaving the frailties and the random walks as they are."""
    import arviz

    frozen, posterior, values = record.frozen, record.posterior, record.values()
    guide, rng = Guide.of(frozen, record.data.subjects), np.random.default_rng(record.settings.seed)
    priors = read_coordinates(frozen, guide).priors
    if "alpha" in posterior and isinstance(
        alpha := frozen.model.priors.get("alpha", defaults.ALPHA), Prior
    ):
        priors["alpha"] = (alpha, alpha.support())
    shape = (posterior.sizes["chain"], posterior.sizes["draw"])
    names = [
        str(name)
        for name in posterior.data_vars
        if name in _SHARED or str(name).startswith(("beta_", "shape_", "growth_"))
    ]
    names = names or [str(name) for name in posterior.data_vars if name != "frailty"]
    log_prior = sum(
        (
            p.log_density(values[name]).reshape(*shape, -1).sum(axis=-1)
            for name, (p, _) in priors.items()
        ),
        np.zeros(shape),
    )
    log_likelihood = sum(
        chunk.sum(axis=1) for _, chunk in in_chunks(frozen.model, values, record.data.subjects)
    )

    elements = by_element(posterior[names])
    # ArviZ cannot scale a flat prior. Noise far below its resolution gives the right answer, 0.
    log_prior = log_prior + rng.normal(0, 1e-6, shape)
    groups = {
        "posterior": {f"p{i}": draws for i, draws in enumerate(elements.values())},
        "log_prior": {"all": log_prior},
        "log_likelihood": {"all": np.reshape(log_likelihood, shape)},
    }
    tree = xr.DataTree.from_dict(
        {
            g: xr.Dataset({k: (("chain", "draw"), v) for k, v in own.items()})
            for g, own in groups.items()
        }
    )
    with _quietly():
        table = pd.DataFrame(arviz.psense_summary(tree)).loc[list(groups["posterior"])]
    table.insert(0, "parameter", list(elements))

    before = {
        name: prior.sample(rng, (4000, *values[name].shape[1:]), bounds)
        for name, (prior, bounds) in priors.items()
    }
    if missing := [name for name in names if name not in before]:
        drawn = [draw_prior(frozen, guide, rng) for _ in range(400)]
        before |= {name: np.array([own[name] for own in drawn]) for name in missing}
    table["width_ratio"] = np.concatenate(
        [(_width(values[n]) / _width(before[n])).ravel() for n in names]
    )
    densities = {name: (before[name], values[name]) for name in _SHARED if name in names}
    return PriorSensitivity(table.reset_index(drop=True), densities, naming_notes(frozen.model))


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
