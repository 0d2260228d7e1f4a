"""The likelihood in the kernel's terms: one vector of parameters, and blocks of subjects."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates, Subjects
from bayes_surv.kernel import scratch, stretches
from bayes_surv.kernel.baselines import FORMS
from bayes_surv.kernel.compiled import Kernel
from bayes_surv.kernel.copulas import ASYMMETRIC, COPULAS, INDEPENDENCE
from bayes_surv.kernel.drift import PERIOD_ROWS
from bayes_surv.kernel.layout import (
    CURE_PREDICTOR,
    LINK_COUNT,
    LINK_PREDICTOR,
    TERM_COUNTS,
    Layout,
    as_record,
)
from bayes_surv.kernel.log_times import FAMILIES
from bayes_surv.kernel.recurrent.likelihood import RecurrentKernel
from bayes_surv.model.blocks import Blocks, TablePlace
from bayes_surv.model.composition import cure_log_odds
from bayes_surv.model.group_effects import loadings
from bayes_surv.model.likelihood import log_likelihood
from bayes_surv.model.margins import Values, baseline_parameters
from bayes_surv.model.recurrent_kernel import frailty_terms, laid_out
from bayes_surv.model.terms import Pattern, patterns
from bayes_surv.model.varying_effects import varying_columns
from bayes_surv.spec.endpoint import Endpoint
from bayes_surv.spec.model import Model
from bayes_surv.spec.parameters import CLUSTER_EFFECT

# The parts of the kernel's vector go by their kind and their predictor.
type Key = tuple[str, int]


def has_kernel(model: Model) -> bool:
    """Return whether the kernel knows the model's copula and baselines."""
    forms = {hazard.baseline.form for hazard in model.hazards}
    return forms <= set(FORMS) and (model.copula.kind in COPULAS or not model.joint)


def kernel_parameters(resolved: ResolvedModel, values: Values, xp: Namespace) -> Array:
    """Return the kernel's vector of parameters, for one draw."""
    parts = [*_parts(resolved, values, xp).values()]
    parts += frailty_terms(resolved.model, values, xp) if resolved.model.recurrent else []
    return xp.concatenate([part.ravel() for part in parts])


def make_kernel(resolved: ResolvedModel, subjects: Subjects, like: Kernel | None = None) -> Kernel:
    """Lay out the subjects. That is quick if only their designs differ from those `like` them."""
    if resolved.model.recurrent:
        at_risk, events, integrals = laid_out(resolved.model, subjects)
        plain = kernel_of(resolved, *at_risk).layout
        return RecurrentKernel(plain, kernel_of(resolved, *events), integrals)
    if like is not None:
        _, columns, rows_of = _coefficients(subjects.covariates, defaultdict(int))
        # Equal columns are kept once, so the same ones must be equal.
        if list(rows_of.values()) == [row for _, row, _ in like.layout.coefficients]:
            design = np.array(columns).take(like.layout.rows, axis=1)
            return Kernel(like.layout._replace(design=design))
    parts = patterns(resolved.model, subjects)
    return kernel_of(resolved, subjects.covariates, parts, subjects.count)


def single_kernel(resolved: ResolvedModel, subjects: Subjects) -> Kernel:
    """Return the kernel of single subjects, whatever they count for."""
    single = replace(subjects.covariates, count=None)
    return make_kernel(resolved, replace(subjects, covariates=single))


def one_draw_at_a_time(resolved: ResolvedModel, subjects: Subjects) -> Callable[[Values], Floats]:
    """Return the function that gives complete subjects' log-likelihoods at one draw."""
    if not has_kernel(resolved.model):
        return lambda values: log_likelihood(resolved.model, values, subjects)
    kernel = single_kernel(resolved, subjects)
    return lambda values: kernel(kernel_parameters(resolved, values, np))[0]


def kernel_of(
    resolved: ResolvedModel, x: Covariates, terms: list[Pattern], count: Floats
) -> Kernel:
    """Lay out the rows `x`, which have the given `terms`, and each stand for `count` subjects."""
    model = resolved.model
    ones = {
        name: np.full(resolved.shape(record), 0.5) for name, record in resolved.parameters.items()
    }
    parts = _parts(resolved, ones, np)
    starts = dict(zip(parts, np.cumsum([0, *map(np.size, parts.values())]).tolist(), strict=False))
    if x.cluster.max() < 0:  # Outside counts belong to no cluster.
        starts = {key: start for key, start in starts.items() if "cluster" not in key[0]}

    margins = range(len(model.hazards))
    tables = [TablePlace(starts["table", k], *parts["table", k].shape[1:]) for k in margins]
    linked = [k for k in margins if x.changes and x.changes.reaches(k)]
    blocks = Blocks(model, x, tables, [k for k in margins if ("drift", k) in parts], linked)
    for pattern in terms:
        blocks.add(pattern)
    arrays = blocks.arrays()

    copula = COPULAS.index(model.copula.kind) if model.dependent else INDEPENDENCE
    last_result = scratch.END if model.illness_death or copula == ASYMMETRIC else scratch.BASE3
    set_aside = last_result - scratch.VALUE
    coefficients, design, rows_of = _coefficients(x, starts)
    described = _Margins(scratch.END + set_aside * int(arrays["blocks"][:, TERM_COUNTS].max()))
    for k in margins:
        longest = arrays["links"][k :: len(margins), LINK_COUNT].max() if linked else 0
        described.add(model.hazards[k], k, x, starts, rows_of, longest)

    by_cluster = [
        [starts["by cluster", 0] + effect, rows_of[k, j], k]
        for effect, (k, j) in enumerate(varying_columns(x.encodings))
        if ("by cluster", 0) in starts
    ]
    groups = x.memberships(offsets=True)
    link, shapes = starts["link", LINK_PREDICTOR], starts.get(("shape", 0), 0)
    order = arrays["rows"]
    layout = as_record(
        Layout,
        settings=[copula, link, shapes, set_aside, described.room],
        margins=described.rows,
        coefficients=coefficients,
        design=[column[order] for column in design],
        curve=model.copula.link_table,
        varying=described.varying,
        by_cluster=by_cluster,
        groups=[starts[term.symbol, k] + codes[order] for k, _, term, codes in groups],
        grouped=[group.hazard for group in groups],
        counts=count[order],
        linked=described.linked,
        **arrays,
    )
    return Kernel(layout)


