"""The same likelihood in the kernel's terms: one vector of parameters, and blocks of subjects."""

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates, Subjects
from bayes_surv.kernel import scratch
from bayes_surv.kernel.baselines import FORMS
from bayes_surv.kernel.compiled import Kernel
from bayes_surv.kernel.copulas import ASYMMETRIC, COPULAS, INDEPENDENCE
from bayes_surv.kernel.drift import PERIOD_ROWS
from bayes_surv.kernel.layout import LINK_PREDICTOR, Layout
from bayes_surv.model.blocks import Blocks, Table
from bayes_surv.model.group_effects import loadings
from bayes_surv.model.margins import Values, baseline_parameters
from bayes_surv.model.terms import patterns
from bayes_surv.model.varying_effects import varying_columns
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
    return xp.concatenate([part.ravel() for part in _parts(resolved, values, xp).values()])


def make_kernel(resolved: ResolvedModel, subjects: Subjects) -> Kernel:
    """Lay out the subjects for the kernel."""
    model, x = resolved.model, subjects.covariates
    ones = {name: np.full(resolved.shape(own), 0.5) for name, own in resolved.parameters.items()}
    parts = _parts(resolved, ones, np)
    starts = dict(zip(parts, np.cumsum([0, *map(np.size, parts.values())]).tolist(), strict=False))

    margins = range(len(model.hazards))
    tables = [Table(starts["table", k], *parts["table", k].shape[1:]) for k in margins]
    blocks = Blocks(model, x, tables, [k for k in margins if ("drift", k) in parts])
    for pattern in patterns(model, subjects):
        blocks.add(pattern)
    arrays = blocks.arrays()

    copula = COPULAS.index(model.copula.kind) if model.dependent else INDEPENDENCE
    last_result = scratch.END if model.illness_death or copula == ASYMMETRIC else scratch.BASE3
    set_aside = last_result - scratch.VALUE
    room = scratch.END + set_aside * int(arrays["blocks"][:, 3:5].max())
    coefficients, design, rows_of = _coefficients(x, starts)
    described = []
    varying: list[int] = []
    for k, hazard in enumerate(model.hazards):
        effects, periods = np.shape(parts.get(("drift", k), np.empty((0, 0))))
        has_onset = x.encodings[k].onset is not None
        onset = starts["beta", k] + x.design[k].shape[1] - 1 if has_onset else -1
        plain = [FORMS.index(hazard.baseline.form), starts.get(("clusters", k), -1), onset]
        described.append(
            [*plain, periods, effects, starts.get(("drift", k), -1), len(varying), room]
        )
        varying += [rows_of[k, j] for j in x.encodings[k].varying]
        room += scratch.ROW + periods * PERIOD_ROWS

    by_cluster = [
        [starts["by cluster", 0] + effect, rows_of[k, j], k]
        for effect, (k, j) in enumerate(varying_columns(x.encodings))
    ]
    link, shapes = starts["link", LINK_PREDICTOR], starts.get(("shape", 0), 0)
    order = arrays["rows"]
    layout = Layout(
        settings=np.array([copula, link, shapes, set_aside, room], np.int64),
        margins=np.array(described, np.int64),
        coefficients=np.array(coefficients, np.int64).reshape(-1, 3),
        design=np.array([column[order] for column in design]).reshape(-1, len(order)),
        curve=model.copula.link_table,
        varying=np.array(varying, np.int64),
        by_cluster=np.array(by_cluster, np.int64).reshape(-1, 3),
        **arrays,
    )
    return Kernel(layout)


def _parts(resolved: ResolvedModel, values: Values, xp: Namespace) -> dict[Key, Array]:
    """Return the parts of the kernel's vector."""
    model = resolved.model
    link = model.copula.link(values["tau"], xp) if model.dependent else np.zeros(1)
    parts = {("link", LINK_PREDICTOR): link}
    if "beta_dependence" in values:
        parts["beta", LINK_PREDICTOR] = values["beta_dependence"]
    if model.dependent and (shape := model.copula.shape) is not None:
        for k, endpoint in enumerate(model.endpoints):
            parts["shape", k] = values[f"{shape.symbol}_{endpoint.name}"]
    for k, hazard in enumerate(model.hazards):
        parts["table", k] = hazard.baseline.table(baseline_parameters(model, k, values), xp)
        for symbol in ("beta", "drift"):
            if f"{symbol}_{hazard.name}" in values:
                parts[symbol, k] = values[f"{symbol}_{hazard.name}"]
        if k in model.frail:
            parts["clusters", k] = loadings(model, values)[k] * xp.log(values["frailty"])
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
    for predictor, design in [*enumerate(x.design), (LINK_PREDICTOR, x.dependence)]:
        for j, column in enumerate(design.T):
            row = rows_of[predictor, j] = known.setdefault(column.tobytes(), len(known))
            if row == len(columns):
                columns.append(column)
            coefficients.append([starts["beta", predictor] + j, row, predictor])
    return coefficients, columns, rows_of
