"""Effects that vary by cluster: each cluster's distances b from the pooled effects.

    b ~ Normal(0, diag(sd) R diag(sd))

The covariates are centred, so b is independent of the frailty whichever arm is the reference.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.core.errors import ModelError
from bayes_surv.data.design import Encoding
from bayes_surv.model.margins import Values
from bayes_surv.spec.model import Model

# The lower triangle of a Cholesky factor, row by row.
type Triangle = list[list[Array]]


def varying_columns(encodings: Sequence[Encoding]) -> list[tuple[int, int]]:
    """Return the hazard and the design's column of each effect that varies, in the order of b."""
    return [(k, j) for k, encoding in enumerate(encodings) for j in encoding.by_cluster]


def covariance_root(model: Model, values: Values) -> Floats:
    """Return the (..., effects, effects) Cholesky factor of the covariance of b."""
    names = (hazard.named("effect_sd") for hazard in model.hazards)
    sd = np.concatenate([values[name] for name in names if name in values], axis=-1)
    size = sd.shape[-1]
    correlation = np.zeros((*sd.shape, size)) + np.eye(size) * (1 + 1e-10)
    if size > 1:
        upper, lower = np.triu_indices(size, 1)
        correlation[..., lower, upper] = values["effect_correlation"]
    try:
        return sd[..., None] * np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        raise ModelError(
            "No effects can have all the correlations in effect_correlation."
        ) from None


def correlation_root(partial: Array, size: int, xp: Namespace) -> Triangle:
    """Return the Cholesky factor of R, from each pair's correlation given all earlier effects."""
    position = {pair: index for index, pair in enumerate(combinations(range(size), 2))}
    root = []
    for i in range(size):
        row: list[Array] = []
        left: Array = 1.0
        for j in range(i):
            row.append(partial[..., position[j, i]] * left)
            left = left * xp.sqrt(1 - partial[..., position[j, i]] ** 2)
        root.append([*row, left])
    return root


def correlations(partial: Array, size: int, xp: Namespace) -> Array:
    """Return each pair's plain correlation."""
    root = correlation_root(partial, size, xp)
    return xp.stack([_dot(*pair) for pair in combinations(root, 2)], axis=-1)


@dataclass(frozen=True, eq=False)
class ClusterEffects:
    """The prior of the (clusters, effects) b. Inputs: sd, the partial correlations, pooled effects.

    With b = root e for standard Normal e, each cluster's e is standardised by its approximate
    posterior. So a cluster with much data is centred, and one with little, or an sd near 0, is not.

    Attributes
    ----------
    estimates, information : ndarray
        Each cluster's crude estimates of the effects, and the inverse of their covariance.
    """

    estimates: Floats
    information: Floats

    def log_prior(self, xp: Namespace, b: Array, sd: Array, partial: Array, pooled: Array) -> Array:
        root = self._root(xp, sd, partial)
        each = (
            e**2 / 2 + xp.log(row[-1] * np.sqrt(2 * np.pi))
            for e, row in zip(_solve(root, self._by_effect(b)), root, strict=True)
        )
        return -sum(term.sum(axis=-1) for term in each)

    def random(
        self, rng: np.random.Generator, sd: Floats, partial: Floats, pooled: Floats
    ) -> Floats:
        scores = rng.normal(size=self.estimates.T.shape)
        return np.column_stack(_times(self._root(np, sd, partial), scores))

    def constrain(
        self, xp: Namespace, z: Array, sd: Array, partial: Array, pooled: Array
    ) -> tuple[Array, Array]:
        root = self._root(xp, sd, partial)
        factor, centre = self._posterior(xp, root, pooled)
        # Solve C'e = centre + z, from the last effect back.
        scores: list[Array] = []
        for j, (diagonal, *below) in reversed(list(enumerate(_columns(factor)))):
            scores.insert(0, (centre[j] + z[..., j] - _dot(below, scores)) / diagonal)
        logs = (xp.log(a[-1] / b[-1]).sum(axis=-1) for a, b in zip(root, factor, strict=True))
        return xp.stack(_times(root, scores), axis=-1), sum(logs)

    def unconstrain(
        self, xp: Namespace, b: Array, sd: Array, partial: Array, pooled: Array
    ) -> Array:
        root = self._root(xp, sd, partial)
        factor, centre = self._posterior(xp, root, pooled)
        scores = _solve(root, self._by_effect(b))
        z = [_dot(column, scores[j:]) - centre[j] for j, column in enumerate(_columns(factor))]
        return xp.stack(z, axis=-1)

    def _by_effect(self, matrix: Array) -> list[Array]:
        return [matrix[..., j] for j in range(self.estimates.shape[1])]

    def _root(self, xp: Namespace, sd: Array, partial: Array) -> Triangle:
        rows = enumerate(correlation_root(partial, self.estimates.shape[1], xp))
        return [[(sd[..., j] * entry)[..., None] for entry in row] for j, row in rows]

    def _posterior(
        self, xp: Namespace, root: Triangle, pooled: Array
    ) -> tuple[Triangle, list[Array]]:
        """Return the Cholesky factor C of the posterior precision of e, and C' times its mean."""
        columns = _columns(root)
        weighted = [_times(self.information.T[:, j:], column) for j, column in enumerate(columns)]
        factor: Triangle = []
        for i, of_effect in enumerate(weighted):
            *before, diagonal = (_dot(columns[j], of_effect[j:]) for j in range(i + 1))
            row = _solve(factor, before)
            factor.append([*row, xp.sqrt(1 + diagonal - _dot(row, row))])
        surplus = [crude - pooled[..., j, None] for j, crude in enumerate(self.estimates.T)]
        return factor, _solve(factor, _times(weighted, surplus))


def _dot(a: Array, b: Array) -> Array:
    """Return the sum of the products, over the shorter list."""
    return sum(one * other for one, other in zip(a, b, strict=False))


def _times(rows: Array, vector: Array) -> list[Array]:
    return [_dot(row, vector) for row in rows]


def _solve(lower: Triangle, right: list[Array]) -> list[Array]:
    found: list[Array] = []
    for row, entry in zip(lower, right, strict=True):
        found.append((entry - _dot(row, found)) / row[-1])
    return found


def _columns(lower: Triangle) -> list[list[Array]]:
    """Return each column, from the diagonal down."""
    return [[row[j] for row in lower[j:]] for j in range(len(lower))]
