"""The quick approximation: draws from a Normal around the mode, corrected by importance weights.

Weights can correct only where proposals fall. So where a parameter's tail is heavier than the
Normal's, as a rare level's is, a share of the proposals is moved out into that tail.
"""

from dataclasses import replace
from math import ceil

import numpy as np
import scipy

from bayes_surv.core.arrays import Floats
from bayes_surv.inference.curvature import Whitening, around_the_mode, mean_and_sd
from bayes_surv.inference.density import Density
from bayes_surv.inference.posterior import Posterior, Sampled
from bayes_surv.inference.settings import Settings
from bayes_surv.inference.starts import typical_start

# Above this k, smoothed weights are unreliable (Vehtari et al. 2024, JMLR 25:72).
MAX_PARETO_K = 0.7
_DRAWS = 1_000  # over all chains, unless stated
_BATCH = 100
# The effective proposals that are needed for each draw, and the least that a proposal may give.
_EFFECTIVE = 0.7
_LEAST_EFFICIENCY = 0.25
# Each tail is probed this many SDs out, where the Normal has about this share of its mass.
_FAR = 3.0
_NORMAL_TAIL = 0.01
# A tail with more than this, against the bulk's 1, reaches beyond all proposals.
_HEAVIEST_TAIL = 0.2


def approximate(posterior: Posterior, settings: Settings) -> Sampled | str:
    """Return importance-corrected draws, or else why they could not be trusted."""
    if not posterior.has_curvature:
        return "the model has too many parameters for it"
    rng = np.random.default_rng(settings.seed)
    draws = ceil(_DRAWS / settings.chains) if "draws" in settings.unstated else settings.draws
    total = draws * settings.chains
    with posterior.density() as density:
        start = typical_start(posterior, density, rng)
        if start is None:
            return "the posterior has two modes"
        whitening = around_the_mode(density, start, posterior.per_cluster, posterior.paces)
        # A skewed parameter's mean is not its mode. One batch of gradients shows where it is.
        q = _standard_normal(len(start), rng)
        whitening = whitening.moved(*mean_and_sd(q, whitening.of(density)(q)[1]))
        centres, masses = _bulk_and_tails(whitening, density)
        if (masses[1:] > _HEAVIEST_TAIL).any():
            return "a parameter's tail is far heavier than a Normal's"
        shares = masses / masses.sum()
        points, values, logs = np.empty((0, len(start))), np.empty(0), np.empty(0)
        while _effective(logs) < _EFFECTIVE * max(total, _DRAWS):
            q = _standard_normal(len(start), rng) + rng.choice(centres, _BATCH, p=shares)
            value = whitening.of(density)(q)[0]
            distances = scipy.spatial.distance.cdist(q, centres, "sqeuclidean")
            log_proposal = scipy.special.logsumexp(-distances / 2, axis=1, b=shares)
            points, values = np.vstack([points, whitening.place(q)]), np.append(values, value)
            logs = np.append(logs, value - log_proposal)
            if _effective(logs) < _LEAST_EFFICIENCY * len(logs):
                break
    efficiency = _effective(logs) / len(logs)
    smoothed, k = _smoothed(logs) if efficiency else (logs, np.inf)
    if not k <= MAX_PARETO_K or efficiency < _LEAST_EFFICIENCY:
        return f"Pareto's k is {k:.2f}, and {efficiency:.0%} of its draws are effective"

    # Systematic resampling adds the least noise.
    marks = (np.arange(total) + rng.random()) / total
    chosen = np.searchsorted(np.cumsum(scipy.special.softmax(smoothed))[:-1], marks)
    # As one chain with its repeats side by side, they give ArviZ no R-hat and an honest ESS.
    chosen = chosen[None]
    sampled = posterior.judged({"x": points[chosen], "lp": values[chosen]})
    effective = total**2 / float((np.bincount(chosen.ravel()) ** 2).sum())
    table = sampled.diagnostics.table.assign(r_hat=np.nan, ess_bulk=effective, ess_tail=effective)
    marked = sampled.posterior.assign_attrs(sampler="laplace", pareto_k=k)
    return replace(sampled, posterior=marked).noting(table=table, sampler="laplace", pareto_k=k)


def _bulk_and_tails(whitening: Whitening, density: Density) -> tuple[Floats, Floats]:
    """Return the whitened centres of the proposals, the origin first, and the mass near each.

    Each parameter is moved `_FAR` out either way, with the others at their conditional means. A
    tail gets a centre there if the posterior's density is over twice the Normal's.
    """
    directions = whitening.root.T / np.linalg.norm(whitening.root, axis=0)[:, None]
    centres = np.zeros((1 + 2 * len(directions), len(whitening.centre)))
    centres[1:, ~whitening.diagonal] = _FAR * np.vstack([directions, -directions])
    values = whitening.of(density)(centres)[0]
    with np.errstate(over="ignore"):
        tails = _NORMAL_TAIL * np.exp(values[1:] - values[0] + _FAR**2 / 2)
    masses = np.append(1.0, tails)
    heavy = masses > 2 * _NORMAL_TAIL
    return centres[heavy], masses[heavy]


def _standard_normal(size: int, rng: np.random.Generator) -> Floats:
    """Return a batch of standard Normal points with `size` coordinates."""
    # A Latin hypercube takes most of the noise out of each coordinate's mean and SD.
    slices = rng.permuted(np.tile(np.arange(_BATCH)[:, None], size), axis=0)
    return scipy.special.ndtri((slices + rng.uniform(1e-12, 1, slices.shape)) / _BATCH)


def _effective(logs: Floats) -> float:
    """Return the effective number of proposals that have these log weights."""
    if not np.isfinite(logs).any():
        return 0.0
    return float(1 / (scipy.special.softmax(logs) ** 2).sum())


def _smoothed(logs: Floats) -> tuple[Floats, float]:
    """Return the Pareto-smoothed log weights, and Pareto's k."""
    from arviz_stats.base import array_stats  # slow to import, and sampling has no use for it

    with np.errstate(all="ignore"):  # ArviZ takes log-likelihoods, whose negatives are the weights.
        weights, k = array_stats.psislw(-np.maximum(logs, logs.max() - 700))
    return weights, float(k)
