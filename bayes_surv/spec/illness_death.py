"""The illness-death model as the user states it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

from bayes_surv.components.baselines.baseline import Baseline
from bayes_surv.components.baselines.flexible import Times
from bayes_surv.components.catalogue import as_baseline
from bayes_surv.components.frailties.frailty import Frailty
from bayes_surv.components.horseshoe import Horseshoe
from bayes_surv.components.options import choice, converted
from bayes_surv.components.prior import Prior
from bayes_surv.core.errors import ModelError
from bayes_surv.spec.endpoint import Endpoint, FormulaText
from bayes_surv.spec.expression import Call, Column
from bayes_surv.spec.formula import added, parse_formula, quoted, write_formula
from bayes_surv.spec.model import Model

ONSET_FUNCTIONS = ("log", "log1p", "sqrt")
_NO_COPULA = {"layout": "semi-competing", "copula": "independence", "dependence": None, "tau": None}


@dataclass(frozen=True, init=False, repr=False)
class IllnessDeath(Model):
    """Three hazards: of the first event, and of the terminal one before it and after it.

        h1(t) = u r1(t) exp(x1'b1),   h2(t) = u^alpha2 r2(t) exp(x2'b2),
        h3(t | first event at s) = u^alpha3 r3(t - s) exp(x3'b3).

    The two later hazards name their parameters as in ``beta_<terminal>_before`` and
    ``beta_<terminal>_after``.

    Parameters
    ----------
    first, terminal : Endpoint
        The terminal one's formula and baseline are those before the first event. Its strata hold
        both before and after.
    cluster : str, optional
    after : str, optional
        The formula after the first event. It may name the first endpoint's time column, plainly
        or in log, log1p or sqrt. The default is the terminal endpoint's formula and that column.
    clock : {"reset", "forward"}
        Whether r3 counts from the first event, as above, or from the start, as r3(t).
    after_baseline : Baseline or str, optional
        The default is of the terminal endpoint's kind.
    after_tve_cuts : sequence of float, optional
        As an endpoint's `tve_cuts`, on the `clock`.
    alpha : float, optional
        A number fixes both powers of the frailty.
    frailty, entry, entry_scheme, subject, start, weights
        As in `Model`.
    time_unit, time_grid, grid_reading, invalid, missing, priors
        As in `Model`.
    """

    kind: ClassVar[str] = "illness-death"
    _called = "An illness-death model"
    _hints: ClassVar[Mapping[str, str]] = {
        **Model._hints,
        **dict.fromkeys([*_NO_COPULA, "theta"], "It belongs to bs.Model, which has a copula."),
    }

    after: FormulaText | None
    clock: Annotated[str, choice("clock", "reset", "forward")]
    after_baseline: Annotated[Baseline, converted(as_baseline)] | None
    after_tve_cuts: Times | None

    def __init__(
        self,
        first: Endpoint,
        terminal: Endpoint,
        *,
        cluster: str | None = None,
        after: str | None = None,
        clock: str = "reset",
        after_baseline: Baseline | str | None = None,
        after_tve_cuts: Sequence[float] | None = None,
        frailty: str | Frailty = "gamma",
        alpha: float | None = None,
        entry: str | None = None,
        entry_scheme: str | None = None,
        subject: str | None = None,
        start: str | None = None,
        weights: str | None = None,
        time_unit: str | None = None,
        time_grid: float | None = None,
        grid_reading: str | None = None,
        invalid: str = "refuse",
        missing: str = "refuse",
        priors: Mapping[str, Prior | Horseshoe] | None = None,
    ) -> None:
        self._take(locals() | _NO_COPULA | {"endpoints": (first, terminal)})

    @cached_property
    def hazards(self) -> tuple[Endpoint, ...]:
        """The three transitions. The last one's formula leaves out the `onset` term."""
        first, terminal = self.endpoints
        formula = parse_formula(self.after_formula)
        others = [term for term in formula.terms if self.onset is None or term != self.onset[:1]]
        baseline = terminal.baseline
        if self.clock == "reset" and self.after_baseline is None:
            baseline = baseline.on_another_clock()
        after = terminal.replace(
            name=f"{terminal.name}_after",
            formula=write_formula(formula, others),
            baseline=self.after_baseline or baseline,
            tve_cuts=self.after_tve_cuts,
        )
        return first, terminal.replace(name=f"{terminal.name}_before"), after

    @property
    def hazard_labels(self) -> tuple[str, ...]:
        first, terminal = self.labels
        return first, f"{terminal} before {first}", f"{terminal} after {first}"

    @property
    def after_formula(self) -> str:
        """The formula after the first event, with its default spelt out."""
        return self.after or added(self.last.formula, quoted(self.first.time))

    @cached_property
    def onset(self) -> tuple[str, str | None] | None:
        """The term for the time of the first event, if any: its label and its function."""
        time = self.first.time
        formula = parse_formula(self.after_formula)
        match formula.terms_with(time):
            case []:
                return None
            case [(label,)] if frozenset([label]) not in formula.varying:
                match formula.factors[label]:
                    case Column():
                        return label, None
                    case Call(function, (Column(),)) if function in ONSET_FUNCTIONS:
                        return label, function
        raise ModelError(
            f"`after` can hold the time of the first event in one term: {quoted(time)} by itself, "
            f"or inside one of {', '.join(ONSET_FUNCTIONS)}.",
            options=["after"],
        )

    @property
    def resets_clock(self) -> bool:
        return self.clock == "reset"

    def is_net(self, k: int) -> bool:
        return False

    def with_hazards(self, hazards: Sequence[Endpoint]) -> Self:
        first, before, after = hazards
        _, was_before, was_after = self.hazards
        changes: dict[str, Any] = {}
        if after.formula != was_after.formula or before.formula != was_before.formula:
            formula = replace(parse_formula(self.after_formula), groupings=())
            onset = write_formula(formula, formula.terms_with(self.first.time))
            changes["after"] = added(after.formula, onset)
        if after.baseline != was_after.baseline or before.baseline != was_before.baseline:
            changes["after_baseline"] = after.baseline
        terminal = before.replace(name=self.last.name)
        return self.replace(endpoints=[first, terminal], after_tve_cuts=after.tve_cuts, **changes)

    def _options(self) -> dict[str, Any]:
        return {name: value for name, value in super()._options().items() if name not in _NO_COPULA}

    def _check_endpoints(self) -> None:
        super()._check_endpoints()
        if len({hazard.name for hazard in self.hazards}) < 3:
            raise ModelError(f"The name {self.first.name!r} is taken by a transition.")
