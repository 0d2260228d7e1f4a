"""What a prediction takes from outside the fit as a number or a prior, such as a hazard ratio."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_surv.components.component import number
from bayes_surv.components.prior import REAL, Prior
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.spec.model import Model

#: The option's name. A contrast, a trace and waning take it in place of a covariate's.
RATIO = "hazard_ratio"
_DRAWS_FOR_LIMITS = 400_000


def drawn(fitted: FittedModel, value: Any, name: str) -> Floats:
    """Return a prior's value in each draw of the whole posterior, or ones for any other value."""
    sizes = fitted.posterior.sizes
    draws = sizes["chain"] * sizes["draw"]
    if not isinstance(value, Prior):
        return np.ones(draws)
    if any(array.ndim for array in value.parameters.values()):
        raise ModelError(f"It stands for one number, so {value} cannot hold a list.")
    value.support()
    # The prior is in the key, or one state's utility and its cost would rise and fall together.
    key = zlib.crc32(repr((name, value.family, value.items)).encode())
    return value.sample(np.random.default_rng([fitted.settings.seed, key]), (draws,), REAL)


def ratios_of(fitted: FittedModel, stated: Any) -> Floats | None:
    """Return the (hazards, draws of the whole posterior) ratios that a `hazard_ratio` states.

    One number or prior is for every hazard. A dict names hazards or endpoints.
    """
    if stated is None:
        return None
    ratios = np.tile(drawn(fitted, 1, ""), (len(fitted.model.hazards), 1))
    names = _hazards_by_name(fitted.model)
    for name, ratio in stated.items() if isinstance(stated, Mapping) else [(None, stated)]:
        which = slice(None) if name is None else names[one_of("hazard", name, names)]
        ratios[which] *= drawn(fitted, ratio, name or RATIO)
        ratios[which] *= 1 if isinstance(ratio, Prior) else number(RATIO, ratio, 0)
    if not (ratios > 0).all():
        raise ModelError(
            "`hazard_ratio` is the ratio itself, which lies above 0. For a log ratio and its "
            "standard error, give bs.Prior('LogNormal', mu=..., sigma=...).",
            options=[RATIO],
        )
    return ratios


def ratio_in_words(stated: Any) -> str:
    """Return a stated hazard ratio, and for a prior its median and 95% limits."""
    if isinstance(stated, Mapping):
        return " and ".join(f"{ratio_in_words(ratio)} for {name}" for name, ratio in stated.items())
    if not isinstance(stated, Prior):
        return f"{number(RATIO, stated, 0):.6g}"
    draws = stated.sample(np.random.default_rng(0), (_DRAWS_FOR_LIMITS,), REAL)
    return "{:.2f} ({:.2f} to {:.2f})".format(*np.quantile(draws, [0.5, 0.025, 0.975]))


def ratio_note(model: Model, stated: Any, size: str = "") -> str:
    """Say what a stated hazard ratio multiplies. Its `size` is left out where arms differ in it."""
    which = "every" if model.joint and not isinstance(stated, Mapping) else "the"
    kind = "excess hazard over the life table" if model.backgrounds else "fitted hazard"
    return f"A stated hazard ratio{size and ' of '}{size} multiplies {which} {kind}."


def _hazards_by_name(model: Model) -> dict[str, slice]:
    """Return the hazards that each name means. An endpoint's means all of its transitions."""
    names = {hazard.name: slice(k, k + 1) for k, hazard in enumerate(model.hazards)}
    if model.first.composite:  # Its events are those of both kinds.
        names |= {model.first.name: slice(None), model.labels[0]: slice(1)}
    return names | {model.labels[-1]: slice(len(model.endpoints) - 1, None)}
