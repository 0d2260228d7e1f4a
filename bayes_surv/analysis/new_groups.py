"""The likelihood of some subjects as if the groups that they alone make up were new.

With the effects b of those groups integrated out, that is the mean of

    p(y | b) p(b) / q(b)

over any distribution q. Where q is close to the posterior of b, as a Normal at its mode is, that
ratio hardly depends on b. So one b serves for each draw, however many groups there are.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_surv.analysis.new_clusters import by_cluster
from bayes_surv.analysis.pointwise import runs
from bayes_surv.analysis.prediction.rows import distinct
from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.errors import ModelError
from bayes_surv.core.limits import MAX_GROUPS_LEFT_OUT
from bayes_surv.data.groups import POPULATION, Membership
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.draws import count_draws, select_draws
from bayes_surv.model.group_effects import GroupEffects, loadings
from bayes_surv.model.likelihood import Likelihood, log_likelihood
from bayes_surv.model.margins import Values
from bayes_surv.model.modes import Modes, derivatives
from bayes_surv.spec.model import Model

_CELLS = 400_000
_MOST_STEPS = 20


@dataclass(frozen=True, eq=False)
class Unit:
    """The `chosen` ones among all fitted `subjects`, who are left out together."""

    model: Model
    subjects: Subjects
    chosen: Bools

    @cached_property
    def effects(self) -> list[tuple[Membership, int]]:
        """Each group that has no subject outside the unit, after its term."""
        terms = self.subjects.covariates.memberships()
        return [(term, group) for term in terms for group in self._inside(term.codes)]

    def log_likelihood(self, values: Values, rng: np.random.Generator | None = None) -> Floats:
        """Return the log of the ratio in each draw.

        Draws that have seen the unit take their own b. For the others, `rng` draws b from q.
        """
        effects = len(self.effects)
        if effects > MAX_GROUPS_LEFT_OUT:
            raise ModelError(
                f"One group holds {effects:,} effects, and at most {MAX_GROUPS_LEFT_OUT} can be "
                "left out together. Name an inner group, as cluster=..."
            )
        chunks = runs(count_draws(values), _CELLS // max(len(self._members), effects**2))
        return np.hstack([self._log_ratio(select_draws(values, some), rng) for some in chunks])

    def _log_ratio(self, values: dict[str, Floats], rng: np.random.Generator | None) -> Floats:
        """Return the ratio for a run of draws, whose `values` are a copy that may be changed."""
        if not self.effects:
            return self._given_the_groups(values)
        columns, sds = [], []
        for (k, j, term, _), group in self.effects:
            hazard = self.model.hazards[k]
            columns.append(values[hazard.named(term.symbol)][:, group])
            sds.append(values[hazard.named("group_sd")][:, j])
        sd = np.column_stack(sds)
        mode, covariance = self._normal(values, sd)
        root = np.linalg.cholesky(covariance)
        if rng is None:
            effects = np.column_stack(columns)
            scores = np.linalg.solve(root, (effects - mode)[..., None])[..., 0]
        else:
            scores = rng.normal(size=mode.shape)
            effects = mode + np.matvec(root, scores)
            for column, effect in zip(columns, effects.T, strict=True):
                column[:] = effect  # It is a view of `values`.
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
        model, members, clusters = self.model, self._members, self._clusters
        each_draw = np.zeros((len(sd), 1))
        x, hazards = members.covariates, np.eye(len(model.hazards))
        # Each unknown has the members on whom it acts, and its factor in each hazard.
        acts, factors = [], []
        outer = {k: codes.copy() for k, codes in x.groups.items()}
        for (k, j, _, _), group in self.effects:
            acts.append(x.groups[k][:, j] == group)
            factors.append(hazards[k] + each_draw)
            outer[k][acts[-1], j] = POPULATION
        precision = sd**-2.0
        for cluster in clusters if model.frail else ():
            acts.append(x.cluster == cluster)
            factors.append(np.hstack([power + each_draw for power in loadings(model, values)]))
            precision = np.column_stack([precision, model.frailty.precision(values["eta"])])
        cells, unknowns = distinct(acts), len(acts)
        design = np.transpose(acts)[cells.example, None] * np.stack(factors, axis=-1)[:, None]
        flat = design.reshape(len(sd), -1, unknowns)

        others = GroupEffects(model, values, replace(x, groups=outer))
        fixed = others.at(np.zeros(1)) if len(clusters) else others.fitted()
        likelihood = Likelihood.of(model, values, members)
        counts = members.count[:, None] * np.eye(design.shape[1])[cells.of_row]

        def of_cells(added: Floats) -> Floats:
            moved = [effect + added[:, cells.of_row, k] for k, effect in enumerate(fixed)]
            return likelihood.given(moved) @ counts

        point = np.zeros(precision.shape)
        for _ in range(_MOST_STEPS):
            added = np.matvec(design, point[:, None])
            _, gradient, bend = derivatives(of_cells, added, np.full(added.shape, 1e-3))
            sizes, axes = np.linalg.eigh(bend)
            bent = (axes * sizes.clip(0)[..., None, :]) @ axes.mT @ design
            of_prior = precision[..., None] * np.eye(unknowns)
            covariance = np.linalg.inv(flat.mT @ bent.reshape(flat.shape) + of_prior)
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
    def _clusters(self) -> Ints:
        """The members' clusters, if they have no other subjects and so can be integrated out."""
        cluster = self.subjects.covariates.cluster
        inside = self._inside(cluster)
        return inside if np.isin(cluster[self.chosen], inside).all() else inside[:0]

    def _inside(self, codes: Ints) -> Ints:
        """Return the codes that only the members have."""
        return np.setdiff1d(codes[self.chosen], np.append(codes[~self.chosen], POPULATION))
