"""The likelihood of some subjects as if the groups that they alone make up were new.

With the effects b of those groups integrated out, that is the mean of

    p(y | b) p(b) / q(b)

over any distribution q. Where q is close to the posterior of b, as a Normal at its mode is, that
ratio hardly depends on b. So one b serves for each draw, however many groups there are.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_surv.analysis.new_clusters import by_cluster
from bayes_surv.analysis.prediction.rows import distinct
from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.errors import ModelError
from bayes_surv.core.limits import MAX_GROUPS_LEFT_OUT
from bayes_surv.data.groups import POPULATION
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.draws import count_draws, select_draws
from bayes_surv.model.group_effects import GroupEffects, loadings
from bayes_surv.model.likelihood import Likelihood, log_likelihood
from bayes_surv.model.margins import Values
from bayes_surv.model.modes import Modes, derivatives
from bayes_surv.spec.model import Model

_CELLS = 400_000
_MOST_STEPS = 20


class _Inside(NamedTuple):
    """The `groups` of one `term` of a `hazard` that have no subject outside the unit."""

    hazard: int
    term: int
    groups: Ints


@dataclass(frozen=True, eq=False)
class Unit:
    """The `chosen` ones among all fitted `subjects`, who are left out together."""

    model: Model
    subjects: Subjects
    chosen: Bools

    @property
    def has_groups(self) -> bool:
        """Whether any group has no subject outside the unit."""
        return bool(self._inside)

    def log_likelihood(self, values: Values, rng: np.random.Generator | None = None) -> Floats:
        """Return the log of the ratio in each draw.

        Draws that have seen the unit take their own b. For the others, `rng` draws b from q.
        """
        effects = sum(len(inside.groups) for inside in self._inside)
        if effects > MAX_GROUPS_LEFT_OUT:
            raise ModelError(
                f"One group holds {effects:,} effects, and at most {MAX_GROUPS_LEFT_OUT} can be "
                "left out together. Name an inner group, as cluster=..."
            )
        size = max(1, _CELLS // max(len(self._members), effects**2))
        chunks = (slice(start, start + size) for start in range(0, count_draws(values), size))
        return np.hstack([self._log_ratio(select_draws(values, some), rng) for some in chunks])

    def _log_ratio(self, values: dict[str, Floats], rng: np.random.Generator | None) -> Floats:
        if not self.has_groups:
            return self._given_the_groups(values)
        model, encodings = self.model, self.subjects.covariates.encodings
        places, sds = [], []
        for k, term, groups in self._inside:
            name = model.hazards[k].name
            places += [(f"{encodings[k].groups[term].symbol}_{name}", group) for group in groups]
            sds += [values[f"group_sd_{name}"][:, term]] * len(groups)
        sd = np.column_stack(sds)
        mode, covariance = self._normal(values, sd)
        root = np.linalg.cholesky(covariance)
        if rng is None:
            effects = np.column_stack([values[name][:, group] for name, group in places])
            scores = np.linalg.solve(root, (effects - mode)[..., None])[..., 0]
        else:
            scores = rng.normal(size=mode.shape)
            effects = mode + np.matvec(root, scores)
            values = {name: value.copy() for name, value in values.items()}
            for (name, group), effect in zip(places, effects.T, strict=True):
                values[name][:, group] = effect
        widths = np.diagonal(root, axis1=1, axis2=2)
        prior_over_q = (scores**2 - (effects / sd) ** 2) / 2 + np.log(widths / sd)
        return self._given_the_groups(values) + prior_over_q.sum(axis=1)

    def _given_the_groups(self, values: Values) -> Floats:
        members = self._members
        if not len(self._clusters):
            return log_likelihood(self.model, values, members) @ members.count
        numbers = np.searchsorted(self._clusters, members.covariates.cluster)
        return by_cluster(self.model, values, members, numbers).sum(axis=1)

    def _normal(self, values: Values, sd: Floats) -> Modes:
        """Return q, by Newton's method in the effects and in the log frailties inside the unit."""
        model, members = self.model, self._members
        x, hazards = members.covariates, np.eye(len(model.hazards))
        # Each unknown has the members on whom it acts, and its factor in each hazard.
        acts = [x.groups[k][:, j] == group for k, j, groups in self._inside for group in groups]
        factors = [hazards[k] for k, _, groups in self._inside for _ in groups]
        precision = sd**-2.0
        if model.frail and len(self._clusters):
            acts += [x.cluster == cluster for cluster in self._clusters]
            powers = np.hstack([power + 0 * sd[:, :1] for power in loadings(model, values)])
            factors += [powers] * len(self._clusters)
            of_frailty = model.frailty.precision(values["eta"])[:, None]
            precision = np.hstack([precision, of_frailty.repeat(len(self._clusters), axis=1)])
        cells = distinct(acts)
        by_hazard = np.stack([factor + 0 * sd[:, :1] for factor in factors], axis=-1)
        design = np.transpose(acts)[cells.example, None] * by_hazard[:, None]
        flat = design.reshape(len(sd), -1, len(acts))

        outer = {k: codes.copy() for k, codes in x.groups.items()}
        for k, j, groups in self._inside:
            outer[k][np.isin(outer[k][:, j], groups), j] = POPULATION
        others = GroupEffects(model, values, replace(x, groups=outer))
        fixed = others.at(np.zeros(1)) if len(self._clusters) else others.fitted()
        likelihood = Likelihood.of(model, values, members)
        counts = members.count[:, None] * (cells.of_row[:, None] == np.arange(design.shape[1]))

        def of_cells(added: Floats) -> Floats:
            moved = [effect + added[:, cells.of_row, k] for k, effect in enumerate(fixed)]
            return likelihood.given(moved) @ counts

        point = np.zeros(precision.shape)
        for _ in range(_MOST_STEPS):
            added = np.matvec(design, point[:, None])
            _, gradient, bend = derivatives(of_cells, added, np.full(added.shape, 1e-3))
            sizes, axes = np.linalg.eigh(bend)
            bent = (axes * sizes.clip(0)[..., None, :]) @ axes.mT @ design
            curvature = flat.mT @ bent.reshape(flat.shape) + precision[..., None] * np.eye(
                len(acts)
            )
            covariance = np.linalg.inv(curvature)
            slope = np.vecmat(gradient.reshape(len(sd), -1), flat) - precision * point
            move = np.matvec(covariance, slope)
            point += move / abs(move).max(axis=1, keepdims=True).clip(1)
            if np.vecdot(move, slope).max() < 0.01:
                break
        effects = slice(sd.shape[1])
        return Modes(point[:, effects], covariance[:, effects, effects])

    @cached_property
    def _members(self) -> Subjects:
        return self.subjects.take(self.chosen)

    @cached_property
    def _inside(self) -> list[_Inside]:
        x = self.subjects.covariates
        terms = ((k, j, codes) for k in x.groups for j, codes in enumerate(x.groups_of_terms(k).T))
        found = (_Inside(k, j, self._only_inside(codes)) for k, j, codes in terms)
        return [inside for inside in found if len(inside.groups)]

    @cached_property
    def _clusters(self) -> Ints:
        """The members' clusters, if they have no other subjects and so can be integrated out."""
        cluster = self.subjects.covariates.cluster
        inside = self._only_inside(cluster)
        return inside if np.isin(cluster[self.chosen], inside).all() else inside[:0]

    def _only_inside(self, codes: Ints) -> Ints:
        return np.setdiff1d(codes[self.chosen], np.append(codes[~self.chosen], POPULATION))