@dataclass
class _Margins:
    """The layout's `margins`, `varying` and `linked`, and the `room` that all working rows take."""

    room: int
    rows: list[list[int]] = field(default_factory=list)
    varying: list[int] = field(default_factory=list)
    linked: list[list[int]] = field(default_factory=list)

    def add(
        self,
        hazard: Endpoint,
        k: int,
        x: Covariates,
        starts: dict[Key, int],
        rows_of: dict[tuple[int, int], int],
        longest: int,
    ) -> None:
        """Describe hazard k, whose `longest` block has so many links."""
        varying = x.encodings[k].varying if ("drift", k) in starts else ()
        periods = len(hazard.periods.labels) if varying else 0
        drift = starts.get(("drift", k), -1)
        onset = starts["beta", k] + x.design[k].shape[1] - 1 if x.encodings[k].onset else -1
        row = [FORMS.index(hazard.baseline.form), starts.get(("clusters", k), -1), onset]
        row += [0 if longest else periods, len(varying), drift, len(self.varying)]
        self.varying += [rows_of[k, j] for j in varying]

        linked = []
        length, room = scratch.ROW * bool(periods), periods * PERIOD_ROWS
        if x.changes and longest:
            linked = [[starts["beta", k] + j, 0] for j in x.changes.columns[k].tolist()]
            linked += [[drift + j * periods, 1] for j in range(len(varying))]
            length, room = longest, stretches.ROWS * longest
        row += [FAMILIES.index(hazard.baseline.family), starts.get(("cured", k), -1)]
        self.rows.append([*row, len(linked), len(self.linked), self.room, length])
        self.linked += linked
        self.room += room


def _parts(resolved: ResolvedModel, values: Values, xp: Namespace) -> dict[Key, Array]:
    """Return the parts of the kernel's vector."""
    model = resolved.model
    link = model.copula.link(values["tau"], xp) if model.dependent else np.zeros(1)
    parts = {("link", LINK_PREDICTOR): link}
    if "beta_dependence" in values:
        parts["beta", LINK_PREDICTOR] = values["beta_dependence"]
    if model.dependent and (shape := model.copula.shape) is not None:
        for k, endpoint in enumerate(model.endpoints):
            parts["shape", k] = values[endpoint.named(shape.symbol)]
    for k, hazard in enumerate(model.hazards):
        parts["table", k] = hazard.baseline.table(baseline_parameters(model, k, values), xp)
        for symbol in ("beta", "drift"):
            if (name := hazard.named(symbol)) in values:
                parts[symbol, k] = hazard.baseline.direction * values[name]
        if hazard.cure is not None:
            parts["cured", k] = cure_log_odds(hazard, values, xp)
        if (name := hazard.named("beta_cure")) in values:
            parts["beta", CURE_PREDICTOR + k] = values[name]
        if k in model.frail and model.cluster:
            parts["clusters", k] = loadings(model, values)[k] * xp.log(values["frailty"])
    for k, term, effects in resolved.group_terms:
        parts[term.symbol, k] = values[effects.name]
    if CLUSTER_EFFECT in values:
        parts["by cluster", 0] = values[CLUSTER_EFFECT]
    return parts


def _coefficients(
    x: Covariates, starts: dict[Key, int]
) -> tuple[list[list[int]], list[Floats], dict[tuple[int, int], int]]:
    """Return the table of coefficients, the distinct columns, and each column's row among those."""
    coefficients = []
    columns: list[Floats] = []
    known: dict[bytes, int] = {}
    rows_of = {}
    cures = [(CURE_PREDICTOR + k, design) for k, design in x.cure.items()]
    for predictor, design in [*enumerate(x.design), *cures, (LINK_PREDICTOR, x.dependence)]:
        for j, column in enumerate(design.T):
            row = rows_of[predictor, j] = known.setdefault(column.tobytes(), len(known))
            if row == len(columns):
                columns.append(column)
            coefficients.append([starts["beta", predictor] + j, row, predictor])
    return coefficients, columns, rows_of
