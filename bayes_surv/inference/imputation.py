"""Imputing blank covariates from the survival model itself, while its chains run.

It is a Gibbs sampler. Given the parameters, a subject is each of its candidates with a probability

    P(candidate's values | the subject's other values) * its likelihood as that candidate.

Given such an imputation, the covariates' own model is drawn, and all chains make a few moves. They
share each imputation, so that their convergence can be judged within it.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.progress import tracked
from bayes_surv.data.counts import merged
from bayes_surv.data.covariate_model import BLANK, CovariateModel, LogDensity
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.curvature import Whitening
from bayes_surv.inference.density import Density
from bayes_surv.inference.posterior import Posterior
from bayes_surv.inference.settings import Settings
from bayes_surv.inference.starts import high_modes
from bayes_surv.inference.targets import compile_parts
from bayes_surv.inference.trace import Sampler, Trace, joined, thinned
from bayes_surv.model.fast_likelihood import has_kernel, make_kernel, one_draw_at_a_time

# Each chain's moves under one imputation. The No-U-Turn sampler must warm up anew for each.
_MOVES = {"hmc": 10, "nuts": 20}
# Rounds at the mode, which take the first imputation from one that ignores the outcome to a
# typical one.
_FIRST_ROUNDS = 8
_SHORT_STEP = 0.3


class Imputer:
    """Draws one imputation after another, and gives the `posterior` under the latest."""

    def __init__(
        self, resolved: ResolvedModel, subjects: Subjects, settings: Settings, progress: bool
    ) -> None:
        blanks, covariates = subjects.covariates.blanks, resolved.covariate_model
        assert blanks is not None and covariates is not None
        self._subjects, self._blanks, self._covariates = subjects, blanks, covariates
        self._backend, self._progress = settings.backend, progress
        self._rng = np.random.default_rng(settings.reseeded(8).seed)
        self._count = 0
        spread, x = subjects.spread(), subjects.covariates
        self._likelihood = one_draw_at_a_time(resolved, spread)
        blank = (blanks.known == BLANK) & (blanks.size > 1)[:, None]
        self._log_odds = covariates.log_odds_of(
            blanks.nodes[blanks.every], blank[blanks.subject], np.float32
        )
        #: For each column with blanks, the modes of its coefficients so far, and their curvature.
        self._modes: dict[int, list[Floats]] = {
            j: [np.array(covariates.coefficients[j])]
            for j in range(len(covariates.fillable))
            if blank[:, j].any()
        }
        self._whitenings: dict[int, Whitening] = {}
        self._picks = blanks.pick(0.0, self._rng.random(len(subjects)))
        first = subjects.completed(self._picks)
        # Laying the subjects out for the kernel is dear, so it is done once where that can be.
        same_strata = np.array_equal(spread.covariates.stratum, x.stratum[:, blanks.subject])
        only_designs = same_strata and not spread.covariates.changes and has_kernel(resolved.model)
        self._like = make_kernel(resolved, first) if only_designs else None
        self.posterior = Posterior.of(resolved, first, self._backend)
        for _ in range(_FIRST_ROUNDS):
            with self.posterior.density() as density:
                modes = high_modes(self.posterior, density, self._rng, 50)
            self._impute([*modes, self.posterior.origin][0])

    def imputing(self, sampler: Sampler) -> Sampler:
        """Return the sampler with a fresh imputation every few moves."""

        def draw(draws: int, thin: int) -> Trace:
            moves, each = draws * thin, _MOVES[sampler.name]
            traces = []
            for start in tracked(range(0, moves, each), "Imputing", moves // each, self._progress):
                with sampler.under(self.posterior):
                    trace = sampler.draw(min(each, moves - start), 1)
                traces.append(trace | {"imputation": np.full(trace["lp"].shape, self._count)})
                self._impute(trace["x"][0, -1])
            return thinned(joined(traces, axis=1), thin)

        return sampler._replace(draw=draw)

    def covariate_model(self) -> CovariateModel:
        """Return the covariates' model as the outcomes have informed it."""
        complete = (j for j in range(len(self._covariates.columns)) if j not in self._modes)
        nodes = self._blanks.nodes[self._picks]
        means = {j: np.mean(modes[len(modes) // 5 :], axis=0) for j, modes in self._modes.items()}
        refitted = self._covariates.fitted(nodes, self._subjects.count, complete)
        return refitted.with_coefficients(means)

    def _impute(self, x: Floats) -> None:
        """Draw the next imputation, given the sampler's coordinates `x`."""
        posterior, drawn = self.posterior, self._blanks.drawn
        self._count += 1
        if drawn is None:
            values = Coordinates(posterior.resolved, posterior.counts, x).with_fixed
            logs = self._likelihood(values) + self._log_odds(self._coefficients()) - self._at_first
            self._picks = self._blanks.pick(logs, self._rng.random(len(self._subjects)))
        else:
            self._picks = drawn[self._count % len(drawn)]
        subjects = merged(self._subjects.completed(self._picks))
        like = self._like if len(subjects) == len(self._subjects) else None
        target, parts = compile_parts(
            posterior.resolved, subjects, posterior.counts, self._backend, like
        )
        self.posterior = replace(posterior, target=target, parts=parts)

    @cached_property
    def _at_first(self) -> Floats:
        """The log odds that the candidates' own weights hold already."""
        return self._log_odds({j: modes[0] for j, modes in self._modes.items()})

    def _coefficients(self) -> dict[int, Floats]:
        """Draw the covariates' model, from the Normal at its mode under the latest imputation."""
        nodes: Ints = self._blanks.nodes[self._picks]
        scores = self._covariates.scores(nodes)
        drawn = {}
        for j, modes in self._modes.items():
            density = _at_each(
                self._covariates.log_posterior(j, nodes, scores, self._subjects.count)
            )
            if j not in self._whitenings:
                none = np.zeros(len(modes[0]), bool)
                self._whitenings[j] = Whitening.at(density, modes[0][None], none, modes[0])
            around = self._whitenings[j] = _newton_step(density, self._whitenings[j])
            modes.append(around.centre)
            drawn[j] = around.place(self._rng.normal(size=(1, len(around.centre))))[0]
        return drawn


def _at_each(density: LogDensity) -> Density:
    def at(points: Floats) -> tuple[Floats, Floats]:
        values, gradients = zip(*map(density, points), strict=True)
        return np.array(values), np.array(gradients)

    return at


def _newton_step(density: Density, whitening: Whitening) -> Whitening:
    """Return the map with its centre a step uphill, which for a Normal is at the mode."""
    whitened = whitening.of(density)
    height, step = whitened(np.zeros((1, len(whitening.centre))))
    # Only a long step, as for a rare level, can leave the region in which the curvature holds.
    while abs(step @ whitening.root).max() > _SHORT_STEP and whitened(step)[0] < height:
        step /= 2
    return whitening.moved(step[0], np.ones(step.size))
