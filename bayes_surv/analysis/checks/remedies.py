"""What to change when a check fails: models that run on the same table, the likeliest first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayes_surv.analysis.checks.curves import ObservableCurve
from bayes_surv.analysis.checks.groups import OVERALL
from bayes_surv.analysis.dependence import tau_is_at_zero
from bayes_surv.components.baselines.piecewise import Piecewise
from bayes_surv.components.baselines.with_start import after_start
from bayes_surv.core.columns import column, find_columns
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.limits import MAX_PIECES
from bayes_surv.core.wording import upper_first
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.spec import changes
from bayes_surv.spec.endpoint import Endpoint
from bayes_surv.spec.formula import quoted, write_formula
from bayes_surv.spec.model import Model
from bayes_surv.spec.python_source import source
from bayes_surv.tables.events import EARLIER

_FOR_A_CHECK = 3
# A column with no more values than this is a set of groups, and no continuous covariate.
_FEW_VALUES = 6

# What the change is, and the function that makes it, which may refuse.
type _Idea = tuple[str, Callable[[], Model]]


@dataclass(frozen=True, repr=False)
class Remedy:
    """A changed `model`, with the `change` in words."""

    change: str
    model: Model

    @property
    def code(self) -> str:
        """The Python code that makes the model."""
        return source(self.model)

    def __repr__(self) -> str:
        return f"# {upper_first(self.change)}\n{self.code}"


class Remedies:
    """Proposes changes to the model of one fit. `working` drops those that change nothing."""

    def __init__(self, fitted: FittedModel) -> None:
        self._fitted = fitted
        self._model = fitted.resolved.stated or fitted.model
        self._everything = range(len(self._model.hazards))
        self._runs: dict[Model, bool] = {self._model: False}

    def for_model(self, distorts: bool) -> Iterator[_Idea]:
        """Yield the ideas for a fit that `distorts` a ratio, or else misses outside counts."""
        yield self._freer_baselines(self._everything)
        if distorts:
            yield from self._of_dependence()
            yield self._finer_baselines(self._everything)

    def for_drift(self, drifting: Sequence[tuple[int, int]], k: int) -> Iterator[_Idea]:
        """Yield the ideas for hazard k. `drifting` has each hazard and column that drifts."""
        model, resolved = self._model, self._fitted.resolved
        terms: list[list[tuple[str, ...]]] = [[] for _ in model.hazards]
        new: dict[str, None] = {}
        for j, position in drifting:
            term = resolved.encodings[j].term_of(position)
            terms[j].append(term)
            if frozenset(term) not in model.hazards[j].parsed.varying:
                new[":".join(term)] = None
        hazards = list(map(changes.with_tve, model.hazards, terms))
        if hazards[k] != model.hazards[k]:
            change = f"effects of {', '.join(new)} that change with time"
            yield change, partial(changes.with_hazards, model, hazards)
        formula = model.hazards[k].parsed
        for term in terms[k]:
            for name in sorted(formula.reads[formula.terms.index(term)]):
                yield from self._of_shape([k], name)
        fitted = resolved.model.hazards[k]
        if fitted.has_tve and isinstance(after_start(fitted.baseline), Piecewise):
            cuts = fitted.baseline.breaks(np.inf).tolist()
            change = "effects that may change at every cut of the baseline"
            yield self._each(change, [k], tve_cuts=cuts)
        yield from self._of_dependence()
        yield self._finer_baselines([k])

    def for_curve(self, curve: ObservableCurve, by: str, tied: bool) -> Iterator[_Idea]:
        """Yield the ideas for a curve, which may miss because two events are `tied`."""
        model = self._model
        which = curve.hazards
        if tied and curve.of_dependence and not model.first.composite:
            first, terminal = model.labels
            change = f"counting {first} at the time of {terminal} as {terminal} alone"
            yield self._each(change, [0], composite=True)
        if model.recurrent and curve.of_dependence:
            yield from self._of_recurrences()
        yield self._freer_baselines(which)
        if by not in (OVERALL, *model.group_columns) and find_columns(self._fitted.data.given, by):
            yield from self._of_column(which, by)
        yield from self._of_dependence()
        if by == model.cluster:
            yield from self._of_clusters(by)
        yield self._finer_baselines(which)

    def _of_column(self, which: Sequence[int], name: str) -> Iterator[_Idea]:
        """Yield what lets the hazards follow a column, by whose groups a curve fails."""
        model = self._model
        values = column(self._fitted.data.given, name)
        numeric = values.dtype.kind in "iuf"
        many = values.nunique() > _FEW_VALUES
        as_cluster = self._option(f"{name} as the cluster", cluster=name)
        if model.group_columns:
            change = f"an effect for each {name}"
            as_cluster = self._each(change, self._everything, changes.with_groups, column=name)
        unused = many and not any(changes.terms_of(hazard, name) for hazard in model.hazards)
        if unused and not numeric:
            yield as_cluster
        yield self._each(
            f"{name} as a covariate", self._everything, changes.with_column, column=name
        )
        if unused and numeric and not (values % 1).any():
            yield as_cluster
        if numeric and many:
            yield from self._of_shape(which, name)
        yield self._each(
            f"an effect of {name} that changes with time",
            which,
            lambda hazard: changes.with_tve(hazard, changes.terms_of(hazard, name)),
        )
        yield from self._of_shape(which, name)

    def _of_shape(self, which: Sequence[int], name: str) -> Iterator[_Idea]:
        """Yield a spline of a continuous covariate, or a baseline for each of a few groups."""
        values = column(self._fitted.data.given, name)
        model = self._model
        labels = " and ".join(model.hazard_labels[k] for k in which)
        where = f" ({labels})" if model.joint else ""
        if values.nunique() <= _FEW_VALUES:
            # Both hazards of an illness-death model's terminal event have its strata.
            both = {*which, 1, 2} if model.illness_death and max(which) else which
            change = f"a baseline for each value of {name}{where}"
            yield self._each(change, both, changes.with_strata, column=name)
        elif values.dtype.kind in "iuf":
            yield self._each(f"a spline of {name}{where}", which, changes.with_spline, column=name)

    def _of_clusters(self, name: str) -> Iterator[_Idea]:
        model = self._model
        yield self._option("estimating alpha", alpha=None)
        change = f"a baseline for each {name}, in place of the frailty"
        yield self._each(change, self._everything, changes.with_strata, column=name)
        if model.frail and model.frailty.kind == "gamma":
            yield self._option("a log-normal frailty", frailty="lognormal")

    def _of_dependence(self) -> Iterator[_Idea]:
        model = self._model
        if model.recurrent:
            yield from self._of_recurrences()
        elif model.illness_death:
            yield from self._of_illness_death()
        elif model.joint and not model.competing:
            yield from self._of_copula()

    def _of_copula(self) -> Iterator[_Idea]:
        model = self._model
        if not model.dependent:
            yield self._option("a Clayton copula", copula="clayton", tau=None)
        elif model.tau is not None:
            yield self._option("estimating tau", tau=None)
        elif tau_is_at_zero(self._fitted):
            yield self._option("the Frank copula, which allows a negative tau", copula="frank")
        yield self._option("a tau that follows the covariates", dependence=None)
        if model.semi_competing:
            yield "the illness-death model", partial(changes.as_illness_death, model)
        yield self._option("the asymmetric Clayton copula", copula="asymmetric-clayton")
        # No copula leads back to one that comes before it here.
        if model.copula.kind != "frank":
            yield self._option("the Frank copula", copula="frank")
            yield self._option("the Gumbel copula", copula="gumbel")

    def _of_recurrences(self) -> Iterator[_Idea]:
        model = self._model
        if not model.frail:
            yield self._option("a frailty for each subject", frailty="gamma")
        yield self._option("estimating alpha", alpha=None)
        if model.frailty.kind == "gamma":
            yield self._option("a log-normal frailty", frailty="lognormal")
        if model.earlier_events is None:
            change = "the number of earlier events as a covariate"
            yield self._each(change, [0], changes.with_column, column=EARLIER)
        change = "a clock that each event resets"
        yield self._each(change, [0], clock="reset")

    def _of_illness_death(self) -> Iterator[_Idea]:
        model = self._model
        first = model.labels[0]
        if model.onset is None or model.onset[1] is None:
            written = write_formula(model.hazards[2].parsed)
            terms = [written, f"log({quoted(model.first.time)})"][written == "1" :]
            yield self._option(f"the log of the time of {first}", after=" + ".join(terms))
        if model.resets_clock:
            change = f"a clock that runs on after {first}"
            yield self._option(change, clock="forward", after_tve_cuts=None)

    def _freer_baselines(self, which: Iterable[int]) -> _Idea:
        return self._each("the default baseline", which, _with_default_baseline)

    def _finer_baselines(self, which: Iterable[int]) -> _Idea:
        hazards = list(self._model.hazards)
        for k in which:
            fitted = after_start(self._fitted.model.hazards[k].baseline)
            if isinstance(fitted, Piecewise):
                pieces = min(2 * len(fitted.labels), MAX_PIECES)
                hazards[k] = hazards[k].replace(baseline=Piecewise(pieces, tail=fitted.tail))
        return "twice as many pieces", partial(changes.with_hazards, self._model, hazards)

    def _each(
        self,
        change: str,
        which: Iterable[int],
        edit: Callable[..., Endpoint] = Endpoint.replace,
        **options: object,
    ) -> _Idea:
        """Return the idea to `edit` some hazards, by default just to give them the `options`."""
        return change, partial(changes.with_each, self._model, which, partial(edit, **options))

    def _option(self, change: str, **options: object) -> _Idea:
        return change, partial(changes.with_options, self._model, **options)

    def working(self, ideas: Iterable[_Idea]) -> list[Remedy]:
        """Return the first few ideas that change the model, and that the table allows."""
        found: dict[Model, Remedy] = {}
        for change, make in ideas:
            try:
                model = make()
            except ModelError:
                continue
            if self._would_run(model):
                if lost := [name for name in self._model.priors if name not in model.priors]:
                    change += f", which has no use for the prior of {', '.join(lost)}"
                found.setdefault(model, Remedy(change, model))
            if len(found) == _FOR_A_CHECK:
                break
        return list(found.values())

    def _would_run(self, model: Model) -> bool:
        if model not in self._runs:
            try:
                resolved = prepare(model, self._fitted.data.given).resolved
            except (DataError, ModelError):
                self._runs[model] = False
            else:
                self._runs[model] = resolved.model != self._fitted.model
        return self._runs[model]


def _with_default_baseline(hazard: Endpoint) -> Endpoint:
    """Replace a baseline of a fixed form, or of a few pieces, but none that a remedy made finer."""
    baseline = hazard.baseline
    fine = isinstance(baseline, Piecewise) and (baseline.pieces or 0) > 10
    return hazard if fine else hazard.replace(baseline=Piecewise())
