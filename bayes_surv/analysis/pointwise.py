"""Log-likelihoods of subjects and of whole clusters, in pieces that keep memory small."""

from collections.abc import Iterator

import numpy as np
import scipy

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.memory import keep_freed_blocks
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.draws import count_draws, select_draws
from bayes_surv.model.likelihood import given_frailty, hazards, inputs_of, log_likelihood
from bayes_surv.model.parameters import Values
from bayes_surv.spec.model import Model

_CELLS = 100_000  # draws times subjects
# Trapezoid nodes in SDs from the mode. Many events make the integrand Gaussian; few leave it the
# frailty's long left tail, which the sinh reaches.
_NEAR = np.arange(-6, 7) * 0.9
_FAR = np.arange(-40, 27) * 0.35
_GAUSSIAN_SD = 0.12


def in_chunks(model: Model, values: Values, subjects: Subjects) -> Iterator[tuple[slice, Floats]]:
    """Yield runs of subjects with their (draws, subjects) log-likelihoods, given the frailties."""
    keep_freed_blocks()
    size = max(1, _CELLS // count_draws(values))
    for start in range(0, len(subjects), size):
        rows = slice(start, start + size)
        own = subjects.take(rows)
        inputs, needed = inputs_of(model, own), dict(values)
        if "frailty" in values:  # so that a chunk costs the same however many clusters there are
            needed["frailty"], inputs["cluster"] = (
                values["frailty"][:, own.covariates.cluster],
                np.arange(len(own)),
            )
        yield rows, log_likelihood(model, needed, inputs)


def by_cluster(model: Model, values: Values, subjects: Subjects, cluster: Ints) -> Floats:
    """Return the (draws, clusters) log-likelihoods with each cluster's frailty integrated out.

    `cluster` numbers the subjects' clusters from 0, without gaps.
    """
    keep_freed_blocks()
    order = np.argsort(cluster, kind="stable")
    edges = np.searchsorted(cluster[order], np.arange(cluster.max() + 2))
    draws, first = count_draws(values), 0
    values = {name: value for name, value in values.items() if name != "frailty"}
    result = np.empty((draws, len(edges) - 1))
    while first < len(edges) - 1:
        last = max(first + 1, int(np.searchsorted(edges, edges[first] + 200, "right")) - 1)
        own = subjects.take(order[edges[first] : edges[last]])
        starts, mode = edges[first:last] - edges[first], np.zeros(last - first)
        size = max(1, _CELLS // len(own))
        for start in range(0, draws, size):
            some = slice(start, start + size)
            result[some, first:last], mode = _integrate(
                model, select_draws(values, some), own, starts, mode
            )
        first = last
    return result


def _integrate(
    model: Model, values: Values, subjects: Subjects, starts: Ints, guess: Floats
) -> tuple[Floats, Floats]:
    """Integrate over log u around each integrand's mode, which is returned as the next guess."""
    h = hazards(model, values, inputs_of(model, subjects))
    if model.cluster is None:
        return np.add.reduceat(given_frailty(model, h, np.zeros(1)), starts, axis=1), guess
    sizes, eta = np.diff(starts, append=len(subjects)), values["eta"][:, None]

    def integrand(w: Floats) -> Floats:
        with np.errstate(all="ignore"):
            terms = given_frailty(model, h, np.repeat(w, sizes, axis=1) if len(sizes) > 1 else w)
            total = np.add.reduceat(terms, starts, axis=1) + model.frailty.log_density(w, eta)
        return np.where(np.isnan(total), -np.inf, total)

    least = np.minimum(model.frailty.precision(eta), 1e12)
    mode, sd = np.tile(guess, (len(eta), 1)), np.minimum(least**-0.5, 0.1) * np.ones(len(sizes))
    for _ in range(60):
        step = sd / 10
        below, at, above = (integrand(mode + k * step) for k in (-1, 0, 1))
        sd = np.maximum((2 * at - below - above) / step**2, np.maximum(least / 4, 0.44)) ** -0.5
        move = np.clip((above - below) / (2 * step) * sd**2, -0.5, 0.5)
        mode = mode + move
        if (abs(move) < 0.3 * sd).all():
            break
    if (sd < _GAUSSIAN_SD).all() and (least * sd**2 < 0.5).all():
        nodes, weights = _NEAR, np.gradient(_NEAR)
    else:
        nodes, weights = 3 * np.sinh(_FAR / 3), np.gradient(_FAR) * np.cosh(_FAR / 3)
    terms = [
        integrand(mode + sd * node) + np.log(weight)
        for node, weight in zip(nodes, weights, strict=True)
    ]
    return scipy.special.logsumexp(terms, axis=0) + np.log(sd), mode.mean(axis=0)
