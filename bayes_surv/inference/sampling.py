"""Drawing from the posterior by the quickest method that meets the verdict.

`sample` takes the attempts of `_ladder` in turn, and stops at the first that passes. Within an
attempt, chains that merely fall short go on drawing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import ceil

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference import hamiltonian
from bayes_surv.inference.additions import ExtendedModel
from bayes_surv.inference.convergence import MAX_IMPUTATION_ERROR, MAX_R_HAT, MIN_ESS, Diagnostics
from bayes_surv.inference.imputation import Imputer
from bayes_surv.inference.laplace import approximate
from bayes_surv.inference.posterior import Posterior, Sampled
from bayes_surv.inference.settings import Settings
from bayes_surv.inference.starts import nuts_starts
from bayes_surv.inference.trace import Sampler, Trace, joined

# From here on, a gradient outweighs the cost of running the sampler in Python.
_LEAST_ROWS = 100
# The No-U-Turn sampler seldom takes fewer gradients for a draw.
_NUTS_STEPS = 7
# From either size on, the No-U-Turn sampler is far slower, and draws are dear.
_MANY_ROWS = 5_000
_MANY_COORDINATES = 1_000
# A chain makes at most so many moves for each of `draws`.
_LONGEST = 16
# Chains that go on aim above the verdict's limit, as their ESS so far is a rough estimate.
_AIMED_ESS = 550
# An effect's limits are steady with this share of the most draws as its tail ESS, by default 1,000.
_STEADY_SHARE = 0.25
_AIMED_IMPUTATION_ERROR = 0.16
_ROUGH_R_HAT = 1.1


def sample(
    resolved: ResolvedModel,
    subjects: Subjects,
    settings: Settings,
    progress: bool = False,
    retry: bool = True,
    extended: ExtendedModel | None = None,
) -> Sampled:
    """Sample the posterior of the model, or of the user's `extended` version of it.

    Without `retry`, the first draws are returned whatever their verdict.
    """
    imputer = (
        Imputer(resolved, subjects, settings, progress) if subjects.covariates.blanks else None
    )
    posterior = (
        imputer.posterior
        if imputer
        else Posterior.of(resolved, subjects, settings.backend, extended)
    )
    fell_back = ""
    if settings.method == "laplace":
        quick = "it cannot impute blanks" if imputer else approximate(posterior, settings)
        if isinstance(quick, Sampled):
            return quick
        fell_back = quick
    retried_for: tuple[str, ...] = ()
    for attempt in _ladder(posterior, settings, progress and not imputer, retry, imputer):
        sampled = attempt.noting(fell_back=fell_back, retried_for=retried_for)
        verdict = sampled.diagnostics
        # No other sampler would make the imputations mix.
        unmendable = verdict.imputation_error > MAX_IMPUTATION_ERROR and not verdict.divergences
        if verdict.passed or unmendable or not retry:
            break
        retried_for = retried_for or verdict.failures
    return replace(sampled, covariate_model=imputer.covariate_model()) if imputer else sampled


def _ladder(
    posterior: Posterior, settings: Settings, progress: bool, go_on: bool, imputer: Imputer | None
) -> Iterator[Sampled]:
    """Yield at most five attempts, each of which is made only when it is asked for.

    1. Unless the rows are few, Hamiltonian Monte Carlo from the mode, if it suits the posterior.
    2. If that diverged, the same sampler with safer settings.
    3. The No-U-Turn sampler, which better bears a posterior that is far from Normal.
    4. The No-U-Turn sampler with safer settings.
    5. If its chains roughly agree but some draws still diverged, with safer settings again.
    """
    large = _is_large(posterior)

    def drawn_by(sampler: Sampler, settings: Settings) -> Sampled:
        sampler = sampler if large else sampler._replace(first_draws=settings.draws)
        sampler = imputer.imputing(sampler) if imputer else sampler
        # With a warm-up for each imputation, going on could take hours.
        dear = imputer is not None and sampler.name == "nuts"
        return _draw_until_mixed(posterior, sampler, settings, go_on and not dear)

    def from_the_mode(settings: Settings) -> Sampled | None:
        most_steps = hamiltonian.MOST_STEPS if large or imputer else _NUTS_STEPS
        with hamiltonian.sampler(posterior, settings, most_steps, progress) as sampler:
            return drawn_by(sampler, settings) if sampler else None

    def by_nuts(starts: Floats, settings: Settings) -> Sampled:
        return drawn_by(_nuts(posterior, starts, settings, progress), settings)

    # Only the sampler from the mode can keep its warm-up from one imputation to the next. A user's
    # own variables may be many, and far from Normal.
    quicker = large or imputer or (posterior.rows >= _LEAST_ROWS and posterior.extended is None)
    suited = quicker and posterior.has_curvature and settings.method != "nuts"
    if suited and (first := from_the_mode(settings)):
        yield first
        if first.diagnostics.divergences and (second := from_the_mode(settings.safer())):
            yield second
        elif (large or imputer) and _lacks_only_draws(first.diagnostics, settings):
            return  # The stated draws are too few, which no slower sampler would mend.
    starts = nuts_starts(posterior)[: settings.chains]
    yield by_nuts(starts, settings)
    safer = by_nuts(starts, settings.safer())
    yield safer
    if safer.diagnostics.divergences and safer.diagnostics.greatest_r_hat < _ROUGH_R_HAT:
        yield by_nuts(starts, settings.safer().safer())


def _lacks_only_draws(verdict: Diagnostics, settings: Settings) -> bool:
    return "draws" not in settings.unstated and verdict.greatest_r_hat < _ROUGH_R_HAT


def _is_large(posterior: Posterior) -> bool:
    return posterior.rows >= _MANY_ROWS or int(posterior.per_cluster.sum()) > _MANY_COORDINATES


def _nuts(posterior: Posterior, starts: Floats, settings: Settings, progress: bool) -> Sampler:
    """Return the No-U-Turn sampler, with its chains shared among the rows of `starts`."""
    shares = np.array_split(np.arange(settings.chains), len(starts))
    # Rival modes set the chains apart already, and a jitter would throw them off a narrow one.
    jitter = 0.5 if len(starts) == 1 else 0.0

    def draw(draws: int, thin: int) -> Trace:
        # nutpie cannot resume, so further draws follow a warm-up of their own. They are thinned
        # more each time, which gives them other seeds.
        traces = []
        for k, (start, share) in enumerate(zip(starts, shares, strict=True)):
            part = replace(settings.reseeded(k + len(starts) * (thin - 1)), chains=len(share))
            traces.append(posterior.target.run_chains(start, part, draws, thin, progress, jitter))
        return joined(traces, axis=0)

    @contextmanager
    def under(imputed: Posterior) -> Iterator[None]:
        nonlocal posterior, settings
        posterior, settings = imputed, settings.reseeded(0, 0)
        yield

    return Sampler("nuts", settings.tune, settings.draws, draw, under)


def _draw_until_mixed(
    posterior: Posterior, sampler: Sampler, settings: Settings, go_on: bool
) -> Sampled:
    """Draw, and lengthen the chains for as long as that can be expected to meet the verdict.

    They keep at most `settings.draws` draws each, and are thinned to stay within that.
    """
    # However long the chains, so few kept draws would hardly pass.
    go_on = go_on and settings.chains * settings.draws >= 2 * MIN_ESS
    trace, thin = sampler.draw(sampler.first_draws, 1), 1
    while True:
        sampled = posterior.judged(trace).noting(sampler=sampler.name, warm_up=sampler.warm_up)
        verdict = sampled.diagnostics
        unsteady = _unsteadiness(verdict, settings)
        longer = max(1.1 * unsteady, 1 if verdict.passed else _shortfall(verdict))
        moves = trace["x"].shape[1] * thin * longer
        hopeless = verdict.divergences or verdict.saturated or moves > _LONGEST * settings.draws
        if (verdict.passed and unsteady <= 1) or hopeless or not go_on:
            return sampled
        del sampled  # A large model's draws fill gigabytes.
        while moves > settings.draws * thin:
            trace, thin = {name: values[:, 1::2] for name, values in trace.items()}, 2 * thin
        draws = max(ceil(moves / thin), sampler.first_draws)
        trace = joined([trace, sampler.draw(draws - trace["x"].shape[1], thin)], axis=1)


def _unsteadiness(verdict: Diagnostics, settings: Settings) -> float:
    """Return how many times as long the chains should be, for the effects' limits to be steady."""
    effects = verdict.table[verdict.table["parameter"].str.match("beta_(?!dependence)")]
    if effects.empty or "draws" not in settings.unstated:
        return 0.0
    return _STEADY_SHARE * settings.chains * settings.draws / max(effects["ess_tail"].min(), 1.0)


def _shortfall(verdict: Diagnostics) -> float:
    """Return how many times as long chains that fall short should be, to meet the verdict."""
    by_ess = _AIMED_ESS / max(verdict.least_ess, 1)
    # The excess of R-hat over 1 falls in inverse proportion to the length. But the largest of many
    # R-hats is noisy, so it is followed only part of the way.
    by_r_hat = max((verdict.greatest_r_hat - 1) / (MAX_R_HAT - 1), 0) ** 0.7
    by_imputations = (verdict.imputation_error / _AIMED_IMPUTATION_ERROR) ** 2
    return max(by_ess, by_r_hat, by_imputations, 1.2)
